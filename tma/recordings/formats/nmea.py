"""NMEA 0183 logs: fixes from RMC, GGA, GNS and GLL, dates from RMC and ZDA, and headings from HDT, THS, HDG and HDM."""

import re

import numpy as np
import pandas as pd

from tma.arrays import Floats
from tma.recordings.formats.nmea_fields import Sentences, find_sentences
from tma.recordings.formats.parsed_file import (
    HeadingLog,
    ParsedFile,
    TextSource,
    build_fix_frame,
    build_measurement_frame,
    format_list,
)
from tma.recordings.formats.tables.cells import build_table
from tma.recordings.formats.tables.headings import ColumnOverrides
from tma.recordings.formats.tables.times import ParsedTimes, decode_packed_times, read_times
from tma.recordings.read_options import ReadOptions
from tma.recordings.timestamps import DAY_S
from tma.units import KNOT

# The fields of each kind of fix: its time, its latitude, and its indicators, with the letter that makes each void.
_FIX_FIELDS = {
    "RMC": (1, 3, {2: b"V", 12: b"N"}),
    "GGA": (1, 2, {6: b"0"}),
    "GNS": (1, 2, {6: b"N"}),
    "GLL": (5, 1, {6: b"V", 7: b"N"}),
}
_KINDS = (*_FIX_FIELDS, "ZDA", "HDT", "THS", "HDG", "HDM")
_SENTENCE = re.compile(rf"\$[A-OQ-Z][A-Z](?:{'|'.join(_KINDS)}),")
# A logger's timestamp: Unix time in seconds or milliseconds, or a time of day after an optional date.
_LOGGER_TIME = re.compile(
    r"(?<![\d.])(?:\d{13}|\d{10}(?:\.\d+)?)(?!\d)"
    r"|(?:\d{1,4}[-/.]\d\d?[-/.]\d{1,4}[T,; \t]+)?\d\d?:\d\d:\d\d(?:\.\d+)?(?:Z|[-+]\d\d:?\d\d)?"
)
_COLUMNS = [
    *("line", "of_day_s", "midnight_s", "east", "north", "course_deg", "speed_mps"),
    *("heading_deg", "magnetic_deg", "variation_deg"),
]


def is_nmea(source: TextSource) -> bool:
    return source.path.suffix.lower() == ".nmea" or "!AIVD" in source.text[:200] or bool(_SENTENCE.search(source.text))


def read_nmea(source: TextSource, options: ReadOptions) -> ParsedFile:
    sentences = find_sentences(source.text)
    kinds = sentences.kind.astype("S4").view(np.uint32)  # Integers compare much faster than strings.
    rows_by_kind = {kind: kinds == np.array(kind, "S4").view(np.uint32) for kind in _KINDS}
    is_known = np.any(list(rows_by_kind.values()), axis=0)
    tables = [
        _parse_sentences(sentences.select_rows(rows & sentences.is_intact), kind)
        for kind, rows in rows_by_kind.items()
        if rows.any()
    ]
    table = pd.concat(tables or [pd.DataFrame()]).sort_index().reindex(columns=_COLUMNS).astype(float)
    skipped_count = is_known.sum() - len(table)
    notes = [f"Skipped {skipped_count:,} void or damaged sentences of {source.path.name}."] * bool(skipped_count)
    if table[["east", "heading_deg", "magnetic_deg"]].isna().all(axis=None):
        message = f"expected a valid sentence with a position or a heading, found none among {len(kinds):,}"
        fix = "Check that the receiver had a fix, and logged RMC, GGA, GNS or GLL. AIS reports are not read."
        raise source.make_error("empty-file", 1, message, fix)
    times = _compute_times(table) if table.of_day_s.notna().any() else _read_logger_times(source, table, options)
    table["time_s"] = times.seconds
    other_kinds = [
        kind.decode() for kind in np.unique(sentences.kind[~is_known & sentences.is_intact]) if kind.isalpha()
    ]
    ignored = [f"{format_list('sentence type', other_kinds)} of {source.path.name}"] if other_kinds else []
    if is_magnetic := table.heading_deg.isna().all() and table.magnetic_deg.notna().any():
        variation_deg = table.variation_deg.ffill().bfill() if options.variation_deg is None else options.variation_deg
        table["heading_deg"] = table.magnetic_deg + variation_deg
        if table.heading_deg.isna().all():
            ignored.append(f"the magnetic headings of {source.path.name}, which need --variation-deg")
    headings = HeadingLog.from_rows(table)
    # A position with no time of its own is used only if there is no other, and takes the time that precedes it.
    is_timed = table.of_day_s.notna()
    has_time = is_timed if table.east[is_timed].notna().any() else is_timed.cummax() | (not is_timed.any())
    columns = ["time_s", "line", "east", "north", "course_deg", "speed_mps"]
    fixes = table.loc[has_time & table.east.notna(), columns].groupby("time_s", as_index=False).first()
    fix_columns = {name: fixes[name].to_numpy() for name in columns}
    return ParsedFile(
        source.path,
        build_fix_frame(
            **fix_columns, heading_deg=headings.interpolate_heading(fix_columns["time_s"]), track=source.name
        ),
        build_measurement_frame(),
        True if len(fixes) else None,
        times.dated,
        times.is_time_of_day,
        (*notes, *times.notes),
        in_metres=False if len(fixes) else None,
        ignored=tuple(ignored),
        clock=times.clock,
        heading_log=None if len(fixes) else headings,
        has_magnetic_heading=bool(is_magnetic),
    )


