"""`python`: tracks from a user-defined function. Measurements are simulated, unless `measured_by` is `function`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from tma.arrays import Floats, Ints, to_real_array
from tma.engine.user_code import load_function, wrap_user_errors
from tma.simulation.streams import derive_split_key
from tma.studies.bearings.scenarios.engagement import Engagement, SensorLog
from tma.studies.bearings.scenarios.measurements import UserSensorData, simulate_measurements
from tma.studies.bearings.scenarios.ranges import Split
from tma.studies.bearings.scenarios.routes import TrackColumns
from tma.studies.bearings.scenarios.sensor_settings import SensorSettings
from tma.studies.bearings.scenarios.simulated_settings import DEFAULT_SENSOR_NAME, PythonRanges
from tma.tracking.models.motion import AXES
from tma.tracking.observations import Observations, compute_offsets
from tma.tracking.truth import Scenarios, Truth, Truth3D

STEADY_TOLERANCE = 1e-6  # Relative to the distance that the target travels, or to 1 m.


class _UserScenario(NamedTuple):
    tracks: Scenarios
    sensor_data: dict[str, UserSensorData]


def simulate_scenarios(ranges: PythonRanges, split: Split, indices: Ints) -> Scenarios:
    function, key, results = load_function(ranges.function, split.root), derive_split_key(split.seed, split.name), []
    for index in indices.tolist():
        with wrap_user_errors(f"{ranges.function} on scenario {index}"):
            results.append(
                _validate_engagement(function(np.random.default_rng([int(key), index]), **ranges.settings), ranges)
            )
    sensor_data = {
        name: _concatenate_sensor_data([result.sensor_data[name] for result in results])
        for name in ranges.resolved_sensors
    }
    return simulate_measurements(
        Scenarios.concatenate_parts(result.tracks for result in results), ranges, split, indices, sensor_data
    )


def _concatenate_sensor_data(parts: list[UserSensorData]) -> UserSensorData:
    platforms, *measured, others = zip(*parts, strict=True)
    platform = platforms[0] and tuple(map(np.concatenate, zip(*platforms, strict=True)))
    bearing_rad, frequency_hz = (None if columns[0] is None else np.concatenate(columns) for columns in measured)
    measurements = {name: np.concatenate([columns[name] for columns in others]) for name in others[0]}
    return UserSensorData(platform, bearing_rad, frequency_hz, measurements)


def _validate_engagement(engagement: object, ranges: PythonRanges) -> _UserScenario:
    if not isinstance(engagement, Engagement):
        raise TypeError(f"expected the function to return a tma.Engagement, found {type(engagement).__name__}")
    time_s = to_real_array(engagement.time_s, "time_s")
    if len(_validate_column(time_s, "time_s", time_s)) < 2 or (np.diff(time_s) <= 0).any():
        raise ValueError(f"expected time_s to be strictly increasing with at least 2 values, found {time_s}")
    ownship, target = (
        _build_states(engagement._asdict(), f"{prefix}_", time_s, ranges.has_height) for prefix in ("own", "target")
    )
    if ranges.interval_s and not np.allclose(np.diff(time_s), ranges.interval_s):
        raise ValueError(f"expected every step of time_s to equal interval_s={ranges.interval_s:g}")
    if ranges.steady_target:
        _require_constant_velocity(target, time_s)
    if not engagement.score_from_s <= time_s[-1]:
        raise ValueError(f"expected score_from_s to be at most {time_s[-1]}, found {engagement.score_from_s}")
    zig_index = np.maximum(np.searchsorted(time_s, [engagement.score_from_s]), 1) - 1
    x_m, y_m, vx_mps, vy_mps, *vertical = ownship
    observations = Observations(
        compute_offsets(np.array([len(time_s)])),
        zig_index,
        np.zeros(1),
        time_s,
        x_m,
        y_m,
        vx_mps,
        vy_mps,
        np.zeros(len(time_s)),
    )
    if vertical:
        observations = observations.with_heights(own_z_m=vertical[0], own_vz_mps=vertical[1])
    logs, sensors = _get_sensor_logs(engagement, ranges), ranges.resolved_sensors
    sensor_data = {
        name: _validate_sensor_log(logs.get(name, SensorLog()), name, sensors[name], ranges, time_s) for name in sensors
    }
    return _UserScenario(Scenarios(observations, Truth3D(*target) if vertical else Truth(*target)), sensor_data)


def _require_constant_velocity(target: TrackColumns, time_s: Floats) -> None:
    positions_m, velocities_mps = (
        np.array([target[i] for i in axis]) for axis in zip(*AXES[: len(target) // 2], strict=True)
    )
    displacements_m = positions_m - positions_m[:, :1]
    for velocity_mps in (velocities_mps[:, :1], velocities_mps):
        deviation_m = abs(displacements_m - velocity_mps * (time_s - time_s[0])).max()
        if deviation_m > STEADY_TOLERANCE * max(abs(displacements_m).max(), 1):
            raise ValueError(
                f"expected a constant target velocity, since the plan has `steady_target: true`, found a track "
                f"{deviation_m:.3g} m off it. Leave process noise to the plan's process_noise_m2_s3"
            )


def _get_sensor_logs(engagement: Engagement, ranges: PythonRanges) -> Mapping[str, SensorLog]:
    logs = engagement.sensors or {}
    if unknown := sorted(logs.keys() - ranges.sensors.keys()):
        raise ValueError(f"expected logs only of sensors that the plan lists under `sensors`, found '{unknown[0]}'")
    if not all(isinstance(log, SensorLog) for log in logs.values()):
        raise TypeError("expected each value in sensors to be a tma.SensorLog")
    if ranges.sensors and engagement.bearing_rad is not None:
        raise ValueError("expected bearings in `sensors` and not in bearing_rad, since the plan has `sensors`")
    return logs if ranges.sensors else {DEFAULT_SENSOR_NAME: SensorLog(engagement.bearing_rad)}


def _validate_sensor_log(
    log: SensorLog, name: str, sensor: SensorSettings, ranges: PythonRanges, time_s: Floats
) -> UserSensorData:
    """Check that `log` has exactly the fields that the plan declares. Lint relies on that, and others are unused."""
    is_user_measured, is_user_platform = ranges.measured_by == "function", sensor.platform == "function"
    sensor_suffix = f" of '{name}'" * bool(name)
    for field, is_expected, setting in (
        ("bearing_rad", is_user_measured and sensor.bearings, "`measured_by: function`"),
        ("frequency_hz", is_user_measured and bool(sensor.frequency), "`measured_by: function` and a `frequency`"),
        (
            "measurements",
            is_user_measured and bool(sensor.resolved_measurements),
            "`measured_by: function` and a `range`, an `elevation` or `measurements`",
        ),
        ("z_m", is_user_platform and log.z_m is not None, "`platform: function`"),
        ("x_m", is_user_platform, "`platform: function`"),
        ("y_m", is_user_platform, "`platform: function`"),
    ):
        if is_expected and getattr(log, field) is None:
            raise ValueError(f"expected {field}{sensor_suffix}, since the plan has {setting}")
        if not is_expected and getattr(log, field) is not None:
            raise ValueError(f"found {field}{sensor_suffix}, which is used only if the plan has {setting}")
    bearing_rad, frequency_hz = (
        None if values is None else _validate_column(values, f"{field}{sensor_suffix}", time_s, allow_nan=True)
        for field, values in (("bearing_rad", log.bearing_rad), ("frequency_hz", log.frequency_hz))
    )
    if frequency_hz is not None and (frequency_hz <= 0).any():
        raise ValueError(f"expected frequency_hz{sensor_suffix} to be positive, or NaN where it is missing")
    if log.measurements is not None and set(log.measurements) != set(expected := list(sensor.resolved_measurements)):
        raise ValueError(f"expected the measurements {expected}{sensor_suffix}, found {list(log.measurements)}")
    measurements = {
        key: _validate_column(values, f"{key}{sensor_suffix}", time_s, allow_nan=True)
        for key, values in (log.measurements or {}).items()
    }
    platform = _build_states(log._asdict(), "", time_s, ranges.has_height) if is_user_platform else None
    return UserSensorData(platform, bearing_rad, frequency_hz, measurements)


def _build_states(fields: Mapping[str, Any], prefix: str, time_s: Floats, has_height: bool) -> TrackColumns:
    """Build states from the fields that start with `prefix`. Omitted velocities are finite differences of position."""

    def build_axis(axis: str) -> tuple[Floats, Floats]:
        position, velocity = f"{prefix}{axis}_m", f"{prefix}v{axis}_mps"
        if axis == "z" and fields[position] is None and fields[velocity] is None:
            return np.zeros(len(time_s)), np.zeros(len(time_s))
        position_m = _validate_column(fields[position], position, time_s)
        if fields[velocity] is None:
            return position_m, np.gradient(position_m, time_s)
        return position_m, _validate_column(fields[velocity], velocity, time_s)

    for name in (f"{prefix}z_m", f"{prefix}vz_mps"):
        if fields[name] is not None and not has_height:
            raise ValueError(f"found {name}, which is used only if the plan has `heights: true`")
    (x_m, vx_mps), (y_m, vy_mps) = map(build_axis, "xy")
    return x_m, y_m, vx_mps, vy_mps, *(build_axis("z") if has_height else ())


def _validate_column(values: Any, name: str, time_s: Floats, allow_nan: bool = False) -> Floats:
    column = to_real_array(values, name)
    is_valid = ~np.isinf(column) if allow_nan else np.isfinite(column)
    if column.ndim != 1 or column.shape != time_s.shape or not is_valid.all():
        raise ValueError(f"expected {name} to have one finite number per value of time_s, found shape {column.shape}")
    return column
