"""The exact marginal probabilities of one scan's assignments of detections to tracks."""

import math

import numpy as np
from numpy.typing import ArrayLike

from tma.arrays import Floats, Ints
from tma.jit.decorator import kernel

MAX_OPEN_TRACKS = 10


def compute_jpda_probabilities(likelihoods: ArrayLike, miss_weights: ArrayLike) -> Floats:
    """Compute the marginal probabilities of joint probabilistic data association.

    It is from Fortmann, Bar-Shalom and Scheffe (IEEE Journal of Oceanic Engineering 8(3), 1983). It is exact unless
    over 10 tracks (`MAX_OPEN_TRACKS`) compete at one point in the order of the detections, so sort those by bearing.

    Args:
        likelihoods: [tracks, detections]: P_D × the predicted density ÷ the clutter density, or 0 outside the gate.
        miss_weights: 1 − P_D P_G, as one value or one per track.

    Returns:
        [tracks, detections + 1]: the probability that each track has each detection, and then that it has none.

    Example:
        >>> association.compute_jpda_probabilities([[3, 1]], miss_weights=1)
        array([[0.6, 0.2, 0.2]])
    """
    weights = np.array(likelihoods, float, ndmin=2) / np.reshape(miss_weights, (-1, 1))
    if weights.ndim != 2 or not ((weights >= 0) & np.isfinite(weights)).all():
        raise ValueError("expected a matrix of finite likelihoods >= 0, and miss_weights > 0")
    probabilities = np.zeros(weights.shape)
    marginalise_assignments(np.ascontiguousarray(weights), 0, weights.shape[1], probabilities)
    return np.column_stack([probabilities, np.maximum(1 - probabilities.sum(axis=1), 0)])


@kernel
def marginalise_assignments(weights: Floats, start: int, stop: int, probabilities: Floats) -> float:
    """Write the marginals of the columns from `start` to `stop`, and return the log of all assignments' total weight.

    An assignment's weight is the product of its pairs' `weights`. The forward-backward algorithm runs along the
    detections. Its state is the set of open tracks that are taken, where a track is open from its first possible
    detection to its last. So time is exponential only in the number of tracks that overlap in bearing.
    """
    count, min_weight = stop - start, 0.0
    bits, open_masks = np.zeros(len(weights), np.int64), np.zeros(count, np.int64)
    state_count = 0
    while not state_count:
        state_count = _assign_bits(weights, start, min_weight, bits, open_masks)
        min_weight = min_weight if state_count else max(4 * min_weight, 1e-6)  # Drop the weakest pairs.
    forward, backward = np.zeros((count + 1, state_count)), np.zeros((count + 1, state_count))
    forward[0, 0] = backward[count, 0] = 1.0
    totals, log_total = np.zeros(count), 0.0
    for j in range(count):
        for state in range(state_count):
            forward[j + 1, state & open_masks[j]] += forward[j, state]
            totals[j] += forward[j, state]
        for k in range(len(weights)):
            weight = weights[k, start + j]
            if weight > min_weight:
                for state in range(state_count):
                    if not state & bits[k]:
                        forward[j + 1, (state | bits[k]) & open_masks[j]] += weight * forward[j, state]
                        totals[j] += weight * forward[j, state]
        for state in range(state_count):
            forward[j + 1, state] /= totals[j]
        log_total += math.log(totals[j])
    for j in range(count - 1, -1, -1):
        for state in range(state_count):
            backward[j, state] = backward[j + 1, state & open_masks[j]] / totals[j]
        for k in range(len(weights)):
            probability = 0.0
            weight = weights[k, start + j]
            if weight > min_weight:
                for state in range(state_count):
                    if not state & bits[k]:
                        term = weight / totals[j] * backward[j + 1, (state | bits[k]) & open_masks[j]]
                        backward[j, state] += term
                        probability += forward[j, state] * term
            probabilities[k, start + j] = probability
    return log_total


@kernel(allocates=False)
def _assign_bits(weights: Floats, start: int, min_weight: float, bits: Ints, open_masks: Ints) -> int:
    """Give each track a bit that is free while it is open, and return the number of states, or 0 if it is too many.

    `open_masks[j]` gets the bits of the tracks that remain open after detection j.
    """
    for k in range(len(bits)):
        bits[k] = 0
    for j in range(len(open_masks)):
        open_masks[j] = 0
    state_count = 1
    for j in range(len(open_masks)):
        used = open_masks[j - 1] if j else 0
        for k in range(len(bits)):
            if weights[k, start + j] > min_weight and not bits[k]:
                bits[k] = ~used & (used + 1)
                used, state_count = used | bits[k], max(state_count, 2 * bits[k])
                if state_count > 1 << MAX_OPEN_TRACKS:
                    return 0
                last = len(open_masks) - 1
                while not weights[k, start + last] > min_weight:
                    last -= 1
                for later in range(j, last):
                    open_masks[later] |= bits[k]
    return state_count
