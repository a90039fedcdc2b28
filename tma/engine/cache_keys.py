"""A stage's cache key: a digest of everything that determines its output. Only the local store uses it."""

import json
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from tma.engine.canonical import Json, hash_bytes, hash_json, read_json, shorten_digest, write_json
from tma.engine.context import ExecutionContext, RecordedTraining
from tma.engine.descriptions import Reads, StageDescription
from tma.engine.import_graph import PACKAGE_DIRECTORY, get_cache_directory
from tma.engine.libraries import NUMERICAL_LIBRARIES, get_library_version
from tma.engine.ownership import is_installed, resolve_recorded_name, to_recorded_name
from tma.engine.reuse import convert_to_trace, describe_changed_inputs, describe_changed_libraries, drop_system_files
from tma.engine.snapshot import MAX_FILE_BYTES, Snapshot
from tma.engine.source_digests import get_package_relative_path, get_source_closure, record_initial_digests
from tma.engine.stage import Stage
from tma.engine.traced_reads import ObservedState, Trace, describe_reads, find_imported_modules
from tma.engine.user_code import compute_user_closure
from tma.engine.variables import load_fingerprint_key

KEY_FIELDS = ("function", "settings", "inputs", "code", "libraries", "reads")


class CacheKeyBuilder:
    """Builds stage descriptions from a snapshot of the source files. Create a new instance to pick up later edits."""

    def __init__(self, context: ExecutionContext) -> None:
        self.context, self.snapshot = context, Snapshot()
        self.user_paths: dict[str, Path] = {}  # Every user file encountered so far, by its recorded name.
        self._packages: set[Path] = set()
        self._cached_package_code = cache(self._hash_package_code)
        self._cached_user_code = cache(self._hash_user_code)
        self._cached_version = cache(get_library_version)

    def describe_stage(self, stage: Stage, digests: Mapping[str, str]) -> StageDescription:
        """Return the key fields that are known before `stage` runs. `digests` maps stage names to output digests."""
        package_code = self._cached_package_code((stage.function, *stage.selected_code))
        user_code = self._cached_user_code(stage.user_functions, stage.user_files)
        return {
            "function": stage.function,
            "settings": stage.settings,
            "inputs": {alias: digests[source] for alias, source in stage.inputs.items()},
            "code": dict(sorted((package_code[0] | user_code[0]).items())),
            "libraries": dict(sorted((package_code[1] | user_code[1]).items())),
        }

    def get_user_digests(self, stage: Stage) -> dict[str, str]:
        """Return the digests of the user files that are static dependencies of `stage`."""
        return filter_user_files(self._cached_user_code(stage.user_functions, stage.user_files)[0])

    def list_user_sources(self, stage: Stage) -> list[Path]:
        return [self.user_paths[name] for name in self.get_user_digests(stage) if name not in stage.user_files]

    def load_previous_reads(self, stage: Stage, description: StageDescription) -> Reads | None:
        """Return the current state of the files that the stage's user code last read, or None if it has no trace."""
        if self.context.replay and stage.name in self.context.replay.reads:
            return self.context.replay.reads[stage.name]
        with suppress(OSError, ValueError, TypeError):
            trace = Trace(**read_json(self._get_trace_path(description)))
            return self._describe_reads(trace, ObservedState(), description, self._register_path)
        return None

    def save_trace(self, trace: Trace, observed: ObservedState, description: StageDescription) -> Reads:
        """Save `trace`, and return the state of its inputs."""
        if not self.context.replay:
            write_json(self._get_trace_path(description), trace._asdict())
        return self._describe_reads(trace, observed, description, self._register_path)

    def load_recorded_trace(self, recorded_reads: Reads) -> Trace:
        return convert_to_trace(drop_system_files(recorded_reads, self.context.code_root), self.context.code_root)[0]

    def list_restore_obstacles(self, training: RecordedTraining, description: StageDescription) -> list[str]:
        """Return the changes that prevent restoring `training`. A restore check, if it has one, tests the libraries."""
        root, obstacles = self.context.code_root, []
        libraries = describe_changed_libraries(training.stage["libraries"], description["libraries"])
        if "reads" in training.stage:
            recorded = drop_system_files(training.stage["reads"], root)
            trace, names = convert_to_trace(recorded, root)
            current = self._describe_reads(
                trace, ObservedState(), description | {"code": {}}, lambda path: names.get(path, "")
            )
            obstacles = describe_changed_inputs(recorded, current)
            libraries += describe_changed_libraries(recorded["libraries"], current["libraries"])
        return list(dict.fromkeys(obstacles if training.has_restore_check else obstacles + libraries))

    def build_trace_config(self, stage: Stage, training: RecordedTraining | None) -> Json:
        """Return the configuration with which a worker traces `stage` and runs exactly the source that was hashed."""
        load_fingerprint_key()  # Create it now, or concurrent workers would each create their own.
        ignored = [training.directory] if training else []
        root, replay = self.context.code_root, self.context.replay
        reads = replay.reads.get(stage.name) if replay else None
        locations, aliases = (reads["modules"], reads["aliases"]) if reads else ({}, {})
        modules = self._get_package_roots() | {
            name: resolve_recorded_name(location, root) for name, location in locations.items()
        }
        files = (reference.rpartition(":")[0] for reference in stage.user_functions if ".py:" in reference)
        return {
            "sources": {
                str(path): self.snapshot.read_bytes(path).decode("latin-1") for path in self.list_user_sources(stage)
            },
            "settings": stage.user_settings,
            "may_use_gpu": stage.may_use_gpu,
            "directories": [str(root), *(str((root / file).parent) for file in files)],
            "ignored": list(map(str, (self.context.store.root, get_cache_directory(), *ignored))),
            "modules": {name: str(directory) for name, directory in modules.items()},
            "redirects": {alias: str(resolve_recorded_name(name, root)) for alias, name in aliases.items()},
        }

    def _get_trace_path(self, description: StageDescription) -> Path:
        """Return the trace file's path. It depends on `code_root`, because a trace contains absolute paths."""
        root_digest = shorten_digest(hash_json(str(self.context.code_root)))
        return self.context.store.traces / f"{shorten_digest(compute_cache_key(description), 32)}-{root_digest}.json"

    def _describe_reads(
        self, trace: Trace, observed: ObservedState, description: StageDescription, get_name: Callable[[Path], str]
    ) -> Reads:
        imported = {*trace.libraries, *find_imported_modules(trace, self.snapshot)}
        versions = self._get_versions(imported - {PACKAGE_DIRECTORY.name, *trace.modules, *sys.stdlib_module_names})
        root = self.context.code_root
        return describe_reads(trace, observed, self.snapshot, root, get_name, description["code"], versions)

    def _get_versions(self, libraries: Collection[str]) -> dict[str, str]:
        """Return the version of each of `libraries`. Numba implies SciPy, whose BLAS it calls for `np.dot`."""
        names = {*libraries, *(["scipy"] if "numba" in libraries else [])}
        return {name: self._cached_version(name) for name in sorted(names)}

    def _register_path(self, path: Path) -> str:
        """Add `path` to `user_paths`, and return its recorded name.

        Files of a `package.module:function` are named relative to the package's parent, wherever it is installed.
        """
        package = next(filter(path.is_relative_to, self._packages), None)
        name = to_recorded_name(path, package.parent if package else self.context.code_root)
        self.user_paths[name] = path
        return name

    def _get_package_roots(self) -> dict[str, Path]:
        return self.context.replay.packages if self.context.replay else {}

    def _hash_package_code(self, references: tuple[str, ...]) -> tuple[Json, Json]:
        closure = get_source_closure(references)
        record_initial_digests(closure["files"])
        return closure["files"], self._get_versions(set(closure["libraries"]).intersection(NUMERICAL_LIBRARIES))

    def _hash_user_code(self, references: tuple[str, ...], data_files: tuple[str, ...]) -> tuple[Json, Json]:
        code: Json = {}
        libraries: Json = {}
        code_root = self.context.code_root
        for reference in references:
            closure, root = compute_user_closure(
                reference, code_root, self.snapshot.read_bytes, self._get_package_roots()
            )
            if ".py:" not in reference and (is_installed(root) or not root.is_relative_to(code_root)):
                package = root / reference.partition(":")[0].partition(".")[0]
                self._packages |= {package, package.with_suffix(".py")}
            for file, digest in closure.files.items():
                code[
                    get_package_relative_path(file)
                    if file.is_relative_to(PACKAGE_DIRECTORY)
                    else self._register_path(file)
                ] = shorten_digest(digest, 16)
            libraries |= self._get_versions(closure.libraries)
        for name in data_files:
            path = self.user_paths[name] = code_root / name
            file_stat, digest, _ = self.snapshot[path]
            code[name] = (
                _hash_lines(self.snapshot.read_bytes(path)) if file_stat and file_stat[0] <= MAX_FILE_BYTES else digest
            )
        return code, libraries


