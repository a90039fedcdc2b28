"""Measure the accuracy and calibration of `tma solve`, with no options, on plans/best/default-solver.yaml's problems.

The solver estimates σ. Run `tma prepare ships` first. If TMA_SAMPLE_RECORDINGS is set, the robots' landmarks are added.
"""

import os
from contextlib import chdir
from pathlib import Path

import numpy as np
import yaml

import tma
from benchmarks.timing import REPOSITORY, print_table
from tma.units import KNOT

PLAN, SEED = REPOSITORY / "plans/best/default-solver.yaml", 7104
SIZES = {"ships": 256, "phase4": 150, "early-turn": 80, "close-pass": 80}
TURN_TOLERANCE_S = 90
COVERAGE_HEADER = ["Range covered %", "Course covered %", "Speed covered %"]


def compute_interval_score(low, high):
    """Score a 90% interval for a true value of 0: its width, plus 20 times its distance from 0.

    See Gneiting and Raftery, 2007.
    """
    return high - low + 20 * max(low, -high, 0)


def score_solution(solution, time_s):
    """Return the errors at `time_s`, whether each interval covers, and the log-range interval's width and score."""
    track, measurements = solution.track, solution.measurements
    row, index = np.searchsorted(track.time_s, time_s), np.searchsorted(measurements.time_s, time_s)
    if np.isnan(track.range_m[row]):
        return [np.inf] * 3 + [np.nan] * 5
    x_m, y_m, vx_mps, vy_mps = (column[measurements.row[index]] for column in solution.recording.truth)
    range_m = np.hypot(x_m - measurements.own_x_m[index], y_m - measurements.own_y_m[index])
    speed_kt = np.hypot(vx_mps, vy_mps) / KNOT
    course_deg, (left_deg, right_deg) = np.degrees(np.arctan2(vx_mps, vy_mps)), track.course_interval_deg[row]
    low, high = 100 * np.log(track.range_interval_m[row] / range_m)
    return [
        100 * abs(track.range_m[row] / range_m - 1),
        abs((track.course_deg[row] - course_deg + 180) % 360 - 180),
        abs(track.speed_kt[row] - speed_kt),
        low <= 0 <= high,
        right_deg == 360 or (course_deg - left_deg) % 360 <= (right_deg - left_deg) % 360,
        track.speed_interval_kt[row, 0] <= speed_kt <= track.speed_interval_kt[row, 1],
        high - low,
        compute_interval_score(low, high),
    ]


def summarise_results(problem, rows, results, solutions, has_motion=True):
    """Return a table row. A run with no range has an infinite error, and is excluded from coverage, width and score."""
    table = np.array(results, float)
    answered = table[np.isfinite(table[:, 0])]
    errors, coverages = np.median(table[:, :3], axis=0), 100 * answered[:, 3:6].mean(axis=0)
    column_count = 3 if has_motion else 1
    padding = [""] * (3 - column_count)
    return (
        *(problem, rows, len(solutions)),
        *(*errors[:column_count], *padding),
        100 * np.mean(table[:, 0] > 50),
        100 * (1 - len(answered) / len(table)),
        100 * np.mean([not solution.fits for solution in solutions]),
        *(*(f"{coverage:.0f}" for coverage in coverages[:column_count]), *padding),
        *(np.median(answered[:, 6]), answered[:, 7].mean()),
    )


def solve_scenario(scenarios, index):
    observations, truth = scenarios.take(np.array([index]))
    return tma.solve(
        tma.Recording(
            observations.time_s,
            observations.own_x_m,
            observations.own_y_m,
            np.degrees(observations.bearing_rad),
            truth=truth,
        )
    )


def summarise_turn_detection(solutions):
    """Report the detection rate of turns, and the number of false legs: those that start near no true manoeuvre."""
    detected, false_count = [], 0
    for solution in solutions:
        time_s, truth = solution.recording.time_s, solution.recording.truth
        velocity = truth.vy_mps + 1j * truth.vx_mps
        start_rows, end_rows = (
            np.flatnonzero(np.diff(abs(np.diff(velocity)) > 1e-6, prepend=0, append=0)).reshape(-1, 2).T
        )
        starts_s = np.array([leg.start_s for leg in solution.legs[1:]])
        near = abs(starts_s[:, None] - (time_s[start_rows] + time_s[end_rows]) / 2) <= TURN_TOLERANCE_S
        detected += near.any(axis=0)[abs(np.angle(velocity[end_rows] / velocity[start_rows])) > 0.1].tolist()
        false_count += np.sum(~near.any(axis=1))
    return (
        f"On `phase4`, {np.mean(detected):.0%} of the {len(detected)} turns start a leg within {TURN_TOLERANCE_S} s, "
        f"and there are {false_count / len(solutions):.2f} false legs a run."
    )


def benchmark_problem(problem, notes):
    ranges = yaml.safe_load(PLAN.read_text())["dataset"]["splits"][problem]["ranges"]
    with chdir(PLAN.parent):
        scenarios = tma.simulate(ranges, SIZES[problem], seed=SEED, split="test")
    solutions = [solve_scenario(scenarios, index) for index in range(SIZES[problem])]
    last = [score_solution(solution, solution.track.time_s[-1]) for solution in solutions]
    yield summarise_results(problem, "last", last, solutions)
    if problem == "ships":
        uninformative = 1 - np.mean(np.array(last)[:, 6] <= 100 * np.log(5))
        notes.append(
            f"On `ships`, {uninformative:.1%} of the runs have no range or an interval that spans over a factor of 5."
        )
        yield summarise_results(
            problem, "minute 20", [score_solution(solution, 1200) for solution in solutions], solutions
        )
    if problem == "phase4":
        observations = scenarios.observations
        times_s = observations.time_s[observations.starts[:-1] + observations.zig_index, None] + [300, 600, 900, 1200]
        pairs = ((solution, at_s) for solution, row in zip(solutions, times_s, strict=True) for at_s in row)
        results = [score_solution(solution, at_s) for solution, at_s in pairs if at_s <= solution.track.time_s[-1]]
        yield summarise_results(problem, "`tracking`", results, solutions)
        notes.append(summarise_turn_detection(solutions))


def benchmark_landmarks(directory):
    files = sorted(directory.glob("robots/*.csv"))
    solutions = [
        solution for file in files for solution in tma.solve_each_label(file, label="landmark*", jobs=1).values()
    ]
    results = [score_solution(solution, solution.track.time_s[-1]) for solution in solutions]
    yield summarise_results("robots' landmarks", "last", results, solutions, has_motion=False)


if __name__ == "__main__":
    notes = []
    rows = [row for problem in SIZES for row in benchmark_problem(problem, notes)]
    if samples := os.environ.get("TMA_SAMPLE_RECORDINGS"):
        rows += benchmark_landmarks(Path(samples))
    header = ["Problem", "Rows", "Runs", "Range error %", "Course error °", "Speed error kt"]
    header += ["Gross %", "No range %", "No fit %", *COVERAGE_HEADER, "Median width %", "Interval score"]
    print_table(header, rows)
    print("", *notes, sep="\n")
