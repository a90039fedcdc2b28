"""Render tables as LaTeX that needs no package and fits the text block of the standard classes.

Cells wrap, and the font is reduced by one size if necessary.
A table that is still too wide or too long is split into parts, each repeating the first column and the header.
"""

import math
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tma.report.tables import ReportTable


class _TableStyle(NamedTuple):
    """Widths are in ems of the table's font. In that unit, an 11-point article has the narrowest text block."""

    size: str
    page_em: float
    gap_em: float
    min_text_em: float  # Minimum wrap width of a text column.

    def compute_total_width(self, widths: list[float]) -> float:
        return sum(widths) + self.gap_em * (len(widths) - 1)


NORMAL_STYLE, COMPACT_STYLE = _TableStyle("footnotesize", 38.5, 1.0, 12.0), _TableStyle("scriptsize", 42.0, 0.6, 6.0)
COLUMN_EM = 25.0  # One column of a two-column page.
MAX_SEGMENT_LENGTH = 16  # A longer alphanumeric string, such as a digest, is broken at this interval.
MAX_LINES = 40
CLEARPAGE_INTERVAL = 15  # Floats between `\clearpage` commands. LaTeX limits the number of pending floats.

_WIDTHS_EM = {
    **dict.fromkeys(" \N{NO-BREAK SPACE}fijl.,:;!'|[]", 0.34),
    **dict.fromkeys("rstI()-", 0.4),
    **dict.fromkeys("0123456789acegoz/°", 0.51),
    **dict.fromkeys("bdhknpquvxy_", 0.57),
    **dict.fromkeys("MW∞", 1.05),
}
_DEFAULT_WIDTH_EM = 0.84
_RULE = r"\hline\noalign{\smallskip}"
_GREEK_NAMES = (
    *("alpha", "beta", "gamma", "delta", "epsilon", "zeta", "eta", "theta", "iota", "kappa", "lambda", "mu", "nu"),
    *("xi", "pi", "rho", "sigma", "tau", "upsilon", "phi", "chi", "psi", "omega"),
    *("Gamma", "Delta", "Theta", "Lambda", "Xi", "Pi", "Sigma", "Phi", "Psi", "Omega"),
)
_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "[": "{[}", "*": "{*}"}
    | {"|": r"\textbar{}", "<": r"\textless{}", ">": r"\textgreater{}", "\n": " ", "\N{NO-BREAK SPACE}": "~"}
    | {"≤": r"$\le$", "−": "$-$", "∞": r"$\infty$", "`": "'", "\r": " "}
    | {"≥": r"$\ge$", "≈": r"$\approx$", '"': "''"}
    | {letter: rf"$\{name}$" for letter, name in zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ", _GREEK_NAMES, strict=True)}
)


def escape_latex(text: str) -> str:
    return text.translate(_ESCAPES)


def render_latex_tables(tables: Iterable[tuple[ReportTable, str]]) -> str:
    """Render (table, note) pairs as floats, with each note below its table."""
    floats = [part for table, note in tables for part in _render_floats(table, note)]
    return "\n".join(part + "\\clearpage\n" * (i % CLEARPAGE_INTERVAL == 0) for i, part in enumerate(floats, 1))


def _render_floats(table: ReportTable, note: str) -> Iterator[str]:
    header = table.header
    rows = [[re.sub(r"(?<=[\d∞]) to (?=[-−\d∞])", "\xa0to\xa0", cell) for cell in row] for row in table.rows]
    if NORMAL_STYLE.compute_total_width(_measure_max_widths(rows)) > NORMAL_STYLE.page_em:
        # Put every interval below its value, not only the longest.
        rows = [[re.sub(r" (?=\(\S+\xa0to\xa0)", "\n", cell) for cell in row] for row in rows]
    preferred = _measure_max_widths(rows)
    style = next(
        (
            style
            for style in (NORMAL_STYLE, COMPACT_STYLE)
            if style.compute_total_width(_measure_min_widths(header, rows, style)) <= style.page_em
        ),
        NORMAL_STYLE,
    )
    min_widths, parts = _measure_min_widths(header, rows, style), []
    for columns in _group_columns(min_widths, style):
        widths = _expand_widths([min_widths[j] for j in columns], [preferred[j] for j in columns], style, style.page_em)
        header_widths = _measure_max_widths([[header[j] for j in columns]])
        widths = _expand_widths(
            widths, header_widths, style, COLUMN_EM if style.compute_total_width(widths) <= COLUMN_EM else style.page_em
        )
        group_cells = [[row[j] for j in columns] for row in (header, *rows)]
        parts += [
            (ReportTable("", group_cells[0], group_rows), widths) for group_rows in _group_rows(group_cells[1:], widths)
        ]
    for number, (part, widths) in enumerate(parts, 1):
        title = table.title + f" (part {number} of {len(parts)})" * (len(parts) > 1)
        yield _render_float(part._replace(title=title), widths, style, note)


