"""Correcting ownship's track, and locating sensors along it."""

import re

import numpy as np
import pytest

from tests.helpers.synthetic_recordings import FAULTS_DIRECTORY, assert_matches_baseline, format_rep, make_scenario
from tma.api.recording_solver import read_recording
from tma.errors import Refusal
from tma.recordings.navigation.cleaning import clean_track
from tma.recordings.navigation.fixes import Fixes
from tma.recordings.navigation.wake import Wake

TIME_S = np.arange(0.0, 2701, 30)


def compute_true_track(time_s=TIME_S):
    """Return positions on three legs at 5 m/s, with turns of 110° that start at 900 s and 1,800 s."""
    clock_s = np.arange(2701)
    course_deg = 30 + 110 * (np.clip((clock_s - 900) / 200, 0, 1) - np.clip((clock_s - 1800) / 200, 0, 1))
    return np.interp(time_s, clock_s, np.cumsum(5 * np.exp(1j * np.radians(course_deg))))


def add_position_error(rows, error_m):
    position_m = compute_true_track()
    position_m[rows] += error_m
    return position_m


FAULT_CASES = {
    "clean": (compute_true_track(), 0, 0),
    "first and last": (add_position_error([0, -1], 900j), 2, 0),
    "in a turn": (add_position_error([33], -400), 1, 25),
    "a burst": (add_position_error(slice(10, 14), [3000, -500j, 900 + 900j, -2000]), 4, 1),
    "at the earth's origin": (add_position_error(slice(70, 73), 4e6 - compute_true_track()[70:73]), 3, 1),
    "frozen": (add_position_error(slice(10, 16), compute_true_track()[10] - compute_true_track()[10:16]), 5, 1),
    "a drift and a reset": (add_position_error(slice(50), 400j * TIME_S[:50] / TIME_S[49]), 0, 5),
    "a drift that begins late": (add_position_error(slice(20, 50), 400 * TIME_S[:30] / TIME_S[29]), 0, 10),
    "an offset that ends": (add_position_error(slice(50), 300 + 300j), 0, 5),
    "an offset that comes and goes": (add_position_error(slice(15, 50), 500j), 0, 5),
}


@pytest.mark.parametrize("scale", [1, 1 / 200])
@pytest.mark.parametrize("name", FAULT_CASES)
def test_faulty_fixes_are_corrected_at_any_scale(name, scale):
    position_m, dropped_count, tolerance_m = FAULT_CASES[name]
    result = clean_track(Fixes.from_positions(TIME_S, scale * position_m), None)
    assert len(result.dropped.time_s) == dropped_count and result.changed == (name != "clean")
    time_s = TIME_S[result.fixes.contains_times(TIME_S)]
    assert (
        np.abs(result.fixes.interpolate_clamped(time_s) / scale - compute_true_track(time_s)).max()
        <= tolerance_m + 1e-6
    )


def test_jitter_is_measured_and_smoothed():
    result = clean_track(
        Fixes.from_positions(
            TIME_S, add_position_error(slice(None), np.random.default_rng(1).normal(0, 20, (91, 2)) @ [1, 1j])
        ),
        None,
    )
    assert 15 < float(result.notes[0].split()[2]) < 25
    assert np.sqrt(np.mean(np.abs(result.fixes.position_m - compute_true_track()) ** 2)) < 0.5 * 20 * np.sqrt(2)


