"""The `steps` feature set, the `polar` head, and extrapolation from steps to rows."""

from functools import partial

import numpy as np
import pytest

import tma
from tests.helpers.networks import build_model
from tma.studies.bearings.batches import ScenarioExamples
from tma.studies.bearings.features.steps import SPANS_S
from tma.studies.bearings.protocols import LossWeights
from tma.tracking.estimates import Estimates
from tma.tracking.preprocessing.outlier_gating import gate_bearings
from tma.tracking.truth import Scenarios
from tma.units import DEGREE

RANGES = {"extends": "iter3", "samples": [150, 170], "bearing_sigma_deg": 0.5, "dropout_share": 0.1}
SCENARIOS = tma.simulate(RANGES | {"initial_range_km": [4, 12]}, 6, seed=71)
OBSERVATIONS = SCENARIOS.observations


@pytest.fixture(scope="module")
def model():
    return build_model(SCENARIOS, feature_set="steps", head="polar")


def test_the_rates_match_numpy_polyfit_on_the_same_bearings(model):
    observations, scales = OBSERVATIONS.take(np.array([0])), model.settings.normalisation
    steps = model.build_inputs(observations)
    assert steps.rows.tolist() == list(range(0, len(observations.time_s), 4))
    now_s, line_of_sight_rad = observations.time_s[steps.rows[-1]], steps.observations.bearing_rad[-1]
    across_m = observations.own_x_m * np.cos(line_of_sight_rad) - observations.own_y_m * np.sin(line_of_sight_rad)
    is_inlier = (
        gate_bearings(
            observations.time_s, observations.bearing_rad, observations.own_x_m, observations.own_y_m
        ).outlier_residual_rad
        == 0
    )
    for span, span_s in enumerate(SPANS_S):
        in_window = (
            is_inlier
            & np.isfinite(observations.bearing_rad)
            & (observations.time_s >= now_s - span_s)
            & (observations.time_s <= now_s)
        )
        rate, across = (
            np.polyfit(observations.time_s[in_window], y, 1)[0]
            for y in (np.unwrap(observations.bearing_rad[in_window]), across_m[in_window])
        )
        expected = (
            np.arcsinh(rate * scales.typical_range_m / scales.typical_speed_mps),
            across / scales.typical_speed_mps,
        )
        assert steps.features[-1, 6 * span : 6 * span + 2] == pytest.approx(expected, abs=1e-5)


def test_the_features_ignore_the_stated_noise_and_ownships_stated_velocity(model):
    masked = OBSERVATIONS._replace(
        sigma_rad=OBSERVATIONS.sigma_rad * np.nan, own_vx_mps=OBSERVATIONS.own_vx_mps * np.nan
    )
    np.testing.assert_array_equal(model.build_inputs(masked).features, model.build_inputs(OBSERVATIONS).features)


@pytest.mark.parametrize("sigma_deg", [0.3, 3])
def test_outliers_are_rejected_and_excluded_from_the_noise_estimate(sigma_deg):
    rng = np.random.default_rng(72)
    time_s = np.cumsum(rng.uniform(3, 17, 800))
    bearing_rad = np.arctan2(6 * time_s - 20_000, 2000) + rng.normal(0, sigma_deg * DEGREE, 800)
    outlier_rows = np.arange(20, 800, 25)
    bearing_rad[outlier_rows] += rng.uniform(1, 5, len(outlier_rows))
    gated = gate_bearings(time_s, bearing_rad, 0 * time_s, 0 * time_s)
    assert np.flatnonzero(gated.outlier_residual_rad).tolist() == outlier_rows.tolist()
    assert gated.noise_rad[-1] / DEGREE == pytest.approx(sigma_deg, rel=0.1)


def test_a_persistent_bearing_jump_is_accepted_within_three_minutes():
    time_s = np.arange(100.0) * 10
    gated = gate_bearings(time_s, np.where(time_s < 500, 0, 2.0), 0 * time_s, 0 * time_s)
    assert gated.outlier_residual_rad[50] and not gated.outlier_residual_rad[68:].any()


