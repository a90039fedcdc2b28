"""Write data digests into a plan file, preserving every other byte."""

import codecs
import json
import re
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from tma.errors import Refusal, SourceLocation, build_refusal
from tma.plan.document import Document, KeyPath
from tma.plan.yaml_reader import read_text, read_yaml

DIGESTS_KEY_PATH = ("dataset", "digests")


def write_pins(path: Path, pins: Mapping[str, str]) -> None:
    """Edit a temporary copy, and replace `path` only if the copy parses as the original plan plus `pins`."""
    bom = codecs.BOM_UTF8 if path.read_bytes().startswith(codecs.BOM_UTF8) else b""
    expected = _normalise_digests(read_yaml(path))
    expected["dataset"]["digests"] |= pins
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as directory:
        temporary_path = Path(shutil.copy(path, directory))
        try:
            for name, digest in pins.items():
                temporary_path.write_bytes(
                    bom
                    + _set_yaml_value(
                        read_text(temporary_path), read_yaml(temporary_path), (*DIGESTS_KEY_PATH, name), digest
                    ).encode()
                )
            matches_expected = read_yaml(temporary_path).data == expected
        except Refusal:
            matches_expected = False
        if not matches_expected:
            lines = "".join(f"\n    {name}: {digest}" for name, digest in pins.items())
            message = "the digests cannot be added without changing other settings"
            raise build_refusal(
                "cannot-pin", message, f"Put these under dataset.digests by hand:{lines}", SourceLocation(path)
            )
        temporary_path.replace(path)


def _normalise_digests(plan: Document) -> dict[str, dict[str, dict[str, str]]]:
    dataset = plan.data.get("dataset") or {}
    return plan.data | {"dataset": dataset | {"digests": dict(dataset.get("digests") or {})}}


def _set_yaml_value(text: str, plan: Document, keys: KeyPath, value: str) -> str:
    newline = "\r\n" if "\r\n" in text else "\n"
    line_starts = [0, *(match.end() for match in re.finditer("\r\n|[\n\r\x85\u2028\u2029]", text))]

    def to_offset(location: SourceLocation) -> int:
        return line_starts[location.line - 1] + location.column - 1

    depth = max(depth for depth in range(len(keys) + 1) if keys[:depth] in plan.spans)
    span, existing = plan.spans[keys[:depth]], plan[keys[:depth]]
    missing_keys = [key if re.fullmatch(r"[\w.@=+-]+", key) else json.dumps(key) for key in map(str, keys[depth:])]
    start, end = to_offset(span.start), to_offset(span.end)
    inline = "".join(f"{{{key}: " for key in missing_keys) + value + "}" * len(missing_keys)
    if not missing_keys or (existing is None and start < end):
        return text[:start] + " " * (start == end) + inline + text[end:]
    if span.is_flow:
        insert_offset = to_offset(plan.spans[*keys[:depth], list(existing)[-1]].end) if existing else start + 1
        return text[:insert_offset] + ", " * bool(existing) + inline[1:-1] + text[insert_offset:]
    column = plan.spans[*keys[:depth], next(iter(existing))].key.column if existing else span.key.column + 2
    lines = "".join(f"{newline}{' ' * (column - 1 + 2 * level)}{key}:" for level, key in enumerate(missing_keys))
    ends_with_newline = span.end.column == 1  # A block scalar ends at the start of the next line.
    line_end = end - len(newline) if ends_with_newline else end + len(re.split("[\r\n]", text[end:], maxsplit=1)[0])
    return f"{text[:line_end]}{lines} {value}{text[line_end:]}"
