"""The Markdown constructs that the pages of the reference share."""

import re
from collections.abc import Iterable, Sequence


def render_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a table, or "" if there are no `rows`."""
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]]) if lines[1:] else ""


def join_blocks(blocks: Iterable[str | None]) -> str:
    return "\n\n".join(filter(None, blocks))


def format_names(names: Iterable[object]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def format_anchor(heading: str) -> str:
    """Return the anchor that GitHub and MyST give to the first heading with this text."""
    return "#" + re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")


def format_link(heading: str) -> str:
    return f"[{heading}]({format_anchor(heading)})"
