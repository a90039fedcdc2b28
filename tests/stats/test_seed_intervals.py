"""Percentiles, decibels, and intervals over seeds."""

import numpy as np
import pytest

from tma.stats.bands import compute_confidence_band
from tma.stats.bootstrap import bootstrap_statistics, compute_percentile_interval
from tma.stats.gates import evaluate_check
from tma.stats.samples import Sample
from tma.stats.seeds import SeedSamples, bootstrap_sides, widen_band
from tma.stats.statistic_names import parse_quantile

UNITS = np.arange(1000)
CHECK = {"kind": "ratio", "against": "b", "rule": "below", "limit": 1, "effect": "decides", "min_scenarios": 200}
T_975_TWO_DEGREES = 4.303  # From a table of Student's distribution.


def build_seed_samples(*values, statistic="mean"):
    return SeedSamples([Sample(np.full(len(UNITS), float(value)), UNITS, statistic) for value in values])


@pytest.mark.parametrize(("statistic", "expected"), [("p1", 10), ("p99", 990), ("p99.9", 999), ("max", 1000)])
def test_a_percentile_is_the_nearest_rank(statistic, expected):
    sample = Sample(UNITS + 1.0, UNITS, statistic)
    lower, upper = compute_percentile_interval(bootstrap_statistics([sample])[0], 0.95)
    assert sample.value == expected and expected - 10 <= lower < upper <= min(expected + 10, 1000)


@pytest.mark.parametrize("name", ["p0", "p100", "p", "p09", "p9.0", "p-1", "mean"])
def test_other_names_are_no_percentiles(name):
    assert parse_quantile(name) is None


def test_decibels_are_those_of_the_rms_in_values_bands_and_ratios():
    values = np.random.default_rng(0).rayleigh(0.1, len(UNITS))
    decibels, rms = Sample(values, UNITS, "mse_db"), Sample(values, UNITS, "rms")
    assert decibels.value == pytest.approx(20 * np.log10(rms.value)) and decibels.value < 0
    assert compute_confidence_band(decibels) == pytest.approx(20 * np.log10(compute_confidence_band(rms)))
    check = evaluate_check(CHECK, [decibels, decibels._replace(values=2 * values)], 0.95)
    assert (check["result"], check["value"], check["upper"]) == ("pass", pytest.approx(0.25), pytest.approx(0.25))


def test_a_ratio_to_a_negative_baseline_decides_nothing():
    worse, baseline = (Sample(np.full(len(UNITS), value), UNITS, "mean") for value in (-1.0, -2.0))
    assert evaluate_check(CHECK, [worse, baseline], 0.95)["result"] == "inconclusive"


def test_without_sampling_error_the_interval_over_seeds_is_students():
    half_width = T_975_TWO_DEGREES / np.sqrt(3)
    interval = compute_percentile_interval(bootstrap_sides([build_seed_samples(-1, 0, 1)])[0], 0.95)
    assert interval == pytest.approx((-half_width, half_width), rel=0.01)
    assert widen_band([-1, 0, 1], (-1, 1), "mean") == pytest.approx(np.hypot(1, half_width) * np.array([-1, 1]), 1e-3)


def test_a_gain_that_every_seed_shows_is_inconclusive_if_the_seeds_differ_by_more():
    baseline = Sample(np.ones(len(UNITS)), UNITS, "mean")
    assert evaluate_check(CHECK, [build_seed_samples(0.7, 0.9, 0.98), baseline], 0.95)["result"] == "inconclusive"
    assert evaluate_check(CHECK, [build_seed_samples(0.85, 0.86, 0.87), baseline], 0.95)["result"] == "pass"


def test_the_interval_of_a_ratio_over_three_seeds_covers_the_true_ratio():
    rng, units, cover_count = np.random.default_rng(1), np.arange(30), 0
    for _ in range(200):
        errors = rng.exponential(size=len(units))
        sides = [SeedSamples([Sample(errors * rng.lognormal(0, 0.2), units, "mean") for _ in range(3)]) for _ in "ab"]
        check = evaluate_check(CHECK, sides, 0.95)
        cover_count += check["lower"] < 1 < check["upper"]
    assert 188 <= cover_count < 200
