"""The prediction of a Gaussian under any `MotionModel`."""

from typing import Any, NamedTuple

import numpy as np

from tma.arrays import Floats
from tma.jit.decorator import kernel
from tma.tracking.filters.kalman import Gaussian, predict_constant_velocity
from tma.tracking.filters.linearisation import SIGMA_POINTS, Linearisation
from tma.tracking.filters.sigma_points import compute_sigma_moments, compute_sigma_offsets
from tma.tracking.models import compilation
from tma.tracking.models.compilation import CompiledModel, compile_model, evaluate_motion_model
from tma.tracking.models.motion import ConstantVelocity, MotionModel

INLINED = 0  # In place of a compiled model's address: kernels apply `ConstantVelocity` directly.


class Transition(NamedTuple):
    """A motion model for kernels. `model` is None if they have no `MeasurementTable`, and are compiled without one."""

    model: CompiledModel | None
    extra_state_sds: Floats
    intensity: float  # With the next field, the process noise of an inlined `ConstantVelocity`.
    is_held: bool


def is_inlined(motion: MotionModel) -> bool:
    return type(motion) is ConstantVelocity


def build_transition(motion: MotionModel, has_table: bool, is_held: bool = False) -> Transition:
    if type(motion) is ConstantVelocity:
        model = CompiledModel(INLINED, np.empty(0)) if has_table else None
        return Transition(model, np.empty(0), float(motion.process_noise_m2_s3), is_held)
    return Transition(compile_model(motion), np.array(motion.extra_state_sds, float), 0.0, False)


@kernel
def write_extra_variances(covariance: Floats, transition: Transition, linearisation: Linearisation | None) -> None:
    """Write the initial variances of the motion model's extra entries."""
    if linearisation is not None:
        for extra, sd in enumerate(transition.extra_state_sds):
            index = linearisation.layout.kinematic_size + extra
            covariance[index, index] = sd * sd


@kernel(arithmetic="fused", inline=True)
def predict_gaussian(
    belief: Gaussian,
    size: int,
    transition: Transition,
    model: CompiledModel | None,
    linearisation: Any,
    step_s: float,
) -> None:
    """Predict `belief` in place. `model` is that of `transition`, as an argument so that Numba can prune on it."""
    if model is None:
        predict_constant_velocity(belief, size, 2, step_s, transition.intensity, transition.is_held)
    elif model.address == INLINED:
        dimensions = linearisation.layout.kinematic_size // 2
        predict_constant_velocity(belief, size, dimensions, step_s, transition.intensity, transition.is_held)
    elif step_s != 0:
        predict_with_model(belief, model, linearisation, step_s)


@kernel
def predict_with_model(belief: Gaussian, model: CompiledModel, linearisation: Linearisation, step_s: float) -> Floats:
    """Predict `belief` in place, and return F P, the covariance of the new state with the previous one."""
    (mean, covariance), size, motion_size = belief, len(belief.mean), linearisation.layout.motion_size
    moments = np.zeros((size, 2 * size + 1))  # As `compute_sigma_moments` writes them.
    predicted = apply_motion_model(model, compilation.PREDICT_STATE, mean, motion_size, step_s)
    if linearisation.method == SIGMA_POINTS:
        offsets = compute_sigma_offsets(covariance, linearisation.rule.scale, (1.0, 0.0))
        deviations, state = np.empty(offsets.shape), np.empty(size)
        for point in range(len(offsets)):
            for j in range(size):
                state[j] = mean[j] + offsets[point, j]
            result = apply_motion_model(model, compilation.PREDICT_STATE, state, motion_size, step_s)
            for j in range(size):
                deviations[point, j] = result[j] - predicted[j]
        compute_sigma_moments(offsets, deviations, linearisation.rule, moments)
    else:
        jacobian = apply_motion_model(model, compilation.COMPUTE_JACOBIAN, mean, motion_size, step_s)
        for j in range(size):
            for k in range(size):
                moments[j, k] = _apply_jacobian_row(jacobian, motion_size, j, covariance[k])
            for k in range(size):
                moments[j, size + k] = _apply_jacobian_row(jacobian, motion_size, k, moments[j])
    noise = apply_motion_model(model, compilation.COMPUTE_PROCESS_NOISE, mean, motion_size, step_s)
    for j in range(size):
        mean[j] = predicted[j] + moments[j, -1]
        for k in range(j + 1):
            added = noise[j * motion_size + k] if j < motion_size else 0.0
            covariance[j, k] = covariance[k, j] = moments[j, size + k] + added
    return moments[:, :size]


@kernel
def apply_motion_model(
    model: CompiledModel, operation: float, state: Floats, motion_size: int, step_s: float
) -> Floats:
    """Return the result of `operation`, flattened. A predicted state keeps the entries after `motion_size`."""
    buffer = np.empty(max(motion_size * motion_size, len(state)))
    for j in range(len(state)):
        buffer[j] = state[j]
    evaluate_motion_model(model, operation, motion_size, step_s, buffer)
    return buffer


@kernel(inline=True)
def _apply_jacobian_row(jacobian: Floats, motion_size: int, index: int, vector: Floats) -> float:
    """Return entry `index` of F × `vector`. After `motion_size`, F is the identity."""
    if index >= motion_size:
        return vector[index]
    total = 0.0
    for k in range(motion_size):
        total += jacobian[index * motion_size + k] * vector[k]
    return total
