"""Type aliases for NumPy arrays, and the array functions that several packages share."""

import math
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Float32s = NDArray[np.float32]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Points = NDArray[np.complex128]  # North + i east, so that the angle of a point is its bearing.
Angles = TypeVar("Angles", float, Floats)


def wrap_angle(angle: Angles, period: float = math.tau) -> Angles:
    """Return the equivalent angle in [−`period` / 2, `period` / 2). For degrees, pass `period` = 360.

    Kernels can call it too. It gives the same bits in NumPy and in kernels, on every CPU.
    """
    return angle - period * np.floor(angle / period + 0.5)


def to_real_array(values: ArrayLike, name: str) -> Floats:
    """Return a float64 copy of `values`. Raise TypeError if they are complex, since a cast drops the imaginary part."""
    if np.iscomplexobj(values):
        raise TypeError(f"expected real numbers in {name}, found complex ones")
    return np.array(values, np.float64)
