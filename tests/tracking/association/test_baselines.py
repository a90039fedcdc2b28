import math
from itertools import product

import numpy as np
import pytest
from stonesoup.types.track import Track

import tma
from tests.helpers.clutter_scenes import CROSSING, build_clutter_scene
from tests.helpers.stone_soup_trackers import build_associator, build_detections, build_state
from tma.tracking.association import (
    GnnTracker,
    JpdaTracker,
    PdaTracker,
    compute_association_accuracy,
    compute_jpda_probabilities,
)
from tma.tracking.association.baseline_kernels import ScanGeometry, predict_densities, update_tracks

TRACKERS = {"gnn": GnnTracker, "pda": PdaTracker, "jpda": JpdaTracker}


@pytest.mark.parametrize("kind", ["pda", "jpda"])
def test_association_probabilities_agree_with_stone_soup(kind):
    rng, tracker = np.random.default_rng(0), TRACKERS[kind]()
    gate_probability = math.erf(tracker.gate_sigmas / math.sqrt(2))
    for _ in range(5):
        means = rng.normal([0, 8000, 0, 0], [250, 500, 3, 3], (3, 4))
        covariances = np.tile(np.diag([100.0, 200, 2, 2]) ** 2, (3, 1, 1))
        bearings_rad, tracks = np.sort(rng.normal(0, 0.05, 4)), list(map(build_state, means, covariances))
        timestamp, detections = build_detections(10, 0j, 0.02, bearings_rad)
        tracks = [Track([state]) for state in tracks]
        associator, _ = build_associator(kind, tracker, gate_probability)
        associations, expected = associator.associate(set(tracks), set(detections), timestamp), np.zeros((3, 4))
        for index, track in enumerate(tracks):
            for hypothesis in filter(None, associations[track]):
                expected[index, detections.index(hypothesis.measurement)] = hypothesis.probability

        scan = ScanGeometry(0.0, 0.0, 0.0, 0.0, 0.02)
        noise, gate = float(tracker.process_noise_m2_s3), float(tracker.gate_sigmas)
        weights = tracker.odds_factor * predict_densities(means, covariances, 10.0, noise, scan, bearings_rad, gate)
        assert expected.max() > 0.3 and tracker.compute_probabilities(weights) == pytest.approx(expected, abs=1e-6)


def test_jpda_probabilities_equal_the_enumeration_of_all_assignments():
    rng = np.random.default_rng(0)
    for _ in range(30):
        track_count, detection_count = rng.integers(1, 5, 2)
        likelihoods = rng.exponential(20, (track_count, detection_count)) * (
            rng.random((track_count, detection_count)) < 0.6
        )
        table, expected = (
            np.column_stack([likelihoods, np.full(track_count, 0.2)]),
            np.zeros((track_count, detection_count + 1)),
        )
        for choice in product(range(detection_count + 1), repeat=track_count):
            if len(taken := [j for j in choice if j < detection_count]) == len(set(taken)):
                expected[range(track_count), choice] += table[range(track_count), choice].prod()
        assert compute_jpda_probabilities(likelihoods, 0.2) == pytest.approx(expected / expected[0].sum(), abs=1e-12)


def test_jpda_is_exact_for_a_long_chain_and_bounded_for_a_dense_cluster():
    chain = compute_jpda_probabilities(1e12 * np.eye(60) + np.eye(60, k=1), 1)
    assert np.diag(chain) == pytest.approx(1)
    dense = compute_jpda_probabilities(np.random.default_rng(0).lognormal(0, 3, (40, 40)), 1)
    assert dense.sum(axis=1) == pytest.approx(1) and 0.5 < dense[:, :-1].sum(axis=0).max() <= 1 + 1e-9


def test_the_mixture_update_has_the_moments_of_the_pda_equations():
    mean, covariance = np.array([0.0, 5000, 1, 2]), np.diag([200.0, 400, 2, 2]) ** 2
    bearings_rad, probabilities = np.array([-0.02, 0.03]), np.array([[0.5, 0.3]])
    variance = covariance[0, 0] / 5000**2 + 0.01**2
    gain, innovation = covariance[0] / 5000 / variance, probabilities[0] @ bearings_rad
    spread = probabilities[0] @ bearings_rad**2 - innovation**2
    means, covariances = mean[None].copy(), covariance[None].copy()
    update_tracks(means, covariances, None, ScanGeometry(0.0, 0.0, 0.0, 0.0, 0.01), bearings_rad, probabilities)
    assert means[0] == pytest.approx(mean + gain * innovation)
    assert covariances[0] == pytest.approx(covariance + (spread - 0.8 * variance) * np.outer(gain, gain))


@pytest.mark.parametrize("kind", TRACKERS)
def test_a_baseline_starts_and_deletes_tracks(kind):
    targets = [CROSSING[0], CROSSING[2], (1000 + 7000j, 3)]
    observations, truth = build_clutter_scene(targets, lifetimes=[range(120), range(50), range(60, 120)])
    labels = TRACKERS[kind](filter="ekf").associate_bearings(observations).labels
    assert labels.max() == 2 and compute_association_accuracy(truth.labels, labels) > 0.85
    assert observations.time_s[labels == labels[truth.labels == 1][20]].max() < 700


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ukf", "ckf", "log_polar_ekf", "modified_polar_ekf", "shifted_rayleigh"])
def test_a_baseline_runs_on_each_filter(name):
    observations, truth = build_clutter_scene()
    assert (
        compute_association_accuracy(truth.labels, JpdaTracker(filter=name).associate_bearings(observations).labels)
        > 0.85
    )


def test_a_baseline_refuses_an_unknown_noise():
    observations = build_clutter_scene(scan_count=5).observations.with_sensors(sigma_rad=np.nan)
    with pytest.raises(tma.Refusal, match="needs sigma_rad > 0"):
        GnnTracker().associate_bearings(observations)
