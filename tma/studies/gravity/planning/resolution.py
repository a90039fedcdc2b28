"""Expand a plan's splits, models and evaluations to their explicit form, and lint them."""

from collections.abc import Iterator

from tma.errors import Diagnostic
from tma.plan import lint
from tma.plan.document import Document, KeyPath
from tma.plan.gates import resolve_gate
from tma.plan.models import apply_model_defaults, check_model_shape
from tma.plan.workspace import Workspace
from tma.studies.gravity.names import METRIC_POINTS, REFERENCES, SIMULATOR, VAE

MIN_PROBE_EPISODES = 8


def expand_plan(plan: Document, workspace: Workspace) -> Iterator[Diagnostic]:
    source, dataset = plan.copy(), plan.data["dataset"]
    for name, split in dataset["splits"].items():
        keys = ("dataset", "splits", name)
        if "seed" not in split:
            plan.merge((*keys, "seed"), source, ("dataset", "seed"))
        split["world"] = dataset.get("world", {}) | split.get("world", {})
    seeds: dict[KeyPath, int] = {("dataset", "splits", n, "seed"): s["seed"] for n, s in dataset["splits"].items()}
    yield from lint.check_reservations(plan, workspace, seeds, {})
    for name in plan.data.get("models", {}):
        apply_model_defaults(plan, source, ("models", name))
    dataset.pop("world", None)
    for key in ("model_defaults", "budget"):
        plan.data.pop(key, None)


def resolve_plan(plan: Document, workspace: Workspace) -> Iterator[Diagnostic]:
    yield from _check_vae(plan)
    for name in plan.data["models"]:
        yield from _check_model(plan, name)
    for index in range(len(plan.data["evaluations"])):
        yield from _resolve_evaluation(plan, ("evaluations", index), workspace)


def _check_vae(plan: Document) -> Iterator[Diagnostic]:
    vae = plan.data["vae"]
    for key in ("train_split", "validation_split"):
        yield from lint.check_reference(plan, ("vae", key), vae[key], "split", plan.data["dataset"]["splits"])
    if vae["frame_px"] % (factor := 2 ** len(vae["channels"])):
        message = f"expected a frame_px that {len(vae['channels'])} stride-2 layers can halve, found {vae['frame_px']}"
        yield plan.make_diagnostic("out-of-range", ("vae", "frame_px"), message, f"Make it a multiple of {factor}.")


def _check_model(plan: Document, name: str) -> Iterator[Diagnostic]:
    keys, model, splits = ("models", name), plan.data["models"][name], plan.data["dataset"]["splits"]
    yield from check_model_shape(plan, keys)
    if name in REFERENCES:
        message = f"expected a unique model name, but '{name}' is reserved for a reference subject"
        yield plan.make_diagnostic("name-clash", keys, message, "Rename the model.", at_key=True)
    for key in ("train_split", "validation_split"):
        yield from lint.check_reference(plan, (*keys, key), model[key], "split", splits)
        kinds = splits.get(model[key], {}).get("episodes", [])
        if kinds and (max_steps := max(kind["steps"] for kind in kinds)) < model["window_frames"]:
            message = f"expected window_frames <= {max_steps} for '{model[key]}', found {model['window_frames']}"
            yield plan.make_diagnostic("out-of-range", (*keys, "window_frames"), message, "Lengthen the episodes.")


def _resolve_evaluation(plan: Document, keys: KeyPath, workspace: Workspace) -> Iterator[Diagnostic]:
    evaluation, models = plan[keys], plan.data["models"]
    subjects = [*models, VAE, SIMULATOR]
    for name in evaluation.get("estimators", []):
        yield from lint.check_reference(plan, (*keys, "estimators"), name, "estimator", subjects)
    if "gate" in evaluation:
        yield from resolve_gate(plan, keys, workspace, subjects, lambda _: True)
        yield from _check_gates(plan, keys)
    requested = evaluation.get("estimators", [] if "gate" in evaluation else subjects)
    evaluation["estimators"] = list(dict.fromkeys((*requested, *evaluation.get("players", []))))
    yield from _check_probe_split(plan, (*keys, "split"), evaluation["estimators"])


def _check_gates(plan: Document, keys: KeyPath) -> Iterator[Diagnostic]:
    for gate in plan[keys].get("gates", []):
        for check in gate["checks"]:
            if check["point"] not in METRIC_POINTS.get(check["slice"], {}).get(
                check["measure"].removesuffix(".null"), ()
            ):
                required_metric = f"{check['measure']} at {check['point']} in the slice {check['slice']}"
                message = f"{gate['gate']} needs {required_metric}, which this study does not measure"
                fix = "Choose another gate."
                yield plan.make_diagnostic("gate-unanswerable", (*keys, "gate"), message, fix)
                break


def _check_probe_split(plan: Document, keys: KeyPath, subjects: list[str]) -> Iterator[Diagnostic]:
    name, splits, models = plan[keys], plan.data["dataset"]["splits"], plan.data["models"]
    yield from lint.check_reference(plan, keys, name, "split", splits)
    recipes = {VAE: plan.data["vae"]} | {subject: models[subject] for subject in subjects if subject in models}
    if trained_on_split := [model_name for model_name, recipe in recipes.items() if recipe["train_split"] == name]:
        message = f"expected episodes that no subject trained on, but {trained_on_split[0]} trains on '{name}'"
        yield plan.make_diagnostic("wrong-role", keys, message, "Probe another split.")
    elif name in splits and (count := sum(kind["count"] for kind in splits[name]["episodes"])) < MIN_PROBE_EPISODES:
        message = f"expected at least {MIN_PROBE_EPISODES} episodes to probe, found {count}"
        yield plan.make_diagnostic("out-of-range", keys, message, "Add episodes.")
