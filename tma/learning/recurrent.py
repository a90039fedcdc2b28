"""Stacked LSTMs, causal or bidirectional."""

from tma.engine.canonical import Json
from tma.learning.dense_wrapped import DenseWrapped
from tma.learning.lstm import LSTMWeights, run_lstm
from tma.learning.network import Tensor


class Recurrent(DenseWrapped):
    time_major = True

    def __init__(self, shape: Json) -> None:
        super().__init__(shape)
        self.forward_layers = [
            LSTMWeights(shape["units"], name=f"forward_{layer_index}") for layer_index in range(shape["layers"])
        ]

    def get_directions(self, layer_index: int) -> list[LSTMWeights]:
        return [self.forward_layers[layer_index]]

    def apply_stack(self, inputs: Tensor, lengths: Tensor) -> Tensor:
        for layer_index in range(len(self.forward_layers)):
            are_data = layer_index == 0 and self.embedding is None
            inputs = run_lstm(inputs, lengths, *self.get_directions(layer_index), inputs_are_data=are_data)
        return inputs


class Bidirectional(Recurrent):
    def __init__(self, shape: Json) -> None:
        super().__init__(shape)
        self.backward_layers = [
            LSTMWeights(shape["units"], name=f"backward_{layer_index}") for layer_index in range(shape["layers"])
        ]

    def get_directions(self, layer_index: int) -> list[LSTMWeights]:
        return [self.forward_layers[layer_index], self.backward_layers[layer_index]]
