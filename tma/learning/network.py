"""A network consists of a backbone, which computes features for each row, and a head, the final Dense layer."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from tma.arrays import Float32s
from tma.engine.canonical import Json
from tma.errors import build_refusal
from tma.learning.backend import keras, tf

Tensor = Any


class Backbone(keras.layers.Layer):
    """`call(inputs, lengths, first_row)` maps [batch, rows, channels] to [batch, rows − first_row, width]."""

    time_major = False  # If true, inputs and outputs have their first two axes swapped.
    window_rows: int | None = None  # If set, the backbone maps exactly this many rows to a single vector.
    receptive_field_rows: int | None = None  # If set, the most rows that one output depends on, including its own.


def drop_leading_rows(rows: Tensor, first_row: Tensor, axis: int) -> Tensor:
    """Return the rows from `first_row` on, using `tf.split` because the gradient of a slice is ten times as slow."""
    shape = [None if index == axis else size for index, size in enumerate(rows.shape)]
    return tf.ensure_shape(tf.split(rows, [first_row, -1], axis)[1], shape)


class RowDense(keras.layers.Dense):
    """A Dense layer applied to all rows as one matrix product. Keras's batched product has a slower gradient."""

    def call(self, inputs: Tensor) -> Tensor:
        flat = tf.nn.bias_add(tf.reshape(inputs, (-1, inputs.shape[-1])) @ self.kernel, self.bias)
        return tf.reshape(self.activation(flat), tf.concat([tf.shape(inputs)[:-1], [self.units]], axis=0))


class Network(keras.Model):
    def __init__(
        self, backbone: Backbone, channels: int, output_width: int, ablated_channels: Sequence[int] = ()
    ) -> None:
        super().__init__(name="network")
        if any(channel >= channels for channel in ablated_channels):
            message = f"expected ablated channels from 0 to {channels - 1}, found {max(ablated_channels)}"
            raise build_refusal("out-of-range", message, "Channel indices start at 0.")
        self.ablation_mask = np.isin(np.arange(channels), ablated_channels)
        self.backbone, self.channels, self.output_width = backbone, channels, output_width
        self.head = RowDense(output_width * (backbone.window_rows or 1), name="head")

    def mask_ablated_channels(self, inputs: Tensor) -> Tensor:
        """Return `inputs` with zeros in the ablated channels."""
        return tf.where(self.ablation_mask, 0.0, inputs) if self.ablation_mask.any() else inputs

    def call(self, inputs: Tensor, lengths: Tensor, first_row: Tensor = 0, training: bool = False) -> Tensor:
        """Map [batch, rows, channels] to [batch, rows, outputs]. Rows before `first_row` produce no output."""
        inputs = self.mask_ablated_channels(inputs)
        backbone = partial(self.backbone.__call__, lengths=lengths, first_row=first_row, training=training)
        if window_rows := self.backbone.window_rows:
            row_count = tf.shape(inputs)[1]
            padded = tf.pad(inputs[:, :window_rows], [(0, 0), (0, tf.maximum(window_rows - row_count, 0)), (0, 0)])
            features = backbone(tf.reshape(padded, (-1, window_rows * self.channels)))
            outputs = tf.reshape(self.head(features), (-1, window_rows, self.output_width))
            return tf.pad(outputs, [(0, 0), (0, tf.maximum(row_count - window_rows, 0)), (0, 0)])[
                :, first_row:row_count
            ]
        if self.backbone.time_major:
            return tf.transpose(self.head(backbone(tf.transpose(inputs, (1, 0, 2)))), (1, 0, 2))
        return self.head(backbone(inputs))

    def as_function(self) -> Callable[[Float32s, Any], Float32s]:
        signature = [tf.TensorSpec((None, None, self.channels)), tf.TensorSpec((None,), tf.int64)]
        function = trace_lazily(lambda inputs, lengths: self(inputs, lengths), *signature)
        return lambda inputs, lengths: function(inputs, lengths).numpy()


def trace_lazily(function: Callable[..., Any], *signature: Any) -> Callable[..., Any]:
    """Trace `function` to a graph at the first call, avoiding `tf.function`'s lookup of 0.5 ms per call."""
    get_graph = cache(lambda: tf.function(function, autograph=False).get_concrete_function(*signature))
    return lambda *arguments: get_graph()(*arguments)


def build_network(
    backbone: Callable[[Json], Backbone], shape: Json, channels: int, output_width: int, seed: int
) -> Network:
    keras.backend.clear_session(free_memory=False)
    keras.utils.set_random_seed(seed)
    network = Network(backbone(shape), channels, output_width, shape.get("ablated_channels", ()))
    network(tf.zeros((1, 8, channels)), tf.constant([8], tf.int64))
    return network


def get_values(variables: Sequence[Any]) -> list[Float32s]:
    return [np.array(variable.numpy()) for variable in variables]


def assign_values(variables: Sequence[Any], values: Sequence[Float32s]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)


def save_weights(network: Network, path: Path) -> None:
    names = (f"{index:03}.{weight.path.replace('/', '.')}" for index, weight in enumerate(network.weights))
    np.savez(path, allow_pickle=False, **dict(zip(names, get_values(network.weights), strict=True)))


def load_weights(network: Network, path: Path) -> None:
    with np.load(path, allow_pickle=False) as arrays:
        assign_values(network.weights, [arrays[name] for name in sorted(arrays)])


def has_future_dependence(network: Network, row_count: int) -> bool:
    """Test causality: perturb the later rows of random inputs, and return whether an earlier output changes."""
    rng = np.random.default_rng(0)
    inputs, replacement = rng.standard_normal((2, 8, row_count, network.channels), np.float32)
    lengths, is_later = np.full(8, row_count), np.arange(row_count) >= rng.integers(1, row_count, (8, 1))
    before, after = (network(x, lengths).numpy() for x in (inputs, np.where(is_later[..., None], replacement, inputs)))
    return not np.allclose(before[~is_later], after[~is_later], rtol=1e-5, atol=1e-6, equal_nan=True)