def _hash_lines(content: bytes) -> str:
    """Return a digest of `content` that is independent of line endings."""
    return shorten_digest(hash_bytes(b"\n".join(content.splitlines())), 16)


def filter_user_files(code: Mapping[str, str]) -> dict[str, str]:
    return {name: digest for name, digest in code.items() if not name.startswith(f"{PACKAGE_DIRECTORY.name}/")}


def compute_cache_key(description: StageDescription) -> str:
    return hash_json({field: value for field, value in description.items() if field in KEY_FIELDS})


def describe_changes(old: StageDescription, new: StageDescription, inputs: Mapping[str, str]) -> Iterator[str]:
    """Yield the reasons why the stage descriptions `old` and `new` have different keys."""
    for path, before, after in diff_settings(old["settings"], new["settings"]):
        yield f"{path} changed from {format_value(before)} to {format_value(after)}"
    old_reads, new_reads = old.get("reads"), new.get("reads")
    for name, before, after in diff_settings(old["libraries"], new["libraries"]):
        yield f"{name} changed from {format_value(before)} to {format_value(after)}"
    if edited := list_modified_files(old, new):
        yield f"the code in {format_names(edited)} changed"
    if old_reads and new_reads and old_reads != new_reads:
        changes = describe_changed_inputs(old_reads, new_reads)
        indirect = {name: version for name, version in old_reads["libraries"].items() if name not in old["libraries"]}
        changes += describe_changed_libraries(indirect, new_reads["libraries"])
        yield format_names(changes) or "a file or library that the code reads changed"
    for alias, digest in new["inputs"].items():
        if digest and old["inputs"].get(alias) != digest:
            yield f"the output of {inputs[alias]} changed"


def list_modified_files(old: StageDescription, new: StageDescription) -> list[str]:
    return [name for name, digest in new["code"].items() if old["code"].get(name, digest) != digest]


def diff_settings(old: Any, new: Any, path: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Yield the dotted path, old value and new value of each setting that differs."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from diff_settings(old.get(key), new.get(key), f"{path}.{key}".lstrip("."))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new) and old and isinstance(old[0], dict):
        for index, (before, after) in enumerate(zip(old, new, strict=True)):
            yield from diff_settings(before, after, f"{path}[{index}]")
    elif old != new:
        yield path, old, new


def format_names(names: list[str], max_count: int = 6) -> str:
    return ", ".join(names[:max_count]) + f" and {len(names) - max_count} more" * (len(names) > max_count)


def format_value(value: Any) -> str:
    text = "unset" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 72 else text[:69] + "..."
