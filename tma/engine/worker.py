"""The worker process, which runs the jobs that it reads from stdin, one JSON line each."""

import faulthandler
import gc
import json
import os
import queue
import signal
import subprocess
import sys
import threading
import traceback
from functools import cache
from pathlib import Path
from typing import Any, NoReturn, TextIO

from tma.engine import tracer
from tma.engine.canonical import Json
from tma.engine.cores import set_core_limit
from tma.engine.job import FallbackRequired, Job, import_object
from tma.errors import Failure, Refusal, StageInterrupted

STOP_MESSAGE = "stop\n"
CRASH_REPORT = "crash.txt"
_WATCHDOG_SCRIPT = "trap '' TERM; read _; rm -rf \"$TMA_SCRATCH\"; kill -KILL 0"
_TRACE_CONFIG_FILE = "tracing.json"
_PATH_FIELDS = ("output", "checkpoint", "workspace", "code_root", "restore_source")


def serve_jobs(watchdog_fd: int) -> NoReturn:
    """Run jobs until the parent closes the pipe `watchdog_fd`, which kills this process and all of its children."""
    # The watchdog is a separate process, because native code can block every thread in this one.
    subprocess.Popen(["sh", "-c", _WATCHDOG_SCRIPT], stdin=watchdog_fd, stdout=subprocess.DEVNULL)
    # Move the protocol off the standard streams, because libraries and user code print to them.
    requests, replies = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    faulthandler.enable(os.open(_get_scratch_directory() / CRASH_REPORT, os.O_WRONLY | os.O_CREAT), all_threads=False)
    tasks: queue.SimpleQueue[Json] = queue.SimpleQueue()
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    # `multiprocessing.Pool` terminates its children with SIGTERM, and hangs if they ignore it.
    os.register_at_fork(
        before=lambda: signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM]),
        after_in_parent=lambda: signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM]),
        after_in_child=_restore_sigterm_default,
    )
    threading.Thread(target=_read_requests, args=(requests, tasks, stop), daemon=True).start()
    while True:
        print(json.dumps(_run_task(tasks.get(), replies, stop)), file=replies)


def _restore_sigterm_default() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])


def _get_scratch_directory() -> Path:
    return Path(os.environ["TMA_SCRATCH"])


def _read_requests(requests: TextIO, tasks: "queue.SimpleQueue[Json]", stop: threading.Event) -> None:
    for line in requests:
        if line == STOP_MESSAGE:
            stop.set()
            continue
        request = json.loads(line)
        set_core_limit(request["cores"])
        if "job" in request:
            tasks.put(request)


def _run_task(task: Json, replies: TextIO, stop: threading.Event) -> Json:
    def report_progress(fraction: float, detail: str) -> None:
        print(json.dumps({"fraction": fraction, "detail": detail}), file=replies)

    fields = task["job"]
    fields["inputs"] = {alias: Path(path) for alias, path in fields["inputs"].items()}
    fields |= {name: fields[name] and Path(fields[name]) for name in _PATH_FIELDS}
    job = Job(**fields, report_progress=report_progress, should_stop=stop.is_set)
    try:
        with open(task["log"], "ab") as log:
            for stream in (sys.stdout, sys.stderr):
                os.dup2(log.fileno(), stream.fileno())
        function = _import_without_gc(task["function"])
        if job.trace_config:
            trace_path = job.output / f"{tracer.TRACE_FILE_PREFIX}-{job.part_index}"
            (_get_scratch_directory() / _TRACE_CONFIG_FILE).write_text(json.dumps([job.trace_config, str(trace_path)]))
            os.chdir(job.code_root)
            tracer.start_tracing(job.trace_config, trace_path)
        function(job)
        tracer.finish_part()
    except StageInterrupted:
        return {"end": "stopped"}
    except Refusal as refusal:
        return {"end": "refused", "problems": [[p.code, p.message, p.fix] for p in refusal.problems]}
    except Exception as error:
        return {"end": "declined" if isinstance(error, FallbackRequired) else "failed", "message": format_error(error)}
    return {"end": "done"}


@cache
def _import_without_gc(function: str) -> Any:
    """Import `function` with GC disabled. TensorFlow creates a million long-lived objects, which GC would rescan."""
    gc.disable()
    try:
        return import_object(function)
    finally:
        gc.freeze()
        gc.enable()


def format_error(error: BaseException) -> str:
    """Return a message for an error that the user can fix, or a traceback for a bug."""
    if isinstance(error, Failure):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        location = f" ({error.filename})" if error.filename else ""
        return (
            f"{error.strerror}{location}. Finished stages and the last checkpoints are kept. `tma gc` can free space."
        )
    if isinstance(error, MemoryError):
        return "out of memory. Try fewer --jobs, or a smaller batch."
    return "".join(traceback.format_exception(error)).rstrip()


if __name__ == "__main__":
    serve_jobs(int(sys.argv.pop()))
elif __name__ == "__mp_main__":  # User code has spawned an interpreter through `multiprocessing`.
    trace_config, trace_file = json.loads((_get_scratch_directory() / _TRACE_CONFIG_FILE).read_text())
    tracer.start_tracing(trace_config, Path(trace_file))
