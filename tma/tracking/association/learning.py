"""Estimation of a `SceneModel`: first from the detections alone, and then from the tracks."""

import math
from collections.abc import Callable

import numpy as np

from tma.arrays import Floats, wrap_angle
from tma.tracking.association.propagation import (
    BEARING,
    PROBABILITY,
    RATIO,
    VARIANCE,
    VISIBILITY,
    Hypothesis,
    SceneModel,
    compute_site_likelihood,
)
from tma.tracking.association.scans import ScanTable
from tma.tracking.association.seeds import score_seeds
from tma.tracking.association.track_filter import Bank, MotionScales
from tma.units import DEGREE

SIGMA_GRID_RAD = DEGREE * 2.0 ** np.arange(-5, 4)
STEP_GRID_RAD = DEGREE * 3.0 ** np.arange(-3, 3)  # The deviation of the change in bearing between two scans.
# Several sensors never agree exactly, and the model has no bias. So their noise is taken to be at least this.
MIN_FUSED_SIGMA_RAD = 0.5 * DEGREE
MAX_GRID_SEEDS = 200
CLUTTER_BINS, CLUTTER_BANDWIDTH_RAD = 72, 10 * DEGREE
MIN_RELATIVE_GAIN = 0.1  # In log density, for each false bearing.
UNIFORM_CLUTTER_COUNT = 5.0  # The pseudo-count of detections that are spread over all bearings.
INITIAL_DETECTION_PROBABILITY, INITIAL_SWITCH_PROBABILITY = 0.6, 0.005
MAX_DETECTION_PROBABILITY = 0.98
SCALE_FACTOR, MIN_SCALE_GAIN, MAX_SCALE_STEPS = 2.0, 1.5, 4
SCALE_DIRECTIONS = np.array([(0, 0, 1), (0, 1, 0), (1, 0, 0), (1, 1, 0)], float)
FALLBACK_RANGE_M = 1000.0  # For one fixed sensor, whose bearings have no length scale.


def estimate_initial_model(scans: ScanTable) -> tuple[SceneModel, float]:
    """Return the model, and the deviation of the bearing rate, under which the seeds score highest."""
    sensor_count, sensor = scans.sensor.max() + 1, scans.sensor[scans.index_detections()]
    density = estimate_clutter_density(scans, np.ones(len(sensor)))
    steps_s = np.concatenate([np.diff(scans.time_s[scans.sensor == number]) for number in range(sensor_count)])
    rates_rad_s = STEP_GRID_RAD / (np.median(steps_s) if len(steps_s) else 1.0)
    seeds = np.arange(0, len(sensor), math.ceil(len(sensor) / MAX_GRID_SEEDS))
    scores = np.array(
        [
            [score_seeds(scans, seeds, density, np.full(sensor_count, sigma), rate) for sigma in SIGMA_GRID_RAD]
            for rate in rates_rad_s
        ]
    )
    best_rate = scores.sum(axis=2).max(axis=1).argmax()
    pooled = scores[best_rate].mean(axis=1, keepdims=True)  # It decides for a sensor that has few seeds.
    by_sensor = scores[best_rate] @ (sensor[seeds, None] == np.arange(sensor_count)) + 10 * pooled
    range_m = 2 * float(np.abs(scans.sensor_m - scans.sensor_m.mean()).max())
    range_m = range_m if range_m > 1e-6 else FALLBACK_RANGE_M
    speed_mps = max(float(np.median(np.abs(scans.sensor_mps))), range_m * rates_rad_s[best_rate] / 2)
    scales = MotionScales(range_m, float(speed_mps), float(np.ptp(scans.time_s)) or 1.0)
    probabilities = (np.full(sensor_count, p) for p in (INITIAL_DETECTION_PROBABILITY, INITIAL_SWITCH_PROBABILITY))
    model = SceneModel._make([scales, _limit_sigmas(SIGMA_GRID_RAD[by_sensor.argmax(axis=0)]), *probabilities, density])
    return model, float(rates_rad_s[best_rate])


def _limit_sigmas(sigma_rad: Floats) -> Floats:
    return np.maximum(sigma_rad, MIN_FUSED_SIGMA_RAD if len(sigma_rad) > 1 else SIGMA_GRID_RAD[0] / 4)


def estimate_clutter_density(scans: ScanTable, clutter_probabilities: Floats) -> Floats:
    """Return each sensor's kernel density estimate at its detections, which follows its field of view.

    It is a function of the bearing from the sensor's course, if that fits clearly better than the true bearing does.
    """
    scan = scans.index_detections()
    true, relative = (
        _smooth_counts(scans, bearing_rad, clutter_probabilities)
        for bearing_rad in (scans.bearing_rad, scans.bearing_rad - np.angle(scans.sensor_mps[scan]))
    )
    gains = np.bincount(scans.sensor[scan], clutter_probabilities * (np.log(relative / true) - MIN_RELATIVE_GAIN))
    return np.where(gains[scans.sensor[scan]] > 0, relative, true)


