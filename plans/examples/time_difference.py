"""A measurement model of your own: the time difference of arrival at two receivers."""

import math
from dataclasses import dataclass

from tma.tracking import Kinematics, MeasurementModel


@dataclass(frozen=True)
class TimeDifference(MeasurementModel):
    """The arrival time at a second receiver minus that at the sensor, in seconds.

    The second receiver moves with the sensor, at the offset (`east_m`, `north_m`, `up_m`). There is no
    `compute_jacobian`, so the derivatives are central differences.
    """

    east_m: float
    north_m: float
    up_m: float = 0.0
    wave_speed_mps: float = 1500.0

    def predict_measurement(self, target: Kinematics, sensor: Kinematics) -> float:
        x_m, y_m, z_m = target.x_m - sensor.x_m, target.y_m - sensor.y_m, target.z_m - sensor.z_m
        second_range_m = compute_length(x_m - self.east_m, y_m - self.north_m, z_m - self.up_m)
        return (second_range_m - compute_length(x_m, y_m, z_m)) / self.wave_speed_mps


def compute_length(x_m: float, y_m: float, z_m: float) -> float:
    # Unlike `math.hypot`, a square root gives the same bits on every CPU, so the plan's pin is portable.
    return math.sqrt(x_m * x_m + y_m * y_m + z_m * z_m)
