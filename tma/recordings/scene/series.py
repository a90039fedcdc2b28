"""One solution's bearings and estimates against time. Angles are unwrapped, so they are continuous at north."""

from typing import NamedTuple

import numpy as np

from tma.arrays import Flags, Floats, Ints, wrap_angle
from tma.recordings.observer_path import decimate_rows
from tma.recordings.projection import compute_grid_convergence_deg
from tma.recordings.solution import Solution
from tma.units import KNOT

# A gap is longer than both this multiple of the intervals' 90th percentile, and this fraction of the whole span.
GAP_INTERVALS, GAP_SPAN_FRACTION = 5, 0.01
MIN_UNWRAPPED_ROWS = 8


class CutSeries(NamedTuple):
    """One value per measurement, with true bearings. `sensor` indexes the recording's `sensor_names`."""

    time_s: Floats
    sensor: Ints
    bearing_deg: Floats
    residual_deg: Floats
    is_outlier: Flags


class EstimateSeries(NamedTuple):
    value: Floats
    low: Floats
    high: Floats
    truth: Floats


class TrackSeries(NamedTuple):
    """One value per row. Each gap in the measurements has a row at either end, and one or more that are `is_gap`."""

    time_s: Floats
    is_gap: Flags
    bearing_deg: Floats
    range_m: EstimateSeries
    course_deg: EstimateSeries
    speed_kt: EstimateSeries


def find_gaps(time_s: Floats) -> Floats:
    """Return the start and the end of each gap in sorted times, with shape [gaps, 2]."""
    steps_s = np.diff(time_s)
    if np.count_nonzero(steps_s) < 3:
        return np.zeros((0, 2))
    usual_step_s = np.quantile(steps_s[steps_s > 0], 0.9, method="lower")
    max_step_s = max(GAP_INTERVALS * usual_step_s, GAP_SPAN_FRACTION * (time_s[-1] - time_s[0]))
    rows = np.flatnonzero(steps_s > max_step_s)
    return np.column_stack([time_s[rows], time_s[rows + 1]])


def build_cut_series(solution: Solution) -> CutSeries:
    measurements, residual_deg = solution.measurements, solution.residuals_deg
    north_deg = compute_grid_convergence_deg(solution.recording.plane, measurements.sensor_x_m, measurements.sensor_y_m)
    bearing_deg = (np.degrees(measurements.bearing_rad) - north_deg) % 360
    for sensor in np.flatnonzero(np.bincount(measurements.sensor) >= MIN_UNWRAPPED_ROWS):
        rows = measurements.sensor == sensor
        fitted_deg = _unwrap_deg(bearing_deg[rows] - np.nan_to_num(residual_deg[rows]))
        bearing_deg[rows] = fitted_deg + np.nan_to_num(residual_deg[rows])
    return CutSeries(measurements.time_s, measurements.sensor, bearing_deg, residual_deg, solution.is_outlier)


def build_omitted_series(solution: Solution, cuts: CutSeries) -> dict[str, tuple[Floats, Floats]]:
    """Return the times and bearings of the measurements that were left out, by reason, unwrapped like `cuts`."""
    inliers, series = ~cuts.is_outlier | cuts.is_outlier.all(), {}
    for reason, (time_s, bearing_deg) in solution.recording.metadata.omitted.items():
        reference_deg = np.interp(time_s, cuts.time_s[inliers], cuts.bearing_deg[inliers])
        series[reason] = time_s, reference_deg + wrap_angle(bearing_deg - reference_deg, 360)
    return series


