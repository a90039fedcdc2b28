from datetime import datetime

import numpy as np
import pytest

from tests.helpers.synthetic_recordings import assert_same_solution, format_rep, make_scenario
from tma.api.recording_solver import read_recording, solve
from tma.errors import Refusal
from tma.recordings.formats.files import compute_recording_digest
from tma.recordings.formats.parsed_file import MAX_BYTES

SCENE = make_scenario()
TEXT = format_rep(SCENE)


def make_short_rep(fixes_s, measurements_s):
    def format_timestamp(seconds):
        return f"240320 {12 + seconds // 3600}{seconds // 60 % 60:02}{seconds % 60:02}"

    fixes = [f"{format_timestamp(t)} OWN @A 0 0 0 N 0 {t / 600} 0 E 90 6 NaN" for t in fixes_s]
    return "\n".join(
        fixes + [f";SENSOR: {format_timestamp(t)} OWN @A NULL {45 + t / 100} NULL S" for t in measurements_s]
    )


def test_geographic_and_cartesian_inputs_give_the_same_solution(write_file):
    solution, cartesian = solve(write_file(TEXT, "a.rep")), solve(SCENE.to_recording())
    assert solution.range_m == pytest.approx(cartesian.range_m, rel=0.005)
    assert solution.truth.range_m == pytest.approx(SCENE.range_m, rel=1e-5)
    assert solution.errors.range_pct == pytest.approx(100 * (solution.range_m / SCENE.range_m - 1), abs=0.01)
    assert solution.time == "2024-03-20T12:30:00Z"


@pytest.mark.parametrize(
    "text",
    [
        format_rep(SCENE, longitude=179.97),
        format_rep(SCENE, start=datetime(1999, 12, 31, 23, 45)),
        format_rep(SCENE, track='"HMS Test"', host='" HMS Test "'),
        TEXT.replace("240320", "20240320"),
        TEXT.replace(" ", " \t"),
        "\ufeff" + TEXT.replace("\n", "\r\n\r\n"),
        "\n".join(reversed(TEXT.splitlines())),
        ";; a comment\n;NARRATIVE: 240320 120000 OWN words\n" + TEXT,
        TEXT.replace(";SENSOR:", ";SENSOR2:").replace("NULL SONAR", "NULL 150 99999 SONAR"),
    ],
    ids=["longitude 180", "midnight", "quotes", "long dates", "tabs", "windows", "unsorted", "notes", "sensor2"],
)
def test_other_locations_times_and_syntax_give_the_same_solution(write_file, text):
    assert_same_solution(solve(write_file(text, "b.rep")), solve(write_file(TEXT, "a.rep")))


def test_a_file_given_twice_or_overlapping_another_changes_nothing(write_file):
    path, once = write_file(TEXT, "a.rep"), solve(write_file(TEXT, "a.rep"))
    assert_same_solution(solve([path, path]), once)
    overlapping = solve([path, write_file("\n".join(TEXT.splitlines()[:30]), "b.dsf")])
    assert_same_solution(overlapping, once)
    assert overlapping.cuts_left_out == {"repeated": 10}


def test_a_frequency_only_measurement_is_skipped_and_counted(write_file):
    solution = solve(
        write_file(TEXT + ";SENSOR2: 240320 121001 OWN @A NULL NULL NULL 150 NULL SONAR contact one", "a.rep")
    )
    assert (solution.cuts_used, solution.cuts_left_out) == (91, {"no bearing": 1})


def test_measurements_between_fixes_get_interpolated_positions(write_file):
    solution = solve(write_file(make_short_rep([0, 60], [7, 9, 31, 58]), "a.rep"))
    assert solution.cuts_used == 4 and np.diff(solution.track.time_s).tolist() == [2, 22, 27]
    assert np.diff(solution.measurements.own_x_m) == pytest.approx(np.array([2, 22, 27]) * 1855.3 / 600, rel=1e-4)


def test_no_position_is_interpolated_outside_the_track_or_across_a_gap(write_file):
    path = write_file(make_short_rep([0, 60, 1800], [-30, 30, 900, 1800]), "a.rep")
    solution = solve(path)
    assert solution.cuts_left_out == {"outside ownship's track": 1, "in a gap in ownship's track": 1}
    assert solution.cuts_used == 2 and solve(path, max_gap_s=2000).cuts_used == 3


