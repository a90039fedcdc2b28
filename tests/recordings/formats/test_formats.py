"""Realistic input files in every supported format. Each contains the same run as faults/plain.csv."""

import zipfile
from datetime import UTC, datetime
from functools import reduce
from operator import xor

import openpyxl
import pandas as pd
import pytest

from tests.helpers.synthetic_recordings import FAULTS_DIRECTORY, assert_matches_baseline
from tma.api.recording_solver import read_recording
from tma.errors import Refusal
from tma.recordings.formats.parsed_file import MAX_BYTES, MAX_LINES

REFERENCE_CSV = (FAULTS_DIRECTORY / "plain.csv").read_text()
TABLE = pd.read_csv(FAULTS_DIRECTORY / "plain.csv", parse_dates=["Time"])
LAST_S = datetime(2024, 3, 15, 10, 45, tzinfo=UTC).timestamp()
NUMBERED = {"time": 1, "latitude": 2, "longitude": 3, "bearing": "4"}
REP = (FAULTS_DIRECTORY / "sensor3.rep").read_text()


def format_csv_times(time_format, hours=0, table=TABLE):
    return table.assign(Time=(table.Time + pd.Timedelta(hours=hours)).dt.strftime(time_format)).to_csv(index=False)


@pytest.mark.parametrize(
    ("files", "options"),
    [
        *((name, {}) for name in ("dtg.csv", "cp1252.csv", "utf16.txt", "book.xlsx", "hemisphere.csv")),
        *((name, {}) for name in ("sensor3.rep", "labels.rep")),
        *((f"{name} cuts.csv", {}) for name in ("own.gpx", "own.nmea", "phone-log.csv")),
        ("noheader.csv", {"columns": NUMBERED}),
        ("phone-log.csv cuts.csv", {"columns": {"phone-log.csv:course": "bearing"}}),
    ],
)
def test_ordinary_files_are_read(files, options):
    recording = read_recording([FAULTS_DIRECTORY / name for name in files.split()], **options)
    assert_matches_baseline(recording)
    assert recording.time_s[-1] == LAST_S and recording.plane == pytest.approx((-19.967, 10.0596), abs=1e-4)


def test_cells_may_be_separated_by_spaces():
    assert_matches_baseline(read_recording(FAULTS_DIRECTORY / "spaces.txt"), tolerance_m=2)


