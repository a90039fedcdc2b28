"""Dense layers applied to each row independently: the memoryless baseline."""

from tma.engine.canonical import Json
from tma.learning.dense_wrapped import DenseWrapped
from tma.learning.network import RowDense, Tensor


class FeedForward(DenseWrapped):
    receptive_field_rows = 1

    def __init__(self, shape: Json) -> None:
        super().__init__(shape)
        self.hidden_layers = [
            RowDense(units, "silu", name=f"dense_{i}") for i, units in enumerate(shape["hidden_units"])
        ]

    def apply_stack(self, inputs: Tensor, lengths: Tensor) -> Tensor:
        for layer in self.hidden_layers:
            inputs = layer(inputs)
        return inputs
