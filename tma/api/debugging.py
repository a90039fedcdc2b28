"""Run one estimator or `fit` of a plan in this process, where `print`, `breakpoint()` and a post-mortem work."""

import pdb
import tempfile
from bdb import BdbQuit
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import pandas as pd

from tma.api.execution import build_run_claims, log_data_uses
from tma.api.paths import AnyPath
from tma.api.plans import load_plan, report_user_code, require_single_roles
from tma.engine.canonical import Json
from tma.engine.interpreter import open_interpreter
from tma.engine.job import Job
from tma.engine.listener import Listener
from tma.engine.stage import Graph, Stage, select_upstream
from tma.engine.user_code import unload_user_modules
from tma.errors import Failure, build_refusal
from tma.plan.plan import Plan
from tma.studies.bearings.planning.debug_targets import select_debug_target
from tma.studies.bearings.stages.debugging import estimate_scenario
from tma.studies.bearings.stages.user_fit import run_user_fit


def debug(
    plan: AnyPath,
    name: str,
    *,
    split: str | None = None,
    scenario: int | None = None,
    post_mortem: bool = False,
    jobs: int | None = None,
    listener: Listener | None = None,
) -> pd.DataFrame | None:
    """Run the estimator `name` on one scenario, or `fit/<name>` on its splits, in this process. Nothing is recorded.

    What it depends on runs as in `apply`, and the usage log gets the same entries. The plan need not be pinned.

    Args:
        plan: The plan's YAML file.
        name: It may end in a seed, a tuning trial or a sweep's cell, as in `mine~seed2~3@units=8`.
        split: By default, the first validation split. A test split is refused.
        scenario: The index in the split, by default 0. If it is given, a `fit` gets only that scenario of each split.
        post_mortem: Open `pdb` where the user's code raised an exception, before the `Failure` is raised.
        jobs: The number of cores for the stages that it depends on. By default, all.
        listener: Receives progress events and messages.

    Returns:
        The estimate, truth, errors and user measures at each scored row. None for a `fit`, or if the debugger quit.

    Example:
        >>> rows = tma.debug(plan_path, "imm", scenario=3)
        >>> set(rows["scenario"]), "range_error_pct" in rows
        ({3}, True)
    """
    loaded, listener = load_plan(plan, to_run=False), listener or Listener()
    if (study := loaded.cells[0].settings["study"]) != "bearings":
        raise build_refusal("other-study", f"expected a plan of the bearings study, found {study}")
    require_single_roles(loaded)
    graph, stage, scoring = select_debug_target(loaded, name, split)
    sizes = [graph[source].settings["size"] for source in stage.inputs.values() if source.startswith("data/")]
    if not 0 <= (scenario or 0) < min(sizes):
        raise build_refusal("out-of-range", f"expected a scenario from 0 to {min(sizes) - 1}, found {scenario}")
    inputs = _build_inputs(loaded, graph, stage, jobs, listener)
    has_one_scenario = bool(scoring) or scenario is not None
    listener.say(f"Running {stage.name}{f' on scenario {scenario or 0}' * has_one_scenario}.")
    root = loaded.workspace.root
    with tempfile.TemporaryDirectory() as output, chdir(root):
        settings = stage.settings | ({} if scenario is None else {"scenario": scenario})
        job = Job(settings, inputs, {}, Path(output), 0, 1, None, root, root, None, {}, lambda *_: None, lambda: False)
        return _run_in_foreground(job, scoring, post_mortem, listener)


def _build_inputs(plan: Plan, graph: Graph, stage: Stage, jobs: int | None, listener: Listener) -> dict[str, Path]:
    """Log the data that `graph` uses, run all of it but `stage`, and return the directories of that stage's inputs."""
    context = replace(plan.context, archive=plan.open_archive())
    report_user_code(context, graph, listener)
    with open_interpreter(context, jobs=jobs, listener=listener) as interpreter:
        log_data_uses(plan, build_run_claims(interpreter, graph, plan.pins), smoke=False)
        interpreter.run(select_upstream(graph, stage.dependencies), plan.pins)
    return {alias: interpreter.outcomes[source].entry.directory for alias, source in stage.inputs.items()}


def _run_in_foreground(job: Job, scoring: Json, post_mortem: bool, listener: Listener) -> pd.DataFrame | None:
    unload_user_modules()  # In a notebook, the files may have been edited since the last call.
    try:
        if scoring:
            return pd.DataFrame(estimate_scenario(job, job.settings.get("scenario", 0), scoring))
        run_user_fit(job)
    except Failure as failure:
        if not isinstance(cause := failure.__context__, BdbQuit):
            if post_mortem and cause:
                listener.say(f"{failure}\nThis is pdb, where that was raised. Type `help` for its commands, or `q`.")
                pdb.post_mortem(cause.__traceback__)
            raise failure from cause
    return None
