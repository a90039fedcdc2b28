"""The scene of one or more contacts: their views, their observers, and the axes that they share."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tma.arrays import Points
from tma.recordings.answers import Answer, Contacts, list_answers
from tma.recordings.length_units import LengthFormat, choose_length_format
from tma.recordings.scene.chart_frame import ChartFrame
from tma.recordings.scene.contact_view import ContactView, build_contact_view
from tma.recordings.scene.observer_view import ObserverView, build_observer_views
from tma.units import KM

# Red is only for distrust, so these colour-blind-safe colours include nothing near it.
CONTACT_COLOURS = ("#0072b2", "#009e73", "#b8860b", "#7b4fb0", "#3aa6d9", "#c06fa0", "#7f8c1f", "#332288")
DISTRUST_COLOUR, OBSERVER_COLOUR = "#cf222e", "#1f2d3d"
MAX_NAMED_CONTACTS = 60  # With more, names would hide the chart, and colours would identify nothing.
MAX_TITLE_FILES = 3
TOTAL_TRACK_ROWS, TRACK_ROW_LIMITS = 10_000, (30, 500)  # For all contacts, and for each.


class Scene(NamedTuple):
    """`panels` names the quantities to plot against time or, if `span_s` is one instant, against the cut's number."""

    title: str
    frame: ChartFrame
    contacts: list[ContactView]
    observers: list[ObserverView]
    outlier_fixes: Points
    dated: bool
    span_s: tuple[float, float]
    length: LengthFormat
    panels: tuple[str, ...]

    @property
    def has_times(self) -> bool:
        return self.span_s[1] > self.span_s[0]

    @property
    def outlier_reason(self) -> str:
        """The name of the cuts that are `is_outlier`, which include bearings that a tracker repeated."""
        return "outlier" + " or held" * any("held" in view.answer.solution.cuts_left_out for view in self.contacts)


def build_scene(contacts: Contacts) -> Scene:
    answers = list_answers(contacts)
    solutions = [answer.solution for answer in answers]
    frame = ChartFrame(solutions[0].recording.plane if solutions else None)
    row_count = int(np.clip(TOTAL_TRACK_ROWS // max(len(answers), 1), *TRACK_ROW_LIMITS))
    views = [
        build_contact_view(answer, _choose_colour(answer, index, len(answers)), frame, row_count)
        for index, answer in enumerate(answers)
    ]
    times_s = [time_s for view in views for time_s in view.cuts.time_s[[0, -1]].tolist()] or [0.0]
    if min(times_s) == max(times_s):
        views = list(map(_number_cuts, views))
    ranges_m = [solution.range_m for solution in solutions if solution.range_m] or [KM]
    # Contacts share their observers' tracks, and so their outlier fixes.
    fixes = {s.observer: (s.recording.plane, s.recording.metadata.outlier_fixes_m) for s in solutions}
    return Scene(
        title=_format_title(answers),
        frame=frame,
        contacts=views,
        observers=build_observer_views(solutions, frame),
        outlier_fixes=join_points(frame.convert_positions(*arguments) for arguments in fixes.values()),
        dated=any(solution.recording.dated for solution in solutions),
        span_s=(min(times_s), max(times_s)),
        length=choose_length_format(float(np.median(ranges_m)), solutions[0].units if solutions else None),
        panels=_choose_panels(views),
    )


def join_points(arrays: Iterable[Points]) -> Points:
    return np.concatenate([np.zeros(0, complex), *arrays])


def _number_cuts(view: ContactView) -> ContactView:
    """Put each cut's number in place of its time."""
    return view._replace(cuts=view.cuts._replace(time_s=view.answer.solution.measurements.row.astype(float) + 1))


def _choose_colour(answer: Answer, index: int, answer_count: int) -> str:
    if not answer.solution.fits:
        return DISTRUST_COLOUR
    return CONTACT_COLOURS[index % len(CONTACT_COLOURS) if answer_count <= MAX_NAMED_CONTACTS else 0]


def _choose_panels(views: list[ContactView]) -> tuple[str, ...]:
    """Omit course and speed if nothing moves, and range too if no source was passed along a track."""
    solutions = [view.answer.solution for view in views]
    is_any_stationary = any(solution.is_stationary for solution in solutions)
    if any(not s.is_stationary and (s.observable or not is_any_stationary) for s in solutions):
        return "bearing", "residual", "range", "course", "speed"
    return ("bearing", "residual", "range")[: 3 if any(solution.closest_approach for solution in solutions) else 2]


def _format_title(answers: list[Answer]) -> str:
    names = [path.name for path in answers[0].solution.recording.files] if answers else []
    return ", ".join(names[:MAX_TITLE_FILES]) + ", ..." * (len(names) > MAX_TITLE_FILES)
