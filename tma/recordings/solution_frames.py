"""Solutions as DataFrames of numbers, which are also the contents of the CSV files."""

import numpy as np
import pandas as pd

from tma.errors import Refusal
from tma.recordings.answers import Answer, Contacts, list_sides
from tma.recordings.length_units import METRES_PER_UNIT
from tma.recordings.solution import Solution
from tma.recordings.timestamps import format_time

Row = dict[str, object]
BOUNDS = ("", "_low", "_high")
QUANTITIES = (("range", "m"), ("bearing", "deg"), ("course", "deg"), ("speed", "kt"))
TIME_COLUMNS = ("time", *(f"closest_time{bound}" for bound in BOUNDS))
TEXT_COLUMNS = ("label", "remark", "notes")
COORDINATE_COLUMNS = ("x_m", "y_m", "latitude_deg", "longitude_deg")


def _name_bounds(name: str, unit: str) -> tuple[str, ...]:
    return tuple(f"{name}{bound}_{unit}" for bound in BOUNDS)


_STATE_COLUMNS = [column for quantity in QUANTITIES for column in _name_bounds(*quantity)]
_HEIGHT_COLUMNS, _CLOSEST_COLUMNS, _PERPENDICULAR_COLUMNS = (
    _name_bounds(name, "m") for name in ("height", "closest_range", "perpendicular_distance")
)
_REGION_COLUMNS = ("region_shape", "region_semi_major_m", "region_semi_minor_m", "region_orientation_deg")
# These describe the whole solution, so a track has them only in its last row.
_SUMMARY_COLUMNS = [
    *(*_HEIGHT_COLUMNS, *_REGION_COLUMNS, "region_area_m2"),
    *(*_CLOSEST_COLUMNS, "closest_bearing_deg", *TIME_COLUMNS[1:], "closest_limit"),
    *(*_PERPENDICULAR_COLUMNS, "perpendicular_side", "ranges_used", "elevations_used", "notes", "region_wkt"),
]


def build_track_frame(solution: Solution) -> pd.DataFrame:
    """Return one row per time, followed by the rows of any mirror solution."""
    frames = map(_build_side_frame, list_sides(solution.label, solution))
    return _convert_columns(pd.concat(frames, ignore_index=True), solution.units)


def build_contacts_frame(contacts: Contacts) -> pd.DataFrame:
    rows: list[Row] = []
    units, is_geographic = None, False
    for label, result in contacts.items():
        if isinstance(result, Refusal):
            rows.append({"label": label, "remark": result.problems[0].message})
        else:
            rows += [_build_state_row(answer) | _build_summary_row(answer) for answer in list_sides(label, result)]
            units, is_geographic = result.units, result.recording.plane is not None
    columns = ["label", "time", *_STATE_COLUMNS, "observable", "fits", "cuts_used", "range_error_pct", "remark", "side"]
    columns += [*(COORDINATE_COLUMNS[2:] if is_geographic else COORDINATE_COLUMNS[:2]), *_SUMMARY_COLUMNS]
    return _convert_columns(pd.DataFrame(rows, columns=columns), units)


def parse_time_columns(frame: pd.DataFrame, dated: bool) -> pd.DataFrame:
    """Return `frame` with its formatted times as UTC timestamps or, unless `dated`, as seconds."""
    times = {
        name: pd.to_datetime(frame[name], utc=True, format="ISO8601") if dated else pd.to_numeric(frame[name])
        for name in TIME_COLUMNS
        if name in frame
    }
    return frame.assign(**times)


