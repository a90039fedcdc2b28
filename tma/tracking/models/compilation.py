"""Compiling a model's methods to a function pointer, which any kernel can call without being compiled again.

Inside the compiled methods, `self` is a NumPy record with the model's fields. The built-in models are cached on disk.
A user's model is compiled once in each process.
"""

from collections.abc import Callable
from dataclasses import fields
from functools import cache, lru_cache
from numbers import Real
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np
from numba import carray
from numba.core.errors import NumbaError

from tma.arrays import Floats
from tma.jit.decorator import kernel, register_callee
from tma.jit.function_pointers import call_function_pointer, compile_function_pointer
from tma.tracking.models.measurement import Kinematics, MeasurementModel, build_numerical_jacobian
from tma.tracking.models.motion import VX, VY, VZ, MotionModel, X, Y, Z, build_numerical_transition
from tma.tracking.models.validation import build_model_refusal, validate_model

# The operations of a compiled motion model.
PREDICT_STATE, COMPUTE_JACOBIAN, COMPUTE_PROCESS_NOISE = 0.0, 1.0, 2.0


class CompiledModel(NamedTuple):
    address: int
    parameters: Floats  # The model's fields, in order.


class ModelEvaluation(NamedTuple):
    predicted: float
    residual: float
    jacobian: tuple[float, ...]  # By the fields of the target's `Kinematics`. Zeros unless it was requested.


@lru_cache(1024)
def compile_model(model: MeasurementModel | MotionModel) -> CompiledModel:
    """Check and compile `model`, or raise a `tma.Refusal` that names it."""
    values = {field.name: getattr(model, field.name) for field in fields(model)}
    for name, value in values.items():
        if not isinstance(value, Real):
            raise build_model_refusal(model, f"its field {name} is {value!r}", "Give it only numeric fields.")
    if not _is_built_in(type(model)):
        validate_model(model)
    try:
        return CompiledModel(_compile_class(type(model)), np.array([*values.values()], float))
    except (NumbaError, KeyError) as error:
        fix = "Use only `math`, NumPy, the fields of `self` and functions in the same file."
        raise build_model_refusal(model, f"Numba cannot compile it: {_summarise_error(error)}", fix) from error


@kernel(inline=True)
def evaluate_measurement_model(
    model: CompiledModel, target: Kinematics, sensor: Kinematics, measured: float, needs_jacobian: bool
) -> ModelEvaluation:
    inputs = target[:] + sensor[:] + (measured, 1.0 * needs_jacobian)
    outputs = call_function_pointer(model.address, model.parameters, inputs, (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0))
    return ModelEvaluation(outputs[0], outputs[1], outputs[2:])


@kernel(inline=True)
def evaluate_motion_model(model: CompiledModel, operation: float, size: int, step_s: float, buffer: Floats) -> None:
    """Apply `operation` to the state in `buffer[:size]`, and overwrite `buffer` with the result, in row order."""
    call_function_pointer(model.address, model.parameters, (operation, float(size), step_s), buffer)


@kernel(inline=True)
def to_kinematics(state: Floats, kinematic_size: int, ahead_s: float) -> Kinematics:
    """Return the first `kinematic_size` entries of `state`, extrapolated by `ahead_s` at constant velocity."""
    z_m, vz_mps = (state[Z], state[VZ]) if kinematic_size == 6 else (0.0, 0.0)
    x_m, y_m = state[X] + ahead_s * state[VX], state[Y] + ahead_s * state[VY]
    return Kinematics(x_m, y_m, state[VX], state[VY], z_m + ahead_s * vz_mps, vz_mps)


@kernel(arithmetic="fused", inline=True)
def extrapolate_jacobian(jacobian: tuple[float, ...], ahead_s: float) -> tuple[float, ...]:
    """Convert derivatives by the state `ahead_s` later, at constant velocity, to derivatives by the present state."""
    by_x, by_y, by_vx, by_vy, by_z, by_vz = jacobian
    return by_x, by_y, by_vx + ahead_s * by_x, by_vy + ahead_s * by_y, by_z, by_vz + ahead_s * by_z


