"""Building each contact's `Recording` from measurements that are georeferenced together."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from tma.arrays import Flags, Floats, Ints, Points
from tma.errors import Refusal, build_refusal
from tma.recordings.conventions import NO_HEADING, compute_true_bearings
from tma.recordings.formats.files import MergedLogs
from tma.recordings.formats.parsed_file import OPTIONAL_COLUMNS, format_list, quote_text
from tma.recordings.georeferencing import ARRAY_BENT, georeference_measurements
from tma.recordings.measurement_types import remove_constant_values
from tma.recordings.navigation.fixes import Fixes
from tma.recordings.projection import MapProjection, compute_grid_convergence_deg, reproject_positions
from tma.recordings.read_options import ReadOptions
from tma.recordings.recording import (
    NO_BEARING,
    OmittedMeasurements,
    Recording,
    RecordingMetadata,
    SensorMount,
    format_dropped_counts,
)
from tma.recordings.reference_observer import select_observer
from tma.recordings.selection import EXCLUDED
from tma.recordings.timestamps import DAY_S, format_time
from tma.recordings.tracks import choose_projection, project_positions
from tma.recordings.truth_tracks import ContactRows, TruthCatalogue, build_stationary_truth
from tma.tracking.truth import Truth

MAX_SENSORS = 200
# Each contact of a batch retains of a track its fraction of MAX_BATCH_FIXES, or FIXES_PER_ROW per measurement.
MAX_BATCH_FIXES, FIXES_PER_ROW = 50_000, 10
USED = 0  # The index in `ContactBatch.reasons` of a measurement that is not left out.


class ContactBatch:
    """The measurements of one or more contacts, whose `contact` column numbers them from 0.

    The constructor does the work that is vectorised over all rows. It georeferences them in one `projection`, and then
    converts each contact's to its own of `planes`. `build_recording` slices the results.
    """

    def __init__(
        self, logs: MergedLogs, measurements: pd.DataFrame, truths: TruthCatalogue, options: ReadOptions
    ) -> None:
        measurements = measurements.iloc[np.lexsort([measurements.time_s, measurements.contact])]
        measurements, self.constant_rows = remove_constant_values(measurements)
        self.logs, self.truths, self.options = logs, truths, options
        self.has_bearing = measurements.bearing_deg.notna().to_numpy()
        self.projection = choose_projection(logs, measurements[self.has_bearing])
        self.geometry = georeference_measurements(logs, truths.table, measurements, self.projection, options)
        self.bearings = compute_true_bearings(measurements, self.geometry, options, logs.has_magnetic_heading)
        self.time_s, self.labels = measurements.time_s.to_numpy(float), measurements.label.to_numpy(object)
        self.hosts = np.array([mount.host for mount in self.geometry.mounts], object)[self.geometry.mount_index]
        columns = {name: measurements[name].to_numpy(float) for name in OPTIONAL_COLUMNS}
        columns["sensor_z_m"] = self.geometry.z_m
        self.frequency_hz = columns.pop("frequency_hz")
        self.columns = {name: column for name, column in columns.items() if np.isfinite(column).any()}
        # With no times of day, a track cannot be interpolated, so the truth is that in each row.
        self.row_truth = measurements[["target_east", "target_north", "target_z_m"]].to_numpy(float)
        self.has_row_truth = np.isfinite(self.row_truth[:, 0]) & (
            options.truth is None and not (self.time_s % DAY_S).any()
        )
        unusable = {EXCLUDED: measurements.excluded.to_numpy(bool), **self.geometry.unusable}
        unusable[NO_HEADING] = self.has_bearing & np.isnan(self.bearings.bearings_deg[0])
        unusable = {NO_BEARING: ~self.has_bearing & np.any(list(unusable.values()), axis=0)} | unusable
        self.reasons = ["", *unusable]
        self.reason_index = np.select(list(unusable.values()), range(1, len(self.reasons)), USED)
        contact = measurements.contact.to_numpy()
        self.contact_count = int(contact[-1]) + 1
        self.offsets = np.searchsorted(contact, np.arange(self.contact_count + 1)).tolist()
        self.planes, self.platform_m, self.sensor_m, self.convergence_deg = self._recentre_positions(contact)

    def build_recording(self, contact: int, dropped_counts: Mapping[str, int], notes: tuple[str, ...]) -> Recording:
        """Return the recording of `contact`. `dropped_counts` and `notes` are those of the measurements' selection."""
        geometry, logs = self.geometry, self.logs
        all_rows = np.arange(self.offsets[contact], self.offsets[contact + 1])
        reason_index, bearing_rows = self.reason_index[all_rows], all_rows[self.has_bearing[all_rows]]
        counts = np.bincount(reason_index, minlength=len(self.reasons)).tolist()
        left_out = dict(dropped_counts)
        for reason, count in zip(self.reasons[1:], counts[1:], strict=True):
            left_out[reason] = left_out.get(reason, 0) + count
        observer = select_observer(
            self.hosts[bearing_rows], self.time_s[bearing_rows], self.platform_m[bearing_rows], self.options.ownship
        )
        rows = all_rows[reason_index == USED]
        mount_indices = sorted(set(geometry.mount_index[np.concatenate([bearing_rows, rows])].tolist()))
        tracks = {name: track for index in mount_indices for name, track in geometry.tracks.get(index, {}).items()}
        observer_fixes = tracks[observer].fixes if observer in tracks else None
        if not self.has_bearing[rows].any():
            raise self._make_no_measurements_error(bearing_rows, observer, observer_fixes, left_out)

        time_s, plane, convergence_deg = self.time_s[rows], self.planes[contact], self.convergence_deg[rows]
        platform_m, sensor_m = self.platform_m[rows], self.sensor_m[rows]
        own_m = self._locate_observer(all_rows, observer, observer_fixes, plane)[reason_index == USED]
        bearings_deg = self.bearings.bearings_deg[:, rows] + convergence_deg
        hosts = sorted({geometry.mounts[index].host for index in mount_indices})
        truth, truth_notes, ignored = self._build_truth(
            rows, ContactRows(self.labels[bearing_rows[0]], hosts, plane, time_s, platform_m, bearings_deg)
        )
        mounts = self._name_mounts(mount_indices, len(hosts) > 1, time_s, plane)
        sensor = np.array(list(mounts), object)[np.searchsorted(mount_indices, geometry.mount_index[rows])]
        outliers_m = [self._trim_fixes(track.dropped, time_s, plane).position_m for track in tracks.values()]
        track_notes = [f"The track {quote_text(name)} {note}." for name in tracks for note in tracks[name].notes]
        metadata = RecordingMetadata(
            self.options,
            observer,
            mounts,
            np.concatenate([np.zeros(0, complex), *outliers_m]),
            {
                reason: self._get_omitted(all_rows[reason_index == index])
                for index, reason in enumerate(self.reasons)
                if counts[index] and reason not in ("", NO_BEARING, NO_HEADING)
            },
            self._name_sensors(sensor, self.bearings.is_relative, rows),
            self._name_sensors(sensor, self.bearings.uses_course, rows),
            ignored=(
                *logs.ignored,
                *(text for text, flags in self.constant_rows.items() if flags[rows].any()),
                *ignored,
            ),
            north_sd_deg=logs.north_sd_deg,
        )
        return Recording(
            *(time_s if logs.timed else None, own_m.imag.copy(), own_m.real.copy(), bearings_deg[0], bearings_deg[1]),
            truth=truth,
            dated=logs.dated,
            plane=plane,
            left_out=left_out,
            notes=(*logs.notes, *notes, *track_notes, *truth_notes),
            files=logs.paths,
            sensor=sensor,
            sensor_x_m=sensor_m.imag.copy(),
            sensor_y_m=sensor_m.real.copy(),
            frequency_hz=self.frequency_hz[rows],
            heading_deg=self.bearings.heading_deg[rows] + convergence_deg,
            **{name: column[rows] for name, column in self.columns.items() if np.isfinite(column[rows]).any()},
            metadata=metadata,
        )

    def _recentre_positions(self, contact: Ints) -> tuple[list[MapProjection | None], Points, Points, Floats]:
        """Centre a projection on each contact's last position.

        Return those, and in them each row's platform position, sensor position and grid convergence.
        """
        platform_m, sensor_m, row_planes = self.geometry.platform_m, self.geometry.sensor_m, self.projection
        planes = [self.projection] * self.contact_count
        if self.projection and self.contact_count > 1:
            last_rows = np.maximum.reduceat(np.arange(len(contact)) * (self.reason_index == USED), self.offsets[:-1])
            origins_deg = np.array(
                self.projection.unproject(platform_m[last_rows].imag, platform_m[last_rows].real)[:2]
            )
            planes = [MapProjection(*origin_deg) for origin_deg in origins_deg.T.tolist()]
            row_planes = MapProjection._make(origins_deg[:, contact])  # Its methods broadcast over an origin per row.
            platform_m, sensor_m = (
                reproject_positions(position_m, self.projection, row_planes) for position_m in (platform_m, sensor_m)
            )
        return planes, platform_m, sensor_m, compute_grid_convergence_deg(row_planes, sensor_m.imag, sensor_m.real)

    def _locate_observer(self, rows: Ints, observer: str, fixes: Fixes | None, plane: MapProjection | None) -> Points:
        """Return the observer's position at each of `rows`, from its `fixes` or else from its own measurements.

        With no times, each row is its own observer.
        """
        time_s, platform_m, is_observer = self.time_s[rows], self.platform_m[rows], self.hosts[rows] == observer
        if is_observer.all() or not self.logs.timed:
            return platform_m
        if fixes and len(fixes.time_s):
            observer_m = reproject_positions(fixes.interpolate_clamped(time_s), self.projection, plane)
        else:
            is_known = is_observer & np.isfinite(platform_m)
            observer_m = Fixes.from_positions(time_s[is_known], platform_m[is_known]).interpolate_clamped(time_s)
        return np.where(is_observer, platform_m, observer_m)

    def _build_truth(self, rows: Ints, contact: ContactRows) -> tuple[Truth | None, list[str], list[str]]:
        """Return the truth, the notes about it, and the phrases for what was ignored."""
        if self.has_row_truth[rows].any():
            east, north, z_m = self.row_truth[rows].T
            return build_stationary_truth(project_positions(east, north, contact.projection), z_m), [], []
        name, rejected = self.truths.choose_track(contact)
        if name is None:
            reason = "at which the bearings do not point (--truth makes it the truth)"
            return None, [], [f"{format_list('track', rejected)}, {reason}"] if rejected else []
        truth = self.truths.interpolate_truth(name, contact.time_s, contact.projection)
        caveat = "" if np.isfinite(truth.x_m[self.has_bearing[rows]][-1]) else ", which does not cover the last cut"
        return truth, [f"The truth is the track {quote_text(name)}{caveat}."], []

    def _name_mounts(
        self, indices: list[int], has_multiple_hosts: bool, time_s: Floats, plane: MapProjection | None
    ) -> dict[str, SensorMount]:
        """Return a contact's mounts with their fixes in `plane`, keyed by a name that is unique among them."""
        if len(indices) > MAX_SENSORS:
            message = f"expected at most {MAX_SENSORS} sensors on one contact, found {len(indices):,}"
            raise build_refusal("too-large", message, "Choose some with --sensor or --ownship.")
        mounts = {}
        for mount in (self.geometry.mounts[index] for index in indices):
            name = (
                f"{mount.host} {mount.name}".strip() if has_multiple_hosts and mount.host != mount.name else mount.name
            )
            mounts[name] = mount._replace(fixes=self._trim_fixes(mount.fixes, time_s, plane))
        return mounts

    def _trim_fixes(self, fixes: Fixes, time_s: Floats, plane: MapProjection | None) -> Fixes:
        """Return `fixes` in `plane`. A track that is too long to copy for each contact is cut to around `time_s`."""
        if self.contact_count == 1 or not len(fixes.time_s):
            return fixes
        max_count = max(MAX_BATCH_FIXES // self.contact_count, FIXES_PER_ROW * len(time_s))
        if len(fixes.time_s) > max_count:
            first, last = np.searchsorted(fixes.time_s, time_s[[0, -1]]).tolist()
            margin = max((max_count - (last - first)) // 2, 1)
            first, last = max(first - margin, 0), min(last + margin, len(fixes.time_s) - 1)
            count = min(last - first + 1, max_count)
            fixes = fixes.select_rows(first + np.arange(count) * (last - first) // max(count - 1, 1))
        return fixes._replace(position_m=reproject_positions(fixes.position_m, self.projection, plane))

    def _get_omitted(self, rows: Ints) -> OmittedMeasurements:
        return OmittedMeasurements(self.time_s[rows], self.bearings.bearings_deg[0, rows])

    def _name_sensors(self, sensor: np.ndarray, flags: Flags, rows: Ints) -> frozenset[str]:
        return frozenset(sensor[flags[rows] & self.has_bearing[rows]].tolist())

    def _make_no_measurements_error(
        self, rows: Ints, observer: str, fixes: Fixes | None, dropped_counts: dict[str, int]
    ) -> Refusal:
        def format_span(time_s: Floats) -> str:
            return f"from {format_time(time_s[0], self.logs.dated)} to {format_time(time_s[-1], self.logs.dated)}"

        message = f"expected a bearing with a known ownship position, found none{format_dropped_counts(dropped_counts)}"
        if dropped_counts[EXCLUDED] or dropped_counts[ARRAY_BENT]:
            return build_refusal("no-cuts", message, "Check --exclude and --array-offset-m.")
        if fixes is None:
            return build_refusal(
                "no-cuts", message, "Give each bearing's row a position, and a relative one a heading."
            )
        track_span = format_span(fixes.time_s) if len(fixes.time_s) else "has no fixes"
        spans = f"The bearings run {format_span(self.time_s[rows])}, and {quote_text(observer)} {track_span}."
        fix = f"{spans} See --timezone, --clock-offset-s, --max-gap-s and --date-order."
        return build_refusal("no-cuts", message, fix)
