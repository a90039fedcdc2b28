"""Measures of a set of estimated tracks against the true ones."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment

from tma.arrays import Floats, Ints, Points
from tma.tracking.association.tracks import CLUTTER, Scene, Track, TrackSet


class Gospa(NamedTuple):
    """The GOSPA metric and its three parts.

    Attributes:
        distance: The metric. Its power `order` is the sum of the parts.
        localisation, missed, false: The costs of the paired points, of unpaired true points, and of unpaired estimates.
        pairs: [pairs, 2]: the indices of each paired true point and estimate.
    """

    distance: float
    localisation: float
    missed: float
    false: float
    pairs: Ints


class SceneScores(NamedTuple):
    """The measures of one scene, with order 1. Distances are means over the scored times. NaN is undefined.

    Attributes:
        gospa_m, localisation_m, missed_m, false_m: The GOSPA metric and its parts.
        ospa_m: The OSPA metric.
        switches: How often a target's track in the GOSPA assignment differs from the last one that it had.
        association_pct: `compute_association_accuracy`, as a percentage.
        track_count: The number of estimated tracks.
        cover90_pct: How often the range interval holds the truth, over the scored times of the tracks and targets that
            `association_pct` pairs. No cut-off applies, so a large error counts against it.
    """

    gospa_m: float
    localisation_m: float
    missed_m: float
    false_m: float
    ospa_m: float
    switches: float
    association_pct: float
    track_count: float
    cover90_pct: float


def compute_gospa(truth: ArrayLike, estimates: ArrayLike, cutoff: float, order: float = 1) -> Gospa:
    """Compute the generalised optimal sub-pattern assignment metric, with α = 2.

    It is from Rahmathullah, García-Fernández and Svensson (Fusion 2017). A pair closer than c costs its distance to
    the power p, and every other point costs cᵖ / 2.

    Args:
        truth, estimates: Arrays of shape [points, dimensions].
        cutoff: c, in the unit of the points.
        order: p, which is at least 1.

    Returns:
        The metric in the unit of the points, with its parts and the assignment.

    Example:
        >>> association.compute_gospa([[0, 0], [500, 0]], [[3, 4]], cutoff=100).distance
        55.0
    """
    distances, pairs = _assign_points(truth, estimates, cutoff, order)
    pairs = pairs[distances[*pairs.T] < cutoff]
    localisation = float(np.sum(distances[*pairs.T] ** order))
    missed, false = (cutoff**order / 2 * (count - len(pairs)) for count in distances.shape)
    return Gospa((localisation + missed + false) ** (1 / order), localisation, missed, false, pairs)


def compute_ospa(truth: ArrayLike, estimates: ArrayLike, cutoff: float, order: float = 1) -> float:
    """Compute the optimal sub-pattern assignment metric (Schuhmacher, Vo and Vo, 2008).

    Args:
        truth, estimates, cutoff, order: As for `compute_gospa`.

    Returns:
        The metric in the unit of the points. It is 0 if both sets are empty.

    Example:
        >>> association.compute_ospa([[0, 0], [500, 0]], [[3, 4]], cutoff=100)
        52.5
    """
    distances, pairs = _assign_points(truth, estimates, cutoff, order)
    count = max(distances.shape)
    total = np.sum(distances[*pairs.T] ** order) + cutoff**order * (count - len(pairs))
    return float((total / max(count, 1)) ** (1 / order))


def _assign_points(truth: ArrayLike, estimates: ArrayLike, cutoff: float, order: float) -> tuple[Floats, Ints]:
    """Return the distances, limited to `cutoff`, and the pairs of the optimal assignment."""
    if not (0 < cutoff < math.inf and 1 <= order < math.inf):
        raise ValueError(f"expected a finite cutoff > 0 and order >= 1, found cutoff={cutoff} and order={order}")
    first, second = np.asarray(truth, float), np.asarray(estimates, float)
    if not (len(first) and len(second)):
        return np.empty((len(first), len(second))), np.empty((0, 2), np.int64)
    if first.ndim != 2 or first.shape[1:] != second.shape[1:]:
        raise ValueError(f"expected two arrays of shape [points, dimensions], found {first.shape} and {second.shape}")
    distances = np.fmin(np.linalg.norm(first[:, None] - second, axis=2), cutoff)
    return distances, np.column_stack(linear_sum_assignment(distances**order))


def match_labels(true_labels: Ints, labels: Ints) -> tuple[Ints, Ints]:
    """Return the one-to-one (target, track) pairs that share the most detections, and how many each shares."""
    counts = np.zeros((true_labels.max(initial=0) + 1, labels.max(initial=0) + 1), np.int64)
    is_shared = (true_labels != CLUTTER) & (labels != CLUTTER)
    np.add.at(counts, (true_labels[is_shared], labels[is_shared]), 1)
    pairs = np.column_stack(linear_sum_assignment(-counts))
    pairs = pairs[counts[*pairs.T] > 0]
    return pairs, counts[*pairs.T]


def compute_association_accuracy(true_labels: Ints, labels: Ints) -> float:
    """Compute the fraction of the true detections that are on their target's track.

    Each target has one track, so a track that breaks or swaps loses the rest of its detections.

    Args:
        true_labels: Each row's target, or `CLUTTER`.
        labels: Each row's track, or `CLUTTER`.

    Returns:
        A fraction from 0 to 1, or NaN if there are no true detections.

    Example:
        >>> association.compute_association_accuracy(np.array([0, 0, 1, 1]), np.array([1, 1, 0, -1]))
        0.75
    """
    true_count = np.count_nonzero(true_labels != CLUTTER)
    return float(match_labels(true_labels, labels)[1].sum() / true_count) if true_count else math.nan


def score_scene(scene: Scene, estimate: TrackSet, time_s: Floats, cutoff_m: float) -> SceneScores:
    """Score a tracker's output against a scene's truth.

    Args:
        scene: The observations and their truth.
        estimate: The estimated tracks and labels.
        time_s: The times at which to compare positions.
        cutoff_m: The cut-off of GOSPA and OSPA.

    Returns:
        The scene's measures.

    Example:
        >>> (scene,) = tma.simulate_scenes("fixed-sensors-clutter", 1, seed=7)
        >>> scores = association.score_scene(scene, scene.truth, scene.observations.time_s[-1:], cutoff_m=1000)
        >>> scores.gospa_m, scores.association_pct
        (0.0, 100.0)
    """
    observations, truth = scene
    true_m, estimated_m = _tabulate_positions(truth.tracks, time_s), _tabulate_positions(estimate.tracks, time_s)
    distances, switch_count, last_track = [], 0, dict[int, int]()
    for columns in zip(true_m.T, estimated_m.T, strict=True):
        targets, tracks = (np.flatnonzero(np.isfinite(column)) for column in columns)
        true_xy, estimated_xy = (column[np.isfinite(column), None].view(float) for column in columns)
        gospa = compute_gospa(true_xy, estimated_xy, cutoff_m)
        distances.append((*gospa[:4], compute_ospa(true_xy, estimated_xy, cutoff_m)))
        for target, track in zip(targets[gospa.pairs[:, 0]], tracks[gospa.pairs[:, 1]], strict=True):
            switch_count += last_track.get(target, track) != track
            last_track[target] = track

    own_m = np.interp(time_s, observations.time_s, observations.own_y_m + 1j * observations.own_x_m)
    is_covered = []
    for target, index in match_labels(truth.labels, estimate.labels)[0]:
        if (interval_m := estimate.tracks[index].range_interval_m) is not None:
            low_m, high_m = (np.interp(time_s, estimate.tracks[index].time_s, bound) for bound in interval_m.T)
            range_m = np.abs(true_m[target] - own_m)
            is_covered += list(((low_m <= range_m) & (range_m <= high_m))[np.isfinite(range_m + estimated_m[index])])
    return SceneScores._make(
        [
            *np.mean(distances, axis=0).tolist(),
            float(switch_count),
            100 * compute_association_accuracy(truth.labels, estimate.labels),
            float(len(estimate.tracks)),
            100 * float(np.mean(is_covered)) if is_covered else math.nan,
        ]
    )


def _tabulate_positions(tracks: list[Track], time_s: Floats) -> Points:
    return np.array([track.interpolate_positions(time_s) for track in tracks], complex).reshape(-1, len(time_s))
