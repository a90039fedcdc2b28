"""Recorded episodes, concatenated. Frames are rendered from the states on demand, and never stored."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from tma.arrays import Flags, Floats, Ints
from tma.studies.gravity.world import WorldState, unpack_states

_DTYPES = {"starts": "<i8", "states": "<f8", "actions": "<i8"}


class Episodes(NamedTuple):
    """Episode i has the rows from `starts[i]` up to `starts[i + 1]`. A row's action leads to the next row."""

    starts: Ints
    states: Floats
    actions: Ints

    @property
    def lengths(self) -> Ints:
        return np.diff(self.starts)

    @property
    def episode_indices(self) -> Ints:
        """The episode index of each row."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @property
    def remaining_frames(self) -> Ints:
        """The number of rows after each row in its episode."""
        return self.starts[1:][self.episode_indices] - 1 - np.arange(len(self.actions))

    @property
    def contacts(self) -> Flags:
        """Whether the ball touches the paddle between each row and the next."""
        return (np.diff(unpack_states(self.states).sign, append=0) != 0) & (self.remaining_frames > 0)

    @property
    def frames_since_flip(self) -> Ints:
        """0 on the first frame with a new sign, and −1 before an episode's first flip."""
        rows = np.arange(len(self.actions))
        last_flip_rows = np.maximum.accumulate(np.where(np.roll(self.contacts, 1), rows, -1))
        return np.where(last_flip_rows > self.starts[self.episode_indices], rows - last_flip_rows, -1)


def write_episodes(directory: Path, episodes: Episodes) -> None:
    for name, column in episodes._asdict().items():
        column.astype(_DTYPES[name]).tofile(directory / name)


def open_episodes(directory: Path) -> Episodes:
    starts, states, actions = (np.asarray(np.memmap(directory / name, dtype, "r")) for name, dtype in _DTYPES.items())
    return Episodes(starts, states.reshape(-1, len(WorldState._fields)), actions)


def make_windows(start_indices: Ints, frame_count: int) -> Ints:
    """Return the row indices of a window at each start index: [windows, frame_count]."""
    return start_indices[:, None] + np.arange(frame_count)
