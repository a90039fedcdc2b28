"""Reduction of the weighted tracks to one state and its covariance.

`range_sd_m` is range × s, where ln range ± 1.645 s holds 90% of the posterior, so other intervals are approximate. The
covariance's radial axis is scaled to agree with it.
"""

import math

import numpy as np

from tma.arrays import Floats, wrap_angle
from tma.jit.decorator import kernel
from tma.tracking.batch.fit_measurements import FitMeasurements
from tma.tracking.batch.symmetric import ZERO_MATRIX, add_outer_product
from tma.tracking.observations import Observations
from tma.tracking.posterior.samples import WeightedSamples
from tma.tracking.posterior.weighted_statistics import compute_mean, compute_quantile, compute_rms_deviation
from tma.tracking.rows import RelativeState

INTERVAL_COVERAGE, INTERVAL_Z_SCORE = 0.9, 1.6448536269514722


@kernel
def summarise_samples(
    samples: WeightedSamples, measurements: FitMeasurements, observations: Observations, row: int, covariance: Floats
) -> RelativeState:
    """Return the state at `row`: the median range, course and speed, and the mean bearing.

    The samples' second moment about that state is written to `covariance`.
    """
    weight, buffers = samples.weight, np.empty((4, len(samples.weight)))
    log_range, sin, cos, scratch = buffers[0], buffers[1], buffers[2], buffers[3]
    _compute_polar_positions(samples, measurements, observations, row, log_range, sin, cos)
    median = compute_quantile(log_range, weight, 0.5)
    range_m, bearing_rad = math.exp(median), math.atan2(compute_mean(sin, weight), compute_mean(cos, weight))
    speed_mps = compute_quantile(samples.speed_mps, weight, 0.5)
    course_rad = _compute_median_course_rad(samples, scratch)

    for i in range(len(weight)):
        scratch[i] = abs(log_range[i] - median)
    # Scale the radial errors so that a log-normal's 90% interval contains 90% of the weight.
    log_range_sd = compute_quantile(scratch, weight, INTERVAL_COVERAGE) / INTERVAL_Z_SCORE
    radial_m = range_m * log_range_sd / compute_rms_deviation(log_range, weight, median)

    sight_sin, sight_cos = math.sin(bearing_rad), math.cos(bearing_rad)
    east, north = _rotate_to_world(measurements, sight_sin, sight_cos)
    vx_mps, vy_mps = _rotate_to_world(measurements, speed_mps * math.sin(course_rad), speed_mps * math.cos(course_rad))
    moments = ZERO_MATRIX
    for i in range(len(weight)):
        along_m, across_m = radial_m * (log_range[i] - median), range_m * (sin[i] * sight_cos - cos[i] * sight_sin)
        x_m = along_m * east + across_m * north
        y_m = along_m * north - across_m * east
        sqrt_weight = math.sqrt(weight[i])
        vx, vy = _rotate_to_world(measurements, samples.w_across[i] / samples.q[i], samples.w_along[i] / samples.q[i])
        moments = add_outer_product(
            moments,
            1.0,
            (sqrt_weight * x_m, sqrt_weight * y_m, sqrt_weight * (vx - vx_mps), sqrt_weight * (vy - vy_mps)),
        )
    for i in range(4):
        for j in range(i + 1):
            covariance[i, j] = covariance[j, i] = moments[i * (i + 1) // 2 + j]
    return RelativeState(range_m * east, range_m * north, vx_mps, vy_mps)


@kernel
def _compute_polar_positions(
    samples: WeightedSamples,
    measurements: FitMeasurements,
    observations: Observations,
    row: int,
    log_range: Floats,
    sin: Floats,
    cos: Floats,
) -> None:
    """Write each track's ln range from ownship, and the sine and cosine of its bearing in the fit's frame."""
    time_s = observations.time_s[row] - observations.time_s[measurements.origin_row]
    east_m = observations.own_x_m[row] - observations.own_x_m[measurements.origin_row]
    north_m = observations.own_y_m[row] - observations.own_y_m[measurements.origin_row]
    own_across_m = east_m * measurements.axis_cos - north_m * measurements.axis_sin
    own_along_m = east_m * measurements.axis_sin + north_m * measurements.axis_cos
    for i in range(len(log_range)):
        across = samples.beta[i] + samples.w_across[i] * time_s - samples.q[i] * own_across_m
        along = 1 + samples.w_along[i] * time_s - samples.q[i] * own_along_m
        length = math.sqrt(across * across + along * along)
        log_range[i], sin[i], cos[i] = math.log(length / samples.q[i]), across / length, along / length


@kernel
def _compute_median_course_rad(samples: WeightedSamples, offsets: Floats) -> float:
    """Return the weighted median course, with the courses unwrapped about their mean."""
    across = along = 0.0
    for i in range(len(offsets)):
        scale = samples.weight[i] / (samples.q[i] * samples.speed_mps[i])
        across, along = across + scale * samples.w_across[i], along + scale * samples.w_along[i]
    mean_rad = math.atan2(across, along)
    for i in range(len(offsets)):
        offsets[i] = wrap_angle(samples.course_rad[i] - mean_rad)
    return mean_rad + compute_quantile(offsets, samples.weight, 0.5)


@kernel
def _rotate_to_world(measurements: FitMeasurements, across: float, along: float) -> tuple[float, float]:
    return (
        across * measurements.axis_cos + along * measurements.axis_sin,
        along * measurements.axis_cos - across * measurements.axis_sin,
    )
