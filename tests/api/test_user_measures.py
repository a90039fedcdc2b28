"""A user's measures in a plan."""

import shutil

import pytest

import tma
from tests.helpers.user_estimators import apply_plan
from tests.helpers.workspaces import get_executed_stages, replace_in_file

PLAN = """
schema_version: 1
id: mine
dataset: {seed: 65, ranges: iter3, splits: {validation: 200, test: 200}}
estimators:
  classical: {kind: least_squares}
scoring:
  measures: {miss_m: {function: "mine.py:measure", statistic: median}}
evaluations: [{split: test}]
"""


def write_plan(workspace, expression, text=PLAN):
    workspace.write("plans/mine.py", f"def measure(rows):\n    return {expression}\n")
    tma.pin(plan := workspace.write("plans/mine.yaml", text), jobs=1)
    return plan


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("rows.eror", r"the measure miss_m \(plans/mine.py:measure\) failed:\n.*line 2.*\n.*rows.eror"),
        ("rows.error.mean(axis=0)", r"one per row, found float64 of shape \(4,\)"),
    ],
)
def test_a_broken_measure_is_explained_and_spends_nothing(workspace, expression, message):
    with pytest.raises(tma.Failure, match=message) as failure:
        apply_plan(write_plan(workspace, expression))
    assert not (workspace.root / "registry/spent").exists()
    assert str(failure.value).endswith("--debug classical --split 'test~trial'")
    with pytest.raises(tma.Failure, match=message):
        tma.debug("plans/mine.yaml", "classical", split="test~trial", jobs=1)


@pytest.mark.slow
def test_a_measure_is_tuned_gated_compared_and_claimed(workspace, tmp_path, monkeypatch):
    text = PLAN.replace("estimators:", "estimators:\n  short: {kind: ekf, process_noise_m2_s3: 10}").replace(
        "[{split: test}]",
        """
  - {split: test, gate: better, roles: {candidate: classical, reference: short}, measures: [miss_m.p60]}
tuning:
  classical: {grid: {max_range_km: [3, 100]}, minimise: {measures: miss_m, points: final}}""",
    )
    plan = write_plan(workspace, "rows.get_values('position_m')", text)
    result = apply_plan(plan)
    values = {
        (row["metric"], row["statistic"]): row["value"]
        for row in result.metrics
        if row["estimator"] == "classical" and (row["point"], row["slice"]) == ("final", "all")
    }
    assert values["miss_m", "median"] == values["position_m", "median"]
    assert result.tuning["classical"]["chosen"] == {"max_range_km": 100} and result.passed
    assert not get_executed_stages(apply_plan(plan))
    assert tma.write_figure(result.experiment, "miss_m", "a.svg").read_text().count("Median miss (m)") == 1
    ratios = tma.compare(result.experiment, result.experiment, jobs=1).ratios
    assert [ratio["value"] for ratio in ratios if ratio["measure"] == "miss_m"] == [1, 1]

    replace_in_file(workspace.root / "plans/mine.py", "position_m", "range_pct")
    with pytest.raises(tma.Refusal, match="test-spent"):
        apply_plan(plan)
    shutil.rmtree(".tma")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(tma.Refusal, match="foreign-code"):
        tma.compare(result.experiment, result.experiment, jobs=1)
