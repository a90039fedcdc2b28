"""Run a model on a split."""

from collections.abc import Callable

from tma.arrays import Ints
from tma.engine.canonical import hash_file, write_json
from tma.engine.job import Job
from tma.studies.bearings.models import Model
from tma.studies.bearings.storage import iter_chunks, open_observations, write_estimates
from tma.tracking.estimates import Estimates
from tma.tracking.observations import Observations


def run_prediction(job: Job) -> None:
    observations = open_observations(job.inputs["data"], "whole_track" in job.settings)
    run_model, starts = bind_model(job, observations), observations.scored_starts
    for progress, indices in iter_chunks(observations):
        job.update_progress(progress)
        write_estimates(job.output, run_model(indices), starts[indices[0]], starts[-1])
    weights_digest = hash_file(job.inputs["model"] / "weights.npz")
    write_json(job.output / "provenance.json", {"data": job.digests["data"], "model_weights_sha256": weights_digest})


def bind_model(job: Job, observations: Observations) -> Callable[[Ints], Estimates]:
    """Return a function that estimates the scenarios at `indices`."""
    model = Model.load(job.inputs["model"], job.settings["modules"], job.code_root)
    return lambda indices: model.estimate(observations.take(indices))
