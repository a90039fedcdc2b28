import numpy as np
import pytest

from tma.api.simulation import simulate
from tma.studies.bearings.estimator_factory import build_estimator
from tma.tracking.batch.least_squares import LeastSquares
from tma.tracking.observations import Observations
from tma.tracking.polar_bank.hypotheses import CorrelatedError, GridPrior, allocate_bank, initialise_bank
from tma.tracking.polar_bank.polar_filter import OwnshipStep, predict_bank


def run_tracker(observations, **settings):
    return build_estimator("multi_hypothesis", settings).estimate(observations)


def run_steady_bank(observations):
    return run_tracker(observations, starting_courses=1, starting_speeds=1, manoeuvres={"per_hour": 0})


def compute_range_errors(estimates, scenarios):
    errors = np.abs(np.log(estimates.range_m / scenarios.range_m[scenarios.observations.scored_rows]))
    return np.where(estimates.converged, errors, np.inf)


@pytest.fixture(scope="module")
def turning_scenarios():
    return simulate({"extends": "phase4", "bearing_sigma_deg": 1}, 150, seed=8)


@pytest.fixture(scope="module")
def small_batch(turning_scenarios):
    return turning_scenarios.take(np.arange(4))


def test_it_outperforms_least_squares_on_turning_targets_with_calibrated_intervals(turning_scenarios):
    estimates = run_tracker(turning_scenarios.observations, manoeuvres={"begin": "after_zig"})
    errors = compute_range_errors(estimates, turning_scenarios)
    baseline = compute_range_errors(
        LeastSquares(max_range_km=100, max_speed_kt=50).estimate(turning_scenarios.observations), turning_scenarios
    )
    assert np.median(errors) < 0.6 * np.median(baseline)
    assert 0.85 < np.mean(errors < 1.645 * estimates.range_sd_m / estimates.range_m) < 0.95


def test_a_bank_without_manoeuvres_is_close_to_least_squares_on_steady_targets():
    steady = simulate("iter3", 150, seed=8)
    baseline = LeastSquares(max_range_km=100, max_speed_kt=50).estimate(steady.observations)
    errors = compute_range_errors(run_steady_bank(steady.observations), steady)
    assert np.median(errors) < 1.15 * np.median(compute_range_errors(baseline, steady))


def test_a_scenario_gives_the_same_bytes_in_any_batch(small_batch):
    observations = small_batch.observations
    np.testing.assert_equal(
        run_tracker(observations.take(np.array([2]))),
        run_tracker(observations).select_rows(slice(*observations.scored_starts[2:4])),
    )


def test_later_rows_do_not_change_earlier_estimates(small_batch):
    observations = small_batch.observations.take(np.array([1]))
    np.testing.assert_equal(
        run_tracker(observations.take(np.array([0]), observations.zig_index + 41)),
        run_tracker(observations).select_rows(slice(40)),
    )


def test_the_estimate_is_equivariant_under_rotation_and_translation(small_batch):
    observations, rotation = small_batch.observations, np.exp(2j)
    position = (observations.own_y_m + 1j * observations.own_x_m) * rotation + 5e4
    velocity = (observations.own_vy_mps + 1j * observations.own_vx_mps) * rotation
    transformed = observations._replace(time_s=observations.time_s + 1e4, own_x_m=position.imag, own_y_m=position.real)
    transformed = transformed._replace(
        own_vx_mps=velocity.imag, own_vy_mps=velocity.real, bearing_rad=observations.bearing_rad + 2
    )
    actual, expected = run_tracker(transformed.take(np.arange(4))), run_tracker(observations)
    np.testing.assert_allclose(actual.range_m, expected.range_m, rtol=1e-6)
    np.testing.assert_allclose(np.exp(1j * actual.course_rad), np.exp(1j * expected.course_rad) * rotation, atol=1e-6)


def test_a_mirrored_scenario_gives_the_mirrored_estimate(small_batch):
    actual = run_tracker(small_batch.mirror_east_west(np.ones(4, bool)).observations)
    expected = run_tracker(small_batch.observations)
    np.testing.assert_allclose(actual.range_m, expected.range_m, rtol=1e-6)
    np.testing.assert_allclose(actual.vx_mps, -expected.vx_mps, atol=1e-5)


