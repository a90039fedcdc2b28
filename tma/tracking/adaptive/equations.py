"""The least-squares equations of a hypothesis, linearised about its current track.

The unknowns are the target's initial position, and each leg's start time and velocity. `system` is the
Jacobian: `system[i, j]` is the derivative of equation i with respect to unknown j. The column after the last unknown
holds the residuals. There is one equation per average, followed by one prior equation per unknown.

A vector z is the complex number north + i east. A derivative with respect to z is stored as one complex number
`derivative`, such that a perturbation δz changes the equation by Im(derivative × δz).
"""

import math

import numpy as np

from tma.arrays import Floats, wrap_angle
from tma.jit.decorator import kernel
from tma.jit.lanes import LANE_COUNT, fill_lanes, load_lanes, store_lanes, transpose_tile
from tma.tracking.adaptive.averages import Averages
from tma.tracking.adaptive.hypothesis import Hypothesis, compute_squared_norm
from tma.tracking.adaptive.kinematics import (
    POSITION_ROW,
    VELOCITY_ROW,
    compute_bulge,
    compute_step_response,
    fill_pair,
    load_pair,
    multiply_add,
)
from tma.tracking.adaptive.prior import (
    COURSE_COMPONENT_SD_RAD,
    LOG_SPEED_COMPONENT_SD,
    NEW_VELOCITY,
    START_COMPONENT_SD,
    STATIONARY_LOG_SPEED_SD,
    MotionPrior,
    StructuredArray,
)

POSITION_INDEX = 0
STOPPED_SPEED_SD = 1e-6
MAX_APPROXIMATED_RESIDUAL = 0.05
# Prior equation i involves the unknowns from i − PRIOR_BANDWIDTH to i + 1.
PRIOR_BANDWIDTH = 4


@kernel(arithmetic="fused", inline=True, allocates=False)
def get_velocity_index(leg: int) -> int:
    """Return the index of a leg's north velocity among the unknowns.

    Its east velocity comes next, and its start time just before. The first leg has no start time.
    """
    return 3 * leg + 2


@kernel(arithmetic="fused", inline=True, allocates=False)
def count_unknowns(leg_count: int) -> int:
    return 3 * leg_count + 1


@kernel(arithmetic="fused", inline=True, allocates=False)
def _set_derivative(system: Floats, unknown: int, equation: int, derivative: complex) -> None:
    """Write an equation's derivatives with respect to the north and east components of one vector."""
    system[equation, unknown], system[equation, unknown + 1] = derivative.imag, derivative.real


@kernel(arithmetic="fast", allocates=False)
def linearise_measurements(averages: Averages, states: Floats, residuals: Floats) -> None:
    """Write each average's residual, and replace each of the `states` by the derivatives with respect to it."""
    bearing_count = np.uint64(averages.bearing_count)
    for i in range(bearing_count):
        offset = complex(states[POSITION_ROW, i], states[POSITION_ROW + 1, i]) - averages.sensor_position[i]
        inverse_square = 1 / compute_squared_norm(offset)
        rotation = averages.value[i] * offset.conjugate() * math.sqrt(inverse_square)
        # This is 2 sin(residual / 2), which approximates a small residual and needs no arctangent.
        residuals[i] = math.copysign(math.sqrt(compute_squared_norm(rotation - 1)), rotation.imag)
        _set_state(states, i, offset.conjugate() * inverse_square, 0j)
    # A bias must not shrink the noise, as it would if a large residual kept that approximation.
    for channel in averages.channels:
        if channel.start_index < averages.bearing_count and channel.min_bias_sd + channel.median_bias_sd > 0:
            for i in range(np.uint64(channel.start_index), np.uint64(channel.end_index)):
                if abs(residuals[i]) > MAX_APPROXIMATED_RESIDUAL:
                    residuals[i] = 2 * math.asin(max(-1.0, min(residuals[i] / 2, 1.0)))
    for i in range(bearing_count, np.uint64(len(averages.time))):
        offset = complex(states[POSITION_ROW, i], states[POSITION_ROW + 1, i]) - averages.sensor_position[i]
        squared_range = compute_squared_norm(offset)
        if np.int64(i) < averages.bearing_count + averages.range_count:
            residuals[i] = averages.value[i].real - math.log(squared_range) / 2
            _set_state(states, i, offset.conjugate() * complex(0, 1 / squared_range), 0j)
            continue
        inverse_range = 1 / math.sqrt(squared_range)
        to_radial = offset.conjugate() * inverse_range
        velocity = complex(states[VELOCITY_ROW, i], states[VELOCITY_ROW + 1, i])
        relative = (velocity - averages.sensor_velocity[i]) * to_radial
        # The value is −c ln(frequency), up to a constant, and frequency is proportional to 1 − range rate / c.
        residuals[i] = averages.value[i].real - relative.real * (1 + relative.real / (2 * averages.sound_speed))
        _set_state(states, i, to_radial * (inverse_range * relative.imag), 1j * to_radial)


