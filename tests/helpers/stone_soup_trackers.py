"""Stone Soup's multi-target data associators, as second implementations."""

from datetime import datetime, timedelta

import numpy as np
from stonesoup.dataassociator.neighbour import GNNWith2DAssignment
from stonesoup.dataassociator.probability import JPDA, PDA
from stonesoup.hypothesiser.distance import DistanceHypothesiser
from stonesoup.hypothesiser.probability import PDAHypothesiser
from stonesoup.measures import Mahalanobis
from stonesoup.models.measurement.nonlinear import Cartesian2DToBearing
from stonesoup.models.transition.linear import CombinedLinearGaussianTransitionModel, ConstantVelocity
from stonesoup.predictor.kalman import KalmanPredictor
from stonesoup.types.angle import Bearing
from stonesoup.types.detection import Detection
from stonesoup.types.state import GaussianState
from stonesoup.updater.kalman import ExtendedKalmanUpdater

EPOCH = datetime(2020, 1, 1)
ORDER = [0, 2, 1, 3]  # Stone Soup's state is (x, vx, y, vy).


class ExactBearing(Cartesian2DToBearing):
    """Stone Soup's own Jacobian is a finite difference, which is accurate to only four digits at these ranges."""

    def jacobian(self, state, **options):
        east_m, north_m = np.ravel(state.state_vector[[0, 2]] - self.translation_offset).astype(float)
        return np.array([[-north_m, 0, east_m, 0]]) / (east_m**2 + north_m**2)


def build_detections(time_s, sensor_m, sigma_rad, bearings_rad):
    """Stone Soup's bearings run anticlockwise from east."""
    offset = np.array([[sensor_m.imag], [sensor_m.real]])
    model = ExactBearing(ndim_state=4, mapping=(0, 2), noise_covar=[[sigma_rad**2]], translation_offset=offset)
    timestamp = EPOCH + timedelta(seconds=float(time_s))
    return timestamp, [Detection([Bearing(np.pi / 2 - b)], timestamp, measurement_model=model) for b in bearings_rad]


def build_state(mean, covariance, timestamp=EPOCH):
    return GaussianState(mean[ORDER], covariance[np.ix_(ORDER, ORDER)], timestamp)


def build_associator(kind, settings, gate_probability):
    """Return the associator of `kind` with the `settings` of a `ScanTracker`, and its updater."""
    motion = CombinedLinearGaussianTransitionModel([ConstantVelocity(settings.process_noise_m2_s3)] * 2)
    predictor, updater = (
        KalmanPredictor(motion),
        ExtendedKalmanUpdater(build_detections(0, 0j, 1, [0])[1][0].measurement_model),
    )
    if kind == "gnn":
        return GNNWith2DAssignment(
            DistanceHypothesiser(predictor, updater, Mahalanobis(), settings.gate_sigmas)
        ), updater
    density = settings.clutter_per_scan / (2 * np.pi)
    hypothesiser = PDAHypothesiser(predictor, updater, density, settings.detection_probability, gate_probability)
    return {"pda": PDA, "jpda": JPDA}[kind](hypothesiser), updater
