"""`mixture`: two `laplace` components and their log odds, for bimodal cases such as a possible target turn."""

import numpy as np
import tensorflow as tf

from tma.arrays import Floats
from tma.learning.network import Tensor
from tma.studies.bearings.heads import laplace
from tma.studies.bearings.protocols import LossWeights, NetworkSettings
from tma.tracking.estimates import Estimates
from tma.tracking.observations import Observations

OUTPUTS = 2 * laplace.OUTPUTS + 1
BISECTIONS = 20

compute_targets = laplace.compute_targets


def compute_loss(targets: Tensor, outputs: Tensor, weights: LossWeights) -> Tensor:
    """Return the negative log likelihood of the mixture."""
    first, second, log_odds = tf.split(outputs, [laplace.OUTPUTS, laplace.OUTPUTS, 1], axis=-1)
    log_odds = tf.squeeze(log_odds, -1)
    first_loss = laplace.compute_loss(targets, first, weights)
    second_loss = laplace.compute_loss(targets, second, weights)
    return first_loss + tf.nn.softplus(log_odds) - tf.nn.softplus(log_odds + first_loss - second_loss)


def decode_outputs(outputs: Floats, observations: Observations, network: NetworkSettings) -> Estimates:
    """Decode each of the three marginals as its median, with the mean absolute deviation from it as the scale."""
    second_weight = (1 + np.tanh(outputs[-1] / 2)) / 2
    component_weights = np.stack([1 - second_weight, second_weight])[:, None]
    centres, log_scales = np.split(outputs[:-1].reshape(2, 6, -1), 2, axis=1)
    scales = np.exp(np.clip(log_scales, *laplace.LOG_SCALE_LIMITS))
    low, high = centres.min(axis=0), centres.max(axis=0)
    for _ in range(BISECTIONS):
        offsets = (median := (low + high) / 2) - centres
        is_above_median = (component_weights * np.sign(offsets) * -np.expm1(-abs(offsets) / scales)).sum(axis=0) > 0
        low, high = np.where(is_above_median, low, median), np.where(is_above_median, median, high)
    deviation = (component_weights * (abs(offsets) + scales * np.exp(-abs(offsets) / scales))).sum(axis=0)
    return laplace.decode_outputs(np.concatenate([median, np.log(deviation)]), observations, network)