@kernel(inline=True, allocates=False)
def _set_state(states: Floats, index: int, position: complex, velocity: complex) -> None:
    states[POSITION_ROW, index], states[POSITION_ROW + 1, index] = position.real, position.imag
    states[VELOCITY_ROW, index], states[VELOCITY_ROW + 1, index] = velocity.real, velocity.imag


@kernel(arithmetic="fused", allocates=False)
def write_measurement_equations(
    legs: StructuredArray, leg_count: int, time: Floats, derivatives: Floats, transposed: Floats, system: Floats
) -> None:
    """Write each average's equation to `system`, before whitening, by the chain rule.

    `derivatives` is from `linearise_measurements`. The equations are built in `transposed`, which holds the residuals.
    """
    zero = fill_pair(0j)
    for i in range(0, time.shape[1], LANE_COUNT):
        by_position, by_velocity = load_pair(derivatives, POSITION_ROW, i), load_pair(derivatives, VELOCITY_ROW, i)
        east, north = multiply_add(by_position, (load_lanes(time, 0, i), zero[1]), by_velocity)
        store_lanes(transposed, POSITION_INDEX, i, by_position[1])
        store_lanes(transposed, POSITION_INDEX + 1, i, by_position[0])
        store_lanes(transposed, get_velocity_index(0), i, north)
        store_lanes(transposed, get_velocity_index(0) + 1, i, east)
    for k in range(1, leg_count):
        start, duration, change = legs[k].start, legs[k].duration, legs[k - 1].velocity - legs[k].velocity
        bulge = compute_bulge(legs[k - 1].velocity, legs[k].velocity)
        index, previous_index = get_velocity_index(k), get_velocity_index(k - 1)
        for i in range(0, time.shape[1], LANE_COUNT):
            position, velocity, acceleration = compute_step_response(load_lanes(time, 0, i) - start, duration, bulge)
            by_position, by_velocity = load_pair(derivatives, POSITION_ROW, i), load_pair(derivatives, VELOCITY_ROW, i)
            east, north = multiply_add(by_position, position, multiply_add(by_velocity, velocity, zero))
            by_time = multiply_add(by_position, velocity, multiply_add(by_velocity, acceleration, zero))
            store_lanes(transposed, index - 1, i, change.real * by_time[1] + change.imag * by_time[0])
            store_lanes(transposed, index, i, north)
            store_lanes(transposed, index + 1, i, east)
            store_lanes(transposed, previous_index, i, load_lanes(transposed, previous_index, i) - north)
            store_lanes(transposed, previous_index + 1, i, load_lanes(transposed, previous_index + 1, i) - east)
    for j in range(0, count_unknowns(leg_count) + 1, LANE_COUNT):
        for i in range(0, time.shape[1], LANE_COUNT):
            transpose_tile(transposed, j, i, system)


@kernel(arithmetic="fused", inline=True, allocates=False)
def has_linear_prior(legs: StructuredArray, k: int) -> bool:
    """Return whether leg `k`'s velocity prior is Gaussian in north and east, rather than in course and log speed."""
    return legs[k].is_stopped != 0 or (k > 0 and (legs[k].kind == NEW_VELOCITY or legs[k - 1].is_stopped != 0))


