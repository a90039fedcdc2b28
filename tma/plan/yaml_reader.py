"""The only YAML reader: YAML 1.2 core types, no duplicate keys, and limits on size, depth and alias expansion."""

import math
import re
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path
from typing import Any

import yaml

from tma.engine.canonical import normalise_json
from tma.errors import Diagnostic, Refusal, SourceLocation, build_refusal
from tma.plan.document import Document, KeyPath, Span, walk_values

MAX_BYTES = 1_000_000
MAX_VALUES = 50_000
MAX_DEPTH = 32

_CONSTANTS = {"": None, "~": None} | {
    spelling: value
    for word, value in {"null": None, "true": True, "false": False}.items()
    for spelling in (word, word.title(), word.upper())
}
_INTEGER = re.compile(r"[-+]?[0-9]{1,30}")
_OCTAL_OR_HEX = re.compile(r"0o[0-7]{1,30}|0x[0-9a-fA-F]{1,30}")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(inf|nan)", re.IGNORECASE)


def read_yaml(path: Path) -> Document:
    """Read a file that contains one mapping, or raise `Refusal`."""
    text = read_text(path)
    builder = _DocumentBuilder(path, text)
    try:
        data = builder.read_stream()
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or str(error).partition("\n")[0]
        fix = "Check the brackets, the quotes and the indentation, which must be spaces and not tabs."
        if "\xa0" in text:
            fix = "The file has no-break spaces, as text copied from a page does. Replace them with plain ones."
        raise Refusal(builder.make_diagnostic("not-yaml", mark, f"expected YAML, but {cause}", fix)) from None
    if builder.diagnostics:
        raise Refusal(*builder.diagnostics)
    if not isinstance(data, dict):
        code, actual = ("empty-file", "nothing") if data is None else ("not-a-mapping", "a list or plain text")
        raise build_refusal(
            code, f"expected `key: value` lines, found {actual}", "`tma init` writes an example.", SourceLocation(path)
        )
    return Document(data, builder.spans, {path: builder.lines})


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise build_refusal(
                "too-large", "expected at most 1 MB of YAML, found more", "Is it the right file?", SourceLocation(path)
            )
        return content.decode("utf-8-sig")
    except OSError as error:
        raise build_refusal(
            "unreadable", f"cannot read the file: {error.strerror}", "Check the path.", SourceLocation(path)
        ) from None
    except UnicodeDecodeError as error:
        location = SourceLocation(path, content.count(b"\n", 0, error.start) + 1)
        raise build_refusal(
            "not-utf-8", "expected UTF-8 text, found another encoding", "Save it as UTF-8.", location
        ) from None


