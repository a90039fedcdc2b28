"""The definition of the bearings-only study, for the plan loader and the interpreter."""

from collections.abc import Iterator

from tma.errors import Diagnostic
from tma.plan.document import Document
from tma.plan.plan import Study
from tma.plan.workspace import Workspace
from tma.studies.bearings.planning import graph, smoke
from tma.studies.bearings.planning.data_files import lint_ship_overlap
from tma.studies.bearings.planning.estimators import resolve_estimators
from tma.studies.bearings.planning.evaluations import resolve_evaluations, resolve_tuning
from tma.studies.bearings.planning.measures import resolve_user_measures
from tma.studies.bearings.planning.memory import resolve_memory
from tma.studies.bearings.planning.models import expand_models, resolve_models
from tma.studies.bearings.planning.ranges import lint_ranges
from tma.studies.bearings.planning.seeds import lint_seeds
from tma.studies.bearings.planning.splits import expand_splits
from tma.studies.bearings.scoring.settings import Scoring

RESOLVERS = (
    resolve_user_measures,
    resolve_models,
    resolve_estimators,
    resolve_tuning,
    lint_seeds,
    resolve_evaluations,
    resolve_memory,
)


def expand_plan(plan: Document, workspace: Workspace) -> Iterator[Diagnostic]:
    yield from expand_splits(plan, workspace)
    yield from expand_models(plan, workspace)


def resolve_plan(plan: Document, workspace: Workspace) -> Iterator[Diagnostic]:
    for name in plan.data["dataset"]["splits"]:
        yield from lint_ranges(plan, ("dataset", "splits", name, "ranges"), workspace)
    plan.data["scoring"].setdefault("lost_at", Scoring.lost_at)
    yield from lint_ship_overlap(plan)
    for resolver in RESOLVERS:
        yield from resolver(plan, workspace)


STUDY = Study(
    "bearings/plan.schema.json",
    expand_plan,
    resolve_plan,
    graph.build_stages,
    smoke.build_smoke_settings,
    report="tma.studies.bearings.views.report:build_sections",
    preview="tma.studies.bearings.views.preview:plot_preview",
    sampler="tma.studies.bearings.scoring.scorer:build_sampler",
    debug_hints="tma.studies.bearings.planning.debug_commands:list_debug_commands",
)
