"""A backbone that wraps a user-defined Keras layer."""

import inspect
from pathlib import Path

import keras
import tensorflow as tf

from tma.engine.canonical import Json
from tma.engine.user_code import load_function, wrap_user_errors
from tma.learning.network import Backbone, Tensor, drop_leading_rows


class Plugin(Backbone):
    """Passes a `mask` of the non-padding rows if the layer's `call` accepts one."""

    def __init__(self, shape: Json) -> None:
        super().__init__(name="backbone")
        self.reference = shape["function"]
        function = load_function(self.reference, Path(shape["code_root"]))
        with wrap_user_errors(self.reference):
            self.layer = function(**shape["settings"])
            if not isinstance(self.layer, keras.layers.Layer):
                raise TypeError(f"expected the function to return a Keras layer, found {type(self.layer).__name__}")

    def call(self, inputs: Tensor, lengths: Tensor, first_row: Tensor, training: bool = False) -> Tensor:
        takes_mask = "mask" in inspect.signature(self.layer.call).parameters
        mask = {"mask": tf.sequence_mask(lengths, tf.shape(inputs)[1])} if takes_mask else {}
        outputs = self.layer(inputs, training=training, **mask)
        if len(outputs.shape) != 3 or not outputs.shape[:2].is_compatible_with(inputs.shape[:2]):
            raise ValueError(f"expected {self.reference} to output [batch, rows, width], found {outputs.shape}")
        return drop_leading_rows(outputs, first_row, axis=1)
