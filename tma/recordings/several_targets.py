"""The check for several targets in a recording that was solved as one."""

from dataclasses import replace

import numpy as np

from tma.arrays import wrap_angle
from tma.errors import Refusal
from tma.recordings.measurements import convert_to_observations
from tma.recordings.solution import Solution
from tma.units import DEGREE

MAX_CHECKED_ROWS = 1500
MIN_JUMP_RAD, MIN_JUMP_FRACTION = 5 * DEGREE, 0.2
MIN_TARGET_FRACTION = 0.05  # Of the checked rows.


def flag_several_targets(solution: Solution) -> Solution:
    """Return `solution`, which is marked as not fitting if its first bearings form several tracks at once.

    The tracker runs only if a sensor's bearings often jump, and either the solution does not fit or they jump within
    one scan. The default model can absorb several targets as one with a very large noise.
    """
    measurements = solution.measurements.select_rows(np.arange(min(len(solution.measurements.row), MAX_CHECKED_ROWS)))
    order = np.argsort(measurements.sensor, kind="stable")
    is_jump = np.abs(wrap_angle(np.diff(measurements.bearing_rad[order]))) > MIN_JUMP_RAD
    if solution.fits:
        is_jump &= (np.diff(measurements.time_s[order]) == 0) & (np.diff(measurements.sensor[order]) == 0)
    if is_jump.sum() <= MIN_JUMP_FRACTION * len(order) or np.isfinite(measurements.mirror_rad).any():
        return solution
    from tma.tracking.association import CLUTTER, SmoothingTracker  # Few solves need it, and it imports SciPy.

    try:
        labels = SmoothingTracker().associate_bearings(convert_to_observations(measurements, np.nan)).labels
    except Refusal:
        return solution
    members = [labels == label for label in range(labels.max() + 1)]
    members = [rows for rows in members if rows.mean() >= MIN_TARGET_FRACTION]
    clutter_fraction = float(np.mean(labels == CLUTTER))
    # Tracks that one sensor holds at the same time are different targets. Others may be parts of one.
    times_s = [
        measurements.time_s[rows & (measurements.sensor == np.bincount(measurements.sensor).argmax())]
        for rows in members
    ]
    spans_s = np.array(
        [(time_s[len(time_s) // 10], time_s[-1 - len(time_s) // 10]) for time_s in times_s if len(time_s)]
    )
    count = max(
        (int(((spans_s[:, 0] <= start_s) & (start_s < spans_s[:, 1])).sum()) for start_s, _ in spans_s), default=0
    )
    if count < 2 and not (count and clutter_fraction > MIN_JUMP_FRACTION):
        return solution
    targets = f"{count} targets at once" if count > 1 else "one target"
    note = (
        f"Do not trust this solution: the bearings seem to come from {targets}, and {clutter_fraction:.0%} of them "
        "from clutter. Add --unlabelled to separate them."
    )
    return replace(solution, fits=False, notes=[*solution.notes, note])
