from datetime import datetime

import numpy as np
import pytest

from tests.helpers.synthetic_recordings import NOON, format_csv, make_scenario
from tma.api.recording_solver import read_recording, solve
from tma.errors import Refusal

SCENE = make_scenario()
TEXT = format_csv(SCENE)
HEADER, _, ROWS = TEXT.partition("\n")
BEFORE_MIDNIGHT = datetime(2024, 3, 4, 23, 45)


def assert_matches_scene(recording):
    assert recording.time_s - recording.time_s[0] == pytest.approx(SCENE.time_s, abs=0.01)
    assert recording.own_y_m + 1j * recording.own_x_m == pytest.approx(SCENE.own, abs=0.01)
    assert recording.bearing_deg % 360 == pytest.approx(SCENE.bearing_deg, abs=0.001)


def make_csv(**columns):
    rows = (",".join(map(str, row)) for row in zip(*columns.values(), strict=True))
    return "\n".join([",".join(columns), *rows])


VARIANTS = {
    "bom and crlf": "\ufeff" + TEXT.replace("\n", "\r\n"),
    "decimal commas": "sep=;\n" + format_csv(SCENE, ";").replace(".", ","),
    "tabs": format_csv(SCENE, "\t"),
    "title rows": "Trial 7, time and bearing log\n\n" + TEXT,
    "a row of totals": TEXT + "Total,1,2,3\n",
    "empty rows": TEXT.replace("\n", "\n,,,\n\n"),
    "other headings": '"TIME (s)", Ownship East (m), OwnNorth, Bearing (°T)\n' + ROWS,
    "columns to ignore": HEADER + ",bearing rate,target_speed\n" + ROWS.replace("\n", ",1,2\n"),
    "iso with a zone": format_csv(SCENE, start=BEFORE_MIDNIGHT, time_format="%Y-%m-%dT%H:%M:%S+02:00"),
    "day first": format_csv(SCENE, start=NOON, time_format="%d.%m.%y %H:%M:%S"),
    "month first": format_csv(SCENE, start=NOON, time_format="%m/%d/%Y %I:%M:%S %p"),
    "month by name": format_csv(SCENE, start=BEFORE_MIDNIGHT, time_format="%d %b %Y %H:%M:%S"),
    "date apart": format_csv(SCENE, start=BEFORE_MIDNIGHT, time_format="%Y/%m/%d,%H:%M:%S").replace(
        "time", "Date,Time"
    ),
    "clock over midnight": format_csv(SCENE, start=BEFORE_MIDNIGHT, time_format="%H:%M:%S"),
    "other units": make_csv(
        time_min=SCENE.time_s / 60,
        x_km=SCENE.own.imag / 1000,
        y_yd=SCENE.own.real / 0.9144,
        bearing_rad=np.radians(SCENE.bearing_deg),
    ),
    "relative": make_csv(
        t=SCENE.time_s,
        x=SCENE.own.imag,
        y=SCENE.own.real,
        heading=SCENE.heading_deg,
        rel_bearing=SCENE.bearing_deg - SCENE.heading_deg,
    ),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_csv_variants_parse_to_the_same_recording(write_file, name):
    assert_matches_scene(read_recording(write_file(VARIANTS[name])))


def test_columns_and_units_can_be_named(write_file):
    text = make_csv(Zeit=SCENE.time_s, Ost=SCENE.own.imag / 1852, y=SCENE.own.real, Peilung=SCENE.bearing_deg)
    columns = {"time": "zeit", "x": "Ost:nm", "bearing": "Peilung"}
    assert_matches_scene(read_recording(write_file(text), columns=columns))
    with pytest.raises(Refusal, match="'kurs'"):
        read_recording(write_file(text), columns=columns | {"heading": "Kurs"})


def test_an_ambiguous_date_is_rejected_only_across_midnight(write_file):
    path = write_file(format_csv(SCENE, start=BEFORE_MIDNIGHT, time_format="%d/%m/%Y %H:%M:%S"))
    with pytest.raises(Refusal, match=r"(?s)recording.csv:47:1.*--date-order"):
        read_recording(path)
    assert_matches_scene(read_recording(path, date_order="dmy"))
    one_day = solve(
        write_file(format_csv(SCENE, start=BEFORE_MIDNIGHT.replace(hour=9), time_format="%d/%m/%Y %H:%M:%S"))
    )
    assert one_day.time == "2024-03-04T10:15:00Z" and "day first" in one_day.notes[0]


def test_ownship_measurements_and_truth_may_be_separate_tables(write_file):
    measurements = write_file(make_csv(time=SCENE.time_s, bearing=SCENE.bearing_deg), "cuts.csv")
    blue = write_file(make_csv(time=SCENE.time_s, x=SCENE.own.imag, y=SCENE.own.real), "blue.csv")
    red = write_file(make_csv(time=SCENE.time_s, x=SCENE.target.imag, y=SCENE.target.real), "red.csv")
    with pytest.raises(Refusal, match="'blue', 'red'"):
        read_recording([measurements, blue, red])
    for recording in (
        read_recording([measurements, blue, red], ownship="blue"),
        read_recording([measurements, blue], truth=str(red)),
    ):
        assert_matches_scene(recording)
        assert recording.truth.x_m == pytest.approx(SCENE.target.imag)


def test_degrees_minutes_and_seconds_are_read(write_file):
    recording = read_recording(write_file("time;lat;lon;bearing\n0;50°30'36\"S;1 15.0 W;45"))
    assert recording.plane == pytest.approx((-1.25, -50.51))


def test_rows_that_cannot_be_used_are_counted(write_file):
    solution = solve(write_file(TEXT + "1810,0,0,N/A\n1820,,,45\n"))
    assert (solution.cuts_used, solution.cuts_left_out) == (91, {"no bearing": 1, "outside ownship's track": 1})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT + "1820,1,2,north\n", ":93:1: .*'bearing_deg'.*'north'"),
        (TEXT + "1820,1,2,inf\n", ":93:1: .*'inf'"),
        (TEXT + "1820,1,2,1600\n", ":93:1: .*'1600'"),
        (TEXT + "1820,1,2,45,5\n", ":93:1: .*found 5"),
        (TEXT + "1820,1\n", ":93:1: .*found 2"),
        (TEXT + "End,1,2,3\n", ":93:1: .*'End'"),
        ("time,x,y,bearing\n,1,2,3\n", ":2:1: .*a time"),
        (TEXT.replace("\n20,", '\n"20,'), ":3:1: not-csv"),
        (TEXT.replace("own_y_m", "depth"), "column of y"),
        (TEXT.replace("own_y_m", "y (furlongs)"), "column of y"),
        (TEXT.replace("own_y_m", "azimuth"), "'azimuth' and 'bearing_deg'"),
        (ROWS, "no-header"),
        (HEADER, "found none"),
        (format_csv(SCENE, start=NOON, time_format="%H%M%S"), "hhmmss"),
        (VARIANTS["other units"].replace("bearing_rad", "bearing"), "radians"),
        (VARIANTS["decimal commas"] + "1820;1.234;2,5;45\n", "decimal comma"),
        (VARIANTS["tabs"].replace("\n1020\t", "\n1,020\t"), "decimal comma"),
        (VARIANTS["day first"] + "31.02.24 12:00:00,1,2,3\n", "31.02.24"),
    ],
    ids=lambda value: value if len(value) < 40 else "",
)
def test_malformed_files_are_rejected_with_their_cause(write_file, text, message):
    with pytest.raises(Refusal, match=message):
        read_recording(write_file(text))
