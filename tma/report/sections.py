"""The report sections that every study shares."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from tma.engine.cache_keys import format_value
from tma.engine.canonical import shorten_digest
from tma.engine.job import import_object
from tma.engine.variant_names import is_replica
from tma.evidence.records import Record
from tma.report import tables
from tma.report.tables import ReportTable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_PLOTTED_VERDICTS = 6


class Section(NamedTuple):
    heading: str
    note: str = ""
    table: ReportTable | None = None
    draw: "Callable[[], Figure] | None" = None  # Called only if the format shows figures.
    name: str = ""  # The stem of the figure's file name.
    collapsed: bool = False
    caveat_split: str = ""  # If set, the note is shown with the results of this split.
    commands: Sequence[str] = ()  # Shell commands, which only the page shows.


def create_lazy_plot(function: str, *arguments: object) -> "Callable[[], Figure]":
    """Return a callable that imports and calls `function`, so that table-only formats never import Matplotlib."""
    return lambda: import_object(function)(*arguments)


def build_opening_sections(record: Record, caveats: Mapping[str, str]) -> Iterator[Section]:
    """Yield the verdict and result sections. `caveats` maps a split's name to the note for its results."""
    for spend in record.spends.values():
        if spend["reproduction_of"] and spend["diverges"]:
            status = tables.format_reproduction_status(spend["reproduction_of"], spend["diverges"])
            yield Section("Verdicts", f"This is {status}. Its test verdicts stand.")
    for index, verdict in enumerate(verdict for verdict in record.verdicts if "roles" in verdict):
        draw = (
            create_lazy_plot("tma.report.plots:plot_check_intervals", verdict) if index < MAX_PLOTTED_VERDICTS else None
        )
        note = " ".join([*verdict.get("notes", []), *tables.format_earlier_tests(verdict)])
        yield Section("Verdicts", note, tables.build_verdict_table(verdict), draw, verdict["stage"], collapsed=not draw)
    for table in tables.build_result_tables(record.metrics):
        yield Section("Results", caveats.get(table.title.partition(",")[0], ""), table)
    if len({row["cell"] for row in record.metrics}) > 1:
        split = next(row["split"] for row in record.metrics if row["cell"])
        rows = [row for row in record.metrics if row["split"] == split and not is_replica(row["estimator"])]
        counts = ", ".join(f"{name} {count}" for name, count in tables.format_excluded_counts(rows).items())
        note = f"The sweep, on {split}." + f" Lost tracks left out of RMS values and means: {counts}." * bool(counts)
        yield Section("Results", note, draw=create_lazy_plot("tma.report.plots:plot_sweep", rows), name="sweep")


def build_closing_sections(record: Record) -> Iterator[Section]:
    if record.models:
        draw = create_lazy_plot("tma.report.plots:plot_training_curves", record.models)
        yield Section(
            "Training",
            table=tables.build_model_table(record.models, record.trained_under_other_code),
            draw=draw,
            name="training",
        )
    for name, tuning in record.tuning.items():
        rows = [
            [
                *map(format_value, trial["values"].values()),
                tables.format_number(trial["score"]),
                "chosen" * (trial["values"] == tuning["chosen"]),
            ]
            for trial in tuning["trials"]
        ]
        score = (
            f"smallest margin in {tuning['criterion']['gate']}" if "gate" in tuning["criterion"] else "geometric mean"
        )
        title = f"{name}: {format_value(tuning['chosen'])}"
        yield Section(
            "Tuning", table=ReportTable(title, [*tuning["chosen"], score, ""], rows), collapsed=len(rows) > 12
        )
    yield from _build_provenance_sections(record)


def _build_provenance_sections(record: Record) -> Iterator[Section]:
    manifest = record.manifest
    environment = manifest["environment"]
    entries = {
        "recorded": manifest["created"],
        "digest": manifest["digest"],
        "commit": (environment["git_commit"] or "none")
        + " (with uncommitted changes)" * bool(environment["git_dirty"]),
        "CPU": f"{environment['cpu_model']}, {environment['jobs']} cores used",
        "libraries": ", ".join(f"{name} {version}" for name, version in environment["libraries"].items()),
        **{f"data: {name}": digest for name, digest in record.plan["pins"].items()},
        **{f"weights: {name}": model["weights_sha256"] for name, model in record.models.items()},
        **{file: digest for file, digest in manifest["files"].items() if file.startswith(("code/", "outside/"))},
        **{
            f"test split {s['name']}": tables.format_reproduction_status(s["reproduction_of"], s["diverges"])
            if s["reproduction_of"]
            else "spent here"
            for s in manifest["spends"]
        },
    }
    note = f"To check this record, run: tma verify {record.name}"
    yield Section("Provenance", note, ReportTable("", ["what", "value"], list(map(list, entries.items()))))
    for verdict in (verdict for verdict in record.verdicts if "roles" not in verdict):
        yield Section("Provenance", table=tables.build_verdict_table(verdict), collapsed=True)
    rows = [
        [
            name,
            stage["status"],
            f"{stage['seconds']:.1f}",
            shorten_digest(stage["key"], 12),
            shorten_digest(stage["digest"], 12),
        ]
        for name, stage in manifest["stages"].items()
    ]
    yield Section(
        "Provenance", table=ReportTable("Stages", ["stage", "status", "seconds", "key", "output"], rows), collapsed=True
    )
