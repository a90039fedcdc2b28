"""Changes that preserve a claim, and changes that the restore check detects."""

import json
import shutil
import subprocess
import sys

import pytest

import tma
from tests.helpers.user_estimators import apply_plan
from tests.helpers.workspaces import REPOSITORY, get_executed_stages, replace_in_file
from tma.engine.job import import_object
from tma.plan.schema import fill_defaults, strip_defaults

DRY_RUN_SCRIPT = """if True:
    import json, pathlib, tma
    recorded = {record.manifest["id"]: record.weight_digests for record in tma.list_experiments()}
    diagnostics = tma.validate("plans")
    fixes = {diagnostic.fix for file in diagnostics for diagnostic in diagnostics[file]}
    assert fixes <= {"Run `tma prepare ships`."}, diagnostics
    plans = (tma.load_plan(file) for file in diagnostics if not diagnostics[file])
    actions = {
        f"{plan.id}: {name}": action
        for plan in plans if plan.id in recorded
        for name, action, _ in tma.dry_run(plan) if name.startswith("train/")
    }
    print(json.dumps(actions))"""


@pytest.fixture
def checkout(tmp_path):
    for directory in ("tma", "schemas", "registry", "plans", "experiments"):
        shutil.copytree(REPOSITORY / directory, tmp_path / directory)
    return tmp_path


def add_setting(schema, after):
    replace_in_file(schema, f'"{after}": {{', f'"novelty": {{"type": "number", "default": 3}}, "{after}": {{')


@pytest.mark.slow
def test_committed_networks_restore_and_spends_still_match_after_behaviour_preserving_changes(checkout):
    replace_in_file(checkout / "tma/errors.py", "Did you mean", "Perhaps you meant")
    kalman = checkout / "tma/tracking/filters"
    (kalman / "imm.py").rename(kalman / "interacting.py")
    replace_in_file(checkout / "tma/tracking/kinds.py", "filters.imm:", "filters.interacting:")
    add_setting(checkout / "schemas/bearings/estimator.schema.json", "max_range_km")
    add_setting(checkout / "schemas/bearings/ranges.schema.json", "min_range_km")
    add_setting(checkout / "schemas/bearings/scoring.schema.json", "headline")
    add_setting(checkout / "schemas/bearings/model.schema.json", "mirror")
    replace_in_file(checkout / "tma/studies/bearings/planning/training.py", '"mirror"', '"mirror", "novelty"')
    actions = json.loads(subprocess.check_output([sys.executable, "-c", DRY_RUN_SCRIPT], cwd=checkout))
    assert len(actions) >= 41 and {name for name, action in actions.items() if action != "restore"} == set()


def test_a_higher_revision_trains_again_and_is_refused_on_a_spent_split(released, monkeypatch):
    from tma.studies.bearings.kinds import HEADS

    assert ("train/lstm", "restore") in [forecast[:2] for forecast in tma.dry_run("plans/other.yaml")]
    monkeypatch.setitem(HEADS, "laplace", HEADS["laplace"]._replace(revision=2))
    assert ("train/lstm", "run") in [forecast[:2] for forecast in tma.dry_run("plans/other.yaml")]
    with pytest.raises(tma.Refusal, match="test-spent"):
        tma.load_plan("plans/judged.yaml")


@pytest.mark.parametrize("reference", ["heads.laplace:compute_loss", "features.sightline:compute_features"])
def test_after_an_edit_to_a_loss_or_a_feature_the_network_trains_again(released, eager_workers, monkeypatch, reference):
    original = import_object(reference := f"tma.studies.bearings.{reference}")
    monkeypatch.setattr(reference.replace(":", "."), lambda *args, **kwargs: 1.01 * original(*args, **kwargs))
    assert "train/lstm" in get_executed_stages(apply_plan("plans/other.yaml", only="lstm"))


@pytest.mark.slow
def test_after_an_edit_to_the_optimiser_the_network_trains_again(workspace, eager_workers, monkeypatch):
    def apply_with_version(version):
        shutil.rmtree(".tma")
        monkeypatch.setattr("tma.engine.cache_keys.get_library_version", lambda _: version)
        return apply_plan(plan)

    dataset = {"splits": {"train": 16, "validation": 16}}
    plan = workspace.write_variant(
        "network", "tiny", dataset=dataset, budget={"max_epochs": 1}, evaluations=[{"split": "validation"}]
    )
    assert "train/lstm" in get_executed_stages(apply_with_version("1"))
    assert apply_with_version("2").trained_under_other_code == ["lstm"]
    monkeypatch.setattr("tma.learning.trainer.compute_learning_rate", lambda *_: 0.011)
    assert "train/lstm" in get_executed_stages(apply_with_version("3"))


@pytest.mark.slow
def test_two_backbones_each_run_their_own_helper_and_an_edit_to_it_trains_again(workspace):
    backbone = "import importlib, keras\ndef build(): return keras.layers.Dense(importlib.import_module('utils').WIDTH)"
    models = {"lstm": None}
    for name, width in (("a", 2), ("b", 3)):
        workspace.write(f"plans/{name}/net.py", backbone)
        workspace.write(f"plans/{name}/utils.py", f"WIDTH = {width}")
        models[name] = {"model_kind": "python", "function": f"{name}/net.py:build", "budget": {"max_steps": 1}}
    dataset = {"splits": {"train": 8, "validation": 8}}
    evaluations = [{"split": "validation", "estimators": ["classical"]}]
    plan = workspace.write_variant("network", "two", dataset=dataset, models=models, evaluations=evaluations)
    assert [model["parameters"] for model in apply_plan(plan).models.values()] == [21 * 2 + 3 * 4, 21 * 3 + 4 * 4]
    workspace.write("plans/a/utils.py", "WIDTH = 4")
    second = apply_plan(plan)
    assert (get_executed_stages(second), second.models["a"]["parameters"]) == ({"train/a"}, 21 * 4 + 5 * 4)


def test_strip_defaults_inverts_fill_defaults():
    explicit = {"units": 8, "loss_weights": {"speed": 4}}
    filled = fill_defaults(explicit, "bearings/model.schema.json")
    assert len(filled) > 20 and strip_defaults(filled, "bearings/model.schema.json") == explicit
