"""Scores that are not means, represented as samples whose mean is the score.

Each value is the score plus that row's influence on it (the delta method), so the bootstrap of a mean gives their
intervals and gates can evaluate them. An interval may extend slightly beyond the score's valid range.
"""

from collections.abc import Callable

import numpy as np

from tma.arrays import Flags, Floats, Ints
from tma.stats.samples import Sample

JACKKNIFE_GROUPS = 40


def make_empty_sample() -> Sample:
    return Sample(np.empty(0), np.empty(0, np.int64), "")


def make_scalar_sample(value: float) -> Sample:
    """Return a sample of one value, which has no confidence interval."""
    return Sample(np.array([value], float), np.zeros(1, np.int64), "")


def score_balanced_accuracy(labels: Flags, predicted: Flags, units: Ints) -> Sample:
    """Return the mean of the two classes' recalls, which is 0.5 for random predictions at any base rate.

    The sample is empty unless `labels` has both classes.
    """
    if labels.all() or not labels.any():
        return make_empty_sample()
    is_correct, classes = labels == predicted, labels.astype(int)
    counts = np.bincount(classes)
    recalls = np.bincount(classes, is_correct) / counts
    return Sample(recalls.mean() + (is_correct - recalls[classes]) * len(labels) / (2 * counts[classes]), units, "")


def score_r_squared(actual: Floats, predicted: Floats, units: Ints) -> Sample:
    squared_errors, squared_deviations = (predicted - actual) ** 2, (actual - actual.mean()) ** 2
    if not squared_deviations.any():
        return make_empty_sample()
    unexplained = squared_errors.mean() / squared_deviations.mean()
    return Sample(
        1 - unexplained - (squared_errors - unexplained * squared_deviations) / squared_deviations.mean(), units, ""
    )


def score_correlation(x: Floats, y: Floats, units: Ints) -> Sample:
    if len(x) < 2 or not (x.std() and y.std()):
        return make_empty_sample()
    a, b = ((values - values.mean()) / values.std() for values in (x, y))
    correlation = np.mean(a * b)
    return Sample(correlation + a * b - correlation * (a * a + b * b) / 2, units, "")


def compute_jackknife_sample(score: Callable[[Flags], float], units: Ints) -> Sample:
    """Return the jackknife pseudo-values of `score`, a function of a row mask, omitting each group of units in turn.

    Units are grouped modulo JACKKNIFE_GROUPS.
    """
    groups = np.unique(units % JACKKNIFE_GROUPS)
    leave_one_out = np.array([score(units % JACKKNIFE_GROUPS != group) for group in groups])
    return Sample(
        score(np.ones(len(units), bool)) + (len(groups) - 1) * (leave_one_out.mean() - leave_one_out), groups, ""
    )
