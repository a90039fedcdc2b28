"""Simulate scenes. The targets are scenarios of a single-target problem, and the first of them gives ownship."""

import math
from importlib import import_module
from pathlib import Path

import numpy as np

from tma.arrays import Floats, Ints, wrap_angle
from tma.engine.canonical import Json
from tma.errors import build_refusal
from tma.jit.decorator import kernel
from tma.plan.typed_settings import build_dataclass
from tma.simulation import portable
from tma.simulation.streams import Stream, derive_split_key, draw_normals, draw_uniform, draw_unit_uniform, open_stream
from tma.studies.bearings.kinds import SCENARIOS
from tma.studies.bearings.scenarios.ranges import Split, build_ranges
from tma.studies.bearings.scenarios.real_tracks import select_units
from tma.studies.bearings.scenarios.track_settings import TracksRanges
from tma.studies.bearings.scenes.settings import SceneSensor, SceneSettings
from tma.tracking.association.tracks import CLUTTER, Scene, Track, TrackSet
from tma.tracking.observations import Observations
from tma.tracking.truth import Scenarios
from tma.units import DEGREE, KM, Span

# These streams follow those of `stream_ids.py`, which the same split key opens. Each sensor has its own.
PLACEMENT_STREAM, FIRST_SENSOR_STREAM = 1_000_000, 1_000_001


class SceneSimulator:
    """The scenes of one split, whose `settings` are its name, seed, role, `ranges` and `scene`.

    Attributes:
        unit_count: Scenes whose indices are equal modulo this have the same real ships, and others share none. It is
            None for simulated targets.
    """

    def __init__(self, settings: Json, root: Path) -> None:
        scene = build_dataclass(SceneSettings, settings["scene"])
        self._scene, self._ranges = scene, build_ranges(settings["ranges"])
        self._split = Split(settings["name"], settings["seed"], settings["role"], root)
        self._module = import_module(SCENARIOS[settings["ranges"]["kind"]])
        self._ship_count, self.unit_count = 0, None
        if isinstance(self._ranges, TracksRanges):
            self._ship_count = len(select_units(self._ranges, self._split))
            self.unit_count = self._ship_count // max(scene.target_count, 1)
            if not self.unit_count:
                message = f"expected {scene.target_count} {self._split.role} ships, found {self._ship_count}"
                raise build_refusal("ranges-impossible", message, "Lower target_count, or change `shares`.")

    def simulate_scene(self, index: int) -> Scene:
        count = max(self._scene.target_count, 1)
        cycle, unit = divmod(index, self.unit_count) if self.unit_count else (0, index)
        indices = cycle * self._ship_count + unit * count + np.arange(count)
        scenarios = self._module.simulate_scenarios(self._ranges, self._split, indices)
        return build_scene(scenarios, self._scene, derive_split_key(self._split.seed, self._split.name), index)


def build_scene(scenarios: Scenarios, settings: SceneSettings, key: np.uint64, index: int) -> Scene:
    """Return a scene of the targets of `scenarios`, which lasts as long as the shortest of them."""
    source = scenarios.observations
    rows = np.unique(source.time_s[: source.starts[1]], return_index=True)[1]
    rows = rows[source.time_s[rows] <= source.time_s[source.starts[1:] - 1].min()]
    time_s, ownship = source.time_s[rows], np.array([column[rows] for column in source[4:8]])
    positions_m = _place_targets(scenarios, time_s, settings, open_stream(key, index, PLACEMENT_STREAM))

    platforms = np.array([_get_platform_states(sensor, ownship) for sensor in settings.sensors])
    columns = []
    for number, (sensor, platform) in enumerate(zip(settings.sensors, platforms, strict=True)):
        start_deg, end_deg = sensor.field_of_view_deg
        scans, bearing_rad, labels = _detect_targets(
            open_stream(key, index, FIRST_SENSOR_STREAM + number),
            platform,
            positions_m,
            (start_deg * DEGREE, ((end_deg - start_deg) % 360 or 360) * DEGREE),
            (sensor.max_range_km or math.inf) * KM,
            sensor.bearing_sigma_deg * DEGREE,
            sensor.detection_probability,
            sensor.clutter_per_scan,
        )
        columns.append((scans, np.full(len(scans), number), bearing_rad, labels))
    scans, numbers, bearing_rad, labels = map(np.concatenate, zip(*columns, strict=True))
    order = np.lexsort((bearing_rad, numbers, scans))  # Sorted by bearing, so that the order reveals no label.
    scans, numbers = scans[order], numbers[order]

    is_ownship_used = any(sensor.position_km is None for sensor in settings.sensors)
    sigma_rad = np.array([sensor.bearing_sigma_deg * DEGREE for sensor in settings.sensors])
    x_m, y_m, vx_mps, vy_mps = platforms[numbers, :, scans].T
    header = np.array([0, len(scans)]), np.array([-1]), sigma_rad[:1], time_s[scans]
    observations = Observations._make(
        (
            *header,
            *(ownship if is_ownship_used else platforms[0])[:, scans],
            bearing_rad[order],
            None,
            None,
            None,
            (),
            0.0,
        )
    ).with_sensors(number=numbers, x_m=x_m, y_m=y_m, vx_mps=vx_mps, vy_mps=vy_mps, sigma_rad=sigma_rad[numbers])
    tracks = [Track(*(column[np.isfinite(xy_m[0])] for column in (time_s, *xy_m))) for xy_m in positions_m]
    return Scene(observations.validate_columns(), TrackSet(tracks, labels[order]))


