"""Apply a plan: run its stages, spend its test splits and record the experiment."""

import math
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import tma
from tma.api.paths import AnyPath
from tma.api.plans import load_plan, report_user_code, require_single_roles
from tma.engine.canonical import Json, read_json
from tma.engine.descriptions import StageCode
from tma.engine.interpreter import Interpreter, open_interpreter
from tma.engine.jit_warmup import warm_up_kernels
from tma.engine.job import import_object
from tma.engine.listener import Listener
from tma.engine.stage import Graph, Stage, select_upstream
from tma.engine.store import Store
from tma.engine.variant_names import get_base_name
from tma.errors import Failure, build_refusal, suggest_choice
from tma.evidence.claims import ClaimDepth, Claims
from tma.evidence.data_uses import list_data_uses
from tma.evidence.formats import DataUse, ModelManifest, Spend
from tma.evidence.record_writer import read_metric_rows, read_verdicts, write_record
from tma.evidence.records import read_model_manifest
from tma.evidence.result_formats import RunMetricRow, Verdict
from tma.evidence.spending import log_uses, spend_tests
from tma.evidence.spent_inputs import require_same_inputs
from tma.evidence.usage_log import UsageLog
from tma.plan.plan import Plan


class StageResult(NamedTuple):
    """The outcome of one stage of a run.

    Attributes:
        name: Such as "data/validation".
        status: "ran", "cached" (from the store) or "restored" (from a record).
        seconds: The time that it took.
    """

    name: str
    status: str
    seconds: float


@dataclass(frozen=True)
class Result:
    """The outcome of `apply`. A notebook displays it as tables.

    Attributes:
        experiment: The record's directory. It is None for a smoke, partial or stopped run.
        stages: The stages that finished.
        verdicts: A dict for each gate that was evaluated, with its `gate`, `split`, `checks` and `verdict`, which is
            "pass", "fail" or "inconclusive".
        metrics: A dict for each row of `metrics.csv`. The rows of the result table have `lower` and `upper`.
        stopped: Whether the run stopped with work left.
        smoke: Whether it was a smoke run.
        reproduction_of: The record that first spent this run's test split, if there is one.
        models: The manifest of each network's training, by name.
        diverges: The stages whose evidence differs from that of `reproduction_of`.
        trained_under_other_code: The models that were restored from a record after a restore check.
        tuning: The trials and the `chosen` values of each tuned estimator.
    """

    experiment: Path | None
    stages: list[StageResult]
    verdicts: list[Verdict]
    metrics: list[RunMetricRow] = field(repr=False)
    stopped: bool = False
    smoke: bool = False
    reproduction_of: str | None = None
    models: dict[str, ModelManifest] = field(default_factory=dict)
    diverges: list[str] = field(default_factory=list)
    trained_under_other_code: list[str] = field(default_factory=list)
    tuning: dict[str, Json] = field(default_factory=dict)

    def _repr_html_(self) -> str:
        """Return the tables of results and verdicts, which a notebook displays."""
        from tma.report.summary import render_results_html

        return render_results_html(self.metrics, self.verdicts, self.tuning)

    @property
    def passed(self) -> bool:
        """Whether the run finished and every gate passed. A smoke run fails no gate."""
        return not self.stopped and (self.smoke or all(verdict["verdict"] == "pass" for verdict in self.verdicts))


