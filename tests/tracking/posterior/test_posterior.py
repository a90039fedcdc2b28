from dataclasses import asdict

import numpy as np
import pytest

from tma.errors import Refusal
from tma.tracking.observations import Observations
from tma.tracking.posterior.posterior import GridPosterior
from tma.units import DEGREE, KM, KNOT

DEFAULTS = asdict(GridPosterior())


def estimate_posterior(observations, **settings):
    return GridPosterior(**settings).compute_estimates(observations)


def simulate_scenario(
    seed, *, range_km=6.0, speed_kt=10.0, sigma_deg=1.0, row_count=100, own_mps=6.0, target_turn_deg=0.0
):
    """Simulate 1,200 s at irregular times, with two ownship turns. Return the observations and the final range."""
    rng = np.random.default_rng(seed)
    time_s = np.r_[0, np.sort(rng.uniform(0, 1200, row_count - 2)), 1200]

    def integrate_velocity(velocity):  # As north + i east.
        return np.r_[0, np.cumsum(velocity[:-1] * np.diff(time_s))]

    bearing_rad, course_rad = rng.uniform(-np.pi, np.pi, 2)
    own_velocity = own_mps * np.exp(1j * (bearing_rad + np.where((time_s > 400) & (time_s < 900), -1.2, 1.2)))
    velocity = speed_kt * KNOT * np.exp(1j * (course_rad + target_turn_deg * DEGREE * (time_s > 700)))
    own = integrate_velocity(own_velocity)
    offset = range_km * KM * np.exp(1j * bearing_rad) + integrate_velocity(velocity) - own
    bearings_rad = np.angle(offset * np.exp(1j * rng.normal(0, sigma_deg * DEGREE, row_count)))
    bearings_rad[3::11] = np.nan
    columns = time_s, own.imag, own.real, own_velocity.imag, own_velocity.real, bearings_rad
    header = np.array([0, row_count]), np.array([row_count // 2]), np.array([sigma_deg * DEGREE])
    return Observations(*header, *map(np.ascontiguousarray, columns)), abs(offset[-1])


def concatenate_scenarios(scenarios):
    return Observations.concatenate_parts([observations for observations, _ in scenarios])


def compute_final_errors(scenarios, **settings):
    """Return each scenario's final error in ln range, and its reported standard deviation."""
    observations = concatenate_scenarios(scenarios)
    last = estimate_posterior(observations, **settings).select_rows(observations.scored_starts[1:] - 1)
    return np.log(last.range_m / [range_m for _, range_m in scenarios]), last.range_sd_m / last.range_m


def compute_coverage(errors, sds):
    return np.mean(abs(errors) < 1.645 * sds)


def assert_same_bytes(a, b):
    assert [column.tobytes() for column in a] == [column.tobytes() for column in b]


def compute_weighted_quantile(values, weight, level):
    order = np.argsort(values)
    return np.interp(level, np.cumsum(weight[order]), values[order])


def sample_by_brute_force(
    observations, *, initial_range_km, target_speed_kt, prior_doubt, doubt_range_factor, sigma_weight, **_
):
    """Sample tracks from the prior. Return the final offset, velocity and weight of each non-negligible one."""
    rng, sample_count, (min_km, max_km) = np.random.default_rng(0), 1_000_000, initial_range_km
    range_factor = np.where(rng.random(sample_count) < prior_doubt, doubt_range_factor, 1)
    range_m = KM * np.exp(rng.uniform(np.log(min_km / range_factor), np.log(max_km * range_factor)))
    velocity = rng.uniform(*target_speed_kt, sample_count) * np.exp(2j * np.pi * rng.random(sample_count))
    broad = target_speed_kt[1] * (rng.normal(size=sample_count) + 1j * rng.normal(size=sample_count))
    velocity = KNOT * np.where(rng.random(sample_count) < prior_doubt, broad, velocity)
    sigma_rad = observations.sigma_rad[0]
    start = range_m * np.exp(1j * (observations.bearing_rad[0] + 4 * sigma_rad * rng.uniform(-1, 1, sample_count)))
    cost = 0
    for time_s, x_m, y_m, bearing_rad in zip(
        observations.time_s, observations.own_x_m, observations.own_y_m, observations.bearing_rad, strict=True
    ):
        offset = start + velocity * time_s - (y_m + 1j * x_m)
        if not np.isnan(bearing_rad):
            cost = cost + np.angle(offset * np.exp(-1j * bearing_rad)) ** 2
    weight = (sigma_weight + cost / sigma_rad**2) ** (-(sigma_weight + np.isfinite(observations.bearing_rad).sum()) / 2)
    is_retained = weight > 1e-6 * weight.max()
    return offset[is_retained], velocity[is_retained], weight[is_retained] / weight[is_retained].sum()


@pytest.mark.parametrize(
    ("seed", "settings"),
    [
        (1, {}),
        (2, {"prior_doubt": 0}),
        (3, {"prior_doubt": 0.3, "sigma_weight": 1}),
        (4, {"initial_range_km": [8, 9], "target_speed_kt": [9, 11]}),
    ],
)
def test_agrees_with_brute_force(seed, settings):
    observations, _ = simulate_scenario(seed, range_km=8.5, sigma_deg=5, row_count=12)
    offset, velocity, weight = sample_by_brute_force(observations, **DEFAULTS | settings)
    assert 1 / (weight @ weight) > 400
    last = estimate_posterior(observations, **settings, samples=8192).select_rows(-1)
    log_range = np.log(abs(offset))
    median = compute_weighted_quantile(log_range, weight, 0.5)
    log_sd = compute_weighted_quantile(abs(log_range - median), weight, 0.9) / 1.645
    assert np.log(last.range_m) == pytest.approx(median, abs=0.1 * log_sd)
    assert last.range_sd_m / last.range_m == pytest.approx(log_sd, rel=0.1)
    assert last.bearing_rad == pytest.approx(np.angle(weight @ (offset / abs(offset))), abs=0.5 * DEGREE)

    mean_course = np.angle(weight @ (velocity / abs(velocity)))
    course = mean_course + compute_weighted_quantile(np.angle(velocity * np.exp(-1j * mean_course)), weight, 0.5)
    expected = compute_weighted_quantile(abs(velocity), weight, 0.5) * np.exp(1j * course)
    velocity_sd = np.sqrt(weight @ abs(velocity - expected) ** 2)
    assert abs(last.vy_mps + 1j * last.vx_mps - expected) < 0.1 * velocity_sd
    assert last.velocity_sd_mps == pytest.approx(velocity_sd, rel=0.1)


@pytest.mark.parametrize("sigma_factor", [1, 0.5, 2])
def test_intervals_cover_targets_drawn_from_the_prior_even_if_sigma_is_misstated(sigma_factor):
    rng = np.random.default_rng(5)
    scenarios = [simulate_scenario(i, range_km=2 * 10 ** rng.random(), speed_kt=rng.uniform(3, 20)) for i in range(300)]
    scenarios = [
        (observations._replace(sigma_rad=sigma_factor * observations.sigma_rad), range_m)
        for observations, range_m in scenarios
    ]
    assert 0.85 < compute_coverage(*compute_final_errors(scenarios)) < 0.97


def test_covariance_matches_the_errors_where_the_posterior_is_gaussian():
    distances = []
    for seed in range(100):
        clean = estimate_posterior(simulate_scenario(seed, sigma_deg=0)[0]).select_rows(slice(-1, None))
        noisy = estimate_posterior(simulate_scenario(seed, sigma_deg=0.1)[0]).select_rows(slice(-1, None))
        error = (np.array(noisy[:4]) - np.array(clean[:4]))[:, 0]
        distances.append(error @ np.linalg.solve(noisy.covariance_matrices[0], error))
    assert 2.6 < np.median(distances) < 4.2  # The median of χ² on four degrees of freedom is 3.36.


def test_noise_free_bearings_give_the_truth():
    errors, _ = compute_final_errors([simulate_scenario(seed, sigma_deg=0, range_km=1.5 + seed) for seed in range(30)])
    assert abs(errors).max() < 1e-3


@pytest.mark.parametrize("outside", [{"range_km": 30}, {"range_km": 1}, {"speed_kt": 30}, {"speed_kt": 0}])
def test_precise_bearings_override_the_prior(outside):
    errors, _ = compute_final_errors([simulate_scenario(seed, sigma_deg=0.05, **outside) for seed in range(20)])
    assert np.isfinite(errors).all()
    assert np.median(abs(errors)) < 0.03


def test_a_turning_target_gets_an_estimate_with_wider_intervals():
    _, steady = compute_final_errors([simulate_scenario(seed, sigma_deg=0.2) for seed in range(30)])
    errors, turning = compute_final_errors(
        [simulate_scenario(seed, sigma_deg=0.2, target_turn_deg=90) for seed in range(30)]
    )
    assert np.isfinite(errors).all()
    assert np.median(turning) > 1.5 * np.median(steady)


def test_a_scenario_gives_the_same_bytes_in_any_batch():
    scenarios = [simulate_scenario(seed, row_count=40 + 7 * seed) for seed in range(4)]
    observations = concatenate_scenarios(scenarios)
    batched = estimate_posterior(observations)
    for i, (single, _) in enumerate(scenarios):
        assert_same_bytes(
            estimate_posterior(single), batched.select_rows(slice(*observations.scored_starts[i : i + 2]))
        )


@pytest.mark.parametrize("row_count", [51, 52, 77])
def test_later_bearings_change_no_earlier_row(row_count):
    observations, _ = simulate_scenario(6)
    assert_same_bytes(
        estimate_posterior(observations.take(np.array([0]), np.array([row_count]))),
        estimate_posterior(observations).select_rows(slice(row_count - 51)),
    )


@pytest.mark.parametrize("mirror", [1, -1])
def test_the_estimate_is_equivariant_under_rotation_translation_and_reflection(mirror):
    observations, angle = concatenate_scenarios([simulate_scenario(seed) for seed in range(10)]), 2.1
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]) @ np.diag([mirror, 1])
    x_m, y_m = rotation @ [observations.own_x_m, observations.own_y_m]
    velocity = rotation @ [observations.own_vx_mps, observations.own_vy_mps]
    columns = observations.time_s + 1e4, x_m + 3e4, y_m - 5e4, *velocity, mirror * observations.bearing_rad + angle
    before = estimate_posterior(observations)
    after = estimate_posterior(Observations(*observations[:3], *columns))
    state_rotation = np.kron(np.eye(2), rotation)
    assert before.converged.all()
    np.testing.assert_allclose(after[:4], state_rotation @ before[:4], rtol=1e-6, atol=1e-6)
    np.testing.assert_allclose(
        after.covariance_matrices, state_rotation @ before.covariance_matrices @ state_rotation.T, 1e-5, 1e-6
    )


