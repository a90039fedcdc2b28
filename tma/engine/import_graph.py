"""Find and hash the source files that a function depends on, by static analysis and without importing them."""

import ast
import hashlib
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

PACKAGE_DIRECTORY = Path(__file__).parents[1]


class ParsedSource(NamedTuple):
    digest: str
    imports: frozenset[str]


class ImportClosure(NamedTuple):
    files: dict[Path, str]
    libraries: frozenset[str]


def get_cache_directory() -> Path:
    """Return the per-user directory for compiled kernels and cached digests."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tma"


def compute_import_closure(
    files: Iterable[Path],
    root: Path | None = None,
    package: str | None = None,
    read: Callable[[Path], bytes] = Path.read_bytes,
) -> ImportClosure:
    """Follow imports from `files` through tma and `root` (only `package`, if set). Other imports are libraries."""
    pending = list(files)
    digests: dict[Path, str] = {}
    libraries = set()
    while pending:
        if (file := pending.pop()) in digests:
            continue
        source = parse_source(read(file))
        digests[file] = source.digest
        for name in source.imports:
            top_level = name.partition(".")[0]
            if not top_level:
                level = len(name) - len(name.lstrip("."))
                pending += find_module_files(name[level:], file.parents[level - 1])
            elif top_level == PACKAGE_DIRECTORY.name:
                pending += find_module_files(name, PACKAGE_DIRECTORY.parent)[1:]  # The top-level file only re-exports.
            elif root and package in (None, top_level) and (local := find_module_files(name, root)):
                pending += local
            elif top_level not in sys.stdlib_module_names:
                libraries.add(top_level)
    return ImportClosure(digests, frozenset(libraries))


def find_module_files(name: str, root: Path) -> list[Path]:
    """Return the files under `root` that `import name` executes, outermost first."""
    files = []
    for part in filter(None, name.split(".")):
        root /= part
        files += [file for file in (root / "__init__.py", root.with_suffix(".py")) if file.is_file()][:1]
    return files


@cache
def parse_source(text: bytes) -> ParsedSource:
    tree = ast.parse(text)
    imports = set()
    for statement in _walk_statements(tree):
        if isinstance(statement, ast.Import):
            imports |= {alias.name for alias in statement.names}
        elif isinstance(statement, ast.ImportFrom):
            module = "." * statement.level + (f"{statement.module}." if statement.module else "")
            imports |= {module + alias.name for alias in statement.names}
    return ParsedSource("sha256:" + hashlib.sha256(ast.unparse(tree).encode()).hexdigest(), frozenset(imports))


def _walk_statements(node: ast.AST) -> Iterator[ast.AST]:
    """Yield the executable statements, removing docstrings and `if TYPE_CHECKING` blocks from `node` in place."""
    for field in ("body", "orelse", "finalbody", "handlers", "cases"):
        if isinstance(block := getattr(node, field, None), list):
            block[:] = [statement for statement in block if not _has_no_runtime_effect(statement)]
            for statement in block:
                yield statement
                yield from _walk_statements(statement)


def _has_no_runtime_effect(statement: ast.AST) -> bool:
    if isinstance(statement, ast.If):
        return getattr(statement.test, "id", "") == "TYPE_CHECKING" and not statement.orelse
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
