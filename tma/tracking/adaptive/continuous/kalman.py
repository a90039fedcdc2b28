"""The Kalman filter and the Bryson-Frazier smoother of the linearised model, one scalar measurement at a time.

The state is (x, y, vx, vy), then (z, vz) in three dimensions, then each channel's correlated error and bias. A
`belief` is the covariance matrix, with the mean as one more row and column, so that each operation on it transforms
both. Unlike the library's filters, these exploit the sparsity of the transition and of each measurement.
"""

import math
from typing import NamedTuple

import numpy as np

from tma.arrays import Floats, Ints
from tma.jit.decorator import kernel
from tma.tracking.arithmetic import square

AXES = ((0, 2), (1, 3), (4, 5))  # The indices of each axis's position and velocity.


class LinearSystem(NamedTuple):
    """Scalar measurements in time order: value = jacobian · kinematic state + the channel's errors."""

    time_s: Floats
    channel: Ints
    jacobian: Floats  # [measurements, 4 or 6]
    value: Floats
    variance_factor: Floats  # It multiplies the variance of the channel's white noise.


class LinearModel(NamedTuple):
    """The deviations and time constants of each axis's velocity, and of each channel's errors."""

    speed_sd_mps: Floats
    speed_tau_s: float
    white_sd: Floats
    correlated_sd: Floats
    correlated_tau_s: Floats
    bias_sd: Floats
    state_index: Ints  # Of the channel's correlated error, which its bias follows. It is −1 if they are not states.


class FilterHistory(NamedTuple):
    """For each measurement: the updated belief's kinematic rows, and the gain, whose last entry is −innovation / S."""

    kinematic_rows: Floats  # [measurements, 4 or 6, state size + 1]
    gain: Floats
    precision: Floats  # 1 / S, where S is the innovation's variance.
    channel_step_s: Floats  # The time since the channel's previous measurement.


@kernel(arithmetic="fast", inline=True, allocates=False)
def _combine_states(matrix: Floats, target: int, scale: float, source: int, source_scale: float) -> None:
    """Replace row and column `target` by `scale` times themselves plus `source_scale` times those of `source`."""
    for j in range(np.uint64(len(matrix))):
        matrix[target, j] = scale * matrix[target, j] + source_scale * matrix[source, j]
    for j in range(np.uint64(len(matrix))):
        matrix[j, target] = scale * matrix[j, target] + source_scale * matrix[j, source]


@kernel(allocates=False)
def _predict_motion(belief: Floats, model: LinearModel, step_s: float) -> None:
    ratio, tau_s = step_s / model.speed_tau_s, model.speed_tau_s
    loss = -math.expm1(-ratio)
    # The exact expression cancels catastrophically for a short step, where the series is accurate.
    position_noise = 2 * (ratio - loss) - loss * loss if ratio > 1e-3 else ratio**3 * (2 / 3 - ratio / 2)
    for axis in range(len(model.speed_sd_mps)):
        (position, velocity), variance = AXES[axis], model.speed_sd_mps[axis] ** 2
        _combine_states(belief, position, 1.0, velocity, tau_s * loss)
        _combine_states(belief, velocity, 1 - loss, velocity, 0.0)
        belief[position, position] += variance * tau_s * tau_s * position_noise
        belief[position, velocity] += variance * tau_s * loss * loss
        belief[velocity, position] = belief[position, velocity]
        belief[velocity, velocity] += variance * loss * (2 - loss)