def build_track_series(solution: Solution, gaps_s: Floats, max_rows: int) -> TrackSeries:
    track, measurements = solution.track, solution.measurements
    time_s = track.time_s[decimate_rows(np.arange(len(track.time_s)), max_rows)]
    if solution.is_stationary:  # The track may have one row, but the range changes as the observer moves.
        time_s = measurements.time_s[decimate_rows(np.arange(len(measurements.row)), max_rows)]
    time_s = np.unique(np.concatenate([time_s, gaps_s.ravel(), gaps_s.mean(axis=1)]))
    is_gap = gaps_s[:, 0].searchsorted(time_s) > gaps_s[:, 1].searchsorted(time_s, "right")

    def resample(values: Floats, sample_s: Floats = track.time_s) -> Floats:
        return np.interp(time_s, sample_s, values, left=np.nan)

    true_range_m, true_course_deg, true_speed_kt = (
        resample(values, measurements.time_s) for values in _compute_true_states(solution)
    )
    if solution.is_stationary:
        own_m = np.interp(time_s, measurements.time_s, measurements.own_y_m + 1j * measurements.own_x_m)
        offsets_m = np.append(solution.position_draws_m[-1], complex(track.y_m[-1], track.x_m[-1])) - own_m[:, None]
        ranges_m, tail_index = np.sort(np.abs(offsets_m), axis=1), offsets_m.shape[1] // 20
        intervals_m = ranges_m[:, [tail_index, -1 - tail_index]]
        low_m, high_m = (intervals_m * track.range_interval_m[-1] / intervals_m[-1]).T  # The last is the solution's.
        range_m = EstimateSeries(np.abs(offsets_m[:, -1]), low_m, high_m, true_range_m)
        north_deg = compute_grid_convergence_deg(solution.recording.plane, own_m.imag, own_m.real)
        unknown = EstimateSeries(*np.full((4, len(time_s)), np.nan))
        bearing_deg = _unwrap_deg(np.angle(offsets_m[:, -1], deg=True) - north_deg)
        return TrackSeries(time_s, is_gap, bearing_deg, range_m, unknown, unknown)

    course_deg = _unwrap_deg(track.course_deg)
    courses_deg = list(map(resample, (course_deg, *_unwrap_interval(course_deg, track.course_interval_deg).T)))
    reference_deg = np.where(np.isnan(courses_deg[0]), true_course_deg, courses_deg[0])
    return TrackSeries(
        time_s,
        is_gap,
        resample(_unwrap_deg(track.bearing_deg)),
        EstimateSeries._make([*map(resample, (track.range_m, *track.range_interval_m.T)), true_range_m]),
        EstimateSeries._make([*courses_deg, reference_deg + wrap_angle(true_course_deg - reference_deg, 360)]),
        EstimateSeries._make([*map(resample, (track.speed_kt, *track.speed_interval_kt.T)), true_speed_kt]),
    )


def _compute_true_states(solution: Solution) -> tuple[Floats, Floats, Floats]:
    """Return the true range, unwrapped course and speed at each measurement, or NaN."""
    recording, measurements = solution.recording, solution.measurements
    if recording.truth is None:
        return (np.full(len(measurements.row), np.nan),) * 3
    x_m, y_m, vx_mps, vy_mps = (column[measurements.row] for column in recording.truth[:4])
    speed_kt = np.where(np.isnan(x_m), np.nan, np.hypot(vx_mps, vy_mps) / KNOT)
    course_deg = np.degrees(np.arctan2(vx_mps, vy_mps)) - compute_grid_convergence_deg(recording.plane, x_m, y_m)
    range_m = np.hypot(x_m - measurements.own_x_m, y_m - measurements.own_y_m)
    return range_m, _unwrap_deg(np.where(speed_kt > 0, course_deg, np.nan)), speed_kt


def _unwrap_deg(angle_deg: Floats) -> Floats:
    """Remove the discontinuities at north, and shift the middle angle into [0, 360). Tick labels wrap them again."""
    is_finite, unwrapped_deg = np.isfinite(angle_deg), angle_deg.copy()
    if is_finite.any():
        finite_deg = angle_deg[is_finite]
        finite_deg[1:] -= 360 * np.rint(np.diff(finite_deg) / 360).cumsum()
        unwrapped_deg[is_finite] = finite_deg - 360 * (finite_deg[len(finite_deg) // 2] // 360)
    return unwrapped_deg


def _unwrap_interval(angle_deg: Floats, arc_deg: Floats) -> Floats:
    offsets_deg = (np.stack([angle_deg - arc_deg[:, 0], arc_deg[:, 1] - angle_deg], axis=1) + 1e-6) % 360
    offsets_deg[arc_deg[:, 1] == 360] = 180
    return angle_deg[:, None] + offsets_deg * [-1, 1]
