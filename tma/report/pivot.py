"""Arrange results along named dimensions into the rows and columns of one table."""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import NamedTuple


class TableValue(NamedTuple):
    """A missing number is NaN."""

    value: float
    lower: float = math.nan
    upper: float = math.nan
    seed_sd: float = math.nan
    lost_count: float = math.nan  # The lost tracks that `value` leaves out.
    is_best: bool = False


class Dimension(NamedTuple):
    heading: str
    labels: Mapping[str, str]  # The displayed text of each of its values, in order.
    needs_heading: bool = False  # Whether the labels are unclear without it, as bare numbers are.


class Entry(NamedTuple):
    key: Mapping[str, str]  # Its value in each dimension, except those that it does not depend on.
    value: TableValue


class ColumnHeading(NamedTuple):
    levels: tuple[str, ...]  # From the top.
    text: str  # The same in one line.


class PivotTable(NamedTuple):
    row_headings: list[str]
    columns: list[ColumnHeading]
    rows: list[tuple[list[str], list[TableValue | None]]]  # Each row's labels, and its value in each column.


def build_pivot_table(
    entries: Sequence[Entry], rows: Mapping[str, Dimension], columns: Mapping[str, Dimension]
) -> PivotTable:
    """An entry that does not depend on a dimension has one row without a label there, or is repeated in each column."""
    cells: dict[tuple[str, ...], dict[tuple[str, ...], TableValue]] = {}
    for key, value in entries:
        matching_keys = product(*([key[name]] if name in key else each.labels for name, each in columns.items()))
        cells.setdefault(tuple(key.get(name, "") for name in rows), {}).update(dict.fromkeys(matching_keys, value))
    column_keys = _sort_keys({key for row in cells.values() for key in row}, columns)
    body = [
        (
            [each.labels.get(part, "") for each, part in zip(rows.values(), key, strict=True)],
            list(map(cells[key].get, column_keys)),
        )
        for key in _sort_keys(set(cells), rows)
    ]
    headings = [_build_column_heading(key, columns) for key in column_keys]
    return PivotTable([each.heading for each in rows.values()], headings, body)


def _sort_keys(keys: set[tuple[str, ...]], dimensions: Mapping[str, Dimension]) -> list[tuple[str, ...]]:
    orders = [{part: index for index, part in enumerate(each.labels)} for each in dimensions.values()]
    return sorted(keys, key=lambda key: [order.get(part, -1) for order, part in zip(orders, key, strict=True)])


def _build_column_heading(key: tuple[str, ...], columns: Mapping[str, Dimension]) -> ColumnHeading:
    parts = [
        (each.heading, each.labels[part]) if each.needs_heading else (each.labels[part],)
        for each, part in zip(columns.values(), key, strict=True)
    ]
    return ColumnHeading(tuple(level for part in parts for level in part), ", ".join(map(" = ".join, parts)))
