"""Simulated sensors, and plans that have them."""

import numpy as np
import pytest
import yaml
from scipy import stats

import tma
from tests.helpers.sensor_problems import BUOY, HULL, MIXED, ONE_LEG, TONE, WITH_BUOY, WITH_FREQUENCY
from tests.helpers.workspaces import get_error_codes
from tma.studies.bearings.scoring.selection import Selector
from tma.studies.bearings.scoring.settings import build_scoring
from tma.studies.bearings.stages import self_test
from tma.units import DEGREE, KNOT

USER_SCENARIO_SOURCE = """
import numpy as np, tma
def scenario(rng, *, gives):
    time_s = np.arange(0.0, 300, 10)
    x_m, y_m = 2000 + 3 * time_s, 3000 - 2 * time_s
    logs = {
        "hull": tma.SensorLog(np.where(time_s == 50, np.nan, np.arctan2(x_m, y_m))),
        "drone": tma.SensorLog(np.arctan2(x_m - 4000, y_m - 9 * time_s), x_m=4000 + 0 * time_s, y_m=9 * time_s),
    }
    return tma.Engagement(time_s, 0 * time_s, 0 * time_s, x_m, y_m, 100, sensors={name: logs[name] for name in gives})
"""


def simulate_errors_deg(sensor, count=300):
    """Return the bearing errors of one sensor on ownship: [scenarios, samples]."""
    observations, truth = tma.simulate(
        {"extends": "iter1", "samples": 100, "sensors": {"hull": sensor}}, count, seed=51
    )
    relative_position = truth.y_m - observations.own_y_m + 1j * (truth.x_m - observations.own_x_m)
    assert observations.sensors is None
    return np.angle(np.exp(1j * observations.bearing_rad) / relative_position, deg=True).reshape(count, -1)


def write_plan(workspace, ranges, estimators, **overrides):
    plan = {"schema_version": 1, "id": "a", "dataset": {"seed": 52, "ranges": ranges, "splits": {"validation": 30}}}
    plan |= {"estimators": estimators, "evaluations": [{"split": "validation"}], **overrides}
    return workspace.write("plans/a.yaml", yaml.safe_dump(plan))


def test_naming_the_sensor_or_adding_another_leaves_its_noise_unchanged():
    baseline, named, both = (
        tma.simulate({"extends": "phase4-correlated"} | overrides, 5, seed=53).observations
        for overrides in ({}, {"sensors": {"hull": {}}}, {"sensors": {"buoy": BUOY, "hull": {}}})
    )
    np.testing.assert_equal(named, baseline)
    np.testing.assert_equal(both.bearing_rad[both.sensors.number == 0], baseline.bearing_rad)
    np.testing.assert_equal(both.time_s[both.scored_rows][::2], baseline.time_s[baseline.scored_rows])


def test_bias_outliers_and_heavy_tails_have_their_distributions():
    biased = simulate_errors_deg({"bearing_sigma_deg": 0, "bias_deg": [1, 3]})
    assert np.ptp(biased, axis=1).max() < 1e-9 and stats.kstest(biased[:, 0], "uniform", (1, 2)).pvalue > 0.01
    for sigma_setting, distribution in (({}, stats.uniform(-180, 360)), ({"sigma_deg": 20}, stats.norm(0, 20))):
        errors = simulate_errors_deg({"bearing_sigma_deg": 0, "outliers": {"share": 0.1} | sigma_setting})
        outliers = errors[abs(errors) > 1e-9]
        assert len(outliers) == pytest.approx(3000, rel=0.06) and stats.kstest(outliers, distribution.cdf).pvalue > 0.01
    heavy_tailed = simulate_errors_deg({"bearing_sigma_deg": 2, "student_t_dof": 4}).ravel()
    assert stats.kstest(heavy_tailed, stats.t(4, scale=2 * np.sqrt(2 / 4)).cdf).pvalue > 0.01


