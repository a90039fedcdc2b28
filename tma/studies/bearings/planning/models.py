"""Expand each model's settings from its parent and the plan's defaults, and lint them."""

from collections.abc import Iterator
from graphlib import TopologicalSorter

from tma.engine.canonical import Json, hash_json
from tma.errors import Diagnostic, Refusal, format_path
from tma.evidence.records import Record
from tma.evidence.verification import check_record
from tma.plan import lint
from tma.plan.document import Document, KeyPath
from tma.plan.models import apply_model_defaults, check_model_shape
from tma.plan.schema import fill_defaults
from tma.plan.workspace import Workspace
from tma.studies.bearings.kinds import FEATURE_SETS, MODEL_SCHEMA, MODELS
from tma.studies.bearings.planning.measurement_support import check_measurement_support
from tma.studies.bearings.planning.problem_properties import ProblemProperties

INHERITED_KEYS = ("model_kind", "feature_set", "head", "velocity_scale_kt")
MAX_WINDOW_ROWS = 10_000


def expand_models(plan: Document, workspace: Workspace) -> Iterator[Diagnostic]:
    """Merge model settings in order of precedence: the model, its parent, `model_defaults`, the plan's `budget`."""
    models, source = plan.data.get("models", {}), plan.copy()
    defaults = plan.data.pop("model_defaults", {})
    parents = {name: model.get("parent", defaults.get("parent", {})) for name, model in models.items()}
    local_parents = {
        name: [parent["model"]] if parent and "record" not in parent else [] for name, parent in parents.items()
    }
    parent_keys = {name: ("models", name, "parent", "model") for name in models}
    diagnostics = [
        p
        for name in models
        for parent in local_parents[name]
        for p in lint.check_reference(plan, parent_keys[name], parent, "model", models)
    ]
    if diagnostics or (diagnostics := list(lint.check_cycles(plan, local_parents, parent_keys))):
        raise Refusal(*diagnostics)
    for name in TopologicalSorter(local_parents).static_order():
        keys, explicit_keys = ("models", name), set(models[name])
        apply_model_defaults(plan, source, keys)
        if local_parents[name]:
            parent = fill_defaults(models[local_parents[name][0]], MODEL_SCHEMA)
            yield from _inherit_settings(
                plan,
                keys,
                explicit_keys,
                {key: parent[key] for key in (*INHERITED_KEYS, *_get_shape_keys(parent)) if key in parent},
            )
        elif parents[name]:
            network = _read_recorded_network(plan, (*keys, "parent"), workspace)
            yield from _inherit_settings(
                plan, keys, explicit_keys, {key: network[key] for key in INHERITED_KEYS} | network["shape"]
            )
    plan.data.pop("budget", None)


def _get_shape_keys(model: Json) -> tuple[str, ...]:
    return MODELS[model["model_kind"]].shape + ("ablated_channels",) * bool(model.get("ablated_channels"))


def _inherit_settings(plan: Document, keys: KeyPath, explicit_keys: set[str], inherited: Json) -> Iterator[Diagnostic]:
    model = plan[keys]
    inherited.setdefault("ablated_channels", [])
    for key, value in inherited.items():
        if key in explicit_keys and model[key] != value and key != "function":
            code = "feature-set-mismatch" if key == "feature_set" else "parent-mismatch"
            message = f"expected the parent's {key}, {value}, found {model[key]}"
            yield plan.make_diagnostic(
                code, (*keys, key), message, "Remove it. A model inherits its network from its parent."
            )
        if key not in ("window_rows", "function"):
            model[key] = value


def _read_recorded_network(plan: Document, keys: KeyPath, workspace: Workspace) -> Json:
    """Return the network description of a recorded parent, and make its `record` path relative to the workspace."""
    parent = plan[keys]
    directory = plan.resolve_path((*keys, "record"), parent["record"])
    if (relative_path := workspace.to_relative_path(directory)) is None:
        message = f"expected a record inside the workspace, found {format_path(directory)}"
        raise Refusal(
            plan.make_diagnostic("outside-workspace", (*keys, "record"), message, "Copy it into experiments/.")
        )
    if diagnostics := check_record(directory):
        raise Refusal(*(plan.make_diagnostic(p.code, (*keys, "record"), p.message, p.fix) for p in diagnostics))
    record, parent["record"] = Record(directory), relative_path
    if diagnostics := list(
        lint.check_reference(plan, (*keys, "model"), parent["model"], "recorded model", record.models)
    ):
        raise Refusal(*diagnostics)
    if (actual_digest := record.models[parent["model"]]["weights_sha256"]) != parent["weights_sha256"]:
        message = f"expected weights_sha256 {parent['weights_sha256']} in the record, found {actual_digest}"
        fix = "Correct `record` or `weights_sha256`."
        raise Refusal(plan.make_diagnostic("weights-mismatch", (*keys, "weights_sha256"), message, fix))
    return record.read(f"models/{parent['model']}/network.json")


def resolve_models(plan: Document, workspace: Workspace) -> Iterator[Diagnostic]:
    """Add `network` to each model: its network description, without the normalisation that training adds."""
    models = plan.data["models"]
    local_parents = {
        name: [m["parent"]["model"]] if "record" not in m.get("parent", {"record": 0}) else []
        for name, m in models.items()
    }
    for name in TopologicalSorter(local_parents).static_order():
        keys, model = ("models", name), models[name]
        yield from lint_model_settings(plan, keys)
        for role in () if model["frozen"] else ("train", "validation"):
            yield from lint_split_role(plan, (*keys, f"{role}_split"), role)
        if local_parents[name]:
            model["network"] = models[local_parents[name][0]]["network"]
        elif "parent" in model:
            directory = workspace.root / model["parent"]["record"]
            recorded = Record(directory).read(f"models/{model['parent']['model']}/network.json")
            model["network"] = {
                key: recorded[key] for key in recorded if key not in ("normalisation", "schema_version")
            }
            model["parent"]["normalisation"] = hash_json(recorded["normalisation"])
        else:
            if "function" in model:
                yield from lint.resolve_function(plan, (*keys, "function"), workspace)
            model["network"] = describe_network(model, plan.data)
        for split in () if model["frozen"] else (model["train_split"], model["validation_split"]):
            yield from lint_network_compatibility(plan, name, split)


