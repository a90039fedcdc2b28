"""The exceptions that end a command, and the diagnostics that they carry."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from os.path import relpath
from pathlib import Path

MAX_SOURCE_LINE_LENGTH = 160


@dataclass(frozen=True)
class SourceLocation:
    """A position in a file. `line` and `column` are 1-based."""

    file: Path
    line: int = 1
    column: int = 1

    def __str__(self) -> str:
        return f"{format_path(self.file)}:{self.line}:{self.column}"


@dataclass(frozen=True)
class Diagnostic:
    """One reason for a `Refusal`: a stable error code, a message with the expected and actual values, and a fix.

    Attributes:
        code: The error code, such as "out-of-range".
        message: What was expected, and what was found.
        fix: What to do, or "".
        source_location: The `file`, and the 1-based `line` and `column`, if the error is in a file.
        source_line: The text of that line.
        missing_name: The key or name that was not found, if the diagnostic reports one.
    """

    code: str
    message: str
    fix: str = ""
    source_location: SourceLocation | None = None
    source_line: str = ""
    missing_name: str = ""

    def __str__(self) -> str:
        lines = [f"{self.source_location}: " * bool(self.source_location) + f"{self.code}: {self.message}"]
        if self.source_location and self.source_line.strip():
            lines.append(f"{self.source_location.line:5} | {self.source_line[:MAX_SOURCE_LINE_LENGTH].rstrip()}")
        if self.fix:
            lines.append(f"  {self.fix}")
        return "\n".join(lines)


class Refusal(Exception):
    """An invalid plan, input or provenance. The exit code is 2.

    Attributes:
        problems: A tuple of each distinct `Diagnostic`.

    Example:
        >>> try:
        ...     tma.simulate("iter3", 0, seed=7)
        ... except tma.Refusal as refusal:
        ...     print(refusal.problems[0].code)
        out-of-range
    """

    def __init__(self, *problems: Diagnostic) -> None:
        super().__init__(*problems)
        self.problems = tuple(dict.fromkeys(problems))

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


class Failure(Exception):
    """A runtime error that its message fully describes. The exit code is 1."""


class StageInterrupted(Exception):
    """A stage stopped early because of a time limit or a signal."""


def build_refusal(code: str, message: str, fix: str = "", source_location: SourceLocation | None = None) -> Refusal:
    return Refusal(Diagnostic(code, message, fix, source_location))


def format_path(path: Path) -> str:
    """Return `path` relative to the working directory if it is inside it, and otherwise unchanged."""
    return relpath(path) if path.absolute().is_relative_to(Path.cwd()) else str(path)


def suggest_choice(name: str, choices: Iterable[str]) -> str:
    """Return a hint that names the closest match to `name`, or lists all `choices` if none is close."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    if matches := get_close_matches(name.lower(), by_lower_case, n=1):
        return f"Did you mean '{by_lower_case[matches[0]]}'?"
    return f"Choose from: {', '.join(by_lower_case.values())}." if by_lower_case else "There are none to choose from."
