"""Compare this checkout's kernel times with the latest release's: `python -m benchmarks.against [KIND...]`.

Each version runs in its own process, and their jobs are interleaved. The result is the minimum CPU time over `ROUNDS`.
"""

import json
import subprocess
import sys

from benchmarks.release import RELEASE, prepare_versions, start_worker
from benchmarks.timing import print_table
from tests.helpers.sensor_problems import WITH_BUOY, WITH_FREQUENCY

ROUNDS = 15
# The worker uses only the documented API, so it runs on any release. Each job is small enough for one core.
WORKER = """
import json, sys, time, tma
for line in sys.stdin:
    kind, ranges, count, settings = json.loads(line)
    start_time = time.process_time()
    observations = tma.simulate(ranges, count, seed=9).observations
    if kind != "simulate":
        start_time = time.process_time()
        tma.estimate(observations, kind, **settings)
    print(time.process_time() - start_time, flush=True)
"""
# The default tuning of `ekf` differs between the versions, and so would its number of restarts.
SETTINGS = {"ekf": {"acceleration_mps2": 0.03, "noise_inflation": 8}}
PROBLEMS = {"a buoy": WITH_BUOY, "frequency": WITH_FREQUENCY}
JOBS = [
    ("least_squares", "iter3", 20),
    ("least_squares", "iter3", 300),
    *((kind, "phase4", count) for kind in ("ekf", "imm") for count in (20, 300)),
    *((kind, problem, 200) for kind in ("least_squares", "ekf", "imm") for problem in PROBLEMS),
    *((kind, "leong-1", 2000) for kind in ("ukf", "log_polar_ekf", "shifted_rayleigh")),
    ("range_parameterised", "phase4", 30),
    ("particle", "leong-1", 20),
    ("pseudolinear", "iter3", 300),
    ("instrumental", "iter3", 100),
    ("posterior", "iter2", 50),
    ("multi_hypothesis", "phase4", 30),
    ("simulate", "iter3", 5000),
    ("simulate", "frequency", 2000),
]


def measure_job_seconds(worker: subprocess.Popen, kind: str, problem: str, count: int) -> float:
    job = [kind, PROBLEMS.get(problem, problem), count, SETTINGS.get(kind, {})]
    print(json.dumps(job), file=worker.stdin, flush=True)
    return float(worker.stdout.readline())


def compute_row(workers: list[subprocess.Popen], kind: str, problem: str, count: int) -> list[object]:
    rounds = [[measure_job_seconds(worker, kind, problem, count) for worker in workers] for _ in range(ROUNDS)]
    current_s, release_s = map(min, zip(*rounds, strict=True))
    label = f"with {problem}" if problem in PROBLEMS else f"of `{problem}`"
    return [f"`{kind}`, {count:,} {label}", 1e3 * current_s, 1e3 * release_s, current_s / release_s]


if __name__ == "__main__":
    with (
        prepare_versions() as (current, release),
        start_worker(current, WORKER) as first,
        start_worker(release, WORKER) as second,
    ):
        jobs = [job for job in JOBS if job[0] in sys.argv[1:] or not sys.argv[1:]]
        print_table(
            ["Work", "Now, ms", f"In {RELEASE}, ms", "Ratio"], [compute_row([first, second], *job) for job in jobs]
        )
