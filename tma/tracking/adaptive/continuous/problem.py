"""One scenario's measurements as channels of scalars, their linearisation, and the priors on the model's parameters."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tma.arrays import Flags, Floats, Ints
from tma.tracking.adaptive.assumptions import Assumptions, pool_noise_levels
from tma.tracking.adaptive.continuous.kalman import LinearModel, LinearSystem
from tma.tracking.adaptive.measurements import DEFAULT_RANGE_NOISE, MIN_FREQUENCY_NOISE, MIN_SCREENED_COUNT
from tma.tracking.models.measurement import Bearing, ConicalBearing, Doppler, Elevation, MeasurementModel, Range
from tma.tracking.models.prediction import linearise_measurements
from tma.tracking.observations import Observations
from tma.tracking.preprocessing.noise import MIN_NOISE_RAD, estimate_white_noise
from tma.units import DEGREE

MAX_CHANNEL_STATES = 24  # The errors of any further channels, those with the fewest measurements, count as white.
DEFAULT_ANGLE_NOISE_RAD, ELEVATION_BIAS_SD_RAD, TONE_BIAS_SD = 2 * DEGREE, 0.5 * DEGREE, 0.05
# A target has a size, so within this fraction of the median range an angle's noise grows as the inverse of range.
NEAR_FIELD_FRACTION = 0.3

# The parameters are logs of factors of nominal values. These three are of the motion, and then each series has four.
SPEED, SPEED_TAU, CLIMB = range(3)
WHITE, CORRELATED, CORRELATED_TAU, BIAS = range(4)
MOTION_PRIOR_SDS, NOISE_PRIOR_SDS = (2.0, 2.5, 1.5), (1.0, 1.5, 2.0, 0.9)
MAX_BIAS_FACTOR = 20.0


class Series(NamedTuple):
    """The rows that measure one model, with their values and stated deviations, which are NaN if there are none."""

    model: MeasurementModel
    rows: Ints
    values: Floats
    sigmas: Floats
    group: Ints  # The rows of one group form a channel.
    min_sd: float
    default_sd: float

    @property
    def is_angle(self) -> bool:
        return isinstance(self.model, Bearing | ConicalBearing | Elevation)


class Problem:
    """The scalar measurements of `observations`, in time order, with the bearings as the first series.

    Attributes:
        row: The row of `observations` that each measurement is on. `series_index` and `channel` are like it.
        channel_series: The series that each channel belongs to, and `channel_sensor` its sensor.
    """

    def __init__(self, observations: Observations, assumptions: Assumptions, is_conical: bool) -> None:
        sensors, self.assumptions = observations.sensor_columns, assumptions
        self.series = [series for series in _iter_series(observations, is_conical) if len(series.rows)]
        rows = np.concatenate([series.rows for series in self.series])
        order = np.argsort(rows, kind="stable")
        self.row, self.time_s = rows[order], observations.time_s[rows[order]]
        self.series_index = np.repeat(np.arange(len(self.series)), [len(series.rows) for series in self.series])[order]
        self.value, self.sigma, group = (
            np.concatenate([getattr(series, name) for series in self.series])[order]
            for name in ("values", "sigmas", "group")
        )
        _, first, self.channel, counts = np.unique(
            self.series_index * (group.max() + 1) + group, return_index=True, return_inverse=True, return_counts=True
        )
        self.channel_series, self.channel_sensor = self.series_index[first], sensors.number[self.row[first]]
        self.channel_indices = np.split(np.argsort(self.channel, kind="stable"), counts.cumsum()[:-1])
        vertical = observations.heights[2:] if observations.heights else ()
        self.sensor_state = np.stack([*sensors[1:5], *vertical], axis=1)[self.row]
        self.kinematic_size, self.duration_s = self.sensor_state.shape[1], float(np.ptp(self.time_s)) or 1.0

        is_tone = np.array([isinstance(series.model, Doppler) for series in self.series])[self.channel_series]
        has_states = np.argsort(np.argsort(-counts * (1 + len(rows) * is_tone), kind="stable")) < MAX_CHANNEL_STATES
        self.state_index = np.where(has_states, self.kinematic_size + 2 * (has_states.cumsum() - 1), -1)
        self.state_size = self.kinematic_size + 2 * int(has_states.sum())
        self.stated_sd = np.sqrt(np.bincount(self.channel, self.sigma**2) / counts)
        self.interval_s = np.maximum([np.ptp(self.time_s[i]) / len(i) for i in self.channel_indices], 1e-6)
        scatter_sds = self.pool_series(self.estimate_white_sds(self.value))
        self.min_correlated_sd, self.min_bias_sd, self.median_bias_sd, self.wander_sd, self.wander_time_s = np.array(
            [self._build_error_prior(channel, white_sd) for channel, white_sd in enumerate(scatter_sds)]
        ).T

    def _build_error_prior(self, channel: int, white_sd: float) -> tuple[float, ...]:
        """Return the fields of `BearingErrorPrior` for any channel."""
        series, sensor = self.series[self.channel_series[channel]], self.channel_sensor[channel]
        if self.channel_series[channel] == 0:
            return self.assumptions.build_bearing_prior(sensor, int(np.sum(self.channel_series == 0)), white_sd)
        min_bias_sd = TONE_BIAS_SD if isinstance(series.model, Doppler) else 0.0
        median_bias_sd = ELEVATION_BIAS_SD_RAD if series.is_angle else series.default_sd / 6
        return 0.0, min_bias_sd, median_bias_sd, math.nan, math.nan

    def linearise(self, states: Floats, indices: slice = slice(None)) -> tuple[LinearSystem, Floats]:
        """Return the measurements at `indices`, linearised about the target's `states` there, and their residuals."""
        residual, jacobian = np.empty(len(states)), np.empty_like(states)
        for index, series in enumerate(self.series):
            if (rows := self.series_index[indices] == index).any():
                residual[rows], jacobian[rows] = linearise_measurements(
                    series.model, states[rows], self.sensor_state[indices][rows], self.value[indices][rows]
                )
        jacobian, channel = np.nan_to_num(jacobian, posinf=0, neginf=0), self.channel[indices]
        factor = np.nan_to_num((self.sigma[indices] / self.stated_sd[channel]) ** 2, nan=1).clip(min=1e-4)
        value = residual + (jacobian * states).sum(axis=1)
        return LinearSystem(self.time_s[indices], channel, jacobian, value, factor), residual

    def compute_near_field_factor(self, states: Floats, median_range_m: float, indices: slice = slice(None)) -> Floats:
        is_angle = np.array([series.is_angle for series in self.series])[self.series_index[indices]]
        return 1 + is_angle * (NEAR_FIELD_FRACTION * median_range_m / self.compute_ranges_m(states, indices)) ** 2

    def compute_ranges_m(self, states: Floats, indices: slice = slice(None)) -> Floats:
        """Return the horizontal distance from each measurement's sensor."""
        return np.hypot(*(states - self.sensor_state[indices])[:, :2].T) + 1e-9

    def estimate_white_sds(self, residual: Floats) -> Floats:
        """Return each channel's nominal white noise: the scatter between its neighbouring residuals, or as stated."""
        white_sds = self.stated_sd.copy()
        for channel, indices in enumerate(self.channel_indices):
            series = self.series[self.channel_series[channel]]
            if len(indices) >= MIN_SCREENED_COUNT:
                scale = 1.0 if series.is_angle else float(np.ptp(residual[indices])) or 1.0  # So that none is wrapped.
                scatter = scale * estimate_white_noise(self.time_s[indices], residual[indices] / scale)
                white_sds[channel] = np.fmax(white_sds[channel], scatter)
            white_sds[channel] = max(np.nan_to_num(white_sds[channel], nan=series.default_sd), series.min_sd)
        return white_sds

    def pool_series(self, white_sds: Floats) -> Floats:
        """Return the scale of each channel's correlated errors, given the white noise of all the channels."""
        pooled = white_sds.copy()
        for channels in self.channel_series == np.arange(len(self.series))[:, None]:
            pooled[channels] = pool_noise_levels(white_sds[channels], white_sds[channels])
        return pooled

    def build_prior_sds(self, is_moving: bool) -> Floats:
        """Return the deviation of each parameter's prior, whose mean is 0. It is 0 if the parameter has no effect."""
        has_climb = self.kinematic_size == 6 and self.assumptions.height_m is None
        sds = [np.multiply(MOTION_PRIOR_SDS, [is_moving, is_moving, is_moving and has_climb])]
        for index in range(len(self.series)):
            channels = self.channel_series == index
            white_factor = 0.2 if np.isfinite(self.stated_sd[channels]).all() else 1.0
            wander_factor = 0.2 if np.isfinite(self.wander_sd[channels]).all() else 1.0
            sds.append(
                np.multiply(NOISE_PRIOR_SDS, [white_factor, wander_factor, 1, self.median_bias_sd[channels].any()])
            )
        return np.concatenate(sds)

    def build_model(self, parameters: Floats, white_sds: Floats, pooled_sds: Floats, speed_mps: float) -> LinearModel:
        factors = np.exp(parameters)
        noise = factors[CLIMB + 1 :].reshape(-1, 4)[self.channel_series].T
        climb_factor = factors[CLIMB] / 3 if self.assumptions.height_m is None else 0.0
        correlated_sd = noise[CORRELATED] * np.where(np.isnan(self.wander_sd), pooled_sds / 2, self.wander_sd)
        tau_s = np.where(np.isnan(self.wander_time_s), 10 * self.interval_s, self.wander_time_s)
        return LinearModel(
            speed_mps * factors[SPEED] * np.array([1.0, 1.0, climb_factor][: self.kinematic_size // 2]),
            self.duration_s / 5 * factors[SPEED_TAU],
            noise[WHITE] * white_sds,
            np.hypot(correlated_sd, self.min_correlated_sd),
            noise[CORRELATED_TAU] * tau_s,
            np.hypot(self.min_bias_sd, np.minimum(noise[BIAS], MAX_BIAS_FACTOR) * self.median_bias_sd),
            self.state_index,
        )

    def flag_rows(self, model_class: type, is_included: Flags, row_count: int) -> Flags:
        """Return whether each row of the observations has a measurement of `model_class` that `is_included`."""
        is_model = np.array([isinstance(series.model, model_class) for series in self.series])[self.series_index]
        return np.bincount(self.row[is_model & is_included], minlength=row_count) > 0


def _iter_series(observations: Observations, is_conical: bool) -> Iterator[Series]:
    sensors = observations.sensor_columns
    bearings = ConicalBearing() if is_conical else Bearing(), observations.bearing_rad, sensors.sigma_rad
    for model, value, sigma in (bearings, *observations.measurements):
        rows = np.flatnonzero(np.isfinite(value))
        sigmas = np.where(sigma[rows] > 0, sigma[rows], np.nan)
        series = Series(model, rows, value[rows], sigmas, sensors.number[rows], MIN_NOISE_RAD, DEFAULT_ANGLE_NOISE_RAD)
        if len(rows) and not series.is_angle:
            scale = float(np.median(value[rows]) if isinstance(model, Range) else np.abs(value[rows]).max()) or 1.0
            series = series._replace(min_sd=1e-4 * scale, default_sd=DEFAULT_RANGE_NOISE * scale)
        yield series
    if len(rows := np.flatnonzero(np.isfinite(sensors.frequency_hz))):
        frequency_hz, tone = sensors.frequency_hz[rows], sensors.tone[rows]
        mean_hz = np.bincount(tone, frequency_hz)[tone] / np.bincount(tone)[tone]
        model, group = Doppler(sensors.sound_speed_mps[rows[0]]), sensors.number[rows] * (tone.max() + 1) + tone
        yield Series(model, rows, frequency_hz / mean_hz, np.full(len(rows), np.nan), group, MIN_FREQUENCY_NOISE, 1e-3)
