"""Conversion of logged bearings to bearings clockwise from true north."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from tma.arrays import Flags, Floats, wrap_angle
from tma.errors import build_refusal
from tma.recordings.georeferencing import SensorGeometry
from tma.recordings.navigation.fixes import compute_extent_m
from tma.recordings.read_options import ReadOptions
from tma.recordings.recording import SensorMount

NO_HEADING = "in a turn, with no heading"
MAX_TURN_DEG = 2.0


class TrueBearings(NamedTuple):
    """Each measurement's true bearing and mirror bearing, with shape [2, measurements], and logged true heading.

    `is_relative` flags the bearings that were rotated by a heading, and `uses_course` those for which the course over
    ground was substituted for it.
    """

    bearings_deg: Floats
    heading_deg: Floats
    is_relative: Flags
    uses_course: Flags


def compute_true_bearings(
    measurements: pd.DataFrame, geometry: SensorGeometry, options: ReadOptions, has_magnetic_heading: bool
) -> TrueBearings:
    """Apply the conventions. If nothing is marked as magnetic, `variation_deg` is added to every bearing."""
    bearings_deg = np.stack([measurements.bearing_deg.to_numpy(float), measurements.mirror_deg.to_numpy(float)])
    relative, magnetic = measurements.relative.to_numpy(bool) | options.relative, measurements.magnetic.to_numpy(bool)
    if options.anticlockwise:
        bearings_deg = np.where(relative, 0, 90) - bearings_deg
    if options.reciprocal:
        bearings_deg = bearings_deg + 180
    if options.variation_deg is not None:
        bearings_deg = bearings_deg + options.variation_deg * (
            magnetic if magnetic.any() or has_magnetic_heading else 1
        )
    elif magnetic.any():
        message = "expected bearings from true north, found magnetic bearings and no --variation-deg"
        fix = "Give the magnetic variation there, east positive: --variation-deg -8.5 for 8.5 degrees west."
        raise build_refusal("magnetic-bearings", message, fix)
    heading_deg, course_deg = (np.array(measurements[column], float) for column in ("heading_deg", "course_deg"))
    is_located = np.isfinite(geometry.platform_m) & np.isfinite(bearings_deg[0])
    for index, rows in geometry.tracked_rows.items():
        mount = geometry.mounts[index]
        if np.isfinite(mount.fixes.heading_deg).any():
            heading_deg[rows] = _get_logged_angle_deg(measurements.iloc[rows], mount, "heading_deg")
        if (relative[rows] & is_located[rows] & np.isnan(heading_deg[rows])).any():
            course_deg[rows] = _compute_course_deg(measurements.iloc[rows], mount)
    reference_deg = np.where(np.isnan(heading_deg), course_deg, heading_deg)
    if (relative & is_located).any() and np.isnan(reference_deg[relative]).all():
        fix = "In a table, --column heading=NAME says which column holds it."
        raise build_refusal("missing-column", "expected ownship's heading for relative bearings, found none", fix)
    bearings_deg[:, relative] += reference_deg[relative]
    return TrueBearings(bearings_deg, heading_deg, relative, relative & np.isnan(heading_deg))


def _get_logged_angle_deg(measurements: pd.DataFrame, mount: SensorMount, column: str) -> Floats:
    """Return the logged heading or course (`column`) at each measurement.

    The value comes from the measurement's row. If that is empty, or a clock offset has shifted the measurement from
    the row's time, it is interpolated along the track.
    """
    interpolated_deg = mount.fixes.interpolate_angle(measurements.time_s.to_numpy(), getattr(mount.fixes, column))
    in_row_deg = measurements[column].to_numpy(float)
    return np.where(
        np.isnan(in_row_deg) | (bool(mount.clock_offset_s) & measurements.is_fix), interpolated_deg, in_row_deg
    )


def _compute_course_deg(measurements: pd.DataFrame, mount: SensorMount) -> Floats:
    """Return the course over ground at each measurement: the logged value, or else the course made good between fixes.

    The course made good is inaccurate during a turn, so it is NaN there.
    """
    course_deg = _get_logged_angle_deg(measurements, mount, "course_deg")
    if np.isfinite(course_deg).all() or not compute_extent_m(mount.fixes.position_m):
        return course_deg
    time_s, step_s = measurements.time_s.to_numpy(), np.median(np.diff(mount.fixes.time_s))
    before_rad, now_rad, after_rad = (mount.fixes.compute_course_rad(time_s + side * step_s / 2) for side in (-1, 0, 1))
    turn_deg = np.abs(np.degrees(wrap_angle(after_rad - before_rad)))
    made_good_deg = np.where(turn_deg > max(MAX_TURN_DEG, 3 * np.median(turn_deg)), np.nan, np.degrees(now_rad))
    return np.where(np.isnan(course_deg), made_good_deg, course_deg)
