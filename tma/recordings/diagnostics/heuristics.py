"""Fault detectors that use the bearings directly, with no model fit."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tma.arrays import Flags, Floats, wrap_angle
from tma.recordings.diagnostics.subsample import Subsample
from tma.recordings.measurements import RecordedMeasurements
from tma.recordings.solution import SolutionWarning
from tma.recordings.timestamps import format_time
from tma.tracking.preprocessing.noise import estimate_bearing_noise_rad
from tma.units import DEGREE

HALF_WINDOW = 5
MIN_STEP_RAD, STEP_SIGMAS = 3 * DEGREE, 8.0


def matches_ownship_course(sample: Subsample) -> bool:
    """Return whether the bearings equal ownship's course, as the `bearing` column of a GPS log does.

    On one leg that could be a target dead ahead, so ownship must also have turned.
    """
    (sensor_index, mount), measurements = next(iter(sample.mounts.items())), sample.measurements
    course_rad = mount.fixes.compute_course_rad(measurements.time_s[measurements.sensor == sensor_index])
    difference_rad = np.abs(wrap_angle(measurements.bearing_rad[measurements.sensor == sensor_index] - course_rad))
    course_change_rad = np.abs(wrap_angle(course_rad - course_rad[len(course_rad) // 2]))
    return bool(np.quantile(difference_rad, 0.7) < 3 * DEGREE and np.quantile(course_change_rad, 0.8) > 45 * DEGREE)


def detect_persistent_step(measurements: RecordedMeasurements, dated: bool) -> SolutionWarning | None:
    """Detect a persistent step in the bearings, which suggests a switch to another contact.

    A real target's bearing is continuous, and a burst of outliers is followed by an opposite step.
    """
    for sensor_index in np.unique(measurements.sensor):
        time_s, bearing_rad = (
            column[measurements.sensor == sensor_index] for column in (measurements.time_s, measurements.bearing_rad)
        )
        if len(time_s) <= 4 * HALF_WINDOW:
            continue
        jump_rad, is_significant = _detect_jumps(time_s, bearing_rad)
        for step in np.flatnonzero(is_significant):
            others_rad = np.delete(jump_rad, step)
            if not (np.abs(others_rad) > 0.5 * abs(jump_rad[step])).any():
                timestamp = format_time(time_s[step + 1], dated)
                cause = f"the bearings step by {jump_rad[step] / DEGREE:.0f}° at {timestamp}, as if to another contact"
                return SolutionWarning(cause, f"--to {format_time(time_s[step], dated).removesuffix(' s')}")
    return None


def _detect_jumps(time_s: Floats, bearing_rad: Floats) -> tuple[Floats, Flags]:
    """Return each bearing change minus that predicted by the local bearing rate, and whether it is significant."""
    step_s, change_rad = np.diff(time_s), wrap_angle(np.diff(bearing_rad))
    window_s, window_rad = (
        sliding_window_view(np.pad(v, HALF_WINDOW, "reflect"), 2 * HALF_WINDOW + 1) for v in (step_s, change_rad)
    )
    median_step_s = np.median(window_s, axis=1)
    expected_rad = np.median(window_rad / np.maximum(window_s, 1e-9), axis=1) * step_s
    jump_rad, in_gap = change_rad - expected_rad, step_s > 2.5 * median_step_s
    max_neighbour_rad = np.abs(np.delete(window_rad, HALF_WINDOW, axis=1)).max(axis=1)
    threshold_rad = np.maximum(
        max(MIN_STEP_RAD, STEP_SIGMAS * estimate_bearing_noise_rad(time_s, bearing_rad)), 2.5 * max_neighbour_rad
    )
    is_significant = (np.abs(jump_rad) > threshold_rad) & ~in_gap
    # Near either end, the few measurements beyond a jump are already excluded as outliers.
    is_significant[: 2 * HALF_WINDOW] = is_significant[-2 * HALF_WINDOW :] = False
    return jump_rad, is_significant
