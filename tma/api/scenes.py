"""The public function that simulates scenes of several targets."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tma.errors import Refusal
from tma.plan.document import Document
from tma.plan.schema_errors import validate_document
from tma.plan.workspace import Workspace
from tma.studies.bearings.planning.split_identity import log_shown_split
from tma.studies.bearings.scenes.resolution import expand_plan, lint_splits
from tma.studies.bearings.scenes.simulation import SceneSimulator
from tma.studies.bearings.scenes.study import STUDY
from tma.tracking.association.tracks import Scene


def simulate_scenes(scene: str | Mapping[str, Any], count: int, seed: int, split: str = "validation") -> list[Scene]:
    """Simulate scenes of several targets and clutter, identical to those of a plan of the study `scenes`.

    Args:
        scene: A name in `registry/ranges/scenes/`, or a mapping in the plan's format.
        count: The number of scenes, from the start of the split.
        seed: The plan's `dataset.seed`.
        split: The name of the split.

    Returns:
        Each scene's unlabelled observations, with its true tracks.

    Example:
        >>> (scene,) = tma.simulate_scenes("fixed-sensors-clutter", 1, seed=7)
        >>> len(scene.truth.labels) == len(scene.observations.time_s)
        True
    """
    dataset = {"seed": seed, "scene": scene, "splits": {split: count}}
    plan = Document.from_arguments({"schema_version": 1, "id": "scenes", "dataset": dataset}, "tma.simulate_scenes")
    workspace = Workspace.find_enclosing(Path())
    validate_document(plan, STUDY.schema)
    diagnostics = list(expand_plan(plan, workspace))
    plan = validate_document(plan, STUDY.schema)
    if diagnostics := diagnostics + list(lint_splits(plan, workspace)):
        raise Refusal(*diagnostics)
    settings = plan.data["dataset"]["splits"][split]
    log_shown_split(split, settings, workspace.root, "`tma.simulate_scenes`")
    simulator = SceneSimulator(settings | {"name": split}, workspace.root)
    return [simulator.simulate_scene(index) for index in range(count)]
