"""Run the benchmarks, print their tables, and with --publish write them into docs/evaluation."""

import os
import subprocess
import sys
from typing import Annotated

import typer

import tma
from docs.marked import find_table, publish_table
from tma.engine.environment import count_usable_cores, get_cpu_model
from tma.engine.worker_pool import build_worker_environment

CLUTTER = ("clutter_scaling", "clutter_false", "clutter_peer", "clutter_robots", "clutter_ferry")
# These run on one thread, like a plan's workers.
ONE_THREAD = ("kernels", "against", "stepping", "baselines", "steps", "coverage", "solver", "faults", "ship_network")
ONE_THREAD += ("solver_speed", "sensor_faults", "real_bearings", *CLUTTER)
ALL_CORES = ("first_run", "quickstart", "epoch", "scale", "runners", "plugin", "measures", "commands", "literature")
ALL_CORES += ("report",)


def build_command(name: str) -> list[str]:
    """Return the command that prints the table `name`. `clutter_X` is the table `X` of `benchmarks.clutter`."""
    module, *arguments = name.split("_") if name in CLUTTER else [name]
    return [sys.executable, "-m", f"benchmarks.{module}", *arguments]


def main(
    names: Annotated[list[str] | None, typer.Argument(help=", ".join(ONE_THREAD + ALL_CORES))] = None,
    should_publish: Annotated[bool, typer.Option("--publish")] = False,
) -> None:
    names = names or [*ONE_THREAD, *ALL_CORES]
    for name in names if should_publish else ():
        try:
            find_table(name)
        except LookupError as error:
            raise typer.BadParameter(str(error)) from error
    machine = f"{get_cpu_model()}, {count_usable_cores()} cores"
    print(machine, flush=True)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # The peer libraries have cached bytecode, so tma needs it too.
    for name in names:
        environment = (build_worker_environment(1) if name in ONE_THREAD else os.environ) | {
            "TF_CPP_MIN_LOG_LEVEL": "3"
        }
        command = build_command(name)
        table = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout
        print(f"\n{name}\n{table}", flush=True)
        if should_publish:
            publish_table(name, f"{table.strip()}\n\n*tma {tma.__version__} on {machine}.*")


if __name__ == "__main__":
    typer.run(main)
