"""The outputs of `solve` other than the final state: legs, sensor errors and goodness of fit."""

from pathlib import Path

import numpy as np
import pytest

from tests.helpers.synthetic_recordings import make_scenario
from tma.api.recording_solver import Recording, solve

FAULTS_DIRECTORY, SCENARIO = Path(__file__).with_name("faults"), make_scenario(step_s=10)
LOW_EFFORT = {"settings": {"effort": 1}}


def test_the_legs_and_the_smoothed_track_of_a_turning_target_match_the_truth():
    solution = solve(Path(__file__).parents[2] / "examples/turning-target.rep")
    truth = solution.recording.truth
    course_deg = np.degrees(np.arctan2(truth.vx_mps, truth.vy_mps))[solution.measurements.row] % 360
    turning_s = solution.measurements.time_s[
        (abs(course_deg - course_deg[0]) > 5) & (abs(course_deg - course_deg[-1]) > 5)
    ]
    first, second = solution.legs
    assert solution.motion == "legs" and solution.is_smoothed and abs(second.start_s - turning_s.mean()) < 45
    assert (first.course_deg, second.course_deg) == pytest.approx((course_deg[0], course_deg[-1]), abs=3)
    position_error_m = np.hypot(
        solution.track.x_m - truth.x_m[solution.measurements.row],
        solution.track.y_m - truth.y_m[solution.measurements.row],
    )
    assert (position_error_m < 0.05 * solution.track.range_m).all()


def test_a_constant_velocity_target_has_one_leg_and_a_stationary_one_no_course():
    assert [leg.course_deg for leg in solve(SCENARIO.to_recording(), **LOW_EFFORT).legs] == [pytest.approx(100, abs=3)]
    noise_deg = SCENARIO.bearing_deg - np.angle(SCENARIO.target - SCENARIO.own, deg=True)
    solution = solve(
        SCENARIO.to_recording(bearing_deg=np.angle(6000 - SCENARIO.own, deg=True) + noise_deg), **LOW_EFFORT
    )
    assert (solution.motion, solution.speed_kt, solution.course_interval_deg) == ("still", 0, (0, 360))
    assert [leg.course_deg for leg in solution.legs] == [None]


def test_a_close_pass_has_no_outliers_and_an_accurate_range():
    solution = solve(FAULTS_DIRECTORY / "close-pass.rep")
    assert not solution.outliers and solution.range_m == pytest.approx(2000, rel=0.1)
    assert solution.range_interval_m[0] < solution.steady_fit.range_m < solution.range_interval_m[1] < 2500


def test_a_declared_speed_gives_a_range_on_one_leg():
    assert not solve(FAULTS_DIRECTORY / "still.csv").observable
    assert solve(FAULTS_DIRECTORY / "still.csv", settings={"target_speed_kt": [0, 0]}).range_m == pytest.approx(
        2770, rel=0.01
    )


def test_a_doppler_shift_gives_a_range_on_one_leg():
    one_leg = make_scenario(step_s=10, legs=[(1800, 20)])
    rate_mps = np.gradient(abs(one_leg.target - one_leg.own), one_leg.time_s, edge_order=2)
    frequency_hz = 400 * (1 - rate_mps / 1500) + np.random.default_rng(0).normal(0, 0.01, len(rate_mps))
    solution = solve(one_leg.to_recording(frequency_hz=frequency_hz), **LOW_EFFORT)
    assert solution.sensors[0].frequency_used and solution.range_m == pytest.approx(one_leg.range_m, rel=0.1)


def test_noise_and_bias_are_estimated_per_sensor_and_a_noisy_sensor_does_not_degrade_the_solution():
    exact_deg = np.angle(SCENARIO.target - SCENARIO.own, deg=True)
    noisy_deg = exact_deg + 4 + np.random.default_rng(1).normal(0, 3, len(exact_deg))
    duplicated = (np.tile(column, 2) for column in (SCENARIO.time_s, SCENARIO.own.imag, SCENARIO.own.real))
    names = np.repeat(["good", "poor"], len(exact_deg))
    both = solve(
        Recording(*duplicated, np.append(SCENARIO.bearing_deg, noisy_deg), sensor=names), bias_sd_deg={"good": 0}
    )
    good, noisy = both.sensors
    assert (good.sigma_deg, noisy.sigma_deg) == pytest.approx((0.3, 3), rel=0.2)
    assert (good.bias_deg, noisy.bias_deg) == pytest.approx((0, 4), abs=0.7)
    assert np.ptp(both.range_interval_m) < 1.5 * np.ptp(solve(SCENARIO.to_recording()).range_interval_m)


@pytest.mark.parametrize(
    "error_deg",
    [
        30 * (SCENARIO.time_s > 900),
        15 * (SCENARIO.time_s // 300 % 2),
        8 * np.sin(SCENARIO.time_s / 25),
    ],
    ids=["step to another contact", "alternating contacts", "oscillating compass error"],
)
def test_bearings_inconsistent_with_a_single_target_do_not_fit(error_deg):
    solution = solve(SCENARIO.to_recording(bearing_deg=SCENARIO.bearing_deg + error_deg), **LOW_EFFORT)
    assert not solution.fits and solution.notes[-1].startswith("Do not trust")


def test_outliers_between_two_gaps_are_detected_from_track_residuals():
    rows = np.r_[:80, 95:98, 110:181]
    with_gaps = SCENARIO._make(column[rows] for column in SCENARIO)
    with_gaps.bearing_deg[80:83] += 40
    solution = solve(with_gaps.to_recording(), settings={"manoeuvres": {"per_hour": 0}})
    assert solution.outliers == ["950 s", "960 s", "970 s"] and solution.fits
    assert solution.range_m == pytest.approx(SCENARIO.range_m, rel=0.05)


def test_the_log_evidence_is_higher_for_the_correct_bearing_convention():
    correct, reciprocal = (
        solve(SCENARIO.to_recording(bearing_deg=SCENARIO.bearing_deg + offset_deg), **LOW_EFFORT)
        for offset_deg in (0, 180)
    )
    assert correct.log_evidence > reciprocal.log_evidence + 7
