"""Widening of a contact's solution when its earlier bearings may be those of another contact."""

from dataclasses import replace

import numpy as np

from tma.recordings.diagnostics.validation import merge_intervals
from tma.recordings.position import build_position
from tma.recordings.solution import Solution, StateIntervals
from tma.recordings.timestamps import format_time
from tma.tracking.association import Alternative


def add_association_doubt(solution: Solution, other: Solution | None, alternative: Alternative, name: str) -> Solution:
    """Return `solution` with a note, and with intervals that also hold under `alternative`, whose solution is `other`.

    `name` is the label of the alternative's other track.
    """
    time = format_time(alternative.time_s, solution.recording.dated)
    note = (
        f"The association is in doubt: this contact and {name} may have been confused at {time} "
        f"(probability {alternative.probability:.0%})."
    )
    if not (solution.position and other and other.position):
        remark = " The bearings would then give no range." * solution.observable
        return replace(solution, notes=[*solution.notes, note + remark])

    track, other_track = solution.track, other.track
    intervals = merge_intervals(_get_intervals(solution), _get_intervals(other))
    low_m, high_m = (
        np.interp(track.time_s, other_track.time_s, bound, np.nan) for bound in other_track.range_interval_m.T
    )
    bounds_m = np.fmin(track.range_interval_m[:, 0], low_m), np.fmax(track.range_interval_m[:, 1], high_m)
    columns = {
        "range_interval_m": np.where(np.isnan(track.range_interval_m), np.nan, np.column_stack(bounds_m)),
        "course_interval_deg": track.course_interval_deg.copy(),
        "speed_interval_kt": track.speed_interval_kt.copy(),
    }
    last_row = dict(zip(columns, (intervals.range_m, intervals.course_deg, intervals.speed_kt), strict=True))
    for column, interval in last_row.items():
        columns[column][-1] = interval or np.nan

    # The position's region is that of the mixture of the two solutions' draws.
    draws_m, other_draws_m = solution.position_draws_m[-1], other.position_draws_m[-1]
    is_other = np.arange(len(draws_m)) * alternative.probability % 1 < alternative.probability
    estimate_m = complex(track.y_m[-1], track.x_m[-1])
    region = build_position(estimate_m, np.where(is_other, other_draws_m, draws_m), solution.recording.plane).region
    return replace(
        solution,
        range_interval_m=intervals.range_m,
        course_interval_deg=intervals.course_deg,
        speed_interval_kt=intervals.speed_kt,
        track=track._replace(**columns),
        position=replace(solution.position, region=region),
        notes=[*solution.notes, f"{note} The intervals allow for that."],
    )


def _get_intervals(solution: Solution) -> StateIntervals:
    return StateIntervals(
        solution.range_interval_m,
        solution.bearing_interval_deg,
        solution.course_interval_deg,
        solution.speed_interval_kt,
    )
