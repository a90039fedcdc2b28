"""Dense layers over a flattened window: a control that reads every row and has no temporal inductive bias."""

import keras

from tma.engine.canonical import Json
from tma.learning.network import Backbone, Tensor


class Window(Backbone):
    def __init__(self, shape: Json) -> None:
        super().__init__(name="backbone")
        self.window_rows = shape["window_rows"]
        self.hidden_layers = [keras.layers.Dense(units, "relu") for units in shape["hidden_units"]]

    def call(self, inputs: Tensor, lengths: Tensor, first_row: Tensor) -> Tensor:
        for layer in self.hidden_layers:
            inputs = layer(inputs)
        return inputs
