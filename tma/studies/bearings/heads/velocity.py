"""`velocity`: ln(range in km) and the scaled velocity east and north, with squared errors."""

import numpy as np
import tensorflow as tf

from tma.arrays import Floats
from tma.learning.network import Tensor
from tma.studies.bearings.heads.loss_terms import sum_weighted_terms
from tma.studies.bearings.protocols import LossWeights, NetworkSettings
from tma.tracking.estimates import Estimates
from tma.tracking.observations import Observations
from tma.tracking.truth import Scenarios
from tma.units import KM, KNOT

OUTPUTS = 3


def compute_targets(scenarios: Scenarios, network: NetworkSettings) -> list[Floats]:
    scale_mps = network.velocity_scale_kt * KNOT
    return [np.log(scenarios.range_m / KM), scenarios.truth.vx_mps / scale_mps, scenarios.truth.vy_mps / scale_mps]


def compute_loss(targets: Tensor, outputs: Tensor, weights: LossWeights) -> Tensor:
    return sum_weighted_terms(tf.square(outputs - targets), weights)


def decode_outputs(outputs: Floats, observations: Observations, network: NetworkSettings) -> Estimates:
    vx_mps, vy_mps = outputs[1:3] * network.velocity_scale_kt * KNOT
    return Estimates.from_ranges(observations, KM * np.exp(outputs[0]), vx_mps, vy_mps)
