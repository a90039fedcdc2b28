"""A piecewise constant-velocity fit that is fast enough to run for dozens of input hypotheses per recording.

Lengths are divided by the final range r, as in modified polar coordinates, which makes the fit nearly linear. At time t
relative to the end, the line of sight from a sensor at s is

    exp(iθ) + w t + Σ Δw ramp(τ − t) − s / r

where θ is the final bearing, w the final velocity over r, and Δw the change in w at a turn at time τ.
"""

import math
from typing import NamedTuple

import numpy as np

from tma.arrays import Floats, Points, wrap_angle
from tma.jit.decorator import kernel
from tma.jit.lanes import LANE_COUNT, load_lanes, store_lanes
from tma.tracking.batch.levenberg_marquardt import DenseFit, build_levenberg_marquardt, solve_dense_step

# The parameters are θ, ln r and w, then the error terms, then Δw and τ for each turn.
BEARING, LOG_RANGE, VELOCITY, FIRST_TERM, PARAMETERS_PER_TURN = 0, 1, 2, 4, 3
TURN_PENALTY = 8.0  # A turn is added only if it raises the log likelihood by this much.
MAX_TURNS = 4
STUDENT_T_DOF = 5.0  # Residuals follow Student's t, which makes the fit robust to outliers.
LOG_RANGE_SD = 2.0
TURN_DURATION_FRACTION = 0.012  # Each turn is smoothed over this fraction of the recording's duration.
COST_TOLERANCE = 0.02  # The iteration stops at a predicted decrease of this much, in twice the log posterior.
STARTING_RANGES = (0.3, 1.5, 6.0)
CANDIDATE_TURN_TIMES = np.linspace(-0.9, -0.08, 8)


class CoarseFitData(NamedTuple):
    """The input of a coarse fit, in dimensionless units.

    `time` runs from −1 to 0. `position` is relative to the last row's sensor, in units of the sensors' extent. Each
    column of `terms_rad` is a basis function of bearing error, such as one sensor's bias, scaled to one prior standard
    deviation. Its coefficient is also fitted. `speed_scale` is the scale of the prior on the target's velocity.
    """

    time: Floats
    position: Points
    bearing_rad: Floats
    sigma_rad: Floats
    terms_rad: Floats
    speed_scale: float


Problem = tuple[CoarseFitData, Floats]  # The data, and an output buffer for their residuals.


class CoarseFit(NamedTuple):
    """`cost` is the negative log posterior, plus TURN_PENALTY for each turn. `residuals` are divided by σ."""

    cost: float
    parameters: Floats
    residuals: Floats
    information: Floats
    turn_count: int


def fit_track(data: CoarseFitData, max_turns: int = MAX_TURNS, beam_width: int = 1) -> CoarseFit:
    """Fit a constant-velocity track, then add up to `max_turns` turns, one at a time, while they may lower the cost.

    This is a beam search: each new turn is tried at CANDIDATE_TURN_TIMES, in each of the `beam_width` best fits so far.
    """
    terms, end_directions = np.zeros(data.terms_rad.shape[1]), np.exp(1j * data.bearing_rad[[0, -1]])
    velocities = (
        (end_directions[1] - end_directions[0] - data.position[0] / range_, range_) for range_ in STARTING_RANGES
    )
    starts = [np.array([data.bearing_rad[-1], math.log(r), w.real, w.imag, *terms]) for w, r in velocities]
    best = min((refine_fit(data, start) for start in starts), key=lambda fit: fit.cost)
    parents = [best.parameters, *starts][: beam_width + (beam_width > 1)]
    for turn_count in range(1, max_turns + 1):
        if best.cost - TURN_PENALTY * turn_count < 0.2 * len(data.time) or turn_count > best.turn_count + 2:
            break  # Either the cost is at the noise floor, or the last two turns did not reduce it.
        fits = [
            refine_fit(data, np.append(parent, [0, 0, time])) for parent in parents for time in CANDIDATE_TURN_TIMES
        ]
        distinct = list({round(fit.cost): fit for fit in sorted(fits, key=lambda fit: -fit.cost)}.values())[::-1]
        best = min(best, distinct[0], key=lambda fit: fit.cost)
        parents = [fit.parameters for fit in distinct[:beam_width]]
    return best


def refine_fit(data: CoarseFitData, start: Floats) -> CoarseFit:
    residuals = np.empty(len(data.time))
    fit = _run_levenberg_marquardt(start, (data, residuals))
    turn_count = (len(start) - FIRST_TERM - data.terms_rad.shape[1]) // PARAMETERS_PER_TURN
    return CoarseFit(fit.cost / 2 + TURN_PENALTY * turn_count, fit.parameters, residuals, fit.information, turn_count)


