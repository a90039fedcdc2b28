"""Tables of results and verdicts, as strings that any format can render."""

import math
import statistics
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tma.engine.cache_keys import format_names
from tma.engine.variant_names import is_replica
from tma.evidence.formats import ModelManifest
from tma.evidence.records import parse_number
from tma.evidence.result_formats import (
    AnyMetricRow,
    Check,
    GateVerdict,
    MetricKey,
    PairedRatio,
    RowName,
    StoredNumber,
    Verdict,
)
from tma.stats.statistic_names import DECIBELS

_UNITS = {"_pct": " %", "_deg_min": " °/min", "_deg": " °", "_kt": " kt", "_mps": " m/s", "_m": " m"}
_CUSTOM_LABELS = {("rtams_m", "rms"): "RTAMS m", ("rtams_m", "mean"): "mean of runs' RMS position m"}
EXCLUDED_RUNS_METRIC = "lost_left_out"  # Counts the runs excluded from RMS values and means.
_RULE_SYMBOLS = {"below": "<", "at_most": "≤"}


class ReportTable(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def get_column_key(row: MetricKey) -> tuple[str, ...]:
    return row["slice"], row["point"], row["metric"], row["statistic"]


def format_number(value: StoredNumber, digits: int = 3) -> str:
    """Format `value` to `digits` significant digits, or as an integer if it has more before the point."""
    if math.isnan(value := parse_number(value)) or math.isinf(value):
        return "-" if math.isnan(value) else "∞" if value > 0 else "−∞"
    is_large = 10 ** (digits - 1) <= abs(float(f"{value:.{digits}g}")) < 1e9
    return f"{value:,.0f}" if is_large else f"{value:#.{digits}g}".rstrip(".") if value else "0"


def format_with_interval(row: AnyMetricRow | Check | PairedRatio) -> str:
    fields: Mapping[str, Any] = row
    seed_sd = parse_number(fields.get("seed_sd"))
    value = format_number(row["value"]) + ("" if math.isnan(seed_sd) else f" ± {format_number(seed_sd)}")
    if math.isnan(parse_number(row.get("lower"))):
        return value
    return f"{value} ({format_number(row['lower'])} to {format_number(row['upper'])})"


def format_metric_label(metric: str, statistic: str = "") -> str:
    if (metric, statistic) in _CUSTOM_LABELS:
        return _CUSTOM_LABELS[metric, statistic]
    suffix = next((suffix for suffix in _UNITS if metric.endswith(suffix)), "")
    words = (word.upper() if word in ("nees", "nis") else word for word in metric.removesuffix(suffix).split("_"))
    label = " ".join(words) + _UNITS.get(suffix, "")
    if statistic == DECIBELS:
        return f"MSE {label}, dB"
    return label if statistic in ("", "rate") else f"{statistic.replace('rms', 'RMS')} {label}"


def format_row_name(row: RowName) -> str:
    return "@".join(filter(None, (row["estimator"], row["cell"])))


def find_headline_columns(rows: Iterable[AnyMetricRow]) -> list[tuple[str, ...]]:
    """Return the keys of the headline columns: those that have an interval, excluding nulls."""
    with_intervals = (
        row
        for row in rows
        if "lower" in row and row["statistic"] != "null" and not math.isnan(parse_number(row["lower"]))
    )
    return list(dict.fromkeys(map(get_column_key, with_intervals)))


def build_result_tables(metrics: Sequence[AnyMetricRow]) -> Iterator[ReportTable]:
    for split in dict.fromkeys(row["split"] for row in metrics):
        rows = [row for row in metrics if row["split"] == split and not is_replica(row["estimator"])]
        has_seeds = any(parse_number(row.get("seed_count")) > 1 for row in rows)
        legend = "mean ± deviation over seeds, and 95% intervals" if has_seeds else "95% sampling intervals"
        headline = find_headline_columns(rows)
        for slice_ in dict.fromkeys(column[0] for column in headline):
            columns = sorted((column for column in headline if column[0] == slice_), key=_is_rate_column)
            cells: dict[str, dict[tuple[str, ...], AnyMetricRow]] = {}
            for row in (row for row in rows if get_column_key(row) in columns):
                cells.setdefault(format_row_name(row), {})[get_column_key(row)] = row
            header = [
                "estimator",
                *(f"{format_metric_label(metric, statistic)}\n{point}" for _, point, metric, statistic in columns),
            ]
            body = [
                [name, *(format_with_interval(row[c]) if c in row else "-" for c in columns)]
                for name, row in cells.items()
            ]
            table = ReportTable(f"{split}, {slice_} ({legend})", header, body)
            yield add_excluded_column(table, [row for row in rows if row["slice"] == slice_])
            if seed_rows := list(_summarise_seeds(cells, columns)):
                yield ReportTable(f"{split}, {slice_}: mean ± deviation over training seeds", header, seed_rows)


def format_excluded_counts(rows: Iterable[AnyMetricRow]) -> dict[str, str]:
    """Return counts such as "3 of 500" by estimator. The result is empty unless the plan sets `leave_out_lost`."""
    counts = (row for row in rows if row["metric"] == EXCLUDED_RUNS_METRIC)
    return {
        format_row_name(row): f"{parse_number(row['value']):,.0f} of {parse_number(row['n']):,.0f}" for row in counts
    }


def add_excluded_column(table: ReportTable, rows: Iterable[AnyMetricRow]) -> ReportTable:
    if not (counts := format_excluded_counts(rows)):
        return table
    header = [*table.header, "lost, and left out of\nRMS values and means"]
    return ReportTable(table.title, header, [[*row, counts.get(row[0], "-")] for row in table.rows])


def drop_duplicate_columns(table: ReportTable) -> tuple[ReportTable, str]:
    """Drop each column that duplicates an earlier one. Return the table and a note that lists the dropped columns."""
    first_indices: dict[tuple[str, ...], int] = {}
    duplicates: dict[int, list[str]] = {}
    for index, cells in enumerate(zip(*table.rows, strict=True)):
        if (first_index := first_indices.setdefault(cells, index)) != index:
            duplicates.setdefault(first_index, []).append(table.header[index])
    header, *rows = ([row[index] for index in first_indices.values()] for row in (table.header, *table.rows))
    notes = (
        f"“{table.header[first_index]}” also stands for “{'”, “'.join(names)}”."
        for first_index, names in duplicates.items()
    )
    return ReportTable(table.title, header, rows), " ".join(notes).replace("\n", " ")


def _is_rate_column(column: tuple[str, ...]) -> bool:
    return column[3] == "rate"


def _summarise_seeds(
    cells: Mapping[str, Mapping[tuple[str, ...], AnyMetricRow]], columns: list[tuple[str, ...]]
) -> Iterator[list[str]]:
    groups: dict[str, list[Mapping[tuple[str, ...], AnyMetricRow]]] = {}
    for name, row in cells.items():
        estimator, _, cell = name.partition("@")
        other_labels = "+".join(label for label in cell.split("+") if "train_seed=" not in label)
        groups.setdefault("@".join(filter(None, (estimator, other_labels))), []).append(row)
    for name, rows in groups.items():
        if len(rows) > 1:
            samples = ([parse_number(row[column]["value"]) for row in rows if column in row] for column in columns)
            yield [f"{name} ({len(rows)} seeds)", *map(_format_mean_and_sd, samples)]


def _format_mean_and_sd(values: list[float]) -> str:
    if len(values) < 2 or not all(map(math.isfinite, values)):
        return "-"
    return f"{format_number(statistics.fmean(values))} ± {format_number(statistics.stdev(values))}"


def format_check_name(check: Check) -> str:
    if "name" in check:
        return check["name"]
    template = {"absolute": "{of}", "ratio": "{of} / {against}", "difference": "{of} − {against}"}[check["kind"]]
    metric, _, statistic = check["measure"].partition(".")
    return f"{template.format(**check)}: {format_metric_label(metric, statistic)} at {check['point']}"


def format_limit(check: Check) -> str:
    limit = check["limit"]
    return f"{limit[0]:g} to {limit[1]:g}" if isinstance(limit, list) else f"{_RULE_SYMBOLS[check['rule']]} {limit:.6g}"


def iter_gates(verdict: GateVerdict) -> Iterator[GateVerdict]:
    """Yield `verdict`, then the verdicts of the gates that it requires."""
    yield verdict
    if required := verdict.get("requires"):
        yield from iter_gates(required)


def select_displayed_checks(gate: GateVerdict) -> list[Check]:
    """Return the gate's checks. Of the `caps` checks along a curve, keep only failures and the closest non-failure."""
    displayed = [check for check in gate["checks"] if check["effect"] != "caps" or check["result"] == "fail"]
    omitted = [check for check in gate["checks"] if check not in displayed]
    return [*displayed, max(omitted, key=lambda check: parse_number(check["lower"]))] if omitted else displayed


def format_verdict_name(verdict: Verdict) -> str:
    candidate = verdict.get("roles", {}).get("candidate")
    details = filter(None, (candidate and f"for {candidate}", verdict["cell"] and f"in {verdict['cell']}"))
    local_gates = verdict.get("local_gates", [])
    caveat = [f"(with a local {' and '.join(local_gates)}, not the shipped one)"] if local_gates else []
    return " ".join((verdict["gate"], *caveat, "on", verdict["split"], *details))


def format_outcome(verdict: Verdict, style: Callable[[str], str] = str) -> str:
    """Format the verdict. On a spent split it is the first run's verdict, although the checks are from this run."""
    current_verdict = verdict.get("reproduced_verdict", verdict["verdict"])
    note = f" (the first verdict; this run alone would give {current_verdict})" * (
        current_verdict != verdict["verdict"]
    )
    if names := verdict.get("fitted_on_split"):
        note += f" ({format_names(names)} saw this split's truth)"
    return style(verdict["verdict"]) + note


def format_reproduction_status(original: str, diverges: list[str]) -> str:
    return f"a divergence from {original}, in {format_names(diverges)}" if diverges else f"a reproduction of {original}"


def build_verdict_table(verdict: Verdict) -> ReportTable:
    rows = []
    for gate in iter_gates(verdict):
        for check in select_displayed_checks(gate):
            outcome = check["result"] + {"decides": "", "caps": " (caps)", "reports": " (reported)"}[check["effect"]]
            slice_suffix = "" if check.get("slice", "all") == gate.get("slice", "all") else f", {check['slice']}"
            reason = f": {check['reason']}" if check.get("reason") and check["effect"] == "decides" else ""
            rows.append(
                [
                    gate["gate"],
                    format_check_name(check) + slice_suffix,
                    format_with_interval(check),
                    format_limit(check),
                    outcome + reason,
                ]
            )
    for check in verdict.get("controls", []):
        slice_suffix = "" if check["slice"] == verdict["slice"] else f", {check['slice']}"
        name = format_check_name(check) + slice_suffix
        rows.append(["control", name, format_with_interval(check), format_limit(check), f"{check['result']} (caps)"])
    value = f"value ({100 * verdict['confidence']:g}% interval)" if "confidence" in verdict else "value"
    slice_ = f", {verdict['slice']}" if "slice" in verdict else ""
    return ReportTable(
        f"{format_verdict_name(verdict)}{slice_}: {format_outcome(verdict, str.upper)}",
        ["gate", "check", value, "limit", "result"],
        rows,
    )


def format_earlier_tests(verdict: Verdict) -> list[str]:
    lines = []
    for attempt in verdict.get("earlier_attempts", []):
        data = f"plan {attempt['plan']}, seed {attempt['seed']}, {attempt['size']:,} scenarios"
        if gate := attempt.get("gate", verdict["gate"]):
            lines.append(f"Earlier test attempt at {gate}: {data}: {attempt['verdict'] or 'no record'}.")
        else:
            lines.append(f"Earlier test without a gate: {data}.")
    if (reuse := verdict.get("ship_reuse")) and reuse["reused_count"]:
        counts = f"{reuse['reused_count']:,} of this test's {reuse['ship_count']:,} ships"
        lines.append(f"Earlier tests used {counts}: {format_names(reuse['spends'])}.")
    return lines


def build_model_table(models: Mapping[str, ModelManifest], trained_under_other_code: Collection[str]) -> ReportTable:
    rows = [
        [
            name + " (trained under other code)" * (name in trained_under_other_code),
            f"{m['parameters']:,}",
            f"{m['steps']:,}",
            m["stop_reason"],
            format_number(m["best_val_loss"]),
            f"{m['seconds']:,.0f}",
        ]
        for name, m in models.items()
    ]
    return ReportTable("Models", ["model", "parameters", "steps", "stopped by", "validation loss", "seconds"], rows)
