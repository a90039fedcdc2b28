"""The training workflow's steps, against a local bare repository."""

import itertools
import json
import threading

import pytest
import yaml

import tma
from tests.helpers.workspaces import REPOSITORY, ScratchWorkspace, run_git
from tma.api.ci_pipeline import Pipeline

BRANCH = "train/chain"


@pytest.fixture
def make_clone(workspace, tmp_path, monkeypatch):
    """A factory of fresh clones of a repository whose plan has a test split."""
    monkeypatch.setenv("TMA_PUSH_GAP", "0")
    evaluations = [{"split": "test", "gate": "better", "roles": {"candidate": "classical", "reference": "lstm"}}]
    workspace.write_variant(
        "network", "chain", dataset={"splits": {"test": 250}}, budget={"max_epochs": 12}, evaluations=evaluations
    )
    workspace.write("registry/seeds.yaml", "schema_version: 1\n")
    run_git(tmp_path, "init", "--bare", "remote")
    for step in (("init",), ("commit", "--allow-empty", "-m", "Start"), ("add", "."), ("commit", "-m", "Plans")):
        run_git(workspace.root, *step)
    for branch in (BRANCH, "train/live", "checkpoints/train/live/m", "checkpoints/train/gone/m"):
        run_git(workspace.root, "push", tmp_path / "remote", f"HEAD:refs/heads/{branch}")
    job_numbers = itertools.count()

    def clone_remote():
        run_git(
            tmp_path,
            "clone",
            "--depth=1",
            "--branch",
            BRANCH,
            (tmp_path / "remote").as_uri(),
            name := f"job{next(job_numbers)}",
        )
        return ScratchWorkspace(tmp_path / name)

    return clone_remote


def list_branches(directory):
    return run_git(directory / "remote", "branch", "--format=%(refname:short)").split()


def add_quick_plan(clone, id_="quick", margin=0):
    """Add a plan that spends the test split and trains nothing."""
    gate = {"gate": "better", "roles": {"candidate": "classical", "reference": "naive"}, "margin": margin}
    clone.write_variant("chain", id_, models=None, evaluations=[{"split": "test", **gate}])
    return clone


class StopOnceTraining(tma.Listener):
    """Stops the run at the first training progress, as a time limit that is independent of machine speed."""

    def __init__(self):
        self.stop = threading.Event()

    def progress(self, name, fraction, note):
        if name.startswith("train/") and fraction:
            self.stop.set()


@pytest.mark.slow
def test_a_chain_of_three_jobs_in_fresh_clones_gives_the_weights_of_one_run(workspace, make_clone, tmp_path):
    assert make_clone().run("ci", "models", "--branch", BRANCH).stdout == 'models=["lstm"]\n'
    for _ in range(2):
        listener = StopOnceTraining()
        assert (
            Pipeline(make_clone().root / "plans/chain.yaml", BRANCH, "origin", listener, listener.stop, 0)
            .train_model("lstm")
            .stopped
        )
    make_clone().run("ci", "train", "--branch", BRANCH, "--model", "lstm", "--last")
    assert f"checkpoints/{BRANCH}/chain=lstm" in list_branches(tmp_path)
    last_clone = make_clone()
    record = tma.verify(last_clone.root / last_clone.run_json("ci", "finish", "--branch", BRANCH)["experiment"])

    assert (
        record.models["lstm"]["weights_sha256"]
        == tma.apply("plans/chain.yaml", only="lstm").models["lstm"]["weights_sha256"]
    )
    assert len({job["from_step"] for job in record.models["lstm"]["jobs"]}) == 3
    assert list_branches(tmp_path) == [
        "checkpoints/train/live/m",
        "last-push",
        "results/chain",
        "spends",
        BRANCH,
        "train/live",
    ]
    run_git(tmp_path, "clone", "--branch", "results/chain", "remote", "results")
    tma.verify(tmp_path / "results" / record.name)
    assert (tmp_path / "results/registry/spent/bearings-9002-test.json").exists()


@pytest.mark.slow
def test_a_spend_that_cannot_be_pushed_is_not_scored_and_a_pushed_spend_applies_to_other_branches(make_clone, tmp_path):
    def make_job(margin):
        return add_quick_plan(make_clone(), margin=margin)

    hook = tmp_path / "remote/hooks/pre-receive"
    hook.write_text("#!/bin/sh\nexit 1\n")
    hook.chmod(0o755)
    blocked = make_job(0).run("ci", "finish", "--branch", "train/quick", status=1).stderr
    assert "git push failed" in blocked and "/test: ran" not in blocked
    hook.unlink()
    make_job(0).run("ci", "finish", "--branch", "train/quick")
    assert "test-spent" in make_job(0.1).run("ci", "finish", "--branch", "train/quick", status=2).stderr


