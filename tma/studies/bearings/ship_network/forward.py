"""The forward pass of a one-layer causal LSTM in NumPy, because importing TensorFlow would dominate the run time."""

from collections.abc import Mapping

import numpy as np

from tma.arrays import Float32s


def run_forward_pass(weights: Mapping[str, Float32s], inputs: Float32s) -> Float32s:
    """Map `inputs` [batch, steps, channels] to [batch, steps, outputs]. Keys of `weights` are like `layer.kernel`."""

    def apply_dense(layer: str, values: Float32s) -> Float32s:
        return np.tensordot(values, weights[f"{layer}.kernel"], 1) + weights[f"{layer}.bias"]

    embedded = _apply_silu(apply_dense("lift", inputs))
    hidden = _run_lstm(apply_dense("forward_0", embedded), weights["forward_0.recurrent_kernel"])
    mixed = _apply_silu(apply_dense("mix_0", np.concatenate([hidden, embedded], axis=-1)))
    return apply_dense("head", mixed + _apply_silu(apply_dense("mix_1", mixed)))


def _run_lstm(gate_inputs: Float32s, recurrent_kernel: Float32s) -> Float32s:
    """Return the hidden state at every step. `gate_inputs` is the input projection, including the bias."""
    hidden = np.empty((*gate_inputs.shape[:2], len(recurrent_kernel)), np.float32)
    output = cell = np.zeros_like(hidden[:, 0])
    for step in range(gate_inputs.shape[1]):
        input_gate, forget_gate, candidate, output_gate = np.split(
            gate_inputs[:, step] + output @ recurrent_kernel, 4, axis=1
        )
        cell = _apply_sigmoid(forget_gate) * cell + _apply_sigmoid(input_gate) * np.tanh(candidate)
        output = hidden[:, step] = _apply_sigmoid(output_gate) * np.tanh(cell)
    return hidden


def _apply_sigmoid(values: Float32s) -> Float32s:
    return (1 + np.tanh(values / 2)) / 2


def _apply_silu(values: Float32s) -> Float32s:
    return values * _apply_sigmoid(values)
