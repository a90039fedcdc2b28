"""Gradient updates of a network within a training scope: all weights, or only the head's."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf

from tma.arrays import Float32s
from tma.errors import build_refusal
from tma.learning.batching import Batch
from tma.learning.network import Network, Tensor, assign_values, get_values, trace_lazily

RowLoss = Callable[[Tensor, Tensor], Tensor]  # Maps (targets, outputs) to losses of shape [batch, rows].


class Optimiser:
    """Holds moments for every weight, but reads, clips and updates only the weights in `scope`."""

    def __init__(self, network: Network, row_loss: RowLoss, kind: str, scope: str, clip_norm: float | None) -> None:
        self.network, self.row_loss, self.scope, self.clip_norm = network, row_loss, scope, clip_norm
        self.trained_weights = network.head.trainable_weights if scope == "head-only" else network.trainable_weights
        self.keras_optimiser = (
            keras.optimizers.Muon(exclude_layers=["/head/"]) if kind == "muon" else keras.optimizers.Adam()
        )
        self.keras_optimiser.build(network.trainable_weights)
        input_specs = tf.TensorSpec((None, None, network.channels)), tf.TensorSpec((None,), tf.int64)
        batch = Batch(*input_specs, tf.TensorSpec((None, None, None)), tf.TensorSpec((None, None)))
        self._traced_update = trace_lazily(self._run_update, batch, tf.TensorSpec(()))
        self._traced_evaluate = trace_lazily(lambda batch: self.compute_loss(batch, training=False), batch)
        self._compiled_apply = tf.function(self._apply_if_finite, jit_compile=True, autograph=False)

    def update_weights(self, batch: Batch, learning_rate: float) -> float:
        """Apply one update and return the loss before it. If either is not finite, change nothing and return NaN."""
        return float(self._traced_update(batch, learning_rate))

    def evaluate_batch(self, batch: Batch) -> float:
        return float(self._traced_evaluate(batch))

    def compute_loss(self, batch: Batch, *, training: bool) -> Tensor:
        # Rows before the first weighted row need no output.
        first_row = tf.argmax(tf.reduce_any(batch.weights > 0, axis=0), output_type=tf.int32)
        outputs = self.network(batch.inputs, batch.lengths, first_row=first_row, training=training)
        losses = self.row_loss(batch.targets[:, first_row:], outputs)
        return tf.reduce_sum(losses * batch.weights[:, first_row:]) / tf.reduce_sum(batch.weights)

    def compute_gradients(self, batch: Batch) -> tuple[Tensor, list[Tensor]]:
        variables = [weight.value for weight in self.trained_weights]
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(variables)
            # A frozen backbone must not update its running statistics either.
            loss = self.compute_loss(batch, training=self.scope == "all")
        return loss, tape.gradient(loss, variables, unconnected_gradients=tf.UnconnectedGradients.ZERO)

    def get_state(self) -> list[Float32s]:
        return get_values(self.keras_optimiser.variables)

    def load_state(self, state: Sequence[Float32s], scope: str) -> None:
        if scope != self.scope:
            message = f"expected optimiser state for train_scope={self.scope}, found train_scope={scope}"
            raise build_refusal("scope-mismatch", message, "Start a new optimiser, as `parent` does.")
        assign_values(self.keras_optimiser.variables, state)

    def _run_update(self, batch: Batch, learning_rate: Tensor) -> Tensor:
        return self._compiled_apply(*self.compute_gradients(batch), learning_rate)

    def _apply_if_finite(self, loss: Tensor, gradients: list[Tensor], learning_rate: Tensor) -> Tensor:
        variables: list[Any] = [*self.trained_weights, *self.keras_optimiser.variables]
        previous_values = [tf.identity(variable.value) for variable in variables]
        if self.clip_norm:
            gradients, _ = tf.clip_by_global_norm(gradients, self.clip_norm)
        self.keras_optimiser.learning_rate = learning_rate
        self.keras_optimiser.apply(gradients, self.trained_weights)
        updated_values = [loss, *(variable.value for variable in variables if variable.dtype == "float32")]
        is_finite = tf.reduce_all([tf.reduce_all(tf.math.is_finite(value)) for value in updated_values])
        for variable, value in zip(variables, previous_values, strict=True):
            variable.assign(tf.where(is_finite, variable.value, value))
        return tf.where(is_finite, loss, float("nan"))
