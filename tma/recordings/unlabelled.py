"""Splitting a recording of unlabelled bearings into one recording for each target."""

import math
from dataclasses import fields, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tma.arrays import Floats, Ints
from tma.errors import build_refusal
from tma.recordings.measurements import RecordedMeasurements, convert_to_observations, get_usable_measurements
from tma.recordings.recording import Recording
from tma.recordings.selection import ANOTHER_LABEL
from tma.tracking.association import CLUTTER, Association, SmoothingTracker

CLUTTER_LABEL = "clutter"
COLUMN_TYPES: tuple[object, ...] = (
    ArrayLike,
    ArrayLike | None,
)  # Of the fields of `Recording` that have a value per row.


class LabelledRecording(NamedTuple):
    """A recording, and the `association` of its usable `measurements`."""

    recording: Recording
    measurements: RecordedMeasurements
    dropped_counts: dict[str, int]
    association: Association

    @property
    def names(self) -> list[str]:
        return [f"T{track + 1}" for track in range(self.association.labels.max(initial=CLUTTER) + 1)]

    def select_contact(self, rows: Ints) -> Recording:
        """Return the recording of these rows of `measurements`. The others are counted as left out."""
        is_clutter = np.delete(self.association.labels == CLUTTER, rows)
        counts = {CLUTTER_LABEL: int(is_clutter.sum()), ANOTHER_LABEL: int((~is_clutter).sum())}
        left_out = self.dropped_counts | {key: self.dropped_counts.get(key, 0) + count for key, count in counts.items()}
        recording, source_rows = self.recording, self.measurements.row[rows]
        values = {
            field.name: getattr(recording, field.name) for field in fields(recording) if field.type in COLUMN_TYPES
        }
        columns: dict[str, Any] = {
            name: np.asarray(column)[source_rows] for name, column in values.items() if column is not None
        }
        truth = recording.truth and type(recording.truth)._make(np.asarray(c)[source_rows] for c in recording.truth)
        return replace(recording, truth=truth, left_out=left_out, **columns)


def label_recording(recording: Recording, bias_deg: Floats | float = 0.0) -> LabelledRecording:
    """Associate the bearings. `bias_deg` is known, as one value or one for each of `recording.sensor_names`."""
    measurements, dropped_counts = get_usable_measurements(recording)
    if np.isfinite(measurements.mirror_rad).any():
        message = "expected one bearing in each cut, found mirror bearings, which cannot be associated"
        raise build_refusal("unread-measurements", message, "Give a file with only the bearings of the true side.")
    if not np.ptp(measurements.time_s):
        message = "expected bearings at several times, from which to form tracks, found one time or none"
        raise build_refusal("bad-time", message, "Name the times with --column time=NAME.")
    bias_rad = np.radians(np.broadcast_to(bias_deg, len(recording.sensor_names)))[measurements.sensor]
    observations = convert_to_observations(
        measurements._replace(bearing_rad=measurements.bearing_rad - bias_rad), math.nan
    )
    return LabelledRecording(
        recording, measurements, dropped_counts, SmoothingTracker().associate_bearings(observations)
    )
