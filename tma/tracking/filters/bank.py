"""A bank of Gaussian filters, each initialised at a different range."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from tma.arrays import Floats
from tma.jit.decorator import kernel
from tma.tracking.contents import FREQUENCY, MEASUREMENTS, SENSORS
from tma.tracking.estimator import BankSettings
from tma.tracking.filters import linearisation as methods
from tma.tracking.filters.base import ProblemShape
from tma.tracking.filters.driver import FilterKernels
from tma.tracking.filters.kalman import Gaussian, Likelihood, StateLayout, predict_constant_velocity, to_log_likelihood
from tma.tracking.filters.linearisation import Linearisation, build_linearisation
from tma.tracking.filters.mixture import MixtureFilter
from tma.tracking.filters.range_cells import GaussianMixture, PriorBounds, split_bounds, split_prior
from tma.tracking.filters.sigma_points import build_sigma_rule
from tma.tracking.filters.updates import update_gaussian
from tma.tracking.observations import Observations
from tma.tracking.reports import MeasurementTable, Report, get_entries, get_report, remove_bearing
from tma.tracking.settings import declare_setting
from tma.units import DEGREE

MIN_LOG_WEIGHT = -40.0  # A filter is pruned when its log weight, relative to the maximum, falls to this.
METHODS = {
    "ekf": methods.JACOBIAN,
    "ukf": methods.SIGMA_POINTS,
    "ckf": methods.SIGMA_POINTS,
    "log_polar_ekf": methods.LOG_POLAR,
    "modified_polar_ekf": methods.MODIFIED_POLAR,
    "shifted_rayleigh": methods.SHIFTED_RAYLEIGH,
}


class BankConfig(NamedTuple):
    linearisation: Linearisation
    process_noise_m2_s3: float
    bounds: PriorBounds
    error_sigma_rad: Floats
    error_time_constant_s: Floats


class BankBelief(NamedTuple):
    """The `mean` and `covariance` of the weighted mixture, and the fields of its `GaussianMixture`."""

    mean: Floats
    covariance: Floats
    means: Floats
    covariances: Floats
    log_weights: Floats
    total_weight: Floats  # [1]


@kernel(inline=True)
def _get_mixture(belief: BankBelief) -> GaussianMixture:
    return GaussianMixture(belief.means, belief.covariances, belief.log_weights)


@kernel
def _initialise_bank(
    belief: BankBelief, config: BankConfig, report: Report, has_prior: bool, includes_bearing: bool
) -> None:
    mixture = _get_mixture(belief)
    mixture.means.fill(0)
    mixture.covariances.fill(0)
    if has_prior:
        split_prior(mixture, Gaussian(belief.mean, belief.covariance), report, includes_bearing)
    else:
        split_bounds(mixture, config.bounds, report)
    _initialise_correlated_errors(mixture, config.error_sigma_rad, report.x_m, report.y_m, includes_bearing)
    _merge_mixture(belief)


def expand_prior(belief: BankBelief, config: BankConfig, report: Report, includes_bearing: bool) -> None:
    _initialise_bank(belief, config, report, True, includes_bearing)


def initialise_belief(
    belief: BankBelief,
    config: BankConfig,
    observations: Observations,
    table: MeasurementTable | None,
    scenario: int,
    row: int,
) -> bool:
    report = get_report(observations, scenario, row)
    _initialise_bank(belief, config, report, False, True)
    update_belief(belief, config, remove_bearing(report), get_entries(table, row, row + 1))
    return True


def predict_belief(belief: BankBelief, config: BankConfig, step_s: float) -> None:
    for i in range(len(belief.log_weights)):
        if belief.log_weights[i] > MIN_LOG_WEIGHT:
            member = Gaussian(belief.means[i], belief.covariances[i])
            predict_constant_velocity(member, len(member.mean), 2, step_s, config.process_noise_m2_s3, False)
    for term in range(len(config.error_sigma_rad)):
        time_constants = step_s / config.error_time_constant_s[term]
        _predict_correlated_error(_get_mixture(belief), 4 + term, config.error_sigma_rad[term], time_constants)


def update_belief(belief: BankBelief, config: BankConfig, report: Report, entries: Floats | None) -> Likelihood:
    for i in range(len(belief.log_weights)):
        if belief.log_weights[i] > MIN_LOG_WEIGHT:
            member = Gaussian(belief.means[i], belief.covariances[i])
            likelihood = update_gaussian(member, len(member.mean), config.linearisation, report, entries, 1.0)
            belief.log_weights[i] += to_log_likelihood(likelihood)
        else:
            belief.log_weights[i] = -np.inf
    return Likelihood(-2 * _merge_mixture(belief), 1.0)


@kernel
def _initialise_correlated_errors(
    mixture: GaussianMixture, sigmas_rad: Floats, x_m: float, y_m: float, includes_bearing: bool
) -> None:
    """Initialise the states of the correlated bearing errors, which follow (x, y, vx, vy).

    If a filter's position was initialised on the first bearing, an error in that bearing rotates the position about the
    sensor. The position is then correlated with the error.
    """
    for i in range(len(mixture.means)):
        covariance, coupling = mixture.covariances[i], 1.0 if includes_bearing else 0.0
        per_rad = coupling * (y_m - mixture.means[i, 1]), coupling * (mixture.means[i, 0] - x_m)
        for term in range(len(sigmas_rad)):
            covariance[4 + term, 4 + term] = variance = sigmas_rad[term] * sigmas_rad[term]
            for j in range(2):
                covariance[j, 4 + term] = covariance[4 + term, j] = variance * per_rad[j]
                for k in range(2):
                    covariance[j, k] += variance * per_rad[j] * per_rad[k]


@kernel
def _predict_correlated_error(mixture: GaussianMixture, index: int, sigma_rad: float, time_constants: float) -> None:
    """Predict the Gauss-Markov error at `index` of every filter. `time_constants` is the step ÷ the time constant."""
    decay = math.exp(-time_constants)
    for i in range(len(mixture.means)):
        mixture.means[i, index] *= decay
        for k in range(mixture.means.shape[1]):
            mixture.covariances[i, index, k] *= decay
            mixture.covariances[i, k, index] *= decay
        mixture.covariances[i, index, index] += (1 - decay * decay) * sigma_rad * sigma_rad


@kernel
def _merge_mixture(belief: BankBelief) -> float:
    """Shift the log weights so that the maximum is 0, and write the mixture's moments, or NaN if all are pruned.

    Returns the logarithm of the factor by which the total weight has changed since the previous call.
    """
    mean, covariance, means, covariances, log_weights, total_weight = belief
    best, total = -np.inf, 0.0
    for log_weight in log_weights:
        best = log_weight if log_weight > best else best
    mean.fill(0 if best > -np.inf else np.nan)
    covariance.fill(0)
    for i in range(len(log_weights)):
        log_weights[i] -= best
        if log_weights[i] > MIN_LOG_WEIGHT:
            weight = math.exp(log_weights[i])
            total += weight
            fraction = weight / total
            for j in range(4):
                for k in range(4):
                    between = (1 - fraction) * (means[i, j] - mean[j]) * (means[i, k] - mean[k])
                    covariance[j, k] += fraction * (covariances[i, j, k] + between - covariance[j, k])
            for j in range(4):
                mean[j] += fraction * (means[i, j] - mean[j])
    log_change = best + math.log(total / total_weight[0])
    total_weight[0] = total
    return log_change


@dataclass(frozen=True, kw_only=True)
class RangeParameterisedFilter(BankSettings, MixtureFilter):
    """A bank of Gaussian filters for a steady target, each of which starts at its own range.

    It is from Peach (IEE Proceedings on Control Theory and Applications 142(1), 1995). The bounds on range and speed,
    and `starting_courses`, apply where the problem has no prior. The filter then starts at the first bearing.

    The prior is split into log-spaced range cells, each narrow enough for one Gaussian filter. A measurement θ updates
    every filter, and multiplies its weight by its likelihood of θ. The estimate has the moments of the mixture:

        wᵢ ∝ wᵢ pᵢ(θ),      m = Σ wᵢ mᵢ,      P = Σ wᵢ (Pᵢ + (mᵢ − m) (mᵢ − m)ᵀ)
    """

    reads = (SENSORS, FREQUENCY, MEASUREMENTS)
    revision = 2
    kernels = FilterKernels(expand_prior, initialise_belief, predict_belief, update_belief)

    filter: Literal["ekf", "ukf", "ckf", "log_polar_ekf", "modified_polar_ekf", "shifted_rayleigh"] = declare_setting(
        "shifted_rayleigh", "The filter that the bank is made of."
    )
    starting_courses: int = declare_setting(
        4, "Cells that the course is divided into. The published bank has 1.", minimum=1, maximum=32
    )

    def allocate_belief(self, shape: ProblemShape) -> BankBelief:
        size = 4 + len(self.correlated_error) + shape.tone_count
        count = self.starting_ranges * (1 if shape.has_prior else self.starting_courses)
        members = np.zeros((count, size)), np.zeros((count, size, size)), np.zeros(count)
        return BankBelief(*Gaussian.from_size(4), *members, np.ones(1))

    def build_config(self, shape: ProblemShape) -> BankConfig:
        tone_offset = 4 + len(self.correlated_error)
        beta, kappa = (2, -1) if self.filter == "ukf" else (0, 0)
        return BankConfig(
            build_linearisation(
                METHODS[self.filter],
                StateLayout(4, 4, tone_offset, tone_offset + shape.tone_count),
                build_sigma_rule(1, beta, kappa, "line_of_sight", 4),
            ),
            self.resolve_process_noise(shape.process_noise_m2_s3),
            PriorBounds(self.initial_range_m, self.target_speed_mps, self.starting_courses),
            np.array([term.sigma_deg * DEGREE for term in self.correlated_error], float),
            np.array([term.time_constant_s for term in self.correlated_error], float),
        )
