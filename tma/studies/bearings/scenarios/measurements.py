"""Simulation of observations from sampled true tracks, with one row for each report of each sensor."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tma.arrays import Flags, Floats, Ints
from tma.errors import build_refusal
from tma.simulation.streams import derive_split_key
from tma.studies.bearings.measurement_models import load_models
from tma.studies.bearings.scenarios.heights import attach_heights
from tma.studies.bearings.scenarios.motion import add_process_noise, simulate_platform
from tma.studies.bearings.scenarios.prior_settings import PythonPrior
from tma.studies.bearings.scenarios.priors import attach_prior
from tma.studies.bearings.scenarios.ranges import Split
from tma.studies.bearings.scenarios.route_settings import RelativeRouteSettings
from tma.studies.bearings.scenarios.routes import TrackColumns, TrackStates
from tma.studies.bearings.scenarios.sensor import (
    add_bearing_errors,
    add_measurement_errors,
    build_error_model,
    compute_true_bearings,
    compute_true_values,
    simulate_frequencies,
)
from tma.studies.bearings.scenarios.sensor_settings import SensorSettings
from tma.studies.bearings.scenarios.simulated_settings import SimulatedRanges
from tma.studies.bearings.scenarios.user_prior import attach_user_prior
from tma.tracking.contents import FREQUENCY, SENSORS
from tma.tracking.models.measurement import MeasurementModel
from tma.tracking.models.motion import VZ, Z
from tma.tracking.observations import SOUND_SPEED_MPS, Observations, Sensors
from tma.tracking.truth import Scenarios, Truth


class UserSensorData(NamedTuple):
    """The data that a user's function supplied for one sensor, at every sample."""

    platform: TrackColumns | None = None
    bearing_rad: Floats | None = None
    frequency_hz: Floats | None = None
    measurements: Mapping[str, Floats] = {}


class _SensorSamples(NamedTuple):
    """One sensor's measurements at every sample, and a mask of those reported. `sigma_rad` is per scenario."""

    platform: TrackColumns
    bearing_rad: Floats
    sigma_rad: Floats
    frequency_hz: Floats | None
    series: dict[int, tuple[Floats, float]]  # The values and their deviation, by index in `model_configs`.
    report_mask: Flags | None  # None if it reports at every sample.


class _Batch(NamedTuple):
    """What all sensors share: the true tracks, their indices in the split, its key, and the measurement models."""

    scenarios: Scenarios
    indices: Ints
    key: np.uint64
    ranges: SimulatedRanges
    models: list[MeasurementModel]


def simulate_measurements(
    scenarios: Scenarios,
    ranges: SimulatedRanges,
    split: Split,
    indices: Ints,
    user_data: Mapping[str, UserSensorData] = {},
) -> Scenarios:
    """Add measurements to `scenarios`, which are at `indices` in `split`. Process noise modifies truth in place."""
    key, sensors = derive_split_key(split.seed, split.name), ranges.resolved_sensors
    if ranges.has_height and scenarios.observations.heights is None:
        scenarios = attach_heights(scenarios, ranges, key, indices)
    if ranges.process_noise_m2_s3:
        add_process_noise(scenarios, ranges.process_noise_m2_s3, key, indices)
    batch, sensor_samples = _Batch(scenarios, indices, key, ranges, load_models(ranges.model_configs, split.root)), []
    for number, (name, sensor) in enumerate(sensors.items()):
        # Ownship's first sensor uses the split's key, so adding another sensor does not change its noise.
        sensor_key = (
            key if number == 0 and sensor.platform == "ownship" else derive_split_key(int(key), f"sensor/{name}")
        )
        sensor_samples.append(_simulate_sensor(sensor, batch, user_data.get(name, UserSensorData()), sensor_key))
    primary = sensor_samples[np.argmax([sensor.bearings for sensor in sensors.values()])]
    observations = scenarios.observations._replace(bearing_rad=primary.bearing_rad, sigma_rad=primary.sigma_rad)
    scenarios = Scenarios(observations, scenarios.truth)
    if ranges.contents or primary.report_mask is not None:
        scenarios = _interleave_reports(scenarios, sensor_samples, ranges, batch.models)
    scenarios = scenarios._replace(
        observations=scenarios.observations._replace(process_noise_m2_s3=ranges.process_noise_m2_s3)
    )
    if isinstance(ranges.prior, PythonPrior):
        return attach_user_prior(scenarios, ranges.prior, split.root, key, indices)
    return attach_prior(scenarios, ranges.prior, key, indices) if ranges.prior else scenarios


