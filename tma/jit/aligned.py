"""Allocate arrays aligned to a cache line. Unaligned arrays slow vector instructions, and TensorFlow copies them."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

CACHE_LINE_BYTES = 64


def allocate_empty(*shape: int, dtype: DTypeLike = np.float32) -> NDArray[Any]:
    buffer = np.empty(np.dtype(dtype).itemsize * math.prod(shape) + CACHE_LINE_BYTES, np.uint8)
    return np.ndarray(shape, dtype, buffer.data, -buffer.ctypes.data % CACHE_LINE_BYTES)


def allocate_zeros(*shape: int, dtype: DTypeLike = np.float32) -> NDArray[Any]:
    array = allocate_empty(*shape, dtype=dtype)
    array.fill(0)
    return array