def test_a_closing_target_has_a_positive_doppler_shift():
    head_on = {"ownship": {"course_deg": 60, "speed_kt": 5 / KNOT}, "duration_s": 100, "score_from_s": 50}
    head_on |= {"target": {"range_km": 5, "bearing_deg": 60, "course_deg": 240, "speed_kt": 10 / KNOT}}
    received_hz = tma.simulate(WITH_FREQUENCY | head_on, 200, seed=54).observations.sensors.frequency_hz
    assert (received_hz.mean(), received_hz.std()) == pytest.approx((404, 0.02), abs=0.002)


def test_each_sensor_has_independent_report_times_and_positions():
    scenarios = tma.simulate(MIXED | {"dropout_share": 0}, 3, seed=55)
    np.testing.assert_equal(tma.simulate(MIXED | {"dropout_share": 0}, 2, seed=55), scenarios.take(np.arange(2)))
    observations = scenarios.take(np.array([2])).observations
    hull, escort, hydrophone = (observations.sensors.number == number for number in range(3))
    assert [observations.time_s[rows].tolist() for rows in (hull, escort, hydrophone)] == [
        list(range(first, 1201, step)) for first, step in ((0, 10), (0, 30), (700, 10))
    ]
    assert (np.diff(observations.time_s) >= 0).all() and observations.time_s[
        observations.zig_index[0] : observations.zig_index[0] + 2
    ].tolist() == [
        590,
        600,
    ]
    assert np.isnan(observations.bearing_rad).tolist() == hydrophone.tolist()
    assert (
        observations.sensors.tone[hull][0]
        == observations.sensors.tone[escort][0]
        != observations.sensors.tone[hydrophone][0]
    )
    position = observations.sensors.y_m + 1j * observations.sensors.x_m
    assert position[hydrophone] == pytest.approx(4000 * np.exp(170j * DEGREE))
    steps = np.diff(position[escort])
    assert (abs(steps[0]), np.angle(steps[-1] / steps[0], deg=True)) == pytest.approx((30 * 12 * KNOT, 60))


def test_process_noise_has_the_covariance_of_white_acceleration():
    noiseless, noisy = (tma.simulate(WITH_FREQUENCY | {"process_noise_m2_s3": q}, 3000, seed=56) for q in (0, 0.01))
    drift = (np.array(noisy.truth) - np.array(noiseless.truth)).reshape(4, 3000, -1)
    for row, time_s in ((1, 10), (120, 1200)):
        expected = 0.01 * np.kron([[time_s**3 / 3, time_s**2 / 2], [time_s**2 / 2, time_s]], np.eye(2))
        sd = np.sqrt(np.diag(expected))
        assert abs((np.cov(drift[..., row]) - expected) / np.outer(sd, sd)).max() < 0.08


def test_a_point_is_the_last_of_the_rows_at_its_time():
    target = ONE_LEG["target"] | {"legs": [{"duration_s": 500, "turn_deg": 90, "turn_rate_deg_s": 1}]}
    scenarios = tma.simulate(WITH_BUOY | {"target": target}, 2, seed=57)
    observations, selector = scenarios.observations, Selector(scenarios, build_scoring({"whole_track": True}))
    for point, time_s in {"start+0": 0, "start+700": 700, "zig+100": 690, "turn+300": 890, "final": 1200}.items():
        rows = selector.select_point(point).rows
        assert (observations.time_s[rows].tolist(), observations.sensors.number[rows].tolist()) == (
            [time_s] * 2,
            [1, 1],
        ), point


def test_a_function_may_supply_measurements_and_platforms(workspace):
    workspace.write("mine.py", USER_SCENARIO_SOURCE)
    ranges = {"kind": "python", "function": "mine.py:scenario", "bearing_sigma_deg": 1, "measured_by": "function"}
    ranges |= {"sensors": {"hull": {}, "drone": {"platform": "function"}}, "settings": {"gives": ["hull", "drone"]}}
    scenarios = tma.simulate(ranges, 2, seed=1)
    observations = scenarios.observations
    assert np.isnan(observations.bearing_rad).sum() == 2 and observations.sensors.vy_mps[1] == pytest.approx(9)
    assert tma.estimate(observations, "least_squares").range_m == pytest.approx(
        scenarios.range_m[observations.scored_rows]
    )
    for changes, message in (
        ({"measured_by": "simulator"}, "found bearing_rad of 'hull', which is used only if"),
        ({"settings": {"gives": ["hull"]}}, "expected bearing_rad of 'drone'"),
        ({"sensors": {"hull": {}}}, "only of sensors that the plan lists"),
    ):
        with pytest.raises(tma.Failure, match=message):
            tma.simulate(ranges | changes, 1, seed=1)


