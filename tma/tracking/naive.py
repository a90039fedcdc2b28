"""The baseline that ignores the bearings."""

import math
from dataclasses import dataclass

import numpy as np

from tma.tracking.estimates import Estimates
from tma.tracking.estimator import Estimator
from tma.tracking.observations import Observations


@dataclass(frozen=True, kw_only=True)
class Naive(Estimator):
    """The same range, course and speed at every row. In a plan, they are the means of the training split.

    Attributes:
        range_m: The range along the most recent bearing.
        course_rad, speed_mps: The velocity.
    """

    cost_us = 10

    range_m: float
    course_rad: float
    speed_mps: float

    def compute_estimates(self, observations: Observations) -> Estimates:
        ones = np.ones(observations.scored_starts[-1])
        vx_mps, vy_mps = self.speed_mps * math.sin(self.course_rad), self.speed_mps * math.cos(self.course_rad)
        return Estimates.from_ranges(observations, self.range_m * ones, vx_mps * ones, vy_mps * ones)
