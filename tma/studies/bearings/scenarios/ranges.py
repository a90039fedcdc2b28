"""The table of kinds of problem, and the split that a problem is simulated for."""

from dataclasses import dataclass
from pathlib import Path

from tma.engine.canonical import Json
from tma.plan.typed_settings import build_dataclass
from tma.studies.bearings.scenarios.recording_settings import RecordedRanges
from tma.studies.bearings.scenarios.simulated_settings import LegsRanges, PythonRanges
from tma.studies.bearings.scenarios.track_settings import TracksRanges
from tma.studies.bearings.scenarios.zig_settings import ZigRanges

Ranges = ZigRanges | LegsRanges | TracksRanges | PythonRanges | RecordedRanges
RANGES_BY_KIND: dict[str, type[Ranges]] = {
    "zig": ZigRanges,
    "legs": LegsRanges,
    "tracks": TracksRanges,
    "python": PythonRanges,
    "recordings": RecordedRanges,
}


def build_ranges(settings: Json) -> Ranges:
    """Return typed ranges from `settings`, which must be validated, expanded and include their defaults."""
    return build_dataclass(RANGES_BY_KIND[settings["kind"]], settings)


@dataclass(frozen=True)
class Split:
    """The split to simulate. File paths in the ranges are relative to `root`."""

    name: str
    seed: int
    role: str = "validation"
    root: Path = Path()
