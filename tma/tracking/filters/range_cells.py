"""Splitting of a prior into cells of range and course, each of which initialises one Gaussian filter of a bank."""

import math
from typing import NamedTuple

from tma.arrays import Floats
from tma.jit.decorator import kernel
from tma.tracking.filters.kalman import Gaussian
from tma.tracking.models.motion import VX, X, Y
from tma.tracking.polar import compute_normal_moments, compute_uniform_moments, write_cartesian_moments
from tma.tracking.reports import MIN_SIGMA_RAD, Report
from tma.units import Span

# A cell's standard deviation ÷ its width. The uniform distribution's 0.29 would leave gaps between the Gaussians.
CELL_SD_FRACTION = 0.5
MIN_RELATIVE_SD = 0.02
PRIOR_HALF_WIDTH_SIGMAS = 3.0  # The cells cover this many standard deviations of range on each side of the mean.
MIN_RANGE_FRACTION = 0.05  # The cells of a Gaussian prior begin at no less than this fraction of their maximum range.


class GaussianMixture(NamedTuple):
    means: Floats  # [filters, size]
    covariances: Floats  # [filters, size, size]
    log_weights: Floats


class PriorBounds(NamedTuple):
    """The bounds of a prior with a log-uniform initial range, a uniform speed and a uniform course."""

    range_m: Span
    speed_mps: Span
    course_count: int


@kernel
def _compute_cell_edges(range_m: Span, index: int, count: int) -> Span:
    log_ratio = math.log(range_m[1] / range_m[0]) / count
    return range_m[0] * math.exp(index * log_ratio), range_m[0] * math.exp((index + 1) * log_ratio)


@kernel
def split_bounds(mixture: GaussianMixture, bounds: PriorBounds, report: Report) -> None:
    """Write one Gaussian for each cell of range and course, on the measured bearing. Courses are relative to it."""
    bearing = compute_normal_moments(report.bearing_rad, max(report.sigma_rad, MIN_SIGMA_RAD))
    (min_speed, max_speed), width_rad = bounds.speed_mps, math.tau / bounds.course_count
    speed_sd_mps = max((max_speed - min_speed) / math.sqrt(12), MIN_RELATIVE_SD * max_speed)
    course_width_rad = min(math.tau, CELL_SD_FRACTION * math.sqrt(12) * width_rad)
    for i in range(len(mixture.means)):
        mean, covariance = mixture.means[i], mixture.covariances[i]
        low_m, high_m = _compute_cell_edges(
            bounds.range_m, i // bounds.course_count, len(mixture.means) // bounds.course_count
        )
        range_sd_m = max(CELL_SD_FRACTION * (high_m - low_m), MIN_RELATIVE_SD * high_m)
        write_cartesian_moments(mean, covariance, X, (low_m + high_m) / 2, range_sd_m, bearing)
        mean[X], mean[Y] = mean[X] + report.x_m, mean[Y] + report.y_m
        course = compute_uniform_moments(
            report.bearing_rad + math.pi + i % bounds.course_count * width_rad, course_width_rad
        )
        write_cartesian_moments(mean, covariance, VX, (min_speed + max_speed) / 2, speed_sd_mps, course)
        mixture.log_weights[i] = 0.0


@kernel
def split_prior(mixture: GaussianMixture, prior: Gaussian, report: Report, includes_bearing: bool) -> None:
    """Divide a Gaussian prior into cells of range.

    Each filter starts from the prior conditioned on the range lying in its cell, and is weighted by the prior
    probability of that cell.
    """
    east_m, north_m = prior.mean[X] - report.x_m, prior.mean[Y] - report.y_m
    range_m = math.hypot(east_m, north_m)
    sin, cos = east_m / range_m, north_m / range_m
    range_covariance = [prior.covariance[j, X] * sin + prior.covariance[j, Y] * cos for j in range(4)]
    sd_m = math.sqrt(range_covariance[X] * sin + range_covariance[Y] * cos)
    max_range_m, count = range_m + PRIOR_HALF_WIDTH_SIGMAS * sd_m, len(mixture.means)
    range_span_m = max(range_m - PRIOR_HALF_WIDTH_SIGMAS * sd_m, MIN_RANGE_FRACTION * max_range_m), max_range_m
    for i in range(count):
        mean, covariance = mixture.means[i], mixture.covariances[i]
        low_m, high_m = _compute_cell_edges(range_span_m, i, count)
        centre_m = (low_m + high_m) / 2 if count > 1 else range_m
        cell_sd_m, z_score = min(CELL_SD_FRACTION * (high_m - low_m), sd_m), (centre_m - range_m) / sd_m
        for j in range(4):
            mean[j] = prior.mean[j] + range_covariance[j] * z_score / sd_m
            for k in range(4):
                explained = range_covariance[j] * range_covariance[k] / (sd_m * sd_m)
                covariance[j, k] = prior.covariance[j, k] - explained * (1 - cell_sd_m * cell_sd_m / (sd_m * sd_m))
        if includes_bearing:  # The width across the bearing then grows with the range.
            bearing = compute_normal_moments(report.bearing_rad, max(report.sigma_rad, MIN_SIGMA_RAD))
            write_cartesian_moments(mean, covariance, X, centre_m, cell_sd_m, bearing)
            mean[X], mean[Y] = mean[X] + report.x_m, mean[Y] + report.y_m
        mixture.log_weights[i] = math.log(high_m - low_m) - z_score * z_score / 2
