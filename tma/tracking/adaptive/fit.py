"""Gauss-Newton fit of a hypothesis's track to the averages, and its evidence.

The evidence is the marginal likelihood, with the track's continuous parameters integrated out. Let r be the whitened
residuals of the measurements and the prior, J their Jacobian, and RᵀR = JᵀJ. At the optimum, Laplace's approximation
gives

    ln evidence = c − |r|² / 2 − ln det R

where c holds the normalising constants of the prior and of the noise.
"""

import cmath
import math
from typing import NamedTuple

import numpy as np

from tma.arrays import Floats
from tma.jit.decorator import kernel
from tma.jit.lanes import LANE_COUNT, allocate_lanes
from tma.tracking.adaptive.averages import Averages
from tma.tracking.adaptive.equations import (
    POSITION_INDEX,
    count_unknowns,
    get_velocity_index,
    has_linear_prior,
    linearise_measurements,
    write_measurement_equations,
    write_prior_equations,
)
from tma.tracking.adaptive.factorisation import factorise_normal_equations, solve_factor
from tma.tracking.adaptive.hypothesis import (
    MAX_LEGS,
    NOISE_SCORE_COUNT,
    Hypothesis,
    allocate_hypotheses,
    compute_squared_norm,
    copy_hypothesis,
)
from tma.tracking.adaptive.kinematics import STATE_ROW_COUNT, allocate_time, evaluate_track
from tma.tracking.adaptive.noise import FILTER_COLUMN_COUNT, compute_whitening_gains, whiten_system
from tma.tracking.adaptive.prior import CURVE, DRIFT, START_COMPONENT_SD, STOP, MotionPrior, StructuredArray

MAX_ITERATIONS = 12
MAX_RELATIVE_STEP = 0.7  # The maximum relative change of the initial position or of a velocity in one step.
CONVERGENCE_GAIN = 0.3  # A fit has converged when a further step would raise the log likelihood by less than this.
# A fit is aborted when its predicted log evidence is about this far below `min_log_evidence`.
ABORT_MARGIN = 2.0


class FitWorkspace(NamedTuple):
    """Arrays that every fit reuses, since the inner functions cannot allocate any."""

    time: Floats
    states: Floats
    transposed: Floats
    system: Floats
    factor: Floats
    step: Floats
    error: Floats
    gains: Floats
    # The arguments and the result of the last `compute_whitening_gains`, which few moves change.
    gain_scores: Floats
    gain_scalars: Floats  # `tempering_sigma`, and the noise's log normaliser.
    best: Hypothesis


def allocate_workspace(averages: Averages) -> FitWorkspace:
    average_count, column_count = len(averages.time), 3 * MAX_LEGS + 2 * LANE_COUNT
    return FitWorkspace(
        time=allocate_time(averages.time),
        states=allocate_lanes(STATE_ROW_COUNT, average_count),
        transposed=allocate_lanes(column_count, average_count),
        system=allocate_lanes(average_count + column_count, column_count),
        factor=allocate_lanes(column_count, column_count),
        step=np.zeros(column_count),
        error=np.zeros(column_count),
        gains=np.zeros((average_count, FILTER_COLUMN_COUNT)),
        gain_scores=np.zeros((len(averages.channels), NOISE_SCORE_COUNT)),
        gain_scalars=np.full(2, np.nan),
        best=allocate_hypotheses(1, len(averages.channels)).select_by_index(0),
    )


