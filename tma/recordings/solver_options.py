"""What a user declares to `tma solve` about the target and the sensors, and the sensor models that follow."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from os import PathLike

import numpy as np

from tma.errors import build_refusal
from tma.recordings.formats.parsed_file import quote_text
from tma.recordings.measurements import RecordedMeasurements, get_sensor_positions_m
from tma.recordings.read_options import PerSensor, format_names, match_names, require_in_range
from tma.recordings.recording import Recording
from tma.recordings.selection import ANOTHER_LABEL
from tma.tracking import UNDECLARED_SENSOR, SensorModel
from tma.units import KNOT

PER_SENSOR_LIMITS = {
    "sigma_deg": (0, 90),
    "bias_deg": (-180, 180),
    "bias_sd_deg": (0, 45),
    "wander_deg": (0, 45),
    "position_sd_m": (0, 1e6),
    "drift_kt": (0, 100),
}
LIMITS = {
    "target_height_m": (-2e4, 1e6),
    "target_depth_m": (0, 2e4),
    "propagation_speed_mps": (1, 3e8),
    "tone_drift_pct": (0, 10),
}
# A buoy that is logged where it was dropped moves with the surface current, for which this is a typical speed.
DEFAULT_DRIFT_KT = 0.5
MAX_DEFAULT_DRIFT_FRACTION = 0.7  # Of the sensors' extent, over the whole recording.
MIN_DEFAULT_DRIFT_FRACTION = 0.002  # A smaller drift is negligible.
_match_names = lru_cache(1024)(match_names)


@dataclass(frozen=True)
class SolverOptions:
    """The keywords of `tma.solve` that describe the target and the sensors. None means that nothing is declared.

    Each keyword from `sigma_deg` to `drift_kt` is a number for all sensors, or a dict by sensor name or pattern.

    Attributes:
        stationary: Whether the target does not move.
        target_height_m, target_depth_m: The target's known height, or its depth. An elevation then gives a range.
        line_array: Whether bearings are conical angles about the heading. Mirror bearings imply it.
        propagation_speed_mps: The signal's speed, for its delay and Doppler shift. By default there is no delay, and
            Doppler shifts use 1,500 m/s.
        calibration: A file that `calibrate` wrote. The other keywords override it.
        sigma_deg: The standard deviation of the white noise. By default, the file's stated accuracy or an estimate.
        bias_deg: A known bias, which is subtracted.
        bias_sd_deg: The standard deviation of the remaining bias.
        wander_deg: The standard deviation of the correlated error. By default, it is estimated.
        position_sd_m: The standard deviation of each coordinate of the sensor's position. By default, the file's stated
            accuracy or 0.
        drift_kt: The speed at which the sensor may drift from its logged position. By default it is 0, or up to 0.5 for
            one of several sensors in latitude and longitude whose position never changes.
        tone_drift_pct: How far the emitted frequency may drift. 0 declares a stable tone.
        calibrated_sensors: The content of the file `calibration`, by sensor name or pattern. It is not a keyword.
    """

    stationary: bool = False
    target_height_m: float | None = None
    target_depth_m: float | None = None
    line_array: bool = False
    propagation_speed_mps: float | None = None
    calibration: str | PathLike[str] | None = None
    sigma_deg: PerSensor | None = None
    bias_deg: PerSensor | None = None
    bias_sd_deg: PerSensor | None = None
    wander_deg: PerSensor | None = None
    position_sd_m: PerSensor | None = None
    drift_kt: PerSensor | None = None
    tone_drift_pct: float | None = None
    calibrated_sensors: Mapping[str, SensorModel] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, limits in (LIMITS | PER_SENSOR_LIMITS).items():
            declared = getattr(self, name)
            for value in declared.values() if isinstance(declared, Mapping) else [declared]:
                require_in_range(name, value, *limits)
        if self.target_height_m is not None and self.target_depth_m is not None:
            raise build_refusal("bad-option", "expected either --target-height-m or --target-depth-m, found both")

    @property
    def height_m(self) -> float | None:
        return self.target_height_m if self.target_depth_m is None else -self.target_depth_m


def resolve_sensor_models(recording: Recording, options: SolverOptions) -> tuple[tuple[SensorModel, ...], list[str]]:
    """Return the declared model of each of `recording.sensor_names`, and notes. Options override the calibration."""
    mounts, names, notes = recording.metadata.mounts, recording.sensor_names, []

    def match_sensors(pattern: str) -> list[int]:
        matches = _match_names(names, pattern) or [
            name for name, mount in mounts.items() if name in names and _match_names((mount.name,), pattern)
        ]
        return list(map(names.index, matches))

    calibrated = {
        index: model for pattern, model in options.calibrated_sensors.items() for index in match_sensors(pattern)
    }
    if options.calibrated_sensors and (missing := [name for i, name in enumerate(names) if i not in calibrated]):
        notes.append(f"The calibration does not cover {format_names(missing)}.")
    declarations: list[dict[str, float]] = [{} for _ in names]
    for keyword in PER_SENSOR_LIMITS:
        declared = getattr(options, keyword)
        for pattern, value in (declared if isinstance(declared, Mapping) else {"*": declared}).items():
            indices = [] if value is None else match_sensors(pattern)
            for index in indices:
                declarations[index][keyword] = value
            if value is not None and not indices:
                message = f"a sensor {quote_text(pattern)} for --{keyword.replace('_', '-')}"
                if not recording.left_out.get(ANOTHER_LABEL):  # Otherwise it may be a sensor of another contact.
                    raise build_refusal(
                        "unknown-sensor", f"expected {message}, found: {format_names(names)}", "Choose one of those."
                    )
                notes.append(f"This contact has no bearings from {message}.")
    models = (calibrated.get(index, UNDECLARED_SENSOR) for index in range(len(names)))
    return tuple(
        replace(m, **declared) if declared else m for m, declared in zip(models, declarations, strict=True)
    ), notes


def add_default_drift(
    sensors: tuple[SensorModel, ...], measurements: RecordedMeasurements
) -> tuple[tuple[SensorModel, ...], list[str]]:
    """Let each sensor drift whose logged position never changes, unless its drift is declared. Also return a note.

    This is for a moving target in latitude and longitude, where such a position may be a buoy's drop point.
    """
    position_m, duration_s = get_sensor_positions_m(measurements), np.ptp(measurements.time_s)
    extent_m, distance_m = 2 * np.abs(position_m - position_m.mean()).max(), DEFAULT_DRIFT_KT * KNOT * duration_s
    if len(sensors) < 2 or not 0 < MIN_DEFAULT_DRIFT_FRACTION * extent_m < distance_m:
        return sensors, []
    drift_kt = DEFAULT_DRIFT_KT * min(1.0, MAX_DEFAULT_DRIFT_FRACTION * extent_m / distance_m)
    may_drift = [
        sensor.drift_kt is None
        and len(logged_m := position_m[measurements.sensor == index]) > 1
        and not np.ptp(logged_m)
        for index, sensor in enumerate(sensors)
    ]
    note = (
        f"The intervals allow for sensors that drift at {drift_kt:.1g} kt from positions that were logged only once. "
        "If they are fixed, add --drift-kt 0."
    )
    drifting = (replace(s, drift_kt=drift_kt) if drifts else s for s, drifts in zip(sensors, may_drift, strict=True))
    return tuple(drifting), [note] * any(may_drift)
