"""The position and heading of the sensor at each measurement."""

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from tma.arrays import Flags, Floats, Ints, Points
from tma.recordings.formats.files import MergedLogs
from tma.recordings.navigation.cleaning import CleanedTrack, clean_track
from tma.recordings.navigation.fixes import NO_FIXES, Fixes
from tma.recordings.navigation.wake import Wake
from tma.recordings.projection import MapProjection
from tma.recordings.read_options import ReadOptions, resolve_per_sensor
from tma.recordings.recording import SensorMount
from tma.recordings.selection import list_names
from tma.recordings.tracks import TrackTable, project_positions

OUTSIDE_TRACK = "outside ownship's track"
IN_TRACK_GAP = "in a gap in ownship's track"
ARRAY_BENT = "while the array was bent"


class SensorGeometry(NamedTuple):
    """The geometry of the measurements of one or more contacts. Each array has one value per measurement.

    `mount_index` indexes `mounts`, which are sorted by host and sensor. For each mount whose host has a track,
    `tracked_rows` has its measurements, and `tracks` has the tracks that were cleaned for it, by name. `unusable` maps
    each exclusion reason to a mask.
    """

    mount_index: Ints
    platform_m: Points
    sensor_m: Points
    z_m: Floats
    unusable: dict[str, Flags]
    mounts: list[SensorMount]
    tracked_rows: dict[int, Ints]
    tracks: dict[int, dict[str, CleanedTrack]]


def georeference_measurements(
    logs: MergedLogs,
    table: TrackTable,
    measurements: pd.DataFrame,
    projection: MapProjection | None,
    options: ReadOptions,
) -> SensorGeometry:
    """Locate the sensors. Each host's track is cleaned once, whichever contacts its measurements belong to."""
    time_s, z_m = measurements.time_s.to_numpy(float), np.array(measurements.z_m, float)
    reported_m = project_positions(measurements.east.to_numpy(float), measurements.north.to_numpy(float), projection)
    # These measurements specify a sensor position that is not a fix of any track.
    has_explicit_position = np.isfinite(reported_m) & ~measurements.is_fix.to_numpy(bool)
    mount_index, mounts = _list_mounts(logs, measurements, has_explicit_position, options)
    tracked = np.flatnonzero(_flag_tracked_rows(table, measurements, options))
    tracked = tracked[np.argsort(mount_index[tracked], kind="stable")]
    indices, starts = np.unique(mount_index[tracked], return_index=True)
    tracked_rows = dict(zip(indices.tolist(), np.split(tracked, starts)[1:], strict=True))
    platform_m, sensor_m, tracks = reported_m.copy(), reported_m.copy(), {}
    unusable = {OUTSIDE_TRACK: np.isnan(reported_m)} | {
        reason: np.zeros(len(time_s), bool) for reason in (IN_TRACK_GAP, ARRAY_BENT)
    }

    def clean_fixes(fixes: Fixes) -> CleanedTrack:
        return clean_track(fixes, projection) if options.clean else CleanedTrack.from_raw(fixes)

    clean_host_track = cache(lambda host: clean_fixes(table.build_fixes(host, projection)))
    for index, rows in tracked_rows.items():
        host, sensor_name, _, offset_m, offset_s = mounts[index]
        track = clean_host_track(host)
        fixes, tracks[index] = track.fixes, {host: track}
        interpolated_rows = rows[
            ~has_explicit_position[rows] & (np.isnan(reported_m[rows]) | track.changed | bool(offset_s))
        ]
        platform_m[interpolated_rows] = fixes.interpolate_position(
            time_s[interpolated_rows], options.get_max_gap_s(fixes)
        )
        if len(explicit_rows := rows[has_explicit_position[rows]]):
            sensor_track = clean_fixes(Fixes.from_positions(time_s[explicit_rows], reported_m[explicit_rows]))
            if sensor_track.changed:
                platform_m[explicit_rows] = sensor_track.fixes.interpolate_position(time_s[explicit_rows], np.inf)
                tracks[index][host if not len(fixes.time_s) else f"{host} {sensor_name}"] = sensor_track
            if len(explicit_rows) == len(rows):
                fixes = sensor_track.fixes._replace(
                    heading_deg=fixes.interpolate_angle(sensor_track.fixes.time_s, fixes.heading_deg)
                )
        is_missing, is_in_span = np.isnan(platform_m[rows]), fixes.contains_times(time_s[rows])
        unusable[OUTSIDE_TRACK][rows], unusable[IN_TRACK_GAP][rows] = is_missing & ~is_in_span, is_missing & is_in_span
        sensor_m[rows], located_rows = platform_m[rows], rows[~is_missing]
        if offset_m and len(located_rows):
            wake = Wake(fixes)
            sensor_m[located_rows], unusable[ARRAY_BENT][located_rows] = (
                f(time_s[located_rows], offset_m) for f in (wake.locate_astern, wake.is_bent)
            )
        if (host_z_m := table.interpolate_height_m(host, time_s[rows])) is not None:
            z_m[rows] = np.where(np.isnan(z_m[rows]), host_z_m, z_m[rows])
        mounts[index] = mounts[index]._replace(fixes=fixes)
    return SensorGeometry(mount_index, platform_m, sensor_m, z_m, unusable, mounts, tracked_rows, tracks)


