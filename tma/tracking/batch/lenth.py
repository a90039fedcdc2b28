"""The estimators of a stationary source that wildlife telemetry uses (Lenth, Technometrics 23(2), 1981).

The bearings' errors follow a von Mises distribution of concentration κ. With θ a measured bearing, and d the offset
from its station to the source, the likelihood equations are Σ w sin(θ − arg d) ∇arg d = 0. They are linear in the
source's position if the gradients and |d| are held fixed, so they are solved by iteration. The robust estimators
weight each bearing by its standardised residual t = √(2 κ (1 − cos(θ − arg d))).

κ comes from the stated σ, or from the residuals if there is none. Each row is fitted afresh.
"""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tma.arrays import Floats
from tma.jit.decorator import kernel
from tma.tracking.arithmetic import square
from tma.tracking.contents import SENSORS
from tma.tracking.estimates import Estimates
from tma.tracking.estimator import Estimator
from tma.tracking.observations import Observations
from tma.tracking.settings import declare_setting

EQUAL_WEIGHTS, HUBER_WEIGHTS, ANDREWS_WEIGHTS = range(3)
MAX_ITERATIONS, TOLERANCE = 200, 1e-7  # The tolerance is a fraction of the mean range.
MIN_MEAN_COSINE = 0.01
# A stationary source has no velocity error. This variance, in (m/s)², keeps the covariance invertible.
VELOCITY_VARIANCE = 1e-12


@dataclass(frozen=True, kw_only=True)
class LenthEstimator(Estimator):
    """Lenth's maximum likelihood position of a stationary source."""

    reads = (SENSORS,)
    cost_us = 2000
    weighting: ClassVar[int] = EQUAL_WEIGHTS

    ignore_sigma: bool = declare_setting(
        False, "Take the uncertainty from the residuals, whatever σ the problem states."
    )

    def compute_estimates(self, observations: Observations) -> Estimates:
        sensors, row_count = observations.sensor_columns, len(observations.time_s)
        states, covariances = np.full((row_count, 4), np.nan), np.zeros((row_count, 4, 4))
        table = np.stack(
            [sensors.x_m, sensors.y_m, np.sin(observations.bearing_rad), np.cos(observations.bearing_rad)], 1
        )
        scenario_starts = np.repeat(observations.starts[:-1], observations.lengths)
        for row in observations.scored_rows:
            rows = scenario_starts[row] + np.flatnonzero(np.isfinite(table[scenario_starts[row] : row + 1, 2]))
            x_m, y_m, xx, xy, yy, variance = _locate_source(
                table[rows], self.weighting, getattr(self, "threshold", 0.0)
            )
            if not self.ignore_sigma and len(rows):
                variance = np.nan_to_num(np.mean(sensors.sigma_rad[rows] ** 2), nan=variance)
            states[row], covariances[row, :2, :2] = (x_m, y_m, 0, 0), variance * np.array([[xx, xy], [xy, yy]])
        covariances[:, [2, 3], [2, 3]] = VELOCITY_VARIANCE
        return Estimates.from_states(observations, states, covariances)


@dataclass(frozen=True, kw_only=True)
class HuberEstimator(LenthEstimator):
    """Lenth's robust position with Huber's weights, min(1, c / t)."""

    weighting = HUBER_WEIGHTS

    threshold: float = declare_setting(1.5, "The tuning constant c.", exclusive_minimum=0)


@dataclass(frozen=True, kw_only=True)
class AndrewsEstimator(HuberEstimator):
    """Lenth's robust position with Andrews' weights, sin(t / c) / (t / c), which are 0 from t = π c on."""

    weighting = ANDREWS_WEIGHTS


@kernel(arithmetic="fused")
def _locate_source(table: Floats, weighting: int, threshold: float) -> tuple[float, float, float, float, float, float]:
    """Return x and y, the entries (xx, xy, yy) of κ times their covariance, and 1 / κ. All are NaN if it fails.

    `table` has a row (x, y, sin θ, cos θ) for each bearing.
    """
    count, x_m, y_m, variance = len(table), 0.0, 0.0, 1.0
    weights, cosines = np.ones(count), np.ones(count)
    for iteration in range(MAX_ITERATIONS if count > 1 else 0):
        xx = xy = yx = yy = right_x = right_y = mean_range_m = 0.0
        for i in range(count):
            east_m, north_m, sin, cos = x_m - table[i, 0], y_m - table[i, 1], table[i, 2], table[i, 3]
            range_m = math.hypot(east_m, north_m)
            # The first iteration is the least-squares intersection of the lines.
            by_x, by_y = (
                (north_m / (range_m * square(range_m)), -east_m / (range_m * square(range_m)))
                if iteration
                else (cos, -sin)
            )
            by_x, by_y, mean_range_m = weights[i] * by_x, weights[i] * by_y, mean_range_m + range_m / count
            xx, xy, yx, yy = xx + by_x * cos, xy - by_x * sin, yx + by_y * cos, yy - by_y * sin
            distance_m = north_m * sin - east_m * cos
            right_x, right_y = right_x + by_x * distance_m, right_y + by_y * distance_m
        determinant = xx * yy - xy * yx
        step_x_m, step_y_m = (yy * right_x - xy * right_y) / determinant, (xx * right_y - yx * right_x) / determinant
        x_m, y_m, cosine_sum, weight_sum = x_m + step_x_m, y_m + step_y_m, 0.0, 0.0
        for i in range(count):
            east_m, north_m = x_m - table[i, 0], y_m - table[i, 1]
            cosines[i] = min((east_m * table[i, 2] + north_m * table[i, 3]) / math.hypot(east_m, north_m), 1.0)
            cosine_sum, weight_sum = cosine_sum + weights[i] * cosines[i], weight_sum + weights[i]
        mean_cosine = cosine_sum / weight_sum
        if not mean_cosine > MIN_MEAN_COSINE:
            break
        shortfall = max(1 - mean_cosine, 1e-16)
        variance = shortfall * (
            2 + shortfall * (0.48794 - 0.82905 * mean_cosine - 1.3915 * square(mean_cosine)) / mean_cosine
        )
        if iteration and math.hypot(step_x_m, step_y_m) < TOLERANCE * mean_range_m:
            cross = (xy + yx) / 2
            determinant = xx * yy - cross * cross
            return x_m, y_m, yy / determinant, -cross / determinant, xx / determinant, variance
        for i in range(count if weighting != EQUAL_WEIGHTS else 0):
            ratio = math.sqrt(2 * (1 - cosines[i]) / variance) / threshold + 1e-12
            weights[i] = (
                min(1.0, 1 / ratio) if weighting == HUBER_WEIGHTS else (ratio < math.pi) * math.sin(ratio) / ratio
            )
    return np.nan, np.nan, np.nan, np.nan, np.nan, np.nan