@pytest.mark.slow
@pytest.mark.parametrize("pruned", [False, True])
def test_the_record_is_pushed_even_if_the_branch_is_force_pushed_during_the_run(
    workspace, make_clone, tmp_path, pruned
):
    job, remote = add_quick_plan(make_clone()), tmp_path / "remote"
    job.write(".gitignore", "*.csv\n")
    start = run_git(job.root, "rev-parse", "HEAD").strip()
    run_git(workspace.root, "checkout", "--orphan", "rewritten")
    run_git(workspace.root, "commit", "-m", "Other history")
    run_git(workspace.root, "push", "--force", remote, *(f"HEAD:refs/heads/{name}" for name in list_branches(tmp_path)))
    if pruned:
        run_git(remote, "gc", "--prune=now")

    record = job.run_json("ci", "finish", "--branch", BRANCH, "--plan", "quick")["experiment"]

    run_git(tmp_path, "clone", "--branch", "results/quick", "remote", "results")
    tma.verify(tmp_path / "results" / record)
    assert (tmp_path / "results/registry/spent/bearings-9002-test.json").exists()
    assert (start in run_git(remote, "rev-list", "results/quick")) != pruned


@pytest.mark.parametrize("id_", ["b.", "a..b", "b.lock"])
def test_an_id_that_cannot_name_a_branch_is_refused_before_the_spend(make_clone, tmp_path, id_):
    job, before = add_quick_plan(make_clone(), id_), list_branches(tmp_path)
    for step in (("finish",), ("models",)):
        assert "bad-branch" in job.run("ci", *step, "--branch", BRANCH, "--plan", id_, status=2).stderr
    assert list_branches(tmp_path) == before and not (job.root / "registry/spent").exists()


def test_an_id_that_cannot_name_a_branch_still_runs_locally(workspace):
    assert (
        tma.verify(tma.apply(workspace.write_variant("classical", "b."), page=False).experiment).manifest["id"] == "b."
    )


def test_a_ref_that_conflicts_with_the_results_branch_is_refused_before_the_spend(workspace, make_clone, tmp_path):
    run_git(workspace.root, "push", tmp_path / "remote", "HEAD:refs/heads/results")
    assert "bad-branch" in add_quick_plan(make_clone()).run("ci", "finish", "--branch", "train/quick", status=2).stderr
    assert "spends" not in list_branches(tmp_path)


@pytest.mark.slow
def test_finishing_leaves_the_checkpoints_of_other_plans_on_the_same_branch_or_on_a_tag(
    workspace, make_clone, tmp_path
):
    others = [f"checkpoints/{BRANCH}/quicker=lstm", "checkpoints/v1/quick=lstm"]
    refs = ["refs/tags/v1", *(f"refs/heads/{name}" for name in (*others, f"checkpoints/{BRANCH}/quick=lstm"))]
    run_git(workspace.root, "push", tmp_path / "remote", *(f"HEAD:{ref}" for ref in refs))
    add_quick_plan(make_clone()).run("ci", "finish", "--branch", BRANCH, "--plan", "quick")
    assert [name for name in list_branches(tmp_path) if "=" in name] == others


def test_a_matrix_that_github_would_not_run_is_refused(workspace):
    def run_ci_models(model_count, status):
        sweep = {"budget.max_epochs": [1, 2]}
        workspace.write_variant(
            "network", "many", sweep=sweep, models={f"m{n}": {} for n in range(model_count)}, evaluations=[]
        )
        return workspace.run("ci", "models", "--branch", "train/many", status=status)

    assert len(json.loads(run_ci_models(127, status=0).stdout.removeprefix("models="))) == 256
    assert "too-large: expected at most 256 trainings" in run_ci_models(128, status=2).stderr


def test_select_finds_a_plan_by_branch_id_or_path(workspace):
    assert ScratchWorkspace(REPOSITORY).run("select", "--branch", "train/i2a").stdout == "plans/iter2/a.yaml\n"
    assert (
        tma.select("main", "plans/network.yaml")
        == tma.select("main", "network")
        == workspace.root / "plans/network.yaml"
    )
    for branch in ("main", "train/$(touch x)", "train/../network"):
        with pytest.raises(tma.Refusal):
            tma.select(branch)


def test_no_workflow_puts_an_expression_into_a_shell_command():
    workflows = [yaml.safe_load(file.read_text()) for file in REPOSITORY.glob(".github/workflows/*.yml")]
    commands = [
        step.get("run", "")
        for workflow in workflows
        for job in workflow["jobs"].values()
        for step in job.get("steps", [])
    ]
    assert sum("tma ci" in command for command in commands) == 3
    assert not [command for command in commands if "${{" in command]


def test_each_plan_has_concurrency_groups_of_its_own():
    workflow = yaml.safe_load((REPOSITORY / ".github/workflows/train.yml").read_text())
    assert "inputs.plan" in workflow["concurrency"]
    assert "needs.select.outputs.plan" in workflow["jobs"]["chain"]["concurrency"]
