"""Locate and lint the data files named in `ranges`, and make their paths relative to the workspace."""

from collections.abc import Iterator
from pathlib import Path

from tma.engine.canonical import Json, hash_file
from tma.errors import Diagnostic, format_path
from tma.plan.document import Document, KeyPath, as_list
from tma.plan.workspace import Workspace

MAX_TRACK_FILE_BYTES = 2_000_000_000
PREPARED_FILES = {"ships": "data/ships.csv"}  # Outputs of `tma prepare`, relative to the workspace.


def resolve_recordings(plan: Document, keys: KeyPath, workspace: Workspace) -> Iterator[Diagnostic]:
    for index, recording in enumerate(plan[keys]):
        file_keys = (*keys, index, "files")
        paths = [plan.resolve_path(file_keys, raw_path) for raw_path in as_list(recording["files"])]
        recording["files"] = [workspace.to_relative_path(path) or str(path) for path in paths]
        for path in paths:
            yield from _lint_file_path(plan, file_keys, path, workspace, "The path is relative to this file.")


def resolve_track_file(plan: Document, keys: KeyPath, workspace: Workspace) -> Iterator[Diagnostic]:
    """Resolve `file` relative to the YAML file that names it, or else to the workspace, and verify its `digest`."""
    ranges, file_keys = plan[keys], (*keys, "file")
    sibling_path = plan.resolve_path(file_keys, ranges["file"])
    fix = "The path is relative to this file, or to the workspace."
    path = sibling_path if sibling_path.is_file() else (workspace.root / ranges["file"]).resolve()
    for name in (name for name, file in PREPARED_FILES.items() if file == ranges["file"]):
        fix = f"Run `tma prepare {name}`."
    ranges["file"] = workspace.to_relative_path(path) or str(path)
    if diagnostics := list(_lint_file_path(plan, file_keys, path, workspace, fix)):
        yield from diagnostics
    elif (size := path.stat().st_size) > MAX_TRACK_FILE_BYTES:
        message = f"expected a file of at most {MAX_TRACK_FILE_BYTES / 1e9:g} GB, found {size / 1e9:.1f} GB"
        yield plan.make_diagnostic("too-large", file_keys, message, "Reduce the number of days, ships or columns.")
    elif "digest" not in ranges:
        message = f"expected the digest of {format_path(path)}, found none"
        yield plan.make_diagnostic("missing-pin", file_keys, message, f"Add `digest: {hash_file(path)}` beside it.")
    elif (actual_digest := hash_file(path)) != ranges["digest"]:
        message = f"expected {format_path(path)} to have the pinned digest, found {actual_digest}"
        yield plan.make_diagnostic("file-changed", (*keys, "digest"), message, "Restore the file, or update `digest`.")


def _lint_file_path(plan: Document, keys: KeyPath, path: Path, workspace: Workspace, fix: str) -> Iterator[Diagnostic]:
    if workspace.to_relative_path(path) is None:
        message = f"expected a file inside the workspace, found {format_path(path)}"
        yield plan.make_diagnostic("outside-workspace", keys, message, "Copy the file into the workspace.")
    elif not path.is_file():
        yield plan.make_diagnostic(
            "unknown-reference", keys, f"expected a file at {format_path(path)}, found none", fix
        )


def lint_ship_overlap(plan: Document) -> Iterator[Diagnostic]:
    """Reject splits that could contain the same ship: those with the same role, or with different `shares`."""
    previous_splits: dict[str, Json] = {}
    for name, split in plan.data["dataset"]["splits"].items():
        if (ranges := split["ranges"])["kind"] != "tracks":
            continue
        keys = ("dataset", "splits", name)
        if not ranges["shares"][split["role"]]:
            message = f"expected shares.{split['role']} above 0 for the split '{name}', found 0"
            yield plan.make_diagnostic("ranges-impossible", keys, message, "Set `shares` in the ranges.", at_key=True)
        for other_name, other_split in previous_splits.items():
            has_same_ships = other_split["role"] == split["role"] and other_split["ranges"]["file"] == ranges["file"]
            if has_same_ships or other_split["ranges"]["shares"] != ranges["shares"]:
                message = f"expected disjoint sets of ships, but splits '{other_name}' and '{name}' could overlap"
                fix = "Give each role one split, with the same `shares`. To vary a setting, use a `sweep:`."
                yield plan.make_diagnostic("ship-reused", keys, message, fix, at_key=True)
        previous_splits[name] = split