@kernel(arithmetic="fast")
def run_filter(
    system: LinearSystem, model: LinearModel, belief: Floats, clocks_s: Floats, history: FilterHistory
) -> float:
    """Update `belief` with every measurement, and return their log likelihood. Fill `history` unless it is empty.

    `clocks_s` has the time of each channel's latest measurement, and then the belief's own time. It is updated too.
    """
    size, kinematic_size, log_likelihood = np.uint64(len(belief)), system.jacobian.shape[1], 0.0
    cross = np.empty(len(belief))  # The belief times the measurement's row of the Jacobian.
    for i in range(len(system.time_s)):
        time_s, channel = system.time_s[i], system.channel[i]
        if time_s > clocks_s[-1]:
            _predict_motion(belief, model, time_s - clocks_s[-1])
        error, channel_step_s = model.state_index[channel], time_s - clocks_s[channel]
        clocks_s[channel] = clocks_s[-1] = time_s
        variance = system.variance_factor[i] * square(model.white_sd[channel])
        if error >= 0:
            decay = math.exp(-channel_step_s / model.correlated_tau_s[channel])
            _combine_states(belief, error, decay, error, 0.0)
            belief[error, error] += (1 - decay * decay) * square(model.correlated_sd[channel])
        else:
            variance += square(model.correlated_sd[channel]) + square(model.bias_sd[channel])
        for j in range(size):
            cross[j] = belief[error, j] + belief[error + 1, j] if error >= 0 else 0.0
        for k in range(kinematic_size):
            for j in range(size):
                cross[j] += system.jacobian[i, k] * belief[k, j]
        predicted_variance = cross[error] + cross[error + 1] if error >= 0 else 0.0
        for k in range(kinematic_size):
            predicted_variance += system.jacobian[i, k] * cross[k]
        cross[-1] -= system.value[i]
        precision = 1 / (variance + max(predicted_variance, 0.0))
        log_likelihood += (math.log(precision / math.tau) - precision * square(cross[-1])) / 2
        for k in range(size):
            gain = precision * cross[k]
            for j in range(size):
                belief[k, j] -= gain * cross[j]
        if len(history.precision):
            history.precision[i], history.channel_step_s[i] = precision, channel_step_s
            for j in range(size):
                history.gain[i, j] = precision * cross[j]
                for k in range(kinematic_size):
                    history.kinematic_rows[i, k, j] = belief[k, j]
    return log_likelihood


@kernel(arithmetic="fast")
def run_smoother(
    system: LinearSystem, model: LinearModel, history: FilterHistory, needs_covariance: bool
) -> tuple[Floats, Floats, Floats]:
    """Return the smoothed kinematic mean at each measurement, its covariance if needed, and the white noise.

    The noise is divided by the variance that the filter assumed for it. `adjoint` holds the information that later
    measurements give about the state, with the score as its last row and column.
    """
    count, kinematic_size, size = history.kinematic_rows.shape
    last, adjoint, product = size - 1, np.zeros((size, size)), np.empty(size)
    mean, noise = np.empty((count, kinematic_size)), np.empty(count)
    covariance = np.empty((count if needs_covariance else 0, kinematic_size, kinematic_size))
    for i in range(count - 1, -1, -1):
        rows, gain, channel = history.kinematic_rows[i], history.gain[i], system.channel[i]
        for k in range(kinematic_size):
            mean[i, k] = rows[k, last] + _compute_dot(adjoint[last], rows[k], last)
            if needs_covariance:
                for j in range(last):
                    product[j] = _compute_dot(adjoint[j], rows[k], last)
                for j in range(kinematic_size):
                    covariance[i, k, j] = rows[k, j] - _compute_dot(product, rows[j], last)
        for j in range(size):
            product[j] = _compute_dot(adjoint[j], gain, last)
        noise[i] = -gain[last] - product[last]
        curvature, error = history.precision[i] + _compute_dot(product, gain, last), model.state_index[channel]
        product[last], term_count = -noise[i], kinematic_size + 2 * (error >= 0)
        for term in range(term_count):  # Only these entries of the measurement's Jacobian are not zero.
            k, weight = (
                (term, system.jacobian[i, term]) if term < kinematic_size else (error + term - kinematic_size, 1.0)
            )
            product[k] -= curvature * weight / 2
        for term in range(term_count):
            k, weight = (
                (term, system.jacobian[i, term]) if term < kinematic_size else (error + term - kinematic_size, 1.0)
            )
            for j in range(size):
                adjoint[k, j] -= weight * product[j]
                adjoint[j, k] -= weight * product[j]
        if error >= 0:
            decay = math.exp(-history.channel_step_s[i] / model.correlated_tau_s[channel])
            _combine_states(adjoint, error, decay, error, 0.0)
        loss = -math.expm1((system.time_s[max(i - 1, 0)] - system.time_s[i]) / model.speed_tau_s)
        for axis in range(len(model.speed_sd_mps) if loss > 0 else 0):
            _combine_states(adjoint, AXES[axis][1], 1 - loss, AXES[axis][0], model.speed_tau_s * loss)
    return mean, covariance, noise


@kernel(arithmetic="fast", inline=True, allocates=False)
def _compute_dot(first: Floats, second: Floats, length: int) -> float:
    total = 0.0
    for j in range(np.uint64(length)):
        total += first[j] * second[j]
    return total


def allocate_history(count: int, kinematic_size: int, size: int) -> FilterHistory:
    return FilterHistory(np.empty((count, kinematic_size, size)), np.empty((count, size)), *np.empty((2, count)))
