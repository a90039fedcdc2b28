"""Episodes as training examples for the dynamics model: windows of the autoencoder's latents."""

import numpy as np

from tma.arrays import Flags, Float32s, Floats, Ints
from tma.engine.canonical import Json
from tma.learning.batching import Batch
from tma.studies.gravity.dynamics import EVENT_DECAY_FRAMES, AuxiliaryColumns, build_inputs
from tma.studies.gravity.episodes import Episodes, make_windows
from tma.studies.gravity.world import compute_reward, unpack_states

SAMPLING_STREAM = 2  # Random stream ID. Batching uses 0 and 1.


class WindowExamples:
    """Each batch draws new latent samples from `posteriors`, which is [rows, 2, latents]."""

    def __init__(self, episodes: Episodes, posteriors: Float32s, recipe: Json) -> None:
        self.episodes, self.posteriors, self.contacts = episodes, posteriors, episodes.contacts
        self.window_frames, self.seed = recipe["window_frames"], recipe["train_seed"]
        bounds = zip(episodes.starts[:-1], episodes.starts[1:], strict=True)
        self.start_indices = np.concatenate(
            [np.arange(start, end - self.window_frames, recipe["window_stride"]) for start, end in bounds]
        )

    def get_lengths(self, epoch: int) -> Ints:
        return np.full(len(self.start_indices), self.window_frames)

    def get_batch(self, indices: Ints, epoch: int) -> Batch:
        rows = make_windows(self.start_indices[indices], self.window_frames + 1)
        means, log_variances = np.moveaxis(self.posteriors[rows], -2, 0)
        rng = np.random.default_rng([self.seed, epoch, SAMPLING_STREAM, indices[0]])
        latents = means + np.exp(log_variances / 2) * rng.standard_normal(means.shape, np.float32)
        states, contacts = self.episodes.states[rows], self.contacts[rows[:, :-1]]
        extras = AuxiliaryColumns(
            contacts,
            compute_reward(states[:, 1:]),
            unpack_states(states[:, :-1]).sign > 0,
            compute_event_traces(contacts),
        )
        targets = np.dstack([np.diff(latents, axis=1), *extras]).astype(np.float32)
        inputs = build_inputs(latents[:, :-1], self.episodes.actions[rows[:, :-1]])
        return Batch(inputs, np.full(len(rows), self.window_frames), targets, np.ones(contacts.shape, np.float32))


def compute_event_traces(contacts: Flags) -> Floats:
    """Return traces that are 1 on the frame after a contact and then decay, independent of sign and earlier windows."""
    frames = np.arange(contacts.shape[1])
    follows_contact = np.pad(contacts[:, :-1], [(0, 0), (1, 0)])
    last_contact_frames = np.maximum.accumulate(np.where(follows_contact, frames, -np.inf), axis=1)
    return np.exp((last_contact_frames - frames)[..., None] / EVENT_DECAY_FRAMES)
