"""Inference of the posterior sample of tracks from the measurements."""

import math
from typing import NamedTuple

import numpy as np

from tma.arrays import Flags, Floats, Points
from tma.jit.decorator import kernel
from tma.jit.lanes import allocate_lanes
from tma.tracking.adaptive.assumptions import Assumptions
from tma.tracking.adaptive.averages import Averages, FitFrame, build_frame, compute_averages
from tma.tracking.adaptive.hypothesis import Hypothesis, compute_squared_norm
from tma.tracking.adaptive.kinematics import POSITION_ROW, STATE_ROW_COUNT, VELOCITY_ROW, allocate_time, evaluate_track
from tma.tracking.adaptive.measurements import ChannelSeries, ScreenedChannels, SensorMeasurements, screen_channels
from tma.tracking.adaptive.noise import ChannelNoise, compute_null_log_evidence, tabulate_noise
from tma.tracking.adaptive.prior import CURVE, DRIFT, NEW_VELOCITY, MotionPrior, StructuredArray, build_prior
from tma.tracking.adaptive.sampler import continue_sampling, sample_tracks
from tma.tracking.quantiles import Z_90

# Ranges conflict with the bearings if their log ratio exceeds this many standard deviations, plus this tolerance.
RANGE_CONFLICT_SDS, RANGE_CONFLICT_TOLERANCE = 4.0, 0.1
MAX_COMPARED_RANGES, MAX_CONFLICT_CORRELATED_ERROR_RAD = 50, math.radians(3)
# The frequencies are retained unless they lower the log evidence by more than this, which is about its sampling error.
LOG_EVIDENCE_TOLERANCE = 3.0
# The fast correlated error is scaled by this factor, because outlier rejection biases its estimate low.
FAST_ERROR_INFLATION = 2.0
# The standard deviations of unmodelled yaw and surge, as fractions of the speed: a minimum for every target, and an
# extra term that is reached at FULL_JITTER_MANOEUVRE_COUNT manoeuvres of the kinds CURVE, DRIFT or NEW_VELOCITY.
MIN_VELOCITY_JITTER, EXTRA_VELOCITY_JITTER = 0.005, 0.1
FULL_JITTER_MANOEUVRE_COUNT = 5
# After a stop, the velocity changes cancel only up to a rounding error, whose direction depends on the CPU. A speed
# below this, in the units of the frame, is set to zero so that it has no course.
STOPPED_SPEED_TOLERANCE = 1e-9


