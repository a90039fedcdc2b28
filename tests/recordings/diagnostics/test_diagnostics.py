import json
import re
import shlex

import numpy as np
import pandas as pd
import pytest

from benchmarks import faults
from tests.helpers.synthetic_recordings import FAULTS_DIRECTORY, run_solve_command
from tma.api.recording_solver import read_recording, solve
from tma.recordings.diagnostics import coarse_fit
from tma.recordings.diagnostics.search import HypothesisSearch
from tma.recordings.diagnostics.subsample import Subsample
from tma.recordings.diagnostics.validation import FLAG_GAIN, _merge_arcs

TABLE = pd.read_csv(FAULTS_DIRECTORY / "plain.csv")
COURSE_DEG = pd.read_csv(FAULTS_DIRECTORY / "relative-with-cog.csv").COG
BASELINE_RANGE_M = 7470


@pytest.mark.parametrize(
    ("bearing_deg", "options"),
    [
        (TABLE.Bearing + 180, "--reciprocal"),
        (90 - TABLE.Bearing, "--anticlockwise"),
        (TABLE.Bearing - COURSE_DEG, "--relative"),
        (COURSE_DEG - TABLE.Bearing, "--relative --anticlockwise"),
        (-TABLE.Bearing, "--anticlockwise --bias-deg 90"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_undeclared_convention_is_flagged_with_the_option_that_corrects_it(write_file, bearing_deg, options):
    path = write_file(TABLE.assign(Bearing=bearing_deg % 360).to_csv(index=False))
    flagged = solve(path)
    assert not flagged.fits and flagged.doubts[0].options == options and options in flagged.notes[-1]
    corrected = json.loads(run_solve_command(path, "--json", *shlex.split(options)))
    assert corrected["fits"] and corrected["range_m"] == pytest.approx(BASELINE_RANGE_M, rel=0.06)


@pytest.mark.parametrize(
    ("name", "option", "value"),
    [
        ("array-astern.rep", "--array-offset-m", 600),
        ("array-turning.rep", "--array-offset-m", 600),
        ("clock-60s.rep", "--clock-offset-s", -60),
    ],
)
def test_an_offset_is_flagged_with_its_size(name, option, value):
    output = run_solve_command(FAULTS_DIRECTORY / name)
    assert "NOT SOUND" in output.splitlines()[0]
    assert float(re.search(rf"{option} (-?\d+)", output)[1]) == pytest.approx(value, rel=0.2)


def test_an_offset_of_the_wrong_sign_is_flagged_with_the_correct_value():
    assert "--clock-offset-s -60" in solve(FAULTS_DIRECTORY / "clock-60s.rep", clock_offset_s=60).notes[-1]


def test_a_step_to_another_contact_is_flagged_but_a_burst_of_outliers_is_not(write_file):
    def solve_with_step(end_row):
        return solve(
            write_file(TABLE.assign(Bearing=TABLE.Bearing + 12 * (TABLE.index.isin(range(30, end_row)))).to_csv())
        )

    assert solve_with_step(46).doubts[0].options == "--to 2024-03-15T10:29:00Z" and not solve_with_step(33).doubts


def test_a_gps_log_alone_is_flagged_as_having_no_bearings():
    solution = solve(FAULTS_DIRECTORY / "phone-log.csv")
    assert not solution.fits and "own course" in solution.doubts[0].cause


def test_course_substituted_for_heading_is_reported_and_corrected():
    solution = solve(FAULTS_DIRECTORY / "relative-with-cog.csv")
    assert solution.fits and "course over ground" in solution.notes[0]
    assert solution.bearing_interval_deg[0] < 78.6 < solution.bearing_interval_deg[1]
    assert solution.range_interval_m[0] < BASELINE_RANGE_M < solution.range_interval_m[1] < 1.15 * BASELINE_RANGE_M


def test_clean_runs_raise_no_alarm_and_faulty_ones_do(tmp_path):
    def count_alarms(fault, run_count):
        recordings = (
            read_recording(faults.simulate_faulty_run(fault, 5, index).write_files(tmp_path))
            for index in range(run_count)
        )
        return sum(
            HypothesisSearch(Subsample.from_recording(recording)).find_best_hypothesis(recording.metadata).gain
            >= FLAG_GAIN
            for recording in recordings
        )

    assert count_alarms(faults.clean, 18) == 0 and count_alarms(faults.array_600_m_astern, 6) == 6


def test_the_coarse_fit_gradient_matches_finite_differences():
    sample = Subsample.from_recording(read_recording(FAULTS_DIRECTORY / "clean.rep"))
    data = sample.build_fit_data(sample.measurements, (np.sin(sample.measurements.time_s / 500) / 100,))
    parameters = np.append(coarse_fit.fit_track(data, 0).parameters, [0.1, -0.05, -0.4])
    problem = data, np.empty(len(data.time))
    costs = [
        [coarse_fit.evaluate_parameters(parameters + sign * 1e-6 * step, problem).cost / 2 for sign in (-1, 1)]
        for step in np.eye(8)
    ]
    gradient = coarse_fit.evaluate_parameters(parameters, problem).gradient
    assert gradient == pytest.approx(-np.diff(costs)[:, 0] / 2e-6, rel=1e-4, abs=1e-4)


def test_two_arcs_merge_into_the_shortest_covering_arc():
    assert _merge_arcs((350.0, 5.0), (20.0, 30.0)) == (350, 30) == _merge_arcs((0.0, 10.0), (350.0, 30.0))
    assert _merge_arcs((0.0, 200.0), (190.0, 10.0)) == (0, 360)
