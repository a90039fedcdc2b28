"""The keys by which the usage log recognises ships and recordings in a file that was copied, edited or truncated."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from tma.engine.canonical import Json, hash_bytes, shorten_digest
from tma.evidence.formats import ContentKeys
from tma.plan.typed_settings import build_dataclass
from tma.recordings.recording import Recording
from tma.studies.bearings.scenarios.ranges import Split, build_ranges
from tma.studies.bearings.scenarios.real_tracks import select_units
from tma.studies.bearings.scenarios.recorded import read_entry
from tma.studies.bearings.scenarios.recording_settings import RecordedRanges
from tma.studies.bearings.scenarios.ship_roles import hash_ship_name
from tma.studies.bearings.scenarios.track_index import load_track_index
from tma.studies.bearings.scenarios.track_settings import TracksRanges, WeaveSettings

SAMPLED_ROW_COUNT = 64  # Per recording. A tenth of a recording contains 3 of them with a probability of 96%.
ROUNDING_OFFSET = 0.0137  # Moves the rounding boundaries away from the decimal values that files contain.


def list_ship_keys(settings: Json, root: Path) -> ContentKeys:
    """Return the hash of each ship that the split with the data settings `settings` can draw."""
    ranges, split = build_ranges(settings["ranges"]), replace(build_dataclass(Split, settings), root=root)
    assert isinstance(ranges, TracksRanges)
    units, (_, names) = select_units(ranges, split), load_track_index(ranges, root)
    # `fresh_scenarios` trains on scenarios beyond `size`, and `real_share` draws ownship from all units.
    if split.role != "train" and not (isinstance(ranges.ownship, WeaveSettings) and ranges.ownship.real_share):
        units = units[: settings["size"]]
    return {"ships": [hash_ship_name(names[ship]) for ship in units.ravel()], "rows": []}


def list_recording_keys(settings: Json, root: Path) -> ContentKeys:
    """Return the smallest row digests of each recording: a sample that any large part of it shares."""
    ranges = build_ranges(settings["ranges"])
    assert isinstance(ranges, RecordedRanges)
    recordings = (
        read_entry([root / name for name in entry.files], entry.options.overrides) for entry in ranges.recordings
    )
    return {"ships": [], "rows": [key for each in recordings for key in sorted(_hash_rows(each))[:SAMPLED_ROW_COUNT]]}


def _hash_rows(recording: Recording) -> set[str]:
    """Hash each row's time, ownship position and bearing, undoing the map projection, which depends on all rows."""
    x, y, bearing_deg = (np.asarray(v, float) for v in (recording.own_x_m, recording.own_y_m, recording.bearing_deg))
    if recording.plane:
        longitude_deg, latitude_deg, north_offset_deg = recording.plane.unproject(x, y)
        x, y, bearing_deg = longitude_deg * 1e5, latitude_deg * 1e5, bearing_deg - north_offset_deg
    rows = np.stack([np.asarray(recording.time_s, float), x / 10, y / 10, bearing_deg % 360 * 1e3], axis=1)
    rounded = np.round(rows[np.isfinite(rows).all(axis=1)] + ROUNDING_OFFSET).astype("<i8")
    return {shorten_digest(hash_bytes(row.tobytes()), 12) for row in rounded}
