import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from tests.helpers import toy
from tma.errors import Refusal
from tma.learning.batching import Batch
from tma.learning.network import Backbone, RowDense, build_network
from tma.learning.optimiser import Optimiser
from tma.learning.trainer import Trainer, TrainingTask

BATCH = toy.RunningMeanExamples(8, 1).get_batch(np.arange(8), 0)
PROTOCOL = json.loads(Path(__file__).with_name("quadrant_protocol.json").read_text())


def make_optimiser(scope, kind="adam", clip_norm=None):
    return Optimiser(toy.make_network(), toy.compute_squared_error, kind, scope, clip_norm)


@pytest.mark.parametrize("scope", ["all", "head-only"])
def test_gradients_agree_with_finite_differences(scope):
    optimiser = make_optimiser(scope)
    _, gradients = optimiser.compute_gradients(BATCH)
    assert len(gradients) == (5 if scope == "all" else 2)
    for weight, gradient in zip(optimiser.trained_weights, gradients, strict=True):
        initial_value, direction, losses = weight.numpy(), np.random.default_rng(0).standard_normal(weight.shape), []
        for step in (0.005, -0.005, 0):
            weight.assign(initial_value + step * direction)
            losses.append(optimiser.evaluate_batch(BATCH))
        assert np.sum(gradient * direction) == pytest.approx((losses[0] - losses[1]) / 0.01, rel=0.01, abs=1e-4)


def test_updates_match_reference_adam_and_clip_only_the_head_gradient():
    optimiser = make_optimiser("head-only", clip_norm=0.2)
    expected = np.concatenate([weight.numpy().ravel() for weight in optimiser.trained_weights]).astype(float)
    first_moment = second_moment = 0
    for step in range(1, 7):
        batch = BATCH._replace(targets=BATCH.targets * (9 if step % 2 else 0.1))
        gradient = np.concatenate([np.ravel(part) for part in optimiser.compute_gradients(batch)[1]])
        gradient = gradient * min(1, 0.2 / np.linalg.norm(gradient))
        first_moment, second_moment = 0.9 * first_moment + 0.1 * gradient, 0.999 * second_moment + 0.001 * gradient**2
        expected -= 0.05 * np.sqrt(1 - 0.999**step) / (1 - 0.9**step) * first_moment / (np.sqrt(second_moment) + 1e-7)
        optimiser.update_weights(batch, 0.05)
    np.testing.assert_allclose(
        np.concatenate([weight.numpy().ravel() for weight in optimiser.trained_weights]), expected, atol=1e-5
    )


@pytest.mark.parametrize("kind", ["adam", "muon"])
def test_frozen_weights_and_nonzero_moments_stay_bitwise_identical(kind):
    optimiser = make_optimiser("head-only", kind)
    optimiser.load_state([np.ones_like(value) for value in optimiser.get_state()], "head-only")
    optimiser.network.weights[0].assign(optimiser.network.weights[0].numpy() * [-0.0, *[1] * 15])
    variables = [*optimiser.network.weights, *optimiser.keras_optimiser.variables[2:]]
    before = [variable.numpy().tobytes() for variable in variables]
    optimiser.update_weights(BATCH, 0.05)
    changed = [variable.numpy().tobytes() != old for variable, old in zip(variables, before, strict=True)]
    assert changed == ["head" in variable.path for variable in variables]


def test_loading_optimiser_state_of_another_scope_is_rejected():
    with pytest.raises(Refusal, match="scope-mismatch"):
        make_optimiser("head-only").load_state(make_optimiser("all").get_state(), "all")


def test_an_update_that_is_not_finite_changes_nothing():
    optimiser = make_optimiser("head-only")
    optimiser.update_weights(BATCH, 0.05)
    before = optimiser.network.get_weights() + optimiser.get_state()
    assert np.isnan(optimiser.update_weights(BATCH._replace(targets=BATCH.targets * np.nan), 0.05))
    assert np.isnan(optimiser.update_weights(BATCH, np.inf))
    np.testing.assert_equal(optimiser.network.get_weights() + optimiser.get_state(), before)


class QuadrantBasis(Backbone):
    """Engineered features: the positive parts of x, y, −x and −y."""

    def __init__(self, shape):
        super().__init__()
        self.basis = RowDense(
            4, "relu", kernel_initializer=lambda *_, **__: tf.constant([[1.0, 0, -1, 0], [0, 1, 0, -1]])
        )

    def call(self, inputs, lengths, first_row):
        return self.basis(inputs)


class QuadrantExamples:
    def __init__(self, points):
        self.points = points[:, None].astype(np.float32)
        self.labels = (np.arctan2(points[:, 1], points[:, 0]) % (2 * np.pi) // (np.pi / 2)).astype(int)

    def get_lengths(self, epoch):
        return np.ones(len(self.points), np.int64)

    def get_batch(self, indices, epoch):
        targets = np.eye(4, dtype=np.float32)[self.labels[indices], None]
        return Batch(
            self.points[indices], self.get_lengths(0)[indices], targets, np.ones((len(indices), 1), np.float32)
        )


@pytest.mark.slow
@pytest.mark.parametrize("seed", PROTOCOL["seeds"])
def test_quadrant_classification_meets_the_protocol_thresholds(seed):
    """Compare untrained, fully trained, head-only and exact classifiers with thresholds committed beforehand."""
    count = PROTOCOL["training_points"]
    points = np.random.default_rng(seed).uniform(-1, 1, (count + PROTOCOL["evaluation_points"], 2))
    training, held_out = QuadrantExamples(points[:count]), QuadrantExamples(points[count:])
    x, y = points[count:].T
    assert np.mean(np.where(y > 0, x < 0, 2 + (x > 0)) == held_out.labels) == PROTOCOL["exact_rule_accuracy"]
    batch = held_out.get_batch(np.arange(len(x)), 0)
    for arm in ("fresh", "all", "head-only"):
        network = build_network(QuadrantBasis, {}, 2, 4, seed)
        basis = network.backbone.get_weights()
        if arm != "fresh":
            recipe = {"train_scope": arm, "learning_rate": PROTOCOL["learning_rate"], "batch_size": 16}
            recipe |= {"budget": {"max_epochs": PROTOCOL["steps"] // 4}}
            task = TrainingTask(training, training, tf.nn.softmax_cross_entropy_with_logits)
            Trainer(network, task, toy.RECIPE | recipe, toy.make_job()).run_training(is_continuation=False)
        logits = network(batch.inputs, batch.lengths)
        accuracy = np.mean(np.argmax(logits[:, 0], axis=1) == held_out.labels)
        if arm == "fresh":
            assert accuracy <= PROTOCOL["fresh_accuracy_at_most"]
        else:
            assert accuracy >= PROTOCOL["trained_accuracy_at_least"]
            assert (
                np.mean(tf.nn.softmax_cross_entropy_with_logits(batch.targets, logits))
                <= PROTOCOL["trained_loss_at_most"]
            )
        assert np.array_equal(network.backbone.get_weights()[0], basis[0]) == (arm != "all")
