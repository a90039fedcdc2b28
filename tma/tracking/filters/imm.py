"""Interacting multiple models (Blom and Bar-Shalom, 1988): one straight, and one in a coordinated turn.

In a step of τ seconds, the target switches model with probability min(0.5, `switch_rate_per_s` τ). On each axis, a
model with the acceleration a has Q = a² [[τ⁴/4, τ³/2], [τ³/2, τ²]], as does an EKF with `acceleration_mps2`. At an
interval other than `tuned_interval_s`, a² is scaled so that the velocity gains the same variance per second.
"""

import math
from dataclasses import dataclass, fields
from typing import ClassVar, NamedTuple

import numpy as np

from tma.arrays import Floats
from tma.jit.decorator import kernel
from tma.tracking.arithmetic import square
from tma.tracking.contents import FREQUENCY, MEASUREMENTS, SENSORS
from tma.tracking.estimates import Estimates
from tma.tracking.estimator import Estimator, PlausibilitySettings
from tma.tracking.filters.base import Filter, ProblemShape
from tma.tracking.filters.batch_init import initialise_from_batch
from tma.tracking.filters.driver import FilterKernels
from tma.tracking.filters.kalman import Gaussian, Likelihood, StateLayout, predict_constant_velocity, transpose_in_place
from tma.tracking.filters.linearisation import JACOBIAN, Linearisation, build_linearisation
from tma.tracking.filters.mixing import copy_gaussian, merge_gaussians, mix_likelihoods, mix_models
from tma.tracking.filters.settings import (
    NOISE_INFLATION_DESCRIPTION,
    PriorSetting,
    StartInflationSetting,
    TunedIntervalSetting,
)
from tma.tracking.filters.updates import get_state_size, update_gaussian, update_large_position, update_position
from tma.tracking.models.motion import OMEGA, X, Y, add_acceleration_noise, advance_turn, apply_turn_jacobian
from tma.tracking.observations import Observations, concatenate_ranges
from tma.tracking.reports import MeasurementTable, Report
from tma.tracking.settings import declare_setting
from tma.units import DEGREE

KINEMATIC_SIZE, MOTION_SIZE = 4, 5
INITIAL_TURNING_PROBABILITY = 0.1


class LogRanges(NamedTuple):
    """For `FusedImm`: at each row, a measurement of ln(range) from ownship, or NaN. Otherwise the arrays are empty."""

    value: Floats
    variance: Floats
    own_x_m: Floats
    own_y_m: Floats


class ImmConfig(NamedTuple):
    straight_intensity: float
    turning_intensity: float
    turn_rate_intensity: float
    switch_rate_per_s: float
    start_turn_rate_rad_s: float
    start_inflation: float
    noise_inflation: float
    linearisation: Linearisation | None
    log_ranges: LogRanges
    scratch: Gaussian


class ImmBelief(NamedTuple):
    """The `mean` and `covariance` of the mixture, those of the two models, and the turning model's probability."""

    mean: Floats
    covariance: Floats
    straight_mean: Floats
    straight_covariance: Floats
    turning_mean: Floats
    turning_covariance: Floats
    turning_probability: Floats  # [1]


@kernel(inline=True)
def _split_belief(belief: ImmBelief) -> tuple[Gaussian, Gaussian, Gaussian]:
    straight = Gaussian(belief.straight_mean, belief.straight_covariance)
    return Gaussian(belief.mean, belief.covariance), straight, Gaussian(belief.turning_mean, belief.turning_covariance)


@kernel
def _initialise_models(belief: ImmBelief, turn_rate_sd_rad_s: float) -> None:
    """Complete the belief from the straight model's kinematics and tones."""
    mixture, straight, turning = _split_belief(belief)
    straight.covariance[OMEGA, OMEGA] = turn_rate_sd_rad_s * turn_rate_sd_rad_s
    copy_gaussian(straight, len(straight.mean), turning)
    copy_gaussian(straight, KINEMATIC_SIZE, mixture)
    belief.turning_probability[0] = INITIAL_TURNING_PROBABILITY


