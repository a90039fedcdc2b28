"""One table for a paper, from the metrics of one or more records. No code of a record runs."""

import math
import re
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from tma.api.paths import AnyPath, require_suffix
from tma.api.records import verify_bearings_record
from tma.api.reports import report_omitted_footnote, require_outside_record
from tma.engine.canonical import write_atomically
from tma.engine.listener import Listener
from tma.errors import build_refusal
from tma.evidence.records import Record
from tma.report import pivot_formats
from tma.report.cells import find_axis, list_axis_labels
from tma.report.choices import require_choice
from tma.report.pivot import Dimension, Entry, build_pivot_table
from tma.studies.bearings.views.table_entries import (
    ESTIMATOR,
    MEASURE,
    PLAN,
    SPLIT,
    TableSelection,
    collect_table_content,
)

TableFormat = Literal["latex", "markdown", "csv"]
_RENDERERS = {
    "latex": pivot_formats.render_latex_table,
    "markdown": pivot_formats.render_markdown_table,
    "csv": pivot_formats.render_csv_table,
}
_FORMATS_BY_SUFFIX: dict[str, TableFormat] = {".tex": "latex", ".md": "markdown", ".csv": "csv"}


def format_table(
    experiments: AnyPath | Sequence[AnyPath],
    format: TableFormat = "markdown",
    *,
    measures: Sequence[str] = (),
    estimators: Sequence[str] = (),
    cells: Sequence[str] = (),
    splits: Sequence[str] = (),
    slice: str | None = None,
    columns: Sequence[str] = (),
    rows: Sequence[str] = (),
    best: bool = True,
    intervals: bool = False,
    digits: int = 3,
    caption: str | None = None,
    label: str | None = None,
    footnote: bool = True,
    listener: Listener | None = None,
) -> str:
    """Return one table of results. Each item of a sequence is `NAME` or `NAME:LABEL`, and they appear in that order.

    Args:
        experiments: The directory of one record, or of several.
        format: The markup of the table.
        measures: Each is `MEASURE` or `MEASURE@POINT`. By default, those of the result table.
        estimators: By default, all of them and the bound.
        cells: Labels of a sweep such as `units=8`, or `plan=ID` for one of several records.
        splits: By default, the last that was scored.
        slice: By default, that of the result table.
        columns: The dimensions that run across: "measure" (the default), "estimator", "split", "plan" or a swept
            setting.
        rows: The first dimensions that run down. Any other that has several values follows them.
        best: Mark the best estimator for each measure and data.
        intervals: Add 95% intervals.
        digits: The number of significant digits.
        caption: Plain text. By default, the plan's description.
        label: The LaTeX label.
        footnote: Add the notes that qualify the results. Otherwise, and for CSV, they go to `listener`.
        listener: Receives messages.

    Returns:
        The text of the table.

    Example:
        >>> tma.format_table(record_path, "csv", measures=["range_pct@final"], estimators=["imm"]).splitlines()
        ['Estimator,Median range error (%)', 'imm,17...']
    """
    render = _RENDERERS[require_choice(format, "a table format", _RENDERERS)]
    if label is not None and not re.fullmatch(r"[0-9A-Za-z:._-]+", label):
        raise build_refusal("bad-spelling", f"expected a label of letters, digits and :._-, found '{label}'")
    if not 1 <= digits <= 6:
        raise build_refusal("out-of-range", f"expected digits from 1 to 6, found {digits}")
    paths = _list_paths(experiments)
    records = [verify_bearings_record(path, "Use `tma report --format latex`.") for path in paths]
    across, down = (_parse_dimensions(_list_items(items), records) for items in (columns, rows))
    if repeated := across.keys() & down.keys():
        raise build_refusal("name-clash", f"expected {min(repeated)} in the rows or in the columns, found it in both")
    across = across or {ESTIMATOR if MEASURE in down else MEASURE: ""}
    selection = TableSelection(
        _list_items(measures), _list_items(estimators), _list_items(cells), _list_items(splits), slice
    )
    entries, dimensions, notes = collect_table_content(records, selection, across | down, digits if best else None)
    down |= {
        name: ""
        for name, dimension in dimensions.items()
        if name not in across | down and (len(dimension.labels) > 1 or name == ESTIMATOR)
    }
    if MEASURE not in across | down:
        notes.insert(0, f"{next(iter(dimensions[MEASURE].labels.values()))}.")
    if intervals:
        notes.append("In brackets: 95% intervals.")
    else:
        entries = [Entry(key, value._replace(lower=math.nan, upper=math.nan)) for key, value in entries]
    notes += ["The best is in bold."] * (format != "csv" and any(value.is_best for _, value in entries))
    table = build_pivot_table(entries, *(_rename_dimensions(names, dimensions) for names in (down, across)))
    if not footnote or format == "csv":
        report_omitted_footnote(" ".join(notes), listener)
    if listener and format == "latex" and pivot_formats.is_wider_than_page(table, digits):
        listener.say("The table may be wider than the page. Choose fewer measures, or move a dimension to --rows.")
    description = records[0].plan["cells"][0]["settings"].get("description", records[0].manifest["id"])
    note = " ".join(notes) * footnote
    return render(table, pivot_formats.TableStyle(description if caption is None else caption, label, note, digits))


def write_table(
    experiments: AnyPath | Sequence[AnyPath], output: AnyPath, format: TableFormat | None = None, **options: Any
) -> Path:
    """Write the table of `format_table` to a file.

    Args:
        experiments: The directory of one record, or of several.
        output: A .tex, .md or .csv file.
        format: By default, that of the suffix of `output`.
        options: The keyword arguments of `format_table`.

    Returns:
        The path of the file.

    Example:
        >>> tma.write_table(record_path, "results.tex", intervals=True).name
        'results.tex'
    """
    path = Path(output)
    require_suffix(
        path, tuple(suffix for suffix, name in _FORMATS_BY_SUFFIX.items() if format in (None, name)) or (".tex",)
    )
    for experiment in _list_paths(experiments):
        require_outside_record(Record(Path(experiment).resolve()), path.resolve())
    write_atomically(
        path, format_table(experiments, format or _FORMATS_BY_SUFFIX[path.suffix.lower()], **options).encode()
    )
    return path


def _list_paths(experiments: AnyPath | Sequence[AnyPath]) -> list[AnyPath]:
    if not (paths := [experiments] if isinstance(experiments, str | PathLike) else list(dict.fromkeys(experiments))):
        raise build_refusal("not-a-record", "expected at least one record, found none")
    return paths


def _list_items(items: Sequence[str]) -> Sequence[str]:
    return [items] if isinstance(items, str) else items


def _parse_dimensions(items: Sequence[str], records: list[Record]) -> dict[str, str]:
    """Return the new heading, or "", of each dimension in `items`. A swept setting is named by the end of its path."""
    axes = list_axis_labels(*records)
    choices = [ESTIMATOR, MEASURE, SPLIT, PLAN, *axes]
    pairs = (item.partition(":") for item in items)
    return {
        require_choice(name if name in choices else find_axis(name, axes), "a dimension", choices): heading
        for name, _, heading in pairs
    }


def _rename_dimensions(headings: dict[str, str], dimensions: dict[str, Dimension]) -> dict[str, Dimension]:
    for name in headings.keys() - dimensions.keys():
        raise build_refusal("unknown-reference", f"none of the chosen results depends on {name}", "Leave it out.")
    return {
        name: dimensions[name]._replace(heading=heading or dimensions[name].heading)
        for name, heading in headings.items()
    }
