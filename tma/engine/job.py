"""`Job`, the argument of a stage's function."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from tma.engine.canonical import Json
from tma.errors import Failure, StageInterrupted


class FallbackRequired(Failure):
    """Raised when a stage cannot be split into parts or restored from a record. It is then run in full."""


@dataclass(frozen=True)
class Job:
    settings: Json
    inputs: dict[str, Path]
    digests: dict[str, str]
    output: Path
    part_index: int
    part_count: int
    checkpoint: Path | None  # Its directory also contains the checkpoints of this training under other budgets.
    workspace: Path
    code_root: Path  # The base directory of user function references.
    parent_record: str | None
    environment: Json
    report_progress: Callable[[float, str], None]
    should_stop: Callable[[], bool]
    restore_source: Path | None = (
        None  # A recorded model's directory. If set, the stage runs the restore check and does not train.
    )
    trace_config: Json | None = None  # The tracer's configuration, if the stage runs user code.

    def update_progress(self, fraction: float) -> None:
        """Report progress, and raise `StageInterrupted` if a stop has been requested."""
        self.report_progress(fraction, "")
        if self.should_stop():
            raise StageInterrupted


def import_object(reference: str) -> Any:
    """Import and return the object for a "module:name" reference."""
    module, _, name = reference.partition(":")
    return getattr(import_module(module), name)
