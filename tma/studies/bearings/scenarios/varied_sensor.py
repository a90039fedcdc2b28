"""A sensor whose timing, correlated error and outliers vary between scenarios, as they do between recordings."""

import math
from typing import NamedTuple

import numpy as np

from tma.arrays import Flags, Ints, wrap_angle
from tma.jit.decorator import kernel
from tma.simulation.streams import (
    Stream,
    draw_log_uniform,
    draw_normals,
    draw_sign,
    draw_uniform,
    draw_unit_uniform,
    open_stream,
)
from tma.studies.bearings.scenarios.sensor import add_gauss_markov
from tma.studies.bearings.scenarios.stream_ids import MEASUREMENT_TIMES, VARIED_ERRORS
from tma.studies.bearings.scenarios.track_settings import VariedSensor
from tma.tracking.observations import Observations
from tma.tracking.truth import Scenarios, Truth
from tma.units import Span

MAX_JITTER = 0.7  # As a fraction of the nominal interval.
OUTAGE_S = (60.0, 600.0)
MIN_OUTLIER_SIGMAS = 4.0


class _ErrorLimits(NamedTuple):
    correlated_factor: Span
    correlation_time_s: Span
    outlier_probability: Span


def resample_scenarios(scenarios: Scenarios, sensor: VariedSensor, key: np.uint64, indices: Ints) -> Scenarios:
    """Retain only the samples at which a bearing is measured. They always include the first and the last."""
    observations, truth = scenarios
    rows = np.flatnonzero(
        _draw_measurement_mask(observations, sensor.interval_s, sensor.breaks_per_hour / 3600, key, indices)
    )
    starts = np.searchsorted(rows, observations.starts)
    zig_index = np.searchsorted(rows, observations.starts[:-1] + observations.zig_index + 1) - starts[:-1] - 1
    return Scenarios(
        observations.select_rows(rows)._replace(starts=starts, zig_index=zig_index),
        Truth(*(column[rows] for column in truth)),
    )


@kernel
def _draw_measurement_mask(
    observations: Observations, interval_s: Span, outages_per_s: float, key: np.uint64, indices: Ints
) -> Flags:
    is_measured = np.zeros(len(observations.time_s), np.bool_)
    for i, index in enumerate(indices):
        stream, next_time_s = open_stream(key, index, MEASUREMENT_TIMES), 0.0
        nominal_s, jitter = draw_log_uniform(stream, interval_s), _draw_squared_uniform(stream, (0.0, MAX_JITTER))
        for row in range(observations.starts[i], observations.starts[i + 1]):
            if observations.time_s[row] >= next_time_s:
                is_measured[row] = True
                next_time_s = next_time_s + nominal_s * (1 + draw_uniform(stream, (-jitter, jitter)))
                if draw_unit_uniform(stream) < outages_per_s * nominal_s:
                    next_time_s += draw_log_uniform(stream, OUTAGE_S)
        is_measured[observations.starts[i + 1] - 1] = True
    return is_measured


def add_varied_errors(observations: Observations, sensor: VariedSensor, key: np.uint64, indices: Ints) -> None:
    """Add correlated error and outliers to the bearings in place, scaled by each scenario's white-noise σ."""
    _add_errors(
        observations, _ErrorLimits(sensor.wander_factor, sensor.wander_time_s, sensor.outlier_share), key, indices
    )


@kernel
def _add_errors(observations: Observations, errors: _ErrorLimits, key: np.uint64, indices: Ints) -> None:
    for i, index in enumerate(indices):
        stream, rows = open_stream(key, index, VARIED_ERRORS), slice(observations.starts[i], observations.starts[i + 1])
        bearing_rad, sigma_rad = observations.bearing_rad[rows], observations.sigma_rad[i]
        correlated_sigma_rad = sigma_rad * _draw_squared_uniform(stream, errors.correlated_factor)
        time_constant_s = draw_log_uniform(stream, errors.correlation_time_s)
        outlier_probability = _draw_squared_uniform(stream, errors.outlier_probability)
        innovations_rad = correlated_sigma_rad * draw_normals(stream, len(bearing_rad))
        add_gauss_markov(bearing_rad, observations.time_s[rows], innovations_rad, time_constant_s)
        outlier_span_rad = min(max(MIN_OUTLIER_SIGMAS * sigma_rad, 0.01), math.pi), math.pi
        for row in range(len(bearing_rad)):
            if draw_unit_uniform(stream) < outlier_probability:
                bearing_rad[row] += draw_sign(stream) * draw_log_uniform(stream, outlier_span_rad)
            bearing_rad[row] = wrap_angle(bearing_rad[row])


@kernel
def _draw_squared_uniform(stream: Stream, span: Span) -> float:
    """Draw from `span`, with half of the mass in its lowest quarter, because each error is small in most sensors."""
    variate = draw_unit_uniform(stream)
    return span[0] + (span[1] - span[0]) * variate * variate
