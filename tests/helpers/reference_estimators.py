"""Reference implementations of tma's estimators on third-party libraries, for the tests and the benchmarks."""

from datetime import datetime, timedelta

import numpy as np
from filterpy.kalman import ExtendedKalmanFilter, IMMEstimator
from scipy.optimize import least_squares
from stonesoup.models.measurement.nonlinear import Cartesian2DToBearing
from stonesoup.models.transition.linear import LinearGaussianTimeInvariantTransitionModel
from stonesoup.predictor.kalman import KalmanPredictor
from stonesoup.types.angle import Bearing
from stonesoup.types.detection import Detection
from stonesoup.types.hypothesis import SingleHypothesis
from stonesoup.types.state import GaussianState
from stonesoup.updater.kalman import ExtendedKalmanUpdater

from tma.tracking.filters.batch_init import initialise_from_batch
from tma.tracking.filters.kalman import Gaussian, StateLayout
from tma.tracking.filters.linearisation import JACOBIAN, build_linearisation
from tma.tracking.reports import build_kernel_input, count_tones, needs_table
from tma.tracking.rows import Limits, get_relative_state, is_plausible


def wrap_angle(angle):
    return (angle + np.pi) % (2 * np.pi) - np.pi


def fit_with_scipy(observations, row, start, **tolerances):
    """Fit (x, y, vx, vy) at time 0 to one scenario's bearings up to a row, with the exact Jacobian."""
    bearing_rows = np.flatnonzero(~np.isnan(observations.bearing_rad[: row + 1]))
    time_s, own_x, own_y, bearing = (
        c[bearing_rows]
        for c in (observations.time_s, observations.own_x_m, observations.own_y_m, observations.bearing_rad)
    )

    def compute_offsets(state):
        return state[0] + state[2] * time_s - own_x, state[1] + state[3] * time_s - own_y

    def compute_jacobian(state):
        east, north = compute_offsets(state)
        return (np.stack([north, -east, north * time_s, -east * time_s]) / (east**2 + north**2)).T

    return least_squares(
        lambda state: wrap_angle(np.arctan2(*compute_offsets(state)) - bearing),
        start,
        compute_jacobian,
        method="lm",
        **tolerances,
    )


def compute_initial_belief(observations, size):
    """Return tma's batch fit at `zig_index`, which initialises every filter, or None if it is implausible."""
    layout, row = StateLayout(4, size, size, size + count_tones(observations)), observations.zig_index[0]
    belief, (kernel_input, table) = (
        Gaussian.from_size(layout.size),
        build_kernel_input(observations, needs_table(observations)),
    )
    initialise_from_batch(belief, build_linearisation(JACOBIAN, layout), kernel_input, table, 0, row, 4.0)
    belief.covariance[4:size, 4:size] = 0.05**2
    return belief if is_plausible(get_relative_state(belief.mean, kernel_input, row), Limits(100e3, 25.0)) else None


def build_transition_matrix(step_s, size):
    return np.eye(size) + np.diag([step_s, step_s, 0][: size - 2], 2)


def build_process_noise(acceleration, step_s, size, turn_variance=0.0):
    noise = np.diag([0, 0, 0, 0, turn_variance][:size]).astype(float)
    noise[:4, :4] = acceleration**2 * np.kron([[step_s**4 / 4, step_s**3 / 2], [step_s**3 / 2, step_s**2]], np.eye(2))
    return noise


class BearingFilter(ExtendedKalmanFilter):
    """FilterPy's EKF, updated with one bearing from the position `ownship`."""

    def __init__(self, start, noise, variance):
        super().__init__(len(start[0]), 1)
        self.x, self.P, self.Q, self.R = start[0].copy(), start[1].copy(), noise, np.array([[variance]])
        self.F, self.ownship = build_transition_matrix(10, len(self.x)), np.zeros(2)

    def predict(self, u=None):
        super().predict()

    def update(self, bearing):
        east, north = self.x[:2] - self.ownship
        jacobian = np.array([[north, -east, 0, 0, 0][: len(self.x)]]) / (east**2 + north**2)
        predicted = np.array([np.arctan2(east, north)])
        super().update(
            np.array([bearing]), lambda _: jacobian, lambda _: predicted, residual=lambda a, b: wrap_angle(a - b)
        )


