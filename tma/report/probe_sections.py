"""Figures and tables of binned probe results, for any study."""

from collections.abc import Iterator, Mapping

from tma.evidence.result_formats import MetricRow
from tma.report.sections import Section, create_lazy_plot
from tma.report.tables import ReportTable, format_row_name, format_with_interval


def build_binned_sections(
    heading: str, note: str, name: str, panels: Mapping[str, list[MetricRow]], x_label: str
) -> Iterator[Section]:
    """Yield one figure with a panel for each entry of `panels`, then tables of the nulls. Each `point` is a bin."""
    if panels := {title: rows for title, rows in panels.items() if rows}:
        yield Section(heading, note, draw=create_lazy_plot("tma.report.plots:plot_binned", panels, x_label), name=name)
    for title, rows in panels.items():
        if nulls := [row for row in rows if row["statistic"] == "null"]:
            yield Section(heading, table=_tabulate_by_point(f"Nulls: {title}", nulls), collapsed=True)


def _tabulate_by_point(title: str, rows: list[MetricRow]) -> ReportTable:
    cells = {(format_row_name(row), row["point"]): format_with_interval(row) for row in rows}
    names, points = (list(dict.fromkeys(key)) for key in zip(*cells, strict=True))
    body = [[name, *(cells.get((name, point), "-") for point in points)] for name in names]
    return ReportTable(title, ["estimator", *points], body)
