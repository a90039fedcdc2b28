"""Estimate a path's acceleration along gravity's axis from quadratic fits between bounces."""

import numpy as np

from tma.arrays import Flags, Floats
from tma.studies.gravity.detection import Detection
from tma.studies.gravity.world import PADDLE_HEIGHT, RADIUS, WorldState

MIN_SEGMENT_FRAMES = 18
WALL_MARGIN = 0.03  # More than half a frame's travel at top speed, so every bounce leaves a frame inside it.


def estimate_curvatures(path: Detection | WorldState, contacts: Flags, side_wind: bool) -> Floats:
    """Return each path's acceleration before its first contact, or NaN if no free-flight segment is long enough.

    Both `path` and `contacts` are [paths, frames], and `contacts` marks the first frame after each contact. Segments
    are weighted by the precision of their fits.
    """
    axis_positions = path.x if side_wind else path.y
    is_free_flight = (np.abs(axis_positions - 0.5) < 0.5 - RADIUS - WALL_MARGIN) & (
        path.y > PADDLE_HEIGHT + RADIUS + WALL_MARGIN
    )
    is_free_flight &= ~np.logical_or.accumulate(contacts, axis=1)
    return np.array([_fit_curvature(*pair) for pair in zip(axis_positions, is_free_flight, strict=True)])


def _fit_curvature(positions: Floats, is_free_flight: Flags) -> float:
    bounds = np.flatnonzero(np.diff(is_free_flight, prepend=False, append=False)).reshape(-1, 2)
    if not (segments := [positions[start:end] for start, end in bounds if end - start >= MIN_SEGMENT_FRAMES]):
        return np.nan
    accelerations = [2 * np.polyfit(np.arange(len(segment)), segment, 2)[0] for segment in segments]
    return float(np.average(accelerations, weights=[len(segment) ** 5 for segment in segments]))


def estimate_true_curvatures(state: WorldState, side_wind: bool) -> Floats:
    """Estimate the acceleration of each sequence of true states, excluding its first frame."""
    return estimate_curvatures(WorldState(*(column[:, 1:] for column in state)), np.diff(state.sign) != 0, side_wind)
