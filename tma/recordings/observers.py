"""Separation of observers in a recording that interleaves their rows without naming them."""

from dataclasses import replace

import numpy as np

from tma.arrays import Ints, Points
from tma.recordings.measurements import get_sensor_positions_m, get_usable_measurements
from tma.recordings.recording import Recording

MAX_OBSERVERS, MIN_INTERLEAVED_ROWS = 12, 6
# A row revisits an earlier position if their distance is under this fraction of its distance from the previous row.
REVISIT_DISTANCE_FRACTION = 0.2


def separate_observers(recording: Recording) -> Recording:
    """Assign a sensor name to each observer, if the rows alternate between unnamed observers.

    Noise is estimated from the differences between a sensor's successive bearings, which interleaving would inflate.
    """
    if len(recording.sensor_names) > 1 or np.size(recording.own_x_m) < MIN_INTERLEAVED_ROWS:
        return recording
    measurements = get_usable_measurements(recording)[0]
    observer_indices = _assign_observers(get_sensor_positions_m(measurements))
    if observer_indices is None:
        return recording
    # Names are keyed by position, so that a duplicate measurement gets the same name as its original.
    names = {
        (x_m, y_m): f"observer {n + 1}"
        for x_m, y_m, n in zip(measurements.sensor_x_m, measurements.sensor_y_m, observer_indices, strict=True)
    }
    has_sensor_positions = recording.sensor_x_m is not None
    columns = (
        (recording.sensor_x_m, recording.sensor_y_m) if has_sensor_positions else (recording.own_x_m, recording.own_y_m)
    )
    sensor = [names.get((x_m, y_m), "observer 1") for x_m, y_m in np.array(columns, float).T]
    note = (
        f"The cuts come from {observer_indices.max() + 1} observers in turn. "
        "Each range is from the one that took that cut."
    )
    return replace(recording, sensor=sensor, notes=(*recording.notes, note))


def _assign_observers(position_m: Points) -> Ints | None:
    """Return each row's observer index, or None if the rows appear to come from one observer.

    Interleaved positions repeatedly revisit those of earlier rows, and the positions of a single ship do not.
    """
    step_m, revisit_distance_m = np.abs(np.diff(position_m)), np.full(len(position_m) - 1, np.inf)
    for lag in range(2, min(MAX_OBSERVERS + 1, len(position_m))):
        revisit_distance_m[lag - 1 :] = np.minimum(
            revisit_distance_m[lag - 1 :], np.abs(position_m[lag:] - position_m[:-lag])
        )
    is_revisit = revisit_distance_m < REVISIT_DISTANCE_FRACTION * step_m
    if not is_revisit.sum() > max(0.4 * len(position_m), 3):
        return None
    threshold_m = 2 * REVISIT_DISTANCE_FRACTION * np.quantile(step_m[is_revisit], 0.1)
    latest_m = [position_m[0]]
    observer_indices = []
    for current_m in position_m.tolist():
        distance_m, index = min((abs(current_m - previous_m), index) for index, previous_m in enumerate(latest_m))
        index = index if distance_m < threshold_m else len(latest_m)
        if index == MAX_OBSERVERS:  # This many clusters are more likely to be one observer's position jitter.
            return None
        latest_m[index : index + 1] = [current_m]
        observer_indices.append(index)
    return np.array(observer_indices)