@kernel(allocates=False)
def fit_track(
    hypothesis: Hypothesis,
    averages: Averages,
    prior: MotionPrior,
    tempering_sigma: float,
    min_log_evidence: float,
    workspace: FitWorkspace,
) -> bool:
    """Optimise the track in place and set its log evidence. Abort once that cannot reach `min_log_evidence`.

    Return whether the fit converged. If it did, `workspace` holds its Cholesky factor and the final, unapplied step.
    `tempering_sigma` is the standard deviation of the extra noise that annealing adds.

    A step along a curved valley of the cost often raises it before the next step lowers it, so steps are limited in
    length but never rejected.
    """
    header, legs, average_count = hypothesis.header[0], hypothesis.legs, len(averages.time)
    time, states, system, factor = workspace.time, workspace.states, workspace.system, workspace.factor
    noise_log_normaliser = _update_gains(averages, hypothesis.noise_scores, tempering_sigma, workspace)
    unknown_count, previous_gain, damping, best_evidence = count_unknowns(header.leg_count), np.inf, 1.0, -np.inf
    mark_stopped_legs(legs, header.leg_count, prior)
    for iteration in range(MAX_ITERATIONS):
        evaluate_track(header.initial_position, legs, header.leg_count, time, states)
        linearise_measurements(averages, states, workspace.transposed[unknown_count])
        write_measurement_equations(legs, header.leg_count, time, states, workspace.transposed, system)
        whiten_system(averages.channels, workspace.gains, system, unknown_count + 1)
        log_normaliser = write_prior_equations(hypothesis, prior, system, average_count) - noise_log_normaliser
        log_determinant, gain, cost = factorise_normal_equations(system, unknown_count, average_count, factor)
        # This is the log evidence that a full step would reach, if the problem were linear.
        predicted_evidence = log_normaliser - log_determinant - cost
        if not predicted_evidence + ABORT_MARGIN + 0.1 * gain > min_log_evidence:
            break
        for j in range(unknown_count):
            workspace.step[j] = factor[j, unknown_count]
        solve_factor(factor, unknown_count, workspace.step)
        if gain < CONVERGENCE_GAIN and predicted_evidence > best_evidence - ABORT_MARGIN:
            header.log_evidence = predicted_evidence
            return True
        if predicted_evidence - gain > best_evidence:
            best_evidence = predicted_evidence - gain
            copy_hypothesis(workspace.best, hypothesis)
        damping, previous_gain = (damping / 2 if gain > previous_gain and iteration > 1 else damping), gain
        apply_step(
            hypothesis,
            workspace.step,
            min(damping, MAX_RELATIVE_STEP / _compute_relative_step(hypothesis, prior, workspace.step)),
        )
    if best_evidence > min_log_evidence:
        copy_hypothesis(hypothesis, workspace.best)
    header.log_evidence = best_evidence
    return False


@kernel(inline=True, allocates=False)
def _update_gains(averages: Averages, noise_scores: Floats, tempering_sigma: float, workspace: FitWorkspace) -> float:
    """Run `compute_whitening_gains`, unless `workspace` has its result for these arguments."""
    scores, scalars = workspace.gain_scores, workspace.gain_scalars
    is_stale = scalars[0] != tempering_sigma
    for channel in range(len(scores)):
        for score in range(NOISE_SCORE_COUNT):
            is_stale |= scores[channel, score] != noise_scores[channel, score]
            scores[channel, score] = noise_scores[channel, score]
    if is_stale:
        scalars[0] = tempering_sigma
        scalars[1] = compute_whitening_gains(averages, noise_scores, tempering_sigma, workspace.gains)
    return scalars[1]


@kernel(allocates=False)
def mark_stopped_legs(legs: StructuredArray, leg_count: int, prior: MotionPrior) -> None:
    """Set each leg's `is_stopped`, and zero the velocity of the stopped legs.

    A stop persists through any CURVE or DRIFT. A moving leg with zero velocity is given a non-zero one, since its
    course would otherwise be undefined.
    """
    for k in range(leg_count):
        leg = legs[k]
        leg.is_stopped = leg.kind == STOP or (k > 0 and legs[k - 1].is_stopped != 0 and CURVE <= leg.kind <= DRIFT)
        if leg.is_stopped:
            leg.velocity = 0j
        elif leg.velocity == 0:
            leg.velocity = cmath.rect(0.3 * prior.nominal_speed, leg.turn_centre_rad)


@kernel(allocates=False)
def _compute_relative_step(hypothesis: Hypothesis, prior: MotionPrior, step: Floats) -> float:
    """Return the largest change that a step makes to any parameter, relative to that parameter's scale."""
    header, legs = hypothesis.header[0], hypothesis.legs
    max_square = compute_squared_norm(complex(step[POSITION_INDEX], step[POSITION_INDEX + 1])) / compute_squared_norm(
        header.initial_position
    )
    for k in range(header.leg_count):
        index = get_velocity_index(k)
        if k:
            max_square = max(max_square, (step[index - 1] / (4 * START_COMPONENT_SD)) ** 2)
        if not has_linear_prior(legs, k) or (k + 1 < header.leg_count and not has_linear_prior(legs, k + 1)):
            max_square = max(
                max_square,
                compute_squared_norm(complex(step[index], step[index + 1])) / compute_squared_norm(legs[k].velocity),
            )
    return math.sqrt(max_square)


@kernel(allocates=False)
def apply_step(hypothesis: Hypothesis, step: Floats, scale: float) -> None:
    header = hypothesis.header[0]
    header.initial_position += scale * complex(step[POSITION_INDEX], step[POSITION_INDEX + 1])
    for k in range(header.leg_count):
        leg, index = hypothesis.legs[k], get_velocity_index(k)
        leg.velocity = 0j if leg.is_stopped else leg.velocity + scale * complex(step[index], step[index + 1])
        if k:
            leg.start += scale * step[index - 1]