def describe_network(model: Json, settings: Json) -> Json:
    split = settings["dataset"]["splits"].get(model["train_split"])
    model_with_window = model | {
        "window_rows": split and _get_max_steps(settings["feature_set"], ProblemProperties(split["ranges"]))
    }
    causal = model["causal"] if model["model_kind"] == "python" else MODELS[model["model_kind"]].causal
    description = {key: model.get(key, settings["feature_set"]) for key in INHERITED_KEYS}
    shape = {key: model_with_window.get(key) for key in _get_shape_keys(model)}
    return description | {"shape": shape, "causal": causal, "interval_s": split and split["ranges"].get("interval_s")}


def _get_max_steps(feature_set: str, properties: ProblemProperties) -> int | None:
    """Return the maximum number of network input rows for one scenario, or None if the ranges do not determine it."""
    if (min_step_s := FEATURE_SETS[feature_set].min_step_s) is None or properties.max_samples is None:
        return properties.max_samples
    return min(properties.max_samples, 1 + int(properties.get_max_seconds_after("start") / min_step_s))


def lint_model_settings(plan: Document, keys: KeyPath) -> Iterator[Diagnostic]:
    model, feature_set = plan[keys], plan.data["feature_set"]
    yield from check_model_shape(plan, keys)
    if model.get("feature_set", feature_set) != feature_set:
        message = (
            f"'{keys[-1]}' reads the feature set {model['feature_set']}, and the plan's features are {feature_set}"
        )
        fix = f"Set the plan's feature_set to {model['feature_set']}, or change the model."
        yield plan.make_diagnostic("feature-set-mismatch", (*keys, "feature_set"), message, fix)
    if model["model_kind"] == "mlp" and model["length_bucketing"]:
        message = f"'{keys[-1]}' is an MLP, which reads every row of the window and so cannot use length_bucketing"
        yield plan.make_diagnostic(
            "mlp-bucketing", (*keys, "length_bucketing"), message, "Set `length_bucketing: false` for it."
        )
    if "parent" not in model:
        for key in (key for key, default in (("frozen", False), ("train_scope", "all")) if model[key] != default):
            message = f"expected a parent for '{keys[-1]}', whose {key} is {str(model[key]).lower()}; found none"
            yield plan.make_diagnostic(
                "missing-parent", (*keys, key), message, "Name the model to start from in `parent`."
            )
        if (model["model_kind"] == "python") != ("function" in model):
            message = f"expected '{keys[-1]}' to have both `model_kind: python` and a function, or neither"
            yield plan.make_diagnostic(
                "missing-key", (*keys, "function"), message, "Add the missing key.", missing="function"
            )


def lint_split_role(plan: Document, keys: KeyPath, role: str) -> Iterator[Diagnostic]:
    splits, name = plan.data["dataset"]["splits"], plan[keys]
    if name not in splits:
        message = f"{keys[1]} needs the {role} split '{name}', and there is none"
        yield plan.make_diagnostic(
            "unknown-reference", keys, message, f"Add it to dataset.splits, or set `{keys[-1]}`.", missing=name
        )
    elif splits[name]["role"] != role:
        message = f"expected a split whose role is {role}, found '{name}', whose role is {splits[name]['role']}"
        yield plan.make_diagnostic("wrong-role", keys, message, f"Name a {role} split.")


def lint_network_compatibility(plan: Document, name: str, split: str) -> Iterator[Diagnostic]:
    """Check that the network of model `name` supports the measurements, interval and scenario length of `split`."""
    if split not in (splits := plan.data["dataset"]["splits"]):
        return
    network, ranges, keys = plan.data["models"][name]["network"], splits[split]["ranges"], ("models", name)
    properties = ProblemProperties(ranges)
    if violation := check_measurement_support(name, "network", (), properties.contents, f"'{split}'"):
        yield plan.make_diagnostic("unread-measurements", keys, *violation)
    elif FEATURE_SETS[network["feature_set"]].bins_rows:
        pass
    elif (row_interval_s := properties.row_interval_s) is None or network["interval_s"] not in (None, row_interval_s):
        expected = f"every {network['interval_s']} s" if network["interval_s"] else "at a declared, fixed interval"
        actual = f"every {row_interval_s:g} s" if row_interval_s else "at irregular times"
        message = f"'{name}' needs samples {expected}, and '{split}' has them {actual}"
        yield plan.make_diagnostic(
            "interval-mismatch", keys, message, "Set interval_s in the ranges, or use `feature_set: steps`."
        )
    if "window_rows" in network["shape"]:
        window_rows = network["shape"]["window_rows"] or 0
        max_steps = _get_max_steps(network["feature_set"], properties)
        if max_steps is None or max_steps > min(window_rows, MAX_WINDOW_ROWS):
            message = f"'{name}' reads windows of {min(window_rows, MAX_WINDOW_ROWS)} rows, and '{split}' may be longer"
            yield plan.make_diagnostic("window-too-short", keys, message, "Use a recurrent model there.")
