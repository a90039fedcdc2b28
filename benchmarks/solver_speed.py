"""Compare the default solver's time and accuracy on validation ships with the latest release's.

Run `tma prepare ships` first. Each version runs in its own process, and the two take turns on each scenario.
"""

import numpy as np

from benchmarks.release import RELEASE, prepare_versions, start_worker
from benchmarks.timing import print_table

SCENARIO_COUNT = 100
# The worker uses only the documented API. It prints the CPU time, and the median errors of the later rows.
WORKER = f"""
import sys, time, numpy as np, tma
scenarios = tma.simulate("ships", {SCENARIO_COUNT}, seed=4711)
for line in sys.stdin:
    kind, index = line.split()
    scenario = scenarios.take(np.array([int(index)]))
    observations, truth = scenario.observations, scenario.truth
    start_time = time.process_time()
    estimates = tma.estimate(observations, kind)
    seconds, rows = time.process_time() - start_time, slice(-len(estimates.range_m) // 2, None)
    range_m = np.hypot(truth.x_m - observations.own_x_m, truth.y_m - observations.own_y_m)[rows]
    velocity_mps = np.hypot(estimates.vx_mps[rows] - truth.vx_mps[rows], estimates.vy_mps[rows] - truth.vy_mps[rows])
    print(seconds, np.median(np.abs(estimates.range_m[rows] / range_m - 1)), np.median(velocity_mps), flush=True)
"""


def run_scenario(worker, kind: str, index: int) -> list[float]:
    print(kind, index, file=worker.stdin, flush=True)
    return list(map(float, worker.stdout.readline().split()))


def format_error_ratio(current: np.ndarray, release: np.ndarray) -> str:
    """Return the geometric mean of the paired ratios, with its 95% interval."""
    log_ratios = np.log(current / release)
    half_width = 1.96 * log_ratios.std(ddof=1) / np.sqrt(len(log_ratios))
    return "{:.2f} ({:.2f} to {:.2f})".format(*np.exp(log_ratios.mean() + half_width * np.array([0, -1, 1])))


def compute_row(workers: list, kind: str) -> list[object]:
    indices = [0, *range(SCENARIO_COUNT)]  # The first run loads the kernels.
    results = np.array([[run_scenario(worker, kind, index) for worker in workers] for index in indices])[1:]
    seconds, range_errors, velocity_errors = results.T
    current_ms, release_ms = 1e3 * seconds.mean(axis=1)
    accuracy = format_error_ratio(*range_errors), format_error_ratio(*velocity_errors)
    return [f"`{kind}`", current_ms, release_ms, current_ms / release_ms, *accuracy]


if __name__ == "__main__":
    with (
        prepare_versions() as (current, release),
        start_worker(current, WORKER) as first,
        start_worker(release, WORKER) as second,
    ):
        header = ["Estimator", "Now, ms", f"In {RELEASE}, ms", "Ratio", "Range error ratio", "Velocity error ratio"]
        print_table(header, [compute_row([first, second], kind) for kind in ("reconstruction", "adaptive")])
