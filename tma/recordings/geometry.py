"""The sensors' manoeuvres, which determine whether range is observable."""

import math
from bisect import bisect

import numpy as np

from tma.arrays import Floats
from tma.tracking.observations import Observations

# A manoeuvre moves ownship from a constant-velocity track by at least this fraction of the track's extent.
MIN_MANOEUVRE_FRACTION = 0.005
# A manoeuvre has ended when a step changes ownship's velocity by less than this fraction of its speed.
STEADY_VELOCITY_FRACTION = 0.05


def compute_linear_fit_residuals_m(observations: Observations, row_count: int | None = None) -> tuple[Floats, Floats]:
    """Return the east and north residuals of a constant-velocity fit to the first `row_count` sensor positions."""
    time_s = observations.time_s[:row_count] - observations.time_s[:row_count].mean()
    sensors = observations.sensor_columns
    position_m = np.stack([sensors.x_m[:row_count], sensors.y_m[:row_count]])
    position_m -= position_m.mean(axis=1, keepdims=True)
    east_m, north_m = position_m - np.outer(position_m @ time_s / (time_s @ time_s or 1.0), time_s)
    return east_m, north_m


def compute_sensor_extent_m(observations: Observations, row_count: int | None = None) -> float:
    sensors = observations.sensor_columns
    return math.hypot(np.ptp(sensors.x_m[:row_count]), np.ptp(sensors.y_m[:row_count]))


def has_manoeuvred(observations: Observations, row_count: int | None = None) -> bool:
    """Return whether the first `row_count` sensor positions deviate from a constant-velocity track.

    Those of several observers always do. The threshold also depends on the extent of the full track, so that jitter in
    the first few rows is ignored.
    """
    threshold_m = (
        MIN_MANOEUVRE_FRACTION
        * (compute_sensor_extent_m(observations, row_count) + compute_sensor_extent_m(observations))
        / 2
    )
    return bool(np.hypot(*compute_linear_fit_residuals_m(observations, row_count)).max() > threshold_m > 0)


def find_first_manoeuvre_row(observations: Observations) -> int:
    """Return the first row at which a manoeuvre is detected, or the number of rows if none is."""
    return bisect(
        range(1, len(observations.time_s) + 1), False, key=lambda row_count: has_manoeuvred(observations, row_count)
    )


def assign_zig_index(observations: Observations) -> Observations:
    """Set `zig_index` to the end of ownship's first manoeuvre, leaving at least one row to estimate."""
    start = find_first_manoeuvre_row(observations)
    velocity = (observations.own_vx_mps + 1j * observations.own_vy_mps)[start:]
    is_steady = np.abs(np.diff(velocity)) <= STEADY_VELOCITY_FRACTION * np.abs(velocity[1:])
    zig = start + int(is_steady.argmax()) if is_steady.any() else start
    return observations._replace(zig_index=np.array([max(0, min(zig, len(observations.time_s) - 2))]))
