"""Helpers for the classical estimators' kernels: plausibility limits, and writing one row of estimates."""

import math
from typing import NamedTuple

import numpy as np

from tma.arrays import Floats
from tma.jit.decorator import kernel
from tma.tracking.arithmetic import square
from tma.tracking.estimates import Estimates
from tma.tracking.observations import Observations
from tma.units import KM, KNOT


class Limits(NamedTuple):
    range_m: float
    speed_mps: float


class RelativeState(NamedTuple):
    """The target's position relative to ownship, and its velocity over the ground."""

    east_m: float
    north_m: float
    vx_mps: float
    vy_mps: float


class StateHistory(NamedTuple):
    """A Gaussian at every row of the observations, NaN where there is none. Its first entries are kinematic."""

    mean: Floats  # [rows, size]
    covariance: Floats  # [rows, size, size]

    @staticmethod
    def allocate_rows(row_count: int, size: int) -> "StateHistory":
        return StateHistory(np.full((row_count, size), np.nan), np.full((row_count, size, size), np.nan))

    def to_estimates(self, observations: Observations) -> Estimates:
        size = 2 * observations.dimensions
        return Estimates.from_states(observations, self.mean[:, :size], self.covariance[:, :size, :size])


def build_limits(max_range_km: float, max_speed_kt: float) -> Limits:
    return Limits(max_range_km * KM, max_speed_kt * KNOT)


@kernel(arithmetic="fused", inline=True)
def get_relative_state(mean: Floats, observations: Observations, row: int) -> RelativeState:
    return RelativeState(mean[0] - observations.own_x_m[row], mean[1] - observations.own_y_m[row], mean[2], mean[3])


@kernel(arithmetic="fused", inline=True)
def get_first_scored_row(observations: Observations, scenario: int) -> int:
    """Return the first of a scenario's `scored_rows`."""
    return observations.starts[scenario] + observations.zig_index[scenario] + 1


@kernel(inline=True)
def compute_relative_position_sd(state: RelativeState, covariance: Floats) -> float:
    """Return the deviation of the horizontal position, as a fraction of the range."""
    return math.sqrt((covariance[0, 0] + covariance[1, 1]) / (square(state.east_m) + square(state.north_m)))


@kernel(arithmetic="fused", inline=True)
def is_plausible(state: RelativeState, limits: Limits) -> bool:
    """Return whether the range and the speed are within `limits`. A state that contains NaN is not plausible."""
    within_range = 0 < square(state.east_m) + square(state.north_m) <= square(limits.range_m)
    return within_range and square(state.vx_mps) + square(state.vy_mps) <= square(limits.speed_mps)


@kernel(arithmetic="fused", inline=True)
def write_row(out: Estimates, row: int, state: RelativeState, covariance: Floats, converged: bool) -> None:
    """Write one estimate. The first four axes of `covariance` are (x, y, vx, vy). A failed row is all NaN."""
    one_or_nan = 1.0 if converged else np.nan
    east_m, north_m = one_or_nan * state.east_m, one_or_nan * state.north_m
    out.converged[row], out.east_m[row], out.north_m[row] = converged, east_m, north_m
    out.vx_mps[row], out.vy_mps[row] = one_or_nan * state.vx_mps, one_or_nan * state.vy_mps
    radial = (
        square(east_m) * covariance[0, 0] + 2 * east_m * north_m * covariance[0, 1] + square(north_m) * covariance[1, 1]
    )
    out.range_sd_m[row] = math.sqrt(radial / (square(east_m) + square(north_m)))
    out.velocity_sd_mps[row] = one_or_nan * math.sqrt(covariance[2, 2] + covariance[3, 3])
    for i in range(4):
        for j in range(i, 4):
            out.covariance[row, i * (7 - i) // 2 + j] = one_or_nan * covariance[i, j]
