"""The first verdict on a test split is final, in every view."""

import json
import shutil

import pytest

import tma
from tests.helpers.user_estimators import apply_plan, write_estimator
from tests.helpers.workspaces import REPOSITORY, get_error_codes, replace_in_file
from tma.engine.canonical import read_json
from tma.plan.schema import iter_schema_errors

GATE_PATH = "registry/gates/near.yaml"
NEAR_GATE = """
schema_version: 1
roles: {candidate: {causal: false}}
checks: [{kind: absolute, of: candidate, measure: range_pct, point: final, below: 300}]
"""


def write_gated_plan(workspace, id_="a", source="mine.py", seed=9005, gate=True, **settings):
    workspace.write(GATE_PATH, NEAR_GATE)
    return workspace.write_variant(
        "small",
        id_,
        dataset={"splits": {"test": {"size": 200, "seed": seed}}},
        estimators={
            "classical": None,
            "mine": {"kind": "python", "function": f"{source}:estimate", "settings": settings},
        },
        evaluations=[{"split": "test"} | ({"gate": "near", "roles": {"candidate": "mine"}} if gate else {})],
    )


def test_on_a_spent_split_other_evidence_is_a_divergence_and_every_view_keeps_the_first_verdict(workspace):
    """The range comes from a child process, whose reads are not traced."""
    preamble = "import os\nRANGE_M = float(os.popen('printenv RANGE_M').read() or 5e5)"
    write_estimator(workspace, "plans/mine.py", "return RANGE_M", preamble)
    first = apply_plan(plan := write_gated_plan(workspace))
    assert not first.passed and (apply_plan(plan).reproduction_of, apply_plan(plan).passed) == (
        tma.verify(first.experiment).name,
        False,
    )
    completed = workspace.run("apply", plan, "--fresh", "--json", status=3, env={"RANGE_M": "5e3"})
    second = json.loads(completed.stdout)
    record = tma.verify(second["experiment"])
    assert [verdict["verdict"] for verdict in (second["verdicts"][-1], record.read("verdicts/near-test.json"))] == [
        "fail"
    ] * 2
    assert second["verdicts"][-1]["reproduced_verdict"] == "pass"
    assert second["diverges"] == ["estimate/mine/test", "gate/near/test"]
    assert "pass" not in [row["verdicts"].partition(": ")[2][:4] for row in workspace.run_json("list")["experiments"]]
    page = (record.folder / "report.html").read_text()
    assert "near on test for mine, all: FAIL" in page and "This is a divergence from experiments/a/001" in page
    assert "This is a divergence from" in workspace.run("apply", plan, status=3).stdout

    schemas = {"spent/*.json": "spend", "evidence/*": "evidence", "experiments/*/*/manifest.json": "manifest"}
    for pattern, schema in (schemas | {"timing/*/*": "timing", "used/*.json": "use"}).items():
        errors = [
            list(iter_schema_errors(read_json(file), f"records/{schema}.schema.json"))
            for file in workspace.root.rglob(pattern)
        ]
        assert errors and not any(errors)
    shutil.rmtree("experiments")
    assert workspace.run_json("apply", plan, status=3)["verdicts"][-1]["verdict"] == "fail"
    shutil.rmtree("experiments")
    shutil.rmtree("registry/spent/evidence")
    with pytest.raises(tma.Refusal, match="by plan a, whose verdicts are missing"):
        apply_plan(write_gated_plan(workspace, "b"))


@pytest.mark.slow
def test_improved_code_may_take_a_fresh_seed_and_renamed_code_may_not(workspace):
    source = write_estimator(workspace, "plans/mine.py", "return float(open(settings['file']).read())")
    workspace.write("far.txt", "5e5")
    assert not apply_plan(write_gated_plan(workspace, file="far.txt")).passed
    shutil.copy(source, "plans/renamed.py")
    shutil.copy("far.txt", "renamed.txt")
    with pytest.raises(tma.Refusal, match=r"gate-decided: .*: fail"):
        apply_plan(write_gated_plan(workspace, "b", "renamed.py", seed=2, file="renamed.txt"))
    assert apply_plan(write_gated_plan(workspace, "c", "renamed.py", file="renamed.txt")).reproduction_of

    replace_in_file(source, "return float", "return 0.01 * float")
    verdict = apply_plan(write_gated_plan(workspace, "d", seed=3, file="far.txt")).verdicts[-1]
    assert (verdict["verdict"], [attempt["verdict"] for attempt in verdict["earlier_attempts"]]) == ("pass", ["fail"])


