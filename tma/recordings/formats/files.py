"""Reading a recording's files, in any supported format, into one table of fixes and one of measurements."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from tma.errors import build_refusal, format_path, suggest_choice
from tma.recordings.formats.clocks import synchronise_clocks
from tma.recordings.formats.coordinates import apply_crs, estimate_north_sd_deg
from tma.recordings.formats.csv_file import read_csv
from tma.recordings.formats.gpx import is_xml, read_gpx
from tma.recordings.formats.nmea import is_nmea, read_nmea
from tma.recordings.formats.parsed_file import ParsedFile, TextSource, format_list, quote_text
from tma.recordings.formats.rep import is_rep, read_rep
from tma.recordings.formats.sources import load_sources
from tma.recordings.formats.split_logs import join_heading_logs, join_split_tracks
from tma.recordings.formats.station_tables import join_station_tables
from tma.recordings.formats.tables.dates import DATE_ORDERS
from tma.recordings.formats.tables.headings import ColumnOverrides, normalise_name
from tma.recordings.formats.tables.track_checks import reclassify_gps_bearings
from tma.recordings.read_options import ReadOptions


class MergedLogs(NamedTuple):
    """The fixes and measurements of all files. The `file` column has each row's source path.

    `ignored` and `north_sd_deg` are those of `RecordingMetadata`. The other fields summarise those of `ParsedFile`.
    """

    fixes: pd.DataFrame
    measurements: pd.DataFrame
    geographic: bool
    dated: bool
    notes: tuple[str, ...]
    truth_tracks: frozenset[str]
    paths: tuple[Path, ...]
    timed: bool
    ignored: tuple[str, ...]
    north_sd_deg: float
    untimed_count: int
    has_named_stations: bool
    has_magnetic_heading: bool


def read_files(paths: Sequence[Path], options: ReadOptions) -> MergedLogs:
    if (date_order := options.date_order) not in (None, *DATE_ORDERS):
        raise build_refusal("unknown-value", f"unknown date_order '{date_order}'", suggest_choice("", DATE_ORDERS))
    overrides, sources = ColumnOverrides.from_mapping(options.columns), load_sources(paths)
    distinct = list({source.text: source for source in reversed(sources)}.values())[::-1]
    files = list(_parse_sources(distinct, overrides, options))
    for override in overrides.entries:
        if not any(override.heading == normalise_name(heading) for file in files for heading in file.headings):
            message = f"expected a column {quote_text(override.heading)} for {override.column.role}, found none"
            raise build_refusal("missing-column", message, "Write --column ROLE=HEADING or --column ROLE=HEADING:UNIT.")
    files = _drop_ambiguous_ranges(apply_crs(files, options.crs))
    files = synchronise_clocks(reclassify_gps_bearings(files), options.zone)
    _require_agreement(files, "geographic", "latitude and longitude", "x and y")
    files = join_station_tables(files, options.truth)
    # A table of stationary targets needs no times.
    clocked = [file for file in files if file.timed or len(file.measurements)] or files
    _require_agreement(clocked, "timed", "times", "no times")
    _require_agreement(clocked, "dated", "dates", "times without a date")
    files = join_heading_logs(join_split_tracks(files), bool(options.clock_offset_s))
    notes = list(dict.fromkeys(note for file in files for note in file.notes))
    if len(distinct) < len(sources):
        notes.append("Files with the same content were read once.")
    fixes = _concatenate_frames([(file.path, file.fixes) for file in files])
    geographic = any(file.geographic for file in files)
    has_true_bearings = any(len(file.measurements) and not file.has_grid_bearings for file in files)
    if north_sd_deg := 0.0 if geographic or not has_true_bearings else estimate_north_sd_deg(fixes):
        notes.append(
            f"x and y look like UTM, whose north differs from true north by about {north_sd_deg:.2g}° there. "
            "Name the system with --crs, as in EPSG:32632, to correct that and to get latitudes."
        )
    skipped_sheets = [
        f"{format_list('sheet', source.skipped_sheets)} of {source.path.name}"
        for source in distinct
        if source.skipped_sheets
    ]
    return MergedLogs(
        fixes,
        _concatenate_frames([(file.path, file.measurements) for file in files]),
        geographic,
        clocked[0].dated,
        tuple(notes),
        frozenset(name for file in files for name in file.truth_tracks),
        tuple(paths),
        clocked[0].timed,
        (*(phrase for file in files for phrase in file.ignored), *skipped_sheets),
        north_sd_deg,
        sum(file.untimed_count for file in files),
        any(file.has_named_stations for file in files),
        any(file.has_magnetic_heading for file in files),
    )


def compute_recording_digest(paths: Sequence[Path]) -> str:
    """Return a digest of the files' content that ignores their names, order, line endings and byte order marks."""
    digests = {hashlib.sha256(source.text.encode()).hexdigest() for source in load_sources(paths)}
    return "sha256:" + hashlib.sha256("".join(sorted(digests)).encode()).hexdigest()


def _parse_sources(sources: list[TextSource], overrides: ColumnOverrides, options: ReadOptions) -> Iterator[ParsedFile]:
    readers: dict[Callable[[TextSource], bool], Callable[[TextSource], ParsedFile]] = {
        is_xml: read_gpx,
        is_rep: read_rep,
        is_nmea: partial(read_nmea, options=options),
    }
    selected_readers = [next((read for detect, read in readers.items() if detect(source)), None) for source in sources]
    for source, read in zip(sources, selected_readers, strict=True):
        yield (
            read(source)
            if read
            else read_csv(source, overrides.select_for_source(source, selected_readers.count(None)), options.date_order)
        )


def _drop_ambiguous_ranges(files: list[ParsedFile]) -> list[ParsedFile]:
    """Drop each range column that has no unit, unless all positions are in metres."""

    def drop_ranges(file: ParsedFile) -> ParsedFile:
        heading = file.unitless_range
        phrase = f"the column {quote_text(heading)} of {file.path.name}, which has no unit"
        return file._replace(
            measurements=file.measurements.assign(range_m=np.nan, range_sigma_m=np.nan),
            ignored=(*file.ignored, f"{phrase} (declare it as in --column 'range={heading}:m')"),
        )

    has_other_units = any(file.in_metres is False for file in files)
    return [drop_ranges(file) if has_other_units and file.unitless_range else file for file in files]


def _require_agreement(files: list[ParsedFile], attribute: str, if_true: str, if_false: str) -> None:
    path_by_value = {getattr(file, attribute): format_path(file.path) for file in files}
    if True in path_by_value and False in path_by_value:
        message = f"{path_by_value[True]} has {if_true}, but {path_by_value[False]} has {if_false}"
        raise build_refusal("mixed-frames", message, "Convert one of them, so that both use the same frame.")


def _concatenate_frames(tables: list[tuple[Path, pd.DataFrame]]) -> pd.DataFrame:
    """Concatenate the tables, with each row's `file`. Names become categories, since few of them are distinct."""
    paths, frames = zip(*([(path, table) for path, table in tables if len(table)] or tables[:1]), strict=True)
    rows = pd.concat(frames, ignore_index=True).copy()  # The copy consolidates the columns, which speeds up selection.
    for name in {"track", "sensor", "label"} & set(rows):
        rows[name] = pd.Categorical(rows[name])
    rows["file"] = pd.Categorical(list(map(str, paths))).repeat([len(frame) for frame in frames])
    return rows
