"""Splitting a table's rows into columns of cells, and parsing cells as numbers."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import pandas as pd

from tma.arrays import Flags, Floats, Ints
from tma.recordings.formats.parsed_file import TextSource, quote_text
from tma.recordings.formats.tables.columns import (
    SIDE_SIGNS,
    IndexedColumn,
    apply_unit_row,
    find_angle_part_columns,
    is_unit_row,
    resolve_columns,
)
from tma.recordings.formats.tables.headings import ColumnOverrides, ColumnSpec
from tma.recordings.formats.tables.vocabulary import ROLES

Row = tuple[int, list[str]]  # A line's number and its cells.
SAMPLE_ROW_COUNT = 20
MISSING = ["", "n/a", "#n/a", "na", "nan", "nat", "null", "none", "-", "--", "\u2013", "\u2014", "?", "<na>"]
_DECIMAL_COMMA = re.compile(r"^[^:,\n]*,\d[^:\n]*$", re.MULTILINE)  # A comma in a time of day does not count.
_UNSIGNED = r"(\d+(?:\.\d*)?)"
_SIDED_ANGLE = re.compile(rf"([a-z]*) ?{_UNSIGNED} ?°? ?([a-z]*)")
_SUMMARY_ROW = re.compile(r"(totals?|sum|average|mean):?", re.IGNORECASE)
_RED_OR_GREEN = re.compile(r"\s*(r|g|red|green) ?\d", re.IGNORECASE)
_ANGLE_SEPARATORS = "[°º'\"\u2019\u201d\u2032\u2033: ]"
_SEXAGESIMAL = re.compile(
    rf"([-NSEW]?) ?{_UNSIGNED}(?:{_ANGLE_SEPARATORS}+{_UNSIGNED}(?:{_ANGLE_SEPARATORS}+{_UNSIGNED})?)?"
    rf"{_ANGLE_SEPARATORS}*([NSEW]?)"
)


class CellTable(NamedTuple):
    """A table's cells by role, such as "time" or "bearing", and each row's line number.

    If an angle spans several columns, the extra columns have keys such as "latitude min" and "latitude side".
    `unread` has the first `SAMPLE_ROW_COUNT` cells of each other column, by its heading. `unit_cells` has the
    cell of each role in a row of units.
    """

    source: TextSource
    header_line: int
    headings: dict[str, str]
    column_indices: dict[str, int]
    columns: dict[str, ColumnSpec]
    cells: dict[str, "pd.Series[str]"]
    lines: Ints
    decimal_commas: bool
    unread: dict[str, list[str]]
    unit_cells: dict[str, str]

    def require_valid(self, is_valid: Flags, role: str, expected: str, fix: str) -> None:
        """Raise an error for the first row where `is_valid` is false, quoting its cell for `role`."""
        if not is_valid.all():
            row = int(is_valid.argmin())
            actual = f"under {quote_text(self.headings[role])}, found {quote_text(self.cells[role][row])}"
            raise self.source.make_error("bad-cell", int(self.lines[row]), f"expected {expected} {actual}", fix)

    def select_rows(self, rows: Flags) -> "CellTable":
        cells = {role: column[rows].reset_index(drop=True) for role, column in self.cells.items()}
        return self._replace(cells=cells, lines=self.lines[rows])

    def parse_numbers(self, role: str, strict: bool = True) -> Floats:
        """Return the values of `role`, converted to its base unit. An empty cell gives NaN.

        A non-numeric cell raises an error if `strict`, and otherwise gives NaN.
        """
        values = self._parse_raw_numbers(role, strict)
        if self.columns[role].unit == "ddmm":
            values = np.trunc(values / 100) + np.fmod(values, 100) / 60
        for part, per_degree in ((f"{role} min", 60), (f"{role} s", 3600)):
            if part in self.cells:
                values = values + np.copysign(np.nan_to_num(self._parse_raw_numbers(part, strict)), values) / per_degree
        values = values * self.columns[role].scale
        if (part := f"{role} side") in self.cells:
            signs = self.cells[part].str.lower().map(SIDE_SIGNS[role.removeprefix("target_")]).to_numpy(float)
            is_valid = np.isnan(values) | (signs < 0) | ((signs > 0) & (values >= 0))
            self.require_valid(is_valid, part, "a side that agrees with the angle's sign", "Correct the cell.")
            return np.copysign(values, signs)
        return values

    def _parse_raw_numbers(self, role: str, strict: bool) -> Floats:
        text = self.cells[role]
        if self.decimal_commas:
            fix = "Save the file with one decimal mark, and no thousands separator."
            lacks_point = ~text.str.contains(".", regex=False).to_numpy(bool)
            self.require_valid(lacks_point | (not strict), role, "a decimal comma", fix)
            text = text.str.replace(",", ".").where(lacks_point, "")
        values = np.array(pd.to_numeric(text, errors="coerce"), float)
        if np.isfinite(values).all():
            return values
        failed = text[~np.isfinite(values)].str.replace("\u2212", "-").str.removesuffix("°")
        if role in ("bearing", "heading", "course"):
            failed = failed.str.replace(r" ?°? ?T$", "", regex=True)
        failed = failed[~failed.str.lower().isin(MISSING)]
        values[failed.index] = pd.to_numeric(failed, errors="coerce")
        if role.endswith(("latitude", "longitude", "relative_bearing")):
            parse = _parse_sided_angle if role == "relative_bearing" else _parse_sexagesimal
            failed = failed[np.isnan(values[failed.index])]
            values[failed.index] = [parse(cell) for cell in failed]
        is_valid = np.ones(len(values), bool)
        is_valid[failed.index] = np.isfinite(values[failed.index])
        fix = "Correct the cell or empty it. A unit belongs in the heading."
        self.require_valid(is_valid | (not strict), role, "a number", fix)
        return np.where(is_valid, values, np.nan)


def _parse_sided_angle(text: str) -> float:
    """Parse a relative bearing such as R69.5, Green 20 or 30 port to degrees, or return NaN."""
    parts = _SIDED_ANGLE.fullmatch(text.lower())
    return float(parts[2]) * SIDE_SIGNS["relative_bearing"].get(parts[1] + parts[3], np.nan) if parts else np.nan


def _parse_sexagesimal(text: str) -> float:
    """Parse an angle such as 60°24'00"N or W 1 15.0 to degrees, or return NaN."""
    if len(text) > 40 or not (parts := _SEXAGESIMAL.fullmatch(text.upper().replace("º", "°"))):
        return np.nan
    prefix, degrees, minutes, seconds, suffix = parts.groups("0")
    magnitude = float(degrees) + float(minutes) / 60 + float(seconds) / 3600
    return (
        np.nan
        if max(float(minutes), float(seconds)) > 60
        else -magnitude
        if {prefix, suffix} & set("-SW")
        else magnitude
    )


