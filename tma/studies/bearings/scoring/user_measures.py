"""Evaluation of user-defined measures, whose results are checked and completed for failed estimates."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tma.arrays import Floats, Ints
from tma.engine.user_code import load_function, wrap_user_errors
from tma.errors import Failure
from tma.studies.bearings.scoring.errors import EstimateErrors
from tma.studies.bearings.scoring.names import RATE
from tma.studies.bearings.scoring.runs import select_run_rows
from tma.studies.bearings.scoring.scored_rows import ScoredRows
from tma.studies.bearings.scoring.selection import Selection, Selector
from tma.studies.bearings.scoring.settings import Scoring, UserMeasure
from tma.studies.bearings.storage import iter_chunks
from tma.tracking.estimates import Estimates

MeasureFunction = Callable[..., Any]


def load_measure_functions(scoring: Scoring, code_root: Path) -> dict[str, MeasureFunction]:
    """Import the function of each of `scoring.measures`. An error in one is raised as a `Failure` that names it."""

    def call_function(name: str, function: MeasureFunction, rows: ScoredRows, /, **settings: Any) -> Any:
        with wrap_user_errors(f"the measure {name} ({scoring.measures[name].function})"):
            return function(rows, **settings)

    return {
        name: partial(call_function, name, load_function(measure.function, code_root))
        for name, measure in scoring.measures.items()
    }


def compute_row_values(
    name: str, function: MeasureFunction, selector: Selector, selection: Selection, errors: EstimateErrors
) -> Floats:
    """Return a measure's value at each row of `selection`. The function gets only the rows that have not failed."""
    measure, converged = selector.scoring.measures[name], errors.estimates.converged
    values = np.full(len(converged), _get_failure_value(measure))
    if converged.any():
        rows = ScoredRows(selector, selection, errors, np.flatnonzero(converged))
        values[converged] = _call_function(name, measure, function, rows, len(rows))
    return values


def compute_run_values(
    name: str, function: MeasureFunction, selector: Selector, read_estimates: Callable[[Ints], Estimates]
) -> Floats:
    """Return a measure's value for each scenario.

    A run has failed if its last estimate has, or if any has and the function returns NaN.
    """
    measure, values = selector.scoring.measures[name], np.full(selector.observations.scenarios, np.nan)
    for _, indices in iter_chunks(selector.observations):
        if len((selection := select_run_rows(selector, indices)).rows):
            estimates = read_estimates(selector.get_estimate_rows(selection))
            errors = EstimateErrors(selector.scenarios, selection.rows, estimates, selector.scoring)
            rows = ScoredRows(selector, selection, errors, np.arange(len(selection.rows)))
            starts, failed = rows.starts.copy(), ~estimates.converged
            run_values = _call_function(name, measure, function, rows, len(starts))
            has_failed = failed[np.append(starts[1:], len(failed)) - 1]
            has_failed |= np.isnan(run_values) & np.logical_or.reduceat(failed, starts)
            values[selection.scenarios[starts]] = np.where(has_failed, _get_failure_value(measure), run_values)
    return values


def _get_failure_value(measure: UserMeasure) -> float:
    highest, lowest = (100.0, 0.0) if measure.statistic == RATE else (np.inf, -np.inf)
    return {"lower": highest, "higher": lowest, "neither": np.nan}[measure.better]


def _call_function(
    name: str, measure: UserMeasure, function: MeasureFunction, rows: ScoredRows, value_count: int
) -> Floats:
    result = function(rows, **deepcopy(measure.settings))
    is_sequence = isinstance(result, list | tuple) and all(map(np.isscalar, result))
    values = np.asarray(result) if is_sequence or hasattr(result, "__array__") else None
    if values is None or values.shape != (value_count,) or values.dtype.kind not in "biuf":
        actual = type(result).__name__ if values is None else f"{values.dtype} of shape {values.shape}"
        raise Failure(
            f"expected the measure {name} ({measure.function}) to return real numbers of shape ({value_count},), "
            f"one per {measure.per}, found {actual}"
        )
    if measure.statistic != RATE:
        return values.astype(float)
    if not (is_valid := np.isin(values, (0, 1)) | np.isnan(values)).all():
        raise Failure(f"expected the rate {name} ({measure.function}) to return booleans, found {values[~is_valid][0]}")
    return 100.0 * values
