"""The tracks of several targets, whether true or estimated, and a scene with its truth."""

from typing import NamedTuple

import numpy as np

from tma.arrays import Floats, Ints, Points
from tma.tracking.observations import Observations

CLUTTER = -1  # The label of a row that belongs to no target.
MIN_DETECTIONS = 4  # Of a track of the default tracker.


class Track(NamedTuple):
    """One target's positions. It exists from its first time to its last, and is interpolated linearly between them.

    Attributes:
        time_s: Increasing times.
        x_m, y_m: The position east and north at each time.
        range_interval_m: [times, 2]: the 90% interval of the range from ownship, if one is stated.
    """

    time_s: Floats
    x_m: Floats
    y_m: Floats
    range_interval_m: Floats | None = None

    def interpolate_positions(self, time_s: Floats) -> Points:
        """Return north + i east in metres at each of `time_s`, or NaN where the target does not exist."""
        return np.asarray(np.interp(time_s, self.time_s, self.y_m + 1j * self.x_m, np.nan, np.nan), complex)


class TrackSet(NamedTuple):
    """The tracks of several targets.

    Attributes:
        tracks: One for each target.
        labels: For each row of the observations, the index of its track, or `CLUTTER`.
    """

    tracks: list[Track]
    labels: Ints


class Scene(NamedTuple):
    """One scenario of unlabelled bearings, with its truth.

    A *scan* is the rows of one sensor at one time. It has a row for each detection, or one NaN bearing if it has none.

    Attributes:
        observations: What a tracker gets.
        truth: The true tracks and labels.
    """

    observations: Observations
    truth: TrackSet
