"""The contract of every estimator. A new entry in a table of kinds is tested here automatically."""

from dataclasses import FrozenInstanceError, replace
from functools import cache

import numpy as np
import pytest

import tma
from tests.helpers.networks import build_model
from tests.helpers.sensor_problems import MIXED, WITH_BUOY, WITH_FREQUENCY
from tests.helpers.workspaces import run_kind
from tma.plan.schema import fill_defaults
from tma.studies.bearings.estimator_factory import build_estimator
from tma.studies.bearings.estimator_traits import get_estimator_traits, get_kind_traits
from tma.studies.bearings.kinds import ESTIMATOR_SCHEMA, ESTIMATORS, FEATURE_SETS, FIT_FUNCTIONS, HEADS, MODELS
from tma.tracking import Estimator
from tma.tracking.observations import concatenate_ranges

SCENARIOS = tma.simulate(
    {"extends": "iter3", "samples": [100, 120], "initial_range_km": [3, 8], "bearing_sigma_deg": 0.5}, 12, seed=21
)
OBSERVATIONS = SCENARIOS.observations
KINDS = list(ESTIMATORS)
PRETRAINED = [kind for kind in KINDS if get_kind_traits(kind).domain]
STATIONARY = ["lenth", "huber", "andrews"]  # These targets move. batch/test_lenth.py has stationary ones.
CLASSICAL = [kind for kind in KINDS if kind not in (*FIT_FUNCTIONS, *PRETRAINED, *STATIONARY)]
NETWORKS = [
    f"instantaneous {features} {head}"
    for features, head in zip([*["sightline"] * (len(HEADS) - len(FEATURE_SETS)), *FEATURE_SETS], HEADS, strict=True)
]
NETWORKS += [f"{kind} raw velocity" for kind in MODELS if kind not in ("instantaneous", "python")]
ORDER_DEPENDENT = ("multi_hypothesis",)  # Pruning depends on the hypotheses' order, which reflection changes.
FAST_SETTINGS = {"adaptive": {"effort": 0.1, "refits_per_doubling": 2}, "reconstruction": {"effort": 0.1}}
SETTINGS = FAST_SETTINGS | {"python": {"function": "tests.helpers.workspaces:estimate_by_least_squares"}}


@cache
def get_network(name):
    return build_model(SCENARIOS, *name.split())


def run_estimator(kind, observations):
    if kind in NETWORKS:
        return get_network(kind).estimate(observations)
    return run_kind(kind, observations, SCENARIOS, **SETTINGS.get(kind, {}))


def is_causal(kind):
    return (get_kind_traits(kind) if kind in KINDS else MODELS[kind.split()[0]]).causal


@pytest.mark.parametrize("kind", KINDS)
def test_a_kind_is_an_immutable_estimator_whose_defaults_and_traits_are_those_of_a_plan(kind):
    required = {"naive": {"range_m": 1, "course_rad": 0, "speed_mps": 0}, "python": SETTINGS["python"]}.get(kind, {})
    defaults = fill_defaults({"kind": kind}, ESTIMATOR_SCHEMA)
    estimator = build_estimator(kind, required)
    assert isinstance(estimator, Estimator) and estimator == build_estimator(kind, defaults | required)
    with pytest.raises(FrozenInstanceError):
        estimator.cost_us = 0
    for flag, trait in (("smooth", "causal"), ("ignore_prior", "takes_prior")):
        assert getattr(estimator, trait) == getattr(get_estimator_traits(defaults), trait)
        if flag in defaults:
            assert getattr(estimator, trait) and not getattr(replace(estimator, **{flag: True}), trait)
            assert not getattr(get_estimator_traits(defaults | {flag: True}), trait)


@pytest.mark.parametrize("kind", KINDS + NETWORKS)
def test_an_estimator_ignores_later_rows_if_and_only_if_it_is_declared_causal(kind):
    row_counts = 1 + np.arange(OBSERVATIONS.scenarios)
    full = run_estimator(kind, OBSERVATIONS).select_rows(
        concatenate_ranges(OBSERVATIONS.scored_starts[:-1], row_counts)
    )
    truncated = run_estimator(
        kind, OBSERVATIONS.take(np.arange(OBSERVATIONS.scenarios), OBSERVATIONS.zig_index + 1 + row_counts)
    )
    is_equal = all(
        np.allclose(a, b, rtol=1e-5, atol=1e-4, equal_nan=True) for a, b in zip(full, truncated, strict=True)
    )
    assert is_equal == is_causal(kind)


