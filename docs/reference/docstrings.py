"""A parser of Google-style docstrings."""

import inspect
import re
import textwrap
from typing import Any, NamedTuple

SECTION_HEADING = re.compile(r"^(Args|Attributes|Returns|Yields|Raises|Example):\n", re.MULTILINE)


class Docstring(NamedTuple):
    description: str
    sections: dict[str, str]

    def list_entries(self, section: str) -> list[tuple[list[str], str]]:
        """Return the names and the text of each entry. One entry may describe several names, as in `x_m, y_m: ...`."""
        entries = (entry.partition(": ") for entry in re.split(r"\n(?=\S)", self.sections.get(section, "")) if entry)
        return [(names.split(", "), " ".join(text.split())) for names, _, text in entries]


def parse_docstring(item: Any) -> Docstring:
    """Parse the docstring of `item`, which is empty if it is inherited or was generated from the class's fields."""
    text = inspect.cleandoc(item.__doc__ or "")
    if inspect.isclass(item) and text.startswith(f"{item.__name__}("):
        text = ""
    description, *parts = SECTION_HEADING.split(text)
    bodies = (textwrap.dedent(body).strip() for body in parts[1::2])
    return Docstring(description.strip(), dict(zip(parts[::2], bodies, strict=True)))
