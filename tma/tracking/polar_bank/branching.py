"""Branching of hypotheses on possible target manoeuvres, and unbiased pruning of the bank."""

import math
from typing import NamedTuple

import numpy as np

from tma.arrays import Floats
from tma.jit.decorator import kernel
from tma.simulation.streams import Stream, draw_unit_uniform
from tma.tracking.polar_bank.hypotheses import Bank, Hypothesis, copy_hypothesis
from tma.units import Span

# The fraction of the bank that each branching step fills with new hypotheses.
BIRTH_FRACTION = 0.2
NEGLIGIBLE_WEIGHT = 1e-25
# Each new hypothesis represents a Gaussian neighbourhood of turn angles and start times.
TURN_SD_RAD, TIMING_SD_FRACTION = 0.15, 0.3
# A manoeuvre takes minutes to affect the bearings, so pruning counts a hypothesis's weight times GRACE_WEIGHT_FACTOR
# until GRACE_PERIOD_S after its manoeuvre ends.
GRACE_PERIOD_S, GRACE_WEIGHT_FACTOR = 300.0, 5.0
# Multiples of these irrational numbers, modulo 1, form a low-discrepancy sequence in four dimensions.
KRONECKER_INCREMENTS = ((math.sqrt(5) - 1) / 2, math.sqrt(2) - 1, math.sqrt(3) - 1, math.sqrt(7) - 2)


class ManoeuvrePrior(NamedTuple):
    """The prior on a target's manoeuvres."""

    rate_per_s: float
    rate_weight: float
    min_separation_s: float
    turn_probability: float
    turn_rad: Span
    turn_rate_rad_s: Span
    speed_change_in_turn_probability: float
    speed_change_sd_mps: float


STEADY = ManoeuvrePrior(0.0, 0.0, 0.0, 0.0, (0.0, 0.0), (0.0, 0.0), 0.0, 0.0)


class BranchWindow(NamedTuple):
    """The period in which new manoeuvres start. `exposure_s` is how long manoeuvres had been possible before it."""

    start_s: float
    end_s: float
    exposure_s: float


@kernel
def normalise_weights(bank: Bank, count: int, total: float) -> int:
    """Divide the weights by `total`, drop those of NEGLIGIBLE_WEIGHT or less, and return the remaining count."""
    hypotheses, scale = bank.hypotheses, 1 / total
    for k in range(count - 1, -1, -1):
        hypotheses[k].weight *= scale
        if not hypotheses[k].weight > NEGLIGIBLE_WEIGHT:
            count -= 1
            copy_hypothesis(bank, count, k)
    return count


@kernel
def branch_hypotheses(
    bank: Bank, count: int, max_count: int, prior: ManoeuvrePrior, window: BranchWindow, stream: Stream, side: float
) -> int:
    """Spawn hypotheses that begin a manoeuvre in `window`, and return the new hypothesis count.

    Each parent's weight is reduced by the probability that it manoeuvres in `window`. Parents are sampled in proportion
    to the square root of that probability, so that unlikely ones still get children. The children's importance weights
    correct for this.
    """
    max_births = max(1, int(BIRTH_FRACTION * max_count))
    count = _prune_hypotheses(bank, count, max_count - max_births, window.start_s, draw_unit_uniform(stream))
    hypotheses, probability, total = bank.hypotheses, bank.scratch[0, 0], 0.0
    for k in range(count):
        probability[k] = hypotheses[k].weight * _compute_manoeuvre_probability(hypotheses[k], prior, window)
        total += math.sqrt(probability[k])
    if total == 0:
        return count
    offsets = (
        draw_unit_uniform(stream),
        draw_unit_uniform(stream),
        draw_unit_uniform(stream),
        draw_unit_uniform(stream),
    )
    accumulator = draw_unit_uniform(stream)
    birth_count = 0
    for k in range(count):
        expected = max_births * math.sqrt(probability[k]) / total
        accumulator += expected
        while accumulator >= 1 and birth_count < max_births:
            copy_hypothesis(bank, k, count + birth_count)
            hypotheses[count + birth_count].weight = probability[k] / expected
            _assign_manoeuvre(hypotheses[count + birth_count], prior, window, offsets, birth_count, side)
            accumulator, birth_count = accumulator - 1, birth_count + 1
        hypotheses[k].weight -= probability[k]
    return count + birth_count


