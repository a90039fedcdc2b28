"""The steps from a recording to an estimator's observations."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tma.arrays import Flags, Floats, Ints
from tma.recordings.ambiguity import resolve_left_right_ambiguity
from tma.recordings.diagnostics.drift_angle import correct_drift_angle
from tma.recordings.diagnostics.subsample import Subsample
from tma.recordings.measurements import (
    RecordedMeasurements,
    convert_to_observations,
    flag_held_bearings,
    get_other_measurements,
    get_usable_measurements,
)
from tma.recordings.observers import separate_observers
from tma.recordings.recording import NO_BEARING, Recording, rotate_bearings
from tma.recordings.solver_options import SolverOptions, add_default_drift, resolve_sensor_models
from tma.tracking import Elevation, Observations, Range, SensorModel
from tma.units import DEGREE

MIN_ARRAY_SPEED_MPS = 1e-6  # The axis of a line array is passed on as the direction of its velocity.


class CleanRecording(NamedTuple):
    """A recording whose known biases have been subtracted, and what is declared of its sensors' other errors.

    `bias_sd_deg` is the deviation of a further bias in all bearings, and `log_range_sd` a further deviation of the
    logarithm of the range. The navigation causes both.
    """

    recording: Recording
    options: SolverOptions
    sensors: tuple[SensorModel, ...]
    bias_sd_deg: float = 0.0
    log_range_sd: float = 0.0


class SolverInput(NamedTuple):
    """A recording's `observations`. Those at `bearing_rows` are `measurements`, and the others have no bearing.

    The bearings that are `is_held` repeat an earlier one, and are NaN in `observations`.
    """

    source: CleanRecording
    measurements: RecordedMeasurements
    dropped_counts: dict[str, int]
    observations: Observations
    bearing_rows: Ints
    is_held: Flags
    sensors: tuple[SensorModel, ...]
    notes: list[str]

    @property
    def recording(self) -> Recording:
        return self.source.recording

    @property
    def options(self) -> SolverOptions:
        return self.source.options

    def replace_bearings(self, bearing_rad: Floats) -> "SolverInput":
        column = self.observations.bearing_rad.copy()
        column[self.bearing_rows] = np.where(self.is_held, np.nan, bearing_rad)
        measurements = self.measurements._replace(bearing_rad=bearing_rad)
        return self._replace(measurements=measurements, observations=self.observations._replace(bearing_rad=column))


def clean_navigation(recording: Recording, options: SolverOptions) -> CleanRecording:
    """Separate interleaved observers, subtract known biases, and correct for a heading that was not logged.

    Each observer's fixes were already cleaned when the files were read, before they were interpolated.
    """
    recording = separate_observers(recording)
    sensors, notes = resolve_sensor_models(recording, options)
    if any(biases_deg := [sensor.bias_deg for sensor in sensors]):
        recording = rotate_bearings(recording, -np.array(biases_deg)[recording.sensor_numbers])
        sensors = tuple(replace(sensor, bias_deg=0) for sensor in sensors)
    if notes:
        recording = replace(recording, notes=(*recording.notes, *notes))
    north_sd_deg = recording.metadata.north_sd_deg
    if not recording.metadata.course_fallback_sensors:
        return CleanRecording(recording, options, sensors, north_sd_deg)
    recording, bias_sd_deg, log_range_sd = correct_drift_angle(recording, Subsample.from_recording(recording))
    return CleanRecording(recording, options, sensors, math.hypot(bias_sd_deg, north_sd_deg), log_range_sd)


def build_observations(source: CleanRecording) -> SolverInput:
    """Select the usable measurements, resolve any mirror bearings, and find the held ones."""
    recording, options, sensors, notes = source.recording, source.options, source.sensors, list[str]()
    bearings, dropped_counts = get_usable_measurements(recording)
    is_held, measurements = flag_held_bearings(bearings, recording.plane), resolve_left_right_ambiguity(bearings)
    table = measurements._replace(bearing_rad=np.where(is_held, np.nan, measurements.bearing_rad))
    bearing_rows, axis_rad = np.arange(len(is_held)), (bearings.bearing_rad + bearings.mirror_rad) / 2
    if NO_BEARING in dropped_counts and len((others := get_other_measurements(recording, table.time_s[-1])).row):
        table = RecordedMeasurements._make(map(np.concatenate, zip(others, table, strict=True)))
        order = np.argsort(table.time_s, kind="stable")
        table, bearing_rows = table.select_rows(order), np.flatnonzero(order >= len(others.row))

    observations = convert_to_observations(table, _get_sigmas(recording, "bearing_sigma_deg", table) * DEGREE)
    if options.propagation_speed_mps:
        observations = observations.with_sensors(sound_speed_mps=options.propagation_speed_mps)
    observations = _add_ranges_and_elevations(observations, recording, table, options)
    if observations.heights:
        heading_rad = recording.get_column("heading_deg")[table.row] * DEGREE
        heading_rad[bearing_rows] = np.where(np.isnan(axis_rad), heading_rad[bearing_rows], axis_rad)
        observations = _align_velocities(observations, heading_rad)
    if recording.position_sigma_m is not None:
        sensors = _add_stated_position_errors(sensors, _get_sigmas(recording, "position_sigma_m", table), table.sensor)
    if recording.plane and not options.stationary:
        sensors, notes = add_default_drift(sensors, measurements)
    return SolverInput(source, measurements, dropped_counts, observations, bearing_rows, is_held, sensors, notes)


def _get_sigmas(recording: Recording, name: str, table: RecordedMeasurements) -> Floats:
    """Return the stated deviations. A row that has none gets its sensor's largest, or NaN if its sensor has none."""
    if getattr(recording, name) is None:
        return np.full(len(table.row), np.nan)
    sigmas, largest = recording.get_column(name)[table.row], np.full(len(recording.sensor_names), np.nan)
    sigmas = np.where((sigmas > 0) & (sigmas < np.inf), sigmas, np.nan)
    np.fmax.at(largest, table.sensor, sigmas)
    return np.where(np.isnan(sigmas), largest[table.sensor], sigmas)


