"""Several sensors and frequency, against the Cramér-Rao bound and third-party implementations."""

from datetime import datetime, timedelta

import numpy as np
import pytest
from filterpy.kalman import ExtendedKalmanFilter, rts_smoother
from scipy.optimize import least_squares
from stonesoup.models.measurement.nonlinear import Cartesian2DToBearing
from stonesoup.models.transition.linear import LinearGaussianTimeInvariantTransitionModel
from stonesoup.predictor.kalman import KalmanPredictor
from stonesoup.types.angle import Bearing
from stonesoup.types.detection import Detection
from stonesoup.types.hypothesis import SingleHypothesis
from stonesoup.types.state import GaussianState
from stonesoup.updater.kalman import ExtendedKalmanUpdater

import tma
from tests.helpers import reference_estimators
from tests.helpers.sensor_problems import HULL, MIXED, ONE_LEG, TONE, WITH_BUOY, WITH_FREQUENCY
from tests.helpers.workspaces import STUDY_TUNING
from tma.studies.bearings.scoring.bound import compute_bound_deviations, compute_median_bound
from tma.studies.bearings.scoring.errors import EstimateErrors
from tma.studies.bearings.scoring.settings import build_scoring
from tma.tracking.bounds import compute_cramer_rao_bounds

STATIONARY = ONE_LEG | {"ownship": {"speed_kt": 0}, "sensors": {"hull": HULL | TONE}}
NOISELESS_EKF = {"acceleration_mps2": 0, "noise_inflation": 1, "start_inflation": 1}


def compute_final_errors(scenarios, kind, **settings):
    observations = scenarios.observations
    last_rows = observations.scored_starts[1:] - 1
    return EstimateErrors(
        scenarios,
        observations.scored_rows[last_rows],
        tma.estimate(observations, kind, **settings).select_rows(last_rows),
        build_scoring({}),
    )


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


def assert_same_gaussians(estimates, observations, states, covariances, tolerance=1e-6):
    np.testing.assert_allclose(get_absolute_states(estimates, observations), states, rtol=tolerance, atol=tolerance)
    sd = np.sqrt(np.einsum("rii->ri", covariances))
    assert abs((estimates.covariance_matrices - covariances) / sd[:, None] / sd[:, :, None]).max() < tolerance


def compute_residuals(state, observations, rows, time_s):
    """Return the residuals of a constant-velocity target with `state` (x, y, vx, vy, tones) at `time_s`.

    `state` may be complex, for complex-step differentiation.
    """
    sensors, offset_s = observations.sensors, observations.time_s[rows] - time_s
    east, north = state[0] + state[2] * offset_s - sensors.x_m[rows], state[1] + state[3] * offset_s - sensors.y_m[rows]
    rate = ((state[2] - sensors.vx_mps[rows]) * east + (state[3] - sensors.vy_mps[rows]) * north) / np.sqrt(
        east**2 + north**2
    )
    sin, cos = np.sin(observations.bearing_rad[rows]), np.cos(observations.bearing_rad[rows])
    bearing_residual = np.arctan((sin * north - cos * east) / (sin * east + cos * north))
    source_hz = state[4 + np.minimum(sensors.tone[rows], len(state) - 5)]
    return bearing_residual, sensors.frequency_hz[rows] - source_hz * (1 - rate / sensors.sound_speed_mps[rows])


def compute_whitened_residuals(state, observations, rows, time_s):
    bearing, frequency = compute_residuals(state, observations, rows, time_s)
    residuals = np.append(
        bearing / observations.sensors.sigma_rad[rows], frequency / observations.sensors.frequency_sigma_hz[rows]
    )
    return residuals[~np.isnan(residuals)]


def compute_jacobian(state, *arguments):
    with np.errstate(invalid="ignore"):
        return np.stack(
            [compute_whitened_residuals(state + 1e-20j * step, *arguments).imag * 1e20 for step in np.eye(len(state))],
            1,
        )


def fit_with_scipy(scenario, row, tones):
    observations, truth = scenario
    start = [*(column[row] for column in truth), *tones]
    arguments = (observations, np.arange(row + 1), observations.time_s[row])
    fit = least_squares(
        compute_whitened_residuals, start, compute_jacobian, x_scale="jac", xtol=1e-14, ftol=1e-14, args=arguments
    )
    return fit.x, np.linalg.inv(fit.jac.T @ fit.jac)


@pytest.mark.parametrize(("ranges", "bound_pct"), [(WITH_BUOY, 0.34), (WITH_FREQUENCY, 0.09)])
def test_least_squares_reaches_the_bound_from_one_leg(ranges, bound_pct):
    scenarios = tma.simulate(ranges | {"score_from_s": 1150}, 3000, seed=41)
    bound = compute_median_bound(
        compute_bound_deviations(
            compute_cramer_rao_bounds(scenarios).select_rows(scenarios.observations.scored_starts[1:] - 1)
        )["range_pct"]
    )
    errors = compute_final_errors(scenarios, "least_squares")
    assert bound == pytest.approx(bound_pct, abs=0.005)
    assert np.median(errors.range_pct) == pytest.approx(bound, rel=0.1)
    assert 86 < errors.cover90_pct.mean() < 94


