"""Classify files as tma's, installed or the user's, and convert user paths to and from their names in a record."""

import os
import sys
import sysconfig
from functools import cache
from pathlib import Path, PurePosixPath

from tma.engine.import_graph import PACKAGE_DIRECTORY
from tma.package_data import REGISTRY, SCHEMAS

_PREFIX_DIRECTORIES = ("bin", "etc", "include", "lib", "lib64", "libexec", "sbin", "share")


def is_tma_file(path: Path) -> bool:
    return any(map(path.is_relative_to, (PACKAGE_DIRECTORY, SCHEMAS, REGISTRY)))


def is_installed(path: Path) -> bool:
    """Return whether `path` belongs to Python, a non-editable installed package or the operating system."""
    return not {"site-packages", "dist-packages"}.isdisjoint(path.parts) or f"{path}/".startswith(
        _list_install_directories()
    )


def is_user_file(path: Path) -> bool:
    return not (is_installed(path) or is_tma_file(path))


@cache
def _list_install_directories() -> tuple[str, ...]:
    directories = [sysconfig.get_path("stdlib"), "/bin", "/etc", "/lib", "/lib64", "/proc", "/sbin", "/sys"]
    prefixes = (sys.prefix, sys.base_prefix, "/usr")
    directories += [f"{prefix}/{name}" for prefix in prefixes for name in _PREFIX_DIRECTORIES]
    # Environment modules and `pip install --target` install packages in directories with arbitrary names.
    directories += [directory for directory in sys.path if directory and any(Path(directory).glob("*.dist-info"))]
    return tuple(
        {f"{resolve(directory)}/" for directory in directories for resolve in (os.path.abspath, os.path.realpath)}
    )


def to_recorded_name(path: Path, code_root: Path) -> str:
    """Return `code/<path>` for a file under `code_root`, and `outside/<parent levels>/<path>` for any other.

    Both forms preserve relative paths between files, so that a copy runs like the original.
    """
    parts = Path(os.path.relpath(path, code_root)).parts
    parent_levels = parts.count("..")
    return "/".join(("outside", str(parent_levels), *parts[parent_levels:]) if parent_levels else ("code", *parts))


def resolve_recorded_name(name: str, code_root: Path) -> Path:
    """Return the path for a recorded `name`. This is the inverse of `to_recorded_name`."""
    kind, *parts = PurePosixPath(name).parts
    if kind == "outside":
        return Path(os.path.normpath(code_root.joinpath(*[".."] * int(parts[0]), *parts[1:])))
    return code_root.joinpath(*parts)