def _measure_max_widths(rows: list[list[str]]) -> list[float]:
    return [
        max(measure_width(line) for cell in cells for line in cell.split("\n")) for cells in zip(*rows, strict=True)
    ]


def _measure_min_widths(header: list[str], rows: list[list[str]], style: _TableStyle) -> list[float]:
    widths = []
    for heading, *cells in zip(header, *rows, strict=True):
        text_widths = [min(measure_width(cell), style.min_text_em) for cell in cells if re.search("[a-z]{3}", cell)]
        widths.append(
            max(
                text_widths
                + [measure_width(segment) for cell in (heading, *cells) for segment in _split_at_breakpoints(cell)]
            )
        )
    return widths


def _group_columns(min_widths: list[float], style: _TableStyle) -> list[list[int]]:
    """Split the column indices evenly into the minimum number of groups that fit the page, each with column 0."""
    for count in range(1, len(min_widths)):
        size = math.ceil((len(min_widths) - 1) / count)
        groups = [[0, *range(start, min(start + size, len(min_widths)))] for start in range(1, len(min_widths), size)]
        if (
            all(style.compute_total_width([min_widths[j] for j in group]) <= style.page_em for group in groups)
            or size == 1
        ):
            return groups
    return [[0]]


def _expand_widths(widths: list[float], preferred: list[float], style: _TableStyle, available_em: float) -> list[float]:
    """Expand `widths` towards `preferred`, smallest deficit first, up to a total of `available_em`."""
    widths, order = list(widths), sorted(range(len(widths)), key=lambda j: preferred[j] - widths[j])
    for j in order:
        widths[j] += max(0, min(preferred[j] - widths[j], available_em - style.compute_total_width(widths)))
    return widths


def _group_rows(rows: list[list[str]], widths: list[float]) -> Iterator[list[list[str]]]:
    group: list[list[str]] = []
    line_count = 0
    for row in rows:
        cells = zip(row, widths, strict=True)
        height = max(
            sum(math.ceil(measure_width(line) / width - 1e-9) for line in cell.split("\n")) for cell, width in cells
        )
        if group and line_count + height > MAX_LINES:
            yield group
            group, line_count = [], 0
        group, line_count = [*group, row], line_count + max(height, 1)
    yield group


def _render_float(table: ReportTable, widths: list[float], style: _TableStyle, note: str) -> str:
    """Render one float. It spans both columns of a two-column page if it is wider than `COLUMN_EM`."""

    def render_row(cells: list[str]) -> str:
        texts = (r"\newline ".join(map(_escape_with_breakpoints, cell.split("\n"))) for cell in cells)
        return " & ".join(rf"\raggedright {text}" for text in texts) + r" \tabularnewline"

    title, header, rows = table
    environment = "table" if style.compute_total_width(widths) <= COLUMN_EM + 1e-6 else "table*"
    columns = rf"@{{\hspace{{{style.gap_em:g}em}}}}".join(f"p{{{width:.2f}em}}" for width in widths)
    lines = [
        rf"\begin{{{environment}}}[tbp]",
        r"\centering",
        rf"\caption{{{_escape_with_breakpoints(title)}}}",
        rf"\smallskip\{style.size}",
    ]
    lines += [rf"\begin{{tabular}}{{@{{}}{columns}@{{}}}}", _RULE, render_row(header), _RULE, *map(render_row, rows)]
    lines += [
        r"\hline",
        r"\end{tabular}",
        *[rf"\par\smallskip\raggedright {_escape_with_breakpoints(note)}"] * bool(note),
    ]
    return "\n".join([*lines, rf"\end{{{environment}}}", ""])


def _split_at_breakpoints(text: str) -> list[str]:
    """Split `text` at every position where a line break is allowed."""
    words = re.split(r"(?<=[ \n/@=+&_])|(?<=[a-z][-:])", text)
    size = MAX_SEGMENT_LENGTH
    return [
        word[start : start + size] if "\xa0" not in word else word
        for word in words
        for start in range(0, 1 if "\xa0" in word else max(len(word), 1), size)
    ]


def _escape_with_breakpoints(text: str) -> str:
    *segments, last = (escape_latex(segment) for segment in _split_at_breakpoints(text))
    return "".join(segment + r"\allowbreak{}" * (not segment.endswith(" ")) for segment in segments) + last


def measure_width(text: str) -> float:
    """Return a slight overestimate of the width in ems in Computer Modern, and therefore also in Times."""
    return 0.1 + sum(_WIDTHS_EM.get(character, _DEFAULT_WIDTH_EM) for character in text.strip())
