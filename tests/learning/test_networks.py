from itertools import product

import keras
import numpy as np
import pytest
import tensorflow as tf

from tma.engine import cores
from tma.learning.batching import make_epoch_batches
from tma.learning.convolutional import Convolutional
from tma.learning.dense_wrapped import SiluDense
from tma.learning.lstm import LSTMWeights, run_lstm
from tma.learning.network import assign_values, build_network
from tma.learning.passes.elementwise import compute_tanh
from tma.learning.passes.matrix_product import multiply_matrices
from tma.learning.recurrent import Bidirectional, Recurrent
from tma.learning.window import Window
from tma.plan.schema import fill_defaults

SHAPE = fill_defaults({}, "bearings/model.schema.json") | {"window_rows": 240}
RNG = np.random.default_rng(0)


@pytest.mark.filterwarnings("ignore:Layer .* was passed an input with a mask")
@pytest.mark.parametrize(("batch", "inputs_are_data"), [(1, True), (37, False)])  # 37 gives a partial tile.
def test_the_lstm_agrees_with_keras_in_outputs_and_gradients(batch, inputs_are_data):
    lengths = RNG.integers(1, 20, batch)
    inputs, cotangent = (tf.constant(RNG.standard_normal((batch, 20, width), np.float32)) for width in (7, 12))
    reference = keras.layers.Bidirectional(keras.layers.LSTM(6, return_sequences=True))
    directions = LSTMWeights(6), LSTMWeights(6)
    for layer in (reference, *directions):
        layer.build(inputs.shape)
    np.testing.assert_array_equal(directions[0].bias, reference.forward_layer.cell.bias)

    def run_custom():
        outputs = run_lstm(tf.transpose(inputs, (1, 0, 2)), lengths, *directions, inputs_are_data=inputs_are_data)
        return tf.transpose(outputs, (1, 0, 2))

    runs = lambda: reference(inputs, mask=tf.sequence_mask(lengths, 20)), run_custom
    values, results = [RNG.normal(0, 0.4, weight.shape) for weight in reference.weights], []
    for weights, run in zip((reference.weights, directions[0].weights + directions[1].weights), runs, strict=True):
        assign_values(weights, values)
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            outputs = run()
        results.append([outputs, *tape.gradient(outputs, weights + [inputs] * (not inputs_are_data), cotangent)])
    for expected, actual in zip(*results, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=2e-5)


@pytest.mark.parametrize("inputs_are_data", [True, False])
def test_the_fused_dense_layer_agrees_with_keras_in_outputs_and_gradients(inputs_are_data):
    inputs, cotangent = (tf.constant(RNG.standard_normal((30, 5, width), np.float32)) for width in (7, 43))
    values, results = [RNG.normal(0, 1, shape) for shape in ((7, 43), 43)], []
    for layer in (keras.layers.Dense(43, "silu"), SiluDense(43, "fused", inputs_are_data)):
        layer.build(inputs.shape)
        assign_values(layer.weights, values)
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            outputs = layer(inputs, training=True)
        results.append([outputs, *tape.gradient(outputs, layer.weights + [inputs] * (not inputs_are_data), cotangent)])
    for expected, actual in zip(*results, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=2e-5)


@pytest.mark.parametrize("accumulate", [False, True])
@pytest.mark.parametrize("order", ["C", "F"])
def test_the_matrix_product_is_exact_for_every_partial_block_and_writes_only_its_rows(order, accumulate):
    for row_count, depth, column_count in product((0, 1, 7, 8, 17), (0, 1, 5), range(68)):
        shapes = (row_count, depth), (depth, column_count), (row_count + 1, column_count)
        a, b, out = (RNG.integers(-9, 9, shape).astype(np.float32) for shape in shapes)
        expected = np.vstack([a @ b + accumulate * out[:-1], out[-1:]])
        multiply_matrices(np.asarray(a, order=order), b, out, accumulate)
        assert np.array_equal(out, expected)