@pytest.mark.parametrize("kind", KINDS + NETWORKS)
def test_estimates_do_not_depend_on_padding_or_other_scenarios_in_the_batch(kind):
    shortest, tolerance = OBSERVATIONS.lengths.argmin(), 1e-4 * (kind in (*NETWORKS, *PRETRAINED))
    batched = run_estimator(kind, OBSERVATIONS).select_rows(slice(*OBSERVATIONS.scored_starts[shortest : shortest + 2]))
    for a, b in zip(batched, run_estimator(kind, OBSERVATIONS.take(np.array([shortest]))), strict=True):
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)


def transform_scene(observations, rotation_rad, shift_m):
    position = (observations.own_y_m + 1j * observations.own_x_m) * np.exp(1j * rotation_rad) + shift_m
    velocity = (observations.own_vy_mps + 1j * observations.own_vx_mps) * np.exp(1j * rotation_rad)
    ownship = {
        "own_x_m": position.imag,
        "own_y_m": position.real,
        "own_vx_mps": velocity.imag,
        "own_vy_mps": velocity.real,
    }
    return observations._replace(
        **ownship, bearing_rad=(observations.bearing_rad + rotation_rad) % (2 * np.pi), time_s=observations.time_s + 1e5
    ).validate_columns()


@pytest.mark.parametrize("kind", CLASSICAL)
def test_estimates_are_equivariant_under_rotation_translation_and_reflection(kind):
    last_rows = OBSERVATIONS.scored_starts[1:] - 1

    def compute_final_states(observations):
        estimates = run_estimator(kind, observations).select_rows(last_rows)
        return np.array([estimates.north_m + 1j * estimates.east_m, 1000 * (estimates.vy_mps + 1j * estimates.vx_mps)])

    expected = compute_final_states(OBSERVATIONS)
    mirrored = SCENARIOS.mirror_east_west(np.ones(OBSERVATIONS.scenarios, bool)).observations
    rtol = 0.02 if kind in FAST_SETTINGS else 1e-4  # Rounding can change one step of a Markov chain.
    np.testing.assert_allclose(
        compute_final_states(transform_scene(OBSERVATIONS, 2.0, 4e5 - 3e5j)) * np.exp(-2j), expected, rtol=rtol
    )
    np.testing.assert_allclose(
        compute_final_states(mirrored).conj(), expected, rtol=0.1 if kind in ORDER_DEPENDENT else rtol
    )


@pytest.mark.parametrize("name", ["instantaneous sightline laplace", "instantaneous steps polar"])
def test_a_network_in_the_line_of_sight_frame_is_equivariant_under_rotation(name):
    expected, rotated = (
        get_network(name).estimate(observations)
        for observations in (OBSERVATIONS, transform_scene(OBSERVATIONS, 2.0, 4e5))
    )
    np.testing.assert_allclose([rotated.range_m, rotated.speed_mps], [expected.range_m, expected.speed_mps], rtol=1e-3)
    np.testing.assert_allclose(np.exp(1j * (rotated.course_rad - expected.course_rad)), np.exp(2j), atol=1e-3)


@pytest.mark.parametrize("kind", CLASSICAL)
def test_the_range_is_accurate_with_irregular_sampling(kind):
    ranges = {
        "extends": "iter3",
        "interval_s": 1,
        "samples": 1500,
        "initial_range_km": [3, 8],
        "bearing_sigma_deg": 0.01,
    }
    for i in range(3):
        scenario = tma.simulate(ranges, 3, seed=22).take(np.array([i]))
        rows = np.sort(np.random.default_rng(i).choice(1500, 120, replace=False))
        zig_index = np.searchsorted(rows, scenario.observations.zig_index)
        observations = tma.Observations(
            [0, 120], zig_index, scenario.observations.sigma_rad, *(c[rows] for c in scenario.observations[3:9])
        )
        assert run_estimator(kind, observations.validate_columns()).range_m[-1] == pytest.approx(
            scenario.range_m[rows[-1]], rel=0.03
        )


ZEROS = np.zeros_like(OBSERVATIONS.time_s)
DEGENERATE = {
    "no bearings": {"bearing_rad": ZEROS + np.nan},
    "one bearing in fifty": {"bearing_rad": np.where(np.arange(len(ZEROS)) % 50, np.nan, OBSERVATIONS.bearing_rad)},
    "a constant bearing": {"bearing_rad": ZEROS},
    "random bearings": {"bearing_rad": np.random.default_rng(0).uniform(-4, 4, len(ZEROS))},
    "ownship at rest": dict.fromkeys(("own_x_m", "own_y_m", "own_vx_mps", "own_vy_mps"), ZEROS),
    "no time passing": {"time_s": ZEROS},
    "no noise stated": {"sigma_rad": 0 * OBSERVATIONS.sigma_rad},
    "scored from the second row": {"zig_index": 0 * OBSERVATIONS.zig_index},
    "the whole track": {"zig_index": 0 * OBSERVATIONS.zig_index - 1},
}


