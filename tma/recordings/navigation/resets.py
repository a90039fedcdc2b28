"""Detecting and removing resets: position discontinuities, such as a navigator's correction of accumulated drift."""

import numpy as np

from tma.arrays import Floats, Ints, Points
from tma.recordings.navigation.fixes import Fixes
from tma.recordings.navigation.segments import TrackSegments

MAX_RESET_FRACTION = 0.05  # Above this fraction, the ship motion model does not apply, and no reset is removed.
# The velocity on each side of a reset is averaged over at most max(MIN_WINDOW_SEGMENTS, segment count / 20) segments.
MIN_WINDOW_SEGMENTS = 10


def remove_resets(fixes: Fixes) -> tuple[Fixes, Points]:
    """Return the track with its discontinuities removed, and the jump at each.

    A drift that ends at a reset appears as a small velocity change there. The jump divided by that change is the
    drift's duration, over which the correction is distributed. If the velocity does not change, all earlier fixes are
    translated equally, because neither a constant offset nor a continuing drift resembles a manoeuvre.
    """
    segments = TrackSegments.from_fixes(fixes)
    resets, jumps_m = _find_resets(segments)
    time_s, position_m = fixes.time_s, fixes.position_m.copy()
    bounds = [-1, *resets.tolist(), len(segments.duration_s)]
    for index, (segment, jump_m) in enumerate(zip(resets, jumps_m, strict=True)):
        elapsed_s = time_s[segment] - time_s[bounds[index] + 1]
        change_mps = _average_steady_residual(segments, segment + 1, bounds[index + 2]) - _average_steady_residual(
            segments, segment - 1, bounds[index]
        )
        drift_ratio = change_mps / jump_m * elapsed_s  # 1 for a steady drift since the last reset, 0 for an offset.
        is_reversed = np.abs(jumps_m[max(index - 1, 0) : index + 2] + jump_m).min() < 0.3 * abs(jump_m)
        if abs(drift_ratio) < 0.5 or (is_reversed and abs(drift_ratio - 1) > 0.3):
            position_m[: segment + 1] += jump_m
        else:
            is_late_onset = 1.3 < drift_ratio.real < 6 and abs(drift_ratio.imag) < 0.3 * drift_ratio.real
            relative_age = (time_s[segment] - time_s[: segment + 1]) / (
                elapsed_s / drift_ratio.real if is_late_onset else elapsed_s
            )
            position_m[: segment + 1] += jump_m * np.clip(1 - relative_age, 0, 1)
    return fixes._replace(position_m=position_m), jumps_m


def _find_resets(segments: TrackSegments) -> tuple[Ints, Points]:
    """Return the indices of the segments that are resets, and the jump in each.

    The velocities of the segments before and after a reset are much closer to each other than to the reset's.
    """
    residual_mps, speeds_mps = segments.residual_mps, np.abs(segments.velocity_mps)
    before, after, duration_s = residual_mps[:-2], residual_mps[2:], segments.duration_s[1:-1]
    jump_mps = residual_mps[1:-1] - (before + after) / 2
    speed_mps, adjacent_mps = speeds_mps[1:-1], np.maximum(speeds_mps[:-2], speeds_mps[2:])
    # A segment that spans a gap in the log cannot be predicted from its much shorter neighbours.
    is_comparable = duration_s < 4 * np.minimum(segments.duration_s[:-2], segments.duration_s[2:])
    too_fast, adjacent_match_log = speed_mps > 1.2 * adjacent_mps, segments.matches_log[:-2] & segments.matches_log[2:]
    is_reset = np.abs(after - before) < np.where(too_fast | adjacent_match_log, 0.7, 0.1) * np.abs(jump_mps)
    is_reset &= (
        np.abs(jump_mps) * segments.anomaly_weight[1:-1] > 0.25 * adjacent_mps + 2 * segments.noise_m / duration_s
    )
    is_reset &= ~segments.matches_log[1:-1] & (speed_mps > 0.1 * adjacent_mps)
    # In a sharp turn the log and the fixes may disagree for one segment, but its velocity lies between its neighbours'.
    velocity_mps = segments.velocity_mps
    is_reset &= _compute_distance_to_segment(velocity_mps[1:-1], velocity_mps[:-2], velocity_mps[2:]) > 0.6 * np.abs(
        jump_mps
    )
    is_reset &= is_comparable | (speed_mps > 1.5 * np.quantile(adjacent_mps, 0.9))
    is_reset &= ~(np.roll(is_reset, 1) | np.roll(is_reset, -1))
    jumps_m = (jump_mps * duration_s)[is_reset]
    if len(jumps_m) > max(2, MAX_RESET_FRACTION * len(is_reset)):
        return np.zeros(0, int), jumps_m[:0]
    return np.flatnonzero(is_reset) + 1, jumps_m


def _average_steady_residual(segments: TrackSegments, start: int, stop: int) -> complex:
    """Return the mean of `residual_mps` from segment `start` towards `stop`, while it stays within a tolerance."""
    rows = np.arange(start, stop, 1 if stop > start else -1)[: max(MIN_WINDOW_SEGMENTS, len(segments.duration_s) // 20)]
    velocity_mps, duration_s = segments.residual_mps[rows], segments.duration_s[rows]
    tolerance_mps = segments.jitter_m / duration_s + 0.02 * abs(segments.velocity_mps[start])
    is_steady = np.logical_and.accumulate(np.abs(velocity_mps - velocity_mps[0]) <= tolerance_mps)
    return complex(np.average(velocity_mps[is_steady], weights=duration_s[is_steady]))


def _compute_distance_to_segment(point: Points, start: Points, end: Points) -> Floats:
    """Return the distance from each `point` to the line segment from `start` to `end`."""
    line = end - start
    fraction = ((point - start) * line.conj()).real / np.maximum(np.abs(line) ** 2, 1e-300)
    return np.abs(point - start - np.clip(fraction, 0, 1) * line)
