"""A scenario's bearings in the frame of the batch fit.

The frame has its origin where the first bearing was taken. Its "along" axis is that bearing, and "across" is to the
right of it.
"""

import math
from typing import NamedTuple

import numpy as np

from tma.arrays import Floats
from tma.jit.decorator import kernel
from tma.simulation.portable import sin_cos
from tma.tracking.observations import Observations, Sensors
from tma.tracking.reports import get_report


class FitMeasurements(NamedTuple):
    """The measurements of one scenario. `sin` and `cos` are of each bearing, relative to the first.

    With one sensor on ownship, rows without a bearing are omitted, and residuals are in radians with standard deviation
    `unit_sigma`. With `sensors`, no row is omitted, so measurement k is row `first_row` + k, and each residual is
    divided by its own standard deviation.
    """

    origin_row: int  # The row of the first bearing.
    origin_x_m: float
    origin_y_m: float
    axis_sin: float
    axis_cos: float
    unit_sigma: float
    time_s: Floats
    sensor_across_m: Floats
    sensor_along_m: Floats
    sin: Floats
    cos: Floats
    first_row: int
    sigma_rad: Floats | None  # That of every row of the observations, or None without `sensors`.


@kernel(inline=True)
def _get_sigmas(sensors: Sensors | None) -> Floats | None:
    if sensors is None:
        return None
    return sensors.sigma_rad


@kernel
def build_fit_measurements(observations: Observations, scenario: int, end_row: int) -> FitMeasurements:
    """Return the measurements in a scenario's rows before `end_row`."""
    first_row = origin_row = observations.starts[scenario]
    while origin_row < end_row - 1 and math.isnan(observations.bearing_rad[origin_row]):
        origin_row += 1
    origin = get_report(observations, scenario, origin_row)
    axis_sin, axis_cos = math.sin(origin.bearing_rad), math.cos(origin.bearing_rad)
    buffer, count = np.empty((5, end_row - first_row)), 0
    time_s, across_m, along_m, sin, cos = buffer[0], buffer[1], buffer[2], buffer[3], buffer[4]
    for row in range(first_row, end_row):
        if is_fit_row(observations, row):
            report = get_report(observations, scenario, row)
            east_m, north_m = report.x_m - origin.x_m, report.y_m - origin.y_m
            across_m[count] = east_m * axis_cos - north_m * axis_sin
            along_m[count] = east_m * axis_sin + north_m * axis_cos
            time_s[count] = observations.time_s[row] - observations.time_s[origin_row]
            sin[count] = report.bearing_rad - origin.bearing_rad
            count += 1
    for k in range(count):  # A separate loop, so that it vectorises.
        sin[k], cos[k] = sin_cos(sin[k])
    unit_sigma = observations.sigma_rad[scenario] if observations.sensors is None else 1.0
    frame = origin_row, origin.x_m, origin.y_m, axis_sin, axis_cos
    return FitMeasurements(
        *frame, unit_sigma, time_s, across_m, along_m, sin, cos, first_row, _get_sigmas(observations.sensors)
    )


@kernel(arithmetic="fused", inline=True)
def is_fit_row(observations: Observations, row: int) -> bool:
    return observations.sensors is not None or not math.isnan(observations.bearing_rad[row])


@kernel
def count_fit_rows(observations: Observations, scenario: int, end_row: int) -> int:
    count = 0
    for row in range(observations.starts[scenario], end_row):
        count += is_fit_row(observations, row)
    return count


@kernel
def count_bearings(measurements: FitMeasurements, row_count: int) -> int:
    """Return the number of bearings in the first `row_count` measurements."""
    if measurements.sigma_rad is None:
        return row_count
    count = 0
    for k in range(row_count):
        count += not math.isnan(measurements.sin[k])
    return count
