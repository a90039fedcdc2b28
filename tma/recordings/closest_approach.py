"""The closest approach between the observer and the target, and a stationary source's distance from the trackline.

The intervals come from the minimum along each posterior track. In a gap in the bearings, ownship follows its fixes
and the target is interpolated.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from tma.arrays import Flags, Floats, Points
from tma.recordings.observer_path import ObserverPath, build_ownship_path
from tma.recordings.projection import compute_grid_convergence_deg
from tma.recordings.timestamps import format_time

if TYPE_CHECKING:
    from tma.recordings.solution import Solution

# The columns of a matrix of tracks, which has one row per time.
ESTIMATE, TRUTH, DRAWS = 0, 1, slice(2, None)
TAIL_PROBABILITY = 0.05
MIN_TRACK_FRACTION = (
    0.1  # An observer that moves less than this fraction of the range, such as a buoy, has no trackline.
)
END_CHORD_FRACTION = 0.25  # The trackline is extended in the direction made good over this fraction of its rows.


@dataclass(frozen=True)
class ClosestApproach:
    """The minimum horizontal range from the observer during the recording, with 90% intervals.

    Attributes:
        range_m, range_interval_m: The range and its interval.
        bearing_deg: The true bearing at that time.
        time, time_interval: The time and its interval, as text. Two passes at about the same range give an interval
            that spans both.
        time_s, time_interval_s: The same in seconds.
        limit: "start" or "end" if the minimum is at that end of the track. The range is then only an upper bound on the
            true closest approach, which is outside the recording.
        true_range_m: The same minimum for the truth track, if that covers the recording.
        perpendicular_distance_m, perpendicular_interval_m, perpendicular_side: A stationary source's distance from the
            observer's track, which is extended in a straight line if `limit` is set. They are None for a moving target.
    """

    range_m: float
    range_interval_m: tuple[float, float]
    bearing_deg: float
    time: str
    time_interval: tuple[str, str]
    time_s: float
    time_interval_s: tuple[float, float]
    limit: Literal["start", "end"] | None
    true_range_m: float | None
    perpendicular_distance_m: float | None = None
    perpendicular_interval_m: tuple[float, float] | None = None
    perpendicular_side: Literal["port", "starboard"] | None = None


def compute_closest_approach(solution: "Solution") -> ClosestApproach | None:
    """Minimise the range along the estimated track, and along each posterior draw for the intervals."""
    if not solution.observable:
        return None
    path = build_ownship_path(solution.recording, solution.measurements)
    time_s, offsets_m = (_build_source_offsets if solution.is_stationary else _build_track_offsets)(solution, path)
    if len(time_s) < 2:
        return None
    nearest_m, nearest_rows = _find_nearest_offsets(offsets_m)
    range_m = np.abs(nearest_m)
    is_at_start, is_at_end = np.abs(offsets_m[[0, -1]]) <= range_m * (1 + 1e-9)
    times_s = np.interp(nearest_rows, np.arange(len(time_s)), time_s)
    times_s = np.where(is_at_start | is_at_end, times_s, times_s.round(0 if time_s[-1] - time_s[0] > 100 else 2))
    nearest_s, time_interval_s = float(times_s[ESTIMATE]), _compute_interval(times_s)

    perpendicular: dict[str, Any] = {}
    if solution.is_stationary:
        signed_m = _compute_cross_track_distances(path.position_m, nearest_m, nearest_rows, is_at_start, is_at_end)
        perpendicular = {
            "perpendicular_distance_m": abs(float(signed_m[ESTIMATE])),
            "perpendicular_interval_m": _compute_interval(np.abs(signed_m)),
            "perpendicular_side": "starboard" if signed_m[ESTIMATE] > 0 else "port",
        }
    bearing_deg, dated = float(np.angle(nearest_m[ESTIMATE], deg=True)), solution.recording.dated
    if plane := solution.recording.plane:
        own_m = np.interp(times_s[:1], path.time_s, path.position_m)
        bearing_deg -= compute_grid_convergence_deg(plane, own_m.imag, own_m.real).item()
    is_calibrated = solution.is_smoothed and (is_at_end[ESTIMATE] or not solution.is_stationary)
    scales = _compute_interval_scales(solution, path, nearest_s) if is_calibrated else (1.0, 1.0)
    return ClosestApproach(
        range_m=float(range_m[ESTIMATE]),
        range_interval_m=_compute_interval(range_m, scales),
        bearing_deg=bearing_deg % 360,
        time=format_time(nearest_s, dated),
        time_interval=(format_time(time_interval_s[0], dated), format_time(time_interval_s[1], dated)),
        time_s=nearest_s,
        time_interval_s=time_interval_s,
        limit="end" if is_at_end[ESTIMATE] else "start" if is_at_start[ESTIMATE] else None,
        true_range_m=None if np.isnan(range_m[TRUTH]) else float(range_m[TRUTH]),
        **perpendicular,
    )


def locate_closest_approach(solution: "Solution", approach: ClosestApproach) -> Points:
    """Return the observer's position and the target's at `approach`."""
    path = build_ownship_path(solution.recording, solution.measurements)
    own_m = np.interp([approach.time_s], path.time_s, path.position_m)
    grid_deg = approach.bearing_deg + compute_grid_convergence_deg(solution.recording.plane, own_m.imag, own_m.real)
    return np.append(own_m, own_m + approach.range_m * np.exp(1j * np.radians(grid_deg)))


def _build_source_offsets(solution: "Solution", path: ObserverPath) -> tuple[Floats, Points]:
    """Return the times, and a stationary source's offsets from the observer, or nothing if that has no trackline."""
    track, truth, row = solution.track, solution.recording.truth, solution.measurements.row[-1]
    if not path.is_track or np.abs(path.position_m - path.position_m[0]).max() < MIN_TRACK_FRACTION * track.range_m[-1]:
        return np.zeros(0), np.zeros(0, complex)
    known_m = [complex(track.y_m[-1], track.x_m[-1]), complex(truth.y_m[row], truth.x_m[row]) if truth else np.nan]
    return path.time_s, np.concatenate([known_m, solution.position_draws_m[-1]]) - path.position_m[:, None]


