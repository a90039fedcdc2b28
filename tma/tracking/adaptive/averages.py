"""Compression of the measurements into short-term averages ("normal points"), in dimensionless units.

The cost of a fit is then nearly independent of the measurement count, and the same constants suit ships and small
robots. A channel is one sensor's bearings, its log ranges, or its frequencies of one tone, which are stored as range
rates.
"""

import math
from typing import NamedTuple

import numpy as np

from tma.arrays import Floats, Ints, Points
from tma.tracking.adaptive.assumptions import Assumptions, pool_noise_levels
from tma.tracking.adaptive.measurements import ChannelSeries, ScreenedChannels, SensorMeasurements
from tma.tracking.adaptive.prior import StructuredArray
from tma.units import DEGREE

# The average count of a single channel. Several bearing channels, or range-rate channels, divide twice as many.
BASE_AVERAGE_COUNT = 56
# The minimum fraction of BASE_AVERAGE_COUNT per channel. Longer averaging intervals would distort the track.
MIN_AVERAGE_FRACTION = 0.4
# At high bearing rates there is one average per BEARING_STEP_RAD of bearing change, up to this total.
MAX_BEARING_CHANGE_AVERAGES = 100
BEARING_STEP_RAD = 6 * DEGREE  # Over a much larger change, the mean bearing is not the bearing at the mean time.
MEDIAN_FAST_TAU = 0.008  # The prior median of the fast error's time constant, as a fraction of the duration.
RANGE_SCALE_SD = 0.005  # The relative error that all of a sensor's ranges share.
# The log-normal prior on a tone's drift over the recording: its median as a fraction of the frequency, and its spread.
MEDIAN_TONE_DRIFT, TONE_DRIFT_LOG_SD = 3e-4, 2.0
# An unknown emitted frequency acts as a constant range-rate bias. This is its standard deviation, in `FitFrame` units.
UNKNOWN_TONE_BIAS_SD = 10.0

CHANNEL = np.dtype(
    [
        ("sensor", np.int64),
        ("start_index", np.int64),  # The channel's averages are [start_index, end_index).
        ("end_index", np.int64),
        ("white_sd", float),  # The median of the log-normal prior on one measurement's white-noise standard deviation.
        ("white_log_sd", float),
        ("min_correlated_sd", float),
        ("min_bias_sd", float),
        ("median_bias_sd", float),  # The prior median of the standard deviation of a further bias.
        ("declared_fast_sd", float),  # NaN unless it is declared.
        ("median_fast_tau", float),
        ("shared_sd", float),  # For one of several sensors' bearings, the scale of its correlated errors. Otherwise 0.
        ("drift_sd", float),  # The median of the log-normal prior on a tone's drift. It is 0 for other channels.
        ("drift_log_sd", float),
    ]
)


class FitFrame(NamedTuple):
    """The dimensionless coordinates of the fit.

    Time runs from 0 at the first bearing to 1 at the last. The origin is ownship's initial position, and the first
    bearing lies along the real axis. The unit of length is the longest path length of any observer, so that observer's
    mean speed is 1. For nearly stationary observers, it is the radius of the area that they cover.
    """

    start_s: float
    duration_s: float
    origin_m: complex
    unit_m: complex
    extent_m: float  # The diameter of the area that the observers' tracks cover.
    # Whether the geometry is reflected, to put the observers on a canonical side of the first bearing. Mirrored input
    # then gives the mirrored estimate.
    is_mirrored: bool

    def apply_mirroring(self, vector: Points) -> Points:
        return vector.conj() if self.is_mirrored else vector

    def from_world(self, vector_m: Points) -> Points:
        """Convert a displacement in metres to this frame. `to_world` is the inverse."""
        return self.apply_mirroring(vector_m / self.unit_m)

    def to_world(self, vector: Points) -> Points:
        return self.unit_m * self.apply_mirroring(vector)

    @property
    def speed_mps(self) -> float:
        return abs(self.unit_m) / self.duration_s


