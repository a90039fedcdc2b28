"""The proposal for importance sampling: a grid of initial ranges, with a Gaussian at each node.

Given bearings only, the range is uncertain and far from Gaussian. At a fixed range, however, the bearings are nearly
linear in the other track parameters, (β, w), so Laplace's approximation is accurate there.
"""

import math
from typing import NamedTuple

from tma.jit.decorator import kernel
from tma.tracking.batch.fit_measurements import FitMeasurements
from tma.tracking.batch.levenberg_marquardt import build_levenberg_marquardt
from tma.tracking.batch.normal_equations import accumulate_normal_equations, initialise_fit
from tma.tracking.batch.symmetric import SymmetricMatrix, Vector, add_scaled, dot, factorise_ldl, solve_ldl
from tma.tracking.posterior.model import (
    NoisePrior,
    SteadyTrackPrior,
    compute_broad_velocity_density,
    compute_log_likelihood,
    compute_pooled_variance,
    compute_range_density,
    compute_speed,
    compute_velocity_density,
    expand_band,
)

NODE_COUNT = 24
MAX_REFINEMENTS = 8
MAX_ITERATIONS = 30
CONVERGENCE_GAIN_NATS = 0.05
NEGLIGIBLE_NATS = 9.0
# The minimum relative half-width of the bands. A narrower one could fall between the nodes or the quadrature points.
MIN_PROPOSAL_HALF_WIDTH = 0.25
DENSITY_RATIO_FLOOR = 0.02  # Added to each node's ratio, in case no quadrature point is in the speed band.
BETA_PRECISION = 10.0  # The precision of a weak prior on β, which keeps it finite at ranges where no track fits.
QUADRATURE_POINTS = (-1.5, -0.7, -0.2, 0.2, 0.7, 1.5)


class RangeGridNode(NamedTuple):
    """The optimal track at one initial range, the factors of its precision, and the log posterior density there."""

    track: Vector
    factors: SymmetricMatrix
    log_mass: float


class NodeProblem(NamedTuple):
    measurements: FitMeasurements
    bearing_count: int
    noise: NoisePrior
    velocity_precision: float  # That of the broad prior on w.


class NodeFit(NamedTuple):
    """A track, minus its log density in nats, the Gauss-Newton step from it, and that step's predicted gain."""

    track: Vector
    cost: float
    factors: SymmetricMatrix
    step: Vector
    predicted_gain: float


@kernel
def build_range_grid(
    measurements: FitMeasurements, bearing_count: int, prior: SteadyTrackPrior, noise: NoisePrior
) -> list[RangeGridNode]:
    """Return nodes evenly spaced in ln range, from far to near. The grid is refined until it resolves the posterior."""
    range_m = expand_band(prior.range_m, MIN_PROPOSAL_HALF_WIDTH)
    speed_mps = expand_band(prior.speed_mps, MIN_PROPOSAL_HALF_WIDTH)
    prior = SteadyTrackPrior(range_m, prior.broad_range_m, speed_mps, prior.broad_weight)
    track, max_q = (0.0, 0.0, 0.0, 1 / prior.broad_range_m.high), 1 / prior.broad_range_m.low
    for _ in range(MAX_REFINEMENTS):
        nodes, spacing, max_log_mass = [], (max_q / track[3]) ** (1 / (NODE_COUNT - 1)), -math.inf
        for _ in range(NODE_COUNT):
            node = _fit_node(track, measurements, bearing_count, prior, noise)
            nodes.append(node)
            track, max_log_mass = (*node.track[:3], track[3] * spacing), max(max_log_mass, node.log_mass)
        first_node, last_node = 0, NODE_COUNT - 1
        while first_node < last_node - 1 and nodes[first_node + 1].log_mass < max_log_mass - NEGLIGIBLE_NATS:
            first_node += 1
        while last_node > first_node + 1 and nodes[last_node - 1].log_mass < max_log_mass - NEGLIGIBLE_NATS:
            last_node -= 1
        if last_node - first_node >= NODE_COUNT // 2:
            break
        track, max_q = nodes[first_node].track, nodes[last_node].track[3]
    return nodes


@kernel
def perturb_track(track: Vector, factors: SymmetricMatrix, z_beta: float, z_across: float, z_along: float) -> Vector:
    """Return `track` + L⁻ᵀ D^−½ z, which maps standard deviates z to a node's Gaussian."""
    along = z_along * math.sqrt(factors.cc)
    across = z_across * math.sqrt(factors.bb) - factors.cb * along
    beta = z_beta * math.sqrt(factors.aa) - factors.ba * across - factors.ca * along
    return add_scaled(track, 1.0, (beta, across, along, 0.0))


@kernel
def compute_log_volume(factors: SymmetricMatrix) -> float:
    return 0.5 * math.log(factors.aa * factors.bb * factors.cc)


