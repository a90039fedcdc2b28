"""Regression tests on the files in faults/, which an earlier release solved incorrectly."""

import io
import json

import numpy as np
import pandas as pd
import pytest

from tests.helpers.synthetic_recordings import FAULTS_DIRECTORY, format_csv, make_scenario, run_solve_command
from tma.api.recording_solver import read_recording, solve, solve_each_label

STATIONARY_SETTINGS = {"target_speed_kt": [0, 0]}


def compute_log_range_width(solution):
    return np.log(solution.range_interval_m[1] / solution.range_interval_m[0])


def assert_range_accurate(solution, range_m, tolerance):
    assert solution.fits and solution.range_m == pytest.approx(range_m, rel=tolerance)
    assert solution.range_interval_m[0] < range_m < solution.range_interval_m[1]


@pytest.mark.parametrize("files", ["plain.csv", "dead-reckoned.rep", "phone-log.csv cuts.csv"])
def test_the_baseline_recording_is_solved_in_each_format(files):
    solution = solve([FAULTS_DIRECTORY / name for name in files.split()])
    assert_range_accurate(solution, 7470, tolerance=0.03)
    assert (solution.bearing_deg, solution.course_deg, solution.speed_kt) == pytest.approx((78.6, 100, 8), abs=1.5)


def test_range_is_accurate_after_a_close_pass():
    assert solve(FAULTS_DIRECTORY / "close-pass.rep").range_m == pytest.approx(2134, rel=0.12)


def test_the_interval_grows_once_a_stopped_target_may_have_moved_off():
    solution = solve(FAULTS_DIRECTORY / "underway.csv")
    assert compute_log_range_width(solution) > 2 * compute_log_range_width(
        solve(FAULTS_DIRECTORY / "underway.csv", end=600)
    )


@pytest.mark.xfail(reason="The interval grows, but not yet enough to cover the true range.")
def test_a_target_that_moves_off_along_the_line_of_sight_is_covered():
    solution = solve(FAULTS_DIRECTORY / "underway.csv")
    assert solution.range_interval_m[0] < solution.truth.range_m < solution.range_interval_m[1]


@pytest.mark.parametrize(("name", "bad_fix_count"), [("clean.rep", 0), ("backjumps.rep", 6), ("one-bad-fix.rep", 1)])
def test_outlier_fixes_are_excluded_and_counted(name, bad_fix_count):
    solution = solve(FAULTS_DIRECTORY / name)
    assert_range_accurate(solution, solution.truth.range_m, tolerance=0.03)
    assert (solution.fixes_left_out, solution.cuts_used) == (bad_fix_count, 91)


def test_a_reset_after_a_drift_is_no_manoeuvre():
    solution = solve(FAULTS_DIRECTORY / "straight-gps-reset.rep")
    assert not solution.observable and "jumps once" in solution.notes[0]


@pytest.mark.parametrize("name", ["array-astern.rep", "array-turning.rep"])
def test_the_array_offset_corrects_a_towed_array(name):
    solution = json.loads(run_solve_command(FAULTS_DIRECTORY / name, "--array-offset-m", 600, "--json"))
    assert solution["fits"] and solution["range_interval_m"][0] < 7118 < solution["range_interval_m"][1] < 8000
    assert solution["bearing_deg"] == pytest.approx(solution["truth"]["bearing_deg"], abs=1)
    assert solution["cuts_left_out"] == {"while the array was bent": 24}


def test_the_clock_offset_corrects_a_fast_clock():
    solution = solve(FAULTS_DIRECTORY / "clock-60s.rep", clock_offset_s=-60)
    assert (
        solution.fits and solution.time == "2024-03-15T10:44:00Z" and solution.range_m == pytest.approx(6867, rel=0.05)
    )


def test_noise_is_estimated_per_sensor_and_a_noisy_sensor_does_not_degrade_the_solution():
    both, fine = (solve(FAULTS_DIRECTORY / "two-sensors.rep", sensor=sensor) for sensor in ("*", "FINE"))
    assert {fit.name: fit.sigma_deg for fit in both.sensors} == pytest.approx({"FINE": 0.2, "COARSE": 3}, rel=0.3)
    assert both.range_interval_m[0] < both.truth.range_m < both.range_interval_m[1] and compute_log_range_width(
        both
    ) < 1.3 * compute_log_range_width(fine)


