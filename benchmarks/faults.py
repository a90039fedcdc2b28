"""Measure the accuracy of `tma solve` on simulated recording files with each kind of fault.

The name of each function in `CASES` is its row label in the published table, and selects it on the command line.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import print_table
from tma import Refusal, solve
from tma.units import DEGREE, KM, KNOT

RUNS, CLEAN_RUNS, SEED = 60, 300, 71_717
SECONDS, STEP_S, SIGMA_DEG = 2700, 30, 0.5
TIME_S, CLOCK_S = np.arange(0, SECONDS + 1, STEP_S), np.arange(-900, SECONDS + 901)


def simulate_track(course_deg, speed_kt, turns):
    """Return north + i east at each second of `CLOCK_S`, with the origin at time 0. The turn rate is 0.5°/s."""
    course = course_deg + sum(turn * np.clip((CLOCK_S - at_s) / 2 / abs(turn), 0, 1) for at_s, turn in turns)
    position = np.cumsum(np.broadcast_to(speed_kt * KNOT * np.exp(1j * course * DEGREE), CLOCK_S.shape))
    return position - position[CLOCK_S == 0]


class SimulatedRun:
    """A run in which ownship has three legs across the line of sight. In one run of three, the target turns once."""

    def __init__(self, seed, index, straight=False):
        self.rng = rng = np.random.default_rng([seed, index])
        while True:
            line_of_sight_deg, side, self.speed_kt = rng.uniform(0, 360), rng.choice([-1, 1]), rng.uniform(6, 12)
            turns = [
                (at_s + rng.uniform(-150, 50), sign * rng.uniform(80, 130))
                for at_s, sign in ((900, side), (1800, -side))
            ]
            self.own = simulate_track(
                line_of_sight_deg - side * rng.uniform(40, 70), self.speed_kt, [] if straight else turns
            )
            turns = [(rng.uniform(500, 2100), rng.choice([-1, 1]) * rng.uniform(30, 90))] * (index % 3 == 2)
            self.target = simulate_track(rng.uniform(0, 360), rng.uniform(4, 14), turns)
            self.target += rng.uniform(5, 14) * KM * np.exp(1j * line_of_sight_deg * DEGREE)
            if np.abs(self.target - self.own)[TIME_S + 900].min() > 1.5 * KM:
                break
        self.fixes, self.options = self.interpolate_ownship(TIME_S), {}
        self.measurements = self.simulate_measurements(self.fixes)

    def interpolate_ownship(self, time_s):
        return np.interp(time_s, CLOCK_S, self.own)

    def compute_heading_deg(self, lag_s=0.0):
        return np.angle(
            self.interpolate_ownship(TIME_S - lag_s + 1) - self.interpolate_ownship(TIME_S - lag_s - 1), deg=True
        )

    def simulate_measurements(self, position, sigma_deg=SIGMA_DEG, sensor="A"):
        bearing_deg = np.angle(self.target[TIME_S + 900] - position, deg=True) + self.rng.normal(
            0, sigma_deg, len(TIME_S)
        )
        return pd.DataFrame({"time_s": TIME_S, "sensor": sensor, "bearing": bearing_deg})

    def draw_direction(self, count=None):
        return np.exp(2j * np.pi * self.rng.random(count))

    def write_files(self, directory):
        target, heading = self.target[TIME_S + 900], "course" if "rel_bearing" in self.measurements else "heading"
        own = {
            "x": self.fixes.imag,
            "y": self.fixes.real,
            heading: self.compute_heading_deg() % 360,
            "speed_kt": self.speed_kt,
        }
        own |= {"target_x": target.imag, "target_y": target.real}
        angles = {name: self.measurements[name] % 360 for name in self.measurements if "bearing" in name}
        tables = {"own.csv": pd.DataFrame({"time_s": TIME_S} | own), "cuts.csv": self.measurements.assign(**angles)}
        for name, table in tables.items():
            table.round(2).to_csv(directory / name, index=False)
        return [directory / name for name in tables]


def clean(run):
    pass


def fixes_that_jump_back(run):
    rows = run.rng.choice(np.arange(1, len(TIME_S)), 6, replace=False)
    run.fixes[rows] = run.interpolate_ownship(TIME_S[rows] - 120)


def one_outlying_fix(run):
    run.fixes[run.rng.integers(len(TIME_S))] += 2 * KM * run.draw_direction()


def burst_of_outlying_fixes(run):
    start = run.rng.integers(len(TIME_S) - 5)
    run.fixes[start : start + 4] += run.rng.uniform(300, 3000, 4) * run.draw_direction(4)


def frozen_position(run):
    start = run.rng.integers(len(TIME_S) - 8)
    run.fixes[start : start + 6] = run.fixes[start]


def drift_and_reset(run):
    reset = run.rng.integers(20, 70)
    run.fixes[:reset] += 500 * run.draw_direction() * TIME_S[:reset] / TIME_S[reset]


def drift_and_reset_on_one_leg(run):
    drift_and_reset(run)


def jitter_of_30_m(run):
    run.fixes += run.rng.normal(0, 30, (len(TIME_S), 2)) @ [1, 1j]


def dead_reckoned(run):
    run.fixes[:] = run.fixes[0]


def burst_of_outlying_cuts(run):
    start = run.rng.integers(len(TIME_S) - 7)
    run.measurements.loc[start : start + 5, "bearing"] += run.rng.choice([-1, 1]) * run.rng.uniform(10, 40)


def unequal_sensors(run):
    run.measurements = pd.concat(
        [run.simulate_measurements(run.fixes, 0.2), run.simulate_measurements(run.fixes, 3.0, "B")]
    )
    run.options["sensor"] = "*"


def one_of_two_sensors_biased(run):
    other = run.simulate_measurements(run.fixes, sensor="B")
    run.measurements = pd.concat([run.measurements, other.assign(bearing=other.bearing + run.rng.choice([-2, 2]))])
    run.options["sensor"] = "*"


def array_600_m_astern(run):
    run.measurements = run.simulate_measurements(run.interpolate_ownship(TIME_S - 600 / (run.speed_kt * KNOT)))


def array_bent_in_turns(run):
    array_600_m_astern(run)
    relative_deg = run.measurements.bearing - run.compute_heading_deg(600 / (run.speed_kt * KNOT))
    run.measurements = run.measurements.assign(
        bearing=run.compute_heading_deg() + relative_deg, mirror_bearing=run.compute_heading_deg() - relative_deg
    )


def clock_60_s_fast(run):
    run.measurements["time_s"] += 60


def clock_60_s_slow(run):
    run.measurements["time_s"] -= 60


def reciprocal(run):
    run.measurements["bearing"] += 180


def anticlockwise_from_east(run):
    run.measurements["bearing"] = 90 - run.measurements.bearing


def relative(run):
    run.measurements["bearing"] -= run.compute_heading_deg()


def bias_of_15_degrees(run):
    run.measurements["bearing"] += run.rng.choice([-15, 15])


def switch_to_another_contact(run):
    run.measurements.loc[run.rng.integers(45, 80) :, "bearing"] += run.rng.choice([-1, 1]) * run.rng.uniform(5, 30)


def course_for_heading_in_a_current(run):
    through_water = np.exp(1j * run.compute_heading_deg() * DEGREE) - run.draw_direction() / run.speed_kt
    run.measurements["rel_bearing"] = run.measurements.pop("bearing") - np.angle(through_water, deg=True)


CASES = [
    *(
        (fault, {})
        for fault in (clean, fixes_that_jump_back, one_outlying_fix, burst_of_outlying_fixes, frozen_position)
    ),
    *((fault, {}) for fault in (drift_and_reset, drift_and_reset_on_one_leg, jitter_of_30_m, dead_reckoned)),
    *((fault, {}) for fault in (burst_of_outlying_cuts, unequal_sensors, one_of_two_sensors_biased)),
    *(
        (fault, extra_options)
        for fault in (array_600_m_astern, array_bent_in_turns)
        for extra_options in ({}, {"array_offset_m": 600})
    ),
    (clock_60_s_fast, {}),
    (clock_60_s_fast, {"clock_offset_s": -60}),
    *((fault, {}) for fault in (clock_60_s_slow, reciprocal, anticlockwise_from_east, relative)),
    *((fault, {}) for fault in (bias_of_15_degrees, switch_to_another_contact, course_for_heading_in_a_current)),
]


def simulate_faulty_run(fault, seed, index):
    run = SimulatedRun(seed, index, straight=fault is drift_and_reset_on_one_leg)
    fault(run)
    return run


def classify_outcome(run, extra_options, directory):
    """Return the indicators (flagged, no range, covered, not covered), and the interval's width in % of the range."""
    try:
        solution = solve(run.write_files(directory), **run.options, **extra_options)
    except Refusal:
        return 1, 0, 0, 0, np.nan
    if not (solution.fits and solution.observable):
        return not solution.fits, solution.fits, 0, 0, np.nan
    low_m, high_m = solution.range_interval_m
    true_m = abs(np.interp(solution.measurements.time_s[-1], CLOCK_S, run.target - run.own))
    return 0, 0, low_m <= true_m <= high_m, not low_m <= true_m <= high_m, 100 * (high_m - low_m) / solution.range_m


def compute_row(fault, extra_options, seed=SEED, runs=None):
    runs = runs or (CLEAN_RUNS if fault is clean else RUNS)
    with tempfile.TemporaryDirectory() as directory:
        results = np.array(
            [
                classify_outcome(simulate_faulty_run(fault, seed, i), extra_options, Path(directory))
                for i in range(runs)
            ],
            float,
        )
    widths = results[np.isfinite(results[:, 4]), 4]
    options = " ".join(f"`--{name.replace('_', '-')} {value}`" for name, value in extra_options.items())
    name = fault.__name__.replace("_", " ").capitalize()
    return name, options, runs, *(100 * results[:, :4].mean(axis=0)), np.median(widths) if len(widths) else ""


if __name__ == "__main__":
    header = ["Fault", "Option", "Runs", "Flagged %", "No range %", "Right %", "Wrong %", "Median width %"]
    selected_cases = [case for case in CASES if not sys.argv[1:] or case[0].__name__ in sys.argv[1:]]
    print_table(header, [compute_row(*case) for case in selected_cases])