def build_table(
    source: TextSource,
    header_line: int,
    header: list[str],
    rows: Iterator[Row],
    overrides: ColumnOverrides,
    allow_decimal_commas: bool,
) -> CellTable:
    """Build a table from its header and its rows.

    `allow_decimal_commas` means that the separator is not a comma, so commas may be decimal marks.
    """
    columns, first_row = resolve_columns(source, header_line, header, overrides), next(rows, None)
    unit_cells = {}
    if first_row and is_unit_row(first_row[1], columns):
        unit_cells = {role: "".join(first_row[1][index : index + 1]) for role, (index, _) in columns.items()}
        columns, first_row = apply_unit_row(source, *first_row, columns), next(rows, None)
    if first_row is None:
        message = "expected rows under the header, found none"
        raise source.make_error("empty-file", header_line, message, "Export it again.")
    if len(columns) < 2:
        message = f"expected a position, or a bearing with its time or sensor, found {', '.join(columns) or 'neither'}"
        raise source.make_error(
            "missing-column", max(header_line, 1), message, "Name or number the rest with --column."
        )
    if "bearing" in columns and _RED_OR_GREEN.match("".join(first_row[1][columns["bearing"].column_index :][:1])):
        index, column = columns.pop("bearing")
        columns["relative_bearing"] = IndexedColumn(index, column._replace(role="relative_bearing"))
    label_parts = {f"label {index}": index for index in overrides.find_label_parts(header)}
    if label_parts:
        columns.pop("label", None)
    column_indices = {role: index for role, (index, _) in columns.items()} | label_parts
    column_indices |= {
        " ".join(key): index for key, index in find_angle_part_columns(header, first_row[1], columns).items()
    }
    first_rows = [first_row, *islice(rows, SAMPLE_ROW_COUNT - 1)]
    lines, flat_cells = _collect_cells(
        source, header_line, header, chain(first_rows, rows), list(column_indices.values())
    )
    cells = {
        role: _normalise_whitespace(flat_cells[index :: len(column_indices)])
        for index, role in enumerate(column_indices)
    }
    if label_parts:
        cells["label"] = [" ".join(parts).strip() for parts in zip(*map(cells.pop, label_parts), strict=True)]
    numeric = ("\n".join(cells[role]) for role in cells if ROLES.get(role, True))
    return CellTable(
        source,
        header_line,
        {role: header[index].strip() for role, index in column_indices.items()},
        column_indices,
        {role: column for role, (_, column) in columns.items()},
        {role: pd.Series(column, dtype=str) for role, column in cells.items()},
        np.array(lines),
        decimal_commas=allow_decimal_commas and any("," in text and _DECIMAL_COMMA.search(text) for text in numeric),
        unit_cells=unit_cells,
        unread={
            heading.strip(): [cell.strip() for _, row in first_rows for cell in row[index : index + 1]]
            for index, heading in enumerate(header)
            if heading.strip() and index not in column_indices.values()
        },
    )


def _normalise_whitespace(cells: list[str]) -> list[str]:
    concatenated = "".join(cells)
    return cells if concatenated.split() == [concatenated] else [" ".join(cell.split()) for cell in cells]


def _collect_cells(
    source: TextSource, header_line: int, header: list[str], rows: Iterator[Row], column_indices: list[int]
) -> tuple[list[int], list[str]]:
    """Return each row's line number, and the cells at `column_indices` of all rows in one row-major list.

    A row with too few or too many cells raises an error, and a repeated header or a last row of totals is skipped.
    """
    lines = []
    flat_cells = list[str]()
    min_cell_count = max(column_indices) + 1
    select_cells = itemgetter(*column_indices)
    for line, row in rows:
        if len(row) < min_cell_count or (len(row) > len(header) and "".join(row[len(header) :]).strip()):
            message = f"expected {len(header)} cells, as in the header on line {header_line}, found {len(row)}"
            fix = "Complete or remove the row. In a comma-separated file, the decimal mark must be a point."
            raise source.make_error("ragged-row", line, message, fix)
        if row != header:
            lines.append(line)
            flat_cells += select_cells(row)
    if lines and _SUMMARY_ROW.fullmatch(row[0].strip()):
        del lines[-1], flat_cells[-len(column_indices) :]
    if not lines:
        raise source.make_error(
            "empty-file", header_line, "expected rows under the header, found none", "Export it again."
        )
    return lines, flat_cells
