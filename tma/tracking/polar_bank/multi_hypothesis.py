"""A tracker for turning targets: a bank of polar Kalman filters that branches on the manoeuvres a target may make.

1. The prior on range, course and speed is divided into cells. Each starts a Gaussian filter, so its limits are soft.
2. Each bearing updates every filter, and multiplies its weight by its likelihood.
3. Every `branch_every_s`, filters spawn copies that turn or change speed, drawn from the prior on `manoeuvres`.
4. The bank is pruned to `hypotheses` filters.

A row fails until there are MIN_BEARING_COUNT bearings and ownship has moved.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tma.arrays import Floats
from tma.jit.decorator import kernel
from tma.simulation.streams import open_stream
from tma.tracking.estimates import Estimates
from tma.tracking.estimator import BankSettings, Estimator
from tma.tracking.observations import Observations
from tma.tracking.polar_bank.branching import STEADY, BranchWindow, ManoeuvrePrior, branch_hypotheses, normalise_weights
from tma.tracking.polar_bank.hypotheses import (
    Bank,
    CorrelatedError,
    GridPrior,
    allocate_bank,
    initialise_bank,
    make_unit_vector,
)
from tma.tracking.polar_bank.point_estimate import allocate_table, compute_point_estimate
from tma.tracking.polar_bank.polar_filter import OwnshipStep, predict_bank
from tma.tracking.polar_bank.polar_update import update_bank
from tma.tracking.polar_bank.settings import ManoeuvreSettings
from tma.tracking.rows import RelativeState, write_row
from tma.tracking.settings import declare_setting
from tma.units import DEGREE, KNOT, to_span

MIN_SIGMA_RAD = 1e-4
MIN_BEARING_COUNT = 4
HOUR_S = 3600


class TrackerConfig(NamedTuple):
    grid: GridPrior
    correlated_error: CorrelatedError
    manoeuvre_prior: ManoeuvrePrior
    max_hypotheses: int
    branch_interval_s: float
    delay_after_zig_s: float  # −∞ allows manoeuvres to begin at any time.
    seed: int


@dataclass(frozen=True, kw_only=True)
class MultiHypothesisTracker(BankSettings, Estimator):
    """A tracker for turning targets. The default priors describe `phase4`.

    It keeps a bank of hypotheses from the priors, each weighted by its likelihood of the bearings so far.
    """

    cost_us = 3300

    starting_courses: int = declare_setting(8, "Cells that the prior on course is cut into.", minimum=1, maximum=32)
    starting_speeds: int = declare_setting(2, "Cells that the prior on speed is cut into.", minimum=1, maximum=16)
    hypotheses: int = declare_setting(
        160,
        "How many hypotheses are kept once manoeuvres may begin. Time grows in proportion.",
        minimum=4,
        maximum=65536,
    )
    seed: int = declare_setting(0, "Seeds the choice of which light hypotheses to keep.", minimum=0, maximum=2**32 - 1)
    manoeuvres: ManoeuvreSettings = declare_setting(ManoeuvreSettings(), "The prior on the target's manoeuvres.")

    def compute_estimates(self, observations: Observations) -> Estimates:
        return _track_scenarios(observations, self._build_config())

    def _build_config(self) -> TrackerConfig:
        cell_counts = self.starting_ranges, self.starting_courses, self.starting_speeds
        grid = GridPrior(self.initial_range_m, self.target_speed_mps, *cell_counts)
        correlated_error = CorrelatedError(
            np.array([term.sigma_deg * DEGREE for term in self.correlated_error], float),
            np.array([term.time_constant_s for term in self.correlated_error], float),
        )
        if not (manoeuvres := self.manoeuvres).per_hour:
            return TrackerConfig(grid, correlated_error, STEADY, 0, 0.0, np.inf, 0)
        prior = ManoeuvrePrior(
            manoeuvres.per_hour / HOUR_S,
            float(manoeuvres.rate_weight),
            float(manoeuvres.apart_s),
            float(manoeuvres.turn_share),
            to_span(sorted(manoeuvres.turn_deg), DEGREE),
            to_span(sorted(manoeuvres.turn_rate_deg_s), DEGREE),
            float(manoeuvres.speed_change_in_turn_share),
            manoeuvres.speed_change_sd_kt * KNOT,
        )
        delay_s = float(manoeuvres.after_zig_s) if manoeuvres.begin == "after_zig" else -np.inf
        return TrackerConfig(
            grid, correlated_error, prior, self.hypotheses, float(manoeuvres.branch_every_s), delay_s, self.seed
        )


def _track_scenarios(observations: Observations, config: TrackerConfig) -> Estimates:
    grid, estimates = config.grid, Estimates.allocate_rows(observations.scored_starts[-1])
    capacity = max(config.max_hypotheses, grid.range_count * grid.course_count * grid.speed_count)
    bank = allocate_bank(capacity, len(config.correlated_error.sigma_rad))
    variances_rad2, table = np.maximum(observations.sigma_rad**2, MIN_SIGMA_RAD**2), allocate_table(bank)
    for i, output_offset in enumerate(observations.scored_starts[:-1]):
        _track_scenario(observations, i, variances_rad2[i], config, bank, table, estimates, output_offset)
    return estimates


@kernel
def _track_scenario(
    observations: Observations,
    scenario: int,
    variance_rad2: float,
    config: TrackerConfig,
    bank: Bank,
    table: tuple[Floats, Floats],
    estimates: Estimates,
    output_offset: int,
) -> None:
    first_row, zig_row = observations.starts[scenario], observations.starts[scenario] + observations.zig_index[scenario]
    exposure_start_s = branched_until_s = observations.time_s[max(zig_row, first_row)] + config.delay_after_zig_s
    covariance, count, bearing_count, has_moved, side = np.zeros((4, 4)), 0, 0, False, 1.0
    for row in range(first_row, observations.starts[scenario + 1]):
        bearing_rad = observations.bearing_rad[row]
        own_mps = complex(observations.own_vy_mps[row], observations.own_vx_mps[row])
        if count:
            step = _build_ownship_step(observations, row)
            has_moved |= step.displacement_m != 0
            if step.end_s > branched_until_s:
                window = BranchWindow(
                    branched_until_s,
                    max(step.end_s, branched_until_s + config.branch_interval_s),
                    branched_until_s - exposure_start_s,
                )
                stream, branched_until_s = open_stream(np.uint64(config.seed), row - first_row, 0), window.end_s
                count = branch_hypotheses(
                    bank, count, config.max_hypotheses, config.manoeuvre_prior, window, stream, side
                )
            predict_bank(bank, count, step, config.correlated_error)
        if count and math.isfinite(bearing_rad):
            likelihood = update_bank(bank, count, bearing_rad, variance_rad2)
            count, bearing_count = normalise_weights(bank, count, likelihood), bearing_count + 1
        if not count and math.isfinite(bearing_rad):
            # `side` sets the sign of every left/right choice, so mirrored input gives a mirrored bank.
            side = math.copysign(1.0, (own_mps * make_unit_vector(-bearing_rad)).imag + 1e-9)
            count = initialise_bank(
                bank, config.grid, config.correlated_error, bearing_rad, variance_rad2, own_mps, side
            )
            bearing_count = 1
            exposure_start_s = max(exposure_start_s, observations.time_s[row])
            branched_until_s = max(branched_until_s, observations.time_s[row])
        if row > zig_row:
            is_observable = count > 0 and has_moved and bearing_count >= MIN_BEARING_COUNT
            state = (
                compute_point_estimate(bank, count, own_mps, table, covariance)
                if is_observable
                else RelativeState(0.0, 0.0, 0.0, 0.0)
            )
            is_finite = math.isfinite(state.east_m + state.vx_mps + covariance.sum())
            write_row(estimates, output_offset + row - zig_row - 1, state, covariance, is_observable and is_finite)


@kernel(inline=True)
def _build_ownship_step(observations: Observations, row: int) -> OwnshipStep:
    return OwnshipStep(
        observations.time_s[row - 1],
        observations.time_s[row],
        complex(
            observations.own_y_m[row] - observations.own_y_m[row - 1],
            observations.own_x_m[row] - observations.own_x_m[row - 1],
        ),
        complex(observations.own_vy_mps[row - 1], observations.own_vx_mps[row - 1]),
        complex(observations.own_vy_mps[row], observations.own_vx_mps[row]),
    )
