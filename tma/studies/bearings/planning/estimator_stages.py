"""Build the stages that fit and run an estimator."""

import math
from collections.abc import Iterator
from dataclasses import replace

from tma.engine.canonical import Json
from tma.engine.stage import Stage
from tma.engine.store import METADATA_FILE
from tma.engine.variant_names import get_base_name
from tma.studies.bearings.estimator_traits import get_kind_traits
from tma.studies.bearings.kinds import ESTIMATORS, FIT_FUNCTIONS
from tma.studies.bearings.planning.estimators import (
    get_claim_settings,
    get_estimator_arguments,
    get_estimator_inputs,
    include_dependencies,
)
from tma.studies.bearings.planning.graph_context import (
    MIN_PART_COST_S,
    STAGES_PACKAGE,
    GraphContext,
    get_trial_split_name,
)
from tma.studies.bearings.planning.seeds import list_replicas
from tma.studies.bearings.planning.training import (
    attach_user_code,
    build_user_fit_stage,
    get_model_stage_name,
    get_network_modules,
    get_network_revisions,
)


def build_estimate_stages(context: GraphContext, names: list[str], split: str) -> Iterator[Stage]:
    """Yield the stages that run each replica of `names`, and the estimators that they take as inputs, on `split`."""
    for name in include_dependencies(context.settings, list_replicas(context.settings, *names)):
        if model := context.settings["models"].get(name):
            stage = build_prediction_stage(context, name, model, split)
        else:
            stage = build_estimator_stage(context, f"estimate/{name}/{split}", "estimation:run_estimation", name, split)
            if split in context.data_stages:
                stage = replace(stage, recorded={METADATA_FILE: f"timing/{split}/{name}{{cell}}.json"})
        spend = context.describe_spend(split)
        trial = f"estimate/{name}/{get_trial_split_name(split)}" if spend else None
        yield replace(stage, disk_bytes=context.estimate_output_bytes(split), spend=spend, trial=trial)


def build_prediction_stage(context: GraphContext, name: str, model: Json, split: str) -> Stage:
    modules = get_network_modules(model["network"])
    stage = Stage(
        f"estimate/{name}/{split}",
        f"{STAGES_PACKAGE}.prediction:run_prediction",
        {"modules": modules} | context.row_settings,
        {"data": f"data/{split}", "model": get_model_stage_name(name, model)},
        tuple(modules.values()),
        revisions=get_network_revisions(model["network"]),
        threads=1,
        owner=name,
    )
    return attach_user_code(stage, model["network"]["shape"])


def build_estimator_stage(
    context: GraphContext, stage_name: str, function: str, name: str, split: str, overrides: Json | None = None
) -> Stage:
    """Return a stage whose `function` calls the estimator `name` on `split`, with `overrides` of its settings."""
    estimator = context.settings["estimators"][name] | (overrides or {})
    sources = get_estimator_inputs(context.settings, name)
    kind, is_fitted = get_kind_traits(estimator["kind"]), estimator["kind"] in FIT_FUNCTIONS
    chunk_size = math.ceil(MIN_PART_COST_S * 1e6 / kind.cost_us) if kind.cost_us > 1000 else None
    settings = {
        "kind": estimator["kind"],
        "settings": get_estimator_arguments(estimator),
        "inputs": list(sources),
        "chunk": chunk_size,
        **context.row_settings,
    }
    inputs = {"data": f"data/{split}"} | {role: f"estimate/{source}/{split}" for role, source in sources.items()}
    if is_fitted or name in context.settings["tuning"]:
        inputs["settings"] = f"fit/{name}" if is_fitted else f"tune/{get_base_name(name)}"
        if get_base_name(name) in context.settings.get("seeds", {}):
            settings["overrides"] = {"seed": estimator["seed"]}  # Tuning makes one choice for all replicas.
    if "fit" in estimator:
        inputs["fitted"] = f"fit/{name}"
    size = context.splits[split]["size"]
    cost_s = size * kind.cost_us * 1e-6
    stage = Stage(
        stage_name,
        f"{STAGES_PACKAGE}.{function}",
        settings,
        inputs,
        (ESTIMATORS[estimator["kind"]],),
        revisions={f"estimator/{estimator['kind']}": kind.revision},
        claim=get_claim_settings(estimator, context.get_properties(split).process_noise_m2_s3),
        may_use_gpu="function" in estimator,
        max_parts=size if "function" in estimator else min(math.ceil(cost_s / MIN_PART_COST_S), size),
        cost_s=cost_s,
        owner=name,
    )
    return context.attach_models(attach_user_code(stage, estimator, estimator.get("motion", {})), data=split)


def build_fit_stages(context: GraphContext, name: str, estimator: Json) -> Iterator[Stage]:
    """Yield the stage that fits `estimator` to its training split, if it has one."""
    if "fit" in estimator:
        splits = {role: estimator[f"{role}_split"] for role in ("train", "validation")}
        yield context.attach_models(build_user_fit_stage(name, estimator), **splits)
    if fit := FIT_FUNCTIONS.get(estimator["kind"]):
        inputs = {"train": f"data/{estimator['train_split']}"}
        yield Stage(
            f"fit/{name}", f"{STAGES_PACKAGE}.fitting:fit_settings", {"function": fit}, inputs, (fit,), owner=name
        )
