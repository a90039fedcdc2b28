"""Select the settings of a model or an estimator on a validation split, by the criterion in the plan."""

import math
import shutil
from dataclasses import replace
from functools import partial
from itertools import product

from tma.engine.canonical import Json, hash_json, read_json, write_json
from tma.engine.job import Job
from tma.engine.variant_names import format_trial_name
from tma.errors import Failure, build_refusal
from tma.stats.gates import compute_margin, get_check_samples
from tma.stats.statistic_names import DECIBELS
from tma.studies.bearings.measurement_models import load_stage_models
from tma.studies.bearings.scoring.scorer import EstimateReader, Scorer, build_in_memory_reader
from tma.studies.bearings.scoring.selection import Selector
from tma.studies.bearings.stages.estimation import bind_estimator
from tma.studies.bearings.stages.scorers import open_stage_scorer
from tma.studies.bearings.storage import open_observations, read_estimates
from tma.tracking.observations import Observations


def tune_estimator(job: Job) -> None:
    """Score every trial, by its mean over any seeds, and write the settings of the best. Ties go to the first."""
    name, criterion, trials = job.settings["name"], job.settings["criterion"], job.settings["trials"]
    base, scores = open_stage_scorer(job), list[float]()
    observations = open_observations(job.inputs["data"], "whole_track" in job.settings, load_stage_models(job))
    for index in range(len(trials)):
        job.update_progress(index / len(trials))
        readers = {
            replica: _open_trial(_select_replica(job, replica_index, replica), base.selector, observations, index)
            for replica_index, replica in enumerate(base.replicas.get(name, [name]))
        }
        scorer = Scorer(base.selector, {**base.readers, **readers}, base.functions, base.replicas)
        scores.append(_score_trial(scorer, name, criterion))
    best_index = scores.index((max if "checks" in criterion else min)(scores))
    write_json(job.output / "settings.json", trials[best_index]["settings"])
    trial_results = [{"values": trial["values"], "score": score} for trial, score in zip(trials, scores, strict=True)]
    metadata = {"schema_version": 1, "data": job.digests["data"], "criterion": criterion}
    write_json(job.output / "tuning.json", metadata | {"chosen": trials[best_index]["values"], "trials": trial_results})


def _select_replica(job: Job, index: int, name: str) -> Job:
    """Return `job` with the inputs, the name and the seed of one replica."""
    if "seeds" not in job.settings:
        return job
    inputs = {alias.removeprefix(f"replica{index}/"): directory for alias, directory in job.inputs.items()}
    overrides = {"seed": job.settings["seeds"][index]} if "overrides" in job.settings else {}
    return replace(job, inputs=inputs, settings=job.settings | {"name": name, "overrides": overrides})


def _open_trial(job: Job, selector: Selector, observations: Observations, index: int) -> EstimateReader:
    """A trial with its own fit has its estimates as the input `trial/<index>`. Any other trial runs here."""
    if directory := job.inputs.get(f"trial/{index}"):
        return partial(read_estimates, directory)
    criterion = job.settings["criterion"]
    points = criterion.get("points") or [check["point"] for check in criterion["checks"]]
    measures = criterion.get("measures") or [check["measure"] for check in criterion["checks"]]
    settings = job.settings["trials"][index]["settings"] | job.settings.get("overrides", {})
    try:
        return build_in_memory_reader(selector, points, measures, bind_estimator(job, observations, settings))
    except Failure as failure:
        raise Failure(f"in the trial {format_trial_name(job.settings['name'], index)}, {failure}") from None


def select_chosen_trial(job: Job) -> None:
    """Copy the model or the fit of the trial that tuning chose, which is the first with the chosen settings."""
    chosen_digest = hash_json(read_json(job.inputs["settings"] / "settings.json"))
    index = list(map(hash_json, job.settings["trials"])).index(chosen_digest)
    for file in job.settings["files"]:
        shutil.copyfile(job.inputs[f"trial/{index}"] / file, job.output / file)


def _score_trial(scorer: Scorer, name: str, criterion: Json) -> float:
    sampler = scorer.get_pooled_sample
    if "checks" in criterion:
        return min(compute_margin(check, get_check_samples(check, sampler)) for check in criterion["checks"])
    values = []
    for measure, point in product(criterion["measures"], criterion["points"]):
        sample = sampler(name, measure, point, criterion["slice"])
        values.append(10 ** (sample.value / 10) if sample.statistic == DECIBELS else sample.value)
    if len(values) > 1 and (lowest := min(values)) < 0:
        message = f"a geometric mean needs values of at least 0, and a measure of '{name}' is {lowest:g}"
        raise build_refusal("bad-tuning", message, "Minimise that measure alone, at one point.")
    mean = math.prod(values) ** (1 / len(values))
    return math.inf if math.isnan(mean) else float(mean)
