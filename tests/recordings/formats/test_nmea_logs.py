"""NMEA 0183 logs from current receivers, compasses and loggers."""

import re
from datetime import UTC, datetime
from functools import reduce
from operator import xor

import numpy as np
import pandas as pd
import pytest

from tests.helpers.synthetic_recordings import FAULTS_DIRECTORY, assert_matches_baseline
from tma.api.recording_solver import read_recording
from tma.errors import Refusal

FILE_FAULTS = FAULTS_DIRECTORY.parent / "file-faults"
CUTS = FAULTS_DIRECTORY / "cuts.csv"
START_S = datetime(2024, 3, 15, 10, tzinfo=UTC).timestamp()
RMC = (FAULTS_DIRECTORY / "own.nmea").read_text()
AIS = "!AIVDM,1,1,,A,13u?etPv2;0n:dDPwUM1U1Cb069D,0*24\n"


def rewrite_sentences(text, pattern, replacement):
    """Substitute within sentences that have no checksum, and then restore the checksums."""
    text = re.sub(pattern, replacement, re.sub(r"\*\w\w", "", text))
    return re.sub(r"\$(.*)", lambda match: f"{match[0]}*{reduce(xor, match[1].encode()):02X}", text)


def convert_rmc(replacement):
    """Rewrite each fix. In `replacement`, group 1 is its time and group 2 is its position."""
    return rewrite_sentences(RMC, r"\$GPRMC,(\d+),A,(.*,W),.*", replacement)


LOGS = {
    **{
        name: (FILE_FAULTS / f"{name}.nmea").read_bytes()
        for name in ("rmc-410", "gga-quality-9", "zda-2digit", "one-nul")
    },
    "dead reckoning": convert_rmc(r"$GPGGA,\1,\2,6,00,,0,M,0,M,,"),
    "GNS": convert_rmc(r"$GNGNS,\1,\2,AAN,09,1.0,0,0,,"),
    "GLL with no time": convert_rmc(r"$GPZDA,\1,15,03,2024,,\n$GPGLL,\2"),
    "AIS first": AIS * 600 + RMC,
    "Signal K": RMC.replace("$", "1710496800123;N;$"),
    "binary messages between": RMC.encode().replace(b"\n", b"\n\xb5\x62\x01\x00\x81$\x8d*"),
    "no line breaks": RMC.replace("\n", ""),
    "no checksums": re.sub(r"\*\w\w", "", RMC),
}


@pytest.mark.parametrize("name", LOGS)
def test_each_log_gives_the_baseline_track(write_file, name):
    recording = read_recording([write_file(LOGS[name], "log.txt"), CUTS])
    assert_matches_baseline(recording)
    assert recording.time_s[0] == START_S and not any("Skipped" in note for note in recording.notes)


def test_damaged_and_void_sentences_are_counted_and_other_kinds_are_named(write_file):
    lines = RMC.splitlines()
    damaged = [lines[3][:30], lines[4].replace("1000.", "1100."), lines[5][:-1], lines[6].replace("N", "\0")]
    void = rewrite_sentences("$GPRMC,100030,V,0000.0,N,00000.0,E,,,150324,,,N\n$GPGSV,1,1,00", "^$", "")
    recording = read_recording([write_file("\n".join([*lines, *damaged, void]), "a.nmea"), CUTS])
    assert_matches_baseline(recording)
    assert recording.notes == ("Skipped 5 void or damaged sentences of a.nmea.",)
    assert recording.metadata.ignored == ("the sentence type 'GSV' of a.nmea",)


@pytest.mark.parametrize(("text", "message"), [(AIS * 3, "AIS"), ("$HEHDT,55.0,T\n", "expected times")])
def test_a_log_with_no_track_is_refused_with_its_cause(write_file, text, message):
    with pytest.raises(Refusal, match=message):
        read_recording([write_file(text, "log.txt"), CUTS])


