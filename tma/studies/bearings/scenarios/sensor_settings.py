"""The settings of a plan's sensors."""

from dataclasses import MISSING, dataclass
from functools import cached_property
from typing import Literal

from tma.engine.canonical import Json
from tma.studies.bearings.kinds import FUNCTION_SCHEMA
from tma.studies.bearings.scenarios.route_settings import PlatformRouteSettings
from tma.studies.bearings.scenarios.setting_limits import (
    ANGLE_SIGMA,
    MAX_MAGNITUDE,
    NAMED_ENTRIES,
    PROBABILITY,
    SHARE_SPAN,
    SIGNED_SPAN,
    Constraints,
)
from tma.tracking.settings import Settings, declare_setting
from tma.units import DEGREE, Span

RANGE_MODEL, ELEVATION_MODEL = BUILT_IN_MODELS = "tma.tracking:Range", "tma.tracking:Elevation"
CORRELATED_ERROR: Constraints = {
    "description": "First-order Gauss-Markov terms added to the bearings. Estimators are not told of them.",
    "max_items": 8,
}


@dataclass(frozen=True)
class GaussMarkov(Settings):
    sigma_deg: float = declare_setting(MISSING, "The stationary deviation.", **ANGLE_SIGMA)
    time_constant_s: float = declare_setting(
        MISSING, "The time for the correlation to fall to 1/e.", exclusive_minimum=0
    )


@dataclass(frozen=True)
class OutlierSettings(Settings):
    share: float = declare_setting(MISSING, "The chance that a bearing is one.", **PROBABILITY)
    sigma_deg: float | None = declare_setting(
        None,
        "The deviation of their added error. By default they fall anywhere on the circle.",
        exclusive_minimum=0,
        maximum=180,
    )


@dataclass(frozen=True)
class FrequencySettings(Settings):
    source_hz: Span = declare_setting(
        MISSING,
        "f₀, of which estimators are not told. Sensors with the same value hear the same tone.",
        exclusive_minimum=0,
        allow_scalar=True,
    )
    sigma_hz: float = declare_setting(MISSING, "The deviation of the white noise.", minimum=0)
    sound_speed_mps: float = declare_setting(1500, "c.", exclusive_minimum=0)


@dataclass(frozen=True)
class _SeriesSettings(Settings):
    """The settings common to every series in `Observations.measurements`."""

    dropout_share: Span = declare_setting(
        0, "The share of these values that are dropped from reports that are otherwise kept.", **SHARE_SPAN
    )


@dataclass(frozen=True, kw_only=True)
class RangeSettings(_SeriesSettings):
    sigma_m: float = declare_setting(MISSING, "The deviation of the white noise.", minimum=0)


@dataclass(frozen=True, kw_only=True)
class ElevationSettings(_SeriesSettings):
    sigma_deg: float = declare_setting(MISSING, "The deviation of the white noise.", **ANGLE_SIGMA)


@dataclass(frozen=True, kw_only=True)
class MeasurementSettings(_SeriesSettings):
    function: str = declare_setting(MISSING, "A subclass of `tma.tracking.MeasurementModel`.", ref=FUNCTION_SCHEMA)
    settings: dict[str, float] = declare_setting({}, "Its fields.")
    sigma: float = declare_setting(MISSING, "The deviation of the white noise, in the model's units.", minimum=0)

    @property
    def model_config(self) -> Json:
        """What identifies the model, in the format of a stage's settings."""
        return {"function": self.function, "settings": self.settings}


@dataclass(frozen=True, kw_only=True)
class InheritedSettings(Settings):
    """The settings of both a problem and its sensors. Where a sensor has None, it inherits the problem's value."""

    bearing_sigma_deg: tuple[float, ...] | None = declare_setting(
        None,
        "The deviation of the white bearing noise: one, or a list from which each scenario draws one.",
        **ANGLE_SIGMA,
        min_items=1,
        max_items=16,
        unique_items=True,
        allow_scalar=True,
    )
    dropout_share: Span | None = declare_setting(None, "The share of its reports that are dropped.", **SHARE_SPAN)
    correlated_error: tuple[GaussMarkov, ...] | None = declare_setting(None, **CORRELATED_ERROR)
    stated_sigma_factor: float | None = declare_setting(
        None,
        "Estimators are told this multiple of the true deviation, to see how they bear a wrong one.",
        exclusive_minimum=0,
        maximum=100,
    )


@dataclass(frozen=True, kw_only=True)
class SensorSettings(InheritedSettings):
    """One sensor. The first four settings, if left out, are those beside `sensors`."""

    platform: Literal["ownship", "function"] | PlatformRouteSettings = declare_setting(
        "ownship",
        "Where it is: `ownship`, `function` if your scenario function gives its track, "
        "or a track placed from ownship's start.",
    )
    interval_s: float | None = declare_setting(
        None,
        "The time between its reports, a multiple of the problem's. By default it reports at every sample.",
        exclusive_minimum=0,
        maximum=MAX_MAGNITUDE,
    )
    offset_s: float = declare_setting(
        0, "The time of its first report, a multiple of the problem's interval.", minimum=0, maximum=MAX_MAGNITUDE
    )
    bearings: bool = declare_setting(True, "Whether it takes bearings. If not, it must measure something else.")
    bias_deg: Span = declare_setting(
        0, "An error that is constant in a scenario: one value, or drawn. Estimators are not told of it.", **SIGNED_SPAN
    )
    outliers: OutlierSettings | None = declare_setting(None, "Wild bearings. Estimators are not told of them.")
    student_t_dof: int | None = declare_setting(
        None,
        "Heavy tails: the white noise is Student's t with these degrees of freedom, and keeps its deviation.",
        minimum=3,
        maximum=100,
    )
    frequency: FrequencySettings | None = declare_setting(None, "It also measures a tone, at f₀ (1 − range rate / c).")
    range: RangeSettings | None = declare_setting(None, "It also measures the straight-line distance to the target.")
    elevation: ElevationSettings | None = declare_setting(
        None, "It also measures the target's angle above the horizontal. This makes the problem three-dimensional."
    )
    measurements: dict[str, MeasurementSettings] = declare_setting(
        {}, "What it measures by your own models, by name.", **NAMED_ENTRIES
    )

    @cached_property
    def resolved_measurements(self) -> dict[str, MeasurementSettings]:
        """Everything that it measures besides bearing and frequency: range, elevation, and the rest by name."""
        built_in = {}
        if self.range:
            built_in["range"] = MeasurementSettings(
                self.range.dropout_share, function=RANGE_MODEL, sigma=self.range.sigma_m
            )
        if self.elevation:
            built_in["elevation"] = MeasurementSettings(
                self.elevation.dropout_share, function=ELEVATION_MODEL, sigma=self.elevation.sigma_deg * DEGREE
            )
        return built_in | dict(sorted(self.measurements.items()))

    @property
    def is_ideal(self) -> bool:
        """Whether the noise is white and Gaussian, with the σ that estimators are given."""
        has_outliers = bool(self.outliers and self.outliers.share)
        has_model_mismatch = (
            self.correlated_error or self.stated_sigma_factor or any(self.bias_deg) or self.student_t_dof
        )
        return not (has_model_mismatch or has_outliers)