def test_changed_weights_in_the_same_file_change_the_claim(workspace):
    write_estimator(workspace, "plans/mine.py", "return float(open('range.txt').read())")
    workspace.write("range.txt", "5e5")
    apply_plan(plan := write_gated_plan(workspace))
    workspace.write("range.txt", "5e3")
    with pytest.raises(tma.Refusal, match="test-spent"):
        apply_plan(plan)
    assert apply_plan(write_gated_plan(workspace, "b", seed=2)).passed


def test_an_estimator_that_cannot_run_spends_nothing(workspace):
    write_estimator(workspace, "plans/mine.py", "return 5e3", "import nunpy")
    with pytest.raises(tma.Failure, match="No module named 'nunpy'"):
        apply_plan(write_gated_plan(workspace, gate=False))
    assert not list(workspace.root.glob("registry/spent/*"))


@pytest.mark.parametrize("only", [None, "classical"])
def test_a_split_that_was_scored_cannot_become_a_test(workspace, only):
    def write_plan(id_, role):
        dataset = {"splits": {"extra": {"size": 16, "role": role}}}
        return workspace.write_variant("small", id_, dataset=dataset, evaluations=[{"split": "extra"}])

    apply_plan(write_plan("peek", "validation"), only=only)
    if not only:
        shutil.rmtree(".tma")
    with pytest.raises(tma.Refusal, match=r"test-seen: .* because (plan |experiments/)peek"):
        apply_plan(write_plan("claim", "test"))


@pytest.mark.parametrize("axis", ["dataset.seed", "dataset.splits.test.seed"])
def test_the_test_seed_cannot_be_swept(workspace, axis):
    overrides = {"dataset": {"splits": {"test": {"size": 16}}}, "evaluations": [{"split": "test"}]}
    with pytest.raises(tma.Refusal) as exception_info:
        apply_plan(workspace.write_variant("small", "swept", sweep={axis: [1, 2]}, **overrides))
    assert get_error_codes(exception_info) == ["several-tests"]


def test_no_recording_has_two_roles_and_a_spend_names_them(workspace):
    scenarios = tma.simulate({"extends": "iter3", "bearing_sigma_deg": 0, "initial_range_km": 5}, 2, seed=1)
    for index, name in enumerate("ab"):
        tma.export_scenario(scenarios, index, workspace.root / f"plans/{name}.csv")

    def write_plan(id_, validation, test, seed=1):
        def make_split(name):
            ranges = {"kind": "recordings", "recordings": [{"files": f"{name}.csv"}], "bearing_sigma_deg": 0.1}
            return {"size": 1, "seed": seed, "ranges": ranges}

        dataset = {"splits": {"validation": make_split(validation), "test": make_split(test)}}
        return workspace.write_variant(
            "small", id_, dataset=dataset, evaluations=[{"split": "validation"}, {"split": "test"}]
        )

    with pytest.raises(tma.Refusal, match=r"recording-reused: expected plans/a\.csv to have one role"):
        apply_plan(write_plan("same", "a", "a"))
    record = apply_plan(write_plan("apart", "a", "b")).experiment
    spend = json.loads((workspace.root / "registry/spent/bearings-1-test.json").read_text())
    assert list(spend["recordings"].values()) == ["plans/b.csv"]
    (workspace.root / "plans/b.csv").rename("plans/c.csv")
    with pytest.raises(tma.Refusal, match=r"test-spent: plans/c\.csv was spent in the test split bearings-1-test"):
        apply_plan(write_plan("again", "a", "c", seed=2))
    with pytest.raises(tma.Refusal, match=r"test-seen: plans/a\.csv cannot be a test"):
        apply_plan(write_plan("swapped", "c", "a", seed=3))
    assert tma.reproduce(record).outcome == "identical"


def test_every_view_reports_a_locally_overridden_gate(workspace):
    workspace.write("registry/gates/G3.yaml", NEAR_GATE)
    plan = workspace.write_variant(
        "classical", "a", evaluations=[{"split": "validation", "gate": "G3", "roles": {"candidate": "classical"}}]
    )
    views = [workspace.run("apply", plan).stdout, workspace.run("list").stdout]
    (record,) = tma.list_experiments()
    views += [(record.folder / "report.html").read_text(), tma.write_report(record.folder, "markdown")[0].read_text()]
    assert all("G3 (with a local G3, not the shipped one) on validation" in view for view in views)
    assert workspace.run_json("apply", plan)["verdicts"][-1]["local_gates"] == ["G3"]

    shutil.copy(REPOSITORY / "registry/gates/better.yaml", "registry/gates")
    assert "local_gates" not in tma.load_plan("plans/classical.yaml").graph["gate/better/validation"].labels


def test_a_changed_description_appears_in_the_report(workspace):
    apply_plan(plan := workspace.write_variant("small", "a", description="An early guess"))
    replace_in_file(plan, "An early guess", "The final word")
    assert "The final word" in (tma.apply(plan).experiment / "report.html").read_text()
