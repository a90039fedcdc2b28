"""The estimators against third-party implementations, the Cramér-Rao bound and known results."""

import numpy as np
import pytest

import tma
from tests.helpers import reference_estimators
from tests.helpers.workspaces import STUDY_TUNING
from tma.studies.bearings.estimator_factory import build_estimator
from tma.studies.bearings.scoring.bound import compute_bound_deviations, compute_median_bound
from tma.studies.bearings.scoring.errors import EstimateErrors
from tma.studies.bearings.scoring.settings import build_scoring
from tma.tracking.bounds import compute_cramer_rao_bounds
from tma.tracking.hybrids import SwitchHybrid, TrackerHybrid

TURNING = {"extends": "phase4", "dropout_share": 0, "initial_range_km": [3, 8], "bearing_sigma_deg": 0.5}
EXACT_TURN_RATES = {"turn_acceleration_deg_s": np.degrees(0.01), "start_turn_rate_deg_s": np.degrees(0.05)}


def split_scenarios(scenarios):
    return [scenarios.take(np.array([i])) for i in range(scenarios.observations.scenarios)]


def get_absolute_states(estimates, observations):
    rows = observations.scored_rows
    return np.stack(
        [
            estimates.east_m + observations.own_x_m[rows],
            estimates.north_m + observations.own_y_m[rows],
            *estimates[2:4],
        ],
        1,
    )


@pytest.mark.parametrize("ranges", ["iter2", "iter3", "phase4"])
def test_least_squares_finds_scipys_optimum(ranges):
    comparison_count = 0
    for observations, (x, y, vx, vy) in split_scenarios(tma.simulate(ranges, 25, seed=11)):
        estimates = tma.estimate(observations, "least_squares")
        for k in (k for k in (20, len(observations.scored_rows) - 1) if estimates.converged[k : k + 1].any()):
            row, actual = observations.scored_rows[k], get_absolute_states(estimates, observations)[k]
            actual[:2] -= actual[2:] * observations.time_s[row]
            starts = [actual, *(np.array([scale * x[0], scale * y[0], vx[0], vy[0]]) for scale in (0.3, 1, 3))]
            fits = [
                reference_estimators.fit_with_scipy(observations, row, start, xtol=1e-12, ftol=1e-12)
                for start in starts
            ]
            best = min(fits, key=lambda fit: fit.cost)
            assert fits[0].cost <= best.cost * (1 + 1e-6)
            assert np.linalg.norm(best.jac @ (actual - best.x)) < 0.03 * np.std(best.fun)  # In standard deviations.
            comparison_count += 1
    assert comparison_count > 35


@pytest.mark.parametrize(
    ("kind", "size", "reference"),
    [
        ("ekf", 4, reference_estimators.run_stone_soup_ekf),
        ("ekf", 4, reference_estimators.run_filterpy_ekf),
        ("imm", 5, reference_estimators.run_filterpy_imm),
    ],
)
def test_the_filters_agree_with_their_reference_implementations(kind, size, reference):
    """Stone Soup gets the exact Jacobian, because its own is a finite difference."""
    comparison_count = 0
    for observations, _ in split_scenarios(tma.simulate(TURNING, 6, seed=12)):
        actual = tma.estimate(observations, kind, **EXACT_TURN_RATES if kind == "imm" else STUDY_TUNING[kind])
        if actual.converged.all():
            states, covariances = reference(
                observations, reference_estimators.compute_initial_belief(observations, size)
            )
            np.testing.assert_allclose(get_absolute_states(actual, observations), states, rtol=1e-6, atol=1e-6)
            sd = np.sqrt(np.einsum("rii->ri", covariances))
            assert abs((actual.covariance_matrices - covariances) / sd[:, None] / sd[:, :, None]).max() < 1e-6
            comparison_count += 1
    assert comparison_count >= 4


