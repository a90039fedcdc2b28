"""The commands that take a plan."""

import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Final

import typer

import tma
from tma.cli.output import (
    EXIT_GATE_NOT_PASSED,
    EXIT_OK,
    EXIT_REFUSED,
    EXIT_STOPPED,
    AsJson,
    Jobs,
    print_json,
    print_table,
    reject_nan,
    serialise_diagnostic,
)
from tma.errors import format_path

if TYPE_CHECKING:
    from tma.api.execution import Result

PlanFile = Annotated[Path, typer.Argument(metavar="PLAN", help="The plan's YAML file.")]
Fresh = Annotated[bool, typer.Option("--fresh", help="Train, and run your own code, even if the result is stored.")]
TimeLimit = Annotated[
    float | None,
    typer.Option(
        min=0, callback=reject_nan, metavar="SECONDS", help="Stop at a checkpoint after this long, and exit with 4."
    ),
]


def validate(
    paths: Annotated[list[Path], typer.Argument(help="Plans, or directories of them.")], as_json: AsJson = False
) -> None:
    """Check plans, and list all of their problems."""
    diagnostics_by_file = tma.validate(*paths)
    diagnostics = list(
        dict.fromkeys(diagnostic for diagnostics in diagnostics_by_file.values() for diagnostic in diagnostics)
    )
    if as_json:
        plans = {format_path(file): not diagnostics for file, diagnostics in diagnostics_by_file.items()}
        print_json({"valid": not diagnostics, "plans": plans, "problems": list(map(serialise_diagnostic, diagnostics))})
    else:
        print(
            "".join(
                f"{format_path(file)}: ok\n" for file, diagnostics in diagnostics_by_file.items() if not diagnostics
            ),
            end="",
            flush=True,
        )
        print("".join(f"{diagnostic}\n" for diagnostic in diagnostics), end="", file=sys.stderr)
    raise typer.Exit(EXIT_REFUSED if diagnostics else EXIT_OK)


def pin(
    plan: PlanFile,
    update: Annotated[bool, typer.Option("--update", help="Replace digests that differ.")] = False,
    jobs: Jobs = None,
    as_json: AsJson = False,
) -> None:
    """Generate the data, and write its digests into the plan."""
    from tma.cli.progress import show_progress

    with show_progress() as listener:
        digests = tma.pin(plan, update=update, jobs=jobs, listener=listener)
    if as_json:
        print_json({"digests": digests})
    else:
        print("\n".join(f"{split}: {digest}" for split, digest in digests.items()))


def plan(plan: PlanFile, fresh: Fresh = False, as_json: AsJson = False) -> None:
    """List which stages would run, and why."""
    forecasts = tma.dry_run(plan, fresh=fresh)
    if as_json:
        print_json({"stages": [forecast._asdict() for forecast in forecasts]})
        return
    if pending := [list(forecast) for forecast in forecasts if forecast.action != "cached"]:
        print_table("", ["stage", "action", "why"], pending)
    print(f"{len(forecasts) - len(pending)} of {len(forecasts)} stages are in the store.")


def apply(
    plan: PlanFile,
    only: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Run one model or estimator and its inputs, on no test split and with no record."
        ),
    ] = None,
    jobs: Jobs = None,
    smoke: Annotated[
        bool, typer.Option("--smoke", help="Only check that the plan runs, on a few scenarios. Nothing is recorded.")
    ] = False,
    fresh: Fresh = False,
    time_limit: TimeLimit = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run the stages on this Dask scheduler's workers.")
    ] = None,
    debug: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Run only this estimator, or fit/NAME, in the foreground, and record nothing."
        ),
    ] = None,
    split: Annotated[str | None, typer.Option(help="With --debug: the split. By default, validation.")] = None,
    scenario: Annotated[int | None, typer.Option(min=0, help="With --debug: the scenario. By default, 0.")] = None,
    as_json: AsJson = False,
) -> None:
    """Run a plan, record the experiment and print its results."""
    from tma.cli.progress import install_stop_handlers, show_progress

    if debug is not None:
        if only or smoke or fresh or scheduler or as_json or time_limit is not None:
            raise typer.BadParameter("it combines only with --split, --scenario and --jobs", param_hint="--debug")
        from tma.cli.debugging import run_debug

        return run_debug(plan, debug, split, scenario, jobs)
    if split is not None or scenario is not None:
        raise typer.BadParameter("they need --debug", param_hint="--split and --scenario")
    stop, limit_s = install_stop_handlers(), math.inf if time_limit is None else time_limit
    with show_progress() as listener:
        result = tma.apply(
            plan,
            only=only,
            jobs=jobs,
            scheduler=scheduler,
            smoke=smoke,
            fresh=fresh,
            time_limit_s=limit_s,
            listener=listener,
            stop=stop,
        )
    return report_and_exit(result, as_json)


def report_and_exit(result: "Result", as_json: bool) -> None:
    if as_json:
        print_json(_serialise_result(result))
    else:
        _print_result(result)
    raise typer.Exit(EXIT_STOPPED if result.stopped else EXIT_OK if result.passed else EXIT_GATE_NOT_PASSED)


def _serialise_result(result: "Result") -> dict[str, object]:
    verdict_keys: Final = (
        "gate",
        "split",
        "verdict",
        "stage",
        "cell",
        "roles",
        "earlier_attempts",
        "ship_reuse",
        "reproduced_verdict",
        "local_gates",
        "fitted_on_split",
        "notes",
    )
    return {
        "experiment": result.experiment and format_path(result.experiment),
        "stages": [stage._asdict() for stage in result.stages],
        "verdicts": [{key: verdict[key] for key in verdict_keys if key in verdict} for verdict in result.verdicts],
        "results": [row for row in result.metrics if "lower" in row],
        "tuning": {name: tuning["chosen"] for name, tuning in result.tuning.items()},
        "stopped": result.stopped,
        "reproduction_of": result.reproduction_of,
        "diverges": result.diverges,
        "trained_under_other_code": result.trained_under_other_code,
    }


def _print_result(result: "Result") -> None:
    from tma.report import tables
    from tma.report.summary import format_tuning_choice

    if result.stopped:
        print("Stopped with work left. Apply again to go on from the checkpoints.")
        return
    if result.models:
        print_table(*tables.build_model_table(result.models, result.trained_under_other_code))
    for table in tables.build_result_tables(result.metrics):
        print_table(*table)
    for verdict in (verdict for verdict in result.verdicts if "roles" in verdict and not result.smoke):
        print_table(*tables.build_verdict_table(verdict))
        print("".join(f"{line}\n" for line in tables.format_earlier_tests(verdict)), end="")
    for name, tuning in () if result.smoke else result.tuning.items():
        print(format_tuning_choice(name, tuning))
    for verdict in result.verdicts:
        print(f"{tables.format_verdict_name(verdict)}: {tables.format_outcome(verdict)}")
        print("".join(f"  {note}\n" for note in verdict.get("notes", []) if not result.smoke), end="")
    for name in (name for name, model in result.models.items() if model["stop_reason"] == "diverged"):
        print(f"Note: {name} diverged. Its scores are those of its best finished epoch, or of its first weights.")
    if result.reproduction_of:
        print(
            f"This is {tables.format_reproduction_status(result.reproduction_of, result.diverges)}. "
            "Its test verdicts stand."
        )
    if result.smoke:
        print("The smoke run finished. Its figures mean nothing, and nothing was recorded.")
    elif result.experiment:
        print(f"Recorded in {format_path(result.experiment)}, with a page to read in report.html")
