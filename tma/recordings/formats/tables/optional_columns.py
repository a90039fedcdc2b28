"""A table's optional columns: heights, measurements other than the bearing, and their standard deviations."""

from typing import NamedTuple

import numpy as np

from tma.arrays import Floats
from tma.recordings.formats.parsed_file import OPTIONAL_COLUMNS, quote_text
from tma.recordings.formats.tables.cells import MISSING, CellTable
from tma.recordings.formats.tables.vocabulary import OPTIONAL_ROLES, SENTINELS

_COLUMN_BY_ROLE = {column.rpartition("_")[0]: column for column in OPTIONAL_COLUMNS}
_HEIGHT_ROLES = ("z", "depth", "target_z", "target_depth")


class OptionalColumns(NamedTuple):
    """The values of a table's optional columns, in their base units.

    `measurements` is keyed by `OPTIONAL_COLUMNS`, and is empty if the table has no measurements. `unread_roles` are
    the roles whose columns were found unusable. `in_metres` and `unitless_range` are those of `ParsedFile`.
    """

    measurements: dict[str, Floats]
    z_m: Floats
    target_z_m: Floats
    unread_roles: list[str]
    in_metres: bool
    unitless_range: str
    notes: tuple[str, ...]


def read_optional_columns(table: CellTable, bearing_role: str | None, has_position: bool) -> OptionalColumns:
    """Read the optional columns. In a track's table with no bearings, a distance or an elevation is the track's own."""
    roles = [role for role in OPTIONAL_ROLES if role in table.cells and role != "speed"]
    axis_units = {column.unit or "m" for role, column in table.columns.items() if role in ("x", "target_x")}
    has_measurements = bearing_role or (not has_position and {"range", "elevation", "frequency"} & set(roles))
    values, notes = {}, list[str]()
    for role in roles:
        column, unit = table.parse_numbers(role, strict=False), table.columns[role].unit
        invalid_count = (~table.cells[role][np.isnan(column)].str.lower().isin(MISSING)).sum()
        column[np.isin((column / table.columns[role].scale).round(6), SENTINELS) & (column < 0)] = np.nan
        if role in _HEIGHT_ROLES:
            is_usable = bool(unit or axis_units <= {"m"})
        elif role == "elevation":  # Values beyond ±90, or a constant, are the height of the ground.
            is_usable = bool(
                unit or (_holds_for_majority(np.abs(column) <= 90, column) and np.nanmax(column) > np.nanmin(column))
            )
            column[np.abs(column) > 90] = np.nan
        else:  # An `error` that is often negative is a residual, not a standard deviation.
            is_usable = _holds_for_majority(column >= 0, column) if role.endswith("_sigma") else True
            measured_role = bearing_role if role == "bearing_sigma" else role.removesuffix("_sigma")
            if not unit and measured_role in table.columns:
                column *= table.columns[measured_role].scale
        if is_usable and np.isfinite(column).any() and (has_measurements or role in _HEIGHT_ROLES):
            values[role] = column
            if invalid_count:
                notes.append(
                    f"Skipped {invalid_count:,} cells under {quote_text(table.headings[role])} that are not numbers."
                )
    missing = np.full(len(table.lines), np.nan)
    z_m, target_z_m = (
        values.get(f"{prefix}z", 0 - values.get(f"{prefix}depth", missing)) for prefix in ("", "target_")
    )
    unitless = {role: table.headings[role] for role in values if not table.columns[role].unit}
    if (heading := unitless.get("elevation")) and not (values["elevation"] < 0).any():
        fix = f"For a height, add --column 'z={heading}'."
        notes.append(f"Read {quote_text(heading)} as an angle above the horizontal. {fix}")
    return OptionalColumns(
        {column: values.get(role, missing) for role, column in _COLUMN_BY_ROLE.items() if has_measurements},
        z_m,
        target_z_m,
        [role for role in roles if role not in values],
        axis_units == {"m"} and "longitude" not in table.cells,
        unitless.get("range", ""),
        tuple(notes),
    )


def _holds_for_majority(condition: np.ndarray, column: Floats) -> bool:
    """Return whether `condition` holds for over 90% of the finite values of `column`."""
    return bool(condition.sum() > 0.9 * np.isfinite(column).sum())
