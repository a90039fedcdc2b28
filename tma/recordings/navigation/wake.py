"""The position of a towed array, which follows ownship's path at a fixed distance astern."""

import numpy as np

from tma.arrays import Flags, Floats, Points
from tma.recordings.navigation.fixes import Fixes

BEND_LIMITS_DEG = (3.0, 10.0)
CHORD_COUNT = 8
TAIL_FRACTION = 0.15  # The array is assumed to extend behind its centre by this fraction of its distance astern.


class Wake:
    """Ownship's path, parameterised by arc length.

    Before the first fix, the path is extrapolated along the initial course.
    """

    def __init__(self, fixes: Fixes) -> None:
        self.fixes = fixes
        self.arc_length_m = np.append(0, np.cumsum(np.abs(np.diff(fixes.position_m))))

    def locate_astern(self, time_s: Floats, offset_m: float) -> Points:
        """Return the point on the path that is `offset_m` behind ownship at each time."""
        along_m = np.interp(time_s, self.fixes.time_s, self.arc_length_m) - offset_m
        first_chord_m = (
            np.interp(abs(offset_m) / 4, self.arc_length_m, self.fixes.position_m) - self.fixes.position_m[0]
        )
        direction = first_chord_m / abs(first_chord_m) if first_chord_m else 0
        return np.interp(along_m, self.arc_length_m, self.fixes.position_m) + np.minimum(along_m, 0) * direction

    def compute_course_rad(self, time_s: Floats, offset_m: float, chord_m: float) -> Floats:
        """Return the path's direction `offset_m` behind ownship, over a chord of length `chord_m`."""
        return np.angle(
            self.locate_astern(time_s, offset_m - chord_m / 2) - self.locate_astern(time_s, offset_m + chord_m / 2)
        )

    def is_bent(self, time_s: Floats, offset_m: float) -> Flags:
        """Return whether the path turns between ownship and the array's tail by more than ownship's typical yaw."""
        distances_m = np.linspace(0, offset_m * (1 + TAIL_FRACTION), CHORD_COUNT + 1)
        chords_m = np.diff([self.locate_astern(time_s, distance_m) for distance_m in distances_m], axis=0)
        bend_deg = np.ptp(np.angle(chords_m * chords_m[0].conj(), deg=True), axis=0)
        return bend_deg > np.clip(3 * np.quantile(bend_deg, 0.25), *BEND_LIMITS_DEG)
