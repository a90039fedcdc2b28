"""Bearings from stations, with or without times, and many contacts in one file."""

import pickle

import numpy as np
import pandas as pd
import pytest
from pyproj import Geod

from tests.helpers.synthetic_recordings import FAULTS_DIRECTORY
from tma.api.recording_solver import read_recording
from tma.errors import Refusal
from tma.recordings.assembly import MAX_UNBATCHED_CONTACTS, assemble_contacts
from tma.recordings.navigation.cleaning import clean_track
from tma.recordings.navigation.fixes import Fixes
from tma.recordings.read_options import ReadOptions

FILE_FAULTS = FAULTS_DIRECTORY.parent / "file-faults"
LABEL_COUNT = MAX_UNBATCHED_CONTACTS + 5


def make_survey(label_count, station_count):
    """Return exact bearings to stationary sources, from random stations at irregular times."""
    rng, label = np.random.default_rng(2), np.repeat(np.arange(label_count), station_count)
    target = (rng.uniform(0, 9000, (label_count, 2)) @ [1, 1j])[label]
    own = target + rng.uniform(-600, 600, (len(label), 2)) @ [1, 1j]
    return pd.DataFrame(
        {"label": [f"C{n}" for n in label], "time_s": rng.integers(60, 400, len(label)).cumsum()}
        | {"x": own.imag, "y": own.real, "bearing": np.angle(target - own, deg=True)}
        | {"target_x": target.imag, "target_y": target.real}
    )


def convert_to_geographic(table):
    """Place the survey at 65°N, with its labels a degree of longitude apart."""
    longitude_deg = table.label.str[1:].astype(int)
    own = longitude_deg + table.x / 47e3, 65 + table.y / 111e3
    target = longitude_deg + table.target_x / 47e3, 65 + table.target_y / 111e3
    return table[["label", "time_s"]].assign(
        lon=own[0],
        lat=own[1],
        target_lon=target[0],
        target_lat=target[1],
        bearing=Geod(ellps="WGS84").inv(*own, *target)[0],
    )


def assert_bearings_point_at_truth(recording):
    offset_m = recording.truth.y_m - recording.sensor_y_m + 1j * (recording.truth.x_m - recording.sensor_x_m)
    assert np.angle(offset_m / np.exp(1j * np.radians(recording.bearing_deg)), deg=True) == pytest.approx(0, abs=1e-4)


