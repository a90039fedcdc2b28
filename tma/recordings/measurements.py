"""A recording's usable measurements, in time order, and their conversion to an estimator's observations."""

from typing import NamedTuple

import numpy as np

from tma.arrays import Flags, Floats, Ints, Points
from tma.errors import build_refusal
from tma.recordings.projection import MapProjection, compute_grid_convergence_deg
from tma.recordings.recording import NO_BEARING, Recording, format_dropped_counts
from tma.tracking.observations import SOUND_SPEED_MPS, Observations, Sensors
from tma.tracking.preprocessing.averaging import build_scenario, differentiate_central
from tma.tracking.preprocessing.outliers import detect_held_values

MIN_HELD_ROWS = 10


class RecordedMeasurements(NamedTuple):
    """Measurements sorted by time. `row` indexes the recording's arrays, and `sensor` indexes its `sensor_names`."""

    row: Ints
    time_s: Floats
    own_x_m: Floats
    own_y_m: Floats
    bearing_rad: Floats
    mirror_rad: Floats
    sensor: Ints
    sensor_x_m: Floats
    sensor_y_m: Floats
    frequency_hz: Floats

    def select_rows(self, rows: Ints | Flags) -> "RecordedMeasurements":
        return RecordedMeasurements._make(column[rows] for column in self)


def tabulate_measurements(recording: Recording) -> RecordedMeasurements:
    """Return every row of `recording`, in its order. If it has no times, they are all 0."""
    own_x_m, own_y_m, frequency_hz = map(recording.get_column, ("own_x_m", "own_y_m", "frequency_hz"))
    time_s = np.zeros(len(own_x_m)) if recording.time_s is None else recording.get_column("time_s")
    x_m, y_m = own_x_m, own_y_m
    if recording.sensor_x_m is not None or recording.sensor_y_m is not None:
        x_m, y_m = map(recording.get_column, ("sensor_x_m", "sensor_y_m"))
    bearings_deg = np.array([recording.get_column("bearing_deg"), recording.get_column("mirror_bearing_deg")])
    is_valid = np.isfinite(bearings_deg) & np.isfinite(bearings_deg[0])
    bearing_rad, mirror_rad = np.radians(np.sort(np.where(is_valid, bearings_deg, np.nan) % 360, axis=0))
    frequency_hz = np.where((frequency_hz > 0) & (frequency_hz < np.inf), frequency_hz, np.nan)
    rows, sensor = np.arange(len(time_s)), recording.sensor_numbers
    return RecordedMeasurements(rows, time_s, own_x_m, own_y_m, bearing_rad, mirror_rad, sensor, x_m, y_m, frequency_hz)


def get_usable_measurements(recording: Recording) -> tuple[RecordedMeasurements, dict[str, int]]:
    """Return the complete, deduplicated bearings sorted by time, and the number of rows dropped for each reason."""
    table = tabulate_measurements(recording)
    has_bearing = np.isfinite(table.bearing_rad)
    has_position = np.isfinite(table.time_s + table.own_x_m + table.own_y_m + table.sensor_x_m + table.sensor_y_m)
    rows, mirror_rad = np.flatnonzero(has_bearing & has_position), np.where(table.mirror_rad >= 0, table.mirror_rad, -1)
    keys = np.array([table.time_s, table.sensor_x_m, table.sensor_y_m, table.bearing_rad, mirror_rad, table.sensor])
    rows = rows[np.lexsort(keys[::-1, rows])]
    distinct = rows[np.diff(keys[:, rows], prepend=np.nan).any(axis=0)]
    dropped_counts = dict(recording.left_out)
    for reason, count in {
        NO_BEARING: (~has_bearing).sum(),
        "no time or position": (has_bearing & ~has_position).sum(),
        "repeated": len(rows) - len(distinct),
    }.items():
        dropped_counts[reason] = dropped_counts.get(reason, 0) + int(count)
    dropped_counts = {reason: count for reason, count in dropped_counts.items() if count}
    if not len(rows):
        message = (
            f"expected a row with a time, a position and a bearing, found none{format_dropped_counts(dropped_counts)}"
        )
        raise build_refusal("no-cuts", message, "Check that the bearings and ownship's track cover the same times.")
    return table.select_rows(distinct), dropped_counts


def flag_held_bearings(bearings: RecordedMeasurements, plane: MapProjection | None) -> Flags:
    """Flag each sensor's bearings that only repeat its previous one. They are compared as logged, from true north."""
    is_held = np.zeros(len(bearings.row), bool)
    for rows in bearings.sensor == np.flatnonzero(np.bincount(bearings.sensor) >= MIN_HELD_ROWS)[:, None]:
        north_deg = compute_grid_convergence_deg(plane, bearings.sensor_x_m[rows], bearings.sensor_y_m[rows])
        is_held[rows] = detect_held_values(bearings.bearing_rad[rows] - np.radians(north_deg))
    return is_held


def get_other_measurements(recording: Recording, end_s: float) -> RecordedMeasurements:
    """Return the rows up to `end_s` that have a range, an elevation or a frequency, but no bearing."""
    table = tabulate_measurements(recording)
    values = table.frequency_hz, recording.get_column("range_m"), recording.get_column("elevation_deg")
    has_position = np.isfinite(table.own_x_m + table.own_y_m + table.sensor_x_m + table.sensor_y_m)
    is_other = np.isnan(table.bearing_rad) & np.isfinite(values).any(axis=0)
    return table.select_rows(is_other & has_position & (table.time_s <= end_s))


def convert_to_observations(measurements: RecordedMeasurements, sigma_rad: float | Floats) -> Observations:
    """Return one scenario with a row for each measurement. Each sensor's frequencies are of one tone."""
    time_s, row_count = measurements.time_s, len(measurements.time_s)
    position_m, velocity_mps = get_sensor_positions_m(measurements), np.zeros(row_count, complex)
    for rows in measurements.sensor == np.flatnonzero(np.bincount(measurements.sensor) > 1)[:, None]:
        velocity_mps[rows] = differentiate_central(time_s[rows], position_m[rows])
    sensors = Sensors(
        number=measurements.sensor,
        x_m=measurements.sensor_x_m,
        y_m=measurements.sensor_y_m,
        vx_mps=velocity_mps.imag,
        vy_mps=velocity_mps.real,
        sigma_rad=np.full(row_count, sigma_rad),
        frequency_hz=measurements.frequency_hz,
        frequency_sigma_hz=np.zeros(row_count),  # The default estimator and `average_observations` estimate it.
        sound_speed_mps=np.full(row_count, SOUND_SPEED_MPS),
        tone=np.zeros(row_count, np.int64),
    )
    return build_scenario(time_s, measurements.own_x_m, measurements.own_y_m, measurements.bearing_rad, sensors)


def get_sensor_positions_m(measurements: RecordedMeasurements) -> Points:
    return np.asarray(measurements.sensor_y_m + 1j * measurements.sensor_x_m, complex)
