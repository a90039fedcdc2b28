"""The entries and the dimensions of a table for a paper, from the metrics of one or more records."""

import math
import re
import statistics
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from tma.errors import build_refusal
from tma.evidence.records import Record
from tma.evidence.result_formats import MetricRow
from tma.report.cells import format_cell_value, get_stage_cells, is_selected, list_axis_labels, select_cells
from tma.report.choices import require_choice, select_labels
from tma.report.pivot import Dimension, Entry, TableValue
from tma.report.tables import EXCLUDED_RUNS_METRIC, find_headline_columns, format_number
from tma.studies.bearings.planning.estimators import BOUND_NAME
from tma.studies.bearings.scoring.names import Measure, Metric
from tma.studies.bearings.views.axis_labels import (
    format_measure_label,
    format_point,
    format_point_note,
    format_setting_label,
)
from tma.studies.bearings.views.results import SplitResults, is_average, list_scored_splits

PLAN, SPLIT, ESTIMATOR, MEASURE = "plan", "split", "estimator", "measure"
_SEED_AXIS_PATTERN = r"(models\..+|model_defaults)\.train_seed|estimators\.[^.]+\.seed"
_DATA_DIMENSIONS = (PLAN, SPLIT, MEASURE, "dataset", "scoring")  # Entries compete if these are equal.
_IDEAL_VALUES = {"cover50_pct": 50, "cover90_pct": 90, "range_bias_pct": 0, "course_bias_deg": 0, "speed_bias_kt": 0}


class TableSelection(NamedTuple):
    """Each item of a sequence is `NAME` or `NAME:LABEL`, and an empty one selects the default."""

    measures: Sequence[str]
    estimators: Sequence[str]
    cells: Sequence[str]
    splits: Sequence[str]
    slice: str | None


class TableContent(NamedTuple):
    entries: list[Entry]
    dimensions: dict[str, Dimension]
    notes: list[str]


class _Column(NamedTuple):
    measure: Measure
    point: str


class _Result(NamedTuple):
    entry: Entry
    ideal: float  # The best possible value. NaN if the entry does not compete.
    seed_count: float


def collect_table_content(
    records: Sequence[Record], selection: TableSelection, shown_axes: Collection[str], digits: int | None
) -> TableContent:
    """A sweep over training seeds is averaged, unless it is in `shown_axes`. With `digits`, the best are marked."""
    by_plan, axis_labels = _label_records(records), list_axis_labels(*records)
    selected = select_cells(selection.cells, axis_labels | {PLAN: list(by_plan)})
    plans = selected.pop(PLAN, None) or dict.fromkeys(by_plan, "")
    scored = {plan: list_scored_splits(by_plan[plan]) for plan in plans}
    split_names = list(dict.fromkeys(split for names in scored.values() for split in names))
    splits = select_labels(selection.splits or split_names[-1:] or [""], "a split that was scored", split_names)
    sources = [
        (plan, SplitResults(by_plan[plan], split)) for plan in plans for split in splits if split in scored[plan]
    ]
    measures = _select_measures(selection.measures, [results for _, results in sources])
    results = [
        result
        for plan, split_results in sources
        for result in _iter_results(plan, split_results, measures, selection.slice)
        if is_selected(result.entry.key, selected)
    ]
    for name in measures.keys() - {result.entry.key[MEASURE] for result in results}:
        fix = "Add it to the plan's `scoring.headline` or `scoring.curves`, and apply it again."
        raise build_refusal("not-recorded", f"expected {name} in the record, found none", fix)
    available = dict.fromkeys(result.entry.key[ESTIMATOR] for result in results)
    estimators = select_labels(
        selection.estimators or list(available), "an estimator that has these measures", available
    )
    results = [result for result in results if result.entry.key[ESTIMATOR] in estimators]
    seed_axes = [axis for axis in axis_labels if re.fullmatch(_SEED_AXIS_PATTERN, axis) and axis not in shown_axes]
    results = _average_seed_axes(results, seed_axes)
    dimensions = {
        PLAN: Dimension("Plan", {plan: label or plan.partition("=")[2] for plan, label in plans.items()}),
        SPLIT: Dimension("Split", {split: label or split for split, label in splits.items()}),
        ESTIMATOR: Dimension(
            "Estimator", {name: label or _format_estimator(name) for name, label in estimators.items()}
        ),
        **{
            axis: _build_axis_dimension(axis, selected.get(axis) or dict.fromkeys(labels, ""))
            for axis, labels in axis_labels.items()
            if axis not in seed_axes and any(axis in result.entry.key for result in results)
        },
        MEASURE: Dimension("Measure", {name: label for name, (_, label) in measures.items()}),
    }
    # Rows that compete come together.
    dimensions = dict(
        sorted(dimensions.items(), key=lambda item: item[0] == MEASURE or not _is_data_dimension(item[0]))
    )
    entries = _mark_best(results, digits) if digits else [result.entry for result in results]
    notes = _build_notes([each for _, each in sources], [column for column, _ in measures.values()], selection.slice)
    if counts := sorted({int(result.seed_count) for result in results if result.seed_count > 1}):
        notes.append(f"± is the standard deviation over {' or '.join(map(str, counts))} seeds, beside their mean.")
    return TableContent(entries, dimensions, notes)


