"""Summarise each estimator's output on the trial split as a few numbers that are sensitive to changes in its code."""

import numpy as np

from tma.engine.canonical import write_json
from tma.engine.job import Job
from tma.studies.bearings.scoring.scorer import Scorer
from tma.studies.bearings.scoring.selection import Selector
from tma.studies.bearings.stages.scorers import open_stage_scorer
from tma.studies.bearings.storage import open_observations, read_estimates


def summarise_trial(job: Job) -> None:
    if "scoring" in job.settings:
        _try_user_measures(job)
    rows, summary = slice(open_observations(job.inputs["data"]).scored_starts[-1]), {}
    for alias in job.inputs.keys() - {"data"}:
        estimates = read_estimates(job.inputs[alias], rows)
        quantities = (estimates.range_m, estimates.speed_mps, estimates.range_sd_m)
        summary[alias] = [
            float(np.log1p(values[estimates.converged & np.isfinite(values)]).sum()) for values in quantities
        ]
    write_json(job.output / "trial.json", dict(sorted(summary.items())))


def _try_user_measures(job: Job) -> None:
    """Evaluate each measure on one scenario and on all, so that no fixed shape of result can pass by coincidence."""
    scorer = open_stage_scorer(job)
    first_scenario = Selector(scorer.selector.scenarios.take(0), scorer.selector.scoring)
    for each in (Scorer(first_scenario, scorer.readers, scorer.functions), scorer):
        for name in job.settings["scored"]:
            each.compute_values(name, each.selector.select_point("start+0..end"), each.functions)
