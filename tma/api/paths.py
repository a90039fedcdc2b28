"""Types and checks for user-supplied paths."""

from os import PathLike
from pathlib import Path

from tma.errors import build_refusal, format_path

AnyPath = str | PathLike[str]


def require_suffix(path: Path, suffixes: tuple[str, ...]) -> None:
    """Raise `Refusal` unless `path` has one of `suffixes`. This also prevents overwriting a plan by accident."""
    if path.suffix.lower() not in suffixes:
        message = f"expected a file that ends in {' or '.join(suffixes)}, found {format_path(path)}"
        raise build_refusal("unknown-format", message, "The file extension selects the format.")
