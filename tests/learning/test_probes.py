import numpy as np
import pytest

from tma.learning.probes import NULL_SUFFIX, BinaryProbe, find_donor_rows, score_decodability

EPISODES, TIMES = np.divmod(np.arange(200 * 10), 10)
ALL_ROWS = np.ones(len(EPISODES), bool)


def draw_noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape)


def compute_accuracies(features, labels):
    scores = BinaryProbe(features, labels, EPISODES).score_rows(ALL_ROWS)
    return scores[""].value, scores[NULL_SUFFIX].value


def test_rare_label_is_decoded_at_any_scale_and_its_null_is_not():
    labels = (draw_noise(200) > 1)[EPISODES]
    features = np.column_stack([1e-4 * (labels + 0.1 * draw_noise(2000)), draw_noise(2000, 3)])
    accuracy, null_accuracy = compute_accuracies(features, labels)
    assert (accuracy, null_accuracy) == (1, pytest.approx(0.5, abs=0.1))


def test_features_that_only_identify_the_episode_score_at_baseline():
    accuracy, _ = compute_accuracies(draw_noise(200, 150)[EPISODES], (draw_noise(200) > 0)[EPISODES])
    assert accuracy == pytest.approx(0.5, abs=0.1)


def test_labels_predictable_from_time_also_score_in_the_null():
    assert compute_accuracies(TIMES[:, None] * 1.0, TIMES >= 5) == (1, 1)


def test_targets_are_decoded_only_if_the_features_encode_them():
    features = draw_noise(2000, 2)
    scores = score_decodability(features, {"there": np.abs(features[:, 0]), "absent": draw_noise(2000)}, EPISODES)
    assert scores["there"][""].value > 0.95
    assert max(scores["there"][NULL_SUFFIX].value, scores["absent"][""].value) < 0.02


def test_donor_rows_come_from_another_run_in_order():
    runs = np.repeat([7, 3, 5, 9], [3, 3, 2, 2])
    donors = find_donor_rows(runs)
    assert (runs[donors] != runs).all()
    assert len(set(zip(runs, runs[donors], strict=True))) == len(set(runs[donors])) == 4
    assert set(donors[[0, 3, 6, 8]]) == {0, 3, 6, 8}
