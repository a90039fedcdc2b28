"""The kernels' view of `Observations`: a `Report` for each row, and a table of the measurements besides bearings.

Numba specialises a kernel on whether `sensors`, `heights` and the table are None, and removes a branch on such an
argument. So bearings from one sensor on ownship pay nothing for the general case, in compile time or at run time.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from tma.arrays import Floats, Ints
from tma.errors import build_refusal
from tma.jit.decorator import kernel
from tma.tracking.models.compilation import CompiledModel, compile_model
from tma.tracking.models.measurement import Doppler, Elevation, Kinematics, MeasurementModel
from tma.tracking.observations import Heights, Observations, Sensors

# A deviation of zero would give a measurement infinite weight, so estimators raise it to these.
MIN_SIGMA_RAD = 1e-4
MIN_RELATIVE_FREQUENCY_SIGMA = 1e-7
ZERO_SIGMA_SUBSTITUTE = 1e-6  # For any other model, multiplied by 1 + |value|.

# The columns of a table's entries. The model's parameters fill the rest.
ADDRESS, VALUE, SIGMA, TONE, PARAMETERS = range(5)
NO_TONE = -1


class Report(NamedTuple):
    """The kinematics of one row's sensor, and its bearing, which is NaN if it took none."""

    x_m: float
    y_m: float
    vx_mps: float
    vy_mps: float
    z_m: float
    vz_mps: float
    bearing_rad: float
    sigma_rad: float
    row: int


class MeasurementTable(NamedTuple):
    """Every measurement besides the bearings, in order of row. Within a row, a frequency comes last."""

    entries: Floats  # [measurements, columns]
    rows: Ints  # The row of each entry.
    offsets: Ints  # Row i has the entries from offsets[i] up to offsets[i + 1].


class TableEntry(NamedTuple):
    """One measurement. For a frequency, the model's prediction is multiplied by the emitted frequency of `tone`."""

    model: CompiledModel
    value: float
    sigma: float
    tone: int


def count_tones(observations: Observations) -> int:
    """Return the number of emitted frequencies that an estimator must allocate."""
    if (sensors := observations.sensors) is None:
        return 0
    return int(sensors.tone[~np.isnan(sensors.frequency_hz)].max(initial=-1)) + 1


def needs_table(observations: Observations) -> bool:
    """Return whether the observations are more than bearings in a plane."""
    if observations.measurements or observations.heights:
        return True
    return observations.sensors is not None and not np.isnan(observations.sensors.frequency_hz).all()


def build_kernel_input(observations: Observations, has_table: bool) -> tuple[Observations, MeasurementTable | None]:
    """Return observations that Numba can type, without their prior, and the table if `has_table`."""
    if not has_table:
        return observations._replace(prior=None), None
    table = _build_table(observations)
    heights = observations.heights or Heights._make([np.zeros(len(observations.time_s))] * 4)
    return observations._replace(
        sensors=observations.sensor_columns, prior=None, heights=heights, measurements=()
    ), table


def _build_table(observations: Observations) -> MeasurementTable:
    series: list[tuple[Any, ...]] = []  # Each model's columns, as one number or one for each row.
    for model, value, sigma in observations.measurements:
        check_model(model, observations.dimensions)
        address, parameters = compile_model(model)
        series.append((address, value, limit_sigma(value, sigma, False), NO_TONE, *parameters))
    if (sensors := observations.sensors) and not np.isnan(sensors.frequency_hz).all():
        sigma_hz = limit_sigma(sensors.frequency_hz, sensors.frequency_sigma_hz, True)
        address = compile_model(Doppler()).address
        series.append((address, sensors.frequency_hz, sigma_hz, sensors.tone, sensors.sound_speed_mps))
    row_count, width = len(observations.time_s), max(map(len, series), default=PARAMETERS)
    entries = np.zeros((row_count, len(series), width))
    for index, columns in enumerate(series):
        for column, values in enumerate(columns):
            entries[:, index, column] = values
    return _compact_table(entries)


