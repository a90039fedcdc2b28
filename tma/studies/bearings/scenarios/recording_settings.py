"""The settings of `kind: recordings`."""

from dataclasses import MISSING, asdict, dataclass
from typing import Literal

from tma.engine.canonical import Json
from tma.studies.bearings.scenarios.setting_limits import (
    ANGLE_SIGMA,
)
from tma.tracking.settings import Settings, declare_setting


@dataclass(frozen=True, kw_only=True)
class RecordingOptions(Settings):
    """The `ReadOptions` that a plan can set, declared here because that module imports pandas. None means unset."""

    ownship: str | None = declare_setting(None, "Ownship's track.")
    sensor: str | None = declare_setting(None, "The sensor.")
    label: str | None = declare_setting(None, "The contact's label.")
    truth: str | None = declare_setting(None, "The target's track.")
    start: str | float | None = declare_setting(None, "Like `--from`.")
    end: str | float | None = declare_setting(None, "Like `--to`.")
    relative: bool | None = declare_setting(None, "Bearings run from ownship's heading.")
    reciprocal: bool | None = declare_setting(None, "Bearings point from the target.")
    anticlockwise: bool | None = declare_setting(None, "Like `--anticlockwise`.")
    variation_deg: float | None = declare_setting(None, "Like `--variation-deg`.")
    exclude: tuple[str, ...] | None = declare_setting(None, "Periods such as `600..900`.")
    clock_offset_s: float | None = declare_setting(None, "Added to the cuts' times.")
    array_offset_m: float | None = declare_setting(None, "How far astern the array is.", minimum=0)
    clean: bool = declare_setting(
        False, "Mend ownship's track, as `tma solve` does. Off unless set.", fill_default=False
    )
    max_gap_s: float | None = declare_setting(
        None, "The longest time between fixes to interpolate over.", exclusive_minimum=0
    )
    columns: dict[str, str] | None = declare_setting(None, "CSV headings, by role.")
    date_order: Literal["dmy", "mdy", "ymd"] | None = declare_setting(None, "How to read 01/02/03.")

    @property
    def overrides(self) -> Json:
        """The keyword arguments of `ReadOptions`."""
        return {name: value for name, value in asdict(self).items() if value is not None}


@dataclass(frozen=True, kw_only=True)
class RecordedFiles(Settings):
    files: tuple[str, ...] = declare_setting(
        MISSING, "Its files, relative to this one.", min_items=1, allow_scalar=True
    )
    options: RecordingOptions = declare_setting(
        RecordingOptions(), "The choices of `tma solve`, for files that leave more than one reading open."
    )


@dataclass(frozen=True, kw_only=True)
class RecordedRanges(Settings):
    """Recordings with a truth track. A split larger than the list repeats it, with fresh added noise."""

    recordings: tuple[RecordedFiles, ...] = declare_setting(MISSING, "The recordings.", min_items=1, max_items=10_000)
    bearing_sigma_deg: float = declare_setting(
        MISSING, "The deviation of the recorded bearings, which estimators are told.", **ANGLE_SIGMA
    )
    added_sigma_deg: float = declare_setting(0, "Seeded white noise to add.", **ANGLE_SIGMA)
    score_from_s: float | None = declare_setting(
        None,
        "Estimates are wanted from this time after the first cut. By default, after ownship's first manoeuvre.",
        exclusive_minimum=0,
    )
