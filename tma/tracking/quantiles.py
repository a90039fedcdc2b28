"""The median and the 90% interval of a target's range, bearing, course and speed."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from tma.arrays import Floats
from tma.tracking.estimates import Estimates

Z_90 = NormalDist().inv_cdf(0.95)


class Quantiles(NamedTuple):
    """The estimate and the 90% interval of the target's state at several times.

    Each field has shape [times, 3]: lower bound, median and upper bound. Angles are unwrapped about the median. All
    three are NaN in a row with no estimate, and the outer two in a row with no standard deviation.

    Attributes:
        range_m, bearing_rad: The position from ownship.
        course_rad, speed_mps: The velocity.
    """

    range_m: Floats
    bearing_rad: Floats
    course_rad: Floats
    speed_mps: Floats

    @staticmethod
    def from_estimates(estimates: Estimates) -> "Quantiles":
        """Model the range of `estimates` as log-normal and the rest as Gaussian. Course is unbounded at zero speed."""
        matrices, axis_sd_mps = estimates.covariance_matrices, estimates.velocity_sd_mps / math.sqrt(2)
        position_block, velocity_block = matrices[:, :2, :2], matrices[:, 2:4, 2:4]
        range_m, bearing_rad = estimates.range_m, estimates.bearing_rad
        course_rad, speed_mps = estimates.course_rad, estimates.speed_mps
        with np.errstate(all="ignore"):
            medians = np.array([np.log(range_m), bearing_rad, course_rad, speed_mps])
            half_widths = Z_90 * np.array(
                [
                    estimates.range_sd_m / range_m,
                    _project_deviation(position_block, bearing_rad + math.pi / 2, np.nan) / range_m,
                    _project_deviation(velocity_block, course_rad + math.pi / 2, axis_sd_mps) / speed_mps,
                    _project_deviation(velocity_block, course_rad, axis_sd_mps),
                ]
            )
            table = np.stack([medians - half_widths, medians, medians + half_widths], axis=2)
            table[0], table[3] = np.exp(table[0]), np.maximum(table[3], 0)
        table[:, np.isnan(range_m)] = np.nan
        return Quantiles(*table)


def _project_deviation(covariances: Floats, direction_rad: Floats, fallback_sd: Floats | float) -> Floats:
    """Return the standard deviation along `direction_rad`, or `fallback_sd` where the covariance is NaN."""
    axis = np.stack([np.sin(direction_rad), np.cos(direction_rad)])
    variance = np.einsum("ir,rij,jr->r", axis, covariances, axis)
    return np.where(np.isnan(variance), fallback_sd, np.sqrt(np.abs(variance)))
