"""Converting a table's rows to fixes, measurements, or both."""

import math

import numpy as np
import pandas as pd

from tma.arrays import Floats
from tma.recordings.formats.parsed_file import (
    LIMITS_DEG,
    HeadingLog,
    ParsedFile,
    build_fix_frame,
    build_measurement_frame,
    format_list,
)
from tma.recordings.formats.tables.cells import CellTable
from tma.recordings.formats.tables.optional_columns import OptionalColumns, read_optional_columns
from tma.recordings.formats.tables.times import drop_untimed_rows, read_times
from tma.recordings.formats.tables.track_checks import (
    compute_segments,
    has_multiple_platforms,
    require_plausible_time_unit,
)
from tma.recordings.formats.tables.vocabulary import BEARING_ROLES, SENTINELS

MAX_COORDINATE_M = 1e9
AIS_NO_HEADING = 511
MIN_BEARINGS_FOR_UNIT_CHECK = 10
MAX_UNREPEATED_STATIONS = 10
MAX_UNWRAPPED_DEG = 720  # A bearing or a heading may run on past 360°.


def parse_table(table: CellTable, date_order: str | None) -> ParsedFile:
    """Split a table into fixes and measurements.

    An unnamed track gets the file's name. Target columns alongside the measurements form a track named `truth`.
    """
    row_count, table = len(table.lines), drop_untimed_rows(table)
    source, cells = table.source, table.cells
    own_axes, target_axes = _find_axis_roles(table, ""), _find_axis_roles(table, "target_")
    bearing_role = next((role for role in BEARING_ROLES if role in cells), None)
    optional = read_optional_columns(table, bearing_role, bool(own_axes or target_axes))
    is_heading_log = {"time", "heading"} <= cells.keys() and not (own_axes or target_axes or optional.measurements)
    _require_content(table, own_axes, target_axes, bool(optional.measurements) or is_heading_log)
    times = read_times(table, date_order)
    timed = bool(np.isfinite(times.seconds).any())
    geographic = any(role.endswith("longitude") for role in own_axes + target_axes) if own_axes or target_axes else None
    rows = _build_rows(table, own_axes, times.seconds, optional.z_m)
    has_named_stations = _are_stations_sensors(table, rows, bool(geographic), timed)
    unread_roles = optional.unread_roles + ["station"] * ("station" in cells and not has_named_stations)
    if has_named_stations:
        cells["sensor"] = cells["station"]
    if (
        own_axes
        and "sensor" in cells
        and (not timed or has_multiple_platforms(rows, cells["sensor"], bool(geographic)))
    ):
        rows["track"] = (rows.track + " " + cells["sensor"]) if "track" in cells else cells["sensor"]
    if "speed" in cells and not table.columns["speed"].unit:
        _require_motion_in_positions(table, rows, bool(geographic))
        rows["speed_mps"] = np.nan
        unread_roles.append("speed")
    if own_axes and times.is_unitless:
        require_plausible_time_unit(table, rows, bool(geographic))

    fixes, truth_tracks, target = [rows] if own_axes else [], [], {}
    if target_axes:
        track = cells.get("label", pd.Series("truth" if own_axes or bearing_role else source.name, rows.index))
        east, north = (_parse_column(table, axis) for axis in target_axes)
        target = {"east": east, "north": north, "z_m": optional.target_z_m}
        fixes.append(build_fix_frame(line=table.lines, time_s=times.seconds, track=track, **target))
        truth_tracks = list(track.unique())
    all_fixes = pd.concat(fixes or [rows[:0]])
    lacks_position, untimed_count = all_fixes.east.isna() | all_fixes.north.isna(), row_count - len(table.lines)
    in_row = {"time_s": np.nan_to_num(times.seconds), **{f"target_{name}": values for name, values in target.items()}}
    measurements = (
        _build_measurements(table, rows.assign(**in_row), bearing_role, optional, bool(own_axes))
        if optional.measurements
        else build_measurement_frame()
    )
    counts = {
        "Skipped {:,} rows of {} that have no position.": lacks_position.sum() * (not bearing_role),
        "Skipped {:,} rows of {} that have no time.": untimed_count * (not bearing_role),
        "Wrapped {:,} bearings of {} that are over 360, as degrees.": (
            np.abs(measurements.bearing_deg) > 360.001
        ).sum(),
    }
    notes = (
        *times.notes,
        *optional.notes,
        *(note.format(count, source.path.name) for note, count in counts.items() if count),
    )
    unread = [*table.unread, *(table.headings[role] for role in unread_roles)]
    headings = *table.headings.values(), *(str(index + 1) for index in table.column_indices.values())
    axes = own_axes or target_axes
    is_unitless = not geographic and not any(table.columns[role].unit for role in axes)
    time_flags = times.dated, times.is_time_of_day
    return ParsedFile(
        source.path,
        all_fixes[~lacks_position],
        measurements,
        geographic,
        *time_flags,
        notes,
        tuple(truth_tracks),
        headings,
        timed,
        in_metres=None if geographic is None else optional.in_metres,
        unitless_axes=tuple(table.headings[role] for role in axes) if is_unitless else (),
        untimed_count=untimed_count if bearing_role else 0,
        clock=times.clock,
        heading_log=HeadingLog.from_rows(rows) if is_heading_log else None,
        has_named_tracks=bool(own_axes) and bool((rows.track != source.name).any()),
        has_named_stations=has_named_stations,
        has_grid_bearings=bearing_role == "grid_bearing",
        unitless_range=optional.unitless_range,
        ignored=(f"{format_list('column', unread)} of {source.description}",) if unread else (),
    )


