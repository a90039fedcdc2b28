"""Running any estimator on a recording, given the sensor errors and the target that the adaptive model has fitted."""

import math
from dataclasses import replace

import numpy as np

from tma.arrays import Floats, Ints
from tma.recordings.geometry import assign_zig_index
from tma.tracking import Estimates, Estimator, Observations, SensorErrors, TrackFit
from tma.tracking.contents import FREQUENCY, SENSORS
from tma.tracking.domain_checks import find_observation_violations, find_target_violations, refuse_violations
from tma.tracking.estimates import UPPER_TRIANGLE
from tma.tracking.estimator import BankSettings, CorrelatedTerm
from tma.units import DEGREE


def run_estimator(
    estimator: Estimator, averaged: Observations, fit: TrackFit, measurement_times_s: Floats, bias_sd_deg: float
) -> tuple[Ints, Estimates]:
    """Return the rows of `averaged` after ownship's first manoeuvre, and the estimates there, NaN where they failed.

    Their uncertainty includes the correlated error that `fit` found. If `bias_sd_deg` is not zero, the estimator runs
    again with that bias added to the bearings, and the change in its estimates is included too.
    """
    observations = assign_zig_index(_restrict_contents(averaged, estimator.reads))
    errors, domain = fit.primary_sensor_errors, estimator.domain
    if domain:
        refuse_violations(find_observation_violations(observations, 0, domain))
        refuse_violations(find_target_violations(fit.compute_quantiles(np.array([0, -1])), domain))
    models_correlated_error = bool(domain and domain.has_correlated_error)
    if isinstance(estimator, BankSettings):
        terms = estimator.correlated_error + _build_correlated_terms(errors)
        estimator = replace(estimator, correlated_error=terms)  # type: ignore[call-arg]
        models_correlated_error = True

    estimates = _estimate_rows(estimator, observations)
    if not models_correlated_error:
        estimates = _inflate_for_correlated_error(estimates, errors, measurement_times_s)
    if bias_sd_deg:
        biased = observations._replace(bearing_rad=observations.bearing_rad + bias_sd_deg * DEGREE)
        estimates = _add_perturbation_variance(estimates, _estimate_rows(estimator, biased))
    rows = observations.scored_rows
    east_m = observations.own_x_m[rows] + estimates.east_m - averaged.own_x_m[rows]
    north_m = observations.own_y_m[rows] + estimates.north_m - averaged.own_y_m[rows]
    east_m, north_m = np.where(estimates.converged, [east_m, north_m], np.nan)
    return rows, estimates._replace(east_m=east_m, north_m=north_m)


def _restrict_contents(observations: Observations, reads: tuple[str, ...]) -> Observations:
    """Return the part of `observations` that an estimator `reads`.

    For an estimator that reads only one sensor on ownship, the sensor's position replaces ownship's in each row.
    """
    if FREQUENCY not in reads:
        observations = observations.with_sensors(frequency_hz=np.nan)
    sensors = observations.sensor_columns
    is_on_ownship = np.array_equal([sensors.x_m, sensors.y_m], [observations.own_x_m, observations.own_y_m])
    if SENSORS in reads and (np.ptp(sensors.number) > 0 or not is_on_ownship or (sensors.frequency_hz > 0).any()):
        return observations
    if is_on_ownship:
        return observations._replace(sensors=None)
    return observations._replace(
        own_x_m=sensors.x_m, own_y_m=sensors.y_m, own_vx_mps=sensors.vx_mps, own_vy_mps=sensors.vy_mps, sensors=None
    )


def _build_correlated_terms(errors: SensorErrors) -> tuple[CorrelatedTerm, ...]:
    terms = (errors.fast_rad, errors.fast_time_s), (errors.slow_rad, errors.slow_time_s)
    return tuple(CorrelatedTerm(sigma_rad / DEGREE, time_s) for sigma_rad, time_s in terms if sigma_rad)


def _estimate_rows(estimator: Estimator, observations: Observations) -> Estimates:
    """Run `estimator`. One that needs regular rows gets a row every interval, with NaN for each missing bearing."""
    if not (estimator.domain and estimator.domain.needs_regular_rows):
        return estimator.estimate(observations)
    interval_s = estimator.domain.interval_s[0]
    rows = np.round(observations.time_s / interval_s).astype(np.int64)
    time_s, bearing_rad = np.arange(rows[-1] + 1.0) * interval_s, np.full(rows[-1] + 1, np.nan)
    bearing_rad[rows] = observations.bearing_rad
    ownship_columns = observations.own_x_m, observations.own_y_m, observations.own_vx_mps, observations.own_vy_mps
    x_m, y_m, vx_mps, vy_mps = (np.interp(time_s, observations.time_s, column) for column in ownship_columns)
    scenario = np.array([0, len(time_s)]), rows[observations.zig_index], observations.sigma_rad
    regular = Observations(*scenario, time_s, x_m, y_m, vx_mps, vy_mps, bearing_rad)
    return estimator.estimate(regular).select_rows(rows[observations.scored_rows] - regular.zig_index[0] - 1)


def _inflate_for_correlated_error(estimates: Estimates, errors: SensorErrors, time_s: Floats) -> Estimates:
    """Inflate the uncertainty of an estimator that assumes white noise, to account for correlated bearing errors.

    The variance of a mean of correlated errors grows with the sum of their autocorrelation over all lags. Here that sum
    is limited to the duration T of one leg, taken as a quarter of the recording. With n measurements per second:

        factor² = 1 + n (σ_fast² min(2 τ_fast, T) + σ_slow² T) / σ_white²
    """
    leg_s = np.ptp(time_s) / 4
    correlated_power = errors.fast_rad**2 * min(2 * errors.fast_time_s, leg_s) + errors.slow_rad**2 * leg_s
    factor = math.sqrt(1 + correlated_power * len(time_s) / (4 * leg_s or 1) / errors.white_rad**2)
    return estimates._replace(
        range_sd_m=factor * estimates.range_sd_m,
        velocity_sd_mps=factor * estimates.velocity_sd_mps,
        covariance=factor**2 * estimates.covariance,
    )


def _add_perturbation_variance(estimates: Estimates, perturbed: Estimates) -> Estimates:
    """Add the variance of an independent error. `perturbed` is the result when that error is one standard deviation."""
    shift = np.nan_to_num(np.stack(perturbed[:4], axis=1) - np.stack(estimates[:4], axis=1))
    return estimates._replace(
        range_sd_m=np.hypot(estimates.range_sd_m, np.nan_to_num(perturbed.range_m - estimates.range_m)),
        velocity_sd_mps=np.hypot(estimates.velocity_sd_mps, np.hypot(shift[:, 2], shift[:, 3])),
        covariance=estimates.covariance + shift[:, UPPER_TRIANGLE[0]] * shift[:, UPPER_TRIANGLE[1]],
    )
