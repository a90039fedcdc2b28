"""Per-run logs of the store entries in use. `plan` explains changes from them, and `gc` retains what they list."""

import json
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from tma.engine.canonical import Json, encode_json
from tma.engine.store import Store


class Journal:
    """A JSON Lines file with a line for each resolved stage. The run holds `lock` while it is active."""

    def __init__(self, store: Store, file: Path) -> None:
        self.store, self.file = store, file
        self.run_id, self.plan_id = file.name.removesuffix(".jsonl").split(".", 1)
        self.lock = FileLock(file.with_suffix(".lock"))

    def write(self, line: Mapping[str, object]) -> None:
        with self.store.get_lock("journals"), self.file.open("ab") as file:
            file.write(encode_json(line, indent=None))

    def read_lines(self) -> Iterator[Json]:
        with suppress(FileNotFoundError, ValueError):  # A killed run may have left a truncated line.
            yield from map(json.loads, self.file.read_bytes().splitlines())

    def is_active(self) -> bool:
        try:
            with self.lock.acquire(blocking=False):
                return False
        except Timeout:
            return True

    def delete(self) -> None:
        self.file.unlink(missing_ok=True)
        self.file.with_suffix(".lock").unlink(missing_ok=True)

    def delete_older_journals(self) -> None:
        """Delete the plan's older inactive journals, which a complete run supersedes."""
        for journal in list_journals(self.store, self.plan_id):
            if journal.run_id < self.run_id and not journal.is_active():
                journal.delete()


def list_journals(store: Store, plan_id: str | None = None) -> list[Journal]:
    """Return the journals of `plan_id`, or of all plans, oldest first."""
    journals = (Journal(store, file) for file in sorted(store.runs.glob("*.jsonl")))
    return [journal for journal in journals if plan_id in (None, journal.plan_id)]


@contextmanager
def open_journal(store: Store, plan_id: str) -> Iterator[Journal]:
    store.create_directories()
    journal = Journal(store, store.runs / f"{time.time_ns()}.{plan_id}.jsonl")
    with journal.lock:
        journal.write({})
        yield journal