def _parse_sentences(sentences: Sentences, kind: str) -> pd.DataFrame:
    """Return the values of the valid sentences of one `kind`, indexed by their offsets in the file."""
    parse = sentences.parse_numbers
    if kind in _FIX_FIELDS:
        time_field, position_field, void_letters = _FIX_FIELDS[kind]
        north = _parse_coordinate(sentences, position_field, b"N", b"S")
        east = _parse_coordinate(sentences, position_field + 2, b"E", b"W")
        values = {"of_day_s": _parse_time_of_day(sentences, time_field), "east": east, "north": north}
        is_valid = (np.abs(north) <= 90) & (np.abs(east) <= 180)
        is_valid &= np.isfinite(values["of_day_s"]) | (sentences.get_letters(time_field) == b"")
        for field, letter in void_letters.items():
            is_valid &= sentences.get_letters(field) != letter
        if kind == "RMC":
            ddmmyy = parse(9)
            values["midnight_s"] = _compute_midnight_s(ddmmyy // 10_000, ddmmyy // 100 % 100, ddmmyy % 100)
            values |= {"speed_mps": parse(7) * KNOT, "course_deg": parse(8)}
            values["variation_deg"] = parse(10) * sentences.parse_signs(11, b"E", b"W")
    elif kind == "ZDA":
        values = {
            "of_day_s": _parse_time_of_day(sentences, 1),
            "midnight_s": _compute_midnight_s(*map(parse, (2, 3, 4))),
        }
        is_valid = np.isfinite(values["of_day_s"])
    else:
        heading_deg = parse(1)
        is_valid = (np.abs(heading_deg) <= 360) & (sentences.get_letters(2) != b"V")
        values = {"heading_deg" if kind in ("HDT", "THS") else "magnetic_deg": heading_deg}
        if kind == "HDG":
            deviation_deg, variation_deg = (parse(i) * sentences.parse_signs(i + 1, b"E", b"W") for i in (2, 4))
            values = {"magnetic_deg": heading_deg + np.nan_to_num(deviation_deg), "variation_deg": variation_deg}
    return pd.DataFrame({"line": sentences.line, **values}, index=sentences.start)[is_valid]


def _parse_coordinate(sentences: Sentences, field: int, positive: bytes, negative: bytes) -> Floats:
    degrees, minutes = np.divmod(sentences.parse_numbers(field), 100)
    angle_deg = np.where((degrees >= 0) & (minutes <= 60), degrees + minutes.round(10) / 60, np.nan)
    return angle_deg * sentences.parse_signs(field + 1, positive, negative)


def _parse_time_of_day(sentences: Sentences, field: int) -> Floats:
    return decode_packed_times(sentences.parse_numbers(field), "hhmmss").round(6)


def _compute_midnight_s(day: Floats, month: Floats, year: Floats) -> Floats:
    """Return the Unix time of each date, or NaN if it is invalid. A year of two digits is from 1969 to 2068."""
    year = np.where(year < 100, (year + 31) % 100 + 1969, year)
    codes, dates = pd.factorize(np.nan_to_num(year * 10_000 + month * 100 + day))
    midnight = pd.to_datetime([f"{date:.0f}" for date in dates], format="%Y%m%d", errors="coerce")
    return np.asarray((midnight - pd.Timestamp(0)).total_seconds(), float)[codes]


def _compute_times(table: pd.DataFrame) -> ParsedTimes:
    """Fill a missing time or date from the preceding sentences or, at the start of the log, from the following ones."""
    seconds = np.unwrap(table.of_day_s.ffill().bfill(), period=DAY_S)
    offset_s = (table.midnight_s + table.of_day_s - seconds).round().ffill().bfill()
    dated = bool(offset_s.notna().any())
    return ParsedTimes(seconds + offset_s.fillna(0).to_numpy(), dated, is_time_of_day=not dated)


def _read_logger_times(source: TextSource, table: pd.DataFrame, options: ReadOptions) -> ParsedTimes:
    """Read the timestamp that a logger wrote on each sentence's line, as a table's column of times would be."""
    lines = table.line.astype(int).tolist()
    matches = [_LOGGER_TIME.search(source.lines[line - 1]) for line in lines]
    rows = [
        (line, [re.sub(r"[,;\s]+", " ", match[0]), ""]) for line, match in zip(lines, matches, strict=True) if match
    ]
    if not rows:
        message = "expected times, in RMC, GGA or ZDA sentences or as a logger's timestamps, found none"
        raise source.make_error("empty-file", lines[0], message, "Log the GPS receiver's sentences in the same file.")
    times = read_times(
        build_table(source, 0, ["time", "heading"], iter(rows), ColumnOverrides(), False), options.date_order
    )
    seconds = np.full(len(lines), np.nan)
    seconds[[match is not None for match in matches]] = times.seconds
    return times._replace(seconds=seconds)
