"""Assigning roles and units to a table's columns from the header, a row of units, and adjacent columns."""

import re
from typing import NamedTuple

from tma.recordings.formats.parsed_file import TextSource, quote_text
from tma.recordings.formats.tables.headings import (
    ColumnOverrides,
    ColumnSpec,
    extract_units,
    parse_heading,
    tokenise_heading,
)
from tma.recordings.formats.tables.vocabulary import OPTIONAL_ROLES, QUANTITIES, ROLES

# (fallback, preferred) roles. If a file has both, the preferred one is used, unless `--column` names only the fallback.
_ROLE_PREFERENCES = [
    ("magnetic_bearing", "bearing"),
    ("relative_bearing", "bearing"),
    ("grid_bearing", "bearing"),
    ("magnetic_bearing", "grid_bearing"),
    ("relative_bearing", "grid_bearing"),
    ("magnetic_bearing", "relative_bearing"),
    ("x", "longitude"),
    ("y", "latitude"),
    ("depth", "z"),
    ("target_depth", "target_z"),
]
SIDE_SIGNS = {
    "latitude": {"n": 1, "north": 1, "s": -1, "south": -1},
    "longitude": {"e": 1, "east": 1, "w": -1, "west": -1},
    "relative_bearing": dict.fromkeys(("s", "stbd", "starboard", "g", "green", "right"), 1)
    | dict.fromkeys(("p", "port", "r", "red", "left"), -1),
}
_SIDE_WORDS = {"ns", "ew", "/", "hem", "hemi", "hemisphere", "side"}


class IndexedColumn(NamedTuple):
    column_index: int
    column: ColumnSpec


def resolve_columns(
    source: TextSource, line: int, headings: list[str], overrides: ColumnOverrides
) -> dict[str, IndexedColumn]:
    """Return the column of each role. `overrides` take precedence over roles inferred from `headings`."""
    explicit = {
        index: column for index, heading in enumerate(headings) if (column := overrides.find_override(heading, index))
    }
    explicit_roles, columns = {column.role for column in explicit.values()}, dict[str, IndexedColumn]()
    ignored_roles = set()
    candidates = [
        IndexedColumn(index, column)
        for index, heading in enumerate(headings)
        if (column := explicit.get(index) or parse_heading(heading))
        and (column.role not in explicit_roles or index in explicit)
    ]
    for index, column in sorted(candidates, key=lambda candidate: -candidate.column.priority):
        heading = headings[index]
        if column.role in columns and column.priority < columns[column.role].column.priority:
            continue
        if column.role in columns and column.role in (*OPTIONAL_ROLES, "magnetic_bearing", "station"):
            ignored_roles.add(column.role)
        elif column.role in columns:
            first_index, role = columns[column.role].column_index, column.role
            duplicates = f"{quote_text(headings[first_index].strip())} and {quote_text(heading.strip())}"
            choice = first_index + 1 if headings[first_index] == heading else headings[first_index].strip()
            fix = f"Choose one, as in --column '{role}={choice}'."
            raise source.make_error("ambiguous-column", line, f"expected one column of {role}, found {duplicates}", fix)
        columns[column.role] = IndexedColumn(index, column)
    for fallback, preferred in _ROLE_PREFERENCES:
        if fallback in columns and preferred in columns and preferred not in explicit_roles:
            del columns[preferred if fallback in explicit_roles else fallback]
    if "course" in explicit_roles and "heading" not in explicit_roles:
        ignored_roles.add("heading")
    return {role: indexed for role, indexed in columns.items() if role not in ignored_roles}


def is_unit_row(row: list[str], columns: dict[str, IndexedColumn]) -> bool:
    cells = [cell for role, (index, _) in columns.items() if ROLES[role] for cell in row[index : index + 1]]
    return len(cells) > 1 and not re.search(r"\d", re.sub(r"^\(?(UTC|GMT).*", "", "\n".join(cells), flags=re.MULTILINE))


def apply_unit_row(
    source: TextSource, line: int, row: list[str], columns: dict[str, IndexedColumn]
) -> dict[str, IndexedColumn]:
    """Return `columns` with the units stated in `row`, the row under the header."""
    result = {}
    for role, (index, column) in columns.items():
        cell = "".join(row[index : index + 1])
        if ROLES[role] and tokenise_heading(cell) not in ([], ["n", "/", "a"]) and not column.unit:
            stated = parse_heading(f"{role} ({cell})")
            if stated is None and role not in ("time", *OPTIONAL_ROLES):
                message = f"expected a unit of {role}, found {quote_text(cell)}"
                fix = f"Use one of {', '.join(ROLES[role])}, or give it as in --column {role}={index + 1}:UNIT."
                raise source.make_error("unknown-unit", line, message, fix)
            column = stated or column
        result[column.role] = IndexedColumn(index, column)
    return result


def find_angle_part_columns(
    headings: list[str], row: list[str], columns: dict[str, IndexedColumn]
) -> dict[tuple[str, str], int]:
    """Find the columns with an angle's other parts: minutes (`min`), seconds (`s`), and hemisphere or `side`."""
    part_indices: dict[tuple[str, str], int] = {}
    used_indices = {index for index, _ in columns.values()}
    for role, (index, _) in sorted(columns.items(), key=lambda item: item[1].column_index):
        quantity, last_index = role.removeprefix("target_"), index
        if quantity not in SIDE_SIGNS:
            continue
        for other_index in [*range(index + 1, min(len(row), len(headings))), *range(min(index, len(row)))]:
            words = tokenise_heading(headings[other_index])
            if other_index in used_indices:
                continue
            extra_words = [word for word in words if word != "target" and QUANTITIES.get(word) != quantity]
            part = (
                "".join(extract_units(extra_words)) if len(extra_words) == 1 and other_index == last_index + 1 else ""
            )
            is_side = row[other_index].strip().lower() in SIDE_SIGNS[quantity] and (role, "side") not in part_indices
            if is_side and (
                other_index in (last_index + 1, index - 1) or _SIDE_WORDS & set(words) or len(extra_words) < len(words)
            ):
                part = "side"
            if part == "side" or (part in ("min", "s") and quantity != "relative_bearing"):
                part_indices[role, part], last_index = other_index, other_index
                used_indices.add(other_index)
    return part_indices
