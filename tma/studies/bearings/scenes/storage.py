"""Scenes and track sets on disk, with one file for each. A scene's observations and its truth are separate files."""

from pathlib import Path

import numpy as np

from tma.engine.canonical import read_json
from tma.tracking.association.tracks import Scene, Track, TrackSet
from tma.tracking.observations import Observations

INDEX_FILE = "scenes.json"  # It has the `size` of the split, and its `unit_count` of independent groups of scenes.


def write_observations(directory: Path, index: int, observations: Observations) -> None:
    np.savez(directory / f"observations-{index}.npz", allow_pickle=False, **observations.to_columns())


def read_observations(directory: Path, index: int) -> Observations:
    with np.load(directory / f"observations-{index}.npz") as archive:
        return Observations.from_columns(dict(archive))


def write_tracks(directory: Path, index: int, track_set: TrackSet) -> None:
    """Each track is one array, whose columns are time, x, y and any range interval."""
    tables = [np.column_stack([column for column in track if column is not None]) for track in track_set.tracks]
    np.savez(directory / f"tracks-{index}.npz", track_set.labels, *tables, allow_pickle=False)


def read_tracks(directory: Path, index: int) -> TrackSet:
    with np.load(directory / f"tracks-{index}.npz") as archive:
        labels, *tables = archive.values()
    return TrackSet([Track(t[:, 0], t[:, 1], t[:, 2], t[:, 3:] if t.shape[1] > 3 else None) for t in tables], labels)


def count_scenes(directory: Path) -> int:
    return read_json(directory / INDEX_FILE)["size"]


def read_scene(directory: Path, index: int) -> Scene:
    return Scene(read_observations(directory, index), read_tracks(directory, index))