class Averages(NamedTuple):
    """The averages of all channels, concatenated, in `FitFrame` units.

    The first `bearing_count` are bearings, the next `range_count` are log ranges, and the rest are range rates.
    `channels` has one CHANNEL record per channel.
    """

    time: Floats
    sensor_position: Points
    sensor_velocity: Points
    value: Points  # A bearing as a unit vector, a log range, or a range rate.
    counts: Floats  # The effective number of measurements in each average.
    bearing_count: int
    range_count: int
    sound_speed: float
    channels: StructuredArray


def build_frame(measurements: SensorMeasurements, channels: ScreenedChannels) -> FitFrame:
    bearings = channels.bearings
    first_row, last_row = min(series.rows[0] for series in bearings), max(series.rows[-1] for series in bearings)
    tracks = [measurements.sensor_m[series.rows[:: 1 + len(series.rows) // 100]] for series in bearings]
    positions = np.concatenate(tracks)
    extent_m = 2 * float(np.abs(positions - positions.mean()).max()) or 1.0
    if channels.ranges:  # They give the scale, even if the observers do not move.
        extent_m = max(extent_m, math.exp(np.median(np.concatenate([series.values for series in channels.ranges]))))
    length_m = max(extent_m / 2, *(np.abs(np.diff(track)).sum() for track in tracks))
    unit_m = length_m * np.exp(1j * measurements.bearing_rad[first_row])
    is_mirrored = bool(((positions - positions[0]) / unit_m).imag.mean() < -1e-9)
    start_s = measurements.time_s[first_row]
    duration_s = measurements.time_s[last_row] - measurements.time_s[first_row] or 1.0
    return FitFrame(start_s, duration_s, measurements.own_m[first_row], unit_m, extent_m, is_mirrored)


def compute_averages(
    measurements: SensorMeasurements, channels: ScreenedChannels, frame: FitFrame, assumptions: Assumptions
) -> Averages:
    records, columns, counts_by_type, end_index = [], [], [], 0
    # Each type's averages are independent of the other types, since `infer_posterior` compares fits without those.
    for series_list, convert in zip(channels, (_convert_bearings, _convert_ranges, _convert_rates), strict=True):
        fraction, start_index = max(MIN_AVERAGE_FRACTION, min(1.0, 2 / (len(series_list) or 1))), end_index
        for series in series_list:
            values, white_sd, error_prior = convert(series, series_list, measurements, frame, assumptions)
            time, position, velocity, value, counts = _average_series(measurements, series, values, frame, fraction)
            value = np.exp(1j * np.angle(value)) if series_list is channels.bearings else value
            columns.append((time, position, velocity, value, counts))
            # The white-noise prior narrows as the degrees of freedom (measurements minus averages) increase.
            log_sd = 0.0 if series.is_sd_stated else 1 / math.sqrt(2 + len(series.rows) - len(time))
            records.append((series.sensor, end_index, end_index + len(time), white_sd, log_sd, *error_prior))
            end_index += len(time)
        counts_by_type.append(end_index - start_index)
    time, position, velocity, value, counts = (np.concatenate(column) for column in zip(*columns, strict=True))
    sound_speed = measurements.sound_speed_mps[(channels.range_rates or channels.bearings)[-1].rows[0]]
    sizes = counts_by_type[0], counts_by_type[1], sound_speed / frame.speed_mps
    return Averages(time, position, velocity, value, counts, *sizes, np.array(records, CHANNEL))


# A channel's values and white noise in `FitFrame` units, and the fields of CHANNEL from `min_correlated_sd` on.
Conversion = tuple[Points, float, tuple[float, ...]]


def _convert_bearings(
    series: ChannelSeries, peers: list[ChannelSeries], _: SensorMeasurements, frame: FitFrame, assumptions: Assumptions
) -> Conversion:
    scale_sd = float(pool_noise_levels(np.array([peer.white_sd for peer in peers]), series.white_sd))
    prior = assumptions.build_bearing_prior(series.sensor, len(peers), scale_sd)
    tau = prior.wander_time_s / frame.duration_s if prior.wander_time_s > 0 else MEDIAN_FAST_TAU
    directions = frame.from_world(abs(frame.unit_m) * np.exp(1j * series.values))
    return directions, series.white_sd, (*prior[:4], tau, scale_sd * (len(peers) > 1), 0.0, 0.0)


def _convert_ranges(
    series: ChannelSeries, _peers: list[ChannelSeries], _: SensorMeasurements, frame: FitFrame, _unused: Assumptions
) -> Conversion:
    log_ranges = (series.values - math.log(abs(frame.unit_m))).astype(complex)
    return log_ranges, series.white_sd, (0.0, RANGE_SCALE_SD, 0.0, math.nan, MEDIAN_FAST_TAU, 0.0, 0.0, 0.0)


def _convert_rates(
    series: ChannelSeries,
    _: list[ChannelSeries],
    measurements: SensorMeasurements,
    frame: FitFrame,
    assumptions: Assumptions,
) -> Conversion:
    declared, sound_speed = assumptions.tone_drift_fraction, measurements.sound_speed_mps[series.rows[0]]
    drift, log_sd = (MEDIAN_TONE_DRIFT, TONE_DRIFT_LOG_SD) if declared is None else (declared, 0.0)
    prior = (
        0.0,
        UNKNOWN_TONE_BIAS_SD,
        0.0,
        math.nan,
        MEDIAN_FAST_TAU,
        0.0,
        drift * sound_speed / frame.speed_mps,
        log_sd,
    )
    return (series.values / frame.speed_mps).astype(complex), series.white_sd / frame.speed_mps, prior


def _average_series(
    measurements: SensorMeasurements, series: ChannelSeries, values: Points, frame: FitFrame, fraction: float
) -> tuple[Floats, Points, Points, Points, Floats]:
    """Return each group's mean time, sensor position, sensor velocity and value, and its effective count.

    If `series` has stated deviations, the means are weighted by 1 / σ², and the effective count is the equivalent
    number of measurements that have the mean variance.
    """
    selected = measurements.select_rows(series.rows)
    time = (selected.time_s - frame.start_s) / frame.duration_s
    group_starts = _find_group_starts(time, np.exp(1j * np.nan_to_num(selected.bearing_rad)), fraction)
    weight = np.ones(len(time)) if series.sigmas is None else np.maximum(series.sigmas, 1e-9) ** -2.0
    weight *= np.mean(1 / weight)
    counts = np.add.reduceat(weight, group_starts)
    vectors = (
        frame.from_world(selected.sensor_m - frame.origin_m),
        frame.from_world(selected.sensor_mps * frame.duration_s),
        values,
    )
    position, velocity, value = (
        np.add.reduceat(weight * column, group_starts).astype(complex) / counts for column in vectors
    )
    return np.add.reduceat(weight * time, group_starts) / counts, position, velocity, value, counts


def _find_group_starts(time: Floats, direction: Points, fraction: float) -> Ints:
    """Return the first row of each group. Groups have equal durations, but are shorter at high bearing rates.

    `fraction` is this channel's average count, relative to that of a single channel.
    """
    if len(time) <= 1.5 * fraction * BASE_AVERAGE_COUNT:
        return np.arange(len(time))
    coarse_starts = np.arange(0, len(time), max(3, len(time) // 200))
    means = np.add.reduceat(direction, coarse_starts)
    bearing_change = np.cumsum(np.abs(np.angle(means[1:] * means[:-1].conj()))) / BEARING_STEP_RAD
    bearing_change *= min(1.0, MAX_BEARING_CHANGE_AVERAGES / (bearing_change[-1] + 1e-9))
    midpoints = (coarse_starts + np.append(coarse_starts[1:], len(time)) - 1) / 2
    bearing_increments = np.diff(np.interp(np.arange(len(time)), midpoints, np.append(0, bearing_change)))
    progress = np.cumsum(fraction * np.maximum(BASE_AVERAGE_COUNT * np.diff(time), bearing_increments))
    # The offset 0.01371 keeps evenly spaced measurements off the group boundaries, where rounding would pick the group.
    return np.flatnonzero(np.diff(np.floor(np.append(0, progress) + 0.01371), prepend=-1))