def _add_ranges_and_elevations(
    observations: Observations, recording: Recording, table: RecordedMeasurements, options: SolverOptions
) -> Observations:
    """Add those series, with a deviation of 0 where none is stated, and the heights if anything needs them."""
    if recording.range_m is not None:
        range_m = recording.get_column("range_m")[table.row]
        if (is_valid := (range_m > 0) & (range_m < np.inf)).any():
            sigma_m = np.nan_to_num(_get_sigmas(recording, "range_sigma_m", table))
            observations = observations.with_measurements(Range(), np.where(is_valid, range_m, np.nan), sigma_m)
    if recording.elevation_deg is not None:
        elevation_deg = recording.get_column("elevation_deg")[table.row]
        if (is_valid := np.abs(elevation_deg) <= 90).any():
            sigma_rad = np.nan_to_num(_get_sigmas(recording, "elevation_sigma_deg", table)) * DEGREE
            elevation_rad = np.where(is_valid, elevation_deg, np.nan) * DEGREE
            observations = observations.with_measurements(Elevation(), elevation_rad, sigma_rad)
    if options.height_m is None and Elevation() not in observations.models:
        return observations
    return observations.with_heights(own_z_m=np.nan_to_num(recording.get_column("sensor_z_m")[table.row]))


def _align_velocities(observations: Observations, heading_rad: Floats) -> Observations:
    """Turn each sensor's velocity onto its heading, where that is known, since it stands for a line array's axis."""
    sensors, is_known = observations.sensor_columns, np.isfinite(heading_rad)
    speed_mps = np.maximum(np.hypot(sensors.vx_mps, sensors.vy_mps), MIN_ARRAY_SPEED_MPS)
    is_forward = ~(sensors.vx_mps * np.sin(heading_rad) + sensors.vy_mps * np.cos(heading_rad) < 0)
    velocity_mps = np.where(is_forward, speed_mps, -speed_mps) * np.exp(1j * np.nan_to_num(heading_rad))
    return observations.with_sensors(
        vx_mps=np.where(is_known, velocity_mps.imag, sensors.vx_mps),
        vy_mps=np.where(is_known, velocity_mps.real, sensors.vy_mps),
    )


def _add_stated_position_errors(
    sensors: tuple[SensorModel, ...], sigma_m: Floats, number: Ints
) -> tuple[SensorModel, ...]:
    return tuple(
        replace(sensor, position_sd_m=min(float(np.median(stated_m)), 1e6))
        if not sensor.position_sd_m and len(stated_m := sigma_m[(number == index) & np.isfinite(sigma_m)])
        else sensor
        for index, sensor in enumerate(sensors)
    )
