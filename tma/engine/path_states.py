"""What code can learn about a path without opening a file: its type, its size and a directory's entries."""

import os
import stat
from contextlib import suppress

ABSENT, DIRECTORY = "absent", "directory"
PathState = str | int  # `ABSENT`, `DIRECTORY`, or the size of a file in bytes.
Listing = list[str] | None  # The names in a directory, with "/" after each subdirectory. None if it cannot be listed.


def get_path_state(path: str) -> PathState:
    """Return the state of `path`. Devices and pipes count as absent, because they have no stable content."""
    with suppress(OSError, ValueError):
        if stat.S_ISREG((result := os.stat(path)).st_mode):
            return result.st_size
        if stat.S_ISDIR(result.st_mode):
            return DIRECTORY
    return ABSENT


def list_directory(directory: str, code_root: str) -> Listing:
    """Return the listing of `directory`, without the entries that Python, git and tma itself create."""
    generated = ("__pycache__", *((".git", ".tma", "experiments") if directory == code_root else ()))
    try:
        return sorted(
            entry.name + "/" * entry.is_dir() for entry in os.scandir(directory) if entry.name not in generated
        )
    except (OSError, ValueError):
        return None
