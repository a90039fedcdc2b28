"""Elementwise functions for kernels. Unlike libm's, this tanh and sigmoid vectorise. Their error is below 1e-6."""

import numpy as np
from numpy.polynomial import Polynomial

from tma.arrays import Float32s
from tma.jit.decorator import kernel

HALF, ONE, TANH_LIMIT = np.array([0.5, 1, 9], np.float32)  # A Python float would promote the arithmetic to float64.


def _expand_lambert_fraction(depth: int) -> list[tuple[np.float32, ...]]:
    """Expand tanh x = x / (1 + x² / (3 + x² / (5 + ...))) to x P(x²) / Q(x²). Return P and Q, highest power first."""
    numerator, denominator = Polynomial([1.0]), Polynomial([2.0 * depth - 1])
    for odd in range(2 * depth - 3, 0, -2):
        numerator, denominator = denominator, odd * denominator + Polynomial([0, 1]) * numerator
    return [
        tuple((polynomial.coef[::-1] / denominator.coef[0]).astype(np.float32))
        for polynomial in (numerator, denominator)
    ]


_NUMERATOR, _DENOMINATOR = _expand_lambert_fraction(12)


@kernel(arithmetic="fused", inline=True)
def compute_tanh(x: np.float32) -> np.float32:
    x = TANH_LIMIT if x > TANH_LIMIT else -TANH_LIMIT if x < -TANH_LIMIT else x
    square, numerator, denominator = x * x, _NUMERATOR[0], _DENOMINATOR[0]
    for coefficient in _NUMERATOR[1:]:
        numerator = numerator * square + coefficient
    for coefficient in _DENOMINATOR[1:]:
        denominator = denominator * square + coefficient
    return x * numerator / denominator


@kernel(arithmetic="fused", inline=True)
def compute_sigmoid(x: np.float32) -> np.float32:
    return HALF + HALF * compute_tanh(HALF * x)


@kernel(arithmetic="fused", inline=True)
def add_into(term: Float32s, total: Float32s) -> None:
    for j in range(len(term)):
        total[j] += term[j]
