"""`zig`: scenarios in which ownship runs straight, turns (the zig), and optionally turns again."""

import math
from typing import NamedTuple

import numpy as np

from tma.arrays import Ints, wrap_angle
from tma.jit.decorator import kernel
from tma.simulation.portable import compute_bearing, sin_cos
from tma.simulation.streams import (
    Stream,
    derive_split_key,
    draw_index,
    draw_log_uniform,
    draw_sign,
    draw_uniform,
    open_stream,
)
from tma.studies.bearings.scenarios import buffers
from tma.studies.bearings.scenarios.buffers import ScenarioBuffer
from tma.studies.bearings.scenarios.manoeuvres import (
    ManoeuvreLimits,
    build_manoeuvre_limits,
    count_rows,
    draw_manoeuvre_counts,
    draw_manoeuvres,
)
from tma.studies.bearings.scenarios.measurements import simulate_measurements
from tma.studies.bearings.scenarios.ranges import Split
from tma.studies.bearings.scenarios.routes import Manoeuvre, Pose, advance_pose
from tma.studies.bearings.scenarios.stream_ids import GEOMETRY
from tma.studies.bearings.scenarios.zig_settings import ZigRanges
from tma.tracking.truth import Scenarios
from tma.units import DEGREE, KM, KNOT, Span, to_span

ANY_DIRECTION = (0.0, math.tau)


class ZigLimits(NamedTuple):
    interval_s: float
    sample_count: Span
    own_speed_mps: Span
    first_turn_at: Span
    first_turn_across: bool
    turn_rad: Span
    turn_rate_rad_s: Span  # Zero makes turns instantaneous.
    has_second_turn: bool
    second_turn_after_s: Span
    initial_range_m: Span
    min_range_m: float
    target: ManoeuvreLimits


def simulate_scenarios(ranges: ZigRanges, split: Split, indices: Ints) -> Scenarios:
    key, indices = derive_split_key(split.seed, split.name), np.asarray(indices)
    return simulate_measurements(draw_tracks(ranges, key, indices).scenarios, ranges, split, indices)


def draw_tracks(ranges: ZigRanges, key: np.uint64, indices: Ints) -> ScenarioBuffer:
    limits = ZigLimits(
        ranges.interval_s,
        to_span(ranges.samples),
        to_span(ranges.ownship_speed_kt, KNOT),
        ranges.first_turn_at,
        ranges.first_turn == "across_line_of_sight",
        to_span(ranges.turn_deg, DEGREE),
        to_span(ranges.turn_rate_deg_s, DEGREE),
        ranges.second_turn_after_s is not None,
        to_span(ranges.second_turn_after_s or 0),
        to_span(ranges.initial_range_km, KM),
        ranges.min_range_km * KM,
        build_manoeuvre_limits(ranges),
    )
    buffer = buffers.allocate_buffer(len(indices), int(limits.sample_count[1]))
    _fill_buffer(buffer, limits, key, indices)
    return buffers.finalise_buffer(buffer)


@kernel
def _fill_buffer(buffer: ScenarioBuffer, limits: ZigLimits, key: np.uint64, indices: Ints) -> None:
    for i in range(len(buffer.rejection_counts)):
        stream = open_stream(key, indices[i], GEOMETRY)
        manoeuvre_counts = draw_manoeuvre_counts(stream, limits.target)
        for _ in range(buffers.MAX_ATTEMPTS):
            outcome = _draw_scenario(buffer.scenarios, i, stream, limits, manoeuvre_counts)
            if outcome == buffers.ACCEPTED:
                break
            buffer.rejection_counts[i, outcome] += 1
        else:
            return


