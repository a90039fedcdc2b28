"""Reference implementations of the literature's baselines on third-party libraries, for the tests and benchmarks."""

from datetime import datetime, timedelta

import numpy as np
from filterpy.kalman import CubatureKalmanFilter, MerweScaledSigmaPoints, UnscentedKalmanFilter
from stonesoup.base import Property
from stonesoup.models.measurement.nonlinear import Cartesian2DToBearing, NonLinearGaussianMeasurement
from stonesoup.models.transition.linear import CombinedLinearGaussianTransitionModel, ConstantVelocity
from stonesoup.predictor.kalman import CubatureKalmanPredictor, UnscentedKalmanPredictor
from stonesoup.predictor.particle import ParticlePredictor
from stonesoup.resampler.particle import ESSResampler
from stonesoup.smoother.kalman import KalmanSmoother, UnscentedKalmanSmoother
from stonesoup.types.angle import Bearing
from stonesoup.types.array import StateVectors
from stonesoup.types.detection import Detection
from stonesoup.types.hypothesis import SingleHypothesis
from stonesoup.types.state import GaussianState, ParticleState
from stonesoup.types.track import Track
from stonesoup.updater.kalman import CubatureKalmanUpdater, UnscentedKalmanUpdater
from stonesoup.updater.particle import ParticleUpdater

EPOCH = datetime(2000, 1, 1)
AXIS_PERMUTATION = [0, 2, 1, 3]  # Between our (x, y, vx, vy) and Stone Soup's (x, vx, y, vy).


class ScalarBearing(NonLinearGaussianMeasurement):
    """A bearing as a real number, for scenes whose bearings do not cross north.

    Stone Soup's own bearing type uses the circular mean, which the papers do not.
    """

    sensor_position: np.ndarray = Property()
    ndim_meas = 1

    def function(self, state, noise=False, **kwargs):
        east, north = np.asarray(state.state_vector, float)[list(self.mapping)] - self.sensor_position[:, None]
        return StateVectors(np.arctan2(east, north)[None] % (2 * np.pi))


class ReorderedConstantVelocity(CombinedLinearGaussianTransitionModel):
    """Stone Soup's constant-velocity model with tma's state order, which determines the sigma points."""

    def matrix(self, **kwargs):
        return super().matrix(**kwargs)[np.ix_(AXIS_PERMUTATION, AXIS_PERMUTATION)]

    def covar(self, **kwargs):
        return super().covar(**kwargs)[np.ix_(AXIS_PERMUTATION, AXIS_PERMUTATION)]

    def function(self, state, noise=False, **kwargs):
        return self.matrix(**kwargs) @ state.state_vector


def get_timestamp(observations, row):
    return EPOCH + timedelta(seconds=observations.time_s[row])


def run_stone_soup_sigma_points(observations, kind, intensity):
    """Return the filtered and smoothed means and covariances from the second row, for one scenario with a prior."""
    motion = ReorderedConstantVelocity([ConstantVelocity(intensity)] * 2)
    scaling = {"alpha": 0.8, "beta": 2, "kappa": -1}
    predictor, updater, smoother = (
        (
            UnscentedKalmanPredictor(motion, **scaling),
            UnscentedKalmanUpdater(**scaling),
            UnscentedKalmanSmoother(motion),
        )
        if kind == "ukf"
        else (CubatureKalmanPredictor(motion), CubatureKalmanUpdater(), KalmanSmoother(motion))
    )
    track = Track(
        [GaussianState(observations.prior.mean[0], observations.prior.covariance[0], get_timestamp(observations, 0))]
    )
    for row in range(1, len(observations.time_s)):
        position = np.array([observations.own_x_m[row], observations.own_y_m[row]])
        sensor = ScalarBearing(
            ndim_state=4, mapping=(0, 1), noise_covar=[[observations.sigma_rad[0] ** 2]], sensor_position=position
        )
        detection = Detection(
            [observations.bearing_rad[row] % (2 * np.pi)],
            timestamp=get_timestamp(observations, row),
            measurement_model=sensor,
        )
        track.append(
            updater.update(SingleHypothesis(predictor.predict(track[-1], timestamp=detection.timestamp), detection))
        )
    return [
        (np.array([s.state_vector[:, 0] for s in states[1:]], float), np.array([s.covar for s in states[1:]], float))
        for states in (track, smoother.smooth(track))
    ]


def run_stone_soup_particles(observations, particles, intensity):
    """Return the mean and covariance at each row from Stone Soup's bootstrap filter, which has no regularisation."""
    predictor = ParticlePredictor(CombinedLinearGaussianTransitionModel([ConstantVelocity(intensity)] * 2))
    updater, moments = ParticleUpdater(None, ESSResampler()), []
    samples = (
        np.random.default_rng(0)
        .multivariate_normal(observations.prior.mean[0], observations.prior.covariance[0], particles)
        .T
    )
    weights = np.full(particles, -np.log(particles))
    state = ParticleState(
        StateVectors(samples[AXIS_PERMUTATION]), log_weight=weights, timestamp=get_timestamp(observations, 0)
    )
    for row in range(1, len(observations.time_s)):
        ownship = np.array([[observations.own_x_m[row]], [observations.own_y_m[row]]])
        noise = [[observations.sigma_rad[0] ** 2]]
        sensor = Cartesian2DToBearing(ndim_state=4, mapping=(0, 2), noise_covar=noise, translation_offset=ownship)
        detection = Detection(
            [Bearing(np.pi / 2 - observations.bearing_rad[row])],
            timestamp=get_timestamp(observations, row),
            measurement_model=sensor,
        )
        state = updater.update(SingleHypothesis(predictor.predict(state, timestamp=detection.timestamp), detection))
        moments.append((state.mean, state.covar))
    return moments


def build_motion_matrices(step_s, intensity):
    noise = intensity * np.kron([[step_s**3 / 3, step_s**2 / 2], [step_s**2 / 2, step_s]], np.eye(2))
    return np.eye(4) + np.diag([step_s, step_s], 2), noise


def run_filterpy_sigma_points(observations, kind, intensity):
    """Return the means from the second row, for one scenario with a prior and a fixed interval."""
    step_s = observations.time_s[1] - observations.time_s[0]
    transition, noise = build_motion_matrices(step_s, intensity)
    ownship, means = np.zeros(2), []
    models = {
        "hx": lambda x: np.array([np.arctan2(x[0] - ownship[0], x[1] - ownship[1]) % (2 * np.pi)]),
        "fx": lambda x, dt: transition @ x,
    }
    if kind == "ukf":
        tracker = UnscentedKalmanFilter(4, 1, step_s, **models, points=MerweScaledSigmaPoints(4, 1, 2, -1))
    else:
        tracker = CubatureKalmanFilter(4, 1, step_s, **models)
    tracker.x, tracker.P = observations.prior.mean[0].copy(), observations.prior.covariance[0].copy()
    tracker.Q, tracker.R = noise, np.array([[observations.sigma_rad[0] ** 2]])
    for row in range(1, len(observations.time_s)):
        ownship[:] = observations.own_x_m[row], observations.own_y_m[row]
        tracker.predict()
        tracker.update(np.array([observations.bearing_rad[row] % (2 * np.pi)]))
        means.append(tracker.x.ravel().copy())
    return np.array(means)
