"""Generated tables in docs/evaluation, between the markers `<!-- table: NAME -->` and `<!-- end -->`."""

import re
from collections.abc import Iterable
from pathlib import Path

from tma.report.tables import format_number

EVALUATION_DIRECTORY = Path(__file__).resolve().parent / "evaluation"
TABLE_PATTERN = re.compile(r"<!-- table: (?P<name>\S+) -->\n(?P<body>.*?)<!-- end -->", re.DOTALL)


def format_markdown_table(header: list[str], rows: Iterable[Iterable[object]]) -> str:
    lines = ([format_number(cell) if isinstance(cell, float) else str(cell) for cell in row] for row in (header, *rows))
    first, *rest = (f"| {' | '.join(cells)} |\n" for cells in lines)
    return "".join([first, "|---" * len(header) + "|\n", *rest])


def list_tables(directory: Path = EVALUATION_DIRECTORY) -> list[tuple[Path, re.Match[str]]]:
    """Return the page and the match of `TABLE_PATTERN` for each marked table in `directory`."""
    pages = sorted(directory.glob("*.md"))
    return [(page, match) for page in pages for match in TABLE_PATTERN.finditer(page.read_text("utf-8"))]


def find_table(name: str, directory: Path = EVALUATION_DIRECTORY) -> tuple[Path, re.Match[str]]:
    """Return the page and the match of the table `name`, or raise `LookupError` unless there is exactly one."""
    tables = [(page, match) for page, match in list_tables(directory) if match["name"] == name]
    if len(tables) != 1:
        raise LookupError(f"{directory} has {len(tables)} markers `<!-- table: {name} -->`; expected 1")
    return tables[0]


def publish_table(name: str, table: str, directory: Path = EVALUATION_DIRECTORY) -> None:
    """Replace the text between the markers of `name` with `table`."""
    page, match = find_table(name, directory)
    start, end = match.span("body")
    page.write_text(f"{match.string[:start]}\n{table.strip()}\n\n{match.string[end:]}", "utf-8")
