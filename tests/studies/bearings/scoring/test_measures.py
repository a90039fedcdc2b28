"""The measures that are computed on request, and users' own, through `tma.score`."""

import numpy as np
import pytest

import tma
from tma.arrays import wrap_angle

SCENARIOS = tma.simulate("leong-2-published", 30, seed=61)
OBSERVATIONS, TRUE_STATES = SCENARIOS.observations, np.stack(SCENARIOS.truth, axis=1)
ROW_SCENARIOS = np.repeat(np.arange(30), OBSERVATIONS.lengths)


def build_estimates(failed_rows=()):
    """Scenario i is i + 1 m off in x, and `time_s` m off in y."""
    states = TRUE_STATES + np.outer(ROW_SCENARIOS + 1, [1, 0, 0, 0]) - np.outer(OBSERVATIONS.time_s, [0, 1, 0, 0])
    states[list(failed_rows)] = np.nan
    return tma.Estimates.from_states(OBSERVATIONS, states)


def score_measure(measure, point="final", estimates=None, **scoring):
    table = tma.score(SCENARIOS, estimates or build_estimates(), headline={measure: point}, curve_step_s=9e3, **scoring)
    ((value, count),) = table[["value", "n"]].to_numpy()
    return value, count


@pytest.mark.parametrize(
    ("measure", "point", "expected"),
    [
        ("x_m.mean", "final", (15.5, 30)),
        ("x_m.max", "final", (30, 30)),
        ("x_m.p20", "final", (6, 30)),
        ("y_m.mse_db", "start+1200", (20 * np.log10(1200), 30)),
        ("y_m.mean", "start+1200..1320", (1260, 90)),
        ("y_m.mean", "start+0..end", (1380, 450)),  # Scoring starts at 960 s.
    ],
)
def test_a_built_in_measure_has_its_known_value(measure, point, expected):
    assert score_measure(measure, point) == pytest.approx(expected, rel=1e-4)


def test_nis_is_that_of_a_second_ekf():
    def run_ekf(observations, *, rng):
        mean, covariance, steps = observations.prior.mean[0], observations.prior.covariance[0], []
        transition = np.kron([[1, 60], [0, 1]], np.eye(2))
        noise = observations.process_noise_m2_s3 * np.kron([[60**3 / 3, 60**2 / 2], [60**2 / 2, 60]], np.eye(2))
        for row, bearing_rad in enumerate(observations.bearing_rad):
            if row:
                mean, covariance = transition @ mean, transition @ covariance @ transition.T + noise
                east_m, north_m = mean[0] - observations.own_x_m[row], mean[1] - observations.own_y_m[row]
                jacobian = np.array([north_m, -east_m, 0, 0]) / (east_m**2 + north_m**2)
                variance = jacobian @ covariance @ jacobian + observations.sigma_rad[0] ** 2
                innovation, gain = (
                    wrap_angle(bearing_rad - np.arctan2(east_m, north_m)),
                    covariance @ jacobian / variance,
                )
                mean, covariance = mean + gain * innovation, covariance - variance * np.outer(gain, gain)
                nis_by_row.setdefault(row, []).append(innovation**2 / variance)
            steps.append((mean, covariance))
        return tma.Estimates.from_states(observations, *zip(*steps, strict=True))

    nis_by_row = {}
    estimates = tma.estimate(OBSERVATIONS, run_ekf)
    assert score_measure("nis", "start+1200", estimates) == pytest.approx((np.mean(nis_by_row[20]), 30), rel=1e-3)
    assert tma.score(SCENARIOS, build_estimates(), headline={"nis": "final"}).empty  # These have no covariance.


def test_a_user_measure_has_the_values_and_the_interval_of_an_equal_built_in_one():
    def measure_axis(rows, *, axis):
        assert np.array_equal(rows.observations.time_s, rows.time_s)
        np.testing.assert_allclose(
            rows.truth.y_m + rows.error[:, 1], rows.observations.own_y_m + rows.estimates.north_m
        )
        return abs(rows.error[:, axis])

    measures = {"mine": {"function": measure_axis, "settings": {"axis": 0}, "statistic": "p90"}}
    table = tma.score(SCENARIOS, build_estimates(), measures=measures, headline={"mine": "final", "x_m.p90": "final"})
    first, second = table[["value", "lower", "upper", "n"]].to_numpy().tolist()
    assert first == second and first[1] < first[0] < first[2]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, (np.inf, 30)),
        ({"better": "higher"}, (-np.inf, 30)),
        ({"better": "neither"}, (0, 29)),
        ({"statistic": "rate"}, (100 / 30, 30)),
        ({"statistic": "rate", "better": "higher"}, (0, 30)),
    ],
)
def test_a_failed_estimate_gets_the_worst_value_and_never_reaches_the_function(options, expected):
    measures = {"mine": {"function": lambda rows: np.isnan(rows.error[:, 0]), **options}}
    assert score_measure("mine", estimates=build_estimates([30]), measures=measures) == pytest.approx(
        expected, rel=1e-5
    )


def test_a_measure_of_a_run_gets_the_rows_of_run_s():
    def measure_peak(rows):
        return np.maximum.reduceat(abs(rows.error[:, 1]), rows.starts)

    scoring = {"measures": {"peak": {"function": measure_peak, "per": "run"}}, "run_s": [1000, 1500]}
    assert score_measure("peak", **scoring) == pytest.approx((1500, 30), rel=1e-5)
    assert score_measure("peak", estimates=build_estimates([20]), **scoring) == (np.inf, 30)


@pytest.mark.parametrize(
    ("measure", "message"),
    [
        (lambda rows: rows.error, r"real numbers of shape \(30,\), one per row, found float64 of shape \(30, 4\)"),
        (lambda rows: None, "found NoneType"),
        (lambda rows: rows.time_s * 1j, "found complex128"),
        ({"function": lambda rows: rows.time_s, "per": "run"}, "one per run"),
        ({"function": lambda rows: rows.time_s, "statistic": "rate"}, "to return booleans, found 1800"),
    ],
)
def test_a_wrong_result_is_explained(measure, message):
    with pytest.raises(tma.Failure, match=message):
        tma.score(SCENARIOS, build_estimates(), measures={"mine": measure})


@pytest.mark.parametrize(
    ("scoring", "message"),
    [
        ({"headline": {"position_m.p100": "final"}}, "expected a known measure, found 'position_m.p100'"),
        ({"headline": {"gross_pct.mean": "final"}}, "is a rate"),
        ({"headline": {"z_m": "final"}}, "three dimensions"),
        ({"points": ["start+600..60"]}, "cannot end at 60 s"),
        ({"measures": {"nees": len}}, "is built in"),
        ({"measures": {"a.b": len}}, "bad-spelling"),
        ({"measures": {"mine": {"function": len, "statistic": "mena"}}}, "Did you mean 'mean'"),
        ({"measures": {"mine": "mine.py:f"}}, "to have a callable"),
        ({"whole_track": True}, "expected 930 estimates from 'estimator'"),
    ],
)
def test_invalid_scoring_is_refused(scoring, message):
    with pytest.raises(tma.Refusal, match=message):
        tma.score(SCENARIOS, build_estimates(), **scoring)
