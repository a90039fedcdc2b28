"""LSTM layers with the same weights and outputs as Keras's, and faster forward and backward passes."""

from typing import Any

import keras
import tensorflow as tf

from tma.learning.passes import lstm
from tma.learning.passes.operation import apply_custom_op

Tensor = Any


class LSTMWeights(keras.layers.Layer):
    """The weights of one direction of one layer. A call on the layer's inputs returns them packed for `run_lstm`."""

    def __init__(self, units: int, **options: Any) -> None:
        super().__init__(**options)
        self.units = units

    def build(self, shape: tuple[int, ...]) -> None:
        gate_width = lstm.GATE_COUNT * self.units
        self.kernel = self.add_weight((shape[-1], gate_width), "glorot_uniform", name="kernel")
        self.recurrent_kernel = self.add_weight((self.units, gate_width), "orthogonal", name="recurrent_kernel")
        self.bias = self.add_weight((gate_width,), "zeros", name="bias")
        self.bias.assign(tf.repeat([0.0, 1.0, 0.0, 0.0], self.units))  # The forget gate's bias starts at 1.

    def call(self, inputs: Tensor) -> Tensor:
        weights = tf.concat([self.recurrent_kernel, self.kernel, tf.expand_dims(self.bias, 0)], axis=0)
        return tf.stack(tf.split(weights, lstm.GATE_COUNT, axis=1))


def run_lstm(inputs: Tensor, lengths: Tensor, *directions: LSTMWeights, inputs_are_data: bool = False) -> Tensor:
    """Map [rows, batch, channels] to [rows, batch, directions × units], with zeros after each sequence's length.

    A second direction reads each sequence in reverse.
    """
    weights, width = tf.stack([direction(inputs) for direction in directions]), len(directions) * directions[0].units
    return apply_custom_op(lstm, [tf.cast(lengths, tf.int64)], inputs, weights, width, inputs_are_data)
