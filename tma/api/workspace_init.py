"""Create a workspace."""

import shutil
from pathlib import Path

from tma.api.paths import AnyPath
from tma.engine.import_graph import PACKAGE_DIRECTORY
from tma.errors import build_refusal, format_path
from tma.package_data import SCHEMAS


def init(folder: AnyPath) -> Path:
    """Create a workspace with a registry, a pinned starter plan and editor schemas. No file is overwritten.

    Args:
        folder: The workspace's directory, which is created if it is missing.

    Returns:
        The path of the starter plan.

    Example:
        >>> tma.init("new").as_posix()
        'new/plans/starter.yaml'
    """
    folder = Path(folder)
    sources = {folder: PACKAGE_DIRECTORY / "starter", folder / "schemas": SCHEMAS}
    files = {
        target / file.relative_to(source): file for target, source in sources.items() for file in source.rglob("*.*")
    }
    if existing := [path for path in files if path.exists()] or [folder] * folder.is_file():
        raise build_refusal(
            "already-exists",
            f"{format_path(existing[0])} already exists, and is never overwritten",
            "Choose a new directory.",
        )
    for path, source in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, path)  # Do not copy permissions: the installed package may be read-only.
    return folder / "plans" / "starter.yaml"
