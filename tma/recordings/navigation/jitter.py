"""Detecting independent noise in each fix (jitter), and smoothing it while preserving turns."""

import math

import numpy as np

from tma.arrays import Floats, Points
from tma.recordings.navigation.fixes import Fixes, compute_extent_m

MIN_FIXES = 20
MIN_JITTER_FRACTION = 3e-4  # Jitter below this fraction of the track's extent is too small to affect the bearings.
ITERATIONS = 12


def estimate_jitter_m(fixes: Fixes) -> float:
    """Return the per-axis standard deviation of a fix, or 0 if it is negligible.

    Jitter makes successive second differences alternate in direction, whereas a manoeuvre keeps their direction.
    """
    if len(fixes.time_s) < MIN_FIXES:
        return 0.0
    second_diff_m = _compute_second_differences(_compute_difference_weights(fixes.time_s), fixes.position_m)
    sigma_m = float(np.median(np.abs(second_diff_m))) / math.sqrt(2 * math.log(2))
    alternates = ((second_diff_m[1:] * second_diff_m[:-1].conj()).real < 0).mean() > 0.62
    extent = compute_extent_m(fixes.position_m)
    # Interleaved rows from two observers also alternate, but with an amplitude comparable to `extent`.
    return sigma_m if alternates and MIN_JITTER_FRACTION * extent < sigma_m < 0.1 * extent else 0.0


def smooth_positions(fixes: Fixes, sigma_m: float) -> Points:
    """Smooth the positions by iteratively reweighted least squares, with a penalty on each second difference.

    Each iteration lowers the penalty where the previous result had a large second difference. This gives straight legs
    joined by turns, whereas a uniform penalty would round the turns.
    """
    from scipy.linalg import solveh_banded

    weights, count = _compute_difference_weights(fixes.time_s), len(fixes.time_s)
    centre_m = fixes.position_m.mean()
    penalty = np.full(count - 2, 10.0)
    for _ in range(ITERATIONS):
        bands = np.zeros((3, count))
        bands[0] = 1
        for first in range(3):
            for second in range(first, 3):
                bands[second - first, first : first + count - 2] += penalty * weights[first] * weights[second]
        position_m = solveh_banded(bands, fixes.position_m - centre_m, lower=True)
        second_diff = np.abs(_compute_second_differences(weights, position_m)) / sigma_m
        penalty = 1 / (np.convolve(second_diff**2, [0.25, 0.5, 0.25], "same") + 1e-7)
    return position_m + centre_m


def _compute_difference_weights(time_s: Floats) -> Floats:
    """Return, for each interior fix, the three weights that give its offset from the line through its neighbours.

    They have unit norm, so the offset has the standard deviation of one fix.
    """
    fraction = (time_s[1:-1] - time_s[:-2]) / (time_s[2:] - time_s[:-2])
    weights = np.stack([1 - fraction, -np.ones(len(fraction)), fraction])
    return weights / np.linalg.norm(weights, axis=0)


def _compute_second_differences(weights: Floats, position_m: Points) -> Points:
    return weights[0] * position_m[:-2] + weights[1] * position_m[1:-1] + weights[2] * position_m[2:]
