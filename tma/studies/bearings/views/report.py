"""This study's report sections, built from the record alone."""

from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath

from tma.engine.canonical import Json
from tma.engine.variant_names import get_base_name
from tma.evidence.records import Record
from tma.evidence.result_formats import MetricRow
from tma.plan.lint import iter_plans_with_id
from tma.plan.workspace import Workspace
from tma.report.probe_sections import build_binned_sections
from tma.report.sections import Section, create_lazy_plot
from tma.report.tables import (
    ReportTable,
    add_excluded_column,
    drop_duplicate_columns,
    find_headline_columns,
    format_excluded_counts,
    format_metric_label,
    format_number,
    format_row_name,
    get_column_key,
)
from tma.stats.statistic_names import MEAN_STATISTICS
from tma.studies.bearings.planning.debug_commands import format_debug_command
from tma.studies.bearings.planning.debug_targets import list_debug_splits
from tma.studies.bearings.planning.estimators import BOUND_NAME, get_estimator_arguments
from tma.studies.bearings.scoring.names import AXIS_METRICS
from tma.studies.bearings.views.benchmark import build_benchmark_sections
from tma.studies.bearings.views.results import SplitResults, list_scored_splits

MAX_PLOTTED_SPLITS, MAX_PLOTTED_ESTIMATORS, MAX_DEBUG_COMMANDS = 3, 4, 24
SECONDARY_METRICS = (
    "position_m",
    "velocity_mps",
    "range_bias_pct",
    "nees",
    "diverged_pct",
    "bearing_rate_deg_min",
    "bearing_ahead_deg",
)
MEMORY_PANELS = {
    "turn-recall": "Balanced accuracy of “it has turned”, from the hidden state",
    "turn-response": "Share of the change in velocity that the estimates follow",
}


def build_sections(record: Record) -> Iterator[Section]:
    gated = [verdict["split"] for verdict in record.verdicts if "roles" in verdict]
    splits = {split: _SplitReport(record, split) for split in dict.fromkeys((*gated, *list_scored_splits(record)))}
    for split in splits.values():
        yield from (*split.build_caveat_sections(), *build_benchmark_sections(split))
    yield from _build_memory_sections(record)
    for split in list(splits.values())[:MAX_PLOTTED_SPLITS]:
        yield from split.build_curve_sections()
    for build in (
        _SplitReport.build_secondary_sections,
        _SplitReport.build_calibration_sections,
        _SplitReport.build_slice_sections,
    ):
        for index, split in enumerate(splits.values()):
            yield from (section._replace(collapsed=index > 0) for section in build(split))
    for split in list(splits.values())[:1]:
        yield from split.build_engagement_sections()
    for split in [split for split in splits.values() if split.name in list_debug_splits(split.cells[0])][:1]:
        yield from split.build_debug_sections()
    yield from _build_prior_sections(record)


