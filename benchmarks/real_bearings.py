"""Measure `tma solve` on real bearings with a known truth, with one set of defaults.

TMA_REAL_BEARINGS names the directory of these data, which are not shipped. docs/evaluation/real-bearings.md has their
sources. Name sets on the command line to measure only those.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.path import Path as Polygon

import tma
from benchmarks.solver import compute_interval_score
from benchmarks.timing import print_table

DIRECTORY = Path(os.environ.get("TMA_REAL_BEARINGS", "real-bearings"))
ROBOT_CASE_S, MIN_ROBOT_BEARINGS = 120, 40


def get_true_positions_m(solution):
    truth, measurements = solution.recording.truth, solution.measurements
    return np.interp(solution.track.time_s, measurements.time_s, (truth.y_m + 1j * truth.x_m)[measurements.row])


def score_solution(solution):
    """Return the final and the median position errors, `fits`, what holds the truth, and the width and the score."""
    if isinstance(solution, tma.Refusal) or not solution.observable:
        return [np.inf, np.inf, getattr(solution, "fits", False), *[np.nan] * 5]
    true_m, plane = get_true_positions_m(solution), solution.recording.plane
    errors_m, point = (
        np.abs(solution.track.y_m + 1j * solution.track.x_m - true_m),
        (true_m[-1:].imag, true_m[-1:].real),
    )
    low, high = 100 * np.log(np.divide(solution.range_interval_m, solution.truth.range_m))
    left_deg, right_deg = solution.bearing_interval_deg
    return [
        *(errors_m[-1], np.median(np.nan_to_num(errors_m, nan=np.inf)), solution.fits, low <= 0 <= high),
        right_deg == 360 or (solution.truth.bearing_deg - left_deg) % 360 <= (right_deg - left_deg) % 360,
        Polygon(solution.position.region.boundary).contains_point(
            np.ravel(plane.unproject(*point)[:2] if plane else point)
        ),
        *(high - low, compute_interval_score(low, high)),
    ]


def summarise_solutions(data, method, solutions):
    table = np.array(list(map(score_solution, solutions)), float)
    answered = table[np.isfinite(table[:, 0])]
    row = [data, method, len(table), len(answered), int(table[:, 2].sum())]
    if not len(answered):
        return [*row, *[""] * 7]
    covered_counts = answered[:, 3:6].sum(axis=0).astype(int)
    return [
        *row,
        *np.median(answered[:, :2], axis=0),
        *covered_counts,
        np.median(answered[:, 6]),
        answered[:, 7].mean(),
    ]


def solve_table(table, **options):
    with tempfile.TemporaryDirectory() as directory:
        table.to_csv(path := Path(directory) / "case.csv", index=False)
        return tma.solve(path, **options | ({"sensor": "*"} if "sensor" in table else {}))


def solve_with_other_contacts_calibration(path, **options):
    """Solve each label with a calibration from all the other labels."""
    table = pd.read_csv(path)
    with tempfile.TemporaryDirectory() as directory:
        others, calibration = Path(directory) / "others.csv", Path(directory) / "calibration.yaml"
        for label, rows in table.groupby("label"):
            table[table.label != label].to_csv(others, index=False)
            tma.calibrate(others, output=calibration)
            yield solve_table(rows, calibration=calibration, **options)


def solve_collars():
    path = DIRECTORY / "collars.csv"
    yield "Collars", "`--stationary`", tma.solve_each_label(path, stationary=True, jobs=1).values()
    yield "Collars", "and calibrated", solve_with_other_contacts_calibration(path, stationary=True)
    for kind in ("lenth", "huber", "andrews"):
        yield "Collars", f"`{kind}`", tma.solve_each_label(path, estimator=kind, jobs=1).values()


def solve_lenth():
    yield "Lenth's example", "`--stationary`", [tma.solve(DIRECTORY / "lenth.csv", stationary=True)]
    for kind in ("lenth", "huber", "andrews"):
        yield "Lenth's example", f"`{kind}`", [tma.solve(DIRECTORY / "lenth.csv", estimator=kind)]


def solve_sonobuoys():
    path = DIRECTORY / "sonobuoys.csv"
    yield "Sonobuoys", "default", tma.solve_each_label(path, jobs=1).values()
    yield "Sonobuoys", "calibrated", solve_with_other_contacts_calibration(path)
    yield "Sonobuoys", "`andrews`", tma.solve_each_label(path, estimator="andrews", jobs=1).values()


def solve_drone():
    yield "Drone", "bearings alone", [tma.solve(DIRECTORY / "drone.csv", sensor="*", ignore="elevation")]
    yield "Drone", "with elevations", [tma.solve(DIRECTORY / "drone.csv", sensor="*")]


def solve_bluetooth():
    paths = sorted(DIRECTORY.glob("bluetooth/*.csv"))
    yield "Bluetooth", "default", [tma.solve(path, sensor="*", ignore="elevation") for path in paths]


def solve_robots():
    table = pd.read_csv(DIRECTORY / "robots.csv")
    cases = [
        rows for _, rows in table.groupby(["label", table.time_s // ROBOT_CASE_S]) if len(rows) >= MIN_ROBOT_BEARINGS
    ]
    yield "Robots", "several observers", [solve_table(rows) for rows in cases if rows.sensor.nunique() > 1]
    observers = [rows for case in cases for _, rows in case.groupby("sensor") if len(rows) >= MIN_ROBOT_BEARINGS]
    yield "Robots", "one observer", list(map(solve_table, observers))


def solve_ferry():
    solutions = []
    for path in sorted(DIRECTORY.glob("ferry/scenario*.csv")):
        files = [path, path.with_name(path.name.replace("scenario", "truth"))]
        ends_s = pd.read_csv(files[1]).groupby("label").time_s.max()
        solutions += [tma.solve(files, sensor="*", label=label, end=end_s - 0.5) for label, end_s in ends_s.items()]
    yield "Ferry", "default", solutions


SETS = {
    function.__name__.removeprefix("solve_"): function
    for function in (
        solve_collars,
        solve_lenth,
        solve_sonobuoys,
        solve_drone,
        solve_bluetooth,
        solve_robots,
        solve_ferry,
    )
}

if __name__ == "__main__":
    header = ["Data", "Method", "Cases", "Answered", "Fit", "Final error, m", "Along the track, m"]
    print_table(
        [*header, "Range covered", "Bearing covered", "Region covered", "Median width %", "Interval score"],
        [summarise_solutions(*row) for name in sys.argv[1:] or SETS for row in SETS[name]()],
    )