USER_ESTIMATOR = {"kind": "python", "function": "own.py:guess"}


@pytest.mark.parametrize(
    ("sensors", "estimator", "expected_codes"),
    [
        ({"hull": HULL, "buoy": BUOY}, {"kind": "posterior"}, ["unread-measurements"]),
        ({"hull": HULL | TONE}, USER_ESTIMATOR | {"reads": ["sensors"]}, ["unread-measurements"]),
        ({"hull": HULL | TONE}, USER_ESTIMATOR | {"reads": ["frequency"]}, []),
        ({"hull": HULL, "bow": HULL}, {"kind": "ekf"}, ["ranges-unobservable"]),
        ({"buoy": BUOY}, {"kind": "ekf"}, ["ranges-unobservable"]),
        ({"buoy": BUOY | {"platform": MIXED["sensors"]["escort"]["platform"]}}, {"kind": "ekf"}, []),
        ({"hull": TONE | {"bearings": False}}, {"kind": "ekf"}, ["ranges-unobservable"]),
        ({"hull": TONE}, {"kind": "ekf"}, ["missing-key"]),
        ({"hull": TONE | {"bearing_sigma_deg": -1}}, {"kind": "ekf"}, ["out-of-range"]),
        ({"hull": HULL | TONE | {"interval_s": 15}}, {"kind": "ekf"}, ["interval-mismatch"]),
        ({"hull": HULL, "buoy": BUOY | {"platform": "function"}}, {"kind": "ekf"}, ["ranges-impossible"]),
    ],
)
def test_lint_reports_the_expected_codes_for_sensor_settings(workspace, sensors, estimator, expected_codes):
    plan = write_plan(workspace, ONE_LEG | {"sensors": sensors}, {"it": estimator})
    assert [problem.code for problem in tma.validate(plan)[plan] if problem.code != "missing-pin"] == expected_codes


def test_a_network_is_refused_several_sensors(workspace):
    dataset = {"ranges": {"extends": "iter3", "sensors": {"hull": {}, "buoy": BUOY}}}
    with pytest.raises(tma.Refusal) as refusal:
        workspace.write_variant("network", "b", dataset=dataset)
    assert set(get_error_codes(refusal)) == {"unread-measurements"}


def test_a_plan_with_every_sensor_option_passes_g0_and_is_scored_from_its_first_rows(workspace):
    error_settings = {"bias_deg": [-0.2, 0.2], "outliers": {"share": 0.01, "sigma_deg": 3}, "student_t_dof": 5}
    sensors = MIXED["sensors"] | {"hull": HULL | TONE | error_settings}
    ranges = {"extends": "iter1", "ownship_speed_kt": 0, "process_noise_m2_s3": 1e-4, "sensors": sensors}
    scoring = {"whole_track": True, "points": ["start+120", "final"]}
    tma.pin(plan := write_plan(workspace, ranges, {"imm": {"kind": "imm"}}, scoring=scoring))
    result = tma.apply(plan, jobs=1)
    assert result.passed and any("frequency" in check["name"] for check in result.verdicts[0]["checks"])
    early = [
        row
        for row in result.metrics
        if (row["point"], row["slice"], row["metric"]) == ("start+120", "all", "range_pct")
    ]
    assert {row["estimator"] for row in result.metrics} == {"imm"}, "These errors have no bound."
    assert early[0]["n"] == 30 and early[0]["value"] < 20


def test_g0_solves_long_scenarios_in_small_batches(workspace):
    plan = write_plan(workspace, {"extends": "phase4", "samples": 100_000}, {})
    problem = tma.load_plan(plan, to_run=False).graph["gate/G0"].settings["problem"]
    assert [len(batch.observations.time_s) for batch in self_test._simulate_batches(problem)] == [200_000] * 10
    findings = list(self_test._check_least_squares(next(self_test._simulate_batches(problem))))
    assert findings and all(value <= limit for _, value, limit in findings)
