"""The problem's prior, the posterior bound, and the metrics over entire runs."""

import math

import numpy as np
import pytest
from stonesoup.metricgenerator.pcrbmetric import PCRBMetric
from stonesoup.models.measurement.nonlinear import Cartesian2DToBearing
from stonesoup.models.transition.linear import ConstantVelocity
from stonesoup.types.groundtruth import GroundTruthPath, GroundTruthState
from stonesoup.types.state import GaussianState

import tma
from tests.helpers.reference_baselines import ReorderedConstantVelocity, get_timestamp
from tma.stats.bands import compute_confidence_band
from tma.stats.samples import Sample
from tma.studies.bearings.scenarios.prior_settings import AboutTruthPrior
from tma.studies.bearings.scenarios.priors import linearise_prior_at_truth
from tma.studies.bearings.scoring.bound import compute_bound_rows
from tma.studies.bearings.scoring.scorer import Scorer
from tma.studies.bearings.scoring.selection import Selector
from tma.studies.bearings.scoring.settings import build_scoring
from tma.studies.bearings.scoring.table import compute_metric_rows
from tma.tracking.bounds import compute_cramer_rao_bounds
from tma.tracking.posterior_bound import compute_posterior_bounds
from tma.units import DEGREE, KNOT

SCORING = {"curve_step_s": 60, "points": ["final"]}
STEADY = {"extends": "leong-1", "process_noise_m2_s3": 0}
PRIOR_DEVIATIONS = {"range_sd_km": 0.5, "speed_sd_kt": 1, "course_sd_deg": 10}


def test_a_prior_drawn_about_the_truth_is_consistent_with_its_covariance():
    observations, truth = tma.simulate({"extends": "leong-1", "prior": PRIOR_DEVIATIONS}, 2000, seed=1)
    errors = observations.prior.mean - np.array(truth).T[observations.starts[:-1]]
    nees = np.einsum("si,sij,sj->s", errors, np.linalg.inv(observations.prior.covariance), errors)
    assert nees.mean() == pytest.approx(4, rel=0.1)
    assert np.hypot(*observations.prior.mean.T[:2]).std() == pytest.approx(500, rel=0.05)
    np.testing.assert_allclose(
        np.arctan2(*observations.prior.mean.T[:2]), observations.bearing_rad[observations.starts[:-1]]
    )


def test_a_fixed_prior_has_the_moments_of_its_range_speed_and_course():
    prior = {"kind": "on_bearing", "range_km": 9, "speed_kt": 12, **PRIOR_DEVIATIONS, "course_sd_deg": 60}
    observations = tma.simulate({"extends": "leong-1", "prior": prior}, 1, seed=1).observations
    centres = [9000, observations.bearing_rad[0], 12 * KNOT, observations.bearing_rad[0] + np.pi]
    draws = np.random.default_rng(0).normal(centres, [500, 1.5 * DEGREE, KNOT, 60 * DEGREE], (400_000, 4)).T
    states = np.array(
        [magnitude * component(angle) for magnitude, angle in (draws[:2], draws[2:]) for component in (np.sin, np.cos)]
    )
    sds = states.std(axis=1)
    np.testing.assert_allclose((observations.prior.mean[0] - states.mean(axis=1)) / sds, 0, atol=0.01)
    np.testing.assert_allclose((observations.prior.covariance[0] - np.cov(states)) / np.outer(sds, sds), 0, atol=0.01)


@pytest.mark.parametrize(("number", "row_count", "range_sd_m"), [(1, 33, 2000), (2, 31, 4000)])
def test_the_leong_problems_have_the_published_bearings_and_prior(number, row_count, range_sd_m):
    observations = tma.simulate(f"leong-{number}-published", 2000, seed=1).observations
    assert set(observations.lengths) == {row_count}
    (east, north, vx, vy), bearing_rad = observations.prior.mean.T, observations.bearing_rad[observations.starts[:-1]]
    range_m, speed_mps = np.hypot(east, north), np.hypot(vx, vy)
    assert 600 < range_m.min() < 800 and speed_mps.min() > 0.6 * KNOT
    sin, cos = np.sin(bearing_rad), np.cos(bearing_rad)
    np.testing.assert_allclose([east / range_m, vx / speed_mps, vy / speed_mps], [sin, -sin, -cos])
    jacobian = np.zeros((4, 4))
    rotation = np.array([[sin[0], cos[0]], [cos[0], -sin[0]]])
    jacobian[:2, :2], jacobian[2:, 2:] = rotation * [1, range_m[0]], -rotation * [1, speed_mps[0]]
    factor = jacobian * [range_sd_m, observations.sigma_rad[0], 2 * KNOT, math.pi / math.sqrt(12)]
    np.testing.assert_allclose(observations.prior.covariance[0], factor @ factor.T, rtol=1e-5)


