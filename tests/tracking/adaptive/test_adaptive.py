from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import multivariate_normal

import tma
from tma.jit.lanes import allocate_lanes
from tma.tracking.adaptive import noise
from tma.tracking.adaptive.assumptions import Assumptions
from tma.tracking.adaptive.averages import CHANNEL, Averages
from tma.tracking.adaptive.estimators import Adaptive, ManoeuvreRate, Reconstruction
from tma.tracking.adaptive.forecast import propagate_samples
from tma.tracking.adaptive.measurements import build_measurements
from tma.tracking.adaptive.posterior import infer_posterior
from tma.tracking.adaptive.sampler import extract_fits
from tma.tracking.adaptive.summary import summarise_magnitudes
from tma.tracking.preprocessing.noise import estimate_white_noise
from tma.tracking.preprocessing.outliers import detect_outliers
from tma.units import DEGREE, KNOT

TIME_S = np.arange(0, 2401.0, 10)


def simulate_track(start_m, speed_mps, *legs):
    """Return a constant-speed track, as north + i east. Each of `legs` is (start_s, course_deg)."""
    starts_s, courses_deg = np.transpose(legs)
    course_deg = courses_deg[np.searchsorted(starts_s, TIME_S, side="right") - 1]
    velocity = speed_mps * np.exp(1j * np.radians(course_deg))
    return SimpleNamespace(position=start_m + 10 * (np.cumsum(velocity) - velocity), velocity=velocity)


OWNSHIP = simulate_track(0, 6, (0, 70), (480, -50), (960, 60), (1440, -60), (1920, 50))
TURNING_TARGET = simulate_track(7000 + 1000j, 5, (0, 100), (1200, 200))


def simulate_observations(target, ownship=OWNSHIP, sigma_deg=0.3, seed=0):
    bearing_rad = np.angle(target.position - ownship.position) + np.random.default_rng(seed).normal(
        0, sigma_deg * DEGREE, 241
    )
    own_columns = ownship.position.imag, ownship.position.real, ownship.velocity.imag, ownship.velocity.real
    return tma.Observations([0, 241], [-1], [sigma_deg * DEGREE], TIME_S, *own_columns, bearing_rad).validate_columns()


def compute_range_errors(estimates, target, ownship=OWNSHIP):
    return estimates.range_m / abs(target.position - ownship.position)[-len(estimates.range_m) :] - 1


@pytest.mark.parametrize(
    ("drift_sd", "presence_score"), [(0, 2), (0.7, 2), (0.7, 0)], ids=["bearing", "noisy tone", "tone"]
)
def test_whitening_gives_the_density_of_the_full_covariance_matrix(drift_sd, presence_score):
    rng = np.random.default_rng(0)
    time, counts, errors = np.sort(rng.random(40)), rng.integers(1, 5, 40).astype(float), rng.normal(size=40)
    channels = np.array([(0, 0, 40, 1.0, 0.3, 0.2, 0.3, 0.5, np.nan, 0.008, 0, drift_sd, 1.0)], CHANNEL)
    scores, zeros = np.array([[0.5, presence_score, -0.3, 1, 0.2, -1, 2, 0.4, 0]]), np.zeros(40, complex)
    gains, system = np.empty((40, noise.FILTER_COLUMN_COUNT)), allocate_lanes(40, 1)
    system[:, 0] = errors
    averages = Averages(time, *[zeros] * 3, counts, 40, 0, 1.0, channels)
    log_sd_sum = noise.compute_whitening_gains(averages, scores, 0.4, gains)
    noise.whiten_system(channels, gains, system, 1)

    white_sd, fast_sd, fast_tau, slow_sd, slow_tau, bias_sd = noise.tabulate_noise(channels, scores[None], 0)[:, 0]
    lag, linear, quadratic = abs(time[:, None] - time), 1 + time, 1 + 2 * (time - 0.5) ** 2
    fast = np.exp(-lag / fast_tau) if presence_score else np.outer(quadratic, quadratic)
    slow = np.outer(linear, linear) if drift_sd else np.exp(-lag / slow_tau)
    covariance = fast_sd**2 * fast + slow_sd**2 * slow + bias_sd**2 + np.diag(white_sd**2 / counts + 0.4**2)
    assert min(fast_sd, slow_sd, bias_sd) > 0.2
    assert -log_sd_sum - np.sum(system**2) / 2 - 20 * np.log(2 * np.pi) == pytest.approx(
        multivariate_normal(cov=covariance).logpdf(errors)
    )


