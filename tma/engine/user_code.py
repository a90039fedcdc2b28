"""Locate the source of user functions without running it, and load them in a worker."""

import os
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from tma.engine.canonical import hash_json, shorten_digest
from tma.engine.import_graph import PACKAGE_DIRECTORY, ImportClosure, compute_import_closure, find_module_files
from tma.engine.ownership import is_user_file
from tma.engine.tracer import redirect_path_arguments
from tma.errors import Failure


def locate_function(reference: str, code_root: Path, roots: Mapping[str, Path] = {}) -> tuple[list[Path], Path]:
    """Return the files that loading `reference` executes first, and the root directory of its imports.

    `roots` maps package names to directories, and takes precedence over installed packages.
    """
    source = reference.rpartition(":")[0]
    if source.endswith(".py"):
        file = code_root / source
        return [file] * file.is_file(), file.parent
    package = source.partition(".")[0]
    if (root := roots.get(package) or find_import_root(package)) is None:
        return [], code_root
    files = find_module_files(source, root)
    module_path = root.joinpath(*source.split("."))
    return files if {module_path.with_suffix(".py"), module_path / "__init__.py"} & set(files) else [], root


def find_import_root(package: str) -> Path | None:
    """Return the directory that the top-level `package` would be imported from, without importing it."""
    if (spec := find_spec(package)) is None:
        return None
    return Path(os.path.abspath(next(iter(spec.submodule_search_locations or [spec.origin or ""])))).parent


def compute_user_closure(
    reference: str, code_root: Path, read: Callable[[Path], bytes] = Path.read_bytes, roots: Mapping[str, Path] = {}
) -> tuple[ImportClosure, Path]:
    files, root = locate_function(reference, code_root, roots)
    source = reference.rpartition(":")[0]
    return compute_import_closure(files, root, None if source.endswith(".py") else source.partition(".")[0], read), root


def load_function(reference: str, code_root: Path) -> Callable[..., Any]:
    return redirect_path_arguments(load_object(reference, code_root))


def load_object(reference: str, code_root: Path) -> Any:
    source, _, name = reference.rpartition(":")
    with wrap_user_errors(f"loading {reference}"):
        module = _loader.load(code_root / source) if source.endswith(".py") else import_module(source)
        return getattr(module, name)


class _IsolatedModuleLoader:
    """Isolates modules by directory, so that two estimators can each import a different `utils.py`."""

    def __init__(self) -> None:
        self._loaded: dict[Path, ModuleType] = {}
        self._inactive_modules: dict[Path, dict[str, ModuleType]] = {}
        self._current_directory: Path | None = None
        self._modules_before: set[str] = set()

    def load(self, file: Path) -> ModuleType:
        # Use the file's stem if possible, so that a `multiprocessing` child process can import the module.
        is_name_available = file not in self._loaded and file.stem.isidentifier() and not self._has_name_conflict(file)
        self._set_directory(file.parent)
        if file not in self._loaded:
            name = file.stem if is_name_available else f"user_{shorten_digest(hash_json(str(file)))}"
            sys.dont_write_bytecode = True  # Cached bytecode would hide an edit made within the same second.
            spec = spec_from_file_location(name, file)
            assert spec and spec.loader
            sys.modules[name] = module = module_from_spec(spec)
            try:
                spec.loader.exec_module(module)
            except BaseException:
                del sys.modules[name]
                raise
            self._loaded[file] = module
        return self._loaded[file]

    def unload_modules(self) -> None:
        self._deactivate_directory()
        self._loaded.clear()
        self._inactive_modules.clear()

    def _has_name_conflict(self, file: Path) -> bool:
        return file.stem in sys.modules or ((spec := find_spec(file.stem)) is not None and spec.origin != str(file))

    def _set_directory(self, directory: Path) -> None:
        if directory == self._current_directory:
            return
        self._deactivate_directory()
        self._current_directory, self._modules_before = directory, set(sys.modules)
        sys.modules.update(self._inactive_modules.pop(directory, {}))
        sys.path.insert(0, str(directory))

    def _deactivate_directory(self) -> None:
        if previous := self._current_directory:
            paths = {name: _get_module_path(sys.modules[name]) for name in sys.modules.keys() - self._modules_before}
            user_modules = (
                name for name, path in paths.items() if path.is_relative_to(previous) and is_user_file(path)
            )
            self._inactive_modules[previous] = {name: sys.modules.pop(name) for name in user_modules}
            sys.path[:] = [entry for entry in sys.path if entry != str(previous)]
        self._current_directory = None


def _get_module_path(module: object) -> Path:
    """Return the file of `module`, or the first directory of a namespace package."""
    attributes = getattr(module, "__dict__", {})
    return Path(attributes.get("__file__") or next(iter(getattr(attributes.get("__path__"), "_path", ())), ""))


_loader = _IsolatedModuleLoader()


def unload_user_modules() -> None:
    """Make the next `load_function` run the current source of its file, and of the files beside it that it imports."""
    _loader.unload_modules()


@contextmanager
def wrap_user_errors(action: str) -> Iterator[None]:
    """Convert an exception to a `Failure` whose traceback excludes tma's frames. Its `__context__` is the original."""
    try:
        yield
    except (Exception, SystemExit) as error:
        frames = [
            frame
            for frame in traceback.extract_tb(error.__traceback__)
            if not frame.filename.startswith((f"{PACKAGE_DIRECTORY}/", "<frozen"))
            and not frame.filename.endswith("contextlib.py")
        ]
        text = "".join(traceback.format_list(frames) + traceback.format_exception_only(error))
        if type(error).__name__ == "BdbQuit":
            text += "The debugger quit. It has a terminal only under `tma apply --debug`."
        if isinstance(error, FileNotFoundError) and error.filename and not os.path.isabs(error.filename):
            text += f"Relative paths are resolved from {os.getcwd()}."
        raise Failure(f"{action} failed:\n{text.rstrip()}") from None
