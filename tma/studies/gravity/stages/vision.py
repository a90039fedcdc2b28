"""Train the autoencoder."""

from functools import partial

import numpy as np

from tma.arrays import Floats, Ints
from tma.engine.job import Job
from tma.learning.batching import Batch
from tma.learning.outputs import train_and_save
from tma.learning.trainer import TrainingTask
from tma.studies.gravity import vae
from tma.studies.gravity.episodes import open_episodes

EPOCH_FRAMES, VALIDATION_FRAMES = 12_800, 1024


class FrameExamples:
    """An epoch is the next `count` frames of a shuffled cycle. Epochs are short because β warms up once per epoch."""

    def __init__(self, states: Floats, frame_px: int, count: int, beta: float, warmup_epochs: int = 0) -> None:
        self.states, self.frame_px, self.beta, self.warmup_epochs = states, frame_px, beta, warmup_epochs
        self.count, self.order = min(count, len(states)), np.random.default_rng(0).permutation(len(states))

    def get_lengths(self, epoch: int) -> Ints:
        return np.ones(self.count, np.int64)

    def get_batch(self, indices: Ints, epoch: int) -> Batch:
        pixels = vae.render_pixels(
            self.states[self.order.take(epoch * self.count + indices, mode="wrap")], self.frame_px
        )
        beta = self.beta * min((1 + epoch) / (1 + self.warmup_epochs), 1)
        ones = np.ones((len(indices), 1), np.float32)
        return Batch(pixels[:, None], np.ones(len(indices), np.int64), np.float32(beta) * ones[..., None], ones)


def train_autoencoder(job: Job) -> None:
    description, recipe = job.settings["network"], job.settings["recipe"]
    training, validation = (open_episodes(job.inputs[role]).states for role in ("train", "validation"))
    frame_px = description["shape"]["frame_px"]
    task = TrainingTask(
        FrameExamples(training, frame_px, EPOCH_FRAMES, recipe["beta"], recipe["beta_warmup_epochs"]),
        FrameExamples(validation, frame_px, VALIDATION_FRAMES, recipe["beta"]),
        partial(vae.compute_loss, floor_nats=float(recipe["kl_floor_nats"])),
    )
    train_and_save(job, vae.build_autoencoder(description["shape"], recipe["train_seed"]), description, task)
