"""Measure `tma solve` on simulated recordings from sensors that are biased, drifting, sparse or far away.

The name of each function in `CASES` is its row label in the published table, and selects it on the command line. Each
returns a table, the options that declare what the file cannot, and the true final range from each sensor.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from pyproj import Geod

import tma
from benchmarks.faults import CLOCK_S, TIME_S, SimulatedRun
from benchmarks.solver import compute_interval_score
from benchmarks.timing import print_table
from tma.units import DEGREE, KM, KNOT

RUNS, SEED = 60, 26_026
GEOD = Geod(ellps="WGS84")
BUOYS_M = np.array([0, 3000j, 2600 + 1500j])


def convert_to_degrees(position_m):
    origin = np.broadcast_arrays(-20.0, 45.0, position_m.real)[:2]
    return GEOD.fwd(*origin, np.angle(position_m, deg=True), np.abs(position_m))[:2]


def build_table(time_s, sensor, sensor_m, target_m, error_deg, logged_m=None):
    """Return a table of geodesic bearings. The arguments are broadcast together, and positions are north + i east."""
    logged_m = sensor_m if logged_m is None else logged_m
    columns = np.broadcast_arrays(time_s, sensor, sensor_m, target_m, error_deg, logged_m)
    time_s, sensor, sensor_m, target_m, error_deg, logged_m = (np.ravel(column) for column in columns)
    bearing_deg = GEOD.inv(*convert_to_degrees(sensor_m), *convert_to_degrees(target_m))[0] + error_deg
    longitude, latitude = convert_to_degrees(logged_m)
    columns = {"time_s": time_s, "sensor": sensor, "lat": latitude, "lon": longitude, "bearing": bearing_deg % 360}
    return pd.DataFrame(columns).round({"lat": 7, "lon": 7, "bearing": 2})


def simulate_ownship(run):
    target_m = run.target[TIME_S + 900]
    table = build_table(TIME_S, "A", run.fixes, target_m, run.rng.normal(0, 0.5, len(TIME_S)))
    return table, {"A": abs(target_m[-1] - run.fixes[-1])}


def simulate_buoys(rng, count, time_s, target_m, *, bias_sd_deg=0.0, drift_m=0.0, apparent_m=None, buoys_m=BUOYS_M):
    names, buoys_m = np.array(list("ABC")[:count]), buoys_m[:count]
    error_deg = rng.normal(0, 1, (len(time_s), count)) + rng.normal(0, bias_sd_deg, count)
    source_m = target_m[:, None] if apparent_m is None else apparent_m
    table = build_table(time_s[:, None], names, buoys_m + drift_m, source_m, error_deg, buoys_m)
    ranges_m = GEOD.inv(*convert_to_degrees(buoys_m), *convert_to_degrees(np.full(count, target_m[-1])))[2]
    return table, dict(zip(names, ranges_m, strict=True))


def draw_passing_target(run, time_s, speed_mps):
    """Return a steady target that is 2-4 km from the buoys' centre at the middle time."""
    middle_m = BUOYS_M.mean() + run.rng.uniform(2, 4) * KM * run.draw_direction()
    return middle_m + speed_mps * run.draw_direction() * (time_s - time_s.mean())


def simulate_tone(run, relative_change):
    table, truth = simulate_ownship(run)
    rate_mps = np.gradient(np.abs(run.target - run.own), CLOCK_S)[TIME_S + 900]
    frequency_hz = 300 * (1 + relative_change) * (1 - rate_mps / 1500) + run.rng.normal(0, 0.02, len(TIME_S))
    return table.assign(frequency_hz=frequency_hz.round(3)), {}, truth


def stable_tone(run):
    return simulate_tone(run, 0)


def tone_that_drifts(run):
    return simulate_tone(run, run.rng.choice([-0.002, 0.002]) * TIME_S / TIME_S[-1])


def tone_that_wanders(run):
    return simulate_tone(run, 0.001 * np.sin(TIME_S / run.rng.uniform(300, 900) + run.rng.uniform(0, 7)))


def tone_that_steps(run):
    return simulate_tone(run, run.rng.choice([-0.002, 0.002]) * (run.rng.uniform(300, 2400) < TIME_S))


def held_bearing(run):
    table, truth = simulate_ownship(run)
    table.loc[75:, "bearing"] = table.bearing[75]
    return table, {}, truth


def two_biased_buoys(run):
    time_s = np.arange(0.0, 1801, 20)
    table, truth = simulate_buoys(run.rng, 2, time_s, draw_passing_target(run, time_s, 2.0), bias_sd_deg=5)
    return table, {}, truth


def drifting_buoys(run):
    time_s = np.arange(0.0, 7201, 60)
    drift_m = 0.5 * KNOT * run.draw_direction() * time_s[:, None]
    table, truth = simulate_buoys(run.rng, 3, time_s, draw_passing_target(run, time_s, 1.0), drift_m=drift_m)
    return table, {}, truth


def fixed_buoys(run):
    time_s = np.arange(0.0, 7201, 60)
    table, truth = simulate_buoys(run.rng, 3, time_s, draw_passing_target(run, time_s, 1.0))
    return table, {"drift_kt": 0, "bias_sd_deg": 0}, truth


