"""This study's report sections, built from the record alone."""

from collections.abc import Iterator

from tma.evidence.records import Record
from tma.evidence.result_formats import MetricRow
from tma.report.probe_sections import build_binned_sections
from tma.report.sections import Section, create_lazy_plot
from tma.report.tables import ReportTable, format_number, format_row_name
from tma.studies.gravity.names import BEFORE_ANY_FLIP, REFERENCES

MAX_PLOTTED_SPLITS = 4
NOTES = {
    "recall": "Balanced accuracy of a linear probe of the hidden state. `vae` is the latent of one frame alone.",
    "counterfactual": "How often the dreams after a hit and after a miss curve opposite ways. A cross marks the same "
    "share when dreams are paired at random. `vae` is the ceiling that the decoder allows.",
    "long-dream": "The same probe, against the last true sign toggled at each dreamed contact.",
    "strips": "Dreams at temperature 0, from the same true frames and actions. `simulator` shows the real frames, "
    "and `vae` their reconstructions.",
}


def build_sections(record: Record) -> Iterator[Section]:
    splits = list(dict.fromkeys(row["split"] for row in record.metrics))[:MAX_PLOTTED_SPLITS]

    def select_rows(slice_: str, metric: str) -> dict[str, list[MetricRow]]:
        rows = [row for row in record.metrics if (row["slice"], row["metric"]) == (slice_, metric)]
        rows.sort(key=lambda row: row["point"] != BEFORE_ANY_FLIP)
        return {split: [row for row in rows if row["split"] == split] for split in splits}

    axis_label = "before any flip, then frames since the last"
    yield from build_binned_sections(
        "Recall", NOTES["recall"], "recall", select_rows("recall", "sign_accuracy"), axis_label
    )
    if any((opposite := select_rows("counterfactual", "opposite")).values()):
        draw = create_lazy_plot("tma.studies.gravity.plots:plot_counterfactual", opposite)
        yield Section("Counterfactual", NOTES["counterfactual"], draw=draw, name="counterfactual")
    rollout_rows = select_rows("long-dream", "sign_accuracy")
    yield from build_binned_sections("Long dream", NOTES["long-dream"], "long-dream", rollout_rows, "dreamed steps")
    for split in splits:
        yield _build_strip_section(record, split)
    yield from _build_scalar_sections(record)


def _build_strip_section(record: Record, split: str) -> Section:
    files = (record.folder / file for file in record.manifest["files"] if file.startswith(f"strips/{split}/"))
    order = {name: index for index, name in enumerate(REFERENCES)}
    strips = {file.stem: file for file in sorted(files, key=lambda file: -order.get(file.stem.partition("@")[0], -1))}
    draw = create_lazy_plot("tma.studies.gravity.plots:plot_strips", strips)
    return Section("Dreams", f"{split}. {NOTES['strips']}", draw=draw, name=f"strips/{split}")


def _build_scalar_sections(record: Record) -> Iterator[Section]:
    if rows := [row for row in record.metrics if row["metric"] in ("active_units", "half_life")]:
        body = [
            [row["split"], format_row_name(row), row["metric"].replace("_", " "), format_number(row["value"])]
            for row in rows
        ]
        note = "A half-life is in frames. There is none unless recall starts clearly above its null and chance."
        yield Section(
            "Figures without intervals", note, ReportTable("", ["split", "estimator", "figure", "value"], body)
        )
