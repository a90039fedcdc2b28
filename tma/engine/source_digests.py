"""Digests of the tma source files that functions depend on. Parsing is slow, so the results are cached on disk."""

import os
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from tma.engine.canonical import Json, hash_bytes, hash_json, read_json, shorten_digest, write_json
from tma.engine.import_graph import PACKAGE_DIRECTORY, compute_import_closure, find_module_files, get_cache_directory
from tma.engine.snapshot import Snapshot, get_file_stat

_START_TIME_NS = time.time_ns()
_initial_digests: dict[str, str] = {}


def get_source_closure(references: tuple[str, ...]) -> Json:
    """Return the import closure of the modules in `references`, each of the form "module:function"."""
    return load_cached_closure(
        [find_module_files(reference.partition(":")[0], PACKAGE_DIRECTORY.parent)[-1] for reference in references]
    )


def load_cached_closure(sources: list[Path]) -> Json:
    """Return the closure of `sources`: `files`, with their digests, and the imported `libraries`.

    A cached result is validated against the files' current bytes, so it cannot be stale.
    """
    file = (
        get_cache_directory()
        / "closures"
        / f"{shorten_digest(hash_json([sys.version, str(PACKAGE_DIRECTORY), *map(str, sources)]), 32)}.json"
    )
    with suppress(OSError, ValueError, KeyError, TypeError):
        if (cached := read_json(file))["bytes"] == _hash_sources(cached["files"]):
            return cached
    closure = _parse_closure(sources)
    result = closure | {"bytes": _hash_sources(closure["files"])}
    if _parse_closure(sources) == closure:  # Otherwise a file was modified during parsing.
        with suppress(OSError):
            write_json(file, result)
    return result


def record_initial_digests(files: Json) -> None:
    """Record each file's first digest. Python imports a module once, so that is the version that this process runs."""
    for name, digest in files.items():
        is_imported = name.removesuffix(".py").removesuffix("/__init__").replace("/", ".") in sys.modules
        _initial_digests.setdefault(name, "unknown" if is_imported and _is_modified_since_start(name) else digest)


def list_modified_since_start(code: Json) -> list[str]:
    """Return the tma files in `code` whose digests may not match the code that has run."""
    modified = (name for name in code if name in _initial_digests and _is_modified_since_start(name))
    return [name for name in modified if not code[name] == _initial_digests[name] == _compute_current_digest(name)]


def _is_modified_since_start(name: str) -> bool:
    return (file_stat := get_file_stat(PACKAGE_DIRECTORY.parent / name)) is None or min(file_stat[1:]) > _START_TIME_NS


def _compute_current_digest(name: str) -> str:
    return Snapshot()[PACKAGE_DIRECTORY.parent / name].digest


def get_package_relative_path(file: Path) -> str:
    return os.path.relpath(file, PACKAGE_DIRECTORY.parent)


def _parse_closure(sources: list[Path]) -> Json:
    closure = compute_import_closure(sources)
    files = {get_package_relative_path(file): shorten_digest(digest, 16) for file, digest in closure.files.items()}
    return {"files": files, "libraries": sorted(closure.libraries)}


def _hash_sources(names: Iterable[str]) -> str:
    """Return one digest of the files in `names` and of the code that parses them."""
    return hash_bytes(
        b"\0".join(map(_read_source, (*names, "tma/engine/import_graph.py", "tma/engine/source_digests.py")))
    )


def _read_source(name: str) -> bytes:
    """Read a file of the package. A command does this hundreds of times, so it avoids the overhead of `pathlib`."""
    with open(f"{PACKAGE_DIRECTORY}/../{name}", "rb", buffering=0) as file:
        return file.read()
