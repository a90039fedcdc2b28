"""Detection of outliers, steps and held values in a whole series."""

import numpy as np

from tma.arrays import Flags, Floats, Ints, wrap_angle
from tma.units import DEGREE

OUTLIER_THRESHOLD_SDS = 5.5
MAX_BURST_LENGTH = 12
GAP_FACTOR = 6  # A jump is ignored if its time step exceeds this multiple of the median interval.
# Each pair is a window size, and the lags whose slopes estimate the trend in that window.
TREND_WINDOWS = (31, (7,)), (7, (1, 2, 3, 4, 5, 6))
BLOCK_ROWS = 512  # Windows are fitted in blocks of this many, whose arrays fit in the CPU's cache.
# A residual is a gross error if it exceeds both GROSS_ERROR_RAD and GROSS_ERROR_MEDIANS times its sensor's median.
GROSS_ERROR_RAD, GROSS_ERROR_MEDIANS = 10 * DEGREE, 9.0
CLUSTER_WINDOW, CLUSTER_MEDIANS = 21, 5.0  # The threshold is 3.4 deviations of Gaussian noise.
STEP_WINDOW = 4  # A step is measured against the changes between this many values on each side of it.
# A run of equal values is held if noise would give one so long anywhere in the series with a probability under this.
MAX_REPEAT_PROBABILITY = 0.01
MIN_SLOW_UPDATE_FRACTION = 0.3  # With this fraction of repeats, far more than rounding gives, every repeat is held.


def detect_gross_errors(residual_rad: Floats, sensor: Ints) -> Flags:
    """Flag bearings with a large residual from a fitted track. `residual_rad` is NaN where there is no bearing.

    This finds outliers that have no neighbours in time, which `detect_outliers` cannot.
    """
    is_gross_error, magnitude_rad = np.zeros(len(sensor), bool), np.abs(residual_rad)
    has_bearing = np.isfinite(residual_rad)
    for rows in has_bearing & (sensor == np.unique(sensor[has_bearing])[:, None]):
        limit_rad = max(GROSS_ERROR_RAD, GROSS_ERROR_MEDIANS * np.median(magnitude_rad[rows]))
        is_gross_error[rows] = magnitude_rad[rows] > limit_rad
    return is_gross_error


def detect_outliers(time_s: Floats, angle_rad: Floats, noise_rad: float) -> Flags:
    """Flag single values, and bursts of up to MAX_BURST_LENGTH, that jump away from the local trend."""
    is_outlier = _detect_bursts(time_s, angle_rad, noise_rad)
    for window_size, lags in TREND_WINDOWS:
        rows = np.flatnonzero(~is_outlier)
        if len(rows) >= window_size:
            is_outlier[rows] = _detect_trend_outliers(time_s[rows], angle_rad[rows], noise_rad, window_size, lags)
    return is_outlier


def detect_frequent_outliers(angle_rad: Floats) -> Flags:
    """Flag values that are far from the densest cluster of their neighbours, even if nearly half of them are.

    So many outliers inflate the noise that `detect_outliers` is given. This needs the angle to change slowly.
    """
    window_size = min(CLUSTER_WINDOW, len(angle_rad))
    window_rad = angle_rad[_build_window_indices(len(angle_rad), window_size)]
    radii_rad = np.stack(
        [_compute_row_medians(np.abs(wrap_angle(window_rad - column[:, None]))) for column in window_rad.T], axis=1
    )
    centre_rad = np.take_along_axis(window_rad, radii_rad.argmin(axis=1)[:, None], axis=1)[:, 0]
    residual_rad = np.abs(wrap_angle(angle_rad - centre_rad))
    return residual_rad > max(GROSS_ERROR_RAD, CLUSTER_MEDIANS * float(np.median(residual_rad)))


