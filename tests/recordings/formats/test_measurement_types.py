"""Ranges, elevations, frequencies, heights, headings and stated accuracies."""

import numpy as np
import pandas as pd
import pytest

from tests.helpers.synthetic_recordings import FAULTS_DIRECTORY
from tma.api.recording_solver import read_recording
from tma.errors import Refusal
from tma.recordings.measurements import get_usable_measurements
from tma.tracking.truth import Truth3D

TABLE = pd.DataFrame({"time_s": [0, 10, 20], "x": [0, 50, 100], "y": 0, "bearing": [40, 39, 38]})
GEOGRAPHIC = TABLE.rename(columns={"x": "lon", "y": "lat"}).assign(lon=[0, 0.0005, 0.001])
REP = """
240315 100000 OWN @A 10 0 0 N 20 0 0 W 90 8 40
240315 100200 OWN @A 10 0 0 N 19 59 44 W 100 8 60
240315 100000 SUB @A 10 2 0 N 20 0 0 W 90 8 100
240315 100200 SUB @A 10 2 0 N 19 59 44 W 90 8 220
;SENSOR3: 240315 100000 OWN @A NULL 1 0.5 150.1 0.02 4000 HULL SUB
;SENSOR3: 240315 100100 OWN @A NULL 2 0.7 150.2 0.03 0000 HULL SUB
;SENSOR3: 240315 100200 OWN @A NULL 3 0 NULL NULL 4100 HULL SUB
"""


@pytest.fixture
def read_table(write_file):
    return lambda table, **options: read_recording(write_file(table.to_csv(index=False)), **options)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_rep_has_ranges_in_yards_accuracies_depths_and_headings(write_file):
    recording = read_recording(write_file(REP, "a.rep"))
    assert_close(recording.range_m, [3657.6, np.nan, 3749.04])
    assert_close(recording.bearing_sigma_deg, [0.5, 0.7, np.nan])
    assert_close(recording.frequency_hz, [150.1, 150.2, np.nan])
    assert_close(recording.frequency_sigma_hz, [0.02, 0.03, np.nan])
    assert_close(recording.sensor_z_m, [-40, -50, -60])
    assert_close(recording.heading_deg, [90, 95, 100])
    assert_close(recording.truth.z_m, [-100, -160, -220])
    assert_close(recording.truth.vz_mps, -1)


def test_a_rep_depth_that_is_always_zero_is_no_height():
    recording = read_recording(FAULTS_DIRECTORY / "clean.rep")
    assert recording.sensor_z_m is None and not isinstance(recording.truth, Truth3D)


@pytest.mark.parametrize(
    ("heading", "name", "scale"),
    [
        ("Range", "range_m", 1),
        ("Distance (km)", "range_m", 1000),
        ("rng_yds", "range_m", 0.9144),
        ("Elevation", "elevation_deg", 1),
        ("Elevation (ft)", "sensor_z_m", 0.3048),
        ("z", "sensor_z_m", 1),
        ("Altitude (m)", "sensor_z_m", 1),
        ("Depth", "sensor_z_m", -1),
        ("Heading", "heading_deg", 1),
        ("Freq (kHz)", "frequency_hz", 1000),
        *((heading, "bearing_sigma_deg", 1) for heading in ("Bearing accuracy", "sigma", "bearing_sd", "BearingError")),
        ("Frequency SD (Hz)", "frequency_sigma_hz", 1),
        ("range_sigma_km", "range_sigma_m", 1000),
        ("Elevation error (mil)", "elevation_sigma_deg", 0.05625),
        ("GPS accuracy (m)", "position_sigma_m", 1),
    ],
)
def test_each_optional_column_is_read_in_its_unit(read_table, heading, name, scale):
    recording = read_table(TABLE.assign(**{heading: [3, 4, 5]}))
    assert_close(getattr(recording, name), np.array([3, 4, 5]) * scale)
    assert recording.metadata.ignored == ()


