"""Refuse to score a spent test split under other values of the inputs that a claim does not cover.

A claim must be equal on every host, so it cannot include `ExtendedReads`. They are compared with the first record.
"""

from collections.abc import Mapping, Sequence

from tma.engine.builder import StageOutcome
from tma.engine.cache_keys import format_names
from tma.engine.reuse import describe_changed_states, describe_changed_variables
from tma.engine.stage import Graph, select_upstream
from tma.errors import build_refusal
from tma.evidence.archive import RecordArchive
from tma.evidence.records import Record


def require_same_inputs(archive: RecordArchive, graph: Graph, outcomes: Mapping[str, StageOutcome]) -> None:
    """Raise `Refusal` if such an input has changed, and so has the output of a stage that precedes the test."""
    if not any(stage.user_functions for stage in graph.values()):
        return
    for name in sorted({stage.spend["name"] for stage in graph.values() if stage.spend}):
        spending_stages = [stage for stage in graph.values() if stage.spend and stage.spend["name"] == name]
        upstream = select_upstream(graph, (stage.trial or stage.name for stage in spending_stages))
        finished = [outcomes[stage_name] for stage_name in upstream if stage_name in outcomes]
        record = next((record for record in archive.records if name in record.spends), None)
        if record and (changes := _list_effective_changes(record, finished)):
            message = f"the test split {name} was spent in {record.name}, and since then {format_names(changes)}"
            raise build_refusal("test-spent", message, "Restore those inputs, or give the test split a fresh seed.")


def _list_effective_changes(record: Record, outcomes: Sequence[StageOutcome]) -> list[str]:
    changes = []
    for outcome in outcomes:
        recorded, new = record.manifest["stages"].get(outcome.request.stage.name), outcome.request.reads
        if recorded and recorded["digest"] != outcome.entry.digest and (old := recorded.get("reads")) and new:
            opened = new.get("opened", {})
            changes += [
                f"{file} changed"
                for file, digest in old.get("opened", {}).items()
                if opened.get(file, digest) != digest
            ]
            changes += describe_changed_states(old, new) + describe_changed_variables(old, new)
    return list(dict.fromkeys(changes))
