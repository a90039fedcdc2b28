"""The choice between the models of the target's motion, by the data's type and by their evidence.

A stationary source that is seen from separate stations gets a fix. Otherwise the track is first fitted as legs, which
include standing still. Where those leave structure in the residuals, they compete with two alternatives: legs in
shorter windows, which have no limit on their number, and continuous motion. Each is scored on all the measurements,
with the same model of the noise.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tma.tracking.adaptive.assumptions import Assumptions
from tma.tracking.adaptive.comparison import fit_continuous, has_many_manoeuvres, is_inadequate, score_legs
from tma.tracking.adaptive.continuous.fit import ContinuousFit
from tma.tracking.adaptive.continuous.problem import Problem
from tma.tracking.adaptive.heights import add_heights
from tma.tracking.adaptive.legs_fit import LegsPosterior, fit_legs
from tma.tracking.adaptive.measurements import MIN_BASELINE_FRACTION, SensorMeasurements, build_measurements
from tma.tracking.adaptive.sensor_positions import compute_position_errors_rad, compute_unobservable_errors
from tma.tracking.adaptive.stationary_fix import fit_stationary_fix
from tma.tracking.adaptive.track_fit import TrackFit
from tma.tracking.adaptive.windows import fit_windows
from tma.tracking.models.measurement import Elevation, Range
from tma.tracking.observations import Observations

MAX_SPARSE_BEARINGS = 30
# Continuous motion must gain this much log evidence, because its Gaussian posterior is the cruder approximation. The
# legs' residuals must also exceed the errors that it finds by this factor. Otherwise they are the sensors' errors, such
# as multipath, which a free track would partly follow.
CONTINUOUS_PENALTY, MIN_RESIDUAL_RATIO = 10.0, 2.0
CONICAL_PENALTY = 5.0  # Undeclared conical angles must gain this much.
MAX_3D_CORRELATED_ERROR_RAD = math.radians(3)  # With more, legs stay the horizontal model in three dimensions too.


class ModelChoice(NamedTuple):
    """The chosen fit. If its motion is not legs or a fix, `continuous` can continue it as a filter."""

    fit: TrackFit
    continuous: ContinuousFit | None = None


def fit_best_model(observations: Observations, assumptions: Assumptions) -> ModelChoice:
    """Fit the rows of one scenario, which must have `sensors` and at least one bearing."""
    measurements = build_measurements(observations, assumptions)
    if np.ptp(measurements.time_s) == 0:  # Nothing moves in an instant.
        assumptions = assumptions._replace(speed_mps=(0.0, 0.0))
    fit = _fit_horizontal(measurements, assumptions)
    if position_errors_rad := compute_position_errors_rad(fit, assumptions):
        assumptions = assumptions._replace(position_errors_rad=position_errors_rad)
        fit = _fit_horizontal(measurements, assumptions)
    choice = _select_motion(observations, fit, assumptions)
    return choice._replace(fit=replace(choice.fit, unobservable_errors=compute_unobservable_errors(fit, assumptions)))


def has_only_legs(observations: Observations, assumptions: Assumptions) -> bool:
    """Return whether these are one sensor's bearings and frequencies of a moving target, with no position error."""
    sensor = assumptions.get_sensor(observations.sensor_columns.number[0])
    has_other_data = observations.measurements or observations.heights or np.ptp(observations.sensor_columns.number)
    return not (has_other_data or assumptions.is_stationary or sensor.position_sd_m or sensor.drift_kt)


def _fit_horizontal(measurements: SensorMeasurements, assumptions: Assumptions) -> TrackFit:
    is_fix = assumptions.is_stationary and not assumptions.initial_range_m and _is_sparse(measurements)
    return (is_fix and fit_stationary_fix(measurements, assumptions)) or fit_legs(measurements, assumptions)


def _is_sparse(measurements: SensorMeasurements) -> bool:
    """Return whether there are only bearings, and too few or too scattered for their neighbours to show their noise."""
    if np.isfinite(measurements.range_m).any():
        return False
    if np.isfinite(measurements.bearing_rad).sum() <= MAX_SPARSE_BEARINGS or np.ptp(measurements.time_s) == 0:
        return True
    position_m = measurements.sensor_m[np.argsort(measurements.sensor, kind="stable")]
    extent_m = 2 * np.abs(position_m - position_m.mean()).max()
    return bool(np.median(np.abs(np.diff(position_m))) > MIN_BASELINE_FRACTION * extent_m)


