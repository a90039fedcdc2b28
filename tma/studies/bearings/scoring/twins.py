"""Twin scenarios: the same scenario with and without the target's first turn, with identical noise."""

from typing import NamedTuple

import numpy as np

from tma.arrays import Floats, Ints, wrap_angle
from tma.studies.bearings.scoring.selection import VELOCITY_TOLERANCE
from tma.tracking.truth import Scenarios, Truth


class FirstTurns(NamedTuple):
    """The scenarios whose first manoeuvre is a turn. Row indices are relative to the start of each scenario."""

    scenarios: Ints
    onsets: Ints  # The last row on the initial course.
    lengths: Ints  # The number of rows before any second manoeuvre.


def find_first_turns(scenarios: Scenarios) -> FirstTurns:
    turns, (observations, truth) = [], scenarios
    for index, rows in enumerate(map(slice, observations.starts[:-1], observations.starts[1:])):
        velocity = truth.vx_mps[rows] + 1j * truth.vy_mps[rows]
        changing = np.abs(np.diff(velocity)) > VELOCITY_TOLERANCE * np.abs(velocity[1:])
        edges = np.flatnonzero(np.diff(changing, prepend=False, append=False))  # Each manoeuvre's start and end.
        onset, end, next_onset = np.append(edges, [len(changing)] * 3)[:3]
        if abs(np.angle(velocity[end] * velocity[onset].conj())) > VELOCITY_TOLERANCE:
            turns.append((index, onset, next_onset + 1))
    return FirstTurns(*np.array(turns, np.int64).reshape(-1, 3).T)


def compute_seconds_since(scenarios: Scenarios, onsets: Ints) -> Floats:
    observations = scenarios.observations
    return observations.time_s - np.repeat(observations.time_s[observations.starts[:-1] + onsets], observations.lengths)


def build_straight_twins(scenarios: Scenarios, onsets: Ints) -> Scenarios:
    """Return `scenarios` with constant target velocity after `onsets`, preserving bearing errors and dropouts."""
    (observations, truth), since_s = scenarios, compute_seconds_since(scenarios, onsets)
    x_m, y_m, vx_mps, vy_mps = (
        np.repeat(column[observations.starts[:-1] + onsets], observations.lengths) for column in truth
    )
    extrapolated = x_m + vx_mps * since_s, y_m + vy_mps * since_s, vx_mps, vy_mps
    straight = Truth(*np.where(since_s > 0, extrapolated, truth))
    original_rad, straight_rad = (
        np.arctan2(t.x_m - observations.own_x_m, t.y_m - observations.own_y_m) for t in (truth, straight)
    )
    shifted_rad = wrap_angle(observations.bearing_rad + straight_rad - original_rad)
    return Scenarios(
        observations._replace(bearing_rad=np.where(since_s > 0, shifted_rad, observations.bearing_rad)), straight
    )
