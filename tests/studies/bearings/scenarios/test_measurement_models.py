"""Range, elevation, users' measurement models and three dimensions, in the simulator and in plans."""

import json
import shutil

import numpy as np
import pytest
import yaml
from scipy import stats

import tma
from tests.helpers.sensor_problems import BUOY, HULL, IN_THREE_DIMENSIONS, ONE_LEG, WITH_RANGE
from tests.helpers.workspaces import REPOSITORY, get_error_codes, get_executed_stages, replace_in_file
from tma.studies.bearings import storage
from tma.studies.bearings.scoring.errors import EstimateErrors
from tma.studies.bearings.scoring.settings import build_scoring
from tma.studies.bearings.views.benchmark import build_benchmark_sections
from tma.studies.bearings.views.charts import build_chart
from tma.studies.bearings.views.results import SplitResults
from tma.tracking import Elevation, Range
from tma.units import DEGREE, KNOT

EXAMPLES = REPOSITORY / "plans" / "examples"
TIME_DIFFERENCE = {"function": "time_difference.py:TimeDifference", "settings": {"east_m": -1500, "north_m": 0}}
TIME_DIFFERENCE |= {"sigma": 5e-3}
RANGE_ONLY = {"bearings": False, "range": {"sigma_m": 30}}
VERTICAL_SDS = {"height_sd_m": 100, "vertical_speed_sd_mps": 2}
POLAR_PRIOR = {"kind": "about_truth", "range_sd_km": 1, "speed_sd_kt": 2, "course_sd_deg": 20}
CARTESIAN_PRIOR = {"kind": "cartesian", "east_km": 4, "north_km": 2, "position_sd_km": 1, "velocity_sd_kt": 9}
USER_SOURCE = """
from dataclasses import dataclass
import numpy as np, tma
from tma.tracking import MeasurementModel

@dataclass(frozen=True)
class Vector(MeasurementModel):
    def predict_measurement(self, target, sensor):
        return target.x_m, target.y_m

@dataclass(frozen=True)
class Root(MeasurementModel):
    def predict_measurement(self, target, sensor):
        return np.sqrt(3000 - target.x_m)

def climb(rng, *, logs):
    time_s = np.arange(0.0, 100, 10)
    zeros = 0 * time_s
    log = tma.SensorLog(zeros, x_m=zeros, y_m=zeros, z_m=zeros + 7, measurements={"range": time_s})
    heights = {"target_z_m": 4000 + 2 * time_s, "sensors": {"radar": log} if logs else None}
    return tma.Engagement(time_s, zeros, zeros, zeros, zeros + 3000, 50, **heights)
"""


@pytest.fixture
def workspace(workspace):
    for directory in (workspace.root, workspace.root / "plans"):
        shutil.copy(EXAMPLES / "time_difference.py", directory)
    workspace.write("mine.py", USER_SOURCE)
    return workspace


def build_model_problem(**overrides):
    return ONE_LEG | {"sensors": {"hull": HULL | {"measurements": {"tdoa": TIME_DIFFERENCE | overrides}}}}


def dump_plan(ranges, estimators, split="validation", size=200, **overrides):
    plan = {"schema_version": 1, "id": "a", "dataset": {"seed": 61, "ranges": ranges, "splits": {split: size}}}
    plan |= {"estimators": estimators, "evaluations": [{"split": split}], **overrides}
    return yaml.safe_dump(json.loads(json.dumps(plan)))  # Without YAML aliases.


