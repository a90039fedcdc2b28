"""Statistics of values whose weights sum to 1."""

import math

import numpy as np

from tma.arrays import Floats
from tma.jit.decorator import kernel
from tma.tracking.arithmetic import square

BIN_COUNT = 127
HISTOGRAM_HALF_WIDTH_SDS = 3.0  # By Cantelli's inequality, this covers every quantile from 10% to 90%.


@kernel(arithmetic="fast")
def compute_mean(values: Floats, weight: Floats) -> float:
    total = 0.0
    for i in range(len(values)):
        total += weight[i] * values[i]
    return total


@kernel(arithmetic="fast")
def compute_rms_deviation(values: Floats, weight: Floats, centre: float) -> float:
    """Return the weighted root mean square deviation of `values` from `centre`."""
    total = 0.0
    for i in range(len(values)):
        total += weight[i] * square(values[i] - centre)
    return math.sqrt(total)


@kernel
def compute_quantile(values: Floats, weight: Floats, level: float) -> float:
    """Return a weighted quantile from a histogram about the mean, which is many times faster than sorting."""
    centre = compute_mean(values, weight)
    bin_width = 2 * HISTOGRAM_HALF_WIDTH_SDS * compute_rms_deviation(values, weight, centre) / BIN_COUNT
    if not 0 < bin_width < math.inf:
        return centre
    masses, low = np.zeros(BIN_COUNT), centre - bin_width * BIN_COUNT / 2
    for i in range(len(values)):
        masses[int(max(0.0, min(BIN_COUNT - 1.0, (values[i] - low) / bin_width)))] += weight[i]
    k = 0
    while k < BIN_COUNT - 1 and masses[k] < level:
        k, level = k + 1, level - masses[k]
    return low + bin_width * (k + level / masses[k])
