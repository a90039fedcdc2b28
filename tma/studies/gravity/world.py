"""A ball in a unit box, under a gravity whose hidden sign flips whenever the ball touches the paddle.

Time is in frames, and y is up. The rules are those of anirudhmazumder/latent-physics-wm.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from tma.arrays import Floats, Ints
from tma.jit.decorator import kernel

RADIUS, GRAVITY, MAX_SPEED = 0.08, 1e-4, 0.05
PADDLE_HALF_WIDTH, PADDLE_HEIGHT, PADDLE_SPEED, PADDLE_FRICTION = 0.13, 0.045, 0.03, 0.35
SUBSTEPS = 4
LEFT, STAY, RIGHT = ACTIONS = range(3)


class WorldState(NamedTuple):
    """Fields are scalars, or arrays from `unpack_states`. `sign` = −1 pulls down, or left with `side_wind`."""

    x: Any
    y: Any
    vx: Any
    vy: Any
    paddle_x: Any
    sign: Any


def unpack_states(states: Floats) -> WorldState:
    return WorldState(*np.moveaxis(states, -1, 0))


def compute_reward(states: Floats) -> Floats:
    """Return the reward for the step that led to each state."""
    state = unpack_states(states)
    return 1 - np.abs(state.x - state.paddle_x)


@kernel
def advance_frame(state: WorldState, action: int, side_wind: bool) -> WorldState:
    """Return the next frame's state. The sign flips at most once, however many substeps touch the paddle."""
    flipped_sign = -state.sign
    for _ in range(SUBSTEPS):
        state = _advance_substep(state, action, side_wind, flipped_sign)
    return state


@kernel(inline=True)
def _advance_substep(state: WorldState, action: int, side_wind: bool, flipped_sign: float) -> WorldState:
    paddle_x = state.paddle_x + (action - STAY) * PADDLE_SPEED / SUBSTEPS
    paddle_x = min(max(paddle_x, PADDLE_HALF_WIDTH), 1 - PADDLE_HALF_WIDTH)
    velocity_change = state.sign * GRAVITY / SUBSTEPS
    x, vx = _advance_axis(state.x, state.vx + (velocity_change if side_wind else 0.0))
    y, vy = _advance_axis(state.y, state.vy + (0.0 if side_wind else velocity_change))
    dx = x - min(max(x, paddle_x - PADDLE_HALF_WIDTH), paddle_x + PADDLE_HALF_WIDTH)
    dy = y - PADDLE_HEIGHT  # The floor keeps the ball's centre above the paddle.
    distance = math.sqrt(dx * dx + dy * dy)
    if distance >= RADIUS:
        return WorldState(x, y, vx, vy, paddle_x, state.sign)
    normal_x, normal_y, penetration = dx / distance, dy / distance, RADIUS - distance
    vx, vy = _compute_bounce_velocity(vx, vy, normal_x, normal_y, (paddle_x - state.paddle_x) * SUBSTEPS)
    return WorldState(x + penetration * normal_x, y + penetration * normal_y, vx, vy, paddle_x, flipped_sign)


@kernel(inline=True)
def _advance_axis(position: float, velocity: float) -> tuple[float, float]:
    """Advance one substep along one axis, reflecting at its two walls."""
    position += velocity / SUBSTEPS
    if position < RADIUS:
        return 2 * RADIUS - position, abs(velocity)
    if position > 1 - RADIUS:
        return 2 * (1 - RADIUS) - position, -abs(velocity)
    return position, velocity


@kernel(inline=True)
def _compute_bounce_velocity(
    vx: float, vy: float, normal_x: float, normal_y: float, paddle_vx: float
) -> tuple[float, float]:
    normal_velocity = min(vx * normal_x + vy * normal_y, 0.0)
    vx, vy = vx - 2 * normal_velocity * normal_x + PADDLE_FRICTION * paddle_vx, vy - 2 * normal_velocity * normal_y
    speed_scale = min(1.0, MAX_SPEED / math.sqrt(vx * vx + vy * vy))
    return vx * speed_scale, vy * speed_scale


@kernel
def replay_actions(initial_states: Floats, actions: Ints, side_wind: bool) -> Floats:
    """Map [runs, 6] and [runs, steps] to [runs, 1 + steps, 6]. Frame t with action t gives frame t + 1."""
    states = np.empty((len(initial_states), 1 + actions.shape[1], initial_states.shape[1]))
    for run in range(len(initial_states)):
        x, y, vx, vy, paddle_x, sign = initial_states[run]
        states[run, 0] = state = WorldState(x, y, vx, vy, paddle_x, sign)
        for step in range(actions.shape[1]):
            states[run, step + 1] = state = advance_frame(state, actions[run, step], side_wind)
    return states
