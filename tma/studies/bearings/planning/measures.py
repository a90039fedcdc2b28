"""Lint the names of measures and the plan's own measures, and attach the latter to stages."""

import re
from collections.abc import Callable, Iterable, Iterator

from tma.engine.canonical import Json
from tma.errors import Diagnostic, suggest_choice
from tma.plan import lint
from tma.plan.document import Document, KeyPath
from tma.plan.workspace import Workspace
from tma.stats.statistic_names import EXAMPLE_STATISTICS
from tma.studies.bearings.planning.problem_properties import ProblemProperties
from tma.studies.bearings.scoring import names
from tma.studies.bearings.scoring.settings import build_scoring

# The metrics that each kind of setting accepts.
_METRIC_FILTERS: dict[str, Callable[[names.Metric], bool]] = {
    "measure": lambda metric: True,
    "error measure": lambda metric: metric.better == "lower",
    "measure of one row": lambda metric: metric.per == "row",
}


def resolve_user_measures(plan: Document, workspace: Workspace) -> Iterator[Diagnostic]:
    yield from lint_user_measures(plan)
    for name in plan.data["scoring"].get("measures", {}):
        yield from lint.resolve_function(plan, ("scoring", "measures", name, "function"), workspace)


def lint_user_measures(plan: Document) -> Iterator[Diagnostic]:
    for name, measure in plan.data["scoring"].get("measures", {}).items():
        keys = ("scoring", "measures", name)
        if not re.fullmatch(r"[A-Za-z][0-9A-Za-z_]{0,47}", name):
            message = f"expected a name of up to 48 letters, digits and underscores, found '{name}'"
            yield plan.make_diagnostic(
                "bad-spelling", keys, message, "Begin with a letter, as in `cep_m`.", at_key=True
            )
        if name in names.RESERVED_METRIC_NAMES:
            message = f"expected a new name for a measure, but '{name}' is built in"
            yield plan.make_diagnostic("name-clash", keys, message, "Rename it.", at_key=True)
        if (statistic := measure["statistic"]) != names.RATE and not names.is_statistic(statistic):
            fix = suggest_choice(statistic, (*EXAMPLE_STATISTICS, names.RATE))
            yield plan.make_diagnostic(
                "unknown-value", (*keys, "statistic"), f"expected a statistic, found '{statistic}'", fix
            )


def lint_measure_name(plan: Document, keys: KeyPath, name: str, kind: str = "measure") -> Iterator[Diagnostic]:
    """Check that `name` is a measure of `kind`, which is a key of `_METRIC_FILTERS`."""
    all_metrics = names.list_metrics(build_scoring(plan.data["scoring"]))
    metrics = {key: metric for key, metric in all_metrics.items() if _METRIC_FILTERS[kind](metric)}
    if fix := names.suggest_measure(name, metrics):
        message = f"expected a known {kind}, found '{name}'"
        yield plan.make_diagnostic("unknown-reference", keys, message, fix, missing=name)
    elif name.partition(".")[0] in names.AXIS_METRICS[4:] and all(
        ProblemProperties(split["ranges"]).state_size == 4 for split in plan.data["dataset"]["splits"].values()
    ):
        message = f"{name} needs a problem in three dimensions, and no split has one"
        yield plan.make_diagnostic("scoring-unanswerable", keys, message, "Remove it, or give the target a `height_m`.")


def select_user_measures(scoring: Json, measure_names: Iterable[str]) -> Json:
    """Return `scoring` with only the user measures in `measure_names`, so that a stage depends on no other."""
    metrics = {name.partition(".")[0] for name in measure_names}
    selected = {name: measure for name, measure in scoring.get("measures", {}).items() if name in metrics}
    return {key: value for key, value in scoring.items() if key != "measures"} | (
        {"measures": selected} if selected else {}
    )


def list_measure_configs(scoring: Json) -> list[Json]:
    """Return the `function` and `settings` of each user measure, in an order that editing the plan cannot change."""
    return [measure for _, measure in sorted(scoring.get("measures", {}).items())]
