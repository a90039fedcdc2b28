"""Propagation of the posterior draws from one refit to the next, as a particle filter.

Each draw is extrapolated with random manoeuvres, at rates conditioned on its past manoeuvres. It is then weighted by
the likelihood of the new bearings.
"""

import cmath
import math

import numpy as np

from tma.arrays import Floats, Points
from tma.jit.decorator import kernel
from tma.simulation.streams import Stream, draw_unit_uniform, open_stream
from tma.tracking.adaptive.equations import has_linear_prior
from tma.tracking.adaptive.fit import mark_stopped_legs
from tma.tracking.adaptive.hypothesis import MAX_LEGS
from tma.tracking.adaptive.measurements import SensorMeasurements
from tma.tracking.adaptive.posterior import Posterior
from tma.tracking.adaptive.prior import MotionPrior, StructuredArray
from tma.tracking.adaptive.prior_density import draw_manoeuvre, draw_normal, draw_style
from tma.tracking.adaptive.sampler import resample_indices
from tma.tracking.adaptive.sensor_errors import SensorErrors, compute_residuals, estimate_sensor_errors

DEGREES_OF_FREEDOM = 12  # The residuals follow Student's t, so that one outlier has little effect on the weights.
# The next refit runs early if the effective sample size falls below this fraction of the draw count.
MIN_EFFECTIVE_FRACTION = 0.15


def propagate_samples(posterior: Posterior, until_s: float) -> Posterior:
    """Return the posterior with random future manoeuvres added to each draw, up to the time `until_s`.

    The random numbers are fixed, so a later `until_s` only adds manoeuvres and changes none of the earlier ones.
    """
    frame, prior, draws = posterior.frame, posterior.prior, posterior.draws.copy_all()
    is_proposed = prior.kind_probabilities > 0
    if is_proposed.any():
        relative_rates = np.exp(prior.style_log_counts) / np.where(is_proposed, prior.kind_probabilities, np.inf)
        end_time = (until_s - frame.start_s) / frame.duration_s
        _add_manoeuvres(draws.header, draws.legs, prior, relative_rates, relative_rates.max(axis=1), end_time)
    return posterior._replace(draws=draws)


@kernel
def _add_manoeuvres(
    headers: StructuredArray,
    all_legs: StructuredArray,
    prior: MotionPrior,
    relative_rates: Floats,
    max_rates: Floats,
    end_time: float,
) -> None:
    """Draw each track's style of motion, and then its future manoeuvres by thinning (Lewis and Shedler, 1979).

    `relative_rates[style, kind]` is a kind's rate over the probability of proposing it. Candidates arrive at the
    maximum of a style's, and each is accepted with probability relative rate / maximum.
    """
    for draw in range(len(headers)):
        header, legs, time, stream = headers[draw, 0], all_legs[draw], 1.0, open_stream(np.uint64(0), draw, 0)
        style = draw_style(legs, header.leg_count, prior, stream)
        while header.leg_count < MAX_LEGS:
            time -= math.log(1 - draw_unit_uniform(stream)) / max_rates[style]
            if not time < end_time:
                break
            leg = legs[header.leg_count]
            draw_manoeuvre(leg, prior, stream)
            if max_rates[style] * draw_unit_uniform(stream) < relative_rates[style, leg.kind]:
                leg.start_centre = leg.start = time
                _draw_velocity(legs, header.leg_count, prior, stream)
                header.leg_count += 1


@kernel(allocates=False)
def _draw_velocity(legs: StructuredArray, k: int, prior: MotionPrior, stream: Stream) -> None:
    leg, previous, kind = legs[k], legs[k - 1].velocity, prior.manoeuvres[legs[k].kind]
    mark_stopped_legs(legs, k + 1, prior)
    if leg.is_stopped:
        return
    if has_linear_prior(legs, k):
        correlation = 0.0 if legs[k - 1].is_stopped else leg.velocity_correlation
        velocity_sd = math.sqrt((1 - correlation * correlation) / 2) * math.exp(legs[0].log_speed_centre)
        leg.velocity = correlation * previous + velocity_sd * complex(draw_normal(stream), draw_normal(stream))
    else:
        log_change = prior.speed_change_scale * (
            leg.log_speed_centre + kind.log_speed_component_sd * draw_normal(stream)
        )
        turn_rad = leg.turn_centre_rad + kind.turn_component_sd_rad * draw_normal(stream)
        leg.velocity = previous * cmath.rect(math.exp(log_change), turn_rad)


def reweight_samples(
    posterior: Posterior, past: SensorMeasurements, upcoming: SensorMeasurements
) -> tuple[Points, Points]:
    """Return draws of the target's offset from ownship and of its velocity, resampled at each row of `upcoming`.

    The first row of `upcoming` is the last row of `past`, to which `posterior` was fitted. The result ends before the
    first row whose effective sample size is below MIN_EFFECTIVE_FRACTION of the draw count.
    """
    propagated = propagate_samples(posterior, upcoming.time_s[-1])
    errors = estimate_sensor_errors(posterior, compute_residuals(posterior, past))
    unassimilated = upcoming._replace(bearing_rad=np.append(np.nan, upcoming.bearing_rad[1:]))
    position_m, velocity_mps = propagated.evaluate_tracks(upcoming.time_s)
    weights = _compute_weights(position_m, errors, unassimilated)
    indices = np.arange(len(weights))[:, None], np.array([resample_indices(row, len(row)) for row in weights])
    offset_m, velocity_mps = propagated.sample_states(position_m, velocity_mps, upcoming.own_m)
    return offset_m[indices], velocity_mps[indices]


def _compute_weights(position_m: Points, errors: list[SensorErrors], upcoming: SensorMeasurements) -> Floats:
    """Return the draws' weights after each row of `upcoming`, until the effective sample size is too small."""
    log_weights = np.zeros(position_m.shape)
    for sensor in errors:
        rows = np.flatnonzero((upcoming.sensor == sensor.sensor) & np.isfinite(upcoming.bearing_rad))
        line_of_sight = np.exp(1j * (upcoming.bearing_rad[rows, None] - sensor.bias_rad))
        residual_rad = np.angle((position_m[rows] - upcoming.sensor_m[rows, None]) * line_of_sight.conj())
        # Successive bearings have a common correlated error, so each adds less information than the previous one.
        variance = sensor.white_rad**2 + sensor.correlated_error_rad**2 * np.arange(1, len(rows) + 1)[:, None]
        log_weights[rows] = -(DEGREES_OF_FREEDOM + 1) / 2 * np.log1p(residual_rad**2 / (DEGREES_OF_FREEDOM * variance))
    log_weights = np.cumsum(log_weights, axis=0)
    weights = np.exp(log_weights - log_weights.max(axis=1, keepdims=True))
    weights /= weights.sum(axis=1, keepdims=True)
    has_enough_draws = (weights**2).sum(axis=1) * weights.shape[1] * MIN_EFFECTIVE_FRACTION < 1
    return weights[np.logical_and.accumulate(has_enough_draws)]