def test_steady_reconstruction_matches_least_squares_and_its_uncertainty():
    observations = simulate_observations(simulate_track(7000 + 1000j, 5, (0, 100)))._replace(zig_index=np.array([239]))
    estimates = tma.estimate(observations, "reconstruction", manoeuvres={"per_hour": 0})
    least_squares = tma.estimate(observations, "least_squares")
    assert abs(estimates.range_m - least_squares.range_m) < 0.3 * least_squares.range_sd_m
    assert estimates.range_sd_m == pytest.approx(1.1 * least_squares.range_sd_m, rel=0.15)


def test_smoothing_corrects_the_turn_that_the_filtered_track_overshoots():
    observations = simulate_observations(TURNING_TARGET)._replace(zig_index=np.array([120]))
    smoothed, filtered = (tma.estimate(observations, kind) for kind in ("reconstruction", "adaptive"))
    assert abs(compute_range_errors(smoothed, TURNING_TARGET)).max() < 0.04
    assert abs(compute_range_errors(filtered, TURNING_TARGET)[-1]) < 0.06
    row_after_turn = 5
    assert np.degrees(smoothed.course_rad[row_after_turn]) % 360 == pytest.approx(200, abs=25)
    assert np.degrees(filtered.course_rad[row_after_turn]) % 360 < 150


def test_adaptive_tracks_the_bearings_with_one_refit_per_doubling():
    observations = simulate_observations(TURNING_TARGET)._replace(zig_index=np.array([127]))
    # The only scheduled fit is 80 s into the turn.
    estimates = tma.estimate(observations, "adaptive", refits_per_doubling=1)
    residual_rad = np.angle(np.exp(1j * estimates.bearing_rad) / (TURNING_TARGET.position - OWNSHIP.position)[128:])
    assert abs(residual_rad).max() < 1 * DEGREE


def test_an_estimate_is_independent_of_the_requested_rows():
    observations = simulate_observations(TURNING_TARGET)
    early, late = (
        tma.estimate(observations._replace(zig_index=np.array([row])), "adaptive", effort=0.1) for row in (99, 199)
    )
    np.testing.assert_array_equal(early.range_m[100:], late.range_m)


@pytest.mark.parametrize(("per_hour", "min_count", "max_count"), [(0, 0, 0), (3, 1.35, 1.65), (None, 0.1, 1.3)])
def test_propagated_draws_manoeuvre_at_their_posterior_rate(per_hour, min_count, max_count):
    measurements = build_measurements(simulate_observations(simulate_track(7000 + 1000j, 5, (0, 100))), Assumptions())
    fitted = infer_posterior(measurements, Assumptions(manoeuvres_per_hour=per_hour, effort=0.3))
    propagated = propagate_samples(fitted, measurements.time_s[-1] + 1800)
    assert min_count <= (propagated.draws.header["leg_count"] - fitted.draws.header["leg_count"]).mean() <= max_count
    np.testing.assert_array_equal(
        propagated.evaluate_tracks(measurements.time_s), fitted.evaluate_tracks(measurements.time_s)
    )


def test_a_warm_started_search_agrees_with_a_cold_start():
    measurements = build_measurements(simulate_observations(TURNING_TARGET), Assumptions())
    previous = infer_posterior(measurements.select_rows(slice(225)), Assumptions())
    warm_started = infer_posterior(
        measurements, Assumptions(effort=0.01), previous._replace(draws=extract_fits(previous.draws))
    )
    warm_distance, cold_distance = (
        abs(posterior.evaluate_tracks(measurements.time_s[-1:])[0])
        for posterior in (warm_started, infer_posterior(measurements, Assumptions()))
    )
    assert abs(np.median(warm_distance) - np.median(cold_distance)) < cold_distance.std()


def test_the_speed_estimate_is_the_mode_of_the_draws():
    speeds = np.append(np.random.default_rng(0).normal(5, 0.1, 230), np.linspace(5, 12, 282))
    assert np.median(speeds) > 5.6
    assert summarise_magnitudes(speeds[None].astype(complex))[0, 1] == pytest.approx(5, abs=0.1)


def test_the_intervals_have_ninety_percent_coverage():
    ranges = {"extends": "phase4", "bearing_sigma_deg": 1, "manoeuvres": {"after_zig_s": 0}}
    scenarios = tma.simulate(ranges, 60, seed=41)
    observations = scenarios.observations._replace(zig_index=scenarios.observations.lengths - 2)
    estimates = tma.estimate(observations, "reconstruction", effort=0.4)
    scores = abs(np.log(estimates.range_m / scenarios.range_m[observations.scored_rows])) / (
        estimates.range_sd_m / estimates.range_m
    )
    assert np.mean(scores < 1.645) > 0.8 and np.mean(scores < 0.2) < 0.5