def test_each_measurement_is_its_true_value_plus_independent_noise():
    observations, truth = scenarios = tma.simulate(IN_THREE_DIMENSIONS, 100, seed=62)
    np.testing.assert_equal(tma.simulate(IN_THREE_DIMENSIONS, 2, seed=62), scenarios.take(np.arange(2)))
    sensors, heights, (elevation, range_) = observations.sensors, observations.heights, observations.measurements
    is_tower = sensors.number == 1
    assert observations.models == (Elevation(), Range()) and set(observations.time_s[is_tower] % 30) == {0}
    assert heights.sensor_z_m == pytest.approx(np.where(is_tower, 50, 200 - 0.1 * observations.time_s))
    assert stats.kstest(truth.z_m[observations.starts[:-1]], "uniform", (1000, 1000)).pvalue > 0.01
    assert np.isnan(range_.value).tolist() == (~is_tower).tolist()
    offset = np.array([truth.x_m - sensors.x_m, truth.y_m - sensors.y_m, truth.z_m - heights.sensor_z_m])
    range_m = np.linalg.norm(offset, axis=0)
    assert elevation.sigma == pytest.approx(np.where(is_tower, 0.2, 0.5) * DEGREE)
    elevation_errors = (elevation.value - np.arcsin(offset[2] / range_m)) / elevation.sigma
    range_errors = (range_.value - range_m)[is_tower] / 30
    assert all(stats.kstest(errors, "norm").pvalue > 0.01 for errors in (elevation_errors, range_errors))
    assert abs(np.corrcoef(elevation_errors[is_tower], range_errors)[0, 1]) < 0.05


def test_another_measurement_leaves_the_bearings_unchanged_and_has_its_own_dropouts():
    ranges = {"extends": "iter3", "dropout_share": 0.2}
    baseline = tma.simulate(ranges, 50, seed=63).observations
    sensors = {"radar": {"range": {"sigma_m": 30, "dropout_share": 0.5}}}
    observations = tma.simulate(ranges | {"sensors": sensors}, 50, seed=63).observations
    np.testing.assert_equal(observations._replace(measurements=()), baseline)
    has_range, has_bearing = ~np.isnan(observations.measurements[0].value), ~np.isnan(observations.bearing_rad)
    assert not has_range[~has_bearing].any() and has_range[has_bearing].mean() == pytest.approx(0.5, abs=0.03)


def test_a_problem_without_bearings_has_no_bearing_noise_to_slice_by():
    ranges = {"extends": "iter3", "sensors": {"radar": RANGE_ONLY}}
    observations = tma.simulate(ranges, 20, seed=63).observations
    assert np.isnan(observations.bearing_rad).all() and not observations.sigma_rad.any()
    assert np.isfinite(observations.measurements[0].value).mean() > 0.9


def test_process_noise_and_the_prior_extend_to_height():
    ranges = IN_THREE_DIMENSIONS | {"duration_s": 60, "score_from_s": 30, "prior": POLAR_PRIOR | VERTICAL_SDS}
    steady, noisy = (tma.simulate(ranges | {"process_noise_m2_s3": q}, 1000, seed=64) for q in (0, 0.01))
    (observations, truth), starts = steady, steady.observations.starts
    drift_mps = (np.array(noisy.truth) - np.array(truth))[[2, 3, 5]][:, starts[1:] - 1]
    assert np.cov(drift_mps) / 0.6 == pytest.approx(np.eye(3), abs=0.15)
    errors = observations.prior.mean[:, 4:] - np.array(truth[4:]).T[starts[:-1]]
    assert errors.std(axis=0) == pytest.approx([100, 2], rel=0.1)
    assert observations.prior.covariance[0, 4:] == pytest.approx(np.diag([0, 0, 0, 0, 100**2, 2**2])[4:])
    prior = CARTESIAN_PRIOR | VERTICAL_SDS | {"height_m": 1500}
    assert tma.simulate(ranges | {"prior": prior}, 1, seed=64).observations.prior.mean.tolist() == [
        [4000, 2000, 0, 0, 1500, 0]
    ]


