"""Reading GPX tracks. Other XML formats are rejected with a hint on how to convert them."""

import re
from collections.abc import Iterator
from xml.etree import ElementTree

import pandas as pd

from tma.recordings.formats.parsed_file import (
    MAX_LINES,
    ParsedFile,
    TextSource,
    build_fix_frame,
    build_measurement_frame,
    make_size_error,
)
from tma.recordings.formats.tables.dates import parse_with_format

MAX_TAGS = 8 * MAX_LINES
_ROOT = re.compile(r"<(?:[\w.-]+:)?([\w.-]+)")
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_UNSUPPORTED_XML = {
    "plot": ("a saved Debrief plot", "Give the REP and DSF files that it was made from, or export its data as REP."),
    "kml": ("KML", "Export the track as GPX or CSV."),
    "workbook": ("an XML spreadsheet", "Save it as .xlsx or CSV."),
}


def is_xml(source: TextSource) -> bool:
    return bool(re.match(r"\s*<[?!A-Za-z][^>]*[\s=][^>]*>|\s*<\w+>\s*<", source.text[:5000]))


def read_gpx(source: TextSource) -> ParsedFile:
    _require_plain_gpx(source)
    try:
        points = pd.DataFrame(_iter_track_points(source), columns=["track", "time", "east", "north"])
    except (ElementTree.ParseError, ValueError) as error:
        raise source.make_error("not-gpx", 1, f"invalid GPX: {str(error)[:120]}", "Export it again.") from None
    points["time_s"] = parse_with_format(
        points.time.where(points.time.str.contains(":")), "ISO8601"
    )  # Requires a time.
    valid = points[points.time_s.notna() & (points.north.abs() <= 90) & (points.east.abs() <= 360)]
    if valid.empty:
        message = f"expected track points with a time and a position, found none among {len(points):,}"
        raise source.make_error("empty-file", 1, message, "Export the recorded track, not a route or waypoints.")
    fixes = build_fix_frame(line=[1] * len(valid), **{str(name): valid[name].to_numpy() for name in valid})
    skipped_count = len(points) - len(valid)
    notes = (
        (f"Skipped {skipped_count:,} points of {source.path.name} that have no time or place.",)
        if skipped_count
        else ()
    )
    return ParsedFile(
        source.path, fixes, build_measurement_frame(), geographic=True, dated=True, notes=notes, in_metres=False
    )


def _iter_track_points(source: TextSource) -> Iterator[tuple[str, str, float, float]]:
    """Yield each track point's track name, time, longitude and latitude."""
    for track in ElementTree.fromstring(source.text.lstrip()).iterfind("{*}trk"):
        namespace = track.tag.removesuffix("trk")  # It differs between versions of GPX, and may be absent.
        name = " ".join(track.findtext(namespace + "name", "").split()) or source.name
        for point in track.iter(namespace + "trkpt"):
            time = point.findtext(namespace + "time", "").strip()
            yield name, time, float(point.get("lon", "nan")), float(point.get("lat", "nan"))


def _require_plain_gpx(source: TextSource) -> None:
    text = source.text
    if (entity := text.find("<!ENTITY")) >= 0:
        message = "expected XML without entities, which can expand past any size limit, found one"
        raise source.make_error("too-large", text.count("\n", 0, entity) + 1, message, "Remove the DOCTYPE.")
    root = _ROOT.search(_COMMENT.sub("", text[:100_000]))
    if (name := root[1].lower() if root else "") != "gpx":
        description, fix = _UNSUPPORTED_XML.get(name, ("other XML", "Export the data as REP, CSV or GPX."))
        raise source.make_error(
            "unknown-format", 1, f"expected GPX, the only supported XML format, found {description}", fix
        )
    if "<!ATTLIST" in text or text.count("<") > MAX_TAGS or text.count("trkpt ") > MAX_LINES:
        raise make_size_error(source.path)
