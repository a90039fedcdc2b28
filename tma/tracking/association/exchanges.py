"""The moves in which two tracks exchange their detections, and where they are worth trying."""

import math
from typing import NamedTuple

import numpy as np
from scipy.ndimage import minimum_filter1d

from tma.arrays import Flags, Floats, wrap_angle
from tma.tracking.association.propagation import BEARING, PROBABILITY, VARIANCE, Hypothesis
from tma.tracking.association.scans import ScanTable
from tma.tracking.association.tracks import MIN_DETECTIONS

ENCOUNTER_SIGMAS, MIN_CUT_SCANS = 3.0, 12
MAX_CUTS = 4  # For one pair of tracks and one sensor.


class Exchange(NamedTuple):
    """Two tracks exchange the sites of `sensor`, from `scan` on."""

    first: int
    second: int
    scan: int
    sensor: int | None  # If it is None, that of every sensor.

    def build_mask(self, scans: ScanTable) -> Flags:
        is_later = np.arange(len(scans.time_s)) >= self.scan
        return is_later if self.sensor is None else is_later & (scans.sensor == self.sensor)

    def build_sites(self, scans: ScanTable, hypothesis: Hypothesis) -> list[Floats]:
        """Return the two tracks' sites after the exchange."""
        (first, second), mask = hypothesis.sites[[self.first, self.second]], self.build_mask(scans)[:, None]
        return [np.where(mask, second, first), np.where(mask, first, second)]


def list_exchanges(
    scans: ScanTable, sigma_rad: Floats, hypothesis: Hypothesis, first: int, second: int
) -> list[Exchange]:
    """Return exchanges from where the tracks' bearings meet and, with several sensors, of one sensor's bearings."""
    cavities, detected = hypothesis.cavities[[first, second]], hypothesis.sites[[first, second], :, PROBABILITY]
    variance, sensors = cavities[:, :, VARIANCE].sum(axis=0), scans.sensor
    separation_rad = np.abs(wrap_angle(cavities[0, :, BEARING] - cavities[1, :, BEARING]))
    is_close = separation_rad < ENCOUNTER_SIGMAS * np.sqrt(variance + sigma_rad[sensors] ** 2)
    is_detected = np.array([np.bincount(sensors, weights) >= MIN_DETECTIONS for weights in detected])
    exchanges = list[Exchange]()
    for sensor in np.flatnonzero(is_detected.any(axis=0)).tolist():
        own = np.flatnonzero(sensors == sensor)
        cost = np.where(is_close[own], separation_rad[own] ** 2 + variance[own], math.inf)
        cuts = own[(cost == minimum_filter1d(cost, 2 * MIN_CUT_SCANS + 1)) & (cost < math.inf)]
        cuts = sorted(cuts[np.argsort(cost[np.searchsorted(own, cuts)])[:MAX_CUTS]].tolist())
        for cut in cuts:
            nearby = slice(cut, cut + len(sigma_rad))
            if is_close[nearby].all() and all(
                abs(cut - each.scan) > MIN_CUT_SCANS for each in exchanges if each.sensor is None
            ):
                exchanges.append(Exchange(first, second, cut, None))
        if is_detected.any(axis=0).sum() > 1:
            exchanges += [
                Exchange(first, second, cut, sensor) for cut in [0] + cuts * int(is_detected[:, sensor].all())
            ]
    # An exchange only renames the tracks, unless they differ both inside and outside it.
    total = np.where(is_close, np.abs(detected[0] - detected[1]) > 0.9, detected.sum(axis=0))
    return [
        each for each in exchanges if MIN_DETECTIONS <= total @ each.build_mask(scans) <= total.sum() - MIN_DETECTIONS
    ]
