"""A recording's measurements, decimated and normalised for the coarse fit."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tma.arrays import Floats, Ints
from tma.recordings.ambiguity import resolve_left_right_ambiguity
from tma.recordings.diagnostics.coarse_fit import CoarseFitData
from tma.recordings.measurements import RecordedMeasurements, get_sensor_positions_m, get_usable_measurements
from tma.recordings.navigation.fixes import Fixes, compute_extent_m
from tma.recordings.recording import Recording, SensorMount
from tma.tracking.preprocessing.averaging import average_angles, average_bins
from tma.tracking.preprocessing.noise import estimate_bearing_noise_rad
from tma.units import DEGREE

MAX_MEASUREMENTS, MAX_ROWS = 1500, 100
MIN_SIGMA_RAD = 0.08 * DEGREE  # The accuracy limit of the projection and of the coarse fit's turn model.
BIAS_SD_RAD = 2 * DEGREE  # The prior standard deviation of each sensor's bias, relative to the first sensor.
MAX_BIASED_SENSORS = 8
MIN_MEASUREMENT_TIMES = 12


@dataclass(frozen=True)
class Subsample:
    """A uniformly decimated subset of a recording's measurements, with any mirror bearings, and each sensor's mount."""

    measurements: RecordedMeasurements
    mounts: dict[int, SensorMount]

    @classmethod
    def from_recording(cls, recording: Recording) -> "Subsample":
        return cls.from_measurements(recording, get_usable_measurements(recording)[0])

    @classmethod
    def from_measurements(cls, recording: Recording, measurements: RecordedMeasurements) -> "Subsample":
        return cls(
            measurements.select_rows(_decimate_rows(measurements.sensor, MAX_MEASUREMENTS)),
            get_mounts(recording, measurements),
        )

    @property
    def can_be_fitted(self) -> bool:
        return len(np.unique(self.measurements.time_s)) >= MIN_MEASUREMENT_TIMES and self.extent_m > 0

    @cached_property
    def bin_indices(self) -> Ints:
        """The bin index of each measurement. A bin contains one sensor's measurements from one short time interval."""
        time_s, sensor = self.measurements.time_s, self.measurements.sensor
        if len(time_s) <= MAX_ROWS:
            return np.arange(len(time_s))
        interval_count = max(MAX_ROWS // len(self.mounts), 20)
        interval = ((time_s - time_s[0]) / np.ptp(time_s) * interval_count).astype(int).clip(max=interval_count - 1)
        return np.unique(interval * (sensor.max() + 1) + sensor, return_inverse=True)[1]

    @cached_property
    def extent_m(self) -> float:
        return compute_extent_m(get_sensor_positions_m(self.measurements))

    @cached_property
    def speed_mps(self) -> float:
        """The highest median speed of any sensor."""
        tracks = [mount.fixes for mount in self.mounts.values() if len(mount.fixes.time_s) > 1]
        return max((float(np.median(np.abs(np.diff(t.position_m)) / np.diff(t.time_s))) for t in tracks), default=0.0)

    @cached_property
    def sigma_rad(self) -> Floats:
        """Each bin's noise standard deviation, estimated per sensor. It barely depends on the input hypothesis."""
        time_s, bearing_rad = self._average_bins(self.measurements.time_s), self._average_bearings(self.measurements)
        sensor = self._average_bins(self.measurements.sensor).round()
        sigma_rad = np.empty(len(time_s))
        counts = np.bincount(self.bin_indices)
        for sensor_index in self.mounts:
            if (rows := sensor == sensor_index).any():
                noise_rad = estimate_bearing_noise_rad(time_s[rows], bearing_rad[rows])
                sigma_rad[rows] = noise_rad * np.sqrt(np.median(counts[rows]) / counts[rows])
        return np.maximum(sigma_rad, MIN_SIGMA_RAD)

    def build_fit_data(self, measurements: RecordedMeasurements, terms_rad: tuple[Floats, ...] = ()) -> CoarseFitData:
        """Build the coarse fit's input from `measurements`, which are this subsample's under some input hypothesis.

        The error terms are `terms_rad`, followed by the sensors' biases.
        """
        duration_s = np.ptp(self.measurements.time_s)
        time_s = self._average_bins(measurements.time_s)
        position_m = self._average_bins(measurements.sensor_y_m) + 1j * self._average_bins(measurements.sensor_x_m)
        biases_rad = [
            BIAS_SD_RAD * (measurements.sensor == sensor_index)
            for sensor_index in list(self.mounts)[1:MAX_BIASED_SENSORS]
        ]
        columns = np.array([self._average_bins(column) for column in (*terms_rad, *biases_rad)]).reshape(
            -1, len(time_s)
        )
        speed = max(1.5 * self.speed_mps * duration_s / self.extent_m, 1.5)
        time, position = (time_s - time_s[-1]) / duration_s, (position_m - position_m[-1]) / self.extent_m
        return CoarseFitData(
            time, position, self._average_bearings(measurements), self.sigma_rad, columns.T.copy(), speed
        )

    def _average_bins(self, column: Floats | Ints) -> Floats:
        return average_bins(column, self.bin_indices)

    def _average_bearings(self, measurements: RecordedMeasurements) -> Floats:
        return average_angles(resolve_left_right_ambiguity(measurements).bearing_rad, self.bin_indices)


def get_mounts(recording: Recording, measurements: RecordedMeasurements) -> dict[int, SensorMount]:
    """Return each sensor's mount. A recording built from arrays has none, so the tracks come from `measurements`."""
    mounts = {}
    for sensor_index in np.unique(measurements.sensor).tolist():
        name = recording.sensor_names[sensor_index]
        subset = measurements.select_rows(measurements.sensor == sensor_index)
        mount = recording.metadata.mounts.get(name)
        if mount is None or not len(mount.fixes.time_s):
            mount = SensorMount("", name, Fixes.from_positions(subset.time_s, get_sensor_positions_m(subset)))
        mounts[sensor_index] = mount
    return mounts


def _decimate_rows(sensor: Ints, max_rows: int) -> Ints:
    """Return the indices of about `max_rows` evenly spaced rows, divided equally among the sensors."""
    rows_by_sensor = [np.flatnonzero(sensor == sensor_index) for sensor_index in np.unique(sensor)]
    return np.sort(
        np.concatenate([rows[:: -(1 + len(rows) * len(rows_by_sensor) // max_rows)] for rows in rows_by_sensor])
    )
