"""The input of a filter that is stepped: the measurements that were taken at one time."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from tma.arrays import Floats
from tma.tracking.models.compilation import compile_model
from tma.tracking.models.measurement import Bearing, Doppler, Kinematics, MeasurementModel
from tma.tracking.observations import Observations
from tma.tracking.reports import NO_TONE, PARAMETERS, Report, check_model, limit_sigma

NO_ENTRIES = np.empty((0, PARAMETERS))
NO_REPORT = Report(0.0, 0.0, 0.0, 0.0, 0.0, 0.0, math.nan, math.nan, 0)


class Measurement(NamedTuple):
    """One measured value.

    Attributes:
        model: What was measured, such as `Bearing()`.
        value: In the model's units. For `Doppler`, the received frequency in Hz. NaN is ignored.
        sigma: The standard deviation of its noise.
        sensor: The sensor's position and velocity.
        sensor_number: Consecutive measurements with the same number and kinematics are applied jointly.
        tone: For `Doppler`, which emitted frequency was received.
    """

    model: MeasurementModel
    value: float
    sigma: float
    sensor: Kinematics = Kinematics()
    sensor_number: int = 0
    tone: int = 0


class Scan(NamedTuple):
    """The measurements of any sensors at one time.

    Attributes:
        time_s: The time.
        measurements: They are applied sensor by sensor, in this order.
    """

    time_s: float
    measurements: Sequence[Measurement]


def iter_scans(observations: Observations, scenario: int = 0) -> Iterator[Scan]:
    """Convert one scenario to the scans that a `Filter` is stepped with.

    Args:
        observations: One scenario or several.
        scenario: The index of the scenario.

    Yields:
        One `Scan` for each time.

    Example:
        >>> scan = next(tracking.iter_scans(observations))
        >>> scan.time_s, scan.measurements[0].model
        (0.0, Bearing())
    """
    observations = observations.validate_columns().take(np.array([scenario])).with_sensors().with_heights()
    sensors, heights = observations.sensor_columns, observations.heights or ()
    kinematics = map(Kinematics._make, np.stack([*sensors[1:5], *heights[2:]], axis=1).tolist())
    rows = zip(observations.time_s.tolist(), kinematics, range(len(observations.time_s)), strict=True)
    for time_s, simultaneous in groupby(rows, lambda item: item[0]):
        measurements = []
        for _, sensor, row in simultaneous:
            columns = [(Bearing(), observations.bearing_rad, sensors.sigma_rad), *observations.measurements]
            if not math.isnan(sensors.frequency_hz[row]):
                columns.append(
                    (Doppler(sensors.sound_speed_mps[row]), sensors.frequency_hz, sensors.frequency_sigma_hz)
                )
            measurements += [
                Measurement(
                    model,
                    float(value[row]),
                    float(sigma[row]),
                    sensor,
                    int(sensors.number[row]),
                    int(sensors.tone[row]),
                )
                for model, value, sigma in columns
                if not math.isnan(value[row])
            ]
        yield Scan(time_s, measurements)


def pack_reports(scan: Scan, dimensions: int, tone_count: int) -> Iterator[tuple[Report, Floats]]:
    """Yield each sensor's report and its entries, in the layout of a `MeasurementTable`."""
    for (_, sensor), measurements in groupby(scan.measurements, attrgetter("sensor_number", "sensor")):
        bearing_rad = sigma_rad = math.nan
        entries, frequencies = [], []
        for model, value, sigma, _, _, tone in measurements:
            if math.isnan(value):
                continue
            if not (sigma >= 0 and math.isfinite(value + sigma + sum(sensor))):
                raise ValueError(
                    f"{type(model).__name__} at time_s={scan.time_s} has value={value}, sigma={sigma} and "
                    f"sensor={sensor}; expected finite numbers and sigma >= 0"
                )
            if type(model) is Bearing and math.isnan(bearing_rad):
                bearing_rad, sigma_rad = float(value), float(sigma)
            elif isinstance(model, Doppler):
                if not (0 <= tone < tone_count and value > 0):
                    raise ValueError(
                        f"Doppler at time_s={scan.time_s} has tone={tone} and value={value}; expected a positive value "
                        f"and 0 <= tone < tone_count={tone_count}, which is an argument of `initialise_state`"
                    )
                frequencies.append(_build_entry(model, value, sigma, tone))
            else:
                check_model(model, dimensions)
                entries.append(_build_entry(model, value, sigma, NO_TONE))
        yield Report._make([*map(float, sensor), bearing_rad, sigma_rad, 0]), _stack_entries(entries + frequencies)


def _build_entry(model: MeasurementModel, value: float, sigma: float, tone: int) -> list[float]:
    address, parameters = compile_model(model)
    return [address, value, limit_sigma(value, sigma, tone != NO_TONE), tone, *parameters.tolist()]


def _stack_entries(entries: list[list[float]]) -> Floats:
    if not entries:
        return NO_ENTRIES
    width = max(map(len, entries))
    return np.array([entry + [0.0] * (width - len(entry)) for entry in entries], float)
