"""Estimation of the target's track. The adaptive model finds the outliers and the noise for every estimator."""

import math
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from tma.arrays import Floats, Ints
from tma.recordings import corrections, goodness_of_fit, observability
from tma.recordings.estimator_runner import run_estimator
from tma.recordings.geometry import find_first_manoeuvre_row
from tma.recordings.preparation import SolverInput
from tma.recordings.solution import SolutionTrack, build_track
from tma.tracking import (
    Adaptive,
    Estimator,
    LegEstimates,
    LenthEstimator,
    Observations,
    Quantiles,
    Reconstruction,
    TrackDraws,
    TrackFit,
    compute_state_quantiles,
)
from tma.tracking.contents import FREQUENCY
from tma.tracking.preprocessing.averaging import average_observations
from tma.units import DEGREE

# `tma solve` fits once, so it can afford the effort of the smoother.
DEFAULT_MODEL = Adaptive(effort=Reconstruction.effort, refit_outliers=True)
NOISE_MODEL = Adaptive(refit_outliers=True)  # It estimates the sensors' errors for any other estimator.
# Filtering requires dozens of fits, so each fit gets only this fraction of the search effort.
HISTORY_EFFORT_FRACTION = 1 / 3
MIN_EFFORT, MAX_BIAS_SD_DEG = 0.1, 45.0  # The limits of those settings.
PROJECTION_ERROR_DEG = 0.09  # Bearings computed on a plane, a sphere and an ellipsoid differ by this much.
ALIGNMENT_SD_DEG = 1.0  # The usual error of a compass, and of a sensor's mounting.
MAX_AVERAGED_ROWS, MAX_SMOOTHED_ROWS = 1000, 500


class TrackEstimate(NamedTuple):
    """An estimator's track, with NaN where the range is unobservable. A reason is "" if it does not apply."""

    estimator: Estimator
    model: Adaptive  # The settings of `fit`.
    fit: TrackFit
    averaged: Observations  # See `average_inliers`.
    track: SolutionTrack
    no_range_reason: str
    misfit_reason: str
    residual_deg: float | None
    draws: TrackDraws | None = None  # Those of `fit` at the last rows of `track`, as far back as it is `fit`'s.
    is_smoothed: bool = False
    legs: LegEstimates | None = None
    log_evidence: float | None = None


def estimate_track(estimator: Estimator, data: SolverInput, *, history: bool = False) -> TrackEstimate:
    """Run `estimator`. The track of `Adaptive` is smoothed, unless `history` is true."""
    if isinstance(estimator, Adaptive):
        return _estimate_with_model(estimator, data, history)
    if isinstance(estimator, LenthEstimator):
        return _estimate_stationary_source(estimator, data)
    return _estimate_with_measured_noise(estimator, data)


def _estimate_with_model(estimator: Adaptive, data: SolverInput, history: bool) -> TrackEstimate:
    model = configure_model(estimator, data)
    fit, observations = corrections.fit_corrected(model, data)
    averaged, rows = average_inliers(data.observations, fit), _select_output_rows(data)
    draws = fit.draw_states(rows[-1:] if history else rows)
    output_rows, quantiles = observations.select_rows(rows), compute_state_quantiles(draws)
    if history:
        output_rows, quantiles = _compute_history(model, observations, fit, quantiles)
    is_single_leg_observable = bool(fit.is_frequency_used.any()) or model.target_speed_kt is not None
    reason = observability.check_observability(averaged, fit, quantiles.range_m[-1], is_single_leg_observable)
    quantiles = _mask_unobservable_rows(output_rows.time_s, quantiles, averaged, fit, reason, is_smoothed=not history)
    return TrackEstimate(
        estimator=estimator,
        model=model,
        fit=fit,
        averaged=averaged,
        track=build_track(output_rows, quantiles, data.recording.plane),
        no_range_reason=reason,
        misfit_reason=goodness_of_fit.check_model_fit(model, fit),
        residual_deg=goodness_of_fit.compute_rms_deg(fit.residual_rad[fit.is_inlier]),
        draws=draws,
        is_smoothed=not history,
        legs=None if reason else fit.estimate_legs(),
        log_evidence=fit.log_evidence,
    )


