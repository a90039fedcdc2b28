"""Probes: simple estimators that predict a target from a hidden state, scored on held-out episodes.

Rows of one episode are correlated, so folds, null controls and intervals all group rows by episode.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tma.arrays import Flags, Floats, Ints
from tma.stats.samples import Sample
from tma.stats.scores import score_balanced_accuracy, score_r_squared

FOLD_COUNT, NEIGHBOUR_COUNT = 4, 20
MAX_FIT_ROWS, MAX_KNN_ROWS = 30_000, 20_000
NULL_SUFFIX = ".null"  # Marks a measure computed with labels permuted between episodes.


class Probe:
    """One estimator per fold of episodes, fitted to the other folds: logistic regression for booleans, else kNN."""

    def __init__(self, features: np.ndarray, targets: np.ndarray, episodes: Ints) -> None:
        self.empty_targets = targets[:0]
        training_rows = (
            _subsample_rows(np.flatnonzero(episodes % FOLD_COUNT != fold), MAX_FIT_ROWS) for fold in range(FOLD_COUNT)
        )
        self.estimators = [
            make_pipeline(StandardScaler(), _build_estimator(targets[rows])).fit(features[rows], targets[rows])
            for rows in training_rows
        ]

    def predict_targets(self, features: np.ndarray, episodes: Ints) -> np.ndarray:
        predictions = np.empty_like(self.empty_targets, shape=(len(features), *self.empty_targets.shape[1:]))
        for fold, estimator in enumerate(self.estimators):
            if (rows := episodes % FOLD_COUNT == fold).any():
                predictions[rows] = estimator.predict(features[rows])
        return predictions


class BinaryProbe:
    """A probe of a boolean label, and its null control, which is fitted with labels permuted between episodes.

    Permuted labels keep their time index, so anything predictable from time alone also scores in the null. If an
    episode has several sequences, `runs` identifies the sequences between which labels are permuted.
    """

    def __init__(self, features: np.ndarray, labels: Flags, episodes: Ints, runs: Ints | None = None) -> None:
        self.labels = labels
        self.episodes = episodes
        self.donor_rows = find_donor_rows(episodes if runs is None else runs)
        self.probe, self.null_probe = (
            Probe(features, targets, episodes) for targets in (labels, labels[self.donor_rows])
        )
        self._predictions, self._null_predictions = (
            self.probe.predict_targets(features, episodes),
            self.null_probe.predict_targets(features, episodes),
        )

    def score_rows(self, rows: Flags) -> dict[str, Sample]:
        """Return the balanced accuracy on `rows`, and the null's on the rows given their labels, keyed by suffix."""
        null_rows = rows[self.donor_rows]
        return {
            "": score_balanced_accuracy(self.labels[rows], self._predictions[rows], self.episodes[rows]),
            NULL_SUFFIX: score_balanced_accuracy(
                self.labels[self.donor_rows][null_rows], self._null_predictions[null_rows], self.episodes[null_rows]
            ),
        }

    def score_features(self, features: np.ndarray, labels: Flags, episodes: Ints) -> dict[str, Sample]:
        """Return the balanced accuracy of the probe and its null on other `features`, such as a rollout's."""
        probes = {"": self.probe, NULL_SUFFIX: self.null_probe}
        return {
            name: score_balanced_accuracy(labels, probe.predict_targets(features, episodes), episodes)
            for name, probe in probes.items()
        }


def score_decodability(
    features: np.ndarray, targets: Mapping[str, Floats], episodes: Ints
) -> dict[str, dict[str, Sample]]:
    """Return the R² of each target and of its null, keyed by name and then by suffix."""
    table, rows = np.column_stack(list(targets.values())), _subsample_rows(np.arange(len(episodes)), MAX_KNN_ROWS)
    features = features[rows]
    table = np.hstack([table, table[find_donor_rows(episodes)]])[rows]
    episodes = episodes[rows]
    predictions = Probe(features, table, episodes).predict_targets(features, episodes)
    scores = [
        score_r_squared(actual, predicted, episodes) for actual, predicted in zip(table.T, predictions.T, strict=True)
    ]
    return {name: {"": scores[i], NULL_SUFFIX: scores[len(targets) + i]} for i, name in enumerate(targets)}


def find_donor_rows(runs: Ints) -> Ints:
    """Return, for each row, the row at the same offset in another run of similar length. Runs are contiguous."""
    _, start_indices, run_indices, lengths = np.unique(runs, return_index=True, return_inverse=True, return_counts=True)
    cycle_order = np.lexsort((np.random.default_rng(0).random(len(lengths)), lengths))
    donor_runs = np.roll(cycle_order, -1)[np.argsort(cycle_order)][run_indices]
    return start_indices[donor_runs] + np.minimum(
        np.arange(len(runs)) - start_indices[run_indices], lengths[donor_runs] - 1
    )


def _build_estimator(targets: np.ndarray) -> Any:
    if targets.dtype != bool:
        return KNeighborsRegressor(min(NEIGHBOUR_COUNT, len(targets)), algorithm="brute")
    if targets.all() or not targets.any():
        return DummyClassifier()
    return LogisticRegression(class_weight="balanced", solver="newton-cholesky")


def _subsample_rows(rows: Ints, max_count: int) -> Ints:
    return np.sort(np.random.default_rng(0).permutation(rows)[:max_count])