@pytest.mark.parametrize(
    ("table", "name", "phrase"),
    [
        (TABLE.assign(Range=5000), "range_m", "drawn line"),
        (TABLE.assign(Frequency=149.023), "frequency_hz", "identifies"),
        (GEOGRAPHIC.assign(Range=[3, 4, 5]), "range_m", "--column 'range=Range:m'"),
        (TABLE.rename(columns={"x": "x_km", "y": "y_km"}).assign(Range=[3, 4, 5]), "range_m", "no unit"),
        (TABLE.assign(true_range=[3, 4, 5]), "range_m", "'true_range'"),
        (TABLE.assign(Elevation=[320, 340, 80]), "elevation_deg", "'Elevation'"),
        (TABLE.assign(bearing_error=[0.3, -0.2, 0.1]), "bearing_sigma_deg", "'bearing_error'"),
        (TABLE.assign(Animal="A", SNR=3), "range_m", "the columns 'Animal' and 'SNR' of recording.csv"),
    ],
)
def test_a_column_that_is_not_a_measurement_is_ignored_and_named(read_table, table, name, phrase):
    recording = read_table(table)
    assert np.isnan(recording.get_column(name)).all() and phrase in recording.metadata.ignored[0]


def test_optional_cells_that_are_not_numbers_are_counted(read_table):
    recording = read_table(TABLE.assign(Range=["far", "N/A", 900]))
    assert recording.range_m[2] == 900 and recording.notes == ("Skipped 1 cells under 'Range' that are not numbers.",)


def test_a_standard_deviation_with_no_unit_has_that_of_its_measurement(read_table):
    recording = read_table(TABLE.drop(columns="bearing").assign(bearing_rad=0.5, bearing_sd=0.01))
    assert_close(recording.bearing_sigma_deg, 0.573)


def test_a_heading_is_converted_to_the_grid_like_a_bearing(read_table):
    recording = read_table(GEOGRAPHIC.assign(lat=70, lon=[0, 1, 2], heading=GEOGRAPHIC.bearing))
    assert recording.heading_deg == pytest.approx(recording.bearing_deg) and recording.heading_deg[0] > 41


def test_each_type_can_be_switched_off(write_file):
    path = write_file(REP, "a.rep")
    recording = read_recording(path, ignore=["range,height", "Accuracy"])
    assert recording.range_m is recording.sensor_z_m is recording.bearing_sigma_deg is None
    assert len(recording.truth) == 4 and recording.frequency_hz[0] == 150.1 and len(recording.metadata.ignored) == 3
    assert np.isnan(read_recording(path, ignore="frequency").frequency_hz).all()
    with pytest.raises(Refusal, match="'bearing'"):
        read_recording(path, ignore="range,bearing")


def test_a_row_with_no_bearing_is_retained_and_counted_once_without_making_the_file_ambiguous(write_file):
    rows = [
        ";SENSOR: 240315 100030 OWN @A NULL NULL 4050 RADAR SUB",
        ";SENSOR: 240315 100030 OWN @A NULL NULL 9000 RADAR TANKER",
        ";SENSOR: 240315 110000 OWN @A NULL NULL 4070 RADAR SUB",
        ";SENSOR2: 240315 100030 SUB @A NULL NULL NULL 50 NULL FLANK SUB",
    ]
    recording = read_recording(write_file(REP + "\n".join(rows), "a.rep"))
    assert recording.sensor.tolist() == ["HULL", "RADAR", "HULL", "HULL"] and np.isnan(recording.bearing_deg[1])
    assert recording.range_m[1] == pytest.approx(4050 * 0.9144) and recording.truth
    assert get_usable_measurements(recording)[1] == {"no bearing": 4}


def test_ranges_may_have_a_table_of_their_own(write_file):
    paths = [write_file(TABLE.to_csv(index=False)), write_file("time_s,range\n5,900\n15,950", "radar.csv")]
    recording = read_recording(paths)
    assert_close(recording.range_m, [np.nan, 900, np.nan, 950, np.nan])
    assert_close(recording.sensor_x_m, [0, 25, 50, 75, 100])
