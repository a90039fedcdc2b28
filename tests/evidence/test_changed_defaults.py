"""A claim identifies the same computation before and after a default has changed."""

from types import SimpleNamespace

import numpy as np
import pytest

import tma
from tests.helpers.workspaces import REPOSITORY, STUDY_TUNING
from tma.evidence.claims import ClaimDepth
from tma.plan.plan import Plan
from tma.studies.bearings.stages.estimation import bind_estimator
from tma.studies.bearings.study import STUDY

PLAN = """
schema_version: 1
id: defaults
dataset:
  seed: 9301
  ranges: {{extends: leong-1, process_noise_m2_s3: {problem_noise}}}
  splits: {{test: 50}}
  digests: {{test: "sha256:{digest}"}}
estimators: {{it: {estimator}, classical: {{kind: least_squares}}}}
scoring: {scoring}
evaluations:
  - {{split: test, gate: better, roles: {{candidate: it, reference: classical}}, measures: [{measure}]}}
"""


def load_plan(directory, estimator, problem_noise=0.002, scoring="{}", measure="range_pct"):
    (directory / "registry").mkdir(exist_ok=True)
    values = {"estimator": estimator, "problem_noise": problem_noise, "scoring": scoring, "measure": measure}
    (path := directory / "plan.yaml").write_text(PLAN.format(digest="0" * 64, **values))
    return tma.load_plan(path)


def compute_fingerprint(directory, **settings):
    claims = load_plan(directory, **settings).open_archive().claims
    return claims.compute_spend_digest("bearings-9301-test", ClaimDepth.OUTLINE)[-12:]


# Each expected value is what release 0.2.0 stores in a spend for `settings`.
@pytest.mark.parametrize(
    ("settings", "upgrade", "expected"),
    [
        ({"estimator": {"kind": "ekf"}}, {"estimator": {"kind": "ekf"} | STUDY_TUNING["ekf"]}, "c6b829709fa0"),
        ({"estimator": {"kind": "ukf"}}, {"estimator": "{kind: ukf, process_noise_m2_s3: 1.0e-5}"}, "03ea2425f652"),
        ({"estimator": {"kind": "imm"}, "measure": "lost_pct"}, {"scoring": {"lost_at": "any_time"}}, "1abcfb4d0dee"),
        ({"estimator": {"kind": "ukf"}, "problem_noise": 0}, {}, "03ea2425f652"),
    ],
)
def test_a_spend_matches_only_the_plan_that_computes_the_same(tmp_path, settings, upgrade, expected):
    assert compute_fingerprint(tmp_path, **settings | upgrade) == expected
    assert (compute_fingerprint(tmp_path, **settings) == expected) == (not upgrade)


def test_a_plan_gives_its_estimators_the_declared_process_noise(tmp_path):
    stage = load_plan(tmp_path, {"kind": "ekf"}).graph["estimate/it/test"]
    job = SimpleNamespace(settings=stage.settings, inputs={}, code_root=tmp_path)
    observations = tma.simulate({"extends": "leong-1", "process_noise_m2_s3": 0}, 1, seed=1).observations
    actual = bind_estimator(job, observations, stage.settings["settings"])(np.arange(1))
    np.testing.assert_equal(actual.range_m, tma.estimate(observations, "ekf", process_noise_m2_s3=0.002).range_m)


def test_only_an_earlier_record_counts_a_track_as_lost_at_any_time(tmp_path):
    record = tma.verify(REPOSITORY / "tests/fixtures/released-2/experiments/judged/001-433942b0")
    plans = Plan.from_record(record, STUDY), load_plan(tmp_path, {"kind": "ekf"})
    assert [plan.graph["score/classical/test"].settings["lost_at"] for plan in plans] == ["any_time", "end"]