def test_a_function_may_supply_heights_and_measurements(workspace):
    ranges = {"kind": "python", "function": "mine.py:climb", "bearing_sigma_deg": 1, "settings": {"logs": False}}
    ranges |= {"sensors": {"radar": {"range": {"sigma_m": 0}}}}
    with pytest.raises(tma.Failure, match="found target_z_m, which is used only if the plan has `heights: true`"):
        tma.simulate(ranges, 1, seed=1)
    observations, truth = tma.simulate(ranges | {"heights": True}, 2, seed=1)
    assert observations.measurements[0].value[0] == 5000 and truth.vz_mps == pytest.approx(2)
    ranges |= {"heights": True, "measured_by": "function", "settings": {"logs": True}}
    radar = {"platform": "function", "range": {"sigma_m": 9}}
    observations = tma.simulate(ranges | {"sensors": {"radar": radar}}, 2, seed=1).observations
    np.testing.assert_equal(observations.measurements[0].value, observations.time_s)
    assert set(observations.heights.sensor_z_m) == {7}
    with pytest.raises(tma.Failure, match=r"expected the measurements \['range', 'elevation'\] of 'radar'"):
        tma.simulate(ranges | {"sensors": {"radar": radar | {"elevation": {"sigma_deg": 1}}}}, 1, seed=1)


@pytest.mark.parametrize(
    ("overrides", "expected_codes"),
    [
        (WITH_RANGE, []),
        ({"sensors": {"radar": RANGE_ONLY}}, ["ranges-unobservable"]),
        ({"sensors": {"radar": RANGE_ONLY, "buoy": BUOY | RANGE_ONLY}}, []),
        ({"sensors": {"radar": RANGE_ONLY, "buoy": BUOY | RANGE_ONLY}, "prior": POLAR_PRIOR}, ["ranges-impossible"]),
        ({"sensors": {"camera": HULL | {"elevation": {"sigma_deg": 1}}}}, ["ranges-unobservable"]),
        (IN_THREE_DIMENSIONS | {"sensors": {"hull": HULL, "buoy": BUOY}}, ["ranges-unobservable"]),
        (IN_THREE_DIMENSIONS | {"prior": POLAR_PRIOR | {"height_sd_m": 1}}, ["missing-key"]),
        (WITH_RANGE | {"prior": POLAR_PRIOR | {"height_sd_m": 1}}, ["ranges-impossible"]),
        ({"sensors": {"hull": HULL | {"measurements": {"range": TIME_DIFFERENCE}}}}, ["name-clash"]),
        ({"sensors": {"hull": HULL | {"measurements": dict.fromkeys("ab", TIME_DIFFERENCE)}}}, ["name-clash"] * 2),
        (build_model_problem(function="absent.py:TimeDifference"), ["unknown-reference"]),
        (build_model_problem(function="time_difference.py:Absent"), ["unknown-reference"]),
    ],
)
def test_lint_reports_the_expected_codes(workspace, overrides, expected_codes):
    try:
        tma.load_plan(workspace.write("plans/a.yaml", dump_plan(ONE_LEG | overrides, {})), to_run=False)
    except tma.Refusal as refusal:
        assert [problem.code for problem in refusal.problems] == expected_codes
    else:
        assert not expected_codes


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"function": "time_difference.py:compute_length"}, "time_difference.py:compute_length to be a subclass"),
        ({"settings": {"east_m": 1, "nort_m": 1}}, "TimeDifference in `settings`, found 'nort_m'\n.*'north_m'"),
        ({"settings": {"east_m": 1}}, "'north_m' in the `settings` of time_difference.py:TimeDifference"),
        ({"function": "mine.py:Vector", "settings": {}}, "Vector cannot be used: predict_measurement returned"),
        ({"function": "mine.py:Root", "settings": {}}, "Root predicts nan for target="),
    ],
)
def test_the_error_for_a_bad_model_names_it(workspace, overrides, message):
    with pytest.raises(tma.Refusal, match=message):
        tma.simulate(build_model_problem(**overrides), 1, seed=1)


def test_whatever_cannot_read_or_write_the_measurements_refuses_them(workspace):
    estimator = {"kind": "python", "function": "own.py:guess", "reads": ["sensors", "frequency", "measurements"]}
    with pytest.raises(tma.Refusal, match="unread-measurements: 'it' cannot use motion in three dimensions"):
        tma.pin(workspace.write("plans/a.yaml", dump_plan(IN_THREE_DIMENSIONS, {"it": estimator})))
    dataset = {"ranges": {"extends": "iter3", "sensors": WITH_RANGE["sensors"]}}
    with pytest.raises(tma.Refusal) as refusal:
        workspace.write_variant("network", "b", dataset=dataset)
    assert set(get_error_codes(refusal)) == {"unread-measurements"}
    for file in ("scenario.csv", "scenario.rep"):
        with pytest.raises(tma.Refusal, match="cannot hold measurements other than bearing and frequency"):
            tma.export_scenario(tma.simulate(WITH_RANGE, 1, seed=1), 0, file)


