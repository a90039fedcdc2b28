"""Sampling of one window of a real ship's track: its start, its length, and its smoothed or replayed states."""

import math
from typing import NamedTuple

import numpy as np

from tma.arrays import Floats
from tma.jit.decorator import kernel
from tma.simulation.portable import sin_cos
from tma.simulation.streams import Stream, draw_index, draw_log_uniform, draw_uniform, draw_unit_uniform
from tma.studies.bearings.scenarios.routes import TrackStates
from tma.studies.bearings.scenarios.track_index import TrackIndex, WindowSampling
from tma.studies.bearings.scenarios.track_settings import ReplaySettings, TracksRanges
from tma.units import Span

ANY_DIRECTION = (0.0, math.tau)


class WindowLimits(NamedTuple):
    """The limits within which a problem's windows are drawn. `sampling` describes the shortest window."""

    sampling: WindowSampling
    max_samples: int
    is_replayed: bool
    speed_factor: Span
    pace_factor: Span

    @staticmethod
    def from_ranges(ranges: TracksRanges) -> "WindowLimits":
        max_samples = math.floor((ranges.longest_s or ranges.duration_s) / ranges.interval_s + 1e-9) + 1
        replay = ranges.replay or ReplaySettings(speed_factor=(1.0, 1.0), pace_factor=(1.0, 1.0))
        return WindowLimits(
            WindowSampling.from_track_file(ranges),
            max_samples,
            bool(ranges.replay),
            replay.speed_factor,
            replay.pace_factor,
        )


class TrackWindow(NamedTuple):
    first_report: int
    rotation_rad: float  # Clockwise.


@kernel
def draw_window(stream: Stream, track_index: TrackIndex, ship: int) -> TrackWindow:
    start, end = track_index.ship_offsets[ship], track_index.ship_offsets[ship + 1]
    return TrackWindow(
        track_index.window_starts[start + draw_index(stream, end - start)], draw_uniform(stream, ANY_DIRECTION)
    )


@kernel
def draw_sample_count(
    stream: Stream, track_index: TrackIndex, target: TrackWindow, ownship: TrackWindow, limits: WindowLimits
) -> int:
    """Draw a scenario's sample count. The shorter of the two tracks limits it, unless the tracks are replayed."""
    min_samples = limits.sampling.sample_count
    if limits.max_samples == min_samples:
        return min_samples
    sample_count = int(draw_log_uniform(stream, (float(min_samples), limits.max_samples + 1.0)))
    if limits.is_replayed:
        return sample_count
    return min(
        sample_count,
        _count_remaining_samples(track_index, target, limits.sampling),
        _count_remaining_samples(track_index, ownship, limits.sampling),
    )


@kernel
def _count_remaining_samples(track_index: TrackIndex, window: TrackWindow, sampling: WindowSampling) -> int:
    """Count the samples left in the track, excluding the margin that smoothing and differencing read."""
    return max(
        sampling.sample_count,
        int(track_index.remaining_s[window.first_report] / sampling.interval_s) - 2 * sampling.half_width - 2,
    )


@kernel
def fill_track(
    stream: Stream,
    track_index: TrackIndex,
    window: TrackWindow,
    limits: WindowLimits,
    start: complex,
    track: TrackStates,
) -> None:
    if not limits.is_replayed:
        _fill_window(track_index, window, limits.sampling, start, track)
        return
    speed_factor, pace = draw_log_uniform(stream, limits.speed_factor), draw_log_uniform(stream, limits.pace_factor)
    sample_count = min(int(pace * len(track.x_m)) + 2, _count_remaining_samples(track_index, window, limits.sampling))
    scratch = np.empty((4, sample_count))
    recorded = TrackStates(scratch[0], scratch[1], scratch[2], scratch[3])
    _fill_window(track_index, window, limits.sampling, 0j, recorded)
    start_sample, step_s = (sample_count - 1.0) * (draw_unit_uniform(stream) < 0.5), limits.sampling.interval_s
    _replay_axis(speed_factor * recorded.vx_mps, start_sample, pace, step_s, start.real, track.x_m, track.vx_mps)
    _replay_axis(speed_factor * recorded.vy_mps, start_sample, pace, step_s, start.imag, track.y_m, track.vy_mps)


@kernel
def _replay_axis(
    recorded_mps: Floats, start_sample: float, pace: float, step_s: float, start_m: float, x_m: Floats, v_mps: Floats
) -> None:
    """Resample one axis of `recorded_mps` into `v_mps`, and integrate it into `x_m`.

    Playback starts at `start_sample`, advances `pace` samples per step, and reverses at each end.
    """
    last_index = len(recorded_mps) - 1
    for row in range(len(x_m)):
        fractional_index = last_index - abs(last_index - (start_sample + pace * row) % (2 * last_index))
        lower = min(int(fractional_index), last_index - 1)
        v_mps[row] = recorded_mps[lower] + (fractional_index - lower) * (recorded_mps[lower + 1] - recorded_mps[lower])
        x_m[row] = x_m[row - 1] + step_s * (v_mps[row - 1] + v_mps[row]) / 2 if row else start_m


@kernel
def _fill_window(
    track_index: TrackIndex, window: TrackWindow, sampling: WindowSampling, start: complex, track: TrackStates
) -> None:
    """Fill `track` with the window, interpolated, smoothed, rotated and translated to `start` (x + i y)."""
    (first_report, rotation_rad), (_, interval_s, half_width), sample_count = window, sampling, len(track.x_m)
    x_m, y_m = np.empty(sample_count + 2 * half_width + 2), np.empty(sample_count + 2 * half_width + 2)
    start_s, next_report, previous_x_m, previous_y_m = track_index.time_s[first_report], first_report + 1, 0.0, 0.0
    for k in range(len(x_m)):
        while track_index.time_s[next_report] < start_s + k * interval_s:
            previous_x_m = previous_x_m + track_index.east_step_m[next_report]
            previous_y_m = previous_y_m + track_index.north_step_m[next_report]
            next_report += 1
        previous_s = track_index.time_s[next_report - 1]
        fraction = (start_s + k * interval_s - previous_s) / (track_index.time_s[next_report] - previous_s)
        x_m[k] = previous_x_m + fraction * track_index.east_step_m[next_report]
        y_m[k] = previous_y_m + fraction * track_index.north_step_m[next_report]
    x_m = _compute_moving_mean(x_m, 2 * half_width + 1)
    y_m = _compute_moving_mean(y_m, 2 * half_width + 1)
    sin, cos = sin_cos(rotation_rad)
    x_m, y_m = x_m * cos + y_m * sin, y_m * cos - x_m * sin
    for row in range(sample_count):
        track.x_m[row], track.y_m[row] = start.real + (x_m[row + 1] - x_m[1]), start.imag + (y_m[row + 1] - y_m[1])
        track.vx_mps[row] = (x_m[row + 2] - x_m[row]) / (2 * interval_s)
        track.vy_mps[row] = (y_m[row + 2] - y_m[row]) / (2 * interval_s)


@kernel
def _compute_moving_mean(values: Floats, width: int) -> Floats:
    sums = np.concatenate((np.zeros(1), np.cumsum(values)))
    return (sums[width:] - sums[:-width]) / width
