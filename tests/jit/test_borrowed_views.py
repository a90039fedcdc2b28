import numba
import numpy as np
from numba.core.unsafe.refcount import get_refcount

from tma.jit.borrowed_views import borrow_views


@numba.njit
def sum_borrowed(columns):
    (array,) = borrow_views(columns)
    return 0.0 if array is None else array.sum()


@numba.njit
def sum_optional(array):
    return sum_borrowed((array if len(array) else None,))


@numba.njit
def count_references(call_count):
    array = np.ones(3)
    references = [array, array, array]  # So that a missing count fails the assertion, and does not free the array.
    total = 0.0
    for _ in range(call_count):
        total += sum_optional(array)
    return get_refcount(array), total + len(references)


def test_borrowing_an_optional_array_leaves_its_reference_count_unchanged():
    expected_count, _ = count_references(0)
    assert count_references(1) == (expected_count, 6)
