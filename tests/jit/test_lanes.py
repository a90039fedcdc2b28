import numba
import numpy as np

from tma.jit.lanes import LANE_COUNT, allocate_lanes, fill_lanes, load_lanes, store_lanes, transpose_tile


def apply_every_operation(source, destination):
    x, y = load_lanes(source, 1, 3), load_lanes(source, 2, 8)
    store_lanes(source, 0, 8, np.minimum(np.maximum(2.0 * x - y, -0.5), y * x) + np.greater(x, 0.0) * fill_lanes(9.0))
    transpose_tile(source, 0, 8, destination)


def test_compiled_lanes_agree_with_numpy():
    source = np.random.default_rng(0).normal(size=(LANE_COUNT, 2 * LANE_COUNT))
    source[1, 4] = np.nan
    actual, expected = allocate_lanes(16, 5), np.zeros((16, LANE_COUNT))
    numba.njit(apply_every_operation)(source.copy(), actual)
    apply_every_operation(source.copy(), expected)
    np.testing.assert_array_equal(actual, expected)
    assert np.isnan(expected).sum() == 1 and actual.ctypes.data % 64 == 0
