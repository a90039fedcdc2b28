"""A per-run snapshot of user files, so that cache keys, workers and the record all use the same bytes."""

import os
import re
import stat
import threading
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tma.engine.canonical import hash_bytes, hash_file, hash_json, shorten_digest, write_atomically
from tma.engine.import_graph import get_cache_directory, parse_source

MAX_FILE_BYTES = 20 * 2**20  # For a larger file, only the digest is retained.
MAX_TOTAL_BYTES = 100 * 2**20  # Beyond this total, only the content of Python source files is retained.

FileStat = list[int] | None


class UserFile(NamedTuple):
    file_stat: FileStat
    digest: str
    content: bytes | None


def get_file_stat(path: str | Path) -> FileStat:
    """Return the size, mtime and ctime, or None if `path` is not a file. Any edit changes ctime; no program sets it."""
    try:
        result = os.stat(path)
    except (OSError, ValueError):
        return None
    return [result.st_size, result.st_mtime_ns, result.st_ctime_ns] if stat.S_ISREG(result.st_mode) else None


def hash_content(name: str, content: bytes) -> str:
    """Return a short digest of `content`. For Python source, it excludes comments and docstrings."""
    if name.endswith(".py"):
        with suppress(SyntaxError, ValueError):
            return shorten_digest(parse_source(content).digest, 16)
    return shorten_digest(hash_bytes(content), 16)


class Snapshot:
    def __init__(self) -> None:
        self._remaining_bytes, self._lock = MAX_TOTAL_BYTES, threading.Lock()
        self._files: dict[Path, UserFile] = {}

    def __getitem__(self, path: Path) -> UserFile:
        with self._lock:
            while path not in self._files:
                file = self._read_file(path, get_file_stat(path))
                if get_file_stat(path) == file.file_stat:  # Otherwise it was modified during the read.
                    self._files[path] = file
            return self._files[path]

    def read_bytes(self, path: Path) -> bytes:
        content = self[path].content
        return path.read_bytes() if content is None else content

    def _read_file(self, path: Path, file_stat: FileStat) -> UserFile:
        if file_stat is None or not os.access(path, os.R_OK):
            return UserFile(file_stat, "", None)
        if file_stat[0] <= MAX_FILE_BYTES:
            content = path.read_bytes()
            is_retained = path.suffix == ".py" or len(content) <= self._remaining_bytes
            self._remaining_bytes -= len(content) * is_retained
            return UserFile(file_stat, hash_content(path.name, content), content if is_retained else None)
        return UserFile(file_stat, _get_cached_digest(path, file_stat), None)


def _get_cached_digest(path: Path, file_stat: FileStat) -> str:
    """Return a large file's digest, cached on disk by `path` and `file_stat` to avoid reading it on every run."""
    cache_path = get_cache_directory() / "digests" / shorten_digest(hash_json([str(path), file_stat]), 32)
    with suppress(OSError, ValueError):
        if re.fullmatch("[0-9a-f]{16}", cached_digest := cache_path.read_text()):
            return cached_digest
    digest = shorten_digest(hash_file(path), 16)
    if get_file_stat(path) == file_stat:
        with suppress(OSError):
            write_atomically(cache_path, digest.encode())
    return digest
