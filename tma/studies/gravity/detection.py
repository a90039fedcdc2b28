"""Detect the ball and the paddle in rendered or decoded images."""

from typing import NamedTuple

import numpy as np

from tma.arrays import Float32s, Floats
from tma.studies.gravity.rendering import BACKGROUND_COLOUR, BALL_COLOUR, PADDLE_COLOUR
from tma.studies.gravity.world import RADIUS

MIN_COVERAGE = 0.1  # Lower pixel coverage is treated as decoder noise.
AREA_RATIO_LIMITS, MAX_SPREAD_RATIO = (0.5, 1.5), 1.5  # Limits for `well_formed`, relative to a true ball.
_UNMIXING = np.linalg.pinv(np.subtract([BALL_COLOUR, PADDLE_COLOUR], BACKGROUND_COLOUR) / 255).astype(np.float32)


class Detection(NamedTuple):
    """Positions are NaN where the object is not detected."""

    x: Floats
    y: Floats
    paddle_x: Floats
    well_formed: Floats  # 1 or 0


def detect_objects(images: Float32s) -> Floats:
    """Map [frames, side, side, 3] to the columns of a `Detection`. Positions are centroids of pixel coverage."""
    frame_px = images.shape[1]
    coverage = images.reshape(-1, 3) @ _UNMIXING - np.divide(BACKGROUND_COLOUR, 255, dtype=np.float32) @ _UNMIXING
    ball, paddle = np.maximum(coverage.T - MIN_COVERAGE, 0).reshape(2, -1, frame_px, frame_px) / (1 - MIN_COVERAGE)
    (x, x_variance), (y_from_top, y_variance) = _compute_moments(ball.sum(axis=1)), _compute_moments(ball.sum(axis=2))
    area_ratio = ball.mean(axis=(1, 2)) / (np.pi * RADIUS**2)
    is_compact = x_variance + y_variance <= MAX_SPREAD_RATIO**2 * RADIUS**2 / 2
    well_formed = (AREA_RATIO_LIMITS[0] <= area_ratio) & (area_ratio <= AREA_RATIO_LIMITS[1]) & is_compact
    return np.column_stack(Detection(x, 1 - y_from_top, _compute_moments(paddle.sum(axis=1))[0], well_formed))


def _compute_moments(profiles: Float32s) -> tuple[Floats, Floats]:
    """Return the mean and variance of each profile, with the box's side as the unit of length."""
    positions = (np.arange(profiles.shape[1]) + 0.5) / profiles.shape[1]
    with np.errstate(invalid="ignore"):
        weights = profiles / profiles.sum(axis=1, keepdims=True)
    return (mean := weights @ positions), weights @ positions**2 - mean**2
