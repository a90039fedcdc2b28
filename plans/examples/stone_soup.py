"""Stone Soup's extended Kalman filter as a tma estimator."""

from datetime import datetime, timedelta

import numpy as np
from stonesoup.models.measurement.nonlinear import Cartesian2DToBearing
from stonesoup.models.transition.linear import CombinedLinearGaussianTransitionModel, ConstantVelocity
from stonesoup.predictor.kalman import KalmanPredictor
from stonesoup.types.angle import Bearing
from stonesoup.types.detection import Detection
from stonesoup.types.hypothesis import SingleHypothesis
from stonesoup.types.state import GaussianState
from stonesoup.updater.kalman import ExtendedKalmanUpdater

import tma

ORDER = [0, 2, 1, 3]  # Stone Soup's state is (x, vx, y, vy), and ours is (x, y, vx, vy).


def stone_soup_ekf(observations, *, rng, range_km, speed_mps, noise_intensity):
    seen, variance, rows = observations, observations.sigma_rad[0] ** 2, len(observations.time_s)
    predictor = KalmanPredictor(CombinedLinearGaussianTransitionModel([ConstantVelocity(noise_intensity)] * 2))
    states, covariances, state = np.full((rows, 4), np.nan), np.full((rows, 4, 4), np.nan), None
    for row in range(rows):
        time = datetime(2000, 1, 1) + timedelta(seconds=seen.time_s[row])
        own, angle = np.array([seen.own_x_m[row], seen.own_y_m[row]]), np.pi / 2 - seen.bearing_rad[row]  # From east.
        if state is not None:
            state = predictor.predict(state, timestamp=time)
            if not np.isnan(angle):
                model = Cartesian2DToBearing(
                    ndim_state=4, mapping=(0, 2), noise_covar=[[variance]], translation_offset=own[:, None]
                )
                detection = Detection([Bearing(angle)], timestamp=time, measurement_model=model)
                state = ExtendedKalmanUpdater(model).update(SingleHypothesis(state, detection))
        elif np.isnan(angle):
            continue
        else:
            along = 1000 * range_km * np.array([np.cos(angle), np.sin(angle)])
            across, spread = np.array([-along[1], along[0]]), speed_mps**2 * np.eye(4)
            spread[:2, :2] = np.outer(along, along) / 4 + np.outer(across, across) * variance
            state = GaussianState(np.array([*(own + along), 0, 0])[ORDER], spread[ORDER][:, ORDER], time)
        states[row], covariances[row] = state.state_vector[ORDER, 0], state.covar[ORDER][:, ORDER]
    return tma.Estimates.from_states(observations, states, covariances)