def test_a_filter_that_diverges_fails_that_row_and_is_reinitialised():
    observations = tma.simulate(
        {"extends": "iter3", "dropout_share": 0, "bearing_sigma_deg": 0.1}, 1, seed=13
    ).observations
    observations.bearing_rad[observations.zig_index[0] + 10] += 0.2
    for kind, settings in (
        ("ekf", {"acceleration_mps2": 5, "noise_inflation": 8}),
        ("imm", {"turning_acceleration_mps2": 5}),
    ):
        converged = tma.estimate(observations, kind, **settings).converged
        assert not converged[9:11].all()
        assert converged[:5].all() and converged[12:].any()


def test_least_squares_reaches_the_bound_when_noise_is_small():
    scenarios = tma.simulate({"extends": "iter3", "bearing_sigma_deg": 0.05, "samples": 100}, 12_000, seed=14)
    observations = scenarios.observations
    last_rows = observations.scored_starts[1:] - 1
    errors = EstimateErrors(
        scenarios,
        observations.scored_rows[last_rows],
        tma.estimate(observations, "least_squares").select_rows(last_rows),
        build_scoring({}),
    )
    bound = compute_bound_deviations(compute_cramer_rao_bounds(scenarios).select_rows(last_rows))
    for metric in ("range_pct", "course_deg", "speed_kt"):
        assert np.median(getattr(errors, metric)) == pytest.approx(compute_median_bound(bound[metric]), rel=0.05)
    assert errors.nees.mean() == pytest.approx(4, rel=0.05)
    assert (errors.cover50_pct.mean(), errors.cover90_pct.mean()) == pytest.approx((50, 90), abs=1.5)


def make_estimates(range_m, course_deg, converged, sd):
    course, ones = np.radians(course_deg), np.ones(len(range_m))
    state = 0 * ones, np.array(range_m, float), np.sin(course), np.cos(course)
    return tma.Estimates(*state, np.array(converged, bool), sd * ones, sd * ones, np.ones((len(ones), 10)))


def test_the_switch_hybrid_takes_the_network_only_on_failure_or_a_gap():
    classical = make_estimates([150, 151, 49, 100], [0] * 4, [1, 1, 1, 0], 1)
    network = make_estimates([100] * 4, [9] * 4, [1] * 4, 2)
    hybrid = SwitchHybrid().compute_estimates(None, classical=classical, network=network)
    assert (hybrid.range_m.tolist(), hybrid.range_sd_m.tolist()) == ([150, 100, 100, 100], [1, 2, 2, 2])


def test_the_tracker_hybrid_takes_the_networks_velocity_only_when_courses_disagree():
    tracker = make_estimates([1] * 3, [350, 60, 10], [1, 1, 0], 1)
    network = make_estimates([100] * 3, [10] * 3, [1] * 3, 2)
    hybrid = TrackerHybrid().compute_estimates(None, tracker=tracker, network=network)
    assert np.degrees(hybrid.course_rad) == pytest.approx([-10, 10, 10])
    np.testing.assert_equal(
        [hybrid.range_m, hybrid.range_sd_m, hybrid.velocity_sd_mps], [[100] * 3, [2] * 3, [np.nan, 2, 2]]
    )


def test_the_fused_tracker_follows_a_precise_range_from_the_sixth_row_and_ignores_an_imprecise_one():
    scenarios = tma.simulate(TURNING, 30, seed=15)
    observations, range_m = scenarios.observations, scenarios.range_m[scenarios.observations.scored_rows]
    imm_only = tma.estimate(observations, "imm")
    precise, imprecise = (
        build_estimator("fused", {}).estimate(
            observations, network=tma.Estimates.from_ranges(observations, range_m, range_m, range_m, sd * range_m)
        )
        for sd in (0.001, 1e6)
    )
    np.testing.assert_allclose(imprecise.range_m, imm_only.range_m, rtol=1e-6)
    assert (precise.range_m[:5] == imm_only.range_m[:5]).all() and precise.range_m[5] != imm_only.range_m[5]
    assert np.nanmedian(abs(precise.range_m / range_m - 1)) < np.nanmedian(abs(imm_only.range_m / range_m - 1)) / 4
