"""Verify and list records, and clean the store."""

from contextlib import suppress
from pathlib import Path

from tma.api.paths import AnyPath
from tma.api.studies import get_study
from tma.engine.garbage_collection import Garbage, collect_garbage
from tma.errors import Diagnostic, build_refusal
from tma.evidence.records import Record, list_record_directories
from tma.evidence.split_rules import check_recorded_tests
from tma.evidence.usage_log import UsageLog
from tma.evidence.verification import load_verified_record
from tma.plan.plan import Plan
from tma.plan.workspace import Workspace

_DAMAGED_RECORD_ERRORS = (OSError, ValueError, KeyError, TypeError, AttributeError)  # `verify` reports the damage.


def verify(experiment: AnyPath) -> Record:
    """Verify a record's file digests, and trace each output back to the pinned data. No store is needed.

    Args:
        experiment: The record's directory, such as `experiments/starter/001-3fa94c1e`.

    Returns:
        The verified record.

    Raises:
        Refusal: If the record is damaged, or its provenance is broken.

    Example:
        >>> row = tma.verify(record_path).metrics[0]
        >>> row["estimator"], row["point"], row["metric"], row["statistic"]
        ('imm', 'zig+300', 'range_pct', 'median')
    """
    return load_verified_record(Path(experiment).resolve())


def verify_bearings_record(experiment: AnyPath, fix: str) -> Record:
    if (study := (record := verify(experiment)).plan["study"]) != "bearings":
        raise build_refusal("other-study", f"expected a record of the bearings study, found {study}", fix)
    return record


def find_test_conflicts(records: list[Record]) -> list[list[Diagnostic]]:
    """Return, for each of `records`, the conflicts between its tests and other entries of its workspace's usage log."""
    tested = [record for record in records if _has_tests(record)]
    known, conflicts = {record.folder: record for record in records}, {}
    for workspace in {record.workspace for record in tested}:
        others = (known.get(path) or Record(path) for path in list_record_directories(workspace))
        log = UsageLog(workspace, records=sorted(filter(_has_tests, others), key=lambda r: r.manifest["created"]))
        for record in (record for record in tested if record.workspace == workspace):
            with suppress(*_DAMAGED_RECORD_ERRORS):
                conflicts[record] = list(check_recorded_tests(record, log))
    return [conflicts.get(record, []) for record in records]


def _has_tests(record: Record) -> bool:
    with suppress(*_DAMAGED_RECORD_ERRORS):
        return bool(record.spends and record.manifest["created"])
    return False


def load_recorded_plan(record: Record) -> Plan:
    return Plan.from_record(record, get_study(record.plan["study"]))


def list_experiments(folder: AnyPath = ".") -> list[Record]:
    """List a workspace's records, without verifying them.

    Args:
        folder: Any directory inside the workspace.

    Returns:
        The records, sorted by path.

    Example:
        >>> [record.name for record in tma.list_experiments()]
        ['experiments/starter/001-...']
    """
    return [Record(path) for path in list_record_directories(Workspace.find_enclosing(Path(folder)).root)]


def gc(folder: AnyPath = ".", *, everything: bool = False, dry_run: bool = False) -> list[Garbage]:
    """Delete the store entries that no plan's latest runs used. Records and running stages are not affected.

    Args:
        folder: Any directory inside the workspace.
        everything: Also delete the entries that the latest runs used.
        dry_run: Delete nothing.

    Returns:
        What was deleted, or would be.

    Example:
        >>> sum(item.size_bytes for item in tma.gc(everything=True, dry_run=True)) > 0
        True
    """
    return collect_garbage(Workspace.find_enclosing(Path(folder)).store, everything=everything, dry_run=dry_run)
