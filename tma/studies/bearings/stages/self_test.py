"""Gate G0: check the simulator and the baselines against known results on noise-free data, before any training."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from importlib import import_module
from itertools import chain
from statistics import NormalDist
from typing import cast

import numpy as np

from tma.arrays import wrap_angle
from tma.engine.canonical import Json, write_json
from tma.engine.job import Job
from tma.errors import build_refusal
from tma.evidence.result_formats import Check
from tma.plan.typed_settings import build_dataclass
from tma.studies.bearings.estimator_factory import build_estimator
from tma.studies.bearings.kinds import SCENARIOS as SCENARIO_KINDS
from tma.studies.bearings.planning.problem_properties import ProblemProperties
from tma.studies.bearings.protocols import ScenarioKind
from tma.studies.bearings.scenarios.ranges import Split
from tma.studies.bearings.scenarios.zig import simulate_scenarios
from tma.studies.bearings.scenarios.zig_settings import ZigRanges
from tma.studies.bearings.scoring.errors import EstimateErrors
from tma.studies.bearings.scoring.settings import build_scoring
from tma.studies.bearings.training_means import compute_training_means
from tma.tracking.batch.least_squares import LeastSquares
from tma.tracking.contents import MAX_TONES
from tma.tracking.estimates import Estimates
from tma.tracking.models.measurement import Range
from tma.tracking.naive import Naive
from tma.tracking.observations import compute_offsets, concatenate_ranges
from tma.tracking.truth import Scenarios, Truth, Truth3D
from tma.units import DEGREE

SPLIT = Split("G0", seed=42)
MAX_SCENARIOS, MIN_SCENARIOS = 200, 8
MAX_ROWS, BATCH_ROWS = 2_000_000, 250_000
SETTLING_ROWS, MAX_ROWS_BEFORE_ZIG, MAX_SCORED_ROWS = 6, 1000, 240
RECOVERY_LIMITS = {"range_pct": 0.1, "course_deg": 0.1, "speed_kt": 0.01}
NO_LIMITS = {"max_range_km": math.inf, "max_speed_kt": math.inf}

CheckResult = tuple[str, float, float]  # Name, value, upper limit.


def run_self_test(job: Job) -> None:
    manoeuvring = build_dataclass(ZigRanges, job.settings["manoeuvring"])
    turning = _simulate_scenarios(manoeuvring)
    is_subsampled = ProblemProperties(job.settings["problem"]).row_interval_s is None
    results = [
        *_select_worst_results(
            _check_geometry("the problem", batch, is_subsampled) for batch in _simulate_batches(job.settings["problem"])
        ),
        *_check_geometry("manoeuvring targets", turning),
        *_check_manoeuvres(turning, manoeuvring),
        *_select_worst_results(map(_check_least_squares, _simulate_batches(job.settings["problem"]))),
        _check_naive_determinism(job.settings["problem"]),
    ]
    if "legs" in job.settings:
        results += _select_worst_results(
            _check_measurements("the sensors", batch) for batch in _simulate_batches(job.settings["legs"])
        )
    for kind, settings in job.settings["filters"].items():
        results += _check_filter(kind, settings, manoeuvring)
    checks: list[Check] = [
        {
            "name": name,
            "value": value,
            "rule": "at_most",
            "limit": limit,
            "effect": "decides",
            "result": "pass" if value <= limit else "fail",
        }
        for name, value, limit in results
    ]
    if failed := [f"{c['name']} is {c['value']:.3g}, over {c['limit']:g}" for c in checks if c["result"] == "fail"]:
        fix = "Either the ranges give an unobservable geometry, or the simulator or a solver has a bug."
        raise build_refusal("g0-failed", f"G0 did not pass, so nothing is trained: {'; '.join(failed)}", fix)
    write_json(job.output / "verdict.json", {"verdict": "pass", "seed": SPLIT.seed, "checks": checks})


def _simulate_scenarios(ranges: ZigRanges) -> Scenarios:
    return simulate_scenarios(ranges, SPLIT, np.arange(MAX_SCENARIOS))


def _simulate_batches(ranges: Json) -> Iterator[Scenarios]:
    """Yield scenarios in batches. Long scenarios get smaller batches and a smaller total, to bound memory and time."""
    properties, kind = ProblemProperties(ranges), cast(ScenarioKind, import_module(SCENARIO_KINDS[ranges["kind"]]))
    rows_per_scenario = (properties.max_samples or 1) * len(properties.sensors)
    scenario_count = min(max(MAX_ROWS // rows_per_scenario, MIN_SCENARIOS), MAX_SCENARIOS)
    batch_size = max(BATCH_ROWS // rows_per_scenario, 1)
    for start in range(0, scenario_count, batch_size):
        yield kind.simulate_scenarios(
            properties.ranges, SPLIT, np.arange(start, min(start + batch_size, scenario_count))
        )


def _select_worst_results(batches: Iterable[Iterable[CheckResult]]) -> list[CheckResult]:
    worst: dict[str, CheckResult] = {}
    for name, value, limit in chain.from_iterable(batches):
        worst[name] = name, float(np.maximum(value, worst.get(name, (name, value))[1])), limit
    return list(worst.values())


def _check_least_squares(scenarios: Scenarios) -> Iterator[CheckResult]:
    if (steady := _truncate_at_manoeuvre(_truncate_first_leg(scenarios))).observations.scenarios:
        yield from _check_recovery("least squares", steady, LeastSquares(**NO_LIMITS).estimate(steady.observations))


def _truncate_first_leg(scenarios: Scenarios) -> Scenarios:
    """Keep at most `MAX_ROWS_BEFORE_ZIG` rows of the first leg.

    With a longer one, the first few rows of the second leg would not determine range, even without noise.
    """
    observations, truth = scenarios
    skipped = np.maximum(observations.zig_index - MAX_ROWS_BEFORE_ZIG, 0)
    rows = concatenate_ranges(observations.starts[:-1] + skipped, observations.lengths - skipped)
    starts = compute_offsets(observations.lengths - skipped)
    truncated = observations.select_rows(rows)._replace(starts=starts, zig_index=observations.zig_index - skipped)
    return Scenarios(truncated, Truth(*(column[rows] for column in truth)))


def _truncate_at_manoeuvre(scenarios: Scenarios) -> Scenarios:
    observations, truth = scenarios
    velocity = truth.vx_mps + 1j * truth.vy_mps
    steady_rows = np.add.reduceat(
        velocity == np.repeat(velocity[observations.starts[:-1]], observations.lengths),
        observations.starts[:-1],
        dtype=int,
    )
    lengths = np.minimum(steady_rows, observations.zig_index + MAX_SCORED_ROWS)
    long_enough = np.flatnonzero(lengths > observations.zig_index + 1)
    return scenarios.take(long_enough, lengths[long_enough])


def _check_measurements(label: str, scenarios: Scenarios) -> Iterator[CheckResult]:
    """Check bearings, ranges and elevations against positions, and that each tone has one source frequency.

    The trigonometry is independent of the simulator's.
    """
    (observations, truth), sensors = scenarios, scenarios.observations.sensor_columns
    offset = truth.y_m - sensors.y_m + 1j * (truth.x_m - sensors.x_m)
    residual_rad = abs(np.angle(offset * np.exp(-1j * observations.bearing_rad)))
    if not np.isnan(observations.bearing_rad).all():
        yield f"{label}: the largest bearing error (rad)", np.nanmax(residual_rad), 1e-9
    up_m = climb_mps = np.zeros(len(offset))
    if isinstance(truth, Truth3D) and (heights := observations.heights):
        up_m, climb_mps = truth.z_m - heights.sensor_z_m, truth.vz_mps - heights.sensor_vz_mps
    range_m, elevation_rad = np.hypot(abs(offset), up_m), np.arctan2(up_m, abs(offset))
    for model, values, _ in observations.measurements:
        name, errors = (
            ("relative range error", values / range_m - 1)
            if isinstance(model, Range)
            else ("elevation error (rad)", values - elevation_rad)
        )
        yield f"{label}: the largest {name}", np.nanmax(abs(errors)), 1e-9
    if len(frequency_rows := np.flatnonzero(~np.isnan(sensors.frequency_hz))):
        velocity = truth.vy_mps - sensors.vy_mps + 1j * (truth.vx_mps - sensors.vx_mps)
        horizontal_rate_mps = abs(velocity) * np.cos(np.angle(velocity) - np.angle(offset))
        range_rate_mps = horizontal_rate_mps * np.cos(elevation_rad) + climb_mps * np.sin(elevation_rad)
        source_hz = (sensors.frequency_hz / (1 - range_rate_mps / sensors.sound_speed_mps))[frequency_rows]
        sources = (
            np.searchsorted(observations.starts, frequency_rows, side="right") * MAX_TONES
            + sensors.tone[frequency_rows]
        )
        _, first_indices, inverse = np.unique(sources, return_index=True, return_inverse=True)
        yield (
            f"{label}: the largest relative frequency error",
            abs(source_hz / source_hz[first_indices][inverse] - 1).max(),
            1e-9,
        )


def _check_geometry(label: str, scenarios: Scenarios, is_subsampled: bool = False) -> Iterator[CheckResult]:
    """Check the measurements and, unless `is_subsampled`, that positions are consistent with velocities."""
    yield from _check_measurements(label, scenarios)
    observations, truth = scenarios
    if is_subsampled:
        return
    ownship, target = observations.own_y_m + 1j * observations.own_x_m, truth.y_m + 1j * truth.x_m
    later_rows = concatenate_ranges(observations.starts[:-1] + 1, observations.lengths - 1)
    step_s, excess_m = observations.time_s[later_rows] - observations.time_s[later_rows - 1], []
    for position, velocity in (
        (ownship, observations.own_vy_mps + 1j * observations.own_vx_mps),
        (target, truth.vy_mps + 1j * truth.vx_mps),
    ):
        new, old = velocity[later_rows], velocity[later_rows - 1]
        # The displacement lies between old * step_s and new * step_s, which are equal on a straight leg.
        excess_m.append(
            abs(position[later_rows] - position[later_rows - 1] - step_s * (new + old) / 2)
            - step_s * abs(new - old) / 2
        )
    yield f"{label}: the largest step that the velocities do not explain (m)", max(np.max(excess_m), 0), 1e-6


def _check_manoeuvres(scenarios: Scenarios, ranges: ZigRanges) -> Iterator[CheckResult]:
    observations, truth = scenarios
    manoeuvres, velocity = ranges.manoeuvres, truth.vy_mps + 1j * truth.vx_mps
    later_rows = concatenate_ranges(observations.starts[:-1] + 1, observations.lengths - 1)
    changed = later_rows[velocity[later_rows] != velocity[later_rows - 1]]
    scenario = np.searchsorted(observations.starts, changed, side="right") - 1
    early = (
        observations.time_s[changed]
        <= observations.time_s[observations.starts[scenario] + observations.zig_index[scenario]]
        + manoeuvres.after_zig_s
    )
    late = (
        observations.time_s[changed]
        > observations.time_s[observations.starts[scenario + 1] - 1] - manoeuvres.before_end_s
    )
    yield "manoeuvring rows outside their window", float((early | late).sum()), 0
    rate_deg_s = abs(np.angle(velocity[changed] / velocity[changed - 1], deg=True)).max() / ranges.interval_s
    yield "the target's fastest turn (°/s)", rate_deg_s, manoeuvres.turn_rate_deg_s[1] + 1e-9


def _check_recovery(label: str, scenarios: Scenarios, estimates: Estimates) -> Iterator[CheckResult]:
    observations = scenarios.observations
    since_zig = concatenate_ranges(np.ones(observations.scenarios, np.int64), np.diff(observations.scored_starts))
    is_checked = (since_zig >= SETTLING_ROWS) | np.isin(observations.scored_rows, observations.starts - 1)
    errors = EstimateErrors(
        scenarios, observations.scored_rows[is_checked], estimates.select_rows(is_checked), build_scoring({})
    )
    for metric, limit in RECOVERY_LIMITS.items():
        yield f"{label}: the largest {metric}", errors.get_values(metric).max(), limit


def _check_naive_determinism(ranges: Json) -> CheckResult:
    first, second = (
        Naive(**compute_training_means(s)).compute_estimates(s.observations)  # `estimate` refuses other sensors.
        for s in (next(_simulate_batches(ranges)), next(_simulate_batches(ranges)))
    )
    return (
        "naive: values that differ between two runs",
        float(np.sum(np.nan_to_num(first[:5]) != np.nan_to_num(second[:5]))),
        0,
    )


def _check_filter(kind: str, settings: Json, ranges: ZigRanges) -> Iterator[CheckResult]:
    """Check noise-free tracking and, on noisy bearings with `noise_inflation` 1, the scale of the innovations."""
    function = build_estimator(kind, settings | {"noise_inflation": 1}).estimate
    noise_free = _truncate_at_manoeuvre(_simulate_scenarios(ranges))
    yield from _check_recovery(kind, noise_free, function(noise_free.observations))

    observations = _truncate_at_manoeuvre(_simulate_scenarios(replace(ranges, bearing_sigma_deg=(1.0,)))).observations
    consecutive = np.flatnonzero(np.diff(observations.scored_rows) == 1)
    previous = function(observations).select_rows(consecutive)
    rows = observations.scored_rows[consecutive + 1]
    step_s = ranges.interval_s
    east_m = previous.east_m + observations.own_x_m[rows - 1] + step_s * previous.vx_mps - observations.own_x_m[rows]
    north_m = previous.north_m + observations.own_y_m[rows - 1] + step_s * previous.vy_mps - observations.own_y_m[rows]
    jacobian = np.stack([north_m, -east_m, step_s * north_m, -step_s * east_m]) / (east_m**2 + north_m**2)
    variance = np.einsum("ir,rij,jr->r", jacobian, previous.covariance_matrices, jacobian) + DEGREE**2
    innovation = wrap_angle(observations.bearing_rad[rows] - np.arctan2(east_m, north_m))
    # Use the median, because a few per cent of runs start from a poorly conditioned fit and never converge.
    scale = np.nanmedian(abs(innovation) / np.sqrt(variance)) / NormalDist().inv_cdf(0.75)
    yield f"{kind}: the median innovation over its expected size, off 1 by", abs(scale - 1), 0.1
