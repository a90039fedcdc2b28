"""The settings of `kind: zig`."""

from dataclasses import MISSING, dataclass
from typing import Literal

from tma.studies.bearings.scenarios.setting_limits import NON_NEGATIVE_SPAN, POSITIVE_SPAN, PROBABILITY, SHARE_SPAN
from tma.studies.bearings.scenarios.simulated_settings import GeneratedRanges
from tma.tracking.settings import Settings, declare_setting
from tma.units import Span


@dataclass(frozen=True, kw_only=True)
class TargetManoeuvres(Settings):
    turn_count_odds: tuple[float, ...] = declare_setting(
        (1,), "The chances of 0, 1, 2, ... turns. They sum to 1.", **PROBABILITY, min_items=1, max_items=20
    )
    turn_deg: Span = declare_setting((30, 120), "The size of a turn, either way.", **POSITIVE_SPAN)
    turn_rate_deg_s: Span = declare_setting((0.5, 3), "The rate of a turn.", **POSITIVE_SPAN)
    speed_change_odds: float = declare_setting(0, "The chance of one change of speed.", **PROBABILITY)
    speed_change_kt: Span = declare_setting(
        (2, 6), "Its size. The sign flips if it would leave `target_speed_kt`.", **POSITIVE_SPAN
    )
    acceleration_kt_s: Span = declare_setting((0.05, 0.2), "Its rate.", **POSITIVE_SPAN)
    turn_speed_change_kt: Span = declare_setting(
        0,
        "The size of an instant change of speed, either way, at the end of every turn.",
        **POSITIVE_SPAN,
        fill_default=False,
    )
    after_zig_s: float = declare_setting(120, "The least time from the zig to the first manoeuvre.", minimum=0)
    apart_s: float = declare_setting(180, "The least time between manoeuvres.", minimum=0)
    before_end_s: float = declare_setting(360, "The least time from the last manoeuvre to the end.", minimum=0)
    always_leave_room: bool = declare_setting(
        False, "Redraw a scenario with no room for a turn, even if its target holds course."
    )


@dataclass(frozen=True, kw_only=True)
class ZigRanges(GeneratedRanges):
    """Ownship runs straight, turns (the zig) and perhaps turns again. Scoring starts after the zig."""

    samples: tuple[int, int] = declare_setting(
        MISSING, "How many samples: one number, or [fewest, most].", minimum=8, maximum=100_000, allow_scalar=True
    )
    ownship_speed_kt: Span = declare_setting(MISSING, "Ownship's speed.", **NON_NEGATIVE_SPAN)
    first_turn_at: Span = declare_setting(
        (0.4, 0.6), "When the first turn starts, as a share of the samples.", **SHARE_SPAN
    )
    first_turn: Literal["either_side", "across_line_of_sight"] = declare_setting(
        "either_side", "Which way the first turn goes."
    )
    turn_deg: Span = declare_setting(
        (30, 90),
        "The size of ownship's turn or, across the line of sight, how far beyond the line it ends.",
        **NON_NEGATIVE_SPAN,
    )
    turn_rate_deg_s: Span = declare_setting(
        0, "One rate for both of ownship's turns. Leave it out for instant turns.", **POSITIVE_SPAN, fill_default=False
    )
    second_turn_after_s: Span | None = declare_setting(
        None,
        "When a second turn, across the line of sight, starts after the zig. Leave it out for none.",
        **NON_NEGATIVE_SPAN,
    )
    initial_range_km: Span = declare_setting(MISSING, "The target's first range, drawn log-uniformly.", **POSITIVE_SPAN)
    target_speed_kt: Span = declare_setting(
        MISSING, "The target's speed. It has any bearing and course.", **NON_NEGATIVE_SPAN
    )
    manoeuvres: TargetManoeuvres = declare_setting(TargetManoeuvres(), "The target's manoeuvres.")
