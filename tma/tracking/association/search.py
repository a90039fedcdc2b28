"""A local search for the set of tracks that has the highest evidence, over a bounded block of scans."""

import math
from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from itertools import combinations, count
from typing import NamedTuple

import numpy as np

from tma.arrays import Floats
from tma.tracking.association import learning
from tma.tracking.association.exchanges import Exchange, list_exchanges
from tma.tracking.association.propagation import (
    NO_SITE,
    PROBABILITY,
    Hypothesis,
    SceneModel,
    compute_site_likelihood,
    filter_track,
    propagate_messages,
)
from tma.tracking.association.scans import ScanTable
from tma.tracking.association.seeds import score_seeds
from tma.tracking.association.track_filter import Bank
from tma.tracking.association.tracks import MIN_DETECTIONS

BIRTH_COST = 6.0  # The negative log prior odds of a track.
MIN_SEED_SCORE, MAX_FAILED_SEEDS = 4.0, 4
MAX_ROUNDS, MOVE_ITERATIONS = 6, 4
MIN_GAIN = 0.2
MAX_LOSS = 40.0  # A move is abandoned if it loses this much after one iteration, half as much after two, and so on.
MAX_EXCHANGE_LOSS = 12.0  # An exchange is abandoned if the likelihood of its sites alone loses this much.
MAX_RUNNING_LOSS = 60.0  # The `max_loss` of `filter_track`, for the sites of a move.
MIN_ROUND_GAIN = 1.0  # For each track. A round that gains less is the last.
MAX_UNSCREENED_TRACKS, MIN_ESTIMATED_GAIN = 7, 1.0
# The number of exchanges is quadratic in that of tracks, so one search evaluates at most this many moves.
BASE_EVALUATIONS, EVALUATIONS_PER_TRACK = 100, 15
MIN_GAP_SCANS, MAX_SPLITS = 10, 4


class Outcome(NamedTuple):
    hypothesis: Hypothesis
    log_posterior: float


