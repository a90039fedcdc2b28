"""Comparison of a track of legs with other models of the same measurements."""

import math

import numpy as np

from tma.arrays import Flags, Floats, Points
from tma.tracking.adaptive.assumptions import Assumptions
from tma.tracking.adaptive.continuous.fit import ContinuousFit
from tma.tracking.adaptive.continuous.problem import Problem
from tma.tracking.adaptive.heights import estimate_heights_m
from tma.tracking.adaptive.legs_fit import LegsPosterior
from tma.tracking.adaptive.track_fit import TrackFit, estimate_states
from tma.tracking.observations import Observations

# Legs are adequate if no sensor's residuals exceed its white noise by this factor, and they have few manoeuvres.
MAX_RESIDUAL_RATIO, MAX_ADEQUATE_MANOEUVRES, MAX_ADEQUATE_OUTLIER_FRACTION = 1.3, 12, 0.1
# The log of the ratio of prior to posterior volume, for each manoeuvre, and for the start of each window.
MANOEUVRE_PENALTY, WINDOW_PENALTY = 6.0, 10.0
INITIAL_OUTLIER_WEIGHT = 0.01


def has_many_manoeuvres(fit: TrackFit) -> bool:
    return isinstance(fit.posterior, LegsPosterior) and fit.posterior.manoeuvre_count > MAX_ADEQUATE_MANOEUVRES


def is_inadequate(fit: TrackFit, assumptions: Assumptions) -> bool:
    """Return whether `fit` is of legs that leave structure in the residuals, or that need many manoeuvres."""
    if fit.is_fix or assumptions.is_stationary:
        return False
    return has_many_manoeuvres(fit) or bool(fit.is_range_used.any()) or has_structured_residuals(fit, assumptions)


def has_structured_residuals(fit: TrackFit, assumptions: Assumptions) -> bool:
    return fit.is_outlier.mean() > MAX_ADEQUATE_OUTLIER_FRACTION or any(
        fit.residual_rad[fit.is_inlier & (fit.measurements.sensor == errors.sensor)].std()
        > MAX_RESIDUAL_RATIO * math.hypot(errors.scatter_rad, assumptions.min_correlated_error_rad)
        for errors in fit.sensor_errors
    )


def fit_continuous(problem: Problem, observations: Observations, initial: TrackFit, is_moving: bool) -> ContinuousFit:
    """Fit `problem`, which is that of `observations`, starting from the track of `initial`."""
    position_m, velocity_mps = initial.estimate_states()
    states = _stack_states(position_m, velocity_mps)
    if observations.heights:
        height_m = np.median(estimate_heights_m(observations, position_m, problem.assumptions)[1])
        states = np.column_stack([states, np.full(len(states), height_m), np.zeros(len(states))])
    range_m = float(np.median(np.abs(position_m - initial.measurements.sensor_m)))
    speed_mps = max(float(np.abs(velocity_mps).mean()), 0.1 * range_m / problem.duration_s)
    weights = _get_initial_weights(problem, initial.is_outlier)
    return ContinuousFit(problem, states[problem.row], weights, is_moving * speed_mps)


def score_legs(observations: Observations, legs: LegsPosterior, is_outlier: Flags, assumptions: Assumptions) -> float:
    """Return the approximate log evidence of all the measurements, under the noise model of `ContinuousFit`."""
    problem, own_m = Problem(observations, assumptions, False), observations.own_y_m + 1j * observations.own_x_m
    states = _stack_states(*estimate_states(legs, observations.time_s, own_m))[problem.row]
    noise = ContinuousFit(problem, states, _get_initial_weights(problem, is_outlier), 0.0, is_track_fixed=True)
    return noise.log_evidence - MANOEUVRE_PENALTY * legs.manoeuvre_count - WINDOW_PENALTY * len(legs.windows)


def _stack_states(position_m: Points, velocity_mps: Points) -> Floats:
    return np.stack([position_m.imag, position_m.real, velocity_mps.imag, velocity_mps.real], axis=1)


def _get_initial_weights(problem: Problem, is_outlier: Flags) -> Floats:
    return np.where(is_outlier[problem.row] & (problem.series_index == 0), INITIAL_OUTLIER_WEIGHT, 1.0)
