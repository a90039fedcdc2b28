"""Test the experiments on subjects with known results."""

import math

import numpy as np
import pytest
from scipy.stats import norm

from tma.errors import Failure
from tma.learning.probes import NULL_SUFFIX
from tma.stats.samples import Sample
from tma.studies.gravity.dynamics import LatentMixture
from tma.studies.gravity.experiment_context import ExperimentContext
from tma.studies.gravity.experiments import counterfactual, recall, rollout_curvature, standard, vision
from tma.studies.gravity.names import METRIC_POINTS, RECALL_EDGES
from tma.studies.gravity.policies import generate_episodes
from tma.studies.gravity.stages.experiments import EXPERIMENTS
from tma.studies.gravity.subjects import Simulator, sample_mixture
from tma.studies.gravity.world import STAY


class FixedGravitySimulator(Simulator):
    """Always applies downward gravity, regardless of contacts."""

    def run_step(self, memory, codes, actions, temperature):
        return super().run_step(memory, np.column_stack([codes[:, :-1], -np.ones(len(codes))]), actions, temperature)


class DelayedActionSimulator(Simulator):
    """Applies each action one frame late."""

    def build_memory(self, codes, actions):
        return actions[:, -1]

    def run_step(self, memory, codes, actions, temperature):
        return *super().run_step(None, codes, memory, temperature)[:2], actions


class NoContactSimulator(Simulator):
    """Never predicts a contact."""

    def run_step(self, *arguments):
        prediction, *rest = super().run_step(*arguments)
        return prediction._replace(contact=0 * prediction.contact), *rest


class ActionIgnoringSimulator(Simulator):
    def run_step(self, memory, codes, actions, temperature):
        return super().run_step(memory, codes, np.full_like(actions, STAY), temperature)


class PositionOnlySimulator(Simulator):
    """Exposes only the ball's position as its hidden state."""

    def compute_hidden(self, states):
        return states[..., :2]


def make_context(subject, axis="y"):
    kinds = [{"policy": "mix", "count": 50, "steps": 200}, {"policy": "sticky", "count": 6, "steps": 600}]
    world = {"gravity_axis": axis, "first_sign": "random"}
    episodes = generate_episodes({"name": "test", "seed": 1, "world": world, "episodes": kinds})
    return ExperimentContext(subject(axis == "x", 32), episodes, episodes.states, axis == "x", 40)


def run_experiments(context, *experiments):
    return {metric[:3]: metric.sample.value for experiment in experiments for metric in experiment(context)}


@pytest.mark.slow
@pytest.mark.parametrize("axis", ["y", "x"])
def test_oracle_gets_perfect_scores(axis):
    metrics = run_experiments(make_context(Simulator, axis), *EXPERIMENTS)
    expected = {
        (s, m, p)
        for s in METRIC_POINTS.keys() - {"vae", "one-frame"}
        for m in METRIC_POINTS[s]
        for p in METRIC_POINTS[s][m]
    }
    assert {key for key in metrics if not key[1].endswith(NULL_SUFFIX)} == expected
    perfect_measures = (
        "right_sign",
        "fitted",
        "opposite",
        "both_right",
        "sign_accuracy",
        "after_flip",
        "cold_start",
        "reward_r2",
    )
    assert {value for key, value in metrics.items() if key[1] in perfect_measures} == {1}
    assert metrics["curvature", "size", "all"] == pytest.approx(1)
    assert metrics["standard", "latent_error", "all"] == 0
    assert metrics["memory", "half_life", "all"] == math.inf
    assert metrics["counterfactual", "opposite.null", "+1"] == pytest.approx(0.5, abs=0.1)


def test_fixed_gravity_subject_fails_curvature_and_counterfactual():
    metrics = run_experiments(
        make_context(FixedGravitySimulator), rollout_curvature.measure_curvature, counterfactual.measure_counterfactual
    )
    assert metrics["curvature", "right_sign", "all"] == 0.5
    assert metrics["counterfactual", "opposite", "+4"] == metrics["counterfactual", "opposite.null", "+4"] == 0


def test_open_loop_detects_delayed_and_ignored_actions():
    assert (
        run_experiments(make_context(DelayedActionSimulator), standard.measure_open_loop)[
            "standard", "latent_error", "all"
        ]
        > 1e-4
    )
    gaps = [
        run_experiments(make_context(kind), standard.measure_open_loop)["standard", "action_gap", "all"]
        for kind in (ActionIgnoringSimulator, Simulator)
    ]
    assert gaps == [0, pytest.approx(0.74)]


def test_long_rollout_uses_predicted_contacts():
    assert (
        run_experiments(make_context(NoContactSimulator), recall.measure_long_rollout)[
            "long-dream", "sign_accuracy", "100-200"
        ]
        < 0.75
    )


def test_sign_over_leak_detects_information_beyond_position():
    key = "one-frame", "sign_over_leak", "all"
    assert (
        run_experiments(make_context(PositionOnlySimulator), vision.measure_one_frame)[key]
        < 0
        < run_experiments(make_context(Simulator), vision.measure_one_frame)[key]
    )


def test_replay_that_differs_from_the_recording_is_an_error():
    with pytest.raises(Failure, match="does not give the recorded states"):
        list(counterfactual.find_pairs(make_context(Simulator).episodes, side_wind=True))


def test_the_permutation_null_is_the_mean_over_all_pairings():
    hit_signs, no_hit_signs = np.array([1.0, 1, 1, -1, 1]), np.array([-1.0, -1, 1, 1, -1])
    assert counterfactual.compute_permutation_null(hit_signs, no_hit_signs).mean() == pytest.approx(
        np.mean(hit_signs[:, None] != no_hit_signs)
    )


@pytest.mark.parametrize(
    ("curve", "null", "frames"),
    [
        ((0.9, 0.8, 0.6), 0.5, 17.5),
        ((0.9, 0.9), 0.5, math.inf),
        ((0.5, 0.8), 0.5, math.nan),
        ((0.48, 0.42), 0.42, math.nan),
    ],
)
def test_the_half_life(curve, null, frames):
    def make_constant_sample(value):
        return Sample(np.full(9, value), np.arange(9), "")

    half_life = recall.compute_half_life(
        [{"": make_constant_sample(value), NULL_SUFFIX: make_constant_sample(null)} for value in curve], RECALL_EDGES
    )
    assert half_life == pytest.approx(frames, nan_ok=True)


def test_the_mixtures_likelihood_and_temperature():
    def make_mixture(count):
        parts = np.log([0.8, 0.2]), [[-50.0], [50.0]], np.log([[1.0], [3.0]])
        return LatentMixture(*(np.repeat(np.float32([part]), count, axis=0) for part in parts))

    assert make_mixture(1).compute_nll(np.float32([[48]])).numpy() == pytest.approx(-np.log(0.2 * norm.pdf(48, 50, 3)))
    rng = np.random.default_rng(0)
    assert set(sample_mixture(make_mixture(100), 0, rng)[:, 0]) == {-50}
    samples = sample_mixture(make_mixture(20_000), 2, rng)
    assert (np.mean(samples > 0), samples[samples > 0].std()) == pytest.approx((1 / 3, 6), rel=0.04)
