"""`tma solve`."""

import json
import os
import re
import sys
from collections.abc import Iterable
from functools import reduce
from pathlib import Path
from typing import Annotated, Any

import typer

from tma.cli.output import AsJson, Jobs, print_json, serialise_diagnostic
from tma.errors import Refusal, build_refusal

Option = typer.Option
WARMUP_FUNCTION = "tma.recordings.jit_warmup:precompile_kernels"
CONTROL_CHARACTERS = r"[\x00-\x09\x0b-\x1f\x7f-\x9f]"  # In a label, they would be commands to the terminal.
PerSensorTexts = list[str] | None
READ_PARAMETERS = (
    *("ownship", "sensor", "label", "truth", "start", "end", "exclude", "ignore", "relative", "reciprocal"),
    *("anticlockwise", "variation_deg", "array_offset_m", "clock_offset_s", "clean", "max_gap_s", "column"),
    *("date_order", "crs", "timezone"),
)
PER_SENSOR_PARAMETERS = "sigma_deg", "bias_deg", "bias_sd_deg", "wander_deg", "position_sd_m", "drift_kt"
SOLVE_PARAMETERS = (
    *("stationary", "target_height_m", "target_depth_m", "line_array", "propagation_speed_mps", "calibration"),
    *("tone_drift_pct", "estimator", "output", "plot", "report", "units", "history"),
)


def _declare_per_sensor(unit: str, description: str) -> Any:
    return Option(metavar=f"[SENSOR=]{unit}", help=description)


