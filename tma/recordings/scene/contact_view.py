"""Everything that is drawn of one answer."""

from typing import NamedTuple

import numpy as np

from tma.arrays import Floats, Ints, Points
from tma.recordings.answers import Answer
from tma.recordings.closest_approach import locate_closest_approach
from tma.recordings.observer_path import decimate_rows
from tma.recordings.projection import WGS84, MapProjection
from tma.recordings.scene.chart_frame import ChartFrame
from tma.recordings.scene.series import CutSeries, TrackSeries, build_cut_series, build_track_series, find_gaps
from tma.recordings.solution import Solution
from tma.units import KM

NO_POINTS = np.zeros(0, complex)
LINE_OVERSHOOT = 1.08  # A bearing line's length, relative to the distance of the solution.
MAX_STRAIGHT_LINE_M, CURVED_LINE_POINTS = 50_000, 9  # A longer bearing line is visibly curved on the chart.


class ContactView(NamedTuple):
    """Positions are chart points. An array is empty, or NaN, where the solution has no such thing.

    `track` and `truth` have one point per row of `series`. `closest_approach` joins the observer to the target.
    """

    answer: Answer
    colour: str
    gaps_s: Floats
    cuts: CutSeries
    series: TrackSeries
    track: Points
    truth: Points
    position: Points
    region: Points
    leg_starts: Points
    closest_approach: Points

    @property
    def extent(self) -> Points:
        """The points that a chart should show. A filtered track's early outliers are not among them."""
        track = self.track[np.isfinite(self.track)]
        if len(track) and not self.answer.solution.is_smoothed:
            track = track[np.abs(track - track[-1]) <= 1.5 * np.quantile(np.abs(track - track[-1]), 0.8)]
        return np.concatenate([track, self.position, self.truth[np.isfinite(self.truth)]])


class BearingLines(NamedTuple):
    """Measured bearings, in order of time. `points` has one row of chart points per line, starting at the sensor."""

    time_s: Floats
    sensor: Ints
    points: Points


def build_contact_view(answer: Answer, colour: str, frame: ChartFrame, max_rows: int) -> ContactView:
    solution, recording, measurements = answer.solution, answer.solution.recording, answer.solution.measurements
    gaps_s = find_gaps(measurements.time_s)
    series, position, approach = (
        build_track_series(solution, gaps_s, max_rows),
        solution.position,
        solution.closest_approach,
    )
    truth_m = np.full(len(series.time_s), np.nan, complex)
    if truth := recording.truth:
        truth_m = np.interp(series.time_s, measurements.time_s, (truth.y_m + 1j * truth.x_m)[measurements.row])
    legs = solution.legs if solution.is_smoothed and not solution.is_stationary else []
    positions_m = (
        interpolate_track(solution, series.time_s),
        truth_m,
        interpolate_track(solution, solution.track.time_s[-1:]) if position else NO_POINTS,
        interpolate_track(solution, np.array([leg.start_s for leg in legs])),
        locate_closest_approach(solution, approach) if approach else NO_POINTS,
    )
    track, truth_track, last, leg_starts, closest = (frame.convert_positions(recording.plane, p) for p in positions_m)
    region = frame.convert_coordinates(position.region.boundary) if position else NO_POINTS
    cuts = build_cut_series(solution)
    return ContactView(answer, colour, gaps_s, cuts, series, track, truth_track, last, region, leg_starts, closest)


def interpolate_track(solution: Solution, time_s: Floats) -> Points:
    track, rows = solution.track, slice(-1 if solution.is_stationary else None, None)
    return np.interp(time_s, track.time_s[rows], (track.y_m + 1j * track.x_m)[rows]).astype(complex)


def build_bearing_lines(
    solution: Solution, frame: ChartFrame, max_count: int, *, outliers: bool = False
) -> BearingLines:
    """Return about `max_count` inliers or `outliers`, evenly from each sensor. Each ends just past the solution."""
    measurements, sensors = solution.measurements, np.unique(solution.measurements.sensor)
    rows = np.flatnonzero(solution.is_outlier == outliers)
    if len(rows) > max_count:
        per_sensor = max(2, max_count // len(sensors))
        rows = np.sort(
            np.concatenate([decimate_rows(rows[measurements.sensor[rows] == s], per_sensor) for s in sensors])
        )
    start_m = (measurements.sensor_y_m + 1j * measurements.sensor_x_m)[rows]
    length_m = LINE_OVERSHOOT * np.abs(interpolate_track(solution, measurements.time_s[rows]) - start_m)
    if np.isnan(length_m).any():
        length_m[np.isnan(length_m)] = _choose_default_length_m(solution)
    plane, direction_rad = solution.recording.plane, measurements.bearing_rad[rows]
    if plane and length_m.max(initial=0) > MAX_STRAIGHT_LINE_M:
        points = _trace_geodesics(frame, plane, start_m, direction_rad, length_m)
    else:
        ends_m = start_m + length_m * np.exp(1j * direction_rad)
        points = frame.convert_positions(plane, np.column_stack([start_m, ends_m]))
    return BearingLines(measurements.time_s[rows], measurements.sensor[rows], points)


def _trace_geodesics(
    frame: ChartFrame, plane: MapProjection, start_m: Points, direction_rad: Floats, length_m: Floats
) -> Points:
    longitude_deg, latitude_deg, north_deg = plane.unproject(start_m.imag, start_m.real)
    starts = np.repeat([longitude_deg, latitude_deg, np.degrees(direction_rad) - north_deg], CURVED_LINE_POINTS, axis=1)
    distances_m = np.outer(length_m, np.linspace(0, 1, CURVED_LINE_POINTS))
    coordinates = WGS84.fwd(starts[0], starts[1], starts[2], distances_m.ravel())[:2]
    return frame.convert_coordinates(np.column_stack(coordinates)).reshape(distances_m.shape)


def _choose_default_length_m(solution: Solution) -> float:
    """Return the length of a bearing line where there is no range."""
    measurements = solution.measurements
    baseline_m = float(np.hypot(np.ptp(measurements.sensor_x_m), np.ptp(measurements.sensor_y_m)))
    return LINE_OVERSHOOT * (solution.range_m or (solution.truth.range_m if solution.truth else 2 * baseline_m or KM))
