"""Build the stages of a resolved plan."""

from collections.abc import Iterator
from dataclasses import replace

from tma.engine.canonical import Json
from tma.engine.stage import Stage
from tma.plan.evaluations import build_gate_stage, group_estimators_by_split, iter_gated_evaluations
from tma.plan.plan import SMOKE_SEED
from tma.studies.bearings.kinds import FIT_FUNCTIONS
from tma.studies.bearings.planning.controls import (
    CONTROL_SCENARIO_COUNT,
    find_training_splits,
    list_controlled_estimators,
    list_fitted_on_split,
)
from tma.studies.bearings.planning.estimator_stages import (
    build_estimate_stages,
    build_estimator_stage,
    build_fit_stages,
)
from tma.studies.bearings.planning.estimators import (
    BOUND_NAME,
    include_dependencies,
    list_estimator_names,
)
from tma.studies.bearings.planning.graph_context import (
    STAGES_PACKAGE,
    GraphContext,
    get_trial_split_name,
    partition_data_stage,
)
from tma.studies.bearings.planning.measures import list_measure_configs, select_user_measures
from tma.studies.bearings.planning.memory import build_memory_stages
from tma.studies.bearings.planning.seeds import describe_replicas, list_replicas
from tma.studies.bearings.planning.self_test import build_self_test_stage
from tma.studies.bearings.planning.training import (
    attach_user_code,
    build_model_stages,
    get_model_stage_name,
)
from tma.studies.bearings.planning.tuning_stages import build_trial_training_stages, build_tuning_stages

TRIAL_SCENARIO_COUNT = 4


def build_stages(settings: Json) -> Iterator[Stage]:
    context = GraphContext(settings)
    for stage in context.data_stages.values():
        yield from partition_data_stage(stage)
    yield (g0 := build_self_test_stage(settings))
    prerequisites = (g0.name, *(stage.name for stage in context.data_stages.values()))
    for name in list_estimator_names(settings):
        for replica in list_replicas(settings, name):
            yield from _build_training_stages(context, replica, prerequisites)
        if name in settings["tuning"] and settings["estimators"].get(name, {}).get("kind") not in FIT_FUNCTIONS:
            yield from build_tuning_stages(context, name)
    for split, scored_names in group_estimators_by_split(settings["evaluations"]).items():
        yield from _build_trial_stages(context, scored_names, split) if context.describe_spend(split) else ()
        yield from build_estimate_stages(context, scored_names, split)
        for name in scored_names:
            yield from _build_score_stages(context, name, split)
        if scored_names and not context.get_properties(split).no_bound_reason:
            ranges = context.splits[split]["ranges"]
            model = {key: ranges[key] for key in ("prior", "process_noise_m2_s3") if ranges.get(key)}
            stage = Stage(
                f"bound/{split}", f"{STAGES_PACKAGE}.bound:compute_bound", context.resolve_scoring(split) | model
            )
            stage = context.attach_models(context.bind_to_split(stage, BOUND_NAME, split), data=split)
            has_trial = stage.spend and stage.user_functions  # Its claim needs the files that the models read.
            yield replace(stage, trial=f"data/{get_trial_split_name(split)}") if has_trial else stage
    for name, evaluation in iter_gated_evaluations(settings["evaluations"]):
        yield from _build_gate_stages(context, evaluation, name)
    yield from build_memory_stages(context.settings)


def _build_training_stages(context: GraphContext, name: str, prerequisites: tuple[str, ...]) -> Iterator[Stage]:
    if context.settings["tuning"].get(name, {}).get("fit_per_trial"):
        return build_trial_training_stages(context, name, prerequisites)
    if name in context.settings["models"]:
        return build_model_stages(context.settings, name, context.data_stages, prerequisites)
    return build_fit_stages(context, name, context.settings["estimators"][name])


