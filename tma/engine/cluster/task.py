"""The Dask worker side of a cluster run, which executes one part of a stage."""

import socket
import uuid
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import NamedTuple

from distributed import Event, Reschedule, get_client, get_worker

from tma.engine.cache_keys import diff_settings, format_value
from tma.engine.canonical import Json
from tma.engine.cluster.pool_cache import acquire_worker_pool
from tma.engine.environment import describe_environment
from tma.engine.job import Job
from tma.engine.libraries import get_library_version
from tma.engine.source_digests import get_source_closure
from tma.engine.stage import Stage
from tma.errors import StageInterrupted, build_refusal

POLL_INTERVAL_S = 0.5
PROGRESS_TOPIC = "tma-progress"  # The topic of progress events on the scheduler.


class ClusterTask(NamedTuple):
    name: str
    stage: Stage
    job: Json  # The job's fields. "output" is an empty directory that is private to this task.
    code: Json
    log_path: Path
    run_id: str


def describe_task_code(stage: Stage, libraries: Iterable[str]) -> Json:
    """Return the source digests and library versions for a task. User source is sent with it, so needs no check."""
    closure = get_source_closure((stage.function, *stage.selected_code, f"{__name__}:run_task"))
    return closure["files"] | {name: get_library_version(name) for name in libraries}


def run_task(task: ClusterTask) -> Path:
    """Run `task` in a subprocess, and return its output directory. Each attempt has its own, so duplicates are safe."""
    _check_store(task)
    _check_code(task)
    output = task.job["output"] / uuid.uuid4().hex
    output.mkdir()
    overrides = {
        "output": output,
        "environment": task.job["environment"] and describe_environment(task.job["workspace"]),
    }
    _run_in_subprocess(task, task.job | overrides)
    return output


def _check_store(task: ClusterTask) -> None:
    """Raise `Refusal` unless the task's output directory exists. Its name is random, so only the same store has it."""
    if not task.job["output"].is_dir():
        message = f"the worker on {socket.gethostname()} cannot access the store in {task.job['workspace']}"
        raise build_refusal(
            "store-not-shared", message, "Put the workspace in a directory that all hosts mount at the same path."
        )


def _check_code(task: ClusterTask) -> None:
    if mismatches := list(
        diff_settings(task.code, describe_task_code(task.stage, (name for name in task.code if "/" not in name)))
    ):
        name, expected, actual = mismatches[0]
        message = (
            f"expected {name} {format_value(expected)}, "
            f"but the worker on {socket.gethostname()} has {format_value(actual)}"
        )
        raise build_refusal(
            "code-differs", message, "Start the workers from the same installation as `tma`, and apply again."
        )


def _run_in_subprocess(task: ClusterTask, fields: Json) -> None:
    """Run the job, forwarding progress and stop requests. If the client has exited, kill it, as a local worker is."""
    dask_worker, stop, is_stop_requested = get_worker(), Event(task.name, get_client()), False
    latest_progress: list[float | str] = [0.0, ""]

    def report_progress(fraction: float, detail: str) -> None:
        latest_progress[:] = fraction, detail

    job = Job(**fields, report_progress=report_progress, should_stop=stop.is_set)
    with ThreadPoolExecutor(1) as executor, acquire_worker_pool(task.run_id) as pool:
        try:
            future = executor.submit(pool.run, task.stage.function, job, task.stage.threads or 1, task.log_path)
            while not wait([future], POLL_INTERVAL_S).done:
                dask_worker.log_event(PROGRESS_TOPIC, (task.name, *latest_progress))
                if dask_worker.state.tasks[dask_worker.get_current_task()].state == "cancelled":
                    pool.kill_workers()
                elif is_stop_requested := stop.is_set():
                    pool.request_stop()
            future.result()
        except StageInterrupted:
            if stop.is_set():
                raise
            raise Reschedule from None  # The SIGTERM came from outside, such as from a batch queue.
        if is_stop_requested:  # The job finished first, so the pending request would stop the next task.
            pool.close()
        pool.release_workers(job)
