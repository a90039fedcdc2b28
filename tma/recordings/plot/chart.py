"""The plan view of the tracks, in the recording's own coordinates."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgb
from matplotlib.text import Annotation
from matplotlib.ticker import MaxNLocator
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from tma.arrays import Points, wrap_angle
from tma.recordings.length_units import choose_length_format
from tma.recordings.plot.layers import MAX_LABELS, group_by_colour, join_lines
from tma.recordings.scene.builder import DISTRUST_COLOUR, MAX_NAMED_CONTACTS, OBSERVER_COLOUR, Scene, join_points
from tma.recordings.scene.contact_view import ContactView, build_bearing_lines, interpolate_track
from tma.recordings.timestamps import to_datetime
from tma.report.style import EXCLUDED_COLOUR, TRUTH_COLOUR, get_sensor_colour

BEARING_LINE_COUNT = 14
MAX_NAMES = 12  # Up to this many contacts have a full-size name and a closest approach.
MAX_DETAILED_ANSWERS = 2  # One contact, or its two sides.
MAX_REGION_MARGIN = 0.3  # A region may enlarge the chart by this fraction on each side.


def draw_chart(axes: Axes, scene: Scene) -> None:
    """Draw the plan view. The axis limits fit the tracks, so a wide region may be clipped."""
    views, extents = scene.contacts, [view.extent for view in scene.contacts]
    extents += _draw_observers(axes, scene)
    for view in views:
        is_detailed, is_observable = len(views) <= MAX_DETAILED_ANSWERS, view.answer.solution.observable
        if is_detailed or (len(views) <= MAX_NAMES and not is_observable):
            ends = _draw_bearing_lines(axes, scene, view, BEARING_LINE_COUNT if is_detailed else 2)
            if not is_observable:
                extents.append(ends)
                _annotate(axes, f"{view.answer.marked_name} (no range)", ends[-1:], view.colour, weight="bold")
        if is_detailed and is_observable and not view.answer.solution.is_stationary:
            _draw_range_band(axes, scene, view)
            _draw_legs(axes, view)
        if is_detailed and view.answer.solution.is_stationary:
            lines = build_bearing_lines(view.answer.solution, scene.frame, BEARING_LINE_COUNT, outliers=True).points
            _plot(axes, join_lines(lines), "--", "outlier", color=EXCLUDED_COLOUR, linewidth=0.6)
        if len(views) <= MAX_NAMES:
            _annotate(axes, view.answer.marked_name, view.position, view.colour, weight="bold")
            _draw_closest_approach(axes, scene, view)
        elif len(views) <= MAX_NAMED_CONTACTS:
            _annotate(axes, view.answer.marked_name, view.position, view.colour, fontsize=6, xytext=(3, 3), bbox=None)
    for colour, group in group_by_colour(views).items():
        _draw_solutions(axes, group, colour, is_crowded=len(views) > MAX_NAMES)
    true_tracks = join_lines(view.truth for view in views if (view.truth != view.truth[0]).any())
    _plot(axes, true_tracks, "--", "truth", color=TRUTH_COLOUR, linewidth=0.9, zorder=3)
    true_positions = join_points(view.truth[-1:] for view in views)
    _plot(axes, true_positions, "+", "true position", color=TRUTH_COLOUR, markersize=6, zorder=7)
    _set_axes(axes, scene, join_points(extents), join_points(view.region for view in views))
    for annotation in axes.texts:  # Keep the names near the right edge inside the chart.
        if isinstance(annotation, Annotation) and axes.transLimits.transform(annotation.xy)[0] > 0.8:
            annotation.set(horizontalalignment="right", x=-annotation.get_position()[0])
    if len(fixes := scene.outlier_fixes):
        clipped = np.clip(fixes.real, *axes.get_ylim()) + 1j * np.clip(fixes.imag, *axes.get_xlim())
        _plot(axes, clipped, "x", f"fixes left out ({len(fixes):,})", color=EXCLUDED_COLOUR, clip_on=False)
    handles = dict(reversed(list(zip(*axes.get_legend_handles_labels()[::-1], strict=True))))
    axes.legend(handles.values(), handles, loc="upper center", bbox_to_anchor=(0.5, -0.07), ncols=4, frameon=False)


def _draw_observers(axes: Axes, scene: Scene) -> list[Points]:
    tracks = [observer.points for observer in scene.observers if len(observer.time_s)]
    stations = join_points(observer.points for observer in scene.observers if not len(observer.time_s))
    _plot(axes, join_lines(tracks), "-", "observer", color=OBSERVER_COLOUR, linewidth=1.4)
    _plot(axes, join_points(track[-1:] for track in tracks), "s", None, color=OBSERVER_COLOUR, markersize=5)
    _plot(axes, stations, "^", "station", color=OBSERVER_COLOUR, markersize=6 if len(stations) < 50 else 2)
    for observer in scene.observers if len(scene.observers) <= MAX_NAMES else []:
        if len(observer.time_s) or len(observer.points) == 1:
            _annotate(axes, observer.name, observer.points[-1:], OBSERVER_COLOUR)
    if len(tracks) == 1 and scene.dated:
        observer = next(observer for observer in scene.observers if len(observer.time_s))
        _annotate(axes, f"{to_datetime(observer.time_s[0]):%H:%M}", observer.points[:1], OBSERVER_COLOUR, fontsize=8)
    return [*tracks, stations]


def _draw_solutions(axes: Axes, views: list[ContactView], colour: str, *, is_crowded: bool) -> None:
    is_distrusted, moving = (
        colour == DISTRUST_COLOUR,
        [view for view in views if not view.answer.solution.is_stationary],
    )
    style = "." if not views[0].answer.solution.is_smoothed else "--" if is_distrusted else "-"
    label = "distrusted solution" if is_distrusted else "solution"
    tracks = join_lines(np.where(view.series.is_gap, np.nan, view.track) for view in moving)
    _plot(axes, tracks, style, None, color=colour, linewidth=2, markersize=2)
    bridges = join_lines(
        view.track[(start_s <= view.series.time_s) & (view.series.time_s <= end_s)]
        for view in moving
        for start_s, end_s in view.gaps_s
    )
    _plot(axes, bridges, ":", "no bearings", color=colour, linewidth=1.2)
    positions, size = (
        join_points(view.position for view in views),
        (3.5 if is_crowded else 6) * (1.5 if is_distrusted else 1),
    )
    _plot(axes, positions, "X" if is_distrusted else "o", label, color=colour, markersize=size, zorder=4)
    if regions := [np.column_stack([view.region.imag, view.region.real]) for view in views if len(view.region)]:
        fill = (colour, 0.05 if is_crowded else 0.2)
        axes.add_collection(PolyCollection(regions, facecolor=fill, edgecolor=(colour, 0.6), label="90% region"))


def _draw_range_band(axes: Axes, scene: Scene, view: ContactView) -> None:
    solution, series, measurements = view.answer.solution, view.series, view.answer.solution.measurements
    if not solution.is_smoothed:
        return
    own_m = np.interp(series.time_s, measurements.time_s, measurements.own_y_m + 1j * measurements.own_x_m)[:, None]
    ratios = np.column_stack([series.range_m.low, series.range_m.high]) / series.range_m.value[:, None]
    ends_m = own_m + (interpolate_track(solution, series.time_s)[:, None] - own_m) * ratios
    ends = scene.frame.convert_positions(solution.recording.plane, np.where(series.is_gap[:, None], np.nan, ends_m))
    strips = np.concatenate([ends[:-1], ends[1:, ::-1]], axis=1)
    strips, tint = strips[np.isfinite(strips).all(axis=1)], tuple(0.88 + 0.12 * np.array(to_rgb(view.colour)))
    corners = list(np.stack([strips.imag, strips.real], axis=-1))
    axes.add_collection(PolyCollection(corners, color=tint, zorder=0, label="90% range interval"))


def _draw_legs(axes: Axes, view: ContactView) -> None:
    solution = view.answer.solution
    _plot(axes, view.leg_starts, "o", None, color=view.colour, markerfacecolor="white", zorder=4)
    if not 0 < len(view.leg_starts) <= MAX_LABELS:
        return
    bounds_s = np.array([*(leg.start_s for leg in solution.legs), view.series.time_s[-1]])
    midpoints = np.interp((bounds_s[:-1] + bounds_s[1:]) / 2, view.series.time_s, view.track)
    for number, (leg, midpoint) in enumerate(zip(solution.legs, midpoints[:, None], strict=True), 1):
        speed = f"{leg.speed_kt:.{1 if leg.speed_kt >= 1 else 3}f} kt"
        motion = "stopped" if leg.course_deg is None else f"{round(leg.course_deg) % 360:03}°, {speed}"
        _annotate(axes, f"{number}: {motion}", midpoint, "black")


def _draw_closest_approach(axes: Axes, scene: Scene, view: ContactView) -> None:
    if (approach := view.answer.solution.closest_approach) and not approach.limit:
        _plot(axes, view.closest_approach, "-.D", "closest approach", color=view.colour, linewidth=0.9, markersize=3.5)
        if scene.dated:
            clock = f"{to_datetime(approach.time_s):%H:%M}"
            _annotate(axes, clock, view.closest_approach[1:], view.colour, fontsize=8, xytext=(5, -11))


def _draw_bearing_lines(axes: Axes, scene: Scene, view: ContactView, count: int) -> Points:
    """Draw about `count` bearing lines, and return their far ends."""
    lines = build_bearing_lines(view.answer.solution, scene.frame, count)
    for sensor in np.unique(lines.sensor):
        colour = get_sensor_colour(sensor) if len(scene.contacts) == 1 else view.colour
        points = join_lines(lines.points[lines.sensor == sensor])
        _plot(axes, points, "-", "some bearings", color=colour, linewidth=0.6, alpha=0.5, zorder=1)
    return lines.points[:, -1]


def _set_axes(axes: Axes, scene: Scene, points: Points, regions: Points) -> None:
    """Set square limits around `points`, with ticks in real coordinates and a scale bar."""
    scales = np.array(scene.frame.metres_per_unit)
    points = points[np.isfinite(points)]
    points_m, regions_m = (np.column_stack([array.imag, array.real]) * scales for array in (points, regions))
    low_m, high_m = points_m.min(axis=0), points_m.max(axis=0)
    margin_m = MAX_REGION_MARGIN * (high_m - low_m).max()
    visible_m = np.concatenate([points_m, regions_m.clip(low_m - margin_m, high_m + margin_m)])
    centre_m, width_m = (
        (visible_m.min(axis=0) + visible_m.max(axis=0)) / 2,
        1.2 * np.ptp(visible_m, axis=0).max() or 1.0,
    )
    x_limits, y_limits = ((centre_m + np.array([[-0.5], [0.5]]) * width_m) / scales).T
    axes.set(xlim=x_limits, ylim=y_limits, aspect=scales[1] / scales[0])
    axes.grid(alpha=0.3)
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    if scene.frame.origin:
        axes.set(xlabel="longitude", ylabel="latitude")
        axes.xaxis.set_major_formatter(lambda angle_deg, _: _format_coordinate(wrap_angle(angle_deg, 360), "EW"))
        axes.yaxis.set_major_formatter(lambda angle_deg, _: _format_coordinate(angle_deg, "NS"))
    else:
        axes.set(xlabel="x, east (m)", ylabel="y, north (m)")
        axes.ticklabel_format(style="plain", useOffset=False)
    length = choose_length_format(width_m / 8, scene.contacts[0].answer.solution.units)
    power = 10.0 ** math.floor(math.log10(max_size := width_m / 4 / length.metres_per_unit))
    size = max(step * power for step in (1, 2, 5) if step * power <= max_size)
    bar = size * length.metres_per_unit / scales[0]
    axes.add_artist(AnchoredSizeBar(axes.transData, bar, f"{size:,g} {length.unit}", "lower right", frameon=False))


def _format_coordinate(angle_deg: float, hemispheres: str) -> str:
    return f"{abs(round(angle_deg, 7)):.10g}°{hemispheres[int(angle_deg < 0)]}"


def _plot(axes: Axes, points: Points, style: str, label: str | None, **properties: Any) -> None:
    if np.isfinite(points).any():
        axes.plot(points.imag, points.real, style, label=label, **properties)


def _annotate(axes: Axes, text: str, points: Points, colour: str, **properties: Any) -> None:
    """Write `text` beside each finite one of `points`."""
    box = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.5}
    style: dict[str, Any] = {"xytext": (7, 7), "bbox": box, "zorder": 6} | properties
    for point in points[np.isfinite(points)]:
        axes.annotate(
            text, (point.imag, point.real), textcoords="offset points", color=colour, in_layout=False, **style
        )
