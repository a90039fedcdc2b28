"""Write a simulated recording in the formats that tma reads but does not write."""

from functools import reduce
from operator import xor
from pathlib import Path

import numpy as np
import pandas as pd

import tma
from tma.recordings.scenario_export import SIMULATED_PLANE, SIMULATED_START_S


def write_other_formats(exported_csv: str) -> dict[str, list[str]]:
    """Write and return each format's files. GPX and NMEA have only ownship's track, so they need a bearings CSV."""
    table = pd.read_csv(exported_csv)
    table.to_excel("run.xlsx", index=False)
    times = pd.to_datetime(SIMULATED_START_S + table.time_s, unit="s")
    pd.DataFrame({"time": times, "bearing_deg": table.bearing_deg}).to_csv("cuts.csv", index=False)
    longitudes, latitudes, _ = SIMULATED_PLANE.unproject(table.own_x_m.to_numpy(), table.own_y_m.to_numpy())
    fixes = list(zip(times, latitudes, longitudes, strict=True))
    points = "".join(f'<trkpt lat="{y:.7f}" lon="{x:.7f}"><time>{t:%FT%T}Z</time></trkpt>\n' for t, y, x in fixes)
    Path("own.gpx").write_text(f'<?xml version="1.0"?>\n<gpx version="1.1"><trk><trkseg>{points}</trkseg></trk></gpx>')
    lines = (
        f"GPRMC,{t:%H%M%S},A,{_convert_to_ddmm(y):010.5f},N,{_convert_to_ddmm(-x):011.5f},W,,,{t:%d%m%y},,"
        for t, y, x in fixes
    )
    Path("own.nmea").write_text("".join(f"${text}*{reduce(xor, text.encode()):02X}\n" for text in lines))
    return {"Excel": ["run.xlsx"], "GPX": ["own.gpx", "cuts.csv"], "NMEA": ["own.nmea", "cuts.csv"]}


def _convert_to_ddmm(degrees: float) -> float:
    """Convert degrees to NMEA's DDMM format: 45.5° is 4530."""
    return 100 * (degrees // 1) + 60 * (degrees % 1)


def write_contacts(count: int) -> str:
    """Write one ownship's bearings to `count` constant-velocity targets, every 10 s, and return the file's name."""
    (observations, _), rng = tma.simulate("iter3", 1, seed=9), np.random.default_rng(0)
    own = pd.DataFrame(
        {"time_s": observations.time_s, "own_x_m": observations.own_x_m, "own_y_m": observations.own_y_m}
    )
    tables = []
    for number in range(count):
        start_m, velocity_mps = rng.uniform([5000, 2], [15_000, 10]) * np.exp(2j * np.pi * rng.random(2))
        offset_m = start_m + velocity_mps * observations.time_s - (observations.own_y_m + 1j * observations.own_x_m)
        bearing_deg = (np.angle(offset_m, deg=True) + rng.normal(0, 0.5, len(own))) % 360
        tables.append(own.assign(bearing_deg=bearing_deg, label=f"CONTACT{number}"))
    pd.concat(tables).to_csv("contacts.csv", index=False)
    return "contacts.csv"


def write_survey(count: int) -> str:
    """Write three bearings to each of `count` stationary sources, with no times, and return the file's name."""
    rng, label = np.random.default_rng(0), np.repeat(np.arange(count), 3)
    direction_rad = rng.uniform(0, 2 * np.pi, count)[label] + np.tile([0, 1, 2], count)
    station_m = (rng.uniform(0, 10_000, (count, 2)) @ [1, 1j])[label] - 400 * np.exp(1j * direction_rad)
    bearing_deg = (np.degrees(direction_rad) + rng.normal(0, 3, len(label))) % 360
    table = pd.DataFrame({"label": label, "x": station_m.imag, "y": station_m.real, "bearing": bearing_deg})
    table.round(1).to_csv("survey.csv", index=False)
    return "survey.csv"