@pytest.mark.parametrize("scale", [1 / 1024, 64])
def test_the_estimate_scales_with_the_geometry(scale):
    def scale_track(track):
        return SimpleNamespace(position=scale * track.position, velocity=scale * track.velocity)

    unscaled = tma.estimate(simulate_observations(TURNING_TARGET), "reconstruction", effort=0.3)
    estimates = tma.estimate(
        simulate_observations(scale_track(TURNING_TARGET), scale_track(OWNSHIP)), "reconstruction", effort=0.3
    )
    np.testing.assert_allclose(
        [estimates.range_m, estimates.range_sd_m], scale * np.array([unscaled.range_m, unscaled.range_sd_m])
    )


@pytest.mark.parametrize("count", [30, 100])
def test_many_sensors_with_a_few_bearings_each_give_the_track(count):
    number, (north_m, east_m) = np.arange(241) % count, np.random.default_rng(0).uniform(0, 9000, (2, count))
    buoys = SimpleNamespace(position=(north_m + 1j * east_m)[number], velocity=np.zeros(241, complex))
    estimates = tma.estimate(
        simulate_observations(TURNING_TARGET, buoys).with_sensors(number=number), "reconstruction", effort=1
    )
    assert np.median(abs(compute_range_errors(estimates, TURNING_TARGET, buoys))) < 0.005


def test_a_declared_speed_or_range_makes_range_observable_on_one_leg():
    ownship, target = simulate_track(0, 6, (0, 90)), simulate_track(6000 + 4000j, 0, (0, 0))
    observations = simulate_observations(target, ownship)._replace(zig_index=np.array([239]))
    stationary = tma.estimate(observations, "reconstruction", effort=1, target_speed_kt=[0, 0])
    assert abs(compute_range_errors(stationary, target, ownship)) < 0.005 and stationary.speed_mps == 0

    target = simulate_track(6000 + 4000j, 10 * KNOT, (0, 250))
    observations = simulate_observations(target, ownship)._replace(zig_index=np.array([239]))
    first_km = abs(target.position[0]) / 1000
    for settings in ({"target_speed_kt": [10, 10]}, {"initial_range_km": [first_km, first_km]}):
        estimates = tma.estimate(observations, "reconstruction", effort=1, manoeuvres={"per_hour": 0}, **settings)
        assert abs(compute_range_errors(estimates, target, ownship)) < 0.03, settings


def test_frequency_reduces_range_uncertainty_and_a_spurious_one_is_ignored():
    target = simulate_track(9000 + 1000j, 5, (0, 100))
    observations = simulate_observations(target, sigma_deg=2)._replace(zig_index=np.array([239]))
    offset = target.position - OWNSHIP.position
    rate_mps = ((target.velocity - OWNSHIP.velocity) * offset.conj()).real / abs(offset)
    noise_hz = np.random.default_rng(1).normal(0, 0.02, 241)
    bearings_only, with_frequency, with_spurious_frequency = (
        tma.estimate(
            observations.with_sensors(frequency_hz=hz + noise_hz, frequency_sigma_hz=0.02),
            "reconstruction",
            effort=1,
        )
        for hz in (np.nan, 400 * (1 - rate_mps / 1500), 400)
    )
    assert (
        with_frequency.range_sd_m < bearings_only.range_sd_m / 3
        and abs(compute_range_errors(with_frequency, target)) < 0.02
    )
    assert with_spurious_frequency.range_m == bearings_only.range_m


def test_frequency_from_two_sensors_is_used_and_a_spurious_one_is_ignored():
    target, number = simulate_track(3000, 5, (0, 90)), np.arange(241) % 2
    buoys = SimpleNamespace(position=3000j * number, velocity=np.zeros(241, complex))
    observations = simulate_observations(target, buoys).with_sensors(number=number)
    offset = target.position - buoys.position
    rate_mps, noise_hz = (target.velocity * offset.conj()).real / abs(offset), np.random.default_rng(1).normal(size=241)
    for hz, expected_count in (400 * (1 - rate_mps / 1500), 2), (400, 0):
        measurements = build_measurements(observations.with_sensors(frequency_hz=hz + 0.1 * noise_hz), Assumptions())
        assert len(infer_posterior(measurements, Assumptions()).channels.range_rates) == expected_count


