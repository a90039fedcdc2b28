"""Closed-form 95% confidence intervals, fast enough for the thousands of points on curves.

The sample must have one value for each independent unit.
"""

import math

import numpy as np

from tma.stats.samples import Sample
from tma.stats.statistic_names import parse_quantile

Z_95 = 1.959964


def compute_confidence_band(sample: Sample) -> tuple[float, float] | None:
    """Return a 95% interval for the sample's statistic, or None if it cannot be computed.

    A quantile uses order statistics, a rate in % uses Wilson's interval, and a mean uses the standard error. A mean of
    non-negative values is skewed, so its interval is symmetric in the logarithm. That interval is still too narrow if a
    few values dominate the sum.
    """
    values = sample.valid_values
    if (count := len(values)) < 2:
        return None
    if quantile := parse_quantile(sample.statistic):
        half_width = Z_95 * math.sqrt(count * quantile * (1 - quantile))
        ranks = [round(count * quantile - half_width) - 1, round(count * quantile + half_width)]
        if ranks[0] < 0 or ranks[1] >= count:
            return None
        lower, upper = np.partition(values, ranks)[ranks]
        return float(lower), float(upper)
    terms = values**sample.power
    if not math.isfinite(mean := float(np.mean(terms))):
        return None
    if sample.statistic == "rate":
        centre = (count * mean / 100 + Z_95**2 / 2) / (count + Z_95**2)
        half_width = Z_95 * math.sqrt(count * mean / 100 * (1 - mean / 100) + Z_95**2 / 4) / (count + Z_95**2)
        return 100 * max(centre - half_width, 0), 100 * min(centre + half_width, 1)
    half_width = Z_95 * float(np.std(terms, ddof=1)) / math.sqrt(count)
    offsets, is_skewed = np.array([-half_width, half_width]), mean > 0 and terms.min() >= 0
    lower, upper = sample.convert_means(mean * np.exp(offsets / mean) if is_skewed else mean + offsets)
    return float(lower), float(upper)
