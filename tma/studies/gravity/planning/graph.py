"""The stages of a resolved plan."""

from collections.abc import Iterator
from dataclasses import replace

from tma.engine.canonical import Json
from tma.engine.stage import Stage
from tma.learning.planning import build_training_stage, extract_recipe
from tma.plan.evaluations import build_gate_stage, group_estimators_by_split, iter_gated_evaluations
from tma.studies.gravity.names import MODELS, VAE

STAGES_PACKAGE = "tma.studies.gravity.stages"
VAE_REVISION, DYNAMICS_REVISION = 1, 1  # Each covers that network's examples, loss and outputs.
STATE_BYTES, ACTION_COUNT = 56, 3
FIXED_RECIPE = {"train_scope": "all", "length_bucketing": False}
COMPARISON_SETTINGS = {"slice": "memory", "headline": {"after_flip": "all", "cold_start": "all"}}  # For `tma compare`.


def build_stages(settings: Json) -> Iterator[Stage]:
    for name, split in settings["dataset"]["splits"].items():
        split_settings = {"name": name, **split}
        yield Stage(
            f"data/{name}",
            f"{STAGES_PACKAGE}.data:generate_split",
            split_settings,
            disk_bytes=_count_frames(split) * STATE_BYTES,
            pinned=True,
        )
    yield _build_vae_stage(settings["vae"])
    estimators_by_split = group_estimators_by_split(settings["evaluations"])
    model_splits = [model[key] for model in settings["models"].values() for key in ("train_split", "validation_split")]
    yield from (_build_latents_stage(settings, split) for split in dict.fromkeys((*model_splits, *estimators_by_split)))
    yield from (
        _build_dynamics_stage(name, model, settings["vae"]["latents"]) for name, model in settings["models"].items()
    )
    for split, names in estimators_by_split.items():
        for name in names:
            yield from _build_experiment_stages(settings, name, split)
    for name, evaluation in iter_gated_evaluations(settings["evaluations"]):
        inputs = {
            f"estimates/{estimator}": f"estimate/{estimator}/{evaluation['split']}"
            for estimator in evaluation["players"]
        }
        yield replace(build_gate_stage(name, "tma.stats.metric_gate:run_gate_stage", evaluation), inputs=inputs)


def _count_frames(split: Json) -> int:
    return sum(kind["count"] * (kind["steps"] + 1) for kind in split["episodes"])


def _get_split_inputs(model: Json, stage: str) -> dict[str, str]:
    return {role: f"{stage}/{model[f'{role}_split']}" for role in ("train", "validation")}


def _build_vae_stage(vae: Json) -> Stage:
    network = {"shape": {key: vae[key] for key in ("frame_px", "channels", "latents")}}
    recipe = extract_recipe(vae, ("beta", "beta_warmup_epochs", "kl_floor_nats")) | FIXED_RECIPE
    stage = build_training_stage(
        VAE,
        f"{STAGES_PACKAGE}.vision:train_autoencoder",
        {"network": network, "recipe": recipe},
        "gravity/vae.schema.json",
        {"gravity/vae": VAE_REVISION},
    )
    return replace(stage, inputs=_get_split_inputs(vae, "data"), cost_s=100)


def _build_latents_stage(settings: Json, split: str) -> Stage:
    inputs = {"data": f"data/{split}", "vae": f"train/{VAE}"}
    frame_count = _count_frames(settings["dataset"]["splits"][split])
    stage = Stage(
        f"latents/{split}",
        f"{STAGES_PACKAGE}.latents:encode_split",
        inputs=inputs,
        threads=1,
        cost_s=frame_count * 3e-5,
    )
    return replace(stage, disk_bytes=frame_count * 8 * settings["vae"]["latents"])


def _build_dynamics_stage(name: str, model: Json, latent_count: int) -> Stage:
    kind = MODELS[model["model_kind"]]
    channels = {"latent": range(latent_count), "action": range(latent_count, latent_count + ACTION_COUNT)}
    shape = {key: model[key] for key in kind.shape}
    shape["ablated_channels"] = sorted(channel for part in model["ablated_inputs"] for channel in channels[part])
    network = {
        "model_kind": model["model_kind"],
        "shape": shape,
        "latents": latent_count,
        "components": model["components"],
    }
    recipe = extract_recipe(model, ("loss_weights", "window_frames", "window_stride")) | FIXED_RECIPE
    revisions = {f"model/{model['model_kind']}": kind.revision, "gravity/dynamics": DYNAMICS_REVISION}
    settings = {"backbone": kind.backbone, "network": network, "recipe": recipe}
    return replace(
        build_training_stage(
            name, f"{STAGES_PACKAGE}.training:train_dynamics", settings, "gravity/model.schema.json", revisions
        ),
        inputs=_get_split_inputs(model, "data") | {"vae": f"train/{VAE}"},
        caches={f"latents/{role}": source for role, source in _get_split_inputs(model, "latents").items()},
        selected_code=(kind.backbone,),
        cost_s=kind.cost_us * 1e-6 * model["batch_size"] * model["budget"].get("max_steps", 2500),
    )


def _build_experiment_stages(settings: Json, name: str, split: str) -> Iterator[Stage]:
    world, model = settings["dataset"]["splits"][split]["world"], settings["models"].get(name)
    backbone = MODELS[model["model_kind"]].backbone if model else None
    estimate = Stage(
        f"estimate/{name}/{split}",
        f"{STAGES_PACKAGE}.experiments:run_experiments",
        {"subject": backbone or name, "world": world, "dreams": settings["dreams"]},
        {"data": f"data/{split}", "vae": f"train/{VAE}", "latents": f"latents/{split}"}
        | ({"model": f"train/{name}"} if model else {}),
        (backbone,) if backbone else (),
        threads=1,
        cost_s=20,
        owner=name,
        recorded={"strip.png": f"strips/{split}/{name}{{cell}}.png"},
    )
    yield estimate
    inputs = {"data": f"data/{split}", "estimates": estimate.name}
    yield Stage(
        f"score/{name}/{split}",
        "tma.stats.metric_samples:run_score_stage",
        COMPARISON_SETTINGS,
        inputs,
        owner=name,
        labels={"estimator": name, "split": split},
    )