def test_extrapolation_between_steps_is_exact_for_a_constant_velocity_target(model):
    steps = model.build_inputs(OBSERVATIONS)
    states = np.stack(steps.select_truth(SCENARIOS.truth), axis=1)
    estimates = steps.compute_estimates(
        OBSERVATIONS, model._forward, lambda _outputs, observations: Estimates.from_states(observations, states)
    )
    np.testing.assert_allclose(estimates.range_m, SCENARIOS.range_m[OBSERVATIONS.scored_rows], rtol=1e-9)


def test_each_step_is_trained_on_the_truth_at_its_own_end(model):
    batch = ScenarioExamples(SCENARIOS, model, seed=1).get_batch(np.array([3]), 0)
    range_m = SCENARIOS.take(np.array([3])).range_m[::4]
    assert batch.lengths.tolist() == model.count_steps(OBSERVATIONS)[3:4].tolist() == [len(range_m)]
    expected = np.log(range_m / model.settings.normalisation.typical_range_m)
    np.testing.assert_allclose(batch.targets[0, : len(range_m), 0], expected, atol=1e-6)
    assert np.flatnonzero(batch.weights[0])[0] == (OBSERVATIONS.zig_index[3] + 1) // 4


@pytest.mark.parametrize("course_norm", [0.1, 5])
def test_the_loss_is_minimal_at_90_percent_coverage_for_any_error_distribution(model, course_norm):
    observations, rows = OBSERVATIONS.whole_track(), len(OBSERVATIONS.time_s)
    targets = np.stack(
        model.head.compute_targets(Scenarios(observations, SCENARIOS.truth), model.settings), 1, dtype=np.float32
    )
    outputs = np.zeros((rows, model.head.OUTPUTS), np.float32)
    outputs[:, : targets.shape[1]] = targets
    log_errors, turns_rad = np.random.default_rng(73).standard_t(3, (2, rows)) * [[0.05], [0.5]]
    course = course_norm * (targets[:, 6] + 1j * targets[:, 5]) * np.exp(1j * turns_rad)
    outputs[:, 0], outputs[:, 5], outputs[:, 6] = targets[:, 0] + log_errors, course.imag, course.real

    def compute_mean_loss(column, log_half_width):
        outputs[:, column] = log_half_width
        return np.mean(model.head.compute_loss(targets, outputs, LossWeights(1.0, 1.0, 1.0)).numpy(), dtype=float)

    for column, centre in ((-4, -2), (-1, 0)):
        outputs[:, column] = min(centre + np.linspace(-0.5, 0.5, 41), key=partial(compute_mean_loss, column))
    estimates = model.head.decode_outputs(outputs.T.astype(float), observations, model.settings)
    across = np.stack([np.cos(estimates.course_rad), -np.sin(estimates.course_rad)])
    course_sd = np.sqrt(np.einsum("ir,rij,jr->r", across, estimates.covariance_matrices[:, 2:, 2:], across))
    for errors, sd in (
        (log_errors, estimates.range_sd_m / estimates.range_m),
        (turns_rad, course_sd / estimates.speed_mps),
    ):
        assert np.mean(abs(errors) <= 1.645 * sd) == pytest.approx(0.9, abs=0.012)


def test_an_mlps_window_equals_the_step_count_of_the_longest_scenario(workspace):
    dataset, models = {"ranges": {"extends": "iter3", "samples": [150, 169]}}, {"mlp": {"model_kind": "mlp"}}
    plan = workspace.write_variant(
        "network", "window", dataset=dataset | {"digests": None}, feature_set="steps", models=models
    )
    (cell,) = tma.load_plan(plan).cells
    assert cell.settings["models"]["mlp"]["network"]["shape"]["window_rows"] == 1 + 168 // 4


def test_an_mlp_refuses_more_steps_than_its_window_length():
    mlp = build_model(SCENARIOS, "mlp", "steps", "laplace")  # Its window is 170 steps long.
    assert mlp.estimate(OBSERVATIONS).converged.all()
    with pytest.raises(tma.Refusal, match="window-too-short"):
        mlp.estimate(tma.simulate(RANGES | {"samples": [700, 700]}, 1, seed=71).observations)
