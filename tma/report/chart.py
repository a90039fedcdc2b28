"""The data for a figure of one measure against one setting."""

from collections.abc import Sequence
from typing import NamedTuple


class ChartSeries(NamedTuple):
    """`lower` and `upper` are NaN where there is no band. If `is_reference`, the line is black and the band hatched."""

    name: str
    x: Sequence[float]
    values: Sequence[float]
    lower: Sequence[float]
    upper: Sequence[float]
    is_reference: bool = False


class Chart(NamedTuple):
    series: list[ChartSeries]
    x_label: str
    y_label: str
    note: str = ""
    x_names: Sequence[str] = ()  # Tick labels for a non-numeric setting, whose values are at x = 0, 1, 2, ...
    y_range: tuple[float, float] | None = None
    is_decibels: bool = False  # Then the scale is already logarithmic, and its zero is arbitrary.