def _estimate_with_measured_noise(estimator: Estimator, data: SolverInput) -> TrackEstimate:
    data = data._replace(observations=_keep_bearings_and_frequencies(data.observations))
    model = configure_model(NOISE_MODEL, data)
    fit, observations = corrections.fit_corrected(model, data)
    averaged, misfit_reason = average_inliers(observations, fit), goodness_of_fit.check_model_fit(model, fit)
    if len(averaged.time_s) > 1:
        bias_sd_deg = math.hypot(model.bias_sd_deg, max(sensor.bias_sd_deg or 0 for sensor in data.sensors))
        rows, estimates = run_estimator(estimator, averaged, fit, observations.time_s, bias_sd_deg)
        quantiles = Quantiles.from_estimates(estimates)
        residual_rad = goodness_of_fit.compute_residuals(estimates, averaged, rows)
        residual_deg, is_misfit = goodness_of_fit.evaluate_residuals(residual_rad, averaged, fit)
        misfit_reason = goodness_of_fit.MISFIT_REASON.format(residual_deg) if is_misfit else misfit_reason
    else:  # No estimator can use a single row.
        rows, quantiles = np.array([0]), fit.compute_quantiles(slice(-1, None))
        residual_deg = goodness_of_fit.compute_rms_deg(fit.residual_rad[fit.is_inlier])
    output_rows = _restore_times(averaged, observations).select_rows(rows)
    uses_frequency = bool(fit.is_frequency_used.any()) and FREQUENCY in estimator.reads
    reason = observability.check_moving_target(averaged, quantiles.range_m[-1], uses_frequency)
    quantiles = _mask_unobservable_rows(output_rows.time_s, quantiles, averaged, fit, reason, is_smoothed=False)
    track = build_track(output_rows, quantiles, data.recording.plane)
    return TrackEstimate(estimator, model, fit, averaged, track, reason, misfit_reason, residual_deg)


def _estimate_stationary_source(estimator: LenthEstimator, data: SolverInput) -> TrackEstimate:
    """Run one of Lenth's estimators on all the bearings, since each has its own treatment of outliers."""
    data = data._replace(
        observations=_keep_bearings_and_frequencies(data.observations).with_sensors(frequency_hz=np.nan)
    )
    model = configure_model(replace(NOISE_MODEL, target_speed_kt=(0, 0)), data)
    fit, observations = corrections.fit_corrected(model, data)
    declared_rad = DEGREE * np.array([sensor.sigma_deg for sensor in data.sensors], float)[fit.measurements.sensor]
    sigma_rad = np.where(np.isnan(declared_rad), observations.sensor_columns.sigma_rad, declared_rad)
    estimates = estimator.estimate(
        observations._replace(zig_index=observations.lengths - 2).with_sensors(sigma_rad=sigma_rad)
    )
    quantiles, last_row = Quantiles.from_estimates(estimates), observations.select_rows(slice(-1, None))
    if estimates.converged[0]:
        quantiles.speed_mps[:], quantiles.course_rad[:] = 0, (-math.pi, 0, math.pi)
    position_m = last_row.own_y_m + estimates.north_m + 1j * (last_row.own_x_m + estimates.east_m)
    residual_rad = np.angle(np.exp(1j * observations.bearing_rad) * (position_m - fit.measurements.sensor_m).conj())
    fit = replace(
        fit,
        residual_rad=residual_rad if estimates.converged[0] else fit.residual_rad,
        is_outlier=np.zeros_like(fit.is_outlier),
        is_fix=True,
    )
    reason = "" if estimates.converged[0] else observability.NO_SOLUTION_REASON
    track, legs = (
        build_track(last_row, quantiles, data.recording.plane),
        LegEstimates.describe_stationary(last_row.time_s[0]),
    )
    misfit_reason, residual_deg = (
        goodness_of_fit.check_model_fit(model, fit),
        goodness_of_fit.compute_rms_deg(fit.residual_rad[fit.is_inlier]),
    )
    return TrackEstimate(
        estimator, model, fit, observations, track, reason, misfit_reason, residual_deg, legs=None if reason else legs
    )


def _keep_bearings_and_frequencies(observations: Observations) -> Observations:
    return observations._replace(heights=None, measurements=())


def configure_model(model: Adaptive, data: SolverInput) -> Adaptive:
    """Return `model` with the settings that follow from the recording and from the user's declarations."""
    options, has_mirror = data.options, bool(np.isfinite(data.measurements.mirror_rad).any())
    is_stationary = options.stationary or data.recording.time_s is None
    sensors = data.sensors[:1] if len(set(data.sensors)) == 1 else data.sensors
    declared = {
        "target_speed_kt": (0, 0) if is_stationary else None,
        "target_height_m": options.height_m,
        "line_array": options.line_array or has_mirror or None,
        "tone_drift_pct": options.tone_drift_pct,
        "sensors": None if model.sensors else sensors,
        "bias_sd_deg": min(math.hypot(model.bias_sd_deg, data.source.bias_sd_deg), MAX_BIAS_SD_DEG),
        "alignment_sd_deg": model.alignment_sd_deg or (0.0 if model.bias_sd_deg else ALIGNMENT_SD_DEG),
        "min_wander_deg": max(model.min_wander_deg, PROJECTION_ERROR_DEG if data.recording.plane else 0.0),
    }
    return _replace_settings(model, **{name: value for name, value in declared.items() if value is not None})


