"""The Cholesky factor of the normal equations, by square tiles of LANE_COUNT unknowns."""

import math

import numpy as np

from tma.arrays import Floats
from tma.jit.decorator import kernel
from tma.jit.lanes import LANE_COUNT, Lanes, fill_lanes, load_lanes, store_lanes
from tma.tracking.adaptive.equations import PRIOR_BANDWIDTH

Tile = tuple[Lanes, ...]


@kernel(arithmetic="fused", allocates=False)
def factorise_normal_equations(
    system: Floats, unknown_count: int, average_count: int, factor: Floats
) -> tuple[float, float, float]:
    """Write the upper triangular R, with RᵀR = JᵀJ, to `factor`. `equations` describes `system`, which is [J r].

    The residuals are treated as one more unknown, whose column then holds R⁻ᵀ Jᵀr. The last row of `factor` gets the
    reciprocals of the diagonal. Return ln det R, the gain in log likelihood predicted for a full step, and the cost
    predicted after that step.
    """
    log_determinant, gain, squared_residuals, zero = 0.0, 0.0, 0.0, fill_lanes(0.0)
    inverses = factor[-1]
    for row in range(0, unknown_count, LANE_COUNT):
        end_row = min(row + LANE_COUNT, unknown_count)
        prior_start = average_count + max(row - 1, 0)
        prior_end = average_count + min(row + LANE_COUNT + PRIOR_BANDWIDTH, unknown_count)
        for column in range(row, unknown_count + 1, LANE_COUNT):
            tile: Tile = zero, zero, zero, zero, zero, zero, zero, zero
            tile = _add_products(tile, system, 0, average_count, row, column, 1.0)
            tile = _add_products(tile, system, prior_start, prior_end, row, column, 1.0)
            tile = _add_products(tile, factor, 0, row, row, column, -1.0)
            for j in range(row, end_row):  # Row j is the tile's first. It is completed, and eliminated from the rest.
                if column == row:
                    store_lanes(factor, j, column, tile[0])
                    inverses[j] = 1 / math.sqrt(factor[np.uint64(j), np.uint64(j)])
                store_lanes(factor, j, column, tile[0] * inverses[j])
                tile = _add_products(tile[1:] + (zero,), factor, j, j + 1, j + 1, column, -1.0)  # noqa: RUF005
        product = 1.0
        for j in range(row, end_row):
            product, gain = product * inverses[j], gain + factor[j, unknown_count] * factor[j, unknown_count]
        log_determinant -= math.log(product)
    for i in range(np.uint64(average_count + unknown_count)):
        squared_residuals += system[i, unknown_count] * system[i, unknown_count]
    return log_determinant, gain / 2, (squared_residuals - gain) / 2


@kernel(arithmetic="fused", inline=True, allocates=False)
def _add_products(tile: Tile, matrix: Floats, start: int, end: int, row: int, column: int, sign: float) -> Tile:
    """Add `sign` times the tile at (`row`, `column`) of MᵀM, where M is `matrix[start:end]`."""
    a, b, c, d, e, f, g, h = tile
    j = np.uint32(row)  # An index that cannot be negative needs no wraparound.
    for i in range(start, end):
        lanes, x = sign * load_lanes(matrix, i, column), matrix[np.uint64(i)]
        a, b, c, d = a + x[j] * lanes, b + x[j + 1] * lanes, c + x[j + 2] * lanes, d + x[j + 3] * lanes
        e, f, g, h = e + x[j + 4] * lanes, f + x[j + 5] * lanes, g + x[j + 6] * lanes, h + x[j + 7] * lanes
    return a, b, c, d, e, f, g, h


@kernel(arithmetic="fused", allocates=False)
def solve_factor(factor: Floats, unknown_count: int, vector: Floats) -> None:
    """Solve R x = `vector` in place. If `vector` is standard normal, x is a draw of the fit's error."""
    for j in range(unknown_count - 1, -1, -1):
        vector[j] = solved = vector[j] * factor[-1, j]
        for k in range(np.uint64(j)):
            vector[k] -= factor[k, np.uint64(j)] * solved
