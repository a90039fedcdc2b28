"""Run a stage graph in parallel. The ready stage with the longest critical path starts first."""

import math
import threading
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from importlib.util import find_spec

from tma.engine.backend import ExecutionBackend, LocalBackend
from tma.engine.builder import CorruptInputError, StageBuilder, StageOutcome
from tma.engine.cache_resolver import CacheDecision, CacheResolver, StageRequest
from tma.engine.context import ExecutionContext
from tma.engine.environment import MAX_JOBS, count_usable_cores
from tma.engine.journal import open_journal
from tma.engine.listener import Listener
from tma.engine.stage import Graph
from tma.engine.worker import format_error
from tma.errors import Diagnostic, Failure, Refusal, StageInterrupted, build_refusal

POLL_INTERVAL_S = 0.05
SHUTDOWN_TIMEOUT_S = 20  # The time that a worker has to reach a checkpoint after a stop request.


class Interpreter:
    def __init__(self, builder: StageBuilder, deadline: float) -> None:
        self.builder, self.resolver, self.journal = builder, builder.resolver, builder.journal
        self.listener, self.stop, self.deadline = builder.listener, builder.stop, deadline
        self.outcomes: dict[str, StageOutcome] = {}
        self._errors: dict[str, BaseException] = {}
        self._ready: dict[str, tuple[StageRequest, CacheDecision]] = {}
        self._running: dict[Future[StageOutcome], StageRequest] = {}

    @property
    def failures(self) -> dict[str, str]:
        """The message of each stage that raised a `Failure`."""
        return {name: str(error) for name, error in self._errors.items() if isinstance(error, Failure)}

    def run(self, graph: Graph, pins: Mapping[str, str]) -> bool:
        """Run `graph`, and return whether every stage finished.

        A failure blocks only the stage's dependents. A `Refusal` stops the entire run.
        """
        path_costs = _compute_critical_path_costs(graph)
        with ThreadPoolExecutor(MAX_JOBS) as executor:
            try:
                while not self.stop.is_set() and self._resolve_ready_stages(graph, pins):
                    self._start_ready_stages(executor, path_costs)
                    self._collect_results(pins)
            except BaseException:
                self.stop.set()
                raise
            finally:
                self._stop_running_stages(pins)
        self._raise_errors()
        return graph.keys() <= self.outcomes.keys()

    def _resolve_ready_stages(self, graph: Graph, pins: Mapping[str, str]) -> bool:
        """Resolve each stage whose dependencies have finished. Return whether any stage is ready or running."""
        running = {request.stage.name for request in self._running.values()}
        for name, stage in graph.items():
            is_unresolved = not any(name in names for names in (self.outcomes, self._errors, self._ready, running))
            if is_unresolved and all(dependency in self.outcomes for dependency in stage.dependencies):
                digests = {source: self.outcomes[source].entry.digest for source in stage.inputs.values()}
                self._resolve_stage(self.resolver.create_request(stage, digests), pins)
        if (self._ready or running) and time.monotonic() > self.deadline:
            self.stop.set()
        return bool(self._ready or running)

    def _resolve_stage(self, request: StageRequest, pins: Mapping[str, str]) -> None:
        store = self.builder.context.store
        self.builder.record_request(request)
        decision = self.resolver.resolve_request(request)
        if decision.entry:
            self._accept_outcome(StageOutcome(request, "cached", decision.entry), pins)
        elif decision.source:
            self._accept_outcome(self.builder.restore_training(request, decision.source), pins)
        else:
            if decision.obstacle:
                self.listener.say(f"{request.stage.name} is {decision.obstacle}.")
            if self.resolver.should_force_rerun(request):
                store.remove_path(store.checkpoints / str(request.checkpoint_family))
                store.remove_path(store.get_entry_directory(request.key))
                self.journal.write({"started_afresh": request.static_key})
            elif self.resolver.fresh and (entry := store.find_entry(request.key)) and entry.origin != "ran":
                store.remove_path(entry.directory)
            self._ready[request.stage.name] = request, decision

    def _start_ready_stages(self, executor: ThreadPoolExecutor, path_costs: Mapping[str, float]) -> None:
        for name in sorted(self._ready, key=path_costs.__getitem__, reverse=True):
            if (
                self.stop.is_set()
                or sum(map(self._count_cores, self._running.values())) >= self.builder.backend.core_count
            ):
                return
            request, decision = self._ready.pop(name)
            inputs = {alias: self.outcomes[source].entry for alias, source in request.stage.all_inputs.items()}
            self.builder.split_stage(request.stage)
            self._running[executor.submit(self.builder.build_stage, request, inputs, decision.candidates)] = request

    def _count_cores(self, request: StageRequest) -> int:
        return max(1, len(self.builder.pending_parts[request.stage.name])) * max(1, request.stage.threads)

    def _collect_results(self, pins: Mapping[str, str]) -> None:
        for future in wait(self._running, POLL_INTERVAL_S, FIRST_COMPLETED).done:
            request = self._running.pop(future)
            if (error := future.exception()) is None:
                self._accept_outcome(future.result(), pins)
            elif isinstance(error, CorruptInputError):
                self._invalidate_input(error)
                self.listener.finished(request.stage.name, "postponed", 0.0)
            else:
                self._record_error(request.stage.name, error)

    def _accept_outcome(self, outcome: StageOutcome, pins: Mapping[str, str]) -> None:
        stage, digest = outcome.request.stage, outcome.entry.digest
        if stage.pinned and (pin := pins.get(stage.pin_name, digest)) != digest:
            message = f"expected the pinned {pin}, but the data have {digest}"
            fix = (
                "If you meant to change the data, run `tma pin --update`. Otherwise restore its seed, size and ranges."
            )
            self._record_error(stage.name, Refusal(Diagnostic("digest-mismatch", message, fix)))
        else:
            self.outcomes[stage.name] = outcome
            self.listener.finished(stage.name, outcome.status, outcome.seconds)

    def _record_error(self, name: str, error: BaseException) -> None:
        self._errors[name] = error
        status = (
            "stopped" if isinstance(error, StageInterrupted) else "refused" if isinstance(error, Refusal) else "failed"
        )
        self.listener.finished(name, status, 0.0)
        if status != "failed":
            self.stop.set()

    def _invalidate_input(self, error: CorruptInputError) -> None:
        if error.name in self.outcomes and self.outcomes[error.name].entry is error.entry:
            self.listener.say(f"The stored output of {error.name} is corrupt, so it is rebuilt.")
            self.builder.context.store.remove_path(self.outcomes.pop(error.name).entry.directory)
            self._ready.clear()

    def _stop_running_stages(self, pins: Mapping[str, str]) -> None:
        if self._running:
            self.builder.backend.request_stop()
        shutdown_deadline = time.monotonic() + SHUTDOWN_TIMEOUT_S
        while self._running:
            if time.monotonic() > shutdown_deadline:
                self.builder.backend.kill_workers()
            self._collect_results(pins)

    def _raise_errors(self) -> None:
        errors = {name: error for name, error in self._errors.items() if not isinstance(error, StageInterrupted)}
        diagnostics = [
            Diagnostic(diagnostic.code, f"{name}: {diagnostic.message}", diagnostic.fix)
            for name, error in errors.items()
            for diagnostic in (error.problems if isinstance(error, Refusal) else ())
        ]
        failures = [
            f"{name}: {format_error(error)}" for name, error in errors.items() if not isinstance(error, Refusal)
        ]
        if failures:
            raise Failure(
                "\n".join([f"{len(errors)} of the stages did not finish.", *failures, *map(str, diagnostics)])
            )
        if diagnostics:
            raise Refusal(*diagnostics)


