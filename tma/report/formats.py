"""Render a report's sections as one HTML page, as Markdown or LaTeX tables, or as PDF figures."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

from tabulate import tabulate

from tma.report.latex import render_latex_tables
from tma.report.sections import Section
from tma.report.tables import ReportTable

MAX_PAGE_ROWS = 3000  # With the limits on figures, this keeps a page under 1 MB.


def render_html(title: str, description: str, verdicts: Sequence[tuple[str, str]], sections: list[Section]) -> str:
    from jinja2 import Environment, PackageLoader

    templates = Environment(
        loader=PackageLoader("tma.report", "."), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    parts = [(section, _render_svg(section) if section.draw else "") for section in _truncate_tables(sections)]
    chapters = [(heading, list(group)) for heading, group in groupby(parts, key=lambda part: part[0].heading)]
    return templates.get_template("page.html").render(
        title=title, description=description, verdicts=verdicts, chapters=chapters
    )


def _truncate_tables(sections: list[Section]) -> Iterator[Section]:
    row_counts, max_rows = [len(section.table.rows) for section in sections if section.table], MAX_PAGE_ROWS
    while max_rows > 1 and sum(min(row_count, max_rows) for row_count in row_counts) > MAX_PAGE_ROWS:
        max_rows //= 2
    for section in sections:
        if (table := section.table) and len(table.rows) > max_rows:
            note = f"{section.note} These are {max_rows} of {len(table.rows)} rows. The Markdown report has all."
            section = section._replace(note=note, table=table._replace(rows=table.rows[:max_rows]))
        yield section


def _render_svg(section: Section) -> str:
    buffer = io.StringIO()
    save_figure(section, buffer, "svg")
    svg = buffer.getvalue()
    return re.sub(r"\n\s+", " ", svg[svg.index("<svg") :])


def save_figure(section: Section, destination: Path | io.StringIO, format_: str | None = None, dpi: int = 130) -> None:
    from tma.report.style import apply_style

    assert section.draw
    with apply_style():
        metadata = dict.fromkeys(("Creator", "Date", "Format", "Type")) if format_ == "svg" else None
        section.draw().savefig(destination, format=format_, metadata=metadata, dpi=dpi)


def escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$#~])", r"\\\1", re.sub(r"[\r\n]", " ", text))


def render_markdown(sections: Iterable[Section]) -> str:
    parts = []
    for (title, header, rows), note in _iter_tables(sections):
        body = tabulate(
            [map(escape_markdown, row) for row in rows],
            [*map(escape_markdown, header)],
            "github",
            disable_numparse=True,
        )
        parts += [f"**{escape_markdown(title)}**\n", f"{body}\n", *[f"{escape_markdown(note)}\n"] * bool(note)]
    return "\n".join(parts)


def render_latex(sections: Iterable[Section]) -> str:
    return render_latex_tables(_iter_tables(sections))


def _iter_tables(sections: Iterable[Section]) -> Iterator[tuple[ReportTable, str]]:
    """Yield (table, note) for each non-empty table. The title defaults to the section's heading."""
    for section in sections:
        if (table := section.table) and table.rows:
            yield table._replace(title=table.title or section.heading), section.note
