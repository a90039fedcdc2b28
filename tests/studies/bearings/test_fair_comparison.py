"""Tuning fits each trial, a trained estimator must beat a control, and the causality check covers dropouts."""

import shutil
from zipfile import ZipFile

import pytest

import tma
from tests.helpers.user_estimators import apply_plan, get_range_error_pct, write_estimator
from tests.helpers.workspaces import REPOSITORY, get_executed_stages
from tma.cli.plans import _print_result

pytestmark = pytest.mark.usefixtures("eager_workers")

RELEASED, JUDGED_RECORD = REPOSITORY / "tests/fixtures/released", "experiments/judged/001-779ade6a"
FIT_RANGE = """
def fit(train, validation, folder, *, rng, scale):
    (folder / "range.txt").write_text(str(6000 * scale))
"""
# `estimate` returns the mean track, moved by `gain` of the way to the measured bearing.
MEAN_TRACK = """
import numpy as np
import tma

def fit(train, validation, folder, *, rng, source, gain):
    observations, truth = {"train": train, "validation": validation}[source]
    tracks = (truth.y_m + 1j * truth.x_m).reshape(observations.scenarios, -1)
    np.save(folder / "track.npy", tracks.mean(axis=0))

def estimate(observations, *, rng, folder, source, gain):
    ownship = observations.own_y_m + 1j * observations.own_x_m
    offset = np.load(folder / "track.npy")[: len(ownship)] - ownship
    track = ownship + offset * np.exp(1j * gain * np.angle(np.exp(1j * observations.bearing_rad) / offset))
    return tma.Estimates.from_states(observations, np.stack([track.imag, track.real, *np.ones((2, len(track)))], 1))
"""
INTERPOLATE_DROPOUTS = """
import numpy as np
import tma

def estimate(observations, *, rng):
    time_s, is_valid = observations.time_s, ~np.isnan(observations.bearing_rad)
    east_m = 5000 * np.interp(time_s, time_s[is_valid], np.sin(observations.bearing_rad[is_valid]))
    return tma.Estimates.from_states(observations, np.stack([east_m, *np.ones((3, len(time_s)))], axis=1))
"""
USER_ESTIMATOR = {"kind": "python", "function": "mine.py:estimate"}
FITTED_ESTIMATOR = USER_ESTIMATOR | {"fit": "mine.py:fit"}
FIXED_GEOMETRY = {"extends": "leong-2", "process_noise_m2_s3": 9e-6}
RANDOM_GEOMETRY = {"extends": "leong-2", "target": {"range_km": [5, 20], "bearing_deg": [0, 360]}}
ROLES = {"candidate": "mine", "reference": "naive"}
USER_GATE = """
schema_version: 1
roles: {network: {}}
checks: [{kind: absolute, of: network, measure: position_m, point: final, below: 1000}]
"""


def write_plan(workspace, splits, estimators, evaluations, **settings):
    dataset = {"seed": 9001, "ranges": "iter3", "splits": splits}
    return workspace.write_variant(
        "classical",
        "fair",
        dataset=dataset,
        estimators={"classical": None, **estimators},
        evaluations=evaluations,
        **settings,
    )


def write_tuned_plan(workspace, grid):
    write_estimator(
        workspace, "plans/mine.py", "return float((settings['folder'] / 'range.txt').read_text())", FIT_RANGE
    )
    tuning = {"mine": {"grid": grid, "minimise": {"measures": "range_pct", "points": "final"}}}
    estimators = {"naive": None, "mine": FITTED_ESTIMATOR | {"settings": {"scale": 50}}}
    return write_plan(workspace, {"train": 4, "validation": 20}, estimators, [{"split": "validation"}], tuning=tuning)


def apply_mean_track(workspace, evaluations, ranges=FIXED_GEOMETRY, train_ranges=None, source="train", gain=0):
    """Return the result and its gates' verdicts."""
    workspace.write("plans/mine.py", MEAN_TRACK)
    splits = {name: {"size": 200, "ranges": ranges} for name in ("train", "validation", "test")}
    splits["train"]["ranges"] = train_ranges or ranges
    splits["random"] = {"size": 20, "role": "train", "ranges": RANDOM_GEOMETRY}  # So that `naive` memorises nothing.
    estimators = {
        "mine": FITTED_ESTIMATOR | {"settings": {"source": source, "gain": gain}},
        "naive": {"train_split": "random"},
    }
    result = apply_plan(write_plan(workspace, splits, estimators, evaluations))
    return result, [verdict for verdict in result.verdicts if "roles" in verdict]


def assert_capped_by_control(verdict):
    assert all(check["result"] == "pass" for check in verdict["checks"] if check["effect"] == "decides")
    assert verdict["verdict"] == "inconclusive"
    assert "A control that reads no measurement" in verdict["notes"][0]
    assert "train on the problem's randomised version" in verdict["notes"][0]


