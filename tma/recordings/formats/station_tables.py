"""Joining a table of named positions, which has no times, to the bearings that name those stations."""

from pathlib import Path

import pandas as pd

from tma.errors import SourceLocation, build_refusal
from tma.recordings.formats.parsed_file import ParsedFile, quote_text
from tma.recordings.formats.tables.headings import normalise_name
from tma.recordings.read_options import format_names

_POSITION_COLUMNS = ["east", "north", "z_m", "heading_deg"]


def join_station_tables(files: list[ParsedFile], truth: str | None) -> list[ParsedFile]:
    """Copy each station's position into the rows of its measurements, and remove the stations' own fixes.

    A table that `truth` names has stationary targets instead.
    """
    files = [
        file._replace(truth_tracks=tuple(file.fixes.track.unique()))
        if truth and Path(truth).name in (file.path.name, file.path.stem) and _is_station_table(file)
        else file
        for file in files
    ]
    tables = [file for file in files if _is_station_table(file)]
    tracks = {name for file in files if not _is_station_table(file) for name in _get_own_fixes(file).track.unique()}
    if not tables or not any(len(file.measurements) for file in files):
        return [_assign_sensor_tracks(file, tracks) for file in files]
    stations = pd.concat([_get_own_fixes(table).assign(path=str(table.path)) for table in tables])
    stations = stations.assign(key=stations.track.map(normalise_name)).drop_duplicates(["key", "east", "north"])
    named = (rows[column].unique() for rows in (file.measurements for file in files) for column in ("track", "sensor"))
    if tracks and not stations.key.isin({normalise_name(name) for names in named for name in names}).any():
        return [_drop_stations(file, is_ignored=True) if _is_station_table(file) else file for file in files]
    if len(repeated := stations[stations.key.duplicated()]):
        message = f"expected one position for the station {quote_text(repeated.track.iloc[0])}, found a second"
        fix = "Give each station its own name, under a heading such as Station. A track needs a column of times."
        location = SourceLocation(Path(repeated.path.iloc[0]), int(repeated.line.iloc[0]))
        raise build_refusal("conflicting-fixes", message, fix, location)
    return [
        _drop_stations(file, is_ignored=False)
        if _is_station_table(file)
        else _locate_measurements(file, stations.set_index("key"))
        for file in files
    ]


def _get_own_fixes(file: ParsedFile) -> pd.DataFrame:
    return file.fixes[~file.fixes.track.isin(file.truth_tracks)] if file.truth_tracks else file.fixes


def _is_station_table(file: ParsedFile) -> bool:
    """Return whether a table has positions and no bearings, with no times or with only each station's deployment."""
    if not (file.headings and file.measurements.empty and len(fixes := _get_own_fixes(file))):
        return False
    return not file.timed or (file.has_named_tracks and len(fixes) > 1 and fixes.track.is_unique)


def _drop_stations(file: ParsedFile, is_ignored: bool) -> ParsedFile:
    ignored = (f"the positions in {file.path.name} that no bearing names",) * is_ignored
    return file._replace(fixes=file.fixes[file.fixes.track.isin(file.truth_tracks)], ignored=file.ignored + ignored)


def _assign_sensor_tracks(file: ParsedFile, tracks: set[str]) -> ParsedFile:
    """If a table names no hosts, and each of its sensors has the name of a track, make that track its host."""
    rows = file.measurements
    if rows.empty or (rows.track != "").any() or not tracks.issuperset(rows.sensor.unique()):
        return file
    return file._replace(measurements=rows.assign(track=rows.sensor, has_named_host=True))


def _locate_measurements(file: ParsedFile, stations: pd.DataFrame) -> ParsedFile:
    """Match each row's host, or else its sensor, to a station. A row that names neither matches a sole station."""
    rows = file.measurements
    if rows.empty or rows.east.notna().any():
        return file
    hosts, sensors = (rows[column].astype(str) for column in ("track", "sensor"))
    host_keys, sensor_keys = (
        names.map({name: normalise_name(name) for name in names.unique()}) for names in (hosts, sensors)
    )
    keys = host_keys.where(host_keys.isin(stations.index), sensor_keys)
    matches = stations.reindex(keys.replace("", stations.index[0]) if len(stations) == 1 else keys).set_axis(rows.index)
    if len(unmatched := rows[matches.east.isna() & rows.bearing_deg.notna()]):
        name = quote_text(unmatched.sensor.iloc[0] or unmatched.track.iloc[0])
        message = f"expected a station named {name}, found: {format_names(stations.track)}"
        fix = "Use the same names in both tables. --column sensor=NAME says which column holds them."
        raise build_refusal("unknown-track", message, fix, SourceLocation(file.path, int(unmatched.line.iloc[0])))
    positions = {column: rows[column].fillna(matches[column]) for column in _POSITION_COLUMNS}
    rows = rows.assign(**positions, track=matches.track.fillna(""), has_named_host=True, is_fix=True)
    fixes = rows.loc[rows.east.notna(), file.fixes.columns]
    return file._replace(
        measurements=rows,
        fixes=pd.concat([fixes, file.fixes]) if len(file.fixes) else fixes,
        has_named_tracks=True,
        has_named_stations=True,
    )
