"""The return type of a user-defined scenario function."""

from collections.abc import Mapping
from typing import NamedTuple

from numpy.typing import ArrayLike


class SensorLog(NamedTuple):
    """One sensor's data at each of the engagement's times. A missing measurement is NaN.

    Measurements are required with `measured_by: function`, and positions with `platform: function`.

    Attributes:
        bearing_rad: The measured bearing, clockwise from north.
        frequency_hz: The received frequency.
        x_m, y_m, z_m: The sensor's position east, north and up.
        vx_mps, vy_mps, vz_mps: The sensor's velocity.
        measurements: The values of "range" (in metres), "elevation" (in radians), and the names under the sensor's
            `measurements`.
    """

    bearing_rad: ArrayLike | None = None
    frequency_hz: ArrayLike | None = None
    x_m: ArrayLike | None = None
    y_m: ArrayLike | None = None
    vx_mps: ArrayLike | None = None
    vy_mps: ArrayLike | None = None
    z_m: ArrayLike | None = None
    vz_mps: ArrayLike | None = None
    measurements: Mapping[str, ArrayLike] | None = None


class Engagement(NamedTuple):
    """One scenario, as a user's scenario function returns it. Each array has one value per time.

    Omitted velocities are computed from the positions by finite differences.

    Attributes:
        time_s: Increasing times.
        own_x_m, own_y_m, target_x_m, target_y_m: The true positions east and north.
        score_from_s: The time at which scoring starts.
        own_vx_mps, own_vy_mps, target_vx_mps, target_vy_mps: The true velocities.
        bearing_rad: The function's own measured bearings, if the problem has no `sensors`.
        sensors: The log of each sensor by its name, if the problem has `sensors`.
        own_z_m, target_z_m, own_vz_mps, target_vz_mps: Heights and upward velocities. They need a three-dimensional
            problem, and heights are 0 if omitted.
    """

    time_s: ArrayLike
    own_x_m: ArrayLike
    own_y_m: ArrayLike
    target_x_m: ArrayLike
    target_y_m: ArrayLike
    score_from_s: float
    own_vx_mps: ArrayLike | None = None
    own_vy_mps: ArrayLike | None = None
    target_vx_mps: ArrayLike | None = None
    target_vy_mps: ArrayLike | None = None
    bearing_rad: ArrayLike | None = None
    sensors: Mapping[str, SensorLog] | None = None
    own_z_m: ArrayLike | None = None
    target_z_m: ArrayLike | None = None
    own_vz_mps: ArrayLike | None = None
    target_vz_mps: ArrayLike | None = None
