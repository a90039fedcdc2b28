"""Tracks drawn from the range grid, and weighted by the exact prior and likelihood.

The draws are a fixed low-discrepancy set in antithetic pairs, so there is no seed. Their sampling error appears as
small steps between rows, and makes the estimates depend slightly on `zig_index`. A narrow or wrong prior can force a
new draw at every row, which is several times slower.
"""

import math
from typing import NamedTuple

import numpy as np

from tma.arrays import Floats
from tma.jit.decorator import kernel
from tma.tracking.batch.fit_measurements import FitMeasurements
from tma.tracking.batch.symmetric import add_scaled
from tma.tracking.posterior.model import (
    NoisePrior,
    SteadyTrackPrior,
    compute_log_likelihood,
    compute_speed,
    compute_track_density,
)
from tma.tracking.posterior.range_grid import NODE_COUNT, RangeGridNode, compute_log_volume, perturb_track

LOGISTIC_SCALE = 0.7  # Somewhat wider than a unit Gaussian, with heavier tails, so that weights stay bounded.
# The root of x⁴ = x + 1. Multiples of its inverse powers, modulo 1, form a low-discrepancy sequence in a cube.
PLASTIC_ROOT = 1.2207440846057596


class Deviates(NamedTuple):
    """Quasi-random numbers for each sample.

    `quantile` is the sample's quantile of the range grid's probability mass, in ascending order. `beta`, `across` and
    `along` are logistic deviates, and `log_density` is their joint log density.
    """

    quantile: Floats
    beta: Floats
    across: Floats
    along: Floats
    log_density: Floats


class WeightedSamples(NamedTuple):
    """Weighted tracks. `log_prior_ratio` is ln(prior / proposal), and `cost` is the sum of squared residuals so far."""

    beta: Floats
    w_across: Floats
    w_along: Floats
    q: Floats
    speed_mps: Floats
    course_rad: Floats
    log_prior_ratio: Floats
    cost: Floats
    weight: Floats


def generate_deviates(sample_count: int) -> Deviates:
    """Return the deviates in mirror-image pairs, so that mirrored input gives the mirrored estimate."""
    pairs = np.arange((sample_count + 1) // 2).repeat(2)
    uniform = (0.5 + np.outer(PLASTIC_ROOT ** -np.arange(1.0, 4.0), pairs + 1)) % 1
    beta, across, along = LOGISTIC_SCALE * np.log(uniform / (1 - uniform))
    side = np.resize([1.0, -1.0], len(pairs))
    log_density = np.log(uniform * (1 - uniform)).sum(axis=0)
    return Deviates((pairs + 0.5) / (pairs[-1] + 1), side * beta, side * across, along, log_density)


@kernel
def draw_samples(
    samples: WeightedSamples, nodes: list[RangeGridNode], deviates: Deviates, prior: SteadyTrackPrior
) -> None:
    """Draw each sample's track from the range grid.

    An interval between two nodes is selected by its probability mass, and ln range is uniform within it. The other
    parameters are distributed about the linear interpolation of the two nodes' tracks.
    """
    masses, interval, cumulative_mass = _compute_interval_masses(nodes), 0, 0.0
    for i in range(len(samples.q)):
        while interval < NODE_COUNT - 2 and cumulative_mass + masses[interval] < deviates.quantile[i]:
            interval, cumulative_mass = interval + 1, cumulative_mass + masses[interval]
        far = nodes[interval].track
        near = nodes[interval + 1].track
        fraction = (deviates.quantile[i] - cumulative_mass) / masses[interval]
        q = far[3] * (near[3] / far[3]) ** fraction
        centre = add_scaled(far, (q - far[3]) / (near[3] - far[3]), add_scaled(near, -1.0, far))
        factors = nodes[interval + (fraction > 0.5)].factors
        track = perturb_track(centre, factors, deviates.beta[i], deviates.across[i], deviates.along[i])
        samples.beta[i], samples.w_across[i], samples.w_along[i], samples.q[i] = track
        samples.speed_mps[i], samples.course_rad[i] = compute_speed(track), math.atan2(track[1], track[2])
        log_prior_ratio = math.log(compute_track_density(prior, track) / masses[interval]) + compute_log_volume(factors)
        samples.log_prior_ratio[i], samples.cost[i] = log_prior_ratio - deviates.log_density[i], 0.0


@kernel
def _compute_interval_masses(nodes: list[RangeGridNode]) -> Floats:
    masses, max_log_value, total = np.empty(NODE_COUNT - 1), -math.inf, 0.0
    for node in nodes:
        max_log_value = max(max_log_value, node.log_mass)
    for interval in range(NODE_COUNT - 1):
        masses[interval] = math.exp(nodes[interval].log_mass - max_log_value) + math.exp(
            nodes[interval + 1].log_mass - max_log_value
        )
        total += masses[interval]
    for interval in range(NODE_COUNT - 1):
        masses[interval] /= total
    return masses


@kernel(arithmetic="fast")
def accumulate_residual(samples: WeightedSamples, measurements: FitMeasurements, k: int) -> None:
    """Add the squared residual of measurement `k` to every sample's `cost`.

    With c the squared chord between the measured and predicted directions, the squared angle is about c + c² / 12. The
    relative error is 1e-3 at 30°, and unlike an arctangent the expression vectorises.
    """
    beta, w_across, w_along, q, cost = samples.beta, samples.w_across, samples.w_along, samples.q, samples.cost
    time_s = measurements.time_s[k]
    own_across_m = measurements.sensor_across_m[k]
    own_along_m = measurements.sensor_along_m[k]
    sin, cos = measurements.sin[k], measurements.cos[k]
    for i in range(len(q)):
        across = beta[i] + w_across[i] * time_s - q[i] * own_across_m
        along = 1 + w_along[i] * time_s - q[i] * own_along_m
        squared_chord = 2 - 2 * (sin * across + cos * along) / math.sqrt(across * across + along * along)
        cost[i] += squared_chord + squared_chord * squared_chord / 12


@kernel
def update_weights(samples: WeightedSamples, noise: NoisePrior, bearing_count: int) -> float:
    """Set weights that sum to 1, and return the effective sample size, or NaN if every sample has zero density."""
    weight, max_log_value, total, sum_of_squares = samples.weight, -math.inf, 0.0, 0.0
    for i in range(len(weight)):
        weight[i] = samples.log_prior_ratio[i] + compute_log_likelihood(noise, samples.cost[i], bearing_count)
        max_log_value = max(max_log_value, weight[i])
    for i in range(len(weight)):
        weight[i] = math.exp(weight[i] - max_log_value)
        total, sum_of_squares = total + weight[i], sum_of_squares + weight[i] ** 2
    for i in range(len(weight)):
        weight[i] /= total
    return total * total / sum_of_squares
