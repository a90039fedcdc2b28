"""Draws of the target's position that agree with a solution's intervals, whichever estimator gave them."""

import numpy as np

from tma.arrays import Floats, Points
from tma.recordings.estimation import TrackEstimate
from tma.recordings.measurements import RecordedMeasurements
from tma.recordings.position import Position, build_position
from tma.recordings.projection import MapProjection
from tma.recordings.solution import SolutionTrack
from tma.tracking import INTERVAL_INFLATION, compute_inflated_quantiles, draw_antithetic_scores
from tma.tracking.quantiles import Z_90


def draw_positions_m(estimate: TrackEstimate, track: SolutionTrack, measurements: RecordedMeasurements) -> Points:
    """Return [rows of `track`, draws]. `track` is that of `estimate`, with any widening of its range intervals.

    Where the estimator has no draws of its own, they are log-normal in range and Gaussian in bearing.
    """
    last_rows = np.searchsorted(measurements.time_s, track.time_s + 1e-6).clip(min=1) - 1
    own_m = measurements.own_y_m[last_rows] + 1j * measurements.own_x_m[last_rows]
    estimate_m = (track.y_m + 1j * track.x_m - own_m)[:, None]
    drawn_count = 0 if estimate.draws is None else len(estimate.draws.offset_m)
    offset_m = np.empty((len(own_m), draw_antithetic_scores().shape[1]), complex)
    if estimate.draws is not None:
        drawn_m = estimate.draws.offset_m
        offset_m[-drawn_count:] = drawn_m + (INTERVAL_INFLATION - 1) * (drawn_m - estimate_m[-drawn_count:])
        if (track.range_interval_m[-1] != estimate.track.range_interval_m[-1]).any():
            offset_m[-drawn_count:] = _stretch_ranges(offset_m[-drawn_count:], track, slice(-drawn_count, None))
    if drawn_count < len(own_m):
        rows = slice(len(own_m) - drawn_count)
        offset_m[rows] = estimate_m[rows] * _draw_relative_errors(estimate, track)[rows]
    return own_m[:, None] + offset_m


def _stretch_ranges(offset_m: Points, track: SolutionTrack, rows: slice) -> Points:
    """Scale the log ranges on each side of the estimate, so that their 90% interval is that of `track`."""
    log_ratios = np.log(np.abs(offset_m) / track.range_m[rows, None])
    bounds = compute_inflated_quantiles(log_ratios, 1.0)[:, ::2]
    factors = np.abs(np.log(track.range_interval_m[rows] / track.range_m[rows, None])) / (np.abs(bounds) + 1e-12)
    return offset_m * np.exp(log_ratios * (np.where(log_ratios < 0, factors[:, :1], factors[:, 1:]) - 1))


def _draw_relative_errors(estimate: TrackEstimate, track: SolutionTrack) -> Points:
    """Return factors of the estimated offset. An estimator that states no uncertainty gets the default model's."""
    default = estimate.fit.compute_quantiles(slice(-1, None))
    log_bounds = np.log(track.range_interval_m / track.range_m[:, None])
    log_bounds = np.where(np.isnan(log_bounds), np.log(default.range_m[:, ::2] / default.range_m[:, 1:2]), log_bounds)
    low_deg, high_deg = track.bearing_interval_deg.T
    arc_rad: Floats = np.radians(np.where(high_deg == 360, 360, (high_deg - low_deg) % 360))
    arc_rad = np.where(np.isnan(arc_rad), np.ptp(default.bearing_rad), arc_rad)
    radial, tangential = draw_antithetic_scores()[:2] / Z_90
    log_ratios = np.abs(radial) * np.where(radial < 0, log_bounds[:, :1], log_bounds[:, 1:])
    return np.exp(log_ratios + 1j * arc_rad[:, None] / 2 * tangential)


def locate_target(
    estimate: TrackEstimate, track: SolutionTrack, draws_m: Points, plane: MapProjection | None
) -> Position:
    """Return the position at the last row of `track`, of which `draws_m` are the draws."""
    heights_m = None if estimate.draws is None else estimate.draws.height_m
    height_m = None if heights_m is None else compute_inflated_quantiles(heights_m[-1:], INTERVAL_INFLATION)[0]
    return build_position(complex(track.y_m[-1], track.x_m[-1]), draws_m, plane, height_m)
