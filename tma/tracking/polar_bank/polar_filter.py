"""The prediction of an extended Kalman filter in polar coordinates, for every hypothesis of a bank.

Over a step, let the target's velocity v turn to R v while it moves by C v. Ownship's velocity goes from o to o' while
it moves by d. With u = d − C o and w = o' − R o:

    s = 1 + C η − u / p        p' = p s        η' = (R η − w / p) / s

The map is holomorphic in ζ = ln p and η, so its Jacobian is four complex numbers.
"""

import math
from typing import NamedTuple

import numpy as np

from tma.arrays import Floats
from tma.jit.decorator import kernel
from tma.tracking.polar_bank.hypotheses import (
    MOTION_AXES,
    Bank,
    CorrelatedError,
    Hypothesis,
    add_rank_one_covariance,
    compute_reciprocal,
    compute_squared_norm,
    make_unit_vector,
)


class OwnshipStep(NamedTuple):
    """Ownship's motion between two consecutive rows."""

    start_s: float
    end_s: float
    displacement_m: complex
    start_mps: complex
    end_mps: complex


@kernel
def predict_bank(bank: Bank, count: int, step: OwnshipStep, correlated_error: CorrelatedError) -> None:
    hypotheses, covariance, jacobian = bank.hypotheses, bank.covariance, bank.jacobian
    for k in range(count):
        h = hypotheses[k]
        rotation, chord_s = 1 + 0j, step.end_s - step.start_s + 0j
        if h.start_s < step.end_s and h.end_s > step.start_s:
            rotation, chord_s = _integrate_manoeuvre(h, covariance, k, step)
        u = (step.displacement_m - chord_s * step.start_mps) * h.inverse_offset
        w = (step.end_mps - rotation * step.start_mps) * h.inverse_offset
        inverse_s = compute_reciprocal(1 + chord_s * h.eta - u)
        h.inverse_offset, h.eta = h.inverse_offset * inverse_s, (rotation * h.eta - w) * inverse_s
        set_jacobian_block(jacobian, 0, 0, k, 1 + u * inverse_s)
        set_jacobian_block(jacobian, 0, 2, k, chord_s * inverse_s)
        set_jacobian_block(jacobian, 2, 0, k, (w - h.eta * u) * inverse_s)
        set_jacobian_block(jacobian, 2, 2, k, (rotation - h.eta * chord_s) * inverse_s)
    transform_covariances(bank, count, covariance)
    _predict_correlated_error(bank, count, step, correlated_error)


@kernel
def _predict_correlated_error(bank: Bank, count: int, step: OwnshipStep, correlated_error: CorrelatedError) -> None:
    """Predict each Gauss-Markov bearing error: e' = ρ e + √(1 − ρ²) σ w, with ρ = exp(−Δt / T)."""
    covariance = bank.covariance
    for term in range(len(correlated_error.sigma_rad)):
        axis, decay = MOTION_AXES + term, math.exp((step.start_s - step.end_s) / correlated_error.time_constant_s[term])
        process_variance = (1 - decay**2) * correlated_error.sigma_rad[term] ** 2
        for k in range(np.uint64(count)):
            bank.error_rad[term, k] *= decay
            covariance[axis, axis, k] = decay**2 * covariance[axis, axis, k] + process_variance
        for other_axis in range(len(covariance)):
            if other_axis != axis:
                for k in range(np.uint64(count)):
                    covariance[axis, other_axis, k] = covariance[other_axis, axis, k] = (
                        decay * covariance[other_axis, axis, k]
                    )


@kernel
def _integrate_manoeuvre(h: Hypothesis, covariance: Floats, k: int, step: OwnshipStep) -> tuple[complex, complex]:
    """Return R and C for the part of a manoeuvre that falls in this step, and add that part's process noise."""
    start_s, end_s = max(h.start_s, step.start_s), min(h.end_s, step.end_s)
    fraction = (end_s - start_s) / (h.end_s - h.start_s)
    sqrt_fraction, velocity = math.sqrt(fraction), h.eta + step.start_mps * h.inverse_offset
    relative_speed_sd = h.speed_sd_mps * math.sqrt(
        compute_squared_norm(h.inverse_offset) / max(compute_squared_norm(velocity), 1e-30)
    )
    # Uncertain courses put the velocity on an arc, which also adds variance along the mean course.
    relative_speed_sd += h.turn_sd_rad**2
    add_rank_one_covariance(covariance, k, 0j, 1j * sqrt_fraction * h.turn_sd_rad * velocity)
    add_rank_one_covariance(covariance, k, 0j, sqrt_fraction * relative_speed_sd * velocity)
    # An error in the manoeuvre's start time changes the final position but not the final course.
    timing_offset = sqrt_fraction * h.timing_sd_s * velocity
    for shift in (1j * h.turn_rad * timing_offset, (relative_speed_sd + abs(h.turn_rad) / 3) * timing_offset):
        add_rank_one_covariance(covariance, k, shift, -h.eta * shift)
    half_rad = fraction * h.turn_rad / 2
    half_rotation = make_unit_vector(half_rad)
    arc_s = (end_s - start_s) * half_rotation * (half_rotation.imag / half_rad if half_rad else 1.0)
    # Averaging over the uncertain turn angle reduces the magnitude of the mean rotation.
    rotation = half_rotation * half_rotation * (1 - fraction * h.turn_sd_rad**2 / 2)
    return rotation, start_s - step.start_s + arc_s + (step.end_s - end_s) * rotation


@kernel(inline=True)
def set_jacobian_block(jacobian: Floats, i: int, j: int, k: int, derivative: complex) -> None:
    """Write multiplication by the complex number `derivative` as a real 2 × 2 block of hypothesis `k`'s Jacobian."""
    jacobian[i, j, k] = jacobian[i + 1, j + 1, k] = derivative.real
    jacobian[i + 1, j, k], jacobian[i, j + 1, k] = derivative.imag, -derivative.imag


@kernel
def transform_covariances(bank: Bank, count: int, out: Floats) -> None:
    """Write J P Jᵀ to `out`, where the bank's Jacobian J acts on the first MOTION_AXES axes."""
    p, left = bank.covariance, bank.scratch
    for i in range(MOTION_AXES):
        for j in range(len(p)):
            _compute_dot_products(bank.jacobian[i], p[j], count, left[i, j])
    for i in range(MOTION_AXES):
        for j in range(i, len(p)):
            if j < MOTION_AXES:
                _compute_dot_products(bank.jacobian[j], left[i], count, out[i, j])
            source = out if j < MOTION_AXES else left
            for k in range(np.uint64(count)):
                out[j, i, k] = out[i, j, k] = source[i, j, k]


@kernel(inline=True)
def _compute_dot_products(a: Floats, b: Floats, count: int, out: Floats) -> None:
    for k in range(np.uint64(count)):  # An unsigned index makes Numba omit its negative-index check.
        out[k] = a[0, k] * b[0, k] + a[1, k] * b[1, k] + a[2, k] * b[2, k] + a[3, k] * b[3, k]
