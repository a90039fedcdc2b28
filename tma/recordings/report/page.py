"""The report: one HTML page that holds its data, its scripts and Plotly, and so works offline."""

from importlib.resources import files

from plotly.offline import get_plotlyjs

from tma import __version__
from tma.recordings import solution_tables as tables
from tma.recordings.answers import FIRST_SIDE, GENERATOR, Contacts, format_label, list_refusals
from tma.recordings.report.payload import encode_payload
from tma.recordings.report.templates import load_template
from tma.recordings.scene.builder import build_scene
from tma.recordings.timestamps import format_time

SCRIPTS = ("formatting.js", "sampling.js", "chart_traces.js", "chart.js", "panels.js", "readout.js", "controls.js")
MAX_VISIBLE_ROWS = 100  # A longer table is shown in full on request.


def render_report(contacts: Contacts) -> str:
    scene = build_scene(contacts)
    answers = [view.answer for view in scene.contacts]
    distrusted = dict.fromkeys(answer.label for answer in answers if not answer.solution.fits)
    assets = files(__package__) / "assets"
    return load_template("page.html").render(
        generator=GENERATOR,
        version=__version__,
        scene=scene,
        subject=(next(iter(contacts)) or "one contact") if len(contacts) == 1 else f"{len(contacts):,} contacts",
        period=[format_time(time_s, scene.dated) for time_s in scene.span_s] if scene.has_times else None,
        options=[(format_label(label), label in distrusted) for label in dict.fromkeys(a.label for a in answers)],
        distrusted=list(map(format_label, distrusted)),
        cautions={
            "Not solved": list(map(format_label, list_refusals(contacts))),
            "No range": [answer.name for answer in answers if not answer.solution.observable],
            "On either side of the array": [answer.name for answer in answers if answer.side == FIRST_SIDE],
        },
        tables=[
            *tables.build_summary_tables(answers),
            tables.build_notes_table(contacts, answers),
            *tables.build_detail_tables(answers),
        ],
        answers=answers,
        max_rows=MAX_VISIBLE_ROWS,
        payload=encode_payload(scene),
        plotly=get_plotlyjs(),
        script="\n".join((assets / name).read_text("utf-8") for name in SCRIPTS),
    )
