"""Selecting a contact's truth among the tracks of the files, and interpolating it."""

import re
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tma.arrays import Floats, Points, wrap_angle
from tma.recordings.formats.files import MergedLogs
from tma.recordings.formats.tables.headings import normalise_name
from tma.recordings.navigation.fixes import Fixes, compute_extent_m
from tma.recordings.projection import MapProjection
from tma.recordings.read_options import ReadOptions
from tma.recordings.selection import list_names, make_ambiguity_error, match_tracks, select_track
from tma.recordings.tracks import POSITION_TOLERANCE_FRACTION, TrackTable
from tma.tracking.truth import Truth, Truth3D

NO_TRUTH = "none"
VELOCITY_HALF_WINDOW_S = 10.0
MAX_CANDIDATES = 1000
# A track that nothing marks as a target's is the truth only if the median bearing points within this angle of it.
MAX_POINTING_ERROR_DEG = 20.0
_TARGET_NAME = re.compile(r"(?<![a-z])(target|tgt|truth|red|subject)(?![a-z])")


class ContactRows(NamedTuple):
    """A contact's usable measurements in `projection`. `bearings_deg` has the bearings and the mirror bearings."""

    label: str
    hosts: list[str]
    projection: MapProjection | None
    time_s: Floats
    platform_m: Points
    bearings_deg: Floats


