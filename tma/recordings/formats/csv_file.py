"""Delimited text files: detecting the separator and the header, and splitting the rows."""

import csv
import re
from collections.abc import Iterator
from typing import NamedTuple

from tma.recordings.formats.parsed_file import ParsedFile, TextSource
from tma.recordings.formats.tables.cells import Row, build_table
from tma.recordings.formats.tables.headings import ColumnOverrides
from tma.recordings.formats.tables.rows import parse_table
from tma.recordings.formats.tables.vocabulary import BEARING_ROLES

SEPARATORS = ",;\t|"
MAX_PREAMBLE_LINES = 100
# A header names one of these roles, and at least one other.
_HEADER_ROLES = {"time", "date", "x", "latitude", "target_x", "target_latitude", *BEARING_ROLES}
_NUMERIC_PREFIX = re.compile(r"\s*[-+\u2212]?\.?\d")
_DATE, _TIME_OF_DAY = re.compile(r"\d+[-/.]\d+[-/.]\d+"), re.compile(r"\d+:\d\d")


class CsvHeader(NamedTuple):
    """A table's header. `line` is the number of the last line before the data rows.

    If the table has no header, `headings` contains the 1-based column numbers.
    """

    line: int
    separator: str
    headings: list[str]


def read_csv(source: TextSource, overrides: ColumnOverrides, date_order: str | None) -> ParsedFile:
    header = _find_named_header(source, overrides.drop_numbered_columns())
    # If this table has a header, shared overrides by column number are meant for another table that has none.
    if header and overrides.is_shared:
        overrides = overrides.drop_numbered_columns()
    elif overrides.has_numbered_columns:
        header = header or _find_named_header(source, overrides) or _make_numbered_header(source)
    if header is None:
        line = next((line for line, text in enumerate(source.lines, 1) if text.strip()), 1)
        message = "expected a header that names a position, or a bearing with its time or sensor, found none"
        fix = (
            "Name the columns, as in --column time=Zeit --column x=Ost:km, or number them from 1, as in "
            "--column time=1 --column latitude=2 --column longitude=3 --column bearing=4."
        )
        raise source.make_error("no-header", line, message, fix)
    # With spaces as the separator, a leading # is either a comment mark or the heading of the rows' numbers.
    if header.separator == " " and source.lines[header.line - 1].split()[:1] == ["#"]:
        numbered = header._replace(headings=["#", *header.headings])
        cells = _join_date_and_time(next(_iter_rows(source, numbered), (0, []))[1], 0)
        header = numbered if len(cells) == len(numbered.headings) else header
    table = build_table(
        source, header.line, header.headings, _iter_rows(source, header), overrides, header.separator != ","
    )
    return parse_table(table, date_order)


def has_header(source: TextSource) -> bool:
    return _find_named_header(source, ColumnOverrides()) is not None


def _find_named_header(source: TextSource, overrides: ColumnOverrides) -> CsvHeader | None:
    """Return the line and separator whose headings name the most roles, or None.

    A space is tried as the separator only if the others fail, because title lines also contain spaces.
    """
    for separators in (SEPARATORS, " "):
        best, best_score = None, (2, 0.0)
        for line, text in enumerate(source.lines[:MAX_PREAMBLE_LINES], 1):
            if _NUMERIC_PREFIX.match(text) and best:
                break
            for separator in separators:
                headings = _split_headings(text, separator)
                columns = [overrides.resolve_column(heading, index) for index, heading in enumerate(headings)]
                roles = {column.role for column in columns if column}
                score = len(roles), len(roles) / max(len(headings), 1)
                if roles & _HEADER_ROLES and score > best_score and not all(map(_NUMERIC_PREFIX.match, headings[:2])):
                    best, best_score = CsvHeader(line, separator, headings), score
        if best:
            return best
    return None


def _split_headings(text: str, separator: str) -> list[str]:
    text = text.strip(" ").lstrip("#% ")[:10_000]
    if separator == " ":  # A unit in brackets belongs to the heading before it.
        return [heading.strip('"') for heading in re.findall(r'"[^"]*"|\S+(?:\s+[(\[][^)\]]{0,20}[)\]])?', text)]
    return next(csv.reader([text], delimiter=separator, skipinitialspace=True), []) if separator in text else []


def _make_numbered_header(source: TextSource) -> CsvHeader | None:
    """Number the columns of a table that has no header. Its data start at the first line with two numeric cells."""
    for line, text in enumerate(source.lines[:MAX_PREAMBLE_LINES]):
        for separator in "\t;|, ":  # Comma and space come last, because they can also occur within a cell.
            cells = _split_headings(text, separator)
            if sum(bool(_NUMERIC_PREFIX.match(cell)) for cell in cells) > 1:
                cells = _join_date_and_time(cells, 0) if separator == " " else cells
                return CsvHeader(line, separator, [str(index + 1) for index in range(len(cells))])
    return None


def _iter_rows(source: TextSource, header: CsvHeader) -> Iterator[Row]:
    """Yield the rows that are not empty or comments. Strict quoting makes an unmatched quote an error."""
    is_space_separated, line = header.separator == " ", header.line + 1
    lines = (
        (text.expandtabs() if is_space_separated else text).strip(" ") + "\n" for text in source.lines[header.line :]
    )
    reader = csv.reader(lines, delimiter=header.separator, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            if "".join(row).strip() and not row[0].startswith(("# ", "```")):
                if source.in_workbook:  # A sheet's row ends at its last value, which may be a note outside the table.
                    row = (row + [""] * len(header.headings))[: len(header.headings)]
                yield line, _join_date_and_time(row, len(header.headings)) if is_space_separated else row
            line = header.line + reader.line_num + 1
    except csv.Error as error:
        raise source.make_error("not-csv", line, f"invalid CSV: {error}", "Check the row's quotes.") from None


def _join_date_and_time(cells: list[str], expected_count: int) -> list[str]:
    """Rejoin a date and its time of day, which a space as the separator splits into two cells."""
    for index in range(len(cells) - 1 if len(cells) > expected_count else 0):
        if _DATE.fullmatch(cells[index]) and _TIME_OF_DAY.match(cells[index + 1]):
            return [*cells[:index], " ".join(cells[index : index + 2]), *cells[index + 2 :]]
    return cells