def _build_rows(table: CellTable, axes: tuple[str, ...], time_s: Floats, z_m: Floats) -> pd.DataFrame:
    """Return each row as a fix of ownship, whose position is NaN if the row has none."""
    east, north = _parse_column(table, *axes[:1]), _parse_column(table, *axes[1:])
    is_sentinel = (east == north) & np.isin(east, SENTINELS)
    return build_fix_frame(
        line=table.lines,
        time_s=time_s,
        track=table.cells.get("track", table.source.name if axes else ""),
        east=np.where(is_sentinel, np.nan, east),
        north=np.where(is_sentinel, np.nan, north),
        z_m=z_m,
        heading_deg=_parse_column(table, "heading"),
        course_deg=_parse_column(table, "course", strict="heading" not in table.cells),
        speed_mps=_parse_column(table, "speed", strict=False),
    )


def _are_stations_sensors(table: CellTable, rows: pd.DataFrame, geographic: bool, timed: bool) -> bool:
    """Return whether a column such as Station or Channel names separate sensors, not the points along one track."""
    if (names := table.cells.get("station")) is None or "sensor" in table.cells:
        return False
    if rows.east.isna().all():
        return table.columns["station"].priority >= 0
    is_repeated = names.nunique() <= max(len(names) / 2, MAX_UNREPEATED_STATIONS)
    return not timed or (is_repeated and has_multiple_platforms(rows, names, geographic))


def _build_measurements(
    table: CellTable, rows: pd.DataFrame, bearing_role: str | None, optional: OptionalColumns, has_position: bool
) -> pd.DataFrame:
    return build_measurement_frame(
        **{str(name): column for name, column in rows.items()},
        bearing_deg=_parse_bearings(table, bearing_role) if bearing_role else np.nan,
        mirror_deg=_parse_column(table, "mirror_bearing"),
        **optional.measurements,
        sensor=table.cells.get("sensor", ""),
        label=table.cells.get("label", ""),
        has_named_host="track" in table.cells or (has_position and rows.track[0] != table.source.name),
        is_fix=has_position,
        relative=bearing_role == "relative_bearing",
        magnetic=bearing_role == "magnetic_bearing",
    )