@kernel
def _draw_scenario(
    scenarios: Scenarios, i: int, stream: Stream, limits: ZigLimits, manoeuvre_counts: tuple[int, bool]
) -> int:
    interval_s = limits.interval_s
    sample_count = int(limits.sample_count[0]) + draw_index(
        stream, int(limits.sample_count[1] - limits.sample_count[0]) + 1
    )
    own_pose = Pose(0.0, 0.0, draw_uniform(stream, ANY_DIRECTION), draw_uniform(stream, limits.own_speed_mps))
    range_m = draw_log_uniform(stream, limits.initial_range_m)
    east, north = sin_cos(draw_uniform(stream, ANY_DIRECTION))
    course_rad, speed_mps = draw_uniform(stream, ANY_DIRECTION), draw_uniform(stream, limits.target.speed_mps)
    target_pose = Pose(range_m * east, range_m * north, course_rad, speed_mps)

    turns, zig_index, last_turn_end_row = _draw_ownship_turns(stream, limits, sample_count, own_pose, target_pose)
    if last_turn_end_row > sample_count - 1 or zig_index >= sample_count - 1:
        return buffers.OWNSHIP_OVERRUN
    manoeuvres, is_feasible = draw_manoeuvres(
        stream, limits.target, manoeuvre_counts, speed_mps, zig_index, sample_count, interval_s
    )
    if not is_feasible:
        return buffers.TARGET_OVERRUN
    scenarios.observations.zig_index[i] = zig_index
    own_route, target_route = (own_pose, turns), (target_pose, manoeuvres)
    return buffers.write_tracks(scenarios, i, sample_count, interval_s, own_route, target_route, limits.min_range_m)


@kernel
def _draw_ownship_turns(
    stream: Stream, limits: ZigLimits, sample_count: int, ownship: Pose, target: Pose
) -> tuple[list[Manoeuvre], int, int]:
    """Return ownship's turns, and the indices of the first row after the first turn and after the last turn."""
    interval_s, rate_rad_s = limits.interval_s, draw_uniform(stream, limits.turn_rate_rad_s)
    row = math.floor(draw_uniform(stream, limits.first_turn_at) * sample_count + 0.5)
    ownship = advance_pose(ownship, row * interval_s, 0.0, 0.0)
    side, offset_rad = draw_sign(stream), draw_uniform(stream, limits.turn_rad)
    across_rad = _compute_crossing_turn(ownship, advance_pose(target, row * interval_s, 0.0, 0.0), offset_rad)
    first_turn = _make_turn(row * interval_s, across_rad if limits.first_turn_across else side * offset_rad, rate_rad_s)
    zig_index = row + count_rows(first_turn.duration_s, interval_s)
    if not limits.has_second_turn:
        return [first_turn], zig_index, zig_index

    row = zig_index + math.floor(draw_uniform(stream, limits.second_turn_after_s) / interval_s + 0.5)
    ownship = advance_pose(ownship, first_turn.duration_s, first_turn.turn_rad, 0.0)
    ownship = advance_pose(ownship, row * interval_s - first_turn.start_s - first_turn.duration_s, 0.0, 0.0)
    across_rad = _compute_crossing_turn(
        ownship, advance_pose(target, row * interval_s, 0.0, 0.0), draw_uniform(stream, limits.turn_rad)
    )
    second_turn = _make_turn(row * interval_s, across_rad, rate_rad_s)
    return [first_turn, second_turn], zig_index, row + count_rows(second_turn.duration_s, interval_s)


@kernel
def _make_turn(start_s: float, turn_rad: float, rate_rad_s: float) -> Manoeuvre:
    return Manoeuvre(start_s, abs(turn_rad) / rate_rad_s if rate_rad_s else 0.0, turn_rad, 0.0)


@kernel
def _compute_crossing_turn(ownship: Pose, target: Pose, offset_rad: float) -> float:
    """Return the turn angle that crosses the line of sight and ends `offset_rad` beyond it."""
    relative_bearing_rad = wrap_angle(
        compute_bearing(target.x_m - ownship.x_m, target.y_m - ownship.y_m) - ownship.course_rad
    )
    return wrap_angle(relative_bearing_rad + math.copysign(offset_rad, relative_bearing_rad))
