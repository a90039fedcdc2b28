"""Export of solutions as CSV, REP and GeoJSON."""

import re

import pandas as pd

from tma.errors import build_refusal
from tma.recordings.answers import Contacts
from tma.recordings.formats import geojson
from tma.recordings.recording import Recording
from tma.recordings.solution import Solution
from tma.recordings.solution_features import build_features
from tma.recordings.solution_frames import TEXT_COLUMNS, build_contacts_frame, build_track_frame
from tma.recordings.solution_rep import REP_PREFIX, encode_rep

# It matches the start of every file that this module writes.
EXPORT_SIGNATURE = re.compile(
    rb"\A(?:(?:\xef\xbb\xbf)?(?:%s|[^\n]*range_low_(\w+).range_high_\1)|%s)"
    % (re.escape(REP_PREFIX), re.escape(geojson.FILE_PREFIX))
)


def encode_solution(solution: Solution, suffix: str) -> bytes:
    if suffix == ".csv":
        return _encode_csv(build_track_frame(solution))
    return encode_contacts({solution.label: solution}, suffix)


def encode_contacts(contacts: Contacts, suffix: str) -> bytes:
    if suffix == ".csv":
        return _encode_csv(build_contacts_frame(contacts))
    return encode_rep(contacts) if suffix == ".rep" else geojson.encode_collection(build_features(contacts))


def require_coordinates(recording: Recording, suffix: str) -> None:
    """Raise a `Refusal` if the format of `suffix` needs latitude and longitude, and `recording` has none."""
    if suffix != ".csv" and recording.plane is None:
        message = "expected a recording in latitude and longitude for REP or GeoJSON output, found x and y"
        raise build_refusal("no-place", message, "Write a .csv file instead, or name their system with --crs.")


def _encode_csv(frame: pd.DataFrame) -> bytes:
    escaped = {name: frame[name].map(escape_formula, na_action="ignore") for name in TEXT_COLUMNS}
    return frame.assign(**escaped).to_csv(index=False, lineterminator="\n").encode()


def escape_formula(text: str) -> str:
    """Prefix `text` with an apostrophe if a spreadsheet would interpret it as a formula."""
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text
