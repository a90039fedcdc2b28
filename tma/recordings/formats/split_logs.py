"""Joining the parts of one platform's log: a track that is split over files, and headings in a file of their own."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from tma.errors import build_refusal, format_path
from tma.recordings.formats.parsed_file import HeadingLog, ParsedFile, format_list
from tma.recordings.formats.tables.headings import normalise_name
from tma.recordings.formats.tables.track_checks import compute_steps_m

MAX_PARTS = 1000
SPEED_MARGIN = 2.0  # Between two parts, a platform may have moved this many times faster than within them.


class TrackPart(NamedTuple):
    """A track's fixes in order of time, with the 90th percentile of its speeds and the median length of its steps."""

    name: str
    fixes: pd.DataFrame
    speed_mps: float
    step_m: float


def join_split_tracks(files: list[ParsedFile]) -> list[ParsedFile]:
    """Give one name to the tracks that continue one another in time and position, unless their files name them."""
    geographic = any(file.geographic for file in files)
    tables = [
        file.fixes[~file.fixes.track.isin(file.truth_tracks)]
        for file in files
        if file.timed and not file.has_named_tracks
    ]
    tables = [table for table in tables if len(table)]
    if not 1 < len({name for table in tables for name in table.track.unique()}) <= MAX_PARTS:
        return files
    parts = [
        _summarise_part(str(name), rows, geographic)
        for name, rows in pd.concat(tables).sort_values("time_s", kind="stable").groupby("track", sort=False)
    ]
    chains: list[list[TrackPart]] = []
    for part in parts:
        mismatches = [_compute_mismatch(chain[-1], part, geographic) for chain in chains]
        if mismatches and min(mismatches) <= 1:
            chains[int(np.argmin(mismatches))].append(part)
        else:
            chains.append([part])
    chains = [chain for chain in chains if len(chain) > 1]
    names = {normalise_name(part.name): chain[0].name for chain in chains for part in chain}
    notes = [
        f"Joined {format_list('track', [part.name for part in chain])} as the parts of one log." for chain in chains
    ]

    def rename_tracks(rows: pd.DataFrame) -> pd.DataFrame:
        renamed = {name: names.get(normalise_name(name), name) for name in rows.track.unique()}
        return rows.assign(track=rows.track.astype(str).map(renamed))

    return (
        [
            file._replace(
                fixes=rename_tracks(file.fixes),
                measurements=rename_tracks(file.measurements),
                notes=(*file.notes, *notes),
            )
            for file in files
        ]
        if chains
        else files
    )


def _summarise_part(name: str, fixes: pd.DataFrame, geographic: bool) -> TrackPart:
    duration_s, step_m = np.diff(fixes.time_s), np.abs(compute_steps_m(fixes, geographic))
    if not (is_step := duration_s > 0).any():
        return TrackPart(name, fixes, 0.0, 0.0)
    speed_mps = np.quantile(step_m[is_step] / duration_s[is_step], 0.9)
    return TrackPart(name, fixes, float(speed_mps), float(np.median(step_m[is_step])))


def _compute_mismatch(earlier: TrackPart, later: TrackPart, geographic: bool) -> float:
    """Return the distance from `earlier` to the start of `later`, as a fraction of what one platform could cover.

    Parts that overlap in time must have the same fix where `later` starts, and each must extend beyond the other.
    """
    time_s, first_s, last_s = earlier.fixes.time_s.to_numpy(), *later.fixes.time_s.iloc[[0, -1]]
    if first_s <= time_s[0] or last_s <= time_s[-1]:
        return np.inf
    row = int(np.searchsorted(time_s, first_s, "right")) - 1
    distance_m = abs(compute_steps_m(pd.concat([earlier.fixes[row : row + 1], later.fixes[:1]]), geographic)[0])
    if first_s <= time_s[-1] or not distance_m:
        return np.inf if distance_m else 0.0
    limit_m = SPEED_MARGIN * max(earlier.speed_mps, later.speed_mps) * (first_s - time_s[-1]) + earlier.step_m
    return float(distance_m / limit_m) if limit_m else np.inf


def join_heading_logs(files: list[ParsedFile], has_clock_offset: bool) -> list[ParsedFile]:
    """Take headings from the files that have only headings.

    With a clock offset, the measurements' times are not yet those of the headings, so only the fixes are filled.
    """
    logs = [file.heading_log for file in files if file.heading_log]
    if not logs:
        return files
    if len(hosts := {host for file in files for host in file.measurements.track.unique()}) > 1:
        path = format_path(next(file.path for file in files if file.heading_log))
        message = f"expected one platform for the headings in {path}, found {len(hosts):,}"
        raise build_refusal("ambiguous-ownship", message, "Put each platform's headings in the file of its track.")
    log = HeadingLog.from_rows(pd.concat([pd.DataFrame(log._asdict()) for log in logs]))

    def fill_headings(rows: pd.DataFrame) -> pd.DataFrame:
        logged_deg = log.interpolate_heading(rows.time_s.to_numpy(float))
        return rows.assign(heading_deg=np.where(np.isnan(logged_deg), rows.heading_deg, logged_deg))

    return [
        file._replace(
            fixes=fill_headings(file.fixes),
            measurements=file.measurements if has_clock_offset else fill_headings(file.measurements),
        )
        for file in files
    ]
