"""Worker processes for stages that import TensorFlow or user code. A worker's crash fails only its current job."""

import json
import math
import os
import re
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from tma.engine.canonical import Json
from tma.engine.job import FallbackRequired, Job
from tma.engine.ownership import is_user_file
from tma.engine.variables import FIXED_VARIABLES, NUMERICAL_VARIABLES, SCRATCH_VARIABLES, THREAD_VARIABLES
from tma.engine.worker import CRASH_REPORT, STOP_MESSAGE
from tma.errors import Diagnostic, Failure, Refusal, StageInterrupted, format_path

POLL_INTERVAL_S = 0.2
USER_CODE_STOP_TIMEOUT_S = 3  # Lets a training with user code reach a checkpoint. Other user code has no state.


def build_worker_environment(threads: int, may_use_gpu: bool = False) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(NUMERICAL_VARIABLES)}
    path = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    gpus = {} if may_use_gpu else {"CUDA_VISIBLE_DEVICES": "-1"}
    return inherited | gpus | FIXED_VARIABLES | dict.fromkeys(THREAD_VARIABLES, str(threads)) | path


def get_serialisable_fields(job: Job) -> Json:
    """Return the fields of `job` without its callbacks, which cannot be sent to another process."""
    return {name: value for name, value in vars(job).items() if not callable(value)}


class Worker:
    """A subprocess in a new session, so that Ctrl-C reaches only the parent and its process group can be killed."""

    def __init__(self, environment: dict[str, str], log_path: Path) -> None:
        self.scratch = Path(tempfile.mkdtemp(prefix="tma-"))
        watchdog_fd, self._watchdog_write_fd = os.pipe()
        with log_path.open("ab") as startup_log:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", "tma.engine.worker", str(watchdog_fd)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=startup_log,
                env=environment | dict.fromkeys(SCRATCH_VARIABLES, str(self.scratch)),
                pass_fds=[watchdog_fd],
                start_new_session=True,
            )
        os.close(watchdog_fd)

    def send_line(self, line: str) -> None:
        assert self.process.stdin
        with suppress(BrokenPipeError):  # `read_replies` detects that the process has exited.
            self.process.stdin.write(line.encode())
            self.process.stdin.flush()

    def read_replies(self, job: Job) -> Iterator[Json]:
        """Yield replies until the process exits. User code may ignore a stop request, so it is killed after one."""
        assert self.process.stdout
        poller, buffer, kill_deadline = select.poll(), b"", math.inf
        poller.register(self.process.stdout, select.POLLIN)
        while True:
            if poller.poll(1000 * POLL_INTERVAL_S):
                if not (received := os.read(self.process.stdout.fileno(), 2**16)):
                    return
                *lines, buffer = (buffer + received).split(b"\n")
                yield from map(json.loads, lines)
            elif self.process.poll() is not None:  # Its children may still have the pipe open.
                return
            if job.trace_config and job.should_stop():
                kill_deadline = min(kill_deadline, time.monotonic() + USER_CODE_STOP_TIMEOUT_S * bool(job.checkpoint))
            if time.monotonic() >= kill_deadline:
                self.kill_process_group()

    def describe_exit(self) -> str:
        status = self.process.wait()
        if status >= 0:
            return f"its process exited with status {status} before it had finished, for example through `os._exit`"
        if -status == signal.SIGKILL:
            return "its process was killed by SIGKILL, possibly because memory ran out"
        cause = f"its process crashed with {signal.Signals(-status).name} ({signal.strsignal(-status)})"
        with suppress(OSError):
            frames = re.findall(r'File "([^<"]+)", line (\d+) in (\S+)', (self.scratch / CRASH_REPORT).read_text())
            for file, line, function in (frame for frame in frames if is_user_file(Path(frame[0]))):
                return f"{cause} in {function}, at {format_path(Path(file))}:{line}"
        return cause

    def kill_process_group(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def close(self) -> None:
        self.kill_process_group()
        os.close(self._watchdog_write_fd)
        for pipe in filter(None, (self.process.stdin, self.process.stdout)):
            with suppress(BrokenPipeError):
                pipe.close()
        shutil.rmtree(self.scratch, ignore_errors=True)


class WorkerPool:
    """Reuses idle workers, which avoids importing TensorFlow for every stage.

    A worker that has run user code is reused only within that stage, so that its state cannot leak into another.
    """

    def __init__(self) -> None:
        self._reuse_keys: dict[
            Worker, Path | int
        ] = {}  # Each worker's reuse key: a stage's output directory, or a thread count.
        self._idle: set[Worker] = set()
        self._lock = threading.Lock()

    def run(
        self, function: str, job: Job, threads: int, log_path: Path, count_idle_cores: Callable[[], int] = lambda: 0
    ) -> None:
        """Run `job` in a worker. At each progress report, set its core limit to `threads + count_idle_cores()`."""
        with self._lock:
            if job.should_stop():
                raise StageInterrupted
            reuse_key = job.output if job.trace_config else threads
            reusable = (
                worker
                for worker in self._idle
                if self._reuse_keys[worker] == reuse_key and worker.process.poll() is None
            )
            may_use_gpu = bool(job.trace_config and job.trace_config["may_use_gpu"])
            worker = next(reusable, None) or Worker(build_worker_environment(threads, may_use_gpu), log_path)
            self._reuse_keys[worker] = reuse_key
            self._idle.discard(worker)
            request = {
                "function": function,
                "job": get_serialisable_fields(job),
                "log": log_path,
                "cores": (cores := threads),
            }
            worker.send_line(json.dumps(request, default=str) + "\n")
        for reply in worker.read_replies(job):
            if "end" in reply:
                break
            job.report_progress(reply["fraction"], reply["detail"])
            if (core_limit := threads + count_idle_cores()) != cores:
                cores = core_limit
                with self._lock:
                    worker.send_line(json.dumps({"cores": cores}) + "\n")
        else:
            if job.should_stop():
                raise StageInterrupted
            raise Failure(f"{worker.describe_exit()}. See {format_path(log_path)}")
        with self._lock:
            self._idle.add(worker)
        if reply["end"] == "stopped":
            raise StageInterrupted
        if reply["end"] == "refused":
            raise Refusal(*(Diagnostic(*diagnostic) for diagnostic in reply["problems"]))
        if reply["end"] != "done":
            raise (FallbackRequired if reply["end"] == "declined" else Failure)(reply["message"])

    def release_workers(self, job: Job) -> None:
        """Close the workers that are dedicated to the stage of `job`."""
        with self._lock:
            for worker in [worker for worker, reuse_key in self._reuse_keys.items() if reuse_key == job.output]:
                del self._reuse_keys[worker]
                self._idle.discard(worker)
                worker.close()

    def request_stop(self) -> None:
        with self._lock:
            for worker in self._reuse_keys:
                worker.send_line(STOP_MESSAGE)

    def kill_workers(self) -> None:
        with self._lock:
            for worker in self._reuse_keys:
                worker.kill_process_group()

    def close(self) -> None:
        with self._lock:
            self._idle.clear()
            while self._reuse_keys:
                self._reuse_keys.popitem()[0].close()
