"""Priors drawn in Cartesian form or by a user's function, and the bound of a user's scenario."""

import numpy as np
import pytest

import tma
from tma.report.tables import format_row_name

SOURCE = """
import numpy as np, tma

def build_prior(observations, *, rng, true_state=None, sd=1.0):
    mean = np.full(4, float(len(observations.time_s))) if true_state is None else true_state + rng.normal(size=4)
    return tma.Prior(mean, sd * np.eye(4), 0)

def simulate(rng, *, acceleration_mps2):
    time_s = np.arange(0.0, 100, 10)
    return tma.Engagement(time_s, time_s**2, time_s, 900 + 0 * time_s, time_s + acceleration_mps2 * time_s**2, 0)
"""


def simulate_with_prior(count, **prior):
    scenarios = tma.simulate({"extends": "iter3", "samples": [90, 96], "prior": prior}, count, seed=62)
    return scenarios.observations.prior, np.stack(scenarios.truth, axis=1)[scenarios.observations.find_initial_rows()]


def test_a_cartesian_prior_about_the_truth_has_its_stated_covariance():
    prior, true_states = simulate_with_prior(1000, kind="cartesian_about_truth", position_sd_m=300, velocity_sd_mps=2)
    sds = np.array([300, 300, 2, 2])
    np.testing.assert_allclose(prior.covariance[-1], np.diag(sds**2))
    np.testing.assert_allclose(np.cov(((prior.mean - true_states) / sds).T), np.eye(4), atol=0.12)
    assert not prior.includes_bearing.any()


def test_a_prior_function_sees_no_later_row_and_the_truth_only_if_that_is_declared(workspace):
    workspace.write("mine.py", SOURCE)
    prior, _ = simulate_with_prior(3, kind="python", function="mine.py:build_prior")
    assert prior.mean.max() <= 2
    prior, true_states = simulate_with_prior(3, kind="python", function="mine.py:build_prior", about_truth=True)
    assert len(np.unique(offsets := prior.mean - true_states)) == 12 and abs(offsets).max() < 5
    with pytest.raises(tma.Failure, match=r"on scenario 0 failed:\n.*positive definite"):
        simulate_with_prior(1, kind="python", function="mine.py:build_prior", settings={"sd": -1})


def test_a_prior_function_is_code_of_its_split(workspace):
    workspace.write("plans/mine.py", SOURCE)
    ranges = "{extends: iter3, prior: {kind: python, function: 'mine.py:build_prior'}}"
    text = f"{{extends: classical.yaml, id: a, dataset: {{ranges: {ranges}}}}}"
    graph = tma.load_plan(workspace.write("plans/a.yaml", text), to_run=False).graph
    assert graph["data/validation"].user_functions == ("plans/mine.py:build_prior",)


def test_a_steady_target_is_checked(workspace):
    workspace.write("mine.py", SOURCE)
    ranges = {"kind": "python", "function": "mine.py:simulate", "bearing_sigma_deg": 1, "steady_target": True}
    assert tma.simulate(ranges | {"settings": {"acceleration_mps2": 0}}, 2, seed=62).scenario_count == 2
    with pytest.raises(tma.Failure, match="expected a constant target velocity"):
        tma.simulate(ranges | {"settings": {"acceleration_mps2": 1e-4}}, 1, seed=62)


def test_a_user_scenario_with_process_noise_has_a_bound_only_if_its_target_is_declared_steady(workspace):
    (plan, _) = tma.copy_plan("literature/weave.yaml")
    assert "bound/validation@position_sd_m=300" in tma.load_plan(plan).graph
    plan.write_text(plan.read_text().replace("steady_target: true", "steady_target: false"))
    assert not any(name.startswith("bound/") for name in tma.load_plan(plan).graph)


def compute_bound_on_x_m(tones_hz):
    """Return the final bound of Chan and Rudnicki's problem, by central differences."""

    def predict_measurements(parameters):
        (x_m, y_m, vx_mps, vy_mps), time_s = parameters[:4], np.arange(-1495, 1, 5)
        x_m, y_m = x_m + vx_mps * time_s, y_m + vy_mps * time_s
        shift = 1 - (x_m * vx_mps + y_m * vy_mps) / np.hypot(x_m, y_m) / 1500
        return np.append(np.degrees(np.arctan2(x_m, y_m)), np.outer(parameters[4:], shift) / 0.3)

    truth = np.array([20_000, -1800 + 9 * 1495, 0, 9, *tones_hz])
    steps = 1e-4 * np.eye(len(truth))
    jacobian = (
        np.array([predict_measurements(truth + step) - predict_measurements(truth - step) for step in steps]) / 2e-4
    )
    return np.sqrt(np.linalg.inv(jacobian @ jacobian.T)[0, 0])


@pytest.mark.slow
def test_the_published_protocols_give_their_figures(workspace):
    values = {
        (row["split"], format_row_name(row), row["metric"]): row["value"]
        for name in ("chan-rudnicki", "weave")
        for row in tma.apply(tma.copy_plan(f"literature/{name}.yaml")[0], jobs=1, page=False).metrics
        if (row["point"], row["slice"], row["statistic"]) in {("final", "all", "rms"), ("start+0..end", "all", "mean")}
    }
    for split, tones_hz in (("one-tone", [300]), ("three-tones", [300, 900, 1500])):
        assert values[split, "cramer-rao", "x_m"] == pytest.approx(compute_bound_on_x_m(tones_hz), rel=1e-3)
    ekf, bound = (values["validation", f"{name}@position_sd_m=300", "position_m"] for name in ("ekf", "cramer-rao"))
    assert ekf == pytest.approx(bound, rel=0.1)
    assert values["validation", "ckf@position_sd_m=600", "nees"] == pytest.approx(4.35, abs=0.3)
