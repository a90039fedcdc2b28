"""Measure the runner's overhead on a user's estimator: the example particle filter in a plan, against a plain loop."""

import shutil
from pathlib import Path

import numpy as np

import tma
from benchmarks.timing import REPOSITORY, create_workspace, measure_median_seconds, print_table, write_plan
from tma.engine.user_code import load_function

SOURCE = REPOSITORY / "plans" / "examples" / "particle_filter.py"


def compute_row(scenarios: int) -> list[object]:
    """Time a complete apply, including scoring and writing the record. Only the dataset is already cached."""
    example = tma.load_plan(SOURCE.with_name("particle-filter.yaml")).cells[0].settings["estimators"]
    plugin = next(estimator for estimator in example.values() if estimator["kind"] == "python")
    reference, settings = f"{SOURCE.name}:{plugin['function'].rpartition(':')[2]}", plugin["settings"]
    with create_workspace() as root:
        shutil.copy(SOURCE, root)
        plan = write_plan(
            "own",
            dataset={"seed": 9, "ranges": "iter3", "splits": {"validation": scenarios}},
            estimators={"own": {"kind": "python", "function": reference, "settings": settings}},
            evaluations=[{"split": "validation"}],
        )
        tma.pin(plan)
        function = load_function(reference, Path.cwd())
        observations = tma.simulate("iter3", scenarios, seed=9).observations
        single_scenarios = [observations.take(np.array([index])) for index in range(scenarios)]
        baseline, one_core, all_cores = measure_median_seconds(
            lambda: [function(scenario, rng=np.random.default_rng(0), **settings) for scenario in single_scenarios],
            lambda: tma.apply(plan, fresh=True, jobs=1, page=False),
            lambda: tma.apply(plan, fresh=True, page=False),
            rounds=3,
        )
    return [scenarios, baseline, one_core, one_core / baseline, all_cores, all_cores / baseline]


if __name__ == "__main__":
    print_table(
        ["Scenarios", "A bare loop, s", "One core, s", "Ratio", "All cores, s", "Ratio"], map(compute_row, (50, 500))
    )
