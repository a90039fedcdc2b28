"""The files that `tma solve` writes: their validation before any solving, and their writing afterwards."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from tma.api.paths import AnyPath, require_suffix
from tma.engine.canonical import write_atomically
from tma.errors import Refusal, build_refusal, format_path
from tma.recordings import solution_export
from tma.recordings.answers import GENERATOR, Contacts
from tma.recordings.recording import Recording
from tma.recordings.solution import Solution

TRACK_FORMATS = (".csv", ".rep", ".geojson")
PLOT_FORMATS = (".png", ".svg", ".pdf", ".jpg")
REPORT_FORMATS = (".html", ".htm")
GENERATOR_SIGNATURE = re.compile(re.escape(GENERATOR.encode()))
SIGNATURE_BYTES = 2000


class SolutionOutputs(NamedTuple):
    """The paths of `tma.solve`'s files. None means that the file is not requested."""

    output: AnyPath | None
    plot: AnyPath | None
    report: AnyPath | None

    def validate(self, inputs: Sequence[Path], recordings: Iterable[Recording]) -> None:
        for file, formats, signature in (
            (self.output, TRACK_FORMATS, solution_export.EXPORT_SIGNATURE),
            (self.plot, PLOT_FORMATS, GENERATOR_SIGNATURE),
            (self.report, REPORT_FORMATS, GENERATOR_SIGNATURE),
        ):
            if file is not None:
                require_replaceable(validate_output_path(file, formats, inputs), signature)
        if self.output is not None:
            for recording in recordings:
                solution_export.require_coordinates(recording, _get_suffix(self.output))

    def write_solution(self, solution: Solution) -> None:
        if self.output is not None:
            write_output(Path(self.output), solution_export.encode_solution(solution, _get_suffix(self.output)))
        self._write_views({solution.label: solution})

    def write_contacts(self, contacts: Contacts) -> None:
        if self.output is not None:
            write_output(Path(self.output), solution_export.encode_contacts(contacts, _get_suffix(self.output)))
        self._write_views(contacts)

    def _write_views(self, contacts: Contacts) -> None:
        if self.plot is not None:
            from tma.recordings.plot.figure import render_figure  # Importing Matplotlib takes as long as solving does.

            write_output(Path(self.plot), render_figure(contacts, _get_suffix(self.plot)[1:]))
        if self.report is not None:
            from tma.recordings.report.page import render_report

            write_output(Path(self.report), render_report(contacts).encode())


def is_same_file(path: Path, other_path: Path) -> bool:
    return path.exists() and other_path.exists() and path.samefile(other_path)


def validate_output_path(file: AnyPath, formats: tuple[str, ...], inputs: Iterable[Path]) -> Path:
    path = Path(file)
    if any(is_same_file(path, source) for source in inputs):
        raise build_refusal(
            "overwrites-input", f"{format_path(path)} is one of the input files", "Write to another file."
        )
    require_suffix(path, formats)
    directory = next(parent for parent in path.absolute().parents if os.path.exists(parent))
    if not (directory.is_dir() and os.access(directory, os.W_OK)):
        raise _make_unwritable_error(path, f"{format_path(directory)} is not a writable directory")
    return path


def write_output(path: Path, content: bytes) -> None:
    try:
        write_atomically(path, content)
    except OSError as error:
        raise _make_unwritable_error(path, error.strerror) from None


def require_replaceable(path: Path, signature: re.Pattern[bytes]) -> None:
    """Raise a `Refusal` if `path` has content without `signature`, which marks the files that `tma solve` wrote."""
    try:
        with path.open("rb") as existing:
            content = existing.read(-1 if _get_suffix(path) == ".pdf" else SIGNATURE_BYTES)  # A PDF's metadata is last.
    except FileNotFoundError:
        return
    except OSError as error:
        raise _make_unwritable_error(path, error.strerror) from None
    if content and not signature.search(content):
        message = f"{format_path(path)} exists, and is not a solution that tma wrote"
        raise build_refusal("overwrites-data", message, "Write to another file, or delete that one first.")


def _get_suffix(file: AnyPath) -> str:
    return Path(file).suffix.lower()


def _make_unwritable_error(path: Path, reason: str | None) -> Refusal:
    return build_refusal("unwritable", f"cannot write {format_path(path)}: {reason}", "Check the path.")
