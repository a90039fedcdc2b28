"""The commands that compare, report and preview, and those that initialise a workspace and its data."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import tma
from tma.cli.output import AsJson, Jobs, print_files, print_json, print_table
from tma.cli.plans import PlanFile
from tma.cli.records import Experiment
from tma.errors import format_path


def compare(
    a: Experiment,
    b: Annotated[Path | None, typer.Argument(help="Another record. With --cells, by default the same one.")] = None,
    cells: Annotated[
        tuple[str, str] | None,
        typer.Option(metavar="A B", help="Compare two cells of a sweep, such as units=8 units=16."),
    ] = None,
    run_code: Annotated[
        bool, typer.Option("--run-code", help="Run the records' code even if it is not this workspace's own.")
    ] = False,
    jobs: Jobs = None,
    as_json: AsJson = False,
) -> None:
    """Show the settings that differ and, where the scenarios are the same, paired ratios of the errors."""
    from tma.cli.progress import show_progress
    from tma.report.summary import build_comparison_tables

    with show_progress() as listener:
        settings, ratios, notes = tma.compare(a, b, cells=cells, run_code=run_code, jobs=jobs, listener=listener)
    if as_json:
        print_json({"settings": {path: {"a": x, "b": y} for path, x, y in settings}, "ratios": ratios, "notes": notes})
        return
    for table in build_comparison_tables(settings, ratios):
        print_table(*table)
    print("".join(f"{note}\n" for note in notes), end="")


def report(
    experiment: Experiment,
    format_: Annotated[
        Literal["html", "markdown", "latex", "pdf"],
        typer.Option("--format", help="The page, the tables, or a directory of figures."),
    ] = "html",
    output: Annotated[
        Path | None, typer.Option(help="By default, the record for the page, and otherwise the current directory.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write a record's report, and print where it is."""
    print_files(tma.write_report(experiment, format_, output), as_json)


def preview(
    plan: PlanFile,
    output: Annotated[Path | None, typer.Option(help="A PNG, PDF or SVG file. By default <id>-preview.png.")] = None,
    as_json: AsJson = False,
) -> None:
    """Plot a few of a plan's scenarios."""
    from tma.cli.progress import LineProgressListener

    print_files([tma.preview(plan, output, listener=LineProgressListener())], as_json)


def init(folder: Annotated[Path, typer.Argument(help="The workspace's directory.")], as_json: AsJson = False) -> None:
    """Make a workspace with a registry and a starter plan."""
    plan = format_path(tma.init(folder))
    if as_json:
        print_json({"plan": plan})
    else:
        print(f"Made a workspace. Now run: tma apply {plan}")


def copy(
    plan: Annotated[str | None, typer.Argument(help="Such as examples/kalman-net.yaml. Without it, list them.")] = None,
    as_json: AsJson = False,
) -> None:
    """Copy a shipped plan and its code into the workspace's plans/, and print the files."""
    from tma.plan.extends import list_shipped_plans

    print_files(tma.copy_plan(plan) if plan else list(map(Path, list_shipped_plans())), as_json)


def prepare(problem: Annotated[str, typer.Argument(help="The problem: ships.")], as_json: AsJson = False) -> None:
    """Write a shipped problem's data into the workspace, and print where it is."""
    print_files([tma.prepare(problem)], as_json)
