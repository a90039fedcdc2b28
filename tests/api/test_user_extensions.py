"""User-defined estimators, scenarios, tunings and recordings."""

import shutil

import pytest

import tma
from tests.helpers.workspaces import REPOSITORY, get_executed_stages, replace_in_file


def write_user_plan(workspace, **settings):
    estimators = {"mine": {"kind": "python", "function": "own.py:guess", "settings": settings}}
    gate = {"split": "validation", "gate": "better", "roles": {"candidate": "mine", "reference": "classical"}}
    return workspace.write_variant(
        "classical", "mine", dataset={"splits": {"validation": 200}}, estimators=estimators, evaluations=[gate]
    )


@pytest.mark.slow
def test_a_user_estimator_is_gated_recorded_and_rerun_only_when_its_code_changes(workspace):
    completed = workspace.run("apply", write_user_plan(workspace), "--jobs", 2, status=3)
    assert completed.stderr.startswith("This plan runs the code in plans/own.py, plans/own_constants.py.")
    assert "better on validation for mine: fail" in completed.stdout
    (record,) = tma.list_experiments()
    assert (record.folder / "code/plans/own_constants.py").read_text() == "RANGE_M = 6000\n"

    replace_in_file(workspace.root / "plans/own_constants.py", "6000", "7000")
    stages = {"estimate/mine/validation", "causal/mine/validation", "score/mine/validation", "gate/better/validation"}
    assert get_executed_stages(tma.apply("plans/mine.yaml", page=False)) == stages
    assert tma.reproduce(record.folder, jobs=1).outcome == "identical"


def test_an_estimator_that_reads_one_row_ahead_is_refused(workspace):
    with pytest.raises(
        tma.Refusal, match=r"not-causal: causal/mine/validation: plans/own.py:guess changes its earlier rows"
    ):
        tma.apply(write_user_plan(workspace, peek=1))


def test_every_failure_is_listed_with_the_scenario_and_the_rest_still_runs(workspace):
    estimators = {
        failure_mode: {"kind": "python", "function": "own.py:guess", "settings": {"broken": failure_mode}}
        for failure_mode in ("raises", "shape", "type")
    }
    plan = workspace.write_variant("classical", "broken", estimators=estimators, evaluations=[{"split": "validation"}])
    stderr = workspace.run("apply", plan, "--jobs", 1, status=1).stderr
    assert "score/classical/validation: ran" in stderr
    assert "3 of the stages did not finish" in stderr
    assert stderr.count("plans/own.py:guess on scenario 0 failed") == 3
    assert all(
        text in stderr for text in ("states = states[1000]", "expected states of shape", "to return tma.Estimates")
    )
    assert str(REPOSITORY / "tma") not in stderr


def test_an_estimator_in_an_installed_package(workspace, tmp_path, monkeypatch):
    (tmp_path / "site/kit").mkdir(parents=True)
    (tmp_path / "site/kit/__init__.py").write_text("")
    (tmp_path / "site/kit/fit.py").write_text(
        "import tma\ndef run(observations, *, rng): return tma.estimate(observations, 'least_squares')"
    )
    monkeypatch.syspath_prepend(tmp_path / "site")
    estimators = {"theirs": {"kind": "python", "function": "kit.fit:run"}}
    result = tma.apply(
        workspace.write_variant("classical", "kit", estimators=estimators, evaluations=[{"split": "validation"}]),
        page=False,
    )
    package_values, builtin_values = (
        [row["value"] for row in result.metrics if row["estimator"] == name] for name in ("theirs", "classical")
    )
    assert package_values == builtin_values
    assert (result.experiment / "code/kit/fit.py").exists()


def test_user_scenarios_at_irregular_times(workspace):
    ranges = {"kind": "python", "function": "own.py:orbit", "settings": {"radius_m": 800}, "bearing_sigma_deg": 0.05}
    result = tma.apply(workspace.write_variant("classical", "orbit", dataset={"ranges": ranges}), page=False)
    errors = {
        row["estimator"]: row["value"]
        for row in result.metrics
        if (row["slice"], row["point"], row["metric"], row["statistic"]) == ("all", "final", "position_m", "rms")
    }
    assert errors["classical"] == pytest.approx(errors["cramer-rao"], rel=0.1)
    assert tma.preview("plans/orbit.yaml").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_a_non_causal_backbone_is_refused(workspace):
    models = {"lstm": {"model_kind": "python", "function": "own.py:backbone", "settings": {"padding": "same"}}}
    with pytest.raises(tma.Refusal, match="not-causal: train/lstm"):
        tma.apply(workspace.write_variant("network", "ahead", models=models), smoke=True)


def test_tuning_chooses_on_validation_and_freezes_the_choice(workspace):
    tuning = {
        "classical": {
            "grid": {"max_range_km": [5, 100, 9]},
            "minimise": {"measures": "range_pct.p90", "points": "final"},
        }
    }
    plan = workspace.write_variant("classical", "tuned", tuning=tuning, estimators={"classical": {"max_range_km": 1}})
    record = tma.verify(tma.apply(plan).experiment)
    tuning_result = record.read("tuning/classical.json")
    assert (tuning_result["chosen"], tuning_result["trials"][0]["score"]) == ({"max_range_km": 100}, "inf")
    (scored,) = (
        row
        for row in record.metrics
        if list(row.values())[:6] == ["classical", "validation", "all", "final", "range_pct", "p90"]
    )
    assert scored["value"] == pytest.approx(tuning_result["trials"][1]["score"], rel=1e-4)


def test_recordings_as_data_are_pinned_whatever_their_line_endings_and_resampled_whole(workspace):
    scenarios = tma.simulate({"extends": "iter3", "bearing_sigma_deg": 0, "initial_range_km": 5}, 3, seed=1)
    names = ["a.rep", "b.csv", "c.rep"]
    for index, name in enumerate(names):
        tma.export_scenario(scenarios, index, workspace.root / "plans" / name)
    ranges = {
        "kind": "recordings",
        "recordings": [{"files": name} for name in names],
        "bearing_sigma_deg": 0,
        "added_sigma_deg": 0.2,
    }
    plan = workspace.write_variant(
        "classical",
        "real",
        dataset={"ranges": ranges, "splits": {"train": {"size": 3, "ranges": "iter3"}, "validation": 300}},
    )
    workspace.write("plans/a.rep", (workspace.root / "plans/a.rep").read_bytes().replace(b"\n", b"\r\n"))
    shutil.rmtree(".tma")
    check = tma.apply(plan).verdicts[-1]["checks"][0]
    assert (check["n"], check["result"]) == (3, "inconclusive")
    assert 0 < check["sides"][0] < 2
    tma.export_scenario(scenarios, 1, workspace.root / "plans/a.rep")
    with pytest.raises(tma.Refusal, match="digest-mismatch"):
        tma.apply(plan)
