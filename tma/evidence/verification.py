"""Verify a record: its file digests, then the provenance chain from each output to the pinned data."""

from collections.abc import Iterator
from pathlib import Path

from tma.engine.cache_keys import compute_cache_key
from tma.engine.canonical import encode_json, hash_file, shorten_digest
from tma.engine.descriptions import RecordedStage
from tma.engine.store import hash_outputs
from tma.errors import Diagnostic, Refusal, format_path
from tma.evidence.migration import recompute_record_digest
from tma.evidence.records import RECORD_VERSION, VIEW_FILES, Record
from tma.evidence.seals import has_valid_seal

_RESTORE_FIX = "Restore the record from git. If there is no good copy, delete it and apply its plan again."


def load_verified_record(directory: Path) -> Record:
    if diagnostics := check_record(directory):
        raise Refusal(*diagnostics)
    return Record(directory)


def check_record(directory: Path, descendants: tuple[Path, ...] = ()) -> list[Diagnostic]:
    record, file = Record(directory), directory / "manifest.json"
    if not file.is_file():
        fix = "A record is a directory such as experiments/<id>/001-3fa94c1e. `tma list` shows them."
        return [Diagnostic("not-a-record", f"expected {format_path(file)}, found none", fix)]
    try:
        is_intact = has_valid_seal(record.stored_manifest) and encode_json(record.stored_manifest) == file.read_bytes()
    except (ValueError, RecursionError):
        is_intact = False
    if not is_intact:
        return [
            Diagnostic("record-damaged", f"{format_path(file)} does not match the digest in its `seal`", _RESTORE_FIX)
        ]
    if (version := record.stored_manifest.get("schema_version")) not in range(1, RECORD_VERSION + 1):
        return [
            Diagnostic(
                "record-too-new",
                f"{format_path(file)} was written by a later version of tma (schema_version={version})",
                "Upgrade tma.",
            )
        ]
    if diagnostics := [Diagnostic("record-damaged", message, _RESTORE_FIX) for message in _check_file_digests(record)]:
        return diagnostics
    diagnostics = [
        Diagnostic("broken-provenance", f"{format_path(file)}: {error}", _RESTORE_FIX)
        for error in _check_provenance(record)
    ]
    for stage in record.manifest["stages"].values():
        if stage["parent_record"] and directory not in descendants:
            diagnostics += _check_parent_record(record, stage, (*descendants, directory))
    return diagnostics


def _check_file_digests(record: Record) -> Iterator[str]:
    expected_digests = record.manifest["files"]
    present = {file.relative_to(record.folder).as_posix() for file in record.folder.rglob("*") if file.is_file()}
    for name, digest in expected_digests.items():
        if name not in present:
            yield f"{format_path(record.folder / name)} is missing"
        elif (actual := hash_file(record.folder / name)) != digest:
            yield (
                f"{format_path(record.folder / name)} was recorded as {shorten_digest(digest, 16)}, "
                f"and is now {shorten_digest(actual, 16)}"
            )
    for name in sorted(present - {*expected_digests, *VIEW_FILES, "manifest.json"}):
        if not any(part.startswith((".", "__pycache__")) for part in name.split("/")):  # Created by other tools.
            yield f"{format_path(record.folder / name)} is not part of the record"


def _check_provenance(record: Record) -> Iterator[str]:
    stages, files = record.manifest["stages"], record.manifest["files"]
    if recompute_record_digest(record.manifest) != record.manifest["digest"]:
        yield "its digest does not match its stages"
    for name, stage in stages.items():
        if compute_cache_key(stage) != stage["key"] or hash_outputs(stage["outputs"]) != stage["digest"]:
            yield f"the key or digest of {name} does not match its description"
        for alias, source in stage["sources"].items():
            if source not in stages or stages[source]["digest"] != stage["inputs"][alias]:
                yield f"the input {alias} of {name} does not match the output of {source}"
        for output, path in stage["recorded"].items():
            if output != "verdict.json" and files.get(path) != stage["outputs"][output]:
                yield f"{path} is not the output of {name}"
    for split, pin in record.plan["pins"].items():
        if (data_stage := stages.get(f"data/{split}")) and data_stage["digest"] != pin:
            yield f"data/{split} does not match the digest that the plan pins"


def _check_parent_record(record: Record, stage: RecordedStage, descendants: tuple[Path, ...]) -> list[Diagnostic]:
    assert stage["parent_record"]
    parent = record.workspace / stage["parent_record"]
    if not parent.is_dir():
        message = f"{record.name} takes a model from {stage['parent_record']}, which is missing"
        return [Diagnostic("broken-provenance", message, "Restore that record.")]
    if diagnostics := check_record(parent, descendants):
        return diagnostics
    if stage["outputs"]["weights.npz"] in Record(parent).manifest["files"].values():
        return []
    return [
        Diagnostic("broken-provenance", f"{record.name} uses weights that {stage['parent_record']} lacks", _RESTORE_FIX)
    ]