def _require_content(
    table: CellTable, own_axes: tuple[str, ...], target_axes: tuple[str, ...], has_measurements: bool
) -> None:
    line, make_error = max(table.header_line, 1), table.source.make_error
    if not (own_axes or target_axes or has_measurements):
        message = f"expected a bearing or a position, found only {', '.join(table.headings.values())}"
        raise make_error("missing-column", line, message, "Name it, as in --column bearing=Peilung:deg.")
    if own_axes and target_axes and ("longitude" in own_axes) != ("target_longitude" in target_axes):
        message = "expected both tracks in x and y or both in latitude and longitude, found one of each"
        raise make_error("mixed-frames", line, message, "Convert one of them.")


def _require_motion_in_positions(table: CellTable, rows: pd.DataFrame, geographic: bool) -> None:
    """Reject a unitless speed if dead reckoning would need it. Otherwise the caller ignores the speed."""
    if (rows.speed_mps > 0).any() and rows.east.notna().any() and not compute_segments(rows, geographic)[1].any():
        fix = "Specify the unit: " + " or ".join(
            f"--column 'speed={table.headings['speed']}:{u}'" for u in ("kt", "mps")
        )
        message = "the position is constant, so the track must be dead-reckoned, but the speed column has no unit"
        raise table.source.make_error("unknown-unit", table.header_line, message, fix + ".")


def _find_axis_roles(table: CellTable, prefix: str) -> tuple[str, ...]:
    """Return the roles of a position's east and north columns, or () if both are absent. Only one is an error."""
    for pair in ((prefix + "longitude", prefix + "latitude"), (prefix + "x", prefix + "y")):
        missing = [role for role in pair if role not in table.cells]
        if len(missing) == 1:
            message = f"expected a column of {missing[0]} to go with its other axis, found none"
            raise table.source.make_error(
                "missing-column", table.header_line, message, f"Add --column {missing[0]}=NAME."
            )
        if not missing:
            return pair
    return ()


def _parse_column(table: CellTable, role: str = "", *, strict: bool = True) -> Floats:
    if role not in table.cells:
        return np.full(len(table.lines), np.nan)
    values, quantity = table.parse_numbers(role, strict), role.rpartition("_")[2].replace("course", "heading")
    limit = MAX_UNWRAPPED_DEG if quantity in ("bearing", "heading") else LIMITS_DEG.get(quantity, MAX_COORDINATE_M)
    if quantity in LIMITS_DEG:
        values[np.isin((values / table.columns[role].scale).round(6), SENTINELS) & (np.abs(values) > limit)] = np.nan
        values[(values == AIS_NO_HEADING) & (quantity == "heading")] = np.nan
    in_range = ~(np.abs(values) > limit * (1 + 1e-6))
    fix = f"Correct the cell, or give the column's unit, as in --column '{role}={table.headings[role]}:UNIT'."
    table.require_valid(in_range | (not strict), role, f"a {quantity} within ±{limit:g}", fix)
    return np.where(in_range, values, np.nan)


def _parse_bearings(table: CellTable, role: str) -> Floats:
    values = _parse_column(table, role)
    if (values > 180).any() and set(values[values < 0]) == {-99}:  # It is out of place among bearings from 0 to 360.
        values[values < 0] = np.nan
    magnitudes = np.abs(values[np.isfinite(values)])
    if (
        not table.columns[role].unit
        and len(magnitudes) >= MIN_BEARINGS_FOR_UNIT_CHECK
        and 0 < magnitudes.max() <= math.tau
    ):
        fix = "Specify the unit: " + " or ".join(
            f"--column '{role}={table.headings[role]}:{unit}'" for unit in ("deg", "rad")
        )
        message = "every bearing is under 2π, so they may be in degrees or in radians"
        raise table.source.make_error("unknown-unit", table.header_line, message, fix + ".")
    return values
