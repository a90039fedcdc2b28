"""`polar`: range, bearing, speed and course, each with a learned 90% interval.

Each error Δ has the loss 3 ln(1 + |Δ| / 2s) + ln s, for a scale s that the network outputs. This has heavier tails than
the Laplace loss, so unpredictable manoeuvres have less influence on the estimate. The interval's half-width is learned
by quantile regression on ln |Δ| (Koenker and Bassett, 1978), which assumes no error distribution.
The velocity across and along the line of sight is an auxiliary training target, which is not reported.
"""

import numpy as np
import tensorflow as tf

from tma.arrays import Floats
from tma.learning.network import Tensor
from tma.studies.bearings.heads import polar_outputs
from tma.studies.bearings.heads.polar_outputs import (
    BEARING_UNIT_RAD,
    COVERAGE,
    ERROR_NAMES,
    INTERVAL_COUNT,
    MIN_COURSE_NORM,
    VALUE_NAMES,
)
from tma.studies.bearings.protocols import LossWeights, NetworkSettings
from tma.tracking.truth import Scenarios

OUTPUTS = polar_outputs.OUTPUTS
MIN_SCALE = 0.01  # Prevents a few stationary targets from dominating the gradient.
BEARING_WEIGHT = 0.25
LOMAX_SHAPE = 2.0  # The loss is the negative log likelihood of a Lomax distribution with this shape.

decode_outputs = polar_outputs.decode_outputs


def compute_targets(scenarios: Scenarios, network: NetworkSettings) -> list[Floats]:
    """Return the columns in `VALUE_NAMES`, with directions relative to the latest bearing."""
    (observations, truth), scales = scenarios, network.normalisation
    rotation = np.exp(-1j * np.nan_to_num(observations.last_bearing_rad()))
    offset = (
        (truth.y_m - observations.own_y_m + 1j * (truth.x_m - observations.own_x_m)) * rotation / scales.typical_range_m
    )
    velocity = (truth.vy_mps + 1j * truth.vx_mps) * rotation / scales.typical_speed_mps
    course = velocity / (abs(velocity) + 1e-9)
    position = np.log(abs(offset)), np.angle(offset) / BEARING_UNIT_RAD
    return [*position, abs(velocity), velocity.imag, velocity.real, course.imag, course.real]


def compute_loss(targets: Tensor, outputs: Tensor, weights: LossWeights) -> Tensor:
    values, log_scales, log_half_widths = tf.split(
        outputs, [len(VALUE_NAMES), len(ERROR_NAMES), INTERVAL_COUNT], axis=-1
    )
    scalars, components, course = tf.split(values, [3, 2, 2], axis=-1)
    true_scalars, true_components, true_course = tf.split(targets, [3, 2, 2], axis=-1)
    # The chord between the two directions approximates small angles, and has a bounded gradient.
    chord = _compute_smooth_norm(course / _compute_smooth_norm(course, MIN_COURSE_NORM) - true_course, 1e-3)
    errors = tf.concat([tf.abs(scalars - true_scalars), chord, tf.abs(components - true_components)], axis=-1)
    scales = MIN_SCALE + tf.exp(tf.minimum(log_scales, 4.0))
    terms = (LOMAX_SHAPE + 1) * tf.math.log1p(errors / (LOMAX_SHAPE * scales)) + tf.math.log(scales)
    terms *= [weights.range, BEARING_WEIGHT, weights.speed, weights.course, weights.speed / 2, weights.speed / 2]
    course_error_rad = 2 * tf.asin(tf.minimum(chord / 2, 1.0))
    log_errors = tf.stop_gradient(tf.math.log(tf.concat([errors[..., :3], course_error_rad], axis=-1) + 1e-4))
    excess = log_errors - log_half_widths
    return tf.reduce_sum(terms, axis=-1) + tf.reduce_sum(
        tf.maximum(COVERAGE * excess, (COVERAGE - 1) * excess), axis=-1
    )


def _compute_smooth_norm(vectors: Tensor, min_norm: float) -> Tensor:
    return tf.sqrt(tf.reduce_sum(tf.square(vectors), axis=-1, keepdims=True) + min_norm**2)
