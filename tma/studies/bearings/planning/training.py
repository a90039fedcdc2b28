"""Build the stages that train, fit or load a model."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from tma.engine.canonical import Json
from tma.engine.stage import Stage
from tma.evidence.records import FITTED_FILE
from tma.learning.planning import ADOPT_FUNCTION, build_training_stage, extract_recipe, get_recorded_files
from tma.studies.bearings.kinds import BATCHES_REVISION, FEATURE_SETS, HEADS, MODEL_SCHEMA, MODELS
from tma.studies.bearings.planning.estimators import get_fit_arguments

USER_FIT_FUNCTION = "tma.studies.bearings.stages.user_fit:run_user_fit"


def get_model_stage_name(name: str, model: Json) -> str:
    return f"{'frozen' if model['frozen'] else 'train'}/{name}"


def get_network_modules(network: Json) -> dict[str, str]:
    features, head = FEATURE_SETS[network["feature_set"]], HEADS[network["head"]]
    return {"backbone": MODELS[network["model_kind"]].backbone, "features": features.module, "head": head.module}


def get_network_revisions(network: Json) -> dict[str, int]:
    return {
        f"model/{network['model_kind']}": MODELS[network["model_kind"]].revision,
        f"features/{network['feature_set']}": FEATURE_SETS[network["feature_set"]].revision,
        f"head/{network['head']}": HEADS[network["head"]].revision,
    }


def attach_user_code(stage: Stage, *configs: Json) -> Stage:
    """Return `stage` with the user functions named in `configs`: estimators, ranges, models or network shapes."""
    user_configs = [config for config in configs if "function" in config]
    numbered_configs = enumerate(user_configs, len(stage.user_functions))
    settings = stage.user_settings | {f"function {index}": config["settings"] for index, config in numbered_configs}
    functions = (*stage.user_functions, *(config["function"] for config in user_configs))
    return replace(
        stage, user_functions=functions, user_settings=settings, threads=stage.threads or int(bool(user_configs))
    )


def build_model_stages(
    settings: Json, name: str, data_stages: Mapping[str, Stage], prerequisites: tuple[str, ...]
) -> Iterator[Stage]:
    """Yield the stages that produce the model `name`. Training starts only after the `prerequisites` stages pass."""
    model = settings["models"][name]
    parent = model.get("parent", {})
    if "record" in parent:
        pin = {key: parent[key] for key in ("model", "weights_sha256", "normalisation")}
        source = Stage(
            f"parent/{name}",
            ADOPT_FUNCTION,
            pin,
            claim={"weights": parent["weights_sha256"], "normalisation": parent["normalisation"]},
            parent_record=parent["record"],
        )
    elif parent:
        inputs = {"parent": get_model_stage_name(parent["model"], settings["models"][parent["model"]])}
        source = Stage(f"parent/{name}", ADOPT_FUNCTION, inputs=inputs)
    else:
        feature_settings = {
            "feature_set": settings["feature_set"],
            "module": FEATURE_SETS[settings["feature_set"]].module,
        }
        split, function = model["train_split"], "tma.studies.bearings.stages.normalisation:fit_normalisation"
        source = Stage(
            f"features/{split}", function, feature_settings, {"train": f"data/{split}"}, (feature_settings["module"],)
        )
    if model["frozen"]:
        yield replace(source, name=get_model_stage_name(name, model), owner=name, recorded=get_recorded_files(name))
    else:
        yield source
        stage = _build_training_stage(name, model, data_stages[model["train_split"]])
        inputs = {**stage.inputs, "parent" if parent else "features": source.name}
        yield replace(stage, inputs=inputs, after=prerequisites)


def build_user_fit_stage(name: str, estimator: Json) -> Stage:
    settings = {"fit": estimator["fit"], **get_fit_arguments(estimator)}
    stage = Stage(
        f"fit/{name}",
        USER_FIT_FUNCTION,
        settings,
        {role: f"data/{estimator[f'{role}_split']}" for role in ("train", "validation")},
        claim={"seed": estimator["seed"]},
        may_use_gpu=True,
        cost_s=60,
        resumable_with=settings,
        owner=name,
        recorded={FITTED_FILE: f"fitted/{name}{{cell}}/{FITTED_FILE}"},
    )
    return attach_user_code(stage, {"function": estimator["fit"], "settings": estimator["settings"]})


def _build_training_stage(name: str, model: Json, train_data: Stage) -> Stage:
    network, budget = model["network"], model["budget"]
    recipe, modules = extract_recipe(model, ("loss_weights", "shuffled_labels", "mirror")), get_network_modules(network)
    settings = {"network": network, "modules": modules, "recipe": recipe}
    selects, configs = tuple(modules.values()), [network["shape"]]
    if model["fresh_scenarios"]:
        settings["more"] = train_data.settings
        selects = selects + train_data.selected_code
        configs = [*configs, train_data.settings["ranges"], train_data.settings["ranges"].get("prior", {})]
    scenario_count = min(
        budget["max_epochs"] * train_data.settings["size"], budget.get("max_steps", 10**12) * model["batch_size"]
    )
    revisions = get_network_revisions(network) | {"batches": BATCHES_REVISION}
    stage = build_training_stage(
        name, "tma.studies.bearings.stages.training:train_model", settings, MODEL_SCHEMA, revisions
    )
    return replace(
        attach_user_code(stage, *configs),
        claim=stage.claim | ({"fresh_scenarios": True} if model["fresh_scenarios"] else {}),
        inputs={"train": train_data.name, "validation": f"data/{model['validation_split']}"},
        selected_code=selects,
        cost_s=5 + scenario_count * MODELS[network["model_kind"]].cost_us * 1e-6,
    )
