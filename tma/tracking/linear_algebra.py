"""Small dense linear algebra for kernels. A singular system gives NaN, where NumPy would raise for the whole batch."""

import math

import numpy as np

from tma.arrays import Floats
from tma.jit.decorator import kernel

# A matrix is treated as singular if a pivot is less than this fraction of its original diagonal element.
MIN_RELATIVE_PIVOT = 1e-13


@kernel
def solve_in_place(matrix: Floats, right_sides: Floats) -> None:
    """Overwrite `right_sides` with matrix⁻¹ right_sides, by Gauss-Jordan elimination. `matrix` is overwritten too.

    `matrix` must be positive definite or nearly so, because there is no pivoting.
    """
    size = len(matrix)
    for j in range(size):
        scale = 1 / matrix[j, j]
        for k in range(size):
            matrix[j, k] *= scale
        for k in range(right_sides.shape[1]):
            right_sides[j, k] *= scale
    for j in range(size):
        inverse_pivot = 1 / matrix[j, j] if abs(matrix[j, j]) > MIN_RELATIVE_PIVOT else np.nan
        for k in range(j, size):
            matrix[j, k] *= inverse_pivot
        for k in range(right_sides.shape[1]):
            right_sides[j, k] *= inverse_pivot
        for i in range(size):
            factor = matrix[i, j] if i != j else 0.0
            for k in range(j, size):
                matrix[i, k] -= factor * matrix[j, k]
            for k in range(right_sides.shape[1]):
                right_sides[i, k] -= factor * right_sides[j, k]


@kernel
def factorise_cholesky(matrix: Floats) -> None:
    """Overwrite a covariance with its lower Cholesky factor. A direction with no variance gets a column of zeros."""
    for j in range(len(matrix)):
        for i in range(j, len(matrix)):
            for k in range(j):
                matrix[i, j] -= matrix[i, k] * matrix[j, k]
        scale = 1 / math.sqrt(matrix[j, j]) if matrix[j, j] > 0 else 0.0
        for i in range(len(matrix)):
            matrix[i, j] *= scale if i >= j else 0.0
