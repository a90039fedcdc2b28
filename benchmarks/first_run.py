"""Time a new user's first commands with an empty kernel cache and then a full one, against the latest release."""

import statistics
from collections.abc import Iterator
from pathlib import Path

from benchmarks.release import RELEASE, prepare_versions
from benchmarks.timing import REPOSITORY, build_tma_command, create_workspace, measure_seconds, print_table, run_command

ROUNDS, LATER_RUNS = 3, 3
WORKLOADS = {
    "`tma solve` on the example": [("solve", REPOSITORY / "examples/turning-target.rep")],
    "`tma init`, and `tma apply` of its plan": [("init", "study"), ("apply", "study/plans/starter.yaml")],
}


def measure_commands(version: Path, commands: list[tuple[object, ...]], cache: Path) -> float:
    variables = {"PYTHONPATH": str(version), "XDG_CACHE_HOME": str(cache)}
    with create_workspace():
        return measure_seconds(
            lambda: [run_command(*build_tma_command(*arguments), **variables) for arguments in commands]
        )


def iter_rows(name: str, versions: tuple[Path, Path]) -> Iterator[list[object]]:
    first_runs, later_runs = [], []
    for _ in range(ROUNDS):
        with create_workspace() as caches:
            for runs in first_runs, *[later_runs] * LATER_RUNS:
                runs.append([measure_commands(version, WORKLOADS[name], caches / version.name) for version in versions])
    for label, runs in ("first run", first_runs), ("once compiled", later_runs):
        current_s, release_s = map(statistics.median, zip(*runs, strict=True))
        yield [f"{name}, {label}", current_s, release_s, current_s / release_s]


if __name__ == "__main__":
    with prepare_versions() as versions:
        rows = [row for name in WORKLOADS for row in iter_rows(name, versions)]
        print_table(["Command", "Now, s", f"In {RELEASE}, s", "Ratio"], rows)
