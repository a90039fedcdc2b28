"""The layout and decoding of the `polar` head's outputs, without TensorFlow so that inference need not import it."""

from statistics import NormalDist

import numpy as np

from tma.arrays import Floats
from tma.studies.bearings.protocols import NetworkSettings
from tma.tracking.estimates import UPPER_TRIANGLE, Estimates
from tma.tracking.observations import Observations

# The outputs are the values, the log scales of the errors, and the log half-widths of the 90% intervals.
VALUE_NAMES = ("log_range", "bearing", "speed", "across", "along", "course_sin", "course_cos")
ERROR_NAMES = ("log_range", "bearing", "speed", "course", "across", "along")
INTERVAL_COUNT = 4  # The first four errors have intervals. The velocity components are auxiliary training targets.
OUTPUTS = len(VALUE_NAMES) + len(ERROR_NAMES) + INTERVAL_COUNT
COVERAGE = 0.9
BEARING_UNIT_RAD = 0.05
# The course vector is v / √(|v|² + MIN_COURSE_NORM²). Its length is near 1 unless the course is very uncertain.
MIN_COURSE_NORM = 0.1


def decode_outputs(outputs: Floats, observations: Observations, network: NetworkSettings) -> Estimates:
    """Convert `outputs` to estimates. Each standard deviation is that of the Gaussian with the same 90% interval."""
    scales, line_of_sight_rad = network.normalisation, observations.last_bearing_rad()[observations.scored_rows]
    log_range, bearing_offset, speed, _, _, course_sin, course_cos = outputs[: len(VALUE_NAMES)]
    range_m = scales.typical_range_m * np.exp(log_range)
    bearing_rad = line_of_sight_rad + BEARING_UNIT_RAD * bearing_offset
    speed_mps = scales.typical_speed_mps * np.maximum(speed, 1e-3)  # Nonzero, so that the course is defined.
    course_rad = line_of_sight_rad + np.arctan2(course_sin, course_cos)
    units = [range_m, BEARING_UNIT_RAD * range_m, np.full(len(speed), scales.typical_speed_mps), speed_mps]
    half_widths = np.exp(outputs[-INTERVAL_COUNT:])
    half_widths[-1] = _compute_course_half_width_rad(half_widths[-1], np.hypot(course_sin, course_cos))
    deviations = half_widths * units / NormalDist().inv_cdf(0.5 + COVERAGE / 2)
    covariance = np.zeros((len(range_m), 4, 4))
    covariance[:, :2, :2] = _build_covariance(bearing_rad, *deviations[:2])
    covariance[:, 2:, 2:] = _build_covariance(course_rad, *deviations[2:])
    state = *(range_m * _compute_unit_vector(bearing_rad)), *(speed_mps * _compute_unit_vector(course_rad))
    east_m, north_m, vx_mps, vy_mps = state
    uncertainty = deviations[0], np.hypot(deviations[2], deviations[3]), covariance[:, *UPPER_TRIANGLE]
    return Estimates(east_m, north_m, vx_mps, vy_mps, np.isfinite(np.sum(state, axis=0)), *uncertainty)


def _compute_course_half_width_rad(learned_rad: Floats, norm: Floats) -> Floats:
    """Convert `learned_rad`, the angle with chord c, to the course interval's half-width.

    c is the distance from the output course vector to the true unit vector. If the vector has length l and angular
    error θ, then c² = 1 + l² − 2 l cos θ. That is monotonic in θ, so it preserves quantiles.
    """
    chord, length = 2 * np.sin(np.minimum(learned_rad, np.pi) / 2), norm / np.hypot(norm, MIN_COURSE_NORM)
    return np.arccos(np.clip((1 + length**2 - chord**2) / (2 * length + 1e-9), -1, 1 - 1e-6))


def _compute_unit_vector(angle_rad: Floats) -> Floats:
    return np.stack([np.sin(angle_rad), np.cos(angle_rad)])


def _build_covariance(angle_rad: Floats, along_sd: Floats, across_sd: Floats) -> Floats:
    axes = np.stack(
        [along_sd * _compute_unit_vector(angle_rad), across_sd * _compute_unit_vector(angle_rad + np.pi / 2)]
    )
    return np.einsum("air,ajr->rij", axes, axes)
