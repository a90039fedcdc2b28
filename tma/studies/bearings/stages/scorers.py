"""The `Scorer` of a stage whose inputs include the estimates of several estimators."""

from pathlib import Path

from tma.engine.job import Job
from tma.studies.bearings.scoring.scorer import Scorer


def get_estimate_directories(job: Job) -> dict[str, Path]:
    return {alias.partition("/")[2]: path for alias, path in job.inputs.items() if alias.startswith("estimates/")}


def open_stage_scorer(job: Job) -> Scorer:
    scoring, replicas = job.settings["scoring"], job.settings.get("replicas", {})
    return Scorer.from_directories(job.inputs["data"], scoring, get_estimate_directories(job), job.code_root, replicas)
