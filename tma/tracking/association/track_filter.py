"""The single-target filter of `SmoothingTracker`: a bank of range cells, each an IMM of three process noises.

Position and velocity are complex, so a covariance is a Hermitian part E[x x̄ᵀ] and a symmetric part E[x xᵀ], of three
entries each. Measurements from one sensor are applied in log-polar coordinates, which keep the range's variance honest.
"""

import cmath
import math
from typing import NamedTuple

import numpy as np

from tma.arrays import Floats, Points, wrap_angle
from tma.jit.decorator import kernel

# The columns of a Gaussian: its mean, the Hermitian part, and the symmetric part.
POSITION, VELOCITY, HERMITIAN, SYMMETRIC, COLUMN_COUNT = 0, 1, 2, 5, 8
# The modes are steady, wandering and manoeuvring. Times are in units of `MotionScales.time_s`.
MODE_COUNT, MODE_INTENSITIES, MODE_DURATIONS, MODE_PRIORS = 3, (0.005, 2.0, 30.0), (0.6, 0.2, 0.1), (0.6, 0.3, 0.1)
CELL_COUNT, CELL_SPACING, LOG_RANGE_SD = 11, 0.5, 1.0
MIN_CELL_WEIGHT = 1e-5
MERGE_DISTANCE = 0.3  # Cells merge when they are within this many standard deviations.
SPAWN_FACTOR, SPAWN_WEIGHT = 2.4, 0.007
MAX_LOG_STEP = 0.7  # The limit on one update's change in log range.


class MotionScales(NamedTuple):
    """The median initial range, the root mean square speed, and the time scale of manoeuvres."""

    range_m: float
    speed_mps: float
    time_s: float


class Bank(NamedTuple):
    """A cell whose weight is 0 has been pruned. Each cell's `mode_weights` sum to 1."""

    gaussians: Points  # [cells, modes, columns]
    mode_weights: Floats
    cell_weights: Floats
    scratch: Points  # [modes, columns]
    transitions: Floats  # [modes, modes]

    @staticmethod
    def allocate_cells() -> "Bank":
        gaussians = np.zeros((CELL_COUNT, MODE_COUNT, COLUMN_COUNT), complex)
        weights = np.zeros((CELL_COUNT, MODE_COUNT)), np.zeros(CELL_COUNT)
        return Bank(gaussians, *weights, gaussians[0].copy(), np.zeros((MODE_COUNT, MODE_COUNT)))


@kernel(inline=True)
def _square_magnitude(value: complex) -> float:
    return value.real * value.real + value.imag * value.imag


@kernel(inline=True)
def _invert(value: complex) -> complex:
    return value.conjugate() * (1 / _square_magnitude(value))


@kernel(arithmetic="fused", inline=True, allocates=False)
def _add_outer_product(gaussian: Points, position: complex, velocity: complex, weight: float) -> None:
    gaussian[HERMITIAN] += weight * _square_magnitude(position)
    gaussian[HERMITIAN + 1] += weight * position * velocity.conjugate()
    gaussian[HERMITIAN + 2] += weight * _square_magnitude(velocity)
    gaussian[SYMMETRIC] += weight * position * position
    gaussian[SYMMETRIC + 1] += weight * position * velocity
    gaussian[SYMMETRIC + 2] += weight * velocity * velocity


@kernel(inline=True, allocates=False)
def _average_modes(bank: Bank, cell: int, column: int) -> complex:
    total = 0j
    for mode in range(MODE_COUNT):
        total += bank.mode_weights[cell, mode] * bank.gaussians[cell, mode, column]
    return total