def _is_built_in(model_class: type) -> bool:
    return model_class.__module__.startswith("tma.tracking.models.")


@cache
def _compile_class(model_class: Any) -> int:
    record = np.dtype([(field.name, float) for field in fields(model_class)] or [("unused", float)])
    build_function = (
        _build_measurement_function if issubclass(model_class, MeasurementModel) else _build_motion_function
    )
    function = build_function(model_class, record)
    function.__qualname__ = model_class.__name__
    return compile_function_pointer(function, __file__ if _is_built_in(model_class) else None)


def _build_measurement_function(model_class: type[MeasurementModel], record: np.dtype[Any]) -> Callable[..., None]:
    predict, subtract = map(_register_function, (model_class.predict_measurement, model_class.compute_residual))
    differentiate: Any = model_class.compute_jacobian
    if differentiate is MeasurementModel.compute_jacobian:
        differentiate = build_numerical_jacobian(predict, subtract)
    _register_function(differentiate)

    def evaluate_model(parameters: Any, inputs: Any, outputs: Any) -> None:
        model = carray(parameters, 1, record)[0]
        target = Kinematics(inputs[0], inputs[1], inputs[2], inputs[3], inputs[4], inputs[5])
        sensor = Kinematics(inputs[6], inputs[7], inputs[8], inputs[9], inputs[10], inputs[11])
        outputs[0] = predicted = float(predict(model, target, sensor))
        outputs[1] = subtract(model, inputs[12], predicted)
        if inputs[13]:
            outputs[2], outputs[3], outputs[4], outputs[5], outputs[6], outputs[7] = differentiate(
                model, target, sensor
            )

    return evaluate_model


def _build_motion_function(model_class: type[MotionModel], record: np.dtype[Any]) -> Callable[..., None]:
    predict, compute_noise = map(_register_function, (model_class.predict_state, model_class.compute_process_noise))
    differentiate: Any = model_class.compute_jacobian
    if differentiate is MotionModel.compute_jacobian:
        differentiate = build_numerical_transition(predict)
    _register_function(differentiate)

    def evaluate_model(parameters: Any, inputs: Any, buffer: Any) -> None:
        model = carray(parameters, 1, record)[0]
        operation, size, step_s = inputs[0], int(inputs[1]), inputs[2]
        state = carray(buffer, size).copy()
        if operation == PREDICT_STATE:
            predicted = predict(model, state, step_s)
            for j in range(size):
                buffer[j] = predicted[j]
        elif operation == COMPUTE_JACOBIAN:
            _write_matrix(differentiate(model, state, step_s), size, buffer)
        else:
            _write_matrix(compute_noise(model, state, step_s), size, buffer)

    return evaluate_model


@kernel
def _write_matrix(matrix: Floats, size: int, buffer: Any) -> None:
    for j in range(size):
        for k in range(size):
            buffer[j * size + k] = matrix[j, k]


@cache
def _register_function(function: Any) -> Any:
    """Make `function` callable from compiled code, with the plain functions of its own module that it calls."""
    pending, functions = [function], {function}
    while pending:
        caller = pending.pop()
        for callee in map(caller.__globals__.get, caller.__code__.co_names):
            if isinstance(callee, FunctionType) and callee.__module__ == caller.__module__ and callee not in functions:
                functions.add(callee)
                pending.append(callee)
    for each in functions:
        _register_once(each, "ieee")
    return function


_register_once = cache(register_callee)


def _summarise_error(error: NumbaError | KeyError) -> str:
    """Return the innermost cause in Numba's nested report, with the source line that it quotes."""
    if isinstance(error, KeyError):  # From the record that stands for `self`.
        return f"self.{error.args[0]} is not one of its fields"
    lines = [line.strip() for line in str(error).rpartition("Failed in nopython mode pipeline")[2].splitlines()[1:]]
    location = next((line for line in lines if line.startswith("File ")), "").rstrip(":")
    return " ".join(filter(None, [*lines[:1], location and f"({location})"])) or str(error)
