"""Labelling of a long recording in overlapping blocks of scans, so that the time is linear in its length."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from tma.arrays import Floats, Ints
from tma.tracking.association.exchanges import Exchange
from tma.tracking.association.metrics import match_labels
from tma.tracking.association.scans import ScanTable
from tma.tracking.association.tracks import CLUTTER, MIN_DETECTIONS

OVERLAP_FRACTION = 0.25


class Doubt(NamedTuple):
    probability: float
    exchange: Exchange


class Labelling(NamedTuple):
    """Each detection's label and the probability of that label, and the exchanges between labels that are plausible."""

    labels: Ints
    probabilities: Floats
    doubts: list[Doubt]


def label_blocks(
    scans: ScanTable, max_times: int, label_block: Callable[[ScanTable, Ints, slice], Labelling]
) -> Labelling:
    """Label blocks of at most `max_times` distinct times, and join their tracks by the detections that they share.

    `label_block` gets a block whose sensors are renumbered from 0, their old numbers, and its slice of the detections.
    """
    labels, probabilities = np.full(len(scans.rows), CLUTTER), np.ones(len(scans.rows))
    doubts, label_count, previous_stop = list[Doubt](), 0, 0
    for start, stop in _iter_blocks(scans.time_s, max_times):
        block = scans.select_scans(start, stop)
        if len(block.rows) < MIN_DETECTIONS:
            continue
        first, last, middle = scans.starts[[start, stop, (start + max(start, previous_stop)) // 2]]
        sensors, numbers = np.unique(block.sensor, return_inverse=True)
        result = label_block(block._replace(sensor=numbers), sensors, slice(first, last))
        names = label_count + np.arange(result.labels.max() + 1)
        _continue_labels(labels[first : scans.starts[previous_stop]], result.labels, names)
        labels[middle:last] = np.append(names, CLUTTER)[result.labels[middle - first :]]
        probabilities[middle:last] = result.probabilities[middle - first :]
        for probability, (track, other, scan, number) in result.doubts:
            if max(track, other) < len(names):
                sensor = None if number is None else sensors[number]
                doubts.append(Doubt(probability, Exchange(names[track], names[other], start + scan, sensor)))
        label_count, previous_stop = label_count + len(names), stop
    return Labelling(labels, probabilities, doubts)


def _iter_blocks(time_s: Floats, max_times: int) -> Iterator[tuple[int, int]]:
    """Yield the start and stop scans of equal, overlapping blocks."""
    edges = np.append(np.unique(time_s, return_index=True)[1], len(time_s))
    overlap = round(OVERLAP_FRACTION * max_times)
    span = max(len(edges) - 1 - overlap, 1)
    count = math.ceil(span / (max_times - overlap))
    for index in range(count):
        yield edges[span * index // count], edges[min(span * (index + 1) // count + overlap, len(edges) - 1)]


def _continue_labels(earlier: Ints, labels: Ints, names: Ints) -> None:
    """Write into `names` the label in `earlier` of each track that shares most of their overlap's detections."""
    later = labels[: len(earlier)]
    distinct, indices = np.unique(np.append(CLUTTER, earlier), return_inverse=True)
    for (index, track), count in zip(*match_labels(indices[1:] - 1, later), strict=True):
        if 2 * count > min(np.count_nonzero(later == track), np.count_nonzero(earlier == distinct[index + 1])):
            names[track] = distinct[index + 1]
