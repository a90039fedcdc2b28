"""Simulated recordings from sensors that are biased, drifting, sparse or far away, each with its known range."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from matplotlib.path import Path as Polygon

import tma
from benchmarks import sensor_faults
from benchmarks.faults import SimulatedRun
from tests.helpers.synthetic_recordings import make_scenario
from tma.tracking.preprocessing.outliers import detect_held_values

DIRECTORY, SCENARIO = Path(__file__).with_name("sensor-faults"), make_scenario()
LOW_EFFORT = {"settings": {"effort": 1}}


@cache
def solve_file(name, **options):
    return tma.solve(DIRECTORY / name, sensor="*", **options)


def compute_width(solution):
    return np.log(solution.range_interval_m[1] / solution.range_interval_m[0])


@pytest.mark.parametrize(
    ("name", "options", "true_m", "max_width"),
    [
        ("tone-drifts.csv", {}, 8190, 0.05),
        ("two-buoys-biased.csv", {}, 3570, 1.2),
        ("buoys-drift.csv", {}, 3780, 1.0),
        ("bearing-held.csv", {}, 3220, 0.25),
        ("df-4000km.csv", {}, 4_325_000, 0.3),
        ("delay-air.csv", {"propagation_speed_mps": 343}, 2062, 0.06),
        ("ranges-one-leg.rep", {}, 20_200, 0.08),
    ],
)
def test_the_interval_holds_the_true_range(name, options, true_m, max_width):
    solution = solve_file(name, **options)
    assert solution.fits and solution.range_interval_m[0] < true_m < solution.range_interval_m[1]
    assert compute_width(solution) < max_width


def test_declarations_sharpen_the_answer():
    assert compute_width(solve_file("buoys-drift.csv", drift_kt=0)) < compute_width(solve_file("buoys-drift.csv")) / 5
    distant = solve_file("df-4000km.csv", bias_sd_deg=0)
    assert distant.range_m == pytest.approx(4_325_000, rel=0.02) and compute_width(distant) < 0.1


def test_a_drifting_tone_is_no_worse_than_no_frequency():
    with_tone, without = solve_file("tone-drifts.csv"), solve_file("tone-drifts.csv", ignore="frequency")
    assert with_tone.sensors[0].frequency_used and compute_width(with_tone) < compute_width(without)


@pytest.mark.parametrize("fault", [sensor_faults.tone_that_steps, sensor_faults.emitter_at_2000_to_12000_km])
def test_a_step_in_the_tone_or_a_far_emitter_gives_an_accurate_range(fault, tmp_path):
    _, _, is_right, _, error_pct, *_ = sensor_faults.classify_outcome(fault, 1, 0, tmp_path / "run.csv")
    assert is_right and error_pct < 3


def test_held_bearings_are_left_out_and_the_answer_is_at_the_last_time():
    solution = solve_file("bearing-held.csv")
    assert solution.cuts_left_out == {"held": 15} and solution.time == "2025-06-10T12:45:00Z"
    assert solution.bearing_interval_deg[0] < 170 < solution.bearing_interval_deg[1]


def test_rounding_is_not_taken_for_a_held_bearing_but_a_slow_update_is():
    rng = np.random.default_rng(0)
    for sigma_deg in (0, 0.3, 3):
        assert not detect_held_values(
            np.radians(np.round(np.linspace(0, 40, 900) + rng.normal(0, sigma_deg, 900)))
        ).any()
    assert detect_held_values(np.repeat(np.radians(rng.normal(30, 1, 40).round(2)), 5)).sum() == 160


def test_conical_angles_with_elevations_or_a_declared_depth_give_the_horizontal_range():
    measured = solve_file("whale-deep.csv", stationary=True)
    assert (measured.range_m, measured.position.height_m) == pytest.approx((2425, -900), rel=0.005)
    declared = solve_file("whale-deep.csv", stationary=True, ignore="elevation", line_array=True, target_depth_m=900)
    assert declared.range_m == pytest.approx(2425, rel=0.005)
    assert solve_file("whale-deep.csv", stationary=True, ignore="elevation").range_m == pytest.approx(2590, rel=0.01)


def test_three_simultaneous_bearings_give_a_position_with_an_ellipse_and_no_velocity():
    solution = solve_file("three-bearings.csv")
    assert (solution.position.x_m, solution.position.y_m) == pytest.approx((1000, 1000), abs=0.5)
    assert solution.position.region.shape == "ellipse" and (solution.speed_kt, solution.motion) == (None, None)


def test_a_narrow_crossing_gives_a_polygon_and_parallel_or_diverging_bearings_no_range():
    def solve_pair(*bearings_deg):
        return tma.solve(tma.Recording(None, [0, 1000], [0, 0], bearings_deg), sigma_deg=3)

    region = solve_pair(7, 353).position.region
    assert region.shape == "polygon" and Polygon(region.boundary).contains_point((500, 500 / np.tan(np.radians(7))))
    assert not solve_pair(0, 0).observable
    assert not (solve_pair(330, 30).observable and solve_pair(330, 30).fits)


def test_conflicting_ranges_are_reported_and_can_be_switched_off():
    solution = solve_file("ranges-disagree.rep")
    assert not solution.fits and "0.5 times" in solution.doubts[0].cause and not solution.sensors[0].ranges_used
    assert solve_file("ranges-disagree.rep", ignore="range").fits
    assert not solve_file("ranges-one-leg.rep", ignore="range").observable


def test_ranges_on_rows_of_their_own_are_used():
    one_leg = make_scenario(legs=[(1800, 80)])
    is_range = np.arange(len(one_leg.time_s)) % 20 == 5
    range_m = np.where(is_range, abs(one_leg.target - one_leg.own), np.nan)
    solution = tma.solve(
        one_leg.to_recording(bearing_deg=np.where(is_range, np.nan, one_leg.bearing_deg), range_m=range_m), **LOW_EFFORT
    )
    assert solution.sensors[0].ranges_used == 5 and solution.range_m == pytest.approx(one_leg.range_m, rel=0.03)


def test_both_sides_of_an_array_on_one_leg_are_given():
    solution = tma.solve_each_label(DIRECTORY / "mirror-side.csv", stationary=True)["W1"]
    assert sorted([solution.bearing_deg, solution.mirror.bearing_deg]) == pytest.approx([232, 316], abs=0.5)
    assert solution.mirror.position != solution.position


def test_each_bearing_is_weighted_by_its_stated_accuracy():
    exact = make_scenario(sigma_deg=0, step_s=5)
    sigma_deg = np.where(np.arange(len(exact.time_s)) % 4, 1.5, 0.05)
    recording = exact.to_recording(bearing_deg=np.random.default_rng(0).normal(exact.bearing_deg, sigma_deg))
    weighted = tma.solve(replace(recording, bearing_sigma_deg=sigma_deg), **LOW_EFFORT)
    assert compute_width(weighted) < compute_width(tma.solve(recording, **LOW_EFFORT)) / 3
    assert weighted.range_interval_m[0] < exact.range_m < weighted.range_interval_m[1]


def test_an_uncertain_position_widens_the_interval():
    exact, uncertain = (tma.solve(SCENARIO.to_recording(), position_sd_m=sd_m, **LOW_EFFORT) for sd_m in (0, 200))
    assert np.ptp(uncertain.range_interval_m) > 3.3 * 200 and compute_width(uncertain) > 1.5 * compute_width(exact)


def test_a_noisy_sensor_fits():
    dense = make_scenario(step_s=1, sigma_deg=15)
    assert tma.solve(dense.to_recording(), **LOW_EFFORT).fits


def test_a_declaration_for_an_unknown_sensor_or_out_of_range_is_refused(tmp_path):
    sensor_faults.two_biased_buoys(SimulatedRun(0, 0))[0].to_csv(path := tmp_path / "run.csv", index=False)
    with pytest.raises(tma.Refusal, match="a sensor 'Z' for --bias-deg"):
        tma.solve(path, sensor="*", bias_deg={"Z": 3})
    with pytest.raises(tma.Refusal, match="drift_kt from 0 to 100"):
        tma.solve(path, sensor="*", drift_kt={"A": -1})