def _get_platform_states(sensor: SceneSensor, ownship: Floats) -> Floats:
    """Return (x, y, vx, vy) at each scan, with shape [4, scans]."""
    if sensor.position_km is None:
        return ownship
    return np.outer([*sensor.position_km, 0, 0], np.full(ownship.shape[1], KM))


def _place_targets(scenarios: Scenarios, time_s: Floats, settings: SceneSettings, stream: Stream) -> Floats:
    """Return [targets, (x, y), scans], NaN where a target does not exist. All but the first rotate about ownship."""
    (source, truth), positions_m = scenarios, np.empty((settings.target_count, 2, len(time_s)))
    first_rad = portable.compute_bearing(truth.x_m[0] - source.own_x_m[0], truth.y_m[0] - source.own_y_m[0])
    for target, position_m in enumerate(positions_m):
        rows = slice(*source.starts[target : target + 2])
        east_m = np.interp(time_s, source.time_s[rows], truth.x_m[rows]) - source.own_x_m[rows][0]
        north_m = np.interp(time_s, source.time_s[rows], truth.y_m[rows]) - source.own_y_m[rows][0]
        offset_rad = draw_uniform(stream, (-settings.spread_deg, settings.spread_deg)) * DEGREE if target else 0.0
        sin, cos = portable.sin_cos(first_rad + offset_rad - portable.compute_bearing(east_m[0], north_m[0]))
        position_m[0] = source.own_x_m[0] + east_m * cos + north_m * sin
        position_m[1] = source.own_y_m[0] + north_m * cos - east_m * sin
        first, last = (
            round(draw_uniform(stream, span) * (len(time_s) - 1))
            for span in (settings.appear_at, settings.disappear_at)
        )
        position_m[:, :first] = position_m[:, max(first, last) + 1 :] = np.nan
    return positions_m


@kernel
def _detect_targets(
    stream: Stream,
    platform: Floats,
    positions_m: Floats,
    field_rad: Span,
    max_range_m: float,
    sigma_rad: float,
    detection_probability: float,
    clutter_per_scan: float,
) -> tuple[Ints, Floats, Ints]:
    """Return each row's scan, bearing and label. `field_rad` is the field of view's start and width."""
    scans, bearings_rad, labels = [0][:0], [0.0][:0], [0][:0]
    for scan in range(platform.shape[1]):
        x_m, y_m, vx_mps, vy_mps = platform[0, scan], platform[1, scan], platform[2, scan], platform[3, scan]
        start_rad = field_rad[0] + (portable.compute_bearing(vx_mps, vy_mps) if vx_mps or vy_mps else 0.0)
        noise = draw_normals(stream, len(positions_m))
        for target in range(len(positions_m)):
            is_detected = draw_unit_uniform(stream) < detection_probability
            east_m, north_m = positions_m[target, 0, scan] - x_m, positions_m[target, 1, scan] - y_m
            if is_detected and math.sqrt(east_m * east_m + north_m * north_m) <= max_range_m:
                true_rad = portable.compute_bearing(east_m, north_m)
                if wrap_angle(true_rad - start_rad - math.pi) + math.pi <= field_rad[1]:
                    bearings_rad.append(wrap_angle(true_rad + sigma_rad * noise[target]))
                    labels.append(target)
        arrival = -portable.log(1 - draw_unit_uniform(stream))
        while arrival < clutter_per_scan:  # The arrivals of a Poisson process along the field of view.
            bearings_rad.append(wrap_angle(start_rad + field_rad[1] * arrival / clutter_per_scan))
            labels.append(CLUTTER)
            arrival -= portable.log(1 - draw_unit_uniform(stream))
        if len(labels) == len(scans):
            bearings_rad.append(math.nan)
            labels.append(CLUTTER)
        for _ in range(len(labels) - len(scans)):
            scans.append(scan)
    return np.array(scans), np.array(bearings_rad), np.array(labels)
