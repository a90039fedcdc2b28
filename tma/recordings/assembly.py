"""Assembling a `Recording` from files, for one contact or for each label."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from tma.errors import Refusal, build_refusal
from tma.recordings.contact_batch import ContactBatch
from tma.recordings.formats.files import MergedLogs, read_files
from tma.recordings.measurement_types import remove_ignored_types
from tma.recordings.navigation.stations import flag_stations
from tma.recordings.read_options import ReadOptions
from tma.recordings.recording import NO_BEARING, Recording
from tma.recordings.selection import ANOTHER_LABEL, select_candidates, select_measurements
from tma.recordings.tracks import TrackTable
from tma.recordings.truth_tracks import TruthCatalogue

MAX_CONTACTS = 100_000
# Up to this many contacts are each georeferenced in their own projection, exactly as with --label.
MAX_UNBATCHED_CONTACTS = 20


def assemble_recording(paths: Sequence[Path], options: ReadOptions) -> Recording:
    logs = _read_logs(paths, options)
    measurements, dropped_counts, notes = select_measurements(logs, options)
    truths = TruthCatalogue(logs, TrackTable(logs.fixes), options, only_by_label=False)
    batch = ContactBatch(logs, measurements.assign(contact=0), truths, options)
    return batch.build_recording(0, dropped_counts, notes)


def assemble_contacts(paths: Sequence[Path], options: ReadOptions) -> dict[str, Recording | Refusal]:
    """Return a recording, or the error that prevented it, for each label.

    Every sensor that reports a contact is used, unless `options` selects among them.
    """
    logs = _read_logs(paths, options)
    measurements, dropped_counts, notes = select_candidates(logs, options)
    labels = sorted(measurements.label.unique().tolist(), key=_get_natural_sort_key)
    if len(labels) > MAX_CONTACTS:
        message = f"expected at most {MAX_CONTACTS:,} labels, found {len(labels):,}"
        raise build_refusal("too-large", message, "Choose some with a pattern, as in --label 'A*'.")
    contact = pd.Index(labels).get_indexer(pd.Index(measurements.label.astype(str)))
    has_bearing = measurements.bearing_deg.notna().to_numpy()
    other_counts = {
        reason: (
            dropped_counts.get(reason, 0) + rows.sum() - np.bincount(contact[rows], minlength=len(labels))
        ).tolist()
        for reason, rows in ((ANOTHER_LABEL, has_bearing), (NO_BEARING, ~has_bearing))
    }
    truths = TruthCatalogue(logs, TrackTable(logs.fixes), options, only_by_label=len(labels) > 1)
    batch_size = 1 if len(labels) <= MAX_UNBATCHED_CONTACTS else len(labels)
    contacts: dict[str, Recording | Refusal] = {}
    for first in range(0, len(labels), batch_size):
        batch_labels = labels[first : first + batch_size]
        rows = measurements.assign(contact=contact - first)[(first <= contact) & (contact < first + batch_size)]
        try:
            batch = ContactBatch(logs, rows, truths, options)
        except Refusal as refusal:
            contacts |= dict.fromkeys(batch_labels, refusal)
            continue
        for index, label in enumerate(batch_labels):
            counts = dropped_counts | {reason: counts[first + index] for reason, counts in other_counts.items()}
            try:
                contacts[label] = batch.build_recording(index, counts, notes)
            except Refusal as refusal:
                contacts[label] = refusal
    return contacts


def _read_logs(paths: Sequence[Path], options: ReadOptions) -> MergedLogs:
    logs = remove_ignored_types(read_files(paths, options), options.ignored_types)
    return logs._replace(measurements=logs.measurements.assign(is_station=flag_stations(logs)))


def _get_natural_sort_key(label: str) -> list[str]:
    """Return a sort key under which C2 comes before C10."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", label)]
