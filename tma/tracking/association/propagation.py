"""Expectation propagation between the tracks and the scans, which gives soft associations and their evidence.

Each scan sends each track a *site*: a Gaussian pseudo-measurement of its bearing, and a likelihood ratio for its being
detected. Each track sends each scan a *cavity*: its bearing and its probability of detection, as all other scans
predict them. A track is visible or hidden to each sensor by a Markov chain, which covers birth, death and occlusion.
"""

import math
from typing import NamedTuple

import numpy as np

from tma.arrays import Floats, Ints, wrap_angle
from tma.jit.decorator import kernel
from tma.tracking.arithmetic import square
from tma.tracking.association.marginals import marginalise_assignments
from tma.tracking.association.scans import ScanTable
from tma.tracking.association.track_filter import (
    Bank,
    MotionScales,
    initialise_bank,
    predict_bank,
    predict_bearing,
    spawn_cells,
    update_bank,
)

# The columns of a site and of a cavity. An infinite variance means that there is no bearing.
BEARING, VARIANCE, RATIO, PROBABILITY = range(4)
VISIBILITY = 2  # In a cavity.
NO_SITE = (0.0, math.inf, 0.0, 0.0)
MAX_VARIANCE = 0.25  # In square radians. A wider site or cavity is dropped.
MIN_SITE_PROBABILITY, MIN_PAIR_WEIGHT = 0.05, 1e-4
SPAWN_INTERVAL = 10
MIN_DENSITY = 1e-12  # A site that is less likely than this restarts the filter.


class SceneModel(NamedTuple):
    """The learned parameters. `clutter_density` is per radian, at each detection. The other arrays are per sensor."""

    scales: MotionScales
    sigma_rad: Floats
    detection_probability: Floats
    switch_probability: Floats  # That a track's visibility changes between two scans.
    clutter_density: Floats


class Hypothesis(NamedTuple):
    """A set of tracks. The first axis of each array is the track."""

    sites: Floats  # [tracks, scans, 4]
    cavities: Floats  # [tracks, scans, 3]
    weights: Floats  # [tracks, detections]: the odds of the pair, against a miss and clutter.
    probabilities: Floats  # [tracks, detections]
    log_factors: Floats  # Each track's part of the log evidence, apart from that of the scans' assignments.


@kernel(inline=True)
def compute_density(residual_rad: float, variance: float) -> float:
    exponent = residual_rad * residual_rad / (2 * variance)
    return math.exp(-exponent) / math.sqrt(math.tau * variance) if exponent < 30 else 0.0


@kernel(allocates=False)
def _weigh_detections(scans: ScanTable, model: SceneModel, scan: int, cavity: Floats, weights: Floats) -> float:
    """Write the odds that each detection of `scan` is the track's, and return the prior probability of any."""
    sensor = scans.sensor[scan]
    prior = cavity[VISIBILITY] * model.detection_probability[sensor]
    variance = cavity[VARIANCE] + square(model.sigma_rad[sensor])
    for j in range(scans.starts[scan], scans.starts[scan + 1]):
        density = compute_density(wrap_angle(scans.bearing_rad[j] - cavity[BEARING]), variance)
        weight = prior / (1 - prior) * density / model.clutter_density[j]
        weights[j] = weight if weight > MIN_PAIR_WEIGHT else 0.0
    return prior


