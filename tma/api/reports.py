"""Reports of records, and previews of plans."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from tma.api.paths import AnyPath, require_suffix
from tma.api.plans import load_plan, report_user_code, require_single_roles
from tma.api.records import load_recorded_plan, verify, verify_bearings_record
from tma.engine.canonical import write_atomically
from tma.engine.job import import_object
from tma.engine.listener import Listener
from tma.errors import build_refusal, format_path
from tma.evidence.records import Record
from tma.report import formats
from tma.report.sections import Section, build_closing_sections, build_opening_sections, create_lazy_plot
from tma.report.tables import format_verdict_name
from tma.studies.bearings.views.charts import build_chart

Format = Literal["html", "markdown", "latex", "pdf"]
PRINT_DPI = 300
_SUFFIXES = {"html": (".html", ".htm"), "markdown": (".md", ".markdown", ".txt"), "latex": (".tex",)}


def write_report(experiment: AnyPath, format: Format = "html", output: AnyPath | None = None) -> list[Path]:
    """Write a record's report.

    Args:
        experiment: The record's directory, such as `experiments/starter/001-3fa94c1e`.
        format: "html" for the page, "markdown" or "latex" for its tables, or "pdf" for a directory of its figures.
        output: The file or directory. By default, the page is written to the record's directory and the other formats
            to the working directory.

    Returns:
        The paths of the files.

    Example:
        >>> [path.name for path in tma.write_report(record_path, "markdown", "starter.md")]
        ['starter.md']
    """
    record = verify(experiment)
    study_sections = list(import_object(load_recorded_plan(record).study.report)(record))
    caveats = {section.caveat_split: section.note for section in study_sections if section.caveat_split}
    sections = [
        *build_opening_sections(record, caveats),
        *(section for section in study_sections if not section.caveat_split),
        *build_closing_sections(record),
    ]
    path = _resolve_output_path(record, format, output)
    if format == "pdf":
        path.mkdir(parents=True, exist_ok=True)
        files = {path / (re.sub(r"[/@]", "-", section.name) + ".pdf"): section for section in sections if section.draw}
        for file, section in files.items():
            formats.save_figure(section, file)
        return list(files)
    if format == "html":
        verdicts = [(format_verdict_name(verdict), verdict["verdict"]) for verdict in record.verdicts]
        description = record.plan["cells"][0]["settings"].get("description", "")
        text = formats.render_html(record.name.removeprefix("experiments/"), description, verdicts, sections)
    else:
        text = formats.render_markdown(sections) if format == "markdown" else formats.render_latex(sections)
    write_atomically(path, text.encode())
    return [path]


def write_figure(
    experiment: AnyPath,
    measure: str = "position_m.rms",
    output: AnyPath | None = None,
    *,
    against: str = "time",
    split: str | None = None,
    point: str | None = None,
    estimators: Sequence[str] = (),
    cells: Sequence[str] = (),
    footnote: bool = True,
    y_range: tuple[float, float] | None = None,
    listener: Listener | None = None,
) -> Path:
    """Plot one measure of a record against time or a swept setting, one column wide.

    Args:
        experiment: The record's directory, such as `experiments/starter/001-3fa94c1e`.
        measure: Such as "position_m.rms", "nees" or "efficiency_pct".
        output: A .pdf, .svg or .png file. By default, `<id>-<measure>.pdf`.
        against: "time", or a setting that the plan sweeps.
        split: By default, the first that was scored.
        point: The scoring point for a sweep. By default, that of the result table.
        estimators: Each is `NAME` or `NAME:LABEL`. By default, all. The bound is always drawn.
        cells: Each is a label such as `units=8`, or `units=8:LABEL`. By default, all.
        footnote: Add the notes that qualify the results. Otherwise they go to `listener`.
        y_range: The lower and upper limit of the y axis, in the unit of `measure`.
        listener: Receives messages.

    Returns:
        The path of the file.

    Example:
        >>> tma.write_figure(record_path, estimators=["imm:IMM"]).name
        'starter-position_m.rms.pdf'
    """
    record = verify_bearings_record(experiment, "Use `tma report --format pdf`.")
    if y_range and not -math.inf < y_range[0] < y_range[1] < math.inf:
        raise build_refusal("ranges-reversed", f"expected y_range to be finite and increasing, found {y_range}")
    chart = build_chart(record, measure, against, split, point, estimators, cells)._replace(y_range=y_range)
    if not footnote:
        report_omitted_footnote(chart.note, listener)
        chart = chart._replace(note="")
    path = Path(f"{record.manifest['id']}-{measure}.pdf" if output is None else output)
    require_outside_record(record, path.resolve())
    require_suffix(path, (".pdf", ".svg", ".png"))
    path.parent.mkdir(parents=True, exist_ok=True)
    formats.save_figure(
        Section("", draw=create_lazy_plot("tma.report.column_figure:draw_chart", chart)), path, dpi=PRINT_DPI
    )
    return path


def report_omitted_footnote(note: str, listener: Listener | None) -> None:
    if note and listener:
        listener.say(f"For the caption: {note}")


def require_outside_record(record: Record, path: Path) -> None:
    if path.is_relative_to(record.folder):
        raise build_refusal(
            "inside-record", f"{format_path(path)} is inside the record, which must not change", "Use --output."
        )


def _resolve_output_path(record: Record, format: Format, output: AnyPath | None) -> Path:
    page_path = record.folder / "report.html"
    stem = f"{record.manifest['id']}-{record.folder.name}"
    default_path = page_path if format == "html" else Path(stem + _SUFFIXES.get(format, ["-figures"])[0])
    path = (default_path if output is None else Path(output)).resolve()
    if path != page_path:
        require_outside_record(record, path)
    if format != "pdf":
        require_suffix(path, _SUFFIXES[format])
    return path


def preview(plan: AnyPath, output: AnyPath | None = None, *, listener: Listener | None = None) -> Path:
    """Plot a few of a plan's scenarios. The plan need not be pinned.

    Args:
        plan: The plan's YAML file.
        output: A .png, .pdf or .svg file. By default, `<id>-preview.png`.
        listener: Receives the names of any user files that run.

    Returns:
        The path of the file.

    Example:
        >>> tma.preview(plan_path, "scenarios.svg").name
        'scenarios.svg'
    """
    loaded = load_plan(plan, to_run=False)
    path = Path(f"{loaded.id}-preview.png" if output is None else output)
    require_suffix(path, (".png", ".pdf", ".svg"))
    require_single_roles(loaded)
    report_user_code(loaded.context, {name: stage for name, stage in loaded.graph.items() if stage.pinned}, listener)
    path.parent.mkdir(parents=True, exist_ok=True)
    formats.save_figure(
        Section("", draw=create_lazy_plot(loaded.study.preview, loaded.cells[0].settings, loaded.workspace.root)), path
    )
    return path
