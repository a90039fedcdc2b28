"""The posterior Cramér-Rao bound (Tichavský, Muravchik and Nehorai, IEEE Trans. Signal Processing 46(5), 1998).

For constant velocity with white acceleration, the information J about the state follows

    J ← (F J⁻¹ Fᵀ + Q)⁻¹ + Hᵀ R⁻¹ H

with H at the true state of each run. J⁻¹ is then the covariance of a Kalman filter that is linearised at the truth.
The logarithm of each emitted frequency is one more unknown.
"""

import math

import numpy as np

from tma.arrays import Floats, Ints
from tma.jit.decorator import kernel
from tma.tracking.estimates import Estimates
from tma.tracking.filters.kalman import Gaussian, apply_kalman_update, predict_constant_velocity
from tma.tracking.models.compilation import evaluate_measurement_model, to_kinematics
from tma.tracking.models.measurement import compute_bearing_jacobian
from tma.tracking.models.motion import X, Y
from tma.tracking.observations import Observations, Prior
from tma.tracking.reports import (
    NO_TONE,
    MeasurementTable,
    build_kernel_input,
    count_tones,
    get_entry,
    get_report,
    get_sensor,
)
from tma.tracking.rows import StateHistory
from tma.tracking.truth import Scenarios

# With no prior, the initial position's deviation is this multiple of the maximum range. The initial velocity's is that
# distance divided by the scenario's duration.
DIFFUSE_PRIOR_SCALE = 300.0


def compute_posterior_bounds(scenarios: Scenarios, process_noise_m2_s3: float) -> Estimates:
    """Compute the posterior Cramér-Rao bound, which allows for process noise and the observations' prior.

    Args:
        scenarios: The observations and their truth, with any measurement models, in two or three dimensions.
        process_noise_m2_s3: The intensity of the target's white acceleration.

    Returns:
        The true state at each scored row, with the bound as its covariance, or NaN if range is unobservable.

    Example:
        >>> bounds = tracking.compute_posterior_bounds(scenarios.take(0), process_noise_m2_s3=1e-4)
        >>> print(f"{bounds.range_sd_m[-1] / bounds.range_m[-1]:.1%}")
        3.7%
    """
    observations, truth = scenarios
    history = StateHistory.allocate_rows(len(observations.time_s), len(truth))._replace(mean=np.stack(truth, axis=1))
    kernel_input, table = build_kernel_input(observations, True)
    assert table is not None
    prior, rows = observations.prior or _build_diffuse_prior(scenarios), observations.find_initial_rows()
    belief = Gaussian.from_size(len(truth) + count_tones(observations))
    _run_recursion(kernel_input, table, prior, rows, float(process_noise_m2_s3), belief, history)
    if not observations.prior:
        bounds = history.to_estimates(observations)
        is_unobservable = bounds.range_sd_m > DIFFUSE_PRIOR_SCALE / 30 * bounds.range_m
        history.covariance[observations.scored_rows[is_unobservable]] = np.nan
    return history.to_estimates(observations)


def _build_diffuse_prior(scenarios: Scenarios) -> Prior:
    observations, size = scenarios.observations, len(scenarios.truth)
    first_rows, last_rows = observations.starts[:-1], observations.starts[1:] - 1
    sd_m = DIFFUSE_PRIOR_SCALE * np.maximum.reduceat(scenarios.range_m, first_rows)
    sd_mps = sd_m / (observations.time_s[last_rows] - observations.time_s[first_rows])
    covariance = np.stack([sd_m, sd_m, sd_mps, sd_mps, sd_m, sd_mps][:size], axis=1)[:, None] ** 2 * np.eye(size)
    return Prior(np.zeros((len(sd_m), size)), covariance, np.zeros(len(sd_m), np.int64))


@kernel
def _run_recursion(
    observations: Observations,
    table: MeasurementTable,
    prior: Prior,
    prior_rows: Ints,
    intensity: float,
    belief: Gaussian,
    history: StateHistory,
) -> None:
    """Write the bound to `history.covariance`. `history.mean` holds the true states."""
    covariance, size, kinematic_size = belief.covariance, len(belief.mean), history.mean.shape[1]
    jacobian, cross = np.empty(size), np.empty(size)
    for scenario in range(len(observations.starts) - 1):
        for j in range(size):
            for k in range(size):
                covariance[j, k] = prior.covariance[scenario, j, k] if max(j, k) < kinematic_size else j == k
        for row in range(prior_rows[scenario], observations.starts[scenario + 1]):
            report, is_first = get_report(observations, scenario, row), row == prior_rows[scenario]
            target = to_kinematics(history.mean[row], kinematic_size, 0.0)
            if not is_first:
                step_s = observations.time_s[row] - observations.time_s[row - 1]
                predict_constant_velocity(belief, size, kinematic_size // 2, step_s, intensity, False)
            if not (math.isnan(report.bearing_rad) or (is_first and prior.includes_bearing[scenario])):
                jacobian.fill(0)
                jacobian[X], jacobian[Y] = compute_bearing_jacobian(target.x_m - report.x_m, target.y_m - report.y_m)
                _add_information(belief, jacobian, report.sigma_rad, cross)
            for index in range(table.offsets[row], table.offsets[row + 1]):
                entry = get_entry(table.entries, index)
                evaluation = evaluate_measurement_model(entry.model, target, get_sensor(report), entry.value, True)
                divisor = 1.0 if entry.tone == NO_TONE else evaluation.predicted
                for j in range(size):
                    jacobian[j] = (
                        evaluation.jacobian[j] / divisor if j < kinematic_size else j == kinematic_size + entry.tone
                    )
                _add_information(belief, jacobian, entry.sigma / (1.0 if entry.tone == NO_TONE else entry.value), cross)
            for j in range(kinematic_size):
                for k in range(kinematic_size):
                    history.covariance[row, j, k] = covariance[j, k]


@kernel
def _add_information(belief: Gaussian, jacobian: Floats, sigma: float, cross: Floats) -> None:
    variance = sigma * sigma
    for j in range(len(cross)):
        cross[j] = 0
        for k in range(len(cross)):
            cross[j] += belief.covariance[j, k] * jacobian[k]
        variance += cross[j] * jacobian[j]
    apply_kalman_update(belief, len(cross), cross, 0.0, variance)