VARIANTS = {
    "a row of units": REFERENCE_CSV.replace("\n", "\nUTC,°N,(deg),°T\n", 1),
    "a row of dashes": REFERENCE_CSV.replace("\n", "\n,-,-,-\n", 1),
    "west as positive": REFERENCE_CSV.replace("Long", "Long (°W)").replace(",-", ","),
    "spaces within times": "# " + REFERENCE_CSV.replace(",", "   "),
    "GMT+2": format_csv_times("%Y-%m-%d %H:%M:%S GMT+2", 2),
    "UTC-5": format_csv_times("%d %b %Y %H:%M UTC-5", -5),
    "UTC+05:30": format_csv_times("%d/%m/%Y %H:%M:%S (UTC+05:30)", 5.5),
    "date-time group": format_csv_times("%d%H%MZ %b %y").upper(),
    "packed": format_csv_times("%Y%m%d%H%M%S"),
    "minutes apart": TABLE.assign(Lat=10, Long=TABLE.Long.abs() // 1)
    .assign(**{"Lat Min": TABLE.Lat % 1 * 60, "Long Min": TABLE.Long.abs() % 1 * 60, "Hem": "West"})[
        ["Time", "Lat", "Lat Min", "Long", "Long Min", "Hem", "Bearing"]
    ]
    .to_csv(index=False),
    "invalid values in optional columns": TABLE.assign(**{"Speed (kt)": "slow", "Frequency": "LF"}).to_csv(index=False),
    "REP with comments": REP.replace("\n", " // checked\n"),
    "REP with joined hemispheres": REP.replace(" N ", " N0"),
    "REP with frequency only": REP + ';SENSOR3: 240315 101010 NULL @@ NULL 0.0 NULL 150 0.1 NULL "UNKNOWN" x',
    "REP with settings": REP.replace("@A", "@A[LAYER=Own ship]").replace(";SENSOR3: ", ";sensor3:"),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_format_variants_parse_to_the_same_recording(write_file, name):
    recording = read_recording(write_file(VARIANTS[name], "run.txt"))
    assert_matches_baseline(recording)
    assert recording.time_s[-1] == LAST_S


def test_rep_dates_and_times_may_lack_their_leading_zeros(write_file):
    recording = read_recording(write_file(REP.replace("240315 10", "50315 "), "a.rep"))
    assert_matches_baseline(recording)
    assert recording.time_s[-1] == datetime(2005, 3, 15, 0, 45, tzinfo=UTC).timestamp()


@pytest.mark.parametrize("time_format", ["%d %b %H:%M:%S", "%b %d %H:%M", "%d/%m %H:%M", "%H:%M:%S"])
def test_times_with_no_year_have_none_unless_another_file_gives_it(write_file, time_format):
    standalone = read_recording(write_file(format_csv_times(time_format)))
    assert not standalone.dated and standalone.time_s[-1] == 10.75 * 3600
    with_gpx = read_recording(
        [FAULTS_DIRECTORY / "own.gpx", write_file(format_csv_times(time_format, table=TABLE[["Time", "Bearing"]]))]
    )
    assert_matches_baseline(with_gpx)
    assert with_gpx.time_s[-1] == LAST_S


@pytest.mark.parametrize(
    ("name", "hint", "options"),
    [
        ("hhmmss.csv", "time=time:hhmmss", {"columns": {"time": "time:hhmmss"}}),
        ("minutes.csv", "8 kt.*\n.*\n.*time=time:min", {"columns": {"time": "time:min"}}),
        ("magnetic.csv", "magnetic.*\n.*--variation-deg", {"variation_deg": 0}),
        ("noheader.csv", "--column time=1", {"columns": NUMBERED}),
    ],
)
def test_an_error_suggests_an_option_that_fixes_it(name, hint, options):
    with pytest.raises(Refusal, match=hint):
        read_recording(FAULTS_DIRECTORY / name)
    assert_matches_baseline(read_recording(FAULTS_DIRECTORY / name, **options))


@pytest.mark.parametrize(
    ("transform", "options"),
    [
        (lambda bearing: bearing + 180, {"reciprocal": True}),
        (lambda bearing: 90 - bearing, {"anticlockwise": True}),
        (lambda bearing: bearing + 8.5, {"variation_deg": -8.5}),
    ],
)
def test_each_convention_has_an_option(write_file, transform, options):
    path = write_file(TABLE.assign(Bearing=transform(TABLE.Bearing)).to_csv(index=False))
    assert_matches_baseline(read_recording(path, **options))


def test_a_workbook_may_have_a_sheet_for_each_table_and_others(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Trial 7"])
    for title, columns in {"own": ["Time", "Lat", "Long"], "cuts": ["Time", "Bearing"]}.items():
        sheet = workbook.create_sheet(title)
        for row in [columns, *TABLE[columns].itertuples(index=False)]:
            sheet.append(list(row))
    for row in (["Lat", "Long"], [11, -21]):
        (workbook["datum"] if "datum" in workbook else workbook.create_sheet("datum")).append(row)
    sheet["F5"] = "a remark"
    sheet.append([datetime(2024, 3, 15, 10, 20, 30)])
    workbook.save(tmp_path / "a.xlsx")
    recording = read_recording(tmp_path / "a.xlsx")
    assert_matches_baseline(recording)
    assert recording.left_out["no bearing"] == 1
    assert recording.metadata.ignored == (
        "the positions in a.xlsx that no bearing names",
        "the sheet 'Sheet' of a.xlsx",
    )


@pytest.mark.parametrize("namespace", ["", ' xmlns="http://www.topografix.com/GPX/1/0"'])
def test_gpx_reads_only_track_points_and_skips_those_without_time_or_position(write_file, namespace):
    format_point = '<trkpt lon="{}" lat="{}"><ele>0</ele><time>{}</time></trkpt>'.format
    local_times = (TABLE.Time + pd.Timedelta(hours=2)).dt.strftime("%Y-%m-%dT%H:%M:%S.000+02:00")
    valid = [format_point(*row) for row in zip(TABLE.Long, TABLE.Lat, local_times, strict=True)]
    invalid = [format_point(0, 0, ""), format_point(0, 0, "2024-03-15"), format_point(0, 91, local_times[0])]
    segments = "".join(f"<trkseg>{''.join(part)}</trkseg>" for part in (valid[:9], invalid, valid[9:]))
    waypoint = format_point(0, 0, local_times[0]).replace("trkpt", "wpt")
    track = write_file(f'<gpx version="1.0"{namespace}>{waypoint}<trk><name>A B</name>{segments}</trk></gpx>', "a.gpx")
    recording = read_recording([track, FAULTS_DIRECTORY / "cuts.csv"], ownship="A B")
    assert_matches_baseline(recording)
    assert recording.notes == ("Skipped 3 points of a.gpx that have no time or place.",)


def test_nmea_takes_dates_and_headings_from_other_sentences_and_skips_damaged_ones(write_file):
    def format_sentence(body):
        return f"${body}*{reduce(xor, body.encode()):02X}\n"

    lines = [format_sentence("GPZDA,095959,15,03,2024,00,00"), format_sentence("GPGGA,101010,,,,,0,00,,,M,,M,,")]
    for fields in (line.split(",") for line in (FAULTS_DIRECTORY / "own.nmea").read_text().splitlines()):
        lines += [
            format_sentence(f"GNGGA,{fields[1]},{','.join(fields[3:7])},1,08,1,0,M,0,M,,"),
            format_sentence("HEHDT,40.0,T"),
        ]
    lines.append(lines[10].replace("N,0", "N,1"))
    measurements = write_file(TABLE[["Time"]].assign(rel_brg=TABLE.Bearing - 40).to_csv(index=False))
    recording = read_recording([write_file("".join(lines), "log.txt"), measurements])
    assert_matches_baseline(recording)
    assert recording.notes == ("Skipped 2 void or damaged sentences of log.txt.",)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('<?xml version="1.0"?>\n<plot Name="Debrief Plot"><session/></plot>', "Debrief plot.*\n.*\n.*REP"),
        ('<gpx version="1.1"><trk><trkseg><trkpt lat="1" lon="2"/></trkseg></trk></gpx>', "with a time"),
        ('<gpx version="1.1"><rte><rtept lat="1" lon="2"/></rte></gpx>', "not a route"),
        ('<gpx version="1.1"><trk>', "not-gpx"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "Save it as .xlsx"),
        (b"PK\x03\x04 and no more", "damaged"),
        (REFERENCE_CSV.replace("\n", "\nUTC,deg,deg,grads\n", 1), "unit of bearing.*'grads'"),
        (format_csv_times("%Y-%m-%d %H:%M:%S EST"), "zone"),
    ],
    ids=lambda value: "" if len(value) > 30 else None,
)
def test_unreadable_files_are_rejected_with_their_cause(write_file, content, message):
    with pytest.raises(Refusal, match=message):
        read_recording(write_file(content, "a.dat"))


def write_workbook(tmp_path, sheet_xml):
    with zipfile.ZipFile(FAULTS_DIRECTORY / "book.xlsx") as workbook:
        parts = {name: workbook.read(name) for name in workbook.namelist()} | {"xl/worksheets/sheet1.xml": sheet_xml}
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as workbook:
        for name, content in parts.items():
            workbook.writestr(name, content)
    return tmp_path / "a.xlsx"


SHEET = (
    '<worksheet xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"><sheetData>{}</sheetData></worksheet>'
)
ENTITIES = '<!DOCTYPE a [<!ENTITY a "aaaaaaaaaa"><!ENTITY b "&a;&a;&a;&a;&a;&a;&a;&a;&a;&a;">]>'


def test_small_files_that_expand_past_the_limit_are_rejected(tmp_path, write_file):
    for sheet_xml in " " * (MAX_BYTES + 1), SHEET.format(f'<row r="{MAX_LINES + 1}"><c><v>1</v></c></row>'):
        with pytest.raises(Refusal, match="too-large"):
            read_recording(write_workbook(tmp_path, sheet_xml))
    with pytest.raises(Refusal, match="damaged"):
        read_recording(write_workbook(tmp_path, ENTITIES + SHEET.format("<row><c><v>&b;</v></c></row>")))
    for text in ENTITIES + "<gpx>&b;</gpx>", "$GPHDT,1,T\n" * (MAX_LINES + 1):
        with pytest.raises(Refusal, match="too-large"):
            read_recording(write_file(text, "a.txt"))
