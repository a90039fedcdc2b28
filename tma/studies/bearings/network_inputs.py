"""A network's inputs, and the conversion of its outputs to an estimate at every row.

A step is one row of a network's input. For most feature sets it is one row of the observations, but the `steps`
feature set bins several rows into each step.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tma.arrays import Float32s, Floats, Ints
from tma.learning.batching import make_batches_by_length, pad_sequences
from tma.tracking.estimates import Estimates
from tma.tracking.observations import Observations, concatenate_ranges
from tma.tracking.truth import Truth

ForwardPass = Callable[[Float32s, Ints], Float32s]  # (padded inputs, lengths) -> [batch, steps, outputs]


class NetworkInputs(NamedTuple):
    observations: Observations  # One row per step.
    features: Float32s  # [steps, channels]
    rows: Ints | None = None  # The row of the observations at which each step ends, or None if every row is a step.

    @staticmethod
    def from_step_rows(
        observations: Observations, rows: Ints, line_of_sight_rad: Floats, features: Float32s
    ) -> "NetworkInputs":
        """Build the inputs for steps that end at `rows`, which must include each scenario's first row.

        A step is scored if any scored row takes its estimate from that step.
        """
        starts = np.searchsorted(rows, observations.starts)
        first_scored = np.minimum(observations.starts[:-1] + observations.zig_index + 1, observations.starts[1:] - 1)
        zig_index = np.searchsorted(rows, first_scored, side="right") - starts[:-1] - 2
        return NetworkInputs(
            observations.select_rows(rows)._replace(starts=starts, zig_index=zig_index, bearing_rad=line_of_sight_rad),
            features,
            rows,
        )

    @property
    def padded_features(self) -> Float32s:
        return pad_sequences(self.features, self.observations.lengths)

    def select_truth(self, truth: Truth) -> Truth:
        return truth if self.rows is None else Truth(*(column[self.rows] for column in truth))

    def compute_estimates(
        self, source: Observations, forward: ForwardPass, decode: Callable[[Floats, Observations], Estimates]
    ) -> Estimates:
        """Return estimates at the scored rows of `source`, the observations from which these inputs were built."""
        observations, parts, row_indices = self.observations, [], []
        for indices in make_batches_by_length(observations.lengths):
            lengths = observations.lengths[indices]
            row_indices.append(concatenate_ranges(observations.starts[indices], lengths))
            block = forward(pad_sequences(self.features[row_indices[-1]], lengths), lengths)
            parts.append(block[np.arange(block.shape[1]) < lengths[:, None]])
        outputs = np.empty((parts[0].shape[1], len(observations.time_s)))
        outputs[:, np.concatenate(row_indices)] = np.concatenate(parts).T
        with np.errstate(over="ignore", invalid="ignore"):
            estimates = decode(outputs[:, observations.scored_rows], observations)
        return (
            estimates
            if self.rows is None
            else _extrapolate_to_rows(estimates, self.rows[observations.scored_rows], source)
        )


def _extrapolate_to_rows(step_estimates: Estimates, step_rows: Ints, source: Observations) -> Estimates:
    """Extrapolate the estimate of the latest completed step to each scored row, at constant velocity."""
    rows = source.scored_rows
    latest_step = np.searchsorted(step_rows, rows, side="right") - 1
    estimates, end_rows = step_estimates.select_rows(latest_step), step_rows[latest_step]
    elapsed_s = source.time_s[rows] - source.time_s[end_rows]
    return estimates._replace(
        east_m=estimates.east_m + estimates.vx_mps * elapsed_s - (source.own_x_m[rows] - source.own_x_m[end_rows]),
        north_m=estimates.north_m + estimates.vy_mps * elapsed_s - (source.own_y_m[rows] - source.own_y_m[end_rows]),
    )
