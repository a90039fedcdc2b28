"""Expand the tuning grid of an estimator or a model into trials."""

import math
from collections.abc import Iterator
from copy import deepcopy
from itertools import product
from typing import Any

from tma.engine.canonical import Json, hash_json
from tma.errors import Refusal
from tma.plan.document import Document, KeyPath, Span
from tma.plan.schema import fill_defaults
from tma.plan.schema_errors import check_schema
from tma.studies.bearings.kinds import ESTIMATOR_SCHEMA, MODEL_SCHEMA, MODELS
from tma.studies.bearings.planning.estimators import get_estimator_arguments, get_fit_arguments, list_reserved_keys
from tma.studies.bearings.planning.models import describe_network, lint_model_settings
from tma.studies.bearings.planning.seeds import get_local_parent

MAX_TRIALS = 1000
# These select code, data or a parent, which later stages must know before tuning has chosen.
_FIXED_MODEL_KEYS = (
    *("model_kind", "function", "causal", "head", "feature_set", "shuffled_labels"),
    *("parent", "frozen", "train_split", "validation_split"),
)


def needs_fit_per_trial(estimator: Json, trials: list[Json]) -> bool:
    return "fit" in estimator and any(
        hash_json(get_fit_arguments(trial["settings"])) != hash_json(get_fit_arguments(estimator)) for trial in trials
    )


def expand_estimator_grid(plan: Document, name: str) -> list[Json]:
    """Return one trial for each combination in the tuning grid: its grid `values` and the resulting `settings`."""
    estimator = plan.data["estimators"][name]
    for path, values in plan["tuning", name, "grid"].items():
        # A stage traces only the user code that the estimator itself names.
        names_code = path == "motion" and any(isinstance(value, dict) and "function" in value for value in values)
        if names_code or path in ("function", "motion.function", *list_reserved_keys(estimator["kind"])):
            raise _make_path_refusal(plan, name, path)
    trials = _iter_trials(plan, name, estimator, ESTIMATOR_SCHEMA)
    return [{"values": values, "settings": get_estimator_arguments(trial.data)} for values, trial in trials]


def expand_model_grid(plan: Document, name: str) -> list[Json]:
    """Return one trial for each combination in the tuning grid: its grid `values` and the model's whole `settings`."""
    model = dict(plan.data["models"][name])
    network = model.pop("network")
    shares_network = "parent" in model or any(
        get_local_parent(plan.data, other) == name for other in plan.data["models"]
    )
    shape_keys = (*MODELS[model["model_kind"]].shape, "ablated_channels", "velocity_scale_kt")
    for path in plan["tuning", name, "grid"]:
        if (key := path.partition(".")[0]) == "train_seed":
            raise _make_path_refusal(plan, name, path, "List the seeds under `seeds:`, which averages over them.")
        if model["frozen"] or key in _FIXED_MODEL_KEYS:
            raise _make_path_refusal(plan, name, path)
        if shares_network and key in shape_keys:
            raise _make_path_refusal(plan, name, path, "A parent and its child share one network. Use a `sweep:`.")
    trials = []
    for values, trial in _iter_trials(plan, name, model, MODEL_SCHEMA):
        trial.data = fill_defaults(trial.data, MODEL_SCHEMA)
        with_trial = Document(plan.data | {"models": {name: trial.data}}, plan.spans, plan.lines)
        if diagnostics := list(lint_model_settings(with_trial, ("models", name))):
            raise Refusal(*diagnostics)
        trial_network = network if "parent" in model else describe_network(trial.data, plan.data)
        trials.append({"values": values, "settings": trial.data | {"network": trial_network}})
    return trials


def _iter_trials(plan: Document, name: str, settings: Json, schema: str) -> Iterator[tuple[Json, Document]]:
    """Yield each combination of the grid's values, with `settings` under them. Raise `Refusal` for an invalid one."""
    grid = plan[keys := ("tuning", name, "grid")]
    if (trial_count := math.prod(map(len, grid.values()))) > MAX_TRIALS:
        message = f"expected a grid of at most {MAX_TRIALS:,} trials, found {trial_count:,}"
        raise Refusal(plan.make_diagnostic("too-large", keys, message, "Reduce the number of values in `grid`."))
    spans: dict[KeyPath, Span] = {(): plan.get_span(keys)} | {(path,): plan.get_span((*keys, path)) for path in grid}
    for values in (dict(zip(grid, combination, strict=True)) for combination in product(*grid.values())):
        trial = Document(deepcopy(settings), spans, plan.lines)
        for path, value in values.items():
            *parent_keys, leaf_key = path.split(".")
            parent: Any = trial.data
            for key in parent_keys:
                parent = parent.get(key) if isinstance(parent, dict) else None
            if not isinstance(parent, dict):
                raise _make_path_refusal(plan, name, path)
            parent[leaf_key] = deepcopy(value)
        if schema_violations := list(check_schema(trial, schema)):
            raise Refusal(*(diagnostic for _, diagnostic in schema_violations))
        yield values, trial


def _make_path_refusal(plan: Document, name: str, path: str, fix: str = "Use a `sweep:` for it.") -> Refusal:
    message = f"{path} is not a setting that can be tuned"
    return Refusal(plan.make_diagnostic("bad-tuning", ("tuning", name, "grid", path), message, fix, at_key=True))
