"""A toy task, to test training without a study."""

from pathlib import Path

import numpy as np
import tensorflow as tf

from tma.engine.job import Job
from tma.learning.batching import Batch
from tma.learning.network import build_network
from tma.learning.recurrent import Recurrent
from tma.learning.trainer import Trainer, TrainingTask

RECIPE = {
    **{"train_seed": 1, "train_scope": "all", "optimizer": "adam", "learning_rate": 0.01, "schedule": "constant"},
    **{"batch_size": 8, "length_bucketing": True, "bucket_batches": 2, "warmup_share": 0.02},
}


class RunningMeanExamples:
    """The target is the running mean of the first channel."""

    def __init__(self, count, seed, sign=1):
        rng = np.random.default_rng(seed)
        self.inputs, self.lengths = rng.standard_normal((count, 8, 3), np.float32), rng.integers(4, 9, count)
        self.targets = (sign * self.inputs[..., :1].cumsum(axis=1) / np.arange(1, 9)[:, None]).astype(np.float32)

    def get_lengths(self, epoch):
        return self.lengths

    def get_batch(self, indices, epoch):
        weights = (np.arange(8) < self.lengths[indices, None]).astype(np.float32)
        return Batch(self.inputs[indices], self.lengths[indices], self.targets[indices], weights)


def compute_squared_error(targets, outputs):
    return tf.reduce_sum((targets - outputs) ** 2, axis=-1)


def make_network():
    return build_network(Recurrent, {"units": 4, "layers": 1, "dense_units": 0, "mixing_layers": 1}, 3, 1, seed=1)


def make_job(checkpoint=None, should_stop=lambda: False):
    return Job({}, {}, {}, Path(), 0, 1, checkpoint, Path(), Path(), None, {}, lambda *_: None, should_stop)


def make_trainer(budget, checkpoint=None, should_stop=lambda: False, validation_sign=1, **recipe):
    task = TrainingTask(RunningMeanExamples(40, 1), RunningMeanExamples(16, 2, validation_sign), compute_squared_error)
    return Trainer(
        make_network(),
        task,
        RECIPE | {"budget": {"max_epochs": 60} | budget} | recipe,
        make_job(checkpoint, should_stop),
    )
