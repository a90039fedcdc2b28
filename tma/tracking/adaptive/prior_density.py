"""The prior over hypotheses: random draws from it, and its density up to a constant."""

import cmath
import math

import numpy as np

from tma.jit.decorator import kernel
from tma.simulation.streams import Stream, draw_unit_uniform
from tma.tracking.adaptive import prior as prior_constants
from tma.tracking.adaptive.hypothesis import Hypothesis, StructuredScalar
from tma.tracking.adaptive.prior import KIND_COUNT, STOP, UNDER_WAY, MotionPrior, StructuredArray


@kernel(allocates=False)
def draw_normal(stream: Stream) -> float:
    """Draw a standard normal number, by the Box-Muller transform."""
    return math.sqrt(-2 * math.log(1 - draw_unit_uniform(stream))) * math.cos(math.tau * draw_unit_uniform(stream))


@kernel
def draw_steady_target(hypothesis: Hypothesis, prior: MotionPrior, stream: Stream, sensor_position: complex) -> None:
    """Draw a non-manoeuvring target whose initial position lies on the first bearing."""
    header, (min_range, max_range) = hypothesis.header[0], prior.range_limits
    header.leg_count = 1
    header.log_range_centre = math.log(prior.nominal_range) + _draw_from_mixture(prior_constants.LOG_RANGE_SDS, stream)
    if min_range > 0:
        header.log_range_centre = math.log(min_range) + draw_unit_uniform(stream) * math.log(max_range / min_range)
    header.initial_position = sensor_position + math.exp(header.log_range_centre)
    leg = hypothesis.legs[0]
    leg.turn_centre_rad = math.tau * draw_unit_uniform(stream)
    draw_initial_speed(leg, prior, stream)
    leg.velocity = cmath.rect(math.exp(leg.log_speed_centre), leg.turn_centre_rad)


@kernel(allocates=False)
def draw_initial_speed(leg: StructuredScalar, prior: MotionPrior, stream: Stream) -> None:
    min_speed, max_speed = prior.speed_limits
    leg.kind = STOP if draw_unit_uniform(stream) < prior.stopped_probability else UNDER_WAY
    if max_speed > 0:
        leg.log_speed_centre = math.log(max_speed - draw_unit_uniform(stream) * (max_speed - min_speed))
    else:
        leg.log_speed_centre = math.log(prior.nominal_speed) + _draw_from_mixture(prior_constants.LOG_SPEED_SDS, stream)


@kernel(allocates=False)
def _draw_from_mixture(sds: tuple[float, float], stream: Stream) -> float:
    """Draw from a mixture of two zero-mean Gaussians. The wider one, `sds[1]`, has weight WIDE_COMPONENT_WEIGHT."""
    return draw_normal(stream) * (
        sds[1] if draw_unit_uniform(stream) < prior_constants.WIDE_COMPONENT_WEIGHT else sds[0]
    )


@kernel(allocates=False)
def draw_manoeuvre(leg: StructuredScalar, prior: MotionPrior, stream: Stream) -> float:
    """Draw a manoeuvre's kind, size and duration, and return the log probability of proposing that kind."""
    leg.kind, uniform = 0, draw_unit_uniform(stream)
    while leg.kind < KIND_COUNT - 1 and uniform >= prior.kind_probabilities[leg.kind]:
        uniform -= prior.kind_probabilities[leg.kind]
        leg.kind += 1
    kind = prior.manoeuvres[leg.kind]
    turn_rad = kind.turn_rad * math.exp(kind.turn_log_sd * draw_normal(stream))
    leg.turn_centre_rad = turn_rad if draw_unit_uniform(stream) < 0.5 else -turn_rad
    leg.log_speed_centre = kind.log_speed_sd * draw_normal(stream)
    leg.velocity_correlation = 0.95 * draw_unit_uniform(stream)
    leg.duration = kind.duration_s * math.exp(kind.duration_log_sd * draw_normal(stream))
    return math.log(prior.kind_probabilities[leg.kind] + 1e-300)


@kernel(allocates=False)
def compute_manoeuvre_log_prior(legs: StructuredArray, leg_count: int, prior: MotionPrior) -> float:
    """Return the log prior density of the manoeuvres' kinds and start times.

    Within a motion style s, each manoeuvre kind k is a Poisson process with the expected count λₛₖ. The style, whose
    prior probability is πₛ, is marginalised:

        p = Σₛ πₛ exp(−Σₖ λₛₖ) Π λₛₖ,      where the product is over the hypothesis's manoeuvres
    """
    max_log_probability, relative_total = -np.inf, 0.0
    for style in range(len(prior.style_log_weights)):
        log_probability = _compute_style_log_prior(legs, leg_count, prior, style)
        ratio = math.exp(-abs(max_log_probability - log_probability))
        relative_total = relative_total * ratio + 1 if log_probability > max_log_probability else relative_total + ratio
        max_log_probability = max(max_log_probability, log_probability)
    return max_log_probability + math.log(relative_total)


@kernel(inline=True, allocates=False)
def _compute_style_log_prior(legs: StructuredArray, leg_count: int, prior: MotionPrior, style: int) -> float:
    log_probability = prior.style_log_weights[style]
    for k in range(1, leg_count):
        log_probability += prior.style_log_counts[style, legs[k].kind]
    return log_probability


@kernel(allocates=False)
def draw_style(legs: StructuredArray, leg_count: int, prior: MotionPrior, stream: Stream) -> int:
    """Draw a style of motion, given the manoeuvres of `legs`."""
    log_total, uniform = compute_manoeuvre_log_prior(legs, leg_count, prior), draw_unit_uniform(stream)
    for style in range(len(prior.style_log_weights) - 1):
        uniform -= math.exp(_compute_style_log_prior(legs, leg_count, prior, style) - log_total)
        if uniform < 0:
            return style
    return len(prior.style_log_weights) - 1


@kernel(allocates=False)
def compute_scale_log_prior(header: StructuredScalar, legs: StructuredArray, prior: MotionPrior) -> float:
    """Return the log prior density of the centres of the initial log range and log speed, up to a constant.

    Within declared limits, the range is log-uniform and the speed is uniform.
    """
    (min_range, max_range), (min_speed, max_speed) = prior.range_limits, prior.speed_limits
    log_range, log_speed = header.log_range_centre, legs[0].log_speed_centre
    if min_range > 0:
        total = 0.0 if min_range * 0.999 <= math.exp(log_range) <= max_range * 1.001 else -np.inf
    else:
        total = _compute_mixture_log_density(log_range - math.log(prior.nominal_range), prior_constants.LOG_RANGE_SDS)
    if max_speed > 0:
        return total + (log_speed if min_speed * 0.999 <= math.exp(log_speed) <= max_speed * 1.001 else -np.inf)
    return total + _compute_mixture_log_density(
        log_speed - math.log(prior.nominal_speed), prior_constants.LOG_SPEED_SDS
    )


@kernel(allocates=False)
def _compute_mixture_log_density(value: float, sds: tuple[float, float]) -> float:
    """Return the log density of the mixture that `_draw_from_mixture` samples, up to a constant."""
    narrow_z, wide_z = value / sds[0], value / sds[1]
    odds = (1 - prior_constants.WIDE_COMPONENT_WEIGHT) / prior_constants.WIDE_COMPONENT_WEIGHT * sds[1] / sds[0]
    return math.log(1 + odds * math.exp((wide_z * wide_z - narrow_z * narrow_z) / 2)) - wide_z * wide_z / 2