def _build_trial_stages(context: GraphContext, names: list[str], split: str) -> Iterator[Stage]:
    """Yield stages that run each estimator and measure on a few other scenarios, so that a crash spends nothing."""
    trial_split, size = get_trial_split_name(split), min(context.splits[split]["size"], TRIAL_SCENARIO_COUNT)
    context.splits[trial_split] = context.splits[split] | {"size": size, "seed": SMOKE_SEED, "role": "validation"}
    data_stage = context.build_data_stage(trial_split)
    yield replace(data_stage, pinned=False, split=None)
    yield from (replace(stage, max_parts=1) for stage in build_estimate_stages(context, names, trial_split))
    replicas, scoring = list_replicas(context.settings, *names), context.resolve_scoring(split)
    inputs = {f"estimates/{n}": f"estimate/{n}/{trial_split}" for n in include_dependencies(context.settings, replicas)}
    stage = Stage(
        f"summary/{trial_split}",
        f"{STAGES_PACKAGE}.trial:summarise_trial",
        {"scoring": scoring, "scored": replicas} if scoring.get("measures") else {},
        inputs={"data": data_stage.name, **inputs},
        # For one problem, only these values change the trial data.
        claim={
            "split": split,
            "size": size,
            "shares": data_stage.settings["ranges"].get("shares"),
            **context.row_settings,
        },
    )
    yield attach_user_code(stage, *list_measure_configs(scoring))


def _build_score_stages(context: GraphContext, name: str, split: str) -> Iterator[Stage]:
    """Yield a stage that scores each replica of `name` and, if there are several, one that averages their scores."""
    scoring, replicas = context.resolve_scoring(split), list_replicas(context.settings, name)

    def build_stage(estimator: str, function: str, inputs: dict[str, str]) -> Stage:
        stage = Stage(f"score/{estimator}/{split}", f"{STAGES_PACKAGE}.scoring:{function}", scoring, inputs, owner=name)
        stage = attach_user_code(context.bind_to_split(stage, estimator, split), *list_measure_configs(scoring))
        return replace(stage, trial=context.get_trial_summary_name(split)) if stage.user_functions else stage

    if len(replicas) > 1:
        inputs = {f"estimates/{index}": f"estimate/{replica}/{split}" for index, replica in enumerate(replicas)}
        caches = {f"scores/{index}": f"score/{replica}/{split}" for index, replica in enumerate(replicas)}
        yield replace(build_stage(name, "average_seeds", inputs), caches=caches)
    for replica in replicas:
        stage = build_stage(replica, "score_estimator", {"estimates": f"estimate/{replica}/{split}"})
        yield replace(stage, recorded={"engagements.json": f"engagements/{split}/{replica}{{cell}}.json"})


def _build_gate_stages(context: GraphContext, evaluation: Json, name: str) -> Iterator[Stage]:
    split, models, estimators = evaluation["split"], context.settings["models"], context.settings["estimators"]
    causal, traced = (
        include_dependencies(context.settings, list_replicas(context.settings, *evaluation[key]))
        for key in ("causal", "players")
    )
    user_estimators = [n for n in causal if "function" in estimators.get(n, {})]
    checks = [
        build_estimator_stage(context, f"causal/{n}/{split}", "causality:check_causality", n, split)
        for n in user_estimators
    ]
    yield from checks
    inputs = {"data": f"data/{split}"} | {f"estimates/{n}": f"estimate/{n}/{split}" for n in traced}
    inputs |= {f"model/{n}": get_model_stage_name(n, models[n]) for n in traced if n in models}
    controls: dict[str, list[str]] = {}
    control_inputs: dict[str, str] = {}
    for estimator in list_controlled_estimators(context.settings, evaluation):
        if training_splits := find_training_splits(context.settings, estimator, split):
            controls[estimator] = list(training_splits)
            control_inputs |= {f"control/{source}": f"data/{source}" for source in training_splits}
        for source in (source for source in training_splits if source not in context.splits):
            context.splits[source] = training_splits[source]
            yield replace(context.build_data_stage(source), pinned=False, split=None)
    stage = build_gate_stage(name, f"{STAGES_PACKAGE}.gate:evaluate_gate", evaluation)
    measures = (check["measure"] for gate in evaluation["gates"] for check in gate["checks"])
    scoring = select_user_measures(context.resolve_scoring(split), measures)
    settings = {
        "scoring": scoring,
        **describe_replicas(context.settings, evaluation["players"]),
        "controls": controls,
        "control_size": CONTROL_SCENARIO_COUNT,
        "fitted_on_split": list_fitted_on_split(context.settings, evaluation),
    }
    yield replace(
        attach_user_code(stage, *list_measure_configs(scoring)),
        settings=stage.settings | settings,
        inputs=inputs | control_inputs,
        unclaimed_inputs=tuple(control_inputs),
        after=tuple(check.name for check in checks),
        claim=stage.claim | {"scoring": context.claimed_scoring},
        spend=context.describe_spend(split),
        trial=context.get_trial_summary_name(split),
    )
