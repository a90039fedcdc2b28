"""The control predicts whatever time and ownship's track determine."""

import numpy as np

import tma
from tma.plan.schema import fill_defaults
from tma.studies.bearings.scoring.scorer import Scorer
from tma.studies.bearings.scoring.selection import Selector
from tma.studies.bearings.scoring.settings import SCORING_SCHEMA, build_scoring
from tma.studies.bearings.stages.control_estimator import ControlEstimator
from tma.tracking.truth import Scenarios, Truth

SCORING = build_scoring(fill_defaults({}, SCORING_SCHEMA))


def compute_best_error_m(train, gated, *, is_ownship_frame=False, is_same_split=False):
    selector = Selector(gated, SCORING)
    control = ControlEstimator(train, selector, is_ownship_frame=is_ownship_frame, is_same_split=is_same_split)
    scorers = (Scorer(selector, {"it": reader}) for reader in control.iter_readers("position_m"))
    return min(scorer.get_sample("it", "position_m", "final", "all").value for scorer in scorers)


def rotate_scenarios(scenarios, angles_rad):
    observations, truth = scenarios
    rotations = np.repeat(np.exp(1j * angles_rad), observations.lengths)

    def rotate_vectors(x, y):
        vectors = (x + 1j * y) * rotations
        return vectors.real, vectors.imag

    own_x_m, own_y_m = rotate_vectors(observations.own_x_m, observations.own_y_m)
    own_vx_mps, own_vy_mps = rotate_vectors(observations.own_vx_mps, observations.own_vy_mps)
    observations = observations._replace(own_x_m=own_x_m, own_y_m=own_y_m, own_vx_mps=own_vx_mps, own_vy_mps=own_vy_mps)
    return Scenarios(observations, Truth(*rotate_vectors(*truth[:2]), *rotate_vectors(*truth[2:])))


def test_the_control_learns_one_geometry_under_any_rotation():
    copies, rng = tma.simulate("iter3", 1, seed=1).take(np.zeros(20, int)), np.random.default_rng(0)
    train, gated = (rotate_scenarios(copies, rng.uniform(0, 2 * np.pi, 20)) for _ in range(2))
    assert compute_best_error_m(train, gated, is_ownship_frame=True) < 1e-3 < compute_best_error_m(train, gated)


def test_the_control_identifies_repeated_geometries_by_ownship_track_but_not_a_scenario_by_its_own():
    geometries = tma.simulate("iter3", 5, seed=1)
    assert compute_best_error_m(geometries.take(np.arange(40) % 5), geometries) < 1e-3
    copies = geometries.take(np.arange(40) % 5)
    assert compute_best_error_m(copies, copies, is_same_split=True) > 100
