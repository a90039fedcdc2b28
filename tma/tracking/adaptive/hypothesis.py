"""A hypothesis is one candidate model of the data: the target's legs, and each channel's noise parameters.

All values are in `FitFrame` units. Vectors are complex numbers, north + i east on that frame's axes.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tma.arrays import Floats, Ints
from tma.jit.decorator import kernel
from tma.tracking.adaptive.prior import KIND_COUNT, StructuredArray

StructuredScalar = Any  # One element of a structured array, whose fields Numba reads as attributes.
MAX_LEGS = 32

LEG = np.dtype(
    [
        # The sampler chooses these: the kind of manoeuvre that begins the leg, its duration, and the means ("centres")
        # of the Gaussian priors on its start time, turn and change of log speed. For the first leg, the centres are of
        # the course and log speed themselves.
        ("kind", np.int64),
        ("start_centre", float),
        ("turn_centre_rad", float),
        ("log_speed_centre", float),
        ("velocity_correlation", float),
        ("duration", float),
        # Gauss-Newton fits the start time and the velocity. `is_stopped` is derived from the kinds.
        ("start", float),
        ("velocity", complex),
        ("is_stopped", np.int64),
    ]
)
# The scalars of a hypothesis: the leg count, the prior mean of the initial log range, the fitted initial position, and
# the log evidence.
HEADER = np.dtype(
    [("leg_count", np.int64), ("log_range_centre", float), ("initial_position", complex), ("log_evidence", float)]
)

# These are the indices of a channel's noise parameters, z-scores with a standard normal prior. `noise.decode_noise`
# converts them to standard deviations and time constants. Several sensors share the first channel's, except
# for WHITE, BIAS and OWN_FAST.
WHITE, HAS_CORRELATED_ERROR, FAST, FAST_TAU, SLOW, SLOW_TAU, BIAS_SCALE, BIAS, OWN_FAST = range(9)
NOISE_SCORE_COUNT = 9


class Hypothesis(NamedTuple):
    header: StructuredArray  # One HEADER record.
    legs: StructuredArray  # MAX_LEGS records, of which the first `leg_count` are used, sorted by `start_centre`.
    noise_scores: Floats  # [channels, NOISE_SCORE_COUNT]

    def select_by_index(self, index: int | Ints) -> "Hypothesis":
        """Return a view of one hypothesis of an array, or a copy of several."""
        # For structured arrays, `take` is several times as fast as indexing or `copy`, which go field by field.
        return Hypothesis._make(field.take(index, axis=0) if np.ndim(index) else field[index] for field in self)

    def copy_all(self) -> "Hypothesis":
        return self.select_by_index(np.arange(len(self.header)))

    def count_manoeuvres(
        self, kinds: Sequence[int] = range(KIND_COUNT), start: float = -math.inf, end: float = 1
    ) -> Ints:
        """Return, for each hypothesis of an array, the number of manoeuvres of `kinds` between two times."""
        legs = self.legs[:, 1 : self.header["leg_count"].max()]
        is_used, time = np.arange(1, 1 + legs.shape[1]) < self.header["leg_count"], legs["start_centre"]
        is_requested = np.bincount(kinds, minlength=KIND_COUNT) > 0
        return (is_used & (start < time) & (time <= end) & is_requested[legs["kind"]]).sum(axis=1)


def allocate_hypotheses(count: int, channel_count: int) -> Hypothesis:
    """Return an array of `count` zeroed hypotheses, in which each field has an extra leading axis."""
    shapes = (count, 1), (count, MAX_LEGS), (count, channel_count, NOISE_SCORE_COUNT)
    return Hypothesis(np.zeros(shapes[0], HEADER), np.zeros(shapes[1], LEG), np.zeros(shapes[2]))


@kernel(allocates=False)
def copy_hypothesis(destination: Hypothesis, source: Hypothesis) -> None:
    destination.header[0] = source.header[0]
    for k in range(source.header[0].leg_count):
        destination.legs[k] = source.legs[k]
    for channel in range(len(source.noise_scores)):
        for score in range(NOISE_SCORE_COUNT):
            destination.noise_scores[channel, score] = source.noise_scores[channel, score]


@kernel(arithmetic="fused", inline=True, allocates=False)
def compute_squared_norm(vector: complex) -> float:
    return vector.real * vector.real + vector.imag * vector.imag
