"""Attribute an access to user code or to a library, from the call stack."""

from collections.abc import Collection, Iterator
from functools import cache
from pathlib import Path
from types import FrameType

from tma.engine.ownership import is_installed, is_user_file

# An access through these modules is attributed to their caller.
ENVIRONMENT_MODULES = ("os", "collections")
PATH_MODULES = ("os", "genericpath", "posixpath", "pathlib", "glob")
IMPORT_MODULES = ("importlib", "_frozen_importlib", "_frozen_importlib_external")


def find_caller(frame: FrameType, skipped_modules: Collection[str]) -> FrameType:
    """Return the innermost frame that is not in one of the top-level `skipped_modules`."""
    while frame.f_back and str(frame.f_globals.get("__name__")).partition(".")[0] in skipped_modules:
        frame = frame.f_back
    return frame


def is_user_frame(frame: FrameType, user_sources: Collection[str]) -> bool:
    """`user_sources` are the files that count as user code even if they are installed."""
    return frame.f_code.co_filename in user_sources or _is_user_source(frame.f_code.co_filename)


def has_user_frame(frame: FrameType, user_sources: Collection[str]) -> bool:
    return any(is_user_frame(caller, user_sources) for caller in _walk_stack(frame))


def is_library_access(frame: FrameType, kind: str) -> bool:
    """Return whether the access is a library's import-time read or a module search, rather than by user code."""
    for caller in _walk_stack(frame):
        file = caller.f_code.co_filename
        if kind == "listed" and "importlib" in file:
            return True
        if _is_user_source(file):
            return False
        if caller.f_code.co_name == "<module>" and is_installed(Path(file)) and caller.f_globals["__name__"][0] != "_":
            return True
    return False


@cache
def _is_user_source(file: str) -> bool:
    return not file.startswith("<") and is_user_file(Path(file))


def _walk_stack(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back
