"""Measurement models: the value that a sensor would report for a target, without noise.

The built-in predictions use only operations that give the same bits on every CPU, because the simulator calls them.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from tma.arrays import wrap_angle
from tma.jit.decorator import kernel
from tma.simulation.portable import compute_bearing, sin_cos
from tma.tracking.arithmetic import square
from tma.tracking.observations import SOUND_SPEED_MPS
from tma.tracking.settings import Settings, declare_setting

RELATIVE_STEP = (
    1e-6  # Of a numerical derivative: relative to the range for a position, and to the speed for a velocity.
)


class Kinematics(NamedTuple):
    """A position and a velocity.

    Attributes:
        x_m, y_m, z_m: The position east, north and up. In a plane, `z_m` is 0.
        vx_mps, vy_mps, vz_mps: The velocity. In a plane, `vz_mps` is 0.
    """

    x_m: float = 0.0
    y_m: float = 0.0
    vx_mps: float = 0.0
    vy_mps: float = 0.0
    z_m: float = 0.0
    vz_mps: float = 0.0


@dataclass(frozen=True)
class MeasurementModel(Settings, ABC):
    """One scalar that a sensor measures. A subclass is a frozen dataclass whose fields are numbers.

    Only `predict_measurement` is required. The methods are compiled with Numba, so they may use `math`, NumPy, the
    fields of `self` and functions in the same file, but not other methods.

    Example:
        >>> @dataclass(frozen=True)
        ... class Depth(tracking.MeasurementModel):
        ...     def predict_measurement(self, target, sensor):
        ...         return sensor.z_m - target.z_m
        >>> Depth().predict_measurement(tracking.Kinematics(z_m=-80.0), tracking.Kinematics())
        80.0
    """

    @abstractmethod
    def predict_measurement(self, target: Kinematics, sensor: Kinematics) -> float:
        """Return the noise-free measurement of `target` by `sensor`, in SI units or radians."""

    def compute_jacobian(self, target: Kinematics, sensor: Kinematics) -> Kinematics:
        """Return the derivatives by each field of `target`, for a fixed `sensor`. By default, central differences."""
        model = type(self)
        return build_numerical_jacobian(model.predict_measurement, model.compute_residual)(self, target, sensor)

    def compute_residual(self, measured: float, predicted: float) -> float:
        """Return `measured` minus `predicted`. A model of an angle overrides this, to wrap the difference."""
        return measured - predicted


def build_numerical_jacobian(
    predict: Callable[[Any, Kinematics, Kinematics], float], compute_residual: Callable[[Any, float, float], float]
) -> Callable[[Any, Kinematics, Kinematics], Kinematics]:
    """Return a `compute_jacobian` that runs both in Python and under Numba."""

    def compute_jacobian(model: Any, target: Kinematics, sensor: Kinematics) -> Kinematics:
        x, y, vx, vy, z, vz = target
        step_m = RELATIVE_STEP * (abs(x - sensor.x_m) + abs(y - sensor.y_m) + abs(z - sensor.z_m))
        step_mps = RELATIVE_STEP * (1 + abs(vx) + abs(vy) + abs(vz))

        def differentiate_along(dx: float, dy: float, dvx: float, dvy: float, dz: float, dvz: float) -> float:
            after = predict(model, Kinematics(x + dx, y + dy, vx + dvx, vy + dvy, z + dz, vz + dvz), sensor)
            before = predict(model, Kinematics(x - dx, y - dy, vx - dvx, vy - dvy, z - dz, vz - dvz), sensor)
            return compute_residual(model, after, before) / (2 * (dx + dy + dvx + dvy + dz + dvz))

        return Kinematics(
            differentiate_along(step_m, 0.0, 0.0, 0.0, 0.0, 0.0),
            differentiate_along(0.0, step_m, 0.0, 0.0, 0.0, 0.0),
            differentiate_along(0.0, 0.0, step_mps, 0.0, 0.0, 0.0),
            differentiate_along(0.0, 0.0, 0.0, step_mps, 0.0, 0.0),
            differentiate_along(0.0, 0.0, 0.0, 0.0, step_m, 0.0),
            differentiate_along(0.0, 0.0, 0.0, 0.0, 0.0, step_mps),
        )

    return compute_jacobian


@dataclass(frozen=True)
class Bearing(MeasurementModel):
    """The horizontal direction from the sensor to the target, in radians clockwise from north."""

    def predict_measurement(self, target: Kinematics, sensor: Kinematics) -> float:
        return compute_bearing(target.x_m - sensor.x_m, target.y_m - sensor.y_m)

    def compute_jacobian(self, target: Kinematics, sensor: Kinematics) -> Kinematics:
        by_x, by_y = compute_bearing_jacobian(target.x_m - sensor.x_m, target.y_m - sensor.y_m)
        return Kinematics(by_x, by_y, 0.0, 0.0, 0.0, 0.0)

    def compute_residual(self, measured: float, predicted: float) -> float:
        return wrap_angle(measured - predicted)


@dataclass(frozen=True)
class ConicalBearing(MeasurementModel):
    """The bearing that a horizontal line array reports, if its axis lies along the sensor's velocity.

    The array measures the angle between its axis and the line of sight, and reports it as if it were horizontal, on
    the target's side. It equals `Bearing` for a target at the array's height.
    """

    def predict_measurement(self, target: Kinematics, sensor: Kinematics) -> float:
        east_m, north_m, up_m = _compute_offset(target, sensor)
        speed_mps = math.sqrt(sensor.vx_mps * sensor.vx_mps + sensor.vy_mps * sensor.vy_mps)
        if speed_mps == 0:
            return compute_bearing(east_m, north_m)
        sin, cos = sensor.vx_mps / speed_mps, sensor.vy_mps / speed_mps
        along_m, across_m = east_m * sin + north_m * cos, east_m * cos - north_m * sin
        radial_m = math.copysign(math.sqrt(across_m * across_m + up_m * up_m), across_m)
        return compute_bearing(along_m * sin + radial_m * cos, along_m * cos - radial_m * sin)

    def compute_residual(self, measured: float, predicted: float) -> float:
        return wrap_angle(measured - predicted)


@dataclass(frozen=True)
class Elevation(MeasurementModel):
    """The angle of the target above the sensor's horizontal plane, in radians."""

    def predict_measurement(self, target: Kinematics, sensor: Kinematics) -> float:
        east_m, north_m, up_m = _compute_offset(target, sensor)
        return compute_bearing(up_m, math.sqrt(east_m * east_m + north_m * north_m))

    def compute_jacobian(self, target: Kinematics, sensor: Kinematics) -> Kinematics:
        east_m, north_m, up_m = _compute_offset(target, sensor)
        horizontal_m = math.sqrt(east_m * east_m + north_m * north_m)
        inverse_square = 1 / (horizontal_m * horizontal_m + up_m * up_m)
        scale = -up_m * inverse_square / horizontal_m
        return Kinematics(scale * east_m, scale * north_m, 0.0, 0.0, horizontal_m * inverse_square, 0.0)


