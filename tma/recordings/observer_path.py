"""An observer's positions during one contact, which are either a track or separate stations."""

from typing import NamedTuple

import numpy as np

from tma.arrays import Floats, Ints, Points
from tma.recordings.measurements import RecordedMeasurements
from tma.recordings.navigation.fixes import GAP_LIMITS_S
from tma.recordings.recording import Recording

MAX_PATH_ROWS = 1000
MIN_TURNING_TRACK_ROWS = 8  # Fewer positions are a track only if they lie along a straight line.
MIN_STRAIGHT_COSINE = 0.95


class ObserverPath(NamedTuple):
    """Positions in order of time. Unless `is_track`, the observer's route between them is unknown."""

    time_s: Floats
    position_m: Points
    is_track: bool


def build_ownship_path(recording: Recording, measurements: RecordedMeasurements) -> ObserverPath:
    """Return the path of the observer that range is measured from. Its fixes cover the gaps between measurements."""
    time_s, position_m = measurements.time_s, measurements.own_y_m + 1j * measurements.own_x_m
    metadata = recording.metadata
    if mount := next((mount for mount in metadata.mounts.values() if mount.host == metadata.observer), None):
        rows = slice(mount.fixes.time_s.searchsorted(time_s[0], "right"), mount.fixes.time_s.searchsorted(time_s[-1]))
        if rows.stop > rows.start:
            position_m = np.concatenate([position_m, mount.fixes.position_m[rows]])
            time_s, first_rows = np.unique(np.concatenate([time_s, mount.fixes.time_s[rows]]), return_index=True)
            position_m = position_m[first_rows]
    return build_path(time_s, position_m)


def build_path(time_s: Floats, position_m: Points) -> ObserverPath:
    rows = decimate_rows(np.arange(len(time_s)), MAX_PATH_ROWS)
    return ObserverPath(time_s[rows], position_m[rows], _is_track(time_s[rows], position_m[rows]))


def decimate_rows(rows: Ints, max_rows: int) -> Ints:
    """Return at most `max_rows` evenly spaced `rows`, including the first and the last."""
    return rows if len(rows) <= max_rows else rows[np.linspace(0, len(rows) - 1, max_rows).round().astype(int)]


def _is_track(time_s: Floats, position_m: Points) -> bool:
    """Return whether each step tends to continue the previous one, which steps between stations do not."""
    steps_m = position_m[1:] - position_m[:-1]
    if time_s[0] == time_s[-1] or not len(steps_m := steps_m[steps_m != 0]):
        return False
    turns_m2 = steps_m[1:] * steps_m[:-1].conj()
    if len(steps_m) + 1 >= MIN_TURNING_TRACK_ROWS:
        return bool(turns_m2.real.sum() > 0)
    is_straight = (turns_m2.real > MIN_STRAIGHT_COSINE * np.abs(turns_m2)).all()
    return bool(is_straight and (time_s[1:] - time_s[:-1]).max() <= GAP_LIMITS_S[1])