@kernel(allocates=False)
def write_prior_equations(hypothesis: Hypothesis, prior: MotionPrior, system: Floats, first_equation: int) -> float:
    """Write the prior as one pseudo-measurement per unknown, starting at `first_equation`.

    Return the log of the prior density's normalising constant, which includes the Jacobians from log speed and course
    to north and east. The initial position has a prior on its log range, but none on its bearing. After a manoeuvre
    from the velocity u, the new velocity v is as follows, where s is the target's nominal speed:

        new velocity:   v = ρ u + √(1 − ρ²) s ε,      with ε a standard complex normal and ρ `velocity_correlation`
        other kinds:    arg v = arg u + turn,         ln(|v| / s) = κ ln(|u| / s) + change of log speed

    The factor κ is slightly below 1, so that the speed reverts towards s.
    """
    header, legs = hypothesis.header[0], hypothesis.legs
    residual_column = count_unknowns(header.leg_count)
    for j in range(0, residual_column + 1, LANE_COUNT):
        for i in range(first_equation, first_equation + residual_column):
            store_lanes(system, i, j, fill_lanes(0.0))
    range_square, range_weight = compute_squared_norm(header.initial_position), 1 / prior.log_range_component_sd
    derivative = header.initial_position.conjugate() * (1j * (range_weight / range_square))
    _set_derivative(system, POSITION_INDEX, first_equation, derivative)
    system[first_equation, residual_column] = (header.log_range_centre - math.log(range_square) / 2) * range_weight
    log_normaliser, weight_product = math.log(range_weight / range_square), 1.0
    log_nominal_speed, log_speed, inverse = legs[0].log_speed_centre, 0.0, 0j
    for k in range(header.leg_count):
        leg, index = legs[k], get_velocity_index(k)
        speed_row, course_row, velocity = first_equation + index, first_equation + index + 1, leg.velocity
        previous_log_speed, previous_inverse, speed_square = log_speed, inverse, compute_squared_norm(velocity) + 1e-300
        log_speed, inverse = math.log(speed_square) / 2, velocity.conjugate() * (1 / speed_square)
        if k:
            system[speed_row - 1, index - 1] = 1 / START_COMPONENT_SD
            system[speed_row - 1, residual_column] = (leg.start_centre - leg.start) / START_COMPONENT_SD
            log_normaliser -= math.log(START_COMPONENT_SD)
        if has_linear_prior(legs, k):
            weight, residual = 1 / STOPPED_SPEED_SD, -velocity
            if not leg.is_stopped:
                correlation = 0.0 if legs[k - 1].is_stopped else leg.velocity_correlation
                weight = 1 / math.sqrt((1 - correlation * correlation) / 2) / math.exp(log_nominal_speed)
                residual = residual + correlation * legs[k - 1].velocity
                system[speed_row, index - 3] = system[course_row, index - 2] = -correlation * weight
            system[speed_row, index] = system[course_row, index + 1] = weight
            system[speed_row, residual_column] = weight * residual.real
            system[course_row, residual_column] = weight * residual.imag
            log_normaliser += 2 * math.log(weight)
            continue

        speed_sd, course_sd = LOG_SPEED_COMPONENT_SD, COURSE_COMPONENT_SD_RAD
        expected_log_speed, turn, correlation = leg.log_speed_centre, velocity, 0.0
        if k:
            kind, turn = prior.manoeuvres[leg.kind], velocity * legs[k - 1].velocity.conjugate()
            speed_sd, course_sd = kind.log_speed_component_sd, kind.turn_component_sd_rad
            correlation = math.sqrt(1 - (kind.log_speed_sd**2 + speed_sd**2) / STATIONARY_LOG_SPEED_SD**2)
            reverted_log_speed = log_nominal_speed + correlation * (previous_log_speed - log_nominal_speed)
            expected_log_speed = prior.speed_change_scale * leg.log_speed_centre + reverted_log_speed
        speed_weight, course_weight = 1 / (speed_sd * prior.speed_change_scale), 1 / course_sd
        if k:
            _set_derivative(system, index - 3, speed_row, previous_inverse * (-1j * correlation * speed_weight))
            _set_derivative(system, index - 3, course_row, previous_inverse * -course_weight)
        _set_derivative(system, index, speed_row, inverse * (1j * speed_weight))
        _set_derivative(system, index, course_row, inverse * course_weight)
        course_residual = wrap_angle(leg.turn_centre_rad - math.atan2(turn.imag, turn.real))
        system[speed_row, residual_column] = (expected_log_speed - log_speed) * speed_weight
        system[course_row, residual_column] = course_residual * course_weight
        log_normaliser, weight_product = log_normaliser - 2 * log_speed, weight_product * speed_weight * course_weight
    return log_normaliser + math.log(weight_product)