def detect_steps(values: Floats, noise_sd: float) -> Ints:
    """Return the index of the first value after each isolated jump, which no neighbouring change comes close to."""
    change = np.diff(values)
    if len(change) <= 2 * STEP_WINDOW:
        return np.zeros(0, np.int64)
    neighbours = _build_window_indices(len(change), 2 * STEP_WINDOW + 1)
    jump = np.abs(change - _compute_row_medians(change[neighbours]))
    second_largest = np.sort(jump[neighbours], axis=1)[:, -2]
    return np.flatnonzero(jump > np.maximum(OUTLIER_THRESHOLD_SDS * 1.4 * noise_sd, 2 * second_largest)) + 1


def detect_held_values(angle_rad: Floats) -> Flags:
    """Flag repeats of the previous value, as from a tracker that has lost its target or is logged too often.

    Rounding also repeats values, but then the changes next to a run are of a rounding step or two. The fraction of all
    changes that are so small bounds the probability that a fresh value equals the previous one.
    """
    change = np.abs(wrap_angle(np.diff(angle_rad))).round(9)
    is_repeat = np.append(False, change == 0)
    if not is_repeat.any() or len(nonzero := change[change > 0]) < 2 * STEP_WINDOW:
        return np.zeros(len(angle_rad), bool)
    gaps = np.diff(np.unique(np.append(nonzero, 0)))
    resolution = gaps[gaps > 1e-8].min(initial=np.inf)
    probability = (np.sum(nonzero < 2.5 * resolution) + 1) / (len(nonzero) + 1)
    run_index, jumps = np.cumsum(~is_repeat), np.pad(nonzero, 1)
    is_repeat &= np.maximum(jumps[:-1], jumps[1:])[run_index - 1] > 2.5 * resolution
    if is_repeat.mean() > max(MIN_SLOW_UPDATE_FRACTION, 5 * probability):
        return is_repeat
    return is_repeat & (len(change) * probability ** (np.bincount(run_index)[run_index] - 1) < MAX_REPEAT_PROBABILITY)


def _detect_bursts(time_s: Floats, angle_rad: Floats, noise_rad: float) -> Flags:
    """Flag runs of three or more values that lie between two jumps which cancel each other.

    These are detected first, because such a run would bias the estimate of the local trend.
    """
    is_outlier, window_size = np.zeros(len(time_s), bool), 2 * MAX_BURST_LENGTH + 1
    if len(time_s) <= window_size:
        return is_outlier
    step_s, step_rad = np.diff(time_s), wrap_angle(np.diff(angle_rad))
    neighbours = _build_window_indices(len(step_s), window_size)
    jump = wrap_angle(
        step_rad - _compute_row_medians((step_rad / np.where(step_s > 0, step_s, np.inf))[neighbours]) * step_s
    )
    threshold = OUTLIER_THRESHOLD_SDS * np.maximum(1.6 * noise_rad, _compute_row_medians(np.abs(jump)[neighbours]))
    jump_indices = np.flatnonzero(
        (np.abs(jump) > threshold) & (step_s <= GAP_FACTOR * _compute_row_medians(step_s[neighbours]))
    )
    jump_magnitude, index = np.abs(np.pad(jump, 1)), 0
    while index < len(jump_indices):
        run = jump_indices[index : index + MAX_BURST_LENGTH + 1]
        run = run[run <= run[0] + MAX_BURST_LENGTH]
        net_jump_rad, magnitude_rad = np.abs(wrap_angle(np.cumsum(jump[run]))), np.abs(jump[run])
        is_cancelled = net_jump_rad < 0.6 * np.maximum.accumulate(magnitude_rad)
        is_cancelled &= jump_magnitude[run + 2] < np.maximum(threshold[run], 0.3 * magnitude_rad)
        if is_cancelled.any() and jump_magnitude[run[0]] < max(threshold[run[0]], 0.3 * magnitude_rad[0]):
            # The burst ends at the first jump that cancels it to within the noise, or else at the least net jump.
            exit_index = int(np.argmin(np.where(is_cancelled, np.maximum(net_jump_rad, threshold[run[0]] / 2), np.inf)))
            is_outlier[run[0] + 1 : run[exit_index] + 1] = run[exit_index] - run[0] >= 3
            index += exit_index
        index += 1
    return is_outlier


