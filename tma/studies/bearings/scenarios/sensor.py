"""The model of one sensor: noisy bearings, frequencies and other measurements at every sample of the true tracks."""

import math
from typing import NamedTuple

import numpy as np

from tma.arrays import Flags, Floats, Ints, wrap_angle
from tma.errors import build_refusal
from tma.jit.decorator import kernel
from tma.simulation import portable, streams
from tma.studies.bearings.scenarios import stream_ids
from tma.studies.bearings.scenarios.routes import TrackColumns, TrackStates
from tma.studies.bearings.scenarios.sensor_settings import FrequencySettings, MeasurementSettings, SensorSettings
from tma.tracking.models.measurement import Doppler, MeasurementModel
from tma.tracking.models.prediction import predict_measurements
from tma.tracking.observations import Observations
from tma.tracking.truth import Truth
from tma.units import DEGREE, Span, to_span


class BearingErrorModel(NamedTuple):
    sigma_choices_rad: Floats
    white_noise_gain: float  # 0 if the supplied bearings already include white noise, else 1.
    student_t_dof: int  # 0 makes the white noise Gaussian.
    correlated_sigma_rad: Floats
    correlated_time_s: Floats
    bias_rad: Span
    outlier_probability: float
    outlier_sigma_rad: float  # NaN makes outliers uniform on the circle.
    dropout_probability: Span


def build_error_model(sensor: SensorSettings, adds_white_noise: bool) -> BearingErrorModel:
    terms, outliers = sensor.correlated_error or (), sensor.outliers
    return BearingErrorModel(
        np.array(sensor.bearing_sigma_deg or (0.0,)) * DEGREE,
        float(adds_white_noise),
        sensor.student_t_dof or 0,
        np.array([term.sigma_deg * DEGREE for term in terms], float),
        np.array([term.time_constant_s for term in terms], float),
        to_span(sensor.bias_deg, DEGREE),
        outliers.share if outliers else 0.0,
        outliers.sigma_deg * DEGREE if outliers and outliers.sigma_deg else np.nan,
        to_span(sensor.dropout_share or 0),
    )


@kernel
def compute_true_bearings(platform: TrackStates, truth: Truth) -> Floats:
    bearing_rad = np.empty(len(truth.x_m))
    for row in range(len(bearing_rad)):
        bearing_rad[row] = portable.compute_bearing(
            truth.x_m[row] - platform.x_m[row], truth.y_m[row] - platform.y_m[row]
        )
    return bearing_rad


@kernel
def add_bearing_errors(
    bearings_rad: Floats, observations: Observations, errors: BearingErrorModel, key: np.uint64, indices: Ints
) -> tuple[Floats, Flags]:
    """Add errors to `bearings_rad` in place. Return each scenario's white-noise σ, and the dropout mask."""
    sigmas_rad, dropped = np.empty(len(indices)), np.empty(len(bearings_rad), np.bool_)
    for i, index in enumerate(indices):
        rows = slice(observations.starts[i], observations.starts[i + 1])
        bearing_rad, is_dropped = bearings_rad[rows], dropped[rows]
        for term in range(len(errors.correlated_sigma_rad)):
            stream = streams.open_stream(key, index, stream_ids.CORRELATED_NOISE + term)
            innovations_rad = streams.draw_normals(stream, len(bearing_rad))
            for row in range(len(innovations_rad)):  # Loops compile much faster than arithmetic on arrays.
                innovations_rad[row] *= errors.correlated_sigma_rad[term]
            add_gauss_markov(bearing_rad, observations.time_s[rows], innovations_rad, errors.correlated_time_s[term])
        if errors.bias_rad != (0.0, 0.0):
            bias_rad = streams.draw_uniform(streams.open_stream(key, index, stream_ids.BIAS), errors.bias_rad)
            for row in range(len(bearing_rad)):
                bearing_rad[row] += bias_rad
        if errors.outlier_probability:
            _add_outliers(bearing_rad, errors, streams.open_stream(key, index, stream_ids.OUTLIERS))
        noise = streams.draw_normals(streams.open_stream(key, index, stream_ids.WHITE_NOISE), len(bearing_rad))
        if errors.student_t_dof:
            _convert_to_student_t(noise, errors.student_t_dof, streams.open_stream(key, index, stream_ids.HEAVY_TAILS))
        stream = streams.open_stream(key, index, stream_ids.SENSOR)
        sigmas_rad[i] = errors.sigma_choices_rad[streams.draw_index(stream, len(errors.sigma_choices_rad))]
        white_rad = errors.white_noise_gain * sigmas_rad[i]
        dropout_probability = streams.draw_uniform(stream, errors.dropout_probability)
        for row in range(len(bearing_rad)):
            is_dropped[row] = streams.draw_unit_uniform(stream) < dropout_probability
            is_missing = is_dropped[row] or math.isnan(bearing_rad[row])
            bearing_rad[row] = np.nan if is_missing else wrap_angle(bearing_rad[row] + white_rad * noise[row])
    return sigmas_rad, dropped


