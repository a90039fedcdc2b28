"""The literature's baselines against Stone Soup, against their papers' equations, and on the papers' problems."""

from functools import cache

import numpy as np
import pytest
from scipy.stats import norm

import tma
from tests.helpers import reference_baselines
from tests.helpers.reference_estimators import wrap_angle
from tests.tracking.test_contract import transform_scene

NOISE = {"process_noise_m2_s3": 1e-3}
BROAD = {"ignore_prior": True, "initial_range_km": [1, 25], "target_speed_kt": [0, 25]}


@cache
def simulate_leong(number, count=60):
    return tma.simulate(f"leong-{number}", count, seed=5)


def get_single_run(index=0):
    return simulate_leong(1).observations.take(np.array([index])).whole_track()


def get_absolute_states(observations, estimates):
    rows = observations.scored_rows
    return np.stack(
        [
            estimates.east_m + observations.own_x_m[rows],
            estimates.north_m + observations.own_y_m[rows],
            *estimates[2:4],
        ],
        axis=1,
    )


def assert_moments_close(observations, estimates, means, covariances, tolerance=1e-6):
    """Compare the last rows of `estimates` with `means` and `covariances`, in units of the standard deviations."""
    sds, last_rows = np.sqrt(np.einsum("rii->ri", covariances)), slice(-len(means), None)
    assert abs((get_absolute_states(observations, estimates)[last_rows] - means) / sds).max() < tolerance
    assert (
        abs((estimates.covariance_matrices[last_rows] - covariances) / sds[:, None] / sds[:, :, None]).max() < tolerance
    )


def compute_final_errors(scenarios, estimates):
    """Return each run's final position error and NEES."""
    observations, last_rows = scenarios.observations, scenarios.observations.scored_starts[1:] - 1
    errors = (
        get_absolute_states(observations, estimates)[last_rows]
        - np.array(scenarios.truth).T[observations.starts[1:] - 1]
    )
    nees = np.einsum(
        "ri,ri->r", errors, np.linalg.solve(estimates.covariance_matrices[last_rows], errors[..., None])[..., 0]
    )
    return np.hypot(*errors.T[:2]), nees


@pytest.mark.parametrize("kind", ["ukf", "ckf"])
def test_the_sigma_point_filters_and_their_smoothers_agree_with_stone_soup(kind):
    observations = get_single_run()
    settings = NOISE | {"axes": "east_north"} | ({"alpha": 0.8} if kind == "ukf" else {})
    for smooth, expected in enumerate(reference_baselines.run_stone_soup_sigma_points(observations, kind, 1e-3)):
        assert_moments_close(observations, tma.estimate(observations, kind, smooth=bool(smooth), **settings), *expected)


