"""The tracks and the stations of every contact's observers."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tma.arrays import Floats, Points
from tma.recordings.measurements import get_sensor_positions_m
from tma.recordings.observer_path import ObserverPath, build_ownship_path, build_path, decimate_rows
from tma.recordings.scene.chart_frame import ChartFrame
from tma.recordings.scene.series import find_gaps
from tma.recordings.solution import Solution

MAX_TRACK_ROWS = 2000


class ObserverView(NamedTuple):
    """A track of chart points, with NaN in its gaps, or else stations, whose `time_s` is empty."""

    name: str
    time_s: Floats
    points: Points


def list_observer_paths(solution: Solution) -> Iterator[tuple[str, ObserverPath]]:
    """Yield ownship's name and path, and those of each sensor that is elsewhere."""
    recording, measurements = solution.recording, solution.measurements
    yield solution.observer or "ownship", build_ownship_path(recording, measurements)
    sensor_m = get_sensor_positions_m(measurements)
    for sensor in np.unique(measurements.sensor[sensor_m != measurements.own_y_m + 1j * measurements.own_x_m]):
        name, rows = recording.sensor_names[sensor], measurements.sensor == sensor
        if (mount := recording.metadata.mounts.get(name)) and mount.host != solution.observer:
            name = name if mount.array_offset_m else mount.host
        yield name or "sensor", build_path(measurements.time_s[rows], sensor_m[rows])


def build_observer_views(solutions: Sequence[Solution], frame: ChartFrame) -> list[ObserverView]:
    """Merge the paths that each observer has during the contacts."""
    paths: dict[tuple[str, bool], list[tuple[Floats, Points]]] = {}
    for solution in solutions:
        for name, path in list_observer_paths(solution):
            # A moving target's ranges are interpolated along the observer's path, however few its positions.
            is_moving = not solution.is_stationary and path.time_s[-1] > path.time_s[0]
            is_track = path.is_track or (is_moving and (path.position_m != path.position_m[0]).any())
            points = frame.convert_positions(solution.recording.plane, path.position_m)
            paths.setdefault((name, bool(is_track)), []).append((path.time_s, points))
    views = []
    for (name, is_track), parts in paths.items():
        time_s, points = map(np.concatenate, zip(*parts, strict=True))
        views.append(
            _merge_track(name, time_s, points)
            if is_track
            else ObserverView(name, time_s[:0], np.unique(points.round(8)))
        )
    return views


def _merge_track(name: str, time_s: Floats, points: Points) -> ObserverView:
    time_s, rows = np.unique(time_s, return_index=True)
    retained = decimate_rows(np.arange(len(rows)), MAX_TRACK_ROWS)
    time_s, points = time_s[retained], points[rows[retained]]
    gap_s = find_gaps(time_s).mean(axis=1)
    indices = time_s.searchsorted(gap_s)
    return ObserverView(name, np.insert(time_s, indices, gap_s), np.insert(points, indices, complex(np.nan, np.nan)))
