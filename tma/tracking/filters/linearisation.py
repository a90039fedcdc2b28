"""How a Gaussian filter approximates its nonlinear models."""

from typing import NamedTuple

import numpy as np

from tma.arrays import Floats
from tma.tracking.filters.kalman import StateLayout
from tma.tracking.filters.sigma_points import SigmaRule

JACOBIAN, SIGMA_POINTS, LOG_POLAR, MODIFIED_POLAR, SHIFTED_RAYLEIGH = range(5)
SCRATCH_MEASUREMENTS = 3  # A joint update of more measurements than this allocates its own arrays.
NO_SIGMA_RULE = SigmaRule(1.0, 0.0, False)


class Linearisation(NamedTuple):
    """The method is a number, so that all filters share one compiled kernel.

    In its place, None selects JACOBIAN for bearings in a plane. The compiler then knows the state's size, and unrolls
    every loop over it.
    """

    method: int
    rule: SigmaRule
    layout: StateLayout
    scratch: Floats


def build_linearisation(method: int, layout: StateLayout, rule: SigmaRule = NO_SIGMA_RULE) -> Linearisation:
    return Linearisation(
        method, rule, layout, np.empty((2 * SCRATCH_MEASUREMENTS, layout.size + SCRATCH_MEASUREMENTS + 1))
    )