@kernel(inline=True)
def _compute_manoeuvre_probability(h: Hypothesis, prior: ManoeuvrePrior, window: BranchWindow) -> float:
    """Return the probability that hypothesis `h` begins a manoeuvre in `window`.

    The rate has a gamma prior, which each hypothesis updates with its `manoeuvre_count`.
    """
    available_s = max(0.0, window.end_s - max(window.start_s, h.end_s + prior.min_separation_s))
    rate_per_s = (prior.rate_weight + h.manoeuvre_count) / (prior.rate_weight / prior.rate_per_s + window.exposure_s)
    return rate_per_s * available_s / (1 + rate_per_s * available_s)


@kernel
def _assign_manoeuvre(
    h: Hypothesis,
    prior: ManoeuvrePrior,
    window: BranchWindow,
    offsets: tuple[float, ...],
    birth_index: int,
    side: float,
) -> None:
    u_angle = (offsets[0] + birth_index * KRONECKER_INCREMENTS[0]) % 1
    u_rate = (offsets[1] + birth_index * KRONECKER_INCREMENTS[1]) % 1
    u_delay = (offsets[2] + birth_index * KRONECKER_INCREMENTS[2]) % 1
    u_kind = (offsets[3] + birth_index * KRONECKER_INCREMENTS[3]) % 1
    turn_rad = prior.turn_rad[0] + abs(2 * u_angle - 1) * (prior.turn_rad[1] - prior.turn_rad[0])
    duration_s = turn_rad / (prior.turn_rate_rad_s[0] + u_rate * (prior.turn_rate_rad_s[1] - prior.turn_rate_rad_s[0]))
    is_turn = u_kind < prior.turn_probability
    changes_speed = not is_turn or u_kind < prior.turn_probability * prior.speed_change_in_turn_probability
    h.start_s = window.start_s + u_delay * (window.end_s - window.start_s)
    h.end_s, h.manoeuvre_count = h.start_s + duration_s, h.manoeuvre_count + 1
    h.turn_rad = side * math.copysign(turn_rad, u_angle - 0.5) if is_turn else 0.0
    h.turn_sd_rad = TURN_SD_RAD if is_turn else 0.0
    h.speed_sd_mps = prior.speed_change_sd_mps if changes_speed else 0.0
    h.timing_sd_s = TIMING_SD_FRACTION * (window.end_s - window.start_s + duration_s / 2)


@kernel
def _prune_hypotheses(bank: Bank, count: int, max_count: int, now_s: float, accumulator: float) -> int:
    """Prune the bank to about `max_count` hypotheses without bias, and return the remaining count.

    Each is retained with probability min(1, c √weight), and its weight is divided by that probability. The initial
    value of `accumulator` is the uniform offset of the systematic sampling.
    """
    if count <= max_count:
        return count
    hypotheses, priority, is_retained = bank.hypotheses, bank.scratch[0, 0], bank.scratch[0, 1]
    for k in range(count):
        is_recent = hypotheses[k].end_s + GRACE_PERIOD_S > now_s
        priority[k] = math.sqrt(hypotheses[k].weight * (GRACE_WEIGHT_FACTOR if is_recent else 1.0))
    scale = _solve_inclusion_scale(priority, count, max_count)
    for k in range(count):
        probability = min(1.0, scale * priority[k])
        accumulator += probability
        is_retained[k] = accumulator >= 1
        hypotheses[k].weight *= is_retained[k] / probability
        accumulator -= is_retained[k]
    return normalise_weights(bank, count, _sum_weights(bank, count))


@kernel
def _solve_inclusion_scale(priority: Floats, count: int, max_count: int) -> float:
    """Return the c for which min(1, c × `priority`) sums to `max_count`."""
    scale, saturated_count = 0.0, -1
    while True:
        new_saturated_count, unsaturated_sum = 0, 0.0
        for k in range(np.uint64(count)):
            new_saturated_count += scale * priority[k] >= 1
            unsaturated_sum += priority[k] if scale * priority[k] < 1 else 0.0
        if new_saturated_count <= saturated_count or new_saturated_count >= max_count:
            return scale
        scale, saturated_count = (max_count - new_saturated_count) / unsaturated_sum, new_saturated_count


@kernel
def _sum_weights(bank: Bank, count: int) -> float:
    total = 0.0
    for k in range(count):
        total += bank.hypotheses[k].weight
    return total
