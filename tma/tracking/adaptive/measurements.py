"""The horizontal measurements of one scenario, and their screening into channels that have no outliers."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tma.arrays import Floats, Ints, Points
from tma.tracking.adaptive.assumptions import Assumptions
from tma.tracking.models.measurement import Elevation, Range
from tma.tracking.observations import Observations
from tma.tracking.preprocessing.noise import DEFAULT_NOISE_RAD, MIN_NOISE_RAD, estimate_white_noise
from tma.tracking.preprocessing.outliers import detect_frequent_outliers, detect_outliers, detect_steps
from tma.units import DEGREE

# The minimum noise level for outlier detection, since quantisation and sparse sampling also cause small jumps.
MIN_SCREENING_NOISE_RAD = 0.3 * DEGREE
MIN_SCREENED_COUNT = 5
LARGE_NOISE = 5 * DEGREE  # An estimate of the noise over this may be that of frequent outliers.
DEFAULT_RANGE_NOISE, MIN_RANGE_NOISE = 0.03, 0.001  # As fractions of the range.
MIN_FREQUENCY_NOISE = 1e-6  # As a fraction of the frequency.
MIN_FREQUENCY_COUNT = 8
# Consecutive rows are from separate places if their distance exceeds this fraction of the extent of all positions.
MIN_BASELINE_FRACTION = 0.1
MIN_RANGING_ELEVATION_RAD = 0.5 * DEGREE  # A shallower angle to a known height gives no useful range.


class SensorMeasurements(NamedTuple):
    """One row per measurement, in time order. Vectors are north + i east, and missing values are NaN."""

    time_s: Floats
    sensor: Ints
    sensor_m: Points
    sensor_mps: Points
    bearing_rad: Floats
    sigma_rad: Floats  # The standard deviation that the user stated, or NaN.
    frequency_hz: Floats
    tone: Ints  # The index of the emitted tone that `frequency_hz` measures.
    sound_speed_mps: Floats
    own_m: Points  # The ownship position, from which range is measured.
    range_m: Floats  # The horizontal distance from the sensor.
    range_sigma_m: Floats

    def select_rows(self, rows: Ints | slice) -> "SensorMeasurements":
        return SensorMeasurements._make(column[rows] for column in self)

    @property
    def is_triangulated(self) -> bool:
        """Whether sensors that are far apart, compared with the extent of all their tracks, take bearings."""
        rows = np.isfinite(self.bearing_rad)
        sensor_m, sensor = self.sensor_m[rows], self.sensor[rows]
        baselines_m = np.abs(np.diff(sensor_m))[np.diff(sensor) != 0]
        extent_m = 2 * np.abs(sensor_m - sensor_m.mean()).max()
        return len(baselines_m) > 0 and bool(np.quantile(baselines_m, 0.75) > MIN_BASELINE_FRACTION * extent_m > 0)


class ChannelSeries(NamedTuple):
    """One channel: its row indices in `SensorMeasurements`, without outliers, and their values.

    `white_sd` is the standard deviation of its white noise. If `is_sd_stated`, the user supplied that value, and the
    fit holds it fixed. `sigmas` has any stated deviations, whose ratios weight the values.
    """

    sensor: int
    rows: Ints
    values: Floats
    white_sd: float
    is_sd_stated: bool = False
    sigmas: Floats | None = None


class ScreenedChannels(NamedTuple):
    """The channels of each type. A range is stored as its log, and a frequency as a range rate."""

    bearings: list[ChannelSeries]
    ranges: list[ChannelSeries]
    range_rates: list[ChannelSeries]


def build_measurements(observations: Observations, assumptions: Assumptions) -> SensorMeasurements:
    sensors = observations.sensor_columns
    return SensorMeasurements(
        observations.time_s,
        sensors.number,
        sensors.y_m + 1j * sensors.x_m,
        sensors.vy_mps + 1j * sensors.vx_mps,
        observations.bearing_rad,
        sensors.sigma_rad,
        sensors.frequency_hz,
        sensors.tone,
        sensors.sound_speed_mps,
        observations.own_y_m + 1j * observations.own_x_m,
        *_compute_horizontal_ranges(observations, assumptions.height_m),
    )


def get_series(observations: Observations, model_class: type) -> tuple[Floats, Floats]:
    """Return the values and the stated deviations of the first series of `model_class`, with NaN for any not given."""
    for model, value, sigma in observations.measurements:
        if type(model) is model_class:
            return value, np.where(sigma > 0, sigma, np.nan)
    missing = np.full(len(observations.time_s), np.nan)
    return missing, missing


def _compute_horizontal_ranges(observations: Observations, height_m: float | None) -> tuple[Floats, Floats]:
    """Return the horizontal range that each row's range, elevation and the target's height imply, and its deviation."""
    range_m, sigma_m = get_series(observations, Range)
    if observations.heights is None:
        return range_m, sigma_m
    elevation_rad = get_series(observations, Elevation)[0]
    if height_m is None:
        return range_m * np.cos(np.nan_to_num(elevation_rad)), sigma_m
    up_m = height_m - observations.heights.sensor_z_m
    is_steep = elevation_rad * np.sign(up_m) > MIN_RANGING_ELEVATION_RAD
    from_elevation_m = up_m / np.tan(np.where(is_steep, elevation_rad, np.nan))
    from_range_m = np.sqrt(np.maximum(range_m**2 - up_m**2, (0.1 * range_m) ** 2))
    return np.where(np.isnan(range_m), from_elevation_m, from_range_m), sigma_m


def screen_channels(measurements: SensorMeasurements) -> ScreenedChannels:
    bearing_limits = DEFAULT_NOISE_RAD, MIN_NOISE_RAD, MIN_SCREENING_NOISE_RAD
    range_m = np.where(measurements.range_m > 0, measurements.range_m, np.nan)
    range_limits = DEFAULT_RANGE_NOISE, MIN_RANGE_NOISE, 5 * MIN_RANGE_NOISE
    return ScreenedChannels(
        list(_iter_screened(measurements, measurements.bearing_rad, measurements.sigma_rad, *bearing_limits)),
        list(_iter_screened(measurements, np.log(range_m), measurements.range_sigma_m / range_m, *range_limits)),
        list(_iter_range_rates(measurements)),
    )


def _iter_screened(
    measurements: SensorMeasurements,
    values: Floats,
    sigmas: Floats,
    default_sd: float,
    min_sd: float,
    min_screening_sd: float,
) -> Iterator[ChannelSeries]:
    """Yield each sensor's `values` without their outliers, and the standard deviation of their white noise.

    The stated `sigmas` are used unless the estimated standard deviation is significantly larger.
    """
    time_s, has_value = measurements.time_s, np.isfinite(values)
    for sensor in np.unique(measurements.sensor[has_value]):
        rows = np.flatnonzero((measurements.sensor == sensor) & has_value)
        stated_sd = math.sqrt(np.mean(sigmas[rows] ** 2))
        estimated_sd, is_sd_stated = default_sd, not math.isnan(stated_sd)
        if len(rows) >= 2 * MIN_SCREENED_COUNT and estimate_white_noise(time_s[rows], values[rows]) > LARGE_NOISE:
            rows = rows[~detect_frequent_outliers(values[rows])]
        if len(rows) >= MIN_SCREENED_COUNT:
            screening_sd = np.nanmax([estimate_white_noise(time_s[rows], values[rows]), stated_sd, min_screening_sd])
            rows = rows[~detect_outliers(time_s[rows], values[rows], screening_sd)]
            estimated_sd = estimate_white_noise(time_s[rows], values[rows])
            is_sd_stated = estimated_sd <= stated_sd * (1.1 + 3 / math.sqrt(len(rows)))
        white_sd = max(stated_sd if is_sd_stated else estimated_sd, min_sd)
        has_weights = is_sd_stated or np.ptp(sigmas[rows]) > 0
        yield ChannelSeries(sensor, rows, values[rows], white_sd, is_sd_stated, sigmas[rows] if has_weights else None)


def _iter_range_rates(measurements: SensorMeasurements) -> Iterator[ChannelSeries]:
    """Yield each sensor's frequencies of each tone as range rates, −c ln(f / median f), without their outliers.

    Each series has an unknown constant offset, so a new one begins wherever the tone steps. A series is skipped if it
    has fewer than MIN_FREQUENCY_COUNT measurements or a constant frequency.
    """
    is_usable = (measurements.frequency_hz > 0) & np.isfinite(measurements.frequency_hz + measurements.sensor_mps)
    for sensor, tone in sorted(set(zip(measurements.sensor[is_usable], measurements.tone[is_usable], strict=True))):
        rows = np.flatnonzero(is_usable & (measurements.sensor == sensor) & (measurements.tone == tone))
        if len(rows) < MIN_FREQUENCY_COUNT or np.ptp(measurements.frequency_hz[rows]) == 0:
            continue
        shift = -np.log(measurements.frequency_hz[rows] / np.median(measurements.frequency_hz[rows]))
        white_sd = max(estimate_white_noise(measurements.time_s[rows], shift), MIN_FREQUENCY_NOISE)
        is_inlier = ~detect_outliers(measurements.time_s[rows], shift, white_sd)
        speed_mps, rows = measurements.sound_speed_mps[rows[0]], rows[is_inlier]
        rate_mps, white_mps = speed_mps * shift[is_inlier], speed_mps * white_sd
        steps = detect_steps(rate_mps, white_mps)
        own_change_mps = np.abs(measurements.sensor_mps[rows[steps]] - measurements.sensor_mps[rows[steps - 1]])
        steps = steps[own_change_mps < np.abs(rate_mps[steps] - rate_mps[steps - 1]) / 2]  # The sensor did not turn.
        for part in np.split(np.arange(len(rows)), steps):
            if len(part) >= MIN_FREQUENCY_COUNT:
                yield ChannelSeries(sensor, rows[part], rate_mps[part], white_mps)
