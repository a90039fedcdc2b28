"""A causal transformer (Vaswani et al., 2017) with pre-norm blocks and a limited context.

Each row is computed from its own window: the row and the `context_rows` − 1 rows before it. Positions are relative to
the start of that window, so sequences may have any length and no row has access to absolute time.
"""

import keras
import numpy as np
import tensorflow as tf

from tma.engine.canonical import Json
from tma.learning.dense_wrapped import DenseWrapped
from tma.learning.network import RowDense, Tensor


class Transformer(DenseWrapped):
    def __init__(self, shape: Json) -> None:
        super().__init__(shape)
        self.receptive_field_rows = shape["context_rows"]
        self.encoder = WindowedEncoder(shape, name="windows")

    def apply_stack(self, inputs: Tensor, lengths: Tensor) -> Tensor:
        return self.encoder(inputs)


class WindowedEncoder(keras.layers.Layer):
    """Uses disjoint windows in training, so that each row is computed once, and sliding windows in inference."""

    def __init__(self, shape: Json, name: str) -> None:
        super().__init__(name=name)
        self.context_rows, self.width = shape["context_rows"], shape["width"]
        self.input_projection, self.norm = RowDense(self.width, name="entry"), RMSNorm(name="norm")
        self.blocks = [TransformerBlock(shape, name=f"block_{block}") for block in range(shape["blocks"])]

    def build(self, shape: tuple[int, ...]) -> None:
        initialiser = keras.initializers.RandomNormal(stddev=0.02)
        self.position_embedding = self.add_weight(
            (self.context_rows, self.width), initialiser, name="position_embedding"
        )
        self.encode_windows(tf.zeros((1, 1, shape[-1])))  # Weights cannot be created inside `tf.map_fn`.

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        return self._encode_disjoint_windows(inputs) if training else self._encode_sliding_windows(inputs)

    def encode_windows(self, windows: Tensor, *, only_last: bool = False) -> Tensor:
        """Map [windows, at most `context_rows`, channels] to [windows, rows or 1, width]."""
        rows = self.input_projection(windows) + self.position_embedding[: tf.shape(windows)[1]]
        for block in self.blocks:
            rows = block(rows, only_last=only_last and block is self.blocks[-1])
        return self.norm(rows)

    def _encode_disjoint_windows(self, inputs: Tensor) -> Tensor:
        batch_size, row_count = tf.shape(inputs)[0], tf.shape(inputs)[1]
        window_rows = tf.minimum(row_count, self.context_rows)
        windows = tf.reshape(
            tf.pad(inputs, [(0, 0), (0, -row_count % window_rows), (0, 0)]), (-1, window_rows, inputs.shape[-1])
        )
        return tf.reshape(self.encode_windows(windows), (batch_size, -1, self.width))[:, :row_count]

    def _encode_sliding_windows(self, inputs: Tensor) -> Tensor:
        def encode_last_row(start: Tensor) -> Tensor:
            return self.encode_windows(inputs[:, start : start + self.context_rows], only_last=True)[:, 0]

        def encode_later_rows() -> Tensor:
            rows = tf.map_fn(
                encode_last_row, tf.range(1, extra_row_count + 1), fn_output_signature=tf.float32, parallel_iterations=1
            )
            return tf.transpose(rows, (1, 0, 2))

        extra_row_count = tf.shape(inputs)[1] - self.context_rows
        first_window = self.encode_windows(inputs[:, : self.context_rows])
        return tf.concat(
            [first_window, tf.cond(extra_row_count > 0, encode_later_rows, lambda: first_window[:, :0])], axis=1
        )


class TransformerBlock(keras.layers.Layer):
    def __init__(self, shape: Json, name: str) -> None:
        super().__init__(name=name)
        self.head_count, self.width = shape["heads"], shape["width"]
        self.norms = [RMSNorm(name="attention_norm"), RMSNorm(name="dense_norm")]
        self.query, self.key, self.value, self.output_projection = (
            RowDense(self.width, name=name) for name in ("query", "key", "value", "merge")
        )
        self.up_projection, self.down_projection = (
            RowDense(shape["inner_width"], "relu", name="widen"),
            RowDense(self.width, name="narrow"),
        )

    def call(self, rows: Tensor, only_last: bool = False) -> Tensor:
        normalised = query_rows = self.norms[0](rows)
        if only_last:
            rows, query_rows = rows[:, -1:], normalised[:, -1:]
        queries = self._split_heads(self.query(query_rows)) * (self.width // self.head_count) ** -0.5
        scores = tf.matmul(queries, self._split_heads(self.key(normalised)), transpose_b=True)
        attention = tf.nn.softmax(
            scores + self._compute_attention_bias(tf.shape(query_rows)[1], tf.shape(normalised)[1])
        )
        attended = tf.transpose(attention @ self._split_heads(self.value(normalised)), (0, 2, 1, 3))
        rows += self.output_projection(tf.reshape(attended, (tf.shape(rows)[0], -1, self.width)))
        return rows + self.down_projection(self.up_projection(self.norms[1](rows)))

    def _split_heads(self, rows: Tensor) -> Tensor:
        split = tf.reshape(rows, (tf.shape(rows)[0], -1, self.head_count, self.width // self.head_count))
        return tf.transpose(split, (0, 2, 1, 3))

    def _compute_attention_bias(self, query_count: Tensor, key_count: Tensor) -> Tensor:
        """Return the causal mask plus each head's recency bias (Press et al., 2022): [heads, queries, keys]."""
        lag = tf.cast(tf.range(key_count - query_count, key_count)[:, None] - tf.range(key_count), tf.float32)
        bias_per_lag = (2.0 ** np.linspace(0, -8, self.head_count)).astype(np.float32)
        return tf.where(lag < 0, -np.inf, -bias_per_lag[:, None, None] * lag)


class RMSNorm(keras.layers.Layer):
    """Divides each row by its root mean square. It has no learned gain, as the next layer's weights can supply one."""

    def call(self, rows: Tensor) -> Tensor:
        return rows * tf.math.rsqrt(tf.reduce_mean(tf.square(rows), axis=-1, keepdims=True) + 1e-5)
