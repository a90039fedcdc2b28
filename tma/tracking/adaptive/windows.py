"""Legs in overlapping windows, for one observer's long track, which can then have any number of manoeuvres.

A short search on thinned measurements halves each window while that raises the evidence. Each window that results is
then fitted in full.
"""

import math
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from tma.arrays import wrap_angle
from tma.tracking.adaptive.assumptions import Assumptions
from tma.tracking.adaptive.comparison import has_structured_residuals, is_inadequate, score_legs
from tma.tracking.adaptive.legs_fit import LegsPosterior, fit_legs
from tma.tracking.adaptive.measurements import build_measurements
from tma.tracking.adaptive.track_fit import TrackFit
from tma.tracking.observations import Observations

OVERLAP = 0.25  # A window's measurements extend beyond its own period by this fraction of it, on each side.
MIN_BEARING_COUNT, MAX_SEARCH_ROWS = 60, 1200
MIN_TURNING_RAD = math.pi  # The observer must turn by this much in each window, in total.
SEARCH_EFFORT_FRACTION, EARLIER_EFFORT_FRACTION = 0.1, 0.4  # The last window, which has the answer, gets full effort.

Period = tuple[float, float]


def fit_windows(observations: Observations, whole: TrackFit, assumptions: Assumptions) -> TrackFit:
    """Return the fit `whole`, or one in several windows if that has more evidence.

    A fit with white residuals and room for more manoeuvres is kept: on validation ships, windows did not improve those.
    """
    period_s = observations.time_s[0], observations.time_s[-1]
    needs_windows = whole.is_at_manoeuvre_limit or has_structured_residuals(whole, assumptions)
    if not (needs_windows and _can_be_halved(observations, period_s)):
        return whole
    flat = observations._replace(heights=None, measurements=())
    search = assumptions._replace(effort=SEARCH_EFFORT_FRACTION * assumptions.effort, refit_outliers=False)
    boundaries_s = _search_windows(flat.with_sensors(frequency_hz=np.nan), period_s, search).boundaries_s
    if not boundaries_s:
        return whole
    fits, masks = [], []
    for start_s, end_s in pairwise((period_s[0], *boundaries_s, period_s[1])):
        is_last, window = end_s == period_s[1], _select_window(flat, (start_s, end_s))
        effort = assumptions.effort * (1 if is_last else EARLIER_EFFORT_FRACTION)
        fits.append(_fit_window(window, start_s == period_s[0], assumptions._replace(effort=effort)))
        masks.append((start_s <= window.time_s) & ((window.time_s < end_s) | is_last))
    columns: dict[str, Any] = {
        name: np.concatenate([getattr(fit, name)[mask] for fit, mask in zip(fits, masks, strict=True)])
        for name in ("residual_rad", "is_outlier", "is_frequency_used")
    }
    posterior = LegsPosterior(tuple(_get_legs(fit).windows[0] for fit in fits), boundaries_s)
    is_inlier = np.isfinite(columns["residual_rad"]) & ~columns["is_outlier"]
    sensor_errors = [  # Each sensor's errors are those of the window in which they are largest.
        errors._replace(bias_rad=float(residual_rad.mean()), bearing_count=len(residual_rad))
        for errors in {
            errors.sensor: errors
            for errors in sorted((e for fit in fits for e in fit.sensor_errors), key=lambda e: e.correlated_error_rad)
        }.values()
        if len(residual_rad := columns["residual_rad"][is_inlier & (whole.measurements.sensor == errors.sensor)])
    ]
    is_at_limit = any(fit.is_at_manoeuvre_limit for fit in fits)
    return replace(
        whole, posterior=posterior, sensor_errors=sorted(sensor_errors), is_at_manoeuvre_limit=is_at_limit, **columns
    )


def _search_windows(observations: Observations, period_s: Period, assumptions: Assumptions) -> LegsPosterior:
    window = _select_window(observations, period_s)
    window = window.select_rows(np.unique(np.linspace(0, len(window.time_s) - 1, MAX_SEARCH_ROWS).astype(np.int64)))
    fit = _fit_window(window, period_s[0] == observations.time_s[0], assumptions)
    if not (is_inadequate(fit, assumptions) and _can_be_halved(observations, period_s)):
        return _get_legs(fit)
    earlier, later = (_search_windows(observations, half_s, assumptions) for half_s in _halve_period(period_s))
    boundaries_s = *earlier.boundaries_s, sum(period_s) / 2, *later.boundaries_s
    rows = np.flatnonzero((period_s[0] <= window.time_s) & (window.time_s <= period_s[1]))
    return max(
        (_get_legs(fit), LegsPosterior(earlier.windows + later.windows, boundaries_s)),
        key=lambda legs: score_legs(window.select_rows(rows), legs, fit.is_outlier[rows], assumptions),
    )


def _fit_window(window: Observations, is_first: bool, assumptions: Assumptions) -> TrackFit:
    assumptions = assumptions if is_first else assumptions._replace(initial_range_m=None)
    return fit_legs(build_measurements(window, assumptions), assumptions)


def _get_legs(fit: TrackFit) -> LegsPosterior:
    assert isinstance(fit.posterior, LegsPosterior)
    return fit.posterior


def _halve_period(period_s: Period) -> tuple[Period, Period]:
    return (period_s[0], sum(period_s) / 2), (sum(period_s) / 2, period_s[1])


def _select_window(observations: Observations, period_s: Period) -> Observations:
    margin_s = OVERLAP * (period_s[1] - period_s[0])
    return observations.select_rows(
        slice(*np.searchsorted(observations.time_s, np.add(period_s, [-margin_s, margin_s])))
    )


def _can_be_halved(observations: Observations, period_s: Period) -> bool:
    """Return whether each half has enough bearings, and enough turns by the observer, to give a range alone."""
    for half_s in _halve_period(period_s):
        window = _select_window(observations, half_s)
        is_in_period = (half_s[0] <= window.time_s) & (window.time_s <= half_s[1])
        if np.isfinite(window.bearing_rad[is_in_period]).sum() < MIN_BEARING_COUNT:
            return False
        sensors, grid_s = window.sensor_columns, np.linspace(window.time_s[0], window.time_s[-1], 30)
        steps_m = np.diff(np.interp(grid_s, window.time_s, sensors.y_m + 1j * sensors.x_m))
        if np.abs(wrap_angle(np.diff(np.angle(steps_m)))).sum() < MIN_TURNING_RAD:
            return False
    return True
