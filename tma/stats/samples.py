"""Samples and their statistics. Quantiles are nearest-rank, and an infinite value stays in the sample."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tma.arrays import Floats, Ints
from tma.stats.statistic_names import DECIBELS, parse_quantile


class Sample(NamedTuple):
    """Values, each with its resampling unit, such as a scenario. NaN marks an excluded value."""

    values: Floats
    units: Ints
    statistic: str  # A quantile, "rms", "mse_db", or anything else for a mean.

    @property
    def power(self) -> int:
        """The power of the values whose mean the statistic is a function of."""
        return 2 if self.statistic in ("rms", DECIBELS) else 1

    @property
    def valid_values(self) -> Floats:
        return self.values[~np.isnan(self.values)]

    @property
    def value(self) -> float:
        values = self.valid_values
        if not len(values):
            return math.nan
        if quantile := parse_quantile(self.statistic):
            return compute_nearest_rank(values, quantile)
        return float(self.convert_means(np.mean(values**self.power)))

    def convert_means(self, means: ArrayLike) -> Floats:
        """Return the statistic for each of `means`, which are means of the values raised to `power`."""
        with np.errstate(divide="ignore"):
            if self.statistic == DECIBELS:
                return 10 * np.log10(means)
            return np.sqrt(means) if self.statistic == "rms" else np.asarray(means)


def compute_nearest_rank(values: Floats, quantile: float) -> float:
    """Return the smallest value such that at least the fraction `quantile` of `values` is at or below it."""
    rank = max(math.ceil(quantile * len(values) - 1e-9), 1) - 1
    return float(np.partition(values, rank)[rank])
