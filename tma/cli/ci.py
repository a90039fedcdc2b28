"""The commands that a CI workflow calls."""

import json
import math
from typing import TYPE_CHECKING, Annotated

import typer

import tma
from tma.cli.output import EXIT_STOPPED, AsJson, print_json, reject_nan
from tma.cli.plans import TimeLimit, report_and_exit
from tma.errors import format_path

if TYPE_CHECKING:
    from tma.api.ci_pipeline import Pipeline

Branch = Annotated[str, typer.Option(help="The branch. `train/<id>` selects the plan with that id.")]
PlanOverride = Annotated[str, typer.Option("--plan", help="A plan's id or path, in place of the branch's choice.")]
RemoteName = Annotated[str, typer.Option("--remote", help="The git remote that holds checkpoints, spends and results.")]
PushGap = Annotated[
    float | None,
    typer.Option(
        "--push-gap",
        min=0,
        max=600,
        callback=reject_nan,
        metavar="SECONDS",
        envvar="TMA_PUSH_GAP",
        help="The minimum time between two pushes by any of the repository's jobs. By default, 12.",
    ),
]

app = typer.Typer(help="The steps of a training workflow.", no_args_is_help=True, rich_markup_mode=None)


def select(branch: Branch, plan: PlanOverride = "", as_json: AsJson = False) -> None:
    """Print the plan for a branch."""
    path = format_path(tma.select(branch, plan))
    if as_json:
        print_json({"plan": path})
    else:
        print(path)


@app.command()
def models(branch: Branch, plan: PlanOverride = "") -> None:
    """Check the branch's plan, and print `models=[...]`: the models that it trains."""
    from tma.api.ci_pipeline import build_job_matrix

    print(f"models={json.dumps(build_job_matrix(tma.load_plan(tma.select(branch, plan))))}")


@app.command()
def train(
    branch: Branch,
    model: Annotated[str, typer.Option(help="The model to train.")],
    plan: PlanOverride = "",
    remote: RemoteName = "origin",
    push_gap: PushGap = None,
    time_limit: TimeLimit = None,
    last: Annotated[
        bool, typer.Option("--last/--not-last", help="No job follows, so work left is exit status 4, not 0.")
    ] = False,
) -> None:
    """Train one model from its pushed checkpoint, and push its checkpoints."""
    result = _build_pipeline(branch, plan, remote, push_gap).train_model(
        model, math.inf if time_limit is None else time_limit
    )
    print(f"{model}: {'work is left' if result.stopped else 'finished'}")
    raise typer.Exit(EXIT_STOPPED if result.stopped and last else 0)


@app.command()
def finish(
    branch: Branch,
    plan: PlanOverride = "",
    remote: RemoteName = "origin",
    push_gap: PushGap = None,
    as_json: AsJson = False,
) -> None:
    """Score and judge the plan, push its record to results/<id>, and remove stale checkpoint branches."""
    report_and_exit(_build_pipeline(branch, plan, remote, push_gap).finish_plan(), as_json)


def _build_pipeline(branch: str, plan: str, remote: str, push_gap_s: float | None) -> "Pipeline":
    from tma.api.ci_pipeline import Pipeline
    from tma.cli.progress import LineProgressListener, install_stop_handlers
    from tma.engine.rate_limited_push import PUSH_INTERVAL_S

    file, gap_s = tma.select(branch, plan), PUSH_INTERVAL_S if push_gap_s is None else push_gap_s
    return Pipeline(
        file, branch.removeprefix("refs/heads/"), remote, LineProgressListener(), install_stop_handlers(), gap_s
    )