@pytest.mark.parametrize(("kind", "settings"), [("least_squares", {}), ("ekf", NOISELESS_EKF)])
@pytest.mark.parametrize("ranges", [MIXED, STATIONARY])
def test_the_covariance_is_consistent(ranges, kind, settings):
    assert compute_final_errors(tma.simulate(ranges, 400, seed=42), kind, **settings).nees.mean() == pytest.approx(
        4, rel=0.15
    )


def test_least_squares_finds_scipys_optimum_and_covariance():
    scenario = tma.simulate(MIXED, 1, seed=43)
    observations = scenario.observations
    state, covariance = fit_with_scipy(scenario, len(observations.time_s) - 1, [100, 400])
    actual = tma.estimate(observations, "least_squares")
    sd = np.sqrt(np.diag(covariance)[:4])
    assert abs((get_absolute_states(actual, observations)[-1] - state[:4]) / sd).max() < 0.03
    assert abs((actual.covariance_matrices[-1] - covariance[:4, :4]) / np.outer(sd, sd)).max() < 1e-3


def test_a_two_sensor_ekf_agrees_with_stone_soups():
    """Stone Soup gets the exact Jacobian, because its own is a finite difference."""
    observations = tma.simulate(WITH_BUOY, 1, seed=44).observations
    state = GaussianState(*reference_estimators.compute_initial_belief(observations, 4), datetime(2000, 1, 1))
    expected = []
    for row in observations.scored_rows:
        if step_s := observations.time_s[row] - observations.time_s[row - 1]:
            motion = LinearGaussianTimeInvariantTransitionModel(
                transition_matrix=reference_estimators.build_transition_matrix(step_s, 4),
                covariance_matrix=reference_estimators.build_process_noise(0.03, step_s, 4),
            )
            state = KalmanPredictor(motion).predict(state, timestamp=state.timestamp + timedelta(seconds=step_s))
        position = np.array([[observations.sensors.x_m[row]], [observations.sensors.y_m[row]]])
        noise = 8 * observations.sensors.sigma_rad[row] ** 2
        sensor = Cartesian2DToBearing(ndim_state=4, mapping=(0, 1), noise_covar=[[noise]], translation_offset=position)
        east, north = state.state_vector[:2, 0] - position[:, 0]
        jacobian = np.array([[-north, east, 0, 0]]) / (east**2 + north**2)
        sensor.jacobian = lambda *_, jacobian=jacobian, **__: jacobian
        detection = Detection(
            [Bearing(np.pi / 2 - observations.bearing_rad[row])], timestamp=state.timestamp, measurement_model=sensor
        )
        prior = GaussianState(state.state_vector, state.covar, state.timestamp)
        state = ExtendedKalmanUpdater(sensor).update(SingleHypothesis(prior, detection))
        expected.append((np.array(state.state_vector[:, 0], float), np.array(state.covar, float)))
    assert set(observations.sensors.number[observations.scored_rows]) == {0, 1}
    actual = tma.estimate(observations, "ekf", **STUDY_TUNING["ekf"])
    assert_same_gaussians(actual, observations, *map(np.array, zip(*expected, strict=True)))


def test_an_ekf_with_frequency_starts_from_the_joint_fit_and_agrees_with_filterpys():
    scenario = tma.simulate(WITH_FREQUENCY, 1, seed=45)
    observations, tracker, expected = scenario.observations, ExtendedKalmanFilter(5, 1), []
    tracker.x, tracker.P = reference_estimators.compute_initial_belief(observations, 4)
    state, covariance = fit_with_scipy(scenario, observations.zig_index[0], [400])
    sd = np.sqrt(np.diag(covariance))
    assert abs((tracker.x - state) / sd).max() < 0.03
    assert abs((tracker.P / 4 - covariance) / np.outer(sd, sd)).max() < 0.01
    tracker.F, tracker.Q = np.eye(5), reference_estimators.build_process_noise(0.03, 10, 5)
    tracker.F[:4, :4] = reference_estimators.build_transition_matrix(10, 4)
    for row in observations.scored_rows:
        tracker.predict()
        for k in (0, 1):  # The bearing and then the frequency, each divided by its standard deviation.
            arguments = observations, np.array([row]), observations.time_s[row]
            residual = compute_whitened_residuals(tracker.x, *arguments)[k : k + 1]
            jacobian = -compute_jacobian(tracker.x, *arguments)[k : k + 1]
            tracker.update(residual, lambda _, jacobian=jacobian: jacobian, lambda _: np.zeros(1), R=8.0)
        expected.append((tracker.x[:4].copy(), tracker.P[:4, :4].copy()))
    actual = tma.estimate(observations, "ekf", **STUDY_TUNING["ekf"])
    assert_same_gaussians(actual, observations, *map(np.array, zip(*expected, strict=True)))