def test_rows_without_a_bearing_run_only_the_prediction(small_batch):
    observations = small_batch.observations.take(np.array([0]))
    has_bearing = np.isfinite(observations.bearing_rad) & (
        np.random.default_rng(0).random(len(observations.time_s)) < 0.5
    )
    has_bearing[[np.isfinite(observations.bearing_rad).argmax(), -1]] = True
    starts, zig_index, sigma_rad, *columns = observations._replace(
        bearing_rad=np.where(has_bearing, observations.bearing_rad, np.nan)
    )[:9]
    with_gaps = Observations(starts, zig_index, sigma_rad, *columns)
    irregular = Observations(
        np.array([0, has_bearing.sum()]), np.array([9]), sigma_rad, *(c[has_bearing] for c in columns)
    )
    assert run_steady_bank(irregular).range_m[-1] == pytest.approx(run_steady_bank(with_gaps).range_m[-1], rel=1e-6)


def test_a_range_and_speed_may_be_declared_exactly():
    exact = {"initial_range_km": [6, 6], "target_speed_kt": [10, 10]}
    scenarios = simulate({"extends": "iter3"} | exact, 5, seed=8)
    assert np.median(compute_range_errors(run_tracker(scenarios.observations, **exact), scenarios)) < 0.03


def test_exact_bearings_give_positive_definite_covariances():
    exact = simulate({"extends": "phase4", "bearing_sigma_deg": 0}, 10, seed=8)
    estimates = run_tracker(exact.observations)
    assert estimates.converged.all() and np.isfinite(np.linalg.cholesky(estimates.covariance_matrices)).all()


@pytest.mark.parametrize(
    ("columns", "value", "converges"),
    [
        (["bearing_rad"], np.nan, False),
        (["own_x_m", "own_y_m", "own_vx_mps", "own_vy_mps"], 0.0, False),
        (["own_x_m"], np.nan, False),
        (["time_s"], 5.0, None),
        (["bearing_rad"], 1.0, None),
    ],
)
def test_degenerate_rows_are_flagged_and_the_rest_are_finite(small_batch, columns, value, converges):
    observations = small_batch.observations
    estimates = run_tracker(observations._replace(**dict.fromkeys(columns, np.full(len(observations.time_s), value))))
    assert (np.isfinite(estimates.range_m + estimates.speed_mps + estimates.range_sd_m) == estimates.converged).all()
    assert converges is None or not estimates.converged.any()


def test_the_prediction_integrates_a_turn_and_its_jacobian_matches_finite_differences():
    step = OwnshipStep(0.0, 60.0, 200 + 100j, 4 + 0j, 2 + 3j)
    no_correlated_error = CorrelatedError(np.empty(0), np.empty(0))

    def predict_state(zeta, eta):
        single_bank = allocate_bank(1, 0)
        initialise_bank(
            single_bank, GridPrior((1e3, 2e3), (1.0, 2.0), 1, 1, 1), no_correlated_error, 0.0, 1e-4, 0j, 1.0
        )
        for name, value in {"inverse_offset": np.exp(-zeta), "eta": eta, "start_s": 10, "end_s": 40}.items():
            single_bank.hypotheses[name] = value
        single_bank.hypotheses["turn_rad"] = 1.0
        predict_bank(single_bank, 1, step, no_correlated_error)
        predicted_state = np.array(
            [-np.log(single_bank.hypotheses["inverse_offset"][0]), single_bank.hypotheses["eta"][0]]
        )
        return predicted_state, single_bank.jacobian[:, :, 0]

    offset, velocity = 3000 + 1000j, 5j
    start = np.array([np.log(offset), (velocity - step.start_mps) / offset])
    predicted_state, jacobian = predict_state(*start)
    courses = np.exp(1j * np.clip((np.arange(0.005, 60, 0.01) - 10) / 30, 0, 1))
    assert np.exp(predicted_state[0]) == pytest.approx(offset + 60 * velocity * courses.mean() - step.displacement_m)
    finite_differences = [
        (predict_state(*(start + 1e-9 * axis.view(complex)))[0] - predicted_state).view(float) / 1e-9
        for axis in np.eye(4)
    ]
    np.testing.assert_allclose(np.transpose(finite_differences), jacobian, rtol=1e-4, atol=1e-6)


def test_by_default_it_tracks_a_target_turn_before_the_ownship_zig(turning_scenarios):
    early = turning_scenarios.take(np.arange(40))
    # Move the zig to the end, so that every target turn precedes it.
    observations = early.observations._replace(zig_index=early.observations.lengths - 2)
    true_m = early.range_m[observations.scored_rows]
    default_range_m, after_zig_range_m = (
        run_tracker(observations, manoeuvres=timing).range_m for timing in ({}, {"begin": "after_zig"})
    )
    assert np.median(abs(default_range_m / true_m - 1)) < np.median(abs(after_zig_range_m / true_m - 1)) / 2