def expand_prior(belief: ImmBelief, config: ImmConfig, report: Report, includes_bearing: bool) -> None:
    mixture, straight, _ = _split_belief(belief)
    straight.mean.fill(0)
    straight.covariance.fill(0)
    copy_gaussian(mixture, KINEMATIC_SIZE, straight)
    _initialise_models(belief, config.start_turn_rate_rad_s)


def initialise_belief(
    belief: ImmBelief,
    config: ImmConfig,
    observations: Observations,
    table: MeasurementTable | None,
    scenario: int,
    row: int,
) -> bool:
    straight, inflation = _split_belief(belief)[1], config.start_inflation
    is_final = initialise_from_batch(straight, config.linearisation, observations, table, scenario, row, inflation)
    _initialise_models(belief, config.start_turn_rate_rad_s)
    return is_final


def predict_belief(belief: ImmBelief, config: ImmConfig, step_s: float) -> None:
    _, straight, turning = _split_belief(belief)
    size, probability = get_state_size(straight, config.linearisation, MOTION_SIZE), belief.turning_probability[0]
    switch_probability = min(0.5, config.switch_rate_per_s * step_s)
    belief.turning_probability[0] = mix_models(straight, turning, probability, switch_probability, size, config.scratch)
    predict_constant_velocity(straight, size, 2, step_s, config.straight_intensity, True)
    terms = advance_turn(turning.mean, step_s)
    for _ in range(2):
        apply_turn_jacobian(terms, turning.covariance, size)
        transpose_in_place(turning.covariance, size)
    add_acceleration_noise(turning.covariance, 2, step_s, config.turning_intensity, True)
    turning.covariance[OMEGA, OMEGA] += config.turn_rate_intensity * step_s


def update_belief(belief: ImmBelief, config: ImmConfig, report: Report, entries: Floats | None) -> Likelihood:
    mixture, straight, turning = _split_belief(belief)
    size, inflation = get_state_size(straight, config.linearisation, MOTION_SIZE), config.noise_inflation
    likelihood, belief.turning_probability[0] = mix_likelihoods(
        belief.turning_probability[0],
        update_gaussian(straight, size, config.linearisation, report, entries, inflation),
        update_gaussian(turning, size, config.linearisation, report, entries, inflation),
    )
    if len(config.log_ranges.value) and not math.isnan(config.log_ranges.value[report.row]):
        _update_log_range(straight, config.linearisation, config.log_ranges, report.row)
        _update_log_range(turning, config.linearisation, config.log_ranges, report.row)
    merge_gaussians(straight, turning, belief.turning_probability[0], KINEMATIC_SIZE, mixture)
    return likelihood


@kernel
def _update_log_range(belief: Gaussian, linearisation: Linearisation | None, log_ranges: LogRanges, row: int) -> None:
    east_m, north_m = belief.mean[X] - log_ranges.own_x_m[row], belief.mean[Y] - log_ranges.own_y_m[row]
    range_squared = square(east_m) + square(north_m)
    jacobian = east_m / range_squared, north_m / range_squared
    residual, variance = log_ranges.value[row] - math.log(range_squared) / 2, log_ranges.variance[row]
    if linearisation is None:
        update_position(belief, MOTION_SIZE, jacobian, residual, variance)
    else:
        update_large_position(belief, linearisation, jacobian, residual, variance)


