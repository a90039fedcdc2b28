"""The paired percentile bootstrap (Efron, 1979). It resamples whole units, such as scenarios or ships."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from tma.arrays import Floats, Ints
from tma.jit.decorator import kernel
from tma.stats.samples import Sample, compute_nearest_rank
from tma.stats.statistic_names import parse_quantile

RESAMPLE_COUNT = 2000
SEED = 20_000_003
_COUNTS_PER_BLOCK = 2**19  # Small enough to stay in the CPU cache while every sample reads the block.
_DRAWS_PER_BLOCK = 2**10
_RANK_MARGIN_SIGMAS = 3

Counts = NDArray[np.uint8]  # One byte, for the CPU cache. The probability of overflow (256 draws) is under 10⁻⁵⁰⁰.
Sizes = NDArray[np.int32]
Indices = NDArray[np.uint32]


def bootstrap_statistics(samples: Sequence[Sample], resample_count: int = RESAMPLE_COUNT) -> Floats:
    """Return each sample's statistic in each resample: [samples, resample_count]. All use the same resampled units."""
    units = get_unique_units(np.concatenate([sample.units for sample in samples]))
    draws = np.full((len(samples), resample_count), np.nan)
    if len(units) < 2:  # The variance between units cannot be estimated from one unit.
        return draws
    statistics = [_build_statistic(sample, units) for sample in samples]
    block_size = max(1, _COUNTS_PER_BLOCK // len(units))
    for first_resample in range(0, resample_count, block_size):
        counts = _draw_counts(first_resample, min(block_size, resample_count - first_resample), len(units))
        for row, statistic in zip(draws, statistics, strict=True):
            row[first_resample : first_resample + block_size] = statistic(counts)
    return draws


def _build_statistic(sample: Sample, units: Ints) -> Callable[[Counts], Floats]:
    """Return a function that maps draw counts [resamples, units] to the sample's statistic in each resample."""
    order = np.argsort(sample.values, kind="stable")[: len(sample.valid_values)]
    values, unit_indices = sample.values[order], np.searchsorted(units, sample.units)[order].astype(np.uint32)

    def count_per_unit(indices: Indices) -> Sizes:
        return np.bincount(indices, minlength=len(units)).astype(np.int32)

    sizes = count_per_unit(unit_indices)
    if quantile := parse_quantile(sample.statistic):
        rank_deviation = math.sqrt(quantile * (1 - quantile) * np.square(sizes, dtype=float).sum())
        start = max(0, int(quantile * len(values) - _RANK_MARGIN_SIGMAS * rank_deviation))
        return partial(
            _compute_quantiles, values, unit_indices, sizes, start, count_per_unit(unit_indices[:start]), quantile
        )
    values = values**sample.power
    if len(values) > len(units):  # A resample then takes time in proportion to the units, and not to the values.
        sums = np.bincount(unit_indices, values, len(units)).astype(float)
        values, unit_indices = sums, np.arange(len(units), dtype=np.uint32)
    # Zeros add nothing to the sum, and most values of a rate are zero.
    means = partial(_compute_means, values[values != 0], unit_indices[values != 0], sizes)
    return lambda counts: sample.convert_means(means(counts))


def get_unique_units(units: Ints) -> Ints:
    """Return the same as `np.unique`, whose hash table is many times slower on nearly sorted input."""
    ascending = np.sort(units)
    return ascending[np.diff(ascending, prepend=ascending[:1] - 1) != 0]


def compute_percentile_interval(draws: Floats, confidence: float) -> tuple[float, float]:
    """Return the nearest-rank lower and upper bounds. A NaN draw, such as ∞ / ∞, widens both."""
    undefined = np.isnan(draws)
    lower = compute_nearest_rank(np.where(undefined, -np.inf, draws), (1 - confidence) / 2)
    return lower, compute_nearest_rank(np.where(undefined, np.inf, draws), (1 + confidence) / 2)


@kernel
def _draw_counts(first_resample: int, resample_count: int, unit_count: int) -> Counts:
    """Return how often each resample draws each unit: [resample_count, unit_count].

    The generator hashes a counter, as SplitMix64 does, so the result depends on no library's random number generator.
    """
    counts, buffer = np.zeros((resample_count, unit_count), np.uint8), np.empty(_DRAWS_PER_BLOCK, np.uint32)
    half_bits = np.uint64(32)
    for resample, row in enumerate(counts):
        for offset in range(0, unit_count, _DRAWS_PER_BLOCK):
            block = buffer[: unit_count - offset]
            counter = np.uint64(SEED + first_resample + resample) << half_bits | np.uint64(offset)
            for draw in range(len(block)):  # Separate from the counting loop, so that it vectorises.
                bits = (counter + np.uint64(draw)) * np.uint64(0x9E3779B97F4A7C15)
                bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
                bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
                block[draw] = ((bits >> half_bits) * np.uint64(unit_count)) >> half_bits
            for unit in block:
                row[unit] += 1
    return counts


@kernel
def _count_resampled_values(sizes: Sizes, counts: Counts) -> int:
    total = 0
    for unit in range(len(sizes)):
        total += sizes[unit] * np.int32(counts[unit])
    return total


@kernel
def _compute_quantiles(
    ascending: Floats,
    unit_indices: Indices,
    sizes: Sizes,
    start: int,
    sizes_before: Sizes,
    quantile: float,
    counts: Counts,
) -> Floats:
    """Return each resample's quantile, by accumulating the draw counts of the sorted values up to its rank.

    The rank is nearly always beyond index `start`, so the values before it are counted per unit, from `sizes_before`.
    """
    quantiles = np.full(len(counts), np.nan)
    for resample, unit_counts in enumerate(counts):
        rank = max(math.ceil(quantile * _count_resampled_values(sizes, unit_counts) - 1e-9), 1)
        count_before = _count_resampled_values(sizes_before, unit_counts)
        first_index, remaining = (start, rank - count_before) if count_before < rank else (0, rank)
        for i in range(first_index, len(ascending)):
            remaining -= int(unit_counts[unit_indices[i]])
            if remaining <= 0:
                quantiles[resample] = ascending[i]
                break
    return quantiles


@kernel
def _compute_means(values: Floats, unit_indices: Indices, sizes: Sizes, counts: Counts) -> Floats:
    means = np.empty(len(counts))
    for resample, unit_counts in enumerate(counts):
        total = 0.0
        for i in range(len(values)):
            term = values[i] * unit_counts[unit_indices[i]]
            total += 0.0 if math.isnan(term) else term  # ∞ × 0: an infinite value that was not drawn.
        means[resample] = total / _count_resampled_values(sizes, unit_counts)
    return means
