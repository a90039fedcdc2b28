"""The fit of continuous motion: Gauss-Newton iteration of the track, and coordinate ascent of the parameters.

Each iteration linearises the measurements about the track, improves each parameter's marginal posterior, smooths, and
lowers the weight of the measurements with large errors. The first linearisation errors look like noise, so the
estimated noise starts high and falls, which anneals the search.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tma.arrays import Flags, Floats, Points
from tma.tracking.adaptive.continuous.kalman import (
    LinearModel,
    LinearSystem,
    allocate_history,
    run_filter,
    run_smoother,
)
from tma.tracking.adaptive.continuous.problem import Problem
from tma.tracking.adaptive.legs import LegEstimates
from tma.tracking.adaptive.sensor_errors import SensorErrors
from tma.tracking.adaptive.summary import TrackDraws
from tma.tracking.adaptive.track_fit import TrackFit, draw_antithetic_scores
from tma.tracking.models.measurement import Doppler, Elevation, Range
from tma.tracking.preprocessing.outliers import OUTLIER_THRESHOLD_SDS

MAX_ITERATIONS, MIN_ITERATIONS = 16, 3
CONVERGENCE_FRACTION = 0.002  # The iteration ends when the track moves by less than this fraction of the range.
MAX_STEP_FRACTION = 0.5  # No point of the track moves by more than this fraction of its range in one iteration.
FULL_WEIGHT_SDS = 2.5  # A larger error is weighted by its inverse square, which gives the noise a power-law tail.
POSITION_COLUMNS = [0, 1, 4]


class ContinuousPosterior(NamedTuple):
    """The smoothed state at each distinct time, and a square root of its covariance.

    Each draw has the same standard scores at every time, so only its marginal distributions are exact.
    """

    time_s: Floats
    mean: Floats
    covariance_root: Floats
    is_stationary: bool

    def draw_states(self, time_s: Floats, own_m: Points) -> TrackDraws:
        later = np.searchsorted(self.time_s, time_s).clip(max=len(self.time_s) - 1)
        mean = np.array([np.interp(time_s, self.time_s, column) for column in self.mean.T]).T
        return _draw_gaussian(mean, self.covariance_root[later], own_m)

    def estimate_legs(self) -> LegEstimates:
        if self.is_stationary:
            return LegEstimates.describe_stationary(self.time_s[0])
        return LegEstimates(np.zeros(0), np.zeros((0, 3)), np.zeros((0, 3)), "continuous")


def _draw_gaussian(mean: Floats, covariance_root: Floats, own_m: Points) -> TrackDraws:
    states = mean.T[:, :, None] + (covariance_root @ draw_antithetic_scores(2)[: mean.shape[1]]).transpose(1, 0, 2)
    height_m, climb_mps = (states[4], states[5]) if len(states) == 6 else (None, None)
    offset_m, estimate_m = states[1] + 1j * states[0] - own_m[:, None], mean[:, 1] + 1j * mean[:, 0] - own_m
    return TrackDraws(offset_m, states[3] + 1j * states[2], height_m, climb_mps, estimate_m)


def _compute_covariance_root(covariance: Floats) -> Floats:
    """Return the symmetric root of each correlation matrix, scaled by the deviations. It varies smoothly in time."""
    sds = np.sqrt(np.abs(np.einsum("tii->ti", covariance)))
    scales = np.where(sds > 0, sds, 1.0)
    values, vectors = np.linalg.eigh(covariance / scales[:, :, None] / scales[:, None])
    return sds[:, :, None] * (vectors * np.sqrt(np.abs(values))[:, None]) @ vectors.transpose(0, 2, 1)


@dataclass
class ContinuousFit:
    """The state of the iteration. `states` is the target's at each measurement, and `scores` its standardised errors.

    If `is_track_fixed`, only the noise is fitted, so `log_evidence` is that of the residuals from the initial track.
    """

    problem: Problem
    states: Floats
    weights: Floats
    speed_mps: float  # The nominal deviation of each component of the velocity. It is 0 for a stationary target.
    is_track_fixed: bool = False

    def __post_init__(self) -> None:
        self.prior_sds = self.problem.build_prior_sds(self.speed_mps > 0)
        self.parameters, self.step_sizes = np.zeros(len(self.prior_sds)), np.minimum(self.prior_sds, 1.0)
        self.median_range_m = float(np.median(self.problem.compute_ranges_m(self.states)))
        self.log_evidence = -math.inf
        for iteration in range(MAX_ITERATIONS):
            previous_log_evidence, step_fraction = self.log_evidence, self._iterate()
            has_converged = step_fraction < CONVERGENCE_FRACTION and abs(self.log_evidence - previous_log_evidence) < (
                1 + 2e-3 * len(self.states)
            )
            if has_converged and iteration + 1 >= MIN_ITERATIONS:
                break

    def _iterate(self) -> float:
        """Run one iteration, and return how far most of the track moved, as a fraction of the range."""
        problem = self.problem
        system, self.residual = problem.linearise(self.states)
        factor = system.variance_factor * problem.compute_near_field_factor(self.states, self.median_range_m)
        self.system, self.white_sds = (
            system._replace(variance_factor=factor / self.weights),
            problem.estimate_white_sds(self.residual),
        )
        self.pooled_sds = problem.pool_series(self.white_sds)
        if self.is_track_fixed:
            self.system = self.system._replace(jacobian=0 * system.jacobian, value=self.residual)
        self.log_evidence = _ascend_coordinates(self._compute_log_posterior, self.parameters, self.step_sizes)
        self.log_evidence += (FULL_WEIGHT_SDS**2 - 1) / 2 * float(np.log(self.weights).sum())
        self.model = problem.build_model(self.parameters, self.white_sds, self.pooled_sds, self.speed_mps)
        smoothed, _, noise = self._smooth(needs_covariance=False)
        self.scores = np.abs(noise * self.model.white_sd[problem.channel] * np.sqrt(factor) / self.weights)
        self.weights = np.maximum(self.scores / FULL_WEIGHT_SDS, 1) ** -2
        if self.is_track_fixed:
            return 0.0
        step, range_m = smoothed - self.states, problem.compute_ranges_m(self.states)
        step_m = np.linalg.norm(step[:, POSITION_COLUMNS[: problem.kinematic_size // 2]], axis=1) + 1e-300
        self.states = self.states + step * np.minimum(1, MAX_STEP_FRACTION * range_m / step_m)[:, None]
        return float(np.quantile(step_m, 0.9)) / self.median_range_m

    def _compute_log_posterior(self, parameters: Floats) -> float:
        model = self.problem.build_model(parameters, self.white_sds, self.pooled_sds, self.speed_mps)
        log_likelihood = run_filter(self.system, model, *self._build_initial_belief(model), NO_HISTORY)
        is_free = self.prior_sds > 0
        return log_likelihood - float(np.sum((parameters[is_free] / self.prior_sds[is_free]) ** 2)) / 2

    def _build_initial_belief(self, model: LinearModel) -> tuple[Floats, Floats]:
        """Return the prior at the first measurement, and the filter's clocks. The position's deviation is its range."""
        problem, size = self.problem, self.problem.state_size
        sds, mean = np.zeros(size + 1), np.zeros(size + 1)
        positions = POSITION_COLUMNS[: len(model.speed_sd_mps)]
        mean[positions], sds[positions] = self.states[0, positions], self.median_range_m
        sds[[2, 3, 5][: len(positions)]] = model.speed_sd_mps
        if len(positions) == 3 and problem.assumptions.height_m is not None:
            mean[4], sds[4] = problem.assumptions.height_m, 0.0
        has_states = model.state_index >= 0
        sds[problem.kinematic_size : -1] = np.stack([model.correlated_sd, model.bias_sd], axis=1)[has_states].ravel()
        belief = np.diag(sds**2)
        belief[-1] = belief[:, -1] = mean
        return belief, np.full(len(model.white_sd) + 1, problem.time_s[0])

    def _smooth(self, needs_covariance: bool) -> tuple[Floats, Floats, Floats]:
        history = allocate_history(len(self.states), self.problem.kinematic_size, self.problem.state_size + 1)
        run_filter(self.system, self.model, *self._build_initial_belief(self.model), history)
        return run_smoother(self.system, self.model, history, needs_covariance)

    def build_track_fit(self, initial: TrackFit) -> TrackFit:
        """Return this fit in place of `initial`, which is of the same rows."""
        problem, row_count = self.problem, len(initial.residual_rad)
        mean, covariance, _ = self._smooth(needs_covariance=True)
        last = np.flatnonzero(np.diff(problem.time_s, append=np.inf))
        root = _compute_covariance_root(covariance[last])
        is_bearing, is_inlier = problem.series_index == 0, self.scores < OUTLIER_THRESHOLD_SDS
        residual, residual_rad = problem.linearise(mean)[1], np.full(row_count, np.nan)
        residual_rad[problem.row[is_bearing]] = residual[is_bearing]
        return replace(
            initial,
            posterior=ContinuousPosterior(problem.time_s[last], mean[last], root, self.speed_mps == 0),
            sensor_errors=list(self._iter_sensor_errors(residual, is_inlier)),
            residual_rad=residual_rad,
            is_at_manoeuvre_limit=False,
            is_outlier=problem.flag_rows(object, is_bearing & ~is_inlier, row_count),
            is_frequency_used=problem.flag_rows(Doppler, is_inlier, row_count),
            is_range_used=problem.flag_rows(Range, is_inlier, row_count),
            is_elevation_used=problem.flag_rows(Elevation, is_inlier, row_count),
        )

    def _iter_sensor_errors(self, residual: Floats, is_inlier: Flags) -> Iterator[SensorErrors]:
        model = self.model
        for channel in np.flatnonzero(self.problem.channel_series == 0):
            indices = self.problem.channel_indices[channel]
            inliers = residual[indices[is_inlier[indices]]]
            noise = model.white_sd[channel], model.correlated_sd[channel], model.correlated_tau_s[channel], 0.0, 1.0
            statistics = inliers.sum() / max(len(inliers), 1), self.white_sds[channel]
            yield SensorErrors._make(
                (int(self.problem.channel_sensor[channel]), *map(float, (*noise, *statistics)), len(inliers))
            )

    def filter_rows(self, later: Problem, own_m: Points, first_row: int) -> TrackDraws:
        """Continue as an extended Kalman filter, and return draws at each row of `later` from `first_row` on.

        `later` must begin with this fit's measurements, and have the same channels. `own_m` is at those rows.
        """
        belief, clocks_s = self._build_initial_belief(self.model)
        run_filter(self.system, self.model, belief, clocks_s, NO_HISTORY)
        size, index = later.kinematic_size, len(self.states)
        means, covariances = np.empty((len(own_m), size)), np.empty((len(own_m), size, size))
        for offset, end_index in enumerate(np.searchsorted(later.row, first_row + np.arange(len(own_m)), "right")):
            if end_index > index:
                indices, states = slice(index, end_index), np.tile(belief[-1, :size], (end_index - index, 1))
                states[:, :2] += states[:, 2:4] * min(later.time_s[index] - clocks_s[-1], self.model.speed_tau_s)
                system = later.linearise(states, indices)[0]
                factor = system.variance_factor * later.compute_near_field_factor(states, self.median_range_m, indices)
                _update_robustly(system._replace(variance_factor=factor), self.model, belief, clocks_s)
            means[offset], covariances[offset], index = belief[-1, :size], belief[:size, :size], end_index
        return _draw_gaussian(means, _compute_covariance_root(covariances), own_m)


NO_HISTORY = allocate_history(0, 4, 5)


def _update_robustly(system: LinearSystem, model: LinearModel, belief: Floats, clocks_s: Floats) -> None:
    """Run the filter, with the innovation's variance raised for any measurement that exceeds FULL_WEIGHT_SDS."""
    history = allocate_history(len(system.value), system.jacobian.shape[1], len(belief))
    run_filter(system, model, belief.copy(), clocks_s.copy(), history)
    excess = np.maximum(history.gain[:, -1] ** 2 / history.precision / FULL_WEIGHT_SDS**2 - 1, 0) / history.precision
    factor = system.variance_factor + excess / model.white_sd[system.channel] ** 2
    run_filter(system._replace(variance_factor=factor), model, belief, clocks_s, NO_HISTORY)


def _ascend_coordinates(function: Callable[[Floats], float], parameters: Floats, step_sizes: Floats) -> float:
    """Improve each parameter in turn by parabolic interpolation, and return the maximum. Both arrays are updated."""
    maximum = function(parameters)
    for index in np.flatnonzero(step_sizes).tolist():
        start, step = parameters[index], step_sizes[index]

        def evaluate_offset(offset: float, index: int = index, start: float = start) -> tuple[float, float]:
            parameters[index] = start + offset
            return float(np.nan_to_num(function(parameters), nan=-np.inf)), offset

        below, above = evaluate_offset(-step), evaluate_offset(step)
        curvature, slope = 2 * maximum - below[0] - above[0], (above[0] - below[0]) / 2
        offset = (
            step * float(np.clip(slope / curvature, -3, 3))
            if 0 < curvature < np.inf
            else math.copysign(3 * step, slope)
        )
        candidates = [(maximum, 0.0), below, above, *([evaluate_offset(offset)] if abs(offset) > 0.05 else [])]
        maximum, offset = max(candidates)
        parameters[index], step_sizes[index] = start + offset, np.clip(abs(offset), 0.2, 1.0)
    return maximum
