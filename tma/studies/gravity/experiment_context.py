"""A subject and its evaluation episodes, with its teacher-forced predictions and autoregressive rollouts (dreams)."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tma.arrays import Flags, Floats, Ints
from tma.learning.batching import split_indices
from tma.learning.probes import BinaryProbe
from tma.studies.gravity.episodes import Episodes, make_windows
from tma.studies.gravity.subjects import Codes, Prediction, Subject
from tma.studies.gravity.world import unpack_states

BATCH_SIZE = 32
WARM_UP_FRAMES = 16


class Rollout(NamedTuple):
    """[rollouts, steps, ...]. Step 0 reads the last true frame, and `codes` holds the frame that each step predicts."""

    codes: Codes
    hidden: np.ndarray
    contact: Flags
    reward: np.ndarray


@dataclass(frozen=True)
class ExperimentContext:
    subject: Subject
    episodes: Episodes
    codes: Codes  # The subject's encoding of each row of `episodes`.
    side_wind: bool
    max_rollouts: int

    @cached_property
    def teacher_forced(self) -> tuple[Prediction, Floats]:
        """The prediction at each row, given the episode so far, and the negative log likelihood of the next row."""
        lengths, rows, chunks = self.episodes.lengths, [], []
        for length in np.unique(lengths):
            for start_indices in split_indices(self.episodes.starts[:-1][lengths == length], BATCH_SIZE):
                prediction, nll = self.run_teacher_forced(window := make_windows(start_indices, length))
                nll = np.pad(nll, [(0, 0), (0, 1)], constant_values=np.nan)
                chunks.append([part.reshape(window.size, *part.shape[2:]) for part in (*prediction, nll)])
                rows.append(window.ravel())
        order = np.argsort(np.concatenate(rows))
        *parts, nll = (np.concatenate(part)[order] for part in zip(*chunks, strict=True))
        return Prediction(*parts), nll

    @cached_property
    def signs(self) -> Flags:
        return unpack_states(self.episodes.states).sign > 0

    @cached_property
    def sign_probe(self) -> BinaryProbe:
        return BinaryProbe(self.teacher_forced[0].hidden, self.signs, self.episodes.episode_indices)

    def run_teacher_forced(self, rows: Ints) -> tuple[Prediction, Floats]:
        """Run the subject on the true frames of each window in `rows`, starting from an empty memory."""
        return self.subject.run_teacher_forced(self.codes[rows], self.episodes.actions[rows])

    def sample_one_per_episode(self, candidates: Ints, max_count: int | None = None) -> Ints:
        """Return random indices into `candidates`, at most one per episode and identical for every subject."""
        shuffled = np.random.default_rng(0).permutation(len(candidates))
        _, start_indices = np.unique(self.episodes.episode_indices[candidates[shuffled]], return_index=True)
        return np.sort(shuffled[np.sort(start_indices)[: min(max_count or self.max_rollouts, self.max_rollouts)]])

    def sample_windows(self, frame_count: int, max_count: int | None = None) -> Ints:
        """Sample windows of `frame_count` rows that lie within one episode."""
        candidates = np.flatnonzero(self.episodes.remaining_frames >= frame_count - 1)
        return make_windows(candidates[self.sample_one_per_episode(candidates, max_count)], frame_count)

    def run_window_rollouts(self, rows: Ints, temperature: float = 0.0) -> Rollout:
        """Roll out the rest of each window from its first `WARM_UP_FRAMES` frames, with the recorded actions."""
        return self.run_rollouts(self.codes[rows[:, :WARM_UP_FRAMES]], self.episodes.actions[rows[:, :-1]], temperature)

    def run_rollouts(self, true_codes: Codes, actions: Ints, temperature: float = 0.0) -> Rollout:
        """Roll out from `true_codes`. `actions` covers each true frame and each generated frame except the last."""
        rollouts = [
            self._run_rollout_batch(true_codes[batch_indices], actions[batch_indices], temperature)
            for batch_indices in split_indices(np.arange(len(true_codes)), BATCH_SIZE)
        ]
        return Rollout._make(map(np.concatenate, zip(*rollouts, strict=True)))

    def _run_rollout_batch(self, true_codes: Codes, actions: Ints, temperature: float) -> Rollout:
        last_index, steps = true_codes.shape[1] - 1, []
        memory = self.subject.build_memory(true_codes[:, :last_index], actions[:, :last_index])
        codes = true_codes[:, last_index]
        for action in actions.T[last_index:]:
            prediction, codes, memory = self.subject.run_step(memory, codes, action, temperature)
            steps.append(Rollout(codes, prediction.hidden, prediction.contact > 0.5, prediction.reward))
        return Rollout._make(np.stack(part, axis=1) for part in zip(*steps, strict=True))
