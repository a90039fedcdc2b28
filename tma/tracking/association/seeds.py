"""Scores for starting a track at a detection, from one sensor's next few scans alone."""

import math

import numpy as np

from tma.arrays import Floats, Ints, wrap_angle
from tma.jit.decorator import kernel
from tma.tracking.arithmetic import square
from tma.tracking.association.propagation import compute_density
from tma.tracking.association.scans import ScanTable

SEED_SCANS = 24
SEED_DETECTION_PROBABILITY = 0.6
MIN_RUNNING_SCORE = -5.0


@kernel
def score_seeds(scans: ScanTable, seeds: Ints, background: Floats, sigma_rad: Floats, rate_sd_rad_s: float) -> Floats:
    """Return the highest log likelihood ratio that a PDA filter of (bearing, rate) reaches from each of `seeds`.

    `background` is the density of everything else at each detection, and `sigma_rad` is each sensor's noise.
    """
    scores, first = np.zeros(len(seeds)), 0
    for index, seed in enumerate(seeds):  # They are in ascending order.
        while scans.starts[first + 1] <= seed:
            first += 1
        sensor, time_s = scans.sensor[first], scans.time_s[first]
        noise, bearing_rad, rate_rad_s = square(sigma_rad[sensor]), scans.bearing_rad[seed], 0.0
        variance, cross, rate_variance, score, scan_count = noise, 0.0, square(rate_sd_rad_s), 0.0, 0
        for scan in range(first + 1, len(scans.time_s)):
            if scans.sensor[scan] != sensor:
                continue
            step_s, time_s, scan_count = scans.time_s[scan] - time_s, scans.time_s[scan], scan_count + 1
            bearing_rad += step_s * rate_rad_s
            variance, cross = variance + step_s * (2 * cross + step_s * rate_variance), cross + step_s * rate_variance
            rate_variance += square(rate_sd_rad_s) / SEED_SCANS
            total, mean, moment = 1 - SEED_DETECTION_PROBABILITY, 0.0, 0.0
            for j in range(scans.starts[scan], scans.starts[scan + 1]):
                residual_rad = wrap_angle(scans.bearing_rad[j] - bearing_rad)
                weight = SEED_DETECTION_PROBABILITY * compute_density(residual_rad, variance + noise) / background[j]
                total, mean, moment = (
                    total + weight,
                    mean + weight * residual_rad,
                    moment + weight * square(residual_rad),
                )
            score += math.log(total)
            scores[index] = max(scores[index], score)
            if score < MIN_RUNNING_SCORE or scan_count == SEED_SCANS:
                break
            mean, precision = mean / total, 1 / (variance + noise)
            detected = 1 - (1 - SEED_DETECTION_PROBABILITY) / total
            shrinkage = precision * (detected - precision * (moment / total - mean * mean))
            bearing_rad, rate_rad_s = bearing_rad + variance * precision * mean, rate_rad_s + cross * precision * mean
            rate_variance, cross = rate_variance - shrinkage * cross * cross, cross * (1 - shrinkage * variance)
            variance *= 1 - shrinkage * variance
    return scores
