"""Bearing, residuals, range, course and speed against clock time."""

from collections.abc import Mapping
from datetime import UTC
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.ticker import MaxNLocator, MultipleLocator

from tma.arrays import Floats
from tma.recordings.observer_path import decimate_rows
from tma.recordings.plot.layers import MAX_LABELS, group_by_colour, join_lines
from tma.recordings.scene.builder import OBSERVER_COLOUR, Scene
from tma.recordings.scene.series import CutSeries, EstimateSeries, build_omitted_series, find_gaps
from tma.recordings.timestamps import DAY_S, EPOCH
from tma.report.style import EXCLUDED_COLOUR, TRUTH_COLOUR, get_sensor_colour

EXCLUDED_MARKERS = "+1234"
MAX_POINTS = 2000  # For each colour.
ESTIMATE_FIELDS = {"range": "range_m", "course": "course_deg", "speed": "speed_kt"}


def draw_panels(panels: Mapping[str, Axes], scene: Scene) -> None:
    units = {"range": scene.length.unit, "speed": "kt"}
    for name in scene.panels:
        if name in ESTIMATE_FIELDS:
            _draw_estimates(panels[name], scene, name)
        panels[name].set_ylabel(f"{name} ({units.get(name, '°')})")
        panels[name].grid(alpha=0.3)
        if len(scene.contacts) <= MAX_LABELS:
            _mark_gaps_and_legs(panels[name], scene)
    times_s = _draw_measurements(panels["bearing"], panels["residual"], scene)
    for name in scene.panels:
        _set_time_axis(panels[name], scene, times_s, is_labelled=name == scene.panels[-1])
        if name in ("bearing", "course"):
            if (span_deg := np.ptp(panels[name].get_ylim())) > 60:
                step_deg = 30 if span_deg < 180 else 90 * np.ceil(span_deg / 540)
                panels[name].yaxis.set_major_locator(MultipleLocator(step_deg))
            panels[name].yaxis.set_major_formatter(lambda angle_deg, _: f"{round(angle_deg, 2) % 360:03g}")


def _draw_estimates(axes: Axes, scene: Scene, name: str) -> None:
    scale, visible, bounds = scene.length.metres_per_unit if name == "range" else 1, [], []
    for colour, views in group_by_colour(scene.contacts).items():
        abscissae = _to_abscissae(scene, join_lines(view.series.time_s for view in views))
        is_gap = join_lines(view.series.is_gap for view in views) == 1
        columns = zip(*(getattr(view.series, ESTIMATE_FIELDS[name]) for view in views), strict=True)
        series = EstimateSeries._make(np.where(is_gap, np.nan, join_lines(column) / scale) for column in columns)
        axes.plot(abscissae, series.value, color=colour, linewidth=1.4)
        axes.fill_between(abscissae, series.low, series.high, color=colour, alpha=0.2, linewidth=0)
        axes.plot(abscissae, series.truth, "--", color=TRUTH_COLOUR, linewidth=0.9)
        values = series.value[np.isfinite(series.value)]
        if len(values) and not views[0].answer.solution.is_smoothed:  # Its first estimates may be outliers.
            values = np.append(np.quantile(values, [0.05, 0.95]), values[-1])
        visible += [values, series.truth]
        bounds += [series.low, series.high]
    if not any(map(len, visible[::2])):
        axes.text(0.5, 0.5, "unknown", transform=axes.transAxes, ha="center", va="center", color=EXCLUDED_COLOUR)
    _set_y_limits(axes, np.concatenate(visible), np.concatenate(bounds), name)


def _mark_gaps_and_legs(axes: Axes, scene: Scene) -> None:
    for view in scene.contacts:
        label = "no bearings" + f" of {view.answer.name}" * (len(scene.contacts) > 1)
        for gap_s in view.gaps_s:
            axes.axvspan(*_to_abscissae(scene, gap_s), color=view.colour, alpha=0.08, linewidth=0, label=label)
        for leg in view.answer.solution.legs[1:] if len(scene.contacts) == 1 else []:
            axes.axvline(_to_abscissae(scene, np.array(leg.start_s)).item(), color=view.colour, linewidth=0.7, ls=":")


