import json
import shutil
import threading

import pytest

import tma
from tests.helpers.workspaces import REPOSITORY, get_error_codes, get_executed_stages
from tma.engine.cache_keys import CacheKeyBuilder
from tma.errors import Refusal
from tma.learning.trainer import Trainer

PLANS = REPOSITORY / "plans/gravity"


@pytest.mark.parametrize("name", ["a", "b"])
@pytest.mark.slow
def test_smoke_run_of_each_plan(name, eager_workers):
    plan = tma.load_plan(PLANS / f"{name}.yaml")
    result = tma.apply(plan, smoke=True)
    estimators = {row["estimator"] for row in result.metrics if row["slice"] == "recall"}
    assert estimators == {*plan.cells[0].settings["models"], "vae", "simulator"}
    assert {verdict["verdict"] for verdict in result.verdicts} == {"inconclusive"}  # There are too few episodes.


@pytest.mark.slow
def test_cli_smoke_run_trains_a_model_in_a_real_worker(workspace):
    result = workspace.run_json("apply", PLANS / "a.yaml", "--smoke", "--only", "lstm")
    assert {"train/vae", "train/lstm", "score/lstm/probe"} <= get_executed_stages(result)


@pytest.mark.slow
def test_stopped_trainings_resume_to_the_same_weights(workspace, eager_workers, monkeypatch):
    plan = tma.load_plan(workspace.write("plans/mine.yaml", f"extends: {PLANS / 'a.yaml'}\nid: mine\n")).to_smoke_plan()
    uninterrupted = tma.apply(plan, only="lstm", jobs=1).models
    shutil.rmtree(workspace.root / ".tma")
    update_progress, stop = Trainer._update_progress, threading.Event()

    def stop_after_one_step(trainer):
        if trainer.progress.step == 1:
            stop.set()
        update_progress(trainer)

    monkeypatch.setattr(Trainer, "_update_progress", stop_after_one_step)
    while (result := tma.apply(plan, only="lstm", jobs=1, stop=stop)).stopped:
        stop.clear()
    for name in ("vae", "lstm"):
        assert [job["from_step"] for job in result.models[name]["jobs"]] == [0, 1]
        assert result.models[name]["weights_sha256"] == uninterrupted[name]["weights_sha256"]


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ("evaluations: [{split: train}]", "wrong-role"),
        ("evaluations: [{split: probe, estimators: [lstn]}]", "unknown-reference"),
        ("evaluations: [{split: probe, gate: instruments}]", "missing-role"),
        ("evaluations: [{split: probe, gate: better, roles: {candidate: lstm, reference: vae}}]", "gate-unanswerable"),
        ("models: {vae: {}}", "name-clash"),
        ("models: {lstm: {window_frames: 201}}", "out-of-range"),
        ("models: {transformer: {heads: 5}}", "out-of-range"),
        ("vae: {frame_px: 36}", "out-of-range"),
        ("vae: {train_split: other}", "unknown-reference"),
        ("dataset: {seed: 101}", "seed-reserved"),
        ("dataset: {world: {gravity_axis: z}}", "unknown-value"),
        ("dataset: {splits: {probe: {episodes: [{policy: mix, count: 3}]}}}", "out-of-range"),
    ],
)
def test_invalid_plans_are_rejected(workspace, change, code):
    with pytest.raises(Refusal) as error_info:
        tma.load_plan(
            workspace.write("plans/mine.yaml", f"extends: {PLANS / 'a.yaml'}\nid: mine\n{change}\n"), to_run=False
        )
    assert set(get_error_codes(error_info)) == {code}


def test_the_data_are_as_pinned(workspace):
    plan = workspace.write("plans/mine.yaml", f"extends: {PLANS / 'b.yaml'}\nid: mine\n")
    assert tma.pin(plan, jobs=1) == tma.load_plan(PLANS / "b.yaml").pins


def test_vae_sweep_propagates_to_the_model_latents(workspace):
    text = f"extends: {PLANS / 'a.yaml'}\nid: mine\nsweep: {{vae.beta: [1, 2]}}\n"
    plan = tma.load_plan(workspace.write("plans/mine.yaml", text))
    stage = plan.graph["train/lstm@beta=2"]
    assert "latents/train@beta=2" in stage.dependencies
    description = CacheKeyBuilder(plan.context).describe_stage(stage, dict.fromkeys(stage.dependencies, ""))
    assert set(description["inputs"]) == {"train", "validation", "vae"}  # Latents vary by CPU, so are not in the key.
    assert "tma/studies/gravity/stages/latents.py" in description["code"]


@pytest.mark.slow
def test_a_record_is_verified_reported_and_compared(workspace, eager_workers):
    removed_models = dict.fromkeys(("lstm-no-action", "feed-forward", "transformer", "transformer-32"))
    settings = {
        "extends": str(PLANS / "a.yaml"),
        "id": "mine",
        "models": removed_models,
        "evaluations": [{"split": "probe"}],
    }
    record = tma.apply(
        tma.load_plan(workspace.write("plans/mine.yaml", json.dumps(settings))).to_smoke_plan(), jobs=1
    ).experiment
    page = (tma.verify(record).folder / "report.html").read_text()
    assert all(f">{heading}</h2>" in page for heading in ("Recall", "Counterfactual", "Dreams"))
    assert page.count("data:image/png") == 3
    ratios = tma.compare(record, record, jobs=1).ratios
    assert {ratio["value"] for ratio in ratios if (ratio["a"], ratio["measure"]) == ("simulator", "after_flip")} == {1}


def test_the_preview(tmp_path):
    assert tma.preview(PLANS / "b.yaml", tmp_path / "preview.svg").read_text().count("the first frame") == 3
