"""Lint a plan's `memory` block and build its stages."""

from collections.abc import Iterator
from dataclasses import replace

from tma.engine.canonical import Json
from tma.engine.stage import Stage
from tma.errors import Diagnostic
from tma.plan import lint
from tma.plan.document import Document
from tma.plan.workspace import Workspace
from tma.studies.bearings.kinds import FEATURE_SETS
from tma.studies.bearings.planning.models import lint_network_compatibility, lint_split_role
from tma.studies.bearings.planning.problem_properties import ProblemProperties
from tma.studies.bearings.planning.seeds import list_replicas
from tma.studies.bearings.planning.training import attach_user_code, get_model_stage_name, get_network_modules

ONE_ROW_BASELINE = "one-row"


def resolve_memory(plan: Document, workspace: Workspace) -> Iterator[Diagnostic]:
    if (memory := plan.data.get("memory")) is None:
        return
    models, splits, split = plan.data["models"], plan.data["dataset"]["splits"], memory["split"]
    memory["edges_s"].sort()
    yield from lint_split_role(plan, ("memory", "split"), "validation")
    if split in splits and not ProblemProperties(splits[split]["ranges"]).can_turn:
        message = f"expected a problem whose targets turn, and those of '{split}' never do"
        yield plan.make_diagnostic("scoring-unanswerable", ("memory", "split"), message, "Choose other ranges.")
    for name in memory["models"]:
        yield from lint.check_reference(plan, ("memory", "models"), name, "model", models)
        yield from lint_network_compatibility(plan, name, split) if name in models else ()
        if name in models and not models[name]["network"]["causal"]:
            message = f"expected causal models to probe, and '{name}' reads later bearings"
            yield plan.make_diagnostic("not-causal", ("memory", "models"), message, "Remove it from `memory.models`.")
        if name in models and FEATURE_SETS[feature_set := models[name]["network"]["feature_set"]].bins_rows:
            message = f"expected models that read every row, and '{name}' reads {feature_set}"
            yield plan.make_diagnostic(
                "feature-set-mismatch", ("memory", "models"), message, "Use another feature set."
            )
        if name == ONE_ROW_BASELINE:
            message = f"expected a unique name, but '{name}' is reserved for the probe baseline"
            yield plan.make_diagnostic("name-clash", ("memory", "models"), message, "Rename the model.")


def build_memory_stages(settings: Json) -> Iterator[Stage]:
    if memory := settings.get("memory"):
        replicas = list_replicas(settings, *memory["models"])
        yield from (_build_probe_stage(settings, name, name) for name in replicas)
        yield replace(_build_probe_stage(settings, ONE_ROW_BASELINE, replicas[0]), cost_s=2)


def _build_probe_stage(settings: Json, name: str, model_name: str) -> Stage:
    model, split = settings["models"][model_name], settings["memory"]["split"]
    modules = get_network_modules(model["network"])
    stage = Stage(
        f"probe/{name}/{split}",
        "tma.studies.bearings.stages.memory:probe_turn_memory",
        {"modules": modules, "edges_s": settings["memory"]["edges_s"], "one_row": name == ONE_ROW_BASELINE},
        {"data": f"data/{split}", "model": get_model_stage_name(model_name, model)},
        tuple(modules.values()),
        threads=1,
        cost_s=10,
        owner=name,
        labels={"estimator": name, "split": split},
    )
    return attach_user_code(stage, model["network"]["shape"])
