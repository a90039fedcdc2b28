"""The input type of every estimator. The earth is flat, x is east, y is north, and angles are clockwise from north."""

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tma.arrays import Flags, Floats, Ints
from tma.tracking.column_checks import check_columns
from tma.tracking.contents import FREQUENCY, HEIGHT, MEASUREMENTS, SENSORS

if TYPE_CHECKING:
    from tma.tracking.models.measurement import MeasurementModel

SOUND_SPEED_MPS = 1500.0

Columns = dict[str, Any]  # Arrays by name.
ScenarioSelection = int | slice | Sequence[int] | Ints | Flags


class Sensors(NamedTuple):
    """The sensor of each row of `Observations`. Each column has one value per row.

    Attributes:
        number: The sensor's index, from 0.
        x_m, y_m, vx_mps, vy_mps: Its position and velocity.
        sigma_rad: The standard deviation of the bearing.
        frequency_hz, frequency_sigma_hz: The received frequency, which is NaN where none was measured, and its standard
            deviation.
        sound_speed_mps: The signal's speed.
        tone: Rows with the same value measure the same emitted frequency, which is unknown to estimators.
    """

    number: Ints
    x_m: Floats
    y_m: Floats
    vx_mps: Floats
    vy_mps: Floats
    sigma_rad: Floats
    frequency_hz: Floats
    frequency_sigma_hz: Floats
    sound_speed_mps: Floats
    tone: Ints


class Prior(NamedTuple):
    """A Gaussian prior on the target's (x, y, vx, vy), followed in three dimensions by (z, vz), for all filters.

    It applies at the scenario's first measurement.

    Attributes:
        mean: [scenarios, 4 or 6], in metres and metres per second.
        covariance: [scenarios, 4 or 6, 4 or 6].
        includes_bearing: For each scenario, 1 if the prior was constructed from the first bearing, and otherwise 0. It
            then applies at that row and replaces it, so that filters do not use the bearing twice.
    """

    mean: Floats
    covariance: Floats
    includes_bearing: Ints


class Heights(NamedTuple):
    """The vertical columns of three-dimensional `Observations`. Each has one value per row.

    Attributes:
        own_z_m, own_vz_mps: The height and the upward velocity of ownship.
        sensor_z_m, sensor_vz_mps: Those of the row's sensor.
    """

    own_z_m: Floats
    own_vz_mps: Floats
    sensor_z_m: Floats
    sensor_vz_mps: Floats


class MeasurementSeries(NamedTuple):
    """The values of one measurement model at each row of `Observations`.

    Attributes:
        model: What was measured.
        value: In the model's units. It is NaN where nothing was measured.
        sigma: The standard deviation of each value.
    """

    model: "MeasurementModel"
    value: Floats
    sigma: Floats


GROUPS: dict[str, Any] = {"sensors": Sensors, "prior": Prior, "heights": Heights}  # The optional groups of columns.
INTEGER_COLUMNS = ("starts", "zig_index", "number", "tone", "includes_bearing")


