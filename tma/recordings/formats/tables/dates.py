"""Parsing dates and times in common formats to Unix time."""

import re
import warnings

import numpy as np
import pandas as pd

from tma.arrays import Floats
from tma.recordings.timestamps import EPOCH

DATE_ORDERS = {"dmy": r"\3-\2-\1", "mdy": r"\3-\1-\2", "ymd": r"\1-\2-\3"}
SHORT_DATE = r"^(\d{1,2})[./-](\d{1,2})[./-](\d{4}|\d{2})(?=$|[\sT,])"
COMPACT = r"(?:19|20)\d\d[01]\d[0-3]\d[0-2]\d[0-5]\d[0-5]\d(?:\.\d+)?"
ZONE = r"Z|\(?(?:UTC|GMT)\)?|\(?(?:UTC|GMT)? ?[-+\u2212]\d\d?(?::?\d\d)?\)?"
_NAMED_OFFSET = re.compile(r"\s*\(?(?:UTC|GMT) ?([-+\u2212]) ?(\d\d?):?(\d\d)?\)?", re.IGNORECASE)
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_PACKED_CLOCK = r"(\d\d):?(\d\d):?(\d\d(?:\.\d+)?)Z?$"
# Formats that pandas rejects or misparses, each with a replacement that it parses correctly.
_FORMAT_REWRITES = {
    rf"^(\d{{4}})(\d\d)(\d\d)[ T_-]?{_PACKED_CLOCK}": r"\1-\2-\3 \4:\5:\6",
    rf"(?i)^(\d\d)(\d\d)(\d\d)Z ?({_MONTH}) ?(\d\d|\d{{4}})$": r"\1 \4 \5 \2:\3:00",
    rf"(?i)^(\d\d)(\d\d)(\d\d)(\d\d)Z ?({_MONTH}) ?(\d\d|\d{{4}})$": r"\1 \5 \6 \2:\3:\4",
}
_DEBRIEF = rf"^(\d\d)(\d\d)(\d\d)[ T_-]{_PACKED_CLOCK}"
_YEARLESS = {
    r"^(\d{1,2})[./-](\d{1,2})\.?,? (?=\d{1,2}:)": r"\1/\2/{year} ",
    rf"(?i)^(?:[a-z]{{3,9}},? )?(\d{{1,2}})[ ./-]*({_MONTH})\.?,? (?=\d{{1,2}}:(?!.* \d{{4}}$))": r"\1 \2 {year} ",
    rf"(?i)^(?:[a-z]{{3,9}},? )?({_MONTH})[ ./-]*(\d{{1,2}}),? (?=\d{{1,2}}:(?!.* \d{{4}}$))": r"\2 \1 {year} ",
}


def normalise_dates(text: "pd.Series[str]", date_order: str | None) -> tuple["pd.Series[str]", bool]:
    """Rewrite dates for `parse_timestamps`, and also return whether a placeholder year was inserted.

    The first row determines the column's format.
    """
    if re.match(_DEBRIEF, text.iloc[0]):
        return reorder_dates(text.str.replace(_DEBRIEF, r"\1-\2-\3 \4:\5:\6", regex=True), date_order or "ymd"), False
    for pattern, replacement in _FORMAT_REWRITES.items():
        if re.match(pattern, text.iloc[0]):
            text = text.str.replace(pattern, replacement, regex=True)
    for pattern, replacement in _YEARLESS.items():
        if re.match(pattern, text.iloc[0]):
            is_leap = text.str.contains(r"(?i)29[ ./-]*(?:0?2\b|feb)|(?:\b0?2|feb[a-z]*)[ ./-]*29").any()
            return text.str.replace(pattern, replacement.format(year=2000 if is_leap else 2001), regex=True), True
    return text, False


def reorder_dates(text: "pd.Series[str]", order: str) -> "pd.Series[str]":
    text = text.str.replace(SHORT_DATE, DATE_ORDERS[order], regex=True)
    return text.str.replace(r"^(69|[7-9]\d)-", r"19\1-", regex=True).str.replace(r"^(\d\d)-", r"20\1-", regex=True)


def parse_timestamps(text: "pd.Series[str]") -> Floats:
    """Return Unix times, or NaN where the text is not a date and time. The default time zone is UTC."""
    seconds = parse_with_format(text, "ISO8601")
    unparsed = text[np.isnan(seconds)].str.replace(r"(?<=:\d\d),(?=\d)", ".", regex=True)
    if unparsed.empty:
        return seconds
    # Users write GMT+2 for UTC+02:00, but the parser follows POSIX, where it means UTC-02:00.
    unparsed = unparsed.str.replace(_NAMED_OFFSET, _format_iso_offset, regex=True).str.replace(
        r" ?\(?(UTC|GMT)\)?$", "", regex=True
    )
    seconds[unparsed.index] = parse_with_format(unparsed, "ISO8601")
    # The lenient parser would swap an out-of-range month with the day, and use a default for a missing date.
    unparsed = unparsed[np.isnan(seconds[unparsed.index])]
    unparsed = unparsed[unparsed.str.contains(r"\d:\d\d") & unparsed.str.contains(r"\d{4}|[A-Za-z]{3}")]
    unparsed = unparsed[~unparsed.str.match(r"\d{4}-(?:1[3-9]|[2-9]\d)-")]
    with warnings.catch_warnings(action="ignore"):
        for time_format in (pd.tseries.api.guess_datetime_format(unparsed.iloc[0]) if len(unparsed) else None, "mixed"):
            if time_format and len(unparsed):
                seconds[unparsed.index] = parse_with_format(unparsed, time_format)
                unparsed = unparsed[np.isnan(seconds[unparsed.index])]
    return seconds


def find_utc_offset_s(text: str) -> int:
    """Return the offset that `text` states, as in "Time (UTC+2)", or 0."""
    if not (offset := _NAMED_OFFSET.search(text)):
        return 0
    return (1 if offset[1] == "+" else -1) * (3600 * int(offset[2]) + 60 * int(offset[3] or 0))


def _format_iso_offset(offset: re.Match[str]) -> str:
    return f"{'+' if offset[1] == '+' else '-'}{int(offset[2]):02}:{offset[3] or '00'}"


def parse_with_format(text: "pd.Series[str]", time_format: str) -> Floats:
    """Return Unix times, or NaN where the text does not match `time_format` or has no year."""
    timestamps = pd.to_datetime(text, format=time_format, utc=True, errors="coerce")
    return np.where(
        timestamps.dt.year > 1000, (timestamps - EPOCH).dt.total_seconds(), np.nan
    )  # A missing year parses as 1.
