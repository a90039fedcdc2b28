"""Expand a plan's scenes, trackers and evaluations to their explicit form, and lint them."""

from collections.abc import Iterator

from tma.errors import Diagnostic, Refusal
from tma.plan import lint
from tma.plan.document import Document, KeyPath
from tma.plan.gates import resolve_gate
from tma.plan.schema_errors import validate_document
from tma.plan.workspace import Workspace
from tma.plan.yaml_reader import read_yaml
from tma.studies.bearings.planning.data_files import lint_ship_overlap
from tma.studies.bearings.planning.models import lint_split_role
from tma.studies.bearings.planning.ranges import lint_ranges
from tma.studies.bearings.planning.splits import expand_splits
from tma.studies.bearings.scenes.kinds import ALL, MEASURES

TARGET_KINDS = ("zig", "legs", "tracks")


def expand_plan(plan: Document, workspace: Workspace) -> Iterator[Diagnostic]:
    """Give each split its `scene`, and move the scene's `ranges` to the split, as a single-target plan has them."""
    dataset = plan.data["dataset"]
    for name, split in dataset["splits"].items():
        keys = ("dataset", "splits", name)
        if not isinstance(split, dict):
            split = dataset["splits"][name] = {"size": split}
        if "scene" not in split:
            _require_key(plan, ("dataset",), "scene", "ships-clutter")
            plan.merge((*keys, "scene"), plan.copy(), ("dataset", "scene"))
        _expand_scene(plan, (*keys, "scene"), workspace)
        if "ranges" not in split:
            _require_key(plan, (*keys, "scene"), "ranges", "ships")
            plan.merge((*keys, "ranges"), plan.copy(), (*keys, "scene", "ranges"))
        for key in ("schema_version", "description", "ranges"):
            split["scene"].pop(key, None)
    dataset.pop("scene", None)
    yield from expand_splits(plan, workspace)


def _require_key(plan: Document, keys: KeyPath, key: str, example: str) -> None:
    if key not in plan[keys]:
        message = f"expected '{key}' in {keys[-1]}, found none"
        raise Refusal(plan.make_diagnostic("missing-key", keys, message, f"Add `{key}: {example}`.", missing=key))


def _expand_scene(plan: Document, keys: KeyPath, workspace: Workspace) -> None:
    if isinstance(plan[keys], str):
        plan[keys[:-1]][keys[-1]] = {"extends": plan[keys]}
    files = workspace.list_registry_files("ranges/scenes")
    while (name := plan[keys].pop("extends", None)) is not None:
        if diagnostics := list(lint.check_reference(plan, (*keys, "extends"), name, "scene", files)):
            raise Refusal(*diagnostics)
        base = read_yaml(files.pop(name))  # Removing it also ends a cycle.
        validate_document(base, "scenes/scene.schema.json")
        plan.merge_defaults(keys, base)


def lint_splits(plan: Document, workspace: Workspace) -> Iterator[Diagnostic]:
    for name, split in plan.data["dataset"]["splits"].items():
        keys, scene = ("dataset", "splits", name), split["scene"]
        if (kind := split["ranges"]["kind"]) not in TARGET_KINDS:
            message = f"expected a scene's ranges to be of kind {', '.join(TARGET_KINDS)}, found {kind}"
            yield plan.make_diagnostic("unknown-value", (*keys, "ranges"), message, "Choose another problem.")
            continue
        yield from lint_ranges(plan, (*keys, "ranges"), workspace)
        appear_at, disappear_at = (
            v if isinstance(v, list) else [v] for v in (scene["appear_at"], scene["disappear_at"])
        )
        if max(appear_at) > min(disappear_at):
            message = f"expected appear_at to end before disappear_at starts, found {appear_at} and {disappear_at}"
            yield plan.make_diagnostic("ranges-impossible", (*keys, "scene", "appear_at"), message, "Separate them.")
    yield from lint_ship_overlap(plan)


def resolve_plan(plan: Document, workspace: Workspace) -> Iterator[Diagnostic]:
    yield from lint_splits(plan, workspace)
    for name, tracker in plan.data["estimators"].items():
        for key in tracker.keys() & {"function", "fit"}:
            yield from lint.resolve_function(plan, ("estimators", name, key), workspace)
        for role in ("train", "validation") if "fit" in tracker else ():
            tracker.setdefault(f"{role}_split", role)
            yield from lint_split_role(plan, ("estimators", name, f"{role}_split"), role)
    for index in range(len(plan.data["evaluations"])):
        yield from _resolve_evaluation(plan, ("evaluations", index), workspace)


def _resolve_evaluation(plan: Document, keys: KeyPath, workspace: Workspace) -> Iterator[Diagnostic]:
    evaluation, names, splits = plan[keys], list(plan.data["estimators"]), plan.data["dataset"]["splits"]
    yield from lint.check_reference(plan, (*keys, "split"), evaluation["split"], "split", splits)
    if splits.get(evaluation["split"], {}).get("role") == "train":
        message = f"expected a split that nothing trains on, found '{evaluation['split']}', whose role is train"
        yield plan.make_diagnostic("wrong-role", (*keys, "split"), message, "Score another split.")
    for name in evaluation.get("estimators", []):
        yield from lint.check_reference(plan, (*keys, "estimators"), name, "estimator", names)
    if "gate" in evaluation:
        # Every tracker is given the whole scene, so none counts as causal.
        yield from resolve_gate(plan, keys, workspace, names, lambda _: False)
    for check in (check for gate in evaluation.get("gates", []) for check in gate["checks"]):
        if check["measure"] not in MEASURES or (check["point"], check["slice"]) != (ALL, ALL):
            message = f"scenes have no {check['measure']} at the point {check['point']} in the slice {check['slice']}"
            fix = f"Use the gate `better-tracks`, with the point `{ALL}` and measures from {', '.join(MEASURES)}."
            yield plan.make_diagnostic("gate-unanswerable", (*keys, "gate"), message, fix)
            break
    requested = evaluation.get("estimators", [] if "gate" in evaluation else names)
    evaluation["estimators"] = list(dict.fromkeys((*requested, *evaluation.get("players", []))))
