"""Continuous motion, long tracks, and measurements other than bearings."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal

import tma
from tma import tracking
from tma.tracking.adaptive.continuous import kalman
from tma.units import DEGREE

CAMERAS_M = 100 * np.exp(2j * np.pi * np.arange(3) / 3)


def test_the_filter_and_the_smoother_agree_with_the_joint_gaussian():
    rng, count, tau_s, speed_sds = np.random.default_rng(0), 40, 7.0, np.array([2.0, 1.5, 0.5])
    time_s, channel = np.sort(rng.uniform(0, 30, count)).round(), rng.integers(0, 3, count)
    time_s -= time_s[0]
    system = kalman.LinearSystem(
        time_s, channel, rng.normal(size=(count, 6)), 9 * rng.normal(size=count), rng.uniform(1, 2, count)
    )
    white, correlated, correlated_tau_s, bias = rng.uniform(1, 3, (4, 3))
    model = kalman.LinearModel(speed_sds, tau_s, white, correlated, correlated_tau_s, bias, np.array([6, 8, -1]))
    belief = np.diag(
        [25, 25, *speed_sds[:2] ** 2, 25, speed_sds[2] ** 2, *np.ravel([correlated**2, bias**2], "F")[:4], 0]
    )
    history = kalman.allocate_history(count, 6, len(belief))
    log_likelihood = kalman.run_filter(system, model, belief, np.zeros(4), history)
    mean, covariance, _ = kalman.run_smoother(system, model, history, True)

    # The covariances of a stationary Gauss-Markov velocity and of its integral, in closed form.
    s, t = np.meshgrid(time_s / tau_s, time_s / tau_s, indexing="ij")
    vv = np.exp(-abs(s - t))
    pv = tau_s * np.where(s <= t, vv - np.exp(-t), 2 - vv - np.exp(-t))
    pp = tau_s**2 * (2 * np.minimum(s, t) - 1 + np.exp(-s) + np.exp(-t) - vv)
    prior = np.zeros((count, 6, count, 6))
    for (p, v), variance in zip(kalman.AXES, speed_sds**2, strict=True):
        prior[:, p, :, p], prior[:, v, :, v] = 25 + variance * pp, variance * vv
        prior[:, p, :, v], prior[:, v, :, p] = variance * pv, variance * pv.T
    cross = np.einsum("iajb,jb->iaj", prior, system.jacobian)
    is_related = np.where(channel < 2, channel[:, None] == channel, np.eye(count))
    errors = correlated[channel] ** 2 * np.exp(-abs(s - t) * tau_s / correlated_tau_s[channel]) + bias[channel] ** 2
    joint = np.einsum("ia,iaj->ij", system.jacobian, cross) + is_related * errors
    joint += np.diag(system.variance_factor * white[channel] ** 2)
    assert log_likelihood == pytest.approx(multivariate_normal(cov=joint).logpdf(system.value))
    np.testing.assert_allclose(mean, cross @ np.linalg.solve(joint, system.value), atol=1e-7)
    expected = np.einsum("iaib->iab", prior) - cross @ np.linalg.inv(joint) @ cross.transpose(0, 2, 1)
    np.testing.assert_allclose(covariance, expected, atol=1e-7)


def simulate_drone(row_count=900, camera_count=3):
    """Return bearings of a target that weaves among fixed cameras, and its position, height and offsets."""
    time_s, number, zeros = np.arange(row_count) * 0.15, np.arange(row_count) % camera_count, np.zeros(row_count)
    position_m = 30 * np.sin(time_s / 4) + 9 * np.sin(time_s / 1.7) + 30j * np.cos(time_s / 3.1)
    offset_m, rng = position_m - CAMERAS_M[number], np.random.default_rng(1)
    bearing_rad = np.angle(offset_m) + rng.normal(0, 0.1 * DEGREE, row_count)
    observations = tma.Observations(
        [0, row_count], [-1], [np.nan], time_s, zeros + 150, zeros, zeros, zeros, bearing_rad
    )
    observations = observations.with_sensors(number=number, x_m=CAMERAS_M[number].imag, y_m=CAMERAS_M[number].real)
    return observations, position_m, 30 + 10 * np.sin(time_s / 6), offset_m


def compute_errors_m(estimates, position_m):
    return abs(estimates.north_m + 1j * (estimates.east_m + 150) - position_m[-len(estimates.east_m) :])


def test_an_agile_target_is_followed_despite_outliers_with_calibrated_intervals():
    observations, position_m, *_ = simulate_drone()
    observations.bearing_rad[100::97] += 0.5
    fit = tracking.Reconstruction(effort=0.3).fit_track(observations)
    assert fit.estimate_legs().motion == "continuous" and fit.is_outlier[100::97].all() and fit.is_outlier.sum() < 15
    assert np.median(abs(fit.estimate_states()[0] - position_m)) < 0.2
    low_m, _, high_m = fit.compute_quantiles().range_m.T
    assert np.mean((low_m < abs(position_m - 150j)) & (abs(position_m - 150j) < high_m)) > 0.85
    assert np.median(high_m - low_m) < 1


def test_elevations_give_the_height():
    observations, position_m, height_m, offset_m = simulate_drone()
    elevation_rad = np.arctan2(height_m - 2, abs(offset_m)) + np.random.default_rng(2).normal(0, 0.1 * DEGREE, 900)
    observations = observations.with_heights(sensor_z_m=2).with_measurements(tracking.Elevation(), elevation_rad, 0)
    estimates = tma.estimate(observations, "reconstruction", effort=0.3)
    assert np.median(compute_errors_m(estimates, position_m)) < 0.2 > np.median(abs(estimates.up_m - height_m))


def test_one_fixed_sensor_follows_an_agile_target_by_its_ranges():
    observations, position_m, _, offset_m = simulate_drone(camera_count=1)
    range_m = abs(offset_m) + np.random.default_rng(2).normal(0, 0.5, 900)
    estimates = tma.estimate(
        observations.with_measurements(tracking.Range(), range_m, 0.5), "reconstruction", effort=0.3
    )
    assert np.median(compute_errors_m(estimates, position_m)) < 0.5


def test_the_causal_estimator_filters_continuous_motion_and_ignores_later_rows():
    observations, position_m, *_ = simulate_drone(640)
    observations = observations._replace(zig_index=np.array([519])).validate_columns()
    estimates = tma.estimate(observations, "adaptive", effort=0.3)
    assert np.median(compute_errors_m(estimates, position_m)) < 1
    truncated = tma.estimate(observations.take(np.array([0]), np.array([560])), "adaptive", effort=0.3)
    np.testing.assert_allclose(truncated.east_m, estimates.east_m[:40])


def test_one_observer_follows_more_manoeuvres_than_one_window_can_hold():
    time_s, rng = np.arange(0, 8 * 3600.0, 20), np.random.default_rng(0)
    own_m = 2500 * np.exp(1j * time_s / 200)
    velocity_mps = 4 * np.exp(1j * np.radians(100) * (time_s // 720))
    position_m = 6000 + 20 * np.cumsum(velocity_mps)
    bearing_rad, zeros = np.angle(position_m - own_m) + rng.normal(0, 0.2 * DEGREE, len(time_s)), 0 * time_s
    observations = tma.Observations(
        [0, len(time_s)], [-1], [np.nan], time_s, own_m.imag, own_m.real, zeros, zeros, bearing_rad
    )
    fit = tracking.Reconstruction(effort=1).fit_track(observations)
    assert 36 <= len(fit.estimate_legs().start_s) <= 44 and not fit.is_at_manoeuvre_limit
    assert np.median(abs(fit.estimate_states()[0] - position_m)) < 100


@pytest.mark.filterwarnings("error")
def test_a_singular_smoother_leaves_the_answer_of_the_bearings(monkeypatch):
    time_s, sensor = np.arange(90.0), np.arange(90) % 3
    offset_m = 20 + 10j - CAMERAS_M[sensor]
    bearing_deg = np.angle(offset_m, deg=True) + np.random.default_rng(0).normal(0, 0.3, 90)
    recording = tma.Recording(
        *(time_s, CAMERAS_M[sensor].imag, CAMERAS_M[sensor].real, bearing_deg),
        sensor=sensor,
        elevation_deg=np.degrees(np.arctan2(30, abs(offset_m))),
    )

    def run_singular_smoother(*arguments):
        return [np.nan * array for array in kalman.run_smoother(*arguments)]

    monkeypatch.setattr("tma.tracking.adaptive.continuous.fit.run_smoother", run_singular_smoother)
    position = tma.solve(recording, stationary=True).position
    assert (position.x_m, position.y_m, position.height_m) == (pytest.approx(10, abs=2), pytest.approx(20, abs=2), None)