@contextmanager
def open_interpreter(
    context: ExecutionContext,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    fresh: bool = False,
    listener: Listener | None = None,
    stop: threading.Event | None = None,
    deadline: float = math.inf,
) -> Iterator[Interpreter]:
    """Yield an interpreter that stops at the next checkpoints once `stop` is set or the monotonic `deadline` passes."""
    listener = listener or Listener()
    with (
        open_journal(context.store, context.plan_id) as journal,
        closing(_create_backend(context, journal.run_id, jobs, scheduler, listener)) as backend,
    ):
        builder = StageBuilder(
            CacheResolver(context, fresh=fresh), journal, backend, listener, stop or threading.Event()
        )
        yield Interpreter(builder, deadline)


def _create_backend(
    context: ExecutionContext, run_id: str, jobs: int | None, scheduler: str | None, listener: Listener
) -> ExecutionBackend:
    if scheduler is None:
        return LocalBackend(jobs or count_usable_cores())
    if not scheduler.strip():
        raise build_refusal(
            "no-address", "expected an address for --scheduler, found none", "Use the form tcp://HOST:8786."
        )
    if not find_spec("distributed"):
        raise build_refusal(
            "no-dask", "--scheduler needs Dask, which is not installed", "Install tma's extra `cluster`."
        )
    from tma.engine.cluster.client import DaskBackend

    return DaskBackend(scheduler, context, run_id, jobs, listener.say)


def _compute_critical_path_costs(graph: Graph) -> dict[str, float]:
    """Return, for each stage, the total `cost_s` of the most expensive path that starts there."""
    costs = dict.fromkeys(graph, 0.0)
    for name, stage in reversed(graph.items()):
        costs[name] += stage.cost_s
        for dependency in stage.dependencies:
            costs[dependency] = max(costs[dependency], costs[name])
    return costs
