"""The least-squares fit of a constant-velocity track to bearings in a plane. `general_fit` extends it.

In the frame of `FitMeasurements`, dividing the target's offset from the sensor o(t) by the initial along-axis range r
preserves its direction and makes it linear (as in the modified polar coordinates of Aidala and Hammel, 1983):

    d(t) = (β, 1) + w t − q o(t),    with w = velocity / r and q = 1 / r.

So the fit of (β, w across, w along, q) converges in few iterations, and an optimum at infinite range has q ≤ 0.
"""

import math

import numpy as np

from tma.arrays import Floats
from tma.jit.borrowed_views import borrow_views
from tma.jit.decorator import kernel
from tma.tracking.arithmetic import square
from tma.tracking.batch.fit_measurements import FitMeasurements
from tma.tracking.batch.levenberg_marquardt import RELATIVE_TOLERANCE, build_levenberg_marquardt
from tma.tracking.batch.normal_equations import BatchFit, accumulate_normal_equations, initialise_fit
from tma.tracking.batch.symmetric import Vector, add_scaled, dot, factorise_ldl, solve_ldl
from tma.tracking.observations import Observations
from tma.tracking.rows import RelativeState
from tma.units import Span

MIN_BEARINGS = 4
# The cost of an exact fit due to rounding error: for residuals in radians, and for whitened residuals.
COST_TOLERANCE, WEIGHTED_COST_TOLERANCE = 1e-24, 1e-10
# Multistart's initial tracks join the first line of bearing to the last, at these multiples of the sensors' baseline.
RESTART_RANGES = ((0.5, 3.0), (3.0, 0.5), (0.4, 0.4), (3.0, 3.0))
RESTART_SPEED_MPS = 5.0  # One stationary sensor has no baseline, so this speed × the duration is used instead.


@kernel(inline=True)
def _evaluate_parameters(parameters: Vector, problem: tuple[FitMeasurements, int]) -> BatchFit:
    return accumulate_normal_equations(initialise_fit(parameters), problem[0], problem[1])


@kernel(inline=True)
def _solve_step(fit: BatchFit, damping: float) -> tuple[Vector, float]:
    step = solve_ldl(factorise_ldl(fit.information, damping), fit.gradient)
    return add_scaled(fit.parameters, 1.0, step), dot(step, fit.gradient)


_minimise_cost = build_levenberg_marquardt(_evaluate_parameters, _solve_step)


@kernel
def refine_fit(fit: BatchFit, measurements: FitMeasurements, row_count: int) -> BatchFit:
    """Iterate from `fit` to a local optimum for the first `row_count` measurements."""
    if not fit.cost < np.inf:
        return fit
    measurements = borrow_views(measurements)
    tolerance = COST_TOLERANCE if measurements.sigma_rad is None else WEIGHTED_COST_TOLERANCE
    return _minimise_cost(
        accumulate_normal_equations(fit, measurements, row_count), (measurements, row_count), tolerance
    )


@kernel
def run_multistart(best: BatchFit, measurements: FitMeasurements, row_count: int) -> BatchFit:
    """Fit from initial tracks at several ranges, and return the result with the lowest cost, or `best` if it is lower.

    The search stops early once two consecutive fits have reached the lowest cost.
    """
    bearing_count, last, baseline_m = measure_baseline(measurements, row_count)
    if bearing_count < MIN_BEARINGS:
        return best
    previous_cost = np.inf
    for ranges in RESTART_RANGES:
        fit = refine_fit(initialise_fit(join_bearings(measurements, last, baseline_m, ranges)), measurements, row_count)
        if fit.cost < best.cost:
            best = fit
        if has_search_converged(fit.cost, previous_cost, best.cost):
            break
        previous_cost = fit.cost
    return best


@kernel(inline=True)
def has_search_converged(cost: float, previous_cost: float, best_cost: float) -> bool:
    return max(cost, previous_cost) < (1 + 10 * RELATIVE_TOLERANCE) * best_cost


@kernel(inline=True)
def measure_baseline(measurements: FitMeasurements, row_count: int) -> tuple[int, int, float]:
    """Return the number of bearings, the index of the last, and the greatest distance of a sensor from the first."""
    bearing_count, last, baseline_m2 = 0, 0, 0.0
    for k in range(row_count):
        if not math.isnan(measurements.sin[k]):
            bearing_count, last = bearing_count + 1, k
            across_m, along_m = measurements.sensor_across_m[k], measurements.sensor_along_m[k]
            baseline_m2 = max(baseline_m2, across_m * across_m + along_m * along_m)
    if baseline_m2 == 0 and measurements.sigma_rad is not None:
        return bearing_count, last, RESTART_SPEED_MPS * measurements.time_s[last]
    return bearing_count, last, math.sqrt(baseline_m2)


@kernel(inline=True)
def join_bearings(measurements: FitMeasurements, last: int, baseline_m: float, ranges: Span) -> Vector:
    """Return the parameters of a track from the first line of bearing to the `last`, at `ranges` × `baseline_m`."""
    q, range_ratio = 1 / (ranges[0] * baseline_m), ranges[1] / ranges[0]
    across = q * measurements.sensor_across_m[last] + range_ratio * measurements.sin[last]
    along = q * measurements.sensor_along_m[last] + range_ratio * measurements.cos[last]
    return 0.0, across / measurements.time_s[last], (along - 1) / measurements.time_s[last], q


@kernel(arithmetic="fused", inline=True)
def compute_fitted_state(
    fit: BatchFit,
    measurements: FitMeasurements,
    observations: Observations,
    row: int,
    unit_sigma: float,
    covariance: Floats,
) -> RelativeState:
    """Return the fitted state at `row`, and write σ² (JᵀJ)⁻¹ to `covariance`. NaN if the range is unobservable."""
    beta, w_across, w_along, q = fit.parameters
    factors = factorise_ldl(fit.information, 0.0)
    r = 1 / q if q > 0 and factors.dd > 0 else np.nan
    sin = r * measurements.axis_sin
    cos = r * measurements.axis_cos
    t = observations.time_s[row] - observations.time_s[measurements.origin_row]
    vx_mps, vy_mps = w_across * cos + w_along * sin, w_along * cos - w_across * sin
    x_m, y_m = beta * cos + sin + vx_mps * t, cos - beta * sin + vy_mps * t
    jacobian = (
        (cos, cos * t, sin * t, -r * x_m),
        (-sin, -sin * t, cos * t, -r * y_m),
        (0.0, cos, sin, -r * vx_mps),
        (0.0, -sin, cos, -r * vy_mps),
    )
    for i in range(4):
        solved = solve_ldl(factors, jacobian[i])
        for j in range(i, 4):
            covariance[i, j] = covariance[j, i] = square(unit_sigma) * dot(solved, jacobian[j])
    east_m = x_m - (observations.own_x_m[row] - measurements.origin_x_m)
    return RelativeState(east_m, y_m - (observations.own_y_m[row] - measurements.origin_y_m), vx_mps, vy_mps)
