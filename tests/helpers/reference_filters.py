"""Stone Soup's extended and unscented filters on bearing, range and elevation, for the tests and the benchmarks."""

import numpy as np
from stonesoup.base import Property
from stonesoup.models.base import TimeVariantModel
from stonesoup.models.measurement import nonlinear
from stonesoup.models.transition.linear import CombinedLinearGaussianTransitionModel, ConstantVelocity
from stonesoup.models.transition.nonlinear import ConstantTurn, GaussianTransitionModel
from stonesoup.predictor.kalman import ExtendedKalmanPredictor, UnscentedKalmanPredictor
from stonesoup.smoother.kalman import ExtendedKalmanSmoother, UnscentedKalmanSmoother
from stonesoup.types.array import StateVector, StateVectors
from stonesoup.types.detection import Detection
from stonesoup.types.hypothesis import SingleHypothesis
from stonesoup.types.state import GaussianState, State
from stonesoup.types.track import Track
from stonesoup.updater.kalman import ExtendedKalmanUpdater, UnscentedKalmanUpdater

from tests.helpers.reference_baselines import get_timestamp
from tma.tracking import CoordinatedTurn, Elevation, Range
from tma.units import DEGREE

SCALING = {"alpha": 0.8, "beta": 2, "kappa": -1}
SENSOR_CLASSES = {
    (Range(),): nonlinear.CartesianToBearingRange,
    (Elevation(),): nonlinear.CartesianToElevationBearing,
    (Elevation(), Range()): nonlinear.CartesianToElevationBearingRange,
}


def differentiate(function, state):
    """Central differences of fourth order. Stone Soup's own forward differences are good to only about 1e-5."""
    vector, columns = np.asarray(state.state_vector, float), []
    for step in np.diag(1e-4 * (1 + np.abs(vector[:, 0]))):
        values = [np.asarray(function(State(vector + k * step[:, None])), float)[:, 0] for k in (-2, -1, 1, 2)]
        columns.append(np.array([1, -8, 8, -1]) @ values / (12 * step.sum()))
    return np.stack(columns, axis=1)


class ReorderedMotion(GaussianTransitionModel, TimeVariantModel):
    """A Stone Soup model on our order of the state, which decides where the sigma points lie."""

    model: GaussianTransitionModel = Property()

    @property
    def ndim_state(self):
        return self.model.ndim_state

    @property
    def order(self):
        return [0, 2, 1, 3, 4, 5][: self.ndim_state]

    def function(self, state, noise=False, **kwargs):
        return self.model.function(State(state.state_vector[self.order, :]), **kwargs)[self.order, :]

    def jacobian(self, state, **kwargs):
        return differentiate(lambda shifted: self.function(shifted, **kwargs), state)

    def covar(self, **kwargs):
        return self.model.covar(**kwargs)[np.ix_(self.order, self.order)]


def build_sensor(observations, row, size, is_exact):
    """Return Stone Soup's model of a row's sensor. If `is_exact`, with linear means of angles and exact derivatives."""
    sensor_class, heights = SENSOR_CLASSES[observations.models], observations.heights

    class ExactSensor(sensor_class):
        def function(self, state, noise=False, **kwargs):
            return StateVectors(np.asarray(super().function(state, **kwargs), float))

        def jacobian(self, state, **kwargs):
            return differentiate(self.function, state)

    position = [observations.own_x_m[row], observations.own_y_m[row], *([heights.own_z_m[row]] if heights else [])]
    # Stone Soup's order is elevation, bearing and range, and its bearing is anticlockwise from east.
    pairs = [(series.value[row], series.sigma[row]) for series in observations.measurements]
    pairs.insert(bool(heights), (np.pi / 2 - observations.bearing_rad[row], observations.sigma_rad[0]))
    values, sigmas = np.transpose(pairs)
    options = {"mapping": (0, 1, 4)[: len(position)], "translation_offset": StateVector(position)}
    return values, (ExactSensor if is_exact else sensor_class)(size, noise_covar=np.diag(sigmas**2), **options)


def build_stone_soup_filter(observations, kind, motion, is_exact=True):
    """Return a predictor, an updater, the prior and a detection for each row."""
    intensity, size = motion.process_noise_m2_s3, motion.state_size
    if isinstance(motion, CoordinatedTurn):
        model = ConstantTurn(np.array([intensity] * 2), (motion.turn_acceleration_deg_s * DEGREE) ** 2)
    else:
        model = CombinedLinearGaussianTransitionModel([ConstantVelocity(intensity)] * motion.dimensions)
    mean, covariance = np.zeros(size), np.diag([0.0] * 2 * motion.dimensions + [sd**2 for sd in motion.extra_state_sds])
    kinematic = slice(2 * motion.dimensions)
    mean[kinematic], covariance[kinematic, kinematic] = observations.prior.mean[0], observations.prior.covariance[0]
    transition, detections = ReorderedMotion(model=model) if is_exact else model, []
    for row in range(len(observations.time_s)):
        values, sensor = build_sensor(observations, row, size, is_exact)
        if not is_exact:  # Stone Soup's own order of the state.
            sensor.mapping = (0, 2, 4)[: motion.dimensions]
        detections.append(Detection(values, timestamp=get_timestamp(observations, row), measurement_model=sensor))
    order = np.arange(size) if is_exact else [0, 2, 1, 3, 4, 5][:size]
    prior = GaussianState(mean[order], covariance[np.ix_(order, order)], detections[0].timestamp)
    if kind == "ekf":
        return ExtendedKalmanPredictor(transition), ExtendedKalmanUpdater(), prior, detections
    return UnscentedKalmanPredictor(transition, **SCALING), UnscentedKalmanUpdater(**SCALING), prior, detections


def step_stone_soup_filter(predictor, updater, state, detections):
    for detection in detections:
        prediction = predictor.predict(state, timestamp=detection.timestamp)
        yield (state := updater.update(SingleHypothesis(prediction, detection)))


def run_stone_soup_filter(observations, kind, motion, smooth=False):
    """Return the means and the covariances at every row of one scenario with a prior."""
    predictor, *others = build_stone_soup_filter(observations, kind, motion)
    track, transition = Track(list(step_stone_soup_filter(predictor, *others))), predictor.transition_model
    if smooth:
        track = (
            ExtendedKalmanSmoother(transition) if kind == "ekf" else UnscentedKalmanSmoother(transition, **SCALING)
        ).smooth(track)
    return np.array([s.state_vector[:, 0] for s in track], float), np.array([s.covar for s in track], float)
