import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from tma.stats.bootstrap import _draw_counts, bootstrap_statistics, compute_percentile_interval
from tma.stats.gates import compute_verdict, evaluate_check
from tma.stats.samples import Sample, compute_nearest_rank

RANDOM = np.random.default_rng(1)
ERRORS = RANDOM.exponential(size=1000)


def make_sample(values, statistic="median"):
    return Sample(np.asarray(values, float), np.arange(len(values)), statistic)


def make_check(kind="ratio", rule="below", limit=1, effect="decides", of="a"):
    sides = {"kind": kind, "of": of, "against": None if kind == "absolute" else "b", "measure": "m", "point": "p"}
    return sides | {"slice": "all", "rule": rule, "limit": limit, "effect": effect, "min_scenarios": 200}


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.floats(allow_nan=False), min_size=1, max_size=40), st.sampled_from([0.025, 0.5, 0.9]))
def test_quantiles_are_nearest_rank(values, quantile):
    result = compute_nearest_rank(np.array(values), quantile)
    assert sum(value <= result for value in values) >= quantile * len(values) > sum(value < result for value in values)


@pytest.mark.parametrize("statistic", ["median", "p90", "rate", "rms"])
def test_each_resample_equals_the_statistic_of_explicitly_repeated_units(statistic):
    units, values = np.repeat(np.arange(30), 3), RANDOM.exponential(size=90) * (RANDOM.random(90) < 0.8)
    values[5] = np.nan
    expected = [make_sample(np.repeat(values, counts[units]), statistic).value for counts in _draw_counts(0, 20, 30)]
    assert bootstrap_statistics([Sample(values, units, statistic)], 20)[0] == pytest.approx(expected)


def test_the_interval_agrees_with_scipys():
    expected = stats.bootstrap((ERRORS,), np.mean, n_resamples=2000, method="percentile", rng=1).confidence_interval
    assert compute_percentile_interval(bootstrap_statistics([make_sample(ERRORS, "mean")])[0], 0.95) == pytest.approx(
        tuple(expected), abs=0.008
    )


def test_both_sides_share_their_resamples():
    result = evaluate_check(make_check(), [make_sample(0.99 * ERRORS), make_sample(ERRORS)], 0.95)
    assert (result["lower"], result["upper"], result["result"]) == (pytest.approx(0.99), pytest.approx(0.99), "pass")


def test_repeats_of_one_unit_add_no_confidence():
    assert compute_percentile_interval(
        bootstrap_statistics([Sample(ERRORS, np.zeros(1000, np.int64), "median")])[0], 0.95
    ) == (-math.inf, math.inf)


@pytest.mark.parametrize(
    ("check", "candidate", "baseline", "expected", "reason"),
    [
        (make_check(), ERRORS, ERRORS, "fail", ""),
        (make_check(rule="at_most"), ERRORS, ERRORS, "pass", ""),
        (make_check(rule="at_most"), 1.01 * ERRORS, ERRORS, "fail", ""),
        (make_check(), ERRORS[::-1], ERRORS, "inconclusive", "straddles"),
        (make_check(), ERRORS[:199] / 9, ERRORS[:199], "inconclusive", "only 199"),
        (make_check(), ERRORS, ERRORS + np.inf, "inconclusive", "infinite"),
        (make_check(), ERRORS + np.inf, ERRORS, "fail", ""),
        (make_check(), 0 * ERRORS, 0 * ERRORS, "inconclusive", "undefined"),
        (make_check("difference", limit=0), ERRORS - 0.1, ERRORS, "pass", ""),
        (make_check(rule="within", limit=[0.9, 1.1]), ERRORS, ERRORS, "pass", ""),
        (make_check(rule="within", limit=[0.9, 1.1]), 0.8 * ERRORS, ERRORS, "fail", ""),
    ],
)
def test_a_checks_result(check, candidate, baseline, expected, reason):
    actual = evaluate_check(check, [make_sample(candidate), make_sample(baseline)], 0.95)
    assert actual["result"] == expected
    assert reason in actual["reason"]


@pytest.mark.parametrize(
    ("checks", "required", "verdict"),
    [
        ([make_check(of="good"), make_check(of="bad", effect="reports")], [], "pass"),
        ([make_check(of="good"), make_check(of="bad", effect="caps")], [], "inconclusive"),
        ([make_check(of="good"), make_check(of="close", effect="caps")], [], "pass"),
        ([make_check(of="good"), make_check(of="close")], [], "inconclusive"),
        ([make_check(of="close"), make_check(of="bad")], [], "fail"),
        ([make_check(of="good")], [make_check(of="bad")], "fail"),
    ],
)
def test_a_gates_verdict(checks, required, verdict):
    errors = {"good": ERRORS / 2, "bad": 2 * ERRORS, "close": ERRORS[::-1], "b": ERRORS}
    gates = [
        {"gate": "g", "slice": "all", "confidence": 0.95, "checks": gate_checks}
        for gate_checks in (checks, required)
        if gate_checks
    ]
    assert compute_verdict(gates, lambda name, *_: make_sample(errors[name]), [])["verdict"] == verdict
