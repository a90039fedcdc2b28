"""The summary of a run or a comparison, for a terminal and for a notebook."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from typing import Any

from tma.engine.cache_keys import format_value
from tma.engine.canonical import Json
from tma.evidence.result_formats import AnyMetricRow, PairedRatio, Verdict
from tma.report import tables
from tma.report.tables import ReportTable


def format_tuning_choice(name: str, tuning: Json) -> str:
    """Say what tuning chose, and which values lie at an end of a grid of three numbers or more."""
    choices, edge_keys = [], []
    for key, value in tuning["chosen"].items():
        choices.append(f"{key}={format_value(value)}")
        grid = [trial["values"][key] for trial in tuning["trials"]]
        if (
            all(isinstance(each, int | float) for each in grid)
            and len(set(grid)) > 2
            and value in (min(grid), max(grid))
        ):
            edge_keys.append(key)
    caveat = f" A wider grid of {' and '.join(edge_keys)} may do better." * bool(edge_keys)
    return f"Tuning chose {', '.join(choices)} for {name}, from {len(tuning['trials'])} trials.{caveat}"


def format_verdict_lines(verdict: Verdict) -> list[str]:
    outcome = f"{tables.format_verdict_name(verdict)}: {tables.format_outcome(verdict)}"
    return [outcome, *tables.format_earlier_tests(verdict), *verdict.get("notes", [])]


def build_comparison_tables(
    settings: Sequence[tuple[str, Any, Any]], ratios: Sequence[PairedRatio]
) -> Iterator[ReportTable]:
    rows = [[path, format_value(a), format_value(b)] for path, a, b in settings]
    yield ReportTable("Settings that differ", ["setting", "A", "B"], rows)
    rows = [
        [
            f"{ratio['b']} / {ratio['a']}",
            f"{ratio['split']}, {ratio['slice']}",
            f"{ratio['measure']} at {ratio['point']}",
            tables.format_number(ratio["value_a"]),
            tables.format_number(ratio["value_b"]),
            tables.format_with_interval(ratio),
        ]
        for ratio in ratios
    ]
    if rows:
        header = ["B / A", "data", "measure", "A", "B", "ratio (95% interval)"]
        yield ReportTable("Paired on the same scenarios", header, rows)


def render_results_html(
    metrics: Sequence[AnyMetricRow], verdicts: Sequence[Verdict], tuning: Mapping[str, Json]
) -> str:
    gated = [verdict for verdict in verdicts if "roles" in verdict]
    notes = [format_tuning_choice(*item) for item in tuning.items()]
    notes += [line for verdict in verdicts for line in format_verdict_lines(verdict)]
    return render_tables_html([*tables.build_result_tables(metrics), *map(tables.build_verdict_table, gated)], notes)


def render_tables_html(report_tables: Iterable[ReportTable], notes: Iterable[str]) -> str:
    def render_row(cells: list[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>".replace("\n", "<br>") for cell in cells) + "</tr>"

    parts = [
        f"<table><caption>{escape(title)}</caption><thead>{render_row(header, 'th')}</thead>"
        f"<tbody>{''.join(render_row(row, 'td') for row in rows)}</tbody></table>"
        for title, header, rows in report_tables
    ]
    return "\n".join([*parts, *(f"<p>{escape(note)}</p>" for note in notes)])
