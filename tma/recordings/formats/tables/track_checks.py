"""Checks that use the track formed by a table's positions to disambiguate its other columns."""

import math

import numpy as np
import pandas as pd

from tma.arrays import Floats, Points, wrap_angle
from tma.recordings.formats.parsed_file import ParsedFile, build_measurement_frame
from tma.recordings.formats.tables.cells import CellTable
from tma.recordings.formats.tables.vocabulary import ROLES
from tma.recordings.timestamps import DAY_S
from tma.units import KNOT

DEGREE_M = 111_200.0
MAX_SHIP_SPEED_MPS = 70 * KNOT
NOMINAL_SHIP_SPEED_MPS = 10 * KNOT
DIRECTION_TOLERANCE_DEG = 10.0


def compute_segments(rows: pd.DataFrame, geographic: bool) -> tuple[Floats, Points, pd.DataFrame]:
    """Return the duration, approximate displacement and first row of each segment between a track's fixes."""
    rows = rows.dropna(subset=["east", "north"])
    tracks = pd.factorize(rows.track)[0]
    order = np.lexsort([rows.time_s.to_numpy(), tracks])
    rows, is_same_track = rows.iloc[order], np.diff(tracks[order]) == 0
    return (
        np.diff(rows.time_s)[is_same_track],
        compute_steps_m(rows, geographic)[is_same_track],
        rows[:-1][is_same_track],
    )


def compute_steps_m(rows: pd.DataFrame, geographic: bool) -> Points:
    """Return the approximate displacement from each row's position to the next."""
    east, north = np.diff(rows.east), np.diff(rows.north)
    if geographic:
        east = wrap_angle(east, 360) * np.cos(np.radians(rows.north.to_numpy()[1:])) * DEGREE_M
        north = north * DEGREE_M
    return north + 1j * east


def has_multiple_platforms(rows: pd.DataFrame, sensors: "pd.Series[str]", geographic: bool) -> bool:
    """Return whether the sensors in a table are on different platforms.

    If they are, a single path through all rows is much longer than the sum of the per-sensor paths.
    """
    merged_length_m = np.abs(compute_segments(rows, geographic)[1]).sum()
    separate_length_m = np.abs(compute_segments(rows.assign(track=rows.track + " " + sensors), geographic)[1]).sum()
    return bool(merged_length_m > 1.5 * separate_length_m)


def require_plausible_time_unit(table: CellTable, rows: pd.DataFrame, geographic: bool) -> None:
    """Reject unitless times if interpreting them as seconds gives ownship an implausible speed."""
    duration_s, displacements_m, _ = compute_segments(rows, geographic)
    if (duration_s > 0).sum() < 4:
        return
    speed_mps = float(np.median(np.abs(displacements_m)[duration_s > 0] / duration_s[duration_s > 0]))
    # On a real track, two consecutive segments cover about twice the distance of one. Otherwise the rows alternate
    # between observers or contain only jitter, and `speed_mps` is meaningless.
    if not np.median(np.abs(displacements_m[1:] + displacements_m[:-1])) > 1.5 * np.median(np.abs(displacements_m)):
        return
    logged_mps = rows.speed_mps.median() if (rows.speed_mps > 0).any() else 0
    too_fast = speed_mps > (20 * logged_mps or MAX_SHIP_SPEED_MPS)
    too_slow = speed_mps < NOMINAL_SHIP_SPEED_MPS / 200 and np.ptp(rows.time_s) > 2 * DAY_S
    if too_fast or too_slow:
        speeds_mps = {unit: speed_mps / ROLES["time"][unit] for unit in ("ms", "min", "h", "d")}
        unit = min(
            speeds_mps, key=lambda unit: abs(math.log(speeds_mps[unit] / (logged_mps or NOMINAL_SHIP_SPEED_MPS)))
        )
        message = (
            f"the times have no unit, and are likely in {'minutes' if unit == 'min' else unit}: ownship would make "
            f"{speeds_mps[unit] / KNOT:.3g} kt, against {speed_mps / KNOT:.3g} kt in seconds"
        )
        fix = "Specify the unit: " + " or ".join(f"--column 'time={table.headings['time']}:{u}'" for u in (unit, "s"))
        raise table.source.make_error("unknown-unit", int(table.lines[0]), message, fix + ".")


def reclassify_gps_bearings(files: list[ParsedFile]) -> list[ParsedFile]:
    """Treat a GPS log's bearing column as its course, if another file has the measurements.

    GPS loggers often label the course over ground as "bearing".
    """
    with_measurements = [file for file in files if len(file.measurements)]
    gps_log_ids = [id(file) for file in with_measurements if len(with_measurements) > 1 and _is_bearing_course(file)]
    if len(gps_log_ids) == len(with_measurements):
        return files

    def as_track(file: ParsedFile) -> ParsedFile:
        course_deg = file.fixes.course_deg.fillna(file.fixes.line.map(file.measurements.set_index("line").bearing_deg))
        note = f"The bearings in {file.path.name} follow its own track, so they were taken for its course."
        fixes = file.fixes.assign(course_deg=course_deg)
        return file._replace(fixes=fixes, measurements=build_measurement_frame(), notes=(*file.notes, note))

    return [as_track(file) if id(file) in gps_log_ids else file for file in files]


def _is_bearing_course(file: ParsedFile) -> bool:
    if not file.measurements.is_fix.all():
        return False
    _, displacements_m, starts = compute_segments(file.measurements, bool(file.geographic))
    # Segments are summed in ten groups, so that the jitter of a slow track cancels.
    along_bearing_m = np.nan_to_num(displacements_m * np.exp(-1j * np.radians(starts.bearing_deg.to_numpy())))
    along_bearing_m = np.array([part.sum() for part in np.array_split(along_bearing_m, 10)])
    return bool(
        np.abs(along_bearing_m)[np.abs(np.angle(along_bearing_m, deg=True)) < DIRECTION_TOLERANCE_DEG].sum()
        > 0.7 * np.abs(along_bearing_m).sum()
    )