class Observations(NamedTuple):
    """The input of every estimator: one or more concatenated scenarios.

    A row is one measurement by one sensor. Rows are sorted by time, and simultaneous measurements have equal times.
    x is east and y is north.

    Attributes:
        starts: Scenario i has the rows from `starts[i]` up to `starts[i + 1]`.
        zig_index: For each scenario, the index within it of the last row that needs no estimate. −1 requests the whole
            track.
        sigma_rad: For each scenario, the standard deviation of the bearings, unless there are `sensors`.
        time_s: The time of each row.
        own_x_m, own_y_m, own_vx_mps, own_vy_mps: Ownship's position and velocity at each row.
        bearing_rad: Each row's bearing, clockwise from north. A dropped bearing is NaN.
        sensors: Each row's sensor. If it is None, there is one sensor, on ownship.
        prior: What filters start from.
        heights: If it is given, the problem is three-dimensional.
        measurements: Whatever else the rows' sensors measured.
        process_noise_m2_s3: The intensity of the target's white acceleration if the problem declares one, or else 0.

    Example:
        Ownship is at the origin, a buoy is 4 km east of it, and the target moves east along y = 3 km.

        >>> time_s, sensor_x_m, zeros = np.repeat(np.arange(0, 300, 10), 2), np.tile([0, 4000], 30), np.zeros(60)
        >>> bearing_rad = np.arctan2(1000 + 5 * time_s - sensor_x_m, 3000)
        >>> crossed = tma.Observations([0, 60], [-1], [0.01], time_s, zeros, zeros, zeros, zeros, bearing_rad)
        >>> estimates = tma.estimate(crossed.with_sensors(number=np.tile([0, 1], 30), x_m=sensor_x_m), "ekf")
        >>> round(estimates.east_m[-1]), round(estimates.north_m[-1])
        (2450, 3000)
    """

    starts: Ints
    zig_index: Ints
    sigma_rad: Floats
    time_s: Floats
    own_x_m: Floats
    own_y_m: Floats
    own_vx_mps: Floats
    own_vy_mps: Floats
    bearing_rad: Floats
    sensors: Sensors | None = None
    prior: Prior | None = None
    heights: Heights | None = None
    measurements: tuple[MeasurementSeries, ...] = ()
    process_noise_m2_s3: float = 0.0

    @property
    def scenarios(self) -> int:
        """The number of scenarios."""
        return len(self.starts) - 1

    @property
    def dimensions(self) -> int:
        """2, or 3 if there are `heights`."""
        return 2 if self.heights is None else 3

    @property
    def lengths(self) -> Ints:
        """The number of rows in each scenario."""
        return np.subtract(self.starts[1:], self.starts[:-1])

    @property
    def scored_starts(self) -> Ints:
        """Each scenario's offset in the rows of the estimates, in the format of `starts`."""
        return compute_offsets(self.lengths - self.zig_index - 1)

    @property
    def scored_rows(self) -> Ints:
        """The row of the observations that each row of the estimates belongs to."""
        return concatenate_ranges(self.starts[:-1] + self.zig_index + 1, self.lengths - self.zig_index - 1)

    @property
    def sensor_columns(self) -> Sensors:
        """Return `sensors` or, without them, the same columns for one bearings-only sensor on ownship."""
        if self.sensors is not None:
            return self.sensors
        zeros, nans = np.zeros(len(self.time_s), np.int64), np.full(len(self.time_s), np.nan)
        ownship = self.own_x_m, self.own_y_m, self.own_vx_mps, self.own_vy_mps
        sigma_rad, sound_speed_mps = np.repeat(self.sigma_rad, self.lengths), np.full(len(zeros), SOUND_SPEED_MPS)
        return Sensors(zeros, *ownship, sigma_rad, nans, nans, sound_speed_mps, zeros)

    @property
    def contents(self) -> frozenset[str]:
        """The names from `tma.tracking.contents` that an estimator must read to use all of these observations."""
        is_present = {MEASUREMENTS: bool(self.measurements), HEIGHT: self.heights is not None}
        if sensors := self.sensors:
            is_ownship_sensor = (sensors.x_m == self.own_x_m) & (sensors.y_m == self.own_y_m) & (sensors.number == 0)
            is_ownship_sensor &= sensors.sigma_rad == np.repeat(self.sigma_rad, self.lengths)
            is_present |= {SENSORS: not is_ownship_sensor.all(), FREQUENCY: not np.isnan(sensors.frequency_hz).all()}
        return frozenset(name for name, present in is_present.items() if present)

    def with_sensors(self, **columns: ArrayLike) -> "Observations":
        """Return a copy with these `columns` of `Sensors`, each one value or one per row. The others are unchanged."""
        return self._replace(sensors=self.sensor_columns._replace(**self._broadcast_columns(columns)))

    def with_heights(self, **columns: ArrayLike) -> "Observations":
        """Return a three-dimensional copy with these `columns` of `Heights`, each as one value or one per row.

        A column that has never been given is that of ownship for the sensor, and zero for ownship.
        """
        if self.heights is not None:
            return self._replace(heights=self.heights._replace(**self._broadcast_columns(columns)))
        ownship = {name: columns.get(name, 0) for name in ("own_z_m", "own_vz_mps")}
        defaults = ownship | {"sensor_z_m": ownship["own_z_m"], "sensor_vz_mps": ownship["own_vz_mps"]}
        return self._replace(heights=Heights(**self._broadcast_columns(defaults | columns)))

    def with_measurements(self, model: "MeasurementModel", value: ArrayLike, sigma: ArrayLike) -> "Observations":
        """Return a copy in which each row's sensor also measures `model`.

        Args:
            model: For example, `tma.tracking.Range()`.
            value: One measurement per row, in the model's units, or NaN where there is none.
            sigma: The standard deviation of the noise, as one value or one per row.
        """
        columns = self._broadcast_columns({"value": value, "sigma": sigma}, f"{type(model).__name__}.")
        return self._replace(measurements=(*self.measurements, MeasurementSeries(model, **columns)))

    def _broadcast_columns(self, columns: Columns, prefix: str = "") -> Columns:
        row_count = len(self.time_s)
        for name, values in columns.items():
            if np.shape(values) not in ((), (1,), (row_count,)):
                raise ValueError(f"cannot broadcast {prefix}{name} of shape {np.shape(values)} to {row_count} rows")
        return {name: np.full(row_count, values, get_column_dtype(name)) for name, values in columns.items()}

    def whole_track(self) -> "Observations":
        """Return the same observations with `zig_index` = −1, which requests an estimate at every row."""
        return self._replace(zig_index=np.full(self.scenarios, -1))

    def take(self, scenarios: ScenarioSelection, lengths: Ints | None = None) -> "Observations":
        """Return a copy of `scenarios` (an index, indices, a slice or a mask), truncated to `lengths` rows."""
        scenarios = resolve_indices(scenarios, self.scenarios)
        if lengths is None:
            lengths = self.starts[scenarios + 1] - self.starts[scenarios]
        subset = self.select_rows(concatenate_ranges(self.starts[scenarios], lengths))
        subset = subset._replace(prior=self.prior and Prior._make(column[scenarios] for column in self.prior))
        return Observations(compute_offsets(lengths), self.zig_index[scenarios], self.sigma_rad[scenarios], *subset[3:])

    def select_rows(self, rows: Ints | slice) -> "Observations":
        """Return these `rows` of each per-row column. The caller must set `starts` and `zig_index` to match."""
        sensors = self.sensors and Sensors._make(column[rows] for column in self.sensors)
        heights = self.heights and Heights._make(column[rows] for column in self.heights)
        series = tuple(MeasurementSeries(model, value[rows], sigma[rows]) for model, value, sigma in self.measurements)
        row_columns = (column[rows] for column in self[3:9])
        return Observations._make(
            (*self[:3], *row_columns, sensors, self.prior, heights, series, self.process_noise_m2_s3)
        )

    @staticmethod
    def concatenate_parts(parts: Sequence["Observations"]) -> "Observations":
        """Return the scenarios of all `parts`, in order."""
        if any(part.sensors for part in parts):
            parts = [part.with_sensors() for part in parts]
        tables, models = [part.to_columns() for part in parts], parts[0].models
        if any(table.keys() != tables[0].keys() for table in tables) or any(part.models != models for part in parts):
            raise ValueError("expected all of the parts to have a prior, or none, and the same heights and models")
        columns = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
        if len(intensities := {part.process_noise_m2_s3 for part in parts}) > 1:
            raise ValueError(f"expected all of the parts to have the same process_noise_m2_s3, found {intensities}")
        columns["starts"] = compute_offsets(np.concatenate([part.lengths for part in parts]))
        return Observations.from_columns(columns, models, *intensities)

    @property
    def models(self) -> "tuple[MeasurementModel, ...]":
        return tuple(series.model for series in self.measurements)

    def to_columns(self) -> Columns:
        """Return every array that is present, by a name such as "time_s", "sensors.x_m" or "measurements.0.value"."""
        columns = dict(zip(self._fields[:9], self[:9], strict=True))
        for group in GROUPS:
            if (arrays := getattr(self, group)) is not None:
                columns |= {f"{group}.{name}": column for name, column in zip(arrays._fields, arrays, strict=True)}
        for index, series in enumerate(self.measurements):
            columns |= {f"measurements.{index}.value": series.value, f"measurements.{index}.sigma": series.sigma}
        return columns

    @staticmethod
    def from_columns(
        columns: Columns, models: "Sequence[MeasurementModel]" = (), process_noise_m2_s3: float = 0.0
    ) -> "Observations":
        """Return the observations whose `to_columns` gives `columns`. The prior's arrays may be flattened.

        `models` has the model of each of the `measurements`, and `process_noise_m2_s3` is the attribute of that name.
        """
        groups = {
            name: group._make(columns[f"{name}.{field}"] for field in group._fields)
            for name, group in GROUPS.items()
            if f"{name}.{group._fields[0]}" in columns
        }
        if prior := groups.get("prior"):
            groups["prior"] = reshape_prior(prior, 6 if "heights" in groups else 4)
        series = tuple(
            MeasurementSeries(model, columns[f"measurements.{index}.value"], columns[f"measurements.{index}.sigma"])
            for index, model in enumerate(models)
        )
        arrays = *map(columns.get, Observations._fields[:9]), *map(groups.get, GROUPS)
        return Observations._make((*arrays, series, float(process_noise_m2_s3)))

    def validate_columns(self) -> "Observations":
        """Return these observations with the dtypes that kernels expect, or raise a ValueError that names a column."""
        columns = {name: _convert_column(name, column) for name, column in self.to_columns().items()}
        observations = Observations.from_columns(columns, self.models, self.process_noise_m2_s3)
        check_columns(observations)
        return observations

    def find_first_bearing_rows(self) -> Ints:
        """Return each scenario's first row that has a bearing, or its last row if none has."""
        return self._find_first_rows(~np.isnan(self.bearing_rad))

    def find_initial_rows(self) -> Ints:
        """Return the row at which a filter starts in each scenario: the first with a measurement besides frequency.

        A prior that includes the first bearing applies at that bearing's row.
        """
        bearing_rows = rows = self.find_first_bearing_rows()
        for series in self.measurements:
            rows = np.minimum(rows, self._find_first_rows(~np.isnan(series.value)))
        return np.where(self.prior.includes_bearing, bearing_rows, rows) if self.prior else rows

    def _find_first_rows(self, mask: Flags) -> Ints:
        rows = np.append(np.flatnonzero(mask), len(self.time_s))
        return np.minimum(rows[np.searchsorted(rows, self.starts[:-1])], self.starts[1:] - 1)

    def last_bearing_rad(self) -> Floats:
        """Return the scenario's most recent bearing at each row, or NaN before its first bearing."""
        rows = np.where(np.isnan(self.bearing_rad), 0, np.arange(len(self.time_s)))
        rows[self.starts[:-1]] = self.starts[:-1]
        return self.bearing_rad[np.maximum.accumulate(rows)]


