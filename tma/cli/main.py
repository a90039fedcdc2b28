"""The `tma` command, and its exit statuses."""

import atexit
import gc
import sys
from typing import Annotated, NoReturn

import typer

from tma import __version__
from tma.cli import calibrate, ci, plans, publishing, records, solve, views
from tma.cli.output import EXIT_FAILURE, EXIT_REFUSED, EXIT_STOPPED, print_json, serialise_diagnostic
from tma.engine.compilation_hooks import on_first_compilation
from tma.errors import Failure, Refusal, StageInterrupted

COMPILING_MESSAGE = "Compiling for this machine, which takes some seconds. Later runs reuse the result."

app = typer.Typer(
    help="Run, record and judge experiments in bearings-only target motion analysis.",
    epilog="Exit status: 0 done, 1 something broke, 2 refused, 3 a gate did not pass, 4 stopped with work left.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    *(plans.validate, plans.pin, plans.plan, plans.apply),
    *(records.verify, records.reproduce, records.list_, records.gc),
    *(views.compare, views.report, publishing.table, publishing.figure, views.preview),
    *(solve.solve, calibrate.calibrate, views.init, views.copy, views.prepare, ci.select),
):
    app.command(command.__name__.rstrip("_"))(command)
app.add_typer(ci.app, name="ci")


def _print_version(requested: bool) -> None:
    if requested:
        print(f"tma {__version__}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Typer takes the options that come before any command from this signature."""


def _prepare_compilation() -> None:
    print(COMPILING_MESSAGE, file=sys.stderr)
    gc.set_threshold(2_000_000)  # JIT compilation allocates even more objects than imports do.


def main() -> None:
    # Imports allocate many objects and little garbage, so frequent cycle collection only slows a short command.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    try:
        with on_first_compilation(_prepare_compilation):
            app(prog_name="tma")
    except Refusal as refusal:
        _exit_with_error(
            EXIT_REFUSED,
            str(refusal),
            {"error": "refused", "problems": list(map(serialise_diagnostic, refusal.problems))},
        )
    except (Failure, OSError) as error:
        _exit_with_error(EXIT_FAILURE, f"error: {error}", {"error": "failed", "message": str(error)})
    except StageInterrupted:
        _exit_with_error(EXIT_STOPPED, "Stopped with work left.", {"stopped": True})


def _exit_with_error(status: int, message: str, payload: dict[str, object]) -> NoReturn:
    print(message, file=sys.stderr)
    if "--json" in sys.argv:
        print_json(payload)
    sys.exit(status)
