import random

import pytest

from tma.api.recording_solver import solve
from tma.errors import Refusal


def test_a_constant_velocity_target_is_solved_with_default_options(sample_directory):
    solution = solve(sample_directory / "steady.rep")
    assert solution.range_m == pytest.approx(38_500, rel=0.02)
    assert solution.course_deg == pytest.approx(355, abs=1)
    assert solution.speed_kt == pytest.approx(12, abs=0.3)
    assert solution.range_interval_m[0] < solution.truth.range_m < solution.range_interval_m[1]
    assert solution.steady_fit.fits


@pytest.mark.parametrize("files", ["turning.rep", "turning-csv/*.csv"])
def test_a_turning_target_lies_inside_the_intervals(sample_directory, files):
    solution = solve(sorted(sample_directory.glob(files)))
    assert solution.range_m == pytest.approx(9840, rel=0.15)
    assert solution.truth.range_m == pytest.approx(9840, abs=10)
    intervals = solution.range_interval_m, solution.course_interval_deg, solution.speed_interval_kt
    for (low, high), truth in zip(intervals, (9840, 170, 12), strict=True):
        assert low < truth < high
    assert solution.fits and not solution.steady_fit.fits


def test_the_csv_files_agree_with_the_rep_file(sample_directory):
    rep, csv = solve(sample_directory / "turning.rep"), solve(sorted(sample_directory.glob("turning-csv/*.csv")))
    assert (csv.time, csv.cuts_used) == (rep.time, rep.cuts_used)
    assert csv.range_m == pytest.approx(rep.range_m, rel=0.02)
    assert csv.course_deg == pytest.approx(rep.course_deg, abs=1)


def test_a_steady_fit_to_a_turning_target_is_reported_as_not_fitting(sample_directory):
    solution = solve(sample_directory / "turning.rep", estimator="least_squares")
    assert solution.range_m == pytest.approx(49_000, rel=0.02)
    assert solution.residual_deg == pytest.approx(8, abs=1)
    assert not solution.fits


def test_a_towed_array_gives_the_same_side_when_each_pair_is_shuffled(sample_directory, write_file):
    solution, rng, lines = solve(sample_directory / "towed-array.rep"), random.Random(1), []
    for line in (sample_directory / "towed-array.rep").read_text().splitlines():
        fields = line.split()
        if line.startswith(";SENSOR2:"):
            fields[6:8] = rng.sample(fields[6:8], 2)
        lines.append(" ".join(fields))
    assert (solution.cuts_used, solution.cuts_left_out) == (114, {"outside ownship's track": 7})
    assert abs(solution.errors.range_pct) < 5 and abs(solution.errors.bearing_deg) < 0.5
    assert solve(write_file("\n".join(lines), "towed-array.rep")) == solution


def test_one_leg_gives_no_range(sample_directory):
    files = sorted(sample_directory.glob("one-leg/*"))
    with pytest.raises(Refusal, match="'Frigate Optic5', 'Frigate_Optic', 'Frigate_Optic2'"):
        solve(files)
    solution = solve(files, sensor="Frigate_Optic", ignore="range")
    assert (solution.observable, solution.range_m, solution.range_interval_m) == (False, None, None)
    assert (solution.cuts_used, solution.cuts_left_out) == (47, {"no bearing": 8, "from another sensor": 48})
    assert abs(solve(files, sensor="Frigate_Optic").errors.range_pct) < 5
