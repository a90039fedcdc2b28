"""Score estimates as a plan would, without one."""

import tempfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tma.engine.canonical import Json, normalise_json
from tma.errors import Refusal, build_refusal
from tma.plan.document import Document
from tma.plan.schema_errors import validate_document
from tma.plan.workspace import Workspace
from tma.studies.bearings.planning.evaluations import lint_scoring
from tma.studies.bearings.planning.measures import lint_user_measures
from tma.studies.bearings.planning.problem_properties import ProblemProperties
from tma.studies.bearings.planning.splits import resolve_ranges
from tma.studies.bearings.plugin import validate_user_estimates
from tma.studies.bearings.scoring.scorer import Scorer
from tma.studies.bearings.scoring.selection import Selector
from tma.studies.bearings.scoring.settings import SCORING_SCHEMA, Scoring, build_scoring
from tma.studies.bearings.scoring.table import compute_metric_rows
from tma.studies.bearings.scoring.user_measures import MeasureFunction
from tma.studies.bearings.storage import read_estimates, write_estimates
from tma.tracking import Estimates, Observations, Scenarios
from tma.units import DEGREE

COLUMNS = ["estimator", "slice", "point", "metric", "statistic", "value", "lower", "upper", "n"]
MAX_NOISE_LEVELS = 8  # More distinct deviations than this are not a problem's list of noise levels.


def score(
    scenarios: Scenarios,
    estimates: Estimates | Mapping[str, Estimates],
    *,
    ranges: str | Json | None = None,
    unit_count: int | None = None,
    detailed: bool = False,
    **scoring: Any,
) -> pd.DataFrame:
    """Score estimates as a plan would.

    Args:
        scenarios: The observations and their truth.
        estimates: Those of one estimator, or of several by name.
        ranges: The problem, as in `simulate`, for its default points and measures. Otherwise they are at `final`.
        unit_count: If scenario i is of ship or recording i modulo this number, intervals resample those.
        detailed: Return every row of `metrics.csv`: all points, slices and curves.
        scoring: The settings of a plan's `scoring`. In `measures`, a measure or its `function` is a callable that takes
            `ScoredRows`.

    Returns:
        The result table, with one row for each estimator and measure. `lower` and `upper` are the 95% interval of
        `value`, whose unit is in the name of the `metric`.

    Example:
        >>> estimates = tma.estimate(observations, "ekf")
        >>> table = tma.score(scenarios, {"ekf": estimates}, headline={"position_m.p90": "final"})
        >>> list(table.columns)
        ['estimator', 'slice', 'point', 'metric', 'statistic', 'value', 'lower', 'upper', 'n']
    """
    functions, scoring = _extract_functions(scoring)
    resolved = _resolve_scoring(scoring, ranges or _describe_problem(scenarios.observations))
    selector, rows = Selector(scenarios, build_scoring(resolved), unit_count), []
    for name, each in estimates.items() if isinstance(estimates, Mapping) else [("estimator", estimates)]:
        with tempfile.TemporaryDirectory() as scratch:  # The store's precision gives a plan's figures exactly.
            write_estimates(
                Path(scratch), _validate_estimates(name, each, selector.observations), 0, len(each.converged)
            )
            scorer = Scorer(selector, {name: partial(read_estimates, Path(scratch))}, functions)
            rows += [
                {"estimator": name, **row} for row in compute_metric_rows(scorer, name) if detailed or "lower" in row
            ]
    return pd.DataFrame(rows, columns=COLUMNS + ["band_lower", "band_upper"] * detailed)


def _extract_functions(scoring: Json) -> tuple[dict[str, MeasureFunction], Json]:
    """Return the callable of each user measure, and `scoring` with a reference in its place, as the schema expects."""
    functions, measures = {}, {}
    for name, measure in scoring.get("measures", {}).items() if isinstance(scoring.get("measures"), Mapping) else ():
        config = dict(measure) if isinstance(measure, Mapping) else {"function": measure}
        if not callable(function := config.get("function")):
            raise build_refusal("wrong-type", f"expected the measure {name} to have a callable, found {function!r}")
        functions[name], measures[name] = (
            function,
            config | {"function": f"python:{getattr(function, '__name__', 'f')}"},
        )
    return functions, scoring | ({"measures": measures} if measures else {})


def _describe_problem(observations: Observations) -> Json:
    """Return ranges with the properties of the problem that `observations` show."""
    sigmas_deg = [float(f"{sigma_rad / DEGREE:g}") for sigma_rad in np.unique(observations.sigma_rad)]
    return {
        "kind": "python",
        "function": "python:scenarios",
        "bearing_sigma_deg": sigmas_deg if len(sigmas_deg) <= MAX_NOISE_LEVELS else 0,
        "process_noise_m2_s3": observations.process_noise_m2_s3,
        "heights": observations.heights is not None,
    }


def _resolve_scoring(scoring: Json, ranges: str | Json) -> Json:
    document = Document.from_arguments(scoring, "tma.score")
    scoring = {"lost_at": Scoring.lost_at} | validate_document(document, SCORING_SCHEMA).data
    problem = resolve_ranges(normalise_json(ranges), document, Workspace.find_enclosing(Path()))
    document.data = {"scoring": scoring, "dataset": {"splits": {"scenarios": {"ranges": problem}}}}
    if diagnostics := [*lint_user_measures(document), *lint_scoring(document)]:
        raise Refusal(*diagnostics)
    return ProblemProperties(problem).resolve_scoring(scoring)


def _validate_estimates(name: str, estimates: Estimates, observations: Observations) -> Estimates:
    if not isinstance(estimates, Estimates):
        raise build_refusal("wrong-type", f"expected tma.Estimates for '{name}', found {type(estimates).__name__}")
    if (row_count := len(estimates.converged)) != (expected := int(observations.scored_starts[-1])):
        message = f"expected {expected:,} estimates from '{name}', one for each scored row, found {row_count:,}"
        fix = "Score the scenarios that were estimated. For estimates of `whole_track()`, pass whole_track=True."
        raise build_refusal("wrong-size", message, fix)
    return validate_user_estimates(estimates, observations)
