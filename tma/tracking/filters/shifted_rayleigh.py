"""The shifted Rayleigh update of a Gaussian with one bearing."""

import math

from tma.arrays import Floats
from tma.jit.decorator import kernel
from tma.tracking.arithmetic import square
from tma.tracking.filters.kalman import Gaussian, Likelihood, StateLayout
from tma.tracking.models.motion import X, Y

SQRT_TAU = math.sqrt(math.tau)
MIN_SHIFT = -25.0  # The moments lose precision below this, where they are nearly constant.


@kernel(arithmetic="fused", inline=True)
def apply_shifted_rayleigh(
    belief: Gaussian,
    east_m: float,
    north_m: float,
    bearing_rad: float,
    noise_variance: float,
    layout: StateLayout,
    cross: Floats,
) -> Likelihood:
    """Make the shifted Rayleigh update, whose equations are in `ShiftedRayleighFilter`.

    V is inverted on axes along and across the measured bearing, where the update is a sum of two rank-one terms.
    """
    mean, covariance = belief
    range_squared = square(east_m) + square(north_m)
    for error in range(layout.motion_size, layout.tone_offset):
        bearing_rad -= mean[error]
    sin, cos, range_m = math.sin(bearing_rad), math.cos(bearing_rad), math.sqrt(range_squared)
    cross_along, cross_across = cross[0], cross[1]
    for j in range(len(mean)):
        cross_along[j] = covariance[j, X] * sin + covariance[j, Y] * cos
        cross_across[j] = covariance[j, X] * cos - covariance[j, Y] * sin
        # To the sensor, a bearing error looks like a displacement of the target across the line of sight.
        for error in range(layout.motion_size, layout.tone_offset):
            cross_across[j] += range_m * covariance[j, error]
    position_noise_variance = noise_variance * (range_squared + covariance[X, X] + covariance[Y, Y])
    across_variance = cross_across[X] * cos - cross_across[Y] * sin + position_noise_variance
    for error in range(layout.motion_size, layout.tone_offset):
        across_variance += range_m * cross_across[error]
    regression = (cross_across[X] * sin + cross_across[Y] * cos) / across_variance
    along_variance = (
        cross_along[X] * sin + cross_along[Y] * cos + position_noise_variance - square(regression) * across_variance
    )
    across_m, along_sd_m = east_m * cos - north_m * sin, math.sqrt(along_variance)
    shift = (east_m * sin + north_m * cos - regression * across_m) / along_sd_m

    clamped_shift = max(shift, MIN_SHIFT)
    scaled_cdf = SQRT_TAU * math.erfc(-clamped_shift / math.sqrt(2)) / 2
    normaliser = math.exp(-square(clamped_shift) / 2) + clamped_shift * scaled_cdf
    rho = clamped_shift + scaled_cdf / normaliser
    rayleigh_variance = 2 - rho * scaled_cdf / normaliser
    for j in range(len(mean)):
        cross_along[j] = (cross_along[j] - regression * cross_across[j]) / along_sd_m
        across_gain, along_gain = cross_across[j] / across_variance, (1 - rayleigh_variance) * cross_along[j]
        mean[j] += cross_along[j] * (rho - shift) - across_gain * across_m
        for k in range(j + 1):
            reduction = across_gain * cross_across[k] + along_gain * cross_along[k]
            covariance[j, k] = covariance[k, j] = covariance[j, k] - reduction
    return Likelihood(
        square(across_m) / across_variance, square(math.tau / normaliser) * across_variance / along_variance
    )
