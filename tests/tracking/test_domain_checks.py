import numpy as np
import pytest

import tma
from tma.tracking import Quantiles, TrainingDomain
from tma.tracking.domain_checks import find_observation_violations, find_target_violations
from tma.units import KM, KNOT

RANGES = {"extends": "phase4", "samples": 240, "interval_s": 10, "bearing_sigma_deg": 0.5, "ownship_speed_kt": 10}
OBSERVATIONS = tma.simulate(RANGES, 1, seed=1).observations
ANGLES_RAD = np.zeros((2, 3))
TARGET = Quantiles(KM * np.array([[7, 8, 9], [2, 3, 4]]), ANGLES_RAD, ANGLES_RAD, KNOT * np.array([[9, 10, 11]] * 2))
DOMAIN = TrainingDomain((10, 10), 0, 2390, 1, (0, 20), (5, 15), (3, 20), needs_regular_rows=True)


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({}, None),
        ({"interval_s": (5, 5)}, "a bearing every 5 s"),
        ({"interval_s": (9, 9), "needs_regular_rows": False}, None),
        ({"interval_s": (20, 60), "needs_regular_rows": False}, "median interval to be 20 to 60 s"),
        ({"max_duration_s": 2380}, "at most 2380 s"),
        ({"max_noise_deg": 0.3}, "noise of up to 0.3°"),
        ({"ownship_speed_kt": (20, 30)}, "ownship speed to be 20 to 30 kt"),
        ({"target_speed_kt": (15, 30)}, "target speed to be 15 to 30 kt"),
        ({"initial_range_km": (0, 6)}, "initial range of 0 to 6 km"),
        ({"initial_range_km": (10, 50)}, "initial range of 10 to 50 km"),
    ],
)
def test_each_condition_outside_the_domain_is_named(overrides, expected_message):
    domain = DOMAIN._replace(**overrides)
    violations = [*find_observation_violations(OBSERVATIONS, 0, domain), *find_target_violations(TARGET, domain)]
    assert [expected_message in text for text in violations] == [True] * bool(expected_message)
