"""A reader for ships' position reports in the common AIS CSV layouts."""

import csv
import re
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from tma.arrays import Floats, Ints
from tma.errors import Refusal, SourceLocation, build_refusal
from tma.recordings.formats.tables import dates

MAX_PREAMBLE_LINES = 20
BLOCK_ROWS = 200_000
SPREADSHEET_DAYS = (20_000, 80_000)  # Times in this range that span less than a year are days since 1900.
MAX_UNIX_S = 1e11  # Larger timestamps are in milliseconds.
_NUMBER_TRANSLATION = str.maketrans(",\u2212", ".-")
# Headings in lower case without punctuation, in order of priority.
HEADINGS = {
    "ship": ("mmsi", "ssvid", "shipid", "vesselid", "userid", "ship", "trackid", "objectid", "id"),
    "time": ("basedatetime", "timestamp", "datetimeutc", "timestamputc", "datetime", "timeutc", "msgtime", "time", "t"),
    "latitude": ("latitude", "lat", "latitudedeg", "latdeg"),
    "longitude": ("longitude", "lon", "long", "lng", "longitudedeg", "londeg"),
}


class PositionReports(NamedTuple):
    """Reports sorted by ship and time, with unique times for each ship. `ship` indexes `names`."""

    names: list[str]
    ship: Ints
    time_s: Floats
    latitude_deg: Floats
    longitude_deg: Floats


class _AisHeader(NamedTuple):
    line: int
    separator: str
    column_indices: dict[str, int]


def read_reports(path: Path, columns: Mapping[str, str], date_order: str | None) -> PositionReports:
    """Read `path`, dropping reports with no ship, time or position, or with AIS's "not available" (91°, 181°)."""
    ships, times, latitudes, longitudes = zip(*_read_blocks(path, _find_header(path, columns)), strict=True)
    ship_labels, time_labels = (union_categoricals(list(parts), sort_categories=True) for parts in (ships, times))
    if not len(ship_labels):
        message = "expected rows with a ship, a time and a position, found none"
        raise build_refusal("empty-file", message, "Export it again.", SourceLocation(path))
    names, ship = ship_labels.categories, ship_labels.codes
    time_s = _parse_times(pd.Series(time_labels.categories, dtype=str), date_order, path)[time_labels.codes]
    latitude_deg, longitude_deg = np.concatenate(latitudes), np.concatenate(longitudes)
    valid_rows = np.flatnonzero((abs(latitude_deg) <= 90) & (abs(longitude_deg) <= 360) & (longitude_deg != 181))
    # Deduplicate by ship and time. Ties are broken by position, so the result does not depend on the row order.
    order = valid_rows[np.lexsort([column[valid_rows] for column in (longitude_deg, latitude_deg, time_s, ship)])]
    order = order[(np.diff(ship[order], prepend=-1) != 0) | (np.diff(time_s[order], prepend=0) != 0)]
    return PositionReports(
        list(names), ship[order].astype(np.int64), time_s[order], latitude_deg[order], longitude_deg[order]
    )


def _read_blocks(path: Path, header: _AisHeader) -> Iterator[tuple[Any, Any, Floats, Floats]]:
    """Yield blocks of rows. Ships and times repeat thousands of times, so they are categorical to limit memory use."""
    options: dict[str, Any] = {"header": None, "dtype": str, "skipinitialspace": True, "encoding_errors": "replace"}
    options |= {"sep": header.separator, "skiprows": header.line, "usecols": list(header.column_indices.values())}
    try:
        for block in pd.read_csv(path, chunksize=BLOCK_ROWS, **options):
            complete_rows = block.dropna()
            ship, time, latitude, longitude = (complete_rows[header.column_indices[role]] for role in HEADINGS)
            codes = pd.Categorical(ship.str.strip()), pd.Categorical(time.str.strip())
            yield *codes, _parse_numbers(latitude, "latitude", path), _parse_numbers(longitude, "longitude", path)
    except ValueError as error:
        message = f"expected rows of CSV under the header, but: {error}"
        raise build_refusal("not-csv", message, "Export it again.", SourceLocation(path, header.line)) from None


def _find_header(path: Path, columns: Mapping[str, str]) -> _AisHeader:
    """Find the first line that names all four columns, with any supported separator."""
    best = _AisHeader(1, ",", {})
    candidates = HEADINGS | {role: (_normalise_heading(heading),) for role, heading in columns.items()}
    with path.open(encoding="utf-8-sig", errors="replace") as lines:
        for line, text in enumerate(islice(lines, MAX_PREAMBLE_LINES), 1):
            for separator in ",;\t|":
                headings = list(map(_normalise_heading, next(csv.reader([text[:10_000]], delimiter=separator), [])))
                column_indices = {
                    role: headings.index(name)
                    for role in candidates
                    for name in candidates[role][::-1]
                    if name in headings
                }
                best = max(
                    best, _AisHeader(line, separator, column_indices), key=lambda header: len(header.column_indices)
                )
    if missing := [role for role in candidates if role not in best.column_indices]:
        message = f"expected a header with a column for {' and '.join(missing)}, found none"
        fix = f"Name it in the ranges, as in `columns: {{{missing[0]}: HEADING}}`. The file must be CSV in UTF-8."
        raise build_refusal("no-header", message, fix, SourceLocation(path, best.line))
    return best


def _normalise_heading(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())


def _parse_numbers(cells: "pd.Series[str]", role: str, path: Path) -> Floats:
    """Parse `cells` with Python's correctly rounded conversion, which gives the same bits on every machine."""
    try:
        return np.array(cells.str.translate(_NUMBER_TRANSLATION).to_numpy(object), float)
    except ValueError as error:
        raise _make_cell_error(path, f"a {role} in decimal degrees", str(error).partition(": ")[2]) from None


def _parse_times(timestamps: "pd.Series[str]", date_order: str | None, path: Path) -> Floats:
    if timestamps.str.fullmatch(r"\d+([.,]\d*)?").all() and not timestamps.str.fullmatch(dates.COMPACT).any():
        numbers = _parse_numbers(timestamps, "time", path)
        if SPREADSHEET_DAYS[0] < numbers.min() and numbers.max() < min(numbers.min() + 366, SPREADSHEET_DAYS[1]):
            return np.round(numbers * 86_400, 3)
        return numbers / (1000 if numbers.max() > MAX_UNIX_S else 1)
    text, _ = dates.normalise_dates(timestamps, date_order)
    orders = [date_order] if date_order else ["dmy", "mdy"][: 1 + bool(text.str.match(dates.SHORT_DATE).any())]
    candidates = [dates.parse_timestamps(dates.reorder_dates(text, order)) for order in orders]
    seconds, *others = sorted(candidates, key=lambda candidate: np.isnan(candidate).sum())
    if np.isnan(seconds).any():
        raise _make_cell_error(path, "a date and time", repr(timestamps[int(np.isnan(seconds).argmax())]))
    if others and np.ptp(others[0] - seconds) > 1:
        message = "the date order is ambiguous: day-first and month-first give different intervals between reports"
        raise build_refusal(
            "bad-cell", message, "Set `date_order: dmy` or `date_order: mdy` in the ranges.", SourceLocation(path)
        )
    return seconds


def _make_cell_error(path: Path, expected: str, actual: str) -> Refusal:
    return build_refusal(
        "bad-cell", f"expected {expected}, found {actual[:60]}", "Correct or remove that row.", SourceLocation(path)
    )
