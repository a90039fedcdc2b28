"""Wrap a forward and a backward pass as one differentiable TensorFlow operation."""

from collections.abc import Callable, Sequence
from functools import partial
from types import ModuleType
from typing import Any

from tma.learning.backend import tf

Tensor = Any


def apply_custom_op(
    passes: ModuleType, settings: Sequence[Any], inputs: Tensor, weights: Tensor, width: int, inputs_are_data: bool
) -> Tensor:
    """Map [rows, batch, channels] to [rows, batch, width]. With `inputs_are_data`, skip the gradient of `inputs`.

    `passes.run_forward_pass(*settings, inputs, weights)` returns the outputs and `passes.SAVED_ARRAY_COUNT` more
    arrays. `passes.run_backward_pass` receives the same arguments, the outputs' gradient and those arrays, and returns
    the gradients of `inputs` and `weights`.
    """

    def call_numpy(function: Callable[..., Any], output_count: int, *arrays: Tensor) -> list[Tensor]:
        tensors = tf.numpy_function(function, [*settings, *arrays], [tf.float32] * output_count, stateful=False)
        return list(tf.nest.flatten(tensors))

    def compute_outputs(inputs: Tensor, weights: Tensor) -> tuple[Tensor, Callable[[Tensor], Any]]:
        outputs, *saved = call_numpy(passes.run_forward_pass, 1 + passes.SAVED_ARRAY_COUNT, inputs, weights)

        def compute_gradients(d_outputs: Tensor) -> tuple[Tensor | None, Tensor]:
            backward = partial(passes.run_backward_pass, inputs_are_data=inputs_are_data)
            d_inputs, d_weights = call_numpy(backward, 2, inputs, weights, d_outputs, *saved)
            d_inputs = None if inputs_are_data else tf.ensure_shape(d_inputs, inputs.shape)
            return d_inputs, tf.ensure_shape(d_weights, weights.shape)

        return tf.ensure_shape(outputs, (None, inputs.shape[1], width)), compute_gradients

    return tf.custom_gradient(compute_outputs)(inputs, weights)
