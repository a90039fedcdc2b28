"""The base class of multi-target trackers, and the reconstruction of tracks from labelled bearings."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tma.arrays import Flags, Floats, Ints
from tma.errors import build_refusal
from tma.tracking.adaptive.estimators import Reconstruction
from tma.tracking.association.scans import ScanTable, group_scans
from tma.tracking.association.tracks import CLUTTER, Track, TrackSet
from tma.tracking.contents import CONTENT_DESCRIPTIONS, FREQUENCY, SENSORS
from tma.tracking.observations import Observations
from tma.tracking.quantiles import Quantiles
from tma.tracking.settings import Settings

MAX_TRACK_TIMES = 500
ALTERNATIVE_EFFORT = 1


class Alternative(NamedTuple):
    """A plausible exchange of parts of two tracks.

    Attributes:
        track, other_track: The indices of the two tracks.
        time_s: The time of the exchange.
        probability: The probability that they were exchanged.
        rows: The rows that `track` would then have.
    """

    track: int
    other_track: int
    time_s: float
    probability: float
    rows: Ints


class Association(NamedTuple):
    """The assignment of bearings to tracks.

    Attributes:
        labels: For each row, its track or `CLUTTER`. Tracks are numbered from 0, in order of their first detection.
        probabilities: That of each row's label, given the tracks.
        alternatives: The plausible exchanges of whole parts of tracks, for a tracker that evaluates them.
        sigma_rad, detection_probability, clutter_per_scan: For each sensor, in order of its number. They are None
            unless they were learned.
    """

    labels: Ints
    probabilities: Floats
    alternatives: tuple[Alternative, ...] = ()
    sigma_rad: Floats | None = None
    detection_probability: Floats | None = None
    clutter_per_scan: Floats | None = None


@dataclass(frozen=True, kw_only=True)
class MultiTargetTracker(Settings, ABC):
    """A method of finding targets in one scenario of unlabelled bearings. Its fields are its settings.

    Example:
        >>> track_set = association.SmoothingTracker().track_targets(observations.take(0))
        >>> len(track_set.tracks)
        1
    """

    def associate_bearings(self, observations: Observations) -> Association:
        """Label each row of `observations`. A scan is one sensor's rows at one time, or one NaN bearing if empty.

        Raises:
            ValueError: If a column is malformed, or unless there is exactly one scenario.
            tma.Refusal: If a scan has too many detections, or there are measurements besides bearings and frequencies.
        """
        return self.compute_association(build_scans(observations), len(observations.time_s))

    def track_targets(self, observations: Observations) -> TrackSet:
        """Label `observations` as `associate_bearings` does, and fit `reconstruction` to each track's bearings."""
        association = self.associate_bearings(observations)
        return reconstruct_tracks(observations, association.labels, association.alternatives)

    @abstractmethod
    def compute_association(self, scans: ScanTable, row_count: int) -> Association:
        """Implement `associate_bearings`, for the `scans` of observations with `row_count` rows."""


def build_scans(observations: Observations) -> ScanTable:
    observations = observations.validate_columns()
    if observations.scenarios != 1:
        raise ValueError(f"expected observations of one scenario, found {observations.scenarios}. Use `take`")
    if unread := sorted(observations.contents - {SENSORS, FREQUENCY}):
        descriptions = " or ".join(CONTENT_DESCRIPTIONS[content] for content in unread)
        raise build_refusal("unread-measurements", f"a multi-target tracker cannot use {descriptions}")
    return group_scans(observations)


def build_association(
    scans: ScanTable, row_count: int, labels: Ints, probabilities: Floats
) -> tuple[Association, Ints]:
    """Convert values for each detection to those for each row, and also return the old label of each new one."""
    old_labels, first_detections, indices = np.unique(labels[labels != CLUTTER], return_index=True, return_inverse=True)
    order, association = np.argsort(first_detections), Association(np.full(row_count, CLUTTER), np.ones(row_count))
    association.labels[scans.rows[labels != CLUTTER]] = np.argsort(order)[indices]
    association.probabilities[scans.rows] = probabilities
    return association, old_labels[order]


