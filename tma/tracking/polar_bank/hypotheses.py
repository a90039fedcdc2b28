"""A bank of weighted Gaussian hypotheses about one target, and its initial prior.

Vectors are complex numbers, north + i east. With p the target's offset from ownship, a hypothesis holds 1 / p and η = ṗ
/ p. Its covariance has the axes (ln range, bearing, Re η, Im η), and one more for each correlated bearing error.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tma.arrays import Floats
from tma.jit.decorator import kernel
from tma.units import Span

LOG_RANGE, BEARING, MOTION_AXES = 0, 1, 4
# The standard deviation, relative to the cell width, at which the mixture approximates a uniform prior.
CELL_SD_FRACTION = 0.45
MIN_LOG_CELL_WIDTH = 1e-4  # Keeps the variance positive when the declared range limits are equal.

Hypothesis = Any  # One record of HYPOTHESIS.
HYPOTHESIS = np.dtype(
    [
        ("weight", "f8"),
        ("inverse_offset", "c16"),
        ("eta", "c16"),
        ("manoeuvre_count", "f8"),
        # The latest manoeuvre, which may start in the future.
        ("start_s", "f8"),
        ("end_s", "f8"),
        ("turn_rad", "f8"),
        ("turn_sd_rad", "f8"),
        ("speed_sd_mps", "f8"),
        ("timing_sd_s", "f8"),
    ]
)


class Bank(NamedTuple):
    """Preallocated storage. Hypotheses are the last axis of every array, so that the matrix algebra vectorises."""

    hypotheses: NDArray[Any]
    error_rad: Floats
    covariance: Floats
    jacobian: Floats
    scratch: Floats


class GridPrior(NamedTuple):
    """The prior, log-uniform in range and uniform in course and speed, and the cell count along each axis."""

    range_m: Span
    speed_mps: Span
    range_count: int
    course_count: int
    speed_count: int


class CorrelatedError(NamedTuple):
    """First-order Gauss-Markov terms in the bearing error."""

    sigma_rad: Floats
    time_constant_s: Floats


def allocate_bank(capacity: int, error_term_count: int) -> Bank:
    capacity = capacity // 16 * 16 + 24  # Rows whose length is a power of two would evict each other from the cache.
    axis_count = MOTION_AXES + error_term_count
    matrices = np.zeros((3, axis_count, axis_count, capacity))
    return Bank(np.zeros(capacity, HYPOTHESIS), np.zeros((error_term_count, capacity)), *matrices)


@kernel(inline=True)
def compute_squared_norm(z: complex) -> float:
    return z.real * z.real + z.imag * z.imag


@kernel(inline=True)
def compute_reciprocal(z: complex) -> complex:
    """Return 1 / z. Numba's complex division would raise an error at zero, where this gives NaN."""
    scale = 1 / compute_squared_norm(z)
    return complex(z.real * scale, -z.imag * scale)


@kernel(inline=True)
def make_unit_vector(angle_rad: float) -> complex:
    return complex(math.cos(angle_rad), math.sin(angle_rad))


@kernel(inline=True)
def add_rank_one_covariance(covariance: Floats, k: int, zeta: complex, eta: complex) -> None:
    """Add to hypothesis `k` an independent error, whose standard deviation is `zeta` in ln p and `eta` in η."""
    shift = (zeta.real, zeta.imag, eta.real, eta.imag)
    for i in range(MOTION_AXES):
        for j in range(MOTION_AXES):
            covariance[i, j, k] += shift[i] * shift[j]


@kernel
def copy_hypothesis(bank: Bank, source: int, destination: int) -> None:
    bank.hypotheses[destination] = bank.hypotheses[source]
    for term in range(len(bank.error_rad)):
        bank.error_rad[term, destination] = bank.error_rad[term, source]
    for i in range(len(bank.covariance)):
        for j in range(len(bank.covariance)):
            bank.covariance[i, j, destination] = bank.covariance[i, j, source]


@kernel
def initialise_bank(
    bank: Bank,
    grid: GridPrior,
    correlated_error: CorrelatedError,
    bearing_rad: float,
    variance_rad2: float,
    own_mps: complex,
    side: float,
) -> int:
    """Create one hypothesis per cell of `grid`, on the first bearing, and return the hypothesis count."""
    count, line_of_sight = grid.range_count * grid.course_count * grid.speed_count, make_unit_vector(bearing_rad)
    log_cell_width = max(math.log(grid.range_m[1] / grid.range_m[0]) / grid.range_count, MIN_LOG_CELL_WIDTH)
    bank.covariance.fill(0.0)
    bank.error_rad.fill(0.0)
    for k in range(count):
        cell, range_cell = divmod(k, grid.range_count)
        course_cell, speed_cell = divmod(cell, grid.speed_count)
        heading = line_of_sight * make_unit_vector(side * math.tau * (course_cell + 0.5) / grid.course_count)
        mean_mps, along_sd_mps, across_sd_mps = _compute_cell_velocity_moments(grid, speed_cell)
        inverse = line_of_sight.conjugate() * (math.exp(-(range_cell + 0.5) * log_cell_width) / grid.range_m[0])
        h = bank.hypotheses[k]
        h.weight, h.inverse_offset, h.eta = 1 / count, inverse, (mean_mps * heading - own_mps) * inverse
        h.manoeuvre_count, h.start_s, h.end_s = 0.0, -np.inf, -np.inf
        add_rank_one_covariance(
            bank.covariance, k, CELL_SD_FRACTION * log_cell_width + 0j, -CELL_SD_FRACTION * log_cell_width * h.eta
        )
        add_rank_one_covariance(bank.covariance, k, 0j, along_sd_mps * heading * inverse)
        add_rank_one_covariance(bank.covariance, k, 0j, 1j * across_sd_mps * heading * inverse)
        bank.covariance[BEARING, BEARING, k] = variance_rad2
        for term in range(len(correlated_error.sigma_rad)):
            axis, variance = MOTION_AXES + term, correlated_error.sigma_rad[term] ** 2
            bank.covariance[axis, axis, k] = variance
            bank.covariance[BEARING, BEARING, k] += variance
            bank.covariance[axis, BEARING, k] = bank.covariance[BEARING, axis, k] = -variance
    return count


@kernel
def _compute_cell_velocity_moments(grid: GridPrior, speed_cell: int) -> tuple[float, float, float]:
    """Return the mean speed along a cell's central course, and the standard deviations along and across it."""
    width_mps = (grid.speed_mps[1] - grid.speed_mps[0]) / grid.speed_count
    speed_mps = grid.speed_mps[0] + (speed_cell + 0.5) * width_mps
    mean_square = speed_mps**2 + (CELL_SD_FRACTION * width_mps) ** 2
    half_width_rad = min(math.pi, math.sqrt(3) * CELL_SD_FRACTION * math.tau / grid.course_count)
    mean_mps = speed_mps * math.sin(half_width_rad) / half_width_rad
    cos_squared = 0.5 + math.sin(2 * half_width_rad) / (4 * half_width_rad)
    return mean_mps, math.sqrt(mean_square * cos_squared - mean_mps**2), math.sqrt(mean_square * (1 - cos_squared))
