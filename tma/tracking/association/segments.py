"""Segments of tracks, and the evidence that a set of them comes from one target.

A *segment* is a run of one sensor's detections on one track, with no long gap. The target's position is a stationary
Gaussian process, and each sensor's error has a white, an exponentially correlated and a constant part.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri, dpotrs

from tma.arrays import Flags, Floats, Ints, Points
from tma.tracking.association.scans import ScanTable
from tma.tracking.association.tracks import CLUTTER

# In units of the sensor's median interval between scans.
MAX_GAP_INTERVALS, BIN_INTERVALS = 10, 8
MAX_SEGMENT_BINS = 10
MAX_ITERATIONS, RANGE_TOLERANCE, MIN_RANGE_FACTOR = 15, 0.1, 0.3
EXPONENT_LIMITS = (0.02, 2.0)
JITTER = 1e-8  # As a fraction of the variance of position.


class SegmentModel(NamedTuple):
    """The parameters of motion and of error. The deviations of position and velocity are for each axis."""

    error_time_s: float
    correlated_sd_rad: float
    white_factor: float  # It multiplies each sensor's σ.
    position_sd_m: float
    velocity_sd_mps: float
    velocity_time_s: float
    bias_sd_rad: float


class BinnedBearings(NamedTuple):
    """The means of short runs of each segment's detections. Positions are relative to the mean of the sensors'."""

    segment: Ints
    sensor: Ints
    time_s: Floats
    sensor_m: Points
    direction: Points
    variance: Floats


def split_segments(scans: ScanTable, labels: Ints) -> list[Ints]:
    """Return the detections of each segment, in order of their first."""
    scan, intervals_s, segments = scans.index_detections(), scans.compute_intervals_s(), list[Ints]()
    for label, sensor in np.unique(np.column_stack([labels, scans.sensor[scan]])[labels != CLUTTER], axis=0):
        detections = np.flatnonzero((labels == label) & (scans.sensor[scan] == sensor))
        is_gap = np.diff(scans.time_s[scan[detections]]) > MAX_GAP_INTERVALS * intervals_s[sensor]
        segments += np.split(detections, np.flatnonzero(is_gap) + 1)
    return sorted(segments, key=lambda detections: detections[0])


def bin_bearings(scans: ScanTable, segments: list[Ints], sigma_rad: Floats) -> BinnedBearings:
    """Return at most `MAX_SEGMENT_BINS` evenly spaced bins of each segment, which include its first and its last."""
    scan, intervals_s, rows = scans.index_detections(), scans.compute_intervals_s(), []
    sensor_m, directions = scans.sensor_m - scans.sensor_m.mean(), np.exp(1j * scans.bearing_rad)
    for segment, detections in enumerate(segments):
        sensor, time_s = scans.sensor[scan[detections[0]]], scans.time_s[scan[detections]]
        count = max(round(np.ptp(time_s) / (BIN_INTERVALS * intervals_s[sensor])), 1)
        edges = np.searchsorted(time_s, np.linspace(time_s[0], time_s[-1], count + 1)[1:-1])
        bins = np.split(detections, np.unique(edges))
        for index in np.linspace(0, len(bins) - 1, min(len(bins), MAX_SEGMENT_BINS)).round().astype(int):
            members, direction = scan[bins[index]], np.exp(1j * np.angle(directions[bins[index]].sum()))
            means = scans.time_s[members].mean(), sensor_m[members].mean(), direction
            rows.append((segment, sensor, *means, sigma_rad[sensor] ** 2 / len(members)))
    return BinnedBearings._make(map(np.array, zip(*rows, strict=True)))


def compute_position_covariance(lag_s: Floats, model: SegmentModel) -> Floats:
    """Return that of a damped oscillator, on one axis. At short lags, its velocity is an Ornstein-Uhlenbeck process."""
    decay = 1 / (2 * model.velocity_time_s)
    root = np.sqrt(complex(decay**2 - (model.velocity_sd_mps / model.position_sd_m) ** 2)) or 1e-6 * decay
    slow, fast = np.exp((root - decay) * lag_s), np.exp((-root - decay) * lag_s)
    return np.asarray(model.position_sd_m**2 / 2 * (slow + fast + decay / root * (slow - fast)).real)


def compute_log_evidence(bins: BinnedBearings, is_member: Flags, model: SegmentModel) -> float:
    """Return the log density of the bearings where `is_member`, if they are of one target.

    Given the ranges r, each bearing measures the position across its line linearly, and its density has a factor r.
    Together with the noise's dependence on r, that is locally a power of r. Laplace's method replaces each power by
    a Gaussian measurement of range at 2r, and Newton's method finds r. So no initial range needs to be near the truth.
    """
    _, sensor, time_s, sensor_m, direction, variance = (column[is_member] for column in bins)
    count, lag_s, offset_m = len(time_s), np.abs(time_s[:, None] - time_s), sensor_m / direction
    errors = model.bias_sd_rad**2 + model.correlated_sd_rad**2 * np.exp(-lag_s / model.error_time_s)
    errors *= sensor[:, None] == sensor
    errors.flat[:: count + 1] += model.white_factor**2 * variance
    position = compute_position_covariance(lag_s, model) * (direction[:, None] / direction)
    position.flat[:: count + 1] *= 1 + JITTER
    prior = np.empty((2 * count, 2 * count))  # Of the positions across the lines, and then along them.
    prior[:count, :count] = prior[count:, count:] = position.real
    prior[count:, :count], prior[:count, count:] = position.imag, position.imag.T
    range_m, exponents = np.full(count, model.position_sd_m), np.ones(count)
    for iteration in range(MAX_ITERATIONS):
        covariance, noise, range_variance = prior.copy(), errors * (range_m[:, None] * range_m), range_m**2 / exponents
        covariance[:count, :count] += noise
        covariance.flat[count * (2 * count + 1) :: 2 * count + 1] += range_variance
        factor, status = dpotrf(covariance.T, lower=True, overwrite_a=True)
        if status:
            return -math.inf
        values_m = np.concatenate([offset_m.imag, offset_m.real + 2 * range_m])
        weights = dpotrs(factor, values_m, lower=True)[0]
        old_range_m, old_exponents = range_m, exponents
        range_m = np.maximum(2 * range_m - range_variance * weights[count:], MIN_RANGE_FACTOR * range_m)
        if iteration and np.abs(range_m / old_range_m - 1).max() < RANGE_TOLERANCE:
            break
        lower = dpotri(factor[:count, :count], lower=True)[0] * noise
        traces = lower.sum(axis=0) + lower.sum(axis=1) - lower.diagonal()
        exponents = (1 - traces + weights[:count] * (noise @ weights[:count])).clip(*EXPONENT_LIMITS)
    log_scales = np.log(old_range_m**2 * range_variance / math.tau) + old_exponents
    return float((log_scales.sum() - values_m @ weights) / 2 - np.log(factor.diagonal()).sum())
