"""The kernels' view of unlabelled observations: the detections, grouped into scans."""

from typing import NamedTuple

import numpy as np

from tma.arrays import Floats, Ints, Points, wrap_angle
from tma.errors import build_refusal
from tma.tracking.observations import Observations, compute_offsets

MAX_DETECTIONS_PER_SCAN = 100


class ScanTable(NamedTuple):
    """Scan i has the detections from `starts[i]` up to `starts[i + 1]`, in order of bearing. Sensors count from 0.

    `bearing_rad` and `rows`, the row of the observations, have one value per detection, and the rest one per scan.
    """

    time_s: Floats
    sensor: Ints
    sensor_m: Points
    sensor_mps: Points
    sigma_rad: Floats
    starts: Ints
    bearing_rad: Floats
    rows: Ints

    def index_detections(self) -> Ints:
        """Return the scan of each detection."""
        return np.repeat(np.arange(len(self.time_s)), np.diff(self.starts))

    def compute_intervals_s(self) -> Floats:
        """Return each sensor's median interval between scans, or 1 if it has only one scan."""
        steps_s = (np.diff(self.time_s[self.sensor == number]) for number in range(self.sensor.max() + 1))
        return np.array([np.median(each) if len(each) else 1.0 for each in steps_s])

    def select_scans(self, start: int, stop: int) -> "ScanTable":
        starts = self.starts[start : stop + 1]
        scans, detections = slice(start, stop), slice(starts[0], starts[-1])
        columns = [column[scans] for column in self[:5]]
        return ScanTable._make([*columns, starts - starts[0], self.bearing_rad[detections], self.rows[detections]])


def group_scans(observations: Observations) -> ScanTable:
    """Group the rows of one scenario by time and sensor, or refuse if a scan has too many detections."""
    sensors = observations.sensor_columns
    number = np.unique(sensors.number, return_inverse=True)[1]
    order = np.lexsort((wrap_angle(observations.bearing_rad), number, observations.time_s))
    is_first = (np.diff(observations.time_s[order], prepend=-np.inf) > 0) | (np.diff(number[order], prepend=-1) != 0)
    first, is_detection = order[is_first], np.isfinite(observations.bearing_rad[order])
    counts = np.bincount((np.cumsum(is_first) - 1)[is_detection], minlength=len(first))
    if counts.max(initial=0) > MAX_DETECTIONS_PER_SCAN:
        message = (
            f"expected at most {MAX_DETECTIONS_PER_SCAN} detections in a scan, found {counts.max()} at "
            f"time_s={observations.time_s[first[counts.argmax()]]:.10g}"
        )
        raise build_refusal("too-many-detections", message, "Raise the sensor's detection threshold.")
    return ScanTable(
        observations.time_s[first],
        number[first],
        (sensors.y_m + 1j * sensors.x_m)[first],
        (sensors.vy_mps + 1j * sensors.vx_mps)[first],
        sensors.sigma_rad[first],
        compute_offsets(counts),
        observations.bearing_rad[order[is_detection]],
        order[is_detection],
    )