SURVEY = make_survey(LABEL_COUNT, 3)
NAMED = SURVEY.assign(sensor=["A", "B", "C"] * LABEL_COUNT)
SURVEYS = {
    "timed": SURVEY,
    "no times": SURVEY.drop(columns="time_s"),
    "dates": SURVEY.drop(columns="time_s").assign(date="2024-05-21"),
    "labels share times": SURVEY.assign(time_s=[0, 300, 700] * LABEL_COUNT),
    "one instant per label": SURVEY.assign(time_s=SURVEY.index // 3 * 600),
    "named sensors at one instant": NAMED.assign(time_s=SURVEY.index // 3 * 600),
    "named sensors in turn": NAMED,
    "a name for each station": SURVEY.assign(station=SURVEY.index),
    "two bearings each": make_survey(LABEL_COUNT, 2),
    "geographic": convert_to_geographic(SURVEY),
    "geographic, with names": convert_to_geographic(SURVEY).assign(sensor=SURVEY.index),
}


@pytest.mark.parametrize("name", SURVEYS)
def test_each_label_has_its_own_stations_and_truth(write_file, name):
    table = SURVEYS[name]
    contacts = assemble_contacts([write_file(table.to_csv(index=False))], ReadOptions())
    assert list(contacts) == table.label.unique().tolist()
    for recording in contacts.values():
        assert_bearings_point_at_truth(recording)
        assert len(recording.bearing_deg) == len(table) // LABEL_COUNT and (recording.time_s is None) == (
            name == "no times"
        )
        assert recording.left_out["with another label"] == len(table) - len(recording.bearing_deg)
    assert len(pickle.dumps(recording)) < 5000


def test_a_walker_with_many_stations_is_not_cleaned(write_file):
    rng = np.random.default_rng(1)
    time_s = rng.integers(60, 400, 30).cumsum()
    position_m = np.cumsum(rng.uniform(50, 400, 30) * np.exp(1j * rng.normal(0, 1, 30).cumsum()))
    assert clean_track(Fixes.from_positions(time_s, position_m), None).changed
    table = pd.DataFrame({"time_s": time_s, "x": position_m.imag, "y": position_m.real, "bearing": 45})
    recording = read_recording(write_file(table.to_csv(index=False)))
    assert recording.own_x_m == pytest.approx(table.x) and not len(recording.metadata.outlier_fixes_m)


def test_a_ship_whose_fixes_jitter_is_still_a_track(write_file):
    north_m, east_m = np.random.default_rng(0).normal(0, 50, (2, 60))
    table = pd.DataFrame({"time_s": np.arange(60) * 60, "x": np.arange(60) * 200 + east_m, "y": north_m, "bearing": 45})
    assert read_recording(write_file(table.to_csv(index=False))).own_y_m.std() < 25


def test_a_sensor_that_is_moved_between_labels_is_not_joined_up(write_file):
    table = pd.DataFrame({"time_s": np.arange(60) * 10, "label": np.repeat(["A", "B"], 30), "y": 0, "bearing": 45})
    recording = read_recording(write_file(table.assign(x=np.repeat([0, 900], 30)).to_csv(index=False)), label="A")
    assert recording.own_x_m.tolist() == [0] * 30


def test_with_no_times_each_row_is_its_own_ownship(write_file):
    path = write_file("station,x,y,bearing,target_x,target_y,target_z\nA,0,0,45,9,9,2\nB,20,0,315,10,10,3")
    recording = read_recording(path, sensor="*")
    assert recording.time_s is None and recording.own_x_m.tolist() == [0, 20]
    assert recording.truth.x_m.tolist() == [9, 10] and recording.truth.z_m.tolist() == [2, 3]
    with pytest.raises(Refusal, match="--from"):
        read_recording(path, sensor="*", start=10)


@pytest.mark.parametrize("times", [np.arange(30) * 20, [f"12:{minute:02}" for minute in range(30)]])
def test_times_under_an_unknown_heading_are_not_taken_as_absent(write_file, times):
    table = make_survey(1, 30).drop(columns="time_s").assign(Zeit=times)
    with pytest.raises(Refusal, match="--column 'time=Zeit'"):
        read_recording(write_file(table.to_csv(index=False)))


def test_stations_may_have_a_table_of_their_own(write_file):
    stations, bearings = FILE_FAULTS / "stations.csv", FILE_FAULTS / "station-bearings.csv"
    recording = read_recording([stations, bearings])
    longitude_deg, latitude_deg, _ = recording.plane.unproject(recording.sensor_x_m, recording.sensor_y_m)
    assert longitude_deg == pytest.approx([-20, -19.95] * 8) and latitude_deg == pytest.approx(45)
    untimed = read_recording([stations, write_file("Station,Azimuth\na,45\nb,315")], sensor="*")
    assert untimed.time_s is None and np.ptp(untimed.own_x_m) == pytest.approx(3942, abs=1)
    with pytest.raises(Refusal, match=r"recording.csv:3:1.*'C'.*'A', 'B'"):
        read_recording([stations, write_file("Station,Azimuth\nA,45\nC,315")], sensor="*")


@pytest.mark.parametrize("rows", ["A,0,0,0\nB,5,900,0", "A,0,0,0\nB,0,900,0\nA,99,0,0\nB,99,900,0"])
def test_a_table_of_buoys_may_have_times(write_file, rows):
    paths = [write_file(f"Buoy,time_s,x,y\n{rows}", "buoys.csv"), write_file("time_s,Buoy,bearing\n20,A,45\n30,B,315")]
    assert read_recording(paths).sensor_x_m.tolist() == [0, 900]


def test_stationary_truths_may_have_a_table_of_their_own(write_file):
    bearings = write_file(SURVEY.drop(columns=["target_x", "target_y"]).to_csv(index=False))
    truths = write_file(SURVEY[["label", "target_x", "target_y"]].drop_duplicates().to_csv(index=False), "known.csv")
    assert_bearings_point_at_truth(read_recording([bearings, truths], label="C3"))
    known = write_file(SURVEY[["target_x", "target_y"]][:1].to_csv(index=False, header=["x", "y"]), "known.csv")
    assert_bearings_point_at_truth(read_recording(bearings, label="C0", truth=str(known)))


def test_many_contacts_along_one_track_match_those_read_singly(write_file):
    time_s = np.arange(0, 30_000, 5)
    track = pd.DataFrame({"time_s": time_s, "lat": 60 + np.sin(time_s / 3000) / 20, "lon": time_s / 1e4})
    bearings = SURVEY[["label", "time_s", "bearing"]]
    paths = [write_file(track.to_csv(index=False), "own.csv"), write_file(bearings.to_csv(index=False))]
    batched, single = assemble_contacts(paths, ReadOptions())["C4"], read_recording(paths, label="C4")
    assert np.diff(batched.own_x_m) == pytest.approx(np.diff(single.own_x_m), abs=0.2)
    assert batched.bearing_deg == pytest.approx(single.bearing_deg, abs=0.001)
    fixes = batched.metadata.mounts[""].fixes
    assert len(fixes.time_s) <= len(time_s) / 2
    assert fixes.interpolate_clamped(batched.time_s).imag == pytest.approx(batched.own_x_m, abs=0.01)


def test_utm_with_no_system_has_an_uncertain_north():
    recording = read_recording(FILE_FAULTS / "utm-stations.csv", sensor="*")
    assert recording.metadata.north_sd_deg == pytest.approx(2.44, abs=0.1) and "--crs" in recording.notes[0]
    assert read_recording(FAULTS_DIRECTORY / "still.csv").metadata.north_sd_deg == 0
