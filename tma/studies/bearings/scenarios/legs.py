"""`legs`: scenarios in which ownship and the target follow lists of legs, at any scale."""

import math
from typing import NamedTuple

import numpy as np

from tma.arrays import Ints
from tma.jit.decorator import kernel
from tma.simulation.portable import sin_cos
from tma.simulation.streams import Stream, derive_split_key, draw_log_uniform, draw_uniform, open_stream
from tma.studies.bearings.scenarios import buffers
from tma.studies.bearings.scenarios.buffers import ScenarioBuffer
from tma.studies.bearings.scenarios.measurements import simulate_measurements
from tma.studies.bearings.scenarios.ranges import Split
from tma.studies.bearings.scenarios.route_sampling import RouteLimits, build_route_limits, draw_route
from tma.studies.bearings.scenarios.simulated_settings import LegsRanges
from tma.studies.bearings.scenarios.stream_ids import GEOMETRY
from tma.tracking.truth import Scenarios
from tma.units import DEGREE, KM, Span, to_span


class LegsLimits(NamedTuple):
    interval_s: float
    duration_s: Span
    zig_index: int
    range_m: Span
    bearing_rad: Span
    min_range_m: float
    ownship: RouteLimits
    target: RouteLimits


def simulate_scenarios(ranges: LegsRanges, split: Split, indices: Ints) -> Scenarios:
    key, interval_s = derive_split_key(split.seed, split.name), ranges.interval_s
    limits = LegsLimits(
        interval_s,
        ranges.duration_s,
        buffers.compute_zig_index(ranges.score_from_s, interval_s),
        to_span(ranges.target.range_km, KM),
        to_span(ranges.target.bearing_deg, DEGREE),
        ranges.min_range_km * KM,
        build_route_limits(ranges.ownship),
        build_route_limits(ranges.target),
    )
    buffer = buffers.allocate_buffer(len(indices), _count_samples(limits.duration_s[1], interval_s))
    _fill_buffer(buffer, limits, key, indices)
    return simulate_measurements(buffers.finalise_buffer(buffer).scenarios, ranges, split, indices)


@kernel
def _count_samples(duration_s: float, interval_s: float) -> int:
    return math.floor(duration_s / interval_s + 1e-9) + 1


@kernel
def _fill_buffer(buffer: ScenarioBuffer, limits: LegsLimits, key: np.uint64, indices: Ints) -> None:
    for i in range(len(indices)):
        stream = open_stream(key, indices[i], GEOMETRY)
        buffer.scenarios.observations.zig_index[i] = limits.zig_index
        while _draw_scenario(buffer.scenarios, i, stream, limits) != buffers.ACCEPTED:
            buffer.rejection_counts[i, buffers.BELOW_MIN_RANGE] += 1
            if buffer.rejection_counts[i, buffers.BELOW_MIN_RANGE] == buffers.MAX_ATTEMPTS:
                return


@kernel
def _draw_scenario(scenarios: Scenarios, i: int, stream: Stream, limits: LegsLimits) -> int:
    sample_count = _count_samples(draw_uniform(stream, limits.duration_s), limits.interval_s)
    range_m = draw_log_uniform(stream, limits.range_m)
    east, north = sin_cos(draw_uniform(stream, limits.bearing_rad))
    ownship = draw_route(stream, limits.ownship, 0.0, 0.0)
    target = draw_route(stream, limits.target, range_m * east, range_m * north)
    return buffers.write_tracks(scenarios, i, sample_count, limits.interval_s, ownship, target, limits.min_range_m)
