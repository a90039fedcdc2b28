"""Evaluating a measurement model on whole columns, for the simulator and the smoother of continuous motion."""

import numpy as np

from tma.arrays import Floats
from tma.jit.decorator import kernel
from tma.tracking.models.compilation import CompiledModel, compile_model, evaluate_measurement_model, to_kinematics
from tma.tracking.models.measurement import MeasurementModel


def predict_measurements(model: MeasurementModel, targets: Floats, sensors: Floats) -> Floats:
    """Return the noise-free value at each row. `targets` and `sensors` are [rows, 4 or 6], ordered as `Kinematics`."""
    return _evaluate_rows(compile_model(model), *_make_contiguous(targets, sensors), np.zeros(len(targets)), False)[0]


def linearise_measurements(
    model: MeasurementModel, targets: Floats, sensors: Floats, values: Floats
) -> tuple[Floats, Floats]:
    """Return the residual of each of `values`, and the prediction's derivatives by `targets`, with the same shape."""
    table = _evaluate_rows(compile_model(model), *_make_contiguous(targets, sensors), values, True)
    return table[1], table[2 : 2 + targets.shape[1]].T


def _make_contiguous(targets: Floats, sensors: Floats) -> tuple[Floats, Floats]:
    return np.ascontiguousarray(targets), np.ascontiguousarray(sensors)


@kernel
def _evaluate_rows(
    model: CompiledModel, targets: Floats, sensors: Floats, values: Floats, needs_jacobian: bool
) -> Floats:
    """Return the predictions and, if `needs_jacobian`, the residuals and six derivatives, as the rows of a table."""
    table = np.empty((8 if needs_jacobian else 1, len(targets)))
    for row in range(len(targets)):
        target = to_kinematics(targets[row], targets.shape[1], 0.0)
        sensor = to_kinematics(sensors[row], sensors.shape[1], 0.0)
        table[0, row], residual, jacobian = evaluate_measurement_model(
            model, target, sensor, values[row], needs_jacobian
        )
        if needs_jacobian:
            table[1, row] = residual
            for axis in range(6):
                table[2 + axis, row] = jacobian[axis]
    return table
