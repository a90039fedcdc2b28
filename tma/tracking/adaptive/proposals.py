"""Proposal moves for reversible-jump Markov chain Monte Carlo (Green, Biometrika 82(4), 1995).

`propose_move` modifies a hypothesis in place, and returns ln(prior ratio × proposal ratio). The sampler adds the change
in log evidence to get the log acceptance ratio. The result is 0 for an independent draw from the prior, and −∞ for an
invalid move. A move may also modify the fitted track, but only as the initial value for the next fit.
"""

import cmath
import math

import numpy as np

from tma.arrays import Floats
from tma.jit.decorator import kernel
from tma.simulation.streams import Stream, draw_unit_uniform
from tma.tracking.adaptive.averages import Averages
from tma.tracking.adaptive.hypothesis import MAX_LEGS, NOISE_SCORE_COUNT, OWN_FAST, Hypothesis, StructuredScalar
from tma.tracking.adaptive.prior import START_COMPONENT_SD, MotionPrior, StructuredArray
from tma.tracking.adaptive.prior_density import (
    compute_manoeuvre_log_prior,
    compute_scale_log_prior,
    draw_initial_speed,
    draw_manoeuvre,
    draw_normal,
)

# This fraction of new manoeuvres is proposed near the end of the track, where they are least certain and affect the
# current state most. Their start times t have a density proportional to t^(LATE_BIRTH_EXPONENT − 1).
LATE_BIRTH_FRACTION, LATE_BIRTH_EXPONENT = 0.25, 8.0
# Several channels have more noise parameters, so they get more moves. This fraction of those is of the shared ones.
EXTRA_NOISE_MOVE_FRACTION, SHARED_MOVE_FRACTION = 0.15, 0.5


@kernel(allocates=False)
def propose_move(hypothesis: Hypothesis, averages: Averages, prior: MotionPrior, stream: Stream) -> float:
    header, legs, uniform = hypothesis.header[0], hypothesis.legs, draw_unit_uniform(stream)
    if len(averages.channels) > 1 and draw_unit_uniform(stream) < EXTRA_NOISE_MOVE_FRACTION:
        return _perturb_noise(hypothesis.noise_scores, stream)
    if uniform < 0.08:
        return _perturb_range(header, legs, prior, stream)
    if uniform < 0.13:
        return _perturb_first_leg(legs[0], prior, stream)
    if uniform < 0.21:
        return _perturb_noise(hypothesis.noise_scores, stream)
    if uniform < 0.29:
        return _mirror_radial_velocity(legs, header.leg_count, averages, stream)
    # Birth and death moves are proposed with equal probability, so those factors cancel in the ratio.
    leg_index = 1 + int(draw_unit_uniform(stream) * (header.leg_count - 1))
    old_log_prior = compute_manoeuvre_log_prior(legs, header.leg_count, prior)
    if uniform < 0.50:
        log_ratio = _add_manoeuvre(header, legs, prior, stream)
    elif header.leg_count == 1:
        return -np.inf
    elif uniform < 0.71:
        log_ratio = _remove_manoeuvre(header, legs, leg_index, prior, stream)
    elif uniform < 0.77:
        log_ratio = _remove_manoeuvre(header, legs, leg_index, prior, stream) + _add_manoeuvre(
            header, legs, prior, stream
        )
    elif uniform < 0.92:
        log_ratio = _resample_kind(legs, leg_index, prior, stream)
    else:
        log_ratio = _perturb_timing(legs, leg_index, prior, stream)
    for k in range(1, header.leg_count):
        if not legs[k - 1].start_centre <= legs[k].start_centre <= 1:
            return -np.inf
    return log_ratio + compute_manoeuvre_log_prior(legs, header.leg_count, prior) - old_log_prior


@kernel(allocates=False)
def _perturb_range(header: StructuredScalar, legs: StructuredArray, prior: MotionPrior, stream: Stream) -> float:
    """Take a random-walk step in `header.log_range_centre`.

    A more distant target must be faster to give the same bearings, so with probability 1/2 the log speed takes the same
    step.
    """
    old_log_prior = compute_scale_log_prior(header, legs, prior)
    change = 1.5 * prior.log_range_component_sd * draw_normal(stream)
    header.log_range_centre += change
    if draw_unit_uniform(stream) < 0.5:
        legs[0].log_speed_centre += change
    return compute_scale_log_prior(header, legs, prior) - old_log_prior


@kernel(allocates=False)
def _mirror_radial_velocity(legs: StructuredArray, leg_count: int, averages: Averages, stream: Stream) -> float:
    """Reverse the velocity along the line of sight on consecutive legs, which swaps closing and opening targets.

    The two modes give nearly the same bearings, and small steps rarely move between them. The move depends on the
    fitted track, so treating it as symmetric is an approximation.
    """
    first_leg = int(draw_unit_uniform(stream) * leg_count)
    last_leg = (
        leg_count - 1
        if draw_unit_uniform(stream) < 0.4
        else first_leg + int(draw_unit_uniform(stream) * (leg_count - first_leg))
    )
    old_course = cmath.phase(legs[0].velocity)
    for k in range(first_leg, last_leg + 1):
        midpoint, average_index = (legs[k].start + (legs[k + 1].start if k + 1 < leg_count else 1.0)) / 2, 0
        while average_index + 1 < averages.channels[0].end_index and averages.time[average_index] < midpoint:
            average_index += 1
        legs[k].velocity = -legs[k].velocity.conjugate() * averages.value[average_index] * averages.value[average_index]
    legs[0].turn_centre_rad += cmath.phase(legs[0].velocity) - old_course
    for k in range(max(first_leg, 1), min(last_leg + 2, leg_count)):
        turn = legs[k].velocity * legs[k - 1].velocity.conjugate()
        legs[k].turn_centre_rad = math.copysign(legs[k].turn_centre_rad, turn.imag)
    return 0.0