def emitter_at_2000_to_12000_km(run):
    time_s = np.arange(0.0, 600, 20)
    target_m = np.full(len(time_s), run.rng.uniform(2000, 12_000) * KM * run.draw_direction())
    table, truth = simulate_buoys(run.rng, 3, time_s, target_m, buoys_m=500 * BUOYS_M)
    return table, {}, truth


def deep_source_and_line_array(run):
    time_s, axis = np.arange(0.0, 1201, 10), run.draw_direction()
    own_m, depth_m = 4 * time_s * axis, run.rng.uniform(300, 1200)
    offset_m = (run.rng.uniform(1500, 3300) + 1j * run.rng.choice([-1, 1]) * run.rng.uniform(200, 1500)) - 4 * time_s
    apparent_m = offset_m.real + 1j * np.sign(offset_m.imag) * np.hypot(offset_m.imag, depth_m)
    table = build_table(time_s, "A", own_m, own_m + axis * apparent_m, run.rng.normal(0, 0.5, len(time_s)))
    elevation_deg = -np.arctan2(depth_m, np.abs(offset_m)) / DEGREE + run.rng.normal(0, 0.5, len(time_s))
    table = table.assign(heading=np.angle(axis, deg=True) % 360, elevation=elevation_deg)
    return table, {"stationary": True}, {"A": abs(offset_m[-1])}


def sound_in_air(run):
    time_s = np.arange(0.0, 121, 2)
    target_m = draw_passing_target(run, time_s, 50.0)
    velocity_mps, apparent_m = (target_m[1] - target_m[0]) / 2, target_m[:, None]
    for _ in range(20):
        apparent_m = target_m[:, None] - velocity_mps * np.abs(apparent_m - BUOYS_M) / 343
    table, truth = simulate_buoys(run.rng, 3, time_s, target_m, apparent_m=apparent_m)
    return table, {"propagation_speed_mps": 343}, truth


def three_bearings(run):
    table, truth = simulate_buoys(run.rng, 3, np.zeros(1), draw_passing_target(run, np.zeros(1), 0.0))
    return table, {}, truth


def four_ranges_on_one_leg(run):
    table, truth = simulate_ownship(run)
    range_m = np.abs(run.target[TIME_S + 900] - run.fixes) * run.rng.normal(1, 0.02, len(TIME_S))
    return table.assign(range_m=np.where(np.isin(table.index, [0, 25, 50, 75]), range_m, np.nan)), {}, truth


def ranges_that_are_half(run):
    table, truth = simulate_ownship(run)
    return table.assign(range_m=np.abs(run.target[TIME_S + 900] - run.fixes) / 2), {}, truth


def mirror_side(run):
    target_m = run.fixes[45] + run.rng.uniform(1, 4) * KM * run.draw_direction()
    table = build_table(TIME_S, "A", run.fixes, target_m, run.rng.normal(0, 0.5, len(TIME_S)))
    table["mirror_bearing"] = (2 * run.compute_heading_deg() - table.bearing) % 360
    return table, {"stationary": True}, {"A": abs(target_m - run.fixes[-1])}


CASES = [
    *(stable_tone, tone_that_drifts, tone_that_wanders, tone_that_steps, held_bearing, two_biased_buoys),
    *(drifting_buoys, fixed_buoys, emitter_at_2000_to_12000_km, deep_source_and_line_array, sound_in_air),
    *(three_bearings, four_ranges_on_one_leg, ranges_that_are_half, mirror_side),
]


def classify_outcome(fault, seed, index, path):
    """Return the indicators (flagged, no range, right, wrong), and the log range's error, width and score in %."""
    table, options, truth = fault(SimulatedRun(seed, index, straight=fault in (four_ranges_on_one_leg, mirror_side)))
    table.to_csv(path, index=False)
    solution = tma.solve(path, sensor="*", **options)
    if not (solution.fits and solution.observable):
        return not solution.fits, solution.fits, 0, 0, np.nan, np.nan, np.nan
    true_m = truth.get(solution.observer, truth["A"])
    low, error, high = 100 * np.log(np.insert(solution.range_interval_m, 1, solution.range_m) / true_m)
    return 0, 0, low <= 0 <= high, not low <= 0 <= high, abs(error), high - low, compute_interval_score(low, high)


def compute_row(fault, seed=SEED, runs=RUNS):
    with tempfile.TemporaryDirectory() as directory:
        results = np.array([classify_outcome(fault, seed, i, Path(directory) / "run.csv") for i in range(runs)], float)
    answered = results[np.isfinite(results[:, 4]), 4:]
    figures = (*np.median(answered[:, :2], axis=0), answered[:, 2].mean()) if len(answered) else [""] * 3
    options = " ".join(
        f"`--{name.replace('_', '-')}{'' if value is True else f' {value}'}`"
        for name, value in fault(SimulatedRun(seed, 0))[1].items()
    )
    return fault.__name__.replace("_", " ").capitalize(), options, *(100 * results[:, :4].mean(axis=0)), *figures


if __name__ == "__main__":
    header = ["Sensor", "Declared", "Flagged %", "No range %", "Right %", "Wrong %"]
    print_table(
        [*header, "Median error %", "Median width %", "Interval score"],
        [compute_row(case) for case in CASES if not sys.argv[1:] or case.__name__ in sys.argv[1:]],
    )
