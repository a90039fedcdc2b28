"""Reading Debrief's REP and DSF files, which have one fix or measurement per line."""

import math
import re
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pandas as pd

from tma.arrays import Flags, Floats, Ints
from tma.recordings.formats.parsed_file import (
    LIMITS_DEG,
    ParsedFile,
    TextSource,
    build_fix_frame,
    build_measurement_frame,
    quote_text,
)
from tma.recordings.formats.rep_fields import RepFields, split_fields
from tma.recordings.formats.tables.vocabulary import YARD_M
from tma.units import KNOT

_RECORD = re.compile(
    r"^[ \t]*(;SENSOR[23]?:|\d{5,8}[ \t]+\d{1,6}(\.\d*)?[ \t]+\S+[ \t]+[@A-Z]\S*[ \t].* [NS])", re.I | re.M
)
_FIX_LAYOUT = "A position has: date, time, track, symbol, latitude (4 fields), longitude (4), heading, speed, depth."
# The fields between the position and the sensor name, by record type.
_MEASUREMENT_FIELDS = {
    ";SENSOR": ("bearing", "range"),
    ";SENSOR2": ("bearing", "mirror bearing", "frequency", "range"),
    ";SENSOR3": ("bearing", "bearing's accuracy", "frequency", "frequency's accuracy", "range"),
}


def is_rep(source: TextSource) -> bool:
    return source.path.suffix.lower() in (".rep", ".dsf") or bool(_RECORD.search(source.text[:10_000]))


def read_rep(source: TextSource) -> ParsedFile:
    fields = split_fields(source.text)
    lines = np.flatnonzero(np.diff(fields.line_offsets))
    is_annotation = fields.content[fields.start[fields.line_offsets[lines]]] == ord(";")
    fixes = _read_fixes(RecordCursor(source, fields, lines[~is_annotation], _FIX_LAYOUT))
    annotations = RecordCursor(source, fields, lines[is_annotation], "")
    kinds = annotations.read_tokens(lambda text: text.upper().removesuffix(":"))
    measurements = [
        _read_measurements(source, fields, annotations.lines[kinds == kind], kind)
        for kind in _MEASUREMENT_FIELDS
        if kind in kinds
    ]
    skipped = Counter(
        {kind: int(count) for kind, count in kinds.value_counts().items() if kind not in _MEASUREMENT_FIELDS}
    )
    summary = ", ".join(f"{count:,} {quote_text(f'{kind:.20}:')}" for kind, count in skipped.most_common(5))
    return ParsedFile(
        source.path,
        fixes,
        pd.concat(measurements).sort_values("line")
        if len(measurements) > 1
        else measurements[0]
        if measurements
        else build_measurement_frame(),
        geographic=True,
        dated=True,
        notes=(f"Skipped the annotations in {source.path.name}: {summary}.",) if skipped else (),
        in_metres=False,
        has_named_tracks=True,
    )


