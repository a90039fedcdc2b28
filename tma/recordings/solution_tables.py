"""The formatted tables of solutions, which the terminal, the notebook and the report share."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from tma.recordings.answers import Answer, Contacts, format_label, list_refusals
from tma.recordings.closest_approach import ClosestApproach
from tma.recordings.length_units import LengthFormat, choose_length_format
from tma.recordings.position import Position, Region
from tma.recordings.selection import ANOTHER_LABEL
from tma.recordings.solution import Interval, Solution
from tma.units import KM

# A row maps each heading to a cell. Text after a "|" only distinguishes equal headings.
Row = dict[str, str]
MAX_LISTED_OUTLIERS = 10
MAX_LISTED_NAMES = 20  # Beside a note. A warning names every contact that has it.
MAX_STATE_ANSWERS = 500  # The table of states is the longest, and mostly repeats the summary.
MOTION_DESCRIPTIONS = {
    "still": "The target stays still.",
    "steady": "The target holds one course and speed.",
    "legs": "The target sails in legs.",
    "wandering": "The target wanders in course and speed.",
    "continuous": "The target manoeuvres all the time.",
}


class Table(NamedTuple):
    """Cells of text. `answer_indices` has, for each row, the indices of the answers that it describes."""

    title: str
    header: list[str]
    rows: list[list[str]]
    answer_indices: Sequence[Sequence[int]]


def build_table(title: str, rows: list[Row], answer_indices: Sequence[Sequence[int]] | None = None) -> Table:
    """Arrange `rows` under their headings, and omit the columns that are empty."""
    headings = [key for key in (rows[0] if rows else ()) if any(row.get(key) for row in rows)]
    cells = [[row.get(key, "") for key in headings] for row in rows]
    return Table(title, [key.partition("|")[0] for key in headings], cells, answer_indices or [()] * len(rows))


def combine_rows(title: str, answers: Sequence[Answer], list_rows: Callable[[Solution], Iterable[Row]]) -> Table:
    """Return one table of every answer's rows, each led by the answer's name."""
    rows, indices = [], []
    for index, answer in enumerate(answers):
        for row in list_rows(answer.solution):
            rows.append({"label": answer.name} | row)
            indices.append((index,))
    return build_table(title, rows, indices)


def build_summary_tables(answers: Sequence[Answer]) -> list[Table]:
    return [
        combine_rows("Solutions", answers, list_summary_rows),
        combine_rows("Positions", answers, list_position_rows),
        combine_rows("Closest approaches", answers, list_approach_rows),
    ]


def build_detail_tables(answers: Sequence[Answer]) -> list[Table]:
    return [
        combine_rows("State at the last cut", answers if len(answers) <= MAX_STATE_ANSWERS else [], list_state_rows),
        combine_rows("Legs", answers, list_leg_rows),
        combine_rows("Sensors", answers, list_sensor_rows),
        build_excluded_table(answers),
    ]


def build_excluded_table(answers: Sequence[Answer]) -> Table:
    """Return what was left out. Another contact's cuts are not counted if that contact is shown too."""
    is_single = len({answer.label for answer in answers}) == 1
    return combine_rows("Excluded data", answers, partial(_list_excluded_rows, counts_other_labels=is_single))


def build_notes_table(contacts: Contacts, answers: Sequence[Answer]) -> Table:
    """Return every note once, beside the names of the answers that have it. The warnings and refusals are last."""
    indices_by_note: dict[str, list[int]] = {}
    for index, answer in enumerate(answers):
        for note in dict.fromkeys(answer.list_notes()):
            indices_by_note.setdefault(note, []).append(index)
    warnings = {warning for answer in answers for warning in answer.list_warnings()}
    rows, answer_indices = [], []
    for note, indices in sorted(indices_by_note.items(), key=lambda item: item[0] in warnings):
        listed = indices if note in warnings else indices[:MAX_LISTED_NAMES]
        names = ", ".join(answers[index].name for index in listed)
        if len(indices) == len(answers) >= max(len(contacts), 3) and note not in warnings:
            names = "all"
        elif len(listed) < len(indices):
            names += f" and {len(indices) - len(listed):,} more"
        rows.append({"label": names, "note": note})
        answer_indices.append(indices)
    for label, reason in list_refusals(contacts).items():
        rows.append({"label": format_label(label), "note": f"Not solved: {reason}."})
        answer_indices.append([])
    return build_table("Warnings and notes", rows, answer_indices)


