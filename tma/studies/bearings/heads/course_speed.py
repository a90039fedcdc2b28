"""`course_speed`: ln(range in km), the sine and cosine of the course, and scaled speed, with squared errors."""

import numpy as np
import tensorflow as tf

from tma.arrays import Floats
from tma.learning.network import Tensor
from tma.studies.bearings.protocols import LossWeights, NetworkSettings
from tma.tracking.estimates import Estimates
from tma.tracking.observations import Observations
from tma.tracking.truth import Scenarios
from tma.units import KM

OUTPUTS = 4


def compute_targets(scenarios: Scenarios, network: NetworkSettings) -> list[Floats]:
    truth = scenarios.truth
    speed_mps = np.maximum(np.sqrt(truth.vx_mps**2 + truth.vy_mps**2), 1e-12)
    speed = speed_mps / network.normalisation.target_speed_mps
    return [np.log(scenarios.range_m / KM), truth.vx_mps / speed_mps, truth.vy_mps / speed_mps, speed]


def compute_loss(targets: Tensor, outputs: Tensor, weights: LossWeights) -> Tensor:
    output_weights = [weights.range, weights.course, weights.course, weights.speed]
    return tf.reduce_sum(tf.square(outputs - targets) * output_weights, axis=-1)


def decode_outputs(outputs: Floats, observations: Observations, network: NetworkSettings) -> Estimates:
    log_range, sin, cos, speed = outputs
    course_rad, speed_mps = np.arctan2(sin, cos), np.maximum(speed, 1e-9) * network.normalisation.target_speed_mps
    velocity = speed_mps * np.sin(course_rad), speed_mps * np.cos(course_rad)
    return Estimates.from_ranges(observations, KM * np.exp(log_range), *velocity)
