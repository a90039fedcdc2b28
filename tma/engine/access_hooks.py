"""Hooks that report a process's accesses to files and environment variables, and the code that made each one."""

import os
import re
import sys
from collections.abc import Callable, Iterator
from functools import wraps
from types import FrameType
from typing import Any
from urllib.parse import unquote, urlsplit

from tma.engine.variables import ALL_VARIABLES

Access = tuple[str, Any]  # The kind of event, and a path or the name of a variable.
AccessHandler = Callable[[str, Any, FrameType], None]  # Also takes the calling frame.

_WRITE_FLAGS = os.O_WRONLY | os.O_TRUNC | os.O_APPEND | os.O_CREAT


def install_access_hooks(handle_access: AccessHandler) -> None:
    """Install the hooks for the life of the process. Python has no audit events for `os.stat` or `os.environ`."""

    def handle_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _AUDIT_HANDLERS:
            for kind, subject in _AUDIT_HANDLERS[event](*arguments):
                handle_access(kind, subject, sys._getframe(1))

    sys.addaudithook(handle_audit_event)
    for name in ("stat", "lstat", "access"):
        _wrap_probe_function(name, handle_access)
    _wrap_environment(handle_access)


def _wrap_probe_function(name: str, handle_access: AccessHandler) -> None:
    """Wrap `os.<name>`, through which `os.path`, `pathlib` and `glob` test whether a path exists."""
    original = getattr(os, name)

    @wraps(original)
    def probe_path(path: Any, *arguments: Any, **options: Any) -> Any:
        if options.get("dir_fd") is None:
            handle_access("probed", path, sys._getframe(1))
        return original(path, *arguments, **options)

    probe_path.__module__ = os.__name__  # Lets it be pickled.
    setattr(os, name, probe_path)
    for functions in (os.supports_dir_fd, os.supports_effective_ids, os.supports_fd, os.supports_follow_symlinks):
        if original in functions:
            functions.add(probe_path)


def _wrap_environment(handle_access: AccessHandler) -> None:
    """Wrap the two methods on which `os.getenv` and every other read of `os.environ` and `os.environb` depend."""
    environment_class: Any = type(os.environ)
    original_get_item, original_iterate = environment_class.__getitem__, environment_class.__iter__

    def get_item(environment: Any, name: Any) -> Any:
        handle_access("variable", name, sys._getframe(1))
        return original_get_item(environment, name)

    def iterate_names(environment: Any) -> Iterator[Any]:
        handle_access("variable", ALL_VARIABLES, sys._getframe(1))
        yield from original_iterate(environment)

    environment_class.__getitem__, environment_class.__iter__ = get_item, iterate_names


def _find_command_inputs(executable: Any, arguments: Any, directory: Any, *_: Any) -> Iterator[Access]:
    """Yield each word of a command line as a possible path, and the shell variables that it names."""
    for argument in (executable, *(arguments if isinstance(arguments, list | tuple) else [arguments])):
        text = os.fsdecode(argument) if isinstance(argument, str | bytes | os.PathLike) else ""
        parts = text.split()
        paths = (os.path.join(os.fsdecode(directory or ""), part) for part in {" ".join(parts), *parts})
        yield from (("argument", path) for path in paths)
        yield from (("variable", name) for name in re.findall(r"\$\{?([A-Z_][A-Z0-9_]*)\b", text))


def _find_database_file(database: Any) -> list[Access]:
    if isinstance(database, str) and database.startswith("file:"):
        return [("opened", unquote(urlsplit(database).path))]
    return [("read", database)]


_AUDIT_HANDLERS: dict[str, Callable[..., Any]] = {
    "open": lambda path, mode, flags: [("wrote" if flags & _WRITE_FLAGS else "read", path)],
    "os.rename": lambda source, target, *_: [("wrote", target)],
    "os.remove": lambda path, *_: [("wrote", path)],
    "os.mkdir": lambda path, *_: [("modified", path)],
    "os.listdir": lambda path: [("listed", path or ".")],
    "os.scandir": lambda path: [("listed", path or ".")],
    "ctypes.dlopen": lambda name: [("read", name)],
    "sqlite3.connect": _find_database_file,
    "subprocess.Popen": _find_command_inputs,
    "os.system": lambda command: _find_command_inputs(None, command, None),
}
