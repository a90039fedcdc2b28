"""Export of a simulated scenario as a CSV or REP file."""

import numpy as np
import pandas as pd

from tma.arrays import Floats
from tma.errors import build_refusal
from tma.recordings.formats.rep_writer import encode_fix_lines, encode_measurement_lines
from tma.recordings.projection import MapProjection
from tma.recordings.solution import normalise_deg
from tma.tracking.contents import CONTENT_DESCRIPTIONS, HEIGHT, MEASUREMENTS
from tma.tracking.observations import Observations
from tma.tracking.truth import Scenarios
from tma.units import KNOT

# REP requires a geographic position and a date, which a simulation lacks: use the mid-Atlantic, 2025-01-01 12:00 UTC.
SIMULATED_PLANE = MapProjection(-30.0, 45.0)
SIMULATED_START_S = 1_735_732_800


def encode_scenario_csv(scenario: Scenarios) -> bytes:
    observations, truth = _require_exportable(scenario)
    columns = {
        "time_s": observations.time_s,
        "own_x_m": observations.own_x_m,
        "own_y_m": observations.own_y_m,
        "bearing_deg": normalise_deg(np.degrees(observations.bearing_rad)),
        "target_x_m": truth.x_m,
        "target_y_m": truth.y_m,
    }
    table = pd.DataFrame(columns)
    if (sensors := observations.sensors) is not None:
        hosts = {sensor_index: _get_host_name(observations, sensor_index) for sensor_index in np.unique(sensors.number)}
        table = table.assign(own_x_m=sensors.x_m, own_y_m=sensors.y_m, frequency_hz=sensors.frequency_hz)
        table = table.assign(track=[hosts[n] for n in sensors.number], sensor=[f"SONAR{n + 1}" for n in sensors.number])
    return table.round(3).to_csv(index=False, lineterminator="\n").encode()


def encode_scenario_rep(scenario: Scenarios) -> bytes:
    observations, truth = _require_exportable(scenario)
    time_s, sensors = SIMULATED_START_S + observations.time_s, observations.sensor_columns
    ownship_lines, own_convergence_deg = _encode_track(
        "OWNSHIP",
        "@A",
        time_s,
        observations.own_x_m,
        observations.own_y_m,
        observations.own_vx_mps,
        observations.own_vy_mps,
    )
    parts = [ownship_lines, _encode_track("TARGET", "@C", time_s, *truth)[0]]
    for sensor_index in np.unique(sensors.number):
        rows, host = sensors.number == sensor_index, _get_host_name(observations, sensor_index)
        name = "SONAR" if observations.sensors is None else f"SONAR{sensor_index + 1}"
        convergence_deg = own_convergence_deg[rows]
        if host != "OWNSHIP":
            motion = (column[rows] for column in (sensors.x_m, sensors.y_m, sensors.vx_mps, sensors.vy_mps))
            platform_lines, convergence_deg = _encode_track(host, "@B", time_s[rows], *motion)
            parts.append(platform_lines)
        bearing_deg = normalise_deg(np.degrees(observations.bearing_rad[rows]) - convergence_deg)
        parts.append(
            encode_measurement_lines(host, name, "TARGET", time_s[rows], bearing_deg, sensors.frequency_hz[rows])
        )
    return b"".join(parts)


def _require_exportable(scenario: Scenarios) -> Scenarios:
    if unwritable := sorted(scenario.observations.contents & {MEASUREMENTS, HEIGHT}):
        descriptions = " or ".join(CONTENT_DESCRIPTIONS[content] for content in unwritable)
        message = f"an exported file cannot hold {descriptions}, found in this scenario"
        raise build_refusal("unread-measurements", message, "Save `observations.to_columns()` and the truth instead.")
    return scenario


def _get_host_name(observations: Observations, sensor_index: int) -> str:
    sensors = observations.sensor_columns
    is_on_ownship = ((sensors.x_m == observations.own_x_m) & (sensors.y_m == observations.own_y_m))[
        sensors.number == sensor_index
    ].all()
    return "OWNSHIP" if is_on_ownship else f"PLATFORM{sensor_index + 1}"


def _encode_track(name: str, symbol: str, time_s: Floats, *state: Floats) -> tuple[bytes, Floats]:
    """Return a track's REP lines, and the grid convergence in degrees at each of its fixes."""
    x_m, y_m, vx_mps, vy_mps = state
    longitude_deg, latitude_deg, convergence_deg = SIMULATED_PLANE.unproject(x_m, y_m)
    motion = normalise_deg(np.degrees(np.arctan2(vx_mps, vy_mps)) - convergence_deg), np.hypot(vx_mps, vy_mps) / KNOT
    return encode_fix_lines(name, symbol, time_s, (longitude_deg, latitude_deg), motion), convergence_deg