def solve(
    files: Annotated[list[Path], typer.Argument(help="REP, DSF, CSV, .xlsx, GPX or NMEA files of fixes and bearings.")],
    ownship: Annotated[str | None, Option(help="Ownship's track, or observers such as 'BUOY*' or A,B.")] = None,
    sensor: Annotated[str | None, Option(help="The sensor, a pattern such as 'TA*', or a list such as A,B.")] = None,
    label: Annotated[str | None, Option(help="The contact's label, a pattern or a list.")] = None,
    truth: Annotated[str | None, Option(help="The target's true track or its file, or 'none'.")] = None,
    start: Annotated[
        str | None,
        Option(
            "--from",
            help="The start: 12:30:00, 2025-01-01T12:30:00 or seconds (from the first cut, if it has a date).",
        ),
    ] = None,
    end: Annotated[str | None, Option("--to", help="The end, in the format of --from.")] = None,
    exclude: Annotated[
        list[str] | None, Option(metavar="START..END", help="Omit a period, as in 12:10..12:15.")
    ] = None,
    each_label: Annotated[bool, Option("--each-label", help="Solve every contact, by its label.")] = False,
    unlabelled: Annotated[
        bool, Option("--unlabelled", help="Find and solve every target among unlabelled bearings and clutter.")
    ] = False,
    labelled_output: Annotated[
        Path | None, Option(help="With --unlabelled: write the cuts and their new labels to a .csv file.")
    ] = None,
    stationary: Annotated[bool, Option("--stationary", help="The target does not move.")] = False,
    target_height_m: Annotated[float | None, Option(help="The target's height, if it is known.")] = None,
    target_depth_m: Annotated[float | None, Option(help="The target's depth, if it is known.")] = None,
    line_array: Annotated[
        bool, Option("--line-array", help="Bearings are conical angles about the heading, as a line array's are.")
    ] = False,
    propagation_speed_mps: Annotated[
        float | None, Option(help="The signal's speed, for its delay and Doppler shift: 343 in air, 1500 in water.")
    ] = None,
    calibration: Annotated[Path | None, Option(help="The sensors' errors, in a file from `tma calibrate`.")] = None,
    sigma_deg: Annotated[
        PerSensorTexts,
        _declare_per_sensor("DEGREES", "The white noise's deviation. By default, the file's, or an estimate."),
    ] = None,
    bias_deg: Annotated[PerSensorTexts, _declare_per_sensor("DEGREES", "A known bias, which is subtracted.")] = None,
    bias_sd_deg: Annotated[PerSensorTexts, _declare_per_sensor("DEGREES", "The deviation of an unknown bias.")] = None,
    wander_deg: Annotated[PerSensorTexts, _declare_per_sensor("DEGREES", "The correlated error's deviation.")] = None,
    position_sd_m: Annotated[
        PerSensorTexts, _declare_per_sensor("METRES", "The deviation of each coordinate of the sensor's position.")
    ] = None,
    drift_kt: Annotated[
        PerSensorTexts,
        _declare_per_sensor("KNOTS", "How fast the sensor may drift from its logged position: 0 if fixed."),
    ] = None,
    tone_drift_pct: Annotated[
        float | None, Option(help="How far the emitted frequency may drift: 0 for a stable tone.")
    ] = None,
    ignore: Annotated[
        list[str] | None, Option(metavar="TYPE", help="Leave out range, elevation, frequency, accuracy or height.")
    ] = None,
    relative: Annotated[bool, Option("--relative", help="Bearings run from ownship's heading.")] = False,
    reciprocal: Annotated[bool, Option("--reciprocal", help="Bearings point from the target.")] = False,
    anticlockwise: Annotated[
        bool, Option("--anticlockwise", help="Bearings run anticlockwise from east, or from the heading if relative.")
    ] = False,
    variation_deg: Annotated[float | None, Option(help="For magnetic bearings: the variation, east positive.")] = None,
    array_offset_m: Annotated[
        list[str] | None, Option(metavar="[SENSOR=]METRES", help="How far astern a towed array's centre is.")
    ] = None,
    clock_offset_s: Annotated[
        list[str] | None,
        Option(metavar="[SENSOR=]SECONDS", help="Added to the cuts' times: -60 if their clock is a minute fast."),
    ] = None,
    clean: Annotated[bool, Option(help="Correct outlying fixes, resets, jitter and dead-reckoned tracks.")] = True,
    max_gap_s: Annotated[
        float | None,
        Option(help="The longest time between fixes to interpolate over. By default, 5 intervals, within 180-600 s."),
    ] = None,
    column: Annotated[
        list[str] | None,
        Option(
            metavar="ROLE=HEADING[:UNIT]",
            help="Assign a column by its heading or its number from 1, as in x=Easting:km or time=1.",
        ),
    ] = None,
    date_order: Annotated[str | None, Option(help="How to read 01/02/03: dmy, mdy or ymd.")] = None,
    crs: Annotated[str | None, Option(help="The coordinate system of x and y, as in EPSG:32632.")] = None,
    timezone: Annotated[str | None, Option(help="The zone of times that name none, as in Europe/London.")] = None,
    estimator: Annotated[str, Option(help="A kind, file.py:function or a record's models/NAME.")] = "reconstruction",
    setting: Annotated[
        list[str] | None,
        Option(
            metavar="KEY=VALUE",
            help="A setting of the estimator, as in target_speed_kt=[0,15] or manoeuvres.per_hour=0.",
        ),
    ] = None,
    plot: Annotated[Path | None, Option(help="Draw the solution to a .png, .svg, .pdf or .jpg file.")] = None,
    output: Annotated[
        Path | None, Option(help="Write the track, or all contacts, to a .csv, .rep or .geojson file.")
    ] = None,
    report: Annotated[Path | None, Option(help="Write an interactive page that works offline to a .html file.")] = None,
    units: Annotated[
        str | None, Option(help="The unit of distances: m, km, yd, ft or nm. By default, m or km. JSON is always in m.")
    ] = None,
    history: Annotated[
        bool,
        Option("--history", help="Plot and write the solution from the cuts up to each time, not the smoothed track."),
    ] = False,
    jobs: Jobs = None,
    as_json: AsJson = False,
) -> None:
    """Estimate a target's range, course and speed from a recording, with 90% intervals.

    A fix is an observer's position, and a cut is a bearing. --ownship, --sensor and --label are needed only if there
    are several candidates. An option with [SENSOR=] is for all sensors, or for those that it names. An output replaces
    only a file that this command wrote.
    """
    arguments = dict(locals())
    from tma.api import recording_solver
    from tma.cli.solution_text import format_contacts, format_solution
    from tma.engine.jit_warmup import warm_up_kernels

    # With a network, TensorFlow would otherwise report the lack of a GPU as an error.
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    if ":" in Path(estimator).name:
        typer.echo(f"Running your code: {estimator}", err=True)
    options = collect_read_options(arguments) | _collect_per_sensor(arguments, PER_SENSOR_PARAMETERS)
    options |= {name: arguments[name] for name in SOLVE_PARAMETERS} | {"settings": _parse_settings(setting or [])}
    if (each_label and unlabelled) or (labelled_output and not unlabelled):
        message = "expected --unlabelled " + ("or --each-label, found both" if unlabelled else "with --labelled-output")
        raise build_refusal("bad-option", message)
    if not (each_label or unlabelled):
        with warm_up_kernels(WARMUP_FUNCTION, jobs=jobs):
            solution = recording_solver.solve(files, **options)
        return print_json(solution.as_json()) if as_json else print_lines(format_solution(solution))
    with warm_up_kernels(WARMUP_FUNCTION, jobs=jobs):
        if each_label:
            contacts = recording_solver.solve_each_label(files, jobs=jobs, **options)
        else:
            from tma.api.unlabelled_solver import solve_unlabelled

            contacts = solve_unlabelled(files, jobs=jobs, labelled_output=labelled_output, **options)
    if not as_json:
        return print_lines(format_contacts(contacts) if contacts else ["No target was found among the clutter."])
    rows = [
        {"label": label}
        | (
            {"problems": list(map(serialise_diagnostic, result.problems))}
            if isinstance(result, Refusal)
            else result.as_json()
        )
        for label, result in contacts.items()
    ]
    return print_json({"contacts": rows})


