"""The stages that `--debug` can run in the foreground."""

from collections.abc import Iterator
from typing import NamedTuple

from tma.engine.canonical import Json
from tma.engine.cells import join_cells
from tma.engine.stage import Graph, Stage, select_upstream, sort_stages
from tma.engine.variant_names import REPLICA_MARKER, get_base_name
from tma.errors import build_refusal, suggest_choice
from tma.plan.plan import Cell, Plan
from tma.studies.bearings.planning.estimator_stages import build_estimate_stages
from tma.studies.bearings.planning.estimators import list_estimator_names
from tma.studies.bearings.planning.graph import build_stages
from tma.studies.bearings.planning.graph_context import GraphContext, get_trial_split_name
from tma.studies.bearings.planning.problem_properties import ProblemProperties
from tma.studies.bearings.planning.seeds import list_replicas
from tma.studies.bearings.planning.smoke import may_ignore_seed
from tma.studies.bearings.planning.training import USER_FIT_FUNCTION
from tma.studies.bearings.planning.tuning_stages import build_trial_estimate_stage

FIT_PREFIX = "fit/"


class DebugTarget(NamedTuple):
    graph: Graph  # The stage and all that it depends on.
    stage: Stage
    scoring: Json  # Empty for a fit.


def list_debug_splits(settings: Json) -> dict[str, str]:
    """Return the splits that show no test data, the default first, each with the plan's split that it is drawn from.

    A test split's trial scenarios are among them, if another seed gives other measurements.
    """
    splits = settings["dataset"]["splits"]
    evaluated = [evaluation["split"] for evaluation in settings["evaluations"]]
    ordered = sorted(dict.fromkeys([*evaluated, *splits]), key=lambda name: splits[name]["role"] != "validation")
    tests = [
        name for name in evaluated if splits[name]["role"] == "test" and not may_ignore_seed(splits[name]["ranges"])
    ]
    names = {name: name for name in ordered if splits[name]["role"] != "test"}
    return names | {get_trial_split_name(name): name for name in tests}


def _build_debug_stages(settings: Json, name: str, split: str) -> Iterator[Stage]:
    """Yield the plan's stages, and those that run `name` and its tuning trials on `split` even if the plan does not."""
    context = GraphContext(settings)
    if split in context.splits:
        yield from build_estimate_stages(context, [name], split)
        for replica in list_replicas(settings, name) if name in settings["tuning"] else ():
            for index in range(len(settings["tuning"][name]["trials"])):
                yield build_trial_estimate_stage(context, replica, index, split)
    yield from build_stages(settings)


def select_debug_target(plan: Plan, requested: str, split: str | None) -> DebugTarget:
    """Return the stage that `requested` names. Without a cell, a seed or a tuned fit's trial, it is the first."""
    variant, _, cell_name = requested.partition("@")
    cell, name = _select_cell(plan, cell_name), get_base_name(variant.removeprefix(FIT_PREFIX))
    if name not in (names := list_estimator_names(cell.settings)):
        message = f"--debug names '{name}', and the plan has no such model or estimator"
        raise build_refusal("unknown-reference", message, suggest_choice(name, names))
    split, source_split = _select_split(cell.settings, split)
    graph = join_cells(
        [(labels, sort_stages(_build_debug_stages(settings, name, split))) for labels, settings in plan.cells]
    )
    stages = _list_runnable_stages(graph, cell, split)
    is_fit = variant.startswith(FIT_PREFIX)
    matches = [
        each for each in stages if each == variant or each.startswith(variant + ("~" if is_fit else REPLICA_MARKER))
    ]
    if not matches:
        message = f"--debug names '{variant}', which the plan does not run"
        raise build_refusal("unknown-reference", message, suggest_choice(variant, stages))
    stage = stages[min(matches, key=lambda each: each.count("~"))]
    problem = ProblemProperties(cell.settings["dataset"]["splits"][source_split]["ranges"])
    scoring = {} if is_fit else problem.resolve_scoring(cell.settings["scoring"])
    return DebugTarget(select_upstream(graph, [stage.name]), stage, scoring)


def _list_runnable_stages(graph: Graph, cell: Cell, split: str) -> dict[str, Stage]:
    """Return the user fits of `cell`, and its estimators on `split`, by the names that `--debug` takes."""
    stages = {}
    for stage in (stage for stage in graph.values() if stage.cell.items() <= cell.labels.items()):
        kind, name, *splits = stage.name.partition("@")[0].split("/")
        if stage.function == USER_FIT_FUNCTION:
            stages[FIT_PREFIX + name] = stage
        elif (kind, splits) == ("estimate", [split]):
            stages[name] = stage
    return stages


def _select_cell(plan: Plan, cell_name: str) -> Cell:
    cells = {"+".join(cell.labels.values()): cell for cell in plan.cells}
    for name, cell in cells.items():
        if set(cell_name.split("+")) <= {"", *name.split("+")}:
            return cell
    message = f"expected a cell of the sweep, found '{cell_name}'"
    raise build_refusal("unknown-reference", message, suggest_choice(cell_name, filter(None, cells)))


def _select_split(settings: Json, requested: str | None) -> tuple[str, str]:
    """Return the split to run on, and the plan's split that it is drawn from."""
    allowed = list_debug_splits(settings)
    if (split := requested or next(iter(allowed), "")) in allowed:
        return split, allowed[split]
    if not split or get_base_name(split) in settings["dataset"]["splits"]:
        fix = f"Use --split with {' or '.join(allowed)}." if allowed else "Add a validation split."
        raise build_refusal("wrong-role", "--debug shows the truth, so it never runs on a test split", fix)
    raise build_refusal("unknown-reference", f"expected a known split, found '{split}'", suggest_choice(split, allowed))