def _build_side_frame(answer: Answer) -> pd.DataFrame:
    solution, track, recording = answer.solution, answer.solution.track, answer.solution.recording
    columns: Row = (
        {"time": [format_time(time_s, dated=True) for time_s in track.time_s]}
        if recording.dated
        else {"time_s": track.time_s if solution.time else np.nan}
    )
    if recording.plane:
        longitude_deg, latitude_deg, _ = recording.plane.unproject(track.x_m, track.y_m)
        columns |= {"latitude_deg": latitude_deg, "longitude_deg": longitude_deg}
    else:
        columns |= {"x_m": track.x_m, "y_m": track.y_m}
    for name, unit in QUANTITIES:
        values = getattr(track, f"{name}_{unit}"), *getattr(track, f"{name}_interval_{unit}").T
        columns |= zip(_name_bounds(name, unit), values, strict=True)
    frame = pd.DataFrame(columns | {"fits": solution.fits, "label": answer.label, "side": answer.side})
    return frame.join(pd.DataFrame([_build_summary_row(answer)], frame.index[-1:], ["remark", *_SUMMARY_COLUMNS]))


def _build_state_row(answer: Answer) -> Row:
    solution, values = answer.solution, []
    for name, unit in QUANTITIES:
        values += [getattr(solution, f"{name}_{unit}"), *(getattr(solution, f"{name}_interval_{unit}") or [None] * 2)]
    row: Row = dict(zip(_STATE_COLUMNS, values, strict=True))
    row |= {"label": answer.label, "side": answer.side, "time": solution.time.removesuffix(" s") or None}
    row |= {"observable": solution.observable, "fits": solution.fits, "cuts_used": solution.cuts_used}
    row["range_error_pct"] = solution.errors and solution.errors.range_pct
    return row | {name: getattr(solution.position, name, None) for name in COORDINATE_COLUMNS}


def _build_summary_row(answer: Answer) -> Row:
    solution = answer.solution
    row: Row = {"remark": " ".join(answer.list_warnings()), "notes": " ".join(answer.list_notes())}
    row["ranges_used"] = sum(sensor.ranges_used for sensor in solution.sensors)
    row["elevations_used"] = sum(sensor.elevations_used for sensor in solution.sensors)
    if position := solution.position:
        region = position.region
        row |= zip(_HEIGHT_COLUMNS, (position.height_m, *(position.height_interval_m or ())), strict=False)
        row |= {name: getattr(region, name.removeprefix("region_")) for name in (*_REGION_COLUMNS, "region_area_m2")}
        if region.shape == "polygon":
            row["region_wkt"] = f"POLYGON (({', '.join(f'{east} {north}' for east, north in region.boundary)}))"
    if approach := solution.closest_approach:
        row |= zip(_CLOSEST_COLUMNS, (approach.range_m, *approach.range_interval_m), strict=True)
        times = (time.removesuffix(" s") for time in (approach.time, *approach.time_interval))
        row |= zip(TIME_COLUMNS[1:], times, strict=True)
        distances_m = approach.perpendicular_distance_m, *(approach.perpendicular_interval_m or ())
        row |= zip(_PERPENDICULAR_COLUMNS, distances_m, strict=False)
        row |= {"closest_bearing_deg": approach.bearing_deg, "closest_limit": approach.limit}
        row["perpendicular_side"] = approach.perpendicular_side
    return row


def _convert_columns(frame: pd.DataFrame, units: str | None) -> pd.DataFrame:
    """Round the numbers, and convert and rename the distances to `units`. Coordinates and heights stay in metres."""
    columns: Row = {}
    unit = units or "m"
    for name in frame.columns:
        column, (stem, _, suffix) = frame[name], name.rpartition("_")
        if suffix in ("m", "m2") and name not in (*COORDINATE_COLUMNS, *_HEIGHT_COLUMNS):
            scale = METRES_PER_UNIT[unit] ** len(suffix)
            columns[f"{stem}_{unit}{suffix[1:]}"] = (column.astype(float) / scale).round(3 + round(np.log10(scale)))
        elif suffix in ("m", "deg", "kt", "s", "pct"):
            columns[name] = column.astype(float).round(7 if name in COORDINATE_COLUMNS[2:] else 3)
        else:
            columns[name] = column.astype("Int64") if suffix == "used" else column
    return pd.DataFrame(columns)