class RecordCursor:
    """A vectorised cursor over the lines of one record type: each call reads the next field of every line.

    For each line, `next_field` is the index of its next field, and `last_field` is the index of the field last read,
    or −1 if the line had ended.
    """

    def __init__(self, source: TextSource, fields: RepFields, lines: Ints, layout: str) -> None:
        self.source, self.fields, self.lines, self.layout = source, fields, lines, layout
        self.next_field, self.stop = fields.line_offsets[lines], fields.line_offsets[lines + 1]
        self.last_field = self.next_field

    def skip_field(self) -> None:
        self.last_field, self.next_field = (
            np.where(self.next_field < self.stop, self.next_field, -1),
            self.next_field + 1,
        )

    def read_tokens(self, normalise: Callable[[str], str] = str) -> "pd.Categorical[str]":
        self.skip_field()
        return self.fields.decode_spans(self.fields.start[self.last_field], self.fields.end[self.last_field], normalise)

    def parse_field(self, parse: Callable[[str], float], expected: str) -> Floats:
        tokens = self.read_tokens()
        values = np.array([parse(token) for token in tokens.categories], float)[tokens.codes]
        self.require_valid(np.isfinite(values), expected)
        return values

    def read_numbers(self, field_name: str, limit: float = math.inf, optional: bool = False) -> Floats:
        self.skip_field()
        values = self.fields.number[self.last_field]
        if len(unparsed_rows := np.flatnonzero(np.isnan(values))):
            tokens = self.fields.decode_spans(
                self.fields.start[self.last_field[unparsed_rows]], self.fields.end[self.last_field[unparsed_rows]]
            )
            values[unparsed_rows] = np.array(
                [_parse_nonstandard_number(token, optional) for token in tokens.categories]
            )[tokens.codes]
        self.require_valid(
            ~(np.abs(values) > min(limit, 1e300)), f"a {field_name}" + f" within ±{limit:g}" * (limit < math.inf)
        )
        return values

    def read_names(self, expected: str) -> "pd.Categorical[str]":
        names = self.read_tokens(lambda text: "" if text.count('"') % 2 else text.strip('"').strip())
        self.require_valid(np.asarray(names != ""), expected)
        return names

    def read_labels(self) -> "pd.Categorical[str]":
        self.skip_field()
        end = self.fields.line_end[self.lines]
        start = np.where(self.last_field < 0, end, self.fields.start[self.last_field])
        return self.fields.decode_spans(start, end, lambda text: " ".join(text.replace('"', "").split()))

    def require_valid(self, is_valid: Flags, expected: str) -> None:
        """Raise an error for the first line where `is_valid` is false, quoting the field last read."""
        if not is_valid.all():
            row = int(is_valid.argmin())
            span = self.fields.content[self.fields.start[self.last_field[row]] : self.fields.end[self.last_field[row]]]
            actual = quote_text(span.tobytes().decode(errors="replace")) if len(span) else "the end of the line"
            message = f"expected {expected}, found {actual}"
            raise self.source.make_error("bad-record", int(self.lines[row]) + 1, message, self.layout)


def _read_fixes(cursor: RecordCursor) -> pd.DataFrame:
    columns = _read_common_fields(cursor) | _read_position(cursor)
    heading_deg = cursor.read_numbers("heading", LIMITS_DEG["heading"], optional=True)
    speed_mps = cursor.read_numbers("speed", optional=True) * KNOT
    depth_m = cursor.read_numbers("depth", optional=True)
    # A track whose depth is always 0 has only the format's placeholder.
    track_codes = pd.factorize(columns["track"])[0]
    z_m = np.where(np.isin(track_codes, track_codes[np.abs(depth_m) > 0]), 0 - depth_m, np.nan)
    return build_fix_frame(**columns, z_m=z_m, heading_deg=heading_deg, course_deg=heading_deg, speed_mps=speed_mps)


def _read_measurements(source: TextSource, fields: RepFields, lines: Ints, kind: str) -> pd.DataFrame:
    layout = (
        f"date, time, track, symbol, position (8 fields or NULL), {', '.join(_MEASUREMENT_FIELDS[kind])}, sensor, label"
    )
    cursor = RecordCursor(source, fields, lines, f"A sensor record has: {layout}.")
    cursor.skip_field()
    columns = _read_common_fields(cursor)
    has_position = np.asarray(cursor.read_tokens(lambda text: "NULL" if text.upper() == "NULL" else "") != "NULL")
    if has_position.any():
        position_cursor = RecordCursor(source, fields, lines[has_position], cursor.layout)
        position_cursor.next_field = cursor.next_field[has_position] - 1
        for axis, values in _read_position(position_cursor).items():
            columns[axis] = np.full(len(lines), np.nan)
            columns[axis][has_position] = values
        cursor.next_field[has_position] = position_cursor.next_field
    field_values = {
        field_name: cursor.read_numbers(
            field_name, LIMITS_DEG["bearing"] if field_name.endswith("bearing") else math.inf, optional=True
        )
        for field_name in _MEASUREMENT_FIELDS[kind]
    }
    sensor = cursor.read_names("a sensor's name")
    frequency_hz = field_values.get("frequency", np.full(len(lines), np.nan))
    # As in Debrief, a bearing of 0 with a frequency from the sensor UNKNOWN means that the bearing is missing.
    lacks_bearing = (
        (kind == ";SENSOR3") & (sensor == "UNKNOWN") & (field_values["bearing"] == 0) & np.isfinite(frequency_hz)
    )
    return build_measurement_frame(
        **columns,
        bearing_deg=np.where(lacks_bearing, np.nan, field_values["bearing"]),
        mirror_deg=field_values.get("mirror bearing", np.nan),
        frequency_hz=frequency_hz,
        range_m=field_values["range"] * YARD_M,
        bearing_sigma_deg=field_values.get("bearing's accuracy", np.nan),
        frequency_sigma_hz=field_values.get("frequency's accuracy", np.nan),
        sensor=sensor,
        label=cursor.read_labels(),
        has_named_host=True,
    )


