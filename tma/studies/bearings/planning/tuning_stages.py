"""Build the stages that tune a model or an estimator. One choice serves all of its replicas."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tma.engine.canonical import Json, hash_json
from tma.engine.stage import Stage
from tma.engine.variant_names import format_trial_name, get_base_name
from tma.learning.planning import get_recorded_files
from tma.studies.bearings.planning.estimator_stages import (
    build_estimate_stages,
    build_estimator_stage,
    build_fit_stages,
    build_prediction_stage,
)
from tma.studies.bearings.planning.estimators import get_estimator_inputs, get_fit_arguments
from tma.studies.bearings.planning.graph_context import STAGES_PACKAGE, GraphContext
from tma.studies.bearings.planning.measures import list_measure_configs, select_user_measures
from tma.studies.bearings.planning.seeds import describe_replicas, get_seeds, list_replicas
from tma.studies.bearings.planning.training import attach_user_code, build_model_stages, build_user_fit_stage

_TUNING_FUNCTION = "tuning:tune_estimator"


def build_tuning_stages(context: GraphContext, name: str) -> Iterator[Stage]:
    """Yield the stage that chooses a trial, and the estimates of the other estimators that it reads."""
    settings, tuning = context.settings, context.settings["tuning"][name]
    split, criterion, replicas = tuning["split"], tuning["criterion"], list_replicas(settings, name)
    yield from build_estimate_stages(
        context, [*get_estimator_inputs(settings, name).values(), *tuning["others"]], split
    )
    if name in settings["models"]:
        stage = Stage(f"tune/{name}", f"{STAGES_PACKAGE}.{_TUNING_FUNCTION}", context.row_settings, owner=name)
    else:
        stage = build_estimator_stage(context, f"tune/{name}", _TUNING_FUNCTION, name, split)
    inputs, seeds = {"data": f"data/{split}"}, {"seeds": get_seeds(settings, name)} if len(replicas) > 1 else {}
    for index, replica in enumerate(replicas):
        prefix = f"replica{index}/" if seeds else ""
        inputs |= {prefix + alias: source for alias, source in _get_trial_inputs(context, replica).items()}
    inputs |= {
        f"estimates/{other}": f"estimate/{other}/{split}" for other in list_replicas(settings, *tuning["others"])
    }
    measures = criterion.get("measures") or [check["measure"] for check in criterion["checks"]]
    scoring = select_user_measures(context.resolve_scoring(split), measures)
    stage = attach_user_code(stage, *list_measure_configs(scoring))
    yield replace(
        stage,
        settings=stage.settings
        | {"trials": tuning["trials"], "criterion": criterion, "name": name, "scoring": scoring}
        | seeds
        | describe_replicas(settings, [name, *tuning["others"]]),
        inputs=inputs,
        claim=stage.claim
        | {"grid": list(tuning["grid"].items()), "criterion": criterion, "scoring": context.claimed_scoring}
        | seeds,
        user_settings=stage.user_settings | {"grid": tuning["grid"]},
        max_parts=1,
        cost_s=stage.cost_s * len(tuning["trials"]) * len(replicas),
        recorded={"tuning.json": f"tuning/{name}{{cell}}.json"},
    )


def _get_trial_inputs(context: GraphContext, replica: str) -> dict[str, str]:
    """Return the estimates of each trial or, if the tuning stage runs the trials itself, the estimator's inputs."""
    tuning = context.settings["tuning"][replica]
    split, indices = tuning["split"], range(len(tuning["trials"]))
    if tuning.get("fit_per_trial"):
        return {f"trial/{index}": f"estimate/{format_trial_name(replica, index)}/{split}" for index in indices}
    inputs = build_trial_estimate_stage(context, replica, 0, split).inputs
    return {alias: source for alias, source in inputs.items() if alias != "data"}


def build_trial_training_stages(context: GraphContext, name: str, prerequisites: tuple[str, ...]) -> Iterator[Stage]:
    """Yield the training or fit of each trial of the replica `name`, its estimates, and the selection of one.

    Each trial runs in its own stage, because a user function may cache its fitted state in a global variable.
    """
    settings, tuning = context.settings, context.settings["tuning"][name]
    trials, is_model = [trial["settings"] for trial in tuning["trials"]], name in settings["models"]
    inputs = {"settings": f"tune/{get_base_name(name)}"}
    for index, trial in enumerate(trials):
        if is_model:
            trial_name = format_trial_name(name, index)
            with_trial = settings | {"models": settings["models"] | {trial_name: trial}}
            yield from build_model_stages(with_trial, trial_name, context.data_stages, prerequisites)
        else:
            trial_name = _get_fitted_trial_name(name, trials, index)
            yield from build_fit_stages(context, trial_name, settings["estimators"][name] | trial)
        inputs[f"trial/{index}"] = f"{'train' if is_model else 'fit'}/{trial_name}"
        yield build_trial_estimate_stage(context, name, index, tuning["split"])
    recorded = (
        get_recorded_files(name) if is_model else build_user_fit_stage(name, settings["estimators"][name]).recorded
    )
    base_trials = [trial["settings"] for trial in settings["tuning"][get_base_name(name)]["trials"]]
    yield Stage(
        f"{'train' if is_model else 'fit'}/{name}",
        f"{STAGES_PACKAGE}.tuning:select_chosen_trial",
        {"trials": base_trials, "files": list(recorded)},
        inputs,
        owner=name,
        recorded=recorded,
    )


def build_trial_estimate_stage(context: GraphContext, name: str, index: int, split: str) -> Stage:
    """Return a stage that runs trial `index` of the replica `name` on `split`, and does not depend on the tuning."""
    tuning, trial_name = context.settings["tuning"][name], format_trial_name(name, index)
    trials = [trial["settings"] for trial in tuning["trials"]]
    if name in context.settings["models"]:
        stage = build_prediction_stage(context, trial_name, trials[index], split)
    else:
        stage_name, function = f"estimate/{trial_name}/{split}", "estimation:run_estimation"
        stage = build_estimator_stage(context, stage_name, function, name, split, trials[index])
        inputs = {alias: source for alias, source in stage.inputs.items() if alias != "settings"}
        if tuning.get("fit_per_trial"):
            inputs["fitted"] = f"fit/{_get_fitted_trial_name(name, trials, index)}"
        stage = replace(stage, inputs=inputs)
    return replace(stage, disk_bytes=context.estimate_output_bytes(split))


def _get_fitted_trial_name(name: str, trials: Sequence[Json], index: int) -> str:
    """Return the name of the first trial whose `fit` has the same arguments as that of trial `index`."""
    digest = hash_json(get_fit_arguments(trials[index]))
    first_index = next(i for i, trial in enumerate(trials) if hash_json(get_fit_arguments(trial)) == digest)
    return format_trial_name(name, first_index)
