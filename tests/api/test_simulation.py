"""`tma.estimate` with `Estimator` instances and motion models."""

from dataclasses import dataclass

import numpy as np
import pytest

import tma
from tma.tracking import ConstantVelocity, Estimator, LeastSquares, SwitchHybrid, declare_setting

OBSERVATIONS = tma.simulate({"extends": "iter3", "samples": [100, 120]}, 3, seed=24).observations


@dataclass(frozen=True, kw_only=True)
class FixedRange(Estimator):
    range_m: float = declare_setting(5000, "The range.", exclusive_minimum=0)
    missing_row_count: int = 0

    def compute_estimates(self, observations):
        ones = np.ones(len(observations.scored_rows))
        estimates = tma.Estimates.from_ranges(observations, self.range_m * ones, ones, ones)
        return estimates.select_rows(slice(self.missing_row_count, None))


def assert_same_estimates(actual, expected):
    np.testing.assert_equal(tuple(actual), tuple(expected))


def test_an_instance_gives_the_estimates_of_its_kind():
    expected = tma.estimate(OBSERVATIONS, "least_squares", max_range_km=9)
    assert_same_estimates(tma.estimate(OBSERVATIONS, LeastSquares(max_range_km=9)), expected)


def test_a_user_subclass_runs_and_its_result_is_checked():
    assert tma.estimate(OBSERVATIONS, FixedRange(range_m=700)).range_m == pytest.approx(700)
    with pytest.raises(ValueError, match="expected east_m of shape"):
        tma.estimate(OBSERVATIONS, FixedRange(missing_row_count=1))
    with pytest.raises(tma.Refusal, match="'FixedRange' cannot use motion in three dimensions"):
        tma.estimate(OBSERVATIONS.with_heights(own_z_m=1), FixedRange())


def test_motion_is_a_model_or_the_mapping_of_a_plan():
    by_model = tma.estimate(OBSERVATIONS, "ckf", motion=ConstantVelocity(0.1))
    mapping = {"kind": "constant_velocity", "process_noise_m2_s3": 0.1}
    assert_same_estimates(tma.estimate(OBSERVATIONS, "ckf", motion=mapping), by_model)
    assert by_model.range_m[-1] != tma.estimate(OBSERVATIONS, "ckf").range_m[-1]


@pytest.mark.parametrize(
    ("estimator", "settings", "message"),
    [
        (FixedRange, {}, "found the class FixedRange"),
        (FixedRange(), {"range_m": 1}, "no settings for an instance of FixedRange, found range_m"),
        (SwitchHybrid(), {}, "SwitchHybrid needs `classical`"),
        ("posterior", {"motion": ConstantVelocity()}, "no setting 'motion'"),
        ("ckf", {"motion": {"kind": "stationery"}}, "Did you mean 'stationary'"),
    ],
)
def test_a_misused_estimator_is_refused(estimator, settings, message):
    with pytest.raises(tma.Refusal, match=message):
        tma.estimate(OBSERVATIONS, estimator, **settings)


@pytest.mark.parametrize(
    ("selection", "expected"),
    [(1, [1]), (-1, [2]), ([2, 0], [2, 0]), (slice(1, None), [1, 2]), (np.array([True, False, True]), [0, 2])],
)
def test_take_accepts_an_index_a_list_a_slice_or_a_mask(selection, expected):
    scenarios = tma.Scenarios(OBSERVATIONS, tma.Truth(*[OBSERVATIONS.bearing_rad] * 4)).take(selection)
    by_scenario = np.split(OBSERVATIONS.bearing_rad, OBSERVATIONS.starts[1:-1])
    for actual in (scenarios.observations.bearing_rad, scenarios.truth.x_m):
        np.testing.assert_equal(actual, np.concatenate([by_scenario[index] for index in expected]))
    assert scenarios.scenario_count == len(expected) and f"{len(expected)} scenarios" in repr(scenarios)


@pytest.mark.parametrize(
    ("selection", "error"), [(3, IndexError), ([-4], IndexError), (1.0, TypeError), ([True], TypeError)]
)
def test_take_rejects_any_other_selection(selection, error):
    with pytest.raises(error, match="expected an index"):
        OBSERVATIONS.take(selection)


def test_a_function_is_seeded_as_in_a_plan_and_leaves_the_global_generator_as_it_was():
    def estimate_randomly(observations, *, rng, scale_m):
        ones = np.ones(len(observations.scored_rows))
        return tma.Estimates.from_ranges(observations, scale_m * rng.random() * ones, np.random.rand() * ones, ones)

    np.random.seed(5)
    estimates = tma.estimate(OBSERVATIONS, estimate_randomly, seed=7, scale_m=900)
    assert estimates.range_m[-1] == pytest.approx(900 * np.random.default_rng([7, 2]).random())
    assert np.random.rand() == np.random.RandomState(5).rand()
    with pytest.raises(ZeroDivisionError) as error:
        tma.estimate(OBSERVATIONS, lambda observations, rng: 1 / 0)
    assert error.value.__notes__ == ["This was raised for scenario 0."]
