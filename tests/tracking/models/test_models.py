"""The built-in models, a user's own, and every estimator that takes them."""

import math
from dataclasses import dataclass

import numpy as np
import pytest

import tma
from tests.helpers.scenes import INITIAL_STATE, compute_final_nees, select_sigmas, simulate_scene, to_states
from tma import tracking
from tma.tracking import Bearing, Doppler, Elevation, Kinematics, MeasurementModel, MotionModel, Range
from tma.tracking.models.prediction import predict_measurements
from tma.tracking.models.validation import validate_model


def measure_distance(target, x_m, y_m):
    return math.hypot(target.x_m - x_m, target.y_m - y_m)


@dataclass(frozen=True)
class BeaconRange(MeasurementModel):
    x_m: float
    y_m: float

    def predict_measurement(self, target, sensor):
        return measure_distance(target, self.x_m, self.y_m)


@dataclass(frozen=True)
class ConstantAcceleration(MotionModel):
    extra_state_sds = (0.1, 0.1)

    def predict_state(self, state, step_s):
        predicted = state.copy()
        for axis in range(2):
            predicted[axis] += step_s * (state[2 + axis] + step_s * state[4 + axis] / 2)
            predicted[2 + axis] += step_s * state[4 + axis]
        return predicted

    def compute_process_noise(self, state, step_s):
        return np.zeros((6, 6))


PROBLEMS = {
    "range": (select_sigmas(Bearing(), Range()), 2),
    "elevation": (select_sigmas(Bearing(), Elevation()), 3),
    "everything": (select_sigmas(Bearing(), Elevation(), Range(), Doppler()), 3),
    "no bearing": (select_sigmas(Range()) | {BeaconRange(-2000, 3000): 20.0}, 2),
}


@pytest.mark.parametrize(
    ("model", "expected"),
    [(Bearing(), math.atan2(3, 4)), (Range(), 13), (Elevation(), math.atan2(12, 5)), (Doppler(100), 1 - 0.27 / 13)],
)
def test_a_measurement_model_gives_the_known_value_in_python_and_compiled(model, expected):
    target, sensor = Kinematics(4, 6, 2, 0, 15, 2), Kinematics(1, 2, 1, 0, 3, 0)
    assert model.predict_measurement(target, sensor) == pytest.approx(expected, abs=1e-15)
    assert predict_measurements(model, np.array([target], float), np.array([sensor], float)) == pytest.approx(
        [expected]
    )


@pytest.mark.parametrize(
    "model",
    [
        Bearing(),
        Range(),
        Elevation(),
        Doppler(),
        tracking.ConstantVelocity(1, 3),
        tracking.Stationary(1),
        tracking.CoordinatedTurn(),
    ],
    ids=repr,
)
def test_a_built_in_jacobian_equals_central_differences(model):
    if isinstance(model, MeasurementModel):
        base, arguments = MeasurementModel, (Kinematics(*INITIAL_STATE), Kinematics(10, -20, 3, 4, 50, 1))
    else:
        base, arguments = MotionModel, (np.append(INITIAL_STATE[: 2 * model.dimensions], model.extra_state_sds), 7.0)
    np.testing.assert_allclose(model.compute_jacobian(*arguments), base.compute_jacobian(model, *arguments), 1e-5, 1e-9)


@pytest.mark.parametrize("problem", PROBLEMS)
def test_least_squares_attains_the_bound_and_its_intervals_cover(problem):
    observations, truth = simulate_scene(*PROBLEMS[problem], count=1000, has_prior=False)
    scenarios = tma.Scenarios(observations._replace(zig_index=observations.lengths - 2), truth)
    estimates, bounds = (
        tracking.LeastSquares().estimate(scenarios.observations),
        tracking.compute_cramer_rao_bounds(scenarios),
    )
    errors_m = estimates.range_m - bounds.range_m
    assert np.sqrt(np.mean(errors_m**2)) / bounds.range_sd_m[0] == pytest.approx(1, abs=0.1)
    assert 0.86 < np.mean(np.abs(errors_m) < 1.645 * estimates.range_sd_m) < 0.94
    assert compute_final_nees(estimates, scenarios).mean() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("problem", PROBLEMS)
def test_the_posterior_bound_without_a_prior_or_process_noise_is_the_static_bound(problem):
    scenarios = simulate_scene(*PROBLEMS[problem], has_prior=False)
    posterior, static = tracking.compute_posterior_bounds(scenarios, 0), tracking.compute_cramer_rao_bounds(scenarios)
    actual, expected = posterior.covariance_matrices[-1], static.covariance_matrices[-1]
    scale = np.sqrt(np.outer(np.diag(expected), np.diag(expected)))
    np.testing.assert_allclose(actual / scale, expected / scale, atol=1e-3)