def list_state_rows(solution: Solution) -> list[Row]:
    """Return rows for range, bearing, course and speed: the value, its interval, and the truth and error if known."""
    length, truth, errors = get_range_format(solution), solution.truth, solution.errors
    rows = []
    for name, unit, symbol, format_number in (
        ("range", "m", f" {length.unit}", length.format_number),
        ("bearing", "deg", "°", format_angle),
        ("course", "deg", "°", format_angle),
        ("speed", "kt", " kt", _get_speed_formatter(solution)),
    ):
        key = f"{name}_{unit}"
        value, interval = getattr(solution, key), getattr(solution, f"{name}_interval_{unit}")
        row = {"|quantity": name, "solution": "unknown" if value is None else format_number(value) + symbol}
        row |= {"90% interval": _format_interval(interval, format_number), "truth": "", "error": ""}
        if truth and _is_number(true_value := getattr(truth, key)):
            row["truth"] = format_number(true_value) + symbol
        if errors and _is_number(error := errors.range_pct if name == "range" else getattr(errors, key)):
            row["error"] = f"{error:+z.1f}{'%' if name == 'range' else symbol}"
        if name == "course" and solution.motion == "still":
            row |= {"solution": "none", "90% interval": "", "error": ""}
        rows.append(row)
    return rows[:2] if solution.is_stationary and not any(solution.speed_interval_kt or ()) else rows


def list_summary_rows(solution: Solution) -> list[Row]:
    length, is_moving = get_range_format(solution), not solution.is_stationary
    course_deg, speed_kt = solution.course_deg, solution.speed_kt
    return [
        {
            "time": solution.time,
            "cuts": f"{solution.cuts_used:,}",
            "range": "unknown" if solution.range_m is None else length.format_length(solution.range_m),
            "90% interval": _format_interval(solution.range_interval_m, length.format_number),
            "bearing": format_angle(solution.bearing_deg) + "°",
            "course": format_angle(course_deg) + "°" if is_moving and course_deg is not None else "",
            "speed": _get_speed_formatter(solution)(speed_kt) + " kt" if is_moving and speed_kt is not None else "",
            "fits": "yes" if solution.fits else "NO",
            "range error": f"{solution.errors.range_pct:+z.1f}%" if solution.errors else "",
            "from": solution.observer if has_multiple_observers(solution) else "",
        }
    ]


def list_position_rows(solution: Solution) -> list[Row]:
    if not (position := solution.position):
        return []
    row = {"position": format_coordinates(position, solution), "90% region": format_region(position.region, solution)}
    row |= {"height": "", "90% interval": ""}
    if position.height_m is not None:
        length = choose_length_format(max(abs(position.height_m), 1), "m")
        row["height"] = length.format_length(position.height_m)
        row["90% interval"] = _format_interval(position.height_interval_m, length.format_number)
    return [row]


def list_approach_rows(solution: Solution) -> list[Row]:
    if not (approach := solution.closest_approach):
        return []
    length = choose_length_format(approach.range_m, solution.units)
    row = {
        "closest": length.format_length(approach.range_m),
        "90% interval": _format_interval(approach.range_interval_m, length.format_number),
        "truth": "" if approach.true_range_m is None else length.format_length(approach.true_range_m),
        "bearing": format_angle(approach.bearing_deg) + "°",
        "time": approach.time,
        "90% interval|time": _format_time_interval(approach),
        "perpendicular": "",
        "90% interval|perpendicular": _format_interval(approach.perpendicular_interval_m, length.format_number),
        "remark": f"at the {approach.limit} of the recording: not a true closest approach" if approach.limit else "",
    }
    if approach.perpendicular_distance_m is not None:
        distance = length.format_length(approach.perpendicular_distance_m)
        row["perpendicular"] = f"{distance} to {approach.perpendicular_side}"
    return [row]


def list_leg_rows(solution: Solution) -> list[Row]:
    format_speed = _get_speed_formatter(solution)
    return [
        {
            "leg": str(number),
            "from": leg.start,
            "course": "stopped" if leg.course_deg is None else format_angle(leg.course_deg) + "°",
            "90% interval": "" if leg.course_deg is None else _format_interval(leg.course_interval_deg, format_angle),
            "speed": format_speed(leg.speed_kt) + " kt",
            "90% interval|speed": _format_interval(leg.speed_interval_kt, format_speed),
        }
        for number, leg in enumerate([] if solution.is_stationary else solution.legs, 1)
    ]


def list_sensor_rows(solution: Solution) -> list[Row]:
    """Return one row per sensor. Bias is shown only for multiple sensors, since one sensor's bias is unobservable."""
    return [
        {
            "sensor": fit.name or "-",
            "cuts": f"{fit.cuts_used:,}",
            "outliers": f"{fit.outliers:,}",
            "noise": f"{fit.sigma_deg:.2f}°",
            "wander": f"{fit.wander_deg:.2f}°",
            "bias": f"{fit.bias_deg:+z.2f}°" if len(solution.sensors) > 1 else "",
            "frequency": "used" if fit.frequency_used else "",
            "ranges": f"{fit.ranges_used:,}" if fit.ranges_used else "",
            "elevations": f"{fit.elevations_used:,}" if fit.elevations_used else "",
        }
        for fit in solution.sensors
    ]


