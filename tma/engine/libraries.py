"""Versions of installed packages. `importlib.metadata` is too slow for a lookup in every cache key."""

import os
import re
import sys
from collections import defaultdict
from contextlib import suppress
from functools import cache
from pathlib import Path

NUMERICAL_LIBRARIES = ("keras", "numba", "numpy", "pandas", "pyproj", "scipy", "sklearn", "tensorflow")
UNKNOWN_VERSION = "unknown"  # Also the version of a package that is not installed.


def get_library_version(module: str) -> str:
    """Return the current version of each distribution that provides the top-level `module`."""
    for directory in sys.path:
        with suppress(OSError):
            entries = _list_entries(os.path.abspath(directory), os.stat(directory or ".").st_mtime_ns)
            if distributions := _find_distributions(module, entries):
                return " ".join(map(_read_version, distributions))
    return UNKNOWN_VERSION


@cache
def _list_entries(directory: str, mtime_ns: int) -> frozenset[str]:
    """Return the paths in `directory`. `mtime_ns` invalidates the cached result when a package is installed."""
    return frozenset(f"{directory}/{name}" for name in os.listdir(directory))


def _find_distributions(module: str, entries: frozenset[str]) -> list[Path]:
    distributions, modules = _index_entries(entries)
    if distribution := distributions.get(module.lower()):
        return [distribution]
    return _index_top_level_modules(entries).get(module, []) if module in modules else []


@cache
def _index_entries(entries: frozenset[str]) -> tuple[dict[str, Path], set[str]]:
    """Return the metadata directories by normalised distribution name, and the possible module names."""
    metadata = sorted(Path(entry) for entry in entries if entry.endswith((".dist-info", ".egg-info")))
    distributions = {path.stem.partition("-")[0].replace(".", "_").lower(): path for path in metadata}
    return distributions, {entry.rpartition("/")[2].partition(".")[0] for entry in entries}


@cache
def _index_top_level_modules(entries: frozenset[str]) -> dict[str, list[Path]]:
    """Return the metadata directories by top-level module, such as that of scikit-learn for `sklearn`."""
    index = defaultdict(list)
    for distribution in _index_entries(entries)[0].values():
        for module in set(re.findall(r"(?m)^\w+", _read_first_file(distribution, "top_level.txt", "RECORD"))):
            index[module].append(distribution)
    return index


def _read_version(distribution: Path) -> str:
    match = re.search(r"(?m)^Version: *(\S+)", _read_first_file(distribution, "METADATA", "PKG-INFO", "", size=4096))
    return match[1] if match else UNKNOWN_VERSION


def _read_first_file(directory: Path, *names: str, size: int = -1) -> str:
    for name in names:
        with suppress(OSError), (directory / name).open(errors="replace") as file:
            return file.read(size)
    return ""
