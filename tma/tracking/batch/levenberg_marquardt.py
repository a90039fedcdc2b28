"""The Levenberg-Marquardt iteration, for any least-squares problem and any representation of its normal equations."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tma.arrays import Floats
from tma.jit.decorator import kernel, register_callee
from tma.tracking.linear_algebra import solve_in_place

Fit = TypeVar("Fit")
Problem = TypeVar("Problem")

RELATIVE_TOLERANCE = 1e-6
MIN_DAMPING, MAX_DAMPING = 1e-7, 1e3


@kernel(inline=True)
def _update_damping(damping: float, is_accepted: bool) -> float:
    return damping / 10 if is_accepted else max(10 * damping, MIN_DAMPING)


def build_levenberg_marquardt(
    evaluate: Callable[[Any, Problem], Fit],
    solve_step: Callable[[Fit, float], tuple[Any, float]],
    max_iterations: int = 60,
    relative_tolerance: float = RELATIVE_TOLERANCE,
    update_damping: Callable[[float, bool], float] = _update_damping,
    initial_damping: float = 0.0,
) -> Callable[[Fit, Problem, float], Fit]:
    """Return `minimise_cost(fit, problem, cost_tolerance)`, which iterates from `fit` to a local minimum.

    It stops when a step would reduce the cost by less than `relative_tolerance` × cost + `cost_tolerance`. It can be
    called from a kernel or from Python.

    Args:
        evaluate: From parameters and the problem to a named tuple with the normal equations and their `cost`.
        solve_step: From such a fit and a damping factor to the trial parameters and the predicted decrease in cost.
        update_damping: From the damping factor, and whether its step was accepted, to the next factor.
    """

    def minimise_cost(fit: Any, problem: Problem, cost_tolerance: float) -> Any:
        damping = initial_damping
        for _ in range(max_iterations):
            parameters, predicted_decrease = solve_step(fit, damping)
            if predicted_decrease <= relative_tolerance * fit.cost + cost_tolerance:
                break
            trial: Any = evaluate(parameters, problem)
            if trial.cost < fit.cost:
                fit, damping = trial, update_damping(damping, True)
            elif damping > MAX_DAMPING:
                break
            else:
                damping = update_damping(damping, False)
        return fit

    return register_callee(minimise_cost, "ieee")


class DenseFit(NamedTuple):
    """Any number of parameters, with the cost rᵀr, the gradient Jᵀr and the information JᵀJ evaluated at them."""

    parameters: Floats
    cost: float
    gradient: Floats
    information: Floats


@kernel
def solve_dense_step(fit: DenseFit, damping: float) -> tuple[Floats, float]:
    """The `solve_step` of a `DenseFit`. The step is NaN if the damped information is singular."""
    size = len(fit.parameters)
    matrix, step = fit.information.copy(), np.empty((size, 1))
    for j in range(size):
        matrix[j, j] *= 1 + damping
        step[j, 0] = fit.gradient[j]
    solve_in_place(matrix, step)
    parameters, predicted_decrease = fit.parameters.copy(), 0.0
    for j in range(size):
        parameters[j] += step[j, 0]
        predicted_decrease += step[j, 0] * fit.gradient[j]
    return parameters, predicted_decrease