@pytest.mark.parametrize(
    "position_m",
    [
        np.cumsum(150 * np.exp(2j * (np.arange(91) // 3 % 2))),
        np.cumsum(np.where(np.arange(91) % 30 < 8, 0, 150 + 0j)),
        np.cumsum(np.where(abs(np.arange(91) - 40) < 5, 450, 100 + 0j)),
        np.arange(91) % 2 * 5000j,
        np.arange(91) // 10 * 700j,
        1000 * np.exp(1j * TIME_S / 200),
    ],
    ids=["zigzag", "stops", "a sprint", "two observers in turn", "stations", "a circle"],
)
def test_feasible_tracks_are_unchanged(position_m):
    assert not clean_track(Fixes.from_positions(TIME_S, position_m), None).changed


def test_a_dead_reckoned_track_is_integrated_and_noted():
    recording = read_recording(FAULTS_DIRECTORY / "dead-reckoned.rep")
    assert_matches_baseline(recording, tolerance_m=50)  # The file assumes a spherical earth.
    assert "dead-reckoned" in recording.notes[0]
    assert np.ptp(read_recording(FAULTS_DIRECTORY / "dead-reckoned.rep", clean=False).own_x_m) == 0


def test_outlier_positions_in_measurement_rows_are_corrected(write_file):
    position_m = add_position_error([20], 2000)
    rows = [f"{t},{z.imag},{z.real},45" for t, z in zip(TIME_S, position_m, strict=True)]
    recording = read_recording(write_file("\n".join(["time_s,x,y,bearing_deg", *rows])))
    assert recording.own_y_m == pytest.approx(compute_true_track().real)


def test_an_array_is_where_ownship_was_and_is_bent_until_it_has_turned():
    wake, later_s = Wake(Fixes.from_positions(TIME_S, compute_true_track())), TIME_S[4:]
    assert wake.locate_astern(later_s, 600) == pytest.approx(compute_true_track(later_s - 120), abs=5)
    assert wake.locate_astern(TIME_S[:1], 600) == pytest.approx(
        compute_true_track()[0] - 600 * np.exp(1j * np.radians(30))
    )
    bent_s = TIME_S[wake.is_bent(TIME_S, 600)]
    assert bent_s[bent_s < 1500][[0, -1]] == pytest.approx([930, 1230], abs=30)


def test_offsets_can_be_for_one_sensor():
    options = {"sensor": "*", "array_offset_m": {"fine": 300}, "clock_offset_s": {"C*": 7}}
    recording = read_recording(FAULTS_DIRECTORY / "two-sensors.rep", **options)
    astern_m = np.hypot(recording.sensor_x_m - recording.own_x_m, recording.sensor_y_m - recording.own_y_m)
    fine = recording.sensor == "FINE"
    assert astern_m == pytest.approx(300 * fine, abs=1) and set(recording.time_s[fine] % 30) == {0}
    assert set(recording.time_s[~fine] % 15) == {7}
    with pytest.raises(Refusal, match="'COARSE', 'FINE'"):
        read_recording(FAULTS_DIRECTORY / "two-sensors.rep", sensor="*", array_offset_m={"TA": 300})


def test_any_number_of_periods_can_be_excluded(write_file):
    path = write_file(format_rep(make_scenario()), "a.rep")
    recording = read_recording(path, exclude=["12:05..12:06", (600, 700), "12:28-12:28:30", "1790.."])
    assert recording.left_out["excluded"] == 4 + 6 + 2 + 1 == 91 - len(recording.time_s)
    with pytest.raises(Refusal, match="ends before it starts"):
        read_recording(path, exclude=["700..600"])


def test_a_buoy_needs_no_fixes_between_its_first_and_last(write_file):
    text = re.sub(r"(?m)^(;SENSOR: .* @A) .* W", r"\1 NULL", (FAULTS_DIRECTORY / "buoys.rep").read_text())
    assert len(read_recording(write_file(text, "a.rep"), ownship="*").time_s) == 92


def test_range_is_from_one_of_several_observers():
    for options, observer in ({"ownship": "BUOY*"}, "BUOY1"), ({"ownship": "BUOY0,BUOY1"}, "BUOY0"):
        recording = read_recording(FAULTS_DIRECTORY / "buoys.rep", **options)
        assert recording.metadata.observer == observer and np.ptp(recording.own_x_m) < 1e-6
        assert np.ptp(recording.sensor_x_m) == pytest.approx(16_000, rel=0.01) and len(recording.sensor_names) == 2
    assert read_recording(FAULTS_DIRECTORY / "buoys.csv", sensor="B0").truth is None
