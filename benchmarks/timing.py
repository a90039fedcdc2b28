"""Timing, subprocess and workspace helpers for the benchmarks."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

import yaml

from docs.marked import format_markdown_table

REPOSITORY = Path(__file__).parents[1]
PEERS = REPOSITORY / ".venv" / "peers" / "bin"


def measure_seconds(function: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def measure_median_seconds(*functions: Callable[[], object], rounds: int = 5) -> list[float]:
    """Return each function's median time after one warm-up. Calls are interleaved, so noise affects all alike."""
    _, *timings = [list(map(measure_seconds, functions)) for _ in range(rounds + 1)]
    return [statistics.median(seconds) for seconds in zip(*timings, strict=True)]


def run_command(*command: object, **variables: str) -> str:
    process = subprocess.run(list(map(str, command)), env=os.environ | variables, capture_output=True, text=True)
    if process.returncode:
        raise SystemExit(f"{command} failed:\n{process.stdout}{process.stderr}")
    return process.stdout


def build_tma_command(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "tma", *map(str, arguments)]


@contextmanager
def create_workspace() -> Iterator[Path]:
    """Create an empty temporary workspace, and make it the working directory."""
    with tempfile.TemporaryDirectory(prefix="tma-bench-") as directory, chdir(directory):
        Path("registry").mkdir()
        yield Path(directory)


def write_plan(id_: str, **settings: object) -> Path:
    path = Path(f"{id_}.yaml")
    path.write_text(yaml.safe_dump({"schema_version": 1, "id": id_, **settings}, sort_keys=False))
    return path


def write_filters_plan(id_: str, stages: int, scenarios: int) -> Path:
    """Write a plan of `stages` stages: the dataset, G0, the bound, a gate, and a run and a scoring stage per EKF."""
    ekf = {"kind": "ekf", "noise_inflation": 8}  # Without it, runs diverge, and the gate's verdict is exit status 3.
    filters = {f"ekf{k}": ekf | {"acceleration_mps2": 0.5 / (1 + k)} for k in range(stages // 2 - 2)}
    gate = {"gate": "better", "roles": {"candidate": "ekf2", "reference": "ekf0"}, "measures": ["course_deg"]}
    return write_plan(
        id_,
        dataset={"seed": 9, "ranges": "iter3", "splits": {"validation": scenarios}},
        estimators=filters,
        evaluations=[{"split": "validation"}, {"split": "validation", **gate}],
    )


def print_table(header: list[str], rows: Iterable[Iterable[object]]) -> None:
    print(format_markdown_table(header, rows), end="")