def collect_read_options(arguments: dict[str, Any]) -> dict[str, Any]:
    """Convert the values of READ_PARAMETERS to the keywords of `tma.read_recording`."""
    options = {name: arguments[name] for name in READ_PARAMETERS if arguments[name] is not None}
    options |= _collect_per_sensor(arguments, ("array_offset_m", "clock_offset_s"))
    options["columns"] = _parse_pairs("--column", options.pop("column", []))
    return options


def _collect_per_sensor(arguments: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {name: _parse_per_sensor(name, arguments[name]) for name in names if arguments[name]}


def print_lines(lines: Iterable[str]) -> None:
    """Print `lines`. If stdout's encoding lacks a character, "°" becomes a space and any other becomes "?"."""
    text, encoding = re.sub(CONTROL_CHARACTERS, " ", "\n".join(lines)), sys.stdout.encoding or "utf-8"
    if not "°".encode(encoding, "ignore"):
        text = text.replace("°", " ")
    print(text.encode(encoding, "replace").decode(encoding))


def _parse_per_sensor(keyword: str, texts: list[str]) -> float | dict[str, float]:
    option = "--" + keyword.replace("_", "-")
    try:
        values = {
            name if separator else "*": float(value) for name, separator, value in (t.rpartition("=") for t in texts)
        }
    except ValueError:
        raise build_refusal(
            "bad-option", f"expected {option} NUMBER or SENSOR=NUMBER, found '{' '.join(texts)}'"
        ) from None
    return values if any("=" in text for text in texts) else values.get("*", 0.0)


def _parse_pairs(option: str, texts: list[str]) -> dict[str, str]:
    for text in texts:
        if "=" not in text:
            raise build_refusal("bad-option", f"expected {option} NAME=VALUE, found '{text}'")
    return {name.strip(): value for name, _, value in (text.partition("=") for text in texts)}


def _parse_settings(texts: list[str]) -> dict[str, Any]:
    """Parse KEY=VALUE pairs. A dotted key denotes a nested mapping. A value is parsed as JSON, or else is a string."""
    settings: dict[str, Any] = {}
    for key, text in sorted(_parse_pairs("--setting", texts).items(), reverse=True):
        *parents, leaf = key.split(".")
        try:
            value = json.loads(text, parse_constant=str)
        except ValueError:
            value = text
        reduce(lambda mapping, parent: mapping.setdefault(parent, {}), parents, settings)[leaf] = value
    return settings
