"""Checkpoints: single files with all the state needed to resume training exactly."""

import io
import json
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple
from zipfile import ZipFile

import numpy as np

from tma.arrays import Float32s
from tma.engine.canonical import write_atomically
from tma.learning.progress import Budget, Progress

_ARRAY_GROUPS = ("variables", "moments", "best_weights")


class Checkpoint(NamedTuple):
    progress: Progress
    scope: str
    variables: list[Float32s]  # The weights, and the states of any random layers.
    moments: list[Float32s]
    best_weights: list[Float32s]


def save_checkpoint(checkpoint: Checkpoint, path: Path) -> None:
    counts = {group: len(getattr(checkpoint, group)) for group in _ARRAY_GROUPS}
    arrays = {f"{group}.{i}": array for group in _ARRAY_GROUPS for i, array in enumerate(getattr(checkpoint, group))}
    state = json.dumps({"progress": asdict(checkpoint.progress), "scope": checkpoint.scope, "counts": counts})
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, state=np.frombuffer(state.encode(), np.uint8), **arrays)
    write_atomically(path, buffer.getvalue())


def load_checkpoint(path: Path) -> Checkpoint:
    with ZipFile(path) as archive:  # Reading a whole member checks its CRC.
        arrays = {name.removesuffix(".npy"): np.load(io.BytesIO(archive.read(name))) for name in archive.namelist()}
    state = json.loads(arrays["state"].tobytes())
    groups = ([arrays[f"{group}.{i}"] for i in range(state["counts"][group])] for group in _ARRAY_GROUPS)
    return Checkpoint(Progress(**state["progress"]), state["scope"], *groups)


def find_latest_checkpoint(checkpoint_path: Path, budget: Budget, user_files: list[str]) -> Checkpoint | None:
    """Return the valid checkpoint with the most steps: `checkpoint_path`, or another budget's that `budget` reaches."""
    usable = []
    for path in sorted(checkpoint_path.parent.glob("*.npz")):
        try:
            checkpoint = load_checkpoint(path)
        except Exception as error:  # A corrupt zip file can raise many exception types.
            print(f"The checkpoint {path.name} is corrupt ({error}), and is not used.")
            continue
        if checkpoint.progress.user_files != user_files:
            print(f"The checkpoint {path.name} is not used, because a file that the network's code reads has changed.")
        elif path == checkpoint_path or budget.can_reach(checkpoint.progress):
            usable.append(checkpoint)
    return max(usable, key=lambda checkpoint: checkpoint.progress.step, default=None)