def _select_motion(observations: Observations, fit: TrackFit, assumptions: Assumptions) -> ModelChoice:
    is_horizontal = not observations.heights and {Range}.issuperset(map(type, observations.models))
    if is_horizontal and not is_inadequate(fit, assumptions):
        return ModelChoice(fit)
    usable = select_usable_measurements(observations, fit)
    if is_horizontal:
        return _select_horizontal_motion(usable, fit, assumptions)
    is_still = assumptions.is_stationary or fit.estimate_legs().motion == "still"
    has_only_angles = {Elevation}.issuperset(map(type, usable.models)) and not fit.is_range_used.any()
    if is_still or assumptions.is_line_array or not has_only_angles:
        return _fit_general(usable, fit, assumptions, is_still)
    if fit.is_triangulated and fit.primary_sensor_errors.correlated_error_rad < MAX_3D_CORRELATED_ERROR_RAD:
        return _fit_general(usable, fit, assumptions, is_still)
    horizontal, continuous = _select_horizontal_motion(usable._replace(heights=None, measurements=()), fit, assumptions)
    if continuous:
        return _fit_general(usable, horizontal, assumptions, is_still)
    return ModelChoice(add_heights(horizontal, usable, assumptions))


def _select_horizontal_motion(observations: Observations, legs: TrackFit, assumptions: Assumptions) -> ModelChoice:
    if not legs.has_measured_scale:  # One observer's bearings cannot tell continuous motion from correlated errors.
        return ModelChoice(fit_windows(observations, legs, assumptions))
    if assumptions.manoeuvres_per_hour is not None or not isinstance(legs.posterior, LegsPosterior):
        return ModelChoice(legs)
    continuous = fit_continuous(Problem(observations, assumptions, False), observations, legs, is_moving=True)
    candidate = continuous.build_track_fit(legs)
    if has_many_manoeuvres(legs) or _compute_residual_ratio(legs, candidate) > MIN_RESIDUAL_RATIO:
        legs_score = score_legs(observations, legs.posterior, legs.is_outlier, assumptions)
        if continuous.log_evidence - CONTINUOUS_PENALTY > legs_score:
            return ModelChoice(candidate, continuous)
    return ModelChoice(legs)


def _compute_residual_ratio(legs: TrackFit, continuous: TrackFit) -> float:
    """Return the mean size of the bearings' residuals from `legs`, over that of the errors that `continuous` finds."""
    rows, error_rad = continuous.is_inlier, np.zeros(legs.measurements.sensor.max() + 1)
    for errors in continuous.sensor_errors:
        error_rad[errors.sensor] = math.hypot(errors.white_rad, errors.correlated_error_rad)
    return float(np.abs(legs.residual_rad[rows]).sum() / error_rad[legs.measurements.sensor[rows]].sum())


def select_usable_measurements(observations: Observations, fit: TrackFit) -> Observations:
    """Return `observations` without the frequencies or ranges, if `fit` found that they contradict the bearings."""
    series = tuple(s for s in observations.measurements if not (fit.range_conflict and isinstance(s.model, Range)))
    usable = observations._replace(measurements=series)
    return usable if fit.is_frequency_used.any() else usable.with_sensors(frequency_hz=np.nan)


def _fit_general(observations: Observations, fit: TrackFit, assumptions: Assumptions, is_still: bool) -> ModelChoice:
    """Fit measurements that legs cannot, as stationary or continuous motion, with plain or conical bearings."""
    can_be_conical = (
        observations.heights is not None
        and bool(fit.measurements.sensor_mps.all())
        and Elevation in map(type, observations.models)
    )
    conical_choices = (
        [False, True][: 1 + can_be_conical] if assumptions.is_line_array is None else [assumptions.is_line_array]
    )

    def iter_candidates() -> Iterator[tuple[float, bool, ContinuousFit]]:
        for is_conical in conical_choices:
            problem = Problem(observations, assumptions, is_conical)
            for is_moving in [False] * is_still + [True] * (not assumptions.is_stationary):
                candidate = fit_continuous(problem, observations, fit, is_moving)
                yield candidate.log_evidence - CONICAL_PENALTY * is_conical, is_conical, candidate

    _, is_conical, best = max(iter_candidates(), key=lambda candidate: candidate[0])
    is_ranged = assumptions.height_m is not None and bool(fit.is_range_used.any())
    return ModelChoice(replace(best.build_track_fit(fit), is_conical=is_conical, is_ranged_by_height=is_ranged), best)