def test_a_prior_minimum_that_no_draw_exceeds_is_refused():
    with pytest.raises(tma.Refusal, match=r"prior\.min_speed_kt=100"):
        tma.simulate({"extends": "leong-1", "prior": {"min_speed_kt": 100}}, 1, seed=1)


@pytest.mark.parametrize("name", ["leong-1", "leong-2", "two-sensors"])
def test_the_mean_track_of_a_randomised_problem_is_a_poor_estimate(name):
    scenarios = tma.simulate(f"{name}-random", 50, seed=1)
    final_rows = scenarios.observations.starts[1:] - 1
    spread_m = math.hypot(scenarios.truth.x_m[final_rows].std(), scenarios.truth.y_m[final_rows].std())
    assert spread_m > 0.5 * np.median(scenarios.range_m[final_rows])


def test_the_prior_is_preserved_when_scenarios_are_reordered_or_mirrored():
    scenarios = tma.simulate("leong-1", 3, seed=1)
    observations, order = scenarios.observations, np.array([2, 0])
    joined = tma.Observations.concatenate_parts([observations.take(np.array([i])) for i in order]).validate_columns()
    np.testing.assert_equal(tuple(joined.prior), tuple(column[order] for column in observations.prior))
    mirrored = tma.estimate(scenarios.mirror_east_west(np.ones(3, bool)).observations, "ckf")
    np.testing.assert_allclose(mirrored.east_m, -tma.estimate(observations, "ckf").east_m, rtol=1e-6)


def test_the_posterior_bound_agrees_with_stone_soup():
    observations, truth = tma.simulate({"extends": "two-sensors", "duration_s": 0.3, "target": {"legs": []}}, 1, seed=1)
    observations.bearing_rad[1] = np.nan  # Stone Soup's bound takes no bearing at the time of the prior.
    observations.prior.includes_bearing[:] = 1
    path = GroundTruthPath(
        [
            GroundTruthState(np.array(truth).T[row], timestamp=get_timestamp(observations, row))
            for row in range(0, 62, 2)
        ]
    )
    sensor = Cartesian2DToBearing(ndim_state=4, mapping=(0, 1), noise_covar=[[observations.sigma_rad[0] ** 2]])
    expected = PCRBMetric._compute_pcrb_single(
        GaussianState(observations.prior.mean[0], observations.prior.covariance[0]),
        ReorderedConstantVelocity([ConstantVelocity(0.1)] * 2),
        sensor,
        path,
        np.array([observations.sensors.x_m[:2], observations.sensors.y_m[:2]])[..., None],
        1.0,
        (0, 1),
        (2, 3),
    )["inverse_j"]
    actual = compute_posterior_bounds(tma.Scenarios(observations, truth), 0.1).covariance_matrices[1::2]
    sds = np.einsum("rii->ri", expected) ** 0.5
    assert abs((actual - expected) / sds[:, None] / sds[:, :, None]).max() < 1e-6


@pytest.mark.parametrize("sensors", [{}, {"sensors": {"hull": {"frequency": {"source_hz": 400, "sigma_hz": 0.05}}}}])
def test_the_posterior_bound_equals_the_classical_bound_without_prior_or_process_noise(sensors):
    observations, truth = tma.simulate(STEADY | sensors, 1, seed=1)
    scenarios = tma.Scenarios(observations._replace(prior=None), truth)
    np.testing.assert_allclose(
        compute_posterior_bounds(scenarios, 0).range_sd_m[3:],
        compute_cramer_rao_bounds(scenarios).range_sd_m[3:],
        rtol=2e-3,
    )
    early = compute_posterior_bounds(tma.Scenarios(scenarios.observations.whole_track(), truth), 0).range_sd_m[:12]
    assert sensors or np.isnan(early).all()


