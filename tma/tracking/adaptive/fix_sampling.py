"""The kernels that sample a stationary source's position.

A few bearings say little about their own noise, so the posterior has heavy tails, and it has several modes if one
bearing may be an outlier. It is found by importance sampling with fixed quasi-random numbers. Each sample perturbs two
bearings, by angles whose scale is log-uniform, and intersects them. The noise level is integrated out on a grid.
"""

import cmath
import math
from typing import NamedTuple

import numpy as np

from tma.arrays import Floats, Ints, Points, wrap_angle
from tma.jit.decorator import kernel
from tma.tracking.adaptive.prior import LOG_RANGE_SDS, WIDE_COMPONENT_WEIGHT
from tma.tracking.arithmetic import square
from tma.tracking.preprocessing.robust_errors import (
    DEGREES_OF_FREEDOM,
    SCALE_PER_SIGMA,
    compute_inlier_density,
)

MAX_PAIR_COUNT, SAMPLE_COUNT, MODE_ITERATIONS, MEDIAN_ITERATIONS = 12, 1024, 8, 12


class Sightings(NamedTuple):
    """One bearing for each station, its nominal deviation, and the prior on a factor that multiplies them all."""

    position_m: Points
    bearing_rad: Floats
    sigma_rad: Floats
    outlier_fraction: Floats
    factors: Floats
    factor_probabilities: Floats


class Proposals(NamedTuple):
    """The components of the proposal distribution: pairs of sightings, and the bearings that they are centred on."""

    pairs: Ints  # [components, 2]
    centres_rad: Floats  # [components, 2]
    min_scale_rad: float


@kernel
def sample_posterior(sightings: Sightings) -> tuple[Points, Floats, float, float]:
    """Return weighted samples of the position, the noise factor's typical posterior value, and the log evidence."""
    proposals, count = _choose_proposals(sightings), len(sightings.position_m)
    centre_m, extent_m = sightings.position_m.mean(), 0.0
    for position_m in sightings.position_m:
        extent_m = max(extent_m, 2 * abs(position_m - centre_m))
    samples_m, weights, log_factors = (
        np.zeros(SAMPLE_COUNT, np.complex128),
        np.zeros(SAMPLE_COUNT),
        np.zeros(SAMPLE_COUNT),
    )
    log_span = math.log1p((math.pi / proposals.min_scale_rad) ** 2)
    angles_rad, component_count = np.empty(count), len(proposals.pairs)
    for sample in range(SAMPLE_COUNT):
        component, index = sample % component_count, sample // component_count
        # A Fibonacci lattice of perturbations, whose density is proportional to 1 / (radius² + min_scale_rad²).
        level = (index + (component + 0.5) / component_count) * component_count / SAMPLE_COUNT
        radius_rad = proposals.min_scale_rad * math.sqrt(math.expm1(level * log_span))
        perturbation = cmath.rect(radius_rad, math.pi * (math.sqrt(5) - 1) * index + component)
        first_rad, second_rad = proposals.centres_rad[component]
        first, second = proposals.pairs[component]
        position_m = _intersect_bearings(
            sightings, first, first_rad + perturbation.real, second, second_rad + perturbation.imag
        )
        weights[sample] = -np.inf
        if not cmath.isnan(position_m):
            log_likelihood, log_factors[sample] = _compute_log_likelihood(sightings, position_m, angles_rad)
            density = _compute_proposal_density(sightings, proposals, position_m, angles_rad) / log_span
            samples_m[sample] = position_m
            weights[sample] = log_likelihood + math.log(
                _compute_prior_density(position_m - centre_m, extent_m) / density
            )
    max_log_weight, total, log_factor = weights.max(), 0.0, 0.0
    for sample in range(SAMPLE_COUNT):
        weights[sample] = math.exp(weights[sample] - max_log_weight)
        total, log_factor = total + weights[sample], log_factor + weights[sample] * log_factors[sample]
    for sample in range(SAMPLE_COUNT):
        weights[sample] /= total
    return samples_m, weights, math.exp(log_factor / total), max_log_weight + math.log(total / SAMPLE_COUNT)


