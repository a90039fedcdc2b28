"""Estimation of the legs that are common to most posterior draws.

Each draw has different manoeuvres, and many of those come from the prior and are not supported by the bearings.
"""

from typing import NamedTuple

import numpy as np

from tma.arrays import Floats, Points
from tma.tracking.adaptive.posterior import Posterior
from tma.tracking.adaptive.prior import DRIFT
from tma.tracking.adaptive.summary import summarise_directions, summarise_magnitudes

# The draws' velocities are compared on a grid of this many equal time steps.
STEP_COUNT = 240
# Manoeuvres are detected in windows of increasing size, with these half-widths in steps.
WINDOW_HALF_WIDTHS = 3, 6, 12, 20, 30
MIN_RELATIVE_CHANGE = 0.17  # The minimum velocity change to detect, as a fraction of the speed: a turn of 10°.
# The minimum fraction of the draws that must contain that change.
MIN_AGREEING_FRACTION = 0.75


class LegEstimates(NamedTuple):
    """The legs of a fitted track.

    Attributes:
        start_s: The first leg starts at the first bearing, and each later leg at the midpoint of a manoeuvre.
        course_rad, speed_mps: [legs, 3]: the 90% interval's lower bound, the median and the upper bound.
        motion: "still", "steady", "legs", "wandering", or "continuous", which has no legs.
    """

    start_s: Floats
    course_rad: Floats
    speed_mps: Floats
    motion: str

    @staticmethod
    def describe_stationary(start_s: float) -> "LegEstimates":
        return LegEstimates(np.array([start_s]), np.array([[-np.pi, 0, np.pi]]), np.zeros((1, 3)), "still")


def estimate_legs(posterior: Posterior) -> LegEstimates:
    frame = posterior.frame
    time_s = frame.start_s + frame.duration_s * np.linspace(0, 1, STEP_COUNT + 1)
    velocity_mps = posterior.evaluate_tracks(time_s)[1]
    edges = np.array([0, *_find_manoeuvre_midpoints(velocity_mps), STEP_COUNT])
    margins = np.diff(edges) / 5  # The ends of a leg may still be part of the manoeuvres.
    first_steps, last_steps = np.ceil(edges[:-1] + margins).astype(int), np.ceil(edges[1:] - margins).astype(int)
    segments = [
        velocity_mps[first_step : last_step + 1] for first_step, last_step in zip(first_steps, last_steps, strict=True)
    ]
    course_rad = summarise_directions(np.array([segment.mean(axis=0) for segment in segments]))
    speed_mps = summarise_magnitudes(np.array([np.median(np.abs(segment), axis=0) for segment in segments]))
    start_s = frame.start_s + frame.duration_s * edges[:-1] / STEP_COUNT
    return LegEstimates(start_s, course_rad, speed_mps, _classify_motion(posterior, speed_mps[:, 1]))


def _find_manoeuvre_midpoints(velocity_mps: Points) -> list[float]:
    """Return the midpoint, in grid steps, of each period in which most draws change velocity in the same direction."""
    midpoints, is_assigned, steps = [], np.zeros(STEP_COUNT + 1, bool), np.arange(STEP_COUNT + 1)
    mean_mps, speed_mps = velocity_mps.mean(axis=1), np.abs(velocity_mps)
    for half_width in WINDOW_HALF_WIDTHS:
        window_start, window_end = np.maximum(steps - half_width, 0), np.minimum(steps + half_width, STEP_COUNT)
        mean_change = mean_mps[window_end] - mean_mps[window_start]
        projected_change = (
            (velocity_mps[window_end] - velocity_mps[window_start]) * np.exp(-1j * np.angle(mean_change))[:, None]
        ).real
        has_agreement = (
            projected_change > MIN_RELATIVE_CHANGE * np.maximum(speed_mps[window_start], speed_mps[window_end])
        ).mean(axis=1) >= MIN_AGREEING_FRACTION
        for step in steps[has_agreement][np.argsort(-np.abs(mean_change[has_agreement]))]:
            window = slice(window_start[step], window_end[step] + 1)
            if is_assigned[window].any():
                continue
            progress = ((mean_mps[window] - mean_mps[window_start[step]]) / mean_change[step]).real.clip(0, 1)
            midpoints.append(window_end[step] + 0.5 - progress.sum())
            # Mark the full extent of a long turn, so that it counts as one manoeuvre even if it spans several windows.
            first_step, last_step = step, step
            while (
                first_step > 0
                and has_agreement[first_step - 1]
                and (mean_change[first_step - 1] / mean_change[first_step]).real > 0
            ):
                first_step -= 1
            while (
                last_step < STEP_COUNT
                and has_agreement[last_step + 1]
                and (mean_change[last_step + 1] / mean_change[last_step]).real > 0
            ):
                last_step += 1
            is_assigned[min(first_step, window_start[step]) : max(last_step, window_end[step]) + 1] = True
    return sorted(midpoints)


def _classify_motion(posterior: Posterior, speeds_mps: Floats) -> str:
    if not speeds_mps.any():
        return "still"
    if np.median(posterior.draws.count_manoeuvres() - posterior.draws.count_manoeuvres([DRIFT])) > len(speeds_mps) + 2:
        return "wandering"
    return "legs" if len(speeds_mps) > 1 else "steady"