def test_the_bound_starts_from_the_priors_information_and_has_an_rtams():
    scenarios = linearise_prior_at_truth(tma.simulate(STEADY, 2, seed=1), AboutTruthPrior(**PRIOR_DEVIATIONS))
    first = compute_posterior_bounds(
        tma.Scenarios(scenarios.observations.whole_track(), scenarios.truth), 0
    ).select_rows(slice(1))
    assert (first.range_sd_m[0], first.velocity_sd_mps[0]) == pytest.approx((500, math.hypot(1, 40 * DEGREE) * KNOT))
    rows = list(
        compute_bound_rows(
            Selector(scenarios, build_scoring(SCORING)), lambda subset: compute_posterior_bounds(subset, 0)
        )
    )
    curve = [row["value"] for row in rows if row["metric"] == "position_m" and row["point"] != "final"]
    rtams = next(row["value"] for row in rows if row["metric"] == "rtams_m")
    assert len(curve) == 16 and rtams == pytest.approx(math.sqrt(np.mean(np.square(curve))), rel=1e-5)


def score_runs_with_outlier(**scoring):
    """Score four runs with a position error of 100 m, except that the last has 50 km at minute 20 only."""
    observations, truth = scenarios = tma.simulate(STEADY, 4, seed=1)
    states = np.array(truth).T + np.array([100, 0, 0, 0])
    states[observations.starts[3] + 20, 0] += 49_900
    scorer = Scorer(
        Selector(scenarios, build_scoring(SCORING | scoring)),
        {"it": tma.Estimates.from_states(observations, states).select_rows},
    )
    rows = (row for row in compute_metric_rows(scorer, "it") if row["slice"] == "all")
    return {f"{row['metric']}.{row['statistic']}@{row['point']}": (row["value"], row["n"]) for row in rows}, scorer


def test_rms_counts_every_run():
    metrics, _ = score_runs_with_outlier(lost_at="any_time")
    assert metrics["position_m.rms@start+1200"] == pytest.approx((math.sqrt((3 * 100**2 + 50_000**2) / 4), 4), rel=1e-5)
    assert metrics["rtams_m.rms@final"][0] == pytest.approx(math.sqrt((63 * 100**2 + 50_000**2) / 64), rel=1e-5)
    assert metrics["lost_pct.rate@final"] == (25, 4) and "lost_left_out.count@final" not in metrics


@pytest.mark.parametrize("scoring", [{"lost_above_m": 60_000}, {"run_s": [1260, 1800]}])
def test_a_track_is_lost_only_past_the_threshold_and_within_the_period(scoring):
    assert score_runs_with_outlier(lost_at="any_time", **scoring)[0]["lost_pct.rate@final"] == (0, 4)


def test_a_track_is_lost_by_default_only_if_it_is_off_at_the_end_of_the_period():
    assert score_runs_with_outlier(run_s=[1200, 1800])[0]["lost_pct.rate@final"] == (0, 4)
    assert score_runs_with_outlier(run_s=[960, 1200])[0]["lost_pct.rate@final"] == (25, 4)


def test_lost_track_exclusion_applies_to_entire_runs_and_never_to_gates():
    metrics, scorer = score_runs_with_outlier(leave_out_lost=True, lost_above_m=1000, lost_at="any_time")
    for name in ("position_m.rms@start+1200", "position_m.rms@start+1020", "position_m.rms@final", "rtams_m.rms@final"):
        assert metrics[name] == pytest.approx((100, 3))
    assert metrics["lost_left_out.count@final"] == (1, 4) and metrics["position_m.median@final"][1] == 4
    assert scorer.get_sample("it", "position_m.rms", "start+1200", "all").value > 20_000


@pytest.mark.parametrize(
    ("statistic", "true_value"),
    [("rms", 1), ("mean", math.sqrt(2 / math.pi)), ("median", 0.67449), ("p90", 1.64485), ("rate", 31.731)],
)
def test_a_band_has_about_95_percent_coverage(statistic, true_value):
    draws = abs(np.random.default_rng(0).normal(size=(600, 300)))
    bands = [
        compute_confidence_band(Sample(100.0 * (row > 1) if statistic == "rate" else row, np.arange(300), statistic))
        for row in draws
    ]
    assert 0.92 < np.mean([lower <= true_value <= upper for lower, upper in bands]) < 0.985
