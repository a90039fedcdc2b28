"""Real bearings, which are not shipped. benchmarks/real_bearings.py measures all of them."""

import os

import numpy as np
import pytest

from benchmarks import real_bearings

pytestmark = pytest.mark.skipif("TMA_REAL_BEARINGS" not in os.environ, reason="TMA_REAL_BEARINGS is not set")


def test_lenths_example_gives_his_estimators_errors_and_the_default_names_the_outlier():
    solutions = [solution for _, _, (solution,) in real_bearings.solve_lenth()]
    errors_m = [real_bearings.score_solution(solution)[0] for solution in solutions]
    assert errors_m[0] < 400 and errors_m[1:] == pytest.approx([1950, 899, 373], abs=5)
    assert solutions[0].outliers == ["250.0° from (5600 9000)"]


def test_the_collars_are_answered():
    scores = np.array(list(map(real_bearings.score_solution, next(real_bearings.solve_collars())[2])), float)
    assert np.isfinite(scores[:, 0]).mean() >= 0.95 and np.median(scores[:, 0]) < 130


def test_the_drone_is_followed():
    from_bearings, from_whole_file = (solution for _, _, (solution,) in real_bearings.solve_drone())
    assert all(solution.fits and solution.motion == "continuous" for solution in (from_bearings, from_whole_file))
    assert real_bearings.score_solution(from_whole_file)[1] < 0.15
