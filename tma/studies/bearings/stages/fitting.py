"""Fit an estimator's settings to the training split."""

from tma.engine.canonical import write_json
from tma.engine.job import Job, import_object
from tma.studies.bearings.storage import open_scenarios


def fit_settings(job: Job) -> None:
    write_json(
        job.output / "settings.json", import_object(job.settings["function"])(open_scenarios(job.inputs["train"]))
    )