@cache
def get_column_dtype(column: str) -> type:
    return np.int64 if column.rpartition(".")[2] in INTEGER_COLUMNS else np.float64


def reshape_prior(prior: Prior, size: int) -> Prior:
    """Return `prior` with a leading axis of scenarios, or raise a ValueError unless its state has `size` entries."""
    mean, covariance = np.asarray(prior.mean, float), np.asarray(prior.covariance, float)
    if mean.size % size or mean.shape[1:] not in ((), (size,)) or covariance.size % (size * size):
        raise ValueError(
            f"prior.mean has shape {mean.shape} and prior.covariance {covariance.shape}; "
            f"expected a state of {size} entries in {size // 2} dimensions"
        )
    return Prior(mean.reshape(-1, size), covariance.reshape(-1, size, size), np.reshape(prior.includes_bearing, -1))


def _convert_column(name: str, column: ArrayLike) -> Any:
    try:
        array: Any = np.asarray(column, get_column_dtype(name), order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}") from error
    return array if array.flags.writeable else array.copy()  # Numba would compile again for a read-only array.


def resolve_indices(selection: ScenarioSelection, scenario_count: int) -> Ints:
    """Return the non-negative indices that `selection` denotes, by the rules of NumPy's indexing."""
    if isinstance(selection, slice):
        return np.arange(*selection.indices(scenario_count))
    indices = np.atleast_1d(selection)
    if indices.dtype == bool and indices.shape == (scenario_count,):
        return np.flatnonzero(indices)
    if indices.ndim > 1 or (indices.size and indices.dtype.kind not in "iu"):
        raise TypeError(f"expected an index, indices, a slice or a mask of {scenario_count} values, found {selection}")
    if (is_outside := (indices < -scenario_count) | (indices >= scenario_count)).any():
        raise IndexError(f"expected an index below scenario_count={scenario_count}, found {indices[is_outside][0]}")
    return indices.astype(np.int64) % scenario_count


def compute_offsets(lengths: Ints) -> Ints:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, out=offsets[1:])
    return offsets


def concatenate_ranges(starts: Ints, lengths: Ints) -> Ints:
    """Return the concatenation of the integer ranges [start, start + length)."""
    offsets = compute_offsets(lengths)
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)
