"""The Doppler-bearing pseudolinear fits, against dense NumPy equations and against the Cramér-Rao bound."""

import numpy as np
import pytest

import tma
from tests.helpers.sensor_problems import HULL, MIXED, ONE_LEG, TONE, WITH_FREQUENCY
from tma.tracking import InstrumentalVariableEstimator, Observations, PseudolinearEstimator
from tma.tracking.batch.doppler_equations import NOMINAL_SPEED_MPS
from tma.tracking.bounds import compute_cramer_rao_bounds


def compute_reference_fit(observations, iterations, trust_deviations=5):
    """Return the final absolute state of one scenario. The unknowns are (p, v) at the last row, and each 1 / f₀."""
    sensors, time_s = observations.sensors, observations.time_s - observations.time_s[-1]
    position, velocity = np.c_[sensors.x_m, sensors.y_m], np.c_[sensors.vx_mps, sensors.vy_mps]
    c, hz = sensors.sound_speed_mps, sensors.frequency_hz
    has_bearing, has_hz = ~np.isnan(observations.bearing_rad), ~np.isnan(hz)
    is_tone = (sensors.tone[:, None] == np.unique(sensors.tone[has_hz])) & has_hz[:, None]
    first_hz = is_tone @ hz[is_tone.argmax(axis=0)] + ~has_hz
    variance = (c * sensors.frequency_sigma_hz / first_hz) ** 2
    measured = np.c_[np.sin(observations.bearing_rad), np.cos(observations.bearing_rad)]

    def build_bearing_rows(u):  # The last column is the right side.
        normal = u[:, ::-1] * [1, -1]
        return np.c_[normal, normal * time_s[:, None], 0 * is_tone, (normal * position).sum(axis=1)]

    def build_frequency_rows(u, frequency_hz, bearing_rate=0 * time_s):
        rows = np.c_[0 * u, u, is_tone * (c * frequency_hz)[:, None], c + (velocity * u).sum(axis=1)]
        return rows + bearing_rate[:, None] * build_bearing_rows(u)

    def build_fitted_blocks(fit, frequency_mask):
        offset, relative = fit[:2] + time_s[:, None] * fit[2:4] - position, fit[2:4] - velocity
        range_m = np.linalg.norm(offset, axis=1)
        u = offset / range_m[:, None]
        is_distrusted = np.linalg.norm(u - measured, axis=1) > trust_deviations * sensors.sigma_rad
        u[is_distrusted] = measured[is_distrusted]
        rate = (relative[:, 0] * offset[:, 1] - relative[:, 1] * offset[:, 0]) / range_m**2
        instruments = build_frequency_rows(u, first_hz * (1 - (relative * u).sum(axis=1) / c), rate)
        return [
            (build_bearing_rows(u), build_bearing_rows(measured), (range_m * sensors.sigma_rad) ** 2, has_bearing),
            (instruments, build_frequency_rows(u, hz, rate), variance, frequency_mask),
        ]

    def solve_blocks(blocks):
        sums = sum((g[mask, :-1] / noise[mask, None]).T @ a[mask] for g, a, noise, mask in blocks)
        used = np.flatnonzero(sums.diagonal())
        return np.linalg.solve(sums[used][:, used], sums[used, -1])[:4]

    bearing_rows, frequency_rows = build_bearing_rows(measured), build_frequency_rows(measured, hz)
    cross_variance = (NOMINAL_SPEED_MPS * sensors.sigma_rad) ** 2
    blocks = [
        (bearing_rows, bearing_rows, cross_variance * time_s[0] ** 2, has_bearing),
        (frequency_rows, frequency_rows, variance + cross_variance, has_bearing & has_hz),
    ]
    fit = solve_blocks([*blocks, build_fitted_blocks(solve_blocks(blocks), has_hz & ~has_bearing)[1]])
    for _ in range(iterations):
        fit = solve_blocks(build_fitted_blocks(fit, has_hz))
    return fit


