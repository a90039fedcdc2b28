"""Storage of scenarios and estimates as raw little-endian columns, which are memory-mapped and never fully loaded."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tma.arrays import Floats, Ints
from tma.tracking.estimates import Estimates, Estimates3D
from tma.tracking.observations import Columns, Observations, get_column_dtype
from tma.tracking.truth import Scenarios, Truth, Truth3D

if TYPE_CHECKING:
    from tma.tracking.models.measurement import MeasurementModel

CHUNK_ROWS = 50_000  # Small enough for a chunk's columns to stay in the CPU cache.
_PER_SCENARIO_COLUMNS = ("starts", "zig_index", "sigma_rad", "prior")


def write_scenarios(directory: Path, scenarios: Scenarios, first_index: int, first_row: int) -> None:
    """Write consecutive scenarios at `first_index` and `first_row` of a split. Parts may write concurrently.

    An absent column has no file, so adding an optional column does not change the pin of a split that lacks it.
    """
    observations, truth = scenarios
    columns = observations.to_columns() | truth._asdict() | {"starts": observations.starts + first_row}
    write_columns(directory, columns, first_index, first_row)


def write_columns(directory: Path, columns: Columns, first_index: int = 0, first_row: int = 0) -> None:
    for name, column in columns.items():
        is_per_scenario = name.partition(".")[0] in _PER_SCENARIO_COLUMNS
        write_rows(
            directory / name,
            np.asarray(column, _get_storage_dtype(name)),
            first_index if is_per_scenario else first_row,
        )


def open_observations(
    directory: Path, whole_track: bool = False, models: "Sequence[MeasurementModel]" = ()
) -> Observations:
    """Open a split. Without the problem's `models`, each series' model is None, which suffices for scoring.

    The files name no model, so that a pin depends only on the values, and opening a split never runs user code.
    """
    unloaded_models: list[Any] = [None for _ in directory.glob("measurements.*.value")]
    files = (file for file in directory.iterdir() if file.name.partition(".")[0] in Observations._fields)
    observations = Observations.from_columns(
        {file.name: _map_column(file, _get_storage_dtype(file.name)) for file in files}, models or unloaded_models
    )
    return observations.whole_track() if whole_track else observations


def open_scenarios(directory: Path, models: "Sequence[MeasurementModel]" = ()) -> Scenarios:
    observations = open_observations(directory, models=models)
    truth_type: type[Truth] = Truth3D if observations.heights else Truth
    return Scenarios(
        observations, truth_type._make(_map_column(directory / name, "<f8") for name in truth_type._fields)
    )


def write_unit_count(directory: Path, unit_count: int) -> None:
    """Record that scenario i belongs to ship i modulo `unit_count`, so that the bootstrap resamples by ship."""
    write_rows(directory / "units", np.array([unit_count], "<i8"), 0)


def read_unit_count(directory: Path) -> int | None:
    return int(_map_column(directory / "units", "<i8")[0]) if (directory / "units").exists() else None


def iter_chunks(
    observations: Observations, part_index: int = 0, part_count: int = 1, max_scenarios: int | None = None
) -> Iterator[tuple[float, Ints]]:
    """Yield the fraction completed and the scenario indices for each chunk of part `part_index`."""
    part_start, part_end = (
        observations.scenarios * boundary // part_count for boundary in (part_index, part_index + 1)
    )
    chunk_size = max_scenarios or max(1, CHUNK_ROWS * observations.scenarios // len(observations.time_s))
    for start in range(part_start, part_end, chunk_size):
        yield (start - part_start) / (part_end - part_start), np.arange(start, min(start + chunk_size, part_end))


def write_estimates(directory: Path, estimates: Estimates, first_row: int, total_rows: int) -> None:
    """Write estimates from `first_row`. Parts may write concurrently, and the bytes do not depend on the partition."""
    tables: dict[str, Sequence[Any]] = {"estimates": estimates[:7]}
    covariance = estimates.covariance
    if isinstance(estimates, Estimates3D):
        tables["vertical"] = estimates.up_m, estimates.vz_mps
        covariance = np.hstack([covariance, estimates.vertical_covariance])
    with np.errstate(over="ignore"):
        covariance = covariance.astype("<f4")
        for name, columns in tables.items():
            table = np.stack(columns, axis=1, dtype="<f4")
            table[np.isnan(table)] = np.nan  # Use one NaN bit pattern, so that the digest is deterministic.
            write_rows(directory / name, table, first_row, total_rows)
    has_covariance = np.isfinite(covariance).all(axis=1)
    if has_covariance.any():
        covariance[~has_covariance] = 0  # Unwritten rows also read as 0.
        write_rows(directory / "covariance", covariance, first_row, total_rows)


def read_estimates(directory: Path, rows: Ints | slice) -> Estimates:
    columns, has_height = _read_table(directory / "estimates", 7, rows), (directory / "vertical").exists()
    covariance = np.zeros((columns.shape[1], 21 if has_height else 10))
    if (directory / "covariance").exists():
        covariance[:] = _map_column(directory / "covariance", "<f4").reshape(-1, covariance.shape[1])[rows]
    covariance[covariance[:, 0] == 0] = np.nan
    estimates = Estimates._make([*columns, covariance[:, :10]])
    converged = (estimates.converged == 1) & np.isfinite(columns[:4]).all(axis=0)
    if has_height:
        up_m, vz_mps = _read_table(directory / "vertical", 2, rows)
        estimates = Estimates3D(*estimates, up_m, vz_mps, covariance[:, 10:])
        converged &= np.isfinite(up_m) & np.isfinite(vz_mps)
    return estimates._replace(converged=converged)


def _read_table(file: Path, column_count: int, rows: Ints | slice) -> Floats:
    return np.ascontiguousarray(_map_column(file, "<f4").reshape(-1, column_count)[rows].T, float)


def write_rows(file: Path, rows: Any, first_row: int, total_rows: int | None = None) -> None:
    with open(os.open(file, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as output:
        if total_rows:
            output.truncate(total_rows * rows[0].nbytes)
        output.seek(first_row * rows[0].nbytes)
        output.write(np.ascontiguousarray(rows).data)


def _get_storage_dtype(column: str) -> str:
    return np.dtype(get_column_dtype(column)).newbyteorder("<").str


def _map_column(file: Path, dtype: str) -> Any:
    return np.asarray(np.memmap(file, dtype, mode="r"))
