"""Posterior draws at each row of one scenario, given all of its rows ("smoothed") or those so far ("filtered")."""

from collections.abc import Iterator

import numpy as np

from tma.tracking.adaptive.assumptions import Assumptions
from tma.tracking.adaptive.continuous.problem import Problem
from tma.tracking.adaptive.forecast import propagate_samples, reweight_samples
from tma.tracking.adaptive.legs_fit import LegsPosterior, fit_posterior
from tma.tracking.adaptive.measurements import SensorMeasurements, build_measurements
from tma.tracking.adaptive.model_selection import ModelChoice, fit_best_model, has_only_legs, select_usable_measurements
from tma.tracking.adaptive.posterior import Posterior
from tma.tracking.adaptive.sampler import extract_fits
from tma.tracking.adaptive.summary import TrackDraws
from tma.tracking.adaptive.track_fit import UnobservableErrors
from tma.tracking.observations import Observations

MIN_BEARING_COUNT = 4
# A track shorter than FULL_EFFORT_AFTER_S has few manoeuvres, so its `effort` is scaled down, by a factor of no less
# than MIN_EFFORT_FRACTION.
FULL_EFFORT_AFTER_S, MIN_EFFORT_FRACTION = 1200.0, 0.15
# A bearing that collapses the weights restarts the search only if the row count has grown by this factor since the last
# restart. Otherwise very precise bearings would restart it at every row.
MIN_RESTART_GROWTH = 1.2
MAX_BLOCK_ROWS = 256  # Each row has hundreds of draws, so this bounds the memory use.

DrawBlock = tuple[slice, TrackDraws]


def _has_enough_bearings(measurements: SensorMeasurements, assumptions: Assumptions) -> bool:
    """Return whether there are enough bearings, and either a range or more than one sensor position.

    Bearings from a single position determine neither the target's range nor the length scale of the prior.
    """
    positions_m = measurements.sensor_m[np.isfinite(measurements.bearing_rad)]
    if len(positions_m) and np.isfinite(measurements.range_m).any():
        return True
    min_count = 2 if assumptions.is_stationary else MIN_BEARING_COUNT
    return len(positions_m) >= min_count and bool((positions_m != positions_m[0]).any())


def iter_smoothed_draws(observations: Observations, assumptions: Assumptions, first_row: int) -> Iterator[DrawBlock]:
    row_count = len(observations.time_s)
    if first_row < row_count and _has_enough_bearings(build_measurements(observations, assumptions), assumptions):
        fit = fit_best_model(observations, assumptions).fit
        for start in range(first_row, row_count, MAX_BLOCK_ROWS):
            rows = slice(start, min(start + MAX_BLOCK_ROWS, row_count))
            yield rows, fit.draw_states(rows)


def iter_filtered_draws(
    observations: Observations, assumptions: Assumptions, first_row: int, refits_per_doubling: int
) -> Iterator[DrawBlock]:
    """Yield the causal posterior draws at each row from `first_row` on, each given only the rows up to it.

    The search restarts each time the row count doubles, or if one bearing gives nearly every draw negligible weight.
    Between restarts it is warm-started from its last draws, at fixed rows and whenever the effective sample size is too
    low. The draws are reweighted between refits. An estimate therefore depends neither on later rows nor on
    `first_row`. If a restart chooses another model than legs, `_continue_fit` takes the place of those steps.
    """
    measurements, errors = build_measurements(observations, assumptions), UnobservableErrors()
    row_count, row, restart_row = len(measurements.time_s), _round_down_to_power_of_two(first_row), 0
    previous: Posterior | None = None
    while row < row_count:
        doubling_row, past = _round_down_to_power_of_two(row), measurements.select_rows(slice(row + 1))
        if not _has_enough_bearings(past, assumptions):
            row += 1
            continue
        effort_fraction = np.clip((np.ptp(past.time_s) / FULL_EFFORT_AFTER_S) ** 2, MIN_EFFORT_FRACTION, 1)
        if row == doubling_row or not previous:
            previous, restart_row = None, row
        scaled = assumptions._replace(effort=effort_fraction * assumptions.effort)
        refit_interval = min(max(1, doubling_row // refits_per_doubling), MAX_BLOCK_ROWS)
        end_row = min(row - (row - doubling_row) % refit_interval + refit_interval, max(2 * doubling_row, 1), row_count)
        upcoming, posterior = measurements.select_rows(slice(row, end_row)), None
        if previous or has_only_legs(observations.select_rows(slice(row + 1)), assumptions):
            posterior = fit_posterior(past, scaled, previous and propagate_samples(previous, past.time_s[-1]))
            errors = errors if previous else UnobservableErrors(assumptions.alignment_sd_rad)
        else:
            choice = fit_best_model(observations.select_rows(slice(row + 1)), scaled)
            errors = choice.fit.unobservable_errors
            if isinstance(choice.fit.posterior, LegsPosterior) and len(choice.fit.posterior.windows) == 1:
                posterior = choice.fit.posterior.windows[0]
        if posterior:
            draws = TrackDraws(*reweight_samples(posterior, past, upcoming))
        else:
            draws = _continue_fit(choice, observations.select_rows(slice(end_row)), upcoming)
        block_size = len(draws.offset_m)
        skip_count, row = max(0, first_row - row), row + block_size
        if row > first_row:
            draws = errors.perturb_draws(draws, upcoming.time_s[:block_size]).select_times(slice(skip_count, None))
            yield slice(row - block_size + skip_count, row), draws
        should_restart = block_size == 1 < len(upcoming.time_s) and row > MIN_RESTART_GROWTH * restart_row
        previous = posterior._replace(draws=extract_fits(posterior.draws)) if posterior and not should_restart else None


def _continue_fit(choice: ModelChoice, observations: Observations, upcoming: SensorMeasurements) -> TrackDraws:
    """Return draws at the last row of the fit, which is the first of `upcoming`, and at as many more as it can give.

    Continuous motion runs as a filter, up to the first measurement of a new channel. Any other model is extrapolated,
    except a fix, which is cheap to repeat.
    """
    fit, continuous = choice
    first_row = len(fit.residual_rad) - 1
    if continuous is None:
        count = 1 if len(fit.residual_rad) <= 64 else len(upcoming.time_s)
        return fit.posterior.draw_states(upcoming.time_s[:count], upcoming.own_m[:count])
    usable, fitted = select_usable_measurements(observations, fit), continuous.problem
    later = Problem(usable, fitted.assumptions, fit.is_conical)
    new_rows = [later.row[indices[0]] for indices in later.channel_indices if later.row[indices[0]] > first_row]
    if new_rows:
        later = Problem(usable.select_rows(slice(min(new_rows))), fitted.assumptions, fit.is_conical)
    later.stated_sd = fitted.stated_sd
    return continuous.filter_rows(
        later, upcoming.own_m[: min(new_rows, default=len(usable.time_s)) - first_row], first_row
    )


def _round_down_to_power_of_two(row: int) -> int:
    """Return the greatest power of two that does not exceed `row`, or 0 for row 0."""
    return 1 << int(row).bit_length() >> 1