@lru_cache(256)
def _replace_settings(model: Adaptive, **settings: Any) -> Adaptive:
    """Validating the settings takes longer than a fix does, and a file's contacts mostly share them."""
    return replace(model, **settings)


def _select_output_rows(data: SolverInput) -> Ints:
    """Return the last row at each time of a bearing, or at MAX_SMOOTHED_ROWS of them that are evenly spread."""
    rows = data.bearing_rows[np.flatnonzero(np.diff(data.measurements.time_s, append=np.inf))]
    if len(rows) <= MAX_SMOOTHED_ROWS:
        return rows
    return rows[np.unique(np.linspace(0, len(rows) - 1, MAX_SMOOTHED_ROWS).round().astype(int))]


def average_inliers(observations: Observations, fit: TrackFit) -> Observations:
    """Average the bearings and frequencies that `fit` used, with its estimate of each sensor's white noise as σ.

    The last row is retained even if it is an outlier, with a NaN bearing, so that the solution's time is unchanged.
    The few bearings of a fix are not averaged.
    """
    sensors, white_rad = observations.sensor_columns, np.zeros(fit.measurements.sensor.max() + 1)
    for errors in fit.sensor_errors:
        white_rad[errors.sensor] = errors.white_rad
    sensors = sensors._replace(
        sigma_rad=white_rad[sensors.number], frequency_hz=np.where(fit.is_frequency_used, sensors.frequency_hz, np.nan)
    )
    bearing_rad = np.where(fit.is_outlier, np.nan, observations.bearing_rad)
    inliers = _keep_bearings_and_frequencies(observations)._replace(bearing_rad=bearing_rad, sensors=sensors)
    if fit.is_fix:
        return inliers._replace(time_s=inliers.time_s - inliers.time_s[0], sigma_rad=white_rad.max(keepdims=True))
    retained_rows = np.flatnonzero(np.append(fit.is_inlier[:-1], True))
    return average_observations(inliers.select_rows(retained_rows), MAX_AVERAGED_ROWS)


def _restore_times(averaged: Observations, observations: Observations) -> Observations:
    return averaged._replace(time_s=observations.time_s[-1] - averaged.time_s[-1] + averaged.time_s)


def _compute_history(
    model: Adaptive, observations: Observations, fit: TrackFit, final: Quantiles
) -> tuple[Observations, Quantiles]:
    """Return the rows and the filtered state at each. The last is `final`, that of `fit`, as in the smoothed track.

    Bearings of a target on legs are averaged first. Other measurements are not, so they are thinned instead.
    """
    if observations.measurements or fit.estimate_legs().motion == "continuous":
        rows = np.random.default_rng(0).permutation(len(observations.time_s) - 1)[: 3 * MAX_AVERAGED_ROWS]
        rows = np.append(np.sort(rows), len(observations.time_s) - 1)
        inputs = observations.select_rows(rows)._replace(starts=np.array([0, len(rows)]))
    else:
        inputs = _restore_times(average_inliers(observations, fit), observations)
        sensors = tuple(replace(sensor, sigma_deg=None) for sensor in model.sensors)
        model = replace(model, ignore_sigma=False, refit_outliers=False, sensors=sensors)  # `fit` has applied those.
    if len(inputs.time_s) == 1:
        return inputs, final
    causal_model = replace(model, effort=max(model.effort * HISTORY_EFFORT_FRACTION, MIN_EFFORT))
    earlier = causal_model.compute_quantiles(inputs.take(np.array([0]), inputs.lengths - 1))
    return inputs, Quantiles._make(map(np.concatenate, zip(earlier, final, strict=True)))


def _mask_unobservable_rows(
    time_s: Floats, quantiles: Quantiles, averaged: Observations, fit: TrackFit, reason: str, *, is_smoothed: bool
) -> Quantiles:
    """Set range, course and speed to NaN where range is unobservable. `reason` says why it is at the last row."""
    is_observable = ~observability.is_too_wide(quantiles.range_m, fit)
    if is_smoothed or reason in observability.GEOMETRY_REASONS:
        is_observable &= not reason
    elif not fit.has_measured_scale and (row := find_first_manoeuvre_row(averaged)) < len(averaged.time_s):
        is_observable &= time_s - time_s[-1] >= averaged.time_s[row] - averaged.time_s[-1] - 1e-6
    is_observable[-1] = not reason
    if is_observable.all():
        return quantiles
    masked = Quantiles._make(np.where(is_observable[:, None], column, np.nan) for column in quantiles)
    return masked._replace(bearing_rad=quantiles.bearing_rad)
