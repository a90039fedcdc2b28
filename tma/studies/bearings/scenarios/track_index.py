"""An index of the windows that a split may draw from real ships' tracks."""

import math
from dataclasses import asdict, fields
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tma.arrays import Flags, Floats, Ints
from tma.engine.canonical import hash_file
from tma.errors import build_refusal, format_path
from tma.jit.decorator import kernel
from tma.simulation.portable import sin_cos
from tma.studies.bearings.scenarios.ais import read_reports
from tma.studies.bearings.scenarios.ship_roles import compute_hash_range, hash_ship_name
from tma.studies.bearings.scenarios.track_settings import RoleShares, TrackFile
from tma.units import DEGREE, KNOT

# The WGS 84 ellipsoid.
EQUATORIAL_RADIUS_M, ECCENTRICITY_SQUARED = 6378137.0, 6.69437999014e-3


class TrackIndex(NamedTuple):
    """Every position report, and the indices of those at which a window may start.

    Ship k's are `window_starts[ship_offsets[k] : ship_offsets[k + 1]]`.
    """

    time_s: Floats
    east_step_m: Floats  # The displacement from the previous report.
    north_step_m: Floats
    window_starts: Ints
    ship_offsets: Ints
    remaining_s: Floats  # The duration of continuous track after each report.


class WindowSampling(NamedTuple):
    """A window has `sample_count` rows. Each is the mean of 2 `half_width` + 1 track points, `interval_s` apart."""

    sample_count: int
    interval_s: float
    half_width: int

    @staticmethod
    def from_track_file(source: TrackFile) -> "WindowSampling":
        sample_count = math.floor(source.duration_s / source.interval_s + 1e-9) + 1
        return WindowSampling(sample_count, source.interval_s, math.floor(source.smoothing_s / source.interval_s / 2))


def load_track_index(source: TrackFile, root: Path) -> tuple[TrackIndex, list[str]]:
    """Return the index, and the name of each ship that has a window. The result is cached per process."""
    track_file = TrackFile(**{field.name: getattr(source, field.name) for field in fields(TrackFile)})
    return _build_track_index(root / source.file, track_file)


@lru_cache(2)
def _build_track_index(path: Path, source: TrackFile) -> tuple[TrackIndex, list[str]]:
    if not path.is_file() or hash_file(path) != source.digest:
        message = f"expected {format_path(path)} to have the digest {source.digest}, but it is missing or has changed"
        raise build_refusal("file-changed", message, "Restore the file that the plan pins.")
    names, ship, time_s, latitude_deg, longitude_deg = read_reports(path, source.columns.headings, source.date_order)
    east_m, north_m = _compute_displacements_m(latitude_deg, longitude_deg)
    step_m, step_s = np.sqrt(east_m * east_m + north_m * north_m), np.diff(time_s, prepend=0)
    is_break = (np.diff(ship, prepend=-1) != 0) | (step_s > source.max_gap_s)
    is_break |= step_m > source.max_speed_kt * KNOT * step_s
    sample_count, interval_s, half_width = WindowSampling.from_track_file(source)
    # Smoothing and differencing read beyond the window's ends.
    span_s = (sample_count + 2 * half_width + 1) * interval_s
    window_starts = _find_window_starts(time_s, east_m, north_m, is_break, span_s, source.min_speed_kt * KNOT)
    ships, offsets = np.unique(ship[window_starts], return_index=True)
    remaining_s = time_s[np.append(is_break[1:], True)][np.cumsum(is_break) - 1] - time_s
    track_index = TrackIndex(
        time_s, east_m, north_m, window_starts, np.append(offsets, len(window_starts)), remaining_s
    )
    return track_index, [names[k] for k in ships]


def select_ships(names: list[str], shares: RoleShares, role: str) -> Ints:
    """Return the indices of the ships in `role`."""
    low, high = compute_hash_range(asdict(shares), role)
    return np.flatnonzero([low <= hash_ship_name(name) < high for name in names])


@kernel
def _compute_displacements_m(latitude_deg: Floats, longitude_deg: Floats) -> tuple[Floats, Floats]:
    """Return the displacement from each previous report in its local tangent plane.

    Speed and course are therefore correct at any latitude, and across the antimeridian.
    """
    east_m, north_m = np.zeros(len(latitude_deg)), np.zeros(len(latitude_deg))
    for k in range(1, len(east_m)):
        sin, cos = sin_cos((latitude_deg[k] + latitude_deg[k - 1]) / 2 * DEGREE)
        w_squared = 1 - ECCENTRICITY_SQUARED * sin * sin
        radius_m, east_deg = EQUATORIAL_RADIUS_M / math.sqrt(w_squared), longitude_deg[k] - longitude_deg[k - 1]
        east_m[k] = (east_deg - 360 * math.floor(east_deg / 360 + 0.5)) * DEGREE * radius_m * cos
        north_m[k] = (
            (latitude_deg[k] - latitude_deg[k - 1]) * DEGREE * radius_m * (1 - ECCENTRICITY_SQUARED) / w_squared
        )
    return east_m, north_m


@kernel
def _find_window_starts(
    time_s: Floats, east_m: Floats, north_m: Floats, is_break: Flags, span_s: float, min_speed_mps: float
) -> Ints:
    """Return the reports followed by `span_s` of continuous track with a net speed of at least `min_speed_mps`."""
    x_m, y_m = np.cumsum(np.where(is_break, 0.0, east_m)), np.cumsum(np.where(is_break, 0.0, north_m))
    segment_ids = np.cumsum(is_break)
    is_start, last = np.zeros(len(time_s), np.bool_), 0
    for first in range(len(time_s)):
        last = max(last, first)
        while (
            last + 1 < len(time_s)
            and segment_ids[last + 1] == segment_ids[first]
            and time_s[last] < time_s[first] + span_s
        ):
            last += 1
        elapsed_s, delta_x_m, delta_y_m = time_s[last] - time_s[first], x_m[last] - x_m[first], y_m[last] - y_m[first]
        is_start[first] = (
            elapsed_s >= span_s
            and math.sqrt(delta_x_m * delta_x_m + delta_y_m * delta_y_m) >= min_speed_mps * elapsed_s
        )
    return np.flatnonzero(is_start)
