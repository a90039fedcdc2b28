import numpy as np
import pytest
from scipy.optimize import minimize

import tma

SOURCE_M = 2000 + 700j


def simulate_stations(count, sigma_deg, seed=0):
    rng = np.random.default_rng(seed)
    stations_m = SOURCE_M + rng.uniform(800, 2000, count) * np.exp(1j * rng.uniform(2, 5, count))
    bearing_rad = np.angle(SOURCE_M - stations_m) + np.radians(rng.normal(0, sigma_deg, count))
    zeros, scenario = np.zeros(count), ([0, count], [count - 2], [np.radians(sigma_deg)])
    return tma.Observations(*scenario, zeros, stations_m.imag, stations_m.real, zeros, zeros, bearing_rad)


def locate_source(observations, kind, **settings):
    estimates = tma.estimate(observations, kind, **settings)
    return observations.own_y_m[-1] + estimates.north_m[0] + 1j * (observations.own_x_m[-1] + estimates.east_m[0])


def test_lenth_maximises_the_von_mises_likelihood():
    observations = simulate_stations(8, 10)
    stations_m = observations.own_y_m + 1j * observations.own_x_m

    def compute_cost(position_km):
        return -np.cos(observations.bearing_rad - np.angle(1000 * complex(*position_km) - stations_m)).sum()

    expected_km = minimize(compute_cost, [2, 0.7], tol=1e-12).x
    assert locate_source(observations, "lenth") == pytest.approx(1000 * complex(*expected_km), abs=0.05)


def test_andrews_ignores_an_outlier_and_huber_reduces_its_effect():
    clean = simulate_stations(10, 2)
    observations = clean._replace(bearing_rad=clean.bearing_rad + np.radians(70) * (np.arange(10) == 3))
    errors_m = [
        abs(locate_source(observations, kind) - locate_source(clean, kind)) for kind in ("lenth", "huber", "andrews")
    ]
    assert errors_m[0] > 2 * errors_m[1] and errors_m[2] < 15 < errors_m[0] / 5


@pytest.mark.parametrize("ignore_sigma", [False, True])
def test_the_range_deviation_matches_the_errors(ignore_sigma):
    observations = tma.Observations.concatenate_parts(
        [simulate_stations(30, 3, seed).validate_columns() for seed in range(300)]
    )
    estimates, last_rows = tma.estimate(observations, "lenth", ignore_sigma=ignore_sigma), observations.starts[1:] - 1
    true_m = abs(SOURCE_M - observations.own_y_m[last_rows] - 1j * observations.own_x_m[last_rows])
    assert np.std((estimates.range_m - true_m) / estimates.range_sd_m) == pytest.approx(1, abs=0.15)


def test_diverging_bearings_fail():
    observations = simulate_stations(2, 0)
    assert not tma.estimate(
        observations._replace(bearing_rad=observations.bearing_rad + np.pi), "lenth"
    ).converged.any()
