"""The settings common to problems with simulated sensors, and those of `kind: legs` and `kind: python`."""

from dataclasses import MISSING, dataclass, fields, replace
from functools import cached_property
from typing import Any, Literal

from tma.engine.canonical import Json
from tma.studies.bearings.kinds import FUNCTION_SCHEMA
from tma.studies.bearings.scenarios.prior_settings import PriorSettings
from tma.studies.bearings.scenarios.route_settings import RelativeRouteSettings, RouteSettings
from tma.studies.bearings.scenarios.sensor_settings import (
    CORRELATED_ERROR,
    ELEVATION_MODEL,
    GaussMarkov,
    InheritedSettings,
    SensorSettings,
)
from tma.studies.bearings.scenarios.setting_limits import (
    MAX_MAGNITUDE,
    NAMED_ENTRIES,
    POSITIVE_SPAN,
    SHARE_SPAN,
)
from tma.tracking.contents import FREQUENCY, HEIGHT, MEASUREMENTS, SENSORS
from tma.tracking.settings import Settings, declare_setting
from tma.units import Span

DEFAULT_SENSOR_NAME = ""  # The name of the single sensor in a problem that has no `sensors`.


@dataclass(frozen=True, kw_only=True)
class SimulatedRanges(InheritedSettings):
    """The settings common to every problem with simulated sensors."""

    dropout_share: Span = declare_setting(0, "The share of bearings that are dropped.", **SHARE_SPAN)
    correlated_error: tuple[GaussMarkov, ...] = declare_setting((), **CORRELATED_ERROR)
    sensors: dict[str, SensorSettings] = declare_setting(
        {}, "[Sensors](#a-sensor), by name. Without them there is one, on ownship.", min_properties=1, **NAMED_ENTRIES
    )
    process_noise_m2_s3: float = declare_setting(
        0,
        "The intensity of white acceleration added to the true target, on each axis. None unless set.",
        minimum=0,
        maximum=MAX_MAGNITUDE,
        fill_default=False,
    )
    prior: PriorSettings | None = declare_setting(
        None, "What every filter starts from, at the first bearing.", ref="prior.schema.json"
    )

    @cached_property
    def resolved_sensors(self) -> dict[str, SensorSettings]:
        """The sensors with inherited settings, in sensor-number order: those on ownship first, then by name."""
        sensors = self.sensors or {DEFAULT_SENSOR_NAME: SensorSettings()}
        if not any(sensor.bearings for sensor in sensors.values()):  # Then scores are not sliced by the bearing noise.
            sensors = {name: replace(sensor, bearing_sigma_deg=(0.0,)) for name, sensor in sensors.items()}
        names = sorted(sensors, key=lambda name: (sensors[name].platform != "ownship", name))
        return {name: self._inherit_settings(sensors[name]) for name in names}

    @property
    def model_configs(self) -> list[Json]:
        """The `function` and `settings` of each distinct model, in the order of `Observations.measurements`."""
        sensors = self.resolved_sensors.values()
        configs = [entry.model_config for sensor in sensors for entry in sensor.resolved_measurements.values()]
        return [config for index, config in enumerate(configs) if config not in configs[:index]]

    @property
    def has_height(self) -> bool:
        """Whether the problem is three-dimensional."""
        platforms = (sensor.platform for sensor in self.sensors.values())
        has_elevation = any(config["function"] == ELEVATION_MODEL for config in self.model_configs)
        return has_elevation or any(isinstance(route, RouteSettings) and route.has_height for route in platforms)

    @property
    def contents(self) -> frozenset[str]:
        """The measurement types in the observations, besides the bearings of one sensor on ownship."""
        sensors = self.sensors.values()
        is_present = {SENSORS: len(sensors) > 1 or any(sensor.platform != "ownship" for sensor in sensors)}
        is_present[FREQUENCY] = any(sensor.frequency for sensor in sensors)
        is_present |= {MEASUREMENTS: bool(self.model_configs), HEIGHT: self.has_height}
        return frozenset(name for name, present in is_present.items() if present)

    def _inherit_settings(self, sensor: SensorSettings) -> SensorSettings:
        names = (setting.name for setting in fields(InheritedSettings))
        return replace(sensor, **{name: getattr(self, name) for name in names if getattr(sensor, name) is None})


@dataclass(frozen=True, kw_only=True)
class SampleInterval(Settings):
    interval_s: float = declare_setting(10, "The time between samples.", minimum=0.001, maximum=86400)


@dataclass(frozen=True, kw_only=True)
class GeneratedRanges(SimulatedRanges, SampleInterval):
    """The settings common to every problem whose geometry the simulator draws."""

    min_range_km: float = declare_setting(0.1, "A scenario that comes closer is drawn again.", minimum=0)


@dataclass(frozen=True, kw_only=True)
class LegsRanges(GeneratedRanges):
    """Both tracks as lists of legs. Any value may be fixed or drawn. After its last leg a track runs straight."""

    duration_s: Span = declare_setting(MISSING, "The time of the last sample.", **POSITIVE_SPAN)
    score_from_s: float = declare_setting(
        MISSING,
        "Estimates are wanted from this time on. Points such as `zig+60` count from the sample before it. "
        "0 asks for the whole track.",
        minimum=0,
    )
    ownship: RouteSettings = declare_setting(MISSING, "It starts at the origin.")
    target: RelativeRouteSettings = declare_setting(MISSING, "Give single numbers for a fixed geometry.")

    @property
    def has_height(self) -> bool:
        return super().has_height or self.ownship.has_height or self.target.has_height


@dataclass(frozen=True, kw_only=True)
class PythonRanges(SimulatedRanges):
    """A function `f(rng, **settings)` returns the `tma.Engagement` of one scenario."""

    function: str = declare_setting(MISSING, "The function.", ref=FUNCTION_SCHEMA)
    settings: dict[str, Any] = declare_setting({}, "Its keyword arguments.")
    heights: bool = declare_setting(
        False, "The function gives heights, so the problem is three-dimensional.", fill_default=False
    )
    steady_target: bool = declare_setting(
        False,
        "The function's target keeps its velocity, which is checked. With `process_noise_m2_s3`, the bound needs that.",
        fill_default=False,
    )
    measured_by: Literal["simulator", "function"] = declare_setting(
        "simulator",
        "With `function`, it supplies every measurement with its white noise, "
        "and the deviations here are only what estimators are told.",
    )
    interval_s: float | None = declare_setting(
        None, "The time between samples, if it is fixed. Networks need it, and it is checked.", exclusive_minimum=0
    )

    @property
    def has_height(self) -> bool:
        return super().has_height or self.heights
