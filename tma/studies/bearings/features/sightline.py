"""`sightline`: features in the line-of-sight frame, which are invariant to rotation of the scenario."""

import math
from typing import NamedTuple

import numpy as np

from tma.arrays import Float32s, Ints
from tma.engine.canonical import Json
from tma.jit.decorator import kernel
from tma.studies.bearings.features.trends import LINE_OF_SIGHT_ROWS, compute_asinh, compute_running_sums, fit_trend
from tma.studies.bearings.network_inputs import NetworkInputs
from tma.studies.bearings.protocols import Normalisation
from tma.tracking.observations import Observations

CHANNELS = 20
# Rates and velocities are averaged over three windows: 3 and 9 minutes at a 10 s interval, and all rows so far.
SHORT_ROWS, LONG_ROWS, ALL_ROWS = 18, 54, 2**31
# asinh is linear up to about these magnitudes, and logarithmic above them.
BEARING_CHANGE_RAD = 0.2
RESIDUAL_RAD = 0.02


class FeatureScales(NamedTuple):
    typical_speed_mps: float
    typical_range_m: float
    time_s: float
    sigma_rad: float


def fit_normalisation(train: Observations) -> Json:
    return {}


def count_steps(observations: Observations) -> Ints:
    return observations.lengths


def build_inputs(observations: Observations, scales: Normalisation) -> NetworkInputs:
    return NetworkInputs(observations, compute_features(observations, scales))


def compute_features(observations: Observations, scales: Normalisation) -> Float32s:
    """Return 20 channels.

    They are four bearing rates; ownship's velocity across and along the line of sight, current and averaged over three
    windows; the total change in the line of sight (asinh, sine and cosine); the bearing residual; time; a valid-bearing
    flag; σ; and ownship's speed.
    """
    return _compute_channels(
        observations, FeatureScales(scales.typical_speed_mps, scales.typical_range_m, scales.time_s, scales.sigma_rad)
    )


@kernel(inline=True)
def _rescale_fraction(fraction: float, low: float, high: float) -> float:
    """Map `fraction` linearly so that [`low`, `high`] becomes [−1, 1]."""
    return 2 / (high - low) * fraction - (high + low) / (high - low)


@kernel(inline=True)
def _compute_mean_velocity(observations: Observations, start: int, row: int, window_rows: int) -> tuple[float, float]:
    window_start = max(row - window_rows, start)
    elapsed_s = observations.time_s[row] - observations.time_s[window_start]
    if elapsed_s <= 0:
        return observations.own_vx_mps[row], observations.own_vy_mps[row]
    return (observations.own_x_m[row] - observations.own_x_m[window_start]) / elapsed_s, (
        observations.own_y_m[row] - observations.own_y_m[window_start]
    ) / elapsed_s


@kernel
def _compute_channels(observations: Observations, scales: FeatureScales) -> Float32s:
    out = np.empty((len(observations.time_s), CHANNELS), np.float32)
    rate_rad_s = scales.typical_speed_mps / scales.typical_range_m
    for i in range(len(observations.zig_index)):
        start, end = observations.starts[i], observations.starts[i + 1]
        sums, changes_rad, first_rad = compute_running_sums(
            observations.time_s[start:end], observations.bearing_rad[start:end]
        )
        first_sin, first_cos = math.sin(first_rad), math.cos(first_rad)
        for k in range(end - start):
            row, time_s = start + k, observations.time_s[start + k] - observations.time_s[start]
            for channel, window_rows in enumerate((LINE_OF_SIGHT_ROWS, SHORT_ROWS, LONG_ROWS, ALL_ROWS)):
                out[row, channel] = compute_asinh(
                    fit_trend(sums, k, window_rows, time_s, changes_rad[k]).rate_rad_s / rate_rad_s
                )
            change_rad = fit_trend(sums, k, LINE_OF_SIGHT_ROWS, time_s, changes_rad[k]).change_rad
            change_sin, change_cos = math.sin(change_rad), math.cos(change_rad)
            sin, cos = first_sin * change_cos + first_cos * change_sin, first_cos * change_cos - first_sin * change_sin
            if not sums.count[k + 1]:
                sin = cos = 0.0  # There is no line of sight yet.
            for span, window_rows in enumerate((0, SHORT_ROWS, LONG_ROWS, ALL_ROWS)):
                vx_mps, vy_mps = _compute_mean_velocity(observations, start, row, window_rows)
                out[row, 4 + 2 * span] = (vx_mps * cos - vy_mps * sin) / scales.typical_speed_mps
                out[row, 5 + 2 * span] = (vx_mps * sin + vy_mps * cos) / scales.typical_speed_mps
            is_valid = not math.isnan(observations.bearing_rad[row])
            speed = (
                math.sqrt(observations.own_vx_mps[row] ** 2 + observations.own_vy_mps[row] ** 2)
                / scales.typical_speed_mps
            )
            residual = compute_asinh((changes_rad[k] - change_rad) / RESIDUAL_RAD) if is_valid else 0.0
            angles = compute_asinh(change_rad / BEARING_CHANGE_RAD), change_sin, change_cos, residual
            sigma = _rescale_fraction(observations.sigma_rad[i] / scales.sigma_rad, 0.5, 1.0)
            elapsed = 2 * time_s / scales.time_s - 1
            for channel, value in enumerate(
                (*angles, elapsed, 1.0 * is_valid, sigma, _rescale_fraction(speed, 0.5, 1.5))
            ):
                out[row, 12 + channel] = value
    return out
