"""Settings with their source locations, for use in diagnostics."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, field
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any, NamedTuple

from tma.engine.canonical import Json, normalise_json
from tma.errors import Diagnostic, Refusal, SourceLocation

KeyPath = tuple[str | int, ...]


class Span(NamedTuple):
    """The source locations of an entry's key, and of the start and end of its value."""

    key: SourceLocation
    start: SourceLocation
    end: SourceLocation
    is_flow: bool = False


@dataclass
class Document:
    data: Json
    spans: dict[KeyPath, Span]
    lines: dict[Path, list[str]] = field(default_factory=dict)

    @staticmethod
    def from_arguments(data: Json, function: str) -> "Document":
        """Wrap Python arguments. Diagnostics name `function`, and paths are relative to the working directory."""
        location = SourceLocation(Path(f"<{function}>").absolute())
        return Document(normalise_json(data), {(): Span(location, location, location)}, {location.file: []})

    def __getitem__(self, keys: KeyPath) -> Any:
        return reduce(getitem, keys, self.data)  # type: ignore[arg-type]

    def get_span(self, keys: KeyPath) -> Span:
        """Return the span of `keys` or, for a default value, that of its nearest ancestor."""
        return self.spans[keys] if keys in self.spans else self.get_span(keys[:-1])

    def make_diagnostic(
        self, code: str, keys: KeyPath, message: str, fix: str = "", *, at_key: bool = False, missing: str = ""
    ) -> Diagnostic:
        span = self.get_span(keys)
        location = span.key if at_key or keys not in self.spans or span.start.line != span.key.line else span.start
        return Diagnostic(
            code, message, fix, location, "".join(self.lines[location.file][location.line - 1 : location.line]), missing
        )

    def resolve_path(self, keys: KeyPath, relative_path: str) -> Path:
        """Resolve `relative_path` against the directory of the file that defines `keys`."""
        return (self.get_span(keys).start.file.parent / relative_path).resolve()

    def copy(self) -> "Document":
        return Document(deepcopy(self.data), dict(self.spans), dict(self.lines))

    def merge(self, keys: KeyPath, source: "Document", source_keys: KeyPath = ()) -> None:
        """Merge `source[source_keys]` into `keys`. Mappings merge, `null` deletes, and other values replace.

        A mapping whose keys are zero-based indices merges into those items of a list.
        """
        value = source[source_keys]
        self.lines |= source.lines
        if source_keys in source.spans:
            self.spans[keys] = source.spans[source_keys]
        parent = self[keys[:-1]]
        existing = (parent[int(keys[-1])] if isinstance(parent, list) else parent.get(keys[-1])) if keys else parent
        if keys and not isinstance(value, dict):
            for subkeys, _ in list(walk_values(existing))[1:]:
                self.spans.pop(keys + subkeys, None)
        if isinstance(existing, list) and isinstance(value, dict) and value and all(map(str.isdecimal, value)):
            for key in value:
                if int(key) >= len(existing):
                    message = (
                        f"expected an index into {format_key_path(keys)}, which has {len(existing)} items, found {key}"
                    )
                    raise Refusal(
                        source.make_diagnostic(
                            "bad-sweep", (*source_keys, key), message, "Indices start at 0.", at_key=True
                        )
                    )
                self.merge((*keys, int(key)), source, (*source_keys, key))
        elif isinstance(value, dict):
            if not isinstance(existing, dict):
                parent[keys[-1]] = {}
            for key in value:
                self.merge((*keys, key), source, (*source_keys, key))
        elif value is None:
            if existing is not None or keys[-1] in parent:
                del parent[keys[-1]]
        else:
            parent[keys[-1]] = deepcopy(value)
            for subkeys, _ in walk_values(value):
                self.spans[keys + subkeys] = source.get_span(source_keys + subkeys)

    def merge_defaults(self, keys: KeyPath, source: "Document", source_keys: KeyPath = ()) -> None:
        """Merge as `merge` does, but give precedence to the existing values at `keys`."""
        original = self.copy()
        self[keys].clear()
        self.merge(keys, original if source is self else source, source_keys)
        self.merge(keys, original, keys)


def walk_values(value: Any, keys: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    yield keys, value
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from walk_values(item, (*keys, key))


def format_key_path(keys: KeyPath) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys).lstrip(".") or "the file"


def as_list(value: Any) -> list[Any]:
    """Normalise a setting that accepts either one value or a list."""
    return value if isinstance(value, list) else [value]
