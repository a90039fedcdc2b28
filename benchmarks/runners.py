"""Time a no-op apply, against DVC and Snakemake on a pipeline with the same stages and edges."""

from functools import partial
from pathlib import Path

import yaml

import tma
from benchmarks.timing import (
    PEERS,
    build_tma_command,
    create_workspace,
    measure_median_seconds,
    print_table,
    run_command,
    write_filters_plan,
)

dvc = partial(run_command, PEERS / "dvc", DVC_NO_ANALYTICS="1")


def write_peer_pipelines(plan: tma.Plan) -> None:
    """Write the DVC and Snakemake pipelines. Each stage outputs one line, so they have less to check than tma has."""
    needs = {name.replace("/", "_"): stage.dependencies for name, stage in plan.graph.items()}
    files = {name: [f"{need.replace('/', '_')}.out" for need in needs[name]] for name in needs}
    stages = {
        name: {"cmd": f"echo {name} > {name}.out", "deps": files[name], "outs": [f"{name}.out"]} for name in files
    }
    Path("dvc/dvc.yaml").write_text(yaml.safe_dump({"stages": stages}))
    rules = [f"rule all:\n    input: {[f'{name}.out' for name in stages]}"]
    rules += [
        f"rule {name}:\n    input: {stage['deps']}\n    output: {stage['outs']}\n    shell: {stage['cmd']!r}"
        for name, stage in stages.items()
    ]
    Path("snakemake/Snakefile").write_text("\n".join(rules) + "\n")


def compute_row(stages: int) -> list[object]:
    with create_workspace():
        tma.pin(path := write_filters_plan("idle", stages, 1000))
        for directory in ("dvc", "snakemake"):
            Path(directory).mkdir()
        write_peer_pipelines(plan := tma.load_plan(path))
        dvc("--cd", "dvc", "init", "--no-scm")
        dvc("--cd", "dvc", "config", "core.check_update", "false")
        cli_seconds, api_seconds, *peer_seconds = measure_median_seconds(  # The warm-up round executes the stages.
            lambda: run_command(*build_tma_command("apply", path)),
            lambda: tma.apply(path),
            lambda: dvc("--cd", "dvc", "repro"),
            lambda: run_command(PEERS / "snakemake", "--cores", "all", "-s", "snakemake/Snakefile", "-d", "snakemake"),
        )
    return [
        len(plan.graph),
        cli_seconds,
        api_seconds,
        *(cell for seconds in peer_seconds for cell in (seconds, seconds / cli_seconds)),
    ]


if __name__ == "__main__":
    header = ["Stages", "`tma apply`, s", "`tma.apply`, s", "`dvc repro`, s", "Ratio", "`snakemake`, s", "Ratio"]
    print_table(header, map(compute_row, (10, 100)))