@kernel
def _choose_proposals(sightings: Sightings) -> Proposals:
    """Return up to MAX_PAIR_COUNT pairs about their measured bearings, and the same pairs about the best mode."""
    count = len(sightings.position_m)
    pair_count = min(count * (count - 1) // 2, MAX_PAIR_COUNT)
    pairs, centres_rad = np.empty((2 * pair_count, 2), np.int64), np.empty((2 * pair_count, 2))
    mode_m, max_log_likelihood, log_factor, angles_rad = complex(np.nan, np.nan), -np.inf, 0.0, np.empty(count)
    for pair in range(pair_count):
        first = pair % count if count <= pair_count else pair * count // pair_count
        second = (first + max(1, count // 2 - pair // count) - (count > 6) * (pair % 2) * (count // 4)) % count
        for component in (pair, pair_count + pair):
            pairs[component, 0], pairs[component, 1] = first, second
            centres_rad[component, 0] = sightings.bearing_rad[first]
            centres_rad[component, 1] = sightings.bearing_rad[second]
        position_m = _intersect_bearings(sightings, first, centres_rad[pair, 0], second, centres_rad[pair, 1])
        log_likelihood, pair_log_factor = _compute_log_likelihood(sightings, position_m, angles_rad)
        if log_likelihood > max_log_likelihood:
            mode_m, max_log_likelihood, log_factor = position_m, log_likelihood, pair_log_factor
    for _ in range(MODE_ITERATIONS):
        position_m = mode_m + _compute_robust_step(sightings, mode_m, math.exp(log_factor))
        log_likelihood, step_log_factor = _compute_log_likelihood(sightings, position_m, angles_rad)
        if log_likelihood > max_log_likelihood:
            mode_m, max_log_likelihood, log_factor = position_m, log_likelihood, step_log_factor
    for component in range(pair_count, 0 if cmath.isnan(mode_m) else 2 * pair_count):
        for side in range(2):
            centres_rad[component, side] = cmath.phase(mode_m - sightings.position_m[pairs[component, side]])
    return Proposals(pairs, centres_rad, sightings.sigma_rad.min() * math.exp(log_factor) / math.sqrt(count))


@kernel(allocates=False)
def _compute_robust_step(sightings: Sightings, position_m: complex, factor: float) -> complex:
    """Return a Gauss-Newton step of the log likelihood, by iterative reweighting."""
    gradient, trace, anisotropy = 0j, 0.0, 0j
    for index in range(len(sightings.position_m)):
        offset_m = position_m - sightings.position_m[index]
        residual_rad = wrap_angle(sightings.bearing_rad[index] - cmath.phase(offset_m))
        sigma_rad, outlier_fraction = factor * sightings.sigma_rad[index], sightings.outlier_fraction[index]
        density = (1 - outlier_fraction) * compute_inlier_density(residual_rad, sigma_rad)
        inlier_probability = density / (density + outlier_fraction / math.tau)
        weight = inlier_probability / (DEGREES_OF_FREEDOM * (SCALE_PER_SIGMA * sigma_rad) ** 2 + residual_rad**2)
        derivative = offset_m * (1j / (offset_m.real**2 + offset_m.imag**2))
        gradient += weight * residual_rad * derivative
        trace, anisotropy = trace + weight * abs(derivative) ** 2, anisotropy + weight * derivative * derivative
    return (trace * gradient - anisotropy * gradient.conjugate()) * (2 / (trace**2 - abs(anisotropy) ** 2))


@kernel(allocates=False)
def _intersect_bearings(sightings: Sightings, first: int, first_rad: float, second: int, second_rad: float) -> complex:
    """Return the intersection of rays from two stations, or NaN if they have none."""
    baseline_m = sightings.position_m[second] - sightings.position_m[first]
    first_direction, second_direction = cmath.rect(1.0, first_rad), cmath.rect(1.0, second_rad)
    crossing = (first_direction * second_direction.conjugate()).imag
    first_m = (baseline_m * second_direction.conjugate()).imag / crossing
    second_m = (baseline_m * first_direction.conjugate()).imag / crossing
    if 0 < first_m < np.inf and second_m > 0:
        return sightings.position_m[first] + first_m * first_direction
    return complex(np.nan, np.nan)


@kernel(arithmetic="fast", allocates=False)
def _compute_log_likelihood(sightings: Sightings, position_m: complex, angles_rad: Floats) -> tuple[float, float]:
    """Return the log likelihood and the log of the mean noise factor, and write each bearing to `angles_rad`."""
    for index in range(len(angles_rad)):
        offset_m = position_m - sightings.position_m[index]
        angles_rad[index] = math.atan2(offset_m.imag, offset_m.real)
    max_log_scale, total, factor_sum = 0.0, 0.0, 0.0
    for level in range(len(sightings.factors)):
        likelihood, log_scale = sightings.factor_probabilities[level], 0.0
        for index in range(len(angles_rad)):
            residual_rad = wrap_angle(sightings.bearing_rad[index] - angles_rad[index])
            density = compute_inlier_density(residual_rad, sightings.factors[level] * sightings.sigma_rad[index])
            likelihood *= density + sightings.outlier_fraction[index] * (1 / math.tau - density)
            if not 1e-100 < likelihood < 1e100:
                likelihood, log_scale = 1.0, log_scale + math.log(likelihood)
        if level == 0 or log_scale > max_log_scale:
            rescale = math.exp(max_log_scale - log_scale) if level else 0.0
            max_log_scale, total, factor_sum = log_scale, total * rescale, factor_sum * rescale
        elif log_scale < max_log_scale:
            likelihood *= math.exp(log_scale - max_log_scale)
        total, factor_sum = total + likelihood, factor_sum + likelihood * sightings.factors[level]
    return max_log_scale + math.log(total), math.log(factor_sum / total)


@kernel(arithmetic="fast", allocates=False)
def _compute_proposal_density(
    sightings: Sightings, proposals: Proposals, position_m: complex, angles_rad: Floats
) -> float:
    """Return the mixture's density per square metre, times the log of its span of scales."""
    total = 0.0
    for component in range(len(proposals.pairs)):
        first, second = proposals.pairs[component, 0], proposals.pairs[component, 1]
        squared_radius = square(wrap_angle(angles_rad[first] - proposals.centres_rad[component, 0])) + square(
            wrap_angle(angles_rad[second] - proposals.centres_rad[component, 1])
        )
        product = (position_m - sightings.position_m[first]) * (position_m - sightings.position_m[second]).conjugate()
        jacobian = abs(product.imag) / (square(product.real) + square(product.imag))
        total += (squared_radius <= square(math.pi)) * jacobian / (squared_radius + square(proposals.min_scale_rad))
    return total / (math.pi * len(proposals.pairs))


@kernel(allocates=False)
def _compute_prior_density(offset_m: complex, extent_m: float) -> float:
    """Return the prior density per square metre, at `offset_m` from the centre of the stations.

    It is nearly flat among the stations. Beyond them, the distance has the tails of a moving target's first range.
    """
    squared_m2 = offset_m.real**2 + offset_m.imag**2 + (extent_m / 2) ** 2
    log_ratio = math.log(squared_m2 / extent_m**2) / 2
    narrow, wide = LOG_RANGE_SDS
    density = (1 - WIDE_COMPONENT_WEIGHT) / narrow * math.exp(-((log_ratio / narrow) ** 2) / 2)
    density += WIDE_COMPONENT_WEIGHT / wide * math.exp(-((log_ratio / wide) ** 2) / 2)
    return density / (math.tau**1.5 * squared_m2)


@kernel(allocates=False)
def estimate_position(sightings: Sightings, samples_m: Points, weights: Floats, factor: float) -> complex:
    """Return the best fit near the samples' spatial median, or that median itself if no such fit is among them.

    The median is found by Weiszfeld's iteration. It lies beyond the bearings' crossing, where there is more area.
    """
    median_m, total = samples_m[weights.argmax()], 0.0
    for _ in range(MEDIAN_ITERATIONS):
        step_m, total = 0j, 0.0
        for sample in range(len(weights)):
            offset_m = samples_m[sample] - median_m
            distance_m = math.sqrt(offset_m.real**2 + offset_m.imag**2)
            weight = weights[sample] / distance_m if distance_m > 0 else 0.0
            step_m, total = step_m + weight * offset_m, total + weight
        median_m += step_m * (1 / total) if total else 0j
    mode_m = median_m
    for _ in range(2 * MODE_ITERATIONS):
        mode_m += _compute_robust_step(sightings, mode_m, factor) * 0.7
    return mode_m if abs(mode_m - median_m) * total < 1 else median_m  # 1 / total is the harmonic mean distance.
