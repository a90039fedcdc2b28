"""The loss weighting shared by heads that output velocity components."""

import tensorflow as tf

from tma.learning.network import Tensor
from tma.studies.bearings.protocols import LossWeights


def sum_weighted_terms(terms: Tensor, weights: LossWeights) -> Tensor:
    """Return the weighted sum of three loss `terms`: one for range, and one for each velocity component."""
    return tf.reduce_sum(terms * [weights.range, weights.speed, weights.speed], axis=-1)
