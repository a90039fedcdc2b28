"""Exit statuses, common options and stdout formatting."""

import math
from pathlib import Path
from typing import Annotated, Any

import typer

from tma.engine.canonical import encode_json
from tma.errors import Diagnostic, format_path

EXIT_OK, EXIT_FAILURE, EXIT_REFUSED, EXIT_GATE_NOT_PASSED, EXIT_STOPPED = range(5)

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
Jobs = Annotated[int | None, typer.Option(min=1, max=1024, help="How many cores to use. By default, all.")]


def reject_nan(value: float | None) -> float | None:
    """A callback for a float option, because NaN passes the checks of `min` and `max`."""
    if value is not None and math.isnan(value):
        raise typer.BadParameter("expected a number, found nan")
    return value


def print_json(value: Any) -> None:
    print(encode_json(value).decode(), end="")


def print_table(title: str, header: list[str], rows: list[list[str]]) -> None:
    from tabulate import tabulate

    print(f"{title}\n{tabulate(rows, header, disable_numparse=True)}\n".lstrip("\n"))


def serialise_diagnostic(diagnostic: Diagnostic) -> dict[str, object]:
    location = diagnostic.source_location and {
        "file": format_path(diagnostic.source_location.file),
        "line": diagnostic.source_location.line,
        "column": diagnostic.source_location.column,
    }
    return {"code": diagnostic.code, **(location or {}), "message": diagnostic.message, "fix": diagnostic.fix}


def print_files(files: list[Path], as_json: bool) -> None:
    if as_json:
        print_json({"files": list(map(format_path, files))})
    else:
        print("\n".join(map(format_path, files)))
