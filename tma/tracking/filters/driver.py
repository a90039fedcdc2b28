"""The two kernels that run every filter: one over whole scenarios, and one for a single step.

A filter is four plain functions, in the subset of Python that Numba compiles:

    expand_prior(belief, config, report, includes_bearing)
        Complete a belief whose `mean` and `covariance` hold the prior, and are otherwise zero.
    initialise(belief, config, observations, table, scenario, row) -> bool
        With no prior, set the belief from the rows up to `row`, and return whether that is final.
    predict(belief, config, step_s)
    update(belief, config, report, entries) -> Likelihood
        Apply a report and its entries in the `MeasurementTable`, which may hold no measurement at all.

`belief` is a named tuple of arrays, which they change in place. After `initialise` and `update`, its `mean` and
`covariance` must begin with the target's kinematics. `config` is a named tuple of constants and scratch arrays.

If an initialisation is not final, the filter continues from it and is soon initialised again. An implausible state
fails its row, and the filter is initialised again: at once, unless it has recently failed in a long scenario.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from tma.arrays import Flags, Floats, Ints
from tma.jit.borrowed_views import borrow_views
from tma.jit.decorator import kernel, register_callee
from tma.tracking.estimates import Estimates
from tma.tracking.filters.kalman import to_log_likelihood
from tma.tracking.observations import Observations, Prior
from tma.tracking.reports import MeasurementTable, Report, get_entries, get_report, remove_bearing
from tma.tracking.rows import Limits, StateHistory, get_first_scored_row, get_relative_state, is_plausible, write_row

NEVER = -1
RETRY_ROWS = 6  # After an initialisation has failed.
# A provisional initialisation is repeated after a further 1/16 of the rows so far, so all of them take linear time.
REINITIALISATION_DIVISOR = 16
# After a failure, the next attempt waits for a quarter of the rows so far, not counting the first 512. A batch fit
# costs time in proportion to those rows, so a filter that keeps failing also takes linear time.
BACKOFF_START_ROWS, BACKOFF_DIVISOR = 512, 4

FilterFunction = Callable[..., Any]


class InitSchedule(NamedTuple):
    """The row at which each scenario's filter first starts, and the prior there, which is empty if there is none."""

    rows: Ints
    prior: Prior


class FilterTrace(NamedTuple):
    """The belief at every row, and whether it was predicted from the row before. Empty unless it is needed."""

    history: StateHistory
    is_predicted: Flags


class FilterKernels:
    def __init__(
        self, expand_prior: FilterFunction, initialise: FilterFunction, predict: FilterFunction, update: FilterFunction
    ) -> None:
        for function in (expand_prior, initialise, predict, update):
            register_callee(function)
        self.run_scenarios = kernel(_build_driver(expand_prior, initialise, predict, update), owner=update)
        self.run_step = kernel(_build_stepper(expand_prior, predict, update), owner=update)


def _build_driver(
    expand_prior: FilterFunction, initialise: FilterFunction, predict: FilterFunction, update: FilterFunction
) -> Callable[..., None]:
    def run_scenarios(
        observations: Observations,
        table: MeasurementTable | None,
        belief: Any,
        config: Any,
        schedule: InitSchedule,
        limits: Limits,
        trace: FilterTrace,
        out: Estimates,
    ) -> None:
        observations, entry_table, belief, config, out = borrow_views((observations, table, belief, config, out))
        output_row, prior = 0, schedule.prior
        for scenario in range(len(observations.starts) - 1):
            first_scored_row, init_row = get_first_scored_row(observations, scenario), schedule.rows[scenario]
            prior_row, is_running, retry_row = init_row if len(prior.mean) else NEVER, False, 0
            for row in range(min(first_scored_row, init_row), observations.starts[scenario + 1]):
                report, end_row = get_report(observations, scenario, row), row + 1
                is_predicted, is_valid = is_running and row != init_row, False
                if is_predicted:
                    predict(belief, config, observations.time_s[row] - observations.time_s[row - 1])
                elif row == prior_row:
                    _copy_prior(prior, scenario, belief.mean, belief.covariance)
                    expand_prior(belief, config, report, prior.includes_bearing[scenario] != 0)
                    if prior.includes_bearing[scenario]:
                        report, end_row = remove_bearing(report), row
                if is_predicted or row == prior_row:
                    update(belief, config, report, get_entries(entry_table, row, end_row))
                    is_valid = is_plausible(get_relative_state(belief.mean, observations, row), limits)
                has_diverged = is_predicted and not is_valid
                if has_diverged:
                    init_row, is_running = max(row, retry_row), False
                if row == init_row:
                    is_final = row == prior_row or initialise(belief, config, observations, entry_table, scenario, row)
                    is_running = is_valid = is_plausible(get_relative_state(belief.mean, observations, row), limits)
                    row_count = row - observations.starts[scenario]
                    if has_diverged or not is_valid:
                        retry_row = row + (row_count - BACKOFF_START_ROWS) // BACKOFF_DIVISOR
                    init_row = NEVER if is_final else row + 1 + row_count // REINITIALISATION_DIVISOR
                    init_row = init_row if is_valid else max(row + RETRY_ROWS, retry_row)
                if len(trace.is_predicted) and is_valid and not has_diverged:
                    _record_belief(belief.mean, belief.covariance, trace, row, is_predicted)
                if row >= first_scored_row:
                    state = get_relative_state(belief.mean, observations, row)
                    write_row(out, output_row, state, belief.covariance, is_valid and not has_diverged)
                    output_row += 1

    return run_scenarios


def _build_stepper(
    expand_prior: FilterFunction, predict: FilterFunction, update: FilterFunction
) -> Callable[..., float]:
    def run_step(
        belief: Any, config: Any, is_first: bool, includes_bearing: bool, step_s: float, report: Report, entries: Floats
    ) -> float:
        """Predict by `step_s`, or expand the prior if `is_first`. Then update, and return the log likelihood."""
        belief, config, entries = borrow_views((belief, config, entries))
        if is_first:
            expand_prior(belief, config, report, includes_bearing)
            if includes_bearing:
                report, entries = remove_bearing(report), entries[:0]
        elif step_s != 0:
            predict(belief, config, step_s)
        return to_log_likelihood(update(belief, config, report, entries))

    return run_step


@kernel
def _copy_prior(prior: Prior, scenario: int, mean: Floats, covariance: Floats) -> None:
    mean.fill(0)
    covariance.fill(0)
    for j in range(prior.mean.shape[1]):
        mean[j] = prior.mean[scenario, j]
        for k in range(prior.mean.shape[1]):
            covariance[j, k] = prior.covariance[scenario, j, k]


@kernel(allocates=False)
def _record_belief(mean: Floats, covariance: Floats, trace: FilterTrace, row: int, is_predicted: bool) -> None:
    trace.is_predicted[row] = is_predicted and not math.isnan(trace.history.mean[row - 1, 0])
    for j in range(len(mean)):
        trace.history.mean[row, j] = mean[j]
        for k in range(len(mean)):
            trace.history.covariance[row, j, k] = covariance[j, k]
