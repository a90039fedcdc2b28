"""Corrections for the earth's curvature and for the signal's delay, which the estimators' flat geometry lacks.

Given an estimate of the target's track, each measurement is replaced by one that is equivalent to first order in the
plane, with no delay. Fitting and correcting in turn converges to the exact fit.
"""

import numpy as np

from tma.arrays import Points, wrap_angle
from tma.recordings.projection import MapProjection
from tma.tracking import Observations, Range, TrackFit

# A bearing's error in the plane is about the area between the sensors and the target, over the earth's radius squared.
# This product of their extent and the range keeps that under 0.01°.
MAX_PLANAR_AREA_M2 = 1.2e10
MAX_PLANAR_EXTENT_M = 300e3  # Over a larger extent, even the first fit needs a correction.
MAX_RANGE_M = 1.95e7  # Just short of the antipode, where the projection is singular.


def correct_delay(observations: Observations, fit: TrackFit, speed_mps: float) -> Observations:
    """Move each sensor by as much as the target moved while its signal was on the way."""
    sensor_m, time_s = _get_sensor_positions_m(observations), observations.time_s
    (position_m, velocity_mps), shift_m = fit.estimate_states(), np.zeros(len(time_s), complex)
    for _ in range(4):
        delay_s = np.abs(position_m - shift_m - sensor_m) / speed_mps
        shift_m = delay_s * np.interp(time_s - delay_s / 2, time_s, velocity_mps)
    return observations.with_sensors(x_m=(sensor_m + shift_m).imag, y_m=(sensor_m + shift_m).real)


def correct_curvature(observations: Observations, plane: MapProjection, target_m: Points) -> Observations:
    """Move and turn each bearing line, so that it has the residual and the gradient of the geodesic's at `target_m`."""
    sensor_m = _get_sensor_positions_m(observations)
    target_m = target_m * np.minimum(1, MAX_RANGE_M / np.abs(target_m))
    bearing_rad, range_m = plane.compute_geodesics(sensor_m, target_m)
    step_m = 1e-4 * range_m
    by_north, by_east = (
        wrap_angle(plane.compute_geodesics(sensor_m, target_m + axis * step_m)[0] - bearing_rad) / step_m
        for axis in (1, 1j)
    )
    offset_m = -1j / (by_north - 1j * by_east)  # In the plane, a bearing's gradient is i / conj(offset).
    series = tuple(
        each._replace(value=each.value * np.abs(offset_m) / range_m) if isinstance(each.model, Range) else each
        for each in observations.measurements
    )
    corrected_rad = observations.bearing_rad - bearing_rad + np.angle(offset_m)
    corrected = observations._replace(bearing_rad=corrected_rad, measurements=series)
    return corrected.with_sensors(x_m=(target_m - offset_m).imag, y_m=(target_m - offset_m).real)


def intersect_great_circles(observations: Observations, plane: MapProjection) -> complex:
    """Return the position that is nearest to all the bearings' great circles, on a spherical earth."""
    sensor_m = _get_sensor_positions_m(observations)[rows := np.isfinite(observations.bearing_rad)]
    longitude_rad, latitude_rad, north_offset_rad = np.radians(plane.unproject(sensor_m.imag, sensor_m.real))
    equatorial, azimuth_rad = np.exp(1j * longitude_rad), observations.bearing_rad[rows] - north_offset_rad
    up = np.array([*(np.cos(latitude_rad) * [equatorial.real, equatorial.imag]), np.sin(latitude_rad)])
    east = np.array([-equatorial.imag, equatorial.real, 0 * latitude_rad])
    direction = np.sin(azimuth_rad) * east + np.cos(azimuth_rad) * np.cross(up, east, axis=0)
    normals, weights = np.cross(up, direction, axis=0), np.ones(len(sensor_m))
    for _ in range(5):  # These weights minimise the sum of the distances, which outliers affect less.
        point = np.linalg.eigh(weights * normals @ normals.T)[1][:, 0]
        weights = 1 / (np.abs(point @ normals) + 1e-3)
    x, y, z = point * np.sign(np.median(point @ direction))
    east_m, north_m, _ = plane.project(np.degrees([np.arctan2(y, x)]), np.degrees([np.arctan2(z, np.hypot(x, y))]))
    return complex(north_m[0], east_m[0])


def _get_sensor_positions_m(observations: Observations) -> Points:
    sensors = observations.sensor_columns
    return np.asarray(sensors.y_m + 1j * sensors.x_m, complex)