class TurningFilter(BearingFilter):
    def predict(self, u=None):
        """With velocity as a complex number v, a turn moves the target v (e^iωτ − 1) / iω."""
        velocity, omega, step_s = complex(*self.x[2:4]), self.x[4], 10
        rotation = np.exp(1j * omega * step_s)
        is_straight = abs(omega) < 1e-6
        arc = step_s * (1 + 0.5j * omega * step_s) if is_straight else (rotation - 1) / (1j * omega)
        arc_derivative = step_s**2 * (0.5j - omega * step_s / 3) if is_straight else (step_s * rotation - arc) / omega
        jacobian = np.eye(5)
        for rows, factor, derivative in (
            (slice(0, 2), arc, arc_derivative),
            (slice(2, 4), rotation, 1j * step_s * rotation),
        ):
            d_omega = derivative * velocity
            jacobian[rows, 2:] = [[factor.real, -factor.imag, d_omega.real], [factor.imag, factor.real, d_omega.imag]]
        self.x = np.array([*(self.x[:2] + jacobian[:2, 2:4] @ self.x[2:4]), *(jacobian[2:4, 2:4] @ self.x[2:4]), omega])
        self.P = jacobian @ self.P @ jacobian.T + self.Q


def run_filterpy_ekf(observations, start):
    tracker = BearingFilter(start, build_process_noise(0.03, 10, 4), 8 * observations.sigma_rad[0] ** 2)
    return _run_tracker(observations, tracker, [tracker])


def run_filterpy_imm(observations, start):
    variance = 8 * observations.sigma_rad[0] ** 2
    filters = [
        BearingFilter(start, build_process_noise(0.01, 10, 5), variance),
        TurningFilter(start, build_process_noise(0.03, 10, 5, 0.01**2 * 10), variance),
    ]
    return _run_tracker(
        observations, IMMEstimator(filters, [0.9, 0.1], np.array([[0.99, 0.01], [0.01, 0.99]])), filters
    )


def run_stone_soup_ekf(observations, start):
    model = LinearGaussianTimeInvariantTransitionModel(
        transition_matrix=build_transition_matrix(10, 4), covariance_matrix=build_process_noise(0.03, 10, 4)
    )
    state, states, covariances = GaussianState(*start, datetime(2000, 1, 1)), [], []
    for row in observations.scored_rows:
        state = KalmanPredictor(model).predict(state, timestamp=state.timestamp + timedelta(seconds=10))
        ownship = np.array([[observations.own_x_m[row]], [observations.own_y_m[row]]])
        noise = [[8 * observations.sigma_rad[0] ** 2]]
        sensor = Cartesian2DToBearing(ndim_state=4, mapping=(0, 1), noise_covar=noise, translation_offset=ownship)
        east, north = state.state_vector[:2, 0] - ownship[:, 0]
        sensor.jacobian = lambda *_, east=east, north=north, **__: (
            np.array([[-north, east, 0, 0]]) / (east**2 + north**2)
        )
        detection = Detection(
            [Bearing(np.pi / 2 - observations.bearing_rad[row])], timestamp=state.timestamp, measurement_model=sensor
        )
        state = ExtendedKalmanUpdater(sensor).update(SingleHypothesis(state, detection))
        states.append(np.array(state.state_vector[:, 0], float))
        covariances.append(np.array(state.covar, float))
    return np.array(states), np.array(covariances)


def _run_tracker(observations, tracker, filters):
    """Return the states and covariances after `zig_index`, for one scenario with no dropouts."""
    states, covariances = [], []
    for row in observations.scored_rows:
        for filter_ in filters:
            filter_.ownship = np.array([observations.own_x_m[row], observations.own_y_m[row]])
        tracker.predict()
        tracker.update(observations.bearing_rad[row])
        states.append(tracker.x[:4].copy())
        covariances.append(tracker.P[:4, :4].copy())
    return np.array(states), np.array(covariances)
