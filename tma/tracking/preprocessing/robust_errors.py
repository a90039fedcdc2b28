"""The distribution of a real bearing's error: Student's t with five degrees of freedom, plus uniform outliers."""

import math

import numpy as np

from tma.arrays import Angles, Floats, wrap_angle
from tma.jit.decorator import register_callee
from tma.tracking.preprocessing.noise import MIN_NOISE_RAD

DEFAULT_OUTLIER_FRACTION = 0.03
DEGREES_OF_FREEDOM = 5
SCALE_PER_SIGMA = 0.857  # The scale of the t distribution that best fits Gaussian errors of unit deviation.
PRIOR_BEARING_COUNT = 20  # The default outlier fraction counts for this many bearings.
EM_ITERATIONS = 100


def compute_inlier_density(residual_rad: Angles, sigma_rad: Angles | float) -> Angles:
    precision = 1 / (math.sqrt(DEGREES_OF_FREEDOM) * SCALE_PER_SIGMA * sigma_rad)
    base = 1 + (residual_rad * precision) * (residual_rad * precision)
    return 8 / (3 * math.pi) * precision / (base * base * base)


register_callee(compute_inlier_density, "fast")


def fit_error_distribution(error_rad: Floats) -> tuple[float, float, Floats]:
    """Return the errors' bias, the root mean square of the inliers about it, and the probability that each is not one.

    They are found by expectation-maximisation, from the errors' median and median absolute deviation.
    """
    centre_rad = float(np.angle(np.exp(1j * error_rad).sum()))
    bias_rad = centre_rad + float(np.median(wrap_angle(error_rad - centre_rad)))
    sigma_rad = max(1.48 * float(np.median(np.abs(wrap_angle(error_rad - bias_rad)))), MIN_NOISE_RAD)
    outlier_fraction = DEFAULT_OUTLIER_FRACTION
    for _ in range(EM_ITERATIONS):
        residual_rad = wrap_angle(error_rad - bias_rad)
        inlier_density = (1 - outlier_fraction) * compute_inlier_density(residual_rad, sigma_rad)
        is_inlier = inlier_density / (inlier_density + outlier_fraction / math.tau)
        scores = residual_rad / (SCALE_PER_SIGMA * sigma_rad)
        weights = is_inlier * (DEGREES_OF_FREEDOM + 1) / (DEGREES_OF_FREEDOM + scores**2)
        bias_rad += weights @ residual_rad / weights.sum()
        sigma_rad = max(math.sqrt(weights @ residual_rad**2 / is_inlier.sum()) / SCALE_PER_SIGMA, MIN_NOISE_RAD)
        outlier_fraction = estimate_outlier_fraction(1 - is_inlier)
    sigma_rad = max(math.sqrt(is_inlier @ residual_rad**2 / is_inlier.sum()), MIN_NOISE_RAD)
    return float(wrap_angle(bias_rad)), sigma_rad, 1 - is_inlier


def estimate_outlier_fraction(outlier_probability: Floats) -> float:
    prior_count = PRIOR_BEARING_COUNT * DEFAULT_OUTLIER_FRACTION
    return float(outlier_probability.sum() + prior_count) / (len(outlier_probability) + PRIOR_BEARING_COUNT)
