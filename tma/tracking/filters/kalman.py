"""The linear steps that every Gaussian filter is built from, and the layout of a filter's state."""

import math
from typing import NamedTuple

import numpy as np

from tma.arrays import Floats
from tma.jit.decorator import kernel
from tma.tracking.models.motion import AXES, VX, VY, X, Y, add_acceleration_noise


class Gaussian(NamedTuple):
    mean: Floats  # [size]
    covariance: Floats  # [size, size]

    @staticmethod
    def from_size(size: int) -> "Gaussian":
        return Gaussian(np.zeros(size), np.zeros((size, size)))


class StateLayout(NamedTuple):
    """A state holds the kinematics, the motion model's extra entries, correlated bearing errors, and then tones."""

    kinematic_size: int
    motion_size: int  # Where the correlated errors begin.
    tone_offset: int  # Where the emitted frequencies begin. One that has not been measured yet is 0.
    size: int


class Likelihood(NamedTuple):
    """The density exp(−`squared_error` / 2) / √`normaliser` of some measurements. This form defers the logarithm."""

    squared_error: float
    normaliser: float


@kernel(inline=True)
def multiply_likelihoods(first: Likelihood, second: Likelihood) -> Likelihood:
    return Likelihood(first.squared_error + second.squared_error, first.normaliser * second.normaliser)


@kernel(inline=True)
def to_log_likelihood(likelihood: Likelihood) -> float:
    return -(likelihood.squared_error + math.log(likelihood.normaliser)) / 2


@kernel(arithmetic="fused", inline=True)
def predict_constant_velocity(
    belief: Gaussian, size: int, dimensions: int, step_s: float, intensity: float, is_held: bool
) -> None:
    """Predict the first `size` entries under `ConstantVelocity`, without forming its sparse matrices."""
    mean, covariance = belief.mean, belief.covariance
    for axis in range(dimensions):
        position, velocity = AXES[axis]
        mean[position] += step_s * mean[velocity]
        for k in range(size):
            covariance[position, k] += step_s * covariance[velocity, k]
    for axis in range(dimensions):
        position, velocity = AXES[axis]
        for k in range(size):
            covariance[k, position] += step_s * covariance[k, velocity]
    add_acceleration_noise(covariance, dimensions, step_s, intensity, is_held)


@kernel(arithmetic="fused", inline=True)
def apply_kalman_update(
    belief: Gaussian, size: int, cross: Floats | tuple[float, ...], residual: float, variance: float
) -> Likelihood:
    """Update the first `size` entries with one scalar innovation, in Joseph's form.

    With `cross` u = P Hᵀ, the innovation's `variance` S and the gain K = u / S, P becomes P − K uᵀ − u Kᵀ + K S Kᵀ.
    """
    mean, covariance = belief.mean, belief.covariance
    inverse = 1 / variance if variance > 0 else np.nan
    for j in range(size):
        gain_j = cross[j] * inverse
        mean[j] += gain_j * residual
        for k in range(j + 1):
            gain_k = cross[k] * inverse
            updated = covariance[j, k] - gain_j * cross[k] + (gain_j * variance - cross[j]) * gain_k
            covariance[j, k] = covariance[k, j] = updated
    return Likelihood(residual * residual * inverse, math.tau * variance)


@kernel(arithmetic="fused", inline=True)
def transpose_in_place(matrix: Floats, size: int) -> None:
    """T P Tᵀ = T (T P)ᵀ for a symmetric P, so two passes of a left multiplication and this transform a covariance."""
    for j in range(size):
        for k in range(j):
            matrix[j, k], matrix[k, j] = matrix[k, j], matrix[j, k]


@kernel
def rotate_rows(matrix: Floats, rotation: tuple[float, float, float, float]) -> None:
    """Multiply the (x, y) and the (vx, vy) rows of `matrix` by the 2 × 2 matrix `rotation`, given row by row."""
    a, b, c, d = rotation
    for east, north in ((X, Y), (VX, VY)):
        for k in range(matrix.shape[1]):
            first, second = matrix[east, k], matrix[north, k]
            matrix[east, k], matrix[north, k] = a * first + b * second, c * first + d * second


@kernel
def rotate_covariance(covariance: Floats, rotation: tuple[float, float, float, float]) -> None:
    for _ in range(2):
        rotate_rows(covariance, rotation)
        transpose_in_place(covariance, len(covariance))
