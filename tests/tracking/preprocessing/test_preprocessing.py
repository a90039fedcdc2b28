import numpy as np
import pytest

import tma
from tma.tracking.preprocessing.averaging import average_angles, average_bins, average_observations
from tma.tracking.preprocessing.noise import estimate_bearing_noise_rad, estimate_white_noise
from tma.tracking.preprocessing.outliers import detect_gross_errors
from tma.units import DEGREE


@pytest.mark.parametrize("estimate_noise", [estimate_white_noise, estimate_bearing_noise_rad])
def test_the_noise_estimate_ignores_a_trend_through_south_irregular_times_and_outliers(estimate_noise):
    rng = np.random.default_rng(0)
    time_s = np.sort(rng.uniform(0, 3000, 2000))
    bearing_rad = 2 + time_s / 1000 + rng.normal(0, 0.5 * DEGREE, 2000) + (np.arange(2000) % 100 == 50)
    assert estimate_noise(time_s, np.angle(np.exp(1j * bearing_rad))) == pytest.approx(0.5 * DEGREE, rel=0.06)


def test_a_gross_error_is_relative_to_its_own_sensors_residuals():
    residual_deg = np.array([0.1, 0.2, np.nan, 20, 0.1, 5, 6, 20, 4, np.nan])
    sensor = np.array([0, 0, 0, 0, 0, 1, 1, 1, 1, 2])
    assert np.flatnonzero(detect_gross_errors(residual_deg * DEGREE, sensor)).tolist() == [3]


def test_equal_values_average_exactly_and_angles_average_across_south():
    assert average_bins(np.array([0.1, 1, 0.1, 2, 0.1]), np.array([0, 1, 0, 1, 0])).tolist() == [0.1, 1.5]
    assert average_angles(np.radians([179, -177]), np.array([0, 0])) == pytest.approx(np.radians(-179))


def test_averaging_keeps_each_sensors_information_and_last_measurement():
    time_s, number = 100 + np.arange(1000.0), np.arange(1000) % 2
    zeros, bearing_rad = np.zeros(1000), time_s / 5000 + number
    observations = tma.Observations(np.array([0, 1000]), np.array([-1]), np.ones(1), time_s, *[zeros] * 4, bearing_rad)
    sigma_rad = 0.01 * (1 + number)
    averaged = average_observations(observations.with_sensors(number=number, x_m=3 * time_s, sigma_rad=sigma_rad), 100)
    sensors = averaged.validate_columns().sensors
    assert len(averaged.time_s) == 102 and averaged.time_s[-2:].tolist() == [998, 999]
    assert averaged.bearing_rad == pytest.approx((averaged.time_s + 100) / 5000 + sensors.number)
    assert np.bincount(sensors.number, sensors.sigma_rad**-2) == pytest.approx(np.bincount(number, sigma_rad**-2))
    assert sensors.vx_mps == pytest.approx(3)
