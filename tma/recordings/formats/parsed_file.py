"""The input and output types of every format's reader: a file's text, and its unfiltered fixes and measurements."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tma.arrays import Floats
from tma.errors import Diagnostic, Refusal, SourceLocation, build_refusal

MAX_BYTES = 50_000_000
MAX_LINES = 600_000
MAX_LISTED_NAMES = 20
HEADING_MARGIN_S = 1.0  # A heading is extrapolated for at most this long.
LIMITS_DEG = {"latitude": 90, "longitude": 360, "heading": 360, "bearing": 360}

# Each column and its default value. `east` and `north` are in degrees for a geographic file, otherwise in metres.
FIX_COLUMNS = {
    "line": 0,
    "time_s": np.nan,
    "track": "",
    "east": np.nan,
    "north": np.nan,
    "z_m": np.nan,
    "heading_deg": np.nan,
    "course_deg": np.nan,
    "speed_mps": np.nan,
}
# The optional columns of a measurement, which have the same names in a `Recording`.
OPTIONAL_COLUMNS = (
    *("frequency_hz", "range_m", "elevation_deg"),
    *("bearing_sigma_deg", "frequency_sigma_hz", "range_sigma_m", "elevation_sigma_deg", "position_sigma_m"),
)
# A measurement's `track` is its host, the platform that carries the sensor. `has_named_host` means that the file names
# the host, and `is_fix` that the measurement's row is also a fix of the host's track. The `target` columns are the
# truth in that row.
MEASUREMENT_COLUMNS = FIX_COLUMNS | {
    "bearing_deg": np.nan,
    "mirror_deg": np.nan,
    **dict.fromkeys((*OPTIONAL_COLUMNS, "target_east", "target_north", "target_z_m"), np.nan),
    "sensor": "",
    "label": "",
    "has_named_host": False,
    "is_fix": False,
    "relative": False,
    "magnetic": False,
}


def build_fix_frame(**columns: Any) -> pd.DataFrame:
    return _build_frame(FIX_COLUMNS, columns)


def build_measurement_frame(**columns: Any) -> pd.DataFrame:
    return _build_frame(MEASUREMENT_COLUMNS, columns)


def _build_frame(defaults: dict[str, Any], columns: dict[str, Any]) -> pd.DataFrame:
    row_count = len(columns.get("line", ()))
    filled = {name: columns.get(name, default) for name, default in defaults.items()}
    arrays = {
        name: np.full(row_count, value) if isinstance(value, float | int) else value for name, value in filled.items()
    }
    return pd.DataFrame(arrays, index=pd.RangeIndex(row_count))


class Clock(Enum):
    """What a file states about the zone of its times. `--timezone` applies unless they are already in UTC."""

    UTC = auto()
    LOCAL = auto()
    UNSTATED = auto()


class HeadingLog(NamedTuple):
    """True headings, in order of time."""

    time_s: Floats
    heading_deg: Floats

    @classmethod
    def from_rows(cls, rows: pd.DataFrame) -> "HeadingLog":
        """Collect the `time_s` and `heading_deg` columns. Of the headings that share a time, the first is retained."""
        rows = rows[["time_s", "heading_deg"]].dropna()
        time_s, first_rows = np.unique(rows.time_s, return_index=True)
        return cls(time_s, rows.heading_deg.to_numpy(float)[first_rows])

    def interpolate_heading(self, time_s: Floats) -> Floats:
        """Interpolate the heading, or return NaN outside the log's time span."""
        if not len(self.time_s):
            return np.full(len(time_s), np.nan)
        heading_deg = np.interp(time_s, self.time_s, np.unwrap(self.heading_deg, period=360)) % 360
        return np.where(np.abs(time_s - time_s.clip(*self.time_s[[0, -1]])) <= HEADING_MARGIN_S, heading_deg, np.nan)


class ParsedFile(NamedTuple):
    """One file's fixes and measurements.

    Attributes:
        geographic: Whether positions are in degrees, or None if there are no positions.
        dated: Whether times are Unix times. They are seconds from midnight if `is_time_of_day`, and otherwise have an
            arbitrary origin.
        truth_tracks: The tracks that the file marks as a target's.
        headings: The headings and the numbers of the columns that have a role.
        timed: If false, the times of the fixes are NaN, and those of the measurements are 0.
        in_metres: Whether positions are x and y in metres, or None if there are no positions.
        unitless_axes: The headings of x and y, if they state no unit.
        unitless_range: The heading of a range that states no unit.
        ignored: A phrase for each part of the file that was not read.
        untimed_count: The number of measurements that were left out because they have no time.
        heading_log: The headings of a file that has nothing else.
        has_named_tracks: Whether the file names its tracks, so that those with different names are different platforms.
        has_named_stations: Whether its sensors are stations, which are solved together with no `--sensor`.
    """

    path: Path
    fixes: pd.DataFrame
    measurements: pd.DataFrame
    geographic: bool | None
    dated: bool
    is_time_of_day: bool = False
    notes: tuple[str, ...] = ()
    truth_tracks: tuple[str, ...] = ()
    headings: tuple[str, ...] = ()
    timed: bool = True
    in_metres: bool | None = None
    unitless_range: str = ""
    unitless_axes: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()
    untimed_count: int = 0
    clock: Clock = Clock.UTC
    heading_log: HeadingLog | None = None
    has_named_tracks: bool = False
    has_named_stations: bool = False
    has_magnetic_heading: bool = False
    has_grid_bearings: bool = False


@dataclass(frozen=True)
class TextSource:
    """A text file, or one sheet of a workbook. `name` is the default for unnamed tracks.

    A workbook's first table lists its visible sheets that hold no table in `skipped_sheets`.
    """

    path: Path
    text: str
    sheet: str = ""
    in_workbook: bool = False
    skipped_sheets: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.sheet or self.path.stem

    @property
    def description(self) -> str:
        return f"the sheet {quote_text(self.sheet)} of {self.path.name}" if self.sheet else self.path.name

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    def make_error(self, code: str, line: int, message: str, fix: str) -> Refusal:
        quote = "".join(c if c.isprintable() else " " for c in "".join(self.lines[line - 1 : line])[:1000])
        message = f"in the sheet {quote_text(self.sheet)}, {message}" if self.sheet else message
        return Refusal(Diagnostic(code, message, fix, SourceLocation(self.path, line), quote))


def make_size_error(path: Path) -> Refusal:
    message = f"expected at most {MAX_BYTES // 10**6} MB and {MAX_LINES:,} lines in total, uncompressed, found more"
    return build_refusal("too-large", message, "Split the recording.", SourceLocation(path))


def format_list(noun: str, names: Sequence[str]) -> str:
    """Return a phrase such as "the columns 'A' and 'B'". At most `MAX_LISTED_NAMES` of `names` are listed."""
    *first, last = [quote_text(name) for name in names[:MAX_LISTED_NAMES]] + (
        [f"{len(names) - MAX_LISTED_NAMES:,} more"] if len(names) > MAX_LISTED_NAMES else []
    )
    return f"the {noun}s {', '.join(first)} and {last}" if first else f"the {noun} {last}"


def quote_text(text: str) -> str:
    """Quote user input for a message, truncated to 60 characters."""
    return repr(text if len(text) <= 60 else text[:57] + "...")
