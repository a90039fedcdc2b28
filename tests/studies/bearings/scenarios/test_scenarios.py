import math

import numpy as np
import pytest

import tma
from tests.helpers.workspaces import REPOSITORY
from tma.simulation import portable, streams
from tma.studies.bearings.scenarios import zig
from tma.studies.bearings.scenarios.ranges import build_ranges
from tma.units import DEGREE, KNOT

GENERIC_CPU = {
    "NUMBA_CPU_NAME": "generic",
    "NUMBA_CPU_FEATURES": "",
    "NPY_DISABLE_CPU_FEATURES": " ".join(np._core._multiarray_umath.__cpu_dispatch__),
    "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX2,-FMA,-FMA4,-AVX,-AVX512F,-SSE4_1",
}
LEGS = {
    "kind": "legs",
    "interval_s": 1,
    "duration_s": 200,
    "score_from_s": 150,
    "bearing_sigma_deg": 0,
    "ownship": {
        "course_deg": 0,
        "speed_kt": 10 / KNOT,
        "legs": [
            {
                "duration_s": 10,
                "turn_deg": 90,
                "turn_rate_deg_s": 1,
                "speed_change_kt": 10 / KNOT,
                "acceleration_kt_s": 1 / KNOT,
            }
        ],
    },
    "target": {"range_km": 5, "bearing_deg": 90, "course_deg": 180, "speed_kt": 0},
}


def compute_bearing_errors(scenarios):
    observations, truth = scenarios
    return np.angle(
        np.exp(1j * observations.bearing_rad)
        / (truth.y_m - observations.own_y_m + 1j * (truth.x_m - observations.own_x_m))
    )


def test_the_portable_functions_agree_with_the_platforms():
    for x, y in np.random.default_rng(0).normal(0, 8, (2000, 2)):
        assert portable.sin_cos(x) == pytest.approx((math.sin(x), math.cos(x)), abs=1e-14)
        assert portable.compute_bearing(x, y) == pytest.approx(math.atan2(x, y), abs=1e-15)
        assert portable.log(abs(x)) == pytest.approx(math.log(abs(x)), abs=1e-14)
        assert portable.exp(x) == pytest.approx(math.exp(x), rel=1e-14)


@pytest.mark.parametrize(
    ("name", "mean_rejections", "surviving_fractions"),
    [("iter2", 0.005, (0.93, 0.60)), ("iter3", 0.215, (0.99, 0.65)), ("phase4", 0.416, (1, 0.97))],
)
def test_the_problems_match_their_published_statistics(workspace, name, mean_rejections, surviving_fractions):
    plan = workspace.write(
        "a.yaml", f"{{schema_version: 1, id: a, dataset: {{seed: 1, ranges: {name}, splits: {{train: 1}}}}}}"
    )
    ranges = tma.load_plan(plan, to_run=False).cells[0].settings["dataset"]["splits"]["train"]["ranges"]
    buffers = [
        zig.draw_tracks(build_ranges(ranges), streams.derive_split_key(1, "train"), np.arange(k, k + 2000))
        for k in range(0, 20_000, 2000)
    ]
    assert np.mean([buffer.rejection_counts.sum(axis=1) for buffer in buffers]) == pytest.approx(
        mean_rejections, rel=0.05, abs=0.0015
    )
    after_zig = np.concatenate([np.diff(buffer.scenarios.observations.scored_starts) for buffer in buffers])
    assert [np.mean(after_zig >= rows) for rows in (30, 60)] == pytest.approx(surviving_fractions, abs=0.012)


def test_legs_are_exact_arcs_and_accelerations():
    observations, _ = tma.simulate(LEGS, 1, seed=1)
    radius_m = 10 / DEGREE
    assert (observations.own_x_m[100], observations.own_y_m[100]) == pytest.approx((radius_m, 100 + radius_m))
    assert (observations.own_x_m[200], observations.own_vx_mps[200]) == pytest.approx((radius_m + 150 + 90 * 20, 20))
    assert observations.bearing_rad[0] == pytest.approx(math.pi / 2)
    assert observations.time_s[observations.scored_rows[0]] == 150


