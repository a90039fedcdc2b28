"""Generate a split."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import cast

import numpy as np

from tma.arrays import Ints
from tma.engine.canonical import Json
from tma.engine.job import Job
from tma.plan.typed_settings import build_dataclass
from tma.studies.bearings.protocols import ScenarioKind
from tma.studies.bearings.scenarios.ranges import Split, build_ranges
from tma.studies.bearings.scenarios.track_settings import TracksRanges
from tma.studies.bearings.storage import CHUNK_ROWS, write_rows, write_scenarios, write_unit_count
from tma.tracking.truth import Scenarios


def build_simulator(settings: Json, code_root: Path) -> Callable[[Ints], Scenarios]:
    """Return a function that maps scenario indices in the split to the simulated scenarios."""
    kind = cast(ScenarioKind, import_module(settings["module"]))
    return partial(kind.simulate_scenarios, build_ranges(settings["ranges"]), _build_split(settings, code_root))


def _build_split(settings: Json, code_root: Path) -> Split:
    return replace(build_dataclass(Split, settings), root=code_root)


def generate_split(job: Job) -> None:
    """Write this job's part of a split. With several parts, the `lengths` input gives each part's row offset."""
    if job.part_index == 0 and isinstance(ranges := build_ranges(job.settings["ranges"]), TracksRanges):
        units = import_module(job.settings["module"]).select_units(ranges, _build_split(job.settings, job.code_root))
        write_unit_count(job.output, len(units))
    preceding_count = job.settings["size"] * job.part_index // job.part_count
    row = int(np.fromfile(job.inputs["lengths"] / "lengths", "<i8", preceding_count).sum()) if preceding_count else 0
    for first_scenario, chunk in _simulate_chunks(job):
        write_scenarios(job.output, chunk, first_scenario, row)
        row += len(chunk.observations.time_s)


def write_lengths(job: Job) -> None:
    for first_scenario, chunk in _simulate_chunks(job):
        write_rows(job.output / "lengths", chunk.observations.lengths.astype("<i8"), first_scenario)


def _simulate_chunks(job: Job) -> Iterator[tuple[int, Scenarios]]:
    simulate, chunk_size = build_simulator(job.settings, job.code_root), 1
    start, stop = (job.settings["size"] * part // job.part_count for part in (job.part_index, job.part_index + 1))
    next_index = start
    while next_index < stop:
        job.update_progress((next_index - start) / (stop - start))
        chunk = simulate(np.arange(next_index, min(next_index + chunk_size, stop)))
        yield next_index, chunk
        next_index = next_index + chunk_size
        chunk_size = max(1, CHUNK_ROWS * chunk_size // len(chunk.observations.time_s))