@pytest.mark.parametrize("kind", KINDS + NETWORKS)
def test_degenerate_input_gives_flagged_rows_and_no_silent_nan(kind):
    for name, changes in DEGENERATE.items():
        observations = OBSERVATIONS._replace(**changes).take(np.arange(3))
        estimates = run_estimator(kind, observations)
        assert len(estimates.converged) == len(observations.scored_rows)
        assert np.isfinite(estimates.select_rows(estimates.converged)[:4]).all(), name
        if name == "no bearings" or (name == "ownship at rest" and kind in ("least_squares", "ekf", "imm")):
            assert not estimates.converged.any(), name


def test_estimates_do_not_depend_on_the_core_count(monkeypatch):
    expected = tma.estimate(OBSERVATIONS, "ekf")
    monkeypatch.setattr("tma.api.simulation._MIN_WORK_PER_CORE_US", 1)
    monkeypatch.setattr("tma.api.simulation.count_usable_cores", lambda: 5)
    np.testing.assert_equal(tuple(tma.estimate(OBSERVATIONS, "ekf")), tuple(expected))


WITH_SENSORS = {"buoy": WITH_BUOY, "frequency": WITH_FREQUENCY, "mixed": MIXED}


@cache
def simulate_sensor_case(case):
    return tma.simulate(WITH_SENSORS[case], 4, seed=23)


@pytest.mark.parametrize("case", WITH_SENSORS)
@pytest.mark.parametrize(
    "kind",
    [
        pytest.param(k, marks=pytest.mark.slow) if k == "range_parameterised" else k
        for k in KINDS + NETWORKS[:1]
        if k not in STATIONARY
    ],
)
def test_an_estimator_keeps_the_contract_with_other_sensors_and_frequency_or_refuses_them(kind, case):
    scenarios = simulate_sensor_case(case)
    observations, sensors = scenarios.observations, scenarios.observations.sensors
    if kind in NETWORKS or not observations.contents <= set(get_kind_traits(kind).reads):
        with pytest.raises(tma.Refusal, match="unread-measurements"):
            run_estimator(kind, observations)
        return
    full, last_rows = run_estimator(kind, observations), observations.scored_starts[1:] - 1
    assert full.range_m[last_rows] == pytest.approx(scenarios.range_m[observations.starts[1:] - 1], rel=0.05)

    single = run_estimator(kind, observations.take(np.array([2])))
    np.testing.assert_equal(tuple(single), tuple(full.select_rows(slice(*observations.scored_starts[2:4]))))
    if is_causal(kind):
        truncated = run_estimator(kind, observations.take(np.array([2]), observations.zig_index[2:3] + 10))
        np.testing.assert_allclose(truncated[:4], single.select_rows(slice(9))[:4], rtol=1e-5)

    position = (sensors.y_m + 1j * sensors.x_m) * np.exp(2j) + 4e5 - 3e5j
    velocity = (sensors.vy_mps + 1j * sensors.vx_mps) * np.exp(2j)
    rotated = transform_scene(observations, 2.0, 4e5 - 3e5j)
    rotated = rotated.with_sensors(x_m=position.imag, y_m=position.real, vx_mps=velocity.imag, vy_mps=velocity.real)
    for transformed in (rotated, scenarios.mirror_east_west(np.ones(4, bool)).observations):
        estimates = run_estimator(kind, transformed).range_m[last_rows]
        np.testing.assert_allclose(estimates, full.range_m[last_rows], rtol=0.1 if kind in ORDER_DEPENDENT else 1e-4)

    # Range is unobservable from ownship's bearings alone, so removing the rest must increase range_sd_m.
    ownship_only = observations._replace(bearing_rad=np.where(sensors.number == 0, observations.bearing_rad, np.nan))
    ownship_estimates = run_estimator(kind, ownship_only.with_sensors(frequency_hz=np.nan)).select_rows(last_rows)
    assert not (ownship_estimates.converged & (ownship_estimates.range_sd_m < 2 * full.range_sd_m[last_rows])).any()

    for changes in ({"sigma_rad": 0, "frequency_sigma_hz": 0}, {"x_m": 0, "y_m": 0, "vx_mps": 0, "vy_mps": 0}):
        estimates = run_estimator(kind, observations.take(np.arange(1)).with_sensors(**changes).whole_track())
        assert np.isfinite(estimates.select_rows(estimates.converged)[:4]).all()
