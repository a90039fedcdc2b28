"""Distinguishing stations, which are separate positions that bearings were taken from, from the fixes of a track."""

import numpy as np
import pandas as pd

from tma.arrays import Flags, Floats, Ints, Points
from tma.recordings.formats.files import MergedLogs
from tma.recordings.formats.tables.track_checks import compute_steps_m
from tma.recordings.navigation.fixes import compute_extent_m
from tma.recordings.timestamps import DAY_S

MIN_SPACING_M, MIN_TRAVEL_S = 30.0, 60.0  # Positions that are closer in space or time may be a track's jitter.
MIN_PERIODIC_TRAVEL_S = 300.0  # Positions at a shorter fixed interval are a logger's.
LONG_STEP_FRACTION = 0.15  # A step of this fraction of the extent is too long for a track's.
MAX_SHORT_LABEL_ROWS = 7
UNSTEADY_VELOCITY_FRACTION = 0.25


def flag_stations(logs: MergedLogs) -> Flags:
    """Flag the measurements whose host has stations instead of a track.

    Such a host has no fixes other than the positions of its measurements. With no times of day, every host does.
    """
    rows = logs.measurements
    time_s, is_fix = rows.time_s.to_numpy(), rows.is_fix.to_numpy(bool)
    is_located = np.isfinite(rows.east.to_numpy() + rows.north.to_numpy())
    if not is_located.any() or (not (time_s % DAY_S).any() and (is_located.all() or not logs.timed)):
        return np.full(len(rows), is_located.any())
    host, hosts = pd.factorize(rows.track)
    fix_counts = logs.fixes.track.value_counts().reindex(hosts.tolist(), fill_value=0).to_numpy()
    has_other_fixes = fix_counts > np.bincount(host[is_located & is_fix], minlength=len(hosts))
    # A position that is not a fix belongs to its sensor, not to the host's track.
    group_indices = host + len(hosts) * np.where(is_fix, 0, pd.factorize(rows.sensor)[0] + 1)
    order = np.flatnonzero(is_located & ~(is_fix & has_other_fixes[host]))
    order = order[np.lexsort([time_s[order], group_indices[order]])]
    group, labels = group_indices[order], pd.factorize(rows.label)[0][order]
    duration_s, step_m = np.diff(time_s[order]), compute_steps_m(rows[["east", "north"]].iloc[order], logs.geographic)
    has_speed = rows.speed_mps.to_numpy()[order] > 0
    moving = np.unique(group[1:][(step_m != 0) & (np.diff(group) == 0)])
    station_groups = [
        index
        for index, start, stop in zip(
            moving, np.searchsorted(group, moving), np.searchsorted(group, moving, "right"), strict=True
        )
        if has_speed[start:stop].mean() < 0.5
        and _are_stations(duration_s[start : stop - 1], step_m[start : stop - 1], labels[start:stop])
    ]
    return np.isin(group_indices, station_groups)


def _are_stations(duration_s: Floats, step_m: Points, labels: Ints) -> bool:
    """Return whether one host's steps, in order of time, are between stations. `labels` has one value per position."""
    if len(step_m) < MAX_SHORT_LABEL_ROWS and duration_s.all():
        return bool(labels.min() < labels.max() and len(set(labels.tolist())) < len(labels))
    moves, length_m = step_m != 0, np.abs(step_m)
    is_long = length_m > LONG_STEP_FRACTION * compute_extent_m(np.append(0, np.cumsum(step_m)))
    if (is_long & (duration_s == 0)).sum() > 0.2 * moves.sum():  # Several observers share a time.
        return True
    within_label = (np.diff(labels) == 0) & (duration_s > 0)
    if within_label.mean() >= 0.5 and not moves[within_label].any():  # The host moves only between labels.
        return True
    velocity_mps = step_m[moves] / np.maximum(np.diff(np.cumsum(duration_s)[moves], prepend=0), 1e-3)
    speed_mps = np.maximum(np.abs(velocity_mps[1:]), np.abs(velocity_mps[:-1]))
    unsteady_fraction = (np.abs(np.diff(velocity_mps)) > UNSTEADY_VELOCITY_FRACTION * speed_mps).sum() / moves.sum()
    if 2 <= np.median(np.unique(labels, return_counts=True)[1]) <= MAX_SHORT_LABEL_ROWS and unsteady_fraction > 0.2:
        return True
    travel_s, stays_s = np.median(duration_s[moves]), duration_s[~moves & (duration_s > 0)]
    has_stops = len(stays_s) > 0.5 * moves.sum() and travel_s > 2 * np.median(stays_s)
    is_periodic = (np.abs(duration_s[moves] - travel_s) <= 0.1 * travel_s).mean() > 0.8 and not has_stops
    is_slow = travel_s >= (MIN_PERIODIC_TRAVEL_S if is_periodic else MIN_TRAVEL_S)
    is_sparse = np.median(length_m[moves]) >= MIN_SPACING_M and (is_slow or is_long[moves].mean() > 0.5)
    return bool(is_sparse and (has_stops or unsteady_fraction > 0.5))
