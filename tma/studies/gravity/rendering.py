"""Render RGB frames. Edges are anti-aliased over one pixel, so a frame encodes positions with subpixel precision."""

import math

import numpy as np
from numpy.typing import NDArray

from tma.arrays import Floats
from tma.jit.decorator import kernel
from tma.studies.gravity.world import PADDLE_HALF_WIDTH, PADDLE_HEIGHT, RADIUS, unpack_states

Frames = NDArray[np.uint8]  # [frames, rows from the top, columns, colours]
Colour = tuple[int, int, int]

BACKGROUND_COLOUR, PADDLE_COLOUR, BALL_COLOUR = (18, 18, 22), (70, 150, 235), (235, 90, 70)


def render_frames(states: Floats, frame_px: int) -> Frames:
    """Render `states`, which is [frames, 6]."""
    frames, state = np.empty((len(states), frame_px, frame_px, 3), np.uint8), unpack_states(states)
    frames[:] = np.full(frames.shape[1:], BACKGROUND_COLOUR, np.uint8)
    _draw_frames(
        frames, np.array(state.x * frame_px), np.array((1 - state.y) * frame_px), np.array(state.paddle_x * frame_px)
    )
    return frames


@kernel
def _draw_frames(frames: Frames, ball_x_px: Floats, ball_y_px: Floats, paddle_x_px: Floats) -> None:
    for i in range(len(frames)):
        _draw_paddle(frames[i], paddle_x_px[i])
        _draw_ball(frames[i], ball_x_px[i], ball_y_px[i])


@kernel
def _draw_paddle(frame: Frames, x_px: float) -> None:
    frame_px = len(frame)
    half_width, height = PADDLE_HALF_WIDTH * frame_px, PADDLE_HEIGHT * frame_px
    for row in _get_pixel_range(frame_px, height, frame_px):
        for column in _get_pixel_range(x_px, half_width, frame_px):
            coverage = _compute_coverage(half_width - abs(column + 0.5 - x_px)) * _compute_coverage(
                height - (frame_px - row - 0.5)
            )
            _blend_pixel(frame, row, column, PADDLE_COLOUR, coverage)


@kernel
def _draw_ball(frame: Frames, x_px: float, y_px: float) -> None:
    frame_px = len(frame)
    for row in _get_pixel_range(y_px, RADIUS * frame_px, frame_px):
        for column in _get_pixel_range(x_px, RADIUS * frame_px, frame_px):
            dx, dy = column + 0.5 - x_px, row + 0.5 - y_px
            _blend_pixel(
                frame, row, column, BALL_COLOUR, _compute_coverage(RADIUS * frame_px - math.sqrt(dx * dx + dy * dy))
            )


@kernel(inline=True)
def _get_pixel_range(centre: float, half_width: float, frame_px: int) -> range:
    return range(max(int(centre - half_width) - 1, 0), min(int(centre + half_width) + 2, frame_px))


@kernel(inline=True)
def _compute_coverage(depth_px: float) -> float:
    """Return the fraction of a pixel that a shape covers, when the pixel's centre is `depth_px` inside the edge."""
    return min(max(depth_px + 0.5, 0.0), 1.0)


@kernel(inline=True)
def _blend_pixel(frame: Frames, row: int, column: int, colour: Colour, coverage: float) -> None:
    for channel in range(3):
        frame[row, column, channel] = int(
            frame[row, column, channel] * (1 - coverage) + colour[channel] * coverage + 0.5
        )
