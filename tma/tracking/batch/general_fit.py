"""The least-squares fit of a constant-velocity track to any mix of measurements, in two or three dimensions.

From the first bearing on, the parameters are those of `batch_fit`, followed in three dimensions by the height and the
vertical velocity, each divided by the initial range. Before it, they are the Cartesian state at the first row.

The bearings' normal equations come from the vectorised loop of `normal_equations`. Those of the other measurements are
summed by the Cartesian state, and converted to the parameters once. Each tone's emitted frequency is eliminated.
"""

import math
from typing import NamedTuple

import numpy as np

from tma.arrays import Floats, Ints
from tma.jit.borrowed_views import borrow_views
from tma.jit.decorator import kernel
from tma.tracking.batch import batch_fit
from tma.tracking.batch.fit_measurements import FitMeasurements, build_fit_measurements, count_bearings
from tma.tracking.batch.levenberg_marquardt import DenseFit, build_levenberg_marquardt, solve_dense_step
from tma.tracking.batch.normal_equations import accumulate_normal_equations, initialise_fit
from tma.tracking.batch.table_equations import COLUMN_COUNT, TIME, WEIGHT, sum_table_equations
from tma.tracking.linear_algebra import solve_in_place
from tma.tracking.models.compilation import to_kinematics
from tma.tracking.models.measurement import Kinematics
from tma.tracking.models.motion import AXES, VX, VY, VZ, X, Y, Z
from tma.tracking.observations import Observations
from tma.tracking.reports import NO_TONE, MeasurementTable, get_entry, get_report, get_sensor

Q = 3  # The index of the inverse range among the polar parameters.
# With no baseline between bearings, multistart begins at rest, at these multiples of the sensors' extent and in this
# many directions. The initial height is a fraction of the range, because level flight can be a saddle point.
START_RANGES, START_DIRECTIONS, START_SLOPE = (0.4, 3.0), 6, 0.1
DEFAULT_EXTENT_M = 1000.0  # For one stationary sensor.


class FitData(NamedTuple):
    """One scenario's measurements. Each function uses them up to its argument `row`, a row of the observations.

    It holds few arrays, because Numba passes every field of every array as a separate argument.
    """

    bearings: FitMeasurements
    origin: Kinematics  # The sensor of the first bearing.
    time_s: Floats  # Of every row of the observations.
    offsets: Ints  # Those of the `MeasurementTable`.
    entries: Floats  # This scenario's.
    samples: Floats  # For each entry, its sensor's `Kinematics`, its time and 1 / σ.
    scratch: Floats
    size: int  # 4 or 6.


@kernel
def build_fit_data(
    observations: Observations, table: MeasurementTable, scenario: int, end_row: int, size: int
) -> FitData:
    first, end = table.offsets[observations.starts[scenario]], table.offsets[end_row]
    bearings, samples = build_fit_measurements(observations, scenario, end_row), np.empty((end - first, WEIGHT + 1))
    for index in range(first, end):
        sensor = get_sensor(get_report(observations, scenario, table.rows[index]))
        for j in range(TIME):
            samples[index - first, j] = sensor[j]
        samples[index - first, TIME] = observations.time_s[table.rows[index]]
        samples[index - first, WEIGHT] = 1 / get_entry(table.entries, index).sigma
    origin, scratch = (
        get_sensor(get_report(observations, scenario, bearings.origin_row)),
        np.empty((COLUMN_COUNT, end - first)),
    )
    return FitData(
        bearings, origin, observations.time_s, table.offsets, table.entries[first:end], samples, scratch, size
    )


@kernel(inline=True)
def _count_entries(data: FitData, row: int) -> int:
    return data.offsets[row + 1] - data.offsets[data.bearings.first_row]


@kernel
def make_invalid_dense_fit(size: int) -> DenseFit:
    return DenseFit(np.full(size, np.nan), np.inf, np.zeros(size), np.zeros((size, size)))


@kernel(inline=True)
def _is_polar(data: FitData, row: int) -> bool:
    return data.bearings.origin_row <= row and not math.isnan(data.bearings.axis_sin)


@kernel(inline=True)
def get_reference_row(data: FitData, row: int) -> int:
    """Return the row at whose time the parameters give the state."""
    return data.bearings.origin_row if _is_polar(data, row) else data.bearings.first_row


@kernel
def count_residuals(data: FitData, row: int) -> int:
    return count_bearings(data.bearings, row + 1 - data.bearings.first_row) + _count_entries(data, row)


