"""Record the files, directories, environment variables and packages that user code accesses in a worker.

`tma.engine.traced_reads` turns the events into part of the stage's identity. Their kinds are:

- read, wrote: Python opened the file, or a setting or a command line names it.
- opened, modified: the process opened or changed it, possibly through a C library.
- probed, timed, listed: the code tested a path, read its timestamps, or listed a directory.
- named, directory: a setting may refer to this file or directory.
- module, library: it imported a user module, or tried to import another top-level module.
- variable, environment: it read an environment variable, and the fingerprints of the worker's initial environment.
"""

import builtins
import io
import json
import os
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from tma.engine import call_stack
from tma.engine.access_hooks import install_access_hooks
from tma.engine.canonical import Json, collect_strings, hash_json, map_strings, shorten_digest
from tma.engine.libraries import NUMERICAL_LIBRARIES
from tma.engine.open_monitor import OpenMonitor
from tma.engine.ownership import is_installed, is_tma_file, is_user_file
from tma.engine.path_states import get_path_state, list_directory
from tma.engine.snapshot import get_file_stat
from tma.engine.variables import ALL_VARIABLES, compute_fingerprints, is_inherited, is_session_variable

TRACE_FILE_PREFIX = ".trace"  # Trace files are written to the stage's output directory, and removed when it finishes.
_TIMESTAMP_NAMES = {"getmtime", "getctime", "st_mtime", "st_mtime_ns", "st_ctime", "st_ctime_ns"}

_initial_environment = dict(os.environ)  # Importing a library can set variables.
_tracer: "Tracer | None" = None


def hash_path(path: str | Path) -> str:
    """Return a digest with which a record can match an absolute path without storing it."""
    return shorten_digest(hash_json(os.path.abspath(path)), 16)


def start_tracing(config: Json, trace_path: Path) -> None:
    """Start tracing for the life of the process, or switch the active tracer to `trace_path`."""
    global _tracer
    if _tracer:
        _tracer.trace_path = trace_path
    else:
        _tracer = Tracer(config, trace_path)
        _tracer.install_hooks()


def finish_part() -> None:
    if _tracer:
        _tracer.record_pending_events()


def get_tracer() -> "Tracer | None":
    return _tracer