def _draw_measurements(bearings: Axes, residuals: Axes, scene: Scene) -> Floats:
    """Draw the bearings and their residuals, and return their times. Those left out are clipped to the limits."""
    groups = _group_cuts(scene)
    for label, colour, cuts in groups:
        rows = decimate_rows(np.flatnonzero(~cuts.is_outlier), MAX_POINTS)
        abscissae, size = _to_abscissae(scene, cuts.time_s[rows]), 3.5 if len(rows) > 20 else 7
        bearings.plot(abscissae, cuts.bearing_deg[rows], ".", color=colour, markersize=size, label=label)
        residuals.plot(abscissae, cuts.residual_deg[rows], ".", color=colour, markersize=size)
        if len(scene.contacts) == 1 and len(rows) > MAX_LABELS and scene.has_times:
            breaks = cuts.time_s[rows].searchsorted(find_gaps(cuts.time_s).mean(axis=1))
            fitted_deg = np.insert((cuts.bearing_deg - cuts.residual_deg)[rows], breaks, np.nan)
            bearings.plot(np.insert(abscissae, breaks, np.nan), fitted_deg, color=OBSERVER_COLOUR, linewidth=0.8)
    cuts = _concatenate_cuts([cuts for *_, cuts in groups])
    half_width_deg = 1.25 * np.nanmax(np.abs(cuts.residual_deg[~cuts.is_outlier]), initial=0.02)
    residuals.set_ylim(-half_width_deg, half_width_deg)
    residuals.axhline(0, color=OBSERVER_COLOUR, linewidth=0.8)
    if len(rows := decimate_rows(np.flatnonzero(cuts.is_outlier), MAX_POINTS)):
        abscissae, label = (
            _to_abscissae(scene, cuts.time_s[rows]),
            f"{scene.outlier_reason} ({cuts.is_outlier.sum():,})",
        )
        _draw_clipped_markers(residuals, abscissae, cuts.residual_deg[rows], "x", None)
        _draw_clipped_markers(bearings, abscissae, cuts.bearing_deg[rows], "x", label)
    times_s = [cuts.time_s]
    for marker, (reason, (time_s, bearing_deg)) in zip(EXCLUDED_MARKERS, _collect_omitted(scene).items(), strict=False):
        rows, label = decimate_rows(np.arange(len(time_s)), MAX_POINTS), f"{reason} ({len(time_s):,})"
        _draw_clipped_markers(bearings, _to_abscissae(scene, time_s[rows]), bearing_deg[rows], marker, label)
        times_s.append(time_s)
    if handles := dict(zip(*bearings.get_legend_handles_labels()[::-1], strict=True)):
        position: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0}
        bearings.legend(handles.values(), handles, ncols=3, frameon=False, **position)
    return np.concatenate(times_s)


def _group_cuts(scene: Scene) -> list[tuple[str | None, str, CutSeries]]:
    """Return the legend label, colour and cuts of each sensor of a single contact, or else of each contact colour."""
    if len(scene.contacts) == 1:
        cuts, names = scene.contacts[0].cuts, scene.contacts[0].answer.solution.recording.sensor_names
        return [
            (
                f"sensor {names[sensor]}" if 1 < len(names) <= MAX_LABELS else None,
                get_sensor_colour(sensor) if len(names) > 1 else scene.contacts[0].colour,
                CutSeries._make(column[cuts.sensor == sensor] for column in cuts),
            )
            for sensor in np.unique(cuts.sensor)
        ]
    return [
        (None, colour, _concatenate_cuts([view.cuts for view in views]))
        for colour, views in group_by_colour(scene.contacts).items()
    ]


def _concatenate_cuts(parts: list[CutSeries]) -> CutSeries:
    return CutSeries._make(map(np.concatenate, zip(*parts, strict=True)))


def _collect_omitted(scene: Scene) -> dict[str, Floats]:
    """Return a row of times and a row of bearings for each reason."""
    parts: dict[str, list[Floats]] = {}
    for view in scene.contacts if scene.has_times else []:
        for reason, series in build_omitted_series(view.answer.solution, view.cuts).items():
            parts.setdefault(reason, []).append(np.array(series))
    return {reason: np.hstack(arrays) for reason, arrays in parts.items()}


def _draw_clipped_markers(axes: Axes, abscissae: Floats, values: Floats, marker: str, label: str | None) -> None:
    low, high = axes.set_ylim(axes.get_ylim())
    clipped = np.clip(values, low + 0.04 * (high - low), high - 0.04 * (high - low))
    axes.plot(abscissae, clipped, marker, color=EXCLUDED_COLOUR, markersize=5, label=label)


def _set_y_limits(axes: Axes, values: Floats, bounds: Floats, name: str) -> None:
    """Set the y limits to include `values`, and the intervals' `bounds` within a margin, for readability."""
    if not len(values := values[np.isfinite(values)]):
        axes.set_yticks([])
        return
    low, high = values.min(), values.max()
    max_margin = 45.0 if name == "course" else 0.5 * high or 1.0
    bounds = np.append(bounds[np.isfinite(bounds)], [low - 0.05 * max_margin, high + 0.05 * max_margin])
    low, high = max(bounds.min(), low - max_margin), min(bounds.max(), high + max_margin)
    padding = 0.05 * (high - low)
    axes.set_ylim(low - padding if name == "course" else max(0, low - padding), high + padding)


def _set_time_axis(axes: Axes, scene: Scene, times_s: Floats, *, is_labelled: bool) -> None:
    limits_s = np.array([times_s.min(), times_s.max()])
    if scene.has_times:  # Cuts that were left out may be far from the solution's.
        limits_s = limits_s.clip(*scene.span_s + np.array([-0.25, 0.25]) * np.ptp(scene.span_s))
    limits_s += np.array([-0.02, 0.02]) * (np.ptp(limits_s) or 50)
    axes.set_xlim(*_to_abscissae(scene, limits_s))
    label = "time (s)" if scene.has_times else "cut number"
    if scene.has_times and scene.dated:
        axes.xaxis.set_major_locator(locator := AutoDateLocator(UTC, minticks=4, maxticks=9))
        formats = ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%H:%M:%S"]
        offsets = ["", "%Y", "%Y", *["%Y-%m-%d"] * 3]
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator, UTC, formats, offsets, show_offset=is_labelled))
        label = "time (UTC)"
    elif not scene.has_times:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.tick_params(labelbottom=is_labelled)
    axes.set_xlabel(label * is_labelled)


def _to_abscissae(scene: Scene, time_s: Floats) -> Floats:
    return date2num(EPOCH) + time_s / DAY_S if scene.dated and scene.has_times else time_s
