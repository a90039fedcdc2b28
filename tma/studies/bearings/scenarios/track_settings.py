"""The settings of `kind: tracks`."""

from dataclasses import MISSING, asdict, dataclass
from typing import Literal

from tma.studies.bearings.scenarios.setting_limits import (
    MAX_MAGNITUDE,
    NON_NEGATIVE_SPAN,
    POSITIVE_SPAN,
    PROBABILITY,
    SHARE_SPAN,
    Constraints,
)
from tma.studies.bearings.scenarios.simulated_settings import GeneratedRanges, SampleInterval
from tma.tracking.settings import Settings, declare_setting
from tma.units import Span

_FACTOR_SPAN: Constraints = {"minimum": 0.1, "maximum": 10, "allow_scalar": True}


@dataclass(frozen=True, kw_only=True)
class WeaveSettings(Settings):
    """Ownship's legs, on alternate sides of the line of sight."""

    speed_kt: Span = declare_setting((8, 15), "Its speed.", **NON_NEGATIVE_SPAN)
    leg_s: Span = declare_setting((360, 600), "How long each leg runs straight.", minimum=1, allow_scalar=True)
    off_sight_line_deg: Span = declare_setting(
        (30, 90), "How far each leg begins off the line of sight.", **NON_NEGATIVE_SPAN
    )
    turn_rate_deg_s: Span = declare_setting((1, 3), "One rate for all of its turns.", **POSITIVE_SPAN)
    real_share: float = declare_setting(
        0,
        "The share of the scenarios in which ownship is another of the split's ships instead.",
        **PROBABILITY,
        fill_default=False,
    )


@dataclass(frozen=True, kw_only=True)
class ReplaySettings(Settings):
    """Augmentation of real tracks, so that a network cannot memorise the small set of ships."""

    speed_factor: Span = declare_setting(
        (0.8, 1.25), "It multiplies the ship's speed. It is drawn log-uniformly.", **_FACTOR_SPAN
    )
    pace_factor: Span = declare_setting(
        (0.67, 1.5), "How much sooner each manoeuvre comes and ends. It is drawn log-uniformly.", **_FACTOR_SPAN
    )


@dataclass(frozen=True, kw_only=True)
class VariedSensor(Settings):
    interval_s: Span = declare_setting(
        (5, 120),
        "The usual time between cuts, drawn log-uniformly. Each differs from it by up to 70%, and falls on a sample.",
        **POSITIVE_SPAN,
    )
    breaks_per_hour: float = declare_setting(
        0.5, "How often the cuts stop for one to ten minutes.", minimum=0, maximum=60
    )
    wander_factor: Span = declare_setting(
        (0, 1),
        "The size of a Gauss-Markov error, over that of the white noise. Half of the draws are in the lowest quarter.",
        **NON_NEGATIVE_SPAN,
    )
    wander_time_s: Span = declare_setting((30, 1200), "Its time constant, drawn log-uniformly.", **POSITIVE_SPAN)
    outlier_share: Span = declare_setting(
        (0, 0.05),
        "The share of cuts that are off by anything from 4 σ to 180°. Half of the draws are in the lowest quarter.",
        **SHARE_SPAN,
    )


@dataclass(frozen=True, kw_only=True)
class RoleShares(Settings):
    train: float = declare_setting(0.4, "Of `train` splits.", **PROBABILITY)
    validation: float = declare_setting(0.3, "Of `validation` splits.", **PROBABILITY)
    test: float = declare_setting(0.3, "Of `test` splits.", **PROBABILITY)
    heldout: float = declare_setting(0, "Of `heldout` splits.", **PROBABILITY)


@dataclass(frozen=True, kw_only=True)
class TrackColumns(Settings):
    ship: str | None = declare_setting(None, "The ship's identity.")
    time: str | None = declare_setting(None, "A date and time, or Unix time.")
    latitude: str | None = declare_setting(None, "In decimal degrees.")
    longitude: str | None = declare_setting(None, "In decimal degrees.")

    @property
    def headings(self) -> dict[str, str]:
        """The headings that are set, by column."""
        return {column: heading for column, heading in asdict(self).items() if heading is not None}


@dataclass(frozen=True, kw_only=True)
class TrackFile(SampleInterval):
    """A file of real tracks, and the criteria for the windows that may be drawn from it."""

    file: str = declare_setting(
        MISSING, "A CSV file of position reports, relative to this file or to the workspace.", min_length=1
    )
    digest: str = declare_setting(
        "",
        "The file's digest. `tma validate` says what it is.",
        ref="../common.schema.json#/$defs/digest",
        fill_default=False,
    )
    columns: TrackColumns = declare_setting(
        TrackColumns(), "Headings, where they are not the usual ones.", fill_default=False
    )
    date_order: Literal["dmy", "mdy"] | None = declare_setting(None, "How to read 01/02/2020, where it matters.")
    duration_s: float = declare_setting(2400, "The length of a window.", exclusive_minimum=0, maximum=MAX_MAGNITUDE)
    max_gap_s: float = declare_setting(180, "A window has no longer gap between reports.", exclusive_minimum=0)
    max_speed_kt: float = declare_setting(45, "Nor a faster step between reports.", exclusive_minimum=0)
    min_speed_kt: float = declare_setting(
        3, "The least speed made good over a window: the distance from end to end, over the time.", minimum=0
    )
    smoothing_s: float = declare_setting(
        50, "The width of the moving mean that smooths a track.", minimum=0, maximum=3600
    )


@dataclass(frozen=True, kw_only=True)
class TracksRanges(GeneratedRanges, TrackFile):
    """Windows of real ships' tracks, turned and placed at random, with simulated sensors."""

    longest_s: float | None = declare_setting(
        None,
        "With it, each scenario's length is drawn log-uniformly from `duration_s` to this, "
        "and cut short where a track ends.",
        exclusive_minimum=0,
        maximum=MAX_MAGNITUDE,
    )
    replay: ReplaySettings | None = declare_setting(
        None,
        "For training: run each track forwards or backwards, at another speed and pace, "
        "and to and fro if it is too short.",
    )
    varied_sensor: VariedSensor | None = declare_setting(
        None, "One sensor on ownship whose timing and faults are drawn anew for each scenario."
    )
    shares: RoleShares = declare_setting(RoleShares(), "The share of the ships that each role has.")
    initial_range_km: Span = declare_setting((2, 20), "The target's first range, drawn log-uniformly.", **POSITIVE_SPAN)
    ownship: Literal["tracks"] | WeaveSettings = declare_setting(
        WeaveSettings(), "`tracks` for another real ship, or legs on alternate sides of the line of sight."
    )
    score_from_s: float | None = declare_setting(
        None,
        "Estimates are wanted from this time on. By default, after ownship's first turn. 0 asks for the whole track.",
        minimum=0,
    )
