"""Time each plan in plans/literature on one core."""

import shutil
from collections.abc import Iterator

from benchmarks.timing import REPOSITORY, build_tma_command, create_workspace, measure_seconds, print_table, run_command


def measure_plans() -> Iterator[list[object]]:
    """Time each plan from an empty store, after a smoke run that compiles its kernels."""
    for plan in sorted((REPOSITORY / "plans" / "literature").glob("*.yaml")):
        with create_workspace():
            shutil.copytree(plan.parent, "plans")
            run_command(*build_tma_command("apply", f"plans/{plan.name}", "--smoke"))
            command = build_tma_command("apply", f"plans/{plan.name}", "--jobs", 1)
            yield [f"`{plan.stem}`", measure_seconds(lambda: run_command(*command))]  # noqa: B023


if __name__ == "__main__":
    print_table(["Plan", "Seconds on one core"], measure_plans())
