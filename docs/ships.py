"""The tables of ships.md, from the records of plans/real."""

from collections.abc import Iterator

from docs.marked import format_markdown_table
from docs.record_metrics import (
    ACCURACY_COLUMNS,
    ERROR_COLUMNS,
    POINT_LABELS,
    format_ratios,
    get_metrics,
    get_values,
    list_verdicts,
)

LABELS = {
    "imm": "IMM",
    "adaptive": "`adaptive`",
    "reconstruction": "`reconstruction`",
    "causal": "causal network",
    "time-late": "time-late network",
    "ship-network": "`ship_network`",
}
ARMS = {"parent": "Not adapted", "head-only": "Head only", "full": "Full", "fresh": "Fresh", "imm": "IMM"}


def render_error_table(plan: str, *points: str) -> str:
    rows = (
        [POINT_LABELS[point], label, *get_values(metrics, ACCURACY_COLUMNS)]
        for point in points
        for name, label in LABELS.items()
        if (metrics := get_metrics(plan, "test", name, point))
    )
    return format_markdown_table(["At", "Estimator", *ACCURACY_COLUMNS.values()], rows)


def iter_ratio_rows(*plans: str) -> Iterator[list[str]]:
    for verdict in (verdict for plan in plans for verdict in list_verdicts(plan)):
        check, ratios = verdict["checks"][0], format_ratios(verdict)
        labels = LABELS[check["of"]], LABELS[check["against"]], POINT_LABELS[check["point"]]
        yield [*labels, *(ratios.get(measure, "") for measure in ERROR_COLUMNS), verdict["verdict"]]


def iter_transfer_rows() -> Iterator[list[object]]:
    for split, problem in {"test": "`ships`", "phase4": "`phase4`"}.items():
        for name, label in ARMS.items():
            metrics = get_metrics("real-transfer", split, name, "final")
            yield [problem, label, *get_values(metrics), metrics["cover90_pct"]]


def render_tables() -> dict[str, str]:
    return {
        "against-imm": render_error_table("real-against-imm", "start+1200", "final"),
        "ship-network-test": render_error_table("ship-network-test", "start+600", "final"),
        "ratios": format_markdown_table(
            ["Network", "Reference", "At", "Range ratio", "Course ratio", "Speed ratio", "Verdict"],
            iter_ratio_rows("real-against-imm", "real-against-adaptive", "ship-network-test"),
        ),
        "transfer": format_markdown_table(
            ["Problem", "Arm", *ERROR_COLUMNS.values(), "Coverage %"], iter_transfer_rows()
        ),
    }
