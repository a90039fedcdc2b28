"""Identify the trained estimators of a gate, and the splits whose ground truth they were trained on."""

from collections.abc import Iterator
from pathlib import Path

from tma.engine.canonical import Json
from tma.evidence.records import Record, get_weights_entry
from tma.plan.schema import fill_defaults
from tma.studies.bearings.planning.estimators import include_dependencies
from tma.studies.bearings.planning.problem_properties import ProblemProperties
from tma.studies.bearings.planning.splits import SCHEMA as RANGES_SCHEMA

CONTROL_SCENARIO_COUNT = 500  # The maximum number of scenarios that a control is fitted to, or selected on.


def resolve_parent_splits(settings: Json, evaluation: Json, workspace: Path) -> None:
    """Add `training_splits` to the `parent` of each model in `evaluation` that starts from a recorded model."""
    for name in include_dependencies(settings, evaluation.get("players", [])):
        for model in _iter_model_ancestry(settings, name):
            if "record" in (parent := model.get("parent", {})):
                parent["training_splits"] = list(_iter_recorded_splits(workspace, parent["record"], parent["model"]))


def _iter_recorded_splits(workspace: Path, record_path: str, model_name: str) -> Iterator[Json]:
    """Yield the training split of a recorded model, and those of its ancestors."""
    stages = Record(workspace / record_path).manifest["stages"]
    queue = [
        stage for stage in stages.values() if get_weights_entry(stage["recorded"]).startswith(f"models/{model_name}/")
    ]
    for stage in queue:
        if source := stage["sources"].get("train"):
            data = stages[source]["settings"]
            size, ranges = min(data["size"], CONTROL_SCENARIO_COUNT), fill_defaults(data["ranges"], RANGES_SCHEMA)
            yield {"size": size, "seed": data["seed"], "role": "train", "ranges": ranges}
        if source := stage["sources"].get("parent") or stage["sources"].get("trial/0"):  # All trials share a split.
            queue.append(stages[source])
        if stage["parent_record"]:
            yield from _iter_recorded_splits(workspace, stage["parent_record"], stage["settings"]["model"])


def _iter_model_ancestry(settings: Json, name: str) -> Iterator[Json]:
    """Yield the model `name`, if there is one, and then its ancestors in this plan."""
    if model := settings["models"].get(name):
        yield model
        if (parent := model.get("parent")) and "record" not in parent:
            yield from _iter_model_ancestry(settings, parent["model"])


def list_controlled_estimators(settings: Json, evaluation: Json) -> list[str]:
    """Return the gate's estimators, except baselines that are expected to gain nothing from the measurements."""

    def is_null_baseline(name: str) -> bool:
        entry = settings["models"].get(name) or settings["estimators"][name]
        return bool(entry.get("shuffled_labels") or entry.get("kind") == "naive")

    candidate = evaluation["roles"].get("candidate")
    return [name for name in evaluation["players"] if name == candidate or not is_null_baseline(name)]


def find_training_splits(settings: Json, name: str, gated_split: str) -> dict[str, Json]:
    """Return the splits that the estimator `name` or any of its inputs was trained on, by name.

    A recorded parent's split gets a new name. If simulating it needs user code or data files, which may have changed,
    `gated_split` replaces it, provided that its ranges are of the same kind.
    """
    splits = settings["dataset"]["splits"]
    training_splits: dict[str, Json] = {}
    for source in include_dependencies(settings, [name]):
        training_splits |= {split: splits[split] for split in _list_fit_splits(settings["estimators"].get(source, {}))}
        for model in _iter_model_ancestry(settings, source):
            if not model["frozen"]:
                training_splits[model["train_split"]] = splits[model["train_split"]]
            for index, split in enumerate(model.get("parent", {}).get("training_splits", [])):
                kind = split["ranges"]["kind"]
                if kind in ("zig", "legs") and not ProblemProperties(split["ranges"]).user_code_configs:
                    training_splits[f"{source}~parent-train-{index + 1}"] = split
                elif kind == splits[gated_split]["ranges"]["kind"]:
                    training_splits[gated_split] = splits[gated_split]
    return training_splits


def _list_fit_splits(estimator: Json) -> list[str]:
    return [estimator[key] for key in ("train_split", "validation_split") if estimator.get(key)]


def list_fitted_on_split(settings: Json, evaluation: Json) -> list[str]:
    """Return the estimators in the gate whose `fit` receives the ground truth of targets in the gated split."""
    splits, gated_split = settings["dataset"]["splits"], evaluation["split"]
    return [
        name
        for name in include_dependencies(settings, evaluation["players"])
        if "fit" in (estimator := settings["estimators"].get(name, {}))
        and any(
            split == gated_split or _has_shared_targets(splits[split], splits[gated_split])
            for split in _list_fit_splits(estimator)
        )
    ]


def _has_shared_targets(first: Json, second: Json) -> bool:
    """Return whether two splits draw from the same recordings or the same ships, which the role selects."""
    first_files, second_files = (
        {file for recording in split["ranges"].get("recordings", []) for file in recording["files"]}
        | {split["ranges"].get("file")} - {None}
        for split in (first, second)
    )
    return first["role"] == second["role"] and not first_files.isdisjoint(second_files)
