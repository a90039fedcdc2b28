"""Tables as people and other programs write them. Most of file-faults/ holds the same run as `CLEAN`."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from pyproj import Geod, Transformer

from tests.helpers.synthetic_recordings import FAULTS_DIRECTORY
from tma.api.recording_solver import read_recording
from tma.errors import Refusal
from tma.recordings.assembly import assemble_contacts
from tma.recordings.read_options import ReadOptions

FILE_FAULTS = FAULTS_DIRECTORY.parent / "file-faults"
CLEAN = pd.read_csv(FILE_FAULTS / "xy-degrees.csv", parse_dates=["Time"]).rename(columns={"X": "Lon", "Y": "Lat"})
CLEAN_S = (CLEAN.Time - pd.Timestamp(0)).dt.total_seconds().to_numpy()


@pytest.fixture
def write_table(write_file):
    return lambda table, name="recording.csv", **options: write_file(table.to_csv(index=False, **options), name)


def assert_matches_clean(recording, rows=slice(None), time_s=CLEAN_S, tolerance_deg=1e-3):
    longitude_deg, latitude_deg, north_offset_deg = recording.plane.unproject(recording.own_x_m, recording.own_y_m)
    np.testing.assert_allclose(recording.time_s, time_s[rows], rtol=0, atol=1e-3)
    np.testing.assert_allclose(
        [longitude_deg, latitude_deg], CLEAN[["Lon", "Lat"]].to_numpy()[rows].T, atol=2e-6, rtol=0
    )
    error_deg = recording.bearing_deg - north_offset_deg - CLEAN.Bearing.to_numpy()[rows]
    np.testing.assert_allclose((error_deg + 180) % 360, 180, atol=tolerance_deg)


def shift_times(hours):
    return CLEAN.assign(Time=CLEAN.Time + pd.Timedelta(hours=hours))


def test_bearings_over_360_are_wrapped():
    assert_matches_clean(recording := read_recording(FILE_FAULTS / "bearing-over-360.csv"))
    assert "over 360" in recording.notes[0]


def test_sentinels_and_missing_times_are_left_out_and_counted(write_table):
    recording = read_recording(FILE_FAULTS / "sentinel.csv")
    assert_matches_clean(recording, ~CLEAN.index.isin([10, 40, 41, 70]))
    assert recording.left_out["no bearing"] == 4
    recording = read_recording(write_table(CLEAN.assign(Time=CLEAN.Time.mask(CLEAN.index == 0)), na_rep="NA"))
    assert_matches_clean(recording, slice(1, None))
    assert recording.left_out["no time"] == 1


def test_red_and_green_are_relative_bearings(write_file):
    assert_matches_clean(read_recording(FILE_FAULTS / "redgreen.csv"), tolerance_deg=0.11)
    text = (FILE_FAULTS / "redgreen.csv").read_text().replace("Relative ", "").replace(",G", ",Green ")
    assert_matches_clean(read_recording(write_file(text)), tolerance_deg=0.11)


TABLES = {
    **{heading: CLEAN.rename(columns={"Bearing": heading}) for heading in ("DOA", "LOB", "azi")},
    "true marked in each cell": CLEAN.assign(Bearing=CLEAN.Bearing.astype(str) + "°T"),
    "Local Time": CLEAN.rename(columns={"Time": "Local Time"}),
    "a zone in the heading": shift_times(2).rename(columns={"Time": "Time (UTC+2)"}),
    "a zone in a row of units": pd.concat([pd.DataFrame({"Time": ["UTC-3:30"], "Lat": "deg"}), shift_times(-3.5)]),
    "UTC beside local time": CLEAN.assign(**{"Local Time": shift_times(5).Time}).iloc[:, ::-1],
    "Unix milliseconds": CLEAN.assign(Time=(CLEAN_S * 1000).astype(int)),
    "a comment mark": CLEAN.rename(columns={"Time": "#Time"}),
    "a column named #": CLEAN.reset_index(names="#"),
    "degrees stated under x and y": CLEAN.rename(columns={"Lon": "X (deg)", "Lat": "Y (deg)"}),
    "numbered points": CLEAN.assign(Station=CLEAN.index),
    "channels of one ship": CLEAN.assign(Channel=CLEAN.index % 2),
}


@pytest.mark.parametrize("name", TABLES)
def test_other_headings_are_read(write_table, name):
    assert_matches_clean(read_recording(write_table(TABLES[name])))


@pytest.mark.parametrize("separator", [" ", "\t", ";"])
def test_a_column_named_hash_is_read_with_any_separator(write_table, separator):
    assert_matches_clean(read_recording(write_table(TABLES["a column named #"], sep=separator)))


def test_valid_utf8_is_utf8(write_table):
    assert read_recording(FILE_FAULTS / "utf8-minus.csv").plane.longitude_deg == pytest.approx(-19.939, abs=1e-3)
    assert list(assemble_contacts([write_table(CLEAN.assign(Contact="a/b 船"))], ReadOptions())) == ["a/b 船"]


def test_degrees_under_x_and_y_are_refused_with_options_that_work():
    path = FILE_FAULTS / "xy-degrees.csv"
    with pytest.raises(Refusal, match=r"(?s)may be degrees.*longitude=X"):
        read_recording(path)
    assert_matches_clean(read_recording(path, columns={"longitude": "X", "latitude": "Y"}))
    assert_matches_clean(read_recording(path, crs="EPSG:4326"))
    assert read_recording(path, columns={"x": "X:m"}).plane is None


@pytest.mark.parametrize(
    ("crs", "heading", "scale"),
    [("EPSG:32627", "", 1), ("EPSG:32627", " (km)", 1e-3), ("+proj=tmerc +lon_0=-25 +units=us-ft", "", 1)],
)
def test_any_coordinate_system_gives_latitudes(write_table, crs, heading, scale):
    x, y = Transformer.from_crs(4326, crs, always_xy=True).transform(CLEAN.Lon, CLEAN.Lat)
    table = CLEAN[["Time", "Bearing"]].assign(**{f"Easting{heading}": x * scale, f"Northing{heading}": y * scale})
    assert_matches_clean(read_recording(write_table(table), crs=crs))


def test_grid_bearings_are_converted_to_true(write_table):
    transformer, ahead = Transformer.from_crs(4326, 32626, always_xy=True), np.full(len(CLEAN), 100)
    x, y = transformer.transform(CLEAN.Lon, CLEAN.Lat)
    far_x, far_y = transformer.transform(*Geod(ellps="WGS84").fwd(CLEAN.Lon, CLEAN.Lat, CLEAN.Bearing, ahead)[:2])
    table = CLEAN[["Time"]].assign(UTM_E=x, UTM_N=y, grid_bearing=np.degrees(np.arctan2(far_x - x, far_y - y)))
    assert_matches_clean(read_recording(write_table(table), crs="EPSG:32626"))


def test_utm_stations_are_corrected_for_the_grid_convergence():
    grid, true = (read_recording(FILE_FAULTS / "utm-stations.csv", sensor="*", crs=crs) for crs in (None, "EPSG:32632"))
    baselines = [np.diff(each.sensor_y_m[:2] + 1j * each.sensor_x_m[:2])[0] for each in (grid, true)]
    assert np.angle(baselines, deg=True) == pytest.approx([92.43, 90], abs=0.05)
    assert true.metadata.north_sd_deg == 0 and true.plane.latitude_deg == pytest.approx(60, abs=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"crs": "UTM, probably"}, "--crs"),
        ({"crs": "EPSG:5703"}, "projected or geographic"),
        ({"crs": "EPSG:4326"}, "utm-stations.csv:2:1.*x = 342,854.6"),
        ({"timezone": "europe/london"}, "Did you mean Europe/London"),
        ({"timezone": "../etc"}, "IANA"),
    ],
)
def test_a_wrong_system_or_zone_is_refused(options, message):
    with pytest.raises(Refusal, match=message):
        read_recording(FILE_FAULTS / "utm-stations.csv", sensor="*", **options)


def test_the_hour_that_clocks_skip_is_refused_until_the_zone_is_named(write_table):
    with pytest.raises(Refusal, match=r"(?s)dst-spring.csv:122:1.*forward by an hour.*--timezone"):
        read_recording(FILE_FAULTS / "dst-spring.csv")
    recording = read_recording(FILE_FAULTS / "dst-spring.csv", timezone="Europe/London", end="02:10")
    assert recording.time_s.tolist() == (datetime(2025, 3, 30, tzinfo=UTC).timestamp() + np.arange(141) * 30).tolist()
    with pytest.raises(Refusal, match="2025-03-30 02:00:00, which its clocks skipped"):
        read_recording(FILE_FAULTS / "dst-spring.csv", timezone="Europe/Paris")


def test_the_hour_that_clocks_repeat_is_resolved_by_the_order_of_the_rows(write_table):
    utc = pd.date_range("2025-10-26 00:40", periods=len(CLEAN), freq="30s", tz="UTC")
    path = write_table(CLEAN.assign(Time=utc.tz_convert("Europe/London").tz_localize(None)))
    assert_matches_clean(read_recording(path, timezone="Europe/London"), time_s=np.array([t.timestamp() for t in utc]))
    with pytest.raises(Refusal, match="back by an hour"):
        read_recording(path)


def test_the_zone_applies_only_to_times_that_state_none(write_table):
    track = write_table(CLEAN[["Time", "Lat", "Lon"]].rename(columns={"Time": "UTC"}), "own.csv")
    local = shift_times(12).assign(Time=lambda table: table.Time.dt.time)[["Time", "Bearing"]]
    paths = [track, write_table(local.rename(columns={"Time": "Local Time"}))]
    assert_matches_clean(read_recording(paths, timezone="Pacific/Auckland"))
    with pytest.raises(Refusal, match=r"(?s)local time.*--timezone"):
        read_recording(paths)
    offsets = shift_times(2).assign(Time=lambda table: table.Time.dt.strftime("%Y-%m-%dT%H:%M:%S+02:00"))
    assert_matches_clean(read_recording(write_table(offsets), timezone="Asia/Tokyo"))


def test_packed_times_take_their_dates_over_several_days(write_file):
    path = write_file("Date,Time,x,y,Azimuth\n2025-06-10,915,0,0,245\n2025-06-10,1040,90,0,-99\n2025-06-13,1100,0,70,9")
    with pytest.raises(Refusal, match="time=Time:hhmm'"):
        read_recording(path)
    recording = read_recording(path, columns={"time": "Time:hhmm"})
    assert (recording.time_s - CLEAN_S[0]).tolist() == [-9900, 3 * 86_400 - 3600]


def test_a_workbook_may_have_times_of_day_past_midnight(write_file):
    track = write_file("Time,x,y\n23:50:00,0,0\n24:00:00,600,0\n24:10:00,1200,0")
    recording = read_recording([FILE_FAULTS / "past-midnight.xlsx", track])
    assert recording.time_s.tolist() == [86_220 + 60 * minute for minute in range(6)]
    assert recording.own_x_m.tolist() == [420 + 60 * minute for minute in range(6)]


def test_a_label_may_come_from_an_unknown_column_or_from_several(write_table):
    path = FILE_FAULTS / "animal.csv"
    assert read_recording(path).metadata.ignored == ("the column 'Animal' of animal.csv",)
    assert list(assemble_contacts([path], ReadOptions(columns={"label": "Animal"}))) == ["A", "B"]
    table = CLEAN[:8].assign(Date=["2025-06-10"] * 4 + ["2025-06-11"] * 4, Time=CLEAN.Time.dt.time, Collar=[7, 8] * 4)
    contacts = assemble_contacts([write_table(table)], ReadOptions(columns={"label": "Date+Collar"}))
    assert list(contacts) == ["2025-06-10 7", "2025-06-10 8", "2025-06-11 7", "2025-06-11 8"]
    assert contacts["2025-06-11 8"].time_s.tolist() == (CLEAN_S[[5, 7]] + 86_400).tolist()
    with pytest.raises(Refusal, match="'colar'"):
        read_recording(write_table(table), columns={"label": "Date+Colar"})


def test_a_pamguard_difar_table_uses_the_positions_of_its_buoys(write_table):
    channel = CLEAN.index % 2
    table = pd.DataFrame(
        {"Id": CLEAN.index, "UTC": CLEAN.Time, "UTCMilliseconds": 0, "PCLocalTime": shift_times(2).Time}
    )
    table = table.assign(Latitude=46, Longitude=-21, Channel=channel, BuoyLatitude=45, BuoyLongitude=-20 + channel / 20)
    table = table.assign(DIFARBearing=CLEAN.Bearing - 9, TrueBearing=CLEAN.Bearing, DifarFrequency=CLEAN.index + 90)
    recording = read_recording(write_table(table))
    longitude_deg, latitude_deg, north_offset_deg = recording.plane.unproject(
        recording.sensor_x_m, recording.sensor_y_m
    )
    assert longitude_deg == pytest.approx(table.BuoyLongitude) and latitude_deg == pytest.approx(45)
    assert recording.bearing_deg - north_offset_deg == pytest.approx(CLEAN.Bearing)
    assert recording.sensor_names == ("0", "1") and "'Latitude', 'Longitude'" in recording.metadata.ignored[0]
    with pytest.raises(Refusal, match="'Latitude' and 'Ship Lat'"):
        read_recording(write_table(table.rename(columns={"BuoyLatitude": "Ship Lat"})))


def test_a_track_may_be_split_over_tables_in_any_order(write_table):
    parts = [write_table(CLEAN[rows], f"{rows.start}.csv") for rows in (slice(60, 91), slice(0, 30), slice(28, 60))]
    recording = read_recording(parts)
    assert_matches_clean(recording, np.sort([*CLEAN.index, 28, 29]))
    assert recording.truth is None and "'0', '28' and '60' as the parts of one log" in recording.notes[0]


def test_another_track_is_the_truth_only_if_the_bearings_point_at_it(write_table):
    def write_track(turn_deg):
        position = Geod(ellps="WGS84").fwd(CLEAN.Lon, CLEAN.Lat, CLEAN.Bearing + turn_deg, np.full(len(CLEAN), 4000))
        return write_table(CLEAN[["Time"]].assign(Lon=position[0], Lat=position[1]), "other.csv")

    bearings = write_table(CLEAN)
    assert read_recording([bearings, write_track(2)]).truth
    unrelated = read_recording([bearings, write_track(90)])
    assert unrelated.truth is None and "the track 'other'" in unrelated.metadata.ignored[0]
    assert read_recording([bearings, write_track(90)], truth="other").truth
