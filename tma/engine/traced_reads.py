"""What user code read in its last run, and the current state of those inputs. See `tma.engine.tracer`."""

import json
import os
import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from tma.engine.canonical import hash_json, shorten_digest
from tma.engine.descriptions import ExtendedReads, Reads
from tma.engine.import_graph import parse_source
from tma.engine.ownership import is_tma_file, is_user_file
from tma.engine.path_states import ABSENT, DIRECTORY, Listing, PathState, get_path_state, list_directory
from tma.engine.snapshot import Snapshot, get_file_stat
from tma.engine.tracer import TRACE_FILE_PREFIX, get_tracer, hash_path
from tma.engine.user_code import find_import_root
from tma.engine.variables import compute_fingerprints, mask_values, select_fingerprints
from tma.errors import Failure, format_path

MAX_DIRECTORY_FILES = 1000

Events = Mapping[str, list[tuple[str, Any]]]  # The subject and detail of each event, by kind.


class Trace(NamedTuple):
    """The inputs of a stage's user code. All paths are absolute."""

    files: list[str]  # May include missing files: the code tried to open them, or a setting only resembles a path.
    opened: list[str]  # Files that only a C library opened.
    probed: list[str]
    listed: list[str]  # Directories that the code listed.
    timed: list[str]  # Files whose timestamps were read, and directories outside the workspace that a setting names.
    modules: dict[str, str]  # The import root of each top-level user module.
    named: list[list[str]]  # Pairs of a setting's value and a file that it may refer to.
    libraries: list[str]
    variables: list[str]
    is_extended: bool = True  # False if it comes from a record without `ExtendedReads`.


class ObservedState(NamedTuple):
    """The state that a run saw. If it has changed since, the output is stored under a key that no longer matches."""

    paths: Mapping[str, PathState] = {}
    listings: Mapping[str, Listing] = {}
    fingerprints: Mapping[str, str] | None = None  # A cluster worker's environment can differ from this process's.


def collect_trace(output: Path, code_root: Path, snapshot: Snapshot) -> tuple[Trace, ObservedState]:
    """Parse and delete the trace files in `output`. Files that the stage wrote do not count as inputs."""
    trace_files = list(output.glob(f"{TRACE_FILE_PREFIX}*"))
    events = _parse_events(trace_files)
    for file in trace_files:
        file.unlink()
    written = {path for path, _ in events["wrote"]} | {
        path for path, file_stat in events["read"] if not file_stat and get_file_stat(path)
    }
    outputs = written | {path for path, _ in events["modified"]}
    read = [(path, file_stat) for path, file_stat in events["read"] if path not in written]
    directories = {
        Path(path) for path, _ in events["directory"] if not any(file.startswith(f"{path}/") for file in written)
    }
    internal = {directory for directory in directories if directory.is_relative_to(code_root)}
    files = {path for path, _ in read} | {str(file) for directory in internal for file in _walk_files(directory)}
    # SQLite's readers update the shared-memory file of a database through mmap, which causes no event.
    opened = [(p, stat) for p, stat in events["opened"] if not (p in files or p in outputs or p.endswith("-shm"))]
    _require_unchanged(read, snapshot, stat_fields=slice(None))
    _require_unchanged(opened, snapshot, stat_fields=slice(2))  # SQLite also changes the ctime of its log.
    probed = {path: state for path, state in events["probed"] if path not in outputs and path not in files}
    listings = {path: _merge_outputs(path, names, outputs, code_root) for path, names in events["listed"]}
    trace = Trace(
        sorted(files),
        sorted({path for path, _ in opened}),
        sorted(probed),
        sorted({*listings, *map(str, internal)}),
        sorted({*map(str, directories - internal), *(p for p, stat in events["timed"] if stat and p not in outputs)}),
        {name: str(root) for name, root in sorted(events["module"])},
        sorted([text, str(path)] for text, path in set(events["named"]) if str(path) in files),
        sorted({name for name, _ in events["library"]}),
        sorted({name for name, _ in events["variable"]}),
    )
    return trace, ObservedState(probed, listings, dict(events["environment"]).get(""))


def hash_inputs_so_far() -> list[str]:
    """In a worker, return digests of the user inputs that it has read so far, which a checkpoint must match."""
    if not (tracer := get_tracer()):
        return []
    tracer.record_pending_events()
    events = _parse_events([tracer.trace_path])
    outputs = {path for path, _ in (*events["wrote"], *events["modified"])}

    def select_inputs(*kinds: str) -> dict[str, Any]:
        accesses = (access for kind in kinds for access in events[kind])
        return {path: detail for path, detail in accesses if path not in outputs and is_user_file(Path(path))}

    files = (Snapshot()[Path(path)].digest for path in select_inputs("read", "opened"))
    variables = select_fingerprints(dict(events["variable"]), dict(events["environment"])[""])
    states = (*select_inputs("probed").values(), *select_inputs("listed").values())
    state_digests = (hash_json(state) for state in states if state not in (ABSENT, DIRECTORY))
    return sorted(filter(None, (*files, *variables.values(), *state_digests)))