def _read_common_fields(cursor: RecordCursor) -> dict[str, Any]:
    """Read the date, time, track and symbol that start every record. A time may lack its leading zeros."""
    midnight_s = cursor.parse_field(_parse_date_s, "a date as YYMMDD or YYYYMMDD")
    cursor.skip_field()
    hhmmss = cursor.fields.number[cursor.last_field]
    hours, minutes = np.floor(hhmmss / 10_000), np.floor(hhmmss / 100)
    minutes, seconds = minutes - 100 * hours, np.round(hhmmss - 100 * minutes, 9)
    cursor.require_valid((hhmmss >= 0) & (hours < 24) & (minutes < 60) & (seconds < 60), "a time as HHMMSS")
    track = cursor.read_names("a track's name")
    cursor.skip_field()
    return {"line": cursor.lines + 1, "time_s": midnight_s + (hours * 3600 + minutes * 60 + seconds), "track": track}


def _read_position(cursor: RecordCursor) -> dict[str, Floats]:
    return {"north": _read_coordinate(cursor, "latitude", "NS"), "east": _read_coordinate(cursor, "longitude", "EW")}


def _read_coordinate(cursor: RecordCursor, field_name: str, hemispheres: str) -> Floats:
    """Read degrees, minutes, seconds and a hemisphere. A minus sign on the degrees, even −0, negates all three."""
    degrees, degrees_field = cursor.read_numbers(field_name, LIMITS_DEG[field_name]), cursor.last_field
    minutes, seconds = cursor.read_numbers("count of minutes", 60), cursor.read_numbers("count of seconds", 60)
    signs = {hemispheres[0]: 1.0, hemispheres[1]: -1.0}
    sign = cursor.parse_field(lambda text: signs.get(text.upper(), math.nan), " or ".join(hemispheres))
    fraction_deg = minutes / 60 + np.where(minutes < 0, -np.abs(seconds), seconds) / 3600
    angle_deg = np.where(np.signbit(degrees), degrees - np.abs(fraction_deg), degrees + fraction_deg)
    cursor.last_field = degrees_field
    cursor.require_valid(
        np.abs(angle_deg) <= LIMITS_DEG[field_name], f"a {field_name} within {LIMITS_DEG[field_name]}°"
    )
    return sign * angle_deg


def _parse_date_s(text: str) -> float:
    if not re.fullmatch(r"\d{3,6}|\d{8}", text, re.ASCII):
        return math.nan
    try:
        return (
            datetime.strptime(text.zfill(6), "%Y%m%d" if len(text) == 8 else "%y%m%d").replace(tzinfo=UTC).timestamp()
        )
    except ValueError:
        return math.nan


def _parse_nonstandard_number(text: str, optional: bool) -> float:
    """Parse a field that is not a plain decimal, such as one with a decimal comma, which Debrief accepts.

    Return NaN for a null marker if `optional`, and infinity for text that is not a number.
    """
    if optional and text.upper() in ("NULL", "NAN", "N/A"):
        return math.nan
    try:
        number = float(text.replace(",", ".").replace("\u2212", "-"))
    except ValueError:
        return math.inf
    return math.inf if math.isnan(number) else number
