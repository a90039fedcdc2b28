import json

import numpy as np
import pytest
from scipy.optimize import least_squares
from scipy.signal import lfilter

import tma
from tests.helpers.synthetic_recordings import assert_same_solution, make_scenario
from tma.api.recording_solver import Recording, solve
from tma.errors import Refusal
from tma.recordings.preparation import build_observations, clean_navigation
from tma.recordings.solver_options import SolverOptions
from tma.tracking import Estimates, Reconstruction
from tma.units import KNOT

SCENARIO = make_scenario()


def compute_log_range_width(solution):
    return np.log(solution.range_interval_m[1] / solution.range_interval_m[0])


@pytest.mark.parametrize(
    "estimator", ["adaptive", "multi_hypothesis", "range_parameterised", "least_squares", "ekf", "imm"]
)
def test_each_estimator_finds_the_target_and_the_noise(estimator):
    solution = solve(SCENARIO.to_recording(), estimator=estimator)
    assert solution.range_m == pytest.approx(SCENARIO.range_m, rel=0.15)
    assert solution.course_deg == pytest.approx(100, abs=15)
    assert solution.sigma_deg == pytest.approx(0.3, rel=0.25)
    assert solution.fits and solution.cuts_used == len(SCENARIO.time_s)


def test_least_squares_agrees_with_scipy():
    def compute_residuals(p):
        offset = complex(*p[:2]) + complex(*p[2:]) * (SCENARIO.time_s - SCENARIO.time_s[-1]) - SCENARIO.own
        return np.angle(offset * np.exp(-1j * np.radians(SCENARIO.bearing_deg)))

    best = least_squares(compute_residuals, [6000, 7000, 0, 4], x_scale="jac").x
    solution = solve(SCENARIO.to_recording(), estimator="least_squares", sigma_deg=0.3)
    assert solution.range_m == pytest.approx(abs(complex(*best[:2]) - SCENARIO.own[-1]), rel=1e-3)


def test_bearings_across_north_solve_like_the_scenario_rotated_by_90_degrees():
    assert np.abs(np.diff(SCENARIO.bearing_deg)).max() > 350
    assert_same_solution(
        solve(make_scenario(rotation_deg=90).to_recording()), solve(SCENARIO.to_recording()), rotation_deg=90
    )


def test_signed_bearings_solve_like_unsigned_ones():
    south = make_scenario(rotation_deg=180)
    south.bearing_deg[:2] = 180
    signed = np.where(south.bearing_deg > 180, south.bearing_deg - 360, south.bearing_deg)
    signed[1] = -180
    assert_same_solution(solve(south.to_recording(bearing_deg=signed)), solve(south.to_recording()))


def test_a_target_due_east_bears_090():
    exact = make_scenario(sigma_deg=0)
    solution = solve(make_scenario(sigma_deg=0, rotation_deg=90 - exact.bearing_deg[-1]).to_recording())
    assert solution.bearing_deg == pytest.approx(90, abs=0.02)


def test_courses_either_side_of_north_average_to_north():
    solution = solve(make_scenario(sigma_deg=0, target_course_deg=0).to_recording(), sigma_deg=0.5)
    assert min(solution.course_deg, 360 - solution.course_deg) < 1
    assert solution.course_interval_deg[0] > 300 and solution.course_interval_deg[1] < 60


@pytest.mark.parametrize("row", [0, 40, -1])
def test_one_outlier_is_flagged_and_barely_moves_the_solution(row):
    noisy = make_scenario(sigma_deg=0.5)
    clean = solve(noisy.to_recording(), sigma_deg=0.5)
    noisy.bearing_deg[row] += 60
    solution = solve(noisy.to_recording(), sigma_deg=0.5)
    assert (solution.outliers, solution.cuts_left_out) == ([f"{noisy.time_s[row]:g} s"], {"outlier": 1})
    assert solution.range_m == pytest.approx(clean.range_m, rel=0.02)


def test_exact_bearings_give_a_finite_interval_around_the_truth():
    exact = make_scenario(sigma_deg=0)
    low, high = solve(exact.to_recording(), sigma_deg=0).range_interval_m
    assert 0.98 * exact.range_m < low < exact.range_m < high < 1.02 * exact.range_m


@pytest.mark.parametrize("estimator", ["adaptive", "multi_hypothesis", "least_squares"])
def test_correlated_error_is_detected_and_widens_the_interval(estimator):
    dense = make_scenario(step_s=4)
    correlated_deg = lfilter([0.4], [1, -0.92], np.random.default_rng(2).normal(size=len(dense.time_s)))
    white = solve(dense.to_recording(), estimator=estimator)
    solution = solve(dense.to_recording(bearing_deg=dense.bearing_deg + correlated_deg), estimator=estimator)
    assert white.wander_deg == 0 and solution.wander_deg > 0.3
    assert compute_log_range_width(solution) > 4 * compute_log_range_width(white)
    assert solution.range_interval_m[0] < dense.range_m < solution.range_interval_m[1]


def test_a_known_bias_is_subtracted_and_an_unknown_one_widens_the_intervals():
    baseline = solve(SCENARIO.to_recording(), bias_sd_deg=0)
    assert_same_solution(solve(SCENARIO.to_recording(bearing_deg=SCENARIO.bearing_deg + 3), bias_deg=3), baseline)
    biased = solve(SCENARIO.to_recording(bearing_deg=SCENARIO.bearing_deg + 2), bias_sd_deg=2)
    low, high = biased.bearing_interval_deg
    assert low < baseline.bearing_deg < high and high - low > 3 * np.ptp(baseline.bearing_interval_deg)
    low, high = solve(SCENARIO.to_recording(), bias_sd_deg=2, estimator="least_squares").bearing_interval_deg
    assert (high - low) % 360 == pytest.approx(2 * 1.645 * 2, rel=0.15)


