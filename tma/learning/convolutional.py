"""A backbone of causal convolutions, which models local patterns."""

import keras
import tensorflow as tf

from tma.engine.canonical import Json
from tma.learning.dense_wrapped import DenseWrapped
from tma.learning.network import Tensor, drop_leading_rows
from tma.learning.passes import convolution
from tma.learning.passes.operation import apply_custom_op


class CausalConvolution(keras.layers.Conv1D):
    """Maps [rows, batch, channels] to the output rows from `first_row` on.

    Training uses a Fourier transform. Inference treats the batch as one image whose height axis is time, because
    oneDNN's gradient can be 80 times as slow in Keras's default layout.
    """

    def call(self, inputs: Tensor, first_row: Tensor = 0, are_data: bool = False, training: bool = False) -> Tensor:
        if training:
            kernel = tf.tensordot(convolution.build_transforms(self.kernel_size[0]).kernel, self.kernel, 1)
            pre_activations = apply_custom_op(
                convolution, (self.kernel_size[0], first_row), inputs, kernel, self.filters, are_data
            )
            return self.activation(tf.nn.bias_add(pre_activations, self.bias))
        padded = tf.pad(inputs, [(self.kernel_size[0] - 1, 0), (0, 0), (0, 0)])
        image, kernel = tf.expand_dims(drop_leading_rows(padded, first_row, 0), 0), tf.expand_dims(self.kernel, 1)
        return tf.squeeze(self.activation(tf.nn.bias_add(tf.nn.conv2d(image, kernel, 1, "VALID"), self.bias)), 0)


class Convolutional(DenseWrapped):
    time_major = True

    def __init__(self, shape: Json) -> None:
        super().__init__(shape)
        self.lookback_rows = shape["kernel_rows"] - 1
        self.receptive_field_rows = 1 + shape["conv_layers"] * self.lookback_rows
        self.convolutions = [
            CausalConvolution(shape["filters"], shape["kernel_rows"], padding="causal", activation="relu")
            for _ in range(shape["conv_layers"])
        ]

    def apply_stack(self, inputs: Tensor, lengths: Tensor, first_row: Tensor = 0) -> Tensor:
        """Apply the convolutions, computing in each layer only the rows that later layers read."""
        skipped_rows = 0
        for depth, layer in enumerate(self.convolutions, 1):
            first_needed_row = tf.maximum(first_row - (len(self.convolutions) - depth) * self.lookback_rows, 0)
            are_data = depth == 1 and self.embedding is None
            inputs = layer(inputs, first_row=first_needed_row - skipped_rows, are_data=are_data)
            skipped_rows = first_needed_row
        return inputs

    def call(self, inputs: Tensor, lengths: Tensor, first_row: Tensor) -> Tensor:
        embedded = self.embed_inputs(inputs)
        return self.mix_features(
            self.apply_stack(embedded, lengths, first_row), drop_leading_rows(embedded, first_row, 0)
        )
