"""The prior on the target's motion: its speed, and the rate and size of its manoeuvres.

A track is a sequence of legs. Each manoeuvre interpolates from one leg's velocity to the next, and multiplies it by
exp(a + i b), where a changes the speed and b the course. The prior has no absolute length scale: speeds are relative to
the observers' speed.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tma.arrays import Floats
from tma.tracking.adaptive.assumptions import Assumptions
from tma.units import DEGREE

StructuredArray = NDArray[Any]  # A structured array.

TURN, SPEED_CHANGE, NEW_VELOCITY, CURVE, DRIFT, STOP = range(6)
KIND_COUNT = 6
UNDER_WAY = TURN  # The first leg has no manoeuvre, so its kind only distinguishes STOP from UNDER_WAY.
HOUR_S = 3600.0

# Gauss-Newton needs Gaussian priors, so a wide or skewed prior is written as a mixture of narrow Gaussians. The sampler
# draws a component's mean ("centre"), and the fitted value is Gaussian about it. Names with "component_sd" are that
# Gaussian's standard deviation.
MANOEUVRE = np.dtype(
    [
        ("turn_rad", float),  # The median magnitude of the turn's centre. Port and starboard are equally likely.
        ("turn_log_sd", float),  # The standard deviation of the log of that magnitude.
        ("turn_component_sd_rad", float),
        ("log_speed_sd", float),  # The standard deviation of the centre of the change in log speed.
        ("log_speed_component_sd", float),
        ("duration_s", float),
        ("duration_log_sd", float),
    ]
)
# One row for each kind of manoeuvre, from TURN to STOP.
MANOEUVRES = np.array(
    [
        (70 * DEGREE, 0.15, 30 * DEGREE, 0.0, 0.015, 60, 0.7),
        (0.0, 0.0, 2 * DEGREE, 0.3, 0.3, 80, 0.7),
        (0.0, 0.0, 0.0, 0.0, 0.0, 110, 0.7),  # A fraction of the old velocity, plus a random one of the nominal speed.
        (0.0, 0.0, 20 * DEGREE, 0.0, 0.06, 220, 0.7),
        (0.0, 0.0, 4 * DEGREE, 0.0, 0.025, 250, 0.7),
        (0.0, 0.0, 0.0, 0.0, 0.0, 120, 0.7),
    ],
    MANOEUVRE,
)

# Each row is a motion style: its prior probability, and then its rate per hour of each manoeuvre kind. The first three
# styles have straight legs, as in the literature. The next four are rounded from a fit to the training ships of the
# problem `ships`.
STYLES = np.array(
    [
        (0.24, 0.02, 0.01, 0.01, 0.01, 0.01, 0.002),  # Steady.
        (0.12, 0.8, 0.1, 0.2, 0.05, 0.03, 0.005),  # Long legs.
        (0.33, 3.3, 0.5, 0.1, 0.03, 0.03, 0.01),  # Straight legs.
        (0.04, 0.02, 0.8, 0.3, 1.9, 3.4, 0.2),  # On passage.
        (0.06, 1.2, 0.7, 1.8, 7.1, 1.4, 0.5),  # In a channel.
        (0.11, 0.6, 1.6, 4.0, 5.0, 2.4, 1.1),  # In a harbour.
        (0.09, 2.0, 4.5, 9.1, 4.9, 2.7, 2.6),  # At work.
        (0.01, 12.0, 6.0, 24.0, 6.0, 0.1, 8.0),  # Never steady.
    ]
)
STOPPED_PROBABILITY = 0.15
# If a recording's duration is outside these limits, the manoeuvre rates and durations are rescaled as if it equalled
# the nearer limit. The target is then assumed to manoeuvre on a different time scale from a ship.
UNSCALED_DURATION_LIMITS_S = (600.0, 2 * HOUR_S)

# The prior median of the target's speed is close to the observers' speed, and that of its initial range is the extent
# of the observers' tracks. Each log is a mixture of two Gaussians, with these standard deviations. The second has the
# weight WIDE_COMPONENT_WEIGHT.
MEDIAN_SPEED_RATIO, WIDE_COMPONENT_WEIGHT = 1.15, 0.2
LOG_SPEED_SDS, LOG_RANGE_SDS = (0.6, 1.4), (0.8, 2.2)
# Log speed reverts towards the nominal value, with this stationary standard deviation.
STATIONARY_LOG_SPEED_SD = 0.8
# The standard deviations of the initial log speed, log range and course, and of each manoeuvre's start time, about
# their centres.
LOG_SPEED_COMPONENT_SD, LOG_RANGE_COMPONENT_SD, COURSE_COMPONENT_SD_RAD, START_COMPONENT_SD = 0.25, 0.25, 0.8, 0.02


class MotionPrior(NamedTuple):
    """The prior in `FitFrame` units. Undeclared limits are NaN."""

    manoeuvres: StructuredArray
    style_log_weights: Floats  # The joint log probability of each style and zero manoeuvres.
    style_log_counts: Floats  # [styles, kinds]: the log of the expected manoeuvre count.
    kind_probabilities: Floats  # The proposal probability of each kind.
    stopped_probability: float
    nominal_speed: float
    speed_limits: tuple[float, float]
    # The scale factor of every speed change. It is 1 unless speed limits are declared, and near 0 if they are narrow.
    speed_change_scale: float
    nominal_range: float
    range_limits: tuple[float, float]
    log_range_component_sd: float


def build_prior(assumptions: Assumptions, duration_s: float, length_m: float, extent_m: float) -> MotionPrior:
    """Build the prior in units where the time `duration_s` and the distance `length_m` are both 1."""
    clipped_duration_s = float(np.clip(duration_s, *UNSCALED_DURATION_LIMITS_S))
    manoeuvres = MANOEUVRES.copy()
    manoeuvres["duration_s"] /= clipped_duration_s
    weights, counts = STYLES[:, 0], STYLES[:, 1:] * clipped_duration_s / HOUR_S
    if assumptions.manoeuvres_per_hour is not None:
        kind_weights = weights[1:4] @ counts[1:4] * (np.arange(KIND_COUNT) != DRIFT)
        weights = np.ones(1)
        counts = kind_weights[None] / kind_weights.sum() * assumptions.manoeuvres_per_hour * duration_s / HOUR_S

    min_speed, max_speed = (speed * duration_s / length_m for speed in assumptions.speed_mps or (math.nan, math.nan))
    stopped_probability, nominal_speed, speed_change_scale = STOPPED_PROBABILITY, MEDIAN_SPEED_RATIO, 1.0
    if max_speed == 0:
        stopped_probability, counts = 1.0, 0 * counts
    elif assumptions.speed_mps:
        nominal_speed = (min_speed + max_speed) / 2
        speed_change_scale = max(0.01, 0.5 * (max_speed - min_speed) / (max_speed + min_speed))
        if min_speed > 0:
            stopped_probability, counts = 0.0, counts * (np.arange(KIND_COUNT) != STOP)

    min_range, max_range = (range_m / length_m for range_m in assumptions.initial_range_m or (math.nan, math.nan))
    log_range_sd = (
        min(LOG_RANGE_COMPONENT_SD, 0.005 + math.log(max_range / min_range) / 12)
        if min_range > 0
        else LOG_RANGE_COMPONENT_SD
    )
    proposal_weights = np.sqrt(weights @ counts)
    return MotionPrior(
        manoeuvres,
        np.log(weights) - counts.sum(axis=1),
        np.log(np.maximum(counts, 1e-300)),
        proposal_weights / (proposal_weights.sum() or 1.0),
        stopped_probability,
        nominal_speed,
        (min_speed, max_speed),
        speed_change_scale,
        extent_m / length_m,
        (min_range, max_range),
        log_range_sd,
    )
