"""The figures that every study shares."""

import math
import statistics
from collections.abc import Iterable, Mapping
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from tma.evidence.formats import ModelManifest
from tma.evidence.records import parse_number
from tma.evidence.result_formats import MetricRow, Verdict
from tma.report import tables
from tma.report.style import RESULT_COLOURS, get_series_colour

WIDTH_IN = 11.0
MAX_SERIES = 10


def create_panels(
    panel_count: int, column_count: int, height_in: float, legend_entries: int = 0
) -> tuple[Figure, list[Axes]]:
    """Create a figure and a grid of axes. Fixed margins are several times faster than an automatic layout."""
    row_count, legend_in = math.ceil(panel_count / column_count), 0.22 * math.ceil(legend_entries / 4)
    figure = Figure((WIDTH_IN, total_in := row_count * height_in + legend_in + 0.2))
    margins = {"left": 0.06, "right": 0.985, "top": 1 - 0.45 / total_in, "bottom": (0.55 + legend_in) / total_in}
    grid = figure.add_gridspec(row_count, column_count, wspace=0.28, hspace=0.95 / (height_in - 0.9), **margins)
    return figure, [figure.add_subplot(grid[index]) for index in range(panel_count)]


def apply_log_scale(axes: Axes) -> None:
    low, high = axes.dataLim.intervaly
    if low > 0 and high > 4 * low:
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.yaxis.set_minor_locator(NullLocator())


def add_legend(figure: Figure, lines: Mapping[str, Any]) -> None:
    figure.legend(
        list(lines.values()), list(lines), loc="lower center", ncols=4, frameon=False, borderaxespad=0, fontsize=8
    )


def assign_colours(names: Iterable[str]) -> dict[str, str]:
    return {name: get_series_colour(index) for index, name in enumerate(dict.fromkeys(names))}


def plot_check_intervals(verdict: Verdict) -> Figure:
    """Plot each check's interval on a separate scale, with the passing side of its limit shaded."""
    checks = [check for gate in tables.iter_gates(verdict) for check in tables.select_displayed_checks(gate)]
    figure = Figure((WIDTH_IN, 0.3 * len(checks) + 0.2))
    axes = figure.add_axes((0.5, 0, 0.49, 1), xlim=(-1.3, 1.3), ylim=(len(checks) - 0.4, -0.6))
    axes.set_axis_off()
    for row, check in enumerate(checks):
        limits = check["limit"] if isinstance(check["limit"], list) else [check["limit"]]
        values, centre = [parse_number(check[key]) for key in ("lower", "value", "upper")], sum(limits) / len(limits)
        half_width = (
            max([abs(value - centre) for value in (*values, *limits) if math.isfinite(value)] + [0.1 * abs(centre)])
            or 1
        )
        lower, value, upper, *edges = (max(min((x - centre) / half_width, 1.25), -1.25) for x in (*values, *limits))
        colour = RESULT_COLOURS[check["result"]] if check["effect"] == "decides" else "grey"
        axes.fill_betweenx([row - 0.4, row + 0.4], edges[0] if edges[1:] else -1.3, edges[-1], color="#e3f3e6", lw=0)
        axes.vlines(edges, row - 0.4, row + 0.4, color="black", lw=1)
        axes.plot([lower, value, upper], [row] * 3, "o-", markevery=[1], color=colour, lw=2.5, markersize=5)
        text = f"{tables.format_number(check['value'])}, limit {tables.format_limit(check)}"
        axes.text(-1.33, row, f"{tables.format_check_name(check)}: {text}", ha="right", va="center", fontsize=8)
    return figure


def plot_sweep(rows: list[MetricRow]) -> Figure:
    """Plot the headline measures against the sweep's cells."""
    columns = tables.find_headline_columns(rows)[:8]
    cells = list(dict.fromkeys(row["cell"] for row in rows if row["cell"]))[:16]
    series_colours = dict(list(assign_colours(row["estimator"] for row in rows).items())[:MAX_SERIES])
    figure, axes_list = create_panels(
        len(columns), min(len(columns), 3 if len(columns) > 4 else 4), 2.9, len(series_colours)
    )
    lines, prefix = {}, cells[0].partition("=")[0] + "=" if "+" not in cells[0] else ""
    for axes, column in zip(axes_list, columns, strict=True):
        values = {(row["estimator"], row["cell"]): row["value"] for row in rows if tables.get_column_key(row) == column}
        for name, colour in series_colours.items():
            series = [values.get((name, cell), values.get((name, ""), math.nan)) for cell in cells]
            (lines[name],) = axes.plot(series, "o-", color=colour, markersize=3)
        axes.set_xticks(range(len(cells)), [cell.removeprefix(prefix) for cell in cells], rotation=0 if prefix else 12)
        axes.set(title=f"{tables.format_metric_label(*column[2:])} at {column[1]}", xlabel=prefix[:-1])
        apply_log_scale(axes)
    add_legend(figure, lines)
    return figure


def plot_binned(groups: Mapping[str, list[MetricRow]], x_label: str) -> Figure:
    """Plot each estimator's value and interval at each point, over a grey band for the median null interval."""
    series_colours = assign_colours(tables.format_row_name(row) for rows in groups.values() for row in rows)
    figure, axes_list = create_panels(len(groups), min(len(groups), 2), 3.4, len(series_colours) + 1)
    lines: dict[str, Any] = {}
    for axes, (title, rows) in zip(axes_list, groups.items(), strict=True):
        points = list(dict.fromkeys(row["point"] for row in rows))
        for point_index, point in enumerate(points):
            nulls = [row for row in rows if (row["point"], row["statistic"]) == (point, "null")]
            if nulls := [row for row in nulls if math.isfinite(row["lower"] + row["upper"])]:
                lower, upper = (statistics.median(row[side] for row in nulls) for side in ("lower", "upper"))
                lines["typical null"] = axes.fill_between(
                    [point_index - 0.5, point_index + 0.5], lower, upper, color="0.9", lw=0
                )
        for index, (name, colour) in enumerate(series_colours.items()):
            if series_rows := [
                row for row in rows if tables.format_row_name(row) == name and row["statistic"] != "null"
            ]:
                x_values = [
                    points.index(row["point"]) + 0.4 * ((index + 0.5) / len(series_colours) - 0.5)
                    for row in series_rows
                ]
                (lines[name],) = axes.plot(
                    x_values, [row["value"] for row in series_rows], "o-", color=colour, markersize=3
                )
                axes.vlines(
                    x_values, [row["lower"] for row in series_rows], [row["upper"] for row in series_rows], color=colour
                )
        axes.set_xticks(range(len(points)), points)
        axes.set(title=title, xlabel=x_label)
    add_legend(figure, lines)
    return figure


def plot_training_curves(models: Mapping[str, ModelManifest]) -> Figure:
    plotted = dict(list(models.items())[:8])
    figure, axes_list = create_panels(len(plotted), 4 if len(plotted) > 6 else 3, 2.4, 2)
    lines = {}
    for axes, (name, model) in zip(axes_list, plotted.items(), strict=True):
        steps = [entry["step"] for entry in model["history"]]
        curves = {
            "training loss, mean over the epoch": [entry["train_loss"] for entry in model["history"]],
            "validation loss": [entry["val_loss"] for entry in model["history"]],
        }
        for label, losses in curves.items():
            (lines[label],) = axes.plot(
                steps, list(map(parse_number, losses)), "o-" if len(steps) < 30 else "-", markersize=3
            )
        axes.set(title=name, xlabel="step", xlim=(0, None))
        axes.locator_params(axis="x", nbins=4)
    add_legend(figure, lines)
    return figure
