"""Projection of the input tracks into one coordinate frame."""

from functools import cached_property
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd

from tma.arrays import Floats, Ints, Points
from tma.errors import SourceLocation, build_refusal
from tma.recordings.formats.files import MergedLogs
from tma.recordings.formats.parsed_file import quote_text
from tma.recordings.navigation.cleaning import MIN_FIXES
from tma.recordings.navigation.fixes import Fixes, compute_extent_m
from tma.recordings.projection import MapProjection

# Two positions are treated as equal if they differ by less than this fraction of the track's extent.
POSITION_TOLERANCE_FRACTION = 0.005
CENTRE_CANDIDATE_COUNT = 15
_NUMERIC_COLUMNS = ("time_s", "east", "north", "z_m", "heading_deg", "course_deg", "speed_mps")


def choose_projection(logs: MergedLogs, measurements: pd.DataFrame) -> MapProjection | None:
    """Return the projection for a recording in latitude and longitude, or None for one in x and y.

    Its origin is an observer's position near the last measurement, where the solution is reported. Outlier fixes are
    never chosen as the origin.
    """
    if not logs.geographic:
        return None
    is_host = (logs.fixes.track == measurements.track.iloc[-1]) & ~measurements.is_station.iloc[-1]
    tables = measurements, logs.fixes[is_host]
    time_s, east, north = (np.concatenate([table[name] for table in tables]) for name in ("time_s", "east", "north"))
    valid_rows = np.flatnonzero(np.isfinite(east + north))
    if not len(valid_rows):
        return None
    nearby = valid_rows[
        np.argsort(np.abs(time_s[valid_rows] - measurements.time_s.iloc[-1]), kind="stable")[:CENTRE_CANDIDATE_COUNT]
    ]
    distance_deg = np.hypot(*(axis[nearby] - np.quantile(axis[nearby], 0.5, method="lower") for axis in (east, north)))
    centre = nearby[np.argmax(distance_deg <= max(1.0, np.median(distance_deg)))]
    return MapProjection(float(east[centre]), float(north[centre]))


def project_positions(east: Floats, north: Floats, projection: MapProjection | None) -> Points:
    east, north = east.copy(), north.copy()
    if projection and (is_finite := np.isfinite(east + north)).any():
        east[is_finite], north[is_finite], _ = projection.project(east[is_finite], north[is_finite])
    return north + 1j * east


class TrackTable:
    """The fixes of all tracks, sorted once so that each track is a slice of `columns`, in order of time."""

    def __init__(self, fixes: pd.DataFrame) -> None:
        codes, names = pd.factorize(fixes.track)
        order = np.lexsort([fixes.time_s.to_numpy(float), codes])
        self.offsets = offsets = np.searchsorted(codes[order], np.arange(len(names) + 1)).tolist()
        self.frame = fixes.iloc[order]
        self.slices: dict[str, slice] = dict(zip(names.tolist(), map(slice, offsets, offsets[1:]), strict=True))
        self.columns: dict[str, Floats] = {name: self.frame[name].to_numpy(float) for name in _NUMERIC_COLUMNS}

    def _reduce_tracks(self, operation: np.ufunc, values: Floats) -> Floats:
        return operation.reduceat(values, self.offsets[:-1]) if len(values) else values

    @cached_property
    def constant_tracks(self) -> set[str]:
        """The tracks whose fixes all have one position."""
        east, north = (
            self._reduce_tracks(np.maximum, self.columns[axis]) == self._reduce_tracks(np.minimum, self.columns[axis])
            for axis in ("east", "north")
        )
        return set(compress(self.slices, east & north))

    @cached_property
    def trivial_tracks(self) -> set[str]:
        """The tracks that log no heading, course or speed, and that are too short or too constant to be cleaned."""
        logged = np.fmax(np.fmax(self.columns["heading_deg"], self.columns["course_deg"]), self.columns["speed_mps"])
        short_tracks = set(compress(self.slices, np.diff(self.offsets) < MIN_FIXES))
        return (short_tracks | self.constant_tracks) & set(
            compress(self.slices, np.isnan(self._reduce_tracks(np.fmax, logged)))
        )

    def get_column(self, track: str, column: str) -> Floats:
        return self.columns[column][self.slices.get(track, slice(0))]

    def project_track(self, track: str, projection: MapProjection | None) -> Points:
        return project_positions(self.get_column(track, "east"), self.get_column(track, "north"), projection)

    def build_fixes(self, track: str, projection: MapProjection | None) -> Fixes:
        """Return the projected fixes of `track`. Fixes with equal times are averaged, or rejected if they conflict."""
        position_m = self.project_track(track, projection)
        time_s, first_rows, inverse = np.unique(self.get_column(track, "time_s"), True, True)
        if (distance_m := np.abs(position_m - position_m[first_rows][inverse])).any():
            self._require_consistent_fixes(track, distance_m, position_m[first_rows], first_rows[inverse])
        counts = np.bincount(inverse)
        north_m, east_m = (np.bincount(inverse, axis) / counts for axis in (position_m.real, position_m.imag))
        logged = (self.get_column(track, column)[first_rows] for column in ("heading_deg", "course_deg", "speed_mps"))
        return Fixes(time_s, north_m + 1j * east_m, *logged)

    def interpolate_height_m(self, track: str, time_s: Floats) -> Floats | None:
        """Interpolate the height of `track`, or return None if it has none."""
        z_m = self.get_column(track, "z_m")
        known = np.isfinite(z_m)
        return np.interp(time_s, self.get_column(track, "time_s")[known], z_m[known]) if known.any() else None

    def _require_consistent_fixes(self, track: str, distance_m: Floats, track_m: Points, first_rows: Ints) -> None:
        """Reject simultaneous fixes that differ by more than the track's jitter and a small fraction of its extent."""
        second_differences_m = np.abs(np.diff(track_m, 2))
        limit_m = max(
            POSITION_TOLERANCE_FRACTION * compute_extent_m(track_m),
            3 * np.median(second_differences_m) if len(second_differences_m) > 5 else 0,
        )
        if (distance_m > limit_m).any():
            row, rows = int((distance_m > limit_m).argmax()), self.frame.iloc[self.slices[track]]
            first, second = (
                SourceLocation(Path(rows.file.iloc[i]), int(rows.line.iloc[i])) for i in (first_rows[row], row)
            )
            message = f"{quote_text(track)} is {distance_m[row]:,.4g} m from its fix for the same time at {first}"
            raise build_refusal(
                "conflicting-fixes", message, "Give each ship its own name, and each time its seconds.", second
            )
