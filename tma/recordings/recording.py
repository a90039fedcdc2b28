"""`Recording`: one contact's bearing measurements, each with the position of its sensor."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from tma.arrays import Floats, Ints, Points
from tma.errors import Refusal, build_refusal
from tma.recordings.navigation.fixes import Fixes
from tma.recordings.projection import MapProjection
from tma.recordings.read_options import ReadOptions
from tma.tracking.truth import Truth

NO_BEARING = "no bearing"


class SensorMount(NamedTuple):
    """A sensor's host platform, the host's fixes, and the offsets already applied to the sensor's measurements.

    `name` is the sensor's name in the file.
    """

    host: str
    name: str
    fixes: Fixes
    array_offset_m: float = 0.0
    clock_offset_s: float = 0.0


class OmittedMeasurements(NamedTuple):
    """Measurements that the solver does not use but the plot shows."""

    time_s: Floats
    bearing_deg: Floats


@dataclass(frozen=True)
class RecordingMetadata:
    """Information from the files other than the measurements, for the diagnostics and the plot.

    `relative_sensors` names the sensors whose bearings were rotated by ownship's heading, and `course_fallback_sensors`
    those for which its course over ground was substituted for the heading. `ignored` names what the files hold that
    was not read, such as a column. `north_sd_deg` is the standard deviation of the unknown angle between true north
    and the y axis, which is common to all bearings.
    """

    options: ReadOptions = field(default_factory=ReadOptions)
    observer: str = ""
    mounts: Mapping[str, SensorMount] = field(default_factory=dict)
    outlier_fixes_m: Points = field(default_factory=lambda: np.zeros(0, complex))
    omitted: Mapping[str, OmittedMeasurements] = field(default_factory=dict)
    relative_sensors: frozenset[str] = frozenset()
    course_fallback_sensors: frozenset[str] = frozenset()
    ignored: tuple[str, ...] = ()
    north_sd_deg: float = 0.0


@dataclass(frozen=True)
class Recording:
    """One contact's measurements, as arrays with one value per measurement, in any time order.

    x is east, y is north, and bearings are clockwise from y. A missing value is NaN, and a missing column is None.

    Attributes:
        time_s: The times. It may be None for a stationary source.
        own_x_m, own_y_m: Ownship's position, from which the solution's range is measured.
        bearing_deg: The measured bearing.
        mirror_bearing_deg: A towed array's ambiguous bearing.
        truth: The target's true state at each measurement, for the solution's `errors`.
        dated: Whether `time_s` is Unix time.
        plane: The map projection between x, y and longitude, latitude.
        left_out: The number of measurements that the reader omitted, by reason.
        notes: The reader's notes, which the solution repeats.
        files: The files that were read.
        sensor: The name of each measurement's sensor.
        sensor_x_m, sensor_y_m: The sensor's position, if it differs from ownship's.
        sensor_z_m: The sensor's height, which is negative for a depth. It is 0 where it is missing.
        frequency_hz: The received frequency.
        range_m: The measured straight-line distance from the sensor.
        elevation_deg: The measured angle above the horizontal.
        heading_deg: The heading of the sensor's platform, clockwise from y, which is the axis of a line array.
        bearing_sigma_deg, frequency_sigma_hz, range_sigma_m, elevation_sigma_deg: The standard deviation that the
            sensor states for each measurement.
        position_sigma_m: The stated standard deviation of each axis of the sensor's position.
        metadata: Other information from the files, for the diagnostics and the plot. `ignored` names what was not read.

    Example:
        >>> stations = tma.Recording(None, own_x_m=[0, 1000], own_y_m=[0, 0], bearing_deg=[45, 315])
        >>> position = tma.solve(stations, sigma_deg=1).position
        >>> round(position.x_m, -1), round(position.y_m, -1)
        (500.0, 500.0)
    """

    time_s: ArrayLike | None
    own_x_m: ArrayLike
    own_y_m: ArrayLike
    bearing_deg: ArrayLike
    mirror_bearing_deg: ArrayLike | None = None
    truth: Truth | None = None
    dated: bool = False
    plane: MapProjection | None = None
    left_out: Mapping[str, int] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()
    _: KW_ONLY
    sensor: ArrayLike | None = None
    sensor_x_m: ArrayLike | None = None
    sensor_y_m: ArrayLike | None = None
    sensor_z_m: ArrayLike | None = None
    frequency_hz: ArrayLike | None = None
    range_m: ArrayLike | None = None
    elevation_deg: ArrayLike | None = None
    heading_deg: ArrayLike | None = None
    bearing_sigma_deg: ArrayLike | None = None
    frequency_sigma_hz: ArrayLike | None = None
    range_sigma_m: ArrayLike | None = None
    elevation_sigma_deg: ArrayLike | None = None
    position_sigma_m: ArrayLike | None = None
    metadata: RecordingMetadata = field(default_factory=RecordingMetadata, repr=False)

    @property
    def sensor_names(self) -> tuple[str, ...]:
        return self._sensors[1]

    @property
    def sensor_numbers(self) -> Ints:
        return self._sensors[0]

    def get_column(self, name: str) -> Floats:
        """Return a numeric column as floats, with NaN if it is None, or raise a `Refusal` if it is malformed."""
        values, shape = getattr(self, name), np.shape(self.bearing_deg)
        try:
            if values is not None and np.asarray(values).dtype.kind in "mM":
                raise TypeError("datetime64 and timedelta64 values would convert to their own unit, not to seconds")
            column = np.full(shape, np.nan) if values is None else np.asarray(values, float)
        except (TypeError, ValueError):
            raise build_refusal(
                "not-a-number", f"expected {name} to contain numbers, found non-numeric values"
            ) from None
        if column.ndim != 1 or column.shape != shape:
            raise _make_shape_error(name, column.shape)
        return column

    @cached_property
    def _sensors(self) -> tuple[Ints, tuple[str, ...]]:
        """Each measurement's sensor index, and the sorted sensor names."""
        shape = np.shape(self.bearing_deg)
        if self.sensor is None:
            return np.zeros(shape, int), ("",)
        if (labels := np.asarray(self.sensor, object)).shape != shape:
            raise _make_shape_error("sensor", labels.shape)
        codes, names = pd.factorize(labels, use_na_sentinel=False)
        distinct, indices = np.unique([str(name) for name in names], return_inverse=True)
        return indices[codes], tuple(map(str, distinct))


def rotate_bearings(recording: Recording, angle_deg: float | Floats) -> Recording:
    """Return the recording with an angle added to every bearing and mirror bearing."""
    if not np.any(angle_deg):
        return recording
    bearing_deg, mirror_deg = map(recording.get_column, ("bearing_deg", "mirror_bearing_deg"))
    return replace(recording, bearing_deg=bearing_deg + angle_deg, mirror_bearing_deg=mirror_deg + angle_deg)


def format_dropped_counts(dropped_counts: Mapping[str, int]) -> str:
    counts = ", ".join(f"{count:,} {reason}" for reason, count in dropped_counts.items() if count)
    return f" (left out: {counts})" if counts else ""


def _make_shape_error(name: str, shape: tuple[int, ...]) -> Refusal:
    message = f"expected {name} to have one value for each of bearing_deg, found an array of shape {shape}"
    return build_refusal("wrong-shape", message, "Pass one-dimensional arrays of equal length.")
