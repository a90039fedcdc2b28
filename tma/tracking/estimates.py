"""The output type of every estimator."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tma.arrays import Flags, Floats, Ints, to_real_array
from tma.tracking.observations import Observations

UPPER_TRIANGLE = np.triu_indices(4)
# The rest of the upper triangle of the covariance of (x, y, vx, vy, z, vz).
VERTICAL_ROWS, VERTICAL_COLUMNS = np.nonzero(np.triu(np.ones((6, 6))) * (np.arange(6) >= 4))


class Estimates(NamedTuple):
    """The output of every estimator, with one row for each of the observations' `scored_rows`.

    Uncertainty is NaN where the estimator reports none.

    Attributes:
        east_m, north_m: The target's position relative to ownship.
        vx_mps, vy_mps: Its velocity east and north, relative to the ground.
        converged: False where the estimator failed. Such a row scores as an infinite error.
        range_sd_m: The standard deviation of the range.
        velocity_sd_mps: The square root of the sum of the variances of vx and vy.
        covariance: [rows, 10]: the upper triangle of the covariance of (x, y, vx, vy).

    Example:
        >>> def guess_range(observations, *, rng, range_m):
        ...     ones = np.ones(len(observations.scored_rows))
        ...     return tma.Estimates.from_ranges(observations, range_m * ones, 0 * ones, 0 * ones)
        >>> round(tma.estimate(observations, guess_range, range_m=8000).range_m[-1])
        8000
    """

    east_m: Floats
    north_m: Floats
    vx_mps: Floats
    vy_mps: Floats
    converged: Flags
    range_sd_m: Floats
    velocity_sd_mps: Floats
    covariance: Floats

    @property
    def range_m(self) -> Floats:
        """The distance from ownship."""
        return np.hypot(self.east_m, self.north_m)

    @property
    def bearing_rad(self) -> Floats:
        """The direction from ownship, clockwise from north."""
        return np.arctan2(self.east_m, self.north_m)

    @property
    def course_rad(self) -> Floats:
        """The direction of the velocity, clockwise from north."""
        return np.arctan2(self.vx_mps, self.vy_mps)

    @property
    def speed_mps(self) -> Floats:
        """The horizontal speed."""
        return np.hypot(self.vx_mps, self.vy_mps)

    @property
    def covariance_matrices(self) -> Floats:
        """[rows, 4, 4], of (x, y, vx, vy)."""
        matrices = np.empty((len(self.covariance), 4, 4))
        matrices[:, *UPPER_TRIANGLE] = matrices[:, *UPPER_TRIANGLE[::-1]] = self.covariance
        return matrices

    def select_rows(self, rows: Ints | Flags | slice) -> "Estimates":
        """Return the estimates at `rows`: indices, a mask or a slice."""
        return type(self)._make(column[rows] for column in self)

    def replace_rows(self, mask: Flags, other: "Estimates") -> "Estimates":
        """Return a copy that has the rows of `other` where `mask` is true."""
        return type(self)._make(np.where(mask, new.T, old.T).T for old, new in zip(self, other, strict=True))

    @staticmethod
    def concatenate_parts(parts: Iterable["Estimates"]) -> "Estimates":
        first, *others = parts
        return type(first)._make(map(np.concatenate, zip(first, *others, strict=True)))

    @staticmethod
    def allocate_rows(row_count: int) -> "Estimates":
        """Allocate `row_count` estimates without initialising them. The caller must write every row."""
        east_m, north_m, vx_mps, vy_mps, range_sd_m, velocity_sd_mps = np.empty((6, row_count))
        converged, covariance = np.empty(row_count, bool), np.empty((row_count, 10))
        return Estimates(east_m, north_m, vx_mps, vy_mps, converged, range_sd_m, velocity_sd_mps, covariance)

    @staticmethod
    def from_ranges(
        observations: Observations,
        range_m: Floats,
        vx_mps: Floats,
        vy_mps: Floats,
        range_sd_m: Floats | float = np.nan,
        velocity_sd_mps: Floats | float = np.nan,
    ) -> "Estimates":
        """Build estimates for an estimator that gives a range but no position, using the most recent bearing.

        Args:
            observations: The estimator's input.
            range_m, vx_mps, vy_mps: One value for each of its `scored_rows`. A row that is not finite has failed.
            range_sd_m, velocity_sd_mps: One value, or one for each of those rows, if known.
        """
        bearing_rad = observations.last_bearing_rad()[observations.scored_rows]
        state = range_m * np.sin(bearing_rad), range_m * np.cos(bearing_rad), vx_mps, vy_mps
        row_count = len(range_m)
        deviations = np.full(row_count, range_sd_m), np.full(row_count, velocity_sd_mps)
        return Estimates(*state, np.isfinite(np.sum(state, axis=0)), *deviations, np.full((row_count, 10), np.nan))

    @staticmethod
    def from_states(observations: Observations, states: ArrayLike, covariances: ArrayLike | None = None) -> "Estimates":
        """Build estimates from the target's state at every observation. Only the `scored_rows` are retained.

        Args:
            observations: The estimator's input.
            states: [rows, 4] of (x, y, vx, vy) or, if the observations have `heights`, [rows, 6] with (z, vz) appended.
                A row that is not finite has failed.
            covariances: [rows, 4, 4] or [rows, 6, 6], if known.
        """
        row_count, rows, size = len(observations.time_s), observations.scored_rows, 2 * observations.dimensions
        states = _require_shape(states, (row_count, size), "states")[rows]
        if covariances is None:
            matrices = np.full((len(rows), size, size), np.nan)
        else:
            matrices = _require_shape(covariances, (row_count, size, size), "covariances")[rows]
        ownship = [observations.own_x_m, observations.own_y_m, *(observations.heights or ())[:1]]
        axes = [0, 1, 4][: len(ownship)]
        offset = np.stack([states[:, axis] - column[rows] for axis, column in zip(axes, ownship, strict=True)])
        with np.errstate(invalid="ignore", divide="ignore"):
            radial = np.einsum("ir,rij,jr->r", offset, matrices[:, axes][:, :, axes], offset)
            deviations = np.sqrt(radial / (offset**2).sum(0)), np.sqrt(matrices[:, 2, 2] + matrices[:, 3, 3])
        converged, covariance = np.isfinite(states.sum(axis=1)), matrices[:, *UPPER_TRIANGLE]
        horizontal = Estimates(offset[0], offset[1], states[:, 2], states[:, 3], converged, *deviations, covariance)
        if observations.heights is None:
            return horizontal
        return Estimates3D(*horizontal, offset[2], states[:, 5], matrices[:, VERTICAL_ROWS, VERTICAL_COLUMNS])


class _EstimateColumns3D(NamedTuple):
    east_m: Floats
    north_m: Floats
    vx_mps: Floats
    vy_mps: Floats
    converged: Flags
    range_sd_m: Floats
    velocity_sd_mps: Floats
    covariance: Floats
    up_m: Floats
    vz_mps: Floats
    vertical_covariance: Floats  # [rows, 11], at the indices (VERTICAL_ROWS, VERTICAL_COLUMNS).


class Estimates3D(_EstimateColumns3D, Estimates):  # type: ignore[misc]
    """`Estimates`, extended by the height above ownship and the upward velocity.

    The range and its deviation are along the straight line from ownship. Course and speed remain horizontal.

    Attributes:
        up_m: The target's height above ownship.
        vz_mps: Its upward velocity.
        vertical_covariance: [rows, 11]: the rest of the upper triangle of the covariance of (x, y, vx, vy, z, vz).
    """

    @property
    def range_m(self) -> Floats:
        return np.hypot(super().range_m, self.up_m)

    @property
    def elevation_rad(self) -> Floats:
        """The angle above ownship's horizontal plane."""
        return np.arctan2(self.up_m, super().range_m)

    @property
    def covariance_matrices(self) -> Floats:
        """[rows, 6, 6], of (x, y, vx, vy, z, vz)."""
        matrices = np.empty((len(self.covariance), 6, 6))
        matrices[:, :4, :4] = super().covariance_matrices
        matrices[:, VERTICAL_ROWS, VERTICAL_COLUMNS] = self.vertical_covariance
        matrices[:, VERTICAL_COLUMNS, VERTICAL_ROWS] = self.vertical_covariance
        return matrices


def _require_shape(values: ArrayLike, shape: tuple[int, ...], name: str) -> Floats:
    array = to_real_array(values, name)
    if array.shape != shape:
        raise ValueError(f"expected {name} of shape {shape}, one for each observation, but found {array.shape}")
    return array