def test_the_left_right_ambiguity_of_a_noisy_towed_array_is_resolved():
    mirror_deg = 2 * SCENARIO.heading_deg - SCENARIO.bearing_deg
    solution = solve(SCENARIO.to_recording(bearing_deg=mirror_deg, mirror_bearing_deg=SCENARIO.bearing_deg))
    assert_same_solution(solution, solve(SCENARIO.to_recording()))


def test_dense_measurements_are_binned_and_all_counted():
    dense = make_scenario(step_s=0.1, sigma_deg=1)
    solution = solve(dense.to_recording())
    assert solution.cuts_used == 18_001 and solution.track.time_s[-1] == pytest.approx(1800)
    assert solution.range_m == pytest.approx(dense.range_m, rel=0.01)


@pytest.mark.parametrize("estimator", ["adaptive", "least_squares"])
@pytest.mark.parametrize(
    "recording",
    [
        make_scenario(legs=[(1800, 80)]).to_recording(),
        SCENARIO.to_recording(own_x_m=0 * SCENARIO.time_s, own_y_m=0 * SCENARIO.time_s),
        Recording([0], [0], [0], [45]),
        Recording([0, 10, 20], [0, 50, 100], [0, 0, 80], [45, 46, 47]),
    ],
    ids=["one leg", "at rest", "one bearing", "three bearings"],
)
def test_an_unobservable_range_is_reported(recording, estimator):
    solution = solve(recording, estimator=estimator)
    assert not solution.observable and any(note.startswith("No range") for note in solution.notes)
    assert (solution.range_m, solution.range_interval_m, solution.course_deg, solution.speed_kt) == (None,) * 4
    assert json.loads(json.dumps(solution.as_json(), allow_nan=False))["bearing_deg"] == solution.bearing_deg


def test_two_interleaved_contacts_do_not_fit():
    mixed_deg = SCENARIO.bearing_deg + 50 * (np.arange(len(SCENARIO.time_s)) % 2)
    assert not solve(SCENARIO.to_recording(bearing_deg=mixed_deg)).fits


def test_measurements_may_be_unordered_and_duplicated():
    rows = np.random.default_rng(0).permutation(np.tile(np.arange(len(SCENARIO.time_s)), 2))
    solution = solve(SCENARIO._make(column[rows] for column in SCENARIO).to_recording())
    assert_same_solution(solution, solve(SCENARIO.to_recording()))
    assert solution.cuts_left_out == {"repeated": len(SCENARIO.time_s)}


def test_a_function_can_be_the_estimator(tmp_path):
    def estimate_fixed_range(observations, *, rng):
        rows = np.ones(len(observations.scored_rows))
        return Estimates.from_ranges(observations, 5000 * rows, rows, 0 * rows)

    solution = solve(SCENARIO.to_recording(), estimator=estimate_fixed_range)
    assert (solution.range_m, solution.course_deg, solution.range_interval_m) == (pytest.approx(5000), 90, None)
    (tmp_path / "mine.py").write_text(
        "from tma.tracking.batch.least_squares import LeastSquares\n"
        "def fit(observations, *, rng, km):\n"
        "    return LeastSquares(max_range_km=km, max_speed_kt=50).estimate(observations)\n"
    )
    solution = solve(SCENARIO.to_recording(), estimator=f"{tmp_path / 'mine.py'}:fit", settings={"km": 50})
    assert_same_solution(solution, solve(SCENARIO.to_recording(), estimator="least_squares"))


@pytest.mark.parametrize(
    ("recording", "options", "message"),
    [
        (SCENARIO.to_recording(), {"estimator": "least_square"}, "Did you mean 'least_squares'"),
        (SCENARIO.to_recording(), {"estimator": "instantaneous"}, "trained"),
        (SCENARIO.to_recording(), {"settings": {"hypothesis": 5}}, "hypothesis"),
        (SCENARIO.to_recording(), {"sigma_deg": float("nan")}, "sigma_deg"),
        (SCENARIO.to_recording(own_x_m=[1, 2]), {}, "own_x_m"),
        (SCENARIO.to_recording(bearing_deg=np.nan * SCENARIO.time_s), {}, "91 no bearing"),
        (Recording([], [], [], []), {}, "found none"),
    ],
)
def test_bad_arguments_are_refused(recording, options, message):
    with pytest.raises(Refusal, match=message):
        solve(recording, **options)


def test_the_solution_is_the_last_estimate_of_the_estimator_that_a_plan_can_declare():
    recording = SCENARIO.to_recording()
    observations = build_observations(clean_navigation(recording, SolverOptions())).observations
    estimates = tma.estimate(observations, "reconstruction", refit_outliers=True, alignment_sd_deg=1)
    solution = solve(recording)
    assert (solution.range_m, solution.speed_kt) == pytest.approx(
        (estimates.range_m[-1], estimates.speed_mps[-1] / KNOT)
    )


def test_an_instance_solves_like_its_kind_and_takes_no_settings():
    recording, estimator = SCENARIO.to_recording(), Reconstruction(effort=1, seed=3)
    solution = solve(recording, estimator=estimator)
    assert solution.estimator == "Reconstruction" and solution.legs
    assert solution.range_m == solve(recording, settings={"effort": 1, "seed": 3}).range_m
    with pytest.raises(Refusal, match="no settings for an instance"):
        solve(recording, estimator=estimator, settings={"seed": 1})
