"""The public function that solves every target in a recording of unlabelled bearings."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tma.api.paths import AnyPath
from tma.api.recording_solver import apply_presentation, read_recording, solve_contacts
from tma.api.solution_outputs import SolutionOutputs, require_replaceable, validate_output_path, write_output
from tma.api.solver_config import DEFAULT_ESTIMATOR, EstimatorChoice, build_solver_config
from tma.errors import Refusal, build_refusal
from tma.recordings.answers import ContactSolutions
from tma.recordings.association_doubt import add_association_doubt
from tma.recordings.labelled_export import LABELLED_SIGNATURE, build_labelled_frame, encode_labelled_csv
from tma.recordings.length_units import validate_units
from tma.recordings.recording import Recording
from tma.recordings.solver_options import resolve_sensor_models
from tma.recordings.truth_tracks import NO_TRUTH
from tma.recordings.unlabelled import label_recording

READ_DEFAULTS = {"label": "*", "sensor": "*", "truth": NO_TRUTH}


class UnlabelledSolutions(ContactSolutions):
    """A `Solution` or a `Refusal` for each target, by the labels T1, T2 and so on, in order of appearance.

    Attributes:
        cuts: A row for each usable cut, with its `label`, which may be "clutter", and its `association_probability`.
    """

    cuts: pd.DataFrame


def solve_unlabelled(
    recording: Recording | AnyPath | Iterable[AnyPath],
    *,
    estimator: EstimatorChoice = DEFAULT_ESTIMATOR,
    settings: Mapping[str, Any] | None = None,
    output: AnyPath | None = None,
    plot: AnyPath | None = None,
    report: AnyPath | None = None,
    labelled_output: AnyPath | None = None,
    units: str | None = None,
    history: bool = False,
    jobs: int | None = None,
    **options: Any,
) -> UnlabelledSolutions:
    """Find the targets among all the bearings, whatever their labels, and solve each as `solve_each_label` does.

    Args:
        recording: A `Recording`, or the files to read one from. By default, every sensor and label is read.
        estimator, settings, plot, report, units, history, options: As for `solve`.
        output, jobs: As for `solve_each_label`.
        labelled_output: A .csv file for the cuts with their new labels.

    Returns:
        A dict by label, which is empty if the bearings hold only clutter.

    Example:
        >>> targets = tma.solve_unlabelled("run.rep")
        >>> list(targets), targets.cuts["label"].mode()[0]
        (['T1'], 'T1')
    """
    config, read_options = build_solver_config(estimator, settings, options, history)
    validate_units(units)
    read_options = {name: value for name, value in read_options.items() if value is not None}
    if config.options.line_array:
        message = "expected true bearings for --unlabelled, found --line-array, whose sides cannot be associated"
        raise build_refusal("bad-option", message, "Label the contacts, and use --each-label.")
    if not isinstance(recording, Recording):
        recording = read_recording(recording, **READ_DEFAULTS | read_options)
    elif read_options:
        raise TypeError(f"{', '.join(read_options)} can be passed only with file paths, but recording is a Recording")
    outputs = SolutionOutputs(output, plot, report)
    outputs.validate(recording.files, [recording])
    if labelled_output is not None:
        require_replaceable(validate_output_path(labelled_output, (".csv",), recording.files), LABELLED_SIGNATURE)
        if output is not None and Path(output).resolve() == Path(labelled_output).resolve():
            raise build_refusal("bad-option", "expected different files for --output and --labelled-output, found one")

    sensors = resolve_sensor_models(recording, config.options)[0]
    labelled = label_recording(recording, np.array([sensor.bias_deg for sensor in sensors]))
    names, (labels, _, alternatives, *_) = labelled.names, labelled.association
    row_sets = [
        *(np.flatnonzero(labels == track) for track in range(len(names))),
        *(each.rows for each in alternatives),
    ]
    results = solve_contacts(config, estimator, list(map(labelled.select_contact, row_sets)), jobs)
    for alternative, other in zip(alternatives, results[len(names) :], strict=True):
        if not isinstance(solution := results[alternative.track], Refusal):
            other_solution = None if isinstance(other, Refusal) else other
            results[alternative.track] = add_association_doubt(
                solution, other_solution, alternative, names[alternative.other_track]
            )

    solutions = UnlabelledSolutions(
        (name, result if isinstance(result, Refusal) else apply_presentation(result, name, units))
        for name, result in zip(names, results, strict=False)
    )
    solutions.cuts = build_labelled_frame(labelled)
    if labelled_output is not None:
        write_output(Path(labelled_output), encode_labelled_csv(solutions.cuts))
    outputs.write_contacts(solutions)
    return solutions
