"""Decide whether a record's code is the workspace's own, so that a read-only command may run it."""

from pathlib import Path

from tma.engine.context import ExecutionContext
from tma.engine.journal import list_journals
from tma.engine.ownership import resolve_recorded_name, to_recorded_name
from tma.engine.reuse import get_file_digests
from tma.engine.snapshot import Snapshot
from tma.engine.stage import Graph
from tma.engine.store import Store
from tma.engine.user_code import locate_function
from tma.evidence.records import Record
from tma.evidence.source_snapshots import REPLAY_SUFFIX, list_replay_files


def list_foreign_files(
    record: Record, graph: Graph, context: ExecutionContext, workspace: Path, store: Store
) -> list[str]:
    """Return the files in the replay `context` of `record` that `workspace` neither contains nor has applied.

    Data files count, because loading a pickle runs code. The digests in `record` are not trusted.
    """
    assert context.replay
    snapshot, applied = Snapshot(), _list_applied_files(store)
    files = list_replay_files(record, graph)
    foreign = [
        name
        for name, path in files.items()
        if (name, digest := snapshot[path].digest) not in applied
        and digest != snapshot[resolve_recorded_name(name, workspace)].digest
    ]
    # A reference to a file that the replay lacks would run installed or external code with the record's settings.
    for reference in sorted({reference for stage in graph.values() for reference in stage.user_functions}):
        sources = locate_function(reference, context.code_root, context.replay.packages)[0]
        if not sources or any(to_recorded_name(source, context.code_root) not in files for source in sources):
            foreign.append(reference)
    return foreign


def _list_applied_files(store: Store) -> set[tuple[str, str]]:
    """Return the name and digest of each file in the journals of `store`, except those of replays."""
    journals = (journal for journal in list_journals(store) if not journal.plan_id.endswith(REPLAY_SUFFIX))
    lines = (line for journal in journals for line in journal.read_lines() if "code" in line)
    return {
        file
        for line in lines
        for file in (line["code"] | (get_file_digests(line["reads"]) if "reads" in line else {})).items()
    }
