from itertools import permutations

import numpy as np
import pytest
from stonesoup.metricgenerator.ospametric import GOSPAMetric, OSPAMetric
from stonesoup.types.state import State

import tma
from tests.helpers.stone_soup_trackers import EPOCH
from tma.tracking.association import (
    Scene,
    Track,
    TrackSet,
    compute_association_accuracy,
    compute_gospa,
    compute_ospa,
    score_scene,
)
from tma.tracking.association.tracker import widen_interval


@pytest.mark.parametrize("order", [1, 2])
def test_gospa_its_parts_and_ospa_agree_with_stone_soup(order):
    rng = np.random.default_rng(order)
    for _ in range(25):
        truth, estimates = (rng.uniform(0, 10, (rng.integers(1, 6), 2)) for _ in range(2))
        states = [[State(point, EPOCH) for point in points] for points in (estimates, truth)]
        expected = GOSPAMetric(c=4, p=order).compute_gospa_metric(*states)[0].value
        assert compute_gospa(truth, estimates, 4, order)[:4] == pytest.approx(
            [expected[name] for name in ("distance", "localisation", "missed", "false")], abs=1e-6
        )
        expected_ospa = OSPAMetric(c=4, p=1).compute_OSPA_distance(*states).value
        assert compute_ospa(truth, estimates, 4) == pytest.approx(expected_ospa, abs=1e-6)


def test_ospa_of_order_two_minimises_over_all_assignments():
    """Stone Soup assigns by the distances rather than by their powers, so its value can be higher."""
    for truth, estimates in np.random.default_rng(0).uniform(0, 10, (20, 2, 4, 2)):
        squares = (
            np.minimum(np.linalg.norm(truth[:3] - chosen, axis=1), 6) ** 2 for chosen in permutations(estimates, 3)
        )
        assert compute_ospa(truth[:3], estimates, 6, 2) == pytest.approx(np.sqrt((min(map(sum, squares)) + 36) / 4))


def test_empty_sets_and_bad_arguments():
    assert compute_gospa([[0, 0], [1, 1]], [], 10)[:4] == (10, 0, 10, 0)
    assert (compute_ospa([], [[0, 0]], 10), compute_ospa([], [], 10), compute_gospa([], [], 10).distance) == (10, 0, 0)
    with pytest.raises(ValueError, match="cutoff=0"):
        compute_gospa([[0, 0]], [[0, 0]], 0)
    with pytest.raises(ValueError, match="shape"):
        compute_ospa([[0, 0]], [[0, 0, 0]], 1)


def test_accuracy_gives_each_target_one_track_whatever_it_is_called():
    truth = np.array([0, 0, 0, 0, 1, 1, 1, 1, -1])
    assert compute_association_accuracy(truth, np.array([5, 5, 5, 5, 2, 2, 2, 2, 2])) == 1
    assert compute_association_accuracy(truth, np.array([0, 0, 0, 1, 2, 2, -1, 2, -1])) == 6 / 8
    assert compute_association_accuracy(truth, np.zeros(9, int)) == 4 / 8


def test_scene_scores_have_known_values_for_two_tracks_that_swap():
    time_s, zeros, labels = np.arange(4.0), np.zeros(4), np.array([0, 0, 0, 1])
    observations = tma.Observations([0, 4], [-1], [0.01], time_s, zeros, zeros, zeros, zeros, zeros)
    truth = TrackSet([Track(time_s, zeros, zeros + 1000), Track(time_s, zeros, zeros + 5000)], labels)
    y_m = np.array([[1010, 1010, 1010, 5010], [5030, 5030, 5030, 1030]], float)
    tracks = [Track(time_s, zeros, y, y[:, None] + [-20, 20]) for y in y_m] + [Track(time_s[:1], zeros[:1], zeros[:1])]
    scores = score_scene(Scene(observations, truth), TrackSet(tracks, labels), time_s, 200)
    assert scores._asdict() == pytest.approx(
        {
            **{"gospa_m": 65, "localisation_m": 40, "missed_m": 0, "false_m": 25, "ospa_m": (3 * 20 + 240 / 3) / 4},
            **{"switches": 2, "association_pct": 100, "track_count": 3, "cover90_pct": 100 * 3 / 8},
        }
    )


def test_an_interval_widens_to_the_quantiles_of_the_mixture():
    interval, distant = np.array([900.0, 1100]), np.array([4500.0, 5500])
    assert widen_interval(interval, interval, 0.4) == pytest.approx(interval, rel=0.005)
    assert widen_interval(interval, distant, 0.1) == pytest.approx([900, np.sqrt(4500 * 5500)], rel=0.01)
    assert widen_interval(interval, np.full(2, np.nan), 0.4) == pytest.approx(interval, rel=0.005)
