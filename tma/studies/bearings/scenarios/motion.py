"""Optional motion for every kind of problem: sensor platforms, and the target's process noise."""

import math

import numpy as np

from tma.arrays import Floats, Ints
from tma.jit.decorator import kernel
from tma.simulation.portable import sin_cos
from tma.simulation.streams import draw_normals, draw_uniform, open_stream
from tma.studies.bearings.scenarios import stream_ids
from tma.studies.bearings.scenarios.heights import simulate_heights
from tma.studies.bearings.scenarios.route_sampling import RouteLimits, build_route_limits, draw_route
from tma.studies.bearings.scenarios.route_settings import RelativeRouteSettings
from tma.studies.bearings.scenarios.routes import TrackColumns, TrackStates, propagate_route
from tma.tracking.models.motion import AXES
from tma.tracking.observations import Observations
from tma.tracking.truth import Scenarios
from tma.units import DEGREE, KM, Span, to_span


def simulate_platform(
    platform: RelativeRouteSettings, observations: Observations, key: np.uint64, indices: Ints
) -> TrackColumns:
    track = TrackStates(*np.empty((4, len(observations.time_s))))
    start_limits = to_span(platform.range_km, KM), to_span(platform.bearing_deg, DEGREE)
    planar = observations._replace(heights=None)  # Another type of `Observations` would compile the kernel again.
    _propagate_platform(track, planar, *start_limits, build_route_limits(platform), key, indices)
    if observations.heights is None:
        return track
    return (*track, *simulate_heights(platform, observations, key, indices, stream_ids.PLATFORM_HEIGHT))


@kernel
def _propagate_platform(
    track: TrackStates,
    observations: Observations,
    range_m: Span,
    bearing_rad: Span,
    route: RouteLimits,
    key: np.uint64,
    indices: Ints,
) -> None:
    for i, index in enumerate(indices):
        stream = open_stream(key, index, stream_ids.PLATFORM)
        start = observations.starts[i]
        end = observations.starts[i + 1]
        distance_m, (east, north) = draw_uniform(stream, range_m), sin_cos(draw_uniform(stream, bearing_rad))
        x_m, y_m = observations.own_x_m[start] + distance_m * east, observations.own_y_m[start] + distance_m * north
        pose, manoeuvres = draw_route(stream, route, x_m, y_m)
        rows = TrackStates(track.x_m[start:end], track.y_m[start:end], track.vx_mps[start:end], track.vy_mps[start:end])
        propagate_route(pose, manoeuvres, observations.time_s[start:end] - observations.time_s[start], rows)


def add_process_noise(scenarios: Scenarios, intensity: float, key: np.uint64, indices: Ints) -> None:
    """Add white acceleration of `intensity` to each axis of the truth, in place."""
    observations, truth = scenarios
    for axis, (position, velocity) in enumerate(AXES[: observations.dimensions]):
        _add_axis_noise(
            truth[position], truth[velocity], axis, observations.starts, observations.time_s, intensity, key, indices
        )


@kernel
def _add_axis_noise(
    position_m: Floats,
    velocity_mps: Floats,
    axis: int,
    starts: Ints,
    time_s: Floats,
    intensity: float,
    key: np.uint64,
    indices: Ints,
) -> None:
    """Add white acceleration of `intensity` q on one axis, in place.

    Over a step τ, the covariance of position and velocity is q [[τ³/3, τ²/2], [τ²/2, τ]].
    """
    for i, index in enumerate(indices):
        start, end = starts[i], starts[i + 1]
        draws = draw_normals(open_stream(key, index, stream_ids.PROCESS_NOISE + axis), 2 * (end - start))
        offset_m = drift_mps = 0.0
        for row in range(start + 1, end):
            step_s = time_s[row] - time_s[row - 1]
            change_sd_mps, k = math.sqrt(intensity * step_s), 2 * (row - start)
            offset_m += step_s * (drift_mps + change_sd_mps * (draws[k] / 2 + draws[k + 1] / math.sqrt(12)))
            drift_mps += change_sd_mps * draws[k]
            position_m[row] += offset_m
            velocity_mps[row] += drift_mps