def _build_track_offsets(solution: "Solution", path: ObserverPath) -> tuple[Floats, Points]:
    """Return the times of the track and of the path, and a moving target's offsets from the observer at each."""
    track, measurements = solution.track, solution.measurements
    has_range = np.isfinite(track.range_m + solution.position_draws_m[:, 0])
    track_s, draws_m = track.time_s[has_range], solution.position_draws_m[has_range]
    if len(track_s) < 2:
        return np.zeros(0), np.zeros(0, complex)
    estimate_m, truth_m = (track.y_m + 1j * track.x_m)[has_range], np.full(len(track_s), np.nan, complex)
    if not solution.is_smoothed:  # The minimum of a filtered track would be its worst early estimate.
        estimate_m = np.median(draws_m.real, axis=1) + 1j * np.median(draws_m.imag, axis=1)
    if truth := solution.recording.truth:
        truth_m = np.interp(track_s, measurements.time_s, (truth.y_m + 1j * truth.x_m)[measurements.row])
    tracks_m = np.column_stack([estimate_m, truth_m, draws_m])

    time_s = np.union1d(track_s, path.time_s.clip(track_s[0], track_s[-1]))
    fractional_rows = np.interp(time_s, track_s, np.arange(len(track_s)))
    rows = fractional_rows.astype(int).clip(max=len(track_s) - 2)
    positions_m = tracks_m[rows] + np.diff(tracks_m, axis=0)[rows] * (fractional_rows - rows)[:, None]
    return time_s, positions_m - np.interp(time_s, path.time_s, path.position_m)[:, None]


def _find_nearest_offsets(offsets_m: Points) -> tuple[Points, Floats]:
    """Return each column's shortest offset, with straight lines between rows, and its fractional row index."""
    starts_m, steps_m = offsets_m[:-1], offsets_m[1:] - offsets_m[:-1]
    conjugates_m = steps_m.conj()
    fractions = (-(starts_m * conjugates_m).real / ((steps_m * conjugates_m).real + 1e-30)).clip(0, 1)
    candidates_m = starts_m + fractions * steps_m
    rows, columns = np.abs(candidates_m).argmin(axis=0), np.arange(offsets_m.shape[1])
    return candidates_m[rows, columns], rows + fractions[rows, columns]


def _compute_cross_track_distances(
    own_m: Points, nearest_m: Points, nearest_rows: Floats, is_at_start: Flags, is_at_end: Flags
) -> Floats:
    """Return each source position's distance from the trackline, positive to starboard."""
    is_distinct = np.concatenate([[True], own_m[1:] != own_m[:-1]])
    vertices_m = own_m[is_distinct]
    span = max(1, int(END_CHORD_FRACTION * len(vertices_m)))
    segment = min(int(is_distinct[: int(nearest_rows[ESTIMATE]) + 1].sum()), len(vertices_m) - 1)
    chords_m = vertices_m[[span, -1, segment]] - vertices_m[[0, -1 - span, segment - 1]]
    start_m, end_m, abeam_m = (nearest_m * np.exp(-1j * np.angle(chords_m))[:, None]).imag
    return np.where(is_at_end, end_m, np.where(is_at_start, start_m, np.copysign(np.abs(nearest_m), abeam_m)))


def _compute_interval_scales(solution: "Solution", path: ObserverPath, time_s: float) -> tuple[float, float]:
    """Return the factors that take the draws' range interval near `time_s` to the track's own.

    They remove most of the sampling error of few draws, and include any widening by the diagnostics.
    """
    track = solution.track
    row = np.nanargmin(np.abs(track.time_s - time_s) + 0 * track.range_m)
    range_m = np.abs(solution.position_draws_m[row] - np.interp(track.time_s[row], path.time_s, path.position_m))
    low, high = np.nan_to_num(track.range_interval_m[row] / _compute_tail_quantiles(range_m), nan=1.0).tolist()
    return low, high


def _compute_interval(values: Floats, scales: tuple[float, float] = (1.0, 1.0)) -> tuple[float, float]:
    """Return the 90% interval of the draws in `values`, multiplied by `scales` and extended to hold the estimate."""
    (low, high), estimate = _compute_tail_quantiles(values[DRAWS]), float(values[ESTIMATE])
    return min(low * scales[0], estimate), max(high * scales[1], estimate)


def _compute_tail_quantiles(values: Floats) -> tuple[float, float]:
    """Return the order statistics that hold 90%. `np.quantile` would dominate the time for a stationary fix."""
    ordered, index = np.sort(values), max(int(TAIL_PROBABILITY * (len(values) + 1)) - 1, 0)
    return float(ordered[index]), float(ordered[-1 - index])
