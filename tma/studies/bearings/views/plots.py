"""This study's figures."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from tma.engine.canonical import Json
from tma.report.plots import MAX_SERIES, add_legend, apply_log_scale, assign_colours, create_panels
from tma.report.style import ESTIMATE_COLOUR, OWNSHIP_COLOUR, TRUTH_COLOUR
from tma.report.tables import format_metric_label, format_number, format_row_name
from tma.studies.bearings.planning.estimators import BOUND_NAME
from tma.studies.bearings.views.results import CurveRow
from tma.units import KM

CURVE_MEASURES = (
    *(("range_pct", "median"), ("course_deg", "median"), ("speed_kt", "median"), ("range_bias_pct", "mean")),
    *(("position_m", "rms"), ("velocity_mps", "rms"), ("nees", "mean"), ("diverged_pct", "rate")),
)
TRACK_STYLES = {"ownship": (OWNSHIP_COLOUR, "-"), "target": (TRUTH_COLOUR, "-"), "estimate": (ESTIMATE_COLOUR, ":")}


def plot_error_curves(rows: list[CurveRow], anchor: str, state_sizes: list[int]) -> Figure:
    series: dict[str, dict[tuple[str, str], dict[float, float]]] = {}
    for row in sorted(rows, key=lambda row: row["time_s"]):
        series.setdefault(format_row_name(row), {}).setdefault((row["metric"], row["statistic"]), {})[row["time_s"]] = (
            row["value"]
        )
    bounds = [name for name in series if name.partition("@")[0] == BOUND_NAME][:4]
    series_colours = assign_colours(
        [name for name in series if name.partition("@")[0] != BOUND_NAME][:MAX_SERIES]
    ) | dict.fromkeys(bounds, "black")
    figure, axes_list = create_panels(len(CURVE_MEASURES), 4, 2.6, len(series_colours))
    lines = {}
    for axes, measure in zip(axes_list, CURVE_MEASURES, strict=True):
        for name, colour in series_colours.items():
            if points := series[name].get(measure):
                (lines[name],) = axes.plot(
                    list(points), list(points.values()), "--" if name in bounds else "-", color=colour, lw=1.2
                )
        for reference in {"nees": state_sizes, "range_bias_pct": [0]}.get(measure[0], []):
            axes.axhline(reference, color="grey", lw=0.6)
        axes.set(title=format_metric_label(*measure), xlabel=f"seconds after the {anchor}")
        axes.locator_params(nbins=5)
        if measure[0] not in ("range_bias_pct", "diverged_pct"):
            apply_log_scale(axes)
    add_legend(figure, lines)
    return figure


def draw_tracks(axes: Axes, tracks: Mapping[str, ArrayLike]) -> Json:
    """Draw `tracks`, each of shape [2, rows] (east, north) in metres, and return their lines by name."""
    lines = {}
    for name, track in tracks.items():
        colour, line_style = TRACK_STYLES[name]
        (lines[name],) = axes.plot(
            *np.array(track, float) / KM, line_style, color=colour, marker="o", markevery=[-1], markersize=4
        )
    axes.set_aspect("equal", adjustable="datalim")
    axes.set(xlabel="km east", ylabel="km north")
    axes.locator_params(nbins=4)
    return lines


def plot_engagements(by_estimator: Mapping[str, list[Json]]) -> Figure:
    named_examples = [(name, example) for name, examples in by_estimator.items() for example in examples]
    figure, axes_list = create_panels(len(named_examples), 4, 3.0, len(TRACK_STYLES))
    for axes, (name, example) in zip(axes_list, named_examples, strict=True):
        lines = draw_tracks(axes, {track: example[track] for track in TRACK_STYLES})
        axes.set_title(
            f"{name}\n{example['kind']}: scenario {example['scenario']}, {format_number(example['range_pct'])}%"
        )
    add_legend(figure, lines)
    return figure