def reconstruct_tracks(
    observations: Observations, labels: Ints, alternatives: tuple[Alternative, ...] = ()
) -> TrackSet:
    """Fit `reconstruction` to the rows of each label.

    Args:
        observations: One scenario.
        labels: Each row's track, or `CLUTTER`. A label that no row has is skipped, and later ones are renumbered.
        alternatives: Exchanges of tracks, for which the range intervals are widened.

    Returns:
        A track of up to 500 times for each label, with the new labels.

    Example:
        >>> scenario = observations.take(0)
        >>> (track,) = association.reconstruct_tracks(scenario, np.zeros(len(scenario.time_s), int)).tracks
        >>> track.range_interval_m.shape == (len(scenario.time_s), 2)
        True
    """
    observations, tracks, new_labels = observations.validate_columns(), list[Track](), np.array(labels)
    for label in np.unique(labels[labels >= 0]):
        is_member = labels == label
        span = np.flatnonzero(is_member)[[0, -1]]
        rows = span[0] + np.unique(observations.time_s[span[0] : span[1] + 1], return_index=True)[1]
        rows = rows[np.unique(np.linspace(0, len(rows) - 1, MAX_TRACK_TIMES).round().astype(int))]
        range_m, bearing_rad, *_ = _fit_quantiles(Reconstruction(), observations, is_member, rows)
        interval_m = range_m[:, ::2]
        for alternative in (alternative for alternative in alternatives if alternative.track == label):
            is_alternative = np.isin(np.arange(len(labels)), alternative.rows)
            other = _fit_quantiles(Reconstruction(effort=ALTERNATIVE_EFFORT), observations, is_alternative, rows)
            interval_m = widen_interval(interval_m, other.range_m[:, ::2], alternative.probability)
        x_m = observations.own_x_m[rows] + range_m[:, 1] * np.sin(bearing_rad[:, 1])
        y_m = observations.own_y_m[rows] + range_m[:, 1] * np.cos(bearing_rad[:, 1])
        new_labels[is_member] = len(tracks)
        tracks.append(Track(observations.time_s[rows], x_m, y_m, interval_m))
    return TrackSet(tracks, new_labels)


def _fit_quantiles(model: Reconstruction, observations: Observations, is_member: Flags, rows: Ints) -> Quantiles:
    """Fit the bearings where `is_member`, and return the quantiles at `rows`."""
    selected = np.union1d(np.flatnonzero(is_member), rows)
    masked = observations._replace(bearing_rad=np.where(is_member, observations.bearing_rad, np.nan), prior=None)
    if sensors := masked.sensors:
        masked = masked.with_sensors(frequency_hz=np.where(is_member, sensors.frequency_hz, np.nan))
    subset = masked.select_rows(selected)._replace(starts=np.array([0, len(selected)]), zig_index=np.array([-1]))
    return model.fit_track(subset).compute_quantiles(np.searchsorted(selected, rows))


def widen_interval(interval: Floats, other: Floats, probability: float) -> Floats:
    """Return the 90% interval of a mixture that gives `probability` to `other`, but never narrow `interval`.

    Both have shape [..., 2], and are taken to be log-normal. Where `other` is NaN, `interval` is unchanged.
    """
    scores = np.sort(np.random.default_rng(0).normal(size=500))
    scores = np.concatenate([scores, -scores]) / np.quantile(np.abs(scores), 0.9)
    logs = np.log(np.stack([interval, np.where(np.isnan(other), interval, other)], axis=-2))
    draws = (logs.mean(axis=-1, keepdims=True) + np.diff(logs) / 2 * scores).reshape(*interval.shape[:-1], -1)
    weights = np.repeat([1 - probability, probability], len(scores))
    low, high = np.exp(np.quantile(draws, [0.05, 0.95], axis=-1, weights=weights, method="inverted_cdf"))
    return np.stack([np.minimum(low, interval[..., 0]), np.maximum(high, interval[..., 1])], axis=-1)