@dataclass(frozen=True, kw_only=True)
class ImmSettings(TunedIntervalSetting, StartInflationSetting, PlausibilitySettings, PriorSetting):
    """The defaults are the original study's tuning for manoeuvring targets, and not the problem's declared noise.

    With `noise_inflation` 1, the median final position error on `phase4` rises from 17% of the range to 28%.
    """

    noise_inflation: float = declare_setting(8, NOISE_INFLATION_DESCRIPTION, exclusive_minimum=0)
    straight_acceleration_mps2: float = declare_setting(
        0.01, "The deviation of the straight model's acceleration.", minimum=0
    )
    turning_acceleration_mps2: float = declare_setting(
        0.03, "The deviation of the turning model's acceleration.", minimum=0
    )
    turn_acceleration_deg_s: float = declare_setting(
        0.572958,
        "The turn rate's random walk, in degrees a second after one second. The default is 0.01 rad/s.",
        minimum=0,
    )
    switch_rate_per_s: float = declare_setting(
        0.001, "The probability of changing model, per second.", exclusive_minimum=0
    )
    start_turn_rate_deg_s: float = declare_setting(
        2.864789, "The turn rate's deviation at the start. The default is 0.05 rad/s.", exclusive_minimum=0
    )


@dataclass(frozen=True, kw_only=True)
class ImmFilter(ImmSettings, Filter):
    """Interacting straight and turning filters, started from the problem's prior or else the batch fit.

    Each model is an extended Kalman filter on (x, y, vx, vy, ω) and the tones.
    """

    reads = (SENSORS, FREQUENCY, MEASUREMENTS)
    cost_us = 80
    kernels = FilterKernels(expand_prior, initialise_belief, predict_belief, update_belief)
    starts_from_batch_fit = True

    def allocate_belief(self, shape: ProblemShape) -> ImmBelief:
        straight, turning = (Gaussian.from_size(MOTION_SIZE + shape.tone_count) for _ in range(2))
        return ImmBelief(*Gaussian.from_size(KINEMATIC_SIZE), *straight, *turning, np.zeros(1))

    def build_config(self, shape: ProblemShape) -> ImmConfig:
        layout = StateLayout(KINEMATIC_SIZE, MOTION_SIZE, MOTION_SIZE, MOTION_SIZE + shape.tone_count)
        return ImmConfig(
            float(self.straight_acceleration_mps2**2 * self.tuned_interval_s),
            float(self.turning_acceleration_mps2**2 * self.tuned_interval_s),
            (self.turn_acceleration_deg_s * DEGREE) ** 2,
            float(self.switch_rate_per_s),
            self.start_turn_rate_deg_s * DEGREE,
            float(self.start_inflation),
            float(self.noise_inflation),
            build_linearisation(JACOBIAN, layout) if shape.has_table else None,
            LogRanges(*np.empty((4, 0))),
            Gaussian.from_size(layout.size),
        )


@dataclass(frozen=True, kw_only=True)
class FusedImm(ImmSettings, Estimator):
    """A hybrid: the IMM, given a network's range as one more measurement.

    The model probabilities ignore that range. The network has read the same bearings, so they count twice and the
    covariance is a heuristic.
    """

    reads = ImmFilter.reads
    takes_prior = True
    cost_us = 80
    inputs: ClassVar = {"network": "A causal estimator that states its range deviation."}

    every_rows: int = declare_setting(6, "How often the range is used.", minimum=1)
    range_sd_inflation: float = declare_setting(4, "Multiplies the stated deviation.", exclusive_minimum=0)

    def compute_estimates(self, observations: Observations, network: Estimates) -> Estimates:
        counts = concatenate_ranges(np.ones(observations.scenarios, np.int64), np.diff(observations.scored_starts))
        is_used = network.converged & (counts % self.every_rows == 0) & (network.range_sd_m > 0)
        range_m, sd_m = np.full((2, len(observations.time_s)), np.nan)
        rows = observations.scored_rows[is_used]
        range_m[rows], sd_m[rows] = network.range_m[is_used], network.range_sd_m[is_used]
        variance = (self.range_sd_inflation * sd_m / range_m) ** 2
        log_ranges = LogRanges(np.log(range_m), variance, observations.own_x_m, observations.own_y_m)
        imm = ImmFilter(**{setting.name: getattr(self, setting.name) for setting in fields(ImmSettings)})
        shape = imm.find_shape(observations)
        return imm.run_scenarios(observations, shape, imm.build_config(shape)._replace(log_ranges=log_ranges))[0]
