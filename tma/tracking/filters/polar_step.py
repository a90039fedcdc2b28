"""The log-polar and modified polar forms of a Kalman update. `gaussian.py` has their equations and papers."""

import math

from tma.arrays import Floats
from tma.jit.decorator import kernel
from tma.tracking.arithmetic import square
from tma.tracking.filters.kalman import Gaussian, transpose_in_place
from tma.tracking.models.motion import VX, VY, X, Y
from tma.tracking.reports import Report

MAX_RANGE_RATIO = 10.0  # One update of the inverse range may multiply the range by at most this.


@kernel(arithmetic="fused", inline=True)
def get_relative_velocity(mean: Floats, report: Report) -> complex:
    return complex(mean[VY] - report.vy_mps, mean[VX] - report.vx_mps)


@kernel(arithmetic="fused", inline=True)
def convert_step_to_polar(
    belief: Gaussian, report: Report, position: complex, velocity: complex, inverts_range: bool
) -> None:
    """Turn a Cartesian EKF update into the log-polar or modified polar one.

    `position` and `velocity` are the target's, relative to the sensor, before the update. To first order the Kalman
    step is the same in any coordinates, so it is converted to polar ones there, applied, and converted back.

    A small error keeps its polar coordinates. At the new p and η = ṗ / p, dp = p d(ln p) and dṗ = p dη + η dp.
    """
    mean, covariance = belief
    inverse = position.conjugate() * (1 / (square(position.real) + square(position.imag)))
    log_step = (complex(mean[Y] - report.y_m, mean[X] - report.x_m) - position) * inverse
    rate = velocity * inverse
    new_rate = rate + (get_relative_velocity(mean, report) - velocity) * inverse - rate * log_step
    range_ratio = 1 / max(1 - log_step.real, 1 / MAX_RANGE_RATIO) if inverts_range else math.exp(log_step.real)
    position = position * complex(math.cos(log_step.imag), math.sin(log_step.imag)) * range_ratio
    velocity = new_rate * position
    mean[X], mean[Y] = report.x_m + position.imag, report.y_m + position.real
    mean[VX], mean[VY] = report.vx_mps + velocity.imag, report.vy_mps + velocity.real
    for _ in range(2):  # T P Tᵀ = T (T P)ᵀ, because P is symmetric.
        for k in range(len(mean)):
            log_error = complex(covariance[Y, k], covariance[X, k]) * inverse
            rate_error = complex(covariance[VY, k], covariance[VX, k]) * inverse - rate * log_error
            position_error = position * complex(
                log_error.real * (range_ratio if inverts_range else 1.0), log_error.imag
            )
            velocity_error = position * rate_error + new_rate * position_error
            covariance[X, k], covariance[Y, k] = position_error.imag, position_error.real
            covariance[VX, k], covariance[VY, k] = velocity_error.imag, velocity_error.real
        transpose_in_place(covariance, len(mean))
