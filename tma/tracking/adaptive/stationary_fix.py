"""The posterior of a stationary source's position, from bearings that were taken at separate stations.

A few bearings say little about their own noise, so the posterior has heavy tails, and it has several modes if one
bearing may be an outlier. It is found by importance sampling with fixed quasi-random numbers. Each sample perturbs two
bearings, by angles whose scale is log-uniform, and intersects them. The noise level is integrated out on a grid.
"""

import cmath
import math
from typing import NamedTuple

import numpy as np

from tma.arrays import Flags, Floats, Ints, Points, wrap_angle
from tma.jit.decorator import kernel
from tma.tracking.adaptive.assumptions import Assumptions
from tma.tracking.adaptive.legs import LegEstimates
from tma.tracking.adaptive.measurements import SensorMeasurements
from tma.tracking.adaptive.prior import LOG_RANGE_SDS, WIDE_COMPONENT_WEIGHT
from tma.tracking.adaptive.sampler import DRAW_COUNT, resample_indices
from tma.tracking.adaptive.sensor_errors import SensorErrors
from tma.tracking.adaptive.summary import TrackDraws
from tma.tracking.adaptive.track_fit import TrackFit
from tma.tracking.preprocessing.noise import MIN_NOISE_RAD
from tma.tracking.preprocessing.robust_errors import (
    DEFAULT_OUTLIER_FRACTION,
    DEGREES_OF_FREEDOM,
    SCALE_PER_SIGMA,
    compute_inlier_density,
)
from tma.units import DEGREE

# Bearings from within this fraction of the stations' extent are from one station, and share its errors.
STATION_RADIUS_FRACTION = 0.01
MAX_PAIR_COUNT, SAMPLE_COUNT, MODE_ITERATIONS, MEDIAN_ITERATIONS = 12, 1024, 8, 12
# An undeclared noise level is log-normal, with this median and a deviation of 1 in its log.
MEDIAN_SIGMA_RAD, MAX_SIGMA_RAD = 6 * DEGREE, 50 * DEGREE
UNDECLARED_LOG_FACTORS = np.arange(-4.5, 2.1, 0.5)
# A declared one is believed, but for a small probability that the real errors are several times as large.
DECLARED_LOG_FACTORS, DECLARED_PROBABILITIES = np.arange(4) * 0.8, np.array([0.9, 0.07, 0.02, 0.01])


class Sightings(NamedTuple):
    """One bearing for each station, its nominal deviation, and the prior on a factor that multiplies them all."""

    position_m: Points
    bearing_rad: Floats
    sigma_rad: Floats
    outlier_fraction: Floats
    factors: Floats
    factor_probabilities: Floats


class FixPosterior(NamedTuple):
    estimate_m: complex
    draws_m: Points
    start_s: float

    def draw_states(self, time_s: Floats, own_m: Points) -> TrackDraws:
        offset_m = self.draws_m - own_m[:, None]
        return TrackDraws(offset_m, np.zeros_like(offset_m), estimate_m=self.estimate_m - own_m)

    def estimate_legs(self) -> LegEstimates:
        return LegEstimates.describe_stationary(self.start_s)


def assign_stations(position_m: Points, sensor: Ints) -> Ints:
    """Return a station index for each row. A sensor's consecutive rows from about the same position share one."""
    order = np.argsort(sensor, kind="stable")
    ordered_m = position_m[order]
    radius_m = STATION_RADIUS_FRACTION * 2 * np.abs(ordered_m - ordered_m.mean()).max()
    stations, station, anchor_m, previous_sensor = np.empty(len(order), np.int64), -1, 0j, -1
    for row, row_m, row_sensor in zip(order.tolist(), ordered_m.tolist(), sensor[order].tolist(), strict=True):
        if row_sensor != previous_sensor or abs(row_m - anchor_m) > radius_m:
            station, anchor_m, previous_sensor = station + 1, row_m, row_sensor
        stations[row] = station
    return stations


def fit_stationary_fix(measurements: SensorMeasurements, assumptions: Assumptions) -> TrackFit | None:
    """Return the fit, or None if no two of the bearings can intersect."""
    rows = np.flatnonzero(np.isfinite(measurements.bearing_rad))
    bearings = measurements.select_rows(rows)
    stations = assign_stations(bearings.sensor_m, bearings.sensor)
    sightings = _build_sightings(bearings, stations, assumptions)
    if len(sightings.position_m) < 2 or (sightings.position_m == sightings.position_m[0]).all():
        return None
    position_m, weights, factor, log_evidence = _sample_posterior(sightings)
    if not math.isfinite(log_evidence):
        return None
    estimate_m = _estimate_position(sightings, position_m, weights, factor)
    residual_rad = wrap_angle(measurements.bearing_rad - np.angle(estimate_m - measurements.sensor_m))
    sigma_rad, outlier_fraction = factor * sightings.sigma_rad[stations], sightings.outlier_fraction[stations]
    inlier_density = (1 - outlier_fraction) * compute_inlier_density(residual_rad[rows], sigma_rad)
    is_outlier, is_unused = np.zeros((2, len(residual_rad)), bool)
    is_outlier[rows] = inlier_density < outlier_fraction / math.tau
    return TrackFit(
        FixPosterior(estimate_m, position_m[resample_indices(weights, DRAW_COUNT)], float(bearings.time_s[0])),
        measurements,
        _summarise_sensors(bearings.sensor, residual_rad[rows], sigma_rad, ~is_outlier[rows]),
        residual_rad,
        is_outlier,
        *(is_unused, is_unused, is_unused),
        log_evidence=log_evidence,
        is_fix=True,
    )


