"""Snapshot user files into a record, and replay them from a temporary copy. No code runs inside a record."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from tma.engine.cache_keys import CacheKeyBuilder, filter_user_files, format_names
from tma.engine.cache_resolver import StageRequest
from tma.engine.canonical import collect_strings, write_atomically
from tma.engine.context import ExecutionContext, ReplayConfig
from tma.engine.descriptions import Reads
from tma.engine.listener import Listener
from tma.engine.ownership import resolve_recorded_name
from tma.engine.path_states import ABSENT, DIRECTORY, PathState
from tma.engine.reuse import get_file_digests
from tma.engine.snapshot import Snapshot, get_file_stat
from tma.engine.stage import Graph, Stage
from tma.engine.store import Store
from tma.errors import build_refusal, format_path
from tma.evidence.records import Record

REPLAY_SUFFIX = "~replay"  # Appended to the plan identifier of a replay.
_SNAPSHOT_PREFIXES = ("code/", "outside/")


def collect_source_snapshots(
    requests: Iterable[StageRequest], key_builder: CacheKeyBuilder, listener: Listener
) -> dict[str, bytes]:
    """Return the contents from which the run's cache keys were computed, by path in the record.

    Hidden files often contain secrets, so only their digests are recorded.
    """
    paths: dict[str, Path] = {}
    for request in requests:
        stage, recordings = request.stage, request.stage.split["recordings"] if request.stage.split else []
        names = [
            *filter_user_files(request.static_description["code"]),
            *(get_file_digests(request.reads) if request.reads else ()),
        ]
        paths |= {name: key_builder.user_paths[name] for name in names if name not in stage.user_files}
        paths |= {
            f"code/{file}": key_builder.user_paths[file] for recording in recordings for file in recording["files"]
        }
    snapshots = {}
    for name, path in paths.items():
        if (content := key_builder.snapshot[path].content) is None:
            continue
        if name.endswith(".py"):
            snapshots[name] = content.replace(b"\r\n", b"\n")
        elif not any(part.startswith(".") for part in name.split("/")):
            snapshots[name] = content
    for verb, names in {
        "holds copies of": [name for name in snapshots if not name.endswith(".py")],
        "holds only the digests of": [name for name in paths if name not in snapshots],
    }.items():
        if names:
            listener.say(f"The record {verb} {format_names([format_path(paths[name]) for name in names])}.")
    return dict(sorted(snapshots.items()))


@contextmanager
def open_replay_context(record: Record, graph: Graph, store: Store | None = None) -> Iterator[ExecutionContext]:
    """Yield a context that runs `graph` in a temporary directory, with the code and files of `record`.

    If `store` is None, the context uses an empty temporary store.
    """
    reads, files = _get_recorded_reads(record, graph), list_replay_files(record, graph)
    placeholders = _collect_path_states(reads.values())
    referenced_names = [
        name
        for stage_reads in reads.values()
        for name in (*stage_reads["modules"].values(), *stage_reads["aliases"].values())
    ]
    names = [*files, *placeholders, *referenced_names]
    depth = max((int(name.split("/")[1]) for name in names if name.startswith("outside/")), default=0)
    with tempfile.TemporaryDirectory(prefix="tma-replay-") as scratch:
        # The workspace's parent directories get a name that cannot collide with a user directory.
        root = Path(scratch).resolve().joinpath(*[".workspace"] * (depth + 1))
        root.mkdir(parents=True)
        paths = {name: _require_inside_scratch(resolve_recorded_name(name, root), scratch, record) for name in names}
        for name, original in files.items():
            if name in record.manifest["files"]:
                write_atomically(paths[name], original.read_bytes())
            elif not paths[name].exists():
                paths[name].parent.mkdir(parents=True, exist_ok=True)
                paths[name].symlink_to(original)
        for name, state in placeholders.items():
            _create_placeholder(paths[name], state)
        replay = ReplayConfig(reads, _locate_packages(graph, reads, root))
        store = store or Store(Path(scratch) / "store")
        yield ExecutionContext(record.manifest["id"] + REPLAY_SUFFIX, record.workspace, root, store, replay=replay)


def list_replay_files(record: Record, graph: Graph) -> dict[str, Path]:
    """Return the source of each file in a replay of `graph`: the record's snapshot, or else the original file."""
    reads = _get_recorded_reads(record, graph)
    external = (file for name, stage in graph.items() for file in _iter_external_files(record, stage, reads.get(name)))
    snapshots = (name for name in record.manifest["files"] if name.startswith(_SNAPSHOT_PREFIXES))
    return dict(external) | {name: record.folder / name for name in snapshots}


