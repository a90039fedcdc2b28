"""The standard tracking benchmark table: final RMS error and its bound, RTAMS, lost tracks, NEES and run time."""

import math
from collections.abc import Iterator

from tma.evidence.result_formats import MetricRow
from tma.report.sections import Section
from tma.report.tables import ReportTable, add_excluded_column, format_number, format_row_name
from tma.studies.bearings.planning.estimators import is_causal
from tma.studies.bearings.scoring.names import EFFICIENCY
from tma.studies.bearings.views.results import SplitResults, compute_nees_band

COLUMNS = {
    ("position_m", "rms"): "final RMS\nposition m",
    ("position_m", "median"): "final median\nposition m",
    (EFFICIENCY, "rate"): "efficiency\n%",
    ("rtams_m", "rms"): "RTAMS\nm",
    ("lost_pct", "rate"): "lost\n%",
    ("nees", "mean"): "final mean\nNEES",
    ("nees", "median"): "final median\nNEES",
}


def build_benchmark_sections(results: SplitResults) -> Iterator[Section]:
    """Yield the table as a report section, or nothing if the record has no run metrics."""
    final_rows: dict[str, dict[tuple[str, str], MetricRow]] = {}
    for row in (row for row in results.main_rows if row["point"] == "final"):
        final_rows.setdefault(format_row_name(row), {})[row["metric"], row["statistic"]] = row
    if not any(("lost_pct", "rate") in by_measure for by_measure in final_rows.values()):
        return
    columns = [measure for measure in COLUMNS if any(measure in by_measure for by_measure in final_rows.values())]
    rows = [
        [
            name,
            *(_format_cell(by_measure.get(measure), results) for measure in columns),
            format_number(results.cpu_time_ms.get(name, math.nan)),
        ]
        for name, by_measure in final_rows.items()
    ]
    table = ReportTable(
        f"{results.name}, {results.main_slice}: whole runs",
        ["estimator", *map(COLUMNS.__getitem__, columns), "CPU ms\na run"],
        rows,
    )
    notes = [results.prior_note, results.bound_note, results.exclusion_note, results.lost_track_note]
    notes += ["Efficiency is the bound over the final RMS error."] * ((EFFICIENCY, "rate") in columns)
    if not all(is_causal(results.cells[0], name.partition("@")[0]) for name in final_rows):
        notes.append("An estimator that uses later bearings may beat the bound's RTAMS.")
    if run_count := max(
        (by_measure["nees", "mean"]["n"] for by_measure in final_rows.values() if ("nees", "mean") in by_measure),
        default=0,
    ):
        bands = " and ".join(
            " to ".join(map(format_number, compute_nees_band(run_count, size))) + results.format_dimensions(size)
            for size in results.state_sizes
        )
        notes.append(
            f"Over {run_count:,.0f} runs, a consistent mean NEES is {bands} (chi-square, 95%). "
            "One marked + is above its band, and so too sure of itself. One marked − is below it."
        )
    yield Section("Against the bound", " ".join(filter(None, notes)), add_excluded_column(table, results.main_rows))


def _format_cell(row: MetricRow | None, results: SplitResults) -> str:
    if row is None:
        return "-"
    if (row["metric"], row["statistic"]) != ("nees", "mean"):
        return format_number(row["value"])
    lower, upper = compute_nees_band(row["n"], results.get_state_size(row))
    return format_number(row["value"]) + (" +" if row["value"] > upper else " −" if row["value"] < lower else "")
