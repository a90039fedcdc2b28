"""A Kalman filter with a learned gain, in the manner of KalmanNet (Revach and others, arXiv:2107.10043).

The prediction is the known motion model. A GRU takes the place of the covariance: it reads the innovations and the
earlier corrections, and gives the gain. Inputs and corrections are in the frame of the predicted line of sight, and are
scaled by the predicted range. The filter is written once: TensorFlow runs it for training, and NumPy for estimates.

It needs one bearing at every row, and the problem's prior at the first.
"""

from functools import cache

import numpy as np

import tma

RANGE_M, SPEED_MPS, INTERVAL_S = 5000.0, 5.0, 60.0  # Typical sizes, which scale the network's inputs and outputs.
INPUT_COUNT, BATCH_SIZE = 13, 128


def initialise_weights(rng, units):
    shapes = {"input": (INPUT_COUNT, units), "gates": (2 * units, 2 * units), "candidate": (2 * units, units)}
    weights = {name: rng.normal(0, shape[0] ** -0.5, shape) for name, shape in shapes.items()}
    weights |= {f"{name}_bias": np.zeros(shape[1]) for name, shape in shapes.items()}
    return weights | {"gain": np.zeros((units, 4)), "gain_bias": np.array([0, 0.5, 0, 0])}


def step_filter(xp, weights, belief, row):
    """Predict and update a batch. `xp` is NumPy or TensorFlow's version of it, and a vector is [batch, 2] of (x, y)."""
    (position, velocity, hidden, correction), (step_s, bearing, own_position, own_velocity) = belief, row
    offset = position + step_s * velocity - own_position
    range_m = xp.sqrt(xp.sum(offset**2, axis=1, keepdims=True) + 1)
    along = offset / range_m
    across = xp.stack([along[:, 1], -along[:, 0]], axis=1)

    def to_sight_frame(vector):
        return xp.stack([xp.sum(vector * along, axis=1), xp.sum(vector * across, axis=1)], axis=1)

    def apply_layer(name, *inputs):
        return xp.matmul(xp.concatenate(inputs, axis=1), weights[name]) + weights[f"{name}_bias"]

    measured = to_sight_frame(xp.concatenate([xp.sin(bearing), xp.cos(bearing)], axis=1))
    innovation = xp.arctan2(measured[:, 1:], measured[:, :1])
    features = [xp.arcsinh(30 * innovation), xp.log(range_m / RANGE_M), xp.arcsinh(30 * correction)]
    features += [to_sight_frame(velocity) / SPEED_MPS, to_sight_frame(own_velocity) / SPEED_MPS]
    features += [xp.arcsinh(10 * step_s * to_sight_frame(velocity - own_velocity) / range_m), xp.abs(innovation)]
    embedded = xp.tanh(apply_layer("input", *features))
    keep, reset = xp.split(0.5 + 0.5 * xp.tanh(apply_layer("gates", embedded, hidden)), 2, axis=1)
    hidden = keep * hidden + (1 - keep) * xp.tanh(apply_layer("candidate", embedded, reset * hidden))

    # The gain times the innovation corrects the log range, the bearing, and the velocity along and across the line.
    gain = apply_layer("gain", hidden)
    correction = xp.concatenate([xp.tanh(4 * gain[:, :1] * innovation), gain[:, 1:] * innovation], axis=1)
    log_range, angle, along_rate, across_rate = xp.split(correction, 4, axis=1)
    position = own_position + range_m * xp.exp(log_range) * (xp.cos(angle) * along + xp.sin(angle) * across)
    velocity = velocity + 0.25 * range_m / INTERVAL_S * (along_rate * along + across_rate * across)
    return position, velocity, hidden, correction


def arrange_inputs(observations):
    """Return the prior's mean [scenarios, 4], and the arguments of each step [steps, scenarios, 1 or 2]."""

    def arrange_rows(*columns):
        return np.stack(columns, axis=1).reshape(observations.scenarios, -1, len(columns)).swapaxes(0, 1)

    own = arrange_rows(observations.own_x_m, observations.own_y_m)[1:]
    own_velocity = arrange_rows(observations.own_vx_mps, observations.own_vy_mps)[1:]
    step_s = np.diff(arrange_rows(observations.time_s), axis=0)
    return observations.prior.mean, (step_s, arrange_rows(observations.bearing_rad)[1:], own, own_velocity)


def initialise_belief(xp, weights, mean):
    zeros = 0 * mean[:, :1]
    return mean[:, :2], mean[:, 2:], xp.tile(zeros, (1, weights["gain"].shape[0])), xp.tile(zeros, (1, 4))


def fit(train, validation, folder, *, rng, units, steps, learning_rate=0.01):
    import keras
    import tensorflow as tf

    xp = tf.experimental.numpy
    weights = {name: tf.Variable(value, dtype=tf.float32) for name, value in initialise_weights(rng, units).items()}
    optimiser = keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(learning_rate, steps), global_clipnorm=1)

    @tf.function(jit_compile=True)
    def train_batch(mean, rows, true_positions):
        with tf.GradientTape() as tape:
            beliefs = tf.scan(
                lambda belief, row: step_filter(xp, weights, belief, row), rows, initialise_belief(xp, weights, mean)
            )
            # With the logarithm, the first rows, whose range no filter can know, do not dominate.
            loss = tf.reduce_mean(tf.math.log(tf.reduce_sum((beliefs[0] - true_positions) ** 2, axis=2) + 300**2))
        optimiser.apply_gradients(zip(tape.gradient(loss, list(weights.values())), weights.values(), strict=True))
        return loss

    for step in range(steps):
        batch = train.take(rng.integers(train.scenario_count, size=BATCH_SIZE))
        true_positions = np.stack(batch.truth[:2], axis=1).reshape(BATCH_SIZE, -1, 2).swapaxes(0, 1)[1:]
        loss = train_batch(*tf.nest.map_structure(np.float32, (*arrange_inputs(batch.observations), true_positions)))
        if step % 250 == 0:
            print(f"Step {step}: loss {loss:.3f}")
    np.savez(folder / "weights.npz", **{name: variable.numpy() for name, variable in weights.items()})


@cache
def load_weights(folder):
    return dict(np.load(folder / "weights.npz"))


def estimate(observations, *, rng, folder, **settings):
    weights, (mean, rows) = load_weights(folder), arrange_inputs(observations)
    beliefs = [initialise_belief(np, weights, mean)]
    for row in zip(*rows, strict=True):
        beliefs.append(step_filter(np, weights, beliefs[-1], row))
    return tma.Estimates.from_states(observations, np.vstack([np.hstack(belief[:2]) for belief in beliefs]))


def measure_cross_range(rows):
    """Return the size of the position error across the true line of sight."""
    bearing = np.arctan2(rows.truth.x_m - rows.observations.own_x_m, rows.truth.y_m - rows.observations.own_y_m)
    return np.abs(rows.error[:, 0] * np.cos(bearing) - rows.error[:, 1] * np.sin(bearing))
