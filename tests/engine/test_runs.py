"""End-to-end tests of user workflows on one small plan with a network, which is applied once."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tma
from tests.helpers.workspaces import (
    REPOSITORY,
    ScratchWorkspace,
    flip_byte,
    get_executed_stages,
    replace_in_file,
    run_git,
    wait_until,
)
from tma.plan.schema import iter_schema_errors

PLAN = "plans/network.yaml"
SCHEMAS = {
    **{"manifest.json": "manifest", "plan.json": "plan", "verdicts/*": "verdict", "tuning/*": "tuning"},
    **{"models/*/manifest.json": "model", "models/*/network.json": "network", "engagements/*/*": "engagements"},
}


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    workspace = ScratchWorkspace.from_fixtures(tmp_path_factory.mktemp("first") / "workspace")
    run_git(workspace.root, "init")
    run_git(workspace.root, "add", ".")
    run_git(workspace.root, "commit", "-m", "Plans")
    workspace.result = workspace.run_json("apply", PLAN, "--jobs", 2)
    workspace.record = workspace.result["experiment"]
    return workspace


@pytest.fixture
def applied_workspace(baseline, tmp_path, monkeypatch):
    workspace = baseline.copy(tmp_path / "copy")
    workspace.record = workspace.root / baseline.record
    monkeypatch.chdir(workspace.root)
    return workspace


def test_the_record_is_complete_and_contains_no_absolute_path(baseline):
    record = tma.verify(baseline.root / baseline.record)
    assert baseline.record.startswith("experiments/network/001-")
    assert [(v["gate"], v["verdict"]) for v in baseline.result["verdicts"]] == [("G0", "pass"), ("better", "pass")]
    assert (
        record.manifest["environment"]["git_commit"]
        == record.models["lstm"]["git_commit"]
        == run_git(baseline.root, "rev-parse", "HEAD").strip()
    )
    assert record.manifest["environment"]["git_dirty"] is False
    assert record.models["lstm"]["history"][-1]["val_loss"] < record.models["lstm"]["history"][0]["val_loss"]
    for file in (file for file in record.folder.rglob("*.*") if file.suffix != ".npz"):
        assert not any(text in file.read_bytes() for text in (b"\r", bytes(baseline.root), bytes(REPOSITORY)))


def test_every_new_and_committed_record_verifies_and_matches_its_schemas(baseline):
    for record in (*tma.list_experiments(baseline.root), *tma.list_experiments(REPOSITORY)):
        tma.verify(record.folder)
        for file, schema in (
            (file, schema) for pattern, schema in SCHEMAS.items() for file in record.folder.glob(pattern)
        ):
            assert not list(iter_schema_errors(json.loads(file.read_bytes()), f"records/{schema}.schema.json")), file
    for file in REPOSITORY.glob("registry/spent/*.json"):
        assert not list(iter_schema_errors(json.loads(file.read_bytes()), "records/spend.schema.json"))


def test_applying_again_does_nothing_and_returns_the_same_record(applied_workspace):
    second_result = tma.apply(PLAN)
    assert (second_result.experiment, {stage.status for stage in second_result.stages}) == (
        applied_workspace.record,
        {"cached"},
    )
    assert "better on validation for classical: pass" in applied_workspace.run("list").stdout


def test_verify_names_any_file_with_a_flipped_byte(applied_workspace):
    files = [file for file in applied_workspace.record.rglob("*") if file.is_file() and file.name != "report.html"]
    size = (applied_workspace.record / "manifest.json").stat().st_size
    corruptions = [(file, None) for file in files] + [
        (applied_workspace.record / "manifest.json", byte_offset) for byte_offset in range(0, size, size // 150)
    ]
    for file, offset in corruptions:
        flip_byte(file, offset)
        with pytest.raises(tma.Refusal, match=str(file.relative_to(applied_workspace.root))):
            tma.verify(applied_workspace.record)
        flip_byte(file, offset)
    flip_byte(applied_workspace.record / "metrics.csv")
    assert "metrics.csv" in applied_workspace.run("verify", applied_workspace.record, status=2).stderr
    assert "metrics.csv" in applied_workspace.run("apply", PLAN, status=2).stderr


@pytest.mark.slow
def test_a_fresh_clone_with_autocrlf_verifies_and_restores_the_training(applied_workspace, baseline, tmp_path):
    run_git(applied_workspace.root, "add", ".")
    run_git(applied_workspace.root, "commit", "-m", "Record")
    run_git(tmp_path, "clone", "-c", "core.autocrlf=true", applied_workspace.root, "clone")
    clone = ScratchWorkspace(tmp_path / "clone")
    assert b"\r\n" in (clone.root / PLAN).read_bytes()
    clone.run("verify", baseline.record)
    assert ("train/lstm", "restore") in [forecast[:2] for forecast in tma.dry_run(clone.root / PLAN)]
    result = clone.run_json("apply", PLAN, "--jobs", 1)
    assert result["experiment"] == baseline.record
    assert {"name": "train/lstm", "status": "restored", "seconds": 0} in result["stages"]


@pytest.mark.slow
def test_fresh_trains_what_was_restored_and_the_shell_cannot_change_the_weights(applied_workspace):
    shutil.rmtree(".tma")
    assert "train/lstm" not in get_executed_stages(tma.apply(PLAN, only="lstm"))
    shell = {"TF_ENABLE_ONEDNN_OPTS": "0", "KERAS_BACKEND": "jax"}
    fresh_result = applied_workspace.run_json("apply", PLAN, "--fresh", env=shell)
    assert (
        get_executed_stages(fresh_result) >= {"train/lstm"},
        applied_workspace.root / fresh_result["experiment"],
    ) == (True, applied_workspace.record)


@pytest.mark.slow
def test_reproducing_from_an_empty_store_on_one_core_gives_identical_weights_and_metrics(applied_workspace):
    assert applied_workspace.run_json("reproduce", applied_workspace.record, "--jobs", 1)["outcome"] == "identical"


@pytest.mark.parametrize("corrupt_file", ["bearing_rad", "estimates", "verdict.json", "stage.json"])
def test_a_corrupt_store_entry_is_rebuilt(applied_workspace, corrupt_file):
    stages = tma.verify(applied_workspace.record).manifest["stages"]
    name = {"estimates": "estimate/classical/validation", "verdict.json": "gate/better/validation"}.get(
        corrupt_file, "data/validation"
    )
    store = tma.load_plan(PLAN).workspace.store
    flip_byte(store.get_entry_directory(stages[name]["key"]) / corrupt_file)
    shutil.rmtree(store.get_entry_directory(stages["score/classical/validation"]["key"]))
    second_result = tma.apply(PLAN)
    assert (second_result.experiment, get_executed_stages(second_result)) == (
        applied_workspace.record,
        {name, "score/classical/validation"},
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "old", "new", "rerun"),
    [
        ("tma/studies/bearings/heads/laplace.py", "Its minimum is", "The minimum is", set()),
        ("tma/learning/trainer.py", "# Before a last", "# Ahead of a last", set()),
        ("registry/gates/better.yaml", "below: 1", "below: 0.9", {"gate/better/validation"}),
        ("tma/stats/gates.py", "straddles", "spans", {"gate/better/validation"}),
        ("tma/studies/bearings/heads/velocity.py", "tf.square", "tf.abs", set()),
        ("tma/studies/bearings/heads/laplace.py", "tf.abs(", "tf.square(", {"train/lstm", "estimate/lstm/validation"}),
        (
            "tma/studies/bearings/features/sightline.py",
            "BEARING_CHANGE_RAD = 0.2",
            "BEARING_CHANGE_RAD = 0.3",
            {"features/train", "train/lstm", "estimate/lstm/validation"},
        ),
    ],
)
def test_an_edit_reruns_exactly_what_depends_on_it(applied_workspace, tmp_path, file, old, new, rerun):
    replace_in_file(copy_package(applied_workspace, tmp_path) / file, old, new)
    forecasts = [stage for stage in applied_workspace.run_json("plan", PLAN)["stages"] if stage["action"] != "cached"]
    assert {stage["name"] for stage in forecasts if not stage["reason"].startswith("if the output")} == rerun
    assert all(
        file in stage["reason"] or "limit changed from 1 to 0.9" in stage["reason"]
        for stage in forecasts
        if stage["name"] in rerun
    )


def copy_package(workspace, tmp_path):
    workspace.package_root = tmp_path / "checkout"
    for directory in ("tma", "schemas", "registry"):
        shutil.copytree(REPOSITORY / directory, workspace.package_root / directory)
    return workspace.package_root


@pytest.mark.slow
def test_an_edit_to_a_numba_helper_in_another_file_runs_the_new_code(applied_workspace, tmp_path):
    at_rest = "tma.Observations([0, 9], [7], [0.01], range(9), *[[0] * 9] * 5)"
    script = f"import tma; print(tma.estimate({at_rest}, 'least_squares').converged)"
    rows = copy_package(applied_workspace, tmp_path) / "tma/tracking/rows.py"
    command = {"args": [sys.executable, "-c", script], "cwd": applied_workspace.package_root, "text": True}
    assert subprocess.check_output(**command) == "[False]\n"
    replace_in_file(rows, "return within_range and", "return True or")
    assert subprocess.check_output(**command) == "[ True]\n"
    reasons = {stage["name"]: stage["reason"] for stage in applied_workspace.run_json("plan", PLAN)["stages"]}
    assert (reasons["estimate/classical/validation"], reasons["train/lstm"]) == (
        f"the code in {rows.relative_to(applied_workspace.package_root)} changed",
        "",
    )


def test_plan_names_the_setting_that_changed(applied_workspace):
    replace_in_file(applied_workspace.root / PLAN, "learning_rate: 0.01", "learning_rate: 2e-2")
    assert "recipe.learning_rate changed from 0.01 to 0.02" in applied_workspace.run("plan", PLAN).stdout


def test_gc_retains_records_the_latest_run_and_an_active_run(applied_workspace):
    stages = applied_workspace.root / ".tma" / "stages"
    used = set(stages.iterdir())
    (stages / "orphan").mkdir()
    assert [path.name for path, _ in tma.gc(dry_run=True)] == ["orphan"]
    assert (stages / "orphan").exists()
    tma.gc()
    assert set(stages.iterdir()) == used

    class Collector(tma.Listener):
        def progress(self, *_):
            tma.gc(everything=True)

    assert tma.apply("plans/classical.yaml", listener=Collector(), page=False).passed
    assert not used & set(stages.iterdir()) - {stage for stage in used if (stage / "verdict.json").exists()}
    tma.gc(everything=True)
    assert not list(stages.iterdir())
    tma.verify(applied_workspace.record)


def list_worker_pids(process):
    output = subprocess.run(["ps", "-A", "-o", "pid=,ppid="], capture_output=True, text=True, check=True).stdout
    return [int(pid) for pid, parent in map(str.split, output.splitlines()) if int(parent) == process.pid]


@pytest.mark.slow
def test_ctrl_c_stops_at_a_checkpoint_and_leaves_no_worker(applied_workspace):
    replace_in_file(applied_workspace.root / PLAN, "max_epochs: 3", "max_epochs: 9000")
    process = applied_workspace.start("apply", PLAN)
    wait_until(lambda: len(list(applied_workspace.root.glob(".tma/checkpoints/*/*.npz"))) == 2, process)
    workers = list_worker_pids(process)
    process.send_signal(signal.SIGINT)
    assert "Stopped with work left" in process.communicate()[0]
    assert (process.returncode, len(workers)) == (4, 1)
    with pytest.raises(ProcessLookupError):
        os.kill(workers[0], 0)
    assert "Resuming from step 300." in "".join(
        log.read_text() for log in applied_workspace.root.glob(".tma/logs/train-*")
    )
    assert applied_workspace.run_json("apply", PLAN, "--time-limit", 0, status=4)["stopped"]


@pytest.mark.slow
def test_two_concurrent_applies_run_each_stage_once(workspace):
    processes = [workspace.start("apply", "plans/classical.yaml", "--json") for _ in range(2)]
    one, other = (json.loads(process.communicate()[0]) for process in processes)
    assert one["experiment"] == other["experiment"]
    assert sorted([*get_executed_stages(one), *get_executed_stages(other)]) == sorted(
        stage["name"] for stage in one["stages"]
    )


def test_a_full_disk_gives_an_error_without_a_traceback(workspace):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))

    stderr = workspace.run("apply", "plans/classical.yaml", status=1, preexec_fn=limit_file_size).stderr
    assert "data/validation: File too large" in stderr
    assert "Traceback" not in stderr
    assert not list((workspace.root / ".tma" / "scratch").iterdir())


@pytest.mark.slow
def test_frozen_continued_and_head_only_models_come_from_a_record(applied_workspace):
    recorded = tma.verify(applied_workspace.record).models["lstm"]
    parent = {
        "record": f"../{applied_workspace.record.relative_to(applied_workspace.root)}",
        "model": "lstm",
        "weights_sha256": recorded["weights_sha256"],
    }
    shared = {"parent": parent, "batch_size": 200, "learning_rate": 0.01, "budget": {"max_epochs": 2}}
    models = {"lstm": None, "kept": {"parent": parent, "frozen": True}, "head": shared | {"train_scope": "head-only"}}
    models["full"] = shared | {"loss_weights": {"speed": 4}}
    dataset = {"seed": 9004, "ranges": {"initial_range_km": [20, 30]}}
    plan = applied_workspace.write_variant(
        "network", "child", dataset=dataset, models=models, evaluations=[{"split": "validation"}]
    )
    child = tma.verify(tma.apply(plan).experiment)

    def load_weights(record, name):
        return dict(np.load(record / "models" / name / "weights.npz"))

    before, after = load_weights(applied_workspace.record, "lstm"), load_weights(child.folder, "head")
    assert [name for name in before if before[name].tobytes() != after[name].tobytes()] == [
        name for name in before if "head" in name
    ]
    frozen, head, full = (child.models[name] for name in ("kept", "head", "full"))
    assert frozen["weights_sha256"] == head["receipt"]["parent_weights_sha256"] == recorded["weights_sha256"]
    assert (head["receipt"]["data"], head["receipt"]["frozen_moments"]["count"]) == (child.plan["pins"]["train"], 6)
    assert head["normalisation"] == full["normalisation"] == recorded["normalisation"]
    assert full["continued_from"]["val_loss"] == recorded["best_val_loss"]
    assert full["continued_from"]["rescored_val_loss"] != head["continued_from"]["rescored_val_loss"]

    replace_in_file(plan, "id: child", "id: child\nfeature_set: raw")
    with pytest.raises(tma.Refusal, match="feature-set-mismatch"):
        tma.load_plan(plan)
    replace_in_file(plan, recorded["weights_sha256"], "sha256:" + "0" * 64)
    with pytest.raises(tma.Refusal, match="weights-mismatch"):
        tma.load_plan(plan)
    flip_byte(applied_workspace.record / "models/lstm/weights.npz")
    with pytest.raises(tma.Refusal, match=r"experiments/network/.*/weights.npz"):
        tma.verify(child.folder)


@pytest.mark.slow
def test_compare_pairs_errors_on_shared_data_and_never_trains(applied_workspace):
    estimators = {"classical": {"max_range_km": 8}}
    other = tma.apply(
        applied_workspace.write_variant(
            "network", "other", estimators=estimators, evaluations=[{"split": "validation"}]
        ),
        page=False,
    )
    unrelated = tma.apply("plans/classical.yaml", page=False)
    shutil.rmtree(".tma")
    completed = applied_workspace.run("compare", applied_workspace.record, other.experiment, "--json")
    output = json.loads(completed.stdout)
    assert output["settings"]["estimators.classical.max_range_km"] == {"a": 100, "b": 8}
    ratios = {ratio["a"]: ratio for ratio in output["ratios"] if ratio["measure"] == "range_pct"}
    assert ratios["lstm"]["lower"] == ratios["lstm"]["upper"] == 1 < ratios["classical"]["lower"]
    assert not output["notes"] and not Path(".tma/checkpoints").exists()
    assert "The data differ" in applied_workspace.run("compare", applied_workspace.record, unrelated.experiment).stdout


def test_a_cached_source_digest_is_never_stale(tmp_path):
    shutil.copytree(REPOSITORY / "tma", tmp_path / "tma")
    (tmp_path / "tma/engine/.#cache_keys.py").symlink_to("an editor's lock")
    script = """if True:
        from pathlib import Path
        from tma.engine.source_digests import get_source_closure

        units, digests = Path("tma/units.py"), []
        text = units.read_text()
        for added in ("", "", "# A comment", "MILE = 1852", ""):
            units.write_text(text + added)
            digests.append(get_source_closure(("tma.studies.bearings.scoring.errors:EstimateErrors",))["files"][units.as_posix()])
        print([digest == digests[0] for digest in digests])"""
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert output == "[True, True, True, False, True]\n"


def test_a_directory_with_only_an_untracked_report_is_not_a_record(workspace):
    directory = tma.apply("plans/classical.yaml").experiment
    for path in (path for path in directory.iterdir() if path.name != "report.html"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    assert tma.list_experiments() == []
    assert tma.verify(tma.apply("plans/classical.yaml").experiment).folder == directory


def test_a_result_is_discarded_if_tma_source_changed_after_import(applied_workspace, tmp_path):
    script = """if True:
        import pathlib, sys, tma, tma.stats.gates
        tma.load_plan(sys.argv[1])
        source = pathlib.Path(tma.stats.gates.__file__)
        source.write_text(source.read_text().replace("straddles", "spans"))
        tma.apply(sys.argv[1])"""
    command = [sys.executable, "-c", script, applied_workspace.root / PLAN]
    completed = subprocess.run(command, cwd=copy_package(applied_workspace, tmp_path), capture_output=True, text=True)
    assert "gate/better/validation: tma/stats/gates.py changed after tma started" in completed.stderr
