"""The execution context of a plan, and the engine's interface to the workspace's records."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from tma.engine.descriptions import Reads, RecordedStage
from tma.engine.stage import Stage
from tma.engine.store import Store


class RecordedTraining(NamedTuple):
    record: str
    directory: Path  # Contains the training's output files.
    stage: RecordedStage
    has_restore_check: bool  # False for a user's `fit`, whose output cannot be tested without running it.


class TrainingArchive(Protocol):
    def iter_stages(self, plan_id: str | None = None) -> Iterator[tuple[str, RecordedStage]]:
        """Yield the name and description of every recorded stage, oldest first."""

    def find_trainings(self, stage: Stage, inputs: Mapping[str, str]) -> list[RecordedTraining]:
        """Return verified trainings with the same claim as `stage`, newest first. `inputs` has the known digests."""


class ReplayConfig(NamedTuple):
    """The files that a record's user code read, for rerunning that code from a copy."""

    reads: Mapping[str, Reads]  # By stage name, for the stages that have traced reads.
    packages: dict[str, Path]  # By package name, the directory that contains the package's recorded copy.
    foreign_files: Sequence[str] = ()  # If there are any, a stage with user code may be cached but must not run.


@dataclass(frozen=True)
class ExecutionContext:
    plan_id: str
    workspace: Path
    code_root: Path
    store: Store
    archive: TrainingArchive | None = None  # None disables restoring.
    replay: ReplayConfig | None = None