@pytest.mark.parametrize("options", [{}, {"ownship": "split-1"}, {"ownship": "split-2"}])
def test_a_log_in_two_files_is_one_track(write_file, options):
    first, second, cuts = (FILE_FAULTS / f"split-{name}" for name in ("1.nmea", "2.nmea", "cuts.csv"))
    whole = read_recording([write_file(first.read_text() + "\n" + second.read_text(), "whole.nmea"), cuts])
    recording = read_recording([second, first, cuts], **options)
    assert recording.own_x_m.tolist() == whole.own_x_m.tolist() and len(whole.own_x_m) == 91 and recording.truth is None


HDG = (FILE_FAULTS / "hdg.nmea").read_text()


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (HDG, {}),
        (rewrite_sentences(HDG, r"HCHDG,([\d.]+).*", lambda match: f"GNTHS,{float(match[1]) - 7:.1f},A"), {}),
        (rewrite_sentences(HDG, r"HCHDG,([\d.]+).*", lambda match: f"HCHDG,{float(match[1]) - 2:.1f},2,E,7,W"), {}),
        (rewrite_sentences(HDG, r"HCHDG,([\d.]+).*", r"HCHDM,\1,M"), {"variation_deg": -7}),
    ],
    ids=["HDG", "THS", "deviation", "HDM"],
)
def test_each_kind_of_heading_makes_relative_bearings_true(write_file, text, options):
    path = write_file(text, "a.nmea")
    recording = read_recording([path, FILE_FAULTS / "hdg-cuts.csv"], **options)
    expected_deg = read_recording([path, FILE_FAULTS / "split-cuts.csv"]).bearing_deg
    assert (recording.bearing_deg - expected_deg + 180) % 360 == pytest.approx(180, abs=0.11)
    assert not recording.metadata.course_fallback_sensors


def test_a_magnetic_heading_with_no_variation_is_named_as_ignored(write_file):
    path = write_file(rewrite_sentences(HDG, ",7.0,W", ",,"), "a.nmea")
    recording = read_recording([path, FILE_FAULTS / "hdg-cuts.csv"])
    assert "--variation-deg" in recording.metadata.ignored[0] and np.isnan(recording.heading_deg).all()


@pytest.mark.parametrize("name", ["hdt-after-zda.nmea", "hdt-no-checksum.nmea"])
def test_headings_are_retained(name):
    logged_deg = [float(text) for text in re.findall(r"HDT,([\d.]+)", (FILE_FAULTS / name).read_text())]
    heading_deg = read_recording([FILE_FAULTS / name, CUTS]).heading_deg
    assert (heading_deg - logged_deg + 180) % 360 == pytest.approx(180, abs=0.1)


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("", "{time:%Y-%m-%dT%H:%M:%S}.000Z $HEHDT,{heading},T"),
        ("", "{time:%m/%d/%Y,%H:%M:%S},$HEHDT,{heading},T"),
        ("", "{time:%H:%M:%S} $HEHDT,{heading},T"),
        ("", "{unix:.0f}000;N;$HEHDT,{heading},T"),
        ("", "\\s:gyro,c:{unix:.0f}*00\\$HEHDT,{heading},T"),
        ("Time,Heading\n", "{time:%Y-%m-%d %H:%M:%S},{heading}"),
    ],
)
def test_a_gyro_may_have_a_file_of_its_own(write_file, header, line):
    unix_s = START_S + np.arange(0, 2701, 20)
    headings = (np.arange(len(unix_s)) * 7 % 360).tolist()
    rows = [
        line.format(time=datetime.fromtimestamp(t, UTC), unix=t, heading=h)
        for t, h in zip(unix_s, headings, strict=True)
    ]
    table = pd.read_csv(CUTS)
    relative = write_file(table[["Time"]].assign(rel_brg=(table.Bearing - headings[::3]) % 360).to_csv(index=False))
    gyro = write_file(header + "\n".join(rows), "gyro.txt")
    assert_matches_baseline(read_recording([FAULTS_DIRECTORY / "own.gpx", gyro, relative]))
