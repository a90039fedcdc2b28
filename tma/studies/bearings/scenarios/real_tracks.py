"""`tracks`: scenarios in which the target, and optionally ownship, follows a window of a real ship's track.

A split shuffles the ships of its role with its seed, and scenario i uses ship i modulo their count. If ownship is real,
ships form fixed, disjoint pairs. A ship or a pair is therefore an independent unit for the bootstrap. This is only
approximate with `real_share`, which draws ownship from all of the split's other ships.
"""

import math
from typing import NamedTuple

import numpy as np

from tma.arrays import Floats, Ints, wrap_angle
from tma.errors import build_refusal
from tma.jit.decorator import kernel
from tma.simulation.portable import compute_bearing, sin_cos
from tma.simulation.streams import (
    Stream,
    derive_split_key,
    draw_index,
    draw_log_uniform,
    draw_sign,
    draw_uniform,
    draw_unit_uniform,
    open_stream,
)
from tma.studies.bearings.scenarios import buffers
from tma.studies.bearings.scenarios.buffers import ScenarioBuffer
from tma.studies.bearings.scenarios.measurements import simulate_measurements
from tma.studies.bearings.scenarios.ranges import Split
from tma.studies.bearings.scenarios.routes import (
    Manoeuvre,
    Pose,
    TrackStates,
    advance_pose,
    make_manoeuvre_list,
    propagate_route,
)
from tma.studies.bearings.scenarios.stream_ids import GEOMETRY, SHIP_ORDER
from tma.studies.bearings.scenarios.track_index import TrackIndex, load_track_index, select_ships
from tma.studies.bearings.scenarios.track_settings import TracksRanges, WeaveSettings
from tma.studies.bearings.scenarios.varied_sensor import add_varied_errors, resample_scenarios
from tma.studies.bearings.scenarios.windows import (
    ANY_DIRECTION,
    WindowLimits,
    draw_sample_count,
    draw_window,
    fill_track,
)
from tma.tracking.truth import Scenarios
from tma.units import DEGREE, KM, KNOT, Span, to_span

AFTER_FIRST_TURN = -2  # A sentinel `zig_index`: start scoring when ownship's first turn ends.
NO_SHIP = -1


class WeaveLimits(NamedTuple):
    speed_mps: Span
    leg_s: Span
    off_sight_line_rad: Span
    turn_rate_rad_s: Span


class TracksLimits(NamedTuple):
    windows: WindowLimits
    range_m: Span
    min_range_m: float
    zig_index: int
    weave: WeaveLimits  # Unused if ownship is real.
    real_probability: float


def simulate_scenarios(ranges: TracksRanges, split: Split, indices: Ints) -> Scenarios:
    key, windows = derive_split_key(split.seed, split.name), WindowLimits.from_ranges(ranges)
    weave = ranges.ownship if isinstance(ranges.ownship, WeaveSettings) else WeaveSettings()
    turn_limits = to_span(weave.off_sight_line_deg, DEGREE), to_span(weave.turn_rate_deg_s, DEGREE)
    limits = TracksLimits(
        windows,
        to_span(ranges.initial_range_km, KM),
        ranges.min_range_km * KM,
        AFTER_FIRST_TURN
        if ranges.score_from_s is None
        else buffers.compute_zig_index(ranges.score_from_s, ranges.interval_s),
        WeaveLimits(to_span(weave.speed_kt, KNOT), weave.leg_s, *turn_limits),
        weave.real_share,
    )
    buffer, units = buffers.allocate_buffer(len(indices), windows.max_samples), select_units(ranges, split)
    _fill_buffer(buffer, load_track_index(ranges, split.root)[0], units, limits, key, indices)
    tracks = buffers.finalise_buffer(buffer).scenarios
    if not (sensor := ranges.varied_sensor):
        return simulate_measurements(tracks, ranges, split, indices)
    scenarios = simulate_measurements(resample_scenarios(tracks, sensor, key, indices), ranges, split, indices)
    add_varied_errors(scenarios.observations, sensor, key, indices)
    return scenarios


