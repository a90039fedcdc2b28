"""The default multi-target tracker. It searches for tracks, and then regroups their segments into targets."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from tma.arrays import Floats, Ints
from tma.tracking.association.blocks import Doubt, Labelling, label_blocks
from tma.tracking.association.linking import link_segments
from tma.tracking.association.scans import ScanTable
from tma.tracking.association.search import TrackSearch
from tma.tracking.association.track_filter import MotionScales
from tma.tracking.association.tracker import Alternative, Association, MultiTargetTracker, build_association
from tma.tracking.association.tracks import CLUTTER, MIN_DETECTIONS

SEARCH_BLOCK_TIMES, LINK_BLOCK_TIMES = 480, 960  # In distinct times of scans.
# The motion model is approximate, so a difference in log evidence is divided by this to give a probability.
EVIDENCE_TEMPERATURE = 2.0
MIN_ALTERNATIVE_PROBABILITY = 0.1


@dataclass(frozen=True, kw_only=True)
class SmoothingTracker(MultiTargetTracker):
    """Searches for the tracks that have the highest evidence given all the scans. It has no settings.

    It learns the number of targets, their scales of range, speed and time, and each sensor's noise, detection
    probability and clutter. Single detections are shared among tracks by expectation propagation. Whole tracks are
    added, extended, merged, split, exchanged and deleted while that raises the evidence. Their segments are then
    regrouped into targets, under a model with correlated errors.
    """

    def compute_association(self, scans: ScanTable, row_count: int) -> Association:
        # For each sensor: the blocks' summed σ, detection probability and count of scans, each weighted by that count.
        totals, scales = np.zeros((3, scans.sensor.max(initial=-1) + 1)), list[MotionScales]()

        def search_block(block: ScanTable, sensors: Ints, _: slice) -> Labelling:
            search, counts = TrackSearch(block), np.bincount(block.sensor)
            search.run_rounds()
            totals[:, sensors] += counts * [search.model.sigma_rad, search.model.detection_probability, counts > 0]
            scales.append(search.model.scales)
            return Labelling(*_select_labels(block, search.hypothesis.probabilities), list(_iter_doubts(search)))

        tracks = label_blocks(scans, SEARCH_BLOCK_TIMES, search_block)
        sigma_rad, detection_probability = totals[:2] / np.where(totals[2] > 0, totals[2], np.nan)

        def link_block(block: ScanTable, sensors: Ints, detections: slice) -> Labelling:
            return link_segments(block, tracks.labels[detections], sigma_rad[sensors], scales)

        labels, link_probabilities, doubts = label_blocks(scans, LINK_BLOCK_TIMES, link_block)
        labels[(np.bincount(labels + 1) < MIN_DETECTIONS)[labels + 1]] = CLUTTER
        doubts += _relabel_doubts(scans, tracks, labels)
        association, old_labels = build_association(scans, row_count, labels, tracks.probabilities * link_probabilities)
        clutter_counts = np.bincount(scans.sensor[scans.index_detections()], labels == CLUTTER, len(sigma_rad))
        return association._replace(
            alternatives=tuple(_iter_alternatives(scans, labels, old_labels.tolist(), doubts)),
            sigma_rad=sigma_rad,
            detection_probability=detection_probability,
            clutter_per_scan=clutter_counts / np.bincount(scans.sensor),
        )


def _select_labels(scans: ScanTable, probabilities: Floats) -> tuple[Ints, Floats]:
    """Return the labels that are right most often, with one detection at most for each track in a scan."""
    labels, clutter = np.full(len(scans.rows), CLUTTER), np.maximum(1 - probabilities.sum(axis=0), 0)
    label_probabilities, gains = clutter.copy(), np.maximum(probabilities - clutter, 0)
    for start, stop in zip(scans.starts[:-1], scans.starts[1:], strict=True):
        tracks, detections = linear_sum_assignment(-gains[:, start:stop])
        is_gain = gains[tracks, start + detections] > 0
        tracks, detections = tracks[is_gain], start + detections[is_gain]
        labels[detections], label_probabilities[detections] = tracks, probabilities[tracks, detections]
    return labels, label_probabilities


def _iter_doubts(search: TrackSearch) -> Iterator[Doubt]:
    for exchange, loss in search.iter_exchange_losses():
        probability = math.exp(-np.logaddexp(0, max(loss, 0) / EVIDENCE_TEMPERATURE))
        if probability >= MIN_ALTERNATIVE_PROBABILITY:
            yield Doubt(probability, exchange)


def _relabel_doubts(scans: ScanTable, tracks: Labelling, labels: Ints) -> Iterator[Doubt]:
    """Yield the doubts of `tracks`, in terms of the `labels` of each track's detection that is nearest to the cut."""
    scan_index = scans.index_detections()
    for probability, exchange in tracks.doubts:
        members = [np.flatnonzero((tracks.labels == track) & (labels != CLUTTER)) for track in exchange[:2]]
        if all(map(len, members)):
            first, second = (int(labels[each[np.abs(scan_index[each] - exchange.scan).argmin()]]) for each in members)
            if first != second:
                yield Doubt(probability, exchange._replace(first=first, second=second))


def _iter_alternatives(
    scans: ScanTable, labels: Ints, old_labels: list[int], doubts: list[Doubt]
) -> Iterator[Alternative]:
    """Yield the likeliest alternative of each track that has any. It retains the track's later bearings."""
    scan_index, remaining = scans.index_detections(), set(old_labels)
    for probability, exchange in sorted(doubts, key=lambda doubt: -doubt.probability):
        for label, other in (exchange[:2], exchange[1::-1]):
            if probability >= MIN_ALTERNATIVE_PROBABILITY and label in remaining and other in old_labels:
                is_retained = exchange.build_mask(scans)[scan_index] == (exchange.sensor is None)
                rows = scans.rows[labels == np.where(is_retained, label, other)]
                if np.count_nonzero(is_retained & (labels == label)) >= MIN_DETECTIONS:
                    remaining.remove(label)
                    time_s = float(scans.time_s[exchange.scan])
                    yield Alternative(old_labels.index(label), old_labels.index(other), time_s, probability, rows)
