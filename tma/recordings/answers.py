"""The answers that every output presents: one for each contact, and a second where its side is ambiguous."""

from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd

from tma.errors import Refusal
from tma.recordings.solution import Solution

Contacts = Mapping[str, Solution | Refusal]
FIRST_SIDE, MIRROR_SIDE = "first", "mirror"
GENERATOR = "tma-solve-output"  # In the metadata of a plot or a report, so that a later run may replace the file.
DISTRUST_MARK = "DO NOT TRUST"
DISTRUST_PREFIX, NO_RANGE_PREFIX = "Do not trust", "No range"
AMBIGUITY_REMARK = "Both sides of the array fit the bearings, so both are given. Only a turn shows which is true."


class ContactSolutions(dict[str, Solution | Refusal]):
    """A `Solution`, or the `Refusal` that prevented it, for each label."""

    def to_dataframe(self) -> pd.DataFrame:
        """Return one row per contact and side, with the columns of the CSV file. Dated times are UTC timestamps."""
        from tma.recordings.solution_frames import build_contacts_frame, parse_time_columns

        dated = any(isinstance(result, Solution) and result.recording.dated for result in self.values())
        return parse_time_columns(build_contacts_frame(self), dated)

    def _repr_html_(self) -> str:
        from tma.recordings.report.notebook import render_notebook_html

        return render_notebook_html(self)


class Answer(NamedTuple):
    """One side of one contact. `side` is empty unless the contact has a mirror solution."""

    label: str
    side: str
    solution: Solution

    @property
    def name(self) -> str:
        return format_label(self.label) + " (mirror)" * (self.side == MIRROR_SIDE)

    @property
    def marked_name(self) -> str:
        return self.name if self.solution.fits else f"{self.name}: {DISTRUST_MARK}"

    def list_warnings(self) -> list[str]:
        """Return the sentences that say why the solution is distrusted, has no range or is ambiguous."""
        warnings = [note for note in self.solution.notes if note.startswith((DISTRUST_PREFIX, NO_RANGE_PREFIX))]
        if not (self.solution.fits or any(note.startswith(DISTRUST_PREFIX) for note in warnings)):
            warnings.append(f"{DISTRUST_PREFIX} this solution.")
        return warnings + [AMBIGUITY_REMARK] * bool(self.side)

    def list_notes(self) -> list[str]:
        """Return what was ignored, the other notes, and last the warnings."""
        warnings, ignored = self.list_warnings(), self.solution.recording.metadata.ignored
        notes = [f"Ignored: {'; '.join(ignored)}."] if ignored else []
        return notes + [note for note in self.solution.notes if note not in warnings] + warnings


def list_sides(label: str, solution: Solution) -> list[Answer]:
    if solution.mirror is None:
        return [Answer(label, "", solution)]
    return [Answer(label, FIRST_SIDE, solution), Answer(label, MIRROR_SIDE, solution.mirror)]


def list_answers(contacts: Contacts) -> list[Answer]:
    solved = ((label, result) for label, result in contacts.items() if isinstance(result, Solution))
    return [answer for label, solution in solved for answer in list_sides(label, solution)]


def list_refusals(contacts: Contacts) -> dict[str, str]:
    """Return the reason for each label that has no solution."""
    return {label: result.problems[0].message for label, result in contacts.items() if isinstance(result, Refusal)}


def format_label(label: str) -> str:
    """Return `label` on one line, or a generic name if it is empty."""
    return " ".join(label.split()) or "target"
