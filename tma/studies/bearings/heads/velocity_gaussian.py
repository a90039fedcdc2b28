"""`velocity_gaussian`: the outputs of `velocity` and their log-variances s. Each term is (Δ² e^−s + s) / 2."""

import numpy as np
import tensorflow as tf

from tma.arrays import Floats
from tma.learning.network import Tensor
from tma.studies.bearings.heads import velocity
from tma.studies.bearings.heads.loss_terms import sum_weighted_terms
from tma.studies.bearings.protocols import LossWeights, NetworkSettings
from tma.tracking.estimates import Estimates
from tma.tracking.observations import Observations
from tma.units import KNOT

OUTPUTS = 6
LOG_VARIANCE_LIMITS = (-12.0, 6.0)

compute_targets = velocity.compute_targets


def compute_loss(targets: Tensor, outputs: Tensor, weights: LossWeights) -> Tensor:
    means, log_variances = tf.split(outputs, 2, axis=-1)
    log_variances = tf.clip_by_value(log_variances, *LOG_VARIANCE_LIMITS)
    return sum_weighted_terms((tf.square(means - targets) * tf.exp(-log_variances) + log_variances) / 2, weights)


def decode_outputs(outputs: Floats, observations: Observations, network: NetworkSettings) -> Estimates:
    log_range_variance, east_variance, north_variance = np.exp(np.clip(outputs[3:], *LOG_VARIANCE_LIMITS))
    estimates = velocity.decode_outputs(outputs, observations, network)
    velocity_sd_mps = np.sqrt(east_variance + north_variance) * network.velocity_scale_kt * KNOT
    return estimates._replace(
        range_sd_m=estimates.range_m * np.sqrt(log_range_variance), velocity_sd_mps=velocity_sd_mps
    )
