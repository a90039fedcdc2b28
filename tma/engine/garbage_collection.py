"""Garbage collection of the store. Records are outside the store, and entries that an active run uses are retained."""

import shutil
from pathlib import Path
from typing import NamedTuple

from tma.engine.journal import list_journals
from tma.engine.store import Store, measure_size_bytes


class Garbage(NamedTuple):
    """One item that `gc` deletes.

    Attributes:
        path: The file or directory in the store.
        size_bytes: Its total size.
    """

    path: Path
    size_bytes: int


def collect_garbage(store: Store, *, everything: bool, dry_run: bool) -> list[Garbage]:
    """Remove what no plan's latest runs reference or, with `everything`, all that no active run references."""
    if not store.root.is_dir():
        return []
    with store.get_lock("journals"):  # Stops runs from registering entries during the collection.
        all_journals = list_journals(store)
        active = [journal for journal in all_journals if journal.is_active()]
        retained = active if everything else all_journals
        lines = [line for journal in retained for line in journal.read_lines() if "key" in line]
        keys = {name for line in lines for name in (store.get_entry_directory(line["key"]).name, line.get("static"))}
        families = {line.get("family") for line in lines}
        paths = [
            *(path for path in store.entries.glob("*") if path.name not in keys),
            *(path for path in store.checkpoints.glob("*") if path.name not in families),
            *(path for path in store.logs.glob("*") if path.stem.rpartition(".")[2] not in keys),
            *(path for path in store.traces.glob("*") if path.stem.partition("-")[0] not in keys),
            *(path for path in store.scratch.glob("*") if path.stem not in {journal.run_id for journal in active}),
        ]
        garbage = [Garbage(path, measure_size_bytes(path)) for path in paths]
        if not dry_run:
            for path in paths:
                if path.parent == store.scratch:
                    shutil.rmtree(path, ignore_errors=True)
                else:
                    store.remove_path(path)
    return garbage
