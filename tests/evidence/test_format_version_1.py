"""Backward compatibility with format version 1. `fixtures/released` is an unmodified workspace from that release.

Its `store` directory was `.tma`, and contains the checkpoint of an interrupted training.
"""

import shutil

import pytest

import tma
from tests.helpers.user_estimators import apply_plan
from tests.helpers.workspaces import replace_in_file

JUDGED_RECORD, OTHER_RECORD = "experiments/judged/001-779ade6a", "experiments/other/001-2f6c909c"
VERDICTS = {"gate/G0": "pass", "gate/better/test/mine": "fail", "gate/better/test/classical": "pass"}


def get_verdicts(result_or_record):
    return {verdict["stage"]: verdict["verdict"] for verdict in result_or_record.verdicts}


def test_version_1_records_verify_report_and_compare(released, eager_workers):
    assert get_verdicts(tma.verify(JUDGED_RECORD)) == VERDICTS
    assert "better on test for mine, all: FAIL" in tma.write_report(JUDGED_RECORD)[0].read_text()
    assert "better on test for mine: fail" in released.run("list").stdout
    replace_in_file(released.root / "plans/constants.py", "6000", "1")
    comparison = tma.compare(JUDGED_RECORD, OTHER_RECORD, jobs=1)
    assert ("estimators.mine.settings.scale", 1, 3) in comparison.settings
    ratios = {
        ratio["a"]: ratio for ratio in comparison.ratios if ratio["measure"] == "range_pct" and ratio["a"] == ratio["b"]
    }
    assert (ratios["lstm"]["value"], round(ratios["mine"]["value_b"])) == (1, 141)


def test_a_version_1_network_is_restored_and_the_first_verdicts_are_retained(released):
    result = apply_plan("plans/judged.yaml")
    assert ("train/lstm", "restored") in [stage[:2] for stage in result.stages]
    assert result.models["lstm"]["weights_sha256"] == tma.verify(JUDGED_RECORD).models["lstm"]["weights_sha256"]
    assert (result.reproduction_of, get_verdicts(result), result.passed) == (JUDGED_RECORD, VERDICTS, False)
    assert not [stage for stage in result.diverges if not stage.startswith("estimate/")]  # Rounding varies by CPU.
    assert tma.verify(result.experiment).trained_under_other_code == ["lstm"]

    new_seed_plan = released.write_variant("judged", "again", dataset={"splits": {"test": {"size": 400, "seed": 2}}})
    with pytest.raises(
        tma.Refusal, match=f"gate-decided: better already evaluated these estimators in {JUDGED_RECORD}: fail"
    ):
        apply_plan(new_seed_plan)
    replace_in_file(released.root / "plans/constants.py", "6000", "7000")
    with pytest.raises(tma.Refusal, match=f"test-spent: .* plan judged in {JUDGED_RECORD}"):
        tma.load_plan("plans/judged.yaml")


def test_a_message_explains_why_a_version_1_checkpoint_is_not_resumed(released):
    process = released.start("apply", "plans/unfinished.yaml", "--jobs", 1)
    message = next((line for line in process.stderr if line.startswith("train/lstm")), "")
    process.kill()
    process.communicate()
    assert message.startswith("train/lstm starts from its first step, because its checkpoint was made under other")
    assert "the code in tma/" in message


def test_a_spend_without_its_record_stays_spent(released):
    shutil.rmtree(JUDGED_RECORD)
    with pytest.raises(tma.Refusal, match=r"test-spent: .* a version 1 spend does not identify what it scored"):
        tma.load_plan("plans/judged.yaml")


@pytest.mark.slow
def test_a_version_1_network_solves_a_recording_regardless_of_keras_backend(released):
    ranges = {"extends": "iter3", "samples": [90, 96], "bearing_sigma_deg": 0.5, "initial_range_km": 4}
    tma.export_scenario(tma.simulate(ranges | {"dropout_share": 0}, 1, seed=1), 0, "run.rep")
    arguments = ("solve", "run.rep", "--estimator", f"{JUDGED_RECORD}/models/lstm")
    assert "range" in released.run(*arguments, env={"KERAS_BACKEND": "jax"}).stdout.lower()
