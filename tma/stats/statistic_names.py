"""The names of statistics. Plan validation imports this module, so it does not import NumPy."""

import re

DECIBELS = "mse_db"  # 10 log₁₀ of the mean square.
MEAN_STATISTICS = ("rms", "mean", DECIBELS)  # One large value can dominate these.
_NAMED_QUANTILES = {"median": 0.5, "max": 1.0}
EXAMPLE_STATISTICS = (*_NAMED_QUANTILES, *MEAN_STATISTICS, "p90", "p99")


def parse_quantile(statistic: str) -> float | None:
    """Return the quantile that `median`, `max` or a percentile such as `p99.9` denotes, or None for any other name."""
    if re.fullmatch(r"p([1-9][0-9]?|[1-9]?[0-9]\.[0-9]{0,5}[1-9])", statistic):
        return round(float(statistic[1:]) / 100, 8)
    return _NAMED_QUANTILES.get(statistic)
