"""The rule for reusing the output of user code: every input that it read must be in the same state.

The store applies it by hashing `Reads` into the cache key. To restore from a record, the recorded reads are converted
back to a `Trace`, described by the same code, and compared.
"""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from tma.engine.context import RecordedTraining
from tma.engine.descriptions import Origin, Reads, StageCode, StageDescription
from tma.engine.ownership import is_installed, resolve_recorded_name
from tma.engine.path_states import ABSENT
from tma.engine.traced_reads import Trace
from tma.engine.tracer import hash_path
from tma.engine.user_code import find_import_root
from tma.engine.variables import expand_values, has_same_key


def is_extended(reads: Reads) -> bool:
    return "variables" in reads


def has_extended_reads(stage: StageCode) -> bool:
    return "reads" in stage and is_extended(stage["reads"])


def get_file_digests(reads: Reads) -> dict[str, str]:
    """Return the digest of each file that Python or a C library opened."""
    return reads["files"] | reads.get("opened", {})


def get_library_versions(stage: StageDescription) -> dict[str, str]:
    """Return the versions of the libraries that `stage` imports, directly or indirectly."""
    return stage["libraries"] | (stage["reads"]["libraries"] if "reads" in stage else {})


def drop_system_files(reads: Reads, code_root: Path) -> Reads:
    """Return `reads` without programs such as /bin/sh, which tma 0.2 recorded as user files."""

    def is_system_file(name: str) -> bool:
        absolute_path = Path("/", *name.split("/")[2:])  # The original path, if only "/" contains it and the workspace.
        is_absolute = reads["aliases"].get(hash_path(absolute_path)) == name
        path = absolute_path if is_absolute else resolve_recorded_name(name, code_root)
        return is_installed(path) and name not in reads["named"].values()

    if is_extended(reads):
        return reads
    return reads | {"files": {name: digest for name, digest in reads["files"].items() if not is_system_file(name)}}


def convert_to_trace(reads: Reads, code_root: Path) -> tuple[Trace, dict[Path, str]]:
    """Return the trace that the recorded `reads` imply in this workspace, and the recorded name of each path."""
    module_roots = {module: _locate_module(module, root, code_root) for module, root in reads["modules"].items()}
    recorded_names: dict[Path, str] = {}

    def resolve_name(name: str) -> str:
        path = resolve_recorded_name(expand_values(name, reads.get("variables", {})), code_root)
        for module, recorded_root in reads["modules"].items():
            if name.startswith((f"{recorded_root}/{module}/", f"{recorded_root}/{module}.")):
                path = module_roots[module] / name.removeprefix(f"{recorded_root}/")
        recorded_names[path] = name
        return str(path)

    def resolve_names(names: Iterable[str]) -> list[str]:
        return sorted(map(resolve_name, names))

    trace = Trace(
        resolve_names({*reads["files"], *reads["named"].values()}),
        resolve_names(reads.get("opened", {})),
        resolve_names(reads.get("paths", {})),
        resolve_names(reads.get("listings", {})),
        resolve_names(reads.get("file_stats", {})),
        {module: str(root) for module, root in module_roots.items()},
        [[text, resolve_name(name)] for text, name in reads["named"].items()],
        list(reads["libraries"]),
        list(reads.get("variables", {})),
        is_extended(reads),
    )
    return trace, recorded_names


def merge_traces(recorded: Trace, checked: Trace) -> Trace:
    """Add the trace of a restore check, which runs only part of the training code, to that of the recorded training."""
    fields: dict[str, Any] = {
        field: items + [item for item in getattr(checked, field) if item not in items]
        for field, items in recorded._asdict().items()
        if isinstance(items, list)
    }
    return recorded._replace(**fields, modules=checked.modules)


def describe_restore(training: RecordedTraining, current: StageDescription) -> tuple[Origin, str]:
    """Return the origin of the restored `training`, and sentences that state what was and was not checked."""
    recorded = training.stage
    if not training.has_restore_check:
        caveat = " It did not run: its code, files and libraries match the record."
        if not has_extended_reads(recorded):
            caveat += (
                " That record does not list directories, absent files, files that C libraries opened, environment"
                " variables or indirect dependencies, so those were not checked."
            )
        return "restored", caveat
    if (
        recorded["origin"] == "witnessed"
        or (recorded["code"], recorded["libraries"]) != (current["code"], current["libraries"])
        or describe_changed_libraries(get_library_versions(recorded), get_library_versions(current))
    ):
        return "witnessed", " It was trained under other code, but has passed its witness."
    return "restored", ""


def update_replayed_reads(recorded: Reads, replayed: Reads) -> Reads:
    """Return `recorded` with the changes that a replay cannot undo, so that its output has a different cache key."""
    reads = recorded.copy()
    reads["libraries"] = {name: replayed["libraries"].get(name, old) for name, old in recorded["libraries"].items()}
    if describe_changed_variables(recorded, replayed):
        reads["variables"] = replayed["variables"]
    return reads


def describe_changed_inputs(old: Reads, new: Reads) -> list[str]:
    """Return a message for each file, path, directory or environment variable that differs."""
    old_files, new_files = get_file_digests(old), get_file_digests(new)
    messages = [f"{name} changed" for name, digest in old_files.items() if new_files.get(name) != digest]
    return messages + describe_changed_states(old, new) + describe_changed_variables(old, new)


def describe_changed_states(old: Reads, new: Reads) -> list[str]:
    """Return a message for each probed path, listing and file timestamp that differs."""
    old_paths = old.get("paths", {})
    opened_paths = {name: "opened" for name in get_file_digests(new) if old_paths.get(name) == ABSENT}
    listings = _diff_common_keys(old.get("listings", {}), new.get("listings", {}))
    file_stats = _diff_common_keys(old.get("file_stats", {}), new.get("file_stats", {}))
    return [
        *(
            f"{name} {'appeared' if before == ABSENT else 'changed'}"
            for name, before, _ in _diff_common_keys(old_paths, new.get("paths", {}) | opened_paths)
        ),
        *(f"the files in {name} changed" for name, _, _ in listings),
        *(f"{name} was modified" for name, _, _ in file_stats),
    ]


def describe_changed_variables(old: Reads, new: Reads) -> list[str]:
    """Return a message for each environment variable that differs, or whose fingerprints have different keys."""
    if not (is_extended(old) and is_extended(new)):
        return []
    messages = []
    for name in old["variables"] | new["variables"]:
        if (before := old["variables"].get(name)) != (after := new["variables"].get(name)):
            is_comparable = not (before and after) or has_same_key(before, after)
            change = "changed" if is_comparable else "cannot be compared, because another account recorded it"
            messages.append(f"the environment variable {name} {change}")
    return messages


def describe_changed_libraries(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    return [f"{name} changed from {before} to {after}" for name, before, after in _diff_common_keys(old, new)]


def _diff_common_keys(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[tuple[str, Any, Any]]:
    return ((key, value, new[key]) for key, value in old.items() if new.get(key, value) != value)


def _locate_module(module: str, recorded_root: str, code_root: Path) -> Path:
    """Return the import root of `module`. One that is not in the workspace may be installed elsewhere on this host."""
    root = resolve_recorded_name(recorded_root, code_root)
    is_in_workspace = root.is_relative_to(code_root) and ((root / module).is_dir() or any(root.glob(f"{module}.*")))
    return root if is_in_workspace else find_import_root(module) or root
