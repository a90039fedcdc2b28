"""`laplace`: log range and the velocity across and along the line of sight, each with a log scale b.

Each loss term is |Δ| e^−b + b. Its minimum is at the median, which is the statistic that the gates score.
"""

import math

import numpy as np
import tensorflow as tf

from tma.arrays import Floats
from tma.learning.network import Tensor
from tma.studies.bearings.features.trends import estimate_line_of_sight_rad
from tma.studies.bearings.heads.loss_terms import sum_weighted_terms
from tma.studies.bearings.protocols import LossWeights, NetworkSettings
from tma.tracking.estimates import Estimates
from tma.tracking.observations import Observations
from tma.tracking.truth import Scenarios

OUTPUTS = 6
LOG_SCALE_LIMITS = (-6.0, 2.0)
SD_PER_SCALE = math.sqrt(math.pi / 2)  # e^b estimates the mean absolute error, which is taken as Gaussian.


def compute_targets(scenarios: Scenarios, network: NetworkSettings) -> list[Floats]:
    scales, truth = network.normalisation, scenarios.truth
    # NumPy's sine is faster in float32.
    line_of_sight_rad = estimate_line_of_sight_rad(scenarios.observations).astype(np.float32)
    sin = np.sin(line_of_sight_rad) / scales.typical_speed_mps
    cos = np.cos(line_of_sight_rad) / scales.typical_speed_mps
    log_range = np.log(scenarios.range_m / scales.typical_range_m)
    return [log_range, truth.vx_mps * cos - truth.vy_mps * sin, truth.vx_mps * sin + truth.vy_mps * cos]


def compute_loss(targets: Tensor, outputs: Tensor, weights: LossWeights) -> Tensor:
    medians, log_scales = tf.split(outputs, 2, axis=-1)
    log_scales = tf.clip_by_value(log_scales, *LOG_SCALE_LIMITS)
    return sum_weighted_terms(tf.abs(medians - targets) * tf.exp(-log_scales) + log_scales, weights)


def decode_outputs(outputs: Floats, observations: Observations, network: NetworkSettings) -> Estimates:
    scales = network.normalisation
    line_of_sight_rad = estimate_line_of_sight_rad(observations)[observations.scored_rows]
    range_m = scales.typical_range_m * np.exp(outputs[0])
    across, along = scales.typical_speed_mps * outputs[1:3]
    sin, cos = np.sin(line_of_sight_rad), np.cos(line_of_sight_rad)
    log_range_sd, across_sd, along_sd = SD_PER_SCALE * np.exp(np.clip(outputs[3:], *LOG_SCALE_LIMITS))
    deviations = range_m * log_range_sd, scales.typical_speed_mps * np.hypot(across_sd, along_sd)
    return Estimates.from_ranges(
        observations, range_m, across * cos + along * sin, along * cos - across * sin, *deviations
    )
