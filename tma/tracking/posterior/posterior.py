"""The reference estimator for steady targets: the posterior median under a declared prior, with intervals."""

import math
from dataclasses import dataclass

import numpy as np

from tma.jit.decorator import kernel
from tma.tracking.batch.fit_measurements import build_fit_measurements, count_fit_rows
from tma.tracking.estimates import Estimates
from tma.tracking.estimator import Estimator
from tma.tracking.observations import Observations
from tma.tracking.posterior.model import MIN_SIGMA_RAD, NoisePrior, SteadyTrackPrior, build_prior
from tma.tracking.posterior.range_grid import build_range_grid
from tma.tracking.posterior.samples import (
    Deviates,
    WeightedSamples,
    accumulate_residual,
    draw_samples,
    generate_deviates,
    update_weights,
)
from tma.tracking.posterior.summary import summarise_samples
from tma.tracking.rows import RelativeState, get_first_scored_row, write_row
from tma.tracking.settings import declare_setting
from tma.units import Span

# Samples are redrawn when the effective sample size falls to this fraction of its value at the last draw.
REDRAW_FRACTION = 0.5
# That reference value is at least this fraction of the sample count, or a degenerate sample would never be redrawn.
MIN_REFERENCE_FRACTION = 0.25
MIN_EFFECTIVE_SIZE = 2.0


@dataclass(frozen=True, kw_only=True)
class GridPosterior(Estimator):
    """The posterior median of a steady target's range, course and speed under a declared prior, with intervals.

    Over constant-velocity tracks θ, given the n bearings so far:

        p(θ | bearings) ∝ p(θ) (k σ² + Σ wrap(bearing − predicted bearing)²)^(−(k + n) / 2),    k = `sigma_weight`.

    The integrals are computed by importance sampling. The samples are reweighted by each new bearing, and are redrawn
    once the effective sample size has halved, or is below an eighth of the sample count.
    """

    cost_us = 2000

    initial_range_km: Span = declare_setting(
        (2, 20), "The prior on range at the first bearing: log-uniform from low to high.", exclusive_minimum=0
    )
    target_speed_kt: Span = declare_setting(
        (3, 20),
        "The prior on speed: uniform from low to high, on any course.",
        minimum=0,
        upper_limits={"exclusive_minimum": 0},
    )
    prior_doubt: float = declare_setting(
        0.01,
        "The probability that range, and separately speed, comes from a much broader distribution than its prior, so "
        "that clear bearings can overrule the prior. At 0 its limits are hard.",
        minimum=0,
        maximum=1,
    )
    doubt_range_factor: float = declare_setting(
        5,
        "The broad distribution of range reaches this many times nearer and farther than initial_range_km.",
        minimum=1,
        maximum=100,
    )
    sigma_weight: float = declare_setting(
        8,
        "How many residuals the stated bearing deviation is worth. The lower it is, the sooner the residuals "
        "themselves set the noise level.",
        minimum=1,
        maximum=1_000_000,
    )
    samples: int = declare_setting(
        512,
        "The number of weighted tracks that stand for the posterior, rounded up to an even one. Time is nearly "
        "proportional to it.",
        minimum=64,
        maximum=1_000_000,
    )

    def compute_estimates(self, observations: Observations) -> Estimates:
        prior = build_prior(self.initial_range_km, self.target_speed_kt, self.prior_doubt, self.doubt_range_factor)
        deviates, estimates = generate_deviates(self.samples), Estimates.allocate_rows(observations.scored_starts[-1])
        scratch = WeightedSamples(*np.empty((len(WeightedSamples._fields), len(deviates.quantile))))
        for i, output_offset in enumerate(observations.scored_starts[:-1]):
            noise = NoisePrior(float(np.maximum(observations.sigma_rad[i], MIN_SIGMA_RAD)), float(self.sigma_weight))
            _track_scenario(observations, i, prior, noise, deviates, scratch, estimates, output_offset)
        return estimates


@kernel
def _track_scenario(
    observations: Observations,
    scenario: int,
    prior: SteadyTrackPrior,
    noise: NoisePrior,
    deviates: Deviates,
    samples: WeightedSamples,
    estimates: Estimates,
    output_offset: int,
) -> None:
    """Write one scenario's rows to `estimates`, starting at `output_offset`. `samples` is scratch storage."""
    first_row, end_row = get_first_scored_row(observations, scenario), observations.starts[scenario + 1]
    measurements = build_fit_measurements(observations, scenario, end_row)
    bearing_count = count_fit_rows(observations, scenario, first_row)
    covariance = np.zeros((4, 4))
    effective_size, redraw_threshold = 0.0, 0.0
    for row in range(first_row, end_row):
        has_bearing = not math.isnan(observations.bearing_rad[row])
        bearing_count += has_bearing
        if has_bearing and effective_size > 0:
            accumulate_residual(samples, measurements, bearing_count - 1)
            effective_size = update_weights(samples, noise, bearing_count)
        if bearing_count > 0 and not effective_size > redraw_threshold:
            draw_samples(samples, build_range_grid(measurements, bearing_count, prior, noise), deviates, prior)
            for k in range(bearing_count):
                accumulate_residual(samples, measurements, k)
            effective_size = update_weights(samples, noise, bearing_count)
            redraw_threshold = REDRAW_FRACTION * max(effective_size, MIN_REFERENCE_FRACTION * len(samples.weight))
        state = RelativeState(np.nan, np.nan, np.nan, np.nan)
        if effective_size > MIN_EFFECTIVE_SIZE:
            state = summarise_samples(samples, measurements, observations, row, covariance)
        write_row(
            estimates,
            output_offset + row - first_row,
            state,
            covariance,
            math.isfinite(state.east_m + covariance[0, 0]),
        )
