"""The options for reading a recording's files, and the parsing of their values."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from difflib import get_close_matches
from fnmatch import fnmatchcase
from zoneinfo import ZoneInfo, available_timezones

import pandas as pd

from tma.errors import build_refusal, suggest_choice
from tma.recordings.formats.parsed_file import MAX_LISTED_NAMES, quote_text
from tma.recordings.formats.tables.headings import normalise_name
from tma.recordings.navigation.fixes import Fixes
from tma.recordings.timestamps import DAY_S, EPOCH

TimeSpec = str | float
PerSensor = float | Mapping[str, float]  # One value for all sensors, or values by sensor name or glob pattern.
IGNORABLE_TYPES = ("range", "elevation", "frequency", "accuracy", "height")


@dataclass(frozen=True)
class ReadOptions:
    """The keywords of `tma.read_recording` and `tma.solve` that select and interpret the files' contents.

    If `ownship`, `sensor`, `label` or `truth` is None, the only candidate is used; several candidates are an error.
    The first three take a name, a glob pattern such as "TA*", or a comma-separated list.

    Attributes:
        ownship: Ownship's track, or several observers. Range and bearing are from the first in a list.
        sensor: The sensors whose bearings are used.
        label: The contact's label.
        truth: The target's true track, a file that holds it, or "none".
        start, end: The period to use, as in "12:30:00", "2025-01-01T12:30:00" or seconds. In a recording with dates,
            seconds count from the first measurement.
        exclude: Periods to omit, each a pair of times or text such as "12:10..12:15".
        relative: Whether bearings are relative to ownship's heading.
        reciprocal: Whether bearings point from the target to the sensor.
        anticlockwise: Whether bearings are anticlockwise from east or, if `relative`, from the heading.
        variation_deg: The magnetic variation, east positive. Magnetic bearings are refused without it.
        clock_offset_s: Added to the measurements' times, before `start`, `end` and `exclude` apply: −60 for a clock
            that is a minute fast. It is a number, or a dict by sensor name or pattern.
        array_offset_m: The distance of a towed array's centre astern, along ownship's wake. It is a dict by sensor, or
            a number for the sensors that give mirror bearings (for all, if none does).
        clean: Whether to correct outlying fixes, resets, jitter and dead-reckoned tracks.
        max_gap_s: The longest time between fixes to interpolate across. By default, five median intervals, limited to
            180-600 s, and unlimited for a stationary platform.
        columns: A table's heading or 1-based column number for each role, with any unit, as in {"x": "Easting:km"}.
        date_order: "dmy", "mdy" or "ymd", for ambiguous dates.
        crs: The coordinate system of x and y, such as "EPSG:32632".
        timezone: The IANA zone of times that state none, such as "Europe/London".
        ignore: The types of measurement to omit: "range", "elevation", "frequency", "accuracy" or "height".
    """

    ownship: str | None = None
    sensor: str | None = None
    label: str | None = None
    truth: str | None = None
    start: TimeSpec | None = None
    end: TimeSpec | None = None
    exclude: Sequence[str | Sequence[TimeSpec]] = ()
    relative: bool = False
    reciprocal: bool = False
    anticlockwise: bool = False
    variation_deg: float | None = None
    clock_offset_s: PerSensor = 0.0
    array_offset_m: PerSensor = 0.0
    clean: bool = True
    max_gap_s: float | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    date_order: str | None = None
    crs: str | None = None
    timezone: str | None = None
    ignore: str | Sequence[str] = ()

    @property
    def ignored_types(self) -> list[str]:
        """The words of `ignore`, each item of which may be a comma-separated list."""
        return (
            ",".join([self.ignore] if isinstance(self.ignore, str) else self.ignore).lower().replace(",", " ").split()
        )

    @property
    def zone(self) -> ZoneInfo | None:
        if self.timezone is None:
            return None
        try:
            return ZoneInfo(self.timezone)
        except (KeyError, ValueError, OSError):
            message = (
                f"expected an IANA time zone for --timezone, such as Europe/London, found {quote_text(self.timezone)}"
            )
            matches = get_close_matches(self.timezone.title(), available_timezones(), 1)
            raise build_refusal("unknown-value", message, f"Did you mean {matches[0]}?" if matches else "") from None

    def get_max_gap_s(self, fixes: Fixes) -> float | None:
        """Return the longest gap between fixes to interpolate across, or None for the default that `Fixes` computes.

        A stationary platform has no limit, unless `clean` is false or `max_gap_s` is set.
        """
        is_stationary = self.clean and self.max_gap_s is None and (fixes.position_m == fixes.position_m[:1]).all()
        return math.inf if is_stationary else self.max_gap_s

    def __post_init__(self) -> None:
        for word in self.ignored_types:
            if word not in IGNORABLE_TYPES:
                message = f"expected one of {', '.join(IGNORABLE_TYPES)} for --ignore, found {quote_text(word)}"
                raise build_refusal("unknown-value", message, suggest_choice(word, IGNORABLE_TYPES))
        require_in_range("max_gap_s", self.max_gap_s, 0, math.inf)
        require_in_range("variation_deg", self.variation_deg, -180, 180)
        for name, low, high in (("clock_offset_s", -1e9, 1e9), ("array_offset_m", 0, 1e5)):
            setting = getattr(self, name)
            for value in setting.values() if isinstance(setting, Mapping) else [setting]:
                require_in_range(name, value, low, high)


def require_in_range(name: str, value: float | None, low: float, high: float) -> None:
    if value is not None and not low <= value <= high:
        raise build_refusal("out-of-range", f"expected {name} from {low:g} to {high:g}, found {value:g}")


def match_names(names: Iterable[str], pattern: str) -> list[str]:
    """Return the names that match `pattern`: a name, a glob pattern, or a comma-separated list of those."""
    names = sorted(names)
    matches = (
        [name for name in names if name == pattern]
        or [name for name in names if normalise_name(name) == normalise_name(pattern)]
        or [name for name in names if fnmatchcase(normalise_name(name), normalise_name(pattern))]
    )
    parts = [match_names(names, part) for part in pattern.split(",")] if "," in pattern and not matches else []
    return matches or list(dict.fromkeys(name for part in parts if all(parts) for name in part))


def format_names(names: Iterable[str]) -> str:
    names = sorted(names)
    return ", ".join(map(quote_text, names[:MAX_LISTED_NAMES])) + ", ..." * (len(names) > MAX_LISTED_NAMES) or "none"


def resolve_per_sensor(setting: PerSensor, option: str, sensors: Iterable[str]) -> dict[str, float]:
    sensors = list(sensors)
    if not isinstance(setting, Mapping):
        return dict.fromkeys(sensors, setting)
    for pattern in setting:
        if not match_names(sensors, pattern):
            message = f"expected a sensor {quote_text(pattern)} for {option}, found: {format_names(sensors)}"
            raise build_refusal("unknown-sensor", message, "Choose one of those.")
    return {name: value for pattern, value in setting.items() for name in match_names(sensors, pattern)}


def get_utc_offset_s(time_s: float, zone: ZoneInfo | None) -> float:
    """Return how far the clocks of `zone` are ahead of UTC at the Unix time `time_s`."""
    offset = zone and datetime.fromtimestamp(time_s, zone).utcoffset()
    return offset.total_seconds() if offset else 0.0


def parse_period_s(
    period: str | Sequence[TimeSpec], span_s: tuple[float, float], dated: bool, zone: ZoneInfo | None
) -> tuple[float, float]:
    """Parse a period given as a pair of times or as text such as 12:10..12:15. An omitted bound is infinite."""
    bounds = list(period)
    if isinstance(period, str):
        splits = (period.split(separator) for separator in ("..", " to ", "/", ",", "-"))
        bounds = next((list(split) for split in splits if len(split) == 2), [])
    if len(bounds) != 2:
        message = f"expected a start and an end for --exclude, found {quote_text(str(period))}"
        raise build_refusal("bad-time", message, "Write START..END, as in 12:10..12:15 or 600..900.")
    start_s, end_s = (
        open_s if time_spec in ("", None) else parse_time_s(time_spec, "exclude", span_s, dated, zone)
        for time_spec, open_s in zip(bounds, (-math.inf, math.inf), strict=True)
    )
    if start_s > end_s:
        raise build_refusal(
            "bad-time", f"the --exclude period {quote_text(str(period))} ends before it starts", "Put the start first."
        )
    return start_s, end_s


def parse_time_s(
    time_spec: TimeSpec, option: str, span_s: tuple[float, float], dated: bool, zone: ZoneInfo | None
) -> float:
    """Convert `time_spec` to the recording's clock. `span_s` is the times of the first and last measurements.

    A time of day is assigned to the day nearest to the measurements. If `dated`, six digits that form a valid HHMMSS
    are a time of day, and any other number is seconds from the first measurement, or Unix time if it is at least 1e8.
    A time that states no zone is in `zone`.
    """
    text = str(time_spec).strip()

    def convert_to_utc(local_s: float) -> float:
        is_local = dated and not re.search(r"(Z|:\d\d(\.\d+)? ?[-+]\d\d(:?\d\d)?)$", text)
        return local_s - get_utc_offset_s(local_s - get_utc_offset_s(local_s, zone), zone) if is_local else local_s

    clock_match = re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?Z?", text)
    if dated and not clock_match:
        clock_match = re.fullmatch(r"([01]\d|2[0-3])([0-5]\d)([0-5]\d(?:\.\d+)?)", text)
    if clock_match:
        time_of_day_s = int(clock_match[1]) * 3600 + int(clock_match[2]) * 60 + float(clock_match[3] or 0)
        middle_s = sum(span_s) / 2
        return convert_to_utc(
            time_of_day_s + DAY_S * round((2 * middle_s - convert_to_utc(middle_s) - time_of_day_s) / DAY_S)
        )
    if re.fullmatch(r"-?\d+(\.\d*)?", text):
        return float(text) + (span_s[0] if dated and float(text) < 1e8 else 0)
    for time_format in ("%y%m%d %H%M%S", "%y%m%d %H%M%S.%f", "ISO8601") if dated else ():
        if not pd.isna(timestamp := pd.to_datetime(text, format=time_format, utc=True, errors="coerce")):
            return convert_to_utc((timestamp - EPOCH).total_seconds())
    fix = "Write seconds, or a time of day such as 12:30:00" + (", or 2010-01-12T12:30:00." if dated else ".")
    raise build_refusal("bad-time", f"expected a time for --{option}, found {quote_text(text)}", fix)