def describe_reads(
    trace: Trace,
    observed: ObservedState,
    snapshot: Snapshot,
    code_root: Path,
    get_name: Callable[[Path], str],
    static_files: Mapping[str, str],
    libraries: dict[str, str],
) -> Reads:
    """Return the state of the traced inputs, except `static_files`, which the stage's description includes."""
    present = {path: get_name(path) for path in _filter_user_paths(trace.files) if snapshot[path].digest}
    tma_paths = (Path(path) for path in trace.files if is_tma_file(Path(path)))
    context = {
        "tma": {str(path): snapshot[path].digest for path in tma_paths},
        "modules": {name: str(find_import_root(name)) for name in trace.modules},
    }
    extended = _describe_extended_reads(trace, observed, snapshot, code_root, get_name) if trace.is_extended else {}
    return {
        "files": {name: snapshot[path].digest for path, name in present.items() if name not in static_files},
        "named": {text: present[Path(path)] for text, path in trace.named if Path(path) in present},
        "modules": {
            name: get_name(Path(root, f"{name}.py")).rpartition("/")[0] for name, root in trace.modules.items()
        },
        "aliases": {hash_path(path): name for path, name in present.items()},
        "context": shorten_digest(hash_json(context), 16),
        "libraries": libraries,
        **extended,
    }


def _describe_extended_reads(
    trace: Trace, observed: ObservedState, snapshot: Snapshot, code_root: Path, get_name: Callable[[Path], str]
) -> ExtendedReads:
    def describe_listing(directory: str) -> Listing:
        names = observed.listings.get(directory, list_directory(directory, str(code_root)))
        return names if not names or Path(directory).is_relative_to(code_root) else [hash_json(names)]

    def hash_file_stats(path: Path) -> str:
        return shorten_digest(hash_json({str(file): get_file_stat(file) for file in (path, *_walk_files(path))}), 16)

    unreadable = (path for path in _filter_user_paths([*trace.files, *trace.opened]) if not snapshot[path].digest)
    # Resolving a path probes its parents, and those of the workspace and of Python always exist.
    parents = {parent for root in (code_root, Path(sys.prefix)) for parent in (root, *root.parents)}
    paths = sorted({*unreadable, *_filter_user_paths(trace.probed)} - parents)
    fingerprints = observed.fingerprints
    if fingerprints is None:
        fingerprints = compute_fingerprints(os.environ) if trace.variables else {}
    variables = select_fingerprints(trace.variables, fingerprints)
    states = {get_name(path): observed.paths.get(str(path), get_path_state(str(path))) for path in paths}
    return {
        "opened": {get_name(p): snapshot[p].digest for p in _filter_user_paths(trace.opened) if snapshot[p].digest},
        "paths": {mask_values(name, variables) if state == ABSENT else name: state for name, state in states.items()},
        "listings": {get_name(Path(directory)): describe_listing(directory) for directory in trace.listed},
        "file_stats": {get_name(path): hash_file_stats(path) for path in map(Path, trace.timed)},
        "variables": variables,
    }


def find_imported_modules(trace: Trace, snapshot: Snapshot) -> set[str]:
    """Return the top-level modules that the traced source files import."""
    names: set[str] = set()
    for path in (Path(file) for file in trace.files if file.endswith(".py") and not is_tma_file(Path(file))):
        with suppress(SyntaxError, ValueError):
            names |= {name.partition(".")[0] for name in parse_source(snapshot[path].content or b"").imports}
    return names - {""}


def _parse_events(trace_files: Iterable[Path]) -> Events:
    events = defaultdict(list)
    for file in trace_files:
        for kind, subject, detail in map(json.loads, file.read_bytes().splitlines()):
            events[kind].append((subject, detail))
    return events


def _require_unchanged(accesses: list[tuple[str, Any]], snapshot: Snapshot, stat_fields: slice) -> None:
    for path, traced_stat in accesses:
        stats = (traced_stat, get_file_stat(path), snapshot[Path(path)].file_stat)
        if not is_tma_file(Path(path)) and len({tuple((stat or [])[stat_fields]) for stat in stats}) > 1:
            raise Failure(
                f"{format_path(Path(path))} changed while the plan ran, so the result is discarded. Apply again."
            )


def _merge_outputs(directory: str, traced_names: Listing, outputs: Collection[str], code_root: Path) -> Listing:
    """Return the current listing if only the stage's own `outputs` changed it, and otherwise `traced_names`."""
    current_names = list_directory(directory, str(code_root))
    changed_names = set(traced_names or ()) ^ set(current_names or ())
    return current_names if all(str(Path(directory, name)) in outputs for name in changed_names) else traced_names


def _filter_user_paths(paths: Iterable[str]) -> Iterator[Path]:
    return (path for path in map(Path, paths) if not is_tma_file(path))


def _walk_files(directory: Path) -> Iterator[Path]:
    files = (path for path in directory.rglob("*") if "__pycache__" not in path.parts and os.path.isfile(path))
    return islice(files, MAX_DIRECTORY_FILES)
