"""The pretrained network that is distributed with the package."""

import numpy as np
import pytest
import yaml

import tma
from tests.helpers.synthetic_recordings import make_scenario
from tests.helpers.workspaces import REPOSITORY, get_error_codes
from tma.api.recorded_networks import RecordedNetwork
from tma.engine.canonical import hash_file
from tma.studies.bearings.ship_network.estimator import MODEL_DIRECTORY, WEIGHTS_DIGEST, ShipNetwork

RECORD = tma.Record(max((REPOSITORY / "experiments/ship-network").iterdir()))
SCENARIOS = tma.simulate({"extends": "phase4", "bearing_sigma_deg": [0.3, 2]}, 200, seed=81)
OBSERVATIONS = SCENARIOS.observations


def test_the_weights_and_training_domain_match_the_record():
    for file in ("weights.npz", "network.json"):
        assert (MODEL_DIRECTORY / file).read_bytes() == (RECORD.folder / "models/network" / file).read_bytes()
    assert hash_file(MODEL_DIRECTORY / "weights.npz") == WEIGHTS_DIGEST
    assert RecordedNetwork(RECORD.folder / "models/network").domain == ShipNetwork.domain


def test_the_numpy_forward_pass_matches_tensorflow():
    shipped, recorded = (
        tma.estimate(OBSERVATIONS, kind) for kind in ("ship_network", RECORD.folder / "models/network")
    )
    assert shipped.converged.mean() > 0.99
    for actual, expected in zip(
        shipped.select_rows(shipped.converged), recorded.select_rows(shipped.converged), strict=True
    ):
        np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-4 * np.abs(expected).max())


def test_intervals_are_calibrated_on_a_new_problem_with_outliers():
    is_outlier = np.random.default_rng(82).random(len(OBSERVATIONS.time_s)) < 0.03
    estimates = tma.estimate(
        OBSERVATIONS._replace(bearing_rad=OBSERVATIONS.bearing_rad + 2 * is_outlier), "ship_network"
    )
    final = estimates.select_rows(OBSERVATIONS.scored_starts[1:] - 1)
    errors = abs(np.log(final.range_m / SCENARIOS.range_m[OBSERVATIONS.starts[1:] - 1]))
    assert np.median(errors) < 0.2 and 0.82 < np.mean(errors < 1.645 * final.range_sd_m / final.range_m) < 0.98


LONGEST = OBSERVATIONS.take(np.array([OBSERVATIONS.lengths.argmax()]))
OUT_OF_DOMAIN = {
    "needs 300 s": {"time_s": LONGEST.time_s / 20},
    "median interval .* found about 2 s": {"time_s": LONGEST.time_s / 5},
    "at most 10800 s": {"time_s": LONGEST.time_s * 8},
    "noise of up to": {
        "bearing_rad": LONGEST.bearing_rad + np.random.default_rng(83).normal(0, 0.3, len(LONGEST.time_s))
    },
    "ownship speed": {"own_x_m": LONGEST.own_x_m * 30, "own_y_m": LONGEST.own_y_m * 30},
}


@pytest.mark.parametrize("message", OUT_OF_DOMAIN)
def test_an_out_of_domain_scenario_is_refused_alone_and_is_the_only_failure_in_a_batch(message):
    with pytest.raises(tma.Refusal, match=message):
        tma.estimate(out_of_domain := LONGEST._replace(**OUT_OF_DOMAIN[message]), "ship_network")
    both = tma.estimate(tma.Observations.concatenate_parts([out_of_domain, LONGEST]), "ship_network")
    assert both.converged.reshape(2, -1)[:, -1].tolist() == [False, True] and np.isnan(both.range_m[0])


def test_a_plan_runs_it_only_inside_its_training_domain(workspace):
    def write_plan(**ranges):
        dataset = {"seed": 84, "ranges": {"extends": "phase4"} | ranges, "splits": {"validation": 20}}
        settings = {"dataset": dataset, "estimators": {"net": {"kind": "ship_network"}}}
        settings |= {"schema_version": 1, "id": "a", "evaluations": [{"split": "validation"}]}
        return workspace.write("plans/a.yaml", yaml.safe_dump(settings))

    with pytest.raises(tma.Refusal, match="this problem has 90") as refusal:
        tma.pin(write_plan(initial_range_km=[20, 90]))
    assert get_error_codes(refusal) == ["outside-training"]
    tma.pin(path := write_plan())
    assert tma.results(tma.apply(path).experiment, points="final")["range_error_pct"].abs().median() < 30


def test_it_solves_a_recording_unless_the_range_is_below_its_training_domain():
    recording = make_scenario().to_recording()
    solution, default_solution = tma.solve(recording, estimator="ship_network"), tma.solve(recording)
    assert solution.fits and solution.range_interval_m[0] < default_solution.range_m < solution.range_interval_m[1]
    scaled_down = tma.Recording(
        recording.time_s, recording.own_x_m / 100, recording.own_y_m / 100, recording.bearing_deg
    )
    with pytest.raises(tma.Refusal, match=r"expected an initial range of 0\.5 to 50 km"):
        tma.solve(scaled_down, estimator="ship_network")


def test_a_recorded_network_refuses_another_interval_and_is_invariant_to_the_origin():
    directory = REPOSITORY / "experiments/phase4-network/001-eea48180/models/network"
    with pytest.raises(tma.Refusal, match="a row every 10 s"):
        tma.estimate(LONGEST._replace(time_s=2 * LONGEST.time_s), directory)
    directory = REPOSITORY / "experiments/i2a/001-57603576/models/lstm-instantaneous"
    translated = LONGEST._replace(time_s=LONGEST.time_s + 1e4, own_x_m=LONGEST.own_x_m + 5e4)
    np.testing.assert_allclose(
        *(tma.estimate(observations, directory).range_m for observations in (LONGEST, translated)), rtol=1e-4
    )