def redirect_path_arguments(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `function` so that, in a replay, absolute paths in its settings point to the record's copies."""
    if not (_tracer and _tracer.redirects):
        return function
    redirect_path = _tracer.redirect_path
    return lambda *arguments, **settings: function(*arguments, **map_strings(settings, redirect_path))


class Tracer:
    """Appends file access events to `trace_path`. `config` comes from `CacheKeyBuilder.build_trace_config`."""

    def __init__(self, config: Json, trace_path: Path) -> None:
        self.config, self.trace_path = config, trace_path
        self.redirects: dict[str, str] = config["redirects"]
        self.events: set[tuple[str, str]] = set()
        self._ignored = tuple(f"{directory}/" for directory in (*config["ignored"], os.environ["TMA_SCRATCH"]))
        self._thread_state, self._known_modules = threading.local(), set(sys.modules)
        self._root: str = config["directories"][0]
        self._should_trace = cache(self._is_traceable)
        self._iterating_functions: set[CodeType] = set()  # The functions that have iterated over `os.environ`.
        self._monitor: OpenMonitor | None = None

    def install_hooks(self) -> None:
        original_get_code, original_open = SourceFileLoader.get_code, io.open

        def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
            return self._compile_user_module(loader) or original_get_code(loader, name)

        def open_redirected(file: Any, *arguments: Any, **options: Any) -> Any:
            return original_open(self.redirect_path(file), *arguments, **options)

        sys.dont_write_bytecode = True
        SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]
        sys.meta_path.insert(0, self)
        if self.redirects:
            builtins.open = io.open = open_redirected
        for text in collect_strings(self.config["settings"]):
            self._record_setting_path(self.redirect_path(text), text)
        self._start_monitor()
        os.register_at_fork(after_in_child=self._start_monitor)
        install_access_hooks(self._handle_access)

    def redirect_path(self, path: Any) -> Any:
        is_absolute = self.redirects and isinstance(path, str | Path) and os.path.isabs(path)
        return self.redirects.get(hash_path(path), path) if is_absolute else path

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        """Record an import attempt. Give a replayed record's modules precedence over others of the same name."""
        if name.partition(".")[0] not in sys.stdlib_module_names:
            if path is None and ("library", name) not in self.events:
                self._record_event("library", name, None)
            importer = call_stack.find_caller(sys._getframe(1), call_stack.IMPORT_MODULES)
            if call_stack.is_user_frame(importer, self.config["sources"]):
                for directory in (entry for entry in path or sys.path if self._is_in_workspace(str(entry))):
                    self._handle_access("probed", f"{directory}/{name.rpartition('.')[2]}.py", importer)
        return PathFinder.find_spec(name, [self.config["modules"][name]]) if name in self.config["modules"] else None

    def record_pending_events(self) -> None:
        with self._suspend_hooks():
            self._record_modules()
            for name in sys.modules.keys() & NUMERICAL_LIBRARIES:  # These may have been imported before tracing.
                self._record_event("library", name, None)
            if ("environment", "") not in self.events:
                self._record_event("environment", "", compute_fingerprints(_initial_environment))
            if self._monitor:
                self._monitor.flush_events()
            else:
                self._record_string_literals()

    def _record_modules(self) -> None:
        """Record the origin of each newly imported module, including those without source, such as C extensions."""
        for name in sys.modules.keys() - self._known_modules:
            self._known_modules.add(name)
            if not isinstance(file := getattr(sys.modules[name], "__dict__", {}).get("__file__"), str):
                continue
            path, parts = Path(os.path.abspath(file)), name.split(".")
            if str(path) in self.config["sources"] or self._should_trace(str(path)):
                self._record_file("read", path)
                depth = len(parts) + (path.stem == "__init__")
                if (
                    not is_tma_file(path)
                    and len(path.parts) > depth
                    and path.parts[-depth].partition(".")[0] == parts[0]
                ):
                    self._record_event("module", parts[0], str(path.parents[depth - 1]))

    def _compile_user_module(self, loader: SourceFileLoader) -> CodeType | None:
        """Compile a user module from source, because bytecode can be stale. Prefer the run's snapshot of the source."""
        path = os.path.abspath(self.redirect_path(loader.path))
        if (text := self.config["sources"].get(path)) is not None:
            return loader.source_to_code(text.encode("latin-1"), path)
        if not is_user_file(Path(path)):
            return None
        with self._suspend_hooks():
            if self._should_trace(path):  # `tf.function`, for one, imports modules that it generates in scratch files.
                self._record_file("read", Path(path))
        return loader.source_to_code(loader.get_data(path), path)

    def _start_monitor(self) -> None:
        def should_watch(directory: str) -> bool:
            is_generated = directory in (f"{self._root}/.git", f"{self._root}/experiments")
            return not is_generated and self._should_trace(directory) and not is_tma_file(Path(directory))

        def record_access(kind: str, path: str) -> None:
            with self._suspend_hooks():
                if self._should_trace(path):
                    self._record_file(kind, Path(path))

        self._monitor = None
        with self._suspend_hooks(), suppress(OSError):
            self._monitor = OpenMonitor(self._root, should_watch, record_access)

    @contextmanager
    def _suspend_hooks(self) -> Iterator[None]:
        """Ignore this thread's accesses inside the block, because they are the tracer's own."""
        was_suspended, self._thread_state.is_suspended = getattr(self._thread_state, "is_suspended", False), True
        try:
            yield
        finally:
            self._thread_state.is_suspended = was_suspended

    def _record_string_literals(self) -> None:
        """Without an `OpenMonitor`, assume that the process opened each workspace file that the user's source names."""
        for text in re.findall(r"""["']([^"'\n]+)["']""", "\n".join(self.config["sources"].values())):
            for path in (os.path.abspath(os.path.join(directory, text)) for directory in self.config["directories"]):
                if self._is_in_workspace(path) and self._should_trace(path) and get_file_stat(path):
                    self._record_file("opened", Path(path))

    def _handle_access(self, kind: str, subject: Any, frame: FrameType) -> None:
        if getattr(self._thread_state, "is_suspended", False) or not isinstance(subject, str | bytes | os.PathLike):
            return
        with self._suspend_hooks():
            if kind == "variable":
                self._record_variable(os.fsdecode(subject), frame)
            elif not self._should_trace(path := os.path.abspath(os.fsdecode(subject))):
                return
            elif kind == "probed":
                self._record_probe(path, frame)
            elif kind != "argument" or os.path.isfile(path):  # Any other command-line argument may be a secret.
                kind = "read" if kind == "argument" else kind
                if (kind, path) not in self.events and not call_stack.is_library_access(frame, kind):
                    self._record_file(kind, Path(path))

    def _record_variable(self, name: str, frame: FrameType) -> None:
        """Record a variable. A library's iteration over the environment and its reads of session variables are not."""
        caller = call_stack.find_caller(frame, call_stack.ENVIRONMENT_MODULES)
        if name == ALL_VARIABLES:
            self._iterating_functions.add(caller.f_code)
        if ("variable", name) in self.events or not is_inherited(name):
            return
        is_iterating = caller.f_code in self._iterating_functions
        if call_stack.is_user_frame(caller, self.config["sources"]):
            is_input = not (is_iterating and is_session_variable(name))
        else:
            is_input = not (is_iterating or is_session_variable(name))
        if is_input and call_stack.has_user_frame(caller, self.config["sources"]):
            self._record_event("variable", name, None)

    def _record_probe(self, path: str, frame: FrameType) -> None:
        """Record a probe, unless a library made it outside the workspace, as in a search of PATH or HOME."""
        caller = call_stack.find_caller(frame, call_stack.PATH_MODULES)
        is_direct = call_stack.is_user_frame(caller, self.config["sources"])
        if ("probed", path) not in self.events and (is_direct or self._is_in_workspace(path)):
            self._record_file("probed", Path(path))
        if is_direct and not _TIMESTAMP_NAMES.isdisjoint(caller.f_code.co_names):
            self._record_file("timed", Path(path))

    def _is_in_workspace(self, path: str) -> bool:
        return f"{path}/".startswith(f"{self._root}/")

    def _is_traceable(self, path: str) -> bool:
        return not (is_installed(Path(path)) or f"{path}/".startswith(self._ignored) or "/__pycache__" in path)

    def _record_setting_path(self, text: str, original_text: str) -> None:
        """Record `text` as a possible path, relative to the workspace or to the directory of the function's file."""
        for path in {Path(os.path.abspath(Path(directory, text))) for directory in self.config["directories"]}:
            if not os.path.isdir(path):
                self._record_file("read", path)
                self._record_event("named", original_text, str(path))
            elif self._should_trace(str(path)) and not any(
                Path(directory).is_relative_to(path) for directory in self.config["directories"]
            ):
                self._record_event("directory", str(path), None)

    def _record_file(self, kind: str, path: Path) -> None:
        if (kind, name := str(path)) in self.events or name in self.config["sources"]:
            return
        if kind == "listed":
            self._record_event(kind, name, list_directory(name, self._root))
        else:
            self._record_event(kind, name, get_path_state(name) if kind == "probed" else get_file_stat(name))

    def _record_event(self, kind: str, subject: str, detail: Any) -> None:
        """Append an event without buffering, so that events from the user code's child processes are recorded too."""
        self.events.add((kind, subject))
        file = os.open(self.trace_path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644)
        os.write(file, json.dumps([kind, subject, detail]).encode() + b"\n")
        os.close(file)