def _list_mounts(
    logs: MergedLogs, measurements: pd.DataFrame, has_explicit_position: Flags, options: ReadOptions
) -> tuple[Ints, list[SensorMount]]:
    """Return each measurement's mount index, and the mounts, without their fixes.

    A sensor with positions of its own has a mount for each contact, because those positions form its track.
    """
    (host, hosts), (sensor, sensors) = (
        pd.factorize(measurements[column].to_numpy(object), sort=True) for column in ("track", "sensor")
    )
    pair, contact = host * len(sensors) + sensor, measurements.contact.to_numpy()
    keys = pair * (contact.max() + 1) + contact * np.isin(pair, pair[has_explicit_position])
    _, first_rows, mount_index = np.unique(keys, return_index=True, return_inverse=True)
    offsets_m = _resolve_array_offsets_m(logs, measurements, options)
    offsets_s = resolve_per_sensor(options.clock_offset_s, "--clock-offset-s", list_names(logs.measurements.sensor))
    return mount_index, [
        SensorMount(host_name, name, NO_FIXES, offsets_m.get(name, 0.0), offsets_s.get(name, 0.0))
        for host_name, name in zip(hosts[host[first_rows]], sensors[sensor[first_rows]], strict=True)
    ]


def _flag_tracked_rows(table: TrackTable, measurements: pd.DataFrame, options: ReadOptions) -> Flags:
    """Flag the measurements that need their host's track.

    Those at stations do not. Nor do those that are complete fixes of a trivial track.
    """
    is_tracked = ~measurements.is_station.to_numpy(bool)
    if options.clock_offset_s or options.array_offset_m or options.relative or not table.trivial_tracks:
        return is_tracked
    is_complete = measurements.is_fix & (measurements.east + measurements.north).notna() & ~measurements.relative
    untracked_hosts = table.trivial_tracks - set(measurements.track[~is_complete].unique())
    return is_tracked & ~measurements.track.isin(untracked_hosts).to_numpy(bool)


def _resolve_array_offsets_m(logs: MergedLogs, measurements: pd.DataFrame, options: ReadOptions) -> dict[str, float]:
    """Return each towed sensor's distance astern.

    An offset with no sensor name applies to the sensors that report mirror bearings, or to all sensors if none does.
    """
    if not options.array_offset_m:
        return {}
    towed = list_names(measurements.sensor[measurements.mirror_deg.notna()])
    is_per_sensor = isinstance(options.array_offset_m, Mapping)
    return resolve_per_sensor(
        options.array_offset_m,
        "--array-offset-m",
        towed if towed and not is_per_sensor else list_names(logs.measurements.sensor),
    )
