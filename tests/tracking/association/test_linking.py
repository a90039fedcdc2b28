import numpy as np
import pytest
from scipy.linalg import expm
from scipy.special import logsumexp, stirling2

from tests.helpers.clutter_scenes import build_clutter_scene
from tma.arrays import wrap_angle
from tma.tracking.association import CLUTTER, SmoothingTracker, compute_association_accuracy
from tma.tracking.association.linking import compute_partition_prior
from tma.tracking.association.segments import (
    BinnedBearings,
    SegmentModel,
    compute_log_evidence,
    compute_position_covariance,
)

MODEL = SegmentModel(50.0, 0.08, 1.0, 2.0, 0.05, 30.0, 0.03)


@pytest.mark.parametrize("velocity_time_s", [5.0, 20.0, 300.0])  # Overdamped, critically damped and underdamped.
def test_the_position_covariance_is_that_of_the_state_space_model(velocity_time_s):
    model, lags_s = MODEL._replace(velocity_time_s=velocity_time_s), np.array([0.0, 3, 40, 200])
    dynamics = np.array([[0, 1], [-((0.05 / 2) ** 2), -1 / velocity_time_s]])
    expected = [4 * expm(dynamics * lag_s)[0, 0] for lag_s in lags_s]
    assert compute_position_covariance(lags_s, model) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("bearing_rad", [(1.2, 1.3, 0.1), (1.2, 1.0, 0.5), (1.2, 1.5, -0.4)])
def test_the_evidence_agrees_with_monte_carlo_integration(bearing_rad):
    time_s, sensor, sensor_m = np.array([0.0, 10, 25]), np.array([0, 0, 1]), np.array([-2j, -2j, -2])
    bins = BinnedBearings(sensor, sensor, time_s, sensor_m, np.exp(1j * np.array(bearing_rad)), np.full(3, 0.05**2))
    lag_s = np.abs(time_s[:, None] - time_s)
    north, east = np.random.default_rng(0).multivariate_normal(
        np.zeros(3), compute_position_covariance(lag_s, MODEL), (2, 100_000)
    )
    residuals = wrap_angle(bearing_rad - np.angle(north + 1j * east - sensor_m))
    errors = (0.03**2 + 0.08**2 * np.exp(-lag_s / 50)) * (sensor[:, None] == sensor) + 0.05**2 * np.eye(3)
    exponents = -(residuals @ np.linalg.inv(errors) * residuals).sum(axis=1) / 2
    expected = logsumexp(exponents) - np.log(len(exponents)) - np.linalg.slogdet(2 * np.pi * errors)[1] / 2
    assert compute_log_evidence(bins, np.ones(3, bool), MODEL) == pytest.approx(expected, abs=0.5)


def test_the_prior_of_all_partitions_sums_to_that_of_all_target_counts():
    counts = np.arange(1, 7)
    total = stirling2(6, counts) @ np.exp(compute_partition_prior(6)[counts])
    assert total == pytest.approx((1 / np.arange(1, 24) ** 2).sum())


@pytest.mark.slow
def test_sensors_that_disagree_by_many_times_their_noise_share_tracks():
    targets = [(5000 - 1500j, 4j), (-6000 + 1000j, 2 - 3j)]
    observations, truth = build_clutter_scene(targets, 60, clutter=0.3, sigma_deg=0.1, fixed_m=[0j, 30j])
    biased = observations._replace(bearing_rad=observations.bearing_rad + np.radians(4) * observations.sensors.number)
    labels = SmoothingTracker().associate_bearings(biased).labels
    assert labels.max() + 1 == 2 and compute_association_accuracy(truth.labels, labels) > 0.95


@pytest.mark.parametrize(("second_start_m", "track_count"), [(5000, 1), (5000j, 2)])
def test_bursts_are_joined_across_a_gap_without_scans_only_if_the_motion_allows(second_start_m, track_count):
    targets, lifetimes = [(5000, 2j), (second_start_m, 2j)], [range(30), range(50, 80)]
    observations, truth = build_clutter_scene(targets, 80, clutter=0, sigma_deg=0.3, lifetimes=lifetimes)
    rows = np.flatnonzero(truth.labels != CLUTTER)
    bursts = observations.select_rows(rows)._replace(starts=np.array([0, len(rows)]))
    assert SmoothingTracker().associate_bearings(bursts).labels.max() + 1 == track_count
