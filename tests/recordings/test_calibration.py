import json

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from typer.testing import CliRunner

import tma
from tma.cli.main import app

STATIONS_M, BIASES_DEG = np.array([0, 2000j, 2500 + 1000j]), np.array([6.0, -4.0, 1.0])


def write_fixes(path, source_count, seed):
    """Write three stations' bearings of each source. They have σ = 2°, a bias each, and 10% of outliers at C."""
    rng = np.random.default_rng(seed)
    sources_m = rng.uniform(500, 1500, (source_count, 2)) @ [[1], [1j]]
    bearings_deg = np.angle(sources_m - STATIONS_M, deg=True) + rng.normal(BIASES_DEG, 2, (source_count, 3))
    bearings_deg[::10, 2] += rng.uniform(60, 300, len(bearings_deg[::10]))
    columns = {
        "label": np.char.add("S", np.arange(source_count).astype(str))[:, None],
        "station": np.array(list("ABC")),
    }
    columns |= {"x": STATIONS_M.imag, "y": STATIONS_M.real, "bearing": bearings_deg % 360}
    columns |= {"target_x": sources_m.imag, "target_y": sources_m.real}
    table = {name: np.broadcast_to(column, bearings_deg.shape).ravel() for name, column in columns.items()}
    pd.DataFrame(table).to_csv(path, index=False)
    return path


def test_the_command_measures_each_sensor_and_its_file_sharpens_the_fixes(tmp_path):
    arguments = ["calibrate", str(write_fixes(tmp_path / "known.csv", 200, 0)), "--json", "--label", "S*"]
    result = CliRunner().invoke(app, [*arguments, "--output", str(tmp_path / "sensors.yaml")], catch_exceptions=False)
    sensors = pd.DataFrame(json.loads(result.stdout)["sensors"])
    assert sensors.bias_deg.tolist() == pytest.approx(BIASES_DEG, abs=0.5)
    assert sensors.sigma_deg.tolist() == pytest.approx([2, 2, 2], rel=0.15)
    assert sensors.outlier_fraction.tolist() == pytest.approx([0, 0, 0.1], abs=0.02)

    unknown = write_fixes(tmp_path / "unknown.csv", 30, 1)
    default, calibrated = (
        np.median(
            [(abs(s.errors.range_pct), s.position.region.area_m2) for s in solutions.values() if s.observable], axis=0
        )
        for solutions in (
            tma.solve_each_label(unknown, jobs=1, calibration=path) for path in (None, tmp_path / "sensors.yaml")
        )
    )
    assert (calibrated < default / 2).all()


def test_a_dense_series_is_split_into_white_noise_and_wander():
    rng, time_s = np.random.default_rng(0), np.arange(20_000.0)
    wander_deg = lfilter([2 * np.sqrt(1 - np.exp(-2 / 30))], [1, -np.exp(-1 / 30)], rng.normal(size=len(time_s)))
    truth = tma.Truth(0 * time_s, 0 * time_s + 5000, 0 * time_s, 0 * time_s)
    recording = tma.Recording(time_s, 0 * time_s, 0 * time_s, rng.normal(-3, 1, len(time_s)) + wander_deg, truth=truth)
    model = tma.calibrate(recording)["*"].model
    assert (model.bias_deg, model.sigma_deg, model.wander_deg) == pytest.approx((-3, 1, 2), rel=0.12)
    assert model.wander_time_s == pytest.approx(30, rel=0.4)


def test_a_plan_takes_the_calibration_as_its_sensors(tmp_path):
    (tmp_path / "registry").mkdir()
    (tmp_path / "sensors.yaml").write_text("schema_version: 1\nsensors: {SONAR: {bias_deg: 3, sigma_deg: 1}}\n")
    (tmp_path / "plan.yaml").write_text(
        "schema_version: 1\nid: calibrated\ndataset: {seed: 5, ranges: iter3, splits: {validation: 2}}\n"
        "estimators: {it: {kind: reconstruction, calibration: sensors.yaml}}\nevaluations: [{split: validation}]\n"
    )
    tma.pin(tmp_path / "plan.yaml")
    settings = tma.load_plan(tmp_path / "plan.yaml").cells[0].settings["estimators"]["it"]
    assert "calibration" not in settings and settings["sensors"][0]["bias_deg"] == 3

    observations = tma.simulate("iter3", 1, seed=5).observations
    biased = observations._replace(bearing_rad=observations.bearing_rad + np.radians(3))
    actual = tma.estimate(biased, "reconstruction", effort=0.2, calibration=str(tmp_path / "sensors.yaml"))
    expected = tma.estimate(observations, "reconstruction", effort=0.2, sensors=[{"sigma_deg": 1}])
    np.testing.assert_allclose(actual.east_m, expected.east_m, rtol=1e-3)


def test_bad_input_is_refused_and_no_other_file_is_overwritten(tmp_path):
    known, plan = write_fixes(tmp_path / "known.csv", 20, 0), tmp_path / "plan.yaml"
    plan.write_text("schema_version: 1\nsensors: {A: {bias: 3}}\n")
    with pytest.raises(tma.Refusal, match="overwrites-data"):
        tma.calibrate(known, output=plan)
    with pytest.raises(tma.Refusal, match="bias_deg"):
        tma.solve(known, label="S1", calibration=plan)
    with pytest.raises(tma.Refusal, match="no-truth"):
        tma.calibrate(known, truth="none")
    with pytest.raises(tma.Refusal, match="too-few-bearings"):
        tma.calibrate(known, label="S1")
