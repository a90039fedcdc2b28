"""Time one training step against stock Keras, with the same network, loss, optimiser and batch, on one thread."""

from functools import partial

import keras
import numpy as np
import tensorflow as tf

from benchmarks.timing import measure_median_seconds, measure_seconds, print_table
from tma.learning.batching import Batch
from tma.learning.network import build_network
from tma.learning.optimiser import Optimiser
from tma.learning.recurrent import Recurrent
from tma.studies.bearings.heads import laplace
from tma.studies.bearings.protocols import LossWeights

CHANNELS, OUTPUTS, STEPS = 20, 6, 5
PEAK_MATRIX_SIZE = 2048
LOSS = partial(laplace.compute_loss, weights=LossWeights(range=1, course=1, speed=1))


def build_keras_model(units: int) -> keras.Model:
    """Build the equivalent Keras model, without a Masking layer, which would slow it further."""
    inputs = keras.Input((None, CHANNELS))
    embedded = keras.layers.Dense(units, "silu")(inputs)
    concatenated = keras.layers.Concatenate()([keras.layers.LSTM(units, return_sequences=True)(embedded), embedded])
    model = keras.Model(
        inputs, keras.layers.Dense(OUTPUTS, name="head")(keras.layers.Dense(units, "silu")(concatenated))
    )
    model.compile(keras.optimizers.Muon(global_clipnorm=1.0, exclude_layers=["head"]), LOSS)
    return model


def measure_peak_flops() -> float:
    """Return the best rate of a large float32 matrix product, by NumPy or TensorFlow, in FLOP/s."""
    matrix = np.random.default_rng(0).standard_normal((PEAK_MATRIX_SIZE, PEAK_MATRIX_SIZE), np.float32)
    tensor = tf.constant(matrix)
    return 2 * PEAK_MATRIX_SIZE**3 / min(map(measure_seconds, [lambda: matrix @ matrix, lambda: tensor @ tensor] * 5))


def count_matrix_flops(batch: Batch, units: int) -> int:
    """Return the FLOPs of the matrix products in tma's forward and backward passes. The optimiser's are not counted."""
    batch_size, rows = batch.weights.shape
    output_rows = rows - int(batch.weights.any(axis=0).argmax())
    # Each layer has one product for its outputs and two for its gradients, but the data need no gradient.
    embedding, lstm = 2 * CHANNELS * units, 3 * (2 * units) * (4 * units)
    mixing, head = 3 * (2 * units) * units, 3 * units * OUTPUTS
    return 2 * batch_size * (rows * (embedding + lstm) + output_rows * (mixing + head))


def benchmark_step(batch_size: int, rows: int, units: int) -> list[object]:
    rng = np.random.default_rng(0)
    inputs, targets = (rng.standard_normal((batch_size, rows, width), np.float32) for width in (CHANNELS, 3))
    after_zig = np.arange(rows) > rng.uniform(0.4, 0.6, (batch_size, 1)) * rows
    batch = Batch(inputs, np.full(batch_size, rows), targets, after_zig.astype(np.float32))
    network = build_network(
        Recurrent, {"units": units, "layers": 1, "dense_units": units, "mixing_layers": 1}, CHANNELS, OUTPUTS, seed=0
    )
    optimiser, model = Optimiser(network, LOSS, "muon", "all", 1.0), build_keras_model(units)
    tma_time, peer_time = measure_median_seconds(
        lambda: [optimiser.update_weights(batch, 0.001) for _ in range(STEPS)],
        lambda: [model.train_on_batch(inputs, targets, batch.weights) for _ in range(STEPS)],
        rounds=9,
    )
    flops, peak_flops = count_matrix_flops(batch, units) * STEPS / tma_time, measure_peak_flops()
    times = 1e3 * tma_time / STEPS, 1e3 * peer_time / STEPS, peer_time / tma_time
    return [batch_size, rows, units, *times, flops / 1e9, peak_flops / 1e9, flops / peak_flops]


if __name__ == "__main__":
    shapes = (16, 240, 32), (32, 160, 64), (64, 160, 96), (256, 160, 96)
    header = ["Batch", "Rows", "Units", "tma, ms", "Keras, ms", "Ratio", "tma, GFLOP/s", "Peak, GFLOP/s", "Fraction"]
    print_table(header, (benchmark_step(*shape) for shape in shapes))