def _simulate_sensor(
    sensor: SensorSettings, batch: _Batch, user_data: UserSensorData, key: np.uint64
) -> _SensorSamples:
    (observations, truth), indices = batch.scenarios, batch.indices
    ownship = observations.own_x_m, observations.own_y_m, observations.own_vx_mps, observations.own_vy_mps
    platform = user_data.platform or (*ownship, *(observations.heights or ())[:2])
    if isinstance(sensor.platform, RelativeRouteSettings):
        platform = simulate_platform(sensor.platform, observations, key, indices)
    if user_data.bearing_rad is None:
        bearing_rad = compute_true_bearings(TrackStates(*platform[:4]), Truth(*truth[:4]))
    else:
        bearing_rad = user_data.bearing_rad.copy()
    errors = build_error_model(sensor, adds_white_noise=user_data.bearing_rad is None)
    sigma_rad, dropped = add_bearing_errors(bearing_rad, observations._replace(heights=None), errors, key, indices)
    if not sensor.bearings:
        bearing_rad[:] = np.nan
    frequency_hz = user_data.frequency_hz
    if sensor.frequency and frequency_hz is None:
        keys = key, derive_split_key(int(batch.key), f"tone/{sensor.frequency.source_hz}")
        frequency_hz = simulate_frequencies(observations, platform, truth, sensor.frequency, keys, indices)
    if frequency_hz is not None:
        frequency_hz = np.where(dropped, np.nan, frequency_hz)
    series = {}
    for name, settings in sensor.resolved_measurements.items():
        index, supplied = batch.ranges.model_configs.index(settings.model_config), user_data.measurements.get(name)
        values = compute_true_values(batch.models[index], platform, truth) if supplied is None else supplied.copy()
        measurement_key = derive_split_key(int(key), f"measurement/{name}")
        add_measurement_errors(values, observations.starts, settings, supplied is None, measurement_key, indices)
        series[index] = np.where(dropped, np.nan, values), settings.sigma
    stated_sigma_rad = sigma_rad * (sensor.stated_sigma_factor or 1)
    return _SensorSamples(
        platform, bearing_rad, stated_sigma_rad, frequency_hz, series, _compute_report_mask(sensor, observations)
    )


def _compute_report_mask(sensor: SensorSettings, observations: Observations) -> Flags | None:
    """Mark the first sample at or after each of the sensor's report times. Return None if every sample is reported."""
    if not (sensor.interval_s or sensor.offset_s):
        return None
    elapsed_s = (
        observations.time_s
        - np.repeat(observations.time_s[observations.starts[:-1]], observations.lengths)
        - sensor.offset_s
    )
    if not sensor.interval_s:
        return elapsed_s > -1e-9
    period = np.maximum(np.floor(elapsed_s / sensor.interval_s + 1e-9), -1)
    previous_period = np.roll(period, 1)
    previous_period[observations.starts[:-1]] = -1
    return period > previous_period


def _interleave_reports(
    scenarios: Scenarios, sensor_samples: list[_SensorSamples], ranges: SimulatedRanges, models: list[MeasurementModel]
) -> Scenarios:
    """Return one row per report, sorted by time and then sensor, with the columns that the problem's contents need."""
    (observations, truth), all_true = scenarios, np.ones(len(scenarios.truth.x_m), bool)
    rows, numbers = np.nonzero(
        np.stack([all_true if entry.report_mask is None else entry.report_mask for entry in sensor_samples], axis=1)
    )
    starts = np.searchsorted(rows, observations.starts)
    zig_index = np.searchsorted(rows, observations.starts[:-1] + observations.zig_index + 1) - starts[:-1] - 1
    if (zig_index + 1 >= np.diff(starts)).any():
        message = "expected at least one sensor report after scoring starts, found a scenario with none"
        raise build_refusal("ranges-impossible", message, "Shorten the sensors' intervals, or start scoring sooner.")

    def merge_columns(columns: Sequence[Floats]) -> Floats:
        return np.stack(columns)[numbers, rows]

    bearing_rad, all_nan = (
        merge_columns([entry.bearing_rad for entry in sensor_samples]),
        np.full(len(all_true), np.nan),
    )
    reported = observations.select_rows(rows)._replace(starts=starts, zig_index=zig_index, bearing_rad=bearing_rad)
    platform = list(map(merge_columns, zip(*(entry.platform for entry in sensor_samples), strict=True)))
    if ranges.contents & {SENSORS, FREQUENCY}:
        frequency_settings = [sensor.frequency for sensor in ranges.resolved_sensors.values()]
        tones = sorted({entry.source_hz for entry in frequency_settings if entry})
        columns = Sensors._make(
            (
                numbers.copy(),
                *platform[:4],
                merge_columns([np.repeat(entry.sigma_rad, observations.lengths) for entry in sensor_samples]),
                merge_columns(
                    [all_nan if entry.frequency_hz is None else entry.frequency_hz for entry in sensor_samples]
                ),
                np.array([entry.sigma_hz if entry else np.nan for entry in frequency_settings])[numbers],
                np.array([entry.sound_speed_mps if entry else SOUND_SPEED_MPS for entry in frequency_settings])[
                    numbers
                ],
                np.array([tones.index(entry.source_hz) if entry else 0 for entry in frequency_settings])[numbers],
            )
        )
        reported = reported._replace(sensors=columns)
    if reported.heights:
        reported = reported.with_heights(sensor_z_m=platform[Z], sensor_vz_mps=platform[VZ])
    for index, model in enumerate(models):
        values, sigmas = zip(*(entry.series.get(index, (all_nan, np.nan)) for entry in sensor_samples), strict=True)
        reported = reported.with_measurements(model, merge_columns(values), np.array(sigmas)[numbers])
    return Scenarios(reported, type(truth)._make(column[rows] for column in truth))
