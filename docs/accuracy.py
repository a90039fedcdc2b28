"""The tables of accuracy.md, from the record of plans/best/default-solver.yaml."""

from collections.abc import Iterator

from docs.marked import format_markdown_table
from docs.record_metrics import (
    ACCURACY_COLUMNS,
    format_ratios,
    get_metric_rows,
    get_metrics,
    get_values,
    list_verdicts,
    load_results,
)
from tma.report.tables import format_with_interval

PLAN = "default-solver"
LABELS = {
    "reconstruction": "`reconstruction`",
    "adaptive": "`adaptive`",
    "tracker": "`multi_hypothesis`",
    "imm": "IMM",
    "network": "`phase4` network",
    "classical": "least squares",
}


def iter_headline_rows() -> Iterator[list[object]]:
    cpu_time_ms = load_results(PLAN, "ships").cpu_time_ms
    for name, label in LABELS.items():
        range_row, *other_rows = map(get_metric_rows(PLAN, "ships", name, "final").get, ACCURACY_COLUMNS)
        yield [label, format_with_interval(range_row), *(row["value"] for row in other_rows), cpu_time_ms.get(name, "")]
    smoothed = get_metrics(PLAN, "ships", "reconstruction", "start+1200")
    yield ["`reconstruction`, smoothed at minute 20", *get_values(smoothed, ACCURACY_COLUMNS), ""]


def iter_simulated_rows() -> Iterator[list[object]]:
    for split in ("phase4", "early-turn", "close-pass"):
        for name, label in LABELS.items():
            if metrics := get_metrics(PLAN, split, name, "final"):
                yield [f"`{split}`", label, *get_values(metrics, ACCURACY_COLUMNS)]


def render_tables() -> dict[str, str]:
    return {
        "headline": format_markdown_table(["Estimator", *ACCURACY_COLUMNS.values(), "CPU ms"], iter_headline_rows()),
        "default-solver": format_markdown_table(
            ["Problem", "Estimator", *ACCURACY_COLUMNS.values()], iter_simulated_rows()
        ),
        "default-solver-gates": format_markdown_table(
            ["Problem", "Ratio of range errors", "Verdict"],
            (
                [f"`{verdict['split']}`", format_ratios(verdict)["range_pct"], verdict["verdict"]]
                for verdict in list_verdicts(PLAN)
            ),
        ),
    }
