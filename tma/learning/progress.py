"""Training progress, stopping rules and the learning-rate schedule."""

import math
from dataclasses import dataclass, field

from tma.engine.canonical import Json
from tma.evidence.formats import Epoch
from tma.evidence.records import parse_number

GRACE_EPOCHS = 3  # A new optimiser initially degrades trained weights, so `patience` ignores these epochs.


@dataclass
class Progress:
    step: int = 0
    seconds: float = 0.0
    loss_sum: float = 0.0  # Summed over the steps since the last `history` entry.
    parent_loss: float | None = None  # The validation loss of the parent's weights, with this run's loss and data.
    history: list[Epoch] = field(default_factory=list)
    opening: list[list[float]] = field(default_factory=list)  # [loss, update norm] for each initial step.
    user_files: list[str] = field(default_factory=list)  # Digests of the files that user code read before training.
    jobs: list[Json] = field(default_factory=list)  # The first step and environment of each job that trained.

    def find_best_epoch(self, epoch_count: int | None = None) -> tuple[int, float]:
        """Return the best of the first `epoch_count` epochs and its validation loss. Epoch 0 is the initial state."""
        initial_loss = math.inf if self.parent_loss is None else self.parent_loss
        losses = [initial_loss, *(parse_number(entry["val_loss"]) for entry in self.history[:epoch_count])]
        return min(enumerate(losses), key=lambda pair: pair[1] if math.isfinite(pair[1]) else math.inf)


@dataclass(frozen=True)
class Budget:
    steps_per_epoch: int
    max_epochs: int
    max_steps: int | None = None
    patience: int | None = None
    max_wall_s: float | None = None

    @property
    def total_steps(self) -> int:
        return min(self.max_epochs * self.steps_per_epoch, self.max_steps or 2**62)

    def get_stop_reason(self, progress: Progress) -> str | None:
        if progress.history and not math.isfinite(parse_number(progress.history[-1]["val_loss"])):
            return "diverged"
        if progress.step >= self.total_steps:
            return "max_epochs" if len(progress.history) >= self.max_epochs else "max_steps"
        if self._should_stop_early(progress, len(progress.history)):
            return "patience"
        return "max_wall_s" if progress.seconds >= (self.max_wall_s or math.inf) else None

    def can_reach(self, progress: Progress) -> bool:
        """Return whether training from step 0 under this budget would pass through `progress`."""
        completed_epochs = range(1, (progress.step - 1) // self.steps_per_epoch + 1)
        is_within_limits = progress.step <= self.total_steps and progress.seconds < (self.max_wall_s or math.inf)
        return is_within_limits and not any(
            self._should_stop_early(progress, epoch_count) for epoch_count in completed_epochs
        )

    def _should_stop_early(self, progress: Progress, epoch_count: int) -> bool:
        grace_epochs = 0 if progress.parent_loss is None else GRACE_EPOCHS
        return (
            self.patience is not None
            and epoch_count - max(progress.find_best_epoch(epoch_count)[0], grace_epochs) >= self.patience
        )


def compute_learning_rate(recipe: Json, step: int, total_steps: int) -> float:
    if recipe["schedule"] == "constant":
        return float(recipe["learning_rate"])
    warmup_steps = math.ceil(recipe["warmup_share"] * total_steps)
    return float(recipe["learning_rate"]) * (
        (step + 1) / warmup_steps if step < warmup_steps else (total_steps - step) / (total_steps - warmup_steps)
    )
