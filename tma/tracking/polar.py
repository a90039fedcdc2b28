"""The Cartesian mean and covariance of a vector whose length and direction are independent and uncertain.

With r the length, and δ the difference between the direction and its mean:

    mean along     = E[r] E[cos δ]
    variance along = E[r²] (1 + E[cos 2δ]) / 2 − mean²,      variance across = E[r²] (1 − E[cos 2δ]) / 2

These are exact. The linearised moments greatly underestimate the variance when δ is about 50°, as for a course.
"""

import math
from typing import NamedTuple

from tma.arrays import Floats
from tma.jit.decorator import kernel
from tma.simulation.portable import exp, sin_cos


class DirectionMoments(NamedTuple):
    mean_rad: float
    mean_cos: float  # E[cos δ]
    mean_cos_double: float  # E[cos 2δ]


@kernel
def compute_normal_moments(mean_rad: float, sd_rad: float) -> DirectionMoments:
    return DirectionMoments(mean_rad, exp(-sd_rad * sd_rad / 2), exp(-2 * sd_rad * sd_rad))


@kernel
def compute_uniform_moments(mean_rad: float, width_rad: float) -> DirectionMoments:
    return DirectionMoments(mean_rad, 2 * math.sin(width_rad / 2) / width_rad, math.sin(width_rad) / width_rad)


@kernel
def write_cartesian_moments(
    mean: Floats, covariance: Floats, index: int, length: float, sd: float, direction: DirectionMoments
) -> None:
    """Write the moments of the vector's east and north components at `index` and `index` + 1."""
    along, mean_square = length * direction.mean_cos, length * length + sd * sd
    along_variance = mean_square * (1 + direction.mean_cos_double) / 2 - along * along
    across_variance = mean_square * (1 - direction.mean_cos_double) / 2
    write_rotated_moments(mean, covariance, index, direction.mean_rad, along, along_variance, across_variance)


@kernel
def write_rotated_moments(
    mean: Floats,
    covariance: Floats,
    index: int,
    angle_rad: float,
    along: float,
    along_variance: float,
    across_variance: float,
) -> None:
    """Write the same from the moments along and across the direction `angle_rad`."""
    (sin, cos), east, north = sin_cos(angle_rad), index, index + 1
    mean[east], mean[north] = along * sin, along * cos
    covariance[east, east] = along_variance * sin * sin + across_variance * cos * cos
    covariance[north, north] = along_variance * cos * cos + across_variance * sin * sin
    covariance[east, north] = covariance[north, east] = (along_variance - across_variance) * sin * cos