@kernel(allocates=False)
def _fit_node(
    track: Vector, measurements: FitMeasurements, bearing_count: int, prior: SteadyTrackPrior, noise: NoisePrior
) -> RangeGridNode:
    """Optimise by Levenberg-Marquardt at fixed q, under the broad velocity prior, and apply Laplace's approximation."""
    q = track[3]
    problem = NodeProblem(measurements, bearing_count, noise, 1 / (q * prior.speed_mps.high) ** 2)
    warm_start = _evaluate_track(track, problem)
    cold_start = _evaluate_track(_build_constant_range_track(q, measurements, bearing_count), problem)
    start = warm_start if warm_start.cost < cold_start.cost else cold_start
    best, damping = _minimise_cost(start, problem, CONVERGENCE_GAIN_NATS), 0.0
    track, gain = _solve_step(best, damping)
    while gain > CONVERGENCE_GAIN_NATS:  # The last step, which was too small to be worth evaluating, is still taken.
        damping = _update_damping(damping, False)
        track, gain = _solve_step(best, damping)
    prior_mass = (
        compute_range_density(prior, 1 / q) * _compute_velocity_prior_ratio(track, best.factors, prior) / (q * q)
    )
    return RangeGridNode(track, best.factors, compute_log_volume(best.factors) - best.cost + math.log(prior_mass))


@kernel
def _build_constant_range_track(q: float, measurements: FitMeasurements, bearing_count: int) -> Vector:
    """Return the track that lies on the first and last bearings, at the range 1 / `q` on both."""
    last_index = bearing_count - 1
    per_s = 1 / measurements.time_s[last_index] if measurements.time_s[last_index] > 0 else 0.0
    across = q * measurements.sensor_across_m[last_index] + measurements.sin[last_index]
    along = q * measurements.sensor_along_m[last_index] + measurements.cos[last_index]
    return 0.0, across * per_s, (along - 1) * per_s, q


@kernel(allocates=False)
def _evaluate_track(track: Vector, problem: NodeProblem) -> NodeFit:
    """Return the fit at `track`. The last row of its normal equations is the identity's, so that q does not change."""
    (beta, w_across, w_along, _), (measurements, bearing_count, noise, velocity_precision) = track, problem
    fit = accumulate_normal_equations(initialise_fit(track), measurements, bearing_count)
    m, g, p = fit.information, fit.gradient, 1 / compute_pooled_variance(noise, fit.cost, bearing_count)
    aa, bb, cc = p * m.aa + BETA_PRECISION, p * m.bb + velocity_precision, p * m.cc + velocity_precision
    factors = factorise_ldl(SymmetricMatrix(aa, p * m.ba, bb, p * m.ca, p * m.cb, cc, 0.0, 0.0, 0.0, 1.0), 0.0)
    prior_gradient = BETA_PRECISION * beta, velocity_precision * w_across, velocity_precision * w_along, 0.0
    gradient = add_scaled((p * g[0], p * g[1], p * g[2], 0.0), -1.0, prior_gradient)
    cost = dot(prior_gradient, track) / 2 - compute_log_likelihood(noise, fit.cost, bearing_count)
    step = solve_ldl(factors, gradient)
    return NodeFit(track, cost, factors, step, dot(step, gradient) / 2)


@kernel(inline=True)
def _solve_step(fit: NodeFit, damping: float) -> tuple[Vector, float]:
    """Damp with the precision itself, which shortens the step and needs no new factorisation."""
    step_size = 1 / (1 + damping)
    return add_scaled(fit.track, step_size, fit.step), step_size * fit.predicted_gain


@kernel(inline=True)
def _update_damping(damping: float, is_accepted: bool) -> float:
    """Return to the full step after an accepted one, and divide the step by 3 after a rejected one."""
    return 0.0 if is_accepted else 3 * damping + 2


_minimise_cost = build_levenberg_marquardt(
    _evaluate_track, _solve_step, MAX_ITERATIONS, relative_tolerance=0.0, update_damping=_update_damping
)


@kernel
def _compute_velocity_prior_ratio(track: Vector, factors: SymmetricMatrix, prior: SteadyTrackPrior) -> float:
    """Return the mean ratio of the declared velocity prior to the broad one, over a node's Gaussian.

    The mean is evaluated at QUADRATURE_POINTS along the line of sight, where the velocity is least certain.
    """
    ratio = DENSITY_RATIO_FLOOR
    for z_along in QUADRATURE_POINTS:
        speed_mps = min(compute_speed(perturb_track(track, factors, 0.0, 0.0, z_along)), 2 * prior.speed_mps.high)
        ratio += (
            compute_velocity_density(prior, speed_mps)
            / compute_broad_velocity_density(prior, speed_mps)
            / len(QUADRATURE_POINTS)
        )
    return ratio
