"""Scenarios as training examples. Features are computed per batch, so they are never stored on disk or in memory."""

from collections.abc import Callable
from functools import cached_property, lru_cache

import numpy as np

from tma.arrays import Flags, Float32s, Ints
from tma.learning.batching import Batch, pad_sequences
from tma.studies.bearings.models import Model
from tma.studies.bearings.storage import iter_chunks
from tma.tracking.truth import Scenarios

MIRROR_STREAM, SHUFFLE_STREAM = 2, 3  # Random stream IDs. Batching uses 0 and 1.


class ScenarioExamples:
    """With `simulate_fresh`, each epoch after the first simulates the split's next scenarios instead of `stored`."""

    def __init__(
        self,
        stored: Scenarios,
        model: Model,
        seed: int,
        *,
        mirror: bool = False,
        shuffled_labels: bool = False,
        simulate_fresh: Callable[[Ints], Scenarios] | None = None,
    ) -> None:
        self.stored = stored
        self.model = model
        self.seed = seed
        self.mirror = mirror
        self.simulate_fresh = simulate_fresh
        self.scenario_count = stored.observations.scenarios
        self.label_sources = (
            np.random.default_rng([seed, 0, SHUFFLE_STREAM]).permutation(self.scenario_count)
            if shuffled_labels
            else None
        )
        self._get_mirror_mask = lru_cache(1)(self._draw_mirror_mask)

    def get_lengths(self, epoch: int) -> Ints:
        if not (self.simulate_fresh and epoch):
            return self._stored_lengths
        chunks = iter_chunks(self.stored.observations)
        return np.concatenate(
            [self.model.count_steps(self._load_scenarios(indices, epoch).observations) for _, indices in chunks]
        )

    @cached_property
    def _stored_lengths(self) -> Ints:
        return self.model.count_steps(self.stored.observations)

    def get_batch(self, indices: Ints, epoch: int) -> Batch:
        scenarios, inputs = self._prepare_steps(indices, epoch)
        observations = scenarios.observations
        rows = np.arange(inputs.shape[1])
        # Range is unobservable before the zig, so a causal model gives those rows zero weight.
        weights = (rows < observations.lengths[:, None]) & (
            (rows > observations.zig_index[:, None]) | (not self.model.settings.causal)
        )
        if self.label_sources is None:
            targets = pad_sequences(self._compute_targets(scenarios), observations.lengths)
        else:
            label_scenarios, _ = self._prepare_steps(self.label_sources[indices], epoch)
            label_observations = label_scenarios.observations
            aligned_rows = np.clip(
                rows + (label_observations.zig_index - observations.zig_index)[:, None],
                0,
                label_observations.lengths[:, None] - 1,
            )
            targets = self._compute_targets(label_scenarios)[label_observations.starts[:-1, None] + aligned_rows]
        return Batch(inputs, observations.lengths, targets, weights.astype(np.float32))

    def _prepare_steps(self, indices: Ints, epoch: int) -> tuple[Scenarios, Float32s]:
        observations, truth = self._load_scenarios(indices, epoch)
        steps = self.model.build_inputs(observations)
        return Scenarios(steps.observations, steps.select_truth(truth)), steps.padded_features

    def _compute_targets(self, scenarios: Scenarios) -> Float32s:
        return np.stack(self.model.head.compute_targets(scenarios, self.model.settings), axis=1, dtype=np.float32)

    def _load_scenarios(self, indices: Ints, epoch: int) -> Scenarios:
        scenarios = (
            self.simulate_fresh(epoch * self.scenario_count + indices)
            if self.simulate_fresh and epoch
            else self.stored.take(indices)
        )
        return scenarios.mirror_east_west(self._get_mirror_mask(epoch)[indices]) if self.mirror else scenarios

    def _draw_mirror_mask(self, epoch: int) -> Flags:
        return np.random.default_rng([self.seed, epoch, MIRROR_STREAM]).random(self.scenario_count) < 0.5