def test_three_dimensions_are_stored_and_scored(tmp_path):
    observations, truth = scenarios = tma.simulate(IN_THREE_DIMENSIONS, 3, seed=65)
    storage.write_scenarios(tmp_path, scenarios, 0, 0)
    np.testing.assert_equal(storage.open_scenarios(tmp_path, observations.models), scenarios)
    covariances = np.tile(np.diag([9.0, 1, 1, 1, 4, 1]), (len(truth.x_m), 1, 1))
    estimates = tma.Estimates.from_states(observations, np.add(np.transpose(truth), [30, 0, 0, 0, 40, 2]), covariances)
    storage.write_estimates(tmp_path, estimates, 0, len(estimates.up_m))
    stored, rows = storage.read_estimates(tmp_path, slice(None)), observations.scored_rows
    errors = EstimateErrors(storage.open_scenarios(tmp_path), rows, stored, build_scoring({}))
    assert errors.position_m == pytest.approx(50, rel=1e-4) and errors.nees == pytest.approx(504, rel=1e-4)
    assert errors.velocity_mps == pytest.approx(2, rel=1e-4) and errors.speed_kt * KNOT == pytest.approx(0, abs=1e-5)
    assert errors.range_bias_pct == pytest.approx(100 * (estimates.range_m / scenarios.range_m[rows] - 1), abs=1e-4)


@pytest.mark.parametrize("ranges", [WITH_RANGE, IN_THREE_DIMENSIONS])
def test_the_disk_space_estimate_counts_every_stored_column(workspace, tmp_path_factory, ranges):
    plan = workspace.write("plans/a.yaml", dump_plan(ranges, {"it": {"kind": "ekf"}}, size=3))
    graph, scenarios = tma.load_plan(plan, to_run=False).graph, tma.simulate(ranges, 3, seed=65)
    storage.write_scenarios(directory := tmp_path_factory.mktemp("data"), scenarios, 0, 0)
    sample_count = 3 * 121 * len(ranges["sensors"])  # The estimate assumes that every sensor reports at every sample.
    stored_row_bytes = sum(file.stat().st_size for file in directory.iterdir()) / len(scenarios.truth.x_m)
    assert graph["data/validation"].disk_bytes / sample_count == pytest.approx(stored_row_bytes, abs=1)
    assert graph["estimate/it/validation"].disk_bytes / sample_count == (40 if ranges is WITH_RANGE else 72)


def test_each_cell_of_a_sweep_has_the_nees_band_of_its_dimensions(workspace):
    ownship = ONE_LEG["ownship"] | {"legs": [{"duration_s": 400, "turn_deg": 90}]}
    sweep = {"dataset.ranges.sensors": [WITH_RANGE["sensors"], {"radar": HULL | {"elevation": {"sigma_deg": 0.5}}}]}
    scoring = {"curves": ["nees"], "headline": {"lost_pct": "final", "nees": "final"}}
    ranges, estimators = ONE_LEG | {"ownship": ownship, "sensors": {"radar": HULL}}, {"it": {"kind": "least_squares"}}
    tma.pin(plan := workspace.write("plans/a.yaml", dump_plan(ranges, estimators, sweep=sweep, scoring=scoring)))
    record = tma.verify(tma.apply(plan, jobs=1, page=False).experiment)
    bands = {series.name: series for series in build_chart(record, "nees", "time", None, None, []).series[-2:]}
    assert {name: set(band.values) for name, band in bands.items()} == {
        "Consistent in 2D, 200 runs": {4},
        "Consistent in 3D, 200 runs": {6},
    }
    band = build_chart(record, "nees", "sensors", None, None, []).series[-1]
    assert (band.x, band.values) == ([0.5, 30], [6, 4]) and band.upper[1] < band.lower[0]  # x is the swept σ.
    (section,) = build_benchmark_sections(SplitResults(record, "validation"))
    assert "3.62 to 4.40 in 2D and 5.53 to 6.49 in 3D" in section.note
    assert not any(cell.endswith((" +", " −")) for row in section.table.rows for cell in row)


