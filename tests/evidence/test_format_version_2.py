"""Backward compatibility with format version 2. `fixtures/released-2` is an unmodified workspace from release 0.2.0."""

import pytest

import tma
from tests.helpers.user_estimators import apply_plan
from tests.helpers.workspaces import REPOSITORY, ScratchWorkspace, replace_in_file

JUDGED_RECORD, SENSORS_RECORD = "experiments/judged/001-433942b0", "experiments/sensors/001-b841c71b"
VERDICTS = {"gate/G0": "pass", "gate/better/test/mine": "fail", "gate/better/test/classical": "pass"}


@pytest.fixture(autouse=True)
def stored_workspace(tmp_path, monkeypatch):
    copy = ScratchWorkspace(REPOSITORY / "tests/fixtures/released-2").copy(tmp_path / "released")
    monkeypatch.chdir(copy.root)
    return copy


def get_verdicts(result):
    return {verdict["stage"]: verdict["verdict"] for verdict in result.verdicts}


def test_version_2_records_verify_and_report(stored_workspace):
    assert get_verdicts(tma.verify(JUDGED_RECORD)) == VERDICTS
    assert "better on test for mine, all: FAIL" in tma.write_report(JUDGED_RECORD)[0].read_text()
    assert "cramer-rao" in tma.write_report(SENSORS_RECORD)[0].read_text()
    assert "better on test for mine: fail" in stored_workspace.run("list").stdout


def test_version_2_models_are_restored_and_the_first_verdicts_are_retained(stored_workspace):
    result = apply_plan("plans/judged.yaml")
    assert {stage.name for stage in result.stages if stage.status == "restored"} == {"train/lstm", "fit/mine"}
    assert (result.reproduction_of, get_verdicts(result)) == (JUDGED_RECORD, VERDICTS)

    new_seed_plan = stored_workspace.write_variant(
        "judged", "again", dataset={"splits": {"test": {"size": 400, "seed": 2}}}
    )
    with pytest.raises(tma.Refusal, match=f"gate-decided: .* in {JUDGED_RECORD}: fail"):
        apply_plan(new_seed_plan)
    replace_in_file(stored_workspace.root / "plans/constants.py", "0.9", "0.8")
    with pytest.raises(tma.Refusal, match=f"test-spent: .* plan judged in {JUDGED_RECORD}"):
        tma.load_plan("plans/judged.yaml")


def test_a_version_2_plan_with_sensors_gives_the_recorded_metrics():
    actual, expected = apply_plan("plans/sensors.yaml").metrics, tma.verify(SENSORS_RECORD).metrics
    assert len(actual) == len(expected) > 100
    assert [row["value"] for row in actual] == pytest.approx([row["value"] for row in expected], 1e-4, nan_ok=True)