@kernel(allocates=False)
def _perturb_first_leg(leg: StructuredScalar, prior: MotionPrior, stream: Stream) -> float:
    if draw_unit_uniform(stream) < 0.6:
        draw_initial_speed(leg, prior, stream)
    else:
        leg.turn_centre_rad += 1.5 * draw_normal(stream)
    return 0.0


@kernel(allocates=False)
def _perturb_noise(scores: Floats, stream: Stream) -> float:
    """Change some of one channel's noise scores z to √(1 − a²) z + a ε, which preserves their standard normal prior."""
    channel, step_size = int(draw_unit_uniform(stream) * len(scores)), min(1.0, 2.5 * draw_unit_uniform(stream) ** 2)
    channel = 0 if len(scores) > 1 and draw_unit_uniform(stream) < SHARED_MOVE_FRACTION else channel
    for score in range(NOISE_SCORE_COUNT if len(scores) > 1 else OWN_FAST):
        if draw_unit_uniform(stream) < (0.6 if len(scores) == 1 else 0.35):
            scores[channel, score] = math.sqrt(1 - step_size**2) * scores[channel, score] + step_size * draw_normal(
                stream
            )
    return 0.0


@kernel(allocates=False)
def _add_manoeuvre(header: StructuredScalar, legs: StructuredArray, prior: MotionPrior, stream: Stream) -> float:
    """Insert a manoeuvre at a random time. This is the birth move, and `_remove_manoeuvre` is the death move."""
    if header.leg_count == MAX_LEGS or prior.kind_probabilities[0] == 0:
        return -np.inf
    start, k = draw_unit_uniform(stream), header.leg_count
    if draw_unit_uniform(stream) < LATE_BIRTH_FRACTION:
        start **= 1 / LATE_BIRTH_EXPONENT
    while legs[k - 1].start_centre > start:
        legs[k] = legs[k - 1]
        k -= 1
    header.leg_count += 1
    leg, log_probability = legs[k], draw_manoeuvre(legs[k], prior, stream)
    leg.start_centre, leg.start, leg.velocity = start, start, legs[k - 1].velocity
    change = cmath.rect(1.0, (0.3 + 1.3 * draw_unit_uniform(stream)) * leg.turn_centre_rad)
    # Initialise the fit with a track that is unchanged over most of its duration.
    if k == 1 and draw_unit_uniform(stream) > start:
        legs[0].velocity *= change.conjugate() * (1 / abs(change) ** 2)
        header.initial_position += start * (leg.velocity - legs[0].velocity)
    elif k == header.leg_count - 1:
        leg.velocity *= change
    return -log_probability - math.log(_compute_start_density(start) * (header.leg_count - 1))


@kernel(allocates=False)
def _compute_start_density(start: float) -> float:
    return 1 - LATE_BIRTH_FRACTION + LATE_BIRTH_FRACTION * LATE_BIRTH_EXPONENT * start ** (LATE_BIRTH_EXPONENT - 1)


@kernel(allocates=False)
def _remove_manoeuvre(
    header: StructuredScalar, legs: StructuredArray, leg_index: int, prior: MotionPrior, stream: Stream
) -> float:
    """Delete the manoeuvre at `leg_index`, and merge the adjacent legs with their time-weighted mean velocity."""
    log_ratio = math.log(
        prior.kind_probabilities[legs[leg_index].kind]
        * _compute_start_density(legs[leg_index].start_centre)
        * (header.leg_count - 1)
    )
    header.leg_count -= 1
    previous_leg, end_time = legs[leg_index - 1], legs[leg_index + 1].start if leg_index < header.leg_count else 1.0
    fraction = min(max((end_time - legs[leg_index].start) / (end_time - previous_leg.start), 0.0), 1.0)
    previous_leg.velocity += fraction * (legs[leg_index].velocity - previous_leg.velocity)
    for k in range(leg_index, header.leg_count):
        legs[k] = legs[k + 1]
    return log_ratio


@kernel(allocates=False)
def _resample_kind(legs: StructuredArray, leg_index: int, prior: MotionPrior, stream: Stream) -> float:
    leg = legs[leg_index]
    log_ratio, duration = math.log(prior.kind_probabilities[leg.kind]), leg.duration
    log_ratio -= draw_manoeuvre(leg, prior, stream)
    _shift_start(leg, (duration - leg.duration) / 2)
    return log_ratio


@kernel(allocates=False)
def _perturb_timing(legs: StructuredArray, leg_index: int, prior: MotionPrior, stream: Stream) -> float:
    leg = legs[leg_index]
    if draw_unit_uniform(stream) < 0.5:
        leg.start_centre += 2.5 * START_COMPONENT_SD * draw_normal(stream)
        return 0.0
    kind, duration = prior.manoeuvres[leg.kind], leg.duration
    leg.duration *= math.exp(0.5 * draw_normal(stream))
    _shift_start(leg, (duration - leg.duration) / 2)
    old_log_ratio, new_log_ratio = math.log(duration / kind.duration_s), math.log(leg.duration / kind.duration_s)
    return (old_log_ratio**2 - new_log_ratio**2) / (2 * kind.duration_log_sd**2)


@kernel(allocates=False)
def _shift_start(leg: StructuredScalar, delay: float) -> None:
    leg.start_centre += delay
    leg.start += delay