@kernel(allocates=False)
def initialise_bank(bank: Bank, scales: MotionScales, sensor_m: complex, bearing_rad: float, variance: float) -> None:
    for cell in range(CELL_COUNT):
        log_range = (cell - CELL_COUNT // 2) * CELL_SPACING
        offset_m = scales.range_m * cmath.exp(complex(log_range, bearing_rad))
        score = log_range / LOG_RANGE_SD
        bank.cell_weights[cell] = math.exp(-score * score / 2) * CELL_SPACING / (LOG_RANGE_SD * math.sqrt(math.tau))
        for mode in range(MODE_COUNT):
            gaussian, bank.mode_weights[cell, mode] = bank.gaussians[cell, mode], MODE_PRIORS[mode]
            for column in range(COLUMN_COUNT):
                gaussian[column] = 0
            gaussian[POSITION], gaussian[HERMITIAN + 2] = sensor_m + offset_m, scales.speed_mps * scales.speed_mps
            _add_outer_product(gaussian, offset_m * CELL_SPACING / 2, 0j, 1.0)
            _add_outer_product(gaussian, 1j * offset_m, 0j, variance)


@kernel(arithmetic="fused", allocates=False)
def predict_bank(bank: Bank, scales: MotionScales, step_s: float) -> None:
    """Mix the modes, and predict by `step_s`, which is negative in a backward pass."""
    for old in range(MODE_COUNT):
        leaving = 1 - math.exp(-abs(step_s) / (MODE_DURATIONS[old] * scales.time_s))
        for new in range(MODE_COUNT):
            bank.transitions[old, new] = leaving / MODE_COUNT + (1 - leaving) * (old == new)
    for cell in range(CELL_COUNT):
        if not bank.cell_weights[cell]:
            continue
        position, velocity = _average_modes(bank, cell, POSITION), _average_modes(bank, cell, VELOCITY)
        for mode in range(MODE_COUNT):  # Moments about the cell's mean mix linearly.
            moments = bank.scratch[mode]
            for column in range(COLUMN_COUNT):
                moments[column] = bank.gaussians[cell, mode, column]
            moments[POSITION] -= position
            moments[VELOCITY] -= velocity
            _add_outer_product(moments, moments[POSITION], moments[VELOCITY], 1.0)
        weights = bank.mode_weights[cell, 0], bank.mode_weights[cell, 1], bank.mode_weights[cell, 2]
        for mode in range(MODE_COUNT):
            first, second = weights[0] * bank.transitions[0, mode], weights[1] * bank.transitions[1, mode]
            third, gaussian = weights[2] * bank.transitions[2, mode], bank.gaussians[cell, mode]
            bank.mode_weights[cell, mode] = total = first + second + third + 1e-300
            first, second, third = first / total, second / total, third / total
            for column in range(COLUMN_COUNT):
                a, b, c = bank.scratch[0, column], bank.scratch[1, column], bank.scratch[2, column]
                gaussian[column] = complex(
                    first * a.real + second * b.real + third * c.real, first * a.imag + second * b.imag + third * c.imag
                )
            _add_outer_product(gaussian, gaussian[POSITION], gaussian[VELOCITY], -1.0)
            gaussian[VELOCITY] += velocity
            noise = MODE_INTENSITIES[mode] * scales.speed_mps * scales.speed_mps * abs(step_s) / scales.time_s
            gaussian[POSITION] += position + step_s * gaussian[VELOCITY]
            cross, variance = gaussian[HERMITIAN + 1], gaussian[HERMITIAN + 2].real
            gaussian[HERMITIAN] += step_s * (2 * cross.real + step_s * (variance + noise / 3))
            gaussian[HERMITIAN + 1] += step_s * (variance + noise / 2)
            gaussian[HERMITIAN + 2] += noise
            gaussian[SYMMETRIC] += step_s * (2 * gaussian[SYMMETRIC + 1] + step_s * gaussian[SYMMETRIC + 2])
            gaussian[SYMMETRIC + 1] += step_s * gaussian[SYMMETRIC + 2]


@kernel(arithmetic="fused", inline=True)
def _project_variance(hermitian: complex, symmetric: complex, inverse: complex) -> float:
    """Return the variance of Im(position × `inverse`), which is the bearing's if `inverse` is 1 / the offset."""
    return max(hermitian.real * _square_magnitude(inverse) - (symmetric * inverse * inverse).real, 0.0) / 2


@kernel(arithmetic="fused", allocates=False)
def predict_bearing(bank: Bank, sensor_m: complex) -> tuple[float, float]:
    """Return the mean and the variance of the bearing from `sensor_m`."""
    reference, total, first, second = math.nan, 0.0, 0.0, 0.0
    for cell in range(CELL_COUNT):
        if bank.cell_weights[cell]:
            position = _average_modes(bank, cell, POSITION)
            inverse, bearing_rad = _invert(position - sensor_m), cmath.phase(position - sensor_m)
            reference = bearing_rad if math.isnan(reference) else reference
            for mode in range(MODE_COUNT):
                gaussian, weight = bank.gaussians[cell, mode], bank.cell_weights[cell] * bank.mode_weights[cell, mode]
                offset_rad = wrap_angle(bearing_rad - reference) + ((gaussian[POSITION] - position) * inverse).imag
                variance = _project_variance(gaussian[HERMITIAN], gaussian[SYMMETRIC], inverse)
                total, first = total + weight, first + weight * offset_rad
                second += weight * (variance + offset_rad * offset_rad)
    return reference + first / total, (second - first * first / total) / total


@kernel(arithmetic="fused", allocates=False)
def update_bank(
    bank: Bank, sensor_m: complex, sensor_mps: complex, bearing_rad: float, variance: float, is_same_sensor: bool
) -> float:
    """Apply a bearing and return its density. If that is 0, the bank must be initialised again.

    After another sensor's bearing, the update is Cartesian and pseudolinear, which intersects the two lines exactly.
    """
    total, direction = 0.0, cmath.exp(1j * bearing_rad)
    for cell in range(CELL_COUNT):
        if not bank.cell_weights[cell]:
            continue
        position, velocity = _average_modes(bank, cell, POSITION), _average_modes(bank, cell, VELOCITY)
        inverse = _invert(position - sensor_m)
        residual_rad, density = cmath.phase(direction * inverse), 0.0
        if not is_same_sensor and abs(residual_rad) < 1:
            inverse, residual_rad = (
                direction.conjugate() * math.sqrt(_square_magnitude(inverse)),
                math.sin(residual_rad),
            )
        for mode in range(MODE_COUNT):
            gaussian = bank.gaussians[cell, mode]
            innovation = residual_rad - ((gaussian[POSITION] - position) * inverse).imag
            precision = 1 / (variance + _project_variance(gaussian[HERMITIAN], gaussian[SYMMETRIC], inverse))
            position_cross = -0.5j * (gaussian[SYMMETRIC] * inverse - gaussian[HERMITIAN] * inverse.conjugate())
            velocity_cross = -0.5j * (
                gaussian[SYMMETRIC + 1] * inverse - (gaussian[HERMITIAN + 1] * inverse).conjugate()
            )
            gaussian[POSITION] += position_cross * (precision * innovation)
            gaussian[VELOCITY] += velocity_cross * (precision * innovation)
            _add_outer_product(gaussian, position_cross, velocity_cross, -precision)
            likelihood = math.exp(-innovation * innovation * precision / 2) * math.sqrt(precision / math.tau)
            bank.mode_weights[cell, mode] *= likelihood
            density += bank.mode_weights[cell, mode]
        bank.cell_weights[cell] = bank.cell_weights[cell] * density if density > 1e-200 else 0.0
        if bank.cell_weights[cell]:
            total += bank.cell_weights[cell]
            for mode in range(MODE_COUNT):
                bank.mode_weights[cell, mode] /= density
            if is_same_sensor:
                _convert_step_to_polar(bank, cell, position, velocity, sensor_m, sensor_mps)
    _reduce_cells(bank, total)
    return total


@kernel(arithmetic="fused", allocates=False)
def _convert_step_to_polar(
    bank: Bank, cell: int, position: complex, velocity: complex, sensor_m: complex, sensor_mps: complex
) -> None:
    """Retake the step from the mean (`position`, `velocity`) in coordinates (ln p, ṗ / p), relative to the sensor."""
    new_position, new_velocity = _average_modes(bank, cell, POSITION), _average_modes(bank, cell, VELOCITY)
    inverse = _invert(position - sensor_m)
    rate, log_step = (velocity - sensor_mps) * inverse, (new_position - position) * inverse
    rate_step = (new_velocity - velocity) * inverse - rate * log_step
    factor = cmath.exp(complex(min(max(log_step.real, -MAX_LOG_STEP), MAX_LOG_STEP), log_step.imag))
    offset_m, gain, rotation = (position - sensor_m) * factor, _square_magnitude(factor), factor * factor
    for mode in range(MODE_COUNT):
        gaussian = bank.gaussians[cell, mode]
        position_error, velocity_error = gaussian[POSITION] - new_position, gaussian[VELOCITY] - new_velocity
        gaussian[POSITION] = sensor_m + offset_m + factor * position_error
        gaussian[VELOCITY] = (
            sensor_mps + (rate + rate_step) * offset_m + factor * (velocity_error + rate_step * position_error)
        )
        variance, cross = gaussian[HERMITIAN].real, gaussian[HERMITIAN + 1]
        gaussian[HERMITIAN], gaussian[HERMITIAN + 1] = (
            gain * variance,
            gain * (cross + variance * rate_step.conjugate()),
        )
        gaussian[HERMITIAN + 2] = gain * (
            gaussian[HERMITIAN + 2].real + 2 * (rate_step * cross).real + _square_magnitude(rate_step) * variance
        )
        square, cross = gaussian[SYMMETRIC], gaussian[SYMMETRIC + 1]
        gaussian[SYMMETRIC], gaussian[SYMMETRIC + 1] = rotation * square, rotation * (cross + square * rate_step)
        gaussian[SYMMETRIC + 2] = rotation * (gaussian[SYMMETRIC + 2] + rate_step * (2 * cross + rate_step * square))


@kernel(arithmetic="fused", allocates=False)
def _reduce_cells(bank: Bank, total: float) -> None:
    """Normalise the cells' weights, prune the lightest, and merge each cell into a heavier one that it matches."""
    for cell in range(CELL_COUNT):
        weight = bank.cell_weights[cell] / total
        bank.cell_weights[cell] = weight if weight > MIN_CELL_WEIGHT else 0.0
        for other in range(cell):
            if not (bank.cell_weights[cell] and bank.cell_weights[other]):
                continue
            distance = _square_magnitude(_average_modes(bank, cell, POSITION) - _average_modes(bank, other, POSITION))
            variance = min(_average_modes(bank, cell, HERMITIAN).real, _average_modes(bank, other, HERMITIAN).real)
            if distance < MERGE_DISTANCE * MERGE_DISTANCE * variance:
                retained, merged = (
                    (cell, other) if bank.cell_weights[cell] > bank.cell_weights[other] else (other, cell)
                )
                bank.cell_weights[retained] += bank.cell_weights[merged]
                bank.cell_weights[merged] = 0


@kernel(arithmetic="fused", allocates=False)
def spawn_cells(bank: Bank, sensor_m: complex, sensor_mps: complex) -> None:
    """Replace the lightest cells by a nearer and a further copy of the heaviest, which has the same bearing and rate.

    They let the bank recover after it has settled on a wrong range.
    """
    for factor in (1 / SPAWN_FACTOR, SPAWN_FACTOR):
        heaviest = lightest = 0
        for cell in range(CELL_COUNT):
            heaviest = cell if bank.cell_weights[cell] > bank.cell_weights[heaviest] else heaviest
            lightest = cell if bank.cell_weights[cell] < bank.cell_weights[lightest] else lightest
        if bank.cell_weights[lightest] > SPAWN_WEIGHT:
            return
        bank.cell_weights[heaviest] -= SPAWN_WEIGHT - bank.cell_weights[lightest]
        bank.cell_weights[lightest] = SPAWN_WEIGHT
        for mode in range(MODE_COUNT):
            source, copy = bank.gaussians[heaviest, mode], bank.gaussians[lightest, mode]
            bank.mode_weights[lightest, mode] = bank.mode_weights[heaviest, mode]
            copy[POSITION] = sensor_m + factor * (source[POSITION] - sensor_m)
            copy[VELOCITY] = sensor_mps + factor * (source[VELOCITY] - sensor_mps)
            for column in range(HERMITIAN, COLUMN_COUNT):
                copy[column] = factor * factor * source[column]