def test_a_users_model_is_user_code_in_exactly_the_stages_that_call_it(workspace):
    estimators = {"mine": {"kind": "python", "function": "own.py:guess", "reads": ["measurements"], "causal": True}}
    estimators |= {"ekf": {"kind": "ekf"}}
    gate = {"split": "test", "gate": "better", "roles": {"candidate": "mine", "reference": "ekf"}}
    tuning = {"ekf": {"grid": {"noise_inflation": [1, 2]}, "minimise": {"measures": "range_pct", "points": "final"}}}
    dataset = {"seed": 61, "ranges": build_model_problem(), "splits": {"validation": 20, "test": 200}}
    plan = workspace.write(
        "plans/a.yaml", dump_plan(None, estimators, dataset=dataset, tuning=tuning, evaluations=[gate])
    )
    replace_in_file(workspace.root / "plans/time_difference.py", "import math", "raise SystemExit")
    graph = tma.load_plan(plan, to_run=False).graph
    callers = {
        name for name, stage in graph.items() if "plans/time_difference.py:TimeDifference" in stage.user_functions
    }
    assert callers == {name for name in graph if name.startswith(("data", "estimate", "tune", "causal", "bound"))}
    assert all(graph[name].threads for name in callers) and "TimeDifference" not in str(graph["gate/G0"].settings)


def test_renaming_a_models_file_leaves_the_test_problem_unchanged(workspace):
    shutil.copy(EXAMPLES / "time_difference.py", workspace.root / "plans/renamed.py")
    spends = []
    for file in ("time_difference.py", "renamed.py"):
        text = dump_plan(build_model_problem(function=f"{file}:TimeDifference"), {"it": {"kind": "ekf"}}, "test")
        spends.append(tma.load_plan(workspace.write("plans/a.yaml", text), to_run=False).graph["score/it/test"].spend)
    assert spends[0] == spends[1]


@pytest.mark.slow
def test_a_users_model_is_recorded_and_is_part_of_the_claim(workspace):
    plan = workspace.write("plans/a.yaml", dump_plan(build_model_problem(), {"it": {"kind": "least_squares"}}, "test"))
    tma.pin(plan)
    record_directory = tma.apply(plan, page=False).experiment
    assert (record_directory / "code/plans/time_difference.py").read_text() == (
        EXAMPLES / "time_difference.py"
    ).read_text()
    assert not get_executed_stages(tma.apply(plan, page=False))
    residual = "    def compute_residual(self, measured, predicted):\n        return 0.0\n\n    def predict_"
    replace_in_file(workspace.root / "plans/time_difference.py", "    def predict_", residual)
    assert "test-spent" in [problem.code for problem in tma.validate(plan)[plan]]


@pytest.mark.parametrize("name", ["time-difference", "angles-3d", "range"])
def test_least_squares_reaches_the_bound_and_covers_the_truth(workspace, name):
    example = {} if name == "range" else yaml.safe_load((EXAMPLES / f"{name}.yaml").read_text())
    ranges = example["dataset"]["ranges"] if example else WITH_RANGE
    estimators = {"it": example["estimators"]["least_squares"] if example else {"kind": "least_squares"}}
    tma.pin(plan := workspace.write("plans/a.yaml", dump_plan(ranges, estimators, size=800)))
    values = {
        (row["estimator"], row["metric"]): row["value"]
        for row in tma.apply(plan, jobs=1, page=False).metrics
        if (row["slice"], row["point"]) == ("all", "final") and row["statistic"] in ("rms", "rate")
    }
    assert values["it", "position_m"] == pytest.approx(values["cramer-rao", "position_m"], rel=0.1)
    assert 86 <= values["it", "cover90_pct"] <= 94
