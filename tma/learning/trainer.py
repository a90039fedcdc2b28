"""The training loop. Stopping and resuming at any step gives the same weights as an uninterrupted run."""

import math
import time
from typing import NamedTuple

import numpy as np

from tma.arrays import Ints
from tma.engine.canonical import Json
from tma.engine.job import Job
from tma.engine.traced_reads import hash_inputs_so_far
from tma.errors import StageInterrupted
from tma.evidence.formats import Epoch
from tma.learning.batching import Examples, make_batches_by_length, make_epoch_batches
from tma.learning.checkpoint import Checkpoint, find_latest_checkpoint, save_checkpoint
from tma.learning.network import Network, assign_values, get_values
from tma.learning.optimiser import Optimiser, RowLoss
from tma.learning.progress import GRACE_EPOCHS, Budget, Progress, compute_learning_rate

CHECKPOINT_INTERVAL_S = 60
REPORT_INTERVAL_S = 0.5
RECORDED_INITIAL_STEPS = 2  # Step 2 is the first that depends on the optimiser's moments.


class TrainingTask(NamedTuple):
    training: Examples
    validation: Examples
    row_loss: RowLoss


class Trainer:
    """`run_training` leaves the network with the weights of its best epoch."""

    def __init__(self, network: Network, task: TrainingTask, recipe: Json, job: Job) -> None:
        self.network, self.task, self.recipe, self.job = network, task, recipe, job
        scope, clip_norm = recipe["train_scope"], recipe.get("clip_norm")
        self.optimiser = Optimiser(network, task.row_loss, recipe["optimizer"], scope, clip_norm)
        self.budget = Budget(math.ceil(len(task.training.get_lengths(0)) / recipe["batch_size"]), **recipe["budget"])
        self.progress, self.best_weights = Progress(), get_values(network.weights)
        self._last_update_time = self._last_save_time = self._last_report_time = time.monotonic()

    def run_training(self, *, is_continuation: bool) -> str:
        """Train until a stopping rule applies, and return the stop reason."""
        self._start_or_resume(is_continuation)
        while not (reason := self._train_epoch()):
            self._finish_epoch()
            self._save_checkpoint()
        if reason != "diverged":
            self._save_checkpoint()  # Before a last partial epoch is scored, which a larger budget would not do.
            if self.progress.step > len(self.progress.history) * self.budget.steps_per_epoch:
                self._finish_epoch()
        assign_values(self.network.weights, self.best_weights)
        print(f"Stopped at step {self.progress.step}: {reason}.")
        return reason

    def replay_initial_steps(self, step_count: int) -> list[list[float]]:
        """Repeat the first `step_count` training steps, and return `progress.opening`."""
        for indices in self._make_batches(0)[:step_count]:
            self._train_step(indices, 0)
        return self.progress.opening

    def _start_or_resume(self, is_continuation: bool) -> None:
        user_files = self.progress.user_files = hash_inputs_so_far()
        if checkpoint := self.job.checkpoint and find_latest_checkpoint(self.job.checkpoint, self.budget, user_files):
            self.optimiser.load_state(checkpoint.moments, checkpoint.scope)
            assign_values(self.network.variables, checkpoint.variables)
            self.progress, self.best_weights = checkpoint.progress, checkpoint.best_weights
            print(f"Resuming from step {self.progress.step}.")
            if self.progress.jobs[-1].get("git_commit") != self.job.environment.get("git_commit"):
                print("The commit has changed since then, but none of this stage's code or settings has.")
        elif is_continuation:
            print(f"The optimiser is new, so the first {GRACE_EPOCHS} epochs do not count towards patience.")
            self.progress.parent_loss = self.compute_validation_loss()
        if not self.budget.get_stop_reason(self.progress) or not self.progress.jobs:
            self.progress.jobs.append({"from_step": self.progress.step, **self.job.environment})

    def _train_epoch(self) -> str | None:
        """Train to the end of the epoch, or return a reason to stop."""
        progress, epoch = self.progress, len(self.progress.history)
        batches = self._make_batches(epoch)
        for indices in batches[progress.step - epoch * len(batches) :]:
            if reason := self.budget.get_stop_reason(progress):
                return reason
            if not self._train_step(indices, epoch):
                return "diverged"
        return None

    def _make_batches(self, epoch: int) -> list[Ints]:
        recipe = self.recipe
        bucket_batches = recipe["bucket_batches"] if recipe["length_bucketing"] else None
        return make_epoch_batches(
            self.task.training.get_lengths(epoch), recipe["batch_size"], bucket_batches, recipe["train_seed"], epoch
        )

    def _train_step(self, indices: Ints, epoch: int) -> bool:
        """Run one training step, and return False if it diverged."""
        progress, is_initial_step = self.progress, not epoch and self.progress.step < RECORDED_INITIAL_STEPS
        previous_weights = get_values(self.network.weights) if is_initial_step else []
        learning_rate = compute_learning_rate(self.recipe, progress.step, self.budget.total_steps)
        if math.isnan(
            loss := self.optimiser.update_weights(self.task.training.get_batch(indices, epoch), learning_rate)
        ):
            return False
        if is_initial_step:
            deltas = (new - old for new, old in zip(get_values(self.network.weights), previous_weights, strict=True))
            progress.opening.append(
                [loss, math.sqrt(sum(float(np.square(delta, dtype=float).sum()) for delta in deltas))]
            )
        progress.step, progress.loss_sum = progress.step + 1, progress.loss_sum + loss
        self._update_progress()
        return True

    def _finish_epoch(self) -> None:
        progress, val_loss = self.progress, self.compute_validation_loss()
        step_count = progress.step - len(progress.history) * self.budget.steps_per_epoch
        entry: Epoch = {
            "epoch": len(progress.history) + 1,
            "step": progress.step,
            "train_loss": progress.loss_sum / step_count,
            "val_loss": val_loss,
            "seconds": round(progress.seconds, 1),
        }
        progress.history.append(entry)
        progress.loss_sum = 0.0
        if progress.find_best_epoch()[0] == len(progress.history):
            self.best_weights = get_values(self.network.weights)
        print(progress.history[-1])

    def compute_validation_loss(self) -> float:
        total_loss = total_weight = 0.0
        for indices in make_batches_by_length(self.task.validation.get_lengths(0)):
            batch = self.task.validation.get_batch(indices, 0)
            total_loss += self.optimiser.evaluate_batch(batch) * float(batch.weights.sum())
            total_weight += float(batch.weights.sum())
            self._update_progress()
        return total_loss / total_weight

    def _update_progress(self) -> None:
        """Update the elapsed time, periodically report progress and save a checkpoint, and handle a stop request."""
        now, progress = time.monotonic(), self.progress
        progress.seconds, self._last_update_time = progress.seconds + now - self._last_update_time, now
        should_stop = self.job.should_stop()
        if progress.step and (should_stop or now - self._last_save_time > CHECKPOINT_INTERVAL_S):
            self._save_checkpoint()
        if should_stop:
            raise StageInterrupted
        if now - self._last_report_time > REPORT_INTERVAL_S:
            fraction = max(
                progress.step / self.budget.total_steps, progress.seconds / (self.budget.max_wall_s or math.inf)
            )
            status_text = (
                f"epoch {len(progress.history) + 1}, best loss {progress.find_best_epoch()[1]:.4g}"
                if progress.history
                else ""
            )
            self.job.report_progress(min(fraction, 1.0), status_text)
            self._last_report_time = now

    def _save_checkpoint(self) -> None:
        if self.job.checkpoint:
            state = get_values(self.network.variables), self.optimiser.get_state(), self.best_weights
            save_checkpoint(Checkpoint(self.progress, self.optimiser.scope, *state), self.job.checkpoint)
        self._last_save_time = time.monotonic()