def _list_excluded_rows(solution: Solution, *, counts_other_labels: bool) -> list[Row]:
    rows = [
        {
            "left out": f"cuts: {reason}",
            "count": f"{count:,}",
            "which": format_outliers(solution) * (reason == "outlier"),
        }
        for reason, count in solution.cuts_left_out.items()
        if counts_other_labels or reason != ANOTHER_LABEL
    ]
    if count := solution.fixes_left_out:
        rows.append({"left out": "fixes: the ship could not have made them", "count": f"{count:,}", "which": ""})
    return rows


def format_outliers(solution: Solution) -> str:
    listed = ", ".join(filter(None, solution.outliers[:MAX_LISTED_OUTLIERS]))
    return listed + ", ..." * (bool(listed) and len(solution.outliers) > MAX_LISTED_OUTLIERS)


def describe_position(solution: Solution) -> list[str]:
    """Return sentences that give the position, the closest approach and the perpendicular distance."""
    sentences = []
    for row in list_position_rows(solution):
        sentences.append(f"Position: {row['position']}. 90% region: {row['90% region']}.")
        if row["height"]:
            sentences.append(f"Height: {row['height']}{_parenthesise(row['90% interval'])}.")
    for row in list_approach_rows(solution):
        closest = f"{row['closest']} ({row['90% interval']}) on {row['bearing']}"
        time = row["time"] + _parenthesise(row["90% interval|time"])
        sentences.append(f"Closest approach: {closest} at {time}." + f" Truth: {row['truth']}." * bool(row["truth"]))
        if row["remark"]:
            sentences.append(f"That is {row['remark']}.")
        if row["perpendicular"]:
            distance = f"{row['perpendicular']} ({row['90% interval|perpendicular']})"
            sentences.append(f"Perpendicular distance from the track{', extended' * bool(row['remark'])}: {distance}.")
    return sentences


def describe_motion(solution: Solution) -> list[str]:
    return [MOTION_DESCRIPTIONS[solution.motion]] if solution.motion and solution.observable else []


def has_multiple_observers(solution: Solution) -> bool:
    return len({mount.host for mount in solution.recording.metadata.mounts.values()}) > 1


def get_range_format(solution: Solution) -> LengthFormat:
    return choose_length_format(_get_scale_m(solution), solution.units)


def format_coordinates(position: Position, solution: Solution) -> str:
    """Format the position to about a thousandth of the range, and to a metre or better."""
    decimals = choose_length_format(_get_scale_m(solution), "m").decimals
    if position.latitude_deg is None or position.longitude_deg is None:
        return f"x {position.x_m:z.{decimals}f} m, y {position.y_m:z.{decimals}f} m"
    angles = (position.latitude_deg, "NS"), (position.longitude_deg, "EW")
    return " ".join(f"{abs(angle):.{5 + decimals}f}°{hemispheres[angle < 0]}" for angle, hemispheres in angles)


def format_region(region: Region, solution: Solution) -> str:
    if region.semi_major_m is None or region.semi_minor_m is None or region.orientation_deg is None:
        length = choose_length_format(math.sqrt(region.area_m2), solution.units)
        area = length.format_number(region.area_m2 / length.metres_per_unit)
        return f"polygon of {area} sq {length.unit}"
    length = choose_length_format(region.semi_major_m, solution.units)
    axes = f"{length.format_number(region.semi_major_m)} by {length.format_length(region.semi_minor_m)}"
    return f"ellipse, semi-axes {axes}, along {round(region.orientation_deg) % 180:03}°"


def format_angle(angle_deg: float) -> str:
    return f"{round(angle_deg, 1) % 360:05.1f}"


def _get_scale_m(solution: Solution) -> float:
    return solution.range_m or (solution.truth.range_m if solution.truth else KM)


def _get_speed_formatter(solution: Solution) -> Callable[[float], str]:
    return "{:.1f}".format if _get_scale_m(solution) >= KM or (solution.speed_kt or 0) >= 3 else "{:.3f}".format


def _format_interval(interval: Interval | None, format_number: Callable[[float], str]) -> str:
    if format_number is format_angle and interval == (0, 360):
        return "any"
    return " to ".join(map(format_number, interval or ()))


def _format_time_interval(approach: ClosestApproach) -> str:
    """Format the interval without the date that it shares with the estimate, or return "" if it is one instant."""
    date, earliest, latest = approach.time.partition("T")[0] + "T", *approach.time_interval
    return "" if earliest == latest else " to ".join(time.removeprefix(date).rstrip("Z") for time in (earliest, latest))


def _parenthesise(text: str) -> str:
    return f" ({text})" if text else ""


def _is_number(value: float | None) -> bool:
    return value is not None and math.isfinite(value)
