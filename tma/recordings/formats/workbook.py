"""Reading Excel workbooks. Each sheet is converted to CSV text, one line per row, for the CSV reader."""

import csv
import warnings
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime, timedelta
from io import BytesIO, StringIO
from pathlib import Path
from zipfile import ZipFile

from tma.errors import Refusal, SourceLocation, build_refusal
from tma.recordings.formats.csv_file import has_header
from tma.recordings.formats.parsed_file import MAX_LINES, TextSource, make_size_error

ZIP_SIGNATURE = b"PK\x03\x04"
CELL_BYTES = 10  # What each cell counts toward the size limit, even if it is empty.


def read_sheets(path: Path, content: bytes, max_bytes: int) -> list[TextSource]:
    """Return the visible sheets with a header or, if there are none, the longest. A sole sheet gets the file's name."""
    try:
        texts = _convert_sheets_to_csv(path, content, max_bytes)
    except Refusal:
        raise
    except Exception as error:  # openpyxl raises many exception types for a corrupt archive.
        message = f"expected an Excel workbook, found another or a damaged archive ({str(error)[:80]})"
        raise build_refusal(
            "unknown-format", message, "Unpack it, or save it as .xlsx or CSV.", SourceLocation(path)
        ) from None
    sheets = [TextSource(path, text, title, in_workbook=True) for title, text in texts.items() if text.strip(";\n")]
    if not sheets:
        raise build_refusal(
            "empty-file", "expected fixes or bearings, found nothing", "Export it again.", SourceLocation(path)
        )
    tables = [sheet for sheet in sheets if has_header(sheet)] or [max(sheets, key=lambda sheet: len(sheet.text))]
    skipped_sheets = tuple(sheet.sheet for sheet in sheets if sheet not in tables)
    return [replace(tables[0], sheet=tables[0].sheet * (len(tables) > 1), skipped_sheets=skipped_sheets), *tables[1:]]


def _convert_sheets_to_csv(path: Path, content: bytes, max_bytes: int) -> dict[str, str]:
    # zipfile decompresses at most a member's declared `file_size`, so their sum bounds the output.
    if sum(part.file_size for part in ZipFile(BytesIO(content)).infolist()) > max_bytes:
        raise make_size_error(path)
    from openpyxl import load_workbook  # With defusedxml installed, it rejects XML entities.

    texts = {}
    with warnings.catch_warnings(action="ignore"):
        for sheet in load_workbook(BytesIO(content), read_only=True, data_only=True, keep_links=False).worksheets:
            if sheet.sheet_state == "visible":
                sheet.reset_dimensions()  # Some programs declare the wrong size.
                texts[sheet.title] = _convert_rows_to_csv(path, sheet.iter_rows(values_only=True), max_bytes)
                max_bytes -= len(texts[sheet.title])
    return texts


def _convert_rows_to_csv(path: Path, rows: Iterable[tuple[object, ...]], max_bytes: int) -> str:
    """Convert a sheet's rows to CSV text, enforcing `max_bytes` and `MAX_LINES`.

    The limits are checked after each row, because one cell at a large index, or a long shared string, can expand a
    small workbook into a very large table.
    """
    writer = csv.writer(text := StringIO(), delimiter=";", lineterminator="\n")
    cell_count = 0
    for line, row in enumerate(rows, 1):
        cell_count += len(row)
        size = text.tell() + sum(len(cell) for cell in row if isinstance(cell, str))
        if line > MAX_LINES or max(size, CELL_BYTES * cell_count) > max_bytes:
            raise make_size_error(path)
        writer.writerow([cell if cell is None else _format_cell(cell) for cell in row])
    return text.getvalue().rstrip("\n")


def _format_cell(value: object) -> str:
    if isinstance(value, datetime):
        # A time of day that runs past midnight is stored as a day just after the workbook's epoch, 1900 or 1904.
        return value.isoformat(" ") if value.year > 1904 else value.time().isoformat()
    if isinstance(value, timedelta):
        return str(value.total_seconds())
    return " ".join(str(value).split())
