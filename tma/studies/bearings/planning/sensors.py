"""Lint a problem's sensors and prior, and check that the target's track is observable."""

import math
from collections.abc import Iterator

from tma.plan.document import KeyPath
from tma.studies.bearings.scenarios.prior_settings import PolarPrior, PythonPrior
from tma.studies.bearings.scenarios.route_settings import RelativeRouteSettings, RouteSettings
from tma.studies.bearings.scenarios.sensor_settings import BUILT_IN_MODELS, RANGE_MODEL, SensorSettings
from tma.studies.bearings.scenarios.simulated_settings import PythonRanges, SimulatedRanges
from tma.tracking.contents import FREQUENCY

RangesViolation = tuple[str, KeyPath, str, str]  # Error code, key path within the ranges, message, fix.
UnobservableCause = tuple[KeyPath, str]  # Key path, and why range is unobservable from one platform's bearings.


def check_sensors(ranges: SimulatedRanges, interval_s: float | None) -> Iterator[RangesViolation]:
    sensors, has_user_function = ranges.resolved_sensors, isinstance(ranges, PythonRanges)
    if not (ranges.model_configs or any(sensor.bearings for sensor in sensors.values())):
        message = "expected a sensor with bearings, a `range`, an `elevation` or `measurements`, found none"
        yield "ranges-unobservable", ("sensors",), message, "Add one."
    elif ranges.has_height and not (ranges.model_configs or ranges.prior or FREQUENCY in ranges.contents):
        message = "height is unobservable from bearings, and this problem is three-dimensional"
        yield "ranges-unobservable", ("sensors",), message, "Give a sensor an `elevation`, or remove the heights."
    for name, sensor in sensors.items():
        keys = ("sensors", name)
        if sensor.bearings and not sensor.bearing_sigma_deg:
            message = f"expected 'bearing_sigma_deg' for the sensor '{name}', found none"
            yield (
                "missing-key",
                (*keys, "bearing_sigma_deg"),
                message,
                "Add it there, or beside `sensors` for all of them.",
            )
        if not (sensor.bearings or sensor.frequency or sensor.resolved_measurements):
            message = f"expected the sensor '{name}' to measure something, found `bearings: false` and nothing else"
            fix = "Give it a `frequency`, a `range`, an `elevation` or `measurements`, or remove it."
            yield "ranges-impossible", (*keys, "bearings"), message, fix
        yield from _check_measurement_clashes(sensor, keys)
        if sensor.platform == "function" and not has_user_function:
            message = f"expected a position for the sensor '{name}', since this problem has no function"
            yield "ranges-impossible", (*keys, "platform"), message, "Give its range_km and bearing_deg."
        if sensor.student_t_dof and isinstance(ranges, PythonRanges) and ranges.measured_by == "function":
            message = f"student_t_dof cannot be set for '{name}', because the user function adds its white noise"
            yield "ranges-impossible", (*keys, "student_t_dof"), message, "Remove it."
        if isinstance(sensor.platform, RelativeRouteSettings):
            yield from check_speeds(sensor.platform, (*keys, "platform"), f"platform of '{name}'")
        for key, seconds in (("interval_s", sensor.interval_s or 0), ("offset_s", sensor.offset_s)):
            if interval_s and not math.isclose(seconds, round(seconds / interval_s) * interval_s):
                message = (
                    f"expected {key} to be a multiple of the problem's interval_s, {interval_s:g}, found {seconds:g}"
                )
                yield (
                    "interval-mismatch",
                    (*keys, key),
                    message,
                    "Reduce the problem's interval_s. Unused samples add no rows.",
                )


def _check_measurement_clashes(sensor: SensorSettings, keys: KeyPath) -> Iterator[RangesViolation]:
    """Check that the sensor's measurements have distinct names and models. A row holds one value of each model."""
    configs = [entry.model_config for entry in sensor.resolved_measurements.values()]
    for name, entry in sensor.measurements.items():
        if name in ("range", "elevation"):
            message = f"expected a name other than range and elevation in `measurements`, found '{name}'"
            yield "name-clash", (*keys, "measurements", name), message, "Rename it."
        elif configs.count(entry.model_config) > 1:
            message = f"'{name}' has the same `function` and `settings` as another measurement of '{keys[-1]}'"
            yield "name-clash", (*keys, "measurements", name), message, "Move it to another sensor."


