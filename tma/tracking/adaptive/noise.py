"""A channel's error model: white noise, a fast and a slow first-order Gauss-Markov term, and a constant bias.

The three correlated terms are the states of a small Kalman filter. Running that filter over the residuals and over each
column of the Jacobian whitens them, so that ordinary least squares gives the generalised least-squares fit.

For a tone, the slow term is a linear drift, and the fast term, unless it is present as noise, is a quadratic one. Each
is a constant state that is multiplied by a function of time.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from tma.arrays import Floats
from tma.jit.decorator import kernel
from tma.jit.lanes import LANE_COUNT, allocate_lanes, fill_lanes, load_lanes, store_lanes
from tma.tracking.adaptive import hypothesis as score
from tma.tracking.adaptive.averages import Averages
from tma.tracking.adaptive.hypothesis import StructuredScalar
from tma.tracking.adaptive.prior import StructuredArray

PRESENCE_THRESHOLD = 0.97  # A standard normal variable exceeds this with probability 1/6.
MEDIAN_SLOW_TAU = 0.3  # The prior median of the slow time constant, as a fraction of the recording's duration.
BIAS_SCALE_LOG_SD = 0.9  # The deviation of the log of the biases' common scale.
# Three sets of sensors in ten have been aligned, and have biases that are smaller by this much in the log.
SMALL_BIAS_THRESHOLD, SMALL_BIAS_LOG_RATIO = -0.52, 2.0
SLOW_PER_BIAS = 0.15  # The median ratio of the slow error that goes with a bias to that bias.
MAX_INFERRED_BIAS_SD = 0.25  # In radians.
# The columns of `gains`: each Gauss-Markov term's decay factor over one step, the three Kalman gains, and the
# reciprocal of the innovation's standard deviation.
DECAY_FAST, DECAY_SLOW, GAIN_FAST, GAIN_SLOW, GAIN_BIAS, WEIGHT = range(6)
FILTER_COLUMN_COUNT = 6


class ChannelNoise(NamedTuple):
    white_sd: float
    fast_sd: float
    fast_tau: float
    slow_sd: float
    slow_tau: float
    bias_sd: float


@kernel(allocates=False)
def decode_noise(channel: StructuredScalar, scores: Floats, shared_scores: Floats) -> ChannelNoise:
    """Convert a channel's standard normal `scores` to log-normal standard deviations and time constants.

    An undeclared correlated error is present with prior probability 1/6. A channel with a fast term also gets a slow
    one, because the fitted track absorbs a slow error and the residuals cannot reveal it.

    Several sensors' bearings take the scales of their errors from `shared_scores`, each with a factor of its own.
    Otherwise a fit could follow two sensors exactly and blame the rest. A bias is never quite constant, so it adds to
    the slow term. Otherwise a fit could explain a small unmodelled motion by a distant position and large biases.
    """
    white_sd = channel.white_sd * math.exp(channel.white_log_sd * scores[score.WHITE])
    fast_sd = 0.0
    if channel.declared_fast_sd >= 0:
        fast_sd = channel.declared_fast_sd * math.exp(0.3 * scores[score.FAST])
    elif channel.shared_sd:
        if shared_scores[score.HAS_CORRELATED_ERROR] > PRESENCE_THRESHOLD:
            fast_sd = channel.shared_sd * math.exp(
                1.3 * shared_scores[score.FAST] + _spread_score(scores[score.OWN_FAST])
            )
    elif scores[score.HAS_CORRELATED_ERROR] > PRESENCE_THRESHOLD:
        fast_sd = channel.white_sd * math.exp(1.3 * scores[score.FAST])
    own_bias_score, scores = scores[score.BIAS], shared_scores if channel.shared_sd else scores
    log_bias_factor = BIAS_SCALE_LOG_SD * shared_scores[score.BIAS_SCALE] + _spread_score(own_bias_score)
    log_bias_factor -= SMALL_BIAS_LOG_RATIO * (shared_scores[score.BIAS_SCALE] < SMALL_BIAS_THRESHOLD)
    inferred_bias_sd = min(channel.median_bias_sd * math.exp(log_bias_factor), MAX_INFERRED_BIAS_SD)
    bias_sd = math.hypot(channel.min_bias_sd, inferred_bias_sd)
    slow_sd = math.hypot(channel.min_correlated_sd, 0.5 * fast_sd * math.exp(0.6 * scores[score.SLOW]))
    if inferred_bias_sd:
        slow_sd = math.hypot(slow_sd, SLOW_PER_BIAS * inferred_bias_sd * math.exp(scores[score.SLOW]))
    fast_tau = channel.median_fast_tau * math.exp(1.2 * scores[score.FAST_TAU])
    slow_tau = MEDIAN_SLOW_TAU * math.exp(0.8 * scores[score.SLOW_TAU])
    if channel.drift_sd:
        slow_sd, slow_tau = channel.drift_sd * math.exp(channel.drift_log_sd * scores[score.SLOW]), math.inf
        if not fast_sd:
            fast_sd, fast_tau = slow_sd, math.inf
    return ChannelNoise(white_sd, fast_sd, fast_tau, slow_sd, slow_tau, bias_sd)


@kernel(inline=True, allocates=False)
def _spread_score(score: float) -> float:
    """Return the log of one sensor's own factor. It is usually near 0, but has heavy tails."""
    return score * (0.2 + 0.1 * score * score)


