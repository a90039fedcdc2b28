"""Resolution of a towed array's left-right ambiguity, with no model of the target's motion."""

import math

import numpy as np

from tma.arrays import Floats, wrap_angle
from tma.jit.decorator import kernel
from tma.recordings.measurements import RecordedMeasurements, tabulate_measurements
from tma.recordings.recording import Recording
from tma.tracking.preprocessing.noise import estimate_bearing_noise_rad
from tma.units import DEGREE

OUTLIER_SIGMAS = 6
MIN_RESOLVING_TURN_RAD = 20 * DEGREE  # After a smaller turn, the smoother side may be the wrong one.
# Candidate process noise levels of the bearing rate, in rad/s per √s. They span distant to close targets.
PROCESS_NOISE_GRID = 10.0 ** np.arange(-7, -2.9, 0.5)


def resolve_left_right_ambiguity(measurements: RecordedMeasurements) -> RecordedMeasurements:
    """Choose between each bearing and its mirror image, so that the sequence of bearings is smoothest.

    The true bearing changes smoothly through ownship's turn, while the mirror image swings by twice the turn.
    """
    bearing_rad = measurements.bearing_rad.copy()
    for sensor in np.unique(measurements.sensor[np.isfinite(measurements.mirror_rad)]):
        bearing_rad[measurements.sensor == sensor] = _select_smoothest_sides(
            measurements.select_rows(measurements.sensor == sensor)
        )
    return measurements._replace(bearing_rad=bearing_rad)


def compute_other_side_rad(recording: Recording, resolved: RecordedMeasurements) -> Floats | None:
    """Return the bearings that `resolved` did not choose, or None if a turn or another sensor has settled the side."""
    if recording.mirror_bearing_deg is None or not (is_paired := np.isfinite(resolved.mirror_rad)).mean() > 0.9:
        return None
    pairs = tabulate_measurements(recording).select_rows(resolved.row)
    doubled_axis_rad = pairs.bearing_rad + pairs.mirror_rad
    low_rad, high_rad = np.quantile(
        wrap_angle(doubled_axis_rad[is_paired] - doubled_axis_rad[is_paired][0]), [0.03, 0.97]
    )
    if high_rad - low_rad > 2 * MIN_RESOLVING_TURN_RAD:
        return None
    return np.where(is_paired, doubled_axis_rad - resolved.bearing_rad, resolved.bearing_rad) % math.tau


def _select_smoothest_sides(measurements: RecordedMeasurements) -> Floats:
    paired = np.isfinite(measurements.mirror_rad)
    sides = np.stack(
        [measurements.bearing_rad, np.where(paired, measurements.mirror_rad, measurements.bearing_rad)], axis=1
    )
    sigma_rad = estimate_bearing_noise_rad(
        measurements.time_s[paired], np.abs(wrap_angle(measurements.bearing_rad - measurements.mirror_rad)[paired]) / 2
    )
    runs = [
        _run_viterbi(measurements.time_s, sides, sigma_rad**2, process_noise**2) for process_noise in PROCESS_NOISE_GRID
    ]
    return min(runs, key=lambda run: run[0])[1]


@kernel
def _run_viterbi(
    time_s: Floats, sides: Floats, measurement_variance: float, process_variance: float
) -> tuple[float, Floats]:
    """Find the most likely sequence of sides by the Viterbi algorithm, and return its cost and its bearings.

    Each of the two survivor paths has a Kalman filter of bearing and bearing rate. `measurement_variance` is that of
    one bearing, and `process_variance` is the increase in the rate's variance per second.
    """
    backpointers = np.zeros(sides.shape, np.int64)
    paths = [(0.0, sides[0, side], 0.0, measurement_variance, 0.0, DEGREE**2) for side in range(2)]
    for row in range(1, len(time_s)):
        previous, step_s = (paths[0], paths[1]), time_s[row] - time_s[row - 1]
        for side in range(2):
            from_first = _extend_path(previous[0], step_s, sides[row, side], measurement_variance, process_variance)
            from_second = _extend_path(previous[1], step_s, sides[row, side], measurement_variance, process_variance)
            backpointers[row, side], paths[side] = (
                (0, from_first) if from_first[0] <= from_second[0] else (1, from_second)
            )
    side, chosen_rad = int(paths[1][0] < paths[0][0]), np.empty(len(time_s))
    cost = paths[side][0]
    for row in range(len(time_s) - 1, -1, -1):
        chosen_rad[row], side = sides[row, side], backpointers[row, side]
    return cost, chosen_rad


ViterbiPath = tuple[float, float, float, float, float, float]


@kernel
def _extend_path(
    path: ViterbiPath, step_s: float, bearing_rad: float, measurement_variance: float, process_variance: float
) -> ViterbiPath:
    """Extend `path` by one bearing. A path is (cost, bearing, rate, aa, ar, rr), the last three being the covariance.

    The cost is a negative log likelihood under Student's t. An outlier increases it, but is given a low Kalman gain.
    """
    cost, angle, rate, aa, ar, rr = path
    aa += step_s * (2 * ar + step_s * rr) + process_variance * step_s**3 / 3
    ar, rr = ar + step_s * rr + process_variance * step_s**2 / 2, rr + process_variance * step_s
    innovation, variance = wrap_angle(bearing_rad - angle - rate * step_s), aa + measurement_variance
    cost += math.log(variance) / 2 + 4 * math.log1p(innovation**2 / (7 * variance))
    variance = max(variance, (innovation / OUTLIER_SIGMAS) ** 2)
    a, r = aa / variance, ar / variance
    return cost, angle + rate * step_s + a * innovation, rate + r * innovation, aa - a * aa, ar - a * ar, rr - r * ar
