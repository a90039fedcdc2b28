"""Labels for sweep values. They appear in stage, pin and file names, so they are short and path-safe."""

import re
from typing import Any

from tma.engine.canonical import hash_json, shorten_digest
from tma.plan.document import KeyPath, as_list, walk_values

MAX_LABEL_LENGTH = 60


def make_labels(axis: str, values: list[Any], axes: list[str]) -> list[str]:
    """Return a label for each value, such as `units=96` or `layers=1+units=96`.

    A long or nested value is labelled by the leaves in which it differs from the other values.
    """
    name, labels = _find_unique_suffix(axis, axes), list[str]()
    has_list_index = any(part.isdecimal() for part in axis.split("."))
    for value in values:
        label = None if has_list_index else _make_simple_label(axis, value, axes, labels)
        if not label:
            label = stem = _make_distinguishing_label(name, value, values)
            while label.casefold() in map(str.casefold, labels):
                label = f"{stem}.{int(label.removeprefix(stem).lstrip('.') or 1) + 1}"
        labels.append(label)
    return labels


def migrate_pin_names(pins: dict[str, str], sweep: dict[str, list[Any]]) -> dict[str, str]:
    """Return `pins` with current labels in place of the digest labels that version 0.1 wrote for some values."""
    for axis, values in sweep.items():
        legacy_labels: list[str] = []
        for value, label in zip(values, make_labels(axis, values, list(sweep)), strict=True):
            digest_label = (
                re.sub(r"\W", "_", _get_axis_name(axis, list(sweep)))[:24] + "=" + shorten_digest(hash_json(value))
            )
            legacy_labels.append(_make_simple_label(axis, value, list(sweep), legacy_labels) or digest_label)
            pattern = re.compile(rf"(?<=[@+]){re.escape(legacy_labels[-1])}(?=\+|$)")
            pins = {pattern.sub(label, name): digest for name, digest in pins.items()}
    return pins


def _get_axis_name(axis: str, axes: list[str]) -> str:
    name = axis.rpartition(".")[2]
    return axis if sum(other.rpartition(".")[2] == name for other in axes) > 1 else name


def _make_simple_label(axis: str, value: Any, axes: list[str], used_labels: list[str]) -> str | None:
    pairs = sorted(value.items()) if isinstance(value, dict) else [(_get_axis_name(axis, axes), value)]
    label = "+".join(f"{key}={'_'.join(map(str, as_list(item)))}" for key, item in pairs)
    return (
        label
        if re.fullmatch(r"\w[\w.=+-]*", label) and len(label) <= MAX_LABEL_LENGTH and label not in used_labels
        else None
    )


def _find_unique_suffix(path: str, paths: list[str]) -> str:
    """Return the shortest suffix of `path` that is unique in `paths` and does not start with a list index."""
    parts = path.split(".")
    suffixes = (".".join(parts[start:]) for start in reversed(range(len(parts))) if not parts[start].isdecimal())
    return next(
        (suffix for suffix in suffixes if sum(f".{other}".endswith(f".{suffix}") for other in paths) == 1), path
    )


def _make_distinguishing_label(name: str, value: Any, values: list[Any]) -> str:
    leaves, others = _flatten_leaves(name, value), [_flatten_leaves(name, other) for other in values]
    differing_paths = [path for path in leaves if any(other.get(path) != leaves[path] for other in others)] or list(
        leaves
    )
    pairs = (
        f"{name if path == name else _find_unique_suffix(path, differing_paths)}={leaves[path]}"
        for path in differing_paths
    )
    return re.sub(r"[^\w.=+-]+", "_", "+".join(pairs)).lstrip(".=+-")[:MAX_LABEL_LENGTH].rstrip(".+")


def _flatten_leaves(name: str, value: Any) -> dict[str, str]:
    """Return each leaf of `value` as a string, by dotted path. A list of scalars is one leaf."""
    leaves: dict[KeyPath, str] = {}
    for keys, part in walk_values(value):
        is_leaf = not part or not (
            isinstance(part, dict) or any(isinstance(item, dict | list) for item in as_list(part))
        )
        if is_leaf and keys[:-1] not in leaves:
            words = re.findall(r"[\w.-]+", "" if part in (None, [], {}) else " ".join(map(str, as_list(part))))
            leaves[keys] = "_".join(words) or "none"
    return {".".join(map(str, (name, *keys))): text for keys, text in leaves.items()}
