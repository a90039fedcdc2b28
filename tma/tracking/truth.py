"""The ground truth. Only training, scoring and bounds have access to it."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tma.arrays import Flags, Floats, Ints
from tma.tracking.observations import Observations, ScenarioSelection, concatenate_ranges, resolve_indices


class Truth(NamedTuple):
    """The target's true state at each row of the observations.

    Attributes:
        x_m, y_m: Its position east and north, in the frame of ownship's positions.
        vx_mps, vy_mps: Its velocity.
    """

    x_m: Floats
    y_m: Floats
    vx_mps: Floats
    vy_mps: Floats


class _TruthColumns3D(NamedTuple):
    x_m: Floats
    y_m: Floats
    vx_mps: Floats
    vy_mps: Floats
    z_m: Floats
    vz_mps: Floats


class Truth3D(_TruthColumns3D, Truth):  # type: ignore[misc]
    """`Truth` in three dimensions.

    Attributes:
        z_m, vz_mps: The target's height and upward velocity.
    """


class Scenarios(NamedTuple):
    """Observations with their truth. It unpacks as that pair, so use `scenario_count` and not `len`.

    Attributes:
        observations: What estimators get.
        truth: What they are scored against.

    Example:
        >>> scenarios.scenario_count, scenarios.take(slice(10)).scenario_count, scenarios.take(-1).scenario_count
        (20, 10, 1)
    """

    observations: Observations
    truth: Truth

    def __repr__(self) -> str:
        return f"<Scenarios: {self.scenario_count:,} scenarios, {len(self.observations.time_s):,} rows>"

    @property
    def scenario_count(self) -> int:
        """The number of scenarios."""
        return self.observations.scenarios

    @property
    def range_m(self) -> Floats:
        """The straight-line distance from ownship at each row."""
        east_m, north_m = self.truth.x_m - self.observations.own_x_m, self.truth.y_m - self.observations.own_y_m
        if isinstance(self.truth, Truth3D) and (heights := self.observations.heights):
            return np.sqrt(east_m**2 + north_m**2 + (self.truth.z_m - heights.own_z_m) ** 2)
        return np.sqrt(east_m**2 + north_m**2)

    def take(self, scenarios: ScenarioSelection, lengths: Ints | None = None) -> "Scenarios":
        """Return a copy of `scenarios` (an index, indices, a slice or a mask), truncated to `lengths` rows."""
        scenarios = resolve_indices(scenarios, self.scenario_count)
        subset = self.observations.take(scenarios, lengths)
        rows = concatenate_ranges(self.observations.starts[scenarios], subset.lengths)
        return Scenarios(subset, type(self.truth)._make(column[rows] for column in self.truth))

    def mirror_east_west(self, mask: Flags) -> "Scenarios":
        """Return a copy with the x axis negated in the scenarios that `mask` selects."""
        observations, truth = self
        sign = np.repeat(np.where(mask, -1.0, 1.0), observations.lengths)
        observations = observations._replace(
            own_x_m=sign * observations.own_x_m,
            own_vx_mps=sign * observations.own_vx_mps,
            bearing_rad=sign * observations.bearing_rad,
        )
        if observations.sensors:
            observations = observations.with_sensors(
                x_m=sign * observations.sensors.x_m, vx_mps=sign * observations.sensors.vx_mps
            )
        if prior := observations.prior:
            signs = np.where(mask[:, None], [-1.0, 1.0, -1.0, 1.0], 1.0)
            covariance = prior.covariance * signs[:, :, None] * signs[:, None]
            observations = observations._replace(prior=prior._replace(mean=signs * prior.mean, covariance=covariance))
        return Scenarios(observations, truth._replace(x_m=sign * truth.x_m, vx_mps=sign * truth.vx_mps))

    @staticmethod
    def concatenate_parts(parts: Iterable["Scenarios"]) -> "Scenarios":
        observations, truths = zip(*parts, strict=True)
        return Scenarios(
            Observations.concatenate_parts(observations),
            truths[0]._make(map(np.concatenate, zip(*truths, strict=True))),
        )
