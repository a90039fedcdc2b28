"""Run an estimator on a split. This module never reads the ground truth."""

import time
from collections.abc import Callable

import numpy as np

from tma.arrays import Ints
from tma.engine.canonical import Json, read_json, write_json
from tma.engine.job import FallbackRequired, Job
from tma.engine.store import METADATA_FILE
from tma.studies.bearings.estimator_factory import build_estimator
from tma.studies.bearings.measurement_models import attach_process_noise, load_stage_models
from tma.studies.bearings.stages.user_fit import extract_fitted_archive
from tma.studies.bearings.storage import iter_chunks, open_observations, read_estimates, write_estimates
from tma.tracking.estimates import Estimates
from tma.tracking.observations import Observations


def run_estimation(job: Job) -> None:
    observations = open_observations(job.inputs["data"], "whole_track" in job.settings, load_stage_models(job))
    run_estimator, starts = bind_estimator(job, observations, load_estimator_settings(job)), observations.scored_starts
    # Detect a stateful user function, whose results would depend on how the scenarios are partitioned.
    reference = (
        run_estimator(np.array([0])) if job.trace_config and job.part_count > 1 and job.part_index == 0 else None
    )
    chunks, timings = list(iter_chunks(observations, job.part_index, job.part_count, job.settings["chunk"])), []
    if job.part_index == 0 and len(first_indices := chunks[0][1]) > 1:
        # The first call loads code, so it runs separately and is excluded from the timing.
        chunks[:1] = (0.0, first_indices[:1]), (0.0, first_indices[1:])
    for progress, indices in chunks:
        job.update_progress(progress)
        start_s = time.thread_time()
        estimates = run_estimator(indices)
        timings.append((time.thread_time() - start_s, len(indices)))
        if reference and indices[0] == 0 and not _has_equal_values(reference, estimates.select_rows(slice(starts[1]))):
            raise FallbackRequired("its function returned different estimates in two calls for the same scenario")
        write_estimates(job.output, estimates, starts[indices[0]], starts[-1])
    if job.part_index == 0:
        inputs = {role: job.digests[role] for role in job.settings["inputs"]}
        write_json(job.output / "provenance.json", {"data": job.digests["data"], "inputs": inputs})
        seconds, scenario_count = map(sum, zip(*timings[1:] or timings, strict=True))
        write_json(
            job.output / METADATA_FILE, {"schema_version": 1, "cpu_seconds": seconds, "scenarios": scenario_count}
        )


def _has_equal_values(first: Estimates, second: Estimates) -> bool:
    return all(np.array_equal(a, b, equal_nan=True) for a, b in zip(first, second, strict=True))


def load_estimator_settings(job: Job) -> Json:
    """Return the settings from a fit or tuning stage, if there is one, or else those from the plan."""
    if "settings" not in job.inputs:
        return job.settings["settings"]
    return read_json(job.inputs["settings"] / "settings.json") | job.settings.get("overrides", {})


def bind_estimator(job: Job, observations: Observations, settings: Json) -> Callable[..., Estimates]:
    """Return a function that estimates the scenarios at `indices`, optionally truncated to `lengths` rows."""
    kind, starts = job.settings["kind"], observations.scored_starts
    fit_directory = extract_fitted_archive(job.inputs["fitted"]) if "fitted" in job.inputs else None
    estimator = build_estimator(kind, settings, job.code_root, fit_directory)
    observations = attach_process_noise(job, observations)

    def run_estimator(indices: Ints, lengths: Ints | None = None) -> Estimates:
        rows = slice(starts[indices[0]], starts[indices[-1] + 1])
        inputs = {role: read_estimates(job.inputs[role], rows) for role in estimator.inputs}
        seeding = {"indices": indices} if kind == "python" else {}
        return estimator.estimate(observations.take(indices, lengths), **inputs, **seeding)

    return run_estimator
