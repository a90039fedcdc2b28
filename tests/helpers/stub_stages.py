"""Stub stage functions. Those that simulate a training longer than a worker's lifetime log to the file `attempts`."""

import os
import time

from tma.engine import cores


def _record_attempt(job):
    with (job.workspace / "attempts").open("a+") as file:
        file.write("started\n")
        file.seek(0)
        return len(file.readlines())


def finish_on_fifth_attempt(job):
    if (attempt := _record_attempt(job)) < 5:
        job.report_progress(attempt / 5, "")
        time.sleep(600)
    (job.output / "weights").write_text("trained")


def run_without_progress(job):
    _record_attempt(job)
    time.sleep(600)


def write_process_id(job):
    (job.output / "process").write_text(str(os.getpid()))


def write_core_limit(job):
    """Report progress for 1 s, because the updated limit arrives asynchronously, and then write the limit."""
    for _ in range(50):
        job.update_progress(0)
        time.sleep(0.02)
    (job.output / "cores").write_text(str(cores._core_limit))
