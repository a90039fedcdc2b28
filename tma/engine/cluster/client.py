"""The client side of a cluster run. It submits tasks, and is the only writer of the stages' outputs."""

import threading
import uuid
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from distributed import Client, Event, Future, KilledWorker

from tma.engine.cache_resolver import StageRequest
from tma.engine.canonical import Json
from tma.engine.cluster.part_merge import merge_part
from tma.engine.cluster.task import POLL_INTERVAL_S, PROGRESS_TOPIC, ClusterTask, describe_task_code, run_task
from tma.engine.context import ExecutionContext
from tma.engine.environment import MAX_JOBS
from tma.engine.job import Job
from tma.engine.worker_pool import get_serialisable_fields
from tma.errors import Failure, Refusal, StageInterrupted

CONNECT_TIMEOUT_S = 10
MAX_ATTEMPTS_WITHOUT_PROGRESS = 4


class DaskBackend:
    def __init__(
        self, address: str, context: ExecutionContext, run_id: str, jobs: int | None, log_message: Callable[[str], None]
    ) -> None:
        try:
            self._client = Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
        except (OSError, ValueError, RuntimeError, TypeError) as error:  # The last two indicate missing TLS settings.
            raise Failure(f"could not connect to the Dask scheduler at {address}: {error}") from None
        self._context, self._run_id, self._jobs = context, run_id, jobs
        self._progress_callbacks: dict[str, Callable[[float, str], None]] = {}
        self._max_progress: dict[str, float] = {}
        self._thread_count = self._count_threads()
        self._pending_stops: set[str] = set()
        self._killed, self._merge_lock = threading.Event(), threading.Lock()
        self._client.subscribe_topic(PROGRESS_TOPIC, self._on_progress_event)
        self.executor: Executor = ThreadPoolExecutor(jobs or MAX_JOBS)  # Its threads only wait for Dask futures.
        threading.Thread(target=self._poll_scheduler, args=(log_message,), daemon=True).start()

    @property
    def core_count(self) -> int:
        return self._jobs or min(max(self._thread_count, 1), MAX_JOBS)

    def run(self, request: StageRequest, job: Job, log_path: Path) -> None:
        stage = request.stage
        with self._context.store.open_staging_directory(self._run_id) as task_directory:
            code = self._get_expected_code(request)
            fields = get_serialisable_fields(replace(job, output=task_directory))
            task = ClusterTask(f"{stage.name}-{task_directory.name}", stage, fields, code, log_path, self._run_id)
            self._progress_callbacks[task.name] = job.report_progress
            try:
                directory = self._run_with_retries(task, job)
            except (Refusal, Failure, StageInterrupted):
                raise
            except Exception as error:
                self._require_scheduler()
                raise Failure(f"the Dask task failed: {type(error).__name__}: {error}") from None
            finally:
                del self._progress_callbacks[task.name]
            with self._merge_lock:
                merge_part(directory, job.output)

    def release_workers(self, job: Job) -> None:
        """Do nothing: a process that ran user code exits with its task."""

    def request_stop(self) -> None:
        """Do nothing: each waiting thread forwards the stop request to its task."""

    def kill_workers(self) -> None:
        self._killed.set()

    def close(self) -> None:
        self.kill_workers()
        self.executor.shutdown()
        self._client.close()

    def _run_with_retries(self, task: ClusterTask, job: Job) -> Path:
        """Run `task`, resubmitting it after `KilledWorker`.

        Dask abandons a task after a few worker deaths, but a batch queue eventually terminates every worker. So a death
        counts only if the task had started on that worker, and the count is reset when a training makes progress.
        """
        attempts_at_last_progress, max_progress = 0, 0.0
        while True:
            with suppress(KilledWorker):
                return self._submit_and_wait(task, job)
            attempt_count = len(list(task.job["output"].iterdir()))  # Each attempt creates one directory.
            if task.stage.is_training and (fraction := self._max_progress.get(task.name, 0.0)) > max_progress:
                attempts_at_last_progress, max_progress = attempt_count, fraction
            elif attempt_count - attempts_at_last_progress >= MAX_ATTEMPTS_WITHOUT_PROGRESS:
                raise Failure(
                    f"{attempt_count - attempts_at_last_progress} Dask workers in a row died while running the stage, "
                    "with no progress. Give the workers more memory or a longer time limit."
                )

    def _get_expected_code(self, request: StageRequest) -> Json:
        """Return the task's code digests, using those in the stage's cache key where it has them."""
        code = describe_task_code(request.stage, request.static_description["libraries"])
        return {name: request.static_description["code"].get(name, digest) for name, digest in code.items()}

    def _submit_and_wait(self, task: ClusterTask, job: Job) -> Path:
        self._require_scheduler()
        key = f"{task.name}-{uuid.uuid4().hex}"  # Unique per submission: Dask caches a key's failure.
        future: Future[Path] = self._client.submit(run_task, task, key=key, priority=task.stage.cost_s)
        done = threading.Event()
        future.add_done_callback(lambda _: done.set())
        while not done.wait(POLL_INTERVAL_S):
            self._require_scheduler()
            if job.should_stop():
                self._pending_stops.add(task.name)
                if self._killed.is_set() or not self._thread_count:
                    raise StageInterrupted  # Closing the client cancels the task.
        return future.result()

    def _require_scheduler(self) -> None:
        if self._client.status != "running":
            raise Failure(f"connection to the Dask scheduler closed (client status: {self._client.status})") from None

    def _poll_scheduler(self, log_message: Callable[[str], None]) -> None:
        """Update the thread count and forward stop requests. Only this thread blocks on an unresponsive scheduler."""
        had_workers = True
        while not self._killed.wait(POLL_INTERVAL_S):
            with suppress(Exception):  # The waiting tasks report a lost connection.
                while self._pending_stops:
                    Event(self._pending_stops.pop(), self._client).set()
                self._thread_count = self._count_threads()
            if had_workers and not self._thread_count:
                log_message("The scheduler has no workers. Stages are queued until one connects.")
            had_workers = bool(self._thread_count)

    def _count_threads(self) -> int:
        return sum(self._client.nthreads().values())

    def _on_progress_event(self, event: tuple[float, tuple[str, float, str]]) -> None:
        _, (name, fraction, detail) = event
        if callback := self._progress_callbacks.get(name):
            self._max_progress[name] = max(fraction, self._max_progress.get(name, 0.0))
            callback(fraction, detail)