@kernel
def add_gauss_markov(bearing_rad: Floats, time_s: Floats, innovations_rad: Floats, time_constant_s: float) -> None:
    """Add a first-order Gauss-Markov error to `bearing_rad` in place.

    e' = ρ e + √(1 − ρ²) w, with ρ = exp(−Δt / T). The first value is an unscaled innovation w, so it is stationary.
    """
    error_rad = 0.0
    for row in range(len(time_s)):
        correlation = portable.exp((time_s[row - 1] - time_s[row]) / time_constant_s) if row else 0.0
        error_rad = correlation * error_rad + math.sqrt(1 - correlation * correlation) * innovations_rad[row]
        bearing_rad[row] += error_rad


@kernel
def _add_outliers(bearing_rad: Floats, errors: BearingErrorModel, stream: streams.Stream) -> None:
    normal_draws = streams.draw_normals(stream, len(bearing_rad))
    for row in range(len(bearing_rad)):
        variate, uniform_rad = streams.draw_unit_uniform(stream), math.tau * streams.draw_unit_uniform(stream)
        if variate < errors.outlier_probability:
            is_uniform = math.isnan(errors.outlier_sigma_rad)
            bearing_rad[row] += uniform_rad if is_uniform else errors.outlier_sigma_rad * normal_draws[row]


@kernel
def _convert_to_student_t(noise: Floats, dof: int, stream: streams.Stream) -> None:
    """Convert standard normal `noise` z in place to unit-variance Student's t: z √((n − 2) / χ²), with n = `dof`."""
    for row in range(len(noise)):
        chi_square = 0.0
        for draw in streams.draw_normals(stream, dof):
            chi_square += draw * draw
        noise[row] *= math.sqrt((dof - 2) / chi_square)


def simulate_frequencies(
    observations: Observations,
    platform: TrackColumns,
    truth: Truth,
    settings: FrequencySettings,
    keys: tuple[np.uint64, np.uint64],
    indices: Ints,
) -> Floats:
    """Return f₀ (1 − range rate / c) plus white noise. `keys` are the random keys of the sensor and of its tone."""
    doppler_factors = predict_measurements(Doppler(settings.sound_speed_mps), np.stack(truth, 1), np.stack(platform, 1))
    return _draw_frequencies(
        doppler_factors, observations.starts, settings.source_hz, settings.sigma_hz, *keys, indices
    )


@kernel
def _draw_frequencies(
    doppler_factors: Floats,
    starts: Ints,
    source_hz: Span,
    sigma_hz: float,
    key: np.uint64,
    tone_key: np.uint64,
    indices: Ints,
) -> Floats:
    frequency_hz = np.empty(len(doppler_factors))
    for i, index in enumerate(indices):
        emitted_hz = streams.draw_uniform(streams.open_stream(tone_key, index, stream_ids.SOURCE_FREQUENCY), source_hz)
        noise = streams.draw_normals(
            streams.open_stream(key, index, stream_ids.FREQUENCY_NOISE), starts[i + 1] - starts[i]
        )
        for row in range(starts[i], starts[i + 1]):
            frequency_hz[row] = emitted_hz * doppler_factors[row] + sigma_hz * noise[row - starts[i]]
    return frequency_hz


def compute_true_values(model: MeasurementModel, platform: TrackColumns, truth: Truth) -> Floats:
    values = predict_measurements(model, np.stack(truth, 1), np.stack(platform, 1))
    for row in np.flatnonzero(~np.isfinite(values))[:1]:
        target, sensor = ([round(float(column[row]), 3) for column in track] for track in (truth, platform))
        message = f"the model {type(model).__name__} predicts {values[row]} for target={target} and sensor={sensor}"
        raise build_refusal("bad-model", message, "Return a finite number from predict_measurement.")
    return values


def add_measurement_errors(
    values: Floats, starts: Ints, settings: MeasurementSettings, adds_white_noise: bool, key: np.uint64, indices: Ints
) -> None:
    """Add white noise to `values` in place, and set those that are dropped to NaN."""
    _add_noise_and_dropouts(values, starts, settings.sigma * adds_white_noise, settings.dropout_share, key, indices)


@kernel
def _add_noise_and_dropouts(
    values: Floats, starts: Ints, sigma: float, dropout_share: Span, key: np.uint64, indices: Ints
) -> None:
    for i, index in enumerate(indices):
        noise_stream = streams.open_stream(key, index, stream_ids.MEASUREMENT_NOISE)
        noise = streams.draw_normals(noise_stream, starts[i + 1] - starts[i])
        stream = streams.open_stream(key, index, stream_ids.MEASUREMENT_DROPOUTS)
        dropout_probability = streams.draw_uniform(stream, dropout_share)
        for row in range(starts[i], starts[i + 1]):
            is_dropped = streams.draw_unit_uniform(stream) < dropout_probability
            values[row] = np.nan if is_dropped else values[row] + sigma * noise[row - starts[i]]
