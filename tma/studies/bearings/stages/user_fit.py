"""Train with a user's `fit` function, in any framework, and store its output directory as one archive."""

import atexit
import shutil
import tempfile
from collections.abc import Callable
from copy import deepcopy
from functools import cache
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import numpy as np

from tma.engine.job import Job
from tma.engine.user_code import load_function, wrap_user_errors
from tma.errors import Failure
from tma.evidence.records import FITTED_FILE
from tma.studies.bearings.measurement_models import attach_process_noise, load_stage_models
from tma.studies.bearings.plugin import seed_global_generators
from tma.studies.bearings.storage import open_scenarios
from tma.tracking.truth import Scenarios


def run_user_fit(job: Job) -> None:
    fit_and_archive(job, _open_split)


def fit_and_archive(job: Job, open_split: Callable[[Job, str], object]) -> None:
    """Run the user's `fit` on the splits that `open_split` returns by role, and archive its output directory."""
    reference, seed = job.settings["fit"], job.settings["seed"]
    function = load_function(reference, job.code_root)
    train, validation = (open_split(job, role) for role in ("train", "validation"))
    directory = _create_scratch_directory()
    with wrap_user_errors(reference):
        seed_global_generators(seed, 0)
        function(train, validation, directory, rng=np.random.default_rng(seed), **deepcopy(job.settings["settings"]))
    if not (files := sorted(path for path in directory.rglob("*") if path.is_file())):
        raise Failure(f"expected {reference} to write its fitted state to `folder`, found no files there")
    with ZipFile(job.output / FITTED_FILE, "w") as archive:
        for file in files:  # A default ZipInfo has a fixed timestamp, so the archive is reproducible.
            archive.writestr(ZipInfo(file.relative_to(directory).as_posix()), file.read_bytes(), ZIP_DEFLATED)


def _open_split(job: Job, role: str) -> Scenarios:
    observations, truth = open_scenarios(job.inputs[role], load_stage_models(job, role))
    scenarios = Scenarios(attach_process_noise(job, observations, role), truth)
    return scenarios.take(job.settings["scenario"]) if "scenario" in job.settings else scenarios


def _create_scratch_directory() -> Path:
    """Return a temporary directory that is deleted when this process exits."""
    directory = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    return directory


@cache
def extract_fitted_archive(fit_directory: Path) -> Path:
    """Extract the archive to a temporary directory and return its path."""
    with ZipFile(fit_directory / FITTED_FILE) as archive:
        archive.extractall(directory := _create_scratch_directory())
    return directory