def _get_recorded_reads(record: Record, graph: Graph) -> dict[str, Reads]:
    stages = record.manifest["stages"]
    return {name: stages[name]["reads"] for name in graph if name in stages and "reads" in stages[name]}


def _collect_path_states(all_reads: Iterable[Reads]) -> dict[str, PathState]:
    """Return the state of each existing path that the code listed in the workspace, or probed."""
    listed: dict[str, PathState] = {}
    probed: dict[str, PathState] = {}
    for reads in all_reads:
        probed |= {name: state for name, state in reads.get("paths", {}).items() if state != ABSENT}
        for directory, entries in reads.get("listings", {}).items():
            if entries is not None and not directory.startswith("outside/"):
                listed[directory] = DIRECTORY
                listed |= {f"{directory}/{entry}": DIRECTORY if entry.endswith("/") else 0 for entry in entries}
    return listed | probed


def _create_placeholder(path: Path, state: PathState) -> None:
    """Create a directory, or a sparse file of the recorded size, unless `path` exists. The code never opened it."""
    with suppress(FileExistsError):
        (path if state == DIRECTORY else path.parent).mkdir(parents=True, exist_ok=True)
        if isinstance(state, int):
            with path.open("xb") as file:
                file.truncate(state)


def _require_inside_scratch(path: Path, scratch: str, record: Record) -> Path:
    if not Path(os.path.normpath(path)).is_relative_to(Path(scratch).resolve()):
        raise build_refusal(
            "record-damaged",
            f"{record.name} refers to {path}, which is outside the replay directory",
            "Restore the record from git.",
        )
    return path


def _iter_external_files(record: Record, stage: Stage, reads: Reads | None) -> Iterator[tuple[str, Path]]:
    """Yield (name, path) for each file that `stage` needs and `record` has no snapshot of.

    Pins verify the data files. If `reads` is None, there are no digests with which to verify the others.
    """
    texts = (
        text for text in collect_strings(stage.user_settings) if reads is None and not PurePosixPath(text).is_absolute()
    )
    for file in (*stage.user_files, *(text for text in texts if ".." not in text)):
        if get_file_stat(record.workspace / file):
            yield f"code/{file}", record.workspace / file
    for name, digest in get_file_digests(reads).items() if reads else ():
        if name not in record.manifest["files"]:
            if Snapshot()[original := resolve_recorded_name(name, record.workspace)].digest != digest:
                message = (
                    f"{record.name} stores only the digest of {format_path(original)}, which is missing or has changed"
                )
                raise build_refusal("file-not-held", message, "Restore the file that the recorded run read.")
            yield name, original


def _locate_packages(graph: Graph, reads: Mapping[str, Reads], root: Path) -> dict[str, Path]:
    """Return the directory under `root` that contains the package of each `package.module:function` reference."""
    module_paths = {name: path for stage_reads in reads.values() for name, path in stage_reads["modules"].items()}
    references = (
        reference for stage in graph.values() for reference in stage.user_functions if ".py:" not in reference
    )
    packages = {reference.partition(":")[0].partition(".")[0] for reference in references}
    return {package: resolve_recorded_name(module_paths.get(package, "code"), root) for package in packages}