@kernel
def evaluate_parameters(parameters: Floats, problem: Problem) -> DenseFit:
    """Return twice the negative log posterior with its normal equations, and write the normalised residuals."""
    (time, position, bearing, sigma, terms, speed), residuals = problem
    size, first_turn = len(parameters), FIRST_TERM + terms.shape[1]
    # The first `size` rows are the information, and the last two are the gradient and the Jacobian.
    sums = np.zeros((size + 2, size + -size % LANE_COUNT))
    jacobian = sums[-1]
    inverse_range, cost = math.exp(-parameters[LOG_RANGE]), 0.0
    last_direction = complex(math.cos(parameters[BEARING]), math.sin(parameters[BEARING]))
    for row in range(len(time)):
        line_of_sight = last_direction + _read_complex(parameters, VELOCITY) * time[row] - inverse_range * position[row]
        error_rad = 0.0
        for turn in range(first_turn, size, PARAMETERS_PER_TURN):
            line_of_sight += _read_complex(parameters, turn) * _evaluate_ramp(parameters[turn + 2] - time[row])[0]
        # A small change m in the line of sight rotates it by Im(m / line_of_sight).
        sensitivity = line_of_sight.conjugate() * (
            1 / (((line_of_sight * line_of_sight.conjugate()).real + 1e-12) * sigma[row])
        )
        jacobian[BEARING] = (last_direction * sensitivity).real
        jacobian[LOG_RANGE] = (inverse_range * position[row] * sensitivity).imag
        jacobian[VELOCITY], jacobian[VELOCITY + 1] = time[row] * sensitivity.imag, time[row] * sensitivity.real
        for term in range(terms.shape[1]):
            error_rad += terms[row, term] * parameters[FIRST_TERM + term]
            jacobian[FIRST_TERM + term] = terms[row, term] / sigma[row]
        for turn in range(first_turn, size, PARAMETERS_PER_TURN):
            ramp, ramp_derivative = _evaluate_ramp(parameters[turn + 2] - time[row])
            jacobian[turn], jacobian[turn + 1] = ramp * sensitivity.imag, ramp * sensitivity.real
            jacobian[turn + 2] = ramp_derivative * (_read_complex(parameters, turn) * sensitivity).imag
        residual_rad = bearing[row] - error_rad - math.atan2(line_of_sight.imag, line_of_sight.real)
        residuals[row] = wrap_angle(residual_rad) / sigma[row]
        cost += _accumulate_residual(residuals[row], sums)
    for index in range(LOG_RANGE, size):  # Each prior is added as a pseudo-measurement.
        is_time = index >= first_turn and (index - first_turn) % PARAMETERS_PER_TURN == 2
        is_velocity = not is_time and index != LOG_RANGE and not FIRST_TERM <= index < first_turn
        prior_sd = speed * inverse_range if is_velocity else LOG_RANGE_SD if index == LOG_RANGE else 1.0
        jacobian.fill(0.0)
        jacobian[LOG_RANGE] = is_velocity * parameters[index] / prior_sd
        jacobian[index] = 1 / prior_sd
        cost += _accumulate_residual(-parameters[index] / prior_sd, sums)
    gradient, information = np.zeros(size), np.zeros((size, size))
    for row in range(size):
        gradient[row] = sums[size, row]
        for column in range(row + 1):
            information[column, row] = information[row, column] = sums[row, column]
    return DenseFit(parameters, 2 * cost, gradient, information)


@kernel(inline=True)
def _update_damping(damping: float, is_accepted: bool) -> float:
    return damping * (0.1 if is_accepted else 20)


_minimise_cost = build_levenberg_marquardt(
    evaluate_parameters, solve_dense_step, max_iterations=30, update_damping=_update_damping, initial_damping=1e-3
)


@kernel
def _run_levenberg_marquardt(start: Floats, problem: Problem) -> DenseFit:
    fit = _minimise_cost(evaluate_parameters(start, problem), problem, COST_TOLERANCE)
    return evaluate_parameters(fit.parameters, problem)  # The last residuals may be those of a rejected step.


@kernel(inline=True)
def _accumulate_residual(residual: float, sums: Floats) -> float:
    """Add one residual to the gradient and to the information's lower triangle, and return its cost."""
    weight, size = (STUDENT_T_DOF + 1) / (STUDENT_T_DOF + residual * residual), len(sums) - 2
    for column in range(0, size, LANE_COUNT):
        weighted = weight * load_lanes(sums, size + 1, column)
        store_lanes(sums, size, column, load_lanes(sums, size, column) + residual * weighted)
        for row in range(column, size):
            store_lanes(sums, row, column, load_lanes(sums, row, column) + sums[size + 1, row] * weighted)
    return (STUDENT_T_DOF + 1) / 2 * math.log(1 + residual * residual / STUDENT_T_DOF)


@kernel(inline=True)
def _read_complex(parameters: Floats, index: int) -> complex:
    return complex(parameters[index], parameters[index + 1])


@kernel(inline=True)
def _evaluate_ramp(time_to_turn: float) -> tuple[float, float]:
    """Return a smooth approximation of max(0, time_to_turn), and its derivative."""
    root = math.sqrt(time_to_turn * time_to_turn + TURN_DURATION_FRACTION * TURN_DURATION_FRACTION)
    return (time_to_turn + root) / 2, (1 + time_to_turn / root) / 2
