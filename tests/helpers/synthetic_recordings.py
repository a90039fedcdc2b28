"""A synthetic scenario and its file formats, independent of the package's simulator and writers."""

from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import typer
from pyproj import Geod
from typer.testing import CliRunner

from tma.api.recording_solver import Recording, read_recording
from tma.cli.solve import solve as solve_command

FAULTS_DIRECTORY = Path(__file__).parents[1] / "recordings" / "faults"
NOON = datetime(2024, 3, 20, 12)
LEGS = ((600, 80), (600, 300), (600, 60))  # (duration_s, course_deg)


class SyntheticScenario(NamedTuple):
    """Positions are complex: north + i east."""

    time_s: np.ndarray
    own: np.ndarray
    heading_deg: np.ndarray
    target: np.ndarray
    bearing_deg: np.ndarray

    @property
    def range_m(self):
        return abs(self.target[-1] - self.own[-1])

    def to_recording(self, **overrides):
        columns = {"time_s": self.time_s, "own_x_m": self.own.imag, "own_y_m": self.own.real}
        return Recording(**columns | {"bearing_deg": self.bearing_deg} | overrides)


def make_scenario(rotation_deg=0.0, sigma_deg=0.3, step_s=20.0, legs=LEGS, target_course_deg=100.0):
    """Return a scenario whose target starts 8 km north and moves at 4 m/s. The bearing crosses north."""
    ends_s = np.cumsum([seconds for seconds, _ in legs])
    time_s = np.arange(0, ends_s[-1] + step_s / 2, step_s)
    heading_deg = np.array([course for _, course in legs])[np.searchsorted(ends_s[:-1], time_s)] + rotation_deg
    own = np.cumsum(np.diff(time_s, prepend=0) * 7 * np.exp(1j * np.radians(heading_deg)))
    target = (8000 + 4 * time_s * np.exp(1j * np.radians(target_course_deg))) * np.exp(1j * np.radians(rotation_deg))
    noise_deg = np.random.default_rng(5).normal(0, sigma_deg, len(time_s))
    return SyntheticScenario(
        time_s, own, heading_deg % 360, target, (np.angle(target - own, deg=True) + noise_deg) % 360
    )


def format_csv(scenario, separator=",", start=None, time_format="%Y-%m-%d %H:%M:%S"):
    times = [f"{start + timedelta(seconds=t):{time_format}}" if start else f"{t:g}" for t in scenario.time_s]
    rows = [
        (time, f"{own.imag:.2f}", f"{own.real:.2f}", f"{bearing:.3f}")
        for time, own, bearing in zip(times, scenario.own, scenario.bearing_deg, strict=True)
    ]
    return "".join(separator.join(row) + "\n" for row in [("time", "own_x_m", "own_y_m", "bearing_deg"), *rows])


def format_rep(scenario, longitude=-20.0, start=NOON, track="OWN", host="OWN", truth="TARGET"):
    geod, count, lines = Geod(ellps="WGS84"), len(scenario.time_s), []
    origin = np.full(count, longitude), np.full(count, 55.0)
    own, target = (geod.fwd(*origin, np.angle(z, deg=True), np.abs(z))[:2] for z in (scenario.own, scenario.target))
    bearing_deg = geod.inv(*own, *target)[0] + scenario.bearing_deg - np.angle(scenario.target - scenario.own, deg=True)
    for i, time_s in enumerate(scenario.time_s):
        timestamp = f"{start + timedelta(seconds=time_s):%y%m%d %H%M%S}"
        for name, (east, north) in {track: own, truth: target}.items():
            position = f"{north[i]:.8f} 0 0 N {abs(east[i]):.8f} 0 0 {'EW'[int(east[i] < 0)]}"
            lines += [f"{timestamp} {name} @A {position} {scenario.heading_deg[i]} 13.6 0"] if name else []
        lines.append(f";SENSOR: {timestamp} {host} @A NULL {bearing_deg[i] % 360:.4f} NULL SONAR contact one")
    return "\n".join(lines) + "\n"


def assert_same_solution(actual, expected, rotation_deg=0.0):
    assert actual.observable and actual.cuts_used == expected.cuts_used
    for name in ("range_m", "speed_kt", "range_interval_m"):
        assert getattr(actual, name) == pytest.approx(getattr(expected, name), rel=1e-4)
    for name in ("bearing_deg", "course_deg"):
        assert abs((getattr(actual, name) - getattr(expected, name) - rotation_deg + 180) % 360 - 180) < 0.01


def assert_matches_baseline(recording, tolerance_m=0.5):
    """Assert that `recording` matches faults/plain.csv, which most of the other files contain in another format."""
    baseline = read_recording(FAULTS_DIRECTORY / "plain.csv")
    assert recording.time_s - recording.time_s[0] == pytest.approx(baseline.time_s - baseline.time_s[0], abs=0.01)
    assert recording.own_x_m - recording.own_x_m[-1] == pytest.approx(baseline.own_x_m, abs=tolerance_m)
    assert recording.own_y_m - recording.own_y_m[-1] == pytest.approx(baseline.own_y_m, abs=tolerance_m)
    assert (recording.bearing_deg - baseline.bearing_deg + 180) % 360 == pytest.approx(180, abs=0.02)


def run_solve_command(*arguments):
    app = typer.Typer()
    app.command()(solve_command)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout
