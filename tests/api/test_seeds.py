"""`seeds`, and the tuning of networks."""

import shutil
import statistics

import numpy as np
import pytest
import yaml

import tma
from tests.helpers.user_estimators import apply_plan, write_estimator
from tma.evidence.claims import ClaimDepth

CRITERION = {"minimise": {"measures": "range_pct", "points": "final"}}
FIT_SOURCE = """
def fit(train, validation, folder, *, rng, scale):
    np.save(folder / "range.npy", scale * rng.uniform(0.9, 1.1) * np.median(train.range_m))
"""


def load_variant(workspace, id_, **settings):
    text = yaml.safe_dump({"extends": "network.yaml", "id": id_, **settings})
    return tma.load_plan(workspace.write(f"plans/{id_}.yaml", text))


def get_final_errors(result):
    key = ("all", "final", "range_pct", "median")
    rows = (row for row in result.metrics if (row["slice"], row["point"], row["metric"], row["statistic"]) == key)
    return {row["estimator"]: row for row in rows}


def test_a_trial_under_a_seed_has_the_claim_of_the_plain_model_with_those_settings(workspace):
    tuned = load_variant(
        workspace, "a", seeds={"lstm": [4, 5]}, tuning={"lstm": {"grid": {"units": [4, 6]}, **CRITERION}}
    )
    plain = load_variant(workspace, "b", models={"lstm": {"units": 6, "train_seed": 5}})
    claims, plain_claims = (plan.open_archive().claims.compute_digests(ClaimDepth.DECLARED) for plan in (tuned, plain))
    assert [name for name in claims if claims[name] == plain_claims["train/lstm"]] == ["train/lstm~seed5~2"]


def test_what_depends_on_a_model_with_seeds_has_a_replica_for_each(workspace):
    hybrid = {"kind": "switch_hybrid", "classical": "classical", "network": "child"}
    models = {"child": {"parent": {"model": "lstm"}}}
    graph = load_variant(workspace, "a", seeds={"lstm": [4, 5]}, models=models, estimators={"hybrid": hybrid}).graph
    assert graph["estimate/hybrid~seed5/validation"].inputs["network"] == "estimate/child~seed5/validation"
    assert graph["parent/child~seed5"].inputs == {"parent": "train/lstm~seed5"}
    assert [name for name in graph if name.startswith("gate/")] == ["gate/G0", "gate/better/validation"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"seeds": {"classical": [1, 2]}}, "bad-seeds: expected a model that trains"),
        ({"seeds": {"lsmt": [1, 2]}}, "Did you mean 'lstm'"),
        ({"seeds": {"lstm": [1, 2], "b": [1, 3]}, "models": {"b": {"parent": {"model": "lstm"}}}}, "seeds differ"),
        ({"tuning": {"lstm": {"grid": {"train_seed": [1, 2]}, **CRITERION}}}, "under `seeds:`"),
        ({"tuning": {"lstm": {"grid": {"head": ["polar"]}, **CRITERION}}}, "not a setting that can be tuned"),
        ({"tuning": {"lstm": {"grid": {"units": [0]}, **CRITERION}}}, "out-of-range"),
        (
            {"tuning": {"b": {"grid": {"units": [4]}, **CRITERION}}, "models": {"b": {"parent": {"model": "lstm"}}}},
            "share",
        ),
    ],
)
def test_invalid_seeds_and_grids_are_refused(workspace, settings, message):
    with pytest.raises(tma.Refusal, match=message):
        load_variant(workspace, "a", **settings)


@pytest.mark.slow
def test_a_fit_is_tuned_and_judged_by_its_mean_over_seeds_and_runs_from_its_record(workspace, tmp_path, monkeypatch):
    write_estimator(workspace, "plans/mine.py", "return np.load(settings['folder'] / 'range.npy')", FIT_SOURCE)
    plan = workspace.write_variant(
        "classical",
        "seeded",
        dataset={"splits": {"validation": 200}},
        estimators={"mine": {"kind": "python", "function": "mine.py:estimate", "fit": "mine.py:fit"}},
        seeds={"mine": [1, 2]},
        tuning={"mine": {"grid": {"settings.scale": [5, 1]}, **CRITERION}},
        evaluations=[
            {"split": "validation", "gate": "better", "roles": {"candidate": "classical", "reference": "mine"}}
        ],
    )
    result = apply_plan(plan)
    rows = get_final_errors(result)
    values = [rows[f"mine~seed{seed}"]["value"] for seed in (1, 2)]
    assert (rows["mine"]["value"], rows["mine"]["seed_sd"]) == pytest.approx(
        (np.mean(values), statistics.stdev(values)), 1e-4
    )
    assert result.tuning["mine"]["chosen"] == {"settings.scale": 1}
    assert result.tuning["mine"]["trials"][1]["score"] == pytest.approx(np.mean(values), 1e-4)
    assert result.verdicts[-1]["checks"][0]["sides"][1] == pytest.approx(np.mean(values), 1e-4)

    observations, directory = tma.simulate("iter3", 2, seed=66).observations, result.experiment / "fitted/mine~seed2"
    train = tma.simulate("iter3", 200, seed=9001, split="train")
    expected_m = np.random.default_rng(2).uniform(0.9, 1.1) * np.median(train.range_m)
    assert tma.estimate(observations, directory).range_m == pytest.approx(expected_m)
    shutil.rmtree(".tma")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(tma.Refusal, match="foreign-code"):
        tma.estimate(observations, directory)


@pytest.mark.slow
def test_a_network_is_tuned_over_seeds_and_restored(workspace, eager_workers):
    plan = workspace.write_variant(
        "network",
        "tuned",
        dataset={"splits": {"train": 16, "validation": 8}},
        budget={"max_epochs": 1},
        models={"lstm": {"optimizer": "adam"}},
        seeds={"lstm": [1, 2]},
        tuning={"lstm": {"grid": {"units": [2, 3]}, **CRITERION}},
    )
    result = apply_plan(plan)
    scores = [trial["score"] for trial in result.tuning["lstm"]["trials"]]
    assert get_final_errors(result)["lstm"]["value"] == pytest.approx(min(scores), 1e-4) and len(set(scores)) == 2
    assert result.models["lstm~seed2"] == result.models[f"lstm~seed2~{np.argmin(scores) + 1}"]
    shutil.rmtree(".tma")
    restored = apply_plan(plan)
    assert (
        sum(stage.status == "restored" for stage in restored.stages) == 4 and restored.experiment == result.experiment
    )
    observations = tma.simulate({"extends": "iter3", "samples": [90, 96]}, 1, seed=66).observations
    assert tma.estimate(observations, result.experiment / "models/lstm~seed1").converged.all()
