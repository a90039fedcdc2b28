"""A statistic's mean over an estimator's seeds, with intervals that include the variance between the seeds."""

import math
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from tma.arrays import Floats, Ints
from tma.stats.bootstrap import RESAMPLE_COUNT, bootstrap_statistics
from tma.stats.samples import Sample
from tma.stats.statistic_names import DECIBELS

_LATTICE_STRIDE = 773  # Coprime with RESAMPLE_COUNT, so its powers permute the quantiles differently for each side.


class SeedSamples(NamedTuple):
    """One estimator's sample under each of its seeds, all on the same units."""

    samples: Sequence[Sample]

    @property
    def units(self) -> Ints:
        return self.samples[0].units

    @property
    def statistic(self) -> str:
        return self.samples[0].statistic

    @property
    def value(self) -> float:
        return sum(sample.value for sample in self.samples) / len(self.samples)


AnySample = Sample | SeedSamples


def pool_samples(samples: Sequence[Sample]) -> AnySample:
    return samples[0] if len(samples) == 1 else SeedSamples(samples)


def compute_seed_sd(values: Sequence[float]) -> float:
    """Return the standard deviation between seeds, or NaN unless there are several and all `values` are finite."""
    return float(np.std(values, ddof=1)) if len(values) > 1 and all(map(math.isfinite, values)) else math.nan


def bootstrap_sides(sides: Sequence[AnySample]) -> Floats:
    """Return each side's statistic in each paired resample of the units: [sides, RESAMPLE_COUNT].

    Resampling a few seeds would understate their variance. So the mean over k seeds, whose deviation is s, instead gets
    an independent error of t s / √k, where t has Student's distribution with k − 1 degrees of freedom.
    """
    groups = [side.samples if isinstance(side, SeedSamples) else [side] for side in sides]
    draws = iter(bootstrap_statistics([sample for group in groups for sample in group]))
    means = (np.mean(list(islice(draws, len(group))), axis=0) for group in groups)
    return np.stack([_add_seed_error(mean, groups[index], index) for index, mean in enumerate(means)])


def _add_seed_error(draws: Floats, samples: Sequence[Sample], side_index: int) -> Floats:
    """A positive statistic gets the error in its logarithm, so that it stays positive."""
    if len(samples) == 1 or math.isnan(compute_seed_sd(values := [sample.value for sample in samples])):
        return draws
    ranks = np.arange(RESAMPLE_COUNT) * pow(_LATTICE_STRIDE, side_index, RESAMPLE_COUNT) % RESAMPLE_COUNT
    errors = _compute_seed_errors(values, (ranks + 0.5) / RESAMPLE_COUNT)
    with np.errstate(over="ignore", invalid="ignore"):
        is_positive = min(values) > 0 and samples[0].statistic != DECIBELS
        return draws * np.exp(errors / np.mean(values)) if is_positive else draws + errors


def widen_band(values: Sequence[float], band: tuple[float, float], statistic: str) -> tuple[float, float]:
    """Return the 95% `band` of the mean of `values`, one for each seed, with their error added in quadrature."""
    mean, signs = float(np.mean(values)), np.array([-1, 1])
    seed_error = _compute_seed_errors(values, np.array([0.975]))[0]
    if min(*values, *band) > 0 and statistic != DECIBELS:
        lower, upper = mean * np.exp(signs * np.hypot(np.log(np.divide(band, mean)), seed_error / mean))
    else:
        lower, upper = mean + signs * np.hypot(np.subtract(band, mean), seed_error)
    return float(lower), float(upper)


def _compute_seed_errors(values: Sequence[float], probabilities: Floats) -> Floats:
    """Return these quantiles of the error of the mean of `values`."""
    from scipy.special import stdtrit  # Slow to import, and only seeds need it.

    return stdtrit(len(values) - 1, probabilities) * compute_seed_sd(values) / math.sqrt(len(values))
