"""Lint for ranges that are reversed, impossible or unobservable."""

import math
from collections.abc import Iterator
from dataclasses import astuple

from tma.engine.canonical import Json
from tma.errors import Diagnostic
from tma.plan import lint
from tma.plan.document import Document, KeyPath, walk_values
from tma.plan.workspace import Workspace
from tma.studies.bearings.planning.data_files import resolve_recordings, resolve_track_file
from tma.studies.bearings.planning.problem_properties import ProblemProperties
from tma.studies.bearings.planning.sensors import (
    RangesViolation,
    UnobservableCause,
    check_observability,
    check_prior,
    check_sensors,
    check_speeds,
    find_unobservable_causes,
)
from tma.studies.bearings.scenarios.prior_settings import PythonPrior
from tma.studies.bearings.scenarios.recording_settings import RecordedRanges
from tma.studies.bearings.scenarios.simulated_settings import LegsRanges, PythonRanges
from tma.studies.bearings.scenarios.track_settings import TracksRanges, WeaveSettings
from tma.studies.bearings.scenarios.zig_settings import ZigRanges
from tma.units import Span

MAX_SAMPLES = 100_000
_NON_SPAN_KEYS = {"bearing_sigma_deg", "turn_count_odds", "settings", "recordings"}


def lint_ranges(plan: Document, keys: KeyPath, workspace: Workspace) -> Iterator[Diagnostic]:
    properties, violations = ProblemProperties(plan[keys]), list(_check_span_order(plan[keys]))
    if isinstance(ranges := properties.ranges, RecordedRanges):
        yield from resolve_recordings(plan, (*keys, "recordings"), workspace)
        if (size := plan[keys[:-1]].get("size", math.inf)) < (recording_count := len(ranges.recordings)):
            message = f"expected size to be at least the number of recordings, {recording_count}, found {size}"
            violations.append(
                ("ranges-impossible", ("recordings",), message, f"Set `size` to {recording_count} or more.")
            )
    elif isinstance(ranges, PythonRanges):
        yield from lint.resolve_function(plan, (*keys, "function"), workspace)
    elif isinstance(ranges, TracksRanges):
        yield from resolve_track_file(plan, keys, workspace)
        violations = violations or list(_check_tracks_ranges(ranges, properties))
    elif not violations:
        violations += (
            _check_zig_ranges(ranges, properties)
            if isinstance(ranges, ZigRanges)
            else _check_legs_ranges(ranges, properties)
        )
    if not isinstance(ranges, RecordedRanges):
        violations += [*check_sensors(ranges, properties.interval_s), *check_prior(ranges)]
        if isinstance(ranges.prior, PythonPrior):
            yield from lint.resolve_function(plan, (*keys, "prior", "function"), workspace)
        for sensor_name, sensor in ranges.sensors.items():
            for name in sensor.measurements:
                function_keys = (*keys, "sensors", sensor_name, "measurements", name, "function")
                yield from lint.resolve_function(plan, function_keys, workspace)
    for code, relative_keys, message, fix in violations:
        yield plan.make_diagnostic(
            code, keys + relative_keys, message, fix, missing=str(relative_keys[-1]) * (code == "missing-key")
        )


def _check_span_order(ranges: Json) -> Iterator[RangesViolation]:
    for keys, value in walk_values(ranges):
        is_span = (
            isinstance(value, list) and value and not isinstance(value[0], dict) and not _NON_SPAN_KEYS & set(keys)
        )
        if is_span and value[0] > value[1]:
            wraparound_hint = " Across north, write [-10, 10]." * str(keys[-1]).endswith("_deg")
            message = f"expected {keys[-1]} as [lowest, highest], found {value}"
            yield "ranges-reversed", keys, message, f"Write [{value[1]}, {value[0]}].{wraparound_hint}"


def _check_initial_range(keys: KeyPath, initial_range_km: Span, min_range_km: float) -> Iterator[RangesViolation]:
    if max(initial_range_km) <= min_range_km:
        message = (
            f"expected an initial range above min_range_km ({min_range_km:g}), found {max(initial_range_km):g} at most"
        )
        yield "ranges-impossible", keys, message, "Increase the initial range, or reduce min_range_km."