def test_each_scenario_has_its_own_stream():
    small_split, large_split = (tma.simulate("phase4-correlated", count, seed=3) for count in (5, 50))
    np.testing.assert_equal(small_split, large_split.take(np.arange(5)))
    assert tma.simulate("phase4-correlated", 5, seed=3, split="train").truth.x_m[0] != small_split.truth.x_m[0]


def test_a_noise_sweep_keeps_the_geometry_and_the_unit_noise():
    one, two = (tma.simulate({"extends": "iter3", "bearing_sigma_deg": sigma}, 300, seed=4) for sigma in (1, 2))
    np.testing.assert_equal(one.truth, two.truth)
    np.testing.assert_allclose(2 * compute_bearing_errors(one), compute_bearing_errors(two), atol=1e-12)
    assert np.nanstd(compute_bearing_errors(one)) == pytest.approx(DEGREE, rel=0.02)
    assert np.isnan(one.observations.bearing_rad).mean() == pytest.approx(0.05, abs=0.007)


def test_correlated_error_is_stationary_with_its_time_constant():
    term = {"sigma_deg": 2, "time_constant_s": 30}
    ranges = {"extends": "iter1", "samples": 60, "bearing_sigma_deg": 0, "correlated_error": [term]}
    errors = compute_bearing_errors(tma.simulate(ranges, 4000, seed=5)).reshape(-1, 60) / DEGREE
    assert errors.std(axis=0)[[0, 59]] == pytest.approx([2, 2], rel=0.04)
    assert np.corrcoef(errors[:, 20], errors[:, 23])[0, 1] == pytest.approx(math.exp(-1), abs=0.04)


def test_phase3_targets_turn_four_times_in_five_and_phase4s_keep_their_speeds():
    observations, truth = tma.simulate("phase3", 3000, seed=6)
    velocity = truth.vy_mps + 1j * truth.vx_mps
    turn_deg = abs(np.angle(velocity[observations.starts[1:] - 1] / velocity[observations.starts[:-1]], deg=True))
    turned = turn_deg[turn_deg > 1e-9]
    assert (len(turned) / 3000, turned.min(), turned.max()) == pytest.approx((0.8, 30, 120), rel=0.03)
    truth = tma.simulate({"extends": "phase4", "manoeuvres": {"turn_speed_change_kt": [2, 6]}}, 1000, seed=6).truth
    speed_kt = np.hypot(truth.vx_mps, truth.vy_mps) / KNOT
    assert 3 <= speed_kt.min() < speed_kt.max() <= 20


def test_infeasible_ranges_are_refused_with_the_cause():
    with pytest.raises(tma.Refusal, match="1,000 attempts: the target came closer than min_range_km"):
        tma.simulate(LEGS | {"min_range_km": 4.5}, 1, seed=1)


@pytest.mark.slow
def test_digests_are_unchanged_on_a_generic_cpu_and_for_any_job_count(workspace):
    """`pin` refuses to replace the committed digests, which were computed with all CPU extensions enabled."""
    drone = workspace.write("plans/drone.yaml", (REPOSITORY / "plans/examples/drone.yaml").read_text())
    for plan in (workspace.root / "plans/everything.yaml", drone):
        pins = tma.load_plan(plan).pins
        assert workspace.run_json("pin", plan, "--jobs", 1, env=GENERIC_CPU)["digests"] == pins


def test_a_split_generated_in_parts_has_the_same_digest(workspace, monkeypatch):
    monkeypatch.setattr("tma.studies.bearings.planning.graph_context.MIN_PARTITIONED_COST_S", 0)
    monkeypatch.setattr("tma.studies.bearings.planning.graph_context.MIN_PART_COST_S", 0.001)
    plan = tma.load_plan("plans/classical.yaml")
    assert plan.graph["data/validation"].max_parts > 8
    assert tma.pin("plans/classical.yaml", jobs=2) == plan.pins