@dataclass(frozen=True)
class Range(MeasurementModel):
    """The straight-line distance from the sensor to the target, in metres."""

    def predict_measurement(self, target: Kinematics, sensor: Kinematics) -> float:
        return _compute_range(target, sensor)

    def compute_jacobian(self, target: Kinematics, sensor: Kinematics) -> Kinematics:
        (east_m, north_m, up_m), scale = _compute_offset(target, sensor), 1 / _compute_range(target, sensor)
        return Kinematics(scale * east_m, scale * north_m, 0.0, 0.0, scale * up_m, 0.0)


@dataclass(frozen=True)
class Doppler(MeasurementModel):
    """The ratio of received to emitted frequency, 1 − range rate / c.

    The measured value is the received frequency in Hz. Estimators treat each tone's emitted frequency as unknown.
    """

    sound_speed_mps: float = declare_setting(SOUND_SPEED_MPS, "The speed of propagation, c.", exclusive_minimum=0)

    def predict_measurement(self, target: Kinematics, sensor: Kinematics) -> float:
        return 1 - _compute_range_rate(target, sensor) / self.sound_speed_mps

    def compute_jacobian(self, target: Kinematics, sensor: Kinematics) -> Kinematics:
        east_m, north_m, up_m = _compute_offset(target, sensor)
        scale = -1 / (_compute_range(target, sensor) * self.sound_speed_mps)
        growth_per_s = -_compute_range_rate(target, sensor) * scale * self.sound_speed_mps  # Range rate / range.
        return Kinematics(
            scale * (target.vx_mps - sensor.vx_mps - growth_per_s * east_m),
            scale * (target.vy_mps - sensor.vy_mps - growth_per_s * north_m),
            scale * east_m,
            scale * north_m,
            scale * (target.vz_mps - sensor.vz_mps - growth_per_s * up_m),
            scale * up_m,
        )


def _compute_offset(target: Kinematics, sensor: Kinematics) -> tuple[float, float, float]:
    return target.x_m - sensor.x_m, target.y_m - sensor.y_m, target.z_m - sensor.z_m


def _compute_range(target: Kinematics, sensor: Kinematics) -> float:
    east_m, north_m, up_m = _compute_offset(target, sensor)
    return math.sqrt(east_m * east_m + north_m * north_m + up_m * up_m)


def _compute_range_rate(target: Kinematics, sensor: Kinematics) -> float:
    east_m, north_m, up_m = _compute_offset(target, sensor)
    horizontal = (target.vx_mps - sensor.vx_mps) * east_m + (target.vy_mps - sensor.vy_mps) * north_m
    return (horizontal + (target.vz_mps - sensor.vz_mps) * up_m) / _compute_range(target, sensor)


# Nearly every row has a bearing, so kernels inline these two functions and do not call `Bearing` through a pointer.


@kernel(arithmetic="fused", inline=True)
def compute_bearing_residual(bearing_rad: float, east_m: float, north_m: float) -> float:
    """Return the measured bearing minus that of a target at this offset from the sensor, in [−π, π]."""
    sin, cos = sin_cos(bearing_rad)
    cross, dot = sin * north_m - cos * east_m, sin * east_m + cos * north_m
    if not abs(cross) < 0.1 * dot:
        return math.atan2(cross, dot)
    # The arctangent's series is accurate to 1e-12 rad here, and has a much lower latency than atan2.
    tangent = cross / dot
    squared = tangent * tangent
    return tangent * (1 - squared * (1 / 3) + square(squared) * (1 / 5 - squared * (1 / 7) + square(squared) * (1 / 9)))


@kernel(arithmetic="fused", inline=True)
def compute_bearing_jacobian(east_m: float, north_m: float) -> tuple[float, float]:
    """Return the bearing's derivatives by the target's x and y."""
    inverse_square = 1 / (square(east_m) + square(north_m))
    return north_m * inverse_square, -east_m * inverse_square