def apply(
    plan: Plan | AnyPath,
    *,
    only: str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    smoke: bool = False,
    fresh: bool = False,
    time_limit_s: float = math.inf,
    listener: Listener | None = None,
    stop: threading.Event | None = None,
    on_spend: Callable[[Path], None] | None = None,
    page: bool = True,
) -> Result:
    """Run the stages of a plan that are not in the store, evaluate its gates and write a record.

    Args:
        plan: A `Plan`, or the path of its file.
        only: Run only this model or estimator and its dependencies, on no test split. No record is written.
        jobs: The number of cores to use. By default, all. Results do not depend on it.
        scheduler: The address of a Dask scheduler whose workers run the stages.
        smoke: Only check that the plan runs, on a few scenarios of another seed. It needs no pins, and no record is
            written.
        fresh: Train, and run user code, even if the result is stored or recorded. An interrupted run resumes.
        time_limit_s: Stop at the next checkpoints after this time.
        listener: Receives progress events and messages.
        stop: Setting this event stops the run at the next checkpoints.
        on_spend: Called with the path of each spend file, before its test split is scored.
        page: Write the record's `report.html` if it is missing.

    Returns:
        The result. A gate that does not pass raises no exception, so check `passed`.

    Raises:
        Refusal: If the plan or the provenance of its inputs is invalid.
        Failure: If a stage fails.

    Example:
        >>> result = tma.apply(plan_path)
        >>> result.passed, [verdict["gate"] for verdict in result.verdicts]
        (True, ['G0', 'better'])
        >>> {stage.status for stage in result.stages}
        {'cached'}
    """
    deadline = time.monotonic() + time_limit_s
    plan = plan if isinstance(plan, Plan) else load_plan(plan, to_run=not smoke)
    with ExitStack() as stack:
        context = replace(plan.context, archive=plan.open_archive())
        if smoke:
            require_single_roles(plan)
            shared_directory = None if scheduler is None else context.workspace
            scratch_store = Store(
                Path(stack.enter_context(tempfile.TemporaryDirectory(prefix=".tma-smoke-", dir=shared_directory)))
            )
            plan, context, jobs = plan.to_smoke_plan(), replace(plan.context, store=scratch_store), 1
        graph = plan.graph if only is None else select_subgraph(plan.graph, only)
        if smoke:
            graph = {name: stage for name, stage in graph.items() if not stage.spend}
        report_user_code(context, graph, listener)
        if scheduler is None and (
            warmup_stage := next((stage for stage in graph.values() if stage.warmup_function), None)
        ):
            stack.enter_context(warm_up_kernels(str(warmup_stage.warmup_function), warmup_stage.settings, jobs=jobs))
        interpreter = stack.enter_context(
            open_interpreter(
                context, jobs=jobs, scheduler=scheduler, fresh=fresh, listener=listener, stop=stop, deadline=deadline
            )
        )
        claims = build_run_claims(interpreter, graph, plan.pins)
        uses = log_data_uses(plan, claims, smoke=smoke)
        # Spend test splits after all other stages, so that a failed training or trial does not consume one.
        spends: list[Spend] = []
        if finished := _run_stages(
            interpreter, plan, {n: stage for n, stage in graph.items() if not stage.spend}, smoke
        ):
            spends = _spend_test_splits(plan, uses, claims, interpreter, on_spend)
            finished = interpreter.run(graph, plan.pins)
        result = summarise_run(graph, interpreter, stopped=not finished, smoke=smoke)
        if finished:
            interpreter.journal.write({"finished": True})
        if smoke or only or not finished:
            return result
        outcomes = {name: interpreter.outcomes[name] for name in graph}
        record, spend_statuses = write_record(
            interpreter, outcomes, plan.as_json(), UsageLog(context.workspace, plan.open_archive()), spends
        )
        interpreter.journal.delete_older_journals()
    if page and not (record.folder / "report.html").exists():
        tma.write_report(record.folder)
    return replace(
        result,
        experiment=record.folder,
        verdicts=record.verdicts,
        reproduction_of=next(
            (status["reproduction_of"] for status in spend_statuses if status["reproduction_of"]), None
        ),
        diverges=[stage for status in spend_statuses for stage in status["diverges"]],
    )


def _run_stages(interpreter: Interpreter, plan: Plan, graph: Graph, smoke: bool) -> bool:
    """Run `graph`. If user code fails, add to the message the commands that repeat that in the foreground."""
    try:
        return interpreter.run(graph, plan.pins)
    except Failure as failure:
        hints = plan.study.debug_hints
        if commands := hints and import_object(hints)(plan, interpreter.failures, smoke=smoke):
            raise Failure(
                "\n  ".join([f"{failure}\nTo repeat this in the foreground, with a debugger:", *commands])
            ) from None
        raise


