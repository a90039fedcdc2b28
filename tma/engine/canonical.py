"""Canonical JSON, digests and atomic writes. All stored data use these, so equal values give equal bytes."""

import hashlib
import json
import math
import os
import uuid
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

Json = dict[str, Any]
_EXACT_TYPES = frozenset({str, int, bool, type(None)})  # Most values have these types, and skip a recursive call.


def normalise_json(value: Any) -> Any:
    """Convert `value` to standard JSON values: infinity to "inf", NaN to None, and 3.0 to 3."""
    if isinstance(value, Mapping):
        return {key: item if type(item) in _EXACT_TYPES else normalise_json(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [item if type(item) in _EXACT_TYPES else normalise_json(item) for item in value]
    if not isinstance(value, float):
        return value
    if not math.isfinite(value):
        return None if math.isnan(value) else str(float(value))
    return int(value) if value.is_integer() and abs(value) < 2**53 else float(value)


def map_strings(value: Any, function: Callable[[str], Any]) -> Any:
    """Apply `function` recursively to each string in the JSON `value`, excluding keys."""
    if isinstance(value, dict):
        return {key: map_strings(item, function) for key, item in value.items()}
    if isinstance(value, list):
        return [map_strings(item, function) for item in value]
    return function(value) if isinstance(value, str) else value


def collect_strings(value: Any) -> list[str]:
    strings: list[str] = []
    map_strings(value, strings.append)
    return strings


def encode_json(value: Any, *, indent: int | None = 1) -> bytes:
    return (json.dumps(normalise_json(value), indent=indent, ensure_ascii=False, allow_nan=False) + "\n").encode()


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def write_json(path: Path, value: Any) -> None:
    write_atomically(path, encode_json(value))


def write_atomically(path: Path, content: bytes) -> None:
    """Write `content` to `path`. After a crash, the file has either its old or its complete new content."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        with temporary_path.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def hash_bytes(content: bytes) -> str:
    return "sha256:" + hashlib.sha256(content).hexdigest()


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return "sha256:" + hashlib.file_digest(file, "sha256").hexdigest()


def hash_json(value: Any) -> str:
    """Return a digest of the JSON `value` that is independent of key order."""
    return hash_bytes(json.dumps(normalise_json(value), sort_keys=True, allow_nan=False).encode())


def shorten_digest(digest: str, length: int = 8) -> str:
    return digest.removeprefix("sha256:")[:length]