def check_prior(ranges: SimulatedRanges) -> Iterator[RangesViolation]:
    if not (prior := ranges.prior) or isinstance(prior, PythonPrior):
        return
    if isinstance(prior, PolarPrior) and not any(sensor.bearings for sensor in ranges.resolved_sensors.values()):
        message = f"the prior {prior.kind} is built on the first bearing, and no sensor takes bearings"
        yield "ranges-impossible", ("prior", "kind"), message, "Use `kind: cartesian`."
    for key in ("height_sd_m", "vertical_speed_sd_mps"):
        if ranges.has_height and not getattr(prior, key):
            message = f"expected '{key}' in the prior of a three-dimensional problem, found none"
            yield "missing-key", ("prior", key), message, "Add it."
    for key in ("height_m", "vertical_speed_mps", "height_sd_m", "vertical_speed_sd_mps"):
        if getattr(prior, key, 0) and not ranges.has_height:
            message = f"expected no '{key}' in the prior of a problem without heights"
            yield "ranges-impossible", ("prior", key), message, "Remove it, or give the target a `height_m`."


def check_observability(
    ranges: SimulatedRanges, ownship_causes: list[UnobservableCause], duration_s: float
) -> Iterator[RangesViolation]:
    """Yield a violation for each cause that makes range unobservable.

    Range is observable from measurements taken at two positions, from one platform that manoeuvres, or from bearings
    together with frequency or range. A user's model may measure anything, so it is assumed to be sufficient.
    """
    sensors = ranges.resolved_sensors
    platforms = {
        name: sensor.platform for name, sensor in sensors.items() if sensor.bearings or sensor.resolved_measurements
    }
    models = {config["function"] for config in ranges.model_configs}
    has_bearings = any(sensor.bearings for sensor in sensors.values())
    distinct_platforms = {name if _is_randomised(platform) else platform for name, platform in platforms.items()}
    has_fix = has_bearings and (FREQUENCY in ranges.contents or RANGE_MODEL in models)
    if len(distinct_platforms) != 1 or has_fix or models.difference(BUILT_IN_MODELS):
        return
    name, platform = next(iter(platforms.items()))
    causes = ownship_causes
    fix = "Give ownship a speed and a turn."
    if isinstance(platform, RelativeRouteSettings):
        causes = find_unobservable_causes(
            platform, ("sensors", name, "platform"), f"the platform of '{name}'", duration_s
        )
        fix = "Give the platform a speed and a turn."
    for keys, cause in causes:
        subject = "range is unobservable from bearings" if has_bearings else "bearing is unobservable"
        alternatives = "a frequency or a range" if has_bearings else "bearings"
        yield (
            "ranges-unobservable",
            keys,
            f"{subject} when {cause}",
            f"{fix} Or add a sensor elsewhere, or {alternatives}.",
        )


def _is_randomised(platform: object) -> bool:
    """Return whether `platform` has a random parameter. If not, platforms with equal settings are co-located."""
    if not isinstance(platform, RelativeRouteSettings):
        return False
    course = [platform.course_deg, platform.speed_kt] if any(platform.speed_kt) else []
    vertical = filter(None, (platform.height_m, platform.vertical_speed_mps))
    return any(low != high for low, high in (platform.range_km, platform.bearing_deg, *course, *vertical))


def find_unobservable_causes(
    track: RouteSettings, keys: KeyPath, platform_name: str, duration_s: float
) -> list[UnobservableCause]:
    first_change = next((index for index, leg in enumerate(track.legs) if leg.changes_velocity), None)
    straight_s = sum(min(leg.duration_s) for leg in track.legs[: (first_change or 0) + 1])
    if first_change is None or straight_s >= duration_s:
        return [((*keys, "legs"), f"{platform_name} holds its course and speed to the end")]
    if not max(track.speed_kt) and not any(max(leg.speed_change_kt) for leg in track.legs):
        return [((*keys, "speed_kt"), f"{platform_name} is at rest")]
    return []


def check_speeds(track: RouteSettings, keys: KeyPath, platform_name: str) -> Iterator[RangesViolation]:
    speed_kt = min(track.speed_kt)
    for index, leg in enumerate(track.legs):
        if (speed_kt := speed_kt + min(leg.speed_change_kt)) < 0:
            message = f"the speed of the {platform_name} could fall to {speed_kt:g} kt"
            yield "ranges-impossible", (*keys, "legs", index), message, "Reduce the magnitude of speed_change_kt."