@pytest.mark.parametrize("rows", [[0], [100], [240], range(60, 70), range(235, 241)])
def test_outliers_and_bursts_are_detected(rows):
    bearing_rad, rows = simulate_observations(TURNING_TARGET, sigma_deg=0.5).bearing_rad, list(rows)
    bearing_rad[rows] += 12 * DEGREE
    noise_rad = estimate_white_noise(TIME_S, bearing_rad)
    assert noise_rad == pytest.approx(0.5 * DEGREE, rel=0.15)
    assert np.flatnonzero(detect_outliers(TIME_S, bearing_rad, noise_rad)).tolist() == rows


@pytest.mark.parametrize("first_row", [10, 28, 44])
def test_a_burst_is_detected_among_sparse_bearings_with_a_nonlinear_trend(first_row):
    bearing_rad = simulate_observations(TURNING_TARGET, sigma_deg=0.5).bearing_rad[::4]
    bearing_rad[first_row : first_row + 9] += 15 * DEGREE
    assert np.flatnonzero(detect_outliers(TIME_S[::4], bearing_rad, 0.5 * DEGREE)).tolist() == list(
        range(first_row, first_row + 9)
    )


@pytest.mark.parametrize("closest_row", [3, 15, 25, 28])
def test_a_close_pass_is_not_flagged_as_outliers(closest_row):
    time_s = 60 * np.arange(31.0)
    bearing_rad = np.angle(500 + 8j * (time_s - 60 * closest_row - 20))
    assert not detect_outliers(time_s, bearing_rad, 1 * DEGREE).any()


@pytest.mark.parametrize("kind", ["adaptive", "reconstruction"])
def test_rounding_errors_do_not_change_the_velocity(kind):
    """Another CPU rounds differently. A stopped target's course must not be the direction of a rounding error."""
    observations = tma.simulate({"extends": "phase4", "samples": [220, 240]}, 1, seed=31).observations
    perturbed = observations._replace(bearing_rad=np.nextafter(observations.bearing_rad, np.inf))
    expected, actual = tma.estimate(observations, kind), tma.estimate(perturbed, kind)
    np.testing.assert_allclose(actual[:4], expected[:4], rtol=1e-6, atol=1e-6)


def simulate_isolated_outliers():
    """Return observations whose rows 95 to 97 are outliers with no neighbours in time."""
    observations = simulate_observations(simulate_track(7000 + 1000j, 5, (0, 100)))
    observations.bearing_rad[95:98] += 40 * DEGREE
    observations.bearing_rad[80:95] = observations.bearing_rad[98:110] = np.nan
    return observations


def test_refit_outliers_excludes_the_outliers_that_screening_cannot_detect():
    estimator, observations = Reconstruction(manoeuvres=ManoeuvreRate(0), effort=1), simulate_isolated_outliers()
    assert not estimator.fit_track(observations).is_outlier.any()
    fit = replace(estimator, refit_outliers=True).fit_track(observations)
    assert np.flatnonzero(fit.is_outlier).tolist() == [95, 96, 97] and fit.primary_sensor_errors.bearing_count == 211


def test_the_causal_estimator_refits_outliers_too():
    estimator = Adaptive(manoeuvres=ManoeuvreRate(0), refit_outliers=True)
    observations, target = simulate_isolated_outliers(), simulate_track(7000 + 1000j, 5, (0, 100))
    estimates = estimator.estimate(observations._replace(zig_index=np.array([200])))
    assert abs(compute_range_errors(estimates, target)).max() < 0.03


def test_ignore_sigma_and_min_wander_change_the_sensor_errors():
    overstated = simulate_observations(TURNING_TARGET)._replace(sigma_rad=np.array([2 * DEGREE]))
    stated = Adaptive(effort=0.3).fit_track(overstated).primary_sensor_errors
    errors = Adaptive(effort=0.3, ignore_sigma=True, min_wander_deg=1).fit_track(overstated).primary_sensor_errors
    assert (stated.white_rad, errors.white_rad) == pytest.approx((2 * DEGREE, 0.3 * DEGREE), rel=0.15)
    assert stated.correlated_error_rad < DEGREE <= errors.correlated_error_rad * 1.0001


def test_fit_track_refuses_several_scenarios_and_one_without_bearings():
    observations = simulate_observations(TURNING_TARGET)
    with pytest.raises(ValueError, match="one scenario, found 2"):
        Adaptive().fit_track(observations.take(np.array([0, 0])))
    with pytest.raises(ValueError, match="bearing_rad"):
        Adaptive().fit_track(observations._replace(bearing_rad=np.full(241, np.nan)))