@pytest.mark.parametrize("problem", PROBLEMS)
@pytest.mark.parametrize("has_prior", [True, False])
@pytest.mark.parametrize(
    "tracker",
    [
        tracking.ExtendedKalmanFilter(acceleration_mps2=0, noise_inflation=1, start_inflation=1),
        tracking.UnscentedKalmanFilter(start_inflation=1),
        tracking.ShiftedRayleighFilter(start_inflation=1),
        tracking.ParticleFilter(particles=1000),
    ],
    ids=lambda tracker: type(tracker).__name__,
)
def test_a_filter_is_consistent_and_near_the_bound(tracker, has_prior, problem):
    if isinstance(tracker, tracking.ParticleFilter) and (problem, has_prior) == ("no bearing", False):
        pytest.xfail("Two ranges leave two distant modes at first, and the regularisation kernel merges them.")
    scenarios = simulate_scene(*PROBLEMS[problem], count=30, has_prior=has_prior)
    estimates, bounds = tracker.estimate(scenarios.observations), tracking.compute_posterior_bounds(scenarios, 0)
    last_rows = scenarios.observations.starts[1:] - 1
    assert 0.4 < np.median(compute_final_nees(estimates, scenarios)) < 1.6
    assert np.median(estimates.range_sd_m[last_rows] / bounds.range_sd_m[last_rows]) == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize("filter_class", [tracking.UnscentedKalmanFilter, tracking.ParticleFilter])
def test_a_users_motion_model_follows_an_accelerating_target(filter_class):
    observations, truth = simulate_scene(select_sigmas(Bearing()))
    x_m = truth.x_m + 0.1 * observations.time_s**2 / 2
    east_m, north_m = x_m - observations.own_x_m, truth.y_m - observations.own_y_m
    observations = observations._replace(bearing_rad=np.arctan2(east_m, north_m))
    observations = observations.with_measurements(Range(), np.hypot(east_m, north_m), 40)
    steady, accelerating = (filter_class(motion=m).estimate(observations) for m in (None, ConstantAcceleration()))
    assert abs(accelerating.east_m[-1] - east_m[-1]) < 15 < 100 < abs(steady.east_m[-1] - east_m[-1])


def test_a_stationary_model_averages_the_measurements_of_a_target_at_rest():
    observations = simulate_scene(select_sigmas(Bearing())).observations
    bearing_rad = np.arctan2(3000 - observations.own_x_m, 4000 - observations.own_y_m)
    tracker = tracking.UnscentedKalmanFilter(motion=tracking.Stationary())
    states = to_states(tracker.estimate(observations._replace(bearing_rad=bearing_rad)), observations)
    np.testing.assert_allclose(states[-1], [3000, 4000, 0, 0], atol=30)
    assert not states[1:, 2:].any()


class ReturnsPair(MeasurementModel):
    def predict_measurement(self, target, sensor):
        return target.x_m, target.y_m


class MisspeltField(MeasurementModel):
    def predict_measurement(self, target, sensor):
        return target.height


class WrongSign(Range):
    def compute_jacobian(self, target, sensor):
        return Kinematics(*-np.array(Range().compute_jacobian(target, sensor)))


class CallsMethod(MeasurementModel):
    def predict_measurement(self, target, sensor):
        return self.compute_residual(target.x_m, sensor.x_m)


class UsesLibrary(MeasurementModel):
    def predict_measurement(self, target, sensor):
        return pytest.approx(target.x_m).expected


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (ReturnsPair(), r"ReturnsPair .* predict_measurement returned \(2345.0, 1567.0\); expected one number"),
        (MisspeltField(), "MisspeltField .* raised AttributeError: .*'height'"),
        (WrongSign(), r"WrongSign .* compute_jacobian gives -0.88\d* at \[0\], and central differences 0.88"),
        (CallsMethod(), "CallsMethod .* self.compute_residual is not one of its fields"),
        (UsesLibrary(), "UsesLibrary .* Numba cannot compile it: .*approx.*test_models.py"),
        (BeaconRange("east", 0), "BeaconRange .* its field x_m is 'east'"),
        (Elevation(), "Elevation needs three dimensions"),
        (Doppler(), "with_sensors"),
    ],
)
def test_a_bad_measurement_model_gets_an_error_that_names_it(model, message):
    observations = simulate_scene(select_sigmas(Bearing())).observations.with_measurements(model, 1, 1)
    with pytest.raises(tma.Refusal, match=message):
        tracking.LeastSquares().estimate(observations)


def test_a_bad_motion_model_gets_an_error_that_names_it():
    class ShortNoise(ConstantAcceleration):
        def compute_process_noise(self, state, step_s):
            return np.eye(4)

    with pytest.raises(tma.Refusal, match=r"(?s)ShortNoise .* compute_process_noise returned .* shape \(6, 6\)"):
        validate_model(ShortNoise())
    with pytest.raises(tma.Refusal, match="CoordinatedTurn has 2 dimensions, and the problem has 3"):
        tracking.ParticleFilter(motion=tracking.CoordinatedTurn()).estimate(simulate_scene(*PROBLEMS["elevation"])[0])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda o: o.with_measurements(Range(), np.ones(7), 1), r"Range.value of shape \(7,\) to 40 rows"),
        (lambda o: o.with_measurements(Range(), 5, -1), "Range has value=5.0 and sigma=-1.0 at row 0"),
        (lambda o: o.with_measurements(Range(), np.inf, 1), "Range has value=inf"),
        (lambda o: o.with_heights(sensor_z_m=np.nan)._replace(prior=None), "heights.sensor_z_m is not finite"),
        (lambda o: o.with_heights(), r"prior.mean has shape \(1, 4\).* 6 entries"),
        (lambda o: o._replace(own_x_m=o.own_x_m[1:]), r"own_x_m has shape \(39,\)"),
        (lambda o: o._replace(time_s=["noon"] * 40), "time_s must hold numbers"),
    ],
)
def test_a_bad_column_gets_an_error_that_names_it(change, message):
    with pytest.raises(ValueError, match=message):
        tracking.LeastSquares().estimate(change(simulate_scene(select_sigmas(Bearing())).observations))