def _summarise_sensors(sensor: Ints, residual_rad: Floats, sigma_rad: Floats, is_inlier: Flags) -> list[SensorErrors]:
    totals, counts = np.bincount(sensor).tolist(), np.bincount(sensor, is_inlier).tolist()
    sigma_sums, residual_sums = (
        np.bincount(sensor, column).tolist() for column in (sigma_rad, residual_rad * is_inlier)
    )
    return [
        SensorErrors(number, sigma / total, 0.0, 1.0, 0.0, 1.0, residual / (count or 1), sigma / total, int(count))
        for number, (total, count, sigma, residual) in enumerate(
            zip(totals, counts, sigma_sums, residual_sums, strict=True)
        )
        if total
    ]


def _build_sightings(bearings: SensorMeasurements, stations: Ints, assumptions: Assumptions) -> Sightings:
    """Reduce each station's rows to their median bearing.

    Their errors may all be the same, so repetition does not lower the deviation. A stated deviation is taken to
    include any bias that is not declared.
    """
    order = np.lexsort((wrap_angle(bearings.bearing_rad - _compute_mean_angles(bearings, stations)), stations))
    counts = np.bincount(stations)
    lower, upper = order[counts.cumsum() - counts // 2 - 1], order[counts.cumsum() - (counts + 1) // 2]
    bearing_rad = (
        bearings.bearing_rad[lower] + wrap_angle(bearings.bearing_rad[upper] - bearings.bearing_rad[lower]) / 2
    )
    sigma_rad, numbers = bearings.sigma_rad[lower], bearings.sensor[lower].tolist()
    if (is_stated := np.isfinite(sigma_rad)).any():
        sigma_rad = np.where(is_stated, sigma_rad, sigma_rad[is_stated].max())
        log_factors, probabilities = DECLARED_LOG_FACTORS, DECLARED_PROBABILITIES
    else:
        sigma_rad = np.full(len(counts), MEDIAN_SIGMA_RAD)
        log_factors, probabilities = UNDECLARED_LOG_FACTORS, np.exp(-(UNDECLARED_LOG_FACTORS**2) / 2)
    priors = {number: assumptions.build_bearing_prior(number, 1, MEDIAN_SIGMA_RAD) for number in set(numbers)}
    declared_rad = np.array([math.hypot(priors[n].min_bias_sd, max(0.0, priors[n].wander_sd)) for n in numbers])
    sigma_rad = np.maximum(np.hypot(sigma_rad, declared_rad), MIN_NOISE_RAD)
    is_possible = (log_factors <= 0) | (log_factors <= math.log(MAX_SIGMA_RAD / sigma_rad.min()))
    is_possible &= (log_factors >= 0) | (np.exp(log_factors) >= (declared_rad / sigma_rad).max())
    fractions = [assumptions.get_sensor(number).outlier_fraction for number in numbers]
    return Sightings(
        bearings.sensor_m[lower],
        bearing_rad,
        sigma_rad,
        np.array([DEFAULT_OUTLIER_FRACTION if fraction is None else max(fraction, 1e-4) for fraction in fractions]),
        np.exp(log_factors[is_possible]),
        probabilities[is_possible] / probabilities[is_possible].sum(),
    )


def _compute_mean_angles(bearings: SensorMeasurements, stations: Ints) -> Floats:
    sums = (np.bincount(stations, function(bearings.bearing_rad)) for function in (np.sin, np.cos))
    return np.arctan2(*sums)[stations]


class Proposals(NamedTuple):
    """The components of the proposal distribution: pairs of sightings, and the bearings that they are centred on."""

    pairs: Ints  # [components, 2]
    centres_rad: Floats  # [components, 2]
    min_scale_rad: float


@kernel
def _sample_posterior(sightings: Sightings) -> tuple[Points, Floats, float, float]:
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
        squared_radius = (
            wrap_angle(angles_rad[first] - proposals.centres_rad[component, 0]) ** 2
            + wrap_angle(angles_rad[second] - proposals.centres_rad[component, 1]) ** 2
        )
        product = (position_m - sightings.position_m[first]) * (position_m - sightings.position_m[second]).conjugate()
        jacobian = abs(product.imag) / (product.real**2 + product.imag**2)
        total += (squared_radius <= math.pi**2) * jacobian / (squared_radius + proposals.min_scale_rad**2)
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
def _estimate_position(sightings: Sightings, samples_m: Points, weights: Floats, factor: float) -> complex:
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
