"""The update of every hypothesis of a bank by one bearing.

The measurement is Im ζ plus the correlated errors, which is linear in the state. With c = P Hᵀ and S = H c + σ², the
state gains c × innovation / S, and the covariance loses c cᵀ / S. The step in range is applied to 1 / range, as in
modified polar coordinates, because ownship's motion acts linearly on that.
"""

import math
from typing import NamedTuple

import numpy as np

from tma.arrays import Floats
from tma.jit.decorator import kernel
from tma.simulation.portable import compute_bearing
from tma.tracking.polar_bank.hypotheses import (
    BEARING,
    LOG_RANGE,
    MOTION_AXES,
    Bank,
    compute_reciprocal,
    make_unit_vector,
)

# Hypotheses are weighted by Student's t with this many degrees of freedom. It is nearly Gaussian, but one outlier
# cannot drive every weight to zero.
DEGREES_OF_FREEDOM = 31
# An innovation of more standard deviations than this has its variance inflated, which limits the state correction.
OUTLIER_THRESHOLD_SDS = 5.0


class Innovations(NamedTuple):
    """For each hypothesis: c, the innovation, 1 / S, and the factor by which the update multiplies the range."""

    cross_covariance: Floats
    innovation_rad: Floats
    precision: Floats
    range_factor: Floats


@kernel
def update_bank(bank: Bank, count: int, bearing_rad: float, variance_rad2: float) -> float:
    """Update with `bearing_rad`, and return its likelihood up to a constant factor. The weights then sum to that."""
    innovations = Innovations(bank.scratch[0], bank.scratch[1, 0], bank.scratch[1, 1], bank.scratch[1, 2])
    _compute_innovations(bank, count, bearing_rad, innovations)
    likelihood = _update_means(bank, count, variance_rad2, innovations)
    _update_covariances(bank.covariance, count, innovations)
    return likelihood


@kernel
def _compute_innovations(bank: Bank, count: int, bearing_rad: float, innovations: Innovations) -> None:
    p, cross, line_of_sight = bank.covariance, innovations.cross_covariance, make_unit_vector(bearing_rad)
    along, across = bank.scratch[2, 0], bank.scratch[2, 1]
    for k in range(count):
        rotation = line_of_sight * bank.hypotheses[k].inverse_offset
        along[k], across[k] = rotation.real, rotation.imag
    for k in range(np.uint64(count)):
        innovations.innovation_rad[k] = compute_bearing(across[k], along[k])
    for i in range(len(p)):
        for k in range(np.uint64(count)):
            cross[i, k] = p[BEARING, i, k]
        for axis in range(MOTION_AXES, len(p)):
            for k in range(np.uint64(count)):
                cross[i, k] += p[axis, i, k]


@kernel
def _update_means(bank: Bank, count: int, variance_rad2: float, innovations: Innovations) -> float:
    hypotheses, error_rad, cross, likelihood = bank.hypotheses, bank.error_rad, innovations.cross_covariance, 0.0
    for k in range(count):
        h, innovation, variance = hypotheses[k], innovations.innovation_rad[k], variance_rad2 + cross[BEARING, k]
        for term in range(len(error_rad)):
            innovation, variance = innovation - error_rad[term, k], variance + cross[MOTION_AXES + term, k]
        weight = h.weight / (
            math.sqrt(variance)
            * (1 + innovation * innovation / (DEGREES_OF_FREEDOM * variance)) ** ((DEGREES_OF_FREEDOM + 1) // 2)
        )
        # A NaN fails these tests too.
        h.weight = weight if weight > 0 and bank.covariance[LOG_RANGE, LOG_RANGE, k] > 0 else 0.0
        likelihood += h.weight
        innovations.precision[k] = 1 / max(variance, (innovation / OUTLIER_THRESHOLD_SDS) ** 2)
        gain = innovation * innovations.precision[k]
        inverse_range_factor = min(max(1 - gain * cross[LOG_RANGE, k], 0.5), 2.0)
        h.inverse_offset *= inverse_range_factor * _compute_small_rotation(-gain * cross[BEARING, k])
        h.eta += complex(gain * cross[2, k], gain * cross[3, k])
        innovations.range_factor[k] = 1 / inverse_range_factor
        for term in range(len(error_rad)):
            error_rad[term, k] += gain * cross[MOTION_AXES + term, k]
    return likelihood


@kernel
def _update_covariances(p: Floats, count: int, innovations: Innovations) -> None:
    cross, _, precision, range_factor = innovations
    for i in range(len(p)):
        for j in range(len(p)):
            for k in range(np.uint64(count)):
                p[i, j, k] -= cross[i, k] * cross[j, k] * precision[k]
    # The standard deviation of 1 / range is unchanged, so that of ln range scales with `range_factor`.
    for i in range(len(p)):
        for k in range(np.uint64(count)):
            p[i, LOG_RANGE, k] *= range_factor[k]
        for k in range(np.uint64(count)):
            p[LOG_RANGE, i, k] *= range_factor[k]


@kernel(inline=True)
def _compute_small_rotation(angle_rad: float) -> complex:
    """Return the (2, 2) Padé approximant of exp(i `angle_rad`). It has unit magnitude, and 1e-8 rad error at 5°."""
    half = complex(1 - angle_rad * angle_rad / 12, angle_rad / 2)
    return half * compute_reciprocal(half.conjugate())
