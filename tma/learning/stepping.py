"""Run a causal network one row at a time, for autoregressive use, with the same results as a full-sequence pass."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tma.arrays import Float32s
from tma.learning.dense_wrapped import DenseWrapped
from tma.learning.lstm import LSTMWeights
from tma.learning.network import Network, Tensor, trace_lazily
from tma.learning.recurrent import Bidirectional, Recurrent


class NetworkOutputs(NamedTuple):
    """Hidden state and outputs: [batch, rows, ...] from `run_sequence`, and [batch, ...] from `run_step`."""

    hidden: Float32s
    outputs: Float32s


class Stepper:
    """`memory` is the state carried between steps. In this class it is the previous rows in the receptive field."""

    def __init__(self, network: Network) -> None:
        self.network, self.backbone = network, network.backbone
        self._input_spec = tf.TensorSpec((None, None, network.channels))
        self._traced_pass = _trace_to_numpy(self._compute_outputs, self._input_spec, tf.TensorSpec((), tf.int32))

    def run_sequence(self, inputs: Float32s) -> NetworkOutputs:
        """Run the network on all rows in one pass."""
        return NetworkOutputs(*self._traced_pass(inputs, 0))

    def build_memory(self, inputs: Float32s) -> Float32s:
        """Return the memory after `inputs`, which may have zero rows."""
        receptive_field_rows = self.backbone.receptive_field_rows
        return (
            inputs if receptive_field_rows is None else inputs[:, max(inputs.shape[1] + 1 - receptive_field_rows, 0) :]
        )

    def run_step(self, memory: Float32s, row: Float32s) -> tuple[NetworkOutputs, Float32s]:
        rows = np.concatenate([memory, row[:, None]], axis=1)
        hidden, outputs = self._traced_pass(rows, memory.shape[1])
        return NetworkOutputs(hidden[:, 0], outputs[:, 0]), self.build_memory(rows)

    def _compute_outputs(self, inputs: Tensor, first_row: Tensor) -> tuple[Tensor, Tensor]:
        backbone, inputs = self.backbone, self.network.mask_ablated_channels(inputs)
        lengths = tf.fill(tf.shape(inputs)[:1], tf.shape(inputs, tf.int64)[1])
        if not isinstance(backbone, DenseWrapped):
            hidden = backbone(inputs, lengths=lengths, first_row=first_row)
            return hidden, self.network.head(hidden)
        axis_order, embedded = (1, 0, 2) if backbone.time_major else (0, 1, 2), backbone.embed_inputs(inputs)
        hidden = tf.transpose(backbone.apply_stack(tf.transpose(embedded, axis_order), lengths), axis_order)[
            :, first_row:
        ]
        return hidden, self.network.head(backbone.mix_features(hidden, embedded[:, first_row:]))


class RecurrentStepper(Stepper):
    """`memory` is each LSTM layer's output and cell state: [batch, layers, 2, units]."""

    def __init__(self, network: Network) -> None:
        super().__init__(network)
        self._memory_shape = len(self.backbone.forward_layers), 2, self.backbone.forward_layers[0].units
        self._traced_step = _trace_to_numpy(
            self._advance_state, tf.TensorSpec((None, *self._memory_shape)), tf.TensorSpec((None, network.channels))
        )

    def build_memory(self, inputs: Float32s) -> Float32s:
        memory = np.zeros((len(inputs), *self._memory_shape), np.float32)
        for row in inputs.swapaxes(0, 1):
            _, memory = self.run_step(memory, row)
        return memory

    def run_step(self, memory: Float32s, row: Float32s) -> tuple[NetworkOutputs, Float32s]:
        hidden, outputs, memory = self._traced_step(memory, row)
        return NetworkOutputs(hidden, outputs), memory

    def _advance_state(self, memory: Tensor, row: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        hidden = embedded = self.backbone.embed_inputs(self.network.mask_ablated_channels(row))
        layer_states = []
        for layer, state in zip(self.backbone.forward_layers, tf.unstack(memory, axis=1), strict=True):
            hidden, cell = _run_lstm_step(layer, hidden, *tf.unstack(state, axis=1))
            layer_states.append(tf.stack([hidden, cell], axis=1))
        return hidden, self.network.head(self.backbone.mix_features(hidden, embedded)), tf.stack(layer_states, axis=1)


def stepper_for(network: Network) -> Stepper:
    if network.backbone.window_rows or isinstance(network.backbone, Bidirectional):
        raise ValueError(f"expected a causal backbone, found {type(network.backbone).__name__}, which reads later rows")
    return RecurrentStepper(network) if isinstance(network.backbone, Recurrent) else Stepper(network)


def _run_lstm_step(layer: LSTMWeights, inputs: Tensor, output: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    gates = inputs @ layer.kernel + output @ layer.recurrent_kernel + layer.bias
    input_gate, forget_gate, candidate, output_gate = tf.split(gates, 4, axis=-1)
    cell = tf.sigmoid(forget_gate) * cell + tf.sigmoid(input_gate) * tf.tanh(candidate)
    return tf.sigmoid(output_gate) * tf.tanh(cell), cell


def _trace_to_numpy(function: Callable[..., Any], *signature: tf.TensorSpec) -> Callable[..., list[Float32s]]:
    graph = trace_lazily(function, *signature)
    return lambda *arguments: [tensor.numpy() for tensor in graph(*arguments)]
