"""The classical trackers: global nearest neighbour, PDA and JPDA. They decide scan by scan, and never revise."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.optimize import linear_sum_assignment

from tma.arrays import Floats, Ints
from tma.errors import build_refusal
from tma.tracking.association.baseline_kernels import ScanGeometry, predict_densities, update_tracks
from tma.tracking.association.marginals import marginalise_assignments
from tma.tracking.association.scans import ScanTable
from tma.tracking.association.tracker import Association, MultiTargetTracker, build_association
from tma.tracking.association.tracks import CLUTTER
from tma.tracking.filters.bank import METHODS
from tma.tracking.filters.kalman import StateLayout
from tma.tracking.filters.linearisation import Linearisation, build_linearisation
from tma.tracking.filters.sigma_points import build_sigma_rule
from tma.tracking.settings import declare_setting
from tma.units import KM, KNOT

INITIAL_RANGE_SD = 0.5  # As a fraction of the range.
MIN_TENTATIVE_SCORE = -2.5
MAX_INITIATING_PROBABILITY = 0.5  # A detection starts a track unless it is this likely to belong to one.


@dataclass(frozen=True, kw_only=True)
class ScanTracker(MultiTargetTracker):
    """The base class: one Gaussian filter for each track, and track management by score (Sittler, 1964).

    A detection that no track takes starts a tentative track along its bearing. A track's score is its log likelihood
    ratio against clutter. Confirmed tracks are associated first, and tentative ones with what is left.
    """

    filter: Literal["ekf", "ukf", "ckf", "log_polar_ekf", "modified_polar_ekf", "shifted_rayleigh"] = declare_setting(
        "ekf", "The filter of each track."
    )
    process_noise_m2_s3: float = declare_setting(0.1, "The intensity of the targets' white acceleration.", minimum=0)
    detection_probability: float = declare_setting(
        0.8, "The assumed probability of detection.", exclusive_minimum=0, exclusive_maximum=1
    )
    clutter_per_scan: float = declare_setting(
        2, "The assumed mean number of false bearings in 360°.", exclusive_minimum=0
    )
    gate_sigmas: float = declare_setting(3.5, "The gate's half-width, in deviations.", exclusive_minimum=0, maximum=8)
    initial_range_km: float = declare_setting(8, "The range at which a track starts.", exclusive_minimum=0)
    speed_sd_kt: float = declare_setting(8, "The deviation of each axis of its first velocity.", exclusive_minimum=0)
    confirmation_score: float = declare_setting(12, "A track is confirmed at this score.", exclusive_minimum=0)
    deletion_score: float = declare_setting(
        20, "A track is deleted when its score falls this far below its highest.", exclusive_minimum=0
    )

    @property
    def miss_weight(self) -> float:
        return 1 - self.detection_probability * math.erf(self.gate_sigmas / math.sqrt(2))

    @property
    def odds_factor(self) -> float:
        """It converts a bearing's density under a track to the pair's odds against a miss and clutter."""
        return self.detection_probability / self.miss_weight * math.tau / self.clutter_per_scan

    @abstractmethod
    def compute_probabilities(self, weights: Floats) -> Floats:
        """Return the probability of each [track, detection] pair, from its odds against a miss and clutter."""

    def compute_association(self, scans: ScanTable, row_count: int) -> Association:
        if not (scans.sigma_rad > 0).all():
            message = f"{type(self).__name__} needs sigma_rad > 0 for every sensor, and does not estimate it"
            raise build_refusal("missing-key", message, "State the noise, or use SmoothingTracker.")
        miss_weight, odds_factor = self.miss_weight, self.odds_factor
        # A track is identified by its first detection. `scores` has its current score and its highest.
        identifiers, means, covariances, scores = (
            np.empty(0, int),
            np.empty((0, 4)),
            np.empty((0, 4, 4)),
            np.empty((0, 2)),
        )
        labels, label_probabilities = np.full(len(scans.rows), CLUTTER), np.ones(len(scans.rows))
        confirmed, linearisation = set[int](), self._build_linearisation()
        columns = (
            scans.sensor_m.imag,
            scans.sensor_m.real,
            scans.sensor_mps.imag,
            scans.sensor_mps.real,
            scans.sigma_rad,
        )
        steps_s, starts = np.diff(scans.time_s, prepend=scans.time_s[:1]).tolist(), scans.starts.tolist()
        for index, scan in enumerate(map(ScanGeometry._make, np.column_stack(columns).tolist())):
            start, bearing_rad = starts[index], scans.bearing_rad[starts[index] : starts[index + 1]]
            weights = odds_factor * predict_densities(
                means, covariances, steps_s[index], self.process_noise_m2_s3, scan, bearing_rad, self.gate_sigmas
            )
            probabilities, is_confirmed = np.zeros(weights.shape), scores[:, 1] >= self.confirmation_score
            probabilities[is_confirmed] = self.compute_probabilities(weights[is_confirmed])
            weights[~is_confirmed] *= np.maximum(1 - probabilities.sum(axis=0), 0)
            probabilities[~is_confirmed] = self.compute_probabilities(weights[~is_confirmed])
            update_tracks(means, covariances, linearisation, scan, bearing_rad, probabilities)

            # A detection counts towards a track's score in proportion to that track's share of it.
            taken = probabilities.sum(axis=0)
            shares = np.maximum(1 - (taken - probabilities), 0)
            scores[:, 0] += np.log(miss_weight * (1 + (weights * shares).sum(axis=1)))
            scores[:, 1] = scores.max(axis=1)
            confirmed.update(identifiers[scores[:, 1] >= self.confirmation_score].tolist())
            tracks, detections = select_pairs(probabilities)
            labels[start + detections] = identifiers[tracks]
            label_probabilities[start + detections] = probabilities[tracks, detections]

            min_scores = np.where(is_confirmed, -np.inf, MIN_TENTATIVE_SCORE)
            is_alive = scores[:, 0] > np.maximum(scores[:, 1] - self.deletion_score, min_scores)
            new = np.flatnonzero((taken < MAX_INITIATING_PROBABILITY) & (labels[start : starts[index + 1]] == CLUTTER))
            labels[start + new] = start + new
            born = start + new, *self._initiate_tracks(scan, bearing_rad[new]), np.zeros((len(new), 2))
            identifiers, means, covariances, scores = (
                np.concatenate([old[is_alive], added])
                for old, added in zip((identifiers, means, covariances, scores), born, strict=True)
            )
        labels[~np.isin(labels, list(confirmed))] = CLUTTER
        return build_association(scans, row_count, labels, np.where(labels == CLUTTER, 1.0, label_probabilities))[0]

    def _build_linearisation(self) -> Linearisation | None:
        if self.filter == "ekf":
            return None
        beta, kappa = (2, -1) if self.filter == "ukf" else (0, 0)
        rule = build_sigma_rule(1, beta, kappa, "line_of_sight", 4)
        return build_linearisation(METHODS[self.filter], StateLayout(4, 4, 4, 4), rule)

    def _initiate_tracks(self, scan: ScanGeometry, bearing_rad: Floats) -> tuple[Floats, Floats]:
        """Return the means and covariances of still targets at `initial_range_km` along the bearings."""
        means, covariances = np.zeros((len(bearing_rad), 4)), np.zeros((len(bearing_rad), 4, 4))
        range_m, speed_variance = self.initial_range_km * KM, (self.speed_sd_kt * KNOT) ** 2
        across, excess = (range_m * scan.sigma_rad) ** 2, range_m**2 * (INITIAL_RANGE_SD**2 - scan.sigma_rad**2)
        means[:, 0], means[:, 1] = np.sin(bearing_rad), np.cos(bearing_rad)
        covariances += np.diag([across, across, speed_variance, speed_variance])
        covariances += excess * means[:, :, None] * means[:, None]
        return range_m * means + (scan.x_m, scan.y_m, 0, 0), covariances


def select_pairs(probabilities: Floats) -> tuple[Ints, Ints]:
    """Return the tracks and the detections of the likeliest one-to-one pairs, without those under a quarter."""
    tracks, detections = linear_sum_assignment(-probabilities)
    is_likely = probabilities[tracks, detections] > 0.25
    return tracks[is_likely], detections[is_likely]


@dataclass(frozen=True, kw_only=True)
class GnnTracker(ScanTracker):
    """Global nearest neighbour: each scan's likeliest assignment is taken as certain."""

    def compute_probabilities(self, weights: Floats) -> Floats:
        tracks, detections = linear_sum_assignment(-np.log(np.maximum(weights, 1)))
        probabilities = np.zeros(weights.shape)
        probabilities[tracks, detections] = weights[tracks, detections] > 1
        return probabilities


@dataclass(frozen=True, kw_only=True)
class PdaTracker(ScanTracker):
    """Probabilistic data association (Bar-Shalom and Tse, 1975): each track weighs the detections on its own."""

    def compute_probabilities(self, weights: Floats) -> Floats:
        return weights / (1 + weights.sum(axis=1, keepdims=True))


@dataclass(frozen=True, kw_only=True)
class JpdaTracker(ScanTracker):
    """Joint probabilistic data association: each track weighs the detections by all of the scan's assignments."""

    def compute_probabilities(self, weights: Floats) -> Floats:
        probabilities = np.zeros(weights.shape)
        marginalise_assignments(weights, 0, weights.shape[1], probabilities)
        return probabilities
