"""One track in projected coordinates, and its interpolation."""

from typing import NamedTuple

import numpy as np

from tma.arrays import Flags, Floats, Ints, Points

GAP_LIMITS_S = (180.0, 600.0)
GAP_INTERVALS = 5


class Fixes(NamedTuple):
    """A track's positions in order of time, with the true heading, course and speed as logged, or NaN."""

    time_s: Floats
    position_m: Points
    heading_deg: Floats
    course_deg: Floats
    speed_mps: Floats

    @classmethod
    def from_positions(cls, time_s: Floats, position_m: Points) -> "Fixes":
        """Build a track from positions in any order. If several share a time, the first is kept."""
        time_s, first_rows = np.unique(time_s, return_index=True)
        unknown = np.full(len(time_s), np.nan)
        return cls(time_s, position_m[first_rows], unknown, unknown, unknown)

    @property
    def logged_mps(self) -> Points:
        direction_deg = np.where(np.isnan(self.course_deg), self.heading_deg, self.course_deg)
        return np.asarray(self.speed_mps * np.exp(1j * np.radians(direction_deg)), complex)

    def select_rows(self, rows: Flags | Ints) -> "Fixes":
        return Fixes._make(column[rows] for column in self)

    def contains_times(self, time_s: Floats) -> Flags:
        return (self.time_s.min(initial=np.inf) <= time_s) & (time_s <= self.time_s.max(initial=-np.inf))

    def interpolate_clamped(self, time_s: Floats) -> Points:
        """Interpolate the position. Outside the track's time span, return the nearer endpoint."""
        north_m, east_m = (
            np.interp(time_s, self.time_s, axis) for axis in (self.position_m.real, self.position_m.imag)
        )
        return north_m + 1j * east_m

    def extrapolate_position(self, time_s: Floats) -> Points:
        """Interpolate the position, or extrapolate it at constant velocity beyond the track's ends."""
        (first_s, last_s), window_s = self.time_s[[0, -1]], max(np.ptp(self.time_s) / 50, 1e-9)
        first_m, second_m, penultimate_m, last_m = self.interpolate_clamped(
            np.array([first_s, first_s + window_s, last_s - window_s, last_s])
        )
        before, after = np.minimum(time_s - first_s, 0) / window_s, np.maximum(time_s - last_s, 0) / window_s
        return self.interpolate_clamped(time_s) + before * (second_m - first_m) + after * (last_m - penultimate_m)

    def compute_course_rad(self, time_s: Floats) -> Floats:
        """Return the grid course made good, over a window of the median interval between fixes but at least 4 s."""
        half_s = max(float(np.median(np.diff(self.time_s))) / 2, 2.0) if len(self.time_s) > 1 else 2.0
        return np.angle(self.extrapolate_position(time_s + half_s) - self.extrapolate_position(time_s - half_s))

    def interpolate_position(self, time_s: Floats, max_gap_s: float | None) -> Points:
        """Interpolate the position, or return NaN outside the track's time span and in gaps longer than `max_gap_s`."""
        if not len(self.time_s):
            return np.full(len(time_s), complex(np.nan, np.nan))
        before = np.searchsorted(self.time_s, time_s, "right") - 1
        after = np.searchsorted(self.time_s, time_s).clip(max=len(self.time_s) - 1)
        is_short_gap = self.time_s[after] - self.time_s[before] <= self._resolve_max_gap_s(max_gap_s)
        return np.where(
            self.contains_times(time_s) & is_short_gap, self.interpolate_clamped(time_s), complex(np.nan, np.nan)
        )

    def _resolve_max_gap_s(self, max_gap_s: float | None) -> float:
        if max_gap_s is not None:
            return max_gap_s
        if len(self.time_s) < 2:
            return 0.0
        median_s = np.sort(np.diff(self.time_s))[len(self.time_s) // 2 - 1]
        return float(np.clip(GAP_INTERVALS * median_s, *GAP_LIMITS_S))

    def interpolate_angle(self, time_s: Floats, angle_deg: Floats) -> Floats:
        """Interpolate a logged heading or course, or return NaN if `angle_deg` has no finite value."""
        if not (known := np.isfinite(angle_deg)).any():
            return np.full(len(time_s), np.nan)
        return np.interp(time_s, self.time_s[known], np.unwrap(angle_deg[known], period=360))


NO_FIXES = Fixes.from_positions(np.zeros(0), np.zeros(0, complex))


def compute_extent_m(position_m: Points) -> float:
    """Return the diagonal of a track's bounding box, estimated from quantiles for robustness to outliers.

    Tolerances are fractions of this or of a segment's length, which makes them scale-invariant.
    """
    if len(position_m) < 2:
        return 0.0
    sample_m = position_m[:: 1 + len(position_m) // 2000]
    low_m, high_m = np.quantile([sample_m.real, sample_m.imag], [0.1, 0.9], axis=1)
    return float(np.hypot(*(high_m - low_m))) / 0.8