@kernel(allocates=False)
def _write_site(
    scans: ScanTable, model: SceneModel, scan: int, cavity: Floats, probabilities: Floats, site: Floats
) -> None:
    """Write the site that moves the cavity's mean as the mixture over the detections does."""
    total, first, second, sensor = 0.0, 0.0, 0.0, scans.sensor[scan]
    for j in range(scans.starts[scan], scans.starts[scan + 1]):
        if probabilities[j]:
            residual_rad = wrap_angle(scans.bearing_rad[j] - cavity[BEARING])
            total, first = total + probabilities[j], first + probabilities[j] * residual_rad
            second += probabilities[j] * residual_rad * residual_rad
    prior, noise = cavity[VISIBILITY] * model.detection_probability[sensor], square(model.sigma_rad[sensor])
    site[BEARING], site[VARIANCE], site[PROBABILITY] = 0.0, math.inf, total
    site[RATIO] = total / max(1 - total, 1e-12) * (1 - prior) / prior
    if total > MIN_SITE_PROBABILITY:
        mean, predicted = first / total, cavity[VARIANCE]
        spread = max(second / total - mean * mean, 0.0) * predicted / (predicted + noise)
        variance = (noise + max(1 - total, 0.0) * predicted) / total + spread
        if variance < MAX_VARIANCE:
            site[BEARING], site[VARIANCE] = cavity[BEARING] + mean, variance


@kernel(inline=True)
def _switch_visibility(visibility: float, switch_probability: float) -> float:
    return visibility + switch_probability * (1 - 2 * visibility)


@kernel
def filter_track(
    scans: ScanTable,
    model: SceneModel,
    bank: Bank,
    sites: Floats,
    step: int,
    free: Floats,
    cavities: Floats,
    max_loss: float,
) -> float:
    """Filter a track's `sites` forwards or backwards, as `step` is 1 or −1, and return their log likelihood.

    `cavities` gets the prediction at each scan. If `free` is not empty, it has each detection's probability of
    belonging to no other track, and the track is extended past its last site by probabilistic data association.
    It returns −∞ as soon as a run of sites is less likely than uniform bearings by over `max_loss`, in log units.
    """
    scan_count, last = len(sites), -1
    for index in range(scan_count):
        last = index if sites[index if step > 0 else scan_count - 1 - index, VARIANCE] < math.inf else last
    visibility, weights = np.full(len(model.sigma_rad), 0.5), np.empty(len(free))
    log_likelihood, loss, last_sensor, time_s, is_running, site_count = 0.0, 0.0, -1, 0.0, False, 0
    for index in range(scan_count):
        scan = index if step > 0 else scan_count - 1 - index
        sensor, sensor_m, site, cavity = scans.sensor[scan], scans.sensor_m[scan], sites[scan], cavities[scan]
        cavity[BEARING], cavity[VARIANCE] = 0.0, math.inf
        cavity[VISIBILITY] = _switch_visibility(visibility[sensor], model.switch_probability[sensor])
        if is_running:
            if scans.time_s[scan] != time_s:
                predict_bank(bank, model.scales, scans.time_s[scan] - time_s)
            bearing_rad, variance = predict_bearing(bank, sensor_m)
            if variance < MAX_VARIANCE:
                cavity[BEARING], cavity[VARIANCE] = bearing_rad, max(variance, 1e-14)
            elif index > last and sensor == last_sensor:
                is_running = False
        time_s = scans.time_s[scan]
        if index > last and len(free):
            _weigh_detections(scans, model, scan, cavity, weights)
            total = 1.0
            for j in range(scans.starts[scan], scans.starts[scan + 1]):
                total += weights[j] * free[j]
            for j in range(scans.starts[scan], scans.starts[scan + 1]):
                weights[j] *= free[j] / total
            _write_site(scans, model, scan, cavity, weights, site)
        visible = cavity[VISIBILITY] * (1 + model.detection_probability[sensor] * (site[RATIO] - 1))
        visibility[sensor] = visible / (visible + 1 - cavity[VISIBILITY])
        if site[VARIANCE] < math.inf:
            density = 1 / math.tau
            if is_running:
                sensor_mps, is_same = scans.sensor_mps[scan], sensor == last_sensor
                density = update_bank(bank, sensor_m, sensor_mps, site[BEARING], site[VARIANCE], is_same)
            if not (is_running and density > MIN_DENSITY):
                initialise_bank(bank, model.scales, sensor_m, site[BEARING], site[VARIANCE])
            log_density = math.log(density if density > MIN_DENSITY else MIN_DENSITY)
            log_likelihood, loss = log_likelihood + log_density, max(loss - log_density - math.log(math.tau), 0.0)
            if loss > max_loss:
                return -math.inf
            is_running, last_sensor, site_count = True, sensor, site_count + 1
            if site_count % SPAWN_INTERVAL == 0:
                spawn_cells(bank, sensor_m, scans.sensor_mps[scan])
    return log_likelihood


