"""Render one `PivotTable` as LaTeX, Markdown or CSV. Every label is escaped, so it stays text."""

import csv
import io
import math
import re
import textwrap
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import NamedTuple

from tabulate import tabulate

from tma.report.formats import escape_markdown
from tma.report.latex import COLUMN_EM, COMPACT_STYLE, NORMAL_STYLE, escape_latex, measure_width
from tma.report.pivot import PivotTable, TableValue
from tma.report.tables import format_number

# A LaTeX heading wraps at the first length, or at the second times the number of columns that it spans.
HEADING_CHARACTERS, SPAN_CHARACTERS = 12, 6
COLUMN_GAP_EM = 1.0
BOLD_WIDTH_FACTOR = 1.15
_CSV_SUFFIXES = {
    "value": "",
    "seed_sd": ", sd over seeds",
    "lower": ", lower",
    "upper": ", upper",
    "lost_count": ", lost",
}


class TableStyle(NamedTuple):
    caption: str
    label: str | None
    note: str
    digits: int


def _format_value(cell: TableValue | None, digits: int, escape: Callable[[str], str], bold: str) -> str:
    """`bold` is a format string for the best value."""
    if cell is None:
        return "-"

    def format_part(number: float) -> str:
        return escape(re.sub("^-(?=.)", "−", format_number(number, digits)))

    text = (bold if cell.is_best else "{}").format(format_part(cell.value))
    if not math.isnan(cell.seed_sd):
        text += f" ± {escape(_format_deviation(cell, digits))}"
    if not math.isnan(cell.lower):
        text += f" ({format_part(cell.lower)} to {format_part(cell.upper)})"
    return text + (f" ({cell.lost_count:,.3g} lost)" if cell.lost_count > 0 else "")


def _format_deviation(cell: TableValue, digits: int) -> str:
    """Format `seed_sd` to the same decimal place as the value."""
    value = format_number(cell.value, digits)
    return format_number(cell.seed_sd, 2) if "e" in value else f"{cell.seed_sd:,.{len(value.partition('.')[2])}f}"


def render_markdown_table(table: PivotTable, style: TableStyle) -> str:
    header = [*table.row_headings, *(column.text for column in table.columns)]
    rows = [
        [*map(escape_markdown, labels), *(_format_value(cell, style.digits, str, "**{}**") for cell in cells)]
        for labels, cells in table.rows
    ]
    alignment = ["left"] * len(table.row_headings) + ["right"] * len(table.columns)
    body = tabulate(rows, list(map(escape_markdown, header)), "pipe", disable_numparse=True, colalign=alignment)
    caption = f"Table: {escape_markdown(style.caption)}" * bool(style.caption)
    return "\n\n".join(filter(None, (caption, body, escape_markdown(style.note)))) + "\n"


def render_csv_table(table: PivotTable, style: TableStyle) -> str:
    """Each number has its own column, and keeps the record's digits. There is no caption, note or mark."""

    def escape_text(text: str) -> str:
        """Stop a spreadsheet from evaluating `text` as a formula."""
        is_formula = re.match(r"\s*[=+\-@]", text) and not re.fullmatch(r"-[0-9.]+(e-?[0-9]+)?", text)
        return f"'{text}" if is_formula else text

    fields = [
        (index, field)
        for index in range(len(table.columns))
        for field in _CSV_SUFFIXES
        if any((cell := cells[index]) and not math.isnan(getattr(cell, field)) for _, cells in table.rows)
    ]
    writer = csv.writer(output := io.StringIO(), lineterminator="\n")
    header = [*table.row_headings, *(table.columns[index].text + _CSV_SUFFIXES[field] for index, field in fields)]
    writer.writerow(map(escape_text, header))
    for labels, cells in table.rows:
        numbers = (getattr(cells[index], field, math.nan) for index, field in fields)
        writer.writerow(
            [*map(escape_text, labels), *("" if math.isnan(number) else f"{number:.6g}" for number in numbers)]
        )
    return output.getvalue()


