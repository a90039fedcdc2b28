"""The Cramér-Rao bound, (JᵀJ)⁻¹ at the truth: the minimum covariance of an unbiased estimator of a steady target.

J holds the derivatives of every measurement so far, each divided by its deviation. Emitted frequencies are unknown.
"""

import numpy as np

from tma.arrays import Floats
from tma.jit.decorator import kernel
from tma.tracking.batch import general_fit
from tma.tracking.batch.batch_fit import compute_fitted_state
from tma.tracking.batch.fit_measurements import build_fit_measurements, count_fit_rows, is_fit_row
from tma.tracking.batch.normal_equations import accumulate_normal_equations, initialise_fit
from tma.tracking.estimates import Estimates
from tma.tracking.observations import Observations
from tma.tracking.reports import MeasurementTable, build_kernel_input, needs_table
from tma.tracking.rows import StateHistory, get_first_scored_row, write_row
from tma.tracking.truth import Scenarios, Truth


def compute_cramer_rao_bounds(scenarios: Scenarios) -> Estimates:
    """Compute the Cramér-Rao bound for a steady target. It is invalid after a manoeuvre.

    Args:
        scenarios: The observations and their truth, with any measurement models, in two or three dimensions.

    Returns:
        The true state at each scored row, with the bound as its covariance.

    Example:
        >>> bounds = tracking.compute_cramer_rao_bounds(scenarios.take(0))
        >>> print(f"{bounds.range_sd_m[-1] / bounds.range_m[-1]:.1%}")
        1.0%
    """
    observations, truth = scenarios
    kernel_input, table = build_kernel_input(observations, needs_table(observations))
    if table is None:
        out = Estimates.allocate_rows(observations.scored_starts[-1])
        _write_bounds(kernel_input, truth, out)
        return out
    history = StateHistory.allocate_rows(len(observations.time_s), len(truth))
    _write_general_bounds(kernel_input, table, np.stack(truth, axis=1), history)
    return history.to_estimates(observations)


@kernel
def _write_bounds(observations: Observations, truth: Truth, out: Estimates) -> None:
    covariance, output_row = np.empty((4, 4)), 0
    for scenario in range(len(observations.starts) - 1):
        first_row, end_row = get_first_scored_row(observations, scenario), observations.starts[scenario + 1]
        measurements = build_fit_measurements(observations, scenario, end_row)
        count = count_fit_rows(observations, scenario, first_row)
        origin_row, sin, cos = measurements.origin_row, measurements.axis_sin, measurements.axis_cos
        east_m = truth.x_m[origin_row] - measurements.origin_x_m
        north_m = truth.y_m[origin_row] - measurements.origin_y_m
        q, vx_mps, vy_mps = 1 / (east_m * sin + north_m * cos), truth.vx_mps[origin_row], truth.vy_mps[origin_row]
        w_across, w_along = q * (vx_mps * cos - vy_mps * sin), q * (vx_mps * sin + vy_mps * cos)
        fit = initialise_fit((q * (east_m * cos - north_m * sin), w_across, w_along, q))
        for row in range(first_row, end_row):
            count += is_fit_row(observations, row)
            fit = accumulate_normal_equations(fit, measurements, count)
            write_row(
                out,
                output_row,
                compute_fitted_state(fit, measurements, observations, row, measurements.unit_sigma, covariance),
                covariance,
                True,
            )
            output_row += 1


@kernel
def _write_general_bounds(
    observations: Observations, table: MeasurementTable, true_states: Floats, history: StateHistory
) -> None:
    for scenario in range(len(observations.starts) - 1):
        end_row = observations.starts[scenario + 1]
        data = general_fit.build_fit_data(observations, table, scenario, end_row, true_states.shape[1])
        for row in range(get_first_scored_row(observations, scenario), end_row):
            parameters = general_fit.to_parameters(true_states[general_fit.get_reference_row(data, row)], data, row)
            fit = general_fit.evaluate_parameters(parameters, (data, row))
            general_fit.write_fitted_state(fit, data, row, history.mean[row], history.covariance[row])
