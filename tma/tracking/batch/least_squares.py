"""The classical estimator: a batch fit of all measurements so far, at every row, with no prior."""

import math
from dataclasses import dataclass

import numpy as np

from tma.jit.borrowed_views import borrow_views
from tma.jit.decorator import kernel
from tma.tracking.batch import general_fit
from tma.tracking.batch.batch_fit import compute_fitted_state, refine_fit, run_multistart
from tma.tracking.batch.fit_measurements import (
    FitMeasurements,
    build_fit_measurements,
    count_bearings,
    count_fit_rows,
    is_fit_row,
)
from tma.tracking.batch.general_fit import FitData
from tma.tracking.batch.normal_equations import BatchFit, make_invalid_fit
from tma.tracking.batch.symmetric import factorise_ldl
from tma.tracking.contents import ALL_CONTENTS
from tma.tracking.estimates import Estimates
from tma.tracking.estimator import Estimator, PlausibilitySettings
from tma.tracking.observations import Observations
from tma.tracking.reports import MeasurementTable, build_kernel_input, needs_table
from tma.tracking.rows import (
    Limits,
    StateHistory,
    compute_relative_position_sd,
    get_first_scored_row,
    get_relative_state,
    is_plausible,
    write_row,
)

MULTISTART_INTERVAL_ROWS = 6
MAX_RELATIVE_RANGE_SD = 0.2
MAX_RMS_RESIDUAL_SIGMAS = 1.3


@dataclass(frozen=True, kw_only=True)
class LeastSquares(PlausibilitySettings, Estimator):
    """The best-fitting steady track, with no prior.

    It minimises Σ ((measured − predicted) / σ)² over constant-velocity tracks, and each tone's emitted frequency.
    The covariance is (JᵀJ)⁻¹, with J the Jacobian of those residuals. Each row's fit is warm-started from the previous
    row's, and a multistart search also runs where that may have reached only a local optimum.
    """

    reads = ALL_CONTENTS
    cost_us = 150

    def compute_estimates(self, observations: Observations) -> Estimates:
        kernel_input, table = build_kernel_input(observations, needs_table(observations))
        if table is None:
            out = Estimates.allocate_rows(observations.scored_starts[-1])
            _fit_every_row(kernel_input, self.limits, out)
            return out
        history = StateHistory.allocate_rows(len(observations.time_s), 2 * observations.dimensions)
        _fit_general_scenarios(kernel_input, table, self.limits, history)
        return history.to_estimates(observations)


@kernel
def _fit_every_row(observations: Observations, limits: Limits, out: Estimates) -> None:
    covariance, output_row = np.empty((4, 4)), 0
    for scenario in range(len(observations.starts) - 1):
        first_row, end_row = get_first_scored_row(observations, scenario), observations.starts[scenario + 1]
        measurements = build_fit_measurements(observations, scenario, end_row)
        row_count = count_fit_rows(observations, scenario, first_row)
        fit = make_invalid_fit()
        for row in range(first_row, end_row):
            row_count += is_fit_row(observations, row)
            fit = refine_fit(fit, measurements, row_count)
            if not fit.cost < np.inf or (
                (row - first_row) % MULTISTART_INTERVAL_ROWS == 0 and _needs_multistart(fit, measurements)
            ):
                fit = run_multistart(fit, measurements, row_count)
            state = compute_fitted_state(fit, measurements, observations, row, measurements.unit_sigma, covariance)
            write_row(out, output_row, state, covariance, is_plausible(state, limits))
            output_row += 1


@kernel
def _needs_multistart(fit: BatchFit, measurements: FitMeasurements) -> bool:
    """Return whether `fit` may be only a local optimum.

    That is unlikely if the range is precise and the residuals are consistent with the measurement noise.
    """
    inverse_range_sd = measurements.unit_sigma * math.sqrt(factorise_ldl(fit.information, 0.0).dd)
    is_range_precise = inverse_range_sd < MAX_RELATIVE_RANGE_SD * fit.parameters[3]
    residual_count = count_bearings(measurements, fit.row_count)
    return not (
        is_range_precise and fit.cost <= residual_count * (MAX_RMS_RESIDUAL_SIGMAS * measurements.unit_sigma) ** 2
    )


@kernel
def _fit_general_scenarios(
    observations: Observations, table: MeasurementTable, limits: Limits, history: StateHistory
) -> None:
    observations, table, history = borrow_views((observations, table, history))
    for scenario in range(len(observations.starts) - 1):
        end_row = observations.starts[scenario + 1]
        data = general_fit.build_fit_data(observations, table, scenario, end_row, history.mean.shape[1])
        _fit_general_rows(observations, data, get_first_scored_row(observations, scenario), end_row, limits, history)


@kernel
def _fit_general_rows(
    observations: Observations, data: FitData, first_row: int, end_row: int, limits: Limits, history: StateHistory
) -> None:
    data, fit = borrow_views(data), general_fit.make_invalid_dense_fit(data.size)
    for row in range(first_row, end_row):
        mean, covariance = history.mean[row], history.covariance[row]
        fit = general_fit.refine_general_fit(fit, data, row)
        general_fit.write_fitted_state(fit, data, row, mean, covariance)
        needs_multistart = not fit.cost < np.inf
        if (row - first_row) % MULTISTART_INTERVAL_ROWS == 0:
            relative_sd = compute_relative_position_sd(get_relative_state(mean, observations, row), covariance)
            max_cost = general_fit.count_residuals(data, row) * MAX_RMS_RESIDUAL_SIGMAS * MAX_RMS_RESIDUAL_SIGMAS
            needs_multistart = not (relative_sd < MAX_RELATIVE_RANGE_SD and fit.cost <= max_cost)
        if needs_multistart:
            fit = general_fit.run_general_multistart(fit, data, row)
            general_fit.write_fitted_state(fit, data, row, mean, covariance)
        if not is_plausible(get_relative_state(mean, observations, row), limits):
            mean.fill(np.nan)
            covariance.fill(np.nan)