@kernel(inline=True)
def _to_state(parameters: Floats, data: FitData, row: int) -> tuple[Floats, Floats]:
    """Return the Cartesian state at the reference row, and its derivatives by the parameters."""
    state, jacobian = parameters.copy(), np.zeros((data.size, data.size))
    if not _is_polar(data, row):
        for j in range(data.size):
            jacobian[j, j] = 1
        return state, jacobian
    r = 1 / parameters[Q] if parameters[Q] > 0 else np.nan  # A negative range would mimic a positive one.
    sin, cos = r * data.bearings.axis_sin, r * data.bearings.axis_cos
    state[X], state[Y] = parameters[0] * cos + sin, cos - parameters[0] * sin
    state[VX], state[VY] = parameters[1] * cos + parameters[2] * sin, parameters[2] * cos - parameters[1] * sin
    jacobian[X, 0] = jacobian[VX, 1] = jacobian[VY, 2] = cos
    jacobian[Y, 0], jacobian[VY, 1], jacobian[VX, 2] = -sin, -sin, sin
    for j in range(data.size):
        if j >= Z:
            state[j], jacobian[j, j] = r * parameters[j], r
        jacobian[j, Q] = -r * state[j]
    for axis in range(data.size // 2):
        state[AXES[axis][0]] += data.origin[AXES[axis][0]]
    return state, jacobian


@kernel
def to_parameters(state: Floats, data: FitData, row: int) -> Floats:
    """The inverse of `_to_state`."""
    parameters = state.copy()
    if _is_polar(data, row):
        east_m, north_m = state[X] - data.origin.x_m, state[Y] - data.origin.y_m
        parameters[Q] = q = 1 / (east_m * data.bearings.axis_sin + north_m * data.bearings.axis_cos)
        sin, cos = q * data.bearings.axis_sin, q * data.bearings.axis_cos
        parameters[0] = east_m * cos - north_m * sin
        parameters[1], parameters[2] = state[VX] * cos - state[VY] * sin, state[VX] * sin + state[VY] * cos
        if data.size > Z:
            parameters[Z], parameters[VZ] = q * (state[Z] - data.origin.z_m), q * state[VZ]
    return parameters


@kernel
def evaluate_parameters(parameters: Floats, problem: tuple[FitData, int]) -> DenseFit:
    """Return the normal equations of the measurements up to a row. `problem` is the data and that row."""
    (data, row), size = problem, len(parameters)
    state, jacobian = _to_state(parameters, data, row)
    if math.isnan(state[X]):
        return make_invalid_dense_fit(size)
    entries, reference_s = data.entries[: _count_entries(data, row)], data.time_s[get_reference_row(data, row)]
    sums = sum_table_equations(entries, data.samples, state, reference_s, data.scratch)
    cost, gradient, information = sums[size, size], state, np.empty((size, size))
    if size == 4:  # With a constant size, the compiler unrolls the loops.
        _change_variables(sums, jacobian, 4, gradient, information)
    else:
        _change_variables(sums, jacobian, 6, gradient, information)
    if _is_polar(data, row):
        fit = initialise_fit((parameters[0], parameters[1], parameters[2], parameters[Q]))
        fit = accumulate_normal_equations(fit, data.bearings, row + 1 - data.bearings.first_row)
        cost += fit.cost
        for j in range(4):
            gradient[j] += fit.gradient[j]
            for k in range(4):
                information[j, k] += fit.information[max(j, k) * (max(j, k) + 1) // 2 + min(j, k)]
    return DenseFit(parameters, cost if cost < np.inf else np.inf, gradient, information)


@kernel(arithmetic="fused", inline=True, allocates=False)
def _change_variables(sums: Floats, jacobian: Floats, size: int, gradient: Floats, information: Floats) -> None:
    """With D the `jacobian` of the state by the parameters, write Dᵀ (Jᵀr) and Dᵀ (JᵀJ) D. `sums` is overwritten."""
    for j in range(size):
        for k in range(size + 1):
            total = 0.0
            for i in range(size):
                total += jacobian[i, j] * sums[i, k]
            if k < size:
                information[j, k] = total
            else:
                gradient[j] = total
    for j in range(size):
        for k in range(size):
            total = 0.0
            for i in range(size):
                total += information[j, i] * jacobian[i, k]
            sums[j, k] = total
        for k in range(size):
            information[j, k] = sums[j, k]


_minimise_cost = build_levenberg_marquardt(evaluate_parameters, solve_dense_step)


@kernel
def _fit_from(parameters: Floats, data: FitData, row: int) -> DenseFit:
    problem = data, row
    fit = evaluate_parameters(parameters, problem)
    return _minimise_cost(fit, problem, batch_fit.WEIGHTED_COST_TOLERANCE) if fit.cost < np.inf else fit


@kernel
def refine_general_fit(fit: DenseFit, data: FitData, row: int) -> DenseFit:
    """Iterate from the fit of the previous row to a local optimum. The first bearing invalidates the parameters."""
    if not fit.cost < np.inf or _is_polar(data, row) != _is_polar(data, row - 1):
        return make_invalid_dense_fit(data.size)
    return _fit_from(fit.parameters, data, row)


@kernel
def run_general_multistart(best: DenseFit, data: FitData, row: int) -> DenseFit:
    """Fit from several initial tracks, and return the result with the lowest cost, or `best` if it is lower."""
    data = borrow_views(data)
    first_row, previous_cost = data.bearings.first_row, np.inf
    count, last, baseline_m = batch_fit.measure_baseline(data.bearings, row + 1 - first_row)
    has_baseline = count > 1 and data.bearings.time_s[last] > 0
    for index in range(_count_entries(data, row)):
        count += get_entry(data.entries, index).tone == NO_TONE
    if count < data.size:
        return best
    direction_count = 1 if _is_polar(data, row) else START_DIRECTIONS
    for start in range(len(batch_fit.RESTART_RANGES) if has_baseline else len(START_RANGES) * direction_count):
        if has_baseline:
            parameters = np.full(data.size, 0.0)
            horizontal = batch_fit.join_bearings(data.bearings, last, baseline_m, batch_fit.RESTART_RANGES[start])
            parameters[0], parameters[1], parameters[2], parameters[Q] = horizontal
            parameters[Z : Z + 1].fill(START_SLOPE)
        else:
            parameters = _start_at_rest(data, row, START_RANGES[start // direction_count], start % direction_count)
        fit = _fit_from(parameters, data, row)
        if fit.cost < best.cost:
            best = fit
        if direction_count == 1 and batch_fit.has_search_converged(fit.cost, previous_cost, best.cost):
            break
        previous_cost = fit.cost
    return best


@kernel
def _start_at_rest(data: FitData, row: int, range_ratio: float, direction: int) -> Floats:
    """Return the parameters of a stationary target, on the first bearing or else in one of START_DIRECTIONS."""
    origin, extent_m = data.origin if _is_polar(data, row) else to_kinematics(data.samples[0], 6, 0.0), 0.0
    for sample in data.samples[: _count_entries(data, row)]:
        extent_m = max(extent_m, math.hypot(sample[X] - origin.x_m, sample[Y] - origin.y_m))
    angle_rad = math.tau * (direction + 0.3) / START_DIRECTIONS
    if _is_polar(data, row):
        angle_rad = math.atan2(data.bearings.axis_sin, data.bearings.axis_cos)
    state, range_m = np.zeros(data.size), range_ratio * (extent_m if extent_m > 0 else DEFAULT_EXTENT_M)
    state[X], state[Y] = origin.x_m + range_m * math.sin(angle_rad), origin.y_m + range_m * math.cos(angle_rad)
    state[Z : Z + 1].fill(origin.z_m + START_SLOPE * range_m)
    return to_parameters(state, data, row)


@kernel
def write_fitted_state(fit: DenseFit, data: FitData, row: int, mean: Floats, covariance: Floats) -> None:
    """Write the fitted state at `row` and its covariance (JᵀJ)⁻¹, or NaN if the state is unobservable."""
    (state, jacobian), size, time_s = _to_state(fit.parameters, data, row), data.size, data.time_s
    elapsed_s, solved = time_s[row] - time_s[get_reference_row(data, row)], np.empty((size, size))
    for axis in range(size // 2):
        position, velocity = AXES[axis]
        state[position] += elapsed_s * state[velocity]
        for k in range(size):
            jacobian[position, k] += elapsed_s * jacobian[velocity, k]
            solved[k, position], solved[k, velocity] = jacobian[position, k], jacobian[velocity, k]
    solve_in_place(fit.information.copy(), solved)
    for j in range(size):
        for k in range(j + 1):
            total = 0.0
            for i in range(size):
                total += jacobian[j, i] * solved[i, k]
            covariance[j, k] = covariance[k, j] = total
    for j in range(size):
        mean[j] = state[j] if covariance[X, X] > 0 else np.nan
