"""Whether a solution fits the bearings."""

import math

import numpy as np

from tma.arrays import Floats, Ints, wrap_angle
from tma.recordings.solution import ConstantVelocityFit
from tma.tracking import Adaptive, Estimates, LeastSquares, Observations, SensorErrors, TrackFit
from tma.units import DEGREE

MISFIT_SIGMAS = 2.0
# Smaller residuals never count as a misfit, since projection and clock errors are often this large.
MIN_MISFIT_RAD = 0.25 * DEGREE
# One observer's range comes from small changes in bearing. It is unreliable if the residuals exceed twice the white
# noise by more than this, in quadrature. Crossed bearings tolerate such errors, and the intervals allow for them.
MAX_CORRELATED_ERROR_RAD = 2.5 * DEGREE
MAX_NOISE_RAD = 35 * DEGREE  # Larger residuals or biases are not sensor errors.
# Real noise has tails at least as heavy as a Gaussian's, whose kurtosis is 3. Residuals over LARGE_NOISE_RAD that have
# less than MIN_KURTOSIS are those of several contacts.
LARGE_NOISE_RAD, MIN_KURTOSIS, MIN_KURTOSIS_COUNT = 12 * DEGREE, 2.0, 20
MAX_OUTLIER_FRACTION = 0.35
MISFIT_REASON = "it does not fit the bearings, missing them by {:.2g}°"


def check_model_fit(model: Adaptive, fit: TrackFit) -> str:
    """Return the reason why the adaptive model does not fit the bearings, or "" if it does.

    The model can absorb any misfit as sensor error, outliers or extra manoeuvres, so each of the three has a limit.
    """
    if (outlier_fraction := fit.is_outlier.sum() / np.isfinite(fit.residual_rad).sum()) > MAX_OUTLIER_FRACTION:
        return f"it fits only by leaving out {outlier_fraction:.0%} of the cuts"
    if fit.is_fix:
        residual_deg = float(np.sort(np.abs(fit.residual_rad[fit.is_inlier]))[fit.is_inlier.sum() // 2]) / DEGREE
        return MISFIT_REASON.format(residual_deg) * (residual_deg * DEGREE > MAX_NOISE_RAD)
    has_modelled_bias = len(fit.sensor_errors) > 1 or model.bias_sd_deg > 0 or any(s.bias_sd_deg for s in model.sensors)
    misfits = [
        (errors.bearing_count, residual_rad)
        for errors in fit.sensor_errors
        if len(residual_rad := fit.residual_rad[(fit.measurements.sensor == errors.sensor) & fit.is_inlier])
        and _is_misfit(residual_rad - has_modelled_bias * errors.bias_rad, errors, fit.has_measured_scale)
    ]
    # Where three sensors or more fit, they outvote a minority that does not.
    is_outvoted = len(fit.sensor_errors) - len(misfits) >= max(3, 2 * len(misfits))
    if misfits and not is_outvoted:
        return MISFIT_REASON.format(compute_rms_deg(max(misfits, key=lambda misfit: misfit[0])[1]))
    if fit.is_at_manoeuvre_limit:
        return "it fits only with more manoeuvres than ownship's turns can resolve"
    return ""


def _is_misfit(residual_rad: Floats, errors: SensorErrors, has_measured_scale: bool) -> bool:
    rms_rad = compute_rms_deg(residual_rad) * DEGREE
    limit_rad = max(MISFIT_SIGMAS * math.hypot(errors.white_rad, errors.correlated_error_rad), 2 * MIN_MISFIT_RAD)
    if has_measured_scale:
        limit_rad = max(limit_rad, MAX_CORRELATED_ERROR_RAD)
    else:
        limit_rad = min(limit_rad, math.hypot(MAX_CORRELATED_ERROR_RAD, MISFIT_SIGMAS * errors.scatter_rad))
    if rms_rad > LARGE_NOISE_RAD and len(residual_rad) >= MIN_KURTOSIS_COUNT and errors.scatter_rad > rms_rad / 2:
        limit_rad *= np.mean(residual_rad**4) >= MIN_KURTOSIS * rms_rad**4
    return rms_rad > min(limit_rad, MAX_NOISE_RAD) or abs(errors.bias_rad) > MAX_NOISE_RAD


def compute_rms_deg(residual_rad: Floats) -> float:
    return math.sqrt(np.mean(residual_rad**2)) / DEGREE


def compute_residuals(estimates: Estimates, observations: Observations, rows: Ints) -> Floats:
    """Return each row's bearing minus that of the estimate. It is NaN except at `rows`, which `estimates` are for."""
    position_m = np.full((2, len(observations.time_s)), np.nan)
    position_m[:, rows] = observations.own_x_m[rows] + estimates.east_m, observations.own_y_m[rows] + estimates.north_m
    return _compute_position_residuals(position_m[0], position_m[1], observations)


def _compute_position_residuals(x_m: Floats, y_m: Floats, observations: Observations) -> Floats:
    sensors = observations.sensor_columns
    return wrap_angle(observations.bearing_rad - np.arctan2(x_m - sensors.x_m, y_m - sensors.y_m))


def evaluate_residuals(residual_rad: Floats, observations: Observations, fit: TrackFit) -> tuple[float | None, bool]:
    """Return the root mean square residual in degrees, and whether it exceeds the limit for the estimated noise."""
    if not (is_finite := np.isfinite(residual_rad)).any():
        return None, False
    rms_deg = compute_rms_deg(residual_rad[is_finite])
    correlated_error_rad = max(errors.correlated_error_rad for errors in fit.sensor_errors)
    expected_rad = math.sqrt(np.mean(observations.sensor_columns.sigma_rad[is_finite] ** 2) + correlated_error_rad**2)
    return rms_deg, rms_deg * DEGREE > min(max(MISFIT_SIGMAS * expected_rad, MIN_MISFIT_RAD), MAX_NOISE_RAD)


def fit_constant_velocity(observations: Observations, fit: TrackFit) -> ConstantVelocityFit | None:
    """Fit one course and speed to all the bearings by least squares, without using any frequencies."""
    observations = observations.with_sensors(frequency_hz=np.nan)
    final = LeastSquares(max_range_km=math.inf, max_speed_kt=math.inf).estimate(
        observations._replace(zig_index=observations.lengths - 2)
    )
    lag_s = observations.time_s[-1] - observations.time_s
    x_m = observations.own_x_m[-1] + final.east_m - final.vx_mps * lag_s
    y_m = observations.own_y_m[-1] + final.north_m - final.vy_mps * lag_s
    residual_deg, is_misfit = evaluate_residuals(_compute_position_residuals(x_m, y_m, observations), observations, fit)
    if residual_deg is None or not final.converged[0]:
        return None
    return ConstantVelocityFit(float(final.range_m[0]), residual_deg, not is_misfit)
