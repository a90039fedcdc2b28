"""Averaging of dense measurements into bins, and differentiation of the positions that result."""

import math

import numpy as np

from tma.arrays import Floats, Ints, wrap_angle
from tma.tracking.observations import Observations, Sensors
from tma.tracking.preprocessing.noise import estimate_white_noise
from tma.units import DEGREE

# If the bearing changes by more than this within a bin, the mean bearing differs from the bearing at the mean time.
MAX_BEARING_CHANGE_RAD = 4 * DEGREE
MIN_BINS_PER_SENSOR = 10


def average_bins(values: Floats | Ints, bin_indices: Ints) -> Floats:
    """Return the mean of the `values` in each bin. It is exact where they are equal, as for a stationary sensor."""
    counts = np.bincount(bin_indices)
    reference = np.empty(len(counts))
    reference[bin_indices[::-1]] = values[::-1]
    return reference + np.bincount(bin_indices, values - reference[bin_indices]) / counts


def average_angles(angle_rad: Floats, bin_indices: Ints) -> Floats:
    """Return the circular mean of the angles in each bin."""
    direction = np.exp(1j * angle_rad)
    return np.arctan2(np.bincount(bin_indices, direction.imag), np.bincount(bin_indices, direction.real))


def average_observations(observations: Observations, max_rows: int) -> Observations:
    """Average one scenario into about `max_rows` rows at most, with times relative to its first row.

    Each sensor must have one `sigma_rad` and one tone, and its last measurement is always a separate row. The
    velocities are recomputed from the mean positions, and `frequency_sigma_hz` is estimated.
    """
    observations = observations._replace(time_s=observations.time_s - observations.time_s[0]).with_sensors()
    numbers = observations.sensor_columns.number
    sensor_rows = [np.flatnonzero(numbers == number) for number in np.unique(numbers)]
    max_bins = max(MIN_BINS_PER_SENSOR, max_rows // len(sensor_rows))
    parts = [_average_sensor(observations.select_rows(rows), max_bins) for rows in sensor_rows]
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    order = np.argsort(columns[0], kind="stable")
    time_s, own_x_m, own_y_m, bearing_rad, *sensor_columns = (column[order] for column in columns)
    return build_scenario(time_s, own_x_m, own_y_m, bearing_rad, Sensors._make(sensor_columns))


def build_scenario(
    time_s: Floats, own_x_m: Floats, own_y_m: Floats, bearing_rad: Floats, sensors: Sensors
) -> Observations:
    """Return one scenario that requests the whole track, with ownship's velocity computed from its positions."""
    scenario = np.array([0, len(time_s)]), np.array([-1]), np.sqrt(np.mean(sensors.sigma_rad**2, keepdims=True))
    velocity = _differentiate_backward(time_s, own_x_m), _differentiate_backward(time_s, own_y_m)
    return Observations(*scenario, time_s, own_x_m, own_y_m, *velocity, bearing_rad, sensors)


def _average_sensor(observations: Observations, max_bins: int) -> tuple[Floats | Ints, ...]:
    """Return the mean time, ownship position and bearing of one sensor's bins, and then the columns of `Sensors`."""
    sensors = observations.sensor_columns
    first_rows = _find_bin_starts(observations.time_s, observations.bearing_rad, sensors.sigma_rad[0], max_bins)
    counts = np.diff(first_rows, append=len(observations.time_s))
    bin_indices = np.repeat(np.arange(len(counts)), counts)
    own_columns = observations.time_s, observations.own_x_m, observations.own_y_m
    time_s, own_x_m, own_y_m, x_m, y_m, frequency_hz = (
        average_bins(column, bin_indices) for column in (*own_columns, sensors.x_m, sensors.y_m, sensors.frequency_hz)
    )
    averaged = Sensors._make(column[first_rows] for column in sensors)._replace(
        x_m=x_m,
        y_m=y_m,
        vx_mps=differentiate_central(time_s, x_m),
        vy_mps=differentiate_central(time_s, y_m),
        sigma_rad=sensors.sigma_rad[0] / np.sqrt(counts),
        frequency_hz=frequency_hz,
        frequency_sigma_hz=_estimate_frequency_noise_hz(observations.time_s, sensors.frequency_hz) / np.sqrt(counts),
    )
    return time_s, own_x_m, own_y_m, average_angles(observations.bearing_rad, bin_indices), *averaged


def _estimate_frequency_noise_hz(time_s: Floats, frequency_hz: Floats) -> float:
    rows = np.flatnonzero(frequency_hz > 0)
    if len(rows) < 3:
        return math.nan
    return estimate_white_noise(time_s[rows], np.log(frequency_hz[rows])) * frequency_hz[rows].mean()


def _find_bin_starts(time_s: Floats, bearing_rad: Floats, sigma_rad: float, max_bins: int) -> Ints:
    """Return the first index of each bin. Bins are split at time gaps, and halved where the bearing rate is high."""
    count = len(time_s)
    if count <= max_bins:
        return np.arange(count)
    bin_size = math.ceil(count / max_bins)
    median_duration_s = np.median(time_s[bin_size:] - time_s[:-bin_size])
    after_gaps = np.flatnonzero(np.diff(time_s) > 2 * median_duration_s) + 1
    starts = [np.arange(0, count, bin_size), after_gaps[:max_bins], np.array([count - 1])]
    while bin_size > 1:
        first_rows = np.arange(0, count - bin_size, bin_size)
        change_rad = np.abs(wrap_angle(bearing_rad[first_rows + bin_size] - bearing_rad[first_rows]))
        bin_size //= 2
        starts.append(first_rows[change_rad > MAX_BEARING_CHANGE_RAD + 6 * sigma_rad][:max_bins] + bin_size)
    return np.unique(np.concatenate(starts))


def _differentiate_backward(time_s: Floats, values: Floats) -> Floats:
    """Differentiate by backward differences, except at the first time, where the difference is forward."""
    times_s, first_rows, inverse = np.unique(time_s, return_index=True, return_inverse=True)
    if len(times_s) < 2:
        return np.zeros(len(time_s))
    return (np.diff(values[first_rows]) / np.diff(times_s))[np.maximum(inverse - 1, 0)]


def differentiate_central(time_s: Floats, values: Floats) -> Floats:
    """Differentiate by central differences. Backward differences would lag, and bias the predicted Doppler shift."""
    times_s, first_rows, inverse = np.unique(time_s, return_index=True, return_inverse=True)
    return np.gradient(values[first_rows], times_s)[inverse] if len(times_s) > 1 else np.zeros_like(values)
