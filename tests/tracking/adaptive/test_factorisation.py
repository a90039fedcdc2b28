import numpy as np
import pytest

from tma.jit.lanes import allocate_lanes
from tma.tracking.adaptive.equations import PRIOR_BANDWIDTH
from tma.tracking.adaptive.factorisation import factorise_normal_equations, solve_factor


@pytest.mark.parametrize(("unknown_count", "average_count"), [(4, 1), (7, 30), (16, 57), (25, 9), (97, 120)])
def test_the_factor_gives_the_least_squares_solution(unknown_count, average_count):
    rng, shape = np.random.default_rng(unknown_count), (average_count + unknown_count, unknown_count)
    jacobian, residuals = rng.normal(size=shape), rng.normal(size=shape[0])
    jacobian[average_count:] = np.triu(np.tril(jacobian[average_count:], 1), -PRIOR_BANDWIDTH)
    system, factor = allocate_lanes(shape[0], 112), allocate_lanes(112, 112)
    system[:], factor[:] = np.nan, np.nan  # Stale values of an earlier, larger fit must have no effect.
    system[:, : unknown_count + 1] = np.column_stack([jacobian, residuals])

    log_determinant, gain, cost = factorise_normal_equations(system, unknown_count, average_count, factor)
    step = factor[:unknown_count, unknown_count].copy()
    solve_factor(factor, unknown_count, step)

    expected_step, (squared_residuals,), *_ = np.linalg.lstsq(jacobian, residuals)
    assert step == pytest.approx(expected_step)
    assert log_determinant == pytest.approx(np.linalg.slogdet(jacobian.T @ jacobian)[1] / 2)
    assert (2 * cost, 2 * (gain + cost)) == pytest.approx((squared_residuals, residuals @ residuals))
