"""The control: estimators that read no measurement, and predict the target from time and ownship's track alone.

Each summarises the ground truth of training scenarios at the same elapsed time. The variants differ in:

- the frame: the world's, or one with its origin at ownship's initial position and its y axis along ownship's initial
  course;
- the scenarios: all, or the nearest neighbours by ownship's track;
- the statistic: the mean state, or a quantile of range and speed in the directions of the mean state.

Horizontal vectors are complex numbers, north + i east.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tma.arrays import Floats, Ints
from tma.studies.bearings.scoring.scorer import EstimateReader
from tma.studies.bearings.scoring.selection import Selector
from tma.tracking.estimates import Estimates, Estimates3D
from tma.tracking.observations import Observations
from tma.tracking.truth import Scenarios, Truth3D

Vectors = NDArray[np.complex128]

MAX_GRID_TIMES = 256
NEIGHBOUR_COUNT = 8
TRACK_SAMPLE_COUNT = 6  # The number of ownship positions by which scenarios are compared.
DISTANCE_BLOCK_SCENARIOS = 256
# The quantiles to try for each metric. Relative range error is bounded below the true range, which favours low ones.
QUANTILES = {"range_pct": (0.1, 0.3, 0.5), "gross_pct": (0.1, 0.3, 0.5), "speed_kt": (0.5,)}


class ControlEstimator:
    """The variants of the control in one frame, fitted to `train`, for the split that `selector` describes.

    If `is_same_split`, a scenario's neighbours exclude those with the same bootstrap unit, and therefore itself.
    """

    def __init__(self, train: Scenarios, selector: Selector, *, is_ownship_frame: bool, is_same_split: bool) -> None:
        self.selector = selector
        self.is_ownship_frame, self.is_same_split = is_ownship_frame, is_same_split
        self.origins, self.rotations = self._compute_frames(selector.observations)
        observations, truth = train
        elapsed_s = observations.time_s - np.repeat(observations.time_s[observations.starts[:-1]], observations.lengths)
        self.grid_s = np.unique(elapsed_s)
        if len(self.grid_s) > MAX_GRID_TIMES:
            self.grid_s = np.linspace(0, self.grid_s[-1], MAX_GRID_TIMES)
        origins, rotations = (np.repeat(values, observations.lengths) for values in self._compute_frames(observations))
        columns: dict[str, Any] = {
            "position_m": (truth.y_m + 1j * truth.x_m - origins) / rotations,
            "velocity_mps": (truth.vy_mps + 1j * truth.vx_mps) / rotations,
            "range_m": np.hypot(truth.x_m - observations.own_x_m, truth.y_m - observations.own_y_m),
            "speed_mps": np.hypot(truth.vx_mps, truth.vy_mps),
        }
        if isinstance(truth, Truth3D):
            columns |= {"z_m": truth.z_m, "vz_mps": truth.vz_mps}
        grid_rows = np.array(
            [
                np.interp(self.grid_s, elapsed_s[start:stop], np.arange(start, stop))
                for start, stop in zip(observations.starts[:-1], observations.starts[1:], strict=True)
            ]
        )
        # Each table is [scenarios, grid times]. A scenario keeps its last values after it ends.
        self.tables = {name: _interpolate(column.__getitem__, grid_rows) for name, column in columns.items()}
        self._train_tracks, self._tracks = map(self._sample_ownship_tracks, (observations, selector.observations))
        self._neighbours = np.empty((0, min(NEIGHBOUR_COUNT, observations.scenarios)), np.int64)  # Filled on demand.

    def iter_readers(self, metric: str) -> Iterator[EstimateReader]:
        """Yield the variants that may minimise `metric`."""
        for use_neighbours in (False, True):
            yield partial(self._estimate_rows, use_neighbours, None)
            for quantile in QUANTILES.get(metric, ()):
                if use_neighbours or not self.is_ownship_frame:  # Quantiles of all scenarios are equal in any frame.
                    yield partial(self._estimate_rows, use_neighbours, quantile)

    def _estimate_rows(self, use_neighbours: bool, quantile: float | None, estimate_rows: Ints) -> Estimates:
        selector, observations = self.selector, self.selector.observations
        scenarios = np.searchsorted(selector.scored_starts, estimate_rows, side="right") - 1
        rows = estimate_rows - selector.scored_starts[scenarios] + selector.first_scored_rows[scenarios]
        elapsed_s = observations.time_s[rows] - observations.time_s[selector.starts[scenarios]]
        grid_indices = np.interp(elapsed_s, self.grid_s, np.arange(len(self.grid_s)))

        def summarise_table(name: str, statistic: Callable[..., Any] = np.mean) -> Any:
            if not use_neighbours:
                return _interpolate(statistic(self.tables[name], axis=0).__getitem__, grid_indices)
            neighbours = self._find_neighbours(scenarios).T
            return statistic(_interpolate(lambda indices: self.tables[name][neighbours, indices], grid_indices), axis=0)

        position_m = self.origins[scenarios] + self.rotations[scenarios] * summarise_table("position_m")
        offset_m = position_m - _get_ownship_positions(observations, rows)
        velocity_mps = self.rotations[scenarios] * summarise_table("velocity_mps")
        if quantile is not None:
            statistic = partial(_compute_quantile, quantile)
            offset_m = summarise_table("range_m", statistic) * np.exp(1j * np.angle(offset_m))
            velocity_mps = summarise_table("speed_mps", statistic) * np.exp(1j * np.angle(velocity_mps))
        unknown = np.full((len(rows), 11), np.nan)
        state = offset_m.imag, offset_m.real, velocity_mps.imag, velocity_mps.real
        estimates = Estimates(*state, np.ones(len(rows), bool), unknown[:, 0], unknown[:, 0], unknown[:, :10])
        if observations.heights is None or "z_m" not in self.tables:
            return estimates
        up_m = summarise_table("z_m") - observations.heights.own_z_m[rows]
        return Estimates3D(*estimates, up_m, summarise_table("vz_mps"), unknown)

    def _find_neighbours(self, scenarios: Ints) -> Ints:
        """Return the indices of the training scenarios whose ownship track is most similar to each of `scenarios`."""
        while (start := len(self._neighbours)) <= scenarios.max(initial=-1):
            block = self._tracks[start : start + DISTANCE_BLOCK_SCENARIOS]
            # Squared distances, up to a constant in each row.
            distances = (self._train_tracks**2).sum(axis=1) - 2 * block @ self._train_tracks.T
            if self.is_same_split:
                index_differences = np.arange(start, start + len(block))[:, None] - np.arange(len(self._train_tracks))
                distances[index_differences % self.selector.unit_count == 0] = np.inf
            count = self._neighbours.shape[1]
            self._neighbours = np.vstack([self._neighbours, np.argpartition(distances, count - 1, axis=1)[:, :count]])
        return self._neighbours[scenarios]

    def _sample_ownship_tracks(self, observations: Observations) -> Floats:
        origins, rotations = self._compute_frames(observations)
        rows = np.linspace(observations.starts[:-1], observations.starts[1:] - 1, TRACK_SAMPLE_COUNT).astype(np.int64)
        positions_m = (_get_ownship_positions(observations, rows) - origins) / rotations
        return np.concatenate([positions_m.real, positions_m.imag]).T

    def _compute_frames(self, observations: Observations) -> tuple[Vectors, Vectors]:
        """Return the origin of each scenario's frame, and its rotation as a complex number of modulus 1."""
        rows = observations.starts[:-1]
        if not self.is_ownship_frame:
            return np.zeros(len(rows), complex), np.ones(len(rows), complex)
        course_rad = np.arctan2(observations.own_vx_mps[rows], observations.own_vy_mps[rows])
        return _get_ownship_positions(observations, rows), np.exp(1j * course_rad)


def _get_ownship_positions(observations: Observations, rows: Ints) -> Vectors:
    return observations.own_y_m[rows] + 1j * observations.own_x_m[rows]


def _interpolate(get_values: Callable[[Ints], Any], indices: Floats) -> Any:
    """Interpolate linearly at fractional `indices`."""
    lower, upper = np.floor(indices).astype(np.int64), np.ceil(indices).astype(np.int64)
    lower_values = get_values(lower)
    return lower_values + (indices - lower) * (get_values(upper) - lower_values)


def _compute_quantile(quantile: float, values: Floats, axis: int) -> Floats:
    return np.asarray(np.sort(values, axis=axis).take(int(quantile * values.shape[axis]), axis=axis))
