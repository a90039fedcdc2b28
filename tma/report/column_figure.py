"""Draw a chart as a single-column figure for a paper. Lines differ in dash pattern and marker as well as colour."""

import math
import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from tma.report.chart import Chart, ChartSeries
from tma.report.style import get_series_colour

COLUMN_WIDTH_IN, PLOT_HEIGHT_IN = 3.4, 2.35
TEXT_PT, SMALL_TEXT_PT = 8, 7
NOTE_CHARACTERS, HALF_LEGEND_CHARACTERS = 66, 25
LOG_SCALE_MIN_RATIO = 20
DASHES = ("-", (0, (4, 1.5)), (0, (1, 1)), (0, (5, 1.2, 1, 1.2)), (0, (2.5, 1, 1, 1, 1, 1)))
MARKERS = "os^vDxP*<>h+"


def draw_chart(chart: Chart) -> Figure:
    note = textwrap.fill(chart.note, NOTE_CHARACTERS)
    names = [textwrap.fill(series.name, 2 * HALF_LEGEND_CHARACTERS) for series in chart.series]
    column_count = 2 if max(map(len, names)) <= HALF_LEGEND_CHARACTERS else 1
    legend_in = 0.08 + 0.135 * math.ceil(sum(name.count("\n") + 1 for name in names) / column_count)
    note_in = 0.115 * len(note.splitlines())
    height_in = PLOT_HEIGHT_IN + legend_in + note_in
    figure, footer_fraction = Figure((COLUMN_WIDTH_IN, height_in)), (legend_in + note_in) / height_in
    figure.set_layout_engine("constrained", rect=(0, footer_fraction, 1, 1 - footer_fraction))
    axes = figure.add_subplot()
    lines = [_draw_series(axes, series, index) for index, series in enumerate(chart.series)]
    _set_y_scale(axes, chart)
    axes.set_xlabel(chart.x_label, fontsize=TEXT_PT)
    axes.set_ylabel(textwrap.fill(chart.y_label, 30), fontsize=TEXT_PT)
    axes.tick_params(labelsize=SMALL_TEXT_PT)
    axes.grid(color="0.9", lw=0.4)
    has_integer_x = all(float(x).is_integer() for series in chart.series for x in series.x)
    axes.xaxis.set_major_locator(MaxNLocator(7, integer=has_integer_x, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:.10g}"))
    if chart.x_names:
        is_rotated = sum(map(len, chart.x_names)) > 40
        axes.set_xticks(
            range(len(chart.x_names)), chart.x_names, rotation=25 * is_rotated, ha="right" if is_rotated else "center"
        )
    spacing: dict[str, Any] = {"borderaxespad": 0, "labelspacing": 0.3, "columnspacing": 1, "handlelength": 3.2}
    figure.legend(
        lines,
        names,
        loc="upper center",
        bbox_to_anchor=(0.5, footer_fraction),
        ncols=column_count,
        frameon=False,
        fontsize=SMALL_TEXT_PT,
        **spacing,
    )
    figure.text(0.015, 0.03 / height_in, note, fontsize=SMALL_TEXT_PT - 0.5, va="bottom")
    return figure


def _draw_series(axes: Axes, series: ChartSeries, index: int) -> Line2D:
    """Draw one series and its band, with a gap at each infinite value."""
    values, lower, upper = (np.where(np.isfinite(column), column, np.nan) for column in series[2:5])
    if series.is_reference:
        axes.fill_between(series.x, lower, upper, facecolor="none", edgecolor="0.4", hatch="//////", lw=0.3, zorder=4)
        return axes.plot(series.x, values, color="black", lw=1.5, zorder=1.9)[0]
    colour, marker_stride = get_series_colour(index), max(1, len(values) // 7)
    axes.fill_between(series.x, lower, upper, color=colour, alpha=0.15, lw=0)
    marker_options = {
        "marker": MARKERS[index % len(MARKERS)],
        "markevery": (index % marker_stride, marker_stride),
        "markersize": 3.5,
    }
    dashes = DASHES[index % len(DASHES)]
    return axes.plot(series.x, values, color=colour, ls=dashes, lw=0.9, mfc="white", mew=0.7, **marker_options)[0]  # type: ignore[arg-type]


def _set_y_scale(axes: Axes, chart: Chart) -> None:
    """Set the y scale and limits from the lines alone, because one wide band would compress them all."""
    values = [value for series in chart.series for value in series.values if math.isfinite(value)] or [0, 1]
    low, high = chart.y_range or (min(values), max(values))
    if chart.is_decibels:
        margin = 0.1 * (high - low or 1)
        axes.set_ylim(chart.y_range or (low - margin, high + margin))
    elif low > 0 and high > LOG_SCALE_MIN_RATIO * low:
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 500 * low else (1,)))
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
        axes.yaxis.set_minor_formatter(NullFormatter())
        axes.set_ylim(chart.y_range or (low / 1.3, high * 1.3))
    else:
        margin = 0.15 * (high - min(low, 0) or 1)
        axes.set_ylim(chart.y_range or (0 if low >= 0 else low - margin, high + margin))
