"""Correction of relative bearings when no heading is logged, and course over ground is substituted for it.

In a current, heading differs from course by a drift angle that depends on the course: a sin(course) + b cos(course).
The bearings step by the change in that angle at each turn, so the coarse fit can estimate a and b.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tma.arrays import Floats, Ints
from tma.recordings.diagnostics.coarse_fit import FIRST_TERM, LOG_RANGE, fit_track
from tma.recordings.diagnostics.search import BEAM_WIDTH
from tma.recordings.diagnostics.subsample import Subsample
from tma.recordings.recording import Recording, rotate_bearings
from tma.units import DEGREE

# The prior standard deviation of a and b: the largest drift angle in a current of a tenth of the ship's speed.
DRIFT_ANGLE_SD_RAD = 6 * DEGREE


class DriftCorrection(NamedTuple):
    """The recording corrected for the drift angle, and the remaining uncertainty.

    `bias_sd_deg` is the standard deviation of the bias in the last bearings, and `log_range_sd` is an additional
    standard deviation of the logarithm of the range.
    """

    recording: Recording
    bias_sd_deg: float
    log_range_sd: float = 0.0


def correct_drift_angle(recording: Recording, sample: Subsample) -> DriftCorrection:
    affected_sensors = [
        sensor_index
        for sensor_index in sample.mounts
        if recording.sensor_names[sensor_index] in recording.metadata.course_fallback_sensors
    ]
    note = "There is no heading, so course over ground stands in for it. "
    if not (affected_sensors and sample.can_be_fitted):
        note += (
            "In a current the two differ, "
            f"so the bearings are taken to be {DRIFT_ANGLE_SD_RAD / DEGREE:.0f}° less sure."
        )
        return DriftCorrection(replace(recording, notes=(*recording.notes, note)), DRIFT_ANGLE_SD_RAD / DEGREE)

    def compute_basis_rad(time_s: Floats, sensor: Ints) -> Floats:
        terms_rad = np.zeros((2, len(time_s)))
        for sensor_index in affected_sensors:
            fixes, sensor_time_s = sample.mounts[sensor_index].fixes, time_s[sensor == sensor_index]
            course_rad = np.radians(fixes.interpolate_angle(sensor_time_s, fixes.course_deg))
            course_rad = np.where(np.isnan(course_rad), fixes.compute_course_rad(sensor_time_s), course_rad)
            terms_rad[:, sensor == sensor_index] = DRIFT_ANGLE_SD_RAD * np.array(
                [np.sin(course_rad), np.cos(course_rad)]
            )
        return terms_rad

    terms = [FIRST_TERM, FIRST_TERM + 1]
    basis_rad = compute_basis_rad(sample.measurements.time_s, sample.measurements.sensor)
    fit = fit_track(sample.build_fit_data(sample.measurements, tuple(basis_rad)), beam_width=BEAM_WIDTH)
    covariance = np.linalg.pinv(fit.information, hermitian=True)
    term_covariance, cross_covariance = covariance[np.ix_(terms, terms)], covariance[LOG_RANGE, terms]
    error_deg = (
        fit.parameters[terms] @ compute_basis_rad(np.asarray(recording.time_s), recording.sensor_numbers) / DEGREE
    )
    note += f"The bearings show the two to differ by up to {np.abs(error_deg).max():.1f}°, as in a current. "
    note += "That was taken out, and the intervals allow for its error."
    return DriftCorrection(
        replace(rotate_bearings(recording, -error_deg), notes=(*recording.notes, note)),
        math.sqrt(basis_rad[:, -1] @ term_covariance @ basis_rad[:, -1]) / DEGREE,
        math.sqrt(abs(cross_covariance @ np.linalg.pinv(term_covariance) @ cross_covariance)),
    )
