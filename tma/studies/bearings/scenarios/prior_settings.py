"""The settings of each kind of a problem's prior."""

from dataclasses import MISSING, dataclass
from typing import ClassVar, Literal, get_args

from tma.engine.canonical import Json
from tma.plan.typed_settings import build_dataclass
from tma.studies.bearings.kinds import FUNCTION_SCHEMA
from tma.tracking.settings import Settings, declare_setting
from tma.units import DEGREE, KM, KNOT


@dataclass(frozen=True, kw_only=True)
class VerticalSds(Settings):
    height_sd_m: float = declare_setting(
        0.0, "The deviation of the height. Three dimensions need it.", exclusive_minimum=0, fill_default=False
    )
    vertical_speed_sd_mps: float = declare_setting(
        0.0, "The deviation of the upward speed. Three dimensions need it.", exclusive_minimum=0, fill_default=False
    )


@dataclass(frozen=True, kw_only=True)
class VerticalMeans(Settings):
    height_m: float = declare_setting(
        0.0, "In three dimensions, the mean height. It is 0 unless set.", fill_default=False
    )
    vertical_speed_mps: float = declare_setting(
        0.0, "In three dimensions, the mean upward speed. It is 0 unless set.", fill_default=False
    )


@dataclass(frozen=True, kw_only=True)
class PolarPrior(VerticalSds):
    range_sd_km: float = declare_setting(MISSING, "The deviation of the range.", exclusive_minimum=0)
    speed_sd_kt: float = declare_setting(MISSING, "The deviation of the speed.", exclusive_minimum=0)
    course_sd_deg: float = declare_setting(MISSING, "The deviation of the course.", exclusive_minimum=0, maximum=360)
    moments: Literal["exact", "linearised"] = declare_setting(
        "exact", "How the Cartesian mean and covariance are computed. Most papers use `linearised`."
    )

    @property
    def polar_sds(self) -> tuple[float, float, float]:
        return self.range_sd_km * KM, self.speed_sd_kt * KNOT, self.course_sd_deg * DEGREE


@dataclass(frozen=True, kw_only=True)
class AboutTruthPrior(PolarPrior):
    """On the first bearing, and drawn about the truth for each run. This flatters any filter, as the report says."""

    kind: ClassVar[str] = "about_truth"

    course: Literal["about_truth", "towards_sensor"] = declare_setting(
        "about_truth", "The mean course: drawn about the true one, or the first bearing plus 180°."
    )
    min_range_km: float | None = declare_setting(
        None, "A mean range of this or less is drawn again. Unless it is set, a negative one loses its sign.", minimum=0
    )
    min_speed_kt: float | None = declare_setting(None, "The same for the mean speed.", minimum=0)


@dataclass(frozen=True, kw_only=True)
class OnBearingPrior(VerticalMeans, PolarPrior):
    """On the first bearing, with the same range and speed for every run."""

    kind: ClassVar[str] = "on_bearing"

    range_km: float = declare_setting(MISSING, "The mean range from the sensor.", exclusive_minimum=0)
    speed_kt: float = declare_setting(MISSING, "The mean speed.", minimum=0)
    course_deg: float | None = declare_setting(
        None, "The mean course. Leave it out for a target that heads for the sensor."
    )


@dataclass(frozen=True, kw_only=True)
class CartesianPrior(VerticalMeans, VerticalSds):
    """One Gaussian for every run, relative to ownship's start."""

    kind: ClassVar[str] = "cartesian"

    east_km: float = declare_setting(MISSING, "The mean position, east.")
    north_km: float = declare_setting(MISSING, "The mean position, north.")
    position_sd_km: float = declare_setting(MISSING, "Its deviation on each axis.", exclusive_minimum=0)
    east_kt: float = declare_setting(0, "The mean velocity, east.")
    north_kt: float = declare_setting(0, "The mean velocity, north.")
    velocity_sd_kt: float = declare_setting(MISSING, "Its deviation on each axis.", exclusive_minimum=0)


@dataclass(frozen=True, kw_only=True)
class CartesianAboutTruthPrior(VerticalSds):
    """Its mean is drawn about the true state for each run, with its own covariance. The report says so."""

    kind: ClassVar[str] = "cartesian_about_truth"

    position_sd_m: float = declare_setting(MISSING, "The deviation of x and of y.", exclusive_minimum=0)
    velocity_sd_mps: float = declare_setting(MISSING, "The deviation of vx and of vy.", exclusive_minimum=0)


@dataclass(frozen=True, kw_only=True)
class PythonPrior(Settings):
    """A function `f(observations, *, rng, **settings)` returns the `tma.Prior` of one scenario."""

    kind: ClassVar[str] = "python"

    function: str = declare_setting(MISSING, "The function.", ref=FUNCTION_SCHEMA)
    settings: Json = declare_setting({}, "Its keyword arguments.")
    about_truth: bool = declare_setting(
        False, "The function also gets `true_state`, the state at the first measurement. The report says so."
    )


BuiltInPrior = AboutTruthPrior | OnBearingPrior | CartesianPrior | CartesianAboutTruthPrior
PriorSettings = BuiltInPrior | PythonPrior
PRIORS: dict[str, type[PriorSettings]] = {prior.kind: prior for prior in get_args(PriorSettings)}


def is_about_truth(settings: PriorSettings | None) -> bool:
    if isinstance(settings, PythonPrior):
        return settings.about_truth
    return isinstance(settings, AboutTruthPrior | CartesianAboutTruthPrior)


def build_prior_settings(settings: Json) -> PriorSettings:
    return build_dataclass(PRIORS[settings["kind"]], settings)
