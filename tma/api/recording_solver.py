"""The public functions that read and solve a recording, and export a simulated scenario as one."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from tma.api.parallel import map_parallel
from tma.api.paths import AnyPath
from tma.api.solution_outputs import SolutionOutputs, is_same_file, validate_output_path, write_output
from tma.api.solver_config import DEFAULT_ESTIMATOR, EstimatorChoice, build_solver_config
from tma.engine.environment import count_usable_cores
from tma.errors import Refusal
from tma.recordings import scenario_export
from tma.recordings.answers import ContactSolutions
from tma.recordings.assembly import assemble_contacts, assemble_recording
from tma.recordings.length_units import validate_units
from tma.recordings.pipeline import SolverConfig, solve_recording
from tma.recordings.read_options import ReadOptions
from tma.recordings.recording import Recording
from tma.recordings.several_targets import flag_several_targets
from tma.recordings.solution import Solution
from tma.tracking.truth import Scenarios

__all__ = ["Recording", "Solution", "export_scenario", "read_recording", "solve", "solve_each_label"]

SCENARIO_FORMATS = (".csv", ".rep")


def read_recording(files: AnyPath | Iterable[AnyPath], **read_options: Any) -> Recording:
    """Read one contact's bearings from REP, DSF, CSV, .xlsx, GPX or NMEA files.

    Args:
        files: One path or several, which together hold the observers' positions and the bearings.
        read_options: The attributes of `ReadOptions`.

    Returns:
        The selected bearings, each with its sensor's position, and any truth.

    Example:
        >>> recording = tma.read_recording("run.rep", start=60, exclude=[(200, 300)])
        >>> recording.dated, recording.truth is not None
        (True, True)
    """
    options = ReadOptions(**read_options)
    return assemble_recording(collect_input_paths(files, options), options)


def solve(
    recording: Recording | AnyPath | Iterable[AnyPath],
    *,
    estimator: EstimatorChoice = DEFAULT_ESTIMATOR,
    settings: Mapping[str, Any] | None = None,
    output: AnyPath | None = None,
    plot: AnyPath | None = None,
    report: AnyPath | None = None,
    units: str | None = None,
    history: bool = False,
    **options: Any,
) -> Solution:
    """Estimate the target's range, bearing, course and speed at the last measurement, each with a 90% interval.

    Args:
        recording: A `Recording`, or the files to read one from.
        estimator: A kind, an `Estimator`, the path of a record's `models/<name>`, "file.py:function" or a function
            `f(observations, *, rng, **settings)`. An `Estimator` runs with its own settings only.
        settings: The settings of a kind, as in a plan, or the keyword arguments of a function.
        output: A .csv, .rep or .geojson file for the whole track. Like `plot` and `report`, it is checked before
            solving, and replaces only a file that tma wrote.
        plot: A .png, .svg, .pdf or .jpg file for the plot.
        report: An .html file for the interactive report.
        units: "m", "km", "yd", "ft" or "nm", for distances in the CSV file, the plot, the report, the DataFrame and a
            notebook. The solution's attributes are always in metres.
        history: Make each row of the track use only the measurements up to its time, which takes longer. By default,
            the track is smoothed.
        options: The attributes of `SolverOptions` and, if `recording` is files, of `ReadOptions`.

    Returns:
        The solution. Check its `observable` and `fits` before using it.

    Raises:
        Refusal: If a file, an option or an output path is invalid.
        TypeError: If a keyword is unknown, or a read option is passed with a `Recording`.

    Example:
        >>> solution = tma.solve("run.rep", report="run.html")
        >>> solution.observable, solution.fits
        (True, True)
        >>> low_m, high_m = solution.range_interval_m
        >>> low_m < solution.truth.range_m < high_m
        True
    """
    config, read_options = build_solver_config(estimator, settings, options, history)
    validate_units(units)
    if not isinstance(recording, Recording):
        recording = read_recording(recording, **read_options)
    elif read_options:
        raise TypeError(f"{', '.join(read_options)} can be passed only with file paths, but recording is a Recording")
    outputs = SolutionOutputs(output, plot, report)
    outputs.validate(recording.files, [recording])

    solution = apply_presentation(solve_recording(recording, config), recording.metadata.options.label or "", units)
    solution = flag_several_targets(solution)
    outputs.write_solution(solution)
    return solution


def solve_each_label(
    files: AnyPath | Iterable[AnyPath],
    *,
    estimator: EstimatorChoice = DEFAULT_ESTIMATOR,
    settings: Mapping[str, Any] | None = None,
    output: AnyPath | None = None,
    plot: AnyPath | None = None,
    report: AnyPath | None = None,
    units: str | None = None,
    history: bool = False,
    jobs: int | None = None,
    **options: Any,
) -> ContactSolutions:
    """Solve every contact in `files`, as `solve` would with its `label`.

    Args:
        files: One path or several.
        estimator, settings, plot, report, units, history, options: As for `solve`.
        output: A .csv, .rep or .geojson file. It holds all contacts, as `plot` and `report` do. A .csv file has one row
            for each.
        jobs: The number of cores to use. By default, all.

    Returns:
        A dict by label, in which a contact that cannot be solved maps to its `Refusal`.

    Example:
        >>> contacts = tma.solve_each_label("run.rep", units="nm")
        >>> len(contacts), "range_nm" in contacts.to_dataframe()
        (1, True)
    """
    config, read_keywords = build_solver_config(estimator, settings, options, history)
    validate_units(units)
    read_options = ReadOptions(**read_keywords)
    paths = collect_input_paths(files, read_options)
    contacts = assemble_contacts(paths, read_options)
    outputs = SolutionOutputs(output, plot, report)
    outputs.validate(paths, [contact for contact in contacts.values() if isinstance(contact, Recording)])

    results = solve_contacts(config, estimator, list(contacts.values()), jobs)
    solutions = ContactSolutions(
        (label, result if isinstance(result, Refusal) else apply_presentation(result, label, units))
        for label, result in zip(contacts, results, strict=True)
    )
    outputs.write_contacts(solutions)
    return solutions


def export_scenario(scenarios: Scenarios, index: int, file: AnyPath) -> None:
    """Write one scenario, with all its sensors and its truth, as a file that `solve` reads.

    Args:
        scenarios: The result of `simulate`.
        index: The index of the scenario.
        file: A .rep or .csv file.

    Example:
        >>> tma.export_scenario(scenarios, 1, "second.csv")
    """
    path = validate_output_path(file, SCENARIO_FORMATS, ())
    serialise = (
        scenario_export.encode_scenario_rep if path.suffix.lower() == ".rep" else scenario_export.encode_scenario_csv
    )
    write_output(path, serialise(scenarios.take(np.array([range(scenarios.observations.scenarios)[index]]))))


def solve_contacts(
    config: SolverConfig, estimator: EstimatorChoice, contacts: list[Recording | Refusal], jobs: int | None
) -> list[Solution | Refusal]:
    # A user's function or a network may not be safe to run concurrently.
    is_builtin = isinstance(estimator, str) and estimator.isidentifier()
    return map_parallel(partial(_solve_contact, config), contacts, (jobs or count_usable_cores()) if is_builtin else 1)


def _solve_contact(config: SolverConfig, contact: Recording | Refusal) -> Solution | Refusal:
    try:
        return contact if isinstance(contact, Refusal) else solve_recording(contact, config)
    except Refusal as refusal:
        return refusal


def apply_presentation(solution: Solution, label: str, units: str | None) -> Solution:
    mirror = solution.mirror and apply_presentation(solution.mirror, label, units)
    return replace(solution, label=label, units=units, mirror=mirror)


def collect_input_paths(files: AnyPath | Iterable[AnyPath], options: ReadOptions) -> list[Path]:
    paths = [Path(files)] if isinstance(files, str | PathLike) else list(map(Path, files))
    if options.truth and Path(options.truth).suffix and Path(options.truth).is_file():
        paths += [] if any(is_same_file(Path(options.truth), path) for path in paths) else [Path(options.truth)]
    return paths