def test_the_imm_detects_a_turn_sooner_with_frequency():
    turning = WITH_BUOY | {
        "duration_s": 960,
        "target": ONE_LEG["target"] | {"legs": [{"duration_s": 900, "turn_deg": 50}]},
    }
    with_tone = turning | {"sensors": {name: sensor | TONE for name, sensor in turning["sensors"].items()}}
    bearings_only, with_frequency = (
        np.median(compute_final_errors(tma.simulate(r, 100, seed=46), "imm").course_deg) for r in (turning, with_tone)
    )
    assert with_frequency < bearings_only / 3


@pytest.mark.parametrize("kind", ["least_squares", "ekf", "imm"])
def test_explicit_columns_for_one_sensor_give_the_same_estimates(kind):
    observations = tma.simulate(
        {"extends": "iter3", "bearing_sigma_deg": 0.2, "initial_range_km": [3, 6]}, 5, seed=47
    ).observations
    last_rows = observations.scored_starts[1:] - 1
    implicit, explicit = (
        tma.estimate(variant, kind).select_rows(last_rows) for variant in (observations, observations.with_sensors())
    )
    np.testing.assert_allclose(
        [explicit.range_m, explicit.range_sd_m], [implicit.range_m, implicit.range_sd_m], rtol=1e-3
    )


@pytest.mark.parametrize("kind", ["least_squares", "ekf", "imm"])
def test_over_the_whole_track_two_sensors_give_a_range_within_two_minutes(kind):
    scenarios = tma.simulate(WITH_BUOY, 50, seed=48)
    observations = scenarios.observations.whole_track()
    estimates = tma.estimate(observations, kind)
    assert len(estimates.converged) == len(observations.time_s)
    assert (
        not estimates.converged[observations.time_s == 0].any()
        and estimates.converged[observations.time_s >= 120].all()
    )
    assert np.median(abs(estimates.range_m / scenarios.range_m - 1)[observations.time_s == 120]) < 0.05


def test_a_noiseless_ekf_with_frequency_ends_as_accurate_when_initialised_early_as_late():
    late = tma.simulate(WITH_FREQUENCY, 100, seed=50)
    early = late._replace(observations=late.observations.whole_track())
    assert np.median(compute_final_errors(early, "ekf", **NOISELESS_EKF).range_pct) < 1.2 * np.median(
        compute_final_errors(late, "ekf", **NOISELESS_EKF).range_pct
    )


def test_one_stationary_microphone_nearly_always_gives_a_range():
    """A fit at the negative of the true range has the same cost, and must never be selected."""
    microphone = {
        "frequency": {"source_hz": [100, 200], "sigma_hz": 0.3, "sound_speed_mps": 343},
        "bearing_sigma_deg": 2,
    }
    drone = STATIONARY | {
        "interval_s": 0.5,
        "duration_s": 40,
        "score_from_s": 20,
        "min_range_km": 0.01,
        "sensors": {"it": microphone},
    }
    scenarios = tma.simulate(drone | {"target": {"range_km": [0.1, 0.5], "speed_kt": [10, 40]}}, 200, seed=40)
    assert compute_final_errors(scenarios, "least_squares", max_speed_kt=1e6).estimates.converged.mean() > 0.93


def test_the_extended_smoother_agrees_with_filterpys():
    observations = tma.simulate({"extends": "iter3", "bearing_sigma_deg": 0.2}, 1, seed=49).observations
    filtered, smoothed = (
        tma.estimate(observations, "ekf", smooth=smooth, **STUDY_TUNING["ekf"]) for smooth in (False, True)
    )
    ownship = np.stack([observations.own_x_m, observations.own_y_m], axis=1)[observations.scored_rows] @ np.eye(2, 4)
    transitions = [reference_estimators.build_transition_matrix(10, 4)] * len(ownship)
    noises = [reference_estimators.build_process_noise(0.03, 10, 4)] * len(ownship)
    means, covariances, *_ = rts_smoother(
        np.stack(filtered[:4], 1) + ownship, filtered.covariance_matrices, transitions, noises
    )
    np.testing.assert_allclose(np.stack(smoothed[:4], 1) + ownship, means, 1e-6)
    np.testing.assert_allclose(smoothed.covariance_matrices, covariances, 1e-6)


@pytest.mark.parametrize(
    ("columns", "message"),
    [({"tone": 16}, "each tone"), ({"frequency_hz": 400}, "frequency_sigma_hz"), ({"x_m": [1, 2]}, "broadcast")],
)
def test_invalid_sensor_columns_are_rejected(columns, message):
    with pytest.raises(ValueError, match=message):
        tma.estimate(tma.simulate("iter1", 1, seed=1).observations.with_sensors(**columns), "ekf")
