"""Whether the measurements determine the target's range. Each check returns the reason why not, or ""."""

import math

import numpy as np

from tma.arrays import Flags, Floats
from tma.recordings.geometry import compute_linear_fit_residuals_m, compute_sensor_extent_m, has_manoeuvred
from tma.tracking import Observations, TrackFit

MIN_MEASUREMENT_TIMES = 5
MAX_RANGE_RATIO = 8.0
NARROW_RANGE_RATIO = 1.5
# The minimum parallax from ownship's manoeuvres, in noise standard deviations, summed in quadrature over all rows.
MIN_PARALLAX_SIGMAS = 2.0
MIN_CROSSING_SIGMAS = 1.0  # The same for the directions from a fix's stations, about their mean.

NO_SOLUTION_REASON = "the estimator found no plausible solution"
TOO_WIDE_REASON = f"the estimator leaves it open by more than a factor of {MAX_RANGE_RATIO:g}"
GEOMETRY_REASONS = (
    f"a range takes cuts at {MIN_MEASUREMENT_TIMES} times or more, unless the target is declared with --stationary",
    "ownship holds one course and speed, so every range fits the bearings alike",
    "a range takes cuts from two places or more",
)


def check_observability(averaged: Observations, fit: TrackFit, ranges_m: Floats, is_single_leg_observable: bool) -> str:
    """Check the default estimator's final range. `ranges_m` is (lower bound, estimate, upper bound)."""
    if fit.is_fix:
        return _check_fix(fit)
    if fit.is_range_used.any() or fit.is_ranged_by_height:
        return TOO_WIDE_REASON * bool(is_too_wide(ranges_m[None], fit)[0])
    reason = check_moving_target(averaged, ranges_m, is_single_leg_observable, fit.is_triangulated)
    return "" if reason == TOO_WIDE_REASON and not is_too_wide(ranges_m[None], fit)[0] else reason


def is_too_wide(ranges_m: Floats, fit: TrackFit) -> Flags:
    """Return whether each row's interval is too wide to report. That of a target among the sensors never is."""
    sensor_m = fit.measurements.sensor_m
    extent_m = 2 * np.abs(sensor_m - sensor_m.mean()).max() * (fit.is_fix or fit.is_triangulated)
    return (ranges_m[:, 2] > MAX_RANGE_RATIO * ranges_m[:, 0]) & (ranges_m[:, 2] > extent_m)


def _check_fix(fit: TrackFit) -> str:
    """The bearings must cross at an angle that is significant, and confine the distance from the stations."""
    inliers = fit.measurements.select_rows(np.flatnonzero(fit.is_inlier))
    draws = fit.posterior.draw_states(inliers.time_s[:1], np.zeros(1, complex))
    offsets_m = draws.compute_estimate_m() - inliers.sensor_m
    doubled = (offsets_m / np.abs(offsets_m)) ** 2  # Opposite directions are the same line.
    crossing_rad = np.angle(doubled * doubled.sum().conj()) / 2
    if not math.sqrt(crossing_rad @ crossing_rad) > MIN_CROSSING_SIGMAS * min(e.white_rad for e in fit.sensor_errors):
        distance_m = np.sort(np.abs(draws.offset_m[0] - inliers.sensor_m.mean())) if len(offsets_m) > 1 else [np.inf]
        if not distance_m[len(distance_m) * 19 // 20] < np.abs(inliers.sensor_m - inliers.sensor_m.mean()).max(
            initial=0
        ):
            return "the bearings do not cross at a larger angle than their errors"
    mean_range_m = np.sort(np.abs(draws.offset_m[0] - inliers.sensor_m[:30, None]).mean(axis=0))
    low_m, high_m = mean_range_m[[len(mean_range_m) // 20, len(mean_range_m) * 19 // 20]]
    return TOO_WIDE_REASON * bool(high_m > MAX_RANGE_RATIO * low_m)


def check_moving_target(
    observations: Observations, ranges_m: Floats, is_single_leg_observable: bool, is_triangulated: bool = False
) -> str:
    """Check a final range that comes from the sensors' geometry. `ranges_m` is (lower bound, estimate, upper bound).

    `is_single_leg_observable` means that the target's speed is declared or measured by Doppler shift, without which one
    leg cannot determine range. Otherwise ownship's deviation from a constant-velocity track must subtend an angle at
    the target that is significant relative to the noise.
    """
    if not compute_sensor_extent_m(observations):
        return GEOMETRY_REASONS[2]
    if len(np.unique(observations.time_s)) < MIN_MEASUREMENT_TIMES and not is_triangulated:
        return GEOMETRY_REASONS[0]
    if not (is_single_leg_observable or has_manoeuvred(observations)):
        return GEOMETRY_REASONS[1]
    min_range_m, range_m, max_range_m = ranges_m
    if math.isnan(range_m):
        return NO_SOLUTION_REASON
    east_m, north_m = compute_linear_fit_residuals_m(observations)
    bearing_rad = observations.bearing_rad
    cross_range_m = east_m * np.cos(bearing_rad) - north_m * np.sin(bearing_rad)
    parallax = math.sqrt(np.nansum((cross_range_m / observations.sensor_columns.sigma_rad) ** 2)) / np.fmin(
        min_range_m, range_m
    )
    # A narrow interval overrides low parallax: a target that is now distant may have been localised at close range.
    if parallax < MIN_PARALLAX_SIGMAS and not (
        is_single_leg_observable or max_range_m < NARROW_RANGE_RATIO * min_range_m
    ):
        return "ownship's manoeuvres move the bearing less than the noise does"
    return TOO_WIDE_REASON * bool(max_range_m > MAX_RANGE_RATIO * min_range_m)
