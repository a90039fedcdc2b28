"""The target's state on a track of legs, at LANE_COUNT times at once.

A vector is the complex number north + i east. In lanes it is a pair, of its real and imaginary parts.
"""

import math

import numpy as np

from tma.arrays import Floats
from tma.jit.decorator import kernel
from tma.jit.lanes import LANE_COUNT, Lanes, allocate_lanes, fill_lanes, load_lanes, store_lanes
from tma.tracking.adaptive.hypothesis import compute_squared_norm
from tma.tracking.adaptive.prior import StructuredArray

LanesPair = tuple[Lanes, Lanes]
# A table of states has a column for each time. These are the rows of the real parts, which the imaginary parts follow.
POSITION_ROW, VELOCITY_ROW, STATE_ROW_COUNT = 0, 2, 4


def allocate_time(time: Floats) -> Floats:
    """Return `time` as the one row of a padded matrix."""
    padded = allocate_lanes(1, len(time))
    padded[0, : len(time)] = time
    return padded


@kernel(inline=True, allocates=False)
def fill_pair(value: complex) -> LanesPair:
    return fill_lanes(value.real), fill_lanes(value.imag)


@kernel(inline=True, allocates=False)
def load_pair(table: Floats, row: int, column: int) -> LanesPair:
    return load_lanes(table, row, column), load_lanes(table, row + 1, column)


@kernel(inline=True, allocates=False)
def store_pair(table: Floats, row: int, column: int, pair: LanesPair) -> None:
    store_lanes(table, row, column, pair[0])
    store_lanes(table, row + 1, column, pair[1])


@kernel(arithmetic="fused", inline=True, allocates=False)
def multiply_add(a: LanesPair, b: LanesPair, c: LanesPair) -> LanesPair:
    """Return the complex a × b + c."""
    return c[0] + a[0] * b[0] - a[1] * b[1], c[1] + a[0] * b[1] + a[1] * b[0]


@kernel(allocates=False)
def compute_bulge(old_velocity: complex, new_velocity: complex) -> float:
    """Return the mid-manoeuvre velocity's offset from the chord between `old_velocity` and `new_velocity`.

    Linear interpolation of the two velocities would reduce the speed during a turn. An offset ("bulge") of tan(b / 4) /
    2, as a fraction of the velocity change, preserves the speed at the midpoint of a turn through the angle b. The
    bulge is reduced where the two speeds differ.
    """
    turn = new_velocity * old_velocity.conjugate()
    speed_product = math.sqrt(compute_squared_norm(turn))
    half_turn = turn + speed_product
    speed_similarity = (
        2 * speed_product / (compute_squared_norm(old_velocity) + compute_squared_norm(new_velocity) + 1e-300)
    )
    return (
        speed_similarity * half_turn.imag / (math.sqrt(compute_squared_norm(half_turn)) + half_turn.real + 1e-300) / 2
    )


@kernel(arithmetic="fused", inline=True, allocates=False)
def compute_step_response(elapsed: Lanes, duration: float, bulge: float) -> tuple[LanesPair, LanesPair, LanesPair]:
    """Return the position, velocity and acceleration that a unit velocity change causes, `elapsed` after its start.

    With u the completed fraction of the manoeuvre, the velocity response is u − 4 i bulge u (1 − u). The position
    response is its integral. The acceleration neglects the bulge.
    """
    progress = np.minimum(np.maximum(elapsed * (1 / duration), 0.0), 1.0)
    ramp, parabola = duration / 2 * progress * progress, progress * (1.0 - progress)
    position = ramp + np.maximum(elapsed - duration, 0.0), bulge * ramp * (8 / 3 * progress - 4.0)
    return position, (progress, -4 * bulge * parabola), (np.greater(parabola, 0.0) * (1 / duration), fill_lanes(0.0))


@kernel(arithmetic="fused", allocates=False)
def evaluate_track(
    initial_position: complex, legs: StructuredArray, leg_count: int, time: Floats, states: Floats
) -> None:
    """Write the target's state at each time to `states`. `time` is from `allocate_time`."""
    initial_velocity = fill_pair(legs[0].velocity)
    for i in range(0, time.shape[1], LANE_COUNT):
        elapsed = load_lanes(time, 0, i), fill_lanes(0.0)
        store_pair(states, POSITION_ROW, i, multiply_add(initial_velocity, elapsed, fill_pair(initial_position)))
        store_pair(states, VELOCITY_ROW, i, initial_velocity)
    for k in range(1, leg_count):
        start, duration, change = legs[k].start, legs[k].duration, fill_pair(legs[k].velocity - legs[k - 1].velocity)
        bulge = compute_bulge(legs[k - 1].velocity, legs[k].velocity)
        for i in range(0, time.shape[1], LANE_COUNT):
            position, velocity, _ = compute_step_response(load_lanes(time, 0, i) - start, duration, bulge)
            store_pair(states, POSITION_ROW, i, multiply_add(change, position, load_pair(states, POSITION_ROW, i)))
            store_pair(states, VELOCITY_ROW, i, multiply_add(change, velocity, load_pair(states, VELOCITY_ROW, i)))
