"""This study's report sections, built from the record alone."""

from collections.abc import Iterator

from tma.evidence.records import Record
from tma.report.sections import Section


def build_sections(record: Record) -> Iterator[Section]:
    scoring = record.plan["cells"][0]["settings"]["scoring"]
    yield Section(
        "Measures",
        f"GOSPA and OSPA have order 1 and a cut-off of {scoring['cutoff_m']:,g} m. They are averaged over a time every "
        f"{scoring['every_s']:g} s from {scoring['from_s']:g} s. GOSPA is the sum of localisation, missed and false. "
        "Association is the percentage of true detections that are on their target's track.",
    )