def test_a_measurement_with_a_position_needs_no_track(write_file):
    recording = read_recording(write_file(";SENSOR: 240320 120000 OWN @A -0 30 0 N 10 30.5 0 W 45 NULL S", "a.dsf"))
    assert recording.plane == pytest.approx((-10 - 30.5 / 60, -0.5))


def test_relative_bearings_are_rotated_by_the_heading(write_file):
    relative = format_rep(SCENE._replace(bearing_deg=SCENE.bearing_deg - SCENE.heading_deg))
    assert_same_solution(solve(write_file(relative, "b.rep"), relative=True), solve(write_file(TEXT, "a.rep")))


@pytest.mark.parametrize(
    ("start", "end"), [(300, "1500"), ("12:05", "122500"), ("2024-03-20T13:05:00+01:00", "240320 122500")]
)
def test_a_span_of_time_can_be_chosen(write_file, start, end):
    solution = solve(write_file(TEXT, "a.rep"), start=start, end=end)
    assert (solution.time, solution.cuts_used) == ("2024-03-20T12:25:00Z", 61)
    assert solution.cuts_left_out == {"outside --from and --to": 30}


@pytest.mark.parametrize(
    ("old", "new", "option", "choice", "expected_names"),
    [
        ("contact one", "contact two", "label", "contact one", "'contact one', 'contact two'"),
        ("SONAR", "RADAR", "sensor", "sonar", "'RADAR', 'SONAR'"),
        ("TARGET", "OTHER", "truth", "TARGET", "'OTHER', 'TARGET'"),
        ("OWN", "OTHER", "ownship", "OWN", "'OTHER', 'OWN'"),
    ],
)
def test_several_candidates_are_listed_until_one_is_chosen(write_file, old, new, option, choice, expected_names):
    path = write_file(TEXT + TEXT.replace(old, new), "b.rep")
    with pytest.raises(Refusal, match=f"(?s){expected_names}.*--{option}"):
        solve(path)
    assert_same_solution(solve(path, **{"truth": "TARGET", option: choice}), solve(write_file(TEXT, "a.rep")))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT.replace("240320 120020", "950012 120020"), "a.rep:4:1: .*date.*'950012'"),
        (TEXT.replace("240320 120020", "240320 126020"), "a.rep:4:1: .*time.*'126020'"),
        (TEXT.replace(" N ", " X ", 1), "a.rep:1:1: .*N or S"),
        (TEXT + ";SENSOR: 240320 120000 OWN @A NULL 45", "a.rep:274:1: .*end of the line"),
        (TEXT + ";SENSOR: 240320 120000 OWN @A NULL 450 NULL S", "a.rep:274:1: .*bearing"),
        (TEXT + "240320 120000 OWN @A 10 0 0 N 10 0 0 E 0 0 0", "a.rep:274:1: .*a.rep:1:1"),
        (format_rep(SCENE, host="Ship2"), "'Ship2'.*'OWN', 'TARGET'"),
        (make_short_rep([0, 60], [900]), "1 outside ownship's track"),
        (bytes(range(256)), "UTF-8"),
        ("", "found nothing"),
    ],
    ids=["date", "time", "side", "truncated", "bearing", "conflict", "host", "no overlap", "binary", "empty"],
)
def test_malformed_files_are_rejected_with_their_cause(write_file, text, message):
    with pytest.raises(Refusal, match=message):
        solve(write_file(text, "a.rep"))


def test_an_oversized_file_is_rejected_before_it_is_read(write_file):
    with (path := write_file(b"\xff", "a.rep")).open("r+b") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(Refusal, match="too-large"):
        solve(path)


def test_the_digest_ignores_line_endings_and_nothing_else(write_file):
    digest = compute_recording_digest([write_file(TEXT, "a.rep")])
    assert compute_recording_digest([write_file(TEXT.replace("\n", "\r\n"), "b.rep")]) == digest
    assert compute_recording_digest([write_file(TEXT.replace("13.6", "13.7", 1), "c.rep")]) != digest
