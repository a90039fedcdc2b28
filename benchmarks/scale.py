"""Time and private memory as a plan grows tenfold. The largest run needs 20 GB of disk."""

import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.timing import build_tma_command, create_workspace, print_table, write_plan


def measure_private_bytes(process: psutil.Process) -> int:
    """Return the private memory of `process` and its children. Mapped files are excluded: the OS can evict them."""
    total = 0
    with suppress(psutil.NoSuchProcess):
        for member in (process, *process.children(recursive=True)):
            memory = member.memory_info()
            total += memory.rss - memory.shared
    return total


def pin_and_apply(plan: Path) -> list[float]:
    """Return the elapsed seconds and the peak private memory in MB."""
    start_time, peak = time.perf_counter(), 0
    for command in ("pin", "apply"):
        process = psutil.Popen(build_tma_command(command, plan), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        while process.poll() is None:
            peak = max(peak, measure_private_bytes(process))
            time.sleep(0.05)
        if process.returncode:
            raise SystemExit(f"tma {command} failed on {plan.read_text()}")
    return [time.perf_counter() - start_time, peak / 1e6]


def benchmark_scoring(scenarios: int) -> list[object]:
    gate = {"gate": "better", "roles": {"candidate": "classical", "reference": "naive"}}
    with create_workspace():
        plan = write_plan(
            "scoring",
            dataset={"seed": 9, "ranges": "iter3", "splits": {"train": 10_000, "validation": scenarios}},
            estimators={"naive": {"kind": "naive"}, "classical": {"kind": "least_squares"}},
            evaluations=[{"split": "validation", **gate}],
        )
        return ["Generate, run `naive` and `least_squares`, score and gate", f"{scenarios:,}", *pin_and_apply(plan)]


def benchmark_training(scenarios: int) -> list[object]:
    with create_workspace():
        plan = write_plan(
            "training",
            dataset={"seed": 9, "ranges": "iter2", "splits": {"train": scenarios, "validation": 1000}},
            models={"lstm": {"length_bucketing": True, "budget": {"max_steps": 150}}},
        )
        return ["Generate, and train the `iter2/a` LSTM for 150 steps", f"{scenarios:,}", *pin_and_apply(plan)]


if __name__ == "__main__":
    benchmark_scoring(1000)  # Compiles the kernels.
    rows = [*map(benchmark_scoring, (100_000, 1_000_000)), *map(benchmark_training, (80_000, 800_000))]
    print_table(["Work", "Scenarios", "Seconds", "Private memory, MB"], rows)
