"""Correcting an observer's track. Range is inferred from its manoeuvres, so a spurious one gives a wrong range."""

from typing import NamedTuple

import numpy as np

from tma.arrays import Flags, Points
from tma.recordings.navigation.fixes import Fixes
from tma.recordings.navigation.jitter import estimate_jitter_m, smooth_positions
from tma.recordings.navigation.outliers import find_outlier_fixes
from tma.recordings.navigation.resets import remove_resets
from tma.recordings.navigation.segments import TrackSegments, compute_running_median
from tma.recordings.projection import MapProjection, compute_grid_convergence_deg

MIN_FIXES = 8
# With fewer position updates than this, a repeated position may be a real stop rather than a stale fix.
MIN_UPDATES = 20
# Over a longer interval between fixes, dead reckoning assumes a constant course instead of a constant turn rate.
MAX_TURN_DURATION_S = 120.0


class CleanedTrack(NamedTuple):
    """The corrected `fixes` and the `dropped` ones. Each note is the rest of a sentence "The track NAME ..."."""

    fixes: Fixes
    dropped: Fixes
    notes: tuple[str, ...] = ()

    @classmethod
    def from_raw(cls, fixes: Fixes) -> "CleanedTrack":
        return cls(fixes, fixes.select_rows(np.arange(0)))

    @property
    def changed(self) -> bool:
        return bool(self.notes or len(self.dropped.time_s))


def clean_track(raw: Fixes, plane: MapProjection | None) -> CleanedTrack:
    if _is_dead_reckoned(raw):
        note = "repeats its position while it logs a speed, so it was dead-reckoned from its course and speed"
        return CleanedTrack.from_raw(raw._replace(position_m=_integrate_dead_reckoning(raw, plane)))._replace(
            notes=(note,)
        )
    if len(raw.time_s) < MIN_FIXES:
        return CleanedTrack.from_raw(raw)
    retained = np.flatnonzero(~_flag_stale_fixes(raw))
    retained = retained[~find_outlier_fixes(raw.select_rows(retained))]
    (fixes, jumps_m), notes = remove_resets(raw.select_rows(retained)), []
    if len(jumps_m):
        count_text = "once, by" if len(jumps_m) == 1 else f"{len(jumps_m)} times, by up to"
        size_text = _format_metres(np.abs(jumps_m).max())
        notes.append(f"jumps {count_text} {size_text}, as after a drift. The fixes before were moved to join up")
    if sigma_m := estimate_jitter_m(fixes):
        fixes = fixes._replace(position_m=smooth_positions(fixes, sigma_m))
        notes.append(f"jitters by {_format_metres(sigma_m)}, and was smoothed")
    return CleanedTrack(
        fixes, raw.select_rows(np.setdiff1d(np.arange(len(raw.time_s)), retained, assume_unique=True)), tuple(notes)
    )


def _format_metres(length_m: float) -> str:
    return f"{length_m:,.0f} m" if length_m >= 10 else f"{length_m:.2g} m"


def _flag_position_updates(fixes: Fixes) -> Flags:
    return np.append(True, np.diff(fixes.position_m) != 0)


def _is_dead_reckoned(fixes: Fixes) -> bool:
    """Return whether the track must be dead-reckoned because its position is rarely updated.

    It must if most of the logged distance accumulates while the position is constant for minutes at a time.
    """
    if (
        len(fixes.time_s) < 2
        or (updates := _flag_position_updates(fixes))[1:].mean() > 0.5
        or np.isnan(fixes.logged_mps).mean() > 0.1
    ):
        return False
    distance_m = np.nan_to_num(np.abs(fixes.speed_mps[:-1])) * np.diff(fixes.time_s)
    return bool(distance_m[~updates[1:]].sum() > 0.5 * distance_m.sum() and np.ptp(fixes.time_s) > 60 * updates.sum())


def _integrate_dead_reckoning(fixes: Fixes, plane: MapProjection | None) -> Points:
    """Integrate the logged course and speed.

    Each position update is treated as exact, and the error there is distributed linearly since the previous update.
    """
    time_s, known, updates = fixes.time_s, np.isfinite(fixes.logged_mps), _flag_position_updates(fixes)
    logged_mps = np.interp(time_s, time_s[known], fixes.logged_mps[known])
    step_s = np.diff(time_s)
    position_m = fixes.position_m
    for _ in range(2):  # The second pass uses the grid convergence along the first pass's track.
        velocity_mps = logged_mps * np.exp(
            1j * np.radians(compute_grid_convergence_deg(plane, position_m.imag, position_m.real))
        )
        mean_mps = np.where(step_s > MAX_TURN_DURATION_S, velocity_mps[:-1], _compute_arc_mean_velocity(velocity_mps))
        displacement_m = np.append(0, np.cumsum(mean_mps * step_s))
        position_m = displacement_m + np.interp(time_s, time_s[updates], (fixes.position_m - displacement_m)[updates])
    return position_m


def _compute_arc_mean_velocity(velocity_mps: Points) -> Points:
    """Return the mean velocity over each segment, assuming a constant turn rate between its endpoint velocities."""
    turn_rad = np.angle(velocity_mps[1:] * velocity_mps[:-1].conj())
    return (velocity_mps[1:] + velocity_mps[:-1]) / 2 * np.sinc(turn_rad / (2 * np.pi)) / np.cos(turn_rad / 2).clip(0.3)


def _flag_stale_fixes(fixes: Fixes) -> Flags:
    """Flag repeated positions where the next position update shows that the ship was still moving."""
    updates = _flag_position_updates(fixes)
    update_rows = np.flatnonzero(updates)
    if len(update_rows) < MIN_UPDATES or updates.all():
        return np.zeros(len(updates), bool)
    distance_m, span_s = np.abs(np.diff(fixes.position_m[update_rows])), np.diff(fixes.time_s[update_rows])
    last_s = np.diff(fixes.time_s)[update_rows[1:] - 1]
    # The ship covered `distance_m` in either `span_s` (moving) or `last_s` (stopped until then). It was moving if its
    # running median speed is below the geometric mean of those two speeds, and the log has no gap there.
    was_moving = compute_running_median(distance_m / span_s, 9) < distance_m / np.sqrt(span_s * last_s)
    was_moving &= (last_s * np.diff(update_rows) < 1.5 * span_s) & (
        distance_m > TrackSegments.from_fixes(fixes).noise_m
    )
    return ~updates & np.append(was_moving, False)[np.cumsum(updates) - 1]
