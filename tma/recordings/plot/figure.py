"""The figure of one or more solutions: a chart of the tracks, beside a time series of each quantity."""

from io import BytesIO
from textwrap import shorten, wrap
from typing import Any

from matplotlib.figure import Figure

from tma.recordings import solution_tables as tables
from tma.recordings.answers import DISTRUST_MARK, GENERATOR, Answer, Contacts, format_label
from tma.recordings.plot.chart import draw_chart
from tma.recordings.plot.panels import draw_panels
from tma.recordings.scene.builder import DISTRUST_COLOUR, Scene, build_scene
from tma.report.style import apply_style

CAPTION_WIDTH, MAX_DESCRIBED_ANSWERS, MAX_WARNINGS = 185, 10, 6
WIDTH_IN, BODY_HEIGHT_IN, LINE_HEIGHT_IN = 13, 7.6, 0.18
METADATA: dict[str, dict[str, Any]] = {
    "png": {"metadata": {"Software": GENERATOR}},
    "svg": {"metadata": {"Creator": GENERATOR}},
    "pdf": {"metadata": {"Creator": GENERATOR}},
    "jpg": {"pil_kwargs": {"comment": GENERATOR}},
}


def render_figure(contacts: Contacts, file_format: str) -> bytes:
    with apply_style():
        build_figure(contacts).savefig(content := BytesIO(), format=file_format, dpi=110, **METADATA[file_format])
    return content.getvalue()


def build_figure(contacts: Contacts) -> Figure:
    scene = build_scene(contacts)
    lines = [
        (line, colour)
        for text, colour in _list_captions(contacts, scene)
        for line in wrap(text, CAPTION_WIDTH, break_on_hyphens=False)
    ]
    height_in = BODY_HEIGHT_IN + LINE_HEIGHT_IN * (len(lines) + 3)
    figure = Figure(figsize=(WIDTH_IN, height_in), layout="constrained")
    figure.get_layout_engine().set(rect=(0, 0, 1, BODY_HEIGHT_IN / height_in))  # type: ignore[union-attr, call-arg]
    is_trusted = all(view.answer.solution.fits for view in scene.contacts)
    title_style: dict[str, Any] = {
        "fontsize": 12,
        "weight": "bold",
        "color": "black" if is_trusted else DISTRUST_COLOUR,
    }
    figure.text(0.01, 1 - 0.3 / height_in, _format_title(contacts, scene), **title_style)
    for index, (line, colour) in enumerate(lines):
        figure.text(0.01, 1 - LINE_HEIGHT_IN * (index + 3) / height_in, line, color=colour)
    if scene.contacts:
        panels = figure.subplot_mosaic([["chart", name] for name in scene.panels])
        draw_chart(panels["chart"], scene)
        draw_panels(panels, scene)
    return figure


def _format_title(contacts: Contacts, scene: Scene) -> str:
    source = f" in {shorten(scene.title, 70, placeholder='...')}" if scene.title else ""
    distrusted = {view.answer.label for view in scene.contacts if not view.answer.solution.fits}
    if len(contacts) != 1 or not scene.contacts:
        return f"{len(contacts):,} contacts{source}" + f": {DISTRUST_MARK} {len(distrusted):,} of them" * bool(
            distrusted
        )
    label, _, solution = scene.contacts[0].answer
    name = format_label(label)[:40] if label else "The target"
    return f"{DISTRUST_MARK}: " * bool(distrusted) + name + source + f", at {solution.time}" * bool(solution.time)


def _list_captions(contacts: Contacts, scene: Scene) -> list[tuple[str, str]]:
    """Return the text under the title, with its colours: each answer if they are few, and the warnings."""
    answers, captions = [view.answer for view in scene.contacts], []
    if answers:
        is_smoothed = answers[0].solution.is_smoothed
        kind = "with hindsight" if is_smoothed else "as it stood at each time"
        captions.append((f"The solution by {answers[0].solution.estimator} {kind}, with 90% intervals.", "#555555"))
    if len(answers) == 1:
        captions.append((" ".join(tables.describe_position(answers[0].solution)), "black"))
    elif len(answers) <= MAX_DESCRIBED_ANSWERS:
        captions += [(_summarise_answer(view.answer), view.colour) for view in scene.contacts]
    warnings = {warning for answer in answers for warning in answer.list_warnings()}
    table = tables.build_notes_table(contacts, answers)
    rows = [
        row for row, indices in zip(table.rows, table.answer_indices, strict=True) if row[1] in warnings or not indices
    ]
    for names, note in rows[:MAX_WARNINGS]:
        prefix = f"{shorten(names, 80, placeholder=' ...')}: " * (len(contacts) > 1)
        captions.append((prefix + note, DISTRUST_COLOUR if note.upper().startswith(DISTRUST_MARK) else "black"))
    if len(rows) > MAX_WARNINGS:
        captions.append((f"The terminal and the report list {len(rows) - MAX_WARNINGS:,} more warnings.", "black"))
    return captions


def _summarise_answer(answer: Answer) -> str:
    solution = answer.solution
    (summary,) = tables.list_summary_rows(solution)
    parts = [
        f"{answer.name}: range {summary['range']} on {summary['bearing']}"
        + f" at {solution.time}" * bool(solution.time)
    ]
    parts += [row["position"] for row in tables.list_position_rows(solution)]
    for row in tables.list_approach_rows(solution):
        parts.append(f"closest {row['closest']} ({row['90% interval']})" + " while observed" * bool(row["remark"]))
    return "; ".join(parts) + "."
