"""Selection of a sweep's cells by their labels, such as `units=96`."""

from collections.abc import Iterable, Mapping, Sequence

from tma.errors import build_refusal, suggest_choice
from tma.evidence.records import Record


def list_axis_labels(*records: Record) -> dict[str, list[str]]:
    """Return the labels of each swept setting, by its dotted path."""
    pairs = dict.fromkeys(
        pair for record in records for cell in record.plan["cells"] for pair in cell["labels"].items()
    )
    return {axis: [label for other, label in pairs if other == axis] for axis, _ in pairs}


def get_stage_cells(record: Record) -> dict[str, dict[str, str]]:
    """Return the labels by axis of each `cell` in the record's metrics. An axis that does not affect it is absent."""
    return {"+".join(stage["cell"].values()): stage["cell"] for stage in record.manifest["stages"].values()}


def parse_cell(text: str, axis_labels: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """Return the label of each axis that `text` names. Several are joined by "+"."""
    parts = set(text.split("+"))
    cell = {axis: label for axis, labels in axis_labels.items() for label in labels if set(label.split("+")) <= parts}
    if set("+".join(cell.values()).split("+")) != parts:
        fix = suggest_choice(text, (label for labels in axis_labels.values() for label in labels))
        raise build_refusal("unknown-reference", f"expected a cell of the sweep, found '{text}'", fix)
    return cell


def select_cells(choices: Iterable[str], axis_labels: Mapping[str, Sequence[str]]) -> dict[str, dict[str, str]]:
    """Return, for each axis that `choices` name, its chosen labels in order, each with its new name or "".

    A choice is `CELL` or `CELL:NAME`.
    """
    selected: dict[str, dict[str, str]] = {}
    for text, _, name in (choice.partition(":") for choice in choices):
        for axis, label in parse_cell(text, axis_labels).items():
            selected.setdefault(axis, {})[label] = name
    return selected


def is_selected(cell: Mapping[str, str], selected: Mapping[str, Mapping[str, str]]) -> bool:
    return all(label in selected[axis] for axis, label in cell.items() if axis in selected)


def find_axis(name: str, axes: Iterable[str]) -> str:
    """Return the only one of `axes` whose dotted path ends in `name`, or else `name`."""
    matching = [axis for axis in axes if f".{axis}".endswith(f".{name}")]
    return matching[0] if len(matching) == 1 else name


def format_cell_value(label: str) -> str:
    """Return the value in a label such as `units=96`, or all of a label that has several."""
    return label.rpartition("=")[2] if label.count("=") == 1 else label.replace("+", ", ")
