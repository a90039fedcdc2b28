"""Measure what a user's vectorised measure adds to scoring one estimator on 100,000 scenarios."""

import os
import shutil
import statistics
from itertools import count

import tma
from benchmarks.timing import REPOSITORY, create_workspace, print_table, write_plan

SOURCE = REPOSITORY / "plans" / "examples" / "kalman_net.py"
MEASURES = {"cross_range_m": {"function": f"{SOURCE.name}:measure_cross_range", "statistic": "rms"}}
SCENARIO_COUNT, ROUND_COUNT = 100_000, 3


def compute_row(ranges: str) -> list[object]:
    """The data and the estimates are cached. A new limit for gross errors makes each round score them again."""
    limits_pct = count(50)

    def measure_cpu_seconds(scoring: dict) -> float:
        settings = {"extends": "base.yaml", "scoring": scoring | {"gross_above_pct": next(limits_pct)}}
        plan, start_s = tma.load_plan(write_plan("scored", **settings)), sum(os.times()[:4])
        tma.apply(plan, only="ekf", jobs=1)
        return sum(os.times()[:4]) - start_s

    with create_workspace() as root:
        shutil.copy(SOURCE, root)
        dataset = {"seed": 9, "ranges": ranges, "splits": {"validation": SCENARIO_COUNT}}
        estimators, evaluations = {"ekf": {"kind": "ekf"}}, [{"split": "validation"}]
        tma.pin(base := write_plan("base", dataset=dataset, estimators=estimators, evaluations=evaluations), jobs=1)
        tma.apply(base, only="ekf", jobs=1)
        rounds = [list(map(measure_cpu_seconds, ({}, {"measures": MEASURES}))) for _ in range(ROUND_COUNT)]
    without, with_measure = map(statistics.median, zip(*rounds, strict=True))
    return [f"`{ranges}`", without, with_measure, with_measure / without]


if __name__ == "__main__":
    print_table(["Problem", "CPU s", "With a measure", "Ratio"], map(compute_row, ("iter3", "leong-2-random")))
