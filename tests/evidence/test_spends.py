import json
import shutil

import pytest

import tma
from tests.helpers.workspaces import get_error_codes, replace_in_file
from tma.engine.job import Job
from tma.studies.bearings.stages.gate import verify_provenance

SPEND_PATH = "registry/spent/bearings-9001-test.json"


def write_plan(workspace, id_="a", size=500, seed=9001, margin=0, gate=True, **overrides):
    roles = (
        {"gate": "better", "roles": {"candidate": "classical", "reference": "naive"}, "margin": margin} if gate else {}
    )
    dataset = {"splits": {"test": {"size": size, "seed": seed}}}
    return workspace.write_variant(
        "classical", id_, dataset=dataset, evaluations=[{"split": "test", **roles}], **overrides
    )


def apply_plan(path, **options):
    return tma.apply(path, page=False, **options)


def test_pinning_smoke_runs_and_partial_runs_spend_nothing(workspace):
    apply_plan(write_plan(workspace), smoke=True)
    apply_plan("plans/a.yaml", only="classical")
    assert not (workspace.root / SPEND_PATH).exists() and not (workspace.root / "experiments").exists()


def test_the_spend_is_written_before_any_scoring(workspace):
    class SpendProbe(tma.Listener):
        def progress(self, name, *_):
            was_spent[name] = was_spent.get(name, (workspace.root / SPEND_PATH).exists())

    was_spent = {}
    apply_plan(write_plan(workspace, gate=False), listener=SpendProbe())
    assert (
        {name for name in was_spent if was_spent[name]}
        == {name for name in was_spent if name.endswith("/test")}
        != set()
    )


def test_a_repeat_is_a_reproduction_and_anything_else_is_refused(workspace):
    first = apply_plan(write_plan(workspace))
    assert first.reproduction_of is None
    shutil.rmtree(".tma")
    second = apply_plan(write_plan(workspace, "b"))
    assert second.reproduction_of == tma.verify(first.experiment).name
    for changes in (
        {"size": 600},
        {"margin": 0.1},
        {"gate": False},
        {"estimators": {"classical": {"max_range_km": 50}}},
    ):
        with pytest.raises(tma.Refusal, match=f"test-spent: .* plan a in {second.reproduction_of}"):
            apply_plan(write_plan(workspace, "c", **changes))
        (workspace.root / "plans/c.yaml").unlink()


def test_a_users_code_is_part_of_the_spend(workspace):
    estimators = {"classical": {"kind": "python", "function": "own.py:guess"}}
    apply_plan(write_plan(workspace, size=20, estimators=estimators))
    replace_in_file(workspace.root / "plans/own.py", "A user's own", "Some")
    tma.load_plan("plans/a.yaml")
    replace_in_file(workspace.root / "plans/own_constants.py", "6000", "7000")
    with pytest.raises(tma.Refusal, match="test-spent"):
        tma.load_plan("plans/a.yaml")


def test_without_a_registry_a_test_split_is_refused(workspace):
    path = write_plan(workspace)
    shutil.rmtree("registry")
    with pytest.raises(tma.Refusal, match="no-registry"):
        apply_plan(path)


def test_a_double_spend_is_detected_after_a_merge(workspace, tmp_path):
    other = workspace.copy(tmp_path / "other")
    apply_plan(write_plan(workspace))
    apply_plan(write_plan(other, "b", margin=0.1))
    shutil.copytree(other.root / "experiments/b", workspace.root / "experiments/b")
    assert "double-spend: " in workspace.run("validate", "plans/a.yaml", status=2).stderr
    shutil.rmtree(workspace.root / "experiments/b")
    workspace.write(SPEND_PATH, "<<<<<<< ours\n" + (workspace.root / SPEND_PATH).read_text())
    assert "double-spend: " in workspace.run("validate", "plans/a.yaml", status=2).stderr


@pytest.mark.slow
def test_an_inconclusive_gate_gets_one_rescore_on_a_larger_fresh_seed(workspace):
    assert (
        workspace.run_json("apply", write_plan(workspace, size=50), status=3)["verdicts"][-1]["verdict"]
        == "inconclusive"
    )
    with pytest.raises(tma.Refusal) as exception_info:
        apply_plan(write_plan(workspace, "b", size=50, seed=2))
    assert get_error_codes(exception_info) == ["rescore-too-small"]
    verdict = apply_plan(write_plan(workspace, "c", size=60, seed=2)).verdicts[-1]
    assert [(attempt["plan"], attempt["verdict"]) for attempt in verdict["earlier_attempts"]] == [("a", "inconclusive")]
    with pytest.raises(tma.Refusal, match=r"gate-decided: .* its one re-score"):
        apply_plan(write_plan(workspace, "d", size=500, seed=3))
    other = apply_plan(write_plan(workspace, "e", seed=3, estimators={"classical": {"max_range_km": 90}}))
    assert (other.passed, len(other.verdicts[-1]["earlier_attempts"])) == (True, 2)
    with pytest.raises(tma.Refusal, match=r"gate-decided: .*: pass"):
        apply_plan(write_plan(workspace, "f", size=900, seed=4, estimators={"classical": {"max_range_km": 90}}))


@pytest.mark.parametrize(
    "claim",
    [
        {"data": "other"},
        {"model_weights_sha256": "other"},
        {"model_weights_sha256": None},
        {"inputs": {"network": "other"}},
    ],
)
def test_a_gate_refuses_estimates_with_broken_provenance(workspace, claim):
    weights = "sha256:e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
    inputs = {"estimates/net": workspace.root, "model/net": workspace.write("m/weights.npz", b"").parent}
    job = Job({}, inputs, {"data": "d", "estimates/net": "e"}, *[None] * 10)
    workspace.write("provenance.json", json.dumps({"data": "d", "model_weights_sha256": weights}))
    assert verify_provenance(job)["net"]["digest"] == "e"
    workspace.write("provenance.json", json.dumps({"data": "d", "model_weights_sha256": weights} | claim))
    with pytest.raises(tma.Refusal, match="broken-provenance"):
        verify_provenance(job)
