"""`recordings`: scenario i is recording i modulo the recording count, with independent added noise."""

import json
import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from tma.arrays import Ints
from tma.errors import build_refusal
from tma.recordings.assembly import assemble_recording
from tma.recordings.formats.files import compute_recording_digest
from tma.recordings.read_options import ReadOptions
from tma.recordings.recording import Recording
from tma.recordings.scenarios import build_scenarios
from tma.simulation import streams
from tma.studies.bearings.scenarios.ranges import Split
from tma.studies.bearings.scenarios.recording_settings import RecordedRanges
from tma.studies.bearings.scenarios.stream_ids import WHITE_NOISE
from tma.tracking.observations import Observations
from tma.tracking.truth import Scenarios, Truth
from tma.units import DEGREE

# Map projections differ between machines in their last bits. Rounding far below sensor error makes the pin portable.
DECIMALS = {"m": 3, "mps": 5, "s": 6, "rad": 8}


def simulate_scenarios(ranges: RecordedRanges, split: Split, indices: Ints) -> Scenarios:
    files = tuple(tuple(split.root / name for name in entry.files) for entry in ranges.recordings)
    options = json.dumps([entry.options.overrides for entry in ranges.recordings])
    scenarios = _load_recordings(files, tuple(map(compute_recording_digest, files)), options).take(indices % len(files))
    observations, key = scenarios.observations, streams.derive_split_key(split.seed, split.name)
    observations.sigma_rad[:] = math.sqrt(ranges.bearing_sigma_deg**2 + ranges.added_sigma_deg**2) * DEGREE
    for i, index in enumerate(indices.tolist()):
        rows = slice(observations.starts[i], observations.starts[i + 1])
        noise = streams.draw_normals(streams.open_stream(key, index, WHITE_NOISE), len(observations.time_s[rows]))
        observations.bearing_rad[rows] += ranges.added_sigma_deg * DEGREE * noise
        if ranges.score_from_s is not None:
            observations.zig_index[i] = np.searchsorted(observations.time_s[rows], ranges.score_from_s) - 1
        if observations.zig_index[i] + 1 >= len(noise):
            message = f"{files[index % len(files)][0].name} ends before scoring starts"
            raise build_refusal("ranges-impossible", message, "Set an earlier score_from_s.")
    return scenarios


def read_entry(files: Sequence[Path], options: Mapping[str, Any]) -> Recording:
    """Read one entry of `recordings`."""
    return assemble_recording(files, ReadOptions(**options))


@lru_cache(1)
def _load_recordings(files: tuple[tuple[Path, ...], ...], digests: tuple[str, ...], options: str) -> Scenarios:
    """Load the recordings and round their columns. `digests` only invalidates the cache when a file changes."""
    observations, truth = build_scenarios(map(read_entry, files, json.loads(options)), sigma_deg=0)
    columns = {
        name: np.round(column, DECIMALS[unit]) + 0.0 if (unit := name.rpartition("_")[2]) in DECIMALS else column
        for name, column in (observations.to_columns() | truth._asdict()).items()
    }
    return Scenarios(
        Observations.from_columns(columns),
        Truth._make(map(columns.get, truth._fields)),
    )
