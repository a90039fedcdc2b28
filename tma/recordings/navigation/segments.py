"""The segments between consecutive fixes, and their noise level."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tma.arrays import Flags, Floats, Points
from tma.recordings.navigation.fixes import Fixes, compute_extent_m

NOISE_MULTIPLE = 4.5
MANOEUVRE_TIME_S = 120.0  # Over a longer segment, a manoeuvre can explain an otherwise anomalous velocity change.


class TrackSegments(NamedTuple):
    """The segments of a track. Segment i runs from fix i to fix i + 1.

    Jitter alone can change a segment by up to `jitter_m`. Errors below `noise_m`, which is at least `jitter_m`, may be
    due to rounding and are not corrected.
    """

    duration_s: Floats
    velocity_mps: Points
    logged_mps: Points
    jitter_m: float
    noise_m: float

    @classmethod
    def from_fixes(cls, fixes: Fixes) -> "TrackSegments":
        duration_s, displacement_m, logged_mps = np.diff(fixes.time_s), np.diff(fixes.position_m), fixes.logged_mps
        velocity_mps = displacement_m / duration_s
        second_diff_m = np.abs(np.diff(velocity_mps)) * np.minimum(duration_s[1:], duration_s[:-1])
        min_noise_m = min(
            0.004 * compute_extent_m(fixes.position_m), 10 * float(np.median(np.abs(displacement_m))) or np.inf
        )
        jitter_m = NOISE_MULTIPLE * float(np.quantile(second_diff_m, 0.35))
        return cls(
            duration_s, velocity_mps, (logged_mps[1:] + logged_mps[:-1]) / 2, jitter_m, max(jitter_m, min_noise_m)
        )

    @property
    def matches_log(self) -> Flags:
        """Whether each segment's velocity agrees with the logged course and speed."""
        return np.abs(self.velocity_mps - self.logged_mps) < 0.15 * np.abs(self.logged_mps)

    @property
    def residual_mps(self) -> Points:
        """Each segment's velocity, minus the logged velocity (which cancels turns) if most segments match the log."""
        is_log_reliable = np.isfinite(self.logged_mps).all() and self.matches_log.mean() > 0.5
        return self.velocity_mps - self.logged_mps if is_log_reliable else self.velocity_mps

    @property
    def anomaly_weight(self) -> Floats:
        """The weight of each segment's anomalies: 1 up to a duration of `MANOEUVRE_TIME_S`, and decreasing beyond."""
        return np.minimum(1, MANOEUVRE_TIME_S / self.duration_s) ** 2


def compute_running_median(values: Floats, width: int) -> Floats:
    """Return the median of a window centred on each value, or of the nearest complete window at the ends."""
    width = min(width, len(values))
    medians = np.sort(sliding_window_view(values, width), axis=1)[:, width // 2]
    return medians.take(np.arange(len(values)) - width // 2, mode="clip")
