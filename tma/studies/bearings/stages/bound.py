"""Compute the Cramér-Rao bound on one split, or the posterior bound if the problem has a prior or process noise."""

from tma.engine.canonical import write_json
from tma.engine.job import Job
from tma.studies.bearings.measurement_models import load_stage_models
from tma.studies.bearings.scenarios.prior_settings import build_prior_settings
from tma.studies.bearings.scenarios.priors import linearise_prior_at_truth
from tma.studies.bearings.scoring.bound import compute_bound_rows
from tma.studies.bearings.scoring.selection import Selector
from tma.studies.bearings.scoring.settings import build_scoring
from tma.studies.bearings.storage import open_scenarios
from tma.tracking.bounds import compute_cramer_rao_bounds
from tma.tracking.estimates import Estimates
from tma.tracking.posterior_bound import compute_posterior_bounds
from tma.tracking.truth import Scenarios


def compute_bound(job: Job) -> None:
    prior, intensity = job.settings.get("prior"), job.settings.get("process_noise_m2_s3", 0)

    def compute_posterior(scenarios: Scenarios) -> Estimates:
        return compute_posterior_bounds(
            linearise_prior_at_truth(scenarios, build_prior_settings(prior)) if prior else scenarios,
            intensity,
        )

    selector = Selector(open_scenarios(job.inputs["data"], load_stage_models(job)), build_scoring(job.settings))
    write_json(
        job.output / "metrics.json",
        list(compute_bound_rows(selector, compute_posterior if prior or intensity else compute_cramer_rao_bounds)),
    )