def test_line_of_sight_axes_equal_east_north_axes_when_the_target_is_due_east():
    observations = get_single_run().take(np.array([0]), np.array([2]))
    east_m, north_m = (reference_baselines.build_motion_matrices(60, 0)[0] @ observations.prior.mean[0])[:2] - (
        observations.own_x_m[1],
        observations.own_y_m[1],
    )
    angle = np.pi / 2 - np.arctan2(east_m, north_m)
    rotation = np.kron(np.eye(2), [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    prior = observations.prior._replace(
        mean=observations.prior.mean @ rotation.T, covariance=rotation @ observations.prior.covariance @ rotation.T
    )
    expected = tma.estimate(transform_scene(observations, angle, 0)._replace(prior=prior), "ckf", axes="east_north")
    np.testing.assert_allclose(tma.estimate(observations, "ckf").range_sd_m, expected.range_sd_m, rtol=1e-9)
    np.testing.assert_allclose(tma.estimate(observations, "ckf").range_m, expected.range_m, rtol=1e-9)
    assert tma.estimate(observations, "ckf", axes="east_north").range_m[1] != pytest.approx(
        expected.range_m[1], rel=1e-6
    )


def compute_numerical_jacobian(function, point):
    steps = np.diag(1e-5 * np.maximum(abs(point), 1e-5))
    return np.stack([(function(point + step) - function(point - step)) / (2 * step.sum()) for step in steps], axis=1)


@pytest.mark.parametrize(
    ("kind", "transform", "inverse_transform"),
    [("log_polar_ekf", np.log, np.exp), ("modified_polar_ekf", np.reciprocal, np.reciprocal)],
)
def test_the_polar_filters_are_extended_kalman_filters_in_their_own_coordinates(kind, transform, inverse_transform):
    observations = get_single_run(1).take(np.array([0]), np.array([18]))
    transition, noise = reference_baselines.build_motion_matrices(60, 1e-3)
    ownship = np.array(observations[4:8]).T

    def to_polar(state):
        position = complex(state[1], state[0])
        rate = complex(state[3], state[2]) / position
        return np.array([np.angle(position), transform(abs(position)), rate.real, rate.imag])

    def to_cartesian(state):
        position = inverse_transform(state[1]) * np.exp(1j * state[0])
        velocity = complex(*state[2:]) * position
        return np.array([position.imag, position.real, velocity.imag, velocity.real])

    jacobian = compute_numerical_jacobian(to_polar, observations.prior.mean[0] - ownship[0])
    mean = to_polar(observations.prior.mean[0] - ownship[0])
    covariance = jacobian @ observations.prior.covariance[0] @ jacobian.T
    for row in range(1, len(ownship)):

        def propagate_state(state, row=row):
            return to_polar(transition @ (to_cartesian(state) + ownship[row - 1]) - ownship[row])

        transition_jacobian, mean = compute_numerical_jacobian(propagate_state, mean), propagate_state(mean)
        jacobian = compute_numerical_jacobian(to_polar, to_cartesian(mean))
        covariance = transition_jacobian @ covariance @ transition_jacobian.T + jacobian @ noise @ jacobian.T
        gain = covariance[0] / (covariance[0, 0] + observations.sigma_rad[0] ** 2)
        mean = mean + gain * wrap_angle(observations.bearing_rad[row] - mean[0])
        covariance = covariance - np.outer(gain, covariance[0])
    jacobian = compute_numerical_jacobian(to_cartesian, mean)
    expected = (to_cartesian(mean) + ownship[-1])[None], (jacobian @ covariance @ jacobian.T)[None]
    assert_moments_close(observations, tma.estimate(observations, kind, **NOISE), *expected, tolerance=1e-3)


def test_the_shifted_rayleigh_filter_follows_its_papers_equations():
    observations, (transition, noise) = get_single_run(), reference_baselines.build_motion_matrices(60, 1e-3)
    mean, covariance = observations.prior.mean[0], observations.prior.covariance[0]
    for row in range(1, len(observations.time_s)):
        mean, covariance = transition @ mean, transition @ covariance @ transition.T + noise
        position = mean[:2] - (observations.own_x_m[row], observations.own_y_m[row])
        unit = np.sin(observations.bearing_rad[row] + [0, np.pi / 2])
        position_noise_variance = observations.sigma_rad[0] ** 2 * (position @ position + np.trace(covariance[:2, :2]))
        inverse = np.linalg.inv(covariance[:2, :2] + position_noise_variance * np.eye(2))
        gain, a = covariance[:, :2] @ inverse, unit @ inverse @ unit
        u = unit @ inverse @ position / np.sqrt(a)
        rho = (u * norm.pdf(u) + (u**2 + 1) * norm.cdf(u)) / (norm.pdf(u) + u * norm.cdf(u))
        mean = mean + gain @ (rho * unit / np.sqrt(a) - position)
        covariance = (
            covariance - gain @ covariance[:2] + (2 + u * rho - rho**2) / a * np.outer(gain @ unit, gain @ unit)
        )
    assert_moments_close(
        observations, tma.estimate(observations, "shifted_rayleigh", **NOISE), mean[None], covariance[None]
    )


@pytest.mark.parametrize(("kind", "settings"), [("ckf", {}), ("particle", {"particles": 20_000})])
def test_a_bearing_that_the_prior_includes_is_not_used_again(kind, settings):
    observations = get_single_run().take(np.array([0]), np.array([1]))
    across = np.array([np.cos(observations.bearing_rad[0]), -np.sin(observations.bearing_rad[0]), 0, 0])
    without_bearing = observations._replace(prior=observations.prior._replace(includes_bearing=np.zeros(1)))
    once, twice = (
        across @ tma.estimate(s, kind, **settings).covariance_matrices[0] @ across
        for s in (observations, without_bearing)
    )
    assert once == pytest.approx(across @ observations.prior.covariance[0] @ across, rel=0.05) and twice < 0.75 * once


@pytest.mark.parametrize("kind", ["ekf", "imm", "ukf", "range_parameterised"])
def test_every_filter_starts_from_the_prior_at_the_first_bearing(kind):
    observations = get_single_run()
    observations.bearing_rad[:2] = np.nan
    estimates = tma.estimate(observations, kind)
    assert not estimates.converged[:2].any() and estimates.converged[2]
    assert estimates.vx_mps[2] == pytest.approx(observations.prior.mean[0, 2])
    assert estimates.range_sd_m[2] == pytest.approx(2000, rel=0.15)
    without_prior = tma.estimate(observations, kind, ignore_prior=True)
    np.testing.assert_equal(tuple(without_prior), tuple(tma.estimate(observations._replace(prior=None), kind)))


@pytest.mark.parametrize("number", [1, 2])
@pytest.mark.parametrize(("kind", "settings"), [("range_parameterised", {}), ("particle", {"particles": 5000})])
def test_with_broad_priors_the_bank_and_the_particles_are_near_least_squares(number, kind, settings):
    scenarios = simulate_leong(number)
    errors, nees = compute_final_errors(scenarios, tma.estimate(scenarios.observations, kind, **BROAD, **settings))
    classical, _ = compute_final_errors(scenarios, tma.estimate(scenarios.observations, "least_squares"))
    assert np.median(errors) < 1.5 * np.median(classical) and 1 < np.median(nees) < 10


def test_instruments_remove_the_pseudolinear_bias():
    scenarios = simulate_leong(2)
    observations, last_rows = scenarios.observations, scenarios.observations.scored_starts[1:] - 1
    pseudolinear, instrumental, least_squares = (
        tma.estimate(observations, kind).select_rows(last_rows)
        for kind in ("pseudolinear", "instrumental", "least_squares")
    )
    assert np.median(pseudolinear.range_m / least_squares.range_m) < 0.96 and np.isnan(pseudolinear.range_sd_m).all()
    np.testing.assert_allclose(instrumental.range_m, least_squares.range_m, rtol=2e-3)
    np.testing.assert_allclose(instrumental.range_sd_m, least_squares.range_sd_m, rtol=0.02)


def test_the_pseudolinear_fit_solves_its_linear_equations():
    observations = get_single_run()
    normals = np.stack([np.cos(observations.bearing_rad), -np.sin(observations.bearing_rad)], axis=1)
    matrix = np.hstack([normals, normals * (observations.time_s - observations.time_s[-1])[:, None]])
    expected = np.linalg.lstsq(matrix, (normals * np.array(observations[4:6]).T).sum(axis=1))[0]
    estimates = tma.estimate(observations, "pseudolinear")
    np.testing.assert_allclose(get_absolute_states(observations, estimates)[-1], expected, rtol=1e-7)
    assert not estimates.converged[:13].any()  # Until ownship turns, its own track fits every bearing.


def test_turn_models_let_the_particles_follow_a_turn():
    target = {"course_deg": 200, "speed_kt": 12, "legs": [{"duration_s": 600, "turn_deg": 90, "turn_rate_deg_s": 0.5}]}
    sensors = {"hull": {}, "buoy": {"platform": {"range_km": 6, "bearing_deg": 170}}}
    ranges = {"extends": "leong-1", "interval_s": 20, "duration_s": 1000, "target": target, "sensors": sensors}
    scenarios = tma.simulate(ranges, 10, seed=5)
    straight, right, left = (
        np.median(
            compute_final_errors(scenarios, tma.estimate(scenarios.observations, "particle", turn_rates_deg_s=rates))[0]
        )
        for rates in ([], [0.5], [-0.5])
    )
    assert right < 0.5 * min(straight, left)


def test_a_bank_that_models_a_correlated_error_has_a_consistent_covariance():
    correlated_error = [{"sigma_deg": 1, "time_constant_s": 600}]
    scenarios = tma.simulate(
        {"extends": "leong-1", "bearing_sigma_deg": 0.3, "correlated_error": correlated_error}, 60, seed=5
    )
    modelled, unmodelled = (
        compute_final_errors(
            scenarios, tma.estimate(scenarios.observations, "range_parameterised", correlated_error=terms)
        )[1]
        for terms in (correlated_error, [])
    )
    assert 1.5 < np.median(modelled) < 5 and np.median(unmodelled) > 20


def test_the_two_sensor_example_gives_its_published_errors():
    """The manual gives 0.054 for the extended smoother and 0.108 for the CKF. The plan has all 1,000 runs."""
    scenarios = tma.simulate("two-sensors", 150, seed=5)
    observations, truth = scenarios.observations, np.array(scenarios.truth).T
    settings = {"acceleration_mps2": 1, "tuned_interval_s": 0.1, "noise_inflation": 1, "smooth": True}
    for published, estimates in (
        (0.054, tma.estimate(observations, "ekf", **settings)),
        (0.108, tma.estimate(observations, "ckf", process_noise_m2_s3=0.1)),
    ):
        squares = ((get_absolute_states(observations, estimates) - truth)[1::2, :2] ** 2).sum(axis=1).reshape(150, 500)
        assert np.sqrt(squares.mean(axis=1)).mean() == pytest.approx(published, rel=0.1)
