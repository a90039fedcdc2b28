import numpy as np
import pytest
from scipy.stats import t as student_t

import tma
from tma.tracking import Reconstruction, SensorModel
from tma.tracking.adaptive import stationary_fix

STATIONARY = Reconstruction(target_speed_kt=(0, 0))


def build_observations(stations_m, bearings_deg, sigma_deg=np.nan):
    stations_m, zeros = np.array(stations_m, complex), np.zeros(len(stations_m))
    scenario = [0, len(zeros)], [-1], [np.radians(sigma_deg)]
    return tma.Observations(*scenario, zeros, stations_m.imag, stations_m.real, zeros, zeros, np.radians(bearings_deg))


@pytest.mark.parametrize("bearings_deg", [[45, 315], [50, 310, 184], [50, 310, 184, 20, 95]], ids=len)
def test_the_samples_agree_with_integration_on_a_grid(bearings_deg):
    stations_m = np.array([0, 2000j, 2500 + 1000j, 1500 + 2200j, 1100 - 500j])[: len(bearings_deg)]
    fit = STATIONARY.fit_track(build_observations(stations_m, bearings_deg, sigma_deg=4))

    axis_m = np.arange(-3000.0, 5000, 16)
    grid_m = (axis_m[:, None] + 1j * axis_m).ravel() + 0.1
    residual_rad = np.angle(np.exp(1j * np.radians(bearings_deg)) / (grid_m[:, None] - stations_m))
    density = 0
    for factor, probability in zip(np.exp(0.8 * np.arange(4)), (0.9, 0.07, 0.02, 0.01), strict=True):
        inlier = student_t.pdf(residual_rad, 5, scale=0.857 * factor * np.radians(4))
        density += probability * np.prod(0.97 * inlier + 0.03 / (2 * np.pi), axis=1)
    extent_m = 2 * abs(stations_m - stations_m.mean()).max()
    radii_m = np.linspace(0, 9000, 2000)
    prior = [stationary_fix._compute_prior_density.py_func(complex(radius_m), extent_m) for radius_m in radii_m]
    density *= np.interp(abs(grid_m - stations_m.mean()), radii_m, prior)

    assert fit.log_evidence == pytest.approx(np.log(density.sum() * 16**2), abs=0.15)
    draws_m = fit.draw_states(slice(1)).offset_m[0]
    for radius_m in (100, 200, 400):
        expected = density[abs(grid_m - 1000 - 1000j) < radius_m].sum() / density.sum()
        assert np.mean(abs(draws_m - 1000 - 1000j) < radius_m) == pytest.approx(expected, abs=0.06)


def test_many_stations_give_the_source_and_name_its_outliers():
    rng = np.random.default_rng(0)
    stations_m = rng.uniform(0, 3000, (200, 2)) @ [1, 1j]
    bearings_deg = (
        np.angle(4000 + 500j - stations_m, deg=True) + rng.normal(0, 1, 200) + 40 * (np.arange(200) % 25 == 0)
    )
    fit = STATIONARY.fit_track(build_observations(stations_m, bearings_deg))
    assert fit.estimate_states()[0][0] == pytest.approx(4000 + 500j, abs=30)
    assert np.flatnonzero(fit.is_outlier).tolist() == list(range(0, 200, 25))
    assert np.degrees(fit.primary_sensor_errors.white_rad) == pytest.approx(1, rel=0.3)
    assert 3 < np.std(fit.draw_states(slice(1)).offset_m) < 30


def test_repeated_bearings_from_a_station_do_not_narrow_the_region():
    once, repeated = (
        np.ptp(STATIONARY.fit_track(build_observations(stations_m, bearings_deg, 3)).compute_quantiles().range_m[-1])
        for stations_m, bearings_deg in (([0, 2000j], [45, 315]), ([0, 0, 0, 2000j, 2000j], [44, 45, 46, 314, 316]))
    )
    assert repeated == pytest.approx(once, rel=0.05)


def test_a_declared_bias_is_subtracted_and_a_declared_noise_scales_the_region():
    observations = build_observations([0, 2000j, 2500 + 1000j], [55, 325, 190])
    narrow, wide = (
        Reconstruction(target_speed_kt=(0, 0), sensors=(SensorModel(sigma_deg=sigma_deg, bias_deg=10),)).fit_track(
            observations
        )
        for sigma_deg in (0.5, 2)
    )
    assert narrow.estimate_states()[0][0] == pytest.approx(1000 + 1000j, abs=1)
    assert np.ptp(wide.compute_quantiles().range_m[-1]) == pytest.approx(
        4 * np.ptp(narrow.compute_quantiles().range_m[-1]), rel=0.2
    )
