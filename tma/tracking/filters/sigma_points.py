"""Sigma points: those of a whole state, and a closed form of their fit to a bearing."""

import math
from typing import NamedTuple

import numpy as np

from tma.arrays import Floats
from tma.jit.decorator import kernel
from tma.tracking.arithmetic import square
from tma.tracking.filters.kalman import rotate_covariance, rotate_rows
from tma.tracking.linear_algebra import factorise_cholesky
from tma.tracking.models.motion import X, Y


class SigmaRule(NamedTuple):
    scale: float  # The distance of the points from the mean, in standard deviations.
    centre_extra_weight: float  # The centre point's weight in a covariance, minus its weight in a mean.
    uses_line_of_sight: bool  # Whether the covariance is factorised along and across it, or else east and north.


class LinearisedBearing(NamedTuple):
    """bearing = bearing of the mean + offset + jacobian · (position − mean) + an error of this variance."""

    offset_rad: float
    jacobian: tuple[float, float]
    variance: float


def build_sigma_rule(alpha: float, beta: float, kappa: float, axes: str, size: int) -> SigmaRule:
    return SigmaRule(alpha * math.sqrt(size + kappa), 1.0 - alpha**2 + beta, axes == "line_of_sight")


@kernel
def compute_sigma_offsets(covariance: Floats, scale: float, axis: tuple[float, float]) -> Floats:
    """Return each outer sigma point minus the mean: ± `scale` × each column of the covariance's lower Cholesky factor.

    The factor is taken on horizontal axes of which the first is the unit vector `axis`.
    """
    (east, north), factor, size = axis, covariance.copy(), len(covariance)
    rotate_covariance(factor, (east, north, -north, east))
    factorise_cholesky(factor)
    rotate_rows(factor, (east, -north, north, east))
    offsets = np.empty((2 * size, size))
    for column in range(size):
        for j in range(size):
            offsets[2 * column, j], offsets[2 * column + 1, j] = scale * factor[j, column], -scale * factor[j, column]
    return offsets


@kernel
def compute_sigma_moments(offsets: Floats, deviations: Floats, rule: SigmaRule, moments: Floats) -> None:
    """Write the moments of a function's outputs, from their `deviations` at the outer points from that at the mean.

    Row j of `moments` gets output j's covariance with the state, then with each output, and last its mean deviation.
    """
    weight, size, output_count = 1 / (2 * rule.scale * rule.scale), offsets.shape[1], deviations.shape[1]
    moments.fill(0)
    for point in range(len(offsets)):
        for j in range(output_count):
            weighted = weight * deviations[point, j]
            for k in range(size):
                moments[j, k] += weighted * offsets[point, k]
            for k in range(output_count):
                moments[j, size + k] += weighted * deviations[point, k]
            moments[j, -1] += weighted
    for j in range(output_count):
        for k in range(output_count):
            moments[j, size + k] += (rule.centre_extra_weight - 1) * moments[j, -1] * moments[k, -1]


@kernel(arithmetic="fused", inline=True)
def linearise_bearing(east_m: float, north_m: float, covariance: Floats, rule: SigmaRule) -> LinearisedBearing:
    """Fit the bearing through the points mean ± `rule.scale` × each column of the covariance's lower Cholesky factor.

    Only the first two columns change the position. The other points have the bearing of the mean.
    """
    range_m = math.sqrt(square(east_m) + square(north_m))
    a, b = (east_m / range_m, north_m / range_m) if rule.uses_line_of_sight else (1.0, 0.0)
    # The first axis is (a, b), and the second is (−b, a).
    xx, xy, yy = covariance[X, X], covariance[X, Y], covariance[Y, Y]
    l11 = math.sqrt(a * a * xx + 2 * a * b * xy + b * b * yy)
    l21 = (a * b * (yy - xx) + (a * a - b * b) * xy) / l11
    l22 = math.sqrt(b * b * xx - 2 * a * b * xy + a * a * yy - square(l21))
    position = a * east_m + b * north_m, a * north_m - b * east_m
    first_plus, first_minus = _compute_bearing_offsets(position, rule.scale * l11, rule.scale * l21)
    second_plus, second_minus = _compute_bearing_offsets(position, 0.0, rule.scale * l22)

    weight = 1 / (2 * square(rule.scale))
    offset_rad = weight * (first_plus + first_minus + second_plus + second_minus)
    mean_square = weight * (square(first_plus) + square(first_minus) + square(second_plus) + square(second_minus))
    variance = mean_square + (rule.centre_extra_weight - 1) * square(offset_rad)
    first_difference = (first_plus - first_minus) / (2 * rule.scale)
    second_difference = (second_plus - second_minus) / (2 * rule.scale)
    second_derivative = second_difference / l22
    first_derivative = (first_difference - l21 * second_derivative) / l11
    jacobian = a * first_derivative - b * second_derivative, b * first_derivative + a * second_derivative
    return LinearisedBearing(offset_rad, jacobian, variance - square(first_difference) - square(second_difference))


@kernel(arithmetic="fused", inline=True)
def _compute_bearing_offsets(position: tuple[float, float], x_m: float, y_m: float) -> tuple[float, float]:
    """Return the change in bearing from `position` to position + (x, y), and to position − (x, y)."""
    cross, dot = x_m * position[Y] - y_m * position[X], x_m * position[X] + y_m * position[Y]
    range_squared = square(position[X]) + square(position[Y])
    return math.atan2(cross, range_squared + dot), math.atan2(-cross, range_squared - dot)
