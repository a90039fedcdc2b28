"""The cost, gradient Jᵀr and information JᵀJ of a constant-velocity track's bearings. See `batch_fit`."""

import math
from typing import NamedTuple

import numpy as np

from tma.arrays import Floats
from tma.jit.decorator import kernel
from tma.tracking.batch.fit_measurements import FitMeasurements
from tma.tracking.batch.symmetric import (
    ZERO_MATRIX,
    SymmetricMatrix,
    Vector,
    add_matrices,
    add_outer_product,
    add_scaled,
)

MIN_SIGMA_RAD = 1e-6  # A standard deviation of zero would give a bearing infinite weight.
ZERO_VECTOR = (0.0, 0.0, 0.0, 0.0)


class BatchFit(NamedTuple):
    """Track parameters, with the cost and normal equations of the first `row_count` measurements evaluated at them."""

    parameters: Vector
    row_count: int
    cost: float
    gradient: Vector
    information: SymmetricMatrix


@kernel(arithmetic="fused", inline=True)
def initialise_fit(parameters: Vector) -> BatchFit:
    return BatchFit(parameters, 0, 0.0, ZERO_VECTOR, ZERO_MATRIX)


@kernel(arithmetic="fused", inline=True)
def make_invalid_fit() -> BatchFit:
    return BatchFit((np.nan, np.nan, np.nan, np.nan), 0, np.inf, ZERO_VECTOR, ZERO_MATRIX)


@kernel(arithmetic="fused", inline=True)
def accumulate_normal_equations(fit: BatchFit, measurements: FitMeasurements, row_count: int) -> BatchFit:
    """Return `fit` with its cost and normal equations extended to the first `row_count` measurements."""
    return _add_bearings(fit, measurements, measurements.sigma_rad, row_count)


@kernel(arithmetic="fast")
def _add_bearings(fit: BatchFit, measurements: FitMeasurements, sigmas_rad: Floats | None, row_count: int) -> BatchFit:
    """Add the bearings from index `fit.row_count` up to `row_count`. This loop takes nearly all of a fit's time."""
    beta, w_across, w_along, q = fit.parameters
    cost, gradient, information = 0.0, ZERO_VECTOR, ZERO_MATRIX
    # The index is unsigned, so that Numba omits its check for negative indices.
    for k in range(np.uint64(fit.row_count), np.uint64(row_count)):
        time_s = measurements.time_s[k]
        sensor_across_m = measurements.sensor_across_m[k]
        sensor_along_m = measurements.sensor_along_m[k]
        across, along = beta + w_across * time_s - q * sensor_across_m, 1 + w_along * time_s - q * sensor_along_m
        squared = across * across + along * along
        # The residual is 2 atan(rise / run). This Padé approximant errs by 1e-8 rad at 35°, and 4e-4 at 90°.
        rise = measurements.sin[k] * along - measurements.cos[k] * across
        run = math.sqrt(squared) + measurements.sin[k] * across + measurements.cos[k] * along
        u, v = rise * rise, run * run
        residual = (
            2 * rise * (945 * v * v + 735 * u * v + 64 * u * u) / (run * (945 * v * v + 1050 * u * v + 225 * u * u))
        )
        residual = max(-math.pi, min(math.pi, residual))
        d_across, d_along = along / squared, -across / squared
        if sigmas_rad is not None:
            sigma_rad = max(sigmas_rad[np.uint64(measurements.first_row) + k], MIN_SIGMA_RAD)
            weight = 0.0 if math.isnan(measurements.sin[k]) else 1 / sigma_rad
            residual = weight * residual if weight else 0.0
            d_across, d_along = weight * d_across, weight * d_along
        d_q = -d_across * sensor_across_m - d_along * sensor_along_m
        jacobian = d_across, d_across * time_s, d_along * time_s, d_q
        cost += residual * residual
        gradient, information = add_scaled(gradient, residual, jacobian), add_outer_product(information, 1.0, jacobian)
    gradient = add_scaled(fit.gradient, 1.0, gradient)
    return BatchFit(fit.parameters, row_count, fit.cost + cost, gradient, add_matrices(fit.information, information))
