"""Sequential outlier gating of one scenario's bearings, and least-squares lines through the latest accepted ones.

Lines are fitted over the same window to the bearing and to ownship's position, so that their curvatures can be
compared. The ratio of the curvatures determines the range.
"""

import math
from typing import NamedTuple

import numpy as np

from tma.arrays import Floats, Ints, wrap_angle
from tma.jit.decorator import kernel
from tma.units import DEGREE

BEARING, EAST, NORTH = range(3)
PRIOR_NOISE_RAD, PRIOR_NOISE_WEIGHT = 1.5 * DEGREE, 2  # The initial noise estimate, and its weight in bearings.
MIN_NOISE_RAD = 0.2 * DEGREE  # A conservative floor on the noise estimate.
PREDICTION_WINDOW = 5
GATE_SIGMAS = 4.0
DIVERGENCE_TIME_S = 300.0  # The time in which a close target's bearing may diverge from the line by 1 rad.


class GatedBearings(NamedTuple):
    """The accepted bearings. Entry k of each cumulative sum covers the first k of them."""

    time_s: Floats  # Relative to the scenario's first row.
    time_sums: Floats  # Of t and t².
    value_sums: Floats  # Of the unwrapped bearing and of ownship's position: [rows + 1, 3].
    product_sums: Floats  # Of the same three values multiplied by t.
    accepted_counts: Ints  # The cumulative number of accepted bearings at each row.
    noise_rad: Floats  # The running estimate of the white noise's σ at each row.
    outlier_residual_rad: Floats  # The residual of each rejected bearing, and 0 at other rows.


class LineFit(NamedTuple):
    value: float
    rate: float


@kernel(inline=True)
def fit_line(gated: GatedBearings, column: int, start: int, end: int, time_s: float) -> LineFit:
    """Fit a line to accepted bearings `start:end` and evaluate it at `time_s`. Its rate is 0 if the times coincide."""
    count, total = end - start, gated.value_sums[end, column] - gated.value_sums[start, column]
    mean_s = (gated.time_sums[end, 0] - gated.time_sums[start, 0]) / count
    time_variation = gated.time_sums[end, 1] - gated.time_sums[start, 1] - count * mean_s * mean_s
    cross_moment = gated.product_sums[end, column] - gated.product_sums[start, column] - mean_s * total
    rate = cross_moment / time_variation if time_variation > 0.01 else 0.0
    return LineFit(total / count + rate * (time_s - mean_s), rate)


@kernel
def gate_bearings(time_s: Floats, bearing_rad: Floats, east_m: Floats, north_m: Floats) -> GatedBearings:
    """Reject one scenario's outliers. Each decision uses only earlier bearings, so the result is causal."""
    row_count = len(time_s)
    sums = np.zeros((row_count + 1, 2)), np.zeros((row_count + 1, 3)), np.zeros((row_count + 1, 3))
    gated = GatedBearings(
        np.zeros(row_count), *sums, np.zeros(row_count, np.int64), np.zeros(row_count), np.zeros(row_count)
    )
    accepted_count, gate_scale, deviation_sum_rad = 0, 1.0, PRIOR_NOISE_WEIGHT * PRIOR_NOISE_RAD
    noise_rad, previous_rad, second_previous_rad = PRIOR_NOISE_RAD, 0.0, 0.0
    for row in range(row_count):
        elapsed_s, unwrapped_rad = time_s[row] - time_s[0], previous_rad + wrap_angle(bearing_rad[row] - previous_rad)
        residual_rad, gate_rad = (
            _compute_residual_and_gate(gated, accepted_count, elapsed_s, unwrapped_rad, noise_rad)
            if accepted_count
            else (0.0, 1.0)
        )
        if abs(residual_rad) > gate_scale * gate_rad:
            # Triple `gate_scale` after each rejection, so that consecutive outliers are accepted as a change of trend.
            gated.outlier_residual_rad[row], gate_scale = residual_rad, 3 * gate_scale
        elif not math.isnan(unwrapped_rad):
            if accepted_count >= 2:
                deviation_rad = _compute_midpoint_deviation(
                    gated.time_s[accepted_count - 2],
                    gated.time_s[accepted_count - 1],
                    elapsed_s,
                    second_previous_rad,
                    previous_rad,
                    unwrapped_rad,
                )
                deviation_sum_rad += min(deviation_rad, GATE_SIGMAS * noise_rad)
                noise_rad = max(deviation_sum_rad / (PRIOR_NOISE_WEIGHT + accepted_count - 1), MIN_NOISE_RAD)
            _append_bearing(
                gated, accepted_count, elapsed_s, (unwrapped_rad, east_m[row] - east_m[0], north_m[row] - north_m[0])
            )
            accepted_count = accepted_count + 1
            gate_scale = 1.0
            second_previous_rad = previous_rad
            previous_rad = unwrapped_rad
        gated.accepted_counts[row], gated.noise_rad[row] = accepted_count, noise_rad
    return gated


@kernel(inline=True)
def _compute_residual_and_gate(
    gated: GatedBearings, accepted_count: int, elapsed_s: float, unwrapped_rad: float, noise_rad: float
) -> tuple[float, float]:
    """Return a bearing's residual from the line through the preceding bearings, and the gate's half-width.

    The gate allows for the noise of the bearing and of the line, and for a changing bearing rate.
    """
    fit_count = min(accepted_count, PREDICTION_WINDOW)
    line = fit_line(gated, BEARING, accepted_count - fit_count, accepted_count, elapsed_s)
    gap_s = elapsed_s - gated.time_s[accepted_count - 1]
    curvature_rad = abs(line.rate) * gap_s / 2 + (gap_s / DIVERGENCE_TIME_S) ** 2
    return wrap_angle(unwrapped_rad - line.value), GATE_SIGMAS * noise_rad * math.sqrt(
        1 + 5 / fit_count
    ) + curvature_rad


@kernel(inline=True)
def _compute_midpoint_deviation(
    first_s: float, middle_s: float, last_s: float, first: float, middle: float, last: float
) -> float:
    """Return the distance of `middle` from the line through `first` and `last`, scaled so that its mean is σ."""
    fraction = (middle_s - first_s) / (last_s - first_s) if last_s > first_s else 0.5
    return abs(middle - first - fraction * (last - first)) * math.sqrt(
        math.pi / 2 / (1 + fraction**2 + (1 - fraction) ** 2)
    )


@kernel(inline=True)
def _append_bearing(
    gated: GatedBearings, accepted_count: int, time_s: float, values: tuple[float, float, float]
) -> None:
    gated.time_s[accepted_count] = time_s
    gated.time_sums[accepted_count + 1, 0] = gated.time_sums[accepted_count, 0] + time_s
    gated.time_sums[accepted_count + 1, 1] = gated.time_sums[accepted_count, 1] + time_s * time_s
    for column in range(3):
        gated.value_sums[accepted_count + 1, column] = gated.value_sums[accepted_count, column] + values[column]
        gated.product_sums[accepted_count + 1, column] = (
            gated.product_sums[accepted_count, column] + time_s * values[column]
        )
