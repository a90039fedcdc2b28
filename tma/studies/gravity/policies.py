"""Generate episodes. Both policies act in segments of geometric length, and `mix` tracks the ball in half of them."""

import math

import numpy as np

from tma.arrays import Floats, Ints
from tma.engine.canonical import Json
from tma.jit.decorator import kernel
from tma.simulation.portable import sin_cos
from tma.simulation.streams import (
    Stream,
    derive_split_key,
    draw_index,
    draw_sign,
    draw_uniform,
    draw_unit_uniform,
    open_stream,
)
from tma.studies.gravity.episodes import Episodes
from tma.studies.gravity.world import LEFT, PADDLE_HALF_WIDTH, RADIUS, RIGHT, STAY, WorldState, advance_frame

INITIAL_SPEED, INITIAL_ANGLE_RAD, MIN_INITIAL_Y = 0.022, (math.radians(40), math.radians(75.5)), 0.175
MEAN_SEGMENT_FRAMES, DEAD_BAND = 8, 0.065
TRACKING_PROBABILITIES = {"sticky": 0.0, "mix": 0.5}
INITIAL_STATE_STREAM, POLICY_STREAM = range(2)  # Random stream IDs within an episode.


def generate_episodes(split: Json) -> Episodes:
    """Generate a split's episodes. Each depends only on the seed, the split's name and the episode's index."""
    kinds = [kind for kind in split["episodes"] for _ in range(kind["count"])]
    starts = np.cumsum([0, *(kind["steps"] + 1 for kind in kinds)])
    episodes = Episodes(starts, np.empty((starts[-1], len(WorldState._fields))), np.empty(starts[-1], np.int64))
    tracking_probabilities, world = np.array([TRACKING_PROBABILITIES[kind["policy"]] for kind in kinds]), split["world"]
    key = derive_split_key(split["seed"], split["name"])
    _fill_episodes(episodes, key, tracking_probabilities, world["gravity_axis"] == "x", world["first_sign"] == "fixed")
    return episodes


@kernel
def _fill_episodes(
    episodes: Episodes, key: np.uint64, tracking_probabilities: Floats, side_wind: bool, fixed_sign: bool
) -> None:
    for i in range(len(tracking_probabilities)):
        rows = slice(episodes.starts[i], episodes.starts[i + 1])
        initial_state = _draw_initial_state(open_stream(key, i, INITIAL_STATE_STREAM), fixed_sign)
        stream = open_stream(key, i, POLICY_STREAM)
        _simulate_episode(
            initial_state, stream, tracking_probabilities[i], side_wind, episodes.states[rows], episodes.actions[rows]
        )


@kernel
def _draw_initial_state(stream: Stream, fixed_sign: bool) -> WorldState:
    x, y = draw_uniform(stream, (RADIUS, 1 - RADIUS)), draw_uniform(stream, (MIN_INITIAL_Y, 1 - RADIUS))
    sine, cosine = sin_cos(draw_uniform(stream, INITIAL_ANGLE_RAD))
    vx, vy = draw_sign(stream) * INITIAL_SPEED * cosine, draw_sign(stream) * INITIAL_SPEED * sine
    paddle_x = draw_uniform(stream, (PADDLE_HALF_WIDTH, 1 - PADDLE_HALF_WIDTH))
    return WorldState(x, y, vx, vy, paddle_x, -1.0 if fixed_sign else draw_sign(stream))


@kernel
def _simulate_episode(
    state: WorldState, stream: Stream, tracking_probability: float, side_wind: bool, states: Floats, actions: Ints
) -> None:
    is_tracking, held_action = False, STAY
    for row in range(len(actions)):
        if row == 0 or draw_unit_uniform(stream) < 1 / MEAN_SEGMENT_FRAMES:
            is_tracking, held_action = draw_unit_uniform(stream) < tracking_probability, draw_index(stream, 3)
        states[row], actions[row] = state, _choose_tracking_action(state) if is_tracking else held_action
        state = advance_frame(state, actions[row], side_wind)


@kernel
def _choose_tracking_action(state: WorldState) -> int:
    offset = state.x - state.paddle_x
    return STAY if abs(offset) <= DEAD_BAND else RIGHT if offset > 0 else LEFT