def select_units(ranges: TracksRanges, split: Split) -> Ints:
    """Return the split's ship indices in scenario order: [units, 1], or [units, 2] if ownship is also real."""
    _, names = load_track_index(ranges, split.root)
    ships = select_ships(names, ranges.shares, split.role)
    ships_per_unit = 1 if isinstance(ranges.ownship, WeaveSettings) else 2
    if len(ships) < ships_per_unit + (isinstance(ranges.ownship, WeaveSettings) and ranges.ownship.real_share > 0):
        message = (
            f"expected {split.role} ships in {ranges.file}, found {len(ships)}. In all, {len(names)} have a window of "
            f"{ranges.duration_s:g} s at {ranges.min_speed_kt:g} kt or more, with no gap over {ranges.max_gap_s:g} s"
        )
        raise build_refusal("ranges-impossible", message, "Shorten duration_s, allow longer gaps, or change `shares`.")
    stream = open_stream(derive_split_key(split.seed, split.name), 0, SHIP_ORDER)
    order = np.argsort([draw_unit_uniform(stream) for _ in ships], kind="stable")
    return ships[order][: len(ships) // ships_per_unit * ships_per_unit].reshape(-1, ships_per_unit)


@kernel
def _fill_buffer(
    buffer: ScenarioBuffer, track_index: TrackIndex, units: Ints, limits: TracksLimits, key: np.uint64, indices: Ints
) -> None:
    for i in range(len(indices)):
        stream = open_stream(key, indices[i], GEOMETRY)
        for _ in range(buffers.MAX_ATTEMPTS):
            outcome = _draw_scenario(buffer.scenarios, i, stream, track_index, units, indices[i] % len(units), limits)
            if outcome == buffers.ACCEPTED:
                break
            buffer.rejection_counts[i, outcome] += 1
        else:
            return


@kernel
def _draw_scenario(
    scenarios: Scenarios,
    i: int,
    stream: Stream,
    track_index: TrackIndex,
    units: Ints,
    unit_index: int,
    limits: TracksLimits,
) -> int:
    windows, zig_index, target_column = limits.windows, limits.zig_index, draw_index(stream, units.shape[1])
    own_ship = units[unit_index, 1 - target_column] if units.shape[1] == 2 else NO_SHIP
    if limits.real_probability and draw_unit_uniform(stream) < limits.real_probability:
        own_ship = units[(unit_index + 1 + draw_index(stream, len(units) - 1)) % len(units), 0]
    range_m, (east, north) = draw_log_uniform(stream, limits.range_m), sin_cos(draw_uniform(stream, ANY_DIRECTION))
    target_window = draw_window(stream, track_index, units[unit_index, target_column])
    own_window = target_window if own_ship == NO_SHIP else draw_window(stream, track_index, own_ship)
    sample_count = draw_sample_count(stream, track_index, target_window, own_window, windows)
    time_s, ownship, target = buffers.allocate_rows(scenarios, i, sample_count, windows.sampling.interval_s)
    fill_track(stream, track_index, target_window, windows, complex(range_m * east, range_m * north), target)
    if own_ship != NO_SHIP:
        fill_track(stream, track_index, own_window, windows, 0j, ownship)
    else:
        first_turn_ends_s = _propagate_weave(stream, limits.weave, time_s, target, ownship)
        if zig_index == AFTER_FIRST_TURN:
            zig_index = math.ceil(first_turn_ends_s / windows.sampling.interval_s)
    if zig_index >= sample_count - 1:
        return buffers.OWNSHIP_OVERRUN
    scenarios.observations.zig_index[i] = zig_index
    return (
        buffers.ACCEPTED if buffers.has_min_separation(ownship, target, limits.min_range_m) else buffers.BELOW_MIN_RANGE
    )


@kernel
def _propagate_weave(
    stream: Stream, limits: WeaveLimits, time_s: Floats, target: TrackStates, ownship: TrackStates
) -> float:
    """Fill `ownship` with legs on alternate sides of the true line of sight. Return the end time of the first turn."""
    side, rate_rad_s = draw_sign(stream), draw_uniform(stream, limits.turn_rate_rad_s)
    course_rad = compute_bearing(target.x_m[0], target.y_m[0]) + side * draw_uniform(stream, limits.off_sight_line_rad)
    start = pose = Pose(0.0, 0.0, course_rad, draw_uniform(stream, limits.speed_mps))
    turns, elapsed_s = make_manoeuvre_list(), 0.0
    while elapsed_s <= time_s[-1]:
        leg_s, side = draw_uniform(stream, limits.leg_s), -side
        pose, elapsed_s = advance_pose(pose, leg_s, 0.0, 0.0), elapsed_s + leg_s
        row = min(int(np.searchsorted(time_s, elapsed_s)), len(time_s) - 1)
        line_of_sight_rad = compute_bearing(target.x_m[row] - pose.x_m, target.y_m[row] - pose.y_m)
        turn_rad = wrap_angle(
            line_of_sight_rad + side * draw_uniform(stream, limits.off_sight_line_rad) - pose.course_rad
        )
        turns.append(Manoeuvre(elapsed_s, abs(turn_rad) / rate_rad_s, turn_rad, 0.0))
        pose, elapsed_s = advance_pose(pose, turns[-1].duration_s, turn_rad, 0.0), elapsed_s + turns[-1].duration_s
    propagate_route(start, turns, time_s, ownship)
    return turns[0].start_s + turns[0].duration_s
