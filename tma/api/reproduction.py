"""Rerun a record from an empty store, and compare the results."""

import math
import threading
from collections.abc import Iterator
from dataclasses import replace
from typing import Final, NamedTuple

from tma.api.execution import Result, summarise_run
from tma.api.output_rebuild import list_replay_changes
from tma.api.paths import AnyPath
from tma.api.plans import report_user_code
from tma.api.records import load_recorded_plan, verify
from tma.engine.interpreter import open_interpreter
from tma.engine.listener import Listener
from tma.errors import StageInterrupted
from tma.evidence.records import Record, parse_number
from tma.evidence.result_formats import AnyMetricRow
from tma.evidence.source_snapshots import open_replay_context

_ROW_KEY_COLUMNS: Final = ("estimator", "split", "slice", "point", "metric", "statistic", "cell")


class Reproduction(NamedTuple):
    """The outcome of `reproduce`.

    Attributes:
        outcome: "identical", "within tolerance" or "different".
        differences: A description of each difference from the record.
        result: The result of the new run.
    """

    outcome: str
    differences: list[str]
    result: Result


def reproduce(
    experiment: AnyPath,
    *,
    tolerance: float = 0.05,
    jobs: int | None = None,
    listener: Listener | None = None,
    stop: threading.Event | None = None,
) -> Reproduction:
    """Rerun a record's plan from an empty temporary store, and compare the results.

    The outcome is "within tolerance" if the data and verdicts are equal, and each value of the result table is inside
    its recorded interval or within the relative `tolerance` of its recorded value.

    If an environment variable that the code reads differs from the record's, different test results are withheld.

    Args:
        experiment: The record's directory, such as `experiments/starter/001-3fa94c1e`.
        tolerance: The permitted relative difference of a value, as a fraction.
        jobs: The number of cores to use. By default, all.
        listener: Receives progress events and messages.
        stop: Setting this event interrupts the run.

    Returns:
        The outcome, with the differences.

    Example:
        >>> tma.reproduce(record_path).outcome
        'identical'
    """
    record = verify(experiment)
    plan = load_recorded_plan(record)
    with open_replay_context(record, plan.graph) as context:
        report_user_code(context, plan.graph, listener, record)
        with open_interpreter(context, jobs=jobs, listener=listener, stop=stop) as interpreter:
            if not interpreter.run(plan.graph, {}):
                raise StageInterrupted
            result = summarise_run(plan.graph, interpreter, stopped=False)
            result_without_tests = replace(summarise_run(plan.graph, interpreter, stopped=True), stopped=False)
    data_digests = {
        stage.pin_name: interpreter.outcomes[name].entry.digest for name, stage in plan.graph.items() if stage.pinned
    }
    differences = [
        (True, f"the data of {name} differ") for name, digest in data_digests.items() if plan.pins[name] != digest
    ]
    differences += _iter_differences(record, result, tolerance)
    outcome = (
        "different"
        if any(exceeds_tolerance for exceeds_tolerance, _ in differences)
        else "within tolerance"
        if differences
        else "identical"
    )
    messages = [text for _, text in sorted(differences, key=lambda pair: not pair[0])]
    variable_changes, library_changes = list_replay_changes(record, interpreter.outcomes) if differences else ([], [])
    if variable_changes and record.spends:
        messages = ["the results are withheld, because they would show a spent test split under other settings"]
        result = result_without_tests
    return Reproduction(outcome, variable_changes + library_changes + messages, result)


def _iter_differences(record: Record, result: Result, tolerance: float) -> Iterator[tuple[bool, str]]:
    """Yield (exceeds tolerance, description) for each difference between `record` and `result`."""
    verdicts = {verdict["stage"]: verdict["verdict"] for verdict in result.verdicts}
    for stage, old in ((old["stage"], old.get("reproduced_verdict", old["verdict"])) for old in record.verdicts):
        if verdicts.get(stage) != old:
            yield True, f"{stage} was {old}, and is now {verdicts.get(stage)}"
    for name, manifest in record.models.items():
        if result.models[name]["weights_sha256"] != manifest["weights_sha256"]:
            yield False, f"the weights of {name} differ (recorded on {manifest['cpu_model']})"
    values = {_format_row_key(row): parse_number(row["value"]) for row in result.metrics}
    changed = [
        (row, new) for row in record.metrics if (new := values.get(_format_row_key(row), math.nan)) != row["value"]
    ]
    for row, new in (pair for pair in changed if not math.isnan(pair[0]["lower"])):
        is_within_tolerance = row["lower"] <= new <= row["upper"] or abs(new - row["value"]) <= tolerance * abs(
            row["value"]
        )
        yield not is_within_tolerance, f"{_format_row_key(row)} was {row['value']:g}, and is now {new:g}"
    if changed:
        yield False, f"{len(changed):,} of the {len(record.metrics):,} rows of metrics.csv differ"


def _format_row_key(row: AnyMetricRow) -> str:
    return " ".join(filter(None, (row[column] for column in _ROW_KEY_COLUMNS)))