class _DocumentBuilder:
    """Builds values from the safe parser's events, to enforce limits while parsing and to keep source locations."""

    def __init__(self, path: Path, text: str) -> None:
        self.path, self.lines = path, text.splitlines()
        self.events: Iterator[Any] = yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        self.spans: dict[KeyPath, Span] = {}
        self.anchors: dict[str, tuple[KeyPath, Any]] = {}
        self.diagnostics: list[Diagnostic] = []
        self.value_count = 0

    def to_location(self, mark: Any) -> SourceLocation:
        return SourceLocation(self.path, mark.line + 1, mark.column + 1) if mark else SourceLocation(self.path)

    def make_diagnostic(self, code: str, mark: Any, message: str, fix: str) -> Diagnostic:
        location = self.to_location(mark)
        return Diagnostic(code, message, fix, location, "".join(self.lines[location.line - 1 : location.line]))

    def read_stream(self) -> Any:
        documents = (event for event in self.events if isinstance(event, yaml.DocumentStartEvent))
        value = None
        for start in documents:
            if value is not None and getattr(next(self.events), "value", None) != "":
                fix = "Put each plan in a separate file."
                raise Refusal(
                    self.make_diagnostic("not-yaml", start.start_mark, "expected one document, found another", fix)
                )
            if value is None:
                first_event = next(self.events)
                value = self.read_value((), first_event, first_event.start_mark)
        return value

    def count_value(self, keys: KeyPath, mark: Any) -> None:
        self.value_count += 1
        if self.value_count > MAX_VALUES or len(keys) > MAX_DEPTH:
            message = f"expected at most {MAX_VALUES:,} values, {MAX_DEPTH} deep, with aliases written out; found more"
            raise Refusal(self.make_diagnostic("too-large", mark, message, "Share settings with `extends` instead."))

    def read_value(self, keys: KeyPath, event: Any, key_mark: Any) -> Any:
        self.count_value(keys, event.start_mark)
        if getattr(event, "tag", None) not in (None, "!", "tag:yaml.org,2002:str"):
            message = f"expected a plain value, found the tag {event.tag}"
            raise Refusal(self.make_diagnostic("not-yaml", event.start_mark, message, "Remove the tag."))
        end = self.to_location(event.end_mark)
        if isinstance(event, yaml.AliasEvent):
            value = self.read_alias(keys, event)
        elif isinstance(event, yaml.ScalarEvent):
            value = self.read_scalar(event)
        else:
            value, end = self.read_collection(keys, event)
        if event.anchor and not isinstance(event, yaml.AliasEvent):
            self.anchors[event.anchor] = keys, value
        is_flow = bool(getattr(event, "flow_style", False))
        self.spans[keys] = Span(self.to_location(key_mark), self.to_location(event.start_mark), end, is_flow)
        return value

    def read_alias(self, keys: KeyPath, event: Any) -> Any:
        if event.anchor not in self.anchors:
            message = f"expected a complete anchor &{event.anchor} before this alias, found none"
            raise Refusal(self.make_diagnostic("not-yaml", event.start_mark, message, "Define the anchor first."))
        origin, value = self.anchors[event.anchor]
        for subkeys, _ in walk_values(value):
            self.count_value(keys + subkeys, event.start_mark)
            self.spans[keys + subkeys] = self.spans[origin + subkeys]
        return deepcopy(value)

    def read_scalar(self, event: Any) -> Any:
        text = event.value
        if event.style or event.tag:
            return text
        if _INTEGER.fullmatch(text) or _OCTAL_OR_HEX.fullmatch(text):
            return int(text, 10 if _INTEGER.fullmatch(text) else 0)
        if _FLOAT.fullmatch(text) and math.isfinite(float(text)):
            return normalise_json(float(text))
        if _FLOAT.fullmatch(text) or _NOT_FINITE.fullmatch(text):
            message, fix = f"expected a finite number, found {text[:40]}", "For no limit, leave the key out."
            self.diagnostics.append(self.make_diagnostic("not-finite", event.start_mark, message, fix))
        return _CONSTANTS.get(text, text)

    def read_collection(self, keys: KeyPath, start: Any) -> tuple[Any, SourceLocation]:
        entries: dict[Any, Any] = {}
        is_list = isinstance(start, yaml.SequenceStartEvent)
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            key = len(entries) if is_list else self.read_key(keys, event, entries)
            entries[key] = self.read_value((*keys, key), event if is_list else next(self.events), event.start_mark)
        # A block's end event lies at the next key, beyond any comments between them.
        end = self.to_location(event.end_mark) if start.flow_style else self.spans[*keys, key].end
        return list(entries.values()) if is_list else entries, end

    def read_key(self, keys: KeyPath, event: Any, entries: dict[str, Any]) -> str:
        if not isinstance(event, yaml.ScalarEvent) or event.value == "<<":
            message, fix = "expected a plain key", "Share settings with `model_defaults` or `extends`."
            raise Refusal(self.make_diagnostic("not-yaml", event.start_mark, message, fix))
        if event.value in entries:
            lines = f"{self.spans[*keys, event.value].key.line} and {self.to_location(event.start_mark).line}"
            message = f"expected '{event.value}' once, found it on lines {lines}"
            self.diagnostics.append(
                self.make_diagnostic("repeated-key", event.start_mark, message, "Keep one of them.")
            )
        return str(event.value)
