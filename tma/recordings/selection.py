"""Selecting a contact's measurements, and assigning each to its observer's track."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from tma.arrays import Flags
from tma.errors import Refusal, build_refusal
from tma.recordings.formats.files import MergedLogs
from tma.recordings.formats.parsed_file import quote_text
from tma.recordings.formats.tables.headings import normalise_name
from tma.recordings.read_options import (
    ReadOptions,
    format_names,
    match_names,
    parse_period_s,
    parse_time_s,
    resolve_per_sensor,
)
from tma.recordings.recording import NO_BEARING, format_dropped_counts

EXCLUDED, ANOTHER_LABEL, NO_TIME = "excluded", "with another label", "no time"
MIN_SERIAL_LABELS = 5
_MEASURED_COLUMNS = ["bearing_deg", "range_m", "elevation_deg", "frequency_hz"]
_PATTERN_HINT = ", or several with a pattern such as '*'"


class MeasurementSelection(NamedTuple):
    """The selected measurements, each with its observer's `track` and its time on that track's clock.

    Measurements in an `--exclude` period are retained with `excluded` set, because the plot shows them.
    A row with no bearing is retained if it has another measurement of a selected contact.
    """

    measurements: pd.DataFrame
    dropped_counts: dict[str, int]
    notes: tuple[str, ...]


def select_measurements(logs: MergedLogs, options: ReadOptions) -> MeasurementSelection:
    selection = select_candidates(logs, options)
    measurements = selection.measurements[selection.measurements.bearing_deg.notna()]
    hosts, sensors = list_names(measurements.track), list_names(measurements.sensor)
    if logs.has_named_stations or not logs.timed:  # No station gives a position alone.
        hosts, sensors = hosts[:1], sensors[:1]
    if len(hosts) > 1 and options.ownship is None and not re.search(r"[*?,]", options.sensor or ""):
        if hosts != sensors:
            raise make_ambiguity_error("ownship", hosts, _PATTERN_HINT)
        raise make_ambiguity_error("sensor", sensors, _PATTERN_HINT)
    if (
        options.sensor is None
        and len(sensors) > 1
        and measurements.groupby("track", observed=True).sensor.nunique().max() > 1
    ):
        raise make_ambiguity_error("sensor", sensors, _PATTERN_HINT)
    if options.label is None and measurements.label.nunique() > 1:
        raise make_ambiguity_error(
            "label", list_names(measurements.label), f"{_PATTERN_HINT}, or solve them all with --each-label"
        )
    return selection


def select_candidates(logs: MergedLogs, options: ReadOptions) -> MeasurementSelection:
    """Return the measurements that pass the filters in `options`. They may still belong to several contacts."""
    measurements, dropped_counts = logs.measurements, {NO_TIME: logs.untimed_count}

    def filter_rows(rows: "pd.Series[bool] | Flags", reason: str, fix: str = "") -> pd.DataFrame:
        """Select `rows`. A dropped row is counted under `reason` only if it has a bearing."""
        rows, has_bearing = np.asarray(rows), np.isfinite(measurements.bearing_deg.to_numpy())
        dropped_counts[NO_BEARING] = dropped_counts.get(NO_BEARING, 0) + int((~rows & ~has_bearing).sum())
        dropped_counts[reason] = dropped_counts.get(reason, 0) + int((~rows & has_bearing).sum())
        if not (rows & has_bearing).any():
            message = f"expected a measurement with a bearing, found none{format_dropped_counts(dropped_counts)}"
            raise build_refusal("no-cuts", message, fix)
        return measurements if rows.all() else measurements[rows]

    def get_bearing_rows() -> pd.DataFrame:
        return measurements[measurements.bearing_deg.notna()] if measurements.bearing_deg.hasnans else measurements

    fix = "Give a file of bearings. In a table, --column bearing=NAME says which column holds them."
    measurements = filter_rows(
        np.any([np.isfinite(measurements[name].to_numpy()) for name in _MEASURED_COLUMNS], axis=0), NO_BEARING, fix
    )
    if not logs.timed and (options.clock_offset_s or options.exclude or {options.start, options.end} != {None}):
        message = "expected times for --from, --to, --exclude or --clock-offset-s, found a table with none"
        raise build_refusal("bad-time", message, "Omit the option, or name the times with --column time=NAME.")
    if options.clock_offset_s:
        offsets_s = resolve_per_sensor(options.clock_offset_s, "--clock-offset-s", list_names(measurements.sensor))
        measurements = measurements.assign(
            time_s=measurements.time_s + measurements.sensor.astype(str).map(offsets_s).fillna(0)
        )
    span_s = get_bearing_rows().time_s.min(), get_bearing_rows().time_s.max()
    start_s = (
        -np.inf if options.start is None else parse_time_s(options.start, "from", span_s, logs.dated, options.zone)
    )
    end_s = np.inf if options.end is None else parse_time_s(options.end, "to", span_s, logs.dated, options.zone)
    measurements = filter_rows(
        measurements.time_s.between(start_s, end_s), "outside --from and --to", "Widen --from and --to."
    )
    periods = [options.exclude] if isinstance(options.exclude, str) else options.exclude
    in_period = [
        measurements.time_s.between(*parse_period_s(period, span_s, logs.dated, options.zone)) for period in periods
    ]
    measurements = measurements.assign(excluded=np.any(in_period, axis=0) if in_period else False)
    tracks = dict(_map_hosts_to_tracks(logs, get_bearing_rows(), options))
    # In a table, --sensor also selects a station that measures no bearings.
    has_own_host = measurements.is_fix & measurements.bearing_deg.isna() & bool(options.sensor and not options.ownship)
    if (
        len(tracks) == 1 and measurements.bearing_deg.hasnans and not get_bearing_rows().track.isin([""]).any()
    ):  # A table of ranges may name no host.
        tracks[""] = next(iter(tracks.values()))
    measurements = filter_rows(measurements.track.isin(tracks) | has_own_host, "from another ship")
    if any(host != track for host, track in tracks.items()):
        measurements = measurements.assign(
            track=measurements.track.map(lambda host: tracks.get(host, host)).astype("category")
        )
    for option, reason in (("sensor", "from another sensor"), ("label", ANOTHER_LABEL)):
        if (requested := getattr(options, option)) is not None:
            measurements = filter_rows(
                measurements[option].isin(_require_matches(option, list_names(measurements[option]), requested)), reason
            )
    _require_tracks(logs, get_bearing_rows())
    notes: tuple[str, ...] = ()
    if options.label is None and _has_serial_labels(get_bearing_rows()):
        measurements = measurements.assign(label="")
        notes = ("The labels only time or number the cuts, so they were ignored.",)
    if measurements.bearing_deg.hasnans:
        measurements = filter_rows(measurements.label.isin(get_bearing_rows().label.unique()), NO_BEARING)
    return MeasurementSelection(measurements, dropped_counts, notes)


def _map_hosts_to_tracks(logs: MergedLogs, measurements: pd.DataFrame, options: ReadOptions) -> Mapping[str, str]:
    """Map each selected host (the platform that carries a sensor) to the name of its track.

    Measurements that name no host belong to the track that `--ownship` names, or else to the only plausible track.
    """
    hosts, tracks = list_names(measurements.track), list_names(logs.fixes.track)
    if measurements.has_named_host.any():
        by_normalised_name, exact_names = {normalise_name(track): track for track in tracks}, set(tracks)
        hosts = hosts if options.ownship is None else _require_matches("ownship", hosts, options.ownship)
        return {
            host: host if host in exact_names else by_normalised_name.get(normalise_name(host), host) for host in hosts
        }
    if options.ownship is not None:
        if requested := set(match_tracks(logs.fixes, options.ownship)) & set(hosts):
            return {name: name for name in requested}
        return dict.fromkeys(hosts, select_track("ownship", logs.fixes, options.ownship))
    if hosts != [""]:
        return {host: host for host in hosts}
    truths = {*logs.truth_tracks, *(match_tracks(logs.fixes, options.truth) if options.truth else [])}
    names = [name for name in tracks if name not in truths]
    names = [name for name in names if re.search(r"(?<![a-z])own(ship)?(?![a-z])", normalise_name(name))] or names
    return {"": select_track("ownship", logs.fixes[logs.fixes.track.isin(names)], None)}


def _require_tracks(logs: MergedLogs, measurements: pd.DataFrame) -> None:
    tracks = list_names(logs.fixes.track)
    if hosts := set(measurements.track.unique()) - {*tracks, *measurements.track[measurements.east.notna()].unique()}:
        message = f"expected a track for the sensor host {quote_text(min(hosts))}, found: {format_names(tracks)}"
        fix = "Add the file with that track, or use the same name for the host and the track."
        raise build_refusal("unknown-track", message, fix)


def _has_serial_labels(measurements: pd.DataFrame) -> bool:
    """Return whether the labels identify individual measurements rather than contacts.

    They do if a label is rarely repeated, or if nearly every label contains the time of its first measurement. The
    sensors of one moving host may share their serial numbers.
    """
    if (
        measurements.label.nunique() < MIN_SERIAL_LABELS
        or measurements.duplicated(["track", "sensor", "time_s"]).mean() > 0.2
    ):
        return False
    is_one_track = measurements.track.nunique() == 1 and not measurements.is_station.any()
    if (
        is_serial := bool(measurements.duplicated(["label"] + ["sensor"] * is_one_track).mean() < 0.1)
    ) or not is_one_track:
        return is_serial
    first_rows = measurements.drop_duplicates("label")
    minutes = pd.to_datetime(first_rows.time_s, unit="s", errors="coerce").dt.strftime("%H%M").fillna("none")
    digits = (re.sub(r"\D", "", label).zfill(4) for label in first_rows.label)
    return sum(minute in label for minute, label in zip(minutes, digits, strict=True)) > 0.9 * len(first_rows)


def list_names(column: "pd.Series[str]") -> list[str]:
    return sorted(column.unique().tolist())


def match_tracks(fixes: pd.DataFrame, requested: str) -> list[str]:
    """Return the tracks whose names match `requested` or, if none does, the tracks in the file of that name."""
    files = [file for file in fixes.file.unique() if Path(requested).name in (Path(file).name, Path(file).stem)]
    return match_names(fixes.track.unique(), requested) or list_names(fixes.track[fixes.file.isin(files)])


def select_track(option: str, fixes: pd.DataFrame, requested: str | None) -> str:
    names = list_names(fixes.track) if requested is None else match_tracks(fixes, requested)
    if not names:
        message = f"expected a track {quote_text(requested) + ' ' if requested else ''}for --{option}"
        fix = "Add the file that holds it. In a table, --column x=NAME or --column latitude=NAME names a position."
        raise build_refusal("unknown-track", f"{message}, found: {format_names(fixes.track.unique())}", fix)
    if len(names) > 1:
        raise make_ambiguity_error(option, names)
    return names[0]


def _require_matches(option: str, names: list[str], requested: str) -> list[str]:
    if not (matches := match_names(names, requested)):
        message = f"expected bearings for --{option} {quote_text(requested)}, found bearings for: {format_names(names)}"
        raise build_refusal(f"unknown-{option}", message, "Choose one of those.")
    return matches


def make_ambiguity_error(option: str, names: list[str], alternative_hint: str = "") -> Refusal:
    message = f"expected one {option}, found {len(names):,}: {format_names(names)}"
    return build_refusal(f"ambiguous-{option}", message, f"Choose one with --{option}{alternative_hint}.")
