"""Parsing a table's time column: numbers, times of day, or dates and times."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from tma.arrays import Floats
from tma.recordings.formats.parsed_file import Clock, quote_text
from tma.recordings.formats.tables import dates
from tma.recordings.formats.tables.cells import MISSING, CellTable
from tma.recordings.formats.tables.headings import tokenise_heading
from tma.recordings.timestamps import DAY_S

_TIME_OF_DAY = rf"\d{{1,2}}:\d\d(?::\d\d(?:[.,]\d+)?)?\s*(?:[AaPp]\.?[Mm]\.?)?\s*(?:{dates.ZONE})?"
_NUMBER = r"[-+\u2212]?[\d.,]+(?:[eE][-+]?\d+)?"
_STATED_ZONE = re.compile(rf"UTC|GMT|\dZ|:\d\d(?:[.,]\d+)?\s*(?:[AP]M\s*)?(?:{dates.ZONE})$")
_FORMAT_HINT = (
    "Write seconds, 12:30:00 or 2010-01-12 12:30:00, with any zone as in +02:00. Remove a row that holds no data."
)
UNIX_TIME_RANGE_S = (3e8, 5e9)
MIN_INCREASING_CELLS = 12
_IDENTIFIER_WORDS = {"id", "uid", "fid", "no", "number", "index", "row", "record"}
YEAR_S = 365 * DAY_S


class ParsedTimes(NamedTuple):
    """A table's times: Unix times if `dated`, and seconds from midnight if `is_time_of_day`.

    `is_unitless` means that the column had no unit, and seconds were assumed.
    """

    seconds: Floats
    dated: bool
    is_time_of_day: bool = False
    is_unitless: bool = False
    notes: tuple[str, ...] = ()
    clock: Clock = Clock.UTC


def drop_untimed_rows(table: CellTable) -> CellTable:
    """Drop the rows whose time is missing, unless all are."""
    role = "time" if "time" in table.cells else "date"
    if role not in table.cells:
        return table
    has_time = ~table.cells[role].str.lower().isin(MISSING).to_numpy(bool)
    table.require_valid(has_time | has_time.any(), role, "a time", "Give the rows times, or remove the column.")
    return table if has_time.all() else table.select_rows(has_time)


def read_times(table: CellTable, date_order: str | None) -> ParsedTimes:
    """Parse the times, and apply any zone that their heading states, as in "Time (UTC+2)"."""
    if not table.cells.keys() & {"time", "date"}:
        _reject_unread_times(table)
        return ParsedTimes(np.full(len(table.lines), np.nan), dated=False)
    role = "time" if "time" in table.cells else "date"
    text, heading = table.cells[role], f"{table.headings[role]} {table.unit_cells.get(role, '')}"
    is_numeric = role == "time" and re.fullmatch(_NUMBER, text[0]) and not re.fullmatch(dates.COMPACT, text[0])
    times = _parse_numeric_times(table, date_order) if is_numeric else _parse_text_times(table, role, date_order)
    is_unix_time = is_numeric and times.dated and table.columns[role].unit != "d"
    is_date_only = times.dated and not (times.seconds % DAY_S).any() and not re.search(r"\d:\d\d", text[0])
    if is_unix_time or is_date_only or not (times.dated or times.is_time_of_day) or _STATED_ZONE.search(text[0]):
        return times
    if offset_s := dates.find_utc_offset_s(heading):
        return times._replace(seconds=times.seconds - offset_s)
    words = set(tokenise_heading(heading))
    clock = Clock.UTC if words & {"utc", "gmt", "z", "zulu"} else Clock.LOCAL if "local" in words else Clock.UNSTATED
    return times._replace(clock=clock)


def _parse_text_times(table: CellTable, role: str, date_order: str | None) -> ParsedTimes:
    text = table.cells[role]
    if not text[:1].str.fullmatch(_TIME_OF_DAY).all():
        return _parse_dates(table, role, text, date_order)
    table.require_valid(
        text.str.fullmatch(_TIME_OF_DAY).to_numpy(bool), role, "a time of day, as in the first row", _FORMAT_HINT
    )
    if "date" in table.cells and role == "time":
        days = table.cells["date"].str.replace(r"[ T]0?0:00(:00)?$", "", regex=True)  # A spreadsheet adds midnight.
        return _parse_dates(table, "date", days + " " + text, date_order)
    text = text.str.replace(r"^(2[4-9]|[3-9]\d)(?=:\d\d:)", lambda hours: f"{int(hours[0]) % 24:02}", regex=True)
    seconds = dates.parse_timestamps("1970-01-01 " + text)
    table.require_valid(np.isfinite(seconds), role, "a time of day", _FORMAT_HINT)
    return ParsedTimes(np.unwrap(seconds, period=DAY_S), dated=False, is_time_of_day=True)


def _reject_unread_times(table: CellTable) -> None:
    """Reject a table that has times under an unknown heading, because a moving target would be taken as stationary."""
    for heading, cells in table.unread.items():
        steps = np.diff(pd.to_numeric(pd.Series(cells, dtype=str).str.replace(",", "."), errors="coerce"))
        is_increasing = len(cells) >= MIN_INCREASING_CELLS and (steps > 0).all() and (steps != 1).any()
        words = set(tokenise_heading(heading))
        if (
            (is_increasing and not words & _IDENTIFIER_WORDS)
            or "time" in words
            or re.search(r"\d:\d\d", "".join(cells[:1]))
        ):
            message = f"expected a column of times, found none, but {quote_text(heading)} may hold them"
            fix = f"Add --column 'time={heading}'. If the rows have no times, remove that column."
            raise table.source.make_error("missing-column", max(table.header_line, 1), message, fix)


def _parse_numeric_times(table: CellTable, date_order: str | None) -> ParsedTimes:
    seconds, unit = table.parse_numbers("time"), table.columns["time"].unit
    if unit in ("hhmmss", "hhmm"):
        time_of_day_s = decode_packed_times(seconds, unit)
        table.require_valid(np.isfinite(time_of_day_s), "time", f"a time as {unit.upper()}", _FORMAT_HINT)
        seconds, days = np.unwrap(time_of_day_s, period=DAY_S), table.cells.get("date")
        # The dates are needed only if they change where the times do not run past midnight.
        if (
            days is not None
            and ((np.diff(pd.factorize(days)[0]) != 0) != (np.abs(np.diff(seconds - time_of_day_s)) > 1)).any()
        ):
            midnights = _parse_dates(table, "date", days, date_order)
            return midnights._replace(seconds=midnights.seconds + time_of_day_s)
        return ParsedTimes(seconds, dated=False, is_time_of_day=True)
    if not unit and UNIX_TIME_RANGE_S[0] < seconds.min() / 1000 <= seconds.max() / 1000 < UNIX_TIME_RANGE_S[1]:
        return ParsedTimes(seconds * 1e-3, dated=True)
    if not unit and (likely_units := _infer_likely_units(table, seconds)):
        fix = " or ".join(f"--column 'time={table.headings['time']}:{other}'" for other in (*likely_units, "s"))
        message = f"the times have no unit, and are likely in {' or '.join(likely_units)}, not in seconds"
        raise table.source.make_error("unknown-unit", int(table.lines[0]), message, f"Specify the unit: {fix}.")
    if unit == "d" and 20_000 < seconds.min() / DAY_S < 80_000:  # Spreadsheet serial dates count from 1900.
        return ParsedTimes(np.round(seconds - 25_569 * DAY_S, 3), dated=True)
    if "date" in table.cells and table.cells["date"].nunique() > 1 and seconds.max() < DAY_S:
        seconds = np.unwrap(seconds, period=DAY_S)
    dated = bool(UNIX_TIME_RANGE_S[0] < seconds.min() and seconds.max() < UNIX_TIME_RANGE_S[1])
    return ParsedTimes(seconds, dated, is_unitless=not (unit or dated))


def decode_packed_times(numbers: Floats, unit: str) -> Floats:
    """Convert HHMMSS or HHMM `numbers` to seconds from midnight, or NaN where a number is not a valid time."""
    numbers = numbers * 100 if unit == "hhmm" else numbers
    hours, minutes, seconds = numbers // 10_000, numbers // 100 % 100, numbers % 100
    valid = (numbers >= 0) & (hours < 24) & (minutes < 60) & (seconds < 60)
    return np.where(valid, hours * 3600 + minutes * 60 + seconds, np.nan)


def _infer_likely_units(table: CellTable, numbers: Floats) -> list[str]:
    """Return the likely units, other than seconds, of a column of unitless numbers.

    Packed times such as 123000 have a fixed width, or roll over from 59 to 100.
    """
    distinct, text = np.unique(numbers), table.cells["time"]

    def is_packed_time(unit: str, width: str) -> bool:
        time_of_day_s = decode_packed_times(distinct, unit)
        if np.isnan(time_of_day_s).any() or np.ptp(distinct) <= 40:
            return False
        has_rollover = np.diff(distinct // 100).any() and (distinct % 50 > 0).sum() >= 12
        return bool(has_rollover or (np.ptp(distinct) > 100 and text.str.fullmatch(width).all()))

    is_beside_date = "date" in table.cells and text.str.fullmatch(r"\d{3,4}").all()
    unit_checks = {
        "hhmmss": is_packed_time("hhmmss", r"\d{5,6}([.,]\d*)?"),
        "hhmm": is_packed_time("hhmm", r"0\d{3}")
        or (is_beside_date and np.isfinite(decode_packed_times(distinct, "hhmm")).all()),
        "d": 20_000 < distinct[0] < distinct[-1] < distinct[0] + 2 < 80_000,
        "ms": distinct[-1] > distinct[0] > 1e11,
    }
    return [unit for unit, is_likely in unit_checks.items() if is_likely]


def _parse_dates(table: CellTable, role: str, text: "pd.Series[str]", date_order: str | None) -> ParsedTimes:
    """Parse a column of dates and times.

    01/02/2010 may be day first or month first. `date_order` is required only if that changes the interval between rows.
    """
    text, yearless = dates.normalise_dates(text, date_order)
    if not text.str.match(dates.SHORT_DATE).any():
        candidates = [dates.parse_timestamps(text)]
    else:
        candidates = [
            dates.parse_timestamps(dates.reorder_dates(text, order))
            for order in ([date_order] if date_order else ["dmy", "mdy"])
        ]
    candidates.sort(key=lambda seconds: np.isnan(seconds).sum())
    seconds, alternative = candidates[0], candidates[-1]
    table.require_valid(np.isfinite(seconds), role, "a date and time", _FORMAT_HINT)
    notes: tuple[str, ...] = ()
    if not (np.isnan(alternative).any() or (alternative == seconds).all()):
        fix = "Give --date-order dmy or --date-order mdy."
        table.require_valid(
            np.abs(alternative - seconds - (alternative - seconds)[0]) < 1, role, "an unambiguous date", fix
        )
        notes = ("Read the dates as day first. --date-order mdy reads them as month first.",)
    if not yearless:
        return ParsedTimes(seconds, dated=True, notes=notes)
    seconds = np.unwrap(seconds, period=YEAR_S)
    note = f"The dates in {table.source.path.name} have no year, so times count from the first day's midnight."
    return ParsedTimes(seconds - seconds.min() // DAY_S * DAY_S, dated=False, is_time_of_day=True, notes=(note,))
