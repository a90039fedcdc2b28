from dataclasses import replace

import numpy as np
import pytest

from tests.helpers.solutions import DRAW_OFFSETS_M, NOON_S, TIME_S, make_fix, make_passing_ship, make_solution
from tma.recordings.navigation.fixes import Fixes
from tma.recordings.recording import RecordingMetadata, SensorMount


def test_the_closest_approach_lies_between_rows_and_its_intervals_are_those_of_the_draws():
    approach = make_passing_ship(plane=None).closest_approach
    assert (approach.range_m, approach.bearing_deg, approach.time_s) == pytest.approx((3000, 0, NOON_S + 610), abs=1e-6)
    assert approach.time == "2024-03-20T12:10:10Z" and approach.limit is None
    assert approach.range_interval_m == pytest.approx((3000 - 82, 3000 + 82), abs=2)
    expected_s = NOON_S + 610 + np.quantile(DRAW_OFFSETS_M.imag, [0.05, 0.95]) / 10
    assert approach.time_interval_s == pytest.approx(tuple(expected_s), abs=1.5)
    assert approach.perpendicular_distance_m is None


@pytest.mark.parametrize(("rows", "limit", "row"), [(slice(20), "end", -1), (slice(40, None), "start", 0)])
def test_a_minimum_at_either_end_is_marked_and_has_the_tracks_own_interval(rows, limit, row):
    solution = make_passing_ship(TIME_S[rows])
    solution.track.range_interval_m[:] *= [0.5, 2]
    approach = solution.closest_approach
    assert approach.limit == limit and approach.range_m == pytest.approx(solution.track.range_m[row])
    assert approach.range_interval_m == pytest.approx(tuple(solution.track.range_interval_m[row]))


def test_ownships_fixes_are_used_in_a_gap_in_the_bearings():
    solution = make_passing_ship(TIME_S[(TIME_S < 300) | (TIME_S > 900)])
    detour_m = np.interp(TIME_S, [300, 600, 900], [0, 1000, 0])
    mount = SensorMount("OWN", "", Fixes.from_positions(NOON_S + TIME_S, detour_m + 5j * TIME_S))
    recording = replace(solution.recording, metadata=RecordingMetadata(observer="OWN", mounts={"": mount}))
    approach = replace(solution, recording=recording).closest_approach
    assert approach.range_m == pytest.approx(np.hypot(2000, 100)) and approach.time_s == NOON_S + 600


@pytest.mark.parametrize("course_deg", [0, 130])
@pytest.mark.parametrize(
    ("along_m", "across_m", "side", "limit"),
    [(2500, 800, "starboard", None), (9000, -800, "port", "end"), (-3000, 800, "starboard", "start")],
)
def test_the_perpendicular_distance_is_from_the_extended_trackline(course_deg, along_m, across_m, side, limit):
    direction = np.exp(1j * np.radians(course_deg))
    approach = make_solution(TIME_S, 5 * TIME_S * direction, (along_m + 1j * across_m) * direction).closest_approach
    assert approach.perpendicular_distance_m == pytest.approx(800)
    assert (approach.perpendicular_side, approach.limit) == (side, limit)
    distances_m = np.sort(np.abs(across_m + (DRAW_OFFSETS_M / direction).imag))
    assert approach.perpendicular_interval_m == pytest.approx(
        (distances_m[5], distances_m[-6])
    )  # 117 of 129 intervals.


def test_the_perpendicular_distance_is_from_the_nearest_leg():
    own_m = np.interp(TIME_S, [0, 600, 1200], [0, 3000, 3000 + 3000j])
    approach = make_solution(TIME_S, own_m, 3400 + 2000j).closest_approach
    assert approach.perpendicular_distance_m == pytest.approx(400) and approach.perpendicular_side == "port"


def test_stations_and_drifting_buoys_have_no_trackline_but_three_fixes_on_a_line_do():
    time_s = np.array([0.0, 60, 120])
    assert make_fix().closest_approach is None
    assert make_solution(TIME_S, 0.05j * TIME_S, 900 + 0j).closest_approach is None
    assert make_solution(time_s, np.array([0, 500j, 400 + 600j]), 900 + 0j).closest_approach is None
    assert make_solution(TIME_S, np.resize([0, 500j, 400 + 600j], len(TIME_S)), 900 + 0j).closest_approach is None
    assert make_solution(time_s, 5j * time_s, 900 + 0j).closest_approach.perpendicular_distance_m == pytest.approx(900)