def simulate_chan_rudnicki(tones_hz, count):
    """A stationary observer, and a target that starts at (20, −1.8) km and heads north at 9 m/s."""
    frequencies = [{"frequency": {"source_hz": tone_hz, "sigma_hz": 0.3}} for tone_hz in tones_hz]
    sensors = {f"tone-{i}": tone | {"bearings": i == 0, "bearing_sigma_deg": 1} for i, tone in enumerate(frequencies)}
    target = {"range_km": 20.081, "bearing_deg": 95.143, "course_deg": 0, "speed_kt": 17.495}
    timing = {"interval_s": 5, "duration_s": 1495, "score_from_s": 1490}
    ranges = {"kind": "legs", "ownship": {"course_deg": 0, "speed_kt": 0}, "target": target, "sensors": sensors}
    return tma.simulate(ranges | timing, count, seed=1)


@pytest.mark.parametrize("ranges", [WITH_FREQUENCY, MIXED], ids=["one-sensor", "mixed"])
@pytest.mark.parametrize(("iterations", "trust_deviations"), [(0, 5), (1, 1), (3, 5)])
def test_the_fit_solves_the_dense_equations(ranges, iterations, trust_deviations):
    observations = tma.simulate(ranges, 3, seed=1).observations
    settings = {"iterations": iterations, "trust_deviations": trust_deviations}
    estimator = InstrumentalVariableEstimator(**settings) if iterations else PseudolinearEstimator()
    last = estimator.estimate(observations).select_rows(observations.scored_starts[1:] - 1)
    for i, row in enumerate(observations.starts[1:] - 1):
        ownship = observations.own_x_m[row], observations.own_y_m[row], 0, 0
        expected = compute_reference_fit(observations.take(np.array([i])), **settings) - ownship
        np.testing.assert_allclose(np.array(last[:4])[:, i], expected, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("tones_hz", [[300], [300, 900, 1500]])
def test_instrumental_attains_the_bound_on_chan_and_rudnickis_problem(tones_hz):
    scenarios = simulate_chan_rudnicki(tones_hz, 500)
    last_rows = scenarios.observations.scored_starts[1:] - 1
    bound = compute_cramer_rao_bounds(scenarios).select_rows(last_rows)
    estimates = InstrumentalVariableEstimator().estimate(scenarios.observations).select_rows(last_rows)
    rms_m = np.sqrt(np.mean((estimates.east_m - bound.east_m) ** 2 + (estimates.north_m - bound.north_m) ** 2))
    bound_m = np.sqrt(np.trace(bound.covariance_matrices[0, :2, :2]))
    assert rms_m == pytest.approx(bound_m, rel=0.1)
    assert np.median(estimates.range_sd_m) == pytest.approx(bound.range_sd_m[0], rel=0.03)


@pytest.mark.parametrize("estimator", [PseudolinearEstimator(), InstrumentalVariableEstimator()])
def test_a_row_fails_if_a_frequency_has_no_line_of_sight(estimator):
    hydrophone = TONE | {"platform": {"range_km": 4, "bearing_deg": 170}, "bearings": False}
    observations = tma.simulate(ONE_LEG | {"sensors": {"hull": HULL, "hydrophone": hydrophone}}, 3, seed=1).observations
    assert not estimator.estimate(observations).converged.any()  # The bearings of one leg give no range.


def test_a_scenario_without_frequency_is_unaffected_by_one_with_it():
    bearings_only, with_frequency = (tma.simulate(ranges, 1, seed=1).observations for ranges in ("leong-1", MIXED))
    both = Observations.concatenate_parts([with_frequency, bearings_only._replace(prior=None, process_noise_m2_s3=0.0)])
    expected = InstrumentalVariableEstimator().estimate(bearings_only)
    actual = InstrumentalVariableEstimator().estimate(both).select_rows(slice(both.scored_starts[1], None))
    np.testing.assert_allclose(actual[:4], expected[:4], rtol=1e-9)
