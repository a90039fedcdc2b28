"""A bank's point estimate: the medians of log range, speed and velocity, and the bank's covariance about them.

The course is that of the mode of velocity that is nearest its median. The deviation of ln range comes from the mean
absolute spread, so a rare manoeuvre barely widens it. The velocity's covariance is the full second moment.
"""

import math

import numpy as np

from tma.arrays import Floats
from tma.jit.decorator import kernel
from tma.tracking.arithmetic import square
from tma.tracking.polar_bank.hypotheses import (
    BEARING,
    LOG_RANGE,
    MOTION_AXES,
    Bank,
    compute_reciprocal,
    compute_squared_norm,
    make_unit_vector,
)
from tma.tracking.polar_bank.polar_filter import set_jacobian_block, transform_covariances
from tma.tracking.rows import RelativeState

NORTH_MPS, EAST_MPS, SPEED_MPS, WEIGHT, ZEROS, VARIANCE = range(2, 8)
ITERATION_COUNT = 4


def allocate_table(bank: Bank) -> tuple[Floats, Floats]:
    """Allocate each hypothesis's mean and covariance of (ln range, bearing, velocity), and the columns named above."""
    return np.zeros((VARIANCE + 1, len(bank.hypotheses))), np.zeros_like(bank.covariance)


@kernel
def compute_point_estimate(
    bank: Bank, count: int, own_mps: complex, scratch: tuple[Floats, Floats], covariance: Floats
) -> RelativeState:
    """Return the estimated state, and write its covariance on (x, y, vx, vy) to `covariance`."""
    table, covariances = scratch
    line_of_sight = _tabulate_hypotheses(bank, count, own_mps, table, covariances)
    weight, zeros, variance = table[WEIGHT], table[ZEROS], table[VARIANCE]
    log_range, log_range_sd = _compute_geometric_median(
        weight, table[LOG_RANGE], zeros, covariances[LOG_RANGE, LOG_RANGE], count
    )
    bearing, _ = _compute_geometric_median(weight, table[BEARING], zeros, covariances[BEARING, BEARING], count)
    for k in range(count):
        variance[k] = (covariances[NORTH_MPS, NORTH_MPS, k] + covariances[EAST_MPS, EAST_MPS, k]) / 2
    velocity, _ = _compute_geometric_median(weight, table[NORTH_MPS], table[EAST_MPS], variance, count)
    velocity = _shift_towards_mode(weight, table[NORTH_MPS], table[EAST_MPS], variance, count, velocity)
    speed, _ = _compute_geometric_median(weight, table[SPEED_MPS], zeros, variance, count)
    velocity = speed.real * make_unit_vector(math.atan2(velocity.imag, velocity.real))
    offset = math.exp(log_range.real) * make_unit_vector(
        math.atan2(line_of_sight.imag, line_of_sight.real) + bearing.real
    )

    centre, polar = (log_range.real, bearing.real, velocity.real, velocity.imag), bank.scratch[0]
    for i in range(MOTION_AXES):
        for j in range(i + 1):
            moment = _compute_second_moment(weight, table[i], centre[i], table[j], centre[j], covariances[i, j], count)
            polar[i, j] = polar[j, i] = moment
    radial = offset * (log_range_sd / math.sqrt(polar[LOG_RANGE, LOG_RANGE]))
    jacobian = (
        (radial.imag, offset.real, 0.0, 0.0),
        (radial.real, -offset.imag, 0.0, 0.0),
        (0.0, 0.0, 0.0, 1.0),
        (0.0, 0.0, 1.0, 0.0),
    )
    for i in range(MOTION_AXES):
        for j in range(MOTION_AXES):
            covariance[i, j] = 0.0
            for a in range(MOTION_AXES):
                for b in range(MOTION_AXES):
                    covariance[i, j] += jacobian[i][a] * polar[a, b] * jacobian[j][b]
    return RelativeState(offset.imag, offset.real, velocity.imag, velocity.real)


@kernel
def _tabulate_hypotheses(bank: Bank, count: int, own_mps: complex, table: Floats, covariances: Floats) -> complex:
    """Fill `table` and `covariances`, and return the mean line of sight. Bearings are relative to it, so never wrap."""
    hypotheses, jacobian, line_of_sight = bank.hypotheses, bank.jacobian, 0j
    for k in range(count):
        line_of_sight += hypotheses[k].weight * hypotheses[k].inverse_offset.conjugate()
    for k in range(count):
        h = hypotheses[k]
        offset, relative_direction = compute_reciprocal(h.inverse_offset), line_of_sight * h.inverse_offset
        velocity = own_mps + h.eta * offset
        table[LOG_RANGE, k] = math.log(compute_squared_norm(offset)) / 2
        # The bearings are all close to the mean, so the small-angle approximation sin x ≈ x holds.
        table[BEARING, k] = -relative_direction.imag / math.sqrt(compute_squared_norm(relative_direction))
        table[NORTH_MPS, k], table[EAST_MPS, k] = velocity.real, velocity.imag
        table[SPEED_MPS, k], table[WEIGHT, k] = math.sqrt(compute_squared_norm(velocity)), h.weight
        set_jacobian_block(jacobian, 0, 0, k, 1 + 0j)
        set_jacobian_block(jacobian, 0, 2, k, 0j)
        set_jacobian_block(jacobian, 2, 0, k, h.eta * offset)
        set_jacobian_block(jacobian, 2, 2, k, offset)
    transform_covariances(bank, count, covariances)
    return line_of_sight


@kernel(arithmetic="fast")
def _compute_geometric_median(
    weight: Floats, x: Floats, y: Floats, variance: Floats, count: int
) -> tuple[complex, float]:
    """Return the geometric median of a two-dimensional mixture, by Weiszfeld's iteration from the mean.

    Also return the standard deviation of a Gaussian with the same mean distance from that point, which is robust to
    low-weight hypotheses.
    """
    centre_x = centre_y = mean_distance = 0.0
    for iteration in range(ITERATION_COUNT + 1):
        sum_x = sum_y = total = mean_distance = 0.0
        for k in range(np.uint64(count)):
            distance = math.sqrt((square(x[k] - centre_x) + square(y[k] - centre_y)) * (math.pi / 2) + variance[k])
            step_weight = weight[k] / distance if iteration else weight[k]
            sum_x, sum_y, total = sum_x + step_weight * x[k], sum_y + step_weight * y[k], total + step_weight
            mean_distance += weight[k] * distance
        centre_x, centre_y = sum_x / total, sum_y / total
    return complex(centre_x, centre_y), mean_distance


@kernel(arithmetic="fast")
def _shift_towards_mode(weight: Floats, x: Floats, y: Floats, variance: Floats, count: int, point: complex) -> complex:
    """Move `point` towards the nearest mode by mean shift, so that unconfirmed turns do not bias a steady course."""
    for _ in range(ITERATION_COUNT):
        sum_x = sum_y = total = 0.0
        for k in range(np.uint64(count)):
            step_weight = weight[k] / square(square(x[k] - point.real) + square(y[k] - point.imag) + variance[k])
            sum_x, sum_y, total = sum_x + step_weight * x[k], sum_y + step_weight * y[k], total + step_weight
        point = complex(sum_x / total, sum_y / total)
    return point


@kernel(arithmetic="fast")
def _compute_second_moment(
    weight: Floats, x: Floats, centre_x: float, y: Floats, centre_y: float, covariance: Floats, count: int
) -> float:
    total = 0.0
    for k in range(np.uint64(count)):
        total += weight[k] * (covariance[k] + (x[k] - centre_x) * (y[k] - centre_y))
    return total
