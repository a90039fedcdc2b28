"""The tables of clutter.md, from the record of plans/clutter/ships-test.yaml."""

from collections.abc import Iterator

from docs.marked import format_markdown_table
from docs.record_metrics import format_ratios, get_metric_rows, list_verdicts
from tma.report.tables import format_with_interval

PLAN = "clutter-ships-test"
LABELS = {"labelled": "`true_labels`", "smoothing": "`smoothing`", "jpda": "`jpda`"}
COLUMNS = {"association_pct": "On the right track %", "track_count": "Tracks", "cover90_pct": "Coverage %"}


def iter_tracker_rows() -> Iterator[list[object]]:
    for name, label in LABELS.items():
        rows = get_metric_rows(PLAN, "test", name)
        yield [label, format_with_interval(rows["gospa_m"]), *(rows[metric]["value"] for metric in COLUMNS)]


def iter_gate_rows() -> Iterator[list[object]]:
    for verdict in list_verdicts(PLAN):
        reference = LABELS[verdict["checks"][0]["against"]]
        yield [f"`{verdict['gate']}`", reference, format_ratios(verdict)["gospa_m"], verdict["verdict"]]


def render_tables() -> dict[str, str]:
    return {
        "clutter-test": format_markdown_table(["Tracker", "GOSPA, m", *COLUMNS.values()], iter_tracker_rows()),
        "clutter-gates": format_markdown_table(
            ["Gate", "Reference", "GOSPA of `smoothing` over the reference's", "Verdict"], iter_gate_rows()
        ),
    }
