"""Chart one measure of a record against time or a swept setting, with descriptive labels and units."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tma.errors import build_refusal
from tma.evidence.records import Record
from tma.evidence.result_formats import MetricRow
from tma.report.cells import find_axis, format_cell_value, get_stage_cells, is_selected, list_axis_labels, select_cells
from tma.report.chart import Chart, ChartSeries
from tma.report.choices import require_choice
from tma.report.tables import EXCLUDED_RUNS_METRIC, format_excluded_counts, format_row_name
from tma.stats.statistic_names import DECIBELS
from tma.studies.bearings.planning.estimators import BOUND_NAME
from tma.studies.bearings.scoring.names import EFFICIENCY, Measure, is_pooled_point
from tma.studies.bearings.views.axis_labels import format_measure_label, format_point_note, format_setting_label
from tma.studies.bearings.views.results import SplitResults, compute_nees_band, is_average, list_scored_splits

MAX_SERIES = 24
MINUTES_THRESHOLD_S = 600


class _ChartPoint(NamedTuple):
    series: str  # The estimator, and its cell labels on the sweep axes other than the x axis.
    x: float
    row: MetricRow


def build_chart(
    record: Record,
    name: str,
    against: str,
    split: str | None,
    point: str | None,
    estimators: Sequence[str],
    cells: Sequence[str] = (),
) -> Chart:
    splits = list_scored_splits(record)
    results = SplitResults(record, require_choice(split or next(iter(splits), ""), "a split that was scored", splits))
    measure, stage_cells = results.parse_measure(name), get_stage_cells(record)
    selected, is_per_run = select_cells(cells, list_axis_labels(record)), results.metrics[measure.metric].per == "run"
    rows = [
        row
        for row in results.main_rows
        if (row["metric"], row["statistic"]) == measure and is_selected(stage_cells[row["cell"]], selected)
    ]
    notes = [f"Slice: {results.main_slice}."] * (results.main_slice != "all") + results.list_caveats(measure)
    if against == "time":
        points, x_label, x_names = _build_time_points(results, rows)
    else:
        point = point or results.get_default_point(measure)
        require_choice(point, "a point", dict.fromkeys(row["point"] for row in rows or results.rows))
        rows = [row for row in rows if row["point"] == point]
        points, x_label, x_names = _build_sweep_points(record, rows, against, selected)
        notes = [format_point_note(point)] * (not is_per_run) + notes
    if not points:
        fix = results.bound_note if name == EFFICIENCY else "Add it to the plan's `scoring.curves`, and apply it again."
        fix = "Draw it --against a swept setting." if is_per_run and against == "time" else fix
        raise build_refusal("not-recorded", f"expected {name} against {against} in the record, found none", fix)
    labels = _select_series_labels(points, estimators, selected)
    series = _build_series(points, labels, results, measure)
    if any(point.row["seed_count"] > 1 for point in points if point.series in labels):
        notes.insert(0, "An estimator with seeds is drawn by its mean over them.")
    if any(sum(map(math.isfinite, line.lower)) > 1 for line in series if not line.is_reference):
        notes.insert(0, "Shaded: 95% intervals.")
    if any(math.isinf(value) for line in series for value in line.values):
        notes.append("A gap is an infinite value.")
    return Chart(
        series,
        x_label,
        format_measure_label(measure),
        " ".join(notes),
        x_names,
        is_decibels=measure.statistic == DECIBELS,
    )


def _build_time_points(results: SplitResults, rows: list[MetricRow]) -> tuple[list[_ChartPoint], str, list[str]]:
    curve_rows = results.select_curve_rows(rows)
    unit, unit_s = ("min", 60) if any(row["time_s"] > MINUTES_THRESHOLD_S for row in curve_rows) else ("s", 1)
    label = "Time" if results.scoring["curve_from"] == "start" else "Time after ownship's turn"
    return (
        [_ChartPoint(format_row_name(row), row["time_s"] / unit_s, row) for row in curve_rows],
        f"{label} ({unit})",
        [],
    )


def _build_sweep_points(
    record: Record, rows: list[MetricRow], against: str, selected: dict[str, dict[str, str]]
) -> tuple[list[_ChartPoint], str, list[str]]:
    """Return the points, x label and tick labels for the swept setting `against`.

    A result that does not depend on the setting is repeated at each of its values.
    """
    axis_labels = list_axis_labels(record)
    axis = require_choice(find_axis(against, axis_labels), "time or a swept setting", ["time", *axis_labels])
    labels = selected.get(axis) or dict.fromkeys(axis_labels[axis], "")
    names = [name or format_cell_value(label) for label, name in labels.items()]
    numbers = [_parse_number(name) for name in names]
    is_numeric = all(map(math.isfinite, numbers))
    x_by_label = dict(zip(labels, numbers if is_numeric else range(len(labels)), strict=True))
    cells_by_name, points = get_stage_cells(record), []
    for row in rows:
        cell = cells_by_name[row["cell"]]
        other_labels = "+".join(label for other, label in cell.items() if other != axis)
        points += [
            _ChartPoint(format_row_name(row | {"cell": other_labels}), x_by_label[axis_label], row)
            for axis_label in ([cell[axis]] if axis in cell else labels)
        ]
    return points, format_setting_label(axis), [] if is_numeric else names


def _parse_number(text: str) -> float:
    try:
        return math.nan if "_" in text else float(text)
    except ValueError:
        return math.nan


def _select_series_labels(
    points: list[_ChartPoint], requested: Sequence[str], selected: dict[str, dict[str, str]]
) -> dict[str, str]:
    """Return the label of each series to draw, in order. The bound is always included if it is available.

    The only selected cell of an axis is left out of the labels, unless it was given a name.
    """
    cell_names = {label: name or label * (len(axis) > 1) for axis in selected.values() for label, name in axis.items()}
    available = sorted(
        dict.fromkeys(point.series for point in points),
        key=lambda series: [not _contains_label(series, label) for label in cell_names],
    )
    estimators, labels = dict.fromkeys(point.series.partition("@")[0] for point in points), {}
    for name, _, label in (
        choice.partition(":") for choice in (*(requested or estimators), *[BOUND_NAME] * (BOUND_NAME in estimators))
    ):
        require_choice(name, "an estimator that has this measure", [*estimators, *available])
        for series in (
            series for series in available if name in (series, series.partition("@")[0]) and series not in labels
        ):
            suffix = _format_cell_suffix(series.removeprefix(name), cell_names)
            labels[series] = (label or ("Cramér-Rao bound" if name == BOUND_NAME else name)) + suffix
    if len(labels) > MAX_SERIES:
        message = f"expected at most {MAX_SERIES} lines in one figure, found {len(labels)}"
        raise build_refusal("too-large", message, "Choose some with --estimator.")
    return labels


def _contains_label(series: str, label: str) -> bool:
    return f"+{label}+" in f"+{series.partition('@')[2]}+"


def _format_cell_suffix(cell: str, cell_names: dict[str, str]) -> str:
    """Return ", name" for each label in `cell`, which is empty or begins with "@"."""
    pattern = "|".join([*(rf"{re.escape(label)}(?=\+|$)" for label in cell_names), r"[^@+]+"])
    return "".join(f", {name}" for label in re.findall(pattern, cell) if (name := cell_names.get(label, label)))


def _build_series(
    points: list[_ChartPoint], labels: dict[str, str], results: SplitResults, measure: Measure
) -> list[ChartSeries]:
    all_series = []
    lost_rows = [row for row in results.rows if row["metric"] == EXCLUDED_RUNS_METRIC and is_average(measure)]
    counts = format_excluded_counts(lost_rows)
    for series, label in labels.items():
        series_points = sorted((point for point in points if point.series == series), key=lambda point: point.x)
        if lost_counts := [
            counts[name]
            for name in dict.fromkeys(format_row_name(point.row) for point in series_points)
            if name in counts
        ]:
            label += (
                f" ({', '.join(count.partition(' ')[0] for count in lost_counts)} "
                f"of {lost_counts[0].rpartition(' ')[2]} lost)"
            )
        rows = [point.row for point in series_points]
        lower = [row["band_lower"] if math.isnan(row["lower"]) else row["lower"] for row in rows]
        upper = [row["band_upper"] if math.isnan(row["upper"]) else row["upper"] for row in rows]
        values = [point.row["value"] for point in series_points]
        is_bound = series_points[0].row["estimator"] == BOUND_NAME
        all_series.append(ChartSeries(label, [point.x for point in series_points], values, lower, upper, is_bound))
    if measure in (("nees", "mean"), ("nis", "mean")):
        all_series += _build_consistency_bands(points, results, measure)
    return all_series


def _build_consistency_bands(
    points: list[_ChartPoint], results: SplitResults, measure: Measure
) -> Iterator[ChartSeries]:
    """Yield the consistent mean and its band: one series if x determines the degrees of freedom, else one for each."""
    if any(is_pooled_point(point.row["point"]) for point in points):  # The band assumes independent values.
        return
    run_count = max(point.row["n"] for point in points)
    pairs = sorted({(point.x, 1 if measure.metric == "nis" else results.get_state_size(point.row)) for point in points})
    is_size_function_of_x = len(dict(pairs)) == len(pairs)
    sizes_by_label: dict[str, dict[float, int]] = {}
    for x, size in pairs:
        suffix = "" if is_size_function_of_x else results.format_dimensions(size)
        sizes_by_label.setdefault(f"Consistent{suffix}, {run_count:,.0f} runs", {})[x] = size
    for label, size_by_x in sizes_by_label.items():
        lower, upper = map(list, zip(*(compute_nees_band(run_count, size) for size in size_by_x.values()), strict=True))
        yield ChartSeries(label, list(size_by_x), list(map(float, size_by_x.values())), lower, upper, True)
