"""The options of a figure or a table that choose, order and rename."""

from collections.abc import Collection, Iterable, Sequence

from tma.errors import build_refusal, suggest_choice


def require_choice(name: str, description: str, choices: Iterable[str]) -> str:
    if name not in (choices := list(choices)):
        raise build_refusal(
            "unknown-reference", f"expected {description}, found '{name}'", suggest_choice(name, choices)
        )
    return name


def select_labels(requested: Sequence[str], description: str, choices: Collection[str]) -> dict[str, str]:
    """Return the label of each name in `requested`, whose items are `NAME` or `NAME:LABEL`. A missing label is ""."""
    pairs = (item.partition(":") for item in requested)
    return {require_choice(name, description, choices): label for name, _, label in pairs}
