"""The normalised innovation squared (NIS) of each bearing, from any estimator's states and covariances."""

from collections.abc import Callable

import numpy as np

from tma.arrays import Floats, Ints, wrap_angle
from tma.studies.bearings.scoring.selection import Selection, Selector
from tma.tracking.estimates import Estimates
from tma.tracking.filters.defaults import resolve_process_noise


def select_previous_rows(selector: Selector, selection: Selection) -> Selection:
    """Select the row before each of `selection`, or the row itself if it is its scenario's first scored one."""
    first_rows = selector.first_scored_rows[selection.scenarios]
    return Selection(selection.scenarios, np.maximum(selection.rows - 1, first_rows))


def compute_nis(selector: Selector, selection: Selection, read_estimates: Callable[[Ints], Estimates]) -> Floats:
    """Return the squared innovation of each row's bearing over its variance, H P Hᵀ + σ².

    The previous row's estimate is predicted at constant velocity with the problem's process noise, and linearised. For
    an EKF with its default noise, that is the filter's own NIS. The value is infinite if that estimate failed, and NaN
    without a bearing, a previous estimate or a covariance.
    """
    previous = select_previous_rows(selector, selection)
    estimates = read_estimates(selector.get_estimate_rows(previous))
    current, earlier = (selector.observations.select_rows(each.rows) for each in (selection, previous))
    one_row_scenarios = np.arange(len(selection.rows) + 1)
    sensors = current._replace(
        starts=one_row_scenarios, sigma_rad=current.sigma_rad[selection.scenarios]
    ).sensor_columns
    step_s, intensity = (
        current.time_s - earlier.time_s,
        resolve_process_noise(None, selector.scoring.process_noise_m2_s3),
    )
    with np.errstate(all="ignore"):
        east_m = earlier.own_x_m + estimates.east_m + step_s * estimates.vx_mps - sensors.x_m
        north_m = earlier.own_y_m + estimates.north_m + step_s * estimates.vy_mps - sensors.y_m
        squared_range_m2 = east_m**2 + north_m**2
        jacobian = np.stack([north_m, -east_m, step_s * north_m, -step_s * east_m]) / squared_range_m2
        variance = np.einsum("ir,rij,jr->r", jacobian, estimates.covariance_matrices[:, :4, :4], jacobian)
        variance += intensity * step_s**3 / 3 / squared_range_m2 + sensors.sigma_rad**2
        nis = wrap_angle(current.bearing_rad - np.arctan2(east_m, north_m)) ** 2 / variance
    is_defined = (previous.rows < selection.rows) & ~np.isnan(current.bearing_rad)
    return np.where(is_defined, np.where(estimates.converged, nis, np.inf), np.nan)
