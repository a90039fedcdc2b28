import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, r2_score

from tma.stats.bootstrap import bootstrap_statistics, compute_percentile_interval
from tma.stats.scores import compute_jackknife_sample, score_balanced_accuracy, score_correlation, score_r_squared

RANDOM = np.random.default_rng(0)
UNITS = np.arange(1200) // 4
ACTUAL = RANDOM.standard_normal(300)[UNITS] + 0.3 * RANDOM.standard_normal(1200)
PREDICTED = 0.6 * ACTUAL + 0.6 * RANDOM.standard_normal(300)[UNITS]


def compute_pearson(rows):
    return np.corrcoef(ACTUAL[rows], PREDICTED[rows])[0, 1]


@pytest.mark.parametrize(
    ("sample", "score"),
    [
        (
            score_balanced_accuracy(ACTUAL > 0.8, PREDICTED > 0, UNITS),
            lambda r: balanced_accuracy_score(ACTUAL[r] > 0.8, PREDICTED[r] > 0),
        ),
        (score_r_squared(ACTUAL, PREDICTED, UNITS), lambda rows: r2_score(ACTUAL[rows], PREDICTED[rows])),
        (score_correlation(ACTUAL, PREDICTED, UNITS), compute_pearson),
        (compute_jackknife_sample(compute_pearson, UNITS), compute_pearson),
    ],
)
def test_a_score_and_its_interval_agree_with_a_direct_bootstrap_of_units(sample, score):
    assert sample.value == pytest.approx(score(np.arange(1200)))
    resampled_units = np.random.default_rng(1).integers(300, size=(300, 300))
    bootstrap_sd = np.std([score((4 * units[:, None] + np.arange(4)).ravel()) for units in resampled_units])
    lower, upper = compute_percentile_interval(bootstrap_statistics([sample])[0], 0.95)
    assert upper - lower == pytest.approx(2 * 1.96 * bootstrap_sd, rel=0.25)


def test_balanced_accuracy_needs_both_classes():
    assert np.isnan(score_balanced_accuracy(np.ones(1200, bool), PREDICTED > 0, UNITS).value)
