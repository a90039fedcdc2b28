"""Estimation of a series' white noise from each value's residual about the line through its two neighbours.

This is the difference estimator of Gasser, Sroka and Jennen-Steinmetz (Biometrika 73(3), 1986). The largest residuals
are trimmed, so that outliers do not inflate it.
"""

import math

import numpy as np

from tma.arrays import Floats, wrap_angle
from tma.units import DEGREE

MIN_NOISE_RAD = 0.02 * DEGREE
DEFAULT_NOISE_RAD = 1.0 * DEGREE  # For a series that is too short to estimate it.


def estimate_white_noise(time_s: Floats, angle_rad: Floats) -> float:
    """Return the standard deviation for three or more angles or log frequencies. It is independent of their scale."""
    fraction, scale = _compute_interpolation_weights(time_s)
    residual = wrap_angle(angle_rad[1:-1] - angle_rad[:-2] - fraction * wrap_angle(angle_rad[2:] - angle_rad[:-2]))
    residual = np.sort(np.abs(residual) / scale)
    # Coarsely quantised values mostly have zero residual, so the threshold is computed from the non-zero residuals.
    nonzero = residual[residual > 1e-12]
    threshold = 5 * nonzero[len(nonzero) // 2] if len(nonzero) > len(residual) / 20 else 0.0
    return math.sqrt(np.mean(residual[residual <= max(threshold, residual[0])] ** 2))


def estimate_bearing_noise_rad(time_s: Floats, bearing_rad: Floats) -> float:
    """Return the standard deviation for any number of bearings. A residual of up to 0.5° is never trimmed.

    The pinned data of `recordings` problems contain the result, so its rounding must not change.
    """
    if len(time_s) < 4:
        return DEFAULT_NOISE_RAD
    fraction, scale = _compute_interpolation_weights(time_s)
    interpolated_rad = bearing_rad[:-2] + fraction * ((bearing_rad[2:] - bearing_rad[:-2] + np.pi) % math.tau - np.pi)
    residual = np.abs((bearing_rad[1:-1] - interpolated_rad + np.pi) % math.tau - np.pi) / scale
    inliers = residual[residual <= max(3.5 * np.quantile(residual, 0.75), min(residual.max(), 0.5 * DEGREE))]
    return max(MIN_NOISE_RAD, math.sqrt(np.mean(inliers**2)))


def _compute_interpolation_weights(time_s: Floats) -> tuple[Floats, Floats]:
    """Return, for each interior time, the later neighbour's weight, and the residual's deviation for unit noise."""
    step_s, span_s = time_s[1:-1] - time_s[:-2], time_s[2:] - time_s[:-2]
    fraction = np.divide(step_s, span_s, out=np.full(len(span_s), 0.5), where=span_s > 0)
    return fraction, np.sqrt(1 + fraction**2 + (1 - fraction) ** 2)