def _label_records(records: Sequence[Record]) -> dict[str, Record]:
    """Return the records by labels such as `plan=ID`, or `plan=ID/001-3fa94c1e` if two have the same plan."""
    by_id = {f"{PLAN}={record.manifest['id']}": record for record in records}
    by_name = {f"{PLAN}={record.name.removeprefix('experiments/')}": record for record in records}
    return by_id if len(by_id) == len(records) else by_name


def _is_data_dimension(dimension: str) -> bool:
    return dimension.partition(".")[0] in _DATA_DIMENSIONS


def _format_estimator(name: str) -> str:
    return "Cramér-Rao bound" if name == BOUND_NAME else name


def _build_axis_dimension(axis: str, names: dict[str, str]) -> Dimension:
    labels = {label: name or format_cell_value(label) for label, name in names.items()}
    return Dimension(format_setting_label(axis), labels, needs_heading=not all(names.values()))


def _select_measures(requested: Sequence[str], sources: list[SplitResults]) -> dict[str, tuple[_Column, str]]:
    """Return the column and the label of each `MEASURE@POINT:LABEL` in `requested`, by a unique name."""
    first = sources[0]
    headline = (f"{metric}.{statistic}@{point}" for _, point, metric, statistic in find_headline_columns(first.rows))
    labels: dict[_Column, str] = {}
    for text, _, label in (item.partition(":") for item in requested or headline):
        name, _, point = text.partition("@")
        source = next((each for each in sources if name.partition(".")[0] in each.metrics), first)
        measure = source.parse_measure(name)
        points = dict.fromkeys(row["point"] for each in sources for row in each.rows)
        labels[_Column(measure, require_choice(point or source.get_default_point(measure), "a point", points))] = label
    has_several_points = len({column.point for column in labels}) > 1
    for column in (column for column, label in labels.items() if not label):
        suffix = f" {format_point(column.point)}" * (has_several_points and column.point != "final")
        labels[column] = format_measure_label(column.measure, is_short=True) + suffix
    return {f"{column.measure}@{column.point}": (column, label) for column, label in labels.items()}


def _iter_results(plan: str, results: SplitResults, measures: Collection[str], slice_: str | None) -> Iterator[_Result]:
    stage_cells = get_stage_cells(results.record)
    lost_counts = {
        (row["estimator"], row["cell"], row["slice"]): row["value"]
        for row in results.rows
        if row["metric"] == EXCLUDED_RUNS_METRIC
    }
    if slice_:
        require_choice(slice_, "a slice that was scored", dict.fromkeys(row["slice"] for row in results.rows))
    for row in [row for row in results.rows if row["slice"] == slice_] if slice_ else results.main_rows:
        measure = Measure(row["metric"], row["statistic"])
        if (name := f"{measure}@{row['point']}") in measures:
            key = {PLAN: plan, SPLIT: results.name, ESTIMATOR: row["estimator"], MEASURE: name} | stage_cells[
                row["cell"]
            ]
            band = (row["band_lower"], row["band_upper"]) if math.isnan(row["lower"]) else (row["lower"], row["upper"])
            lost_count = lost_counts.get((row["estimator"], row["cell"], row["slice"]), math.nan)
            value = TableValue(row["value"], *band, row["seed_sd"], lost_count if is_average(measure) else math.nan)
            yield _Result(Entry(key, value), _get_ideal_value(row, results), row["seed_count"])