def test_tuning_fits_each_trial_and_records_the_chosen_fit(workspace):
    plan = write_tuned_plan(workspace, {"settings.scale": [20, 1], "ignore_prior": [False, True]})
    result = apply_plan(plan)
    tuning = tma.verify(result.experiment).read("tuning/mine.json")
    assert tuning["chosen"] == {"settings.scale": 1, "ignore_prior": False}
    assert ZipFile(result.experiment / "fitted/mine/fitted.zip").read("range.txt") == b"6000"
    assert get_range_error_pct(result) == pytest.approx(tuning["trials"][2]["score"])
    assert {name for name in get_executed_stages(result) if name.startswith("fit/mine~")} == {
        "fit/mine~1",
        "fit/mine~3",
    }
    shutil.rmtree(".tma")
    assert not [name for name in get_executed_stages(apply_plan(plan)) if name.startswith("fit/mine~")]


def test_tuning_a_setting_that_fit_cannot_see_keeps_a_single_fit(workspace):
    graph = tma.load_plan(write_tuned_plan(workspace, {"ignore_prior": [False, True]})).graph
    assert [name for name in graph if name.startswith("fit/")] == ["fit/mine"]


def test_the_mean_training_track_passes_no_gate_on_a_fixed_geometry(workspace):
    workspace.write("registry/gates/close.yaml", USER_GATE)
    evaluations = [
        {"split": "test", "gate": "better", "roles": ROLES},
        {"split": "test", "gate": "better-with-hindsight", "roles": ROLES, "measures": "rtams_m"},
        {"split": "test", "gate": "close", "roles": {"network": "mine"}},
    ]
    for verdict in apply_mean_track(workspace, evaluations)[1]:
        assert_capped_by_control(verdict)
        assert "fitted_on_split" not in verdict


def test_a_gain_from_bearings_that_is_smaller_than_the_gain_from_memorising_does_not_pass(workspace):
    evaluation = {"split": "validation", "gate": "better", "roles": ROLES, "measures": "position_m"}
    _, (verdict,) = apply_mean_track(workspace, [evaluation], FIXED_GEOMETRY | {"bearing_sigma_deg": 0.1}, gain=1)
    assert_capped_by_control(verdict)
    assert verdict["controls"][0]["upper"] < 0.9


def test_a_fit_to_the_gated_split_is_capped_and_reported(workspace, capsys):
    evaluation = {"split": "validation", "gate": "better", "roles": ROLES}
    result, (verdict,) = apply_mean_track(workspace, [evaluation], train_ranges=RANDOM_GEOMETRY, source="validation")
    _print_result(result)
    (report,) = tma.write_report(result.experiment, "markdown")
    for text in (capsys.readouterr().out, report.read_text(), str(tma.verify(result.experiment).verdicts)):
        assert "of mine was given this split's truth" in text
    assert_capped_by_control(verdict)
    assert "fitted to the split 'validation'" in verdict["notes"][0]


def test_an_estimator_that_gains_from_bearings_passes(workspace):
    source = "return np.load(settings['folder'] / 'range.npy')"
    fit = "def fit(train, validation, folder, *, rng): np.save(folder / 'range.npy', np.median(train.range_m))"
    write_estimator(workspace, "plans/mine.py", source, fit)
    workspace.write("registry/gates/close.yaml", USER_GATE.replace("1000", "100000"))
    ranges = {"extends": "leong-2", "target": {"bearing_deg": [0, 360], "speed_kt": 1}}
    splits = {name: {"size": 200, "ranges": ranges} for name in ("train", "validation")}
    evaluation = {"split": "validation", "gate": "close", "roles": {"network": "mine"}}
    result = apply_plan(write_plan(workspace, splits, {"naive": None, "mine": FITTED_ESTIMATOR}, [evaluation]))
    assert result.passed and [len(verdict.get("controls", [])) for verdict in result.verdicts] in ([0, 1], [1, 0])


def test_the_control_of_a_hybrid_uses_the_training_problem_of_its_frozen_network(workspace):
    record = shutil.copytree(RELEASED / JUDGED_RECORD, workspace.root / JUDGED_RECORD)
    weights = tma.verify(record).models["lstm"]["weights_sha256"]
    parent = {"record": f"../{JUDGED_RECORD}", "model": "lstm", "weights_sha256": weights}
    hybrid = {"kind": "switch_hybrid", "network": "lstm", "classical": "ekf"}
    plan = write_plan(
        workspace,
        {"train": 4, "validation": 4},
        {"ekf": {"kind": "ekf"}, "mine": hybrid},
        [{"split": "validation", "gate": "better", "roles": ROLES}],
        models={"lstm": {"parent": parent, "frozen": True}},
        feature_set="sightline",
    )
    graph = tma.load_plan(plan).graph
    gate = graph["gate/better/validation"]
    (split,) = gate.settings["controls"]["mine"]
    assert graph[gate.inputs[f"control/{split}"]].settings["ranges"]["samples"] == [90, 96]


@pytest.mark.parametrize("seed", range(9001, 9004))
def test_interpolating_dropouts_is_refused_as_not_causal(workspace, seed):
    workspace.write("plans/mine.py", INTERPOLATE_DROPOUTS)
    ranges = {"extends": "iter3", "dropout_share": 0.01}
    splits = {"train": 4, "validation": {"size": 20, "seed": seed, "ranges": ranges}}
    evaluation = {"split": "validation", "gate": "better", "roles": ROLES}
    with pytest.raises(tma.Refusal, match="not-causal"):
        apply_plan(write_plan(workspace, splits, {"mine": USER_ESTIMATOR}, [evaluation]))
