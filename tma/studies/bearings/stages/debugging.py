"""Run the estimator of a stage on one scenario, in this process."""

from typing import Any

import numpy as np

from tma.engine.canonical import Json
from tma.engine.job import Job
from tma.studies.bearings.measurement_models import load_stage_models
from tma.studies.bearings.scoring.scenario_columns import build_scenario_columns
from tma.studies.bearings.scoring.scorer import Scorer
from tma.studies.bearings.scoring.selection import Selector
from tma.studies.bearings.scoring.settings import build_scoring
from tma.studies.bearings.scoring.user_measures import load_measure_functions
from tma.studies.bearings.stages.estimation import bind_estimator, load_estimator_settings
from tma.studies.bearings.storage import open_observations, open_scenarios


def estimate_scenario(job: Job, scenario: int, scoring: Json) -> dict[str, Any]:
    """Return the columns of `tma.results`, and those of the user's measures, at every scored row of `scenario`."""
    observations = open_observations(job.inputs["data"], "whole_track" in job.settings, load_stage_models(job))
    if "model" in job.inputs:
        from tma.studies.bearings.stages.prediction import bind_model  # TensorFlow takes seconds to import.

        estimates = bind_model(job, observations)(np.array([scenario]))
    else:
        estimates = bind_estimator(job, observations, load_estimator_settings(job))(np.array([scenario]))
    selector = Selector(open_scenarios(job.inputs["data"]).take(scenario), build_scoring(scoring))
    scorer = Scorer(selector, {"it": estimates.select_rows}, load_measure_functions(selector.scoring, job.code_root))
    return build_scenario_columns(scorer, "it", "all") | {"scenario": scenario}
