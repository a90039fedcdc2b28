"""A stage that replaces a training by copying its outputs from a record."""

import shutil

from tma.engine.job import Job


def copy_recorded_outputs(job: Job) -> None:
    for output, path in job.settings["paths"].items():
        shutil.copyfile(job.workspace / job.settings["record"] / path, job.output / output)
