"""Grouping of segments into targets, by approximate sampling of their partition."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from scipy.special import gammaln, logsumexp

from tma.arrays import Flags, Floats, Ints
from tma.tracking.association.blocks import Doubt, Labelling
from tma.tracking.association.exchanges import Exchange
from tma.tracking.association.learning import maximise_scales
from tma.tracking.association.scans import ScanTable
from tma.tracking.association.segments import (
    BinnedBearings,
    SegmentModel,
    bin_bearings,
    compute_log_evidence,
    split_segments,
)
from tma.tracking.association.track_filter import MotionScales
from tma.tracking.association.tracks import CLUTTER
from tma.units import DEGREE

Group = frozenset[int]
EMPTY = Group()

MAX_SHARED_SCANS = 0.3  # As a fraction of the shorter segment. Two segments that share more are different targets.
MAX_PAIR_LOSS = 10.0  # Two segments are different targets if joining them alone loses this much log evidence.
CYCLE_COUNT, WARMUP_CYCLES, LEARNING_CYCLES = 9, 1, (0, 1)
TEMPERATURES = (4.0, 2.0, 1.0, 1.0, 1.0, 1.0)  # Of a cycle's sweeps. The first ones leave a local maximum.
INITIAL_ERROR_SD_RAD = 2 * DEGREE  # It is large, so that sensors that disagree can be linked before it is learned.
SCALE_FACTOR, LENGTH_FACTOR, MIN_SCALE_GAIN = 1.5, 8.0, 0.5
SCALE_DIRECTIONS = np.vstack([np.eye(7), [0, 0, 0, 1, 1, 0, 0]])  # The last scales position and velocity together.


def link_segments(scans: ScanTable, labels: Ints, sigma_rad: Floats, scales: Sequence[MotionScales]) -> Labelling:
    """Split the tracks of `labels` into segments, and join those that are of one target in most samples.

    The model starts from each sensor's `sigma_rad`, and from the median of `scales`.
    """
    segments = split_segments(scans, labels)
    occupancy, scan_index = np.zeros((len(segments), len(scans.time_s))), scans.index_detections()
    for row, detections in zip(occupancy, segments, strict=True):
        row[scan_index[detections]] = 1
    shared = occupancy @ occupancy.T
    is_conflict = shared > MAX_SHARED_SCANS * np.minimum.outer(shared.diagonal(), shared.diagonal())
    if is_conflict.all():
        return _label_detections(scans, segments, np.arange(len(segments)), np.eye(len(segments)))
    np.fill_diagonal(is_conflict, False)
    (range_m, speed_mps, time_s), duration_s = np.median(scales, axis=0), float(np.ptp(scans.time_s)) or 1.0
    motion = range_m, speed_mps, min(time_s, duration_s)
    model = SegmentModel(duration_s, INITIAL_ERROR_SD_RAD, 1.0, *motion, INITIAL_ERROR_SD_RAD)
    sampler = PartitionSampler(bin_bearings(scans, segments, sigma_rad), is_conflict, model)
    samples = sampler.iter_samples(labels[[detections[0] for detections in segments]])
    probabilities = np.mean([groups[:, None] == groups for groups in samples], axis=0)
    distances = squareform(1 - probabilities + is_conflict * len(segments) ** 2)
    targets = fcluster(linkage(distances, "average"), 0.5, "distance") - 1
    return _label_detections(scans, segments, targets, probabilities)


def _label_detections(scans: ScanTable, segments: list[Ints], targets: Ints, link_probabilities: Floats) -> Labelling:
    """Give each detection its segment's target, and the probability of its link to that target's longest segment."""
    scan_index = scans.index_detections()
    labels, probabilities = np.full(len(scan_index), CLUTTER), np.ones(len(scan_index))
    for target in np.unique(targets):
        members = sorted(np.flatnonzero(targets == target), key=lambda segment: -len(segments[segment]))
        is_free = np.ones(len(scans.time_s), bool)  # In a scan that two segments share, the longer takes precedence.
        for segment in members:
            detections = segments[segment][is_free[scan_index[segments[segment]]]]
            labels[detections], probabilities[detections] = target, link_probabilities[segment, members[0]]
            is_free[scan_index[detections]] = False
    first_scans = [int(scan_index[detections[0]]) for detections in segments]
    return Labelling(labels, probabilities, list(_iter_doubts(first_scans, targets, link_probabilities)))


def _iter_doubts(first_scans: list[int], targets: Ints, link_probabilities: Floats) -> Iterator[Doubt]:
    """Yield, at the start of each segment, the probability that its target's earlier segments are another target's."""
    for cut, (scan, target) in enumerate(zip(first_scans, targets.tolist(), strict=True)):
        probabilities = link_probabilities[:cut, cut:][:, targets[cut:] == target].max(axis=1)
        if (is_own := targets[:cut] == target).any() and not is_own.all():
            other = int(targets[np.where(is_own, -1, probabilities).argmax()])
            yield Doubt(1 - float(probabilities[is_own].max()), Exchange(target, other, scan, None))


def compute_partition_prior(segment_count: int) -> Floats:
    """Return the log prior of one partition into k groups, at index k.

    Each segment is equally likely to be of any of n targets, and the prior of n is proportional to 1 / n².
    """
    groups, targets = np.ogrid[: segment_count + 2, 1 : 4 * segment_count]
    log_choices = gammaln(targets + 1) - gammaln(np.maximum(targets - groups + 1, 0))
    return np.asarray(logsumexp(log_choices - (segment_count + 2) * np.log(targets), axis=1))


class PartitionSampler:
    """Holds a partition of the segments into groups, and the model that was learned with it."""

    def __init__(self, bins: BinnedBearings, is_conflict: Flags, model: SegmentModel) -> None:
        self.model, self._bins, self._count = model, bins, len(is_conflict)
        self._conflicts = [Group(np.flatnonzero(row).tolist()) for row in is_conflict]
        sensors = bins.sensor[np.unique(bins.segment, return_index=True)[1]]
        self._sensor_groups = [Group(np.flatnonzero(sensors == sensor).tolist()) for sensor in sensors]
        self._log_prior, self._rng = compute_partition_prior(self._count), np.random.default_rng(0)
        self._groups, self._log_evidences = list[Group](), dict[Group, float]()

    def iter_samples(self, targets: Ints) -> Iterator[Ints]:
        """Start from `targets`, and yield each segment's group in each sample."""
        self._groups = [Group(np.flatnonzero(targets == target).tolist()) for target in np.unique(targets)]
        self._select_length_scale()
        for cycle in range(CYCLE_COUNT):
            if cycle in LEARNING_CYCLES:
                self._update_model()
            for temperature in TEMPERATURES:
                self._sweep_segments(temperature)
                if cycle >= WARMUP_CYCLES and temperature == TEMPERATURES[-1]:
                    targets = np.empty(self._count, int)
                    for index, group in enumerate(self._groups):
                        targets[list(group)] = index
                    yield targets

    def _select_length_scale(self) -> None:
        """Scale positions and velocities while that raises the posterior after one sweep from the initial groups.

        One sensor's bearings have no length scale, so the tracks of sensors that are close together may not show it.
        """
        groups = self._groups

        def compute_log_posterior(scales: list[float]) -> float:
            self.model, self._groups, self._log_evidences = SegmentModel._make(scales), groups, {}
            self._sweep_segments(TEMPERATURES[-1])
            return float(sum(map(self._get_log_evidence, self._groups)) + self._log_prior[len(self._groups)])

        scales = maximise_scales(
            compute_log_posterior, list(self.model), SCALE_DIRECTIONS[-1:], LENGTH_FACTOR, MIN_SCALE_GAIN
        )
        self.model, self._groups, self._log_evidences = SegmentModel._make(scales), groups, {}

    def _sweep_segments(self, temperature: float) -> None:
        for segment in self._rng.permutation(self._count).tolist():
            self._sample_move(segment, temperature)

    def _compute_log_evidence(self, group: Group, model: SegmentModel) -> float:
        is_member = np.zeros(self._count, bool)
        is_member[list(group)] = True
        return compute_log_evidence(self._bins, is_member[self._bins.segment], model) if group else 0.0

    def _get_log_evidence(self, group: Group) -> float:
        if group not in self._log_evidences:
            self._log_evidences[group] = self._compute_log_evidence(group, self.model)
        return self._log_evidences[group]

    def _update_model(self) -> None:
        def compute_total(scales: list[float]) -> float:
            return sum(self._compute_log_evidence(group, SegmentModel._make(scales)) for group in self._groups)

        scales = list(self.model)
        for _ in range(2):
            scales = maximise_scales(compute_total, scales, SCALE_DIRECTIONS, SCALE_FACTOR, MIN_SCALE_GAIN)
        self.model, self._log_evidences = SegmentModel._make(scales), {}

    def _compute_gain(self, first: Group, second: Group) -> float:
        return self._get_log_evidence(first | second) - self._get_log_evidence(first) - self._get_log_evidence(second)

    def _is_compatible(self, first: Group, second: Group) -> bool:
        if any(self._conflicts[segment] & second for segment in first):
            return False
        return all(self._compute_gain(Group([a]), Group([b])) > -MAX_PAIR_LOSS for a in first for b in second)

    def _sample_move(self, segment: int, temperature: float) -> None:
        """Move a random part of the group of `segment` to a group that is drawn by its posterior probability.

        `segment` alone, or all of its sensor's segments, are exchanged for the other group's conflicting segments.
        The segments from `segment` on are exchanged for the other group's segments from `segment` on.
        """
        own, later = next(group for group in self._groups if segment in group), Group(range(segment, self._count))
        selection = (Group([segment]), self._sensor_groups[segment], later)[self._rng.integers(3)]
        given, retained = own & selection, own - selection
        returnable = later if selection is later else EMPTY.union(*(self._conflicts[each] for each in given))
        moves, gains = [(EMPTY, own, EMPTY)], [0.0]
        for other in [*self._groups, EMPTY]:
            taken, remainder = other & returnable, other - returnable
            if other is own or not (retained or remainder):
                continue
            if self._is_compatible(given, remainder) and self._is_compatible(taken, retained):
                first, second = retained | taken, remainder | given
                count = len(self._groups) + bool(first) - bool(other)
                old, new = (sum(map(self._get_log_evidence, pair)) for pair in ((own, other), (first, second)))
                moves.append((other, first, second))
                gains.append(new - old + self._log_prior[count] - self._log_prior[len(self._groups)])
        other, *new_groups = moves[np.argmax(np.divide(gains, temperature) + self._rng.gumbel(size=len(gains)))]
        self._groups = [group for group in self._groups if group not in (own, other)] + list(filter(None, new_groups))