class TrackSearch:
    """Holds the best hypothesis so far, and the model that was learned with it."""

    def __init__(self, scans: ScanTable) -> None:
        self.scans, self._bank = scans, Bank.allocate_cells()
        self.model, self._rate_sd_rad_s = learning.estimate_initial_model(scans)
        self.hypothesis, self.log_posterior = self._build_tracks([]), 0.0
        # A track gets a new identifier when a move changes it.
        self._identifiers, self._counter = list[int](), count()
        self._gains: dict[Hashable, float] = {}  # Of the moves that this round has tried, and of earlier large losses.
        self._evaluation_count, self._round_gain = 0, 0.0
        self._log_likelihoods: dict[int, float] = {}  # Of the tracks' sites, by identifier.

    def run_rounds(self) -> None:
        for round_index in range(MAX_ROUNDS):
            self._round_gain = 0.0
            self._gains = {key: gain for key, gain in self._gains.items() if gain < -MAX_LOSS}
            self._add_tracks()
            self._update_model(learns_motion=round_index < 3)
            self._extend_tracks()
            self._merge_tracks()
            self._split_tracks()
            self._exchange_tracks()
            self._delete_tracks()
            if round_index and (self._round_gain <= MIN_ROUND_GAIN * len(self._identifiers) or self._is_over_budget()):
                break
        self._refine_tracks()

    def _is_over_budget(self) -> bool:
        return self._evaluation_count > BASE_EVALUATIONS + EVALUATIONS_PER_TRACK * len(self._identifiers)

    def _build_tracks(self, sites: Sequence[Floats]) -> Hypothesis:
        """Return a hypothesis of those tracks that have enough detections, with only its `sites` filled in."""
        sites = [each for each in sites if each[:, PROBABILITY].sum() >= MIN_DETECTIONS - 0.5]
        shape, pair_shape = (len(sites), len(self.scans.time_s)), (len(sites), len(self.scans.bearing_rad))
        arrays = (np.zeros(size) for size in ((*shape, 3), pair_shape, pair_shape, len(sites)))
        return Hypothesis(np.array(sites, float).reshape(*shape, len(NO_SITE)), *arrays)

    def _refine_tracks(self, iterations: int = 2) -> None:
        self.log_posterior = self._converge(self.model, self.hypothesis, 0, math.inf, iterations)

    def _update_model(self, learns_motion: bool) -> None:
        for _ in range(2):
            self.model = learning.update_sensor_model(self.scans, self.model, self.hypothesis)
            self._refine_tracks(1)
        if learns_motion:
            self.model = learning.update_motion_scales(self.scans, self.model, self._bank, self.hypothesis)
        self._refine_tracks()
        self._log_likelihoods = {}

    def _evaluate_move(self, removed: Sequence[int], added: Sequence[Floats], min_iterations: int = 1) -> Outcome:
        """Return the hypothesis in which tracks with the sites `added` come last, in place of the tracks `removed`."""
        new = self._build_tracks(added)
        retained = [track for track in range(len(self._identifiers)) if track not in removed]
        hypothesis = Hypothesis._make(
            np.concatenate([old[retained], array]) for old, array in zip(self.hypothesis, new, strict=True)
        )
        log_posterior = self._converge(self.model, hypothesis, len(retained), self.log_posterior, min_iterations)
        return Outcome(hypothesis, log_posterior)

    def _converge(
        self, model: SceneModel, hypothesis: Hypothesis, start: int, baseline: float, min_iterations: int
    ) -> float:
        """Update the tracks from `start` on until the log posterior is stable or far below `baseline`. Return it."""
        tracks, log_posterior = np.arange(start, len(hypothesis.sites)), -math.inf
        for iteration in range(MOVE_ITERATIONS if len(tracks) else 1):
            log_evidence = propagate_messages(self.scans, model, self._bank, hypothesis, tracks)
            previous, log_posterior = log_posterior, log_evidence - BIRTH_COST * len(hypothesis.sites)
            is_final = abs(log_posterior - previous) < MIN_GAIN or log_posterior < baseline - MAX_LOSS / 2**iteration
            if is_final and iteration + 1 >= min_iterations:
                break
        return log_posterior

    def _accept_gain(self, removed: Sequence[int], outcome: Outcome) -> bool:
        if not outcome.log_posterior > self.log_posterior + MIN_GAIN:
            return False
        retained = [identifier for track, identifier in enumerate(self._identifiers) if track not in removed]
        self._round_gain += outcome.log_posterior - self.log_posterior
        self.hypothesis, self.log_posterior = outcome
        self._identifiers = retained + [next(self._counter) for _ in self.hypothesis.sites[len(retained) :]]
        return True

    def _try_move(self, key: Hashable, removed: Sequence[int], added: Sequence[Floats], max_loss: float) -> bool:
        """Accept a move if it gains. It is rejected at once if the likelihood of its sites loses over `max_loss`."""
        if key in self._gains:
            return False
        self._gains[key] = self._compute_site_gain(removed, added)
        if self._gains[key] < -max_loss:
            return False
        self._evaluation_count += 1
        if len(self._identifiers) > MAX_UNSCREENED_TRACKS:
            self._gains[key] = self._estimate_gain(removed, added)
            if self._gains[key] < MIN_ESTIMATED_GAIN:
                return False
        outcome = self._evaluate_move(removed, added)
        self._gains[key] = outcome.log_posterior - self.log_posterior
        return self._accept_gain(removed, outcome)

    def _compute_site_gain(self, removed: Sequence[int], added: Sequence[Floats]) -> float:
        """Return a move's change in the likelihood of the sites as they are, from forward passes alone."""
        compute_likelihood = partial(compute_site_likelihood, self.scans, self.model, self._bank)
        gain = sum(compute_likelihood(sites, MAX_RUNNING_LOSS) for sites in added)
        for track in removed:
            if (identifier := self._identifiers[track]) not in self._log_likelihoods:
                self._log_likelihoods[identifier] = compute_likelihood(self.hypothesis.sites[track])
            gain -= self._log_likelihoods[identifier]
        return gain

    def _estimate_gain(self, removed: Sequence[int], added: Sequence[Floats]) -> float:
        """Approximate a move's gain by treating the other tracks as clutter, so that their number costs nothing."""
        free = self._get_free_probabilities()
        others = np.maximum(1 - self.hypothesis.probabilities[list(removed)].sum(axis=0), free)
        model = self.model._replace(clutter_density=self.model.clutter_density * others / free)
        old, new = self._build_tracks(list(self.hypothesis.sites[list(removed)])), self._build_tracks(added)
        baseline = self._converge(model, old, 0, math.inf, 1)
        return self._converge(model, new, 0, baseline, 1) - baseline

    def _get_free_probabilities(self) -> Floats:
        return np.maximum(1 - self.hypothesis.probabilities.sum(axis=0), 1e-6)

    def _extend_sites(self, sites: Floats) -> Floats:
        sites, cavities, free = sites.copy(), np.empty((len(sites), 3)), self._get_free_probabilities()
        for step in (1, -1):
            filter_track(self.scans, self.model, self._bank, sites, step, free, cavities, math.inf)
        return sites

    def _add_tracks(self) -> None:
        scan_index, failure_count = self.scans.index_detections(), 0
        is_untried = np.ones(len(scan_index), bool)
        while failure_count < MAX_FAILED_SEEDS:
            free = self._get_free_probabilities()
            seeds, background = np.flatnonzero(is_untried & (free > 0.5)), self.model.clutter_density / free
            scores = score_seeds(self.scans, seeds, background, self.model.sigma_rad, self._rate_sd_rad_s)
            if scores.max(initial=0) < MIN_SEED_SCORE:
                return
            seed, sites = seeds[scores.argmax()], np.tile(NO_SITE, (len(self.scans.time_s), 1))
            noise = self.model.sigma_rad[self.scans.sensor[scan_index[seed]]] ** 2
            sites[scan_index[seed]] = self.scans.bearing_rad[seed], noise, 1 / self.model.switch_probability.min(), 1
            outcome = self._evaluate_move([], [self._extend_sites(sites)])
            is_untried &= outcome.hypothesis.probabilities[len(self._identifiers) :].sum(axis=0) < 0.5
            is_untried[seed] = False
            failure_count = 0 if self._accept_gain([], outcome) else failure_count + 1

    def _iter_tracks(self) -> Iterator[int]:
        """Yield the current index of each track that exists now and has not been changed by its turn."""
        for identifier in list(self._identifiers):
            if identifier in self._identifiers:
                yield self._identifiers.index(identifier)

    def _iter_pairs(self) -> Iterator[tuple[int, int]]:
        """Yield the current indices of each pair of tracks, including those that moves create meanwhile."""
        visited, move_limit = set[tuple[int, int]](), 4 * len(self._identifiers)
        for _ in range(move_limit):
            identifiers = list(self._identifiers)
            for first, second in combinations(range(len(identifiers)), 2):
                if (pair := (identifiers[first], identifiers[second])) not in visited:
                    visited.add(pair)
                    yield first, second
                    if self._identifiers != identifiers:
                        break
            else:
                return

    def _extend_tracks(self) -> None:
        for track in self._iter_tracks():
            sites = self.hypothesis.sites[track].copy()
            if len(confident := np.flatnonzero(sites[:, PROBABILITY] > 0.5)):
                sites[: confident[0]] = sites[confident[-1] + 1 :] = NO_SITE
            sites = self._extend_sites(sites)
            if sites[:, PROBABILITY].sum() > self.hypothesis.sites[track, :, PROBABILITY].sum() + 2:
                self._accept_gain([track], self._evaluate_move([track], [sites]))

    def _delete_tracks(self) -> None:
        """Try to delete each track, and let the tracks that compete for its detections take them over."""
        for track in self._iter_tracks():
            if (key := ("delete", self._identifiers[track])) in self._gains:
                continue
            is_own = self.hypothesis.probabilities[track] > 0.5
            contested = np.count_nonzero(self.hypothesis.weights[:, is_own], axis=1)
            rivals = [other for other in np.flatnonzero(contested >= MIN_DETECTIONS).tolist() if other != track]
            if 2 * contested[rivals].sum() < is_own.sum():
                rivals = []
            removed = [track, *rivals]
            outcome = self._evaluate_move(removed, list(self.hypothesis.sites[rivals]), min_iterations=3)
            self._gains[key] = outcome.log_posterior - self.log_posterior
            self._accept_gain(removed, outcome)

    def _merge_tracks(self) -> None:
        """Try to unite two tracks that are seldom detected in the same scan."""
        for first, second in self._iter_pairs():
            pair = self.hypothesis.sites[[first, second]]
            detected = pair[:, :, PROBABILITY]
            if detected[0] @ detected[1] < 0.3 * detected.sum(axis=1).min():
                merged = np.where((detected[0] > detected[1])[:, None], pair[0], pair[1])
                self._try_move(
                    ("merge", self._identifiers[first], self._identifiers[second]), [first, second], [merged], MAX_LOSS
                )

    def _split_tracks(self) -> None:
        for track in self._iter_tracks():
            sites = self.hypothesis.sites[track]
            detected = np.flatnonzero(sites[:, PROBABILITY] > 0.5)
            gaps = np.diff(detected)
            for scan in detected[1:][np.argsort(-gaps)[: min(MAX_SPLITS, np.count_nonzero(gaps > MIN_GAP_SCANS))]]:
                is_later = (np.arange(len(sites)) >= scan)[:, None]
                parts = [np.where(is_later, NO_SITE, sites), np.where(is_later, sites, NO_SITE)]
                if self._try_move(("split", self._identifiers[track], scan), [track], parts, MAX_LOSS):
                    break

    def _exchange_tracks(self) -> None:
        for pair in self._iter_pairs():
            if self._is_over_budget():
                return
            for exchange in list_exchanges(self.scans, self.model.sigma_rad, self.hypothesis, *pair):
                sites = exchange.build_sites(self.scans, self.hypothesis)
                if self._try_move(self._identify_exchange(exchange), pair, sites, MAX_EXCHANGE_LOSS):
                    break

    def iter_exchange_losses(self) -> Iterator[tuple[Exchange, float]]:
        """Yield each exchange that the final tracks allow, and by how much it would lower the log posterior."""
        for pair in combinations(range(len(self._identifiers)), 2):
            for exchange in list_exchanges(self.scans, self.model.sigma_rad, self.hypothesis, *pair):
                sites = exchange.build_sites(self.scans, self.hypothesis)
                gain = self._gains.get(self._identify_exchange(exchange))
                if gain is None:
                    gain = self._compute_site_gain(pair, sites)
                    gain = self._estimate_gain(pair, sites) if gain > -MAX_EXCHANGE_LOSS else gain
                yield exchange, -gain

    def _identify_exchange(self, exchange: Exchange) -> Hashable:
        """Return the tracks' certain detections on either side of the cut. Moves elsewhere leave those unchanged."""
        cut, neighbours = self.scans.starts[exchange.scan], set()
        for track in exchange[:2]:
            certain = np.flatnonzero(self.hypothesis.probabilities[track] > 0.9)
            index = np.searchsorted(certain, cut)
            neighbours.add(tuple(certain[max(index - 1, 0) : index + 1].tolist()))
        identifiers = None if exchange.sensor is None else tuple(self._identifiers[track] for track in exchange[:2])
        return frozenset(neighbours), exchange.sensor, identifiers