def _check_zig_ranges(ranges: ZigRanges, properties: ProblemProperties) -> Iterator[RangesViolation]:
    manoeuvres = ranges.manoeuvres
    causes: list[UnobservableCause] = []
    if not max(ranges.ownship_speed_kt):
        causes.append((("ownship_speed_kt",), "ownship is at rest"))
    if not max(ranges.turn_deg) and ranges.first_turn != "across_line_of_sight":
        causes.append((("turn_deg",), "ownship never turns"))
    if max(ranges.first_turn_at) * max(ranges.samples) < 2:
        causes.append((("first_turn_at",), "ownship turns before it has taken two bearings"))
    yield from check_observability(ranges, causes, properties.get_max_seconds_after("start"))
    yield from _check_initial_range(("initial_range_km",), ranges.initial_range_km, ranges.min_range_km)
    if not math.isclose(total := sum(manoeuvres.turn_count_odds), 1):
        message = f"expected turn_count_odds to sum to 1, found {total:g}"
        yield "ranges-impossible", ("manoeuvres", "turn_count_odds"), message, "Scale them."
    changes_kt = {"speed_change_kt": max(manoeuvres.speed_change_kt) * bool(manoeuvres.speed_change_odds)}
    for key, change_kt in (changes_kt | {"turn_speed_change_kt": max(manoeuvres.turn_speed_change_kt)}).items():
        if 2 * change_kt > max(ranges.target_speed_kt) - min(ranges.target_speed_kt):
            message = f"{key} of {change_kt:g} kt could take the speed outside target_speed_kt with either sign"
            yield "ranges-impossible", ("manoeuvres", key), message, "Limit it to half the width of target_speed_kt."

    turn_s = min(ranges.turn_deg) / (max(ranges.turn_rate_deg_s) or math.inf)
    required_s = min(ranges.second_turn_after_s or (0,))
    turn_count = max(count for count, odds in enumerate(manoeuvres.turn_count_odds) if odds or not count)
    if count := turn_count + bool(manoeuvres.speed_change_odds):
        turning_s = turn_count * min(manoeuvres.turn_deg) / max(manoeuvres.turn_rate_deg_s)
        required_s = max(
            required_s, manoeuvres.after_zig_s + turning_s + (count - 1) * manoeuvres.apart_s + manoeuvres.before_end_s
        )
    if (required_s := required_s + turn_s) >= (available_s := properties.get_max_seconds_after("zig")):
        message = (
            f"the turns need at least {required_s:g} s, and the longest scenario leaves {available_s:g} s for them"
        )
        yield "ranges-impossible", ("samples",), message, "Increase `samples`, or use fewer or faster turns."


def _check_legs_ranges(ranges: LegsRanges, properties: ProblemProperties) -> Iterator[RangesViolation]:
    yield from _check_initial_range(("target", "range_km"), ranges.target.range_km, ranges.min_range_km)
    yield from _check_duration(min(ranges.duration_s), ranges.interval_s, properties)
    causes = find_unobservable_causes(ranges.ownship, ("ownship",), "ownship", max(ranges.duration_s))
    yield from check_observability(ranges, causes, max(ranges.duration_s))
    yield from check_speeds(ranges.ownship, ("ownship",), "ownship")
    yield from check_speeds(ranges.target, ("target",), "target")


def _check_tracks_ranges(ranges: TracksRanges, properties: ProblemProperties) -> Iterator[RangesViolation]:
    yield from _check_initial_range(("initial_range_km",), ranges.initial_range_km, ranges.min_range_km)
    yield from _check_duration(ranges.duration_s, ranges.interval_s, properties)
    if (total := sum(astuple(ranges.shares))) > 1 + 1e-9:
        message = f"expected `shares` to sum to at most 1, found {total:g}"
        yield "ranges-impossible", ("shares",), message, "Reduce the values. An omitted role keeps its default."
    if ranges.longest_s and ranges.longest_s < ranges.duration_s:
        message = f"expected longest_s to be at least duration_s, {ranges.duration_s:g}, found {ranges.longest_s:g}"
        yield "ranges-reversed", ("longest_s",), message, "Increase longest_s, or remove it."
    if ranges.varied_sensor and ranges.sensors:
        message = "expected either `sensors` or `varied_sensor`, found both"
        yield "ranges-impossible", ("varied_sensor",), message, "Remove one."
    causes: list[UnobservableCause] = []
    if isinstance(ranges.ownship, WeaveSettings):
        if not max(ranges.ownship.speed_kt):
            causes.append((("ownship", "speed_kt"), "ownship is at rest"))
        if min(ranges.ownship.leg_s) >= ranges.duration_s:
            causes.append((("ownship", "leg_s"), "ownship holds its course and speed to the end"))
    yield from check_observability(ranges, causes, ranges.duration_s)
    if ranges.score_from_s is None and not (
        isinstance(weave := ranges.ownship, WeaveSettings)
        and min(weave.leg_s) < ranges.duration_s
        and not weave.real_share
    ):
        message = "expected score_from_s, since this ownship has no planned first turn to start scoring after"
        yield "missing-key", ("score_from_s",), message, "Add it. With 0, the whole track is scored."


def _check_duration(
    min_duration_s: float, interval_s: float, properties: ProblemProperties
) -> Iterator[RangesViolation]:
    if (sample_count := properties.max_samples or 0) > MAX_SAMPLES:
        message = f"expected at most {MAX_SAMPLES:,} samples in a scenario, found {sample_count:,}"
        yield "too-large", ("duration_s",), message, "Reduce duration_s, or increase interval_s."
    if properties.score_from_s > (last_sample_s := math.floor(min_duration_s / interval_s + 1e-9) * interval_s):
        message = (
            f"expected score_from_s to be at most {last_sample_s:g}, the shortest scenario's last sample time, "
            f"found {properties.score_from_s:g}"
        )
        yield "ranges-impossible", ("score_from_s",), message, "Reduce score_from_s."
