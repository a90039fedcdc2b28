"""The display of solutions in a notebook: the report's tables, and the static plot. It needs no scripts."""

import base64

from tma.recordings import solution_tables as tables
from tma.recordings.answers import Contacts, list_answers
from tma.recordings.plot.figure import render_figure
from tma.recordings.report.templates import load_template

MAX_ROWS = 30


def render_notebook_html(contacts: Contacts) -> str:
    answers = list_answers(contacts)
    details = tables.build_detail_tables(answers) if len(contacts) == 1 else []
    return load_template("notebook.html").render(
        answers=answers,
        tables=[*tables.build_summary_tables(answers), tables.build_notes_table(contacts, answers), *details],
        max_rows=MAX_ROWS,
        image=base64.b64encode(render_figure(contacts, "png")).decode(),
    )
