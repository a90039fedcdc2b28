"""Expand a sweep into cells: each combination of its values, merged over the plan."""

import math
from collections.abc import Iterator
from itertools import product

from tma.errors import Refusal, suggest_choice
from tma.plan.document import Document, KeyPath, format_key_path
from tma.plan.labels import make_labels

MAX_CELLS = 256
_UNSWEEPABLE_KEYS = ("id", "study", "schema_version", "extends", "sweep", "iteration", "description")


def expand_sweep(plan: Document) -> Iterator[tuple[dict[str, str], Document]]:
    """Yield (labels by axis, settings) for each cell. A plan without a sweep has one cell."""
    sweep = plan.data.get("sweep", {})
    if (cell_count := math.prod(map(len, sweep.values()))) > MAX_CELLS:
        message = f"expected a sweep of at most {MAX_CELLS} cells, found {cell_count:,}"
        raise Refusal(plan.make_diagnostic("too-large", ("sweep",), message, "Try fewer values."))
    labels = {axis: make_labels(axis, values, list(sweep)) for axis, values in sweep.items()}
    for indices in product(*(range(len(values)) for values in sweep.values())):
        cell = plan.copy()
        cell.data.pop("sweep", None)
        for axis, index in zip(sweep, indices, strict=True):
            cell.merge(_resolve_axis(cell, plan, axis), plan, ("sweep", axis, index))
        yield {axis: labels[axis][index] for axis, index in zip(sweep, indices, strict=True)}, cell


def _resolve_axis(cell: Document, plan: Document, axis: str) -> KeyPath:
    """Return the key path of the dotted `axis`, creating missing mappings in `cell`.

    A `ranges` name becomes `{extends: name}`. A list that is not yet inherited is represented by a mapping of indices,
    which is merged into it later.
    """
    keys: KeyPath = ()
    node: object = cell.data
    remainder = axis

    def make_axis_refusal(code: str, message: str, fix: str) -> Refusal:
        return Refusal(plan.make_diagnostic(code, ("sweep", axis), message, fix, at_key=True))

    if axis.partition(".")[0] in _UNSWEEPABLE_KEYS or axis.startswith("dataset.digests"):
        raise make_axis_refusal("bad-sweep", f"{axis} cannot be swept", "Write a separate plan for each value.")
    while True:
        if isinstance(node, list):
            index, _, remainder = remainder.partition(".")
            if not (index.isdecimal() and int(index) < len(node)):
                message = (
                    f"expected an index into {format_key_path(keys)}, which has {len(node)} items, found '{index}'"
                )
                raise make_axis_refusal("bad-sweep", message, "Indices start at 0, as in `legs.0.turn_deg`.")
            keys, node = (*keys, int(index)), node[int(index)]
            if not remainder:
                return keys
            continue
        if not isinstance(node, dict):
            message = f"expected '{keys[-1]}' to be a mapping or a list, to resolve {axis}"
            raise make_axis_refusal("bad-sweep", message, "Sweep it as a whole.")
        # A key may contain dots.
        key = next((key for key in node if f"{remainder}.".startswith(f"{key}.")), remainder.partition(".")[0])
        if keys in (("models",), ("estimators",), ("dataset", "splits")) and key not in node:
            raise make_axis_refusal(
                "unknown-reference", f"the sweep names '{key}', which {keys[-1]} lacks", suggest_choice(key, node)
            )
        keys, remainder = (*keys, key), remainder[len(key) + 1 :]
        if not remainder:
            return keys
        cell.spans.setdefault(keys, plan.get_span(("sweep", axis)))
        if key == "ranges" and isinstance(node.get(key), str):
            node[key], cell.spans[*keys, "extends"] = {"extends": node[key]}, cell.get_span(keys)
        node = node.setdefault(key, {})