@kernel(inline=True, allocates=False)
def _compute_drift_shapes(noise: ChannelNoise, time: float) -> tuple[float, float]:
    """Return the factors of the fast and the slow term at `time`. The bias absorbs their positive offsets."""
    quadratic, linear = 1 + 2 * (time - 0.5) ** 2, 1 + time
    return quadratic if noise.fast_tau == math.inf else 1.0, linear if noise.slow_tau == math.inf else 1.0


@kernel(inline=True, allocates=False)
def _propagate_variance(variance: float, stationary_sd: float, decay: float, tau: float) -> float:
    stationary = 0.0 if tau == math.inf else stationary_sd * stationary_sd
    return stationary + decay * decay * (variance - stationary)


@kernel
def tabulate_noise(channels: StructuredArray, noise_scores: Floats, channel_index: int) -> Floats:
    """Return one channel's `ChannelNoise` in each of many hypotheses, as an array of [fields, hypotheses]."""
    table = np.empty((6, len(noise_scores)))
    for draw in range(len(noise_scores)):
        noise = decode_noise(channels[channel_index], noise_scores[draw, channel_index], noise_scores[draw, 0])
        for field, value in enumerate(noise):
            table[field, draw] = value
    return table


@kernel
def compute_whitening_gains(averages: Averages, noise_scores: Floats, tempering_sigma: float, gains: Floats) -> float:
    """Write the whitening Kalman filter's gains to `gains`, and return Σ ln(innovation standard deviation).

    `tempering_sigma` is the standard deviation of extra white noise on every average. The filter's states are the fast
    Gauss-Markov term, the slow one and the bias.
    """
    log_sd_sum, weight_product = 0.0, 1.0
    for index in range(len(averages.channels)):
        channel = averages.channels[index]
        noise = decode_noise(channel, noise_scores[index], noise_scores[0])
        white_sd, fast_sd, fast_tau, slow_sd, slow_tau, bias_sd = noise
        # The covariance elements, named by pairs of states: f is the fast term, s the slow term and b the bias.
        ff, ss, bb, fs, fb, sb = fast_sd * fast_sd, slow_sd * slow_sd, bias_sd * bias_sd, 0.0, 0.0, 0.0
        fast_shape, slow_shape = 1.0, 1.0
        for i in range(channel.start_index, channel.end_index):
            dt = averages.time[i] - averages.time[max(i - 1, channel.start_index)]
            decay_fast = math.exp(-dt / fast_tau) if fast_sd else 0.0
            decay_slow = math.exp(-dt / slow_tau) if slow_sd else 0.0
            if channel.drift_sd:
                next_shapes = _compute_drift_shapes(noise, averages.time[i])
                decay_fast, decay_slow = decay_fast * next_shapes[0] / fast_shape, next_shapes[1] / slow_shape
                fast_shape, slow_shape = next_shapes
            ff = _propagate_variance(ff, fast_sd, decay_fast, fast_tau)
            ss = _propagate_variance(ss, slow_sd, decay_slow, slow_tau)
            fs, fb, sb = fs * decay_fast * decay_slow, fb * decay_fast, sb * decay_slow
            f, s, b = ff + fs + fb, fs + ss + sb, fb + sb + bb  # Each state's covariance with the measurement.
            precision = 1 / (f + s + b + white_sd * white_sd / averages.counts[i] + tempering_sigma * tempering_sigma)
            ff, ss, bb = ff - f * f * precision, ss - s * s * precision, bb - b * b * precision
            fs, fb, sb = fs - f * s * precision, fb - f * b * precision, sb - s * b * precision
            gains[i, DECAY_FAST], gains[i, DECAY_SLOW], gains[i, WEIGHT] = decay_fast, decay_slow, math.sqrt(precision)
            gains[i, GAIN_FAST], gains[i, GAIN_SLOW], gains[i, GAIN_BIAS] = f * precision, s * precision, b * precision
            weight_product *= gains[i, WEIGHT]  # A logarithm for each average would take most of the time.
            if not 1e-100 < weight_product < 1e100:
                log_sd_sum, weight_product = log_sd_sum - math.log(weight_product), 1.0
    return log_sd_sum - math.log(weight_product)


