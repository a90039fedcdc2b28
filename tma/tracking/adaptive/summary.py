"""Reduction of draws of the target's state to medians and 90% intervals. Arrays of draws have shape [times, draws]."""

import math
from typing import NamedTuple

import numpy as np

from tma.arrays import Floats, Points
from tma.tracking.estimates import UPPER_TRIANGLE, VERTICAL_COLUMNS, VERTICAL_ROWS, Estimates, Estimates3D
from tma.tracking.quantiles import Z_90, Quantiles

QUANTILE_LEVELS = np.array([0.05, 0.5, 0.95])
# Short chains undersample the tails. Intervals are inflated by this factor, which restores 90% coverage on validation
# targets, including those drawn from the prior.
INTERVAL_INFLATION = 1.1
# The causal estimator needs a larger factor: its searches are shorter, and its sample degenerates between them.
FILTERED_INTERVAL_INFLATION = 1.35
# The mean-shift bandwidth, in median absolute deviations, and the iteration count.
MEAN_SHIFT_BANDWIDTH, MEAN_SHIFT_ITERATIONS = 0.5, 8


class TrackDraws(NamedTuple):
    """Equally probable states of the target. Each field has shape [times, draws], and vectors are north + i east.

    Attributes:
        offset_m: The position relative to ownship.
        velocity_mps: The horizontal velocity.
        height_m, climb_mps: The absolute height and the upward velocity, if they are estimated.
        estimate_m: The estimate of the offset, with one value for each time. If it is None, that is the draws' median
            range and bearing.
    """

    offset_m: Points
    velocity_mps: Points
    height_m: Floats | None = None
    climb_mps: Floats | None = None
    estimate_m: Points | None = None

    def select_times(self, rows: slice) -> "TrackDraws":
        return TrackDraws._make(None if column is None else column[rows] for column in self)

    def compute_estimate_m(self) -> Points:
        if self.estimate_m is not None:
            return self.estimate_m
        range_m = _compute_row_quantiles(np.abs(self.offset_m), QUANTILE_LEVELS[1:2])[:, 0]
        return range_m * np.exp(1j * summarise_directions(self.offset_m)[:, 1])


def compute_state_quantiles(draws: TrackDraws, inflation: float = INTERVAL_INFLATION) -> Quantiles:
    """Summarise posterior draws.

    Args:
        draws: Such as those of `TrackFit.draw_states`.
        inflation: Scales each bound's distance from the median, which for range is in its logarithm.

    Returns:
        The estimate and the 90% interval at each time.

    Example:
        >>> offset_m = np.linspace(900, 1100, 101)[None] + 0j
        >>> draws = tracking.TrackDraws(offset_m, np.zeros_like(offset_m))
        >>> tracking.compute_state_quantiles(draws, inflation=1).range_m.round()
        array([[ 910., 1000., 1090.]])
    """
    range_m = np.exp(compute_inflated_quantiles(np.log(np.abs(draws.offset_m).clip(min=1e-9)), inflation))
    bearing_rad = summarise_directions(draws.offset_m, inflation)
    if draws.estimate_m is not None:
        range_m[:, 1] = np.abs(draws.estimate_m).clip(min=1e-9)
        bearing_rad[:, 1] += np.angle(draws.estimate_m * np.exp(-1j * bearing_rad[:, 1]))
        range_m[:, 0], range_m[:, 2] = range_m.min(axis=1), range_m.max(axis=1)
    if not draws.velocity_mps.any():
        course_rad = np.zeros_like(range_m) + np.array([-math.pi, 0, math.pi])
        return Quantiles(range_m, bearing_rad, course_rad, np.zeros_like(range_m))
    return Quantiles(
        range_m,
        bearing_rad,
        summarise_directions(draws.velocity_mps, inflation),
        summarise_magnitudes(draws.velocity_mps, inflation),
    )


def _compute_row_quantiles(values: Floats, levels: Floats) -> Floats:
    return np.sort(values, axis=1)[:, (levels * values.shape[1]).astype(int)]


def compute_inflated_quantiles(values: Floats, inflation: float) -> Floats:
    """Compute each row's median and 90% interval.

    Args:
        values: [rows, draws].
        inflation: Scales each bound's distance from the median.

    Returns:
        [rows, 3]: the 5%, 50% and 95% quantiles, in the unit of `values`.

    Example:
        >>> tracking.compute_inflated_quantiles(np.arange(101.0)[None], inflation=2)
        array([[-40.,  50., 140.]])
    """
    quantiles = _compute_row_quantiles(values, QUANTILE_LEVELS)
    return quantiles[:, 1:2] + inflation * (quantiles - quantiles[:, 1:2])


