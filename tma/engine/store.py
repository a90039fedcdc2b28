"""The store: one directory of outputs per cache key. Entries are published atomically."""

import shutil
import threading
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock

from tma.engine.canonical import encode_json, hash_file, hash_json, read_json, shorten_digest
from tma.engine.descriptions import Origin

ENTRY_MANIFEST = "stage.json"
STORE_DIRECTORY = ".tma"  # Relative to the workspace.
METADATA_FILE = "manifest.json"  # Describes the run (time, host, speed), so it is excluded from the output digest.


def hash_outputs(files: Mapping[str, str]) -> str:
    return hash_json({name: digest for name, digest in files.items() if name != METADATA_FILE})


@dataclass(eq=False)
class StoreEntry:
    directory: Path
    files: dict[str, str]
    origin: Origin
    intact: bool | None = None
    _verification_lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def digest(self) -> str:
        return hash_outputs(self.files)

    def has_intact_files(self, names: Iterable[str]) -> bool:
        """Return whether the files in `names` match their digests."""
        try:
            return all(hash_file(self.directory / name) == self.files.get(name) for name in names)
        except OSError:
            return False

    def is_intact(self) -> bool:
        """Return whether all files match their digests. The result is cached."""
        with self._verification_lock:
            if self.intact is None:
                try:
                    self.intact = _hash_files(self.directory) == self.files
                except OSError:
                    self.intact = False
            return self.intact


class Store:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.entries, self.checkpoints = root / "stages", root / "checkpoints"
        self.scratch, self.logs, self.runs = root / "scratch", root / "logs", root / "runs"
        self.traces = root / "traces"

    def create_directories(self) -> None:
        for directory in (self.entries, self.scratch, self.logs, self.runs):
            directory.mkdir(parents=True, exist_ok=True)
        if not (self.root / ".gitignore").exists():
            (self.root / ".gitignore").write_text("*\n")

    def get_lock(self, name: str) -> FileLock:
        return FileLock(self.root / "locks" / f"{name}.lock", thread_local=False)

    def get_entry_directory(self, key: str) -> Path:
        return self.entries / shorten_digest(key, 32)

    def find_entry(self, key: str) -> StoreEntry | None:
        """Return the entry for `key` if its manifest is valid and its file sizes match. File contents are not read."""
        directory = self.get_entry_directory(key)
        with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
            manifest = read_json(directory / ENTRY_MANIFEST)
            entry = StoreEntry(directory, manifest["files"], manifest["origin"])
            sizes = {name: (directory / name).stat().st_size for name in entry.files}
            if (key, entry.digest, sizes) == (manifest["key"], manifest["digest"], manifest["sizes"]):
                return entry
        return None

    @contextmanager
    def open_staging_directory(self, run_id: str) -> Iterator[Path]:
        directory = self.scratch / f"{run_id}.{uuid.uuid4().hex}"
        directory.mkdir(parents=True)
        try:
            yield directory
        finally:
            shutil.rmtree(directory, ignore_errors=True)

    def publish_entry(self, staging_directory: Path, key: str, origin: Origin) -> StoreEntry:
        """Write the manifest, then rename `staging_directory` into the store. An existing intact entry is retained."""
        entry = StoreEntry(self.get_entry_directory(key), _hash_files(staging_directory), origin, intact=True)
        sizes = {name: (staging_directory / name).stat().st_size for name in entry.files}
        manifest = {"key": key, "digest": entry.digest, "origin": origin, "files": entry.files, "sizes": sizes}
        (staging_directory / ENTRY_MANIFEST).write_bytes(encode_json(manifest))
        try:
            staging_directory.rename(entry.directory)
        except OSError:
            if (existing := self.find_entry(key)) and existing.is_intact():
                return existing
            self.remove_path(entry.directory)
            staging_directory.rename(entry.directory)
        return entry

    def remove_path(self, path: Path) -> None:
        """Rename `path` before deleting it, so that no reader sees a partly deleted directory."""
        with self.open_staging_directory("discarded") as trash_directory, suppress(FileNotFoundError):
            path.rename(trash_directory / path.name)


def _hash_files(directory: Path) -> dict[str, str]:
    return {file.name: hash_file(file) for file in sorted(directory.iterdir()) if file.name != ENTRY_MANIFEST}


def measure_size_bytes(path: Path) -> int:
    total = 0
    for file in (path, *path.rglob("*")):
        with suppress(FileNotFoundError):
            total += file.stat().st_size * file.is_file()
    return total