def compute_site_likelihood(
    scans: ScanTable, model: SceneModel, bank: Bank, sites: Floats, max_loss: float = math.inf
) -> float:
    """Return the log likelihood of one track's `sites`, from a forward pass alone."""
    return filter_track(scans, model, bank, sites, 1, np.empty(0), np.empty((len(sites), 3)), max_loss)


@kernel
def _smooth_track(scans: ScanTable, model: SceneModel, bank: Bank, hypothesis: Hypothesis, track: int) -> None:
    """Combine a forward and a backward filter into the track's cavities, and write its weights and its log factor."""
    sites, cavities, no_extension = hypothesis.sites[track], hypothesis.cavities[track], np.empty(0)
    backward, log_factor = np.empty_like(cavities), -math.inf
    for step in range(-1, 2, 2):  # Both estimate one likelihood. Their mean ignores a filter that has diverged.
        output = cavities if step > 0 else backward
        log_likelihood = filter_track(scans, model, bank, sites, step, no_extension, output, math.inf)
        log_factor = np.logaddexp(log_factor, log_likelihood - math.log(2))
    for scan in range(len(sites)):
        site, cavity, other = sites[scan], cavities[scan], backward[scan]
        if cavity[VARIANCE] == math.inf:
            cavity[BEARING], cavity[VARIANCE] = other[BEARING], other[VARIANCE]
        elif other[VARIANCE] < math.inf:
            gain = cavity[VARIANCE] / (cavity[VARIANCE] + other[VARIANCE])
            cavity[BEARING] += gain * wrap_angle(other[BEARING] - cavity[BEARING])
            cavity[VARIANCE] = gain * other[VARIANCE]
        forward, detection_probability = cavity[VISIBILITY], model.detection_probability[scans.sensor[scan]]
        visible = forward * other[VISIBILITY]
        cavity[VISIBILITY] = visible / (visible + (1 - forward) * (1 - other[VISIBILITY]))
        prior = _weigh_detections(scans, model, scan, cavity, hypothesis.weights[track])
        # Divide out the sites, since the scan's own factor replaces them.
        chain_factor = 1 + forward * detection_probability * (site[RATIO] - 1)
        log_factor += math.log(chain_factor * (1 - prior) / (1 + prior * (site[RATIO] - 1)))
        if site[VARIANCE] < math.inf:
            density = compute_density(wrap_angle(site[BEARING] - cavity[BEARING]), site[VARIANCE] + cavity[VARIANCE])
            log_factor -= math.log(max(density, 1 / math.tau))
    hypothesis.log_factors[track] = log_factor


@kernel
def propagate_messages(scans: ScanTable, model: SceneModel, bank: Bank, hypothesis: Hypothesis, tracks: Ints) -> float:
    """Update `tracks` in place, once, and return the log evidence of `hypothesis` against all of it being clutter."""
    for track in tracks:
        _smooth_track(scans, model, bank, hypothesis, track)
    log_evidence, probabilities = 0.0, hypothesis.probabilities
    for log_factor in hypothesis.log_factors:
        log_evidence += log_factor
    for scan in range(len(scans.time_s)):
        start, stop = scans.starts[scan], scans.starts[scan + 1]
        log_evidence += marginalise_assignments(hypothesis.weights, start, stop, probabilities)
        for track in tracks:
            cavity, site = hypothesis.cavities[track, scan], hypothesis.sites[track, scan]
            _write_site(scans, model, scan, cavity, probabilities[track], site)
    return log_evidence