def _smooth_counts(scans: ScanTable, bearing_rad: Floats, clutter_probabilities: Floats) -> Floats:
    sensor, scan_counts = scans.sensor[scans.index_detections()], np.bincount(scans.sensor)
    bins = (bearing_rad % math.tau / math.tau * CLUTTER_BINS).astype(int) % CLUTTER_BINS
    counts = np.zeros((len(scan_counts), CLUTTER_BINS))
    np.add.at(counts, (sensor, bins), clutter_probabilities)
    centres_rad = np.arange(CLUTTER_BINS) * math.tau / CLUTTER_BINS
    smoother = np.exp(-((wrap_angle(centres_rad[:, None] - centres_rad) / CLUTTER_BANDWIDTH_RAD) ** 2) / 2)
    densities = counts @ smoother / (CLUTTER_BANDWIDTH_RAD * math.sqrt(math.tau)) + UNIFORM_CLUTTER_COUNT / math.tau
    return densities[sensor, bins] / scan_counts[sensor]


def update_sensor_model(scans: ScanTable, model: SceneModel, hypothesis: Hypothesis) -> SceneModel:
    """Take one expectation-maximisation step in each sensor's noise, detection, visibility and clutter."""
    sigma_rad, detection_probability, switch_probability = (column.copy() for column in model[1:4])
    tracks, detections = np.nonzero(hypothesis.probabilities)
    scan = scans.index_detections()[detections]
    cavities, probabilities = hypothesis.cavities[tracks, scan], hypothesis.probabilities[tracks, detections]
    squares = wrap_angle(scans.bearing_rad[detections] - cavities[:, BEARING]) ** 2
    for sensor in range(len(sigma_rad)):
        is_own, noise = scans.sensor[scan] == sensor, sigma_rad[sensor] ** 2
        variance = cavities[is_own, VARIANCE] + noise
        weights = probabilities[is_own] * noise / variance
        factor = (weights @ (squares[is_own] / variance) + 3) / (weights.sum() + 3)
        sigma_rad[sensor] = math.sqrt(noise * factor)

        sites, prior = hypothesis.sites[:, scans.sensor == sensor], hypothesis.cavities[:, scans.sensor == sensor]
        visible = prior[..., VISIBILITY] * (1 + detection_probability[sensor] * (sites[..., RATIO] - 1))
        visible /= visible + 1 - prior[..., VISIBILITY]
        detected = (sites[..., PROBABILITY].sum() + 5 * INITIAL_DETECTION_PROBABILITY) / (visible.sum() + 5)
        detection_probability[sensor] = min(detected, MAX_DETECTION_PROBABILITY)
        switch_count = np.count_nonzero(np.diff(visible > 0.5))
        switch_probability[sensor] = (switch_count + 1) / (visible.size + 1 / INITIAL_SWITCH_PROBABILITY)
    density = estimate_clutter_density(scans, np.maximum(1 - hypothesis.probabilities.sum(axis=0), 0))
    return SceneModel(model.scales, _limit_sigmas(sigma_rad), detection_probability, switch_probability, density)


def update_motion_scales(scans: ScanTable, model: SceneModel, bank: Bank, hypothesis: Hypothesis) -> SceneModel:
    def compute_log_likelihood(scales: list[float]) -> float:
        candidate = model._replace(scales=MotionScales._make(scales))
        return sum(compute_site_likelihood(scans, candidate, bank, sites) for sites in hypothesis.sites)

    scales = maximise_scales(compute_log_likelihood, list(model.scales), SCALE_DIRECTIONS, SCALE_FACTOR, MIN_SCALE_GAIN)
    return model._replace(scales=MotionScales._make(scales))


def maximise_scales(
    objective: Callable[[list[float]], float], scales: list[float], directions: Floats, factor: float, min_gain: float
) -> list[float]:
    """Multiply or divide `scales` by `factor` along each of `directions`, while each step gains over `min_gain`."""
    best = objective(scales)
    for direction in directions:
        start = scales
        for step in (factor**direction, factor**-direction):
            for _ in range(MAX_SCALE_STEPS):
                candidate = (scales * step).tolist()
                if not (value := objective(candidate)) > best + min_gain:
                    break
                scales, best = candidate, value
            if scales is not start:
                break
    return scales
