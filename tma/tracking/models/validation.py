"""Checks of a user's model at one sample state, before it is compiled. Compiled code cannot report errors."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tma.arrays import Floats
from tma.errors import Refusal, build_refusal
from tma.tracking.models.measurement import Kinematics, MeasurementModel
from tma.tracking.models.motion import MotionModel

# Arbitrary values with no symmetry, so that a wrong sign or a swapped axis shows.
SAMPLE_TARGET = Kinematics(2345.0, 1567.0, 3.1, -4.7, 213.0, 0.9)
SAMPLE_SENSOR = Kinematics(-130.0, 270.0, -1.3, 2.2, 17.0, -0.4)
SAMPLE_STEP_S = 1.7
JACOBIAN_TOLERANCE = 1e-3  # Relative to each derivative.


def build_model_refusal(model: object, reason: str, fix: str = "") -> Refusal:
    return build_refusal("bad-model", f"the model {type(model).__name__} cannot be used: {reason}", fix)


def validate_model(model: MeasurementModel | MotionModel) -> None:
    """Raise a `tma.Refusal` if a method fails, returns the wrong shape, or gives a Jacobian that is not the model's."""
    if isinstance(model, MeasurementModel):
        arguments: tuple[Any, ...] = SAMPLE_TARGET, SAMPLE_SENSOR
        predicted = _call_method(model, model.predict_measurement, arguments, ())
        _call_method(model, model.compute_residual, (float(predicted),) * 2, ())
        actual = _call_method(model, model.compute_jacobian, arguments, (len(SAMPLE_TARGET),))
        expected = np.array(MeasurementModel.compute_jacobian(model, *arguments))
    else:
        if model.dimensions not in (2, 3):
            raise build_model_refusal(model, f"its dimensions are {model.dimensions!r}; expected 2 or 3")
        state = np.append(SAMPLE_TARGET[: 2 * model.dimensions], model.extra_state_sds)
        size = len(state)
        _call_method(model, model.predict_state, (state.copy(), SAMPLE_STEP_S), (size,))
        noise = _call_method(model, model.compute_process_noise, (state.copy(), SAMPLE_STEP_S), (size, size))
        if not (np.allclose(noise, noise.T) and np.linalg.eigvalsh(noise)[0] >= -1e-9 * np.abs(noise).max()):
            raise build_model_refusal(model, "compute_process_noise is not symmetric and positive semi-definite")
        actual = _call_method(model, model.compute_jacobian, (state.copy(), SAMPLE_STEP_S), (size, size))
        expected = MotionModel.compute_jacobian(model, state, SAMPLE_STEP_S)
    tolerance = JACOBIAN_TOLERANCE * (np.abs(expected) + JACOBIAN_TOLERANCE * np.abs(expected).max())
    for index in np.argwhere(np.abs(actual - expected) > tolerance)[:1].tolist():
        reason = (
            f"compute_jacobian gives {actual[*index]:.6g} at {index}, and central differences {expected[*index]:.6g}"
        )
        raise build_model_refusal(model, reason, "Correct compute_jacobian, or delete it to use central differences.")


def _call_method(
    model: object, method: Callable[..., Any], arguments: tuple[Any, ...], shape: tuple[int, ...]
) -> Floats:
    try:
        result = method(*arguments)
    except Exception as error:
        raise build_model_refusal(model, f"{method.__name__} raised {type(error).__name__}: {error}") from error
    values = np.asarray(result)
    if values.dtype.kind not in "fi" or values.shape != shape:
        expected = f"numbers of shape {shape}" if shape else "one number"
        raise build_model_refusal(model, f"{method.__name__} returned {result!r}; expected {expected}")
    return values