def summarise_magnitudes(vectors: Points, inflation: float = INTERVAL_INFLATION) -> Floats:
    """Return the 90% interval of the vectors' magnitudes, with the mode nearest the median as the central value.

    A target's speed is mostly constant, so the draws of speed have a sharp mode and skewed tails that bias the median.
    """
    magnitude = np.abs(vectors)
    quantiles, median_level = np.maximum(compute_inflated_quantiles(magnitude, inflation), 0), QUANTILE_LEVELS[1:2]
    mode = quantiles[:, 1:2]
    bandwidth = (
        MEAN_SHIFT_BANDWIDTH * _compute_row_quantiles(np.abs(magnitude - mode), median_level) + 1e-9 * mode + 1e-100
    )
    for _ in range(MEAN_SHIFT_ITERATIONS):  # Mean shift.
        weights = np.exp(-np.minimum(((magnitude - mode) / bandwidth) ** 2, 200) / 2)
        mode = (weights * magnitude).sum(axis=1, keepdims=True) / weights.sum(axis=1, keepdims=True)
    quantiles[:, 1] = np.where(quantiles[:, 1] > 0, mode[:, 0], 0).clip(quantiles[:, 0], quantiles[:, 2])
    return quantiles


def summarise_directions(vectors: Points, inflation: float = INTERVAL_INFLATION) -> Floats:
    """Return the quantiles of the vectors' directions, unwrapped about their mean direction.

    A stopped target has no course, so zero vectors are assigned uniformly distributed directions.
    """
    length = np.abs(vectors)
    directions = vectors * (1 / np.maximum(length, 1e-300))
    if not length.all():
        uniform_directions = np.exp(1j * math.pi * (math.sqrt(5) - 1) * np.arange(vectors.shape[1]))
        directions = np.where(length > 0, directions, uniform_directions)
    mean = np.exp(1j * np.angle(directions.sum(axis=1, keepdims=True)))
    return np.angle(mean) + compute_inflated_quantiles(np.angle(directions * mean.conj()), inflation)


def summarise_draws(draws: TrackDraws, own_z_m: Floats | None, inflation: float = INTERVAL_INFLATION) -> Estimates:
    """Summarise the draws by their median range, bearing and course, and their modal speed.

    The range's standard deviation is that of the log-normal about the median whose 90% interval contains 90% of the
    draws, times `inflation`. The covariance is the draws' second moment about the estimate, and is not inflated.
    Given ownship's height, `own_z_m`, the result is three-dimensional.
    """
    offset_m, velocity_mps, height_m, climb_mps, _ = draws
    range_m, bearing_rad, course_rad, speed_mps = (column[:, 1] for column in compute_state_quantiles(draws))
    offset, velocity = range_m * np.exp(1j * bearing_rad), speed_mps * np.exp(1j * course_rad)
    log_half_width = (
        inflation * _compute_row_quantiles(np.abs(np.log(np.abs(offset_m) / range_m[:, None])), np.array([0.9]))[:, 0]
    )
    residuals = offset_m - offset[:, None], velocity_mps - velocity[:, None]
    components = [component for residual in residuals for component in (residual.imag, residual.real)]
    vertical = [] if height_m is None or climb_mps is None else [height_m, climb_mps]
    vertical_medians = [np.median(column, axis=1) for column in vertical]
    components += [column - median[:, None] for column, median in zip(vertical, vertical_medians, strict=True)]
    errors = np.stack(components, axis=1)
    covariance = errors @ errors.mT / errors.shape[2]
    # A stopped target's velocity, or a declared height, is the same in every draw, which would make that singular.
    exact_axes = np.arange(2, len(components))
    covariance[:, exact_axes, exact_axes] += (1e-6 * np.abs(offset)[:, None] / 3600) ** 2
    sds = range_m * log_half_width / Z_90, np.sqrt(covariance[:, 2, 2] + covariance[:, 3, 3])
    state = offset.imag, offset.real, velocity.imag, velocity.real
    horizontal = Estimates(*state, np.isfinite(offset + velocity), *sds, covariance[:, *UPPER_TRIANGLE])
    if own_z_m is None or height_m is None:
        return horizontal
    slant_sd_m = inflation * np.hypot(np.abs(offset_m), height_m - own_z_m[:, None]).std(axis=1)
    up_m, vz_mps = vertical_medians[0] - own_z_m, vertical_medians[1]
    return Estimates3D(
        *horizontal._replace(range_sd_m=slant_sd_m), up_m, vz_mps, covariance[:, VERTICAL_ROWS, VERTICAL_COLUMNS]
    )