class Posterior(NamedTuple):
    """A sample of tracks and noise parameters ("draws"), with the data and the prior that they were fitted to.

    `log_evidence` estimates ln p(bearings), without any ranges or frequencies. It is NaN after a warm-started search.
    `range_conflict` is the ratio of the measured ranges to those that the bearings give, if it is why they are unused.
    """

    draws: Hypothesis
    frame: FitFrame
    prior: MotionPrior
    averages: Averages
    channels: ScreenedChannels  # Those of `averages`.
    is_outlier: Flags  # For each row's bearing.
    log_evidence: float
    range_conflict: float | None = None

    def evaluate_tracks(self, time_s: Floats) -> tuple[Points, Points]:
        """Return each draw's position (m) and velocity (m/s), as north + i east with shape [times, draws]."""
        frame, (position, velocity) = self.frame, np.empty((2, len(self.draws.header), len(time_s)), complex)
        time, states = (
            allocate_time((time_s - frame.start_s) / frame.duration_s),
            allocate_lanes(STATE_ROW_COUNT, len(time_s)),
        )
        _evaluate_all_tracks(self.draws.header, self.draws.legs, time, states, position, velocity)
        return frame.origin_m + frame.to_world(position.T), frame.to_world(velocity.T) * (1 / frame.duration_s)

    def sample_states(self, position_m: Points, velocity_mps: Points, own_m: Points) -> tuple[Points, Points]:
        """Convert the result of `evaluate_tracks` to offsets from ownship and velocities, with two unobservable errors.

        First, a correlated bearing error of w radians may be a sensor position error of w times the range. An error of
        that size is equally likely along the line of sight, where it changes the range. Second, every target yaws and
        surges about its mean velocity, and more so if its legs are not straight.
        """
        scores = np.random.default_rng(0).normal(size=(3, len(self.draws.header) // 2))
        radial, surge, yaw = np.stack([scores, -scores], axis=2).reshape(3, -1)
        correlated_error_rad = np.min(
            [np.hypot(FAST_ERROR_INFLATION * noise.fast_sd, noise.slow_sd) for noise in self.get_bearing_noise()],
            axis=0,
        )
        jitter_fraction = np.minimum(
            1, self.draws.count_manoeuvres([NEW_VELOCITY, CURVE, DRIFT]) / FULL_JITTER_MANOEUVRE_COUNT
        )
        jitter = MIN_VELOCITY_JITTER + EXTRA_VELOCITY_JITTER * jitter_fraction
        offset_m = (position_m - own_m[:, None]) * np.exp(correlated_error_rad * radial)
        return offset_m, velocity_mps * np.exp(jitter * self.frame.apply_mirroring(surge + 1j * yaw))

    def get_bearing_noise(self) -> list[ChannelNoise]:
        """Return the noise of each sensor's bearings. Each field has a value for each draw."""
        return [
            ChannelNoise._make(tabulate_noise(self.averages.channels, self.draws.noise_scores, index))
            for index in range(len(self.channels.bearings))
        ]


@kernel(allocates=False)
def _evaluate_all_tracks(
    headers: StructuredArray, legs: StructuredArray, time: Floats, states: Floats, positions: Points, velocities: Points
) -> None:
    for draw in range(len(headers)):
        evaluate_track(headers[draw, 0].initial_position, legs[draw], headers[draw, 0].leg_count, time, states)
        for i in range(positions.shape[1]):
            positions[draw, i] = complex(states[POSITION_ROW, i], states[POSITION_ROW + 1, i])
            velocity = complex(states[VELOCITY_ROW, i], states[VELOCITY_ROW + 1, i])
            velocities[draw, i] = 0j if compute_squared_norm(velocity) < STOPPED_SPEED_TOLERANCE**2 else velocity


def infer_posterior(
    measurements: SensorMeasurements, assumptions: Assumptions, previous: Posterior | None = None
) -> Posterior:
    """Sample the posterior of the target's track and the sensors' noise. At least one row must have a bearing.

    If `previous` has the same start time and the same channels, the search is warm-started from its draws. Otherwise it
    starts from the prior.
    """
    channels, is_outlier = screen_channels(measurements), np.isfinite(measurements.bearing_rad)
    for series in channels.bearings:
        is_outlier[series.rows] = False
    frame = build_frame(measurements, channels)
    prior = build_prior(assumptions, frame.duration_s, abs(frame.unit_m), frame.extent_m)

    if previous and previous.frame.start_s == frame.start_s:
        ranges = [] if previous.range_conflict else channels.ranges
        used = ScreenedChannels(channels.bearings, ranges, previous.channels.range_rates and channels.range_rates)
        averages = compute_averages(measurements, used, frame, assumptions)
        if np.array_equal(averages.channels["sensor"], previous.averages.channels["sensor"]):
            effort = assumptions.effort * math.log2(len(is_outlier) / len(previous.is_outlier))
            draws = continue_sampling(_convert_draws(frame, previous), averages, prior, effort, assumptions.seed)
            return Posterior(draws, frame, prior, averages, used, is_outlier, math.nan, previous.range_conflict)

    def sample_posterior(used: ScreenedChannels) -> Posterior:
        averages = compute_averages(measurements, used, frame, assumptions)
        draws, log_evidence = sample_tracks(averages, prior, assumptions.effort, assumptions.seed)
        return Posterior(draws, frame, prior, averages, used, is_outlier, log_evidence)

    posterior = bearings_only = sample_posterior(channels._replace(ranges=[], range_rates=[]))
    range_conflict = _detect_range_conflict(bearings_only, measurements, channels.ranges)
    if channels.ranges and not range_conflict:
        posterior = sample_posterior(channels._replace(range_rates=[]))
    if channels.range_rates:
        with_frequency = sample_posterior(posterior.channels._replace(range_rates=channels.range_rates))
        posterior = with_frequency if _is_doppler_explained(with_frequency, posterior) else posterior
    return posterior._replace(log_evidence=bearings_only.log_evidence, range_conflict=range_conflict)


def _is_doppler_explained(with_frequency: Posterior, without_frequency: Posterior) -> bool:
    """Return whether the target's motion explains the frequencies at least as well as drift and noise alone do."""
    averages, frame = with_frequency.averages, with_frequency.frame
    position_m = without_frequency.evaluate_tracks(frame.start_s + frame.duration_s * averages.time)[0]
    offset = frame.from_world(position_m - frame.origin_m) - averages.sensor_position[:, None]
    closing_speed = (averages.sensor_velocity * (offset / np.abs(offset)).mean(axis=1).conj()).real
    null_evidence = compute_null_log_evidence(averages, len(without_frequency.averages.channels), closing_speed)
    return with_frequency.log_evidence - null_evidence >= without_frequency.log_evidence - LOG_EVIDENCE_TOLERANCE


def _detect_range_conflict(
    bearings_only: Posterior, measurements: SensorMeasurements, ranges: list[ChannelSeries]
) -> float | None:
    """Return the median ratio of the measured ranges to those of `bearings_only`, if it is too far from 1.

    There is nothing to compare with if the sensors never move, or if the bearings alone do not fit a track of legs.
    """
    if not ranges or (measurements.sensor_m == measurements.sensor_m[0]).all():
        return None
    correlated_error_rad = min(np.median(noise.fast_sd) for noise in bearings_only.get_bearing_noise())
    if correlated_error_rad > MAX_CONFLICT_CORRELATED_ERROR_RAD:
        return None
    rows = np.concatenate([series.rows for series in ranges])
    selected = measurements.select_rows(rows[:: 1 + len(rows) // MAX_COMPARED_RANGES])
    fitted_m = np.abs(bearings_only.evaluate_tracks(selected.time_s)[0] - selected.sensor_m[:, None])
    log_ratios = np.median(np.log(selected.range_m[:, None] / fitted_m), axis=0)
    low, median, high = np.quantile(log_ratios, [0.05, 0.5, 0.95])
    sd = math.hypot((high - low) / (2 * Z_90), max(series.white_sd for series in ranges) / math.sqrt(len(rows)))
    return math.exp(median) if abs(median) > RANGE_CONFLICT_SDS * sd + RANGE_CONFLICT_TOLERANCE else None


def _convert_draws(frame: FitFrame, previous: Posterior) -> Hypothesis:
    """Return the draws of `previous` in the units of `frame`, which must have the same start time."""
    old_frame, draws = previous.frame, previous.draws.copy_all()
    header = draws.header
    legs = draws.legs
    time_scale = old_frame.duration_s / frame.duration_s
    length_scale = abs(old_frame.unit_m / frame.unit_m)
    header["initial_position"] = frame.from_world(
        old_frame.origin_m + old_frame.to_world(header["initial_position"]) - frame.origin_m
    )
    header["log_range_centre"] += math.log(length_scale)
    legs["velocity"] = frame.from_world(old_frame.to_world(legs["velocity"])) / time_scale
    legs["log_speed_centre"][:, 0] += math.log(length_scale / time_scale)
    legs["turn_centre_rad"] *= 1 if old_frame.is_mirrored == frame.is_mirrored else -1
    for field in ("start", "start_centre", "duration"):
        legs[field] *= time_scale
    return draws
