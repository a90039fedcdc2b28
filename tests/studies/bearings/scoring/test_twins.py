import numpy as np
import pytest

import tma
from tests.helpers.workspaces import REPOSITORY, get_error_codes
from tma.errors import Refusal
from tma.studies.bearings.planning.graph_context import get_data_settings
from tma.studies.bearings.scoring.twins import build_straight_twins, compute_seconds_since, find_first_turns
from tma.studies.bearings.stages.data import build_simulator

PLAN = REPOSITORY / "plans/phase4/memory.yaml"


def compute_bearing_errors(scenarios):
    observations, truth = scenarios
    return np.exp(
        1j * (observations.bearing_rad - np.arctan2(truth.x_m - observations.own_x_m, truth.y_m - observations.own_y_m))
    )


def test_a_twin_differs_only_by_the_turn():
    split = tma.load_plan(PLAN).cells[0].settings["dataset"]["splits"]["probe"]
    all_scenarios = build_simulator(get_data_settings("probe", split), REPOSITORY)(np.arange(100))
    turns = find_first_turns(all_scenarios)
    assert 50 < len(turns.scenarios) < 85
    turning = all_scenarios.take(turns.scenarios, turns.lengths)
    twin, before = build_straight_twins(turning, turns.onsets), compute_seconds_since(turning, turns.onsets) <= 0
    np.testing.assert_array_equal(twin.observations.bearing_rad[before], turning.observations.bearing_rad[before])
    np.testing.assert_allclose(compute_bearing_errors(twin), compute_bearing_errors(turning), atol=1e-12)
    assert not len(find_first_turns(twin).scenarios)
    assert ((twin.truth.vx_mps == turning.truth.vx_mps) == before).all()
    speeds = [np.hypot(run.truth.vx_mps, run.truth.vy_mps) for run in (twin, turning)]
    np.testing.assert_allclose(*speeds)
    same_scenario = np.diff(twin.observations.time_s) > 0
    np.testing.assert_allclose(
        np.diff(twin.truth.x_m)[same_scenario], 10 * twin.truth.vx_mps[1:][same_scenario], atol=1e-6
    )


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ("memory: {split: train}", "wrong-role"),
        ("memory: {models: [lstn]}", "unknown-reference"),
        ("models: {lstm: {model_kind: time_late}}", "not-causal"),
        ("models: {transformer: {heads: 5}}", "out-of-range"),
        ("iteration: null\ndataset: {seed: 5, ranges: iter3}", "scoring-unanswerable"),
    ],
)
def test_an_invalid_memory_plan_is_rejected(workspace, change, code):
    with pytest.raises(Refusal) as refusal:
        tma.load_plan(workspace.write("plans/mine.yaml", f"extends: {PLAN}\nid: mine\n{change}\n"), to_run=False)
    assert get_error_codes(refusal) == [code]


@pytest.mark.slow
def test_the_memory_plan_passes_a_smoke_run(eager_workers):
    rows = tma.apply(PLAN, smoke=True).metrics
    probed = {row["estimator"] for row in rows if row["slice"] == "turn-recall"}
    assert probed == {"lstm", "transformer", "transformer-short", "feed-forward", "one-row"}
    assert {row["estimator"] for row in rows if row["slice"] == "turn-response"} == probed - {"one-row"}
