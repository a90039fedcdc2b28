"""The checks that a settings class makes when it is constructed."""

import re

import numpy as np
import pytest

import tma
from tma.tracking import CorrelatedTerm, GridPosterior, ManoeuvreSettings, MultiHypothesisTracker


def test_equal_settings_in_any_numeric_type_give_equal_instances_with_float_fields():
    tracker = MultiHypothesisTracker(initial_range_km=np.array([2, 20]), target_speed_kt=[3, 20], seed=np.int64(0))
    assert {tracker} == {MultiHypothesisTracker()}
    assert {type(value) for value in (*tracker.initial_range_km, tracker.manoeuvres.per_hour)} == {float}


@pytest.mark.parametrize(
    ("settings_class", "name", "value", "expected"),
    [
        (GridPosterior, "samples", 63, "of at least 64"),
        (GridPosterior, "samples", 100.5, "to be of type int"),
        (GridPosterior, "prior_doubt", float("nan"), "of at least 0"),
        (GridPosterior, "initial_range_km", 5, "to be of type tuple[float, float]"),
        (GridPosterior, "initial_range_km", (1, 2, 3), "to be of type tuple[float, float]"),
        (GridPosterior, "target_speed_kt", (0, 0), "of more than 0"),
        (ManoeuvreSettings, "begin", "never", "to be one of"),
        (MultiHypothesisTracker, "manoeuvres", {"per_hour": 0}, "to be of type ManoeuvreSettings"),
        (MultiHypothesisTracker, "correlated_error", [CorrelatedTerm(1, 1)] * 5, "of at most 4 items"),
    ],
)
def test_an_invalid_setting_is_refused_by_name(settings_class, name, value, expected):
    with pytest.raises(tma.Refusal, match=re.escape(f"{settings_class.__name__}.{name} {expected}")):
        settings_class(**{name: value})
