"""Read metrics and verdicts from the newest committed record of a plan."""

from functools import cache
from pathlib import Path

import tma
from tma.evidence.result_formats import MetricRow
from tma.report.tables import find_headline_columns, format_with_interval, get_column_key
from tma.studies.bearings.views.results import SplitResults

REPOSITORY = Path(__file__).resolve().parents[1]
ERROR_COLUMNS = {"range_pct": "Range error %", "course_deg": "Course error °", "speed_kt": "Speed error kt"}
ACCURACY_COLUMNS = ERROR_COLUMNS | {"gross_pct": "Gross %", "cover90_pct": "Coverage %"}
POINT_LABELS = {"start+600": "minute 10", "start+1200": "minute 20", "tracking": "`tracking`", "final": "last row"}


@cache
def load_record(plan: str) -> tma.Record:
    """Return the newest record of the plan whose id is `plan`."""
    return tma.verify(max((REPOSITORY / "experiments" / plan).glob("[0-9]*")))


def load_results(plan: str, split: str = "validation") -> SplitResults:
    return SplitResults(load_record(plan), split)


def get_metric_rows(
    plan: str, split: str, estimator: str, point: str = "", slice_: str = "all"
) -> dict[str, MetricRow]:
    """Return rows by metric: those at `point` and `slice_` or, without `point`, those of the record's result table."""
    rows = [row for row in load_record(plan).metrics if (row["split"], row["estimator"]) == (split, estimator)]
    if point:
        rows = [row for row in rows if (row["point"], row["slice"]) == (point, slice_)]
    else:
        headline = find_headline_columns(rows)
        rows = [row for row in rows if get_column_key(row) in headline]
    return {row["metric"]: row for row in rows if row["statistic"] in ("median", "rate", "mean")}


def get_metrics(plan: str, split: str, estimator: str, point: str = "", slice_: str = "all") -> dict[str, float]:
    """Return the values of `get_metric_rows`."""
    return {metric: row["value"] for metric, row in get_metric_rows(plan, split, estimator, point, slice_).items()}


def get_values(metrics: dict[str, float], columns: dict[str, str] = ERROR_COLUMNS) -> list[float]:
    return [metrics[name] for name in columns]


def format_ratios(verdict: dict) -> dict[str, str]:
    """Return the paired ratios that `verdict` checks, with their 95% intervals, by measure."""
    return {check["measure"]: format_with_interval(check) for check in verdict["checks"] if check["kind"] == "ratio"}


def list_verdicts(plan: str) -> list[dict]:
    """Return the record's verdicts other than that of G0, which every plan has."""
    return [verdict for verdict in load_record(plan).verdicts if verdict["gate"] != "G0"]
