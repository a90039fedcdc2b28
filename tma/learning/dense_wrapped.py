"""Optional Dense layers before and after a stack of sequence layers."""

import tensorflow as tf

from tma.engine.canonical import Json
from tma.learning.network import Backbone, RowDense, Tensor, drop_leading_rows
from tma.learning.passes import dense
from tma.learning.passes.operation import apply_custom_op


class SiluDense(RowDense):
    """A Dense layer with the SiLU activation, which training computes in one fused pass."""

    def __init__(self, units: int, name: str, inputs_are_data: bool = False) -> None:
        super().__init__(units, "silu", name=name)
        self.inputs_are_data = inputs_are_data

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        if not training:
            return super().call(inputs)
        weights = tf.concat([self.kernel, tf.expand_dims(self.bias, 0)], axis=0)
        return apply_custom_op(dense, (), inputs, weights, self.units, self.inputs_are_data)


class DenseWrapped(Backbone):
    """With `dense_units`: a Dense embedding, the stack, then Dense layers on its concatenated output and input."""

    def __init__(self, shape: Json) -> None:
        super().__init__(name="backbone")
        units, depth = shape["dense_units"], shape["mixing_layers"]
        self.embedding = SiluDense(units, "lift", inputs_are_data=True) if units else None
        self.mixing_layers = [SiluDense(units, f"mix_{layer}") for layer in range(depth if units else 0)]

    def embed_inputs(self, inputs: Tensor) -> Tensor:
        return inputs if self.embedding is None else self.embedding(inputs)

    def apply_stack(self, inputs: Tensor, lengths: Tensor) -> Tensor:
        """Return the hidden state, which is the only path for information between rows."""
        raise NotImplementedError

    def mix_features(self, hidden: Tensor, embedded: Tensor) -> Tensor:
        if not self.mixing_layers:
            return hidden
        mixed = self.mixing_layers[0](tf.concat([hidden, embedded], axis=-1))
        for layer in self.mixing_layers[1:]:
            mixed += layer(mixed)
        return mixed

    def call(self, inputs: Tensor, lengths: Tensor, first_row: Tensor) -> Tensor:
        embedded, axis = self.embed_inputs(inputs), 0 if self.time_major else 1
        return self.mix_features(
            drop_leading_rows(self.apply_stack(embedded, lengths), first_row, axis),
            drop_leading_rows(embedded, first_row, axis),
        )