def test_a_sensor_bias_is_estimated_and_printed():
    solution = solve(FAULTS_DIRECTORY / "two-sensors-biased.rep", sensor="*")
    assert solution.range_interval_m[0] < solution.truth.range_m < solution.range_interval_m[1]
    assert abs(solution.sensors[0].bias_deg - solution.sensors[1].bias_deg) > 1
    output = run_solve_command(FAULTS_DIRECTORY / "two-sensors-biased.rep", "--sensor", "*")
    assert all(f"{fit.bias_deg:+z.2f}°" in output and f"{fit.sigma_deg:.2f}°" in output for fit in solution.sensors)


@pytest.mark.parametrize(("name", "options"), [("buoys.rep", {"ownship": "BUOY*"}), ("buoys.csv", {"sensor": "*"})])
def test_two_buoys_localise_a_target(name, options):
    solution = solve(FAULTS_DIRECTORY / name, **options)
    assert_range_accurate(solution, 5179, tolerance=0.04)
    assert solution.observer[-1] == "1" and [fit.cuts_used for fit in solution.sensors] == [46, 46]


def test_observers_whose_rows_alternate_need_no_names(write_file):
    table = pd.read_csv(FAULTS_DIRECTORY / "buoys.csv")
    solution = solve(write_file(table.assign(time=table.time + (table.sensor == "B1")).drop(columns="sensor").to_csv()))
    assert_range_accurate(solution, 5179, tolerance=0.04)
    assert [fit.cuts_used for fit in solution.sensors] == [46, 46]


def test_a_target_declared_stationary_has_a_range_on_one_leg():
    assert solve(FAULTS_DIRECTORY / "still.csv", settings=STATIONARY_SETTINGS).range_m == pytest.approx(2770, rel=0.03)


def test_a_small_scale_recording_is_solved_and_printed_in_metres():
    solution = solve(FAULTS_DIRECTORY / "small-scale.csv")
    assert_range_accurate(solution, solution.truth.range_m, tolerance=0.03)
    assert solution.truth.range_m == pytest.approx(37.35, abs=0.1) and " m " in run_solve_command(
        FAULTS_DIRECTORY / "small-scale.csv"
    )


def test_frequency_in_a_file_is_used_if_it_fits(write_file):
    scenario, rng = make_scenario(), np.random.default_rng(3)
    received_hz = 400 * (1 - np.gradient(abs(scenario.target - scenario.own), scenario.time_s) / 1500) + rng.normal(
        0, 0.01, 91
    )
    received_hz[[30, 60]] = np.nan  # Ownship's velocity is discontinuous at these rows.

    def solve_with_frequency(frequency_hz):
        return solve(write_file(pd.read_csv(io.StringIO(format_csv(scenario))).assign(freq_hz=frequency_hz).to_csv()))

    with_doppler, with_noise = solve_with_frequency(received_hz), solve_with_frequency(rng.uniform(100, 900, 91))
    assert with_doppler.sensors[0].frequency_used and compute_log_range_width(
        with_doppler
    ) < 0.7 * compute_log_range_width(with_noise)
    assert (with_doppler.range_m, with_noise.range_m) == pytest.approx((scenario.range_m, scenario.range_m), rel=0.03)


def test_landmarks_are_localised_from_a_robot_recording(sample_directory):
    solutions = solve_each_label(sample_directory / "robots" / "robot-1.csv", label="landmark-1*", jobs=1).values()
    observable = [solution for solution in solutions if solution.observable and solution.fits]
    assert (
        sum(
            solution.range_interval_m[0] < solution.truth.range_m < solution.range_interval_m[1]
            for solution in observable
        )
        >= 6
    )
    assert np.median([abs(solution.errors.range_pct) for solution in observable]) < 8


def test_a_real_robot_track_needs_no_cleaning(sample_directory):
    recording = read_recording(sample_directory / "robots" / "robot-3.csv", label="landmark-14")
    assert len(recording.metadata.outlier_fixes_m) == 0 and len(recording.notes) == 1


@pytest.mark.parametrize("max_speed_kt", [0, 2])
def test_a_whale_declared_stationary_or_slow_has_a_range(sample_directory, max_speed_kt):
    solution = solve(sample_directory / "whale.csv", settings={"target_speed_kt": [0, max_speed_kt]})
    assert solution.range_m == pytest.approx(2400, rel=0.1)
