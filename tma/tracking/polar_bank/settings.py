"""The multi-hypothesis tracker's prior on manoeuvres, in the units that plans use."""

from dataclasses import dataclass
from typing import Literal

from tma.tracking.settings import Settings, declare_setting
from tma.units import Span


@dataclass(frozen=True, kw_only=True)
class ManoeuvreSettings(Settings):
    """The prior on the target's manoeuvres."""

    per_hour: float = declare_setting(
        10, "How often a target that is free to manoeuvre begins to. With 0 it never does.", minimum=0, maximum=3600
    )
    rate_weight: float = declare_setting(
        100,
        "How many manoeuvres' worth of trust `per_hour` has. Under 1, each target soon shows its own rate.",
        exclusive_minimum=0,
    )
    begin: Literal["after_zig", "any_time"] = declare_setting(
        "any_time",
        "Whether manoeuvres begin at any time, or by the simulator's rule: only `after_zig_s` after ownship's first "
        "turn.",
    )
    after_zig_s: float = declare_setting(
        120, "With `begin: after_zig`, how long the target holds its course after ownship's first turn.", minimum=0
    )
    apart_s: float = declare_setting(
        180, "The least time from the end of one manoeuvre to the start of the next.", minimum=0
    )
    turn_share: float = declare_setting(
        0.83, "The share of manoeuvres that are turns. The rest change speed alone.", minimum=0, maximum=1
    )
    turn_deg: Span = declare_setting(
        (30, 120), "The size of a turn, either way: uniform between these.", minimum=1, maximum=360
    )
    turn_rate_deg_s: Span = declare_setting(
        (0.5, 3), "The rate of a turn: uniform between these.", minimum=0.001, maximum=360
    )
    speed_change_in_turn_share: float = declare_setting(
        0, "The share of turns in which speed changes too.", minimum=0, maximum=1
    )
    speed_change_sd_kt: float = declare_setting(
        4.1, "The deviation of a change of speed, which takes as long as a turn does.", minimum=0, maximum=1000
    )
    branch_every_s: float = declare_setting(
        30, "How often new manoeuvres are tried, or at each row if rows are further apart.", exclusive_minimum=0
    )