@kernel
def _compact_table(entries: Floats) -> MeasurementTable:
    """Drop the NaN values from [rows, models, columns], in place."""
    row_count, model_count, width = entries.shape
    compact, rows = entries.reshape(row_count * model_count, width), np.empty(row_count * model_count, np.int64)
    offsets, count = np.zeros(row_count + 1, np.int64), 0
    for row in range(row_count):
        for index in range(model_count):
            if not math.isnan(entries[row, index, VALUE]):
                for column in range(width):
                    compact[count, column] = entries[row, index, column]
                rows[count], count = row, count + 1
        offsets[row + 1] = count
    return MeasurementTable(compact[:count], rows[:count], offsets)


def limit_sigma(value: Any, sigma: Any, is_frequency: bool) -> Any:
    """Return the deviation that estimators use for `value`. Both may be numbers or arrays."""
    if is_frequency:
        return np.maximum(sigma, MIN_RELATIVE_FREQUENCY_SIGMA * value)
    return sigma + (sigma == 0) * ZERO_SIGMA_SUBSTITUTE * (1 + abs(value))


def check_model(model: object, dimensions: int) -> None:
    if not isinstance(model, MeasurementModel):
        raise build_refusal("bad-model", f"expected an instance of a MeasurementModel, found {model!r}")
    if isinstance(model, Doppler):
        fix = "Use `with_sensors(frequency_hz=..., frequency_sigma_hz=...)`, which also takes each row's tone."
        raise build_refusal("bad-model", "Doppler cannot be a series in `Observations.measurements`", fix)
    if isinstance(model, Elevation) and dimensions == 2:
        fix = "Call `with_heights()` on the observations."
        raise build_refusal(
            "bad-model", "Elevation needs three dimensions, and these observations have no heights", fix
        )


@kernel(inline=True)
def get_report(observations: Observations, scenario: int, row: int) -> Report:
    return _get_report(observations, observations.sensors, observations.heights, scenario, row)


@kernel(inline=True)
def _get_report(
    observations: Observations, sensors: Sensors | None, heights: Heights | None, scenario: int, row: int
) -> Report:
    z_m, vz_mps, bearing_rad = 0.0, 0.0, observations.bearing_rad[row]
    if heights is not None:
        z_m, vz_mps = heights.sensor_z_m[row], heights.sensor_vz_mps[row]
    if sensors is None:
        x_m, y_m = observations.own_x_m[row], observations.own_y_m[row]
        vx_mps, vy_mps = observations.own_vx_mps[row], observations.own_vy_mps[row]
        return Report(x_m, y_m, vx_mps, vy_mps, z_m, vz_mps, bearing_rad, observations.sigma_rad[scenario], row)
    x_m, y_m, vx_mps, vy_mps = sensors.x_m[row], sensors.y_m[row], sensors.vx_mps[row], sensors.vy_mps[row]
    return Report(x_m, y_m, vx_mps, vy_mps, z_m, vz_mps, bearing_rad, sensors.sigma_rad[row], row)


@kernel(inline=True)
def get_sensor(report: Report) -> Kinematics:
    return Kinematics(report.x_m, report.y_m, report.vx_mps, report.vy_mps, report.z_m, report.vz_mps)


@kernel(inline=True)
def remove_bearing(report: Report) -> Report:
    x_m, y_m, vx_mps, vy_mps, z_m, vz_mps, _, sigma_rad, row = report
    return Report(x_m, y_m, vx_mps, vy_mps, z_m, vz_mps, np.nan, sigma_rad, row)


@kernel(inline=True)
def has_measurement(report: Report, entries: Floats | None) -> bool:
    if entries is not None and len(entries) > 0:
        return True
    return not math.isnan(report.bearing_rad)


@kernel(inline=True)
def get_entries(table: MeasurementTable | None, first_row: int, end_row: int) -> Floats | None:
    """Return the entries of the rows from `first_row` up to `end_row`, or None if there is no table."""
    if table is None:
        return None
    return table.entries[table.offsets[first_row] : table.offsets[end_row]]


@kernel(inline=True)
def get_entry(entries: Floats, index: int) -> TableEntry:
    entry = entries[np.uint64(index)]
    return TableEntry(
        CompiledModel(int(entry[ADDRESS]), entry[PARAMETERS:]), entry[VALUE], entry[SIGMA], int(entry[TONE])
    )