def test_rows_before_the_first_bearing_fail_and_the_next_returns_the_prior_median():
    observations, _ = simulate_scenario(7)
    observations.bearing_rad[:60] = np.nan
    estimates = estimate_posterior(observations, samples=8192)
    assert estimates.converged.tolist() == [False] * 9 + [True] * 40
    assert estimates.range_m[9] == pytest.approx(np.sqrt(2 * 20) * KM, rel=0.05)
    assert estimates.speed_mps[9] == pytest.approx((3 + 20) / 2 * KNOT, rel=0.05)


@pytest.mark.parametrize(
    "change",
    [
        {"own_x_m": 0.0, "own_y_m": 0.0},
        {"own_x_m": 0.0, "own_y_m": 0.0, "bearing_rad": 1.0, "sigma_rad": 0.0},
        {"sigma_rad": 0.0},
        {"time_s": 0.0},
        {"time_s": np.arange(100) // 4 * 48.0},
        {"bearing_rad": np.random.default_rng(8).uniform(-np.pi, np.pi, 100)},
    ],
)
def test_degenerate_input_gets_a_finite_estimate(change):
    observations, _ = simulate_scenario(8)
    estimates = estimate_posterior(
        observations._replace(**{name: np.full_like(getattr(observations, name), v) for name, v in change.items()})
    )
    assert estimates.converged.all()
    assert all(np.isfinite(column).all() for column in estimates)


@pytest.mark.parametrize("missing", ["bearing_rad", "sigma_rad", "own_x_m", "time_s"])
def test_unusable_input_is_flagged_and_affects_no_other_scenario(missing):
    observations, _ = simulate_scenario(9)
    invalid = observations._replace(**{missing: np.full_like(getattr(observations, missing), np.nan)})
    estimates = estimate_posterior(concatenate_scenarios([(invalid, 0), (observations, 0)]))
    assert not estimates.converged[:49].any()
    assert_same_bytes(estimates.select_rows(slice(49, None)), estimate_posterior(observations))


def test_only_the_row_with_neither_bearing_nor_position_fails():
    observations, _ = simulate_scenario(9)
    observations.bearing_rad[60] = observations.own_x_m[60] = np.nan
    assert np.flatnonzero(~estimate_posterior(observations).converged).tolist() == [9]


def test_a_zero_width_prior_fixes_the_speed():
    estimates = estimate_posterior(simulate_scenario(10)[0], target_speed_kt=[10, 10], initial_range_km=[6, 6])
    np.testing.assert_allclose(estimates.speed_mps, 10 * KNOT, rtol=0.05)


def test_a_reversed_prior_is_refused():
    with pytest.raises(Refusal, match=r"target_speed_kt as \[low, high\], but found \[20, 3\]"):
        estimate_posterior(simulate_scenario(10)[0], target_speed_kt=[20, 3])


def test_a_maximum_speed_of_zero_is_refused():
    with pytest.raises(Refusal, match=r"target_speed_kt of more than 0, found \(0.0, 0.0\)"):
        estimate_posterior(simulate_scenario(10)[0], target_speed_kt=[0, 0])