@kernel(arithmetic="fused", allocates=False)
def whiten_system(channels: StructuredArray, gains: Floats, system: Floats, column_count: int) -> None:
    """Replace each of the first `column_count` columns of `system` by its innovations, scaled to unit variance."""
    for channel in channels:
        first = channel.start_index
        if gains[first, GAIN_FAST] + gains[first, GAIN_SLOW] + gains[first, GAIN_BIAS] == 0:
            for j in range(0, column_count, LANE_COUNT):
                for i in range(first, channel.end_index):
                    store_lanes(system, i, j, gains[np.uint64(i), WEIGHT] * load_lanes(system, i, j))
            continue
        for j in range(0, column_count, LANE_COUNT):
            fast = slow = bias = fill_lanes(0.0)
            for i in range(first, channel.end_index):
                gain = gains[np.uint64(i)]
                fast, slow = gain[DECAY_FAST] * fast, gain[DECAY_SLOW] * slow
                innovation = load_lanes(system, i, j) - bias - slow - fast
                fast, slow = fast + gain[GAIN_FAST] * innovation, slow + gain[GAIN_SLOW] * innovation
                bias = bias + gain[GAIN_BIAS] * innovation
                store_lanes(system, i, j, gain[WEIGHT] * innovation)


def compute_null_log_evidence(averages: Averages, first_channel: int, closing_speed: Floats) -> float:
    """Return the log likelihood of the range rates under the null hypothesis that the target's motion has no effect.

    They are modelled as drift and noise, with or without each sensor's own `closing_speed` along the line of sight.
    The likelihood is maximised over a grid of the drift's scale, and the correlated error's scale and time constant.
    """
    gains, innovations = np.empty((len(averages.time), FILTER_COLUMN_COUNT)), allocate_lanes(len(averages.time), 2)
    total = 0.0
    grid = [
        *((0.0, 0.0, 0.0, drift) for drift in np.arange(-2, 2.5, 0.5)),
        *itertools.product([2 * PRESENCE_THRESHOLD], np.arange(-3, 6, 0.5), (0, 2, 4), [0.0]),
    ]
    for index in range(first_channel, len(averages.channels)):
        single_channel = averages._replace(channels=averages.channels[index : index + 1])
        scores, max_log_likelihood = np.zeros((1, score.NOISE_SCORE_COUNT)), -np.inf
        rows = slice(single_channel.channels["start_index"][0], single_channel.channels["end_index"][0])
        for scores[0, [score.HAS_CORRELATED_ERROR, score.FAST, score.FAST_TAU, score.SLOW]] in grid:
            innovations[:, 0], innovations[:, 1] = averages.value.real, averages.value.real + closing_speed
            log_sd_sum = compute_whitening_gains(single_channel, scores, 0.0, gains)
            whiten_system(single_channel.channels, gains, innovations, 2)
            min_cost = np.sum(innovations[rows, :2] ** 2, axis=0).min() / 2
            max_log_likelihood = max(max_log_likelihood, -log_sd_sum - min_cost)
        total += max_log_likelihood
    return total
