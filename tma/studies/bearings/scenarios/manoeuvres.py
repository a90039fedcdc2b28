"""Sampling of the target's turns and speed change in `zig` scenarios."""

import math
from typing import NamedTuple

import numpy as np

from tma.arrays import Floats
from tma.jit.decorator import kernel
from tma.simulation.streams import Stream, draw_index, draw_sign, draw_uniform, draw_unit_uniform
from tma.studies.bearings.scenarios.routes import Manoeuvre, make_manoeuvre_list
from tma.studies.bearings.scenarios.zig_settings import ZigRanges
from tma.units import DEGREE, KNOT, Span, to_span


class ManoeuvreLimits(NamedTuple):
    turn_count_probabilities: Floats
    turn_rad: Span
    turn_rate_rad_s: Span
    speed_change_probability: float
    speed_change_mps: Span
    acceleration_mps2: Span
    turn_speed_change_mps: Span
    speed_mps: Span
    rows_after_zig: int
    gap_rows: int
    rows_before_end: int
    always_reserve_rows: bool


def build_manoeuvre_limits(ranges: ZigRanges) -> ManoeuvreLimits:
    settings = ranges.manoeuvres
    after_zig, gap_rows, before_end = (
        math.ceil(gap_s / ranges.interval_s)
        for gap_s in (settings.after_zig_s, settings.apart_s, settings.before_end_s)
    )
    return ManoeuvreLimits(
        np.array(settings.turn_count_odds),
        to_span(settings.turn_deg, DEGREE),
        to_span(settings.turn_rate_deg_s, DEGREE),
        settings.speed_change_odds,
        to_span(settings.speed_change_kt, KNOT),
        to_span(settings.acceleration_kt_s, KNOT),
        to_span(settings.turn_speed_change_kt, KNOT),
        to_span(ranges.target_speed_kt, KNOT),
        after_zig,
        gap_rows,
        before_end,
        settings.always_leave_room,
    )


@kernel
def count_rows(duration_s: float, interval_s: float) -> int:
    return math.ceil(duration_s / interval_s)


@kernel
def draw_manoeuvre_counts(stream: Stream, limits: ManoeuvreLimits) -> tuple[int, bool]:
    """Draw the target's number of turns, and whether its speed changes.

    Both are retained when a scenario is rejected and redrawn. Otherwise rejection would favour fewer manoeuvres.
    """
    turn_count, variate = 0, draw_unit_uniform(stream)
    while (
        turn_count < len(limits.turn_count_probabilities) - 1 and variate >= limits.turn_count_probabilities[turn_count]
    ):
        variate -= limits.turn_count_probabilities[turn_count]
        turn_count += 1
    return turn_count, draw_unit_uniform(stream) < limits.speed_change_probability


@kernel
def draw_manoeuvres(
    stream: Stream,
    limits: ManoeuvreLimits,
    manoeuvre_counts: tuple[int, bool],
    speed_mps: float,
    zig_index: int,
    sample_count: int,
    interval_s: float,
) -> tuple[list[Manoeuvre], bool]:
    """Return the manoeuvres in time order, and whether they fit between `zig_index` and the last sample."""
    turn_count, changes_speed = manoeuvre_counts
    is_placeholder = limits.always_reserve_rows and turn_count == 0 and not changes_speed
    manoeuvres = make_manoeuvre_list()
    for _ in range(1 if is_placeholder else turn_count):
        turn_rad = draw_sign(stream) * draw_uniform(stream, limits.turn_rad)
        manoeuvres.append(Manoeuvre(0.0, abs(turn_rad) / draw_uniform(stream, limits.turn_rate_rad_s), turn_rad, 0.0))
    if changes_speed:
        change_mps = draw_sign(stream) * draw_uniform(stream, limits.speed_change_mps)
        duration_s = abs(change_mps) / draw_uniform(stream, limits.acceleration_mps2)
        manoeuvres.insert(draw_index(stream, turn_count + 1), Manoeuvre(0.0, duration_s, 0.0, change_mps))
    if not manoeuvres:
        return manoeuvres, True

    row = zig_index + limits.rows_after_zig
    slack_rows = sample_count - 1 - limits.rows_before_end - row - limits.gap_rows * (len(manoeuvres) - 1)
    for manoeuvre in manoeuvres:
        slack_rows -= count_rows(manoeuvre.duration_s, interval_s)
    if slack_rows < 0 or is_placeholder:
        return make_manoeuvre_list(), slack_rows >= 0
    delays = [draw_index(stream, slack_rows + 1) for _ in manoeuvres]
    for i in range(len(manoeuvres)):
        _, duration_s, turn_rad, change_mps = manoeuvres[i]
        delay = delays.pop(delays.index(min(delays)))  # Compiling a sort would take seconds.
        manoeuvres[i] = Manoeuvre((row + delay) * interval_s, duration_s, turn_rad, change_mps)
        row += count_rows(duration_s, interval_s) + limits.gap_rows
    return _add_speed_changes(stream, limits, manoeuvres, speed_mps), True


@kernel
def _add_speed_changes(
    stream: Stream, limits: ManoeuvreLimits, manoeuvres: list[Manoeuvre], speed_mps: float
) -> list[Manoeuvre]:
    """Add a speed change at the end of each turn, and negate any change that would leave `limits.speed_mps`."""
    result = make_manoeuvre_list()
    for start_s, duration_s, turn_rad, change_mps in manoeuvres:
        if turn_rad:
            result.append(Manoeuvre(start_s, duration_s, turn_rad, 0.0))
            if not limits.turn_speed_change_mps[1]:
                continue
            start_s, duration_s = start_s + duration_s, 0.0
            change_mps = draw_sign(stream) * draw_uniform(stream, limits.turn_speed_change_mps)
        if not limits.speed_mps[0] <= speed_mps + change_mps <= limits.speed_mps[1]:
            change_mps = -change_mps
        speed_mps += change_mps
        result.append(Manoeuvre(start_s, duration_s, 0.0, change_mps))
    return result
