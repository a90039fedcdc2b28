"""The Kalman update with several measurements of any models, linearised at one state.

Row i of the `system` holds measurement i's covariance with the state, its covariance with each measurement, and last
its residual. Gaussian elimination of that system reduces the joint update to scalar ones.
"""

import math

import numpy as np

from tma.arrays import Floats
from tma.jit.borrowed_views import borrow_views
from tma.jit.decorator import kernel
from tma.tracking.filters.kalman import Gaussian, Likelihood, StateLayout, apply_kalman_update, multiply_likelihoods
from tma.tracking.filters.linearisation import SCRATCH_MEASUREMENTS, SIGMA_POINTS, Linearisation
from tma.tracking.filters.sigma_points import compute_sigma_moments, compute_sigma_offsets
from tma.tracking.models.compilation import evaluate_measurement_model, to_kinematics
from tma.tracking.models.measurement import compute_bearing_jacobian, compute_bearing_residual
from tma.tracking.models.motion import X, Y
from tma.tracking.reports import MIN_SIGMA_RAD, NO_TONE, Report, get_entry, get_sensor


@kernel(inline=True)
def update_jointly(
    belief: Gaussian, linearisation: Linearisation, report: Report, entries: Floats, noise_inflation: float
) -> Likelihood:
    """Update `belief` with `entries` and with the report's bearing, if it has one, which is the last measurement."""
    size, count = len(belief.mean), len(entries) + (not math.isnan(report.bearing_rad))
    buffer = linearisation.scratch if count <= SCRATCH_MEASUREMENTS else np.empty((2 * count, size + count + 1))
    return _update_in_buffer(belief, linearisation, report, entries, noise_inflation, buffer[: 2 * count])


@kernel(arithmetic="fused", inline=True)
def _update_in_buffer(
    belief: Gaussian,
    linearisation: Linearisation,
    report: Report,
    entries: Floats,
    noise_inflation: float,
    buffer: Floats,
) -> Likelihood:
    buffer, size, count = borrow_views(buffer), len(belief.mean), len(buffer) // 2
    buffer.fill(0.0)
    system, jacobians = buffer[:count], buffer[count:]
    residuals = jacobians[:, -1]
    for i in range(count):
        measured = get_entry(entries, i).value if i < len(entries) else report.bearing_rad
        residuals[i] = _evaluate_measurement(
            belief.mean, linearisation.layout, report, entries, i, measured, jacobians[i]
        )[1]
    if linearisation.method == SIGMA_POINTS:
        _write_sigma_moments(belief, linearisation, report, entries, system)
    else:
        _write_jacobian_moments(belief.covariance, jacobians, system)
    for i in range(count):
        sigma = get_entry(entries, i).sigma if i < len(entries) else max(report.sigma_rad, MIN_SIGMA_RAD)
        system[i, size + i] += noise_inflation * sigma * sigma
        system[i, -1] = residuals[i] - system[i, -1]
    likelihood = Likelihood(0.0, 1.0)
    for i in range(count):
        row, variance = system[i], system[i, size + i]
        likelihood = multiply_likelihoods(likelihood, apply_kalman_update(belief, size, row, row[-1], variance))
        for later in range(i + 1, count):
            factor = row[size + later] / variance
            for k in range(len(row)):
                system[later, k] -= factor * row[k]
    return likelihood


@kernel(arithmetic="fused", inline=True)
def _evaluate_measurement(
    state: Floats, layout: StateLayout, report: Report, entries: Floats, index: int, measured: float, jacobian: Floats
) -> tuple[float, float]:
    """Return the prediction at `state` and the residual of `measured`. Write the Jacobian, unless it is empty."""
    if index == len(entries):
        east_m, north_m, error_rad = state[X] - report.x_m, state[Y] - report.y_m, 0.0
        for j in range(layout.motion_size, layout.tone_offset):
            error_rad += state[j]
        if len(jacobian):
            jacobian[X], jacobian[Y] = compute_bearing_jacobian(east_m, north_m)
            jacobian[layout.motion_size : layout.tone_offset].fill(1)
        residual_rad = compute_bearing_residual(measured - error_rad, east_m, north_m)
        return measured - residual_rad, residual_rad
    entry, target = get_entry(entries, index), to_kinematics(state, layout.kinematic_size, 0.0)
    evaluation = evaluate_measurement_model(entry.model, target, get_sensor(report), measured, len(jacobian) > 0)
    scale = 1.0 if entry.tone == NO_TONE else state[layout.tone_offset + entry.tone]
    for j in range(min(len(jacobian), layout.kinematic_size)):
        jacobian[j] = scale * evaluation.jacobian[j]
    if entry.tone == NO_TONE:
        return evaluation.predicted, evaluation.residual
    if len(jacobian):
        jacobian[layout.tone_offset + entry.tone] = evaluation.predicted
    return scale * evaluation.predicted, measured - scale * evaluation.predicted


@kernel(arithmetic="fused", inline=True)
def _write_jacobian_moments(covariance: Floats, jacobians: Floats, system: Floats) -> None:
    size = len(covariance)
    for i in range(len(system)):
        for j in range(size):
            total = 0.0
            for k in range(size):
                total += covariance[j, k] * jacobians[i, k]
            system[i, j] = total
            for other in range(len(system)):
                system[i, size + other] += total * jacobians[other, j]


@kernel
def _write_sigma_moments(
    belief: Gaussian, linearisation: Linearisation, report: Report, entries: Floats, system: Floats
) -> None:
    east_m, north_m = belief.mean[X] - report.x_m, belief.mean[Y] - report.y_m
    range_m, rule = math.hypot(east_m, north_m), linearisation.rule
    axis = (east_m / range_m, north_m / range_m) if rule.uses_line_of_sight else (1.0, 0.0)
    offsets, state = compute_sigma_offsets(belief.covariance, rule.scale, axis), belief.mean.copy()
    deviations = np.empty((len(offsets), len(system)))
    for i in range(len(system)):
        centre = 0.0
        for point in range(-1, len(offsets)):  # The mean comes first.
            for j in range(len(state)):
                state[j] = belief.mean[j] + (offsets[point, j] if point >= 0 else 0.0)
            predicted, residual = _evaluate_measurement(
                state, linearisation.layout, report, entries, i, centre, state[:0]
            )
            if point < 0:
                centre = predicted
            else:
                deviations[point, i] = -residual  # The model's own residual wraps an angle.
    compute_sigma_moments(offsets, deviations, rule, system)
