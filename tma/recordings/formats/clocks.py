"""Putting all files on one clock: the day of a time that has no date, and the conversion of local time to UTC."""

from collections.abc import Callable
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from tma.arrays import Floats
from tma.errors import SourceLocation, build_refusal, format_path
from tma.recordings.formats.parsed_file import Clock, ParsedFile
from tma.recordings.formats.tables.track_checks import compute_steps_m
from tma.recordings.read_options import get_utc_offset_s
from tma.recordings.timestamps import DAY_S, format_time

HOUR_S = 3600
CLOCK_CHANGE_MONTHS = (3, 4, 9, 10, 11)
_TIMEZONE_HINT = "Name the zone, as in --timezone Europe/London, or give --timezone UTC."


def synchronise_clocks(files: list[ParsedFile], zone: ZoneInfo | None) -> list[ParsedFile]:
    """Convert to UTC the times that state no zone, and add dates to times of day if another file has dates."""
    if zone is None:
        files = [_check_local_times(file, files) for file in files]
    files = [_convert_to_utc(file, zone) if file.dated else file for file in files]
    undated = [_get_times_s(file) for file in files if file.is_time_of_day]
    if not undated:
        return files
    if dated_s := [_get_times_s(file) for file in files if file.dated]:
        known_s = np.concatenate(dated_s)
        return [_assign_date(file, known_s, zone) if file.is_time_of_day else file for file in files]
    longest_s = max(undated, key=np.ptp)
    return [_align_days(file, longest_s) if file.is_time_of_day else file for file in files]


def _get_times_s(file: ParsedFile) -> Floats:
    return np.concatenate(
        [file.fixes.time_s, file.measurements.time_s, file.heading_log.time_s if file.heading_log else []]
    )


def _map_times(file: ParsedFile, convert: Callable[[Floats], Floats]) -> ParsedFile:
    fixes, measurements = (
        rows.assign(time_s=convert(rows.time_s.to_numpy(float))) for rows in (file.fixes, file.measurements)
    )
    heading_log = file.heading_log and file.heading_log._replace(time_s=convert(file.heading_log.time_s))
    return file._replace(fixes=fixes, measurements=measurements, heading_log=heading_log)


def _assign_date(file: ParsedFile, known_s: Floats, zone: ZoneInfo | None) -> ParsedFile:
    """Put times of day on the day that is nearest to `known_s`, the times of the dated files."""
    undated_s, middle_s = _get_times_s(file), float(np.median(known_s))
    if np.ptp(known_s) > np.ptp(undated_s) + DAY_S:
        message = f"{format_path(file.path)} has no full dates, and the other files span more than a day"
        raise build_refusal("mixed-frames", message, "Add the date to its times.")
    zone = None if file.clock is Clock.UTC else zone
    midnight_s = DAY_S * round((middle_s + get_utc_offset_s(middle_s, zone) - np.median(undated_s)) / DAY_S)
    note = (
        f"Took the times in {file.path.name} to be in {zone or 'UTC'}, from {format_time(midnight_s, dated=True)[:10]}."
    )
    file = _map_times(file, lambda time_s: time_s + midnight_s)._replace(dated=True, notes=(*file.notes, note))
    return _convert_to_utc(file, zone)


def _align_days(file: ParsedFile, reference_s: Floats) -> ParsedFile:
    """Move a file's times of day by a day, if only then they overlap `reference_s`, which cross midnight."""
    time_s = _get_times_s(file)
    for shift_s in (0, DAY_S, -DAY_S):
        if time_s.min() + shift_s <= reference_s.max() and time_s.max() + shift_s >= reference_s.min():
            return _map_times(file, lambda time_s: time_s + shift_s)  # noqa: B023
    return file


def _convert_to_utc(file: ParsedFile, zone: ZoneInfo | None) -> ParsedFile:
    """Convert local times. In an hour that repeats, the rows after a step back in time are in its second pass."""

    def convert(local_s: Floats) -> Floats:
        local = pd.to_datetime(np.floor(local_s), unit="s")
        first_s, second_s = np.sort(
            [
                (local.tz_localize(zone, np.full(len(local), is_dst), "NaT").tz_convert(None) - local).total_seconds()
                for is_dst in (True, False)
            ],
            axis=0,
        )
        if np.isnan(first_s).any():
            message = f"expected a time in {zone}, found {local[np.isnan(first_s)][0]}, which its clocks skipped"
            raise build_refusal("bad-time", message, "Check --timezone.", SourceLocation(file.path))
        is_repeated = first_s != second_s
        steps_back = pd.Series((np.diff(local_s, prepend=-np.inf) < 0) & np.roll(is_repeated, 1))
        is_second_pass = steps_back.groupby(np.cumsum(~is_repeated)).cummax()
        return local_s + np.where(is_second_pass, second_s, first_s)

    return file if zone is None or file.clock is Clock.UTC else _map_times(file, convert)


def _check_local_times(file: ParsedFile, files: list[ParsedFile]) -> ParsedFile:
    """With no `--timezone`, reject local times that would be wrong as UTC, and otherwise note the assumption."""
    if file.dated and file.clock is not Clock.UTC:
        _reject_clock_change(file)
    if file.clock is not Clock.LOCAL:
        return file
    if others := [other for other in files if other.timed and other.clock is Clock.UTC]:
        message = f"{format_path(file.path)} is in local time, but {format_path(others[0].path)} is in UTC"
        raise build_refusal("mixed-frames", message, _TIMEZONE_HINT)
    note = f"Took the local times in {file.path.name} to be in UTC. --timezone converts them."
    return file._replace(notes=(*file.notes, note)) if file.dated else file


def _reject_clock_change(file: ParsedFile) -> None:
    """Reject a step between rows that is an hour more or less than usual, on a night when clocks may change.

    A track that moved on during that hour has a real gap.
    """
    rows = file.measurements if len(file.measurements) else file.fixes
    step_s = np.diff(rows.time_s)
    if not (step_s > 0).any():
        return
    median_step_s = np.median(step_s[step_s > 0])
    errors_s = np.abs(step_s[:, None] - median_step_s - [HOUR_S, -HOUR_S]).min(axis=1)
    for row in np.flatnonzero((errors_s <= 3 * median_step_s) & (median_step_s < HOUR_S / 10)):
        time = pd.Timestamp(rows.time_s.iloc[row] + median_step_s, unit="s")
        # Clocks change within four hours after, or one before, the midnight that starts a Friday or a Sunday.
        night = time + pd.Timedelta(hours=1)
        if night.month not in CLOCK_CHANGE_MONTHS or night.day_name() not in ("Friday", "Sunday") or night.hour > 5:
            continue
        distance_m = np.abs(compute_steps_m(rows[max(row - 20, 0) : row + 2], bool(file.geographic)))
        if abs(time - time.round("h")).total_seconds() <= 3 * median_step_s and not distance_m[-1] > 5 * distance_m[
            :-1
        ].max(initial=0):
            direction = "forward" if step_s[row] > 0 else "back"
            message = f"the times go {direction} by an hour at {time:%Y-%m-%d %H:%M}, as when clocks change"
            location = SourceLocation(file.path, int(rows.line.iloc[row + 1]))
            raise build_refusal("bad-time", message, _TIMEZONE_HINT, location)