def render_latex_table(table: PivotTable, style: TableStyle) -> str:
    """The table needs no package. It spans both columns of a two-column page if it is too wide for one."""
    width_em, label_count = _measure_table_width(table, style.digits), len(table.row_headings)
    environment = "table" if width_em <= COLUMN_EM else "table*"
    size = (NORMAL_STYLE if width_em <= NORMAL_STYLE.page_em else COMPACT_STYLE).size
    lines = [rf"\begin{{{environment}}}[tbp]", r"\centering", rf"\caption{{{escape_latex(style.caption)}}}"]
    lines += [rf"\label{{{style.label}}}"] * bool(style.label)
    lines += [
        rf"\smallskip\{size}\setlength{{\tabcolsep}}{{{COLUMN_GAP_EM / 2:g}em}}",
        rf"\begin{{tabular}}{{@{{}}{'l' * label_count}{'r' * len(table.columns)}@{{}}}}",
        r"\hline\noalign{\smallskip}",
        *_render_latex_header(table),
        r"\noalign{\smallskip}\hline\noalign{\smallskip}",
    ]
    previous: list[str] = []
    for labels, cells in table.rows:
        # A label that repeats the row above is left blank, and space separates the groups.
        shown = ["" if labels[: i + 1] == previous[: i + 1] else escape_latex(label) for i, label in enumerate(labels)]
        lines += [r"\noalign{\smallskip}"] * (label_count > 1 and bool(previous) and labels[0] != previous[0])
        values = (_format_value(cell, style.digits, escape_latex, r"\textbf{{{}}}") for cell in cells)
        lines.append(" & ".join([*shown, *values]).replace(" ± ", r" $\pm$ ") + r" \\")
        previous = labels
    lines += [r"\noalign{\smallskip}\hline", r"\end{tabular}"]
    note_width_em = min(max(width_em, COLUMN_EM - 5), NORMAL_STYLE.page_em)
    lines += [rf"\par\smallskip\parbox{{{note_width_em:.1f}em}}{{\raggedright {escape_latex(style.note)}}}"] * bool(
        style.note
    )
    return "\n".join([*lines, rf"\end{{{environment}}}", ""])


def _render_latex_header(table: PivotTable) -> Iterator[str]:
    level_count, label_count = len(table.columns[0].levels), len(table.row_headings)
    for level in range(level_count):
        is_last = level == level_count - 1
        cells, rules = [_stack_lines(heading, 1, "l") if is_last else "" for heading in table.row_headings], []
        first_column = label_count + 1
        for text, span in _iter_spans(table, level):
            cells.append(
                _stack_lines(text, 1, "r")
                if is_last
                else rf"\multicolumn{{{span}}}{{c}}{{{_stack_lines(text, span, 'c')}}}"
            )
            rules.append(rf"\cline{{{first_column}-{first_column + span - 1}}}")
            first_column += span
        yield " & ".join(cells) + r" \\" + (f" {''.join(rules)}" + r"\noalign{\smallskip}") * (level == level_count - 2)


def _iter_spans(table: PivotTable, level: int) -> Iterator[tuple[str, int]]:
    """Yield each heading at `level`, with the number of adjacent columns that share it and those above it."""
    is_last = level == len(table.columns[0].levels) - 1
    for levels, columns in groupby(table.columns, key=lambda column: column.levels[: level + 1]):
        span = len(list(columns))
        yield from [(levels[-1], 1)] * span if is_last else [(levels[-1], span)]


def _wrap_heading(text: str, span: int) -> list[str]:
    return textwrap.wrap(
        text, max(HEADING_CHARACTERS, SPAN_CHARACTERS * span), break_long_words=False, break_on_hyphens=False
    ) or [""]


def _stack_lines(text: str, span: int, alignment: str) -> str:
    lines = list(map(escape_latex, _wrap_heading(text, span)))
    body = r"\\ ".join(lines)
    return body if len(lines) == 1 else rf"\begin{{tabular}}[b]{{@{{}}{alignment}@{{}}}}{body}\end{{tabular}}"


def _measure_table_width(table: PivotTable, digits: int) -> float:
    """Return a slight overestimate of the width in ems."""
    widths = [
        max(map(measure_width, [*_wrap_heading(heading, 1), *(labels[index] for labels, _ in table.rows)]))
        for index, heading in enumerate(table.row_headings)
    ]
    column_widths = [
        BOLD_WIDTH_FACTOR
        * max(measure_width(_format_value(cells[index], digits, str, "{}")) for _, cells in table.rows)
        for index in range(len(table.columns))
    ]
    for level in range(len(table.columns[0].levels)):
        shares = (
            max(map(measure_width, _wrap_heading(text, span))) / span
            for text, span in _iter_spans(table, level)
            for _ in range(span)
        )
        column_widths = list(map(max, column_widths, shares))
    return sum(widths) + sum(column_widths) + COLUMN_GAP_EM * (len(widths) + len(column_widths) - 1)


def is_wider_than_page(table: PivotTable, digits: int) -> bool:
    return _measure_table_width(table, digits) > COMPACT_STYLE.page_em
