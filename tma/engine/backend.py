"""Backends that execute the parts of stages. The default is the local backend, which opens no socket."""

from concurrent.futures import Executor, ThreadPoolExecutor
from pathlib import Path
from typing import Protocol

from tma.engine.cache_resolver import StageRequest
from tma.engine.job import Job, import_object
from tma.engine.worker_pool import WorkerPool


class ExecutionBackend(Protocol):
    executor: Executor  # The thread pool on which `run` is called.

    @property
    def core_count(self) -> int: ...
    def run(self, request: StageRequest, job: Job, log_path: Path) -> None: ...
    def release_workers(self, job: Job) -> None: ...
    def request_stop(self) -> None: ...
    def kill_workers(self) -> None: ...
    def close(self) -> None: ...


class LocalBackend:
    """Runs each part in a thread, or in a worker process if `Stage.threads` is non-zero."""

    def __init__(self, core_count: int) -> None:
        self.core_count, self._pool = core_count, WorkerPool()
        self.executor: Executor = ThreadPoolExecutor(core_count)
        self._cores_per_part: list[int] = []  # The core count of each running part.

    def run(self, request: StageRequest, job: Job, log_path: Path) -> None:
        stage = request.stage
        self._cores_per_part.append(core_count := stage.threads or 1)
        try:
            if stage.threads:
                self._pool.run(stage.function, job, stage.threads, log_path, self._count_idle_cores_per_part)
            else:
                import_object(stage.function)(job)
        finally:
            self._cores_per_part.remove(core_count)

    def _count_idle_cores_per_part(self) -> int:
        """Divide the idle cores equally among the running parts."""
        cores_per_part = self._cores_per_part.copy()
        return max(self.core_count - sum(cores_per_part), 0) // len(cores_per_part)

    def release_workers(self, job: Job) -> None:
        self._pool.release_workers(job)

    def request_stop(self) -> None:
        self._pool.request_stop()

    def kill_workers(self) -> None:
        self._pool.kill_workers()

    def close(self) -> None:
        self._pool.close()
        self.executor.shutdown()