def _get_ideal_value(row: MetricRow, results: SplitResults) -> float:
    """Return the best value of the row's measure, or NaN if it has none or the row is the bound."""
    metric, better = row["metric"], results.metrics[row["metric"]].better
    if row["estimator"] == BOUND_NAME:
        return math.nan
    if better != "neither":
        return -math.inf if better == "lower" else math.inf
    if row["statistic"] not in ("mean", "rate"):
        return math.nan
    return {"nees": results.get_state_size(row), "nis": 1, **_IDEAL_VALUES}.get(metric, math.nan)


def _average_seed_axes(results: list[_Result], seed_axes: Collection[str]) -> list[_Result]:
    groups: dict[tuple[tuple[str, str], ...], list[_Result]] = {}
    for result in results:
        groups.setdefault(tuple(item for item in result.entry.key.items() if item[0] not in seed_axes), []).append(
            result
        )
    averaged = []
    for key, group in groups.items():
        value, values = group[0].entry.value, [result.entry.value.value for result in group]
        if len(group) > 1:
            seed_sd = statistics.stdev(values) if all(map(math.isfinite, values)) else math.nan
            lost_count = sum(result.entry.value.lost_count for result in group) / len(group)
            value = TableValue(sum(values) / len(values), seed_sd=seed_sd, lost_count=lost_count)
        averaged.append(
            _Result(Entry(dict(key), value), group[0].ideal, len(group) if group[1:] else group[0].seed_count)
        )
    return averaged


def _mark_best(results: list[_Result], digits: int) -> list[Entry]:
    """Mark the values nearest to the ideal, as they are printed, among those for the same data and measure."""
    groups, losses = [], list[float]()
    competing: dict[tuple[tuple[str, str], ...], list[float]] = {}
    for (key, cell), ideal, _ in results:
        groups.append(tuple(item for item in key.items() if _is_data_dimension(item[0])))
        value = float(format_number(cell.value, digits).replace(",", "")) if math.isfinite(cell.value) else math.nan
        losses.append(_compute_loss(key[MEASURE], value, ideal))
        competing.setdefault(groups[-1], []).extend([losses[-1]] * (not math.isnan(ideal)))
    best = {
        group: min(filter(math.isfinite, each), default=math.nan) for group, each in competing.items() if len(each) > 1
    }
    return [
        Entry(key, cell._replace(is_best=loss == best.get(group)))
        for ((key, cell), _, _), group, loss in zip(results, groups, losses, strict=True)
    ]


def _compute_loss(measure: str, value: float, ideal: float) -> float:
    """NEES and NIS are ratios of variances, so twice the ideal is as far from it as half."""
    if math.isinf(ideal):
        return -value if ideal > 0 else value
    if measure.startswith(("nees.", "nis.")):
        return abs(math.log(value / ideal)) if value > 0 else math.nan
    return abs(value - ideal)


def _build_notes(sources: list[SplitResults], columns: list[_Column], slice_: str | None) -> list[str]:
    first = sources[0]
    points = {column.point for column in columns if first.metrics.get(column.measure.metric, Metric("")).per == "row"}
    notes = [format_point_note(next(iter(points)))] if len(points) == 1 else []
    notes += ["At the last bearing, unless a time is named."] * (len(points) > 1 and "final" in points)
    slices = dict.fromkeys(
        [slice_] if slice_ else (each for source in sources for each in source.main_slice_by_cell.values())
    )
    notes += [f"Slice: {', '.join(slices)}."] * (list(slices) != ["all"])
    notes += [note for source in sources for column in columns for note in source.list_caveats(column.measure)]
    if len(splits := {source.name for source in sources}) == 1 and len(list_scored_splits(first.record)) > 1:
        notes.insert(0, f"On the {splits.pop()} split.")
    return list(dict.fromkeys(notes))