class TruthCatalogue:
    """The tracks that may be a truth. If `only_by_label`, a contact's label or `--truth` must name its track."""

    def __init__(self, logs: MergedLogs, table: TrackTable, options: ReadOptions, only_by_label: bool) -> None:
        self.logs, self.table, self.options, self.only_by_label = logs, table, options, only_by_label
        self.tracks_by_words: dict[tuple[str, ...], list[str]] = {}
        for name in sorted(table.slices):
            self.tracks_by_words.setdefault(tuple(normalise_name(name).split()), []).append(name)
        self.word_counts = sorted(set(map(len, self.tracks_by_words)))

    def choose_track(self, contact: ContactRows) -> tuple[str | None, list[str]]:
        """Return the name of the truth track, or None, and the tracks that were rejected as no more than a guess."""
        if (requested := self.options.truth) is not None:
            if normalise_name(requested) == NO_TRUTH:
                return None, []
            if len(names := [name for name in self._requested_tracks if name not in contact.hosts]) == 1:
                return names[0], []
            return select_track("truth", self.logs.fixes[~self.logs.fixes.track.isin(contact.hosts)], requested), []
        label_matches = self._match_label(contact)
        names = label_matches or ([] if self.only_by_label else sorted(self.table.slices.keys() - contact.hosts))
        names = [name for name in names[:MAX_CANDIDATES] if not self._is_observer_track(name, contact)]
        if len(names) > 1 and not self.only_by_label:
            hosts = set(list_names(self.logs.measurements.track))
            if len(names := [name for name in names if name not in hosts] or names) > 1:
                raise make_ambiguity_error("truth", names, f", or do without: --truth {NO_TRUTH}")
        if len(names) != 1:
            return None, []
        return (names[0], []) if label_matches or self._is_target_track(names[0], contact) else (None, names)

    def interpolate_truth(self, name: str, time_s: Floats, projection: MapProjection | None) -> Truth:
        """Interpolate a track. Velocity is differenced over ±VELOCITY_HALF_WINDOW_S, to suppress rounding noise."""
        (first_s, last_s), z_m = self.table.get_column(name, "time_s")[[0, -1]], self.table.get_column(name, "z_m")
        is_level = np.isnan(z_m).all() or (z_m == z_m[0]).all()
        spans_gaps = self.options.clean and self.options.max_gap_s is None
        if name in self.table.constant_tracks and (np.isnan(first_s) or (is_level and spans_gaps)):
            is_outside = (time_s < first_s) | (time_s > last_s)  # A position with no time holds at all times.
            position_m = np.where(is_outside, complex(np.nan, np.nan), self.table.project_track(name, projection)[0])
            return build_stationary_truth(position_m, np.where(is_outside, np.nan, z_m[0]))
        target = self.table.build_fixes(name, projection)
        position_m = target.interpolate_position(time_s, self.options.get_max_gap_s(target))
        start_s = np.minimum(np.maximum(time_s - VELOCITY_HALF_WINDOW_S, target.time_s[0]), target.time_s[-1])
        end_s = np.minimum(np.maximum(time_s + VELOCITY_HALF_WINDOW_S, target.time_s[0]), target.time_s[-1])
        displacement_m = target.interpolate_clamped(end_s) - target.interpolate_clamped(start_s)
        duration_s = np.maximum(end_s - start_s, 1e-9)
        columns = position_m.imag, position_m.real, displacement_m.imag / duration_s, displacement_m.real / duration_s
        if (heights_m := self.table.interpolate_height_m(name, np.array([time_s, start_s, end_s]))) is None:
            return Truth(*columns)
        z_m, start_z_m, end_z_m = np.where(np.isnan(position_m), np.nan, heights_m)
        return Truth3D(*columns, z_m, (end_z_m - start_z_m) / duration_s)

    @cached_property
    def _requested_tracks(self) -> list[str]:
        return match_tracks(self.logs.fixes, self.options.truth or "")

    @cached_property
    def _fixed_observers(self) -> set[tuple[str, str]]:
        """The (host, label) pairs whose host is a buoy, or has a position in each of its measurements' rows."""
        rows = self.logs.measurements
        rows = rows.loc[rows.is_fix | rows.track.isin(self.table.constant_tracks), ["track", "label"]].drop_duplicates()
        return set(zip(rows.track.tolist(), rows.label.tolist(), strict=True))

    def _match_label(self, contact: ContactRows) -> list[str]:
        """Return the tracks, other than the hosts, whose name is the label or, if none is, some of its words."""
        words = tuple(normalise_name(contact.label).split())
        if exact := self._get_other_tracks([words], contact):
            return exact
        parts = {words[i : i + count] for count in self.word_counts if count for i in range(len(words) - count + 1)}
        return self._get_other_tracks(parts, contact)

    def _get_other_tracks(self, keys: Iterable[tuple[str, ...]], contact: ContactRows) -> list[str]:
        return sorted(name for key in keys for name in self.tracks_by_words.get(key, ()) if name not in contact.hosts)

    def _is_observer_track(self, name: str, contact: ContactRows) -> bool:
        """Return whether track `name` is that of another sensor on the contact, or a second log of its hosts."""
        if name in self.logs.truth_tracks:
            return False
        if (name, contact.label) in self._fixed_observers:
            return True
        offset_m = self._compute_offsets_m(name, contact)
        distance_m = np.abs(offset_m[np.isfinite(offset_m)])
        tolerance_m = POSITION_TOLERANCE_FRACTION * compute_extent_m(contact.platform_m)
        return bool(len(distance_m) and np.median(distance_m) <= tolerance_m)

    def _is_target_track(self, name: str, contact: ContactRows) -> bool:
        """Return whether the file or the name marks track `name` as a target's, or the bearings point at it."""
        if name in self.logs.truth_tracks or _TARGET_NAME.search(normalise_name(name)):
            return True
        direction_deg = np.angle(self._compute_offsets_m(name, contact), deg=True)
        error_deg = np.fmin(*np.abs(wrap_angle(contact.bearings_deg - direction_deg, 360)))
        return bool((error_deg < MAX_POINTING_ERROR_DEG).sum() > 0.5 * np.isfinite(error_deg).sum())

    def _compute_offsets_m(self, name: str, contact: ContactRows) -> Points:
        """Return the position of track `name` from the platform at each measurement, or NaN outside its time span."""
        position_m = self.table.project_track(name, contact.projection)
        track = Fixes.from_positions(self.table.get_column(name, "time_s"), position_m)
        return track.interpolate_position(contact.time_s, np.inf) - contact.platform_m


def build_stationary_truth(position_m: Points, z_m: Floats) -> Truth:
    zeros = np.zeros(len(position_m))
    columns = position_m.imag, position_m.real, zeros, zeros
    return Truth3D(*columns, z_m, zeros) if np.isfinite(z_m).any() else Truth(*columns)
