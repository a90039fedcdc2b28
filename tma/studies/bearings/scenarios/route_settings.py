"""The settings of a route: an initial course and speed, followed by legs."""

from dataclasses import MISSING, dataclass

from tma.studies.bearings.scenarios.setting_limits import NON_NEGATIVE_SPAN, POSITIVE_SPAN, SIGNED_SPAN
from tma.tracking.settings import Settings, declare_setting
from tma.units import Span


@dataclass(frozen=True, kw_only=True)
class LegSettings(Settings):
    """A straight leg, and the turn or change of speed that ends it. A rate of zero makes the change instantaneous."""

    duration_s: Span = declare_setting(MISSING, "How long the leg runs straight.", **NON_NEGATIVE_SPAN)
    turn_deg: Span = declare_setting(0, "Then turn by this much. Positive is clockwise.", **SIGNED_SPAN)
    either_side: bool = declare_setting(False, "Toss a coin for the turn's side.")
    turn_rate_deg_s: Span = declare_setting(0, "Leave it out for an instant turn.", **POSITIVE_SPAN, fill_default=False)
    speed_change_kt: Span = declare_setting(0, "Then change speed by this much.", **SIGNED_SPAN)
    acceleration_kt_s: Span = declare_setting(
        0, "Leave it out for an instant change.", **POSITIVE_SPAN, fill_default=False
    )

    @property
    def changes_velocity(self) -> bool:
        return any(self.turn_deg + self.speed_change_kt)


@dataclass(frozen=True, kw_only=True)
class RouteSettings(Settings):
    speed_kt: Span = declare_setting(MISSING, "Its first speed.", **NON_NEGATIVE_SPAN)
    course_deg: Span = declare_setting((0, 360), "Its first course.", **SIGNED_SPAN)
    height_m: Span | None = declare_setting(
        None,
        "Its first height, which is negative for a depth. "
        "It makes the problem three-dimensional, with 0 for a height that is left out.",
        **SIGNED_SPAN,
    )
    vertical_speed_mps: Span | None = declare_setting(
        None, "Its constant upward speed. It makes the problem three-dimensional.", **SIGNED_SPAN
    )
    legs: tuple[LegSettings, ...] = declare_setting((), "Its legs. With none it is steady.", max_items=200)

    @property
    def has_height(self) -> bool:
        return bool(self.height_m or self.vertical_speed_mps)


@dataclass(frozen=True, kw_only=True)
class RelativeRouteSettings(RouteSettings):
    """A route whose initial position is relative to ownship's."""

    range_km: Span = declare_setting(MISSING, "Its first range, drawn log-uniformly.", **POSITIVE_SPAN)
    bearing_deg: Span = declare_setting((0, 360), "Its first bearing.", **SIGNED_SPAN)


@dataclass(frozen=True, kw_only=True)
class PlatformRouteSettings(RelativeRouteSettings):
    """The route of a sensor's platform, which is stationary by default and may start at ownship's position."""

    speed_kt: Span = declare_setting(0, "Its first speed.", **NON_NEGATIVE_SPAN)
    range_km: Span = declare_setting(MISSING, "Its first range.", **NON_NEGATIVE_SPAN)