def select_subgraph(graph: Graph, name: str) -> Graph:
    """Return the stages of the model or estimator `name` and their dependencies, excluding those on test splits."""
    owners = {
        stage.name: (owner, f"{owner}@{stage.cell_name}")
        for stage in graph.values()
        if (owner := get_base_name(stage.owner))
    }
    if not (selected := [stage for stage, names in owners.items() if name in names]):
        fix = suggest_choice(name, (owner for owner, _ in owners.values()))
        raise build_refusal(
            "unknown-reference", f"--only names '{name}', and the plan runs no such model or estimator", fix
        )
    return select_upstream(graph, (stage for stage in selected if not graph[stage].spend))


def summarise_run(graph: Graph, interpreter: Interpreter, *, stopped: bool, smoke: bool = False) -> Result:
    """Return the `Result`. A stopped run omits test results, which have not been compared with the first verdicts."""
    outcomes = [interpreter.outcomes[name] for name in graph if name in interpreter.outcomes]
    stages = [StageResult(o.request.stage.name, o.status, round(o.seconds, 2)) for o in outcomes]
    visible_outcomes = [outcome for outcome in outcomes if not (stopped and outcome.request.stage.spend)]
    paths = ((outcome, outcome.request.stage.recorded_paths.get("manifest.json")) for outcome in outcomes)
    entries = {path.split("/")[1]: outcome.entry for outcome, path in paths if path and path.startswith("models/")}
    return Result(
        None,
        stages,
        read_verdicts(visible_outcomes),
        read_metric_rows(visible_outcomes),
        stopped,
        smoke,
        models={name: read_model_manifest(entry.directory) for name, entry in entries.items()},
        trained_under_other_code=[name for name, entry in entries.items() if entry.origin == "witnessed"],
        tuning={
            Path(path).stem: read_json(outcome.entry.directory / "tuning.json")
            for outcome in outcomes
            if (path := outcome.request.stage.recorded_paths.get("tuning.json"))
        },
    )


def build_run_claims(interpreter: Interpreter, graph: Graph, pins: Mapping[str, str]) -> Claims:
    """Return claims that include the traced reads of each user stage once it has run."""

    def describe_stage(stage: Stage) -> StageCode:
        outcome = interpreter.outcomes.get(stage.name)
        return (
            outcome.request.description
            if outcome
            else {"code": interpreter.resolver.key_builder.get_user_digests(stage)}
        )

    return Claims(graph, pins, describe_stage, ClaimDepth.FULL)


def log_data_uses(plan: Plan, claims: Claims, *, smoke: bool) -> list[DataUse]:
    """Add the uses of this run that are not tests to the usage log, and return all of its uses."""
    archive, uses = plan.open_archive(), list_data_uses(claims, f"{'a smoke run of ' * smoke}plan {plan.id}")
    if smoke:  # No test can use the simulated scenarios of the smoke seed.
        uses = [use for use in uses if use["role"] != "test" and (use["recordings"] or use["ship_pools"])]
    return log_uses(uses, archive.claims, UsageLog(plan.workspace.root, archive))


def _spend_test_splits(
    plan: Plan, uses: list[DataUse], claims: Claims, interpreter: Interpreter, on_spend: Callable[[Path], None] | None
) -> list[Spend]:
    if not claims.spends:
        return []
    with plan.workspace.store.get_lock("spends"):
        archive = plan.open_archive()
        require_same_inputs(archive, claims.graph, interpreter.outcomes)
        log = UsageLog(plan.workspace.root, archive)
        spends = spend_tests(plan.id, uses, claims, interpreter.outcomes, log)
    if on_spend:
        for spend in spends:
            on_spend(log.get_spend_path(spend["name"]))
    return spends