@pytest.mark.parametrize("backbone", [Bidirectional, Convolutional])
def test_gradients_are_bitwise_identical_for_any_core_count(backbone, monkeypatch):
    network = build_network(backbone, SHAPE | {"units": 5, "filters": 4}, 3, 2, seed=0)
    inputs, lengths, results = RNG.standard_normal((70, 40, 3), np.float32), RNG.integers(1, 40, 70), []
    for count in (1, 3):
        monkeypatch.setattr(cores, "_core_limit", count)
        with tf.GradientTape() as tape:
            outputs = network(inputs, lengths, training=True)
        results.append([array.numpy().tobytes() for array in (outputs, *tape.gradient(outputs, network.weights))])
    assert results[0] == results[1]


def test_tanh_approximation_is_accurate_and_propagates_nan():
    values = np.float32([*np.linspace(-12, 12, 2001), 1e-20, np.inf, -np.inf, np.nan])
    np.testing.assert_allclose([compute_tanh(value) for value in values], np.tanh(values), rtol=1e-6)


def test_the_bidirectional_lstm_agrees_with_keras_on_padded_input():
    network, lengths = build_network(Bidirectional, SHAPE | {"units": 5}, 3, 2, seed=0), np.array([16, 9])
    is_valid = np.arange(16) < lengths[:, None]
    inputs = RNG.standard_normal((2, 16, 3), np.float32) * is_valid[..., None]
    reference = keras.Sequential(
        [keras.layers.Bidirectional(keras.layers.LSTM(5, return_sequences=True)), keras.layers.Dense(2)]
    )
    reference.build((None, None, 3))
    reference.set_weights(network.get_weights())
    for row, length in enumerate(lengths):
        np.testing.assert_allclose(
            network(inputs, lengths)[row, :length], reference(inputs[row : row + 1, :length])[0], atol=1e-5
        )


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("first_row", [0, 3, 6, 15])
def test_the_cnn_agrees_with_keras_from_any_first_row(first_row, training):
    inputs, cotangent = (RNG.standard_normal((18, 20, width), np.float32) for width in (3, 2))
    network = build_network(Convolutional, SHAPE | {"filters": 4, "kernel_rows": 5}, 3, 2, seed=0)
    layers = [keras.layers.Conv1D(4, 5, padding="causal", activation="relu") for _ in range(3)]
    reference = keras.Sequential([keras.Input((None, 3)), *layers, keras.layers.Dense(2)])
    weights = [RNG.normal(0, 0.3, weight.shape) for weight in reference.weights]
    lengths, results = np.full(18, 20), []
    runs = (
        lambda: reference(inputs)[:, first_row:],
        lambda: network(inputs, lengths, first_row=first_row, training=training),
    )
    for model, run in zip((reference, network), runs, strict=True):
        model.set_weights(weights)
        with tf.GradientTape() as tape:
            outputs = run()
        results.append([outputs, *tape.gradient(outputs, model.weights, cotangent[:, first_row:])])
    for expected, actual in zip(*results, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=0, atol=3e-6 * np.abs(expected).max())


@pytest.mark.parametrize(
    ("backbone", "overrides", "count"),
    [
        (Recurrent, {}, 41_476),
        (Bidirectional, {}, 82_948),
        (Convolutional, {}, 132_932),
        (Window, {}, 927_168),
        (Recurrent, {"units": 128, "layers": 2}, 203_268),
    ],
)
def test_the_published_parameter_counts(backbone, overrides, count):
    assert build_network(backbone, SHAPE | overrides, 10, 4, seed=0).count_params() == count


def test_bucketing_yields_every_example_once_with_little_padding():
    lengths = RNG.integers(60, 241, 1000)
    plain, bucketed = (make_epoch_batches(lengths, 32, buckets, seed=1, epoch=0) for buckets in (None, 16))
    assert sorted(np.concatenate(bucketed)) == list(range(1000))
    padding = [
        sum(len(batch) * lengths[batch].max() for batch in batches) / lengths.sum() for batches in (plain, bucketed)
    ]
    assert padding[0] > 1.5 > 1.06 > padding[1]
    assert not np.array_equal(bucketed[0], make_epoch_batches(lengths, 32, 16, seed=1, epoch=1)[0])
