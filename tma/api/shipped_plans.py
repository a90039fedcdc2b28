"""Copy a plan that comes with tma into a workspace."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from tma.api.paths import AnyPath
from tma.errors import build_refusal, format_path, suggest_choice
from tma.package_data import PLANS
from tma.plan.document import walk_values
from tma.plan.extends import list_shipped_plans
from tma.plan.workspace import Workspace
from tma.plan.yaml_reader import read_yaml


def copy_plan(name: str, folder: AnyPath = ".") -> list[Path]:
    """Copy a shipped plan, the plans that it extends and its code into a workspace's `plans/`.

    Args:
        name: Its path among the shipped plans, which `tma copy` lists.
        folder: Any directory inside the workspace.

    Returns:
        The paths of the copies, the plan first. No file is overwritten.

    Example:
        >>> [path.name for path in tma.copy_plan("examples/particle-filter.yaml")]
        ['particle-filter.yaml', 'particle_filter.py']
    """
    if name not in (names := list_shipped_plans()):
        raise build_refusal(
            "unknown-reference", f"expected a shipped plan, found '{name}'", suggest_choice(name, names)
        )
    source_root, target_root = PLANS.resolve(), Workspace.find_enclosing(Path(folder)).root / "plans"
    sources = {target_root / file.relative_to(source_root): file for file in _iter_plan_files(source_root / name)}
    for path, source in sources.items():
        if path.exists() and path.read_bytes() != source.read_bytes():
            message = f"{format_path(path)} already exists with other content, and is never overwritten"
            raise build_refusal("already-exists", message, "Rename or remove it.")
    for path in (path for path in sources if not path.exists()):
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(sources[path], path)  # Do not copy permissions: the installed package may be read-only.
    return list(sources)


def _iter_plan_files(file: Path) -> Iterator[Path]:
    yield file
    document = read_yaml(file)
    for keys, value in walk_values(document.data):
        if keys == ("extends",):
            yield from _iter_plan_files(document.resolve_path(keys, value))
        elif keys[-1:] in (("function",), ("fit",)) and (source := value.rpartition(":")[0]).endswith(".py"):
            yield document.resolve_path(keys, source)