def _build_window_indices(count: int, window_size: int) -> Ints:
    return np.clip(np.arange(count) - window_size // 2, 0, count - window_size)[:, None] + np.arange(window_size)


def _detect_trend_outliers(
    time_s: Floats, angle_rad: Floats, noise_rad: float, window_size: int, lags: tuple[int, ...]
) -> Flags:
    """Flag values with a large residual about a robust line through the surrounding `window_size` values.

    The line's slope is the median slope between values that are `lags` apart, and its intercept is also a median.
    """
    count, direction = len(time_s), np.exp(1j * angle_rad)
    neighbours = _build_window_indices(count, window_size)

    def fit_lines(rows: slice) -> Floats:
        indices = neighbours[rows]
        mean_rad = np.angle(direction[indices].sum(axis=1))
        window_rad, window_s = wrap_angle(angle_rad[indices] - mean_rad[:, None]), time_s[indices] - time_s[rows, None]
        angle_differences, time_differences = (
            np.hstack([part[:, lag:] - part[:, :-lag] for lag in lags]) for part in (window_rad, window_s)
        )
        rate = _compute_row_medians(angle_differences / np.where(time_differences > 0, time_differences, np.inf))
        intercepts = window_rad - rate[:, None] * window_s
        intercept = _compute_row_medians(intercepts)
        scatter = _compute_row_medians(np.abs(intercepts - intercept[:, None]))
        return np.array([mean_rad, rate, intercept, scatter, _compute_row_medians(np.diff(window_s))])

    blocks = [fit_lines(slice(start, start + BLOCK_ROWS)) for start in range(0, count, BLOCK_ROWS)]
    mean_rad, rate, intercept, scatter, median_step_s = np.hstack(blocks)
    # Where the true bearing is nonlinear in time, the neighbours have large residuals too, which raises the threshold.
    threshold = OUTLIER_THRESHOLD_SDS * np.maximum(noise_rad, scatter)
    residual = wrap_angle(angle_rad - mean_rad - intercept)
    is_outlier = np.abs(residual) > threshold

    # A manoeuvre or a close pass also deviates from the trend, but gradually. A run of outliers has a jump at each end.
    step_s = np.diff(time_s)
    is_contiguous = step_s <= GAP_FACTOR * median_step_s[1:]
    jump = wrap_angle(np.diff(angle_rad) - rate[1:] * step_s)
    for run_start, run_end in np.flatnonzero(np.diff(is_outlier, prepend=False, append=False)).reshape(-1, 2):
        edges = (run_start - 1, residual[run_start]), (run_end - 1, -residual[run_end - 1])
        edge_jumps = [
            (jump[step], expected) for step, expected in edges if 0 <= step < count - 1 and is_contiguous[step]
        ]
        jumps_match = all(abs(wrap_angle(actual - expected)) < 0.5 * abs(expected) for actual, expected in edge_jumps)
        is_enclosed = len(edge_jumps) == 2 or (
            len(edge_jumps) == 1 and not _is_growing_outward(residual[run_start:run_end], run_start > 0)
        )
        is_outlier[run_start:run_end] = jumps_match and is_enclosed
    return is_outlier


def _is_growing_outward(residual: Floats, is_at_end: bool) -> bool:
    """Return whether a run of residuals at one end of the series grows towards that end.

    Such a run has only one jump to test, and a growing residual may be a close pass rather than an outlier.
    """
    outward = residual if is_at_end else residual[::-1]
    return len(residual) > 1 and bool(outward[1] / outward[0] > 1.3)


def _compute_row_medians(table: Floats) -> Floats:
    """Return each row's median. Sorting short rows is several times faster than `np.median`."""
    ordered, column_count = np.sort(table, axis=1), table.shape[1]
    return (ordered[:, (column_count - 1) // 2] + ordered[:, column_count // 2]) / 2
