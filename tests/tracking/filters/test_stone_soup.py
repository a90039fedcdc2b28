"""The Gaussian filters beside Stone Soup's, with range and with elevation."""

import numpy as np
import pytest

from tests.helpers.reference_filters import run_stone_soup_filter
from tests.helpers.scenes import select_sigmas, simulate_scene, to_states
from tma.tracking import (
    Bearing,
    ConstantVelocity,
    CoordinatedTurn,
    Elevation,
    ExtendedKalmanFilter,
    Range,
    UnscentedKalmanFilter,
)

PROBLEMS = {
    "range": ((Bearing(), Range()), 2),
    "elevation": ((Bearing(), Elevation()), 3),
    "elevation and range": ((Bearing(), Elevation(), Range()), 3),
}


def build_filter(kind, motion, **settings):
    if kind == "ekf":
        return ExtendedKalmanFilter(motion=motion, noise_inflation=1, **settings)
    return UnscentedKalmanFilter(motion=motion, alpha=0.8, beta=2, kappa=-1, axes="east_north", **settings)


def assert_agreement(tracker, kind, observations):
    actual = tracker.estimate(observations)
    means, covariances = run_stone_soup_filter(observations, kind, tracker.motion, tracker.smooth)
    size = 2 * observations.dimensions
    sds = np.sqrt(np.diagonal(covariances, axis1=1, axis2=2))[:, :size]
    # Relative to each entry's own deviation, which is stricter than relative to its value.
    np.testing.assert_allclose((to_states(actual, observations) - means[:, :size]) / sds, 0, atol=1e-6)
    difference = actual.covariance_matrices - covariances[:, :size, :size]
    np.testing.assert_allclose(difference / sds[:, None] / sds[:, :, None], 0, atol=1e-6)


@pytest.mark.parametrize("problem", PROBLEMS)
@pytest.mark.parametrize("kind", ["ekf", "ukf"])
def test_a_filter_agrees_with_stone_soups(kind, problem):
    models, dimensions = PROBLEMS[problem]
    observations = simulate_scene(select_sigmas(*models), dimensions).observations
    assert_agreement(build_filter(kind, ConstantVelocity(0.01, dimensions)), kind, observations)


@pytest.mark.parametrize("smooth", [False, True])
@pytest.mark.parametrize("kind", ["ekf", "ukf"])
def test_a_filter_and_its_smoother_agree_with_stone_soups_in_a_coordinated_turn(kind, smooth):
    observations = simulate_scene(select_sigmas(Bearing(), Range())).observations
    assert_agreement(build_filter(kind, CoordinatedTurn(0.01, 0.02, 0.3), smooth=smooth), kind, observations)
