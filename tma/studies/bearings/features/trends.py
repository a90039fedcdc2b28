"""Causal least-squares lines through a sliding window of bearings."""

import math
from typing import NamedTuple

import numpy as np

from tma.arrays import Floats, wrap_angle
from tma.jit.decorator import kernel
from tma.tracking.observations import Observations

LINE_OF_SIGHT_ROWS = 6


class RegressionSums(NamedTuple):
    """Cumulative sums of 1, t, t², b and t b, for time t and bearing change b. Entry k covers the rows before k."""

    count: Floats  # type: ignore[assignment]
    time: Floats
    time_squared: Floats
    change: Floats
    time_change: Floats


class BearingTrend(NamedTuple):
    bearing_count: float
    rate_rad_s: float  # 0 with fewer than two bearings.
    change_rad: float  # The fitted bearing at the window's end, relative to the first bearing.


@kernel(inline=True)
def compute_asinh(x: float) -> float:
    return math.copysign(math.log(abs(x) + math.sqrt(x * x + 1)), x)  # math.asinh is three times slower.


@kernel
def compute_running_sums(time_s: Floats, bearing_rad: Floats) -> tuple[RegressionSums, Floats, float]:
    """Return the sums, the unwrapped change from the first bearing at each row, and the first bearing."""
    storage = np.zeros((6, len(time_s) + 1))
    sums, changes_rad = RegressionSums(storage[0], storage[1], storage[2], storage[3], storage[4]), storage[5]
    first_rad, change = np.nan, 0.0
    for row in range(len(time_s)):
        weight = 0.0 if math.isnan(bearing_rad[row]) else 1.0
        if weight:
            first_rad = bearing_rad[row] if math.isnan(first_rad) else first_rad
            change += wrap_angle(bearing_rad[row] - first_rad - change)
        time, changes_rad[row] = weight * (time_s[row] - time_s[0]), change
        sums.count[row + 1], sums.time[row + 1] = sums.count[row] + weight, sums.time[row] + time
        sums.time_squared[row + 1] = sums.time_squared[row] + time * time
        sums.change[row + 1] = sums.change[row] + weight * change
        sums.time_change[row + 1] = sums.time_change[row] + time * change
    return sums, changes_rad, first_rad


@kernel(inline=True)
def fit_trend(sums: RegressionSums, row: int, window_rows: int, time_s: float, latest_rad: float) -> BearingTrend:
    """Fit a line to the `window_rows` rows that end at `row`, whose time from the scenario's start is `time_s`."""
    start, end = max(row + 1 - window_rows, 0), row + 1
    count = sums.count[end] - sums.count[start]
    time, change = sums.time[end] - sums.time[start], sums.change[end] - sums.change[start]
    determinant = count * (sums.time_squared[end] - sums.time_squared[start]) - time * time
    if count < 2 or determinant <= 0:
        return BearingTrend(count, 0.0, latest_rad)
    rate = (count * (sums.time_change[end] - sums.time_change[start]) - time * change) / determinant
    return BearingTrend(count, rate, (change - rate * time) / count + rate * time_s)


@kernel
def fit_trends(observations: Observations, window_rows: int) -> tuple[Floats, Floats, Floats]:
    """Return the window's bearing count, bearing rate and fitted bearing at every row."""
    counts = np.empty(len(observations.time_s))
    rates = np.empty(len(observations.time_s))
    fitted_rad = np.empty(len(observations.time_s))
    for i in range(len(observations.zig_index)):
        start, end = observations.starts[i], observations.starts[i + 1]
        sums, changes_rad, first_rad = compute_running_sums(
            observations.time_s[start:end], observations.bearing_rad[start:end]
        )
        for row in range(end - start):
            line = fit_trend(
                sums, row, window_rows, observations.time_s[start + row] - observations.time_s[start], changes_rad[row]
            )
            counts[start + row], rates[start + row] = line.bearing_count, line.rate_rad_s
            fitted_rad[start + row] = first_rad + line.change_rad if sums.count[row + 1] else 0.0
    return counts, rates, fitted_rad


def estimate_line_of_sight_rad(observations: Observations) -> Floats:
    return fit_trends(observations, LINE_OF_SIGHT_ROWS)[2]