class _SplitReport(SplitResults):
    def build_caveat_sections(self) -> Iterator[Section]:
        has_averages = any(column[3] in MEAN_STATISTICS for column in find_headline_columns(self.rows))
        notes = self.prior_note, self.bound_note, self.exclusion_note * has_averages
        yield Section("", " ".join(filter(None, notes)), caveat_split=self.name)

    def build_curve_sections(self) -> Iterator[Section]:
        counts = ", ".join(f"{name} {count}" for name, count in format_excluded_counts(self.rows).items())
        note = f"{self.name}, {self.main_slice}. {self.exclusion_note}" + f" Those are: {counts}." * bool(counts)
        if curve_rows := self.select_curve_rows(self.main_rows):
            draw = create_lazy_plot(
                "tma.studies.bearings.views.plots:plot_error_curves",
                curve_rows,
                self.scoring["curve_from"],
                self.state_sizes,
            )
            yield Section("Error against time", note, draw=draw, name=f"curves/{self.name}")

    def build_secondary_sections(self) -> Iterator[Section]:
        rows = [row for row in self.rows if self.is_main_row(row) and row["point"] == self.point]
        headline = find_headline_columns(self.rows)  # Already in the result table.
        requested = [name for name in self.metrics if name in ("nis", *AXIS_METRICS, *self.scoring.get("measures", ()))]
        cells = (
            (row, format_metric_label(row["metric"], row["statistic"]))
            for row in rows
            if row["metric"] in (*SECONDARY_METRICS, *requested) and get_column_key(row) not in headline
        )
        consistent_nees = " and ".join(f"{size}{self.format_dimensions(size)}" for size in self.state_sizes)
        note = (
            f"An honest NEES is {consistent_nees}. "
            "The bearing errors show whether position and velocity agree with each other."
        )
        for table in _build_pivot_tables(f"{self.name}, {self.main_slice}, at {self.point}", cells):
            yield Section("Other measures", f"{note} {self.exclusion_note}", add_excluded_column(table, self.rows))

    def build_calibration_sections(self) -> Iterator[Section]:
        """Yield the coverage of the reported range intervals.

        The `tracking` point is used if it was scored, because its rows lie both before and after manoeuvres.
        """
        point = "tracking" if any(row["point"] == "tracking" for row in self.rows) else self.point
        rows = (row for row in self.rows if row["point"] == point and row["metric"].startswith("cover"))
        selected = (
            row
            for row in rows
            if self.is_main_row(row | {"slice": row["slice"].partition("&")[0]}) or self.main_slice == "all"
        )
        cells = ((row, f"{row['metric'][5:7]}% interval\n" + row["slice"].replace("&", "\n")) for row in selected)
        note = "How often the stated range interval holds the truth, in %. A failed estimate does not hold it."
        for table, duplicates_note in map(
            drop_duplicate_columns, _build_pivot_tables(f"{self.name}, at {point}", cells)
        ):
            yield Section("Calibration", f"{note} {duplicates_note}".strip(), table)

    def build_slice_sections(self) -> Iterator[Section]:
        key = (self.point, "range_pct", "median")
        rows = (
            row
            for row in self.rows
            if (row["point"], row["metric"], row["statistic"]) == key and "&" not in row["slice"]
        )
        cells = ((row, "\n".join((*row["slice"].split("="), f"n {row['n']:,.0f}"))) for row in rows)
        for table, duplicates_note in map(
            drop_duplicate_columns, _build_pivot_tables(f"{self.name}: median range error %, at {self.point}", cells)
        ):
            if len(table.header) > 2:
                yield Section("Slices", duplicates_note, table)

    def _read_engagements(self, max_count: int) -> dict[str, list[Json]]:
        """Return the recorded engagements by estimator, under its first seed. The gates' candidates come first."""
        candidates = [verdict["roles"].get("candidate") for verdict in self.record.verdicts if "roles" in verdict]
        files: dict[tuple[str, ...], str] = {}
        for stage in self.score_stages:
            key = (get_base_name(stage["labels"]["estimator"]), *stage["cell"].values())
            files.setdefault(key, stage["recorded"]["engagements.json"])
        keys = sorted(files, key=lambda key: key[0] not in candidates)[:max_count]
        return {PurePosixPath(files[key]).stem: self.record.read(files[key])["engagements"] for key in keys}

    def build_debug_sections(self) -> Iterator[Section]:
        workspace, plan_id = Workspace(self.record.workspace), self.record.manifest["id"]
        plan_file = next(
            iter_plans_with_id(workspace.list_plan_files(), plan_id), workspace.root / "plans" / f"{plan_id}.yaml"
        )
        commands = [
            format_debug_command(
                plan_file.relative_to(workspace.root), name, self.name, int(engagements[-1]["scenario"])
            )
            for name, engagements in self._read_engagements(MAX_DEBUG_COMMANDS).items()
        ]
        note = f"To step through each estimator's worst run on {self.name}, run these in the workspace:"
        yield Section("Engagements", note, commands=commands)

    def build_engagement_sections(self) -> Iterator[Section]:
        by_estimator = self._read_engagements(MAX_PLOTTED_ESTIMATORS)
        note = f"{self.name}: the median and the worst last range error, failures aside. Dots mark the ends."
        yield Section(
            "Engagements",
            note,
            draw=create_lazy_plot("tma.studies.bearings.views.plots:plot_engagements", by_estimator),
            name="engagements",
        )


def _build_memory_sections(record: Record) -> Iterator[Section]:
    panels = {title: [row for row in record.metrics if row["slice"] == name] for name, title in MEMORY_PANELS.items()}
    note = "Each turning scenario against its straight twin, on identical noise. `one-row` probes a row's own features."
    return build_binned_sections("Noticing a turn", note, "memory", panels, "seconds since the turn began")


def _build_pivot_tables(title: str, cells: Iterable[tuple[MetricRow, str]]) -> Iterator[ReportTable]:
    table: dict[str, dict[str, str]] = {}
    for row, column in cells:
        table.setdefault(format_row_name(row), {})[column] = format_number(row["value"])
    if set(table) - {BOUND_NAME}:
        columns = list(dict.fromkeys(column for row in table.values() for column in row))
        body = [[name, *(row.get(column, "-") for column in columns)] for name, row in table.items()]
        yield ReportTable(title, ["estimator", *columns], body)


def _build_prior_sections(record: Record) -> Iterator[Section]:
    settings, rows = record.plan["cells"][0]["settings"], []
    for name, model in settings["models"].items():
        source = "its parent's training" if model["frozen"] else f"the split {model['train_split']}"
        rows.append([name, f"network ({model['model_kind']})", f"It learns its prior from {source}."])
    for name, estimator in settings["estimators"].items():
        tuned = settings["tuning"].get(name, {}).get("grid", {})
        seeds = {"seed": settings["seeds"][name]} if name in settings.get("seeds", {}) else {}
        arguments = get_estimator_arguments(estimator) | seeds | dict.fromkeys(tuned, "tuned")
        values = (f"{key} {value}" for key, value in arguments.items())
        rows.append([name, estimator["kind"], ", ".join(values)])
    note = "For the first cell of the sweep." * (len(record.plan["cells"]) > 1)
    yield Section("Settings and priors", note, ReportTable("", ["estimator", "kind", "settings"], rows))
