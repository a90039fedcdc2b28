"""Verify that a user's estimator is causal as declared: each estimate is independent of later measurements."""

from functools import cache

import numpy as np

from tma.arrays import Ints
from tma.engine.canonical import write_json
from tma.engine.job import Job
from tma.errors import build_refusal
from tma.studies.bearings.measurement_models import load_stage_models
from tma.studies.bearings.stages.estimation import bind_estimator, load_estimator_settings
from tma.studies.bearings.storage import open_observations
from tma.tracking.observations import Observations

RANDOM_TRUNCATION_COUNT = 16
DROPOUT_TRUNCATION_COUNT = 8  # For each type of measurement.


def check_causality(job: Job) -> None:
    """Run some scenarios in full and truncated, and require equal estimates at the retained rows."""
    observations = open_observations(job.inputs["data"], "whole_track" in job.settings, load_stage_models(job))
    settings = load_estimator_settings(job)
    run_estimator, truncations = bind_estimator(job, observations, settings), select_truncations(observations)
    run_in_full = cache(lambda scenario: run_estimator(np.array([scenario])))
    scenarios = sorted({scenario for scenario, _ in truncations})[job.part_index :: job.part_count]
    for scenario, retained_count in (truncation for truncation in truncations if truncation[0] in scenarios):
        job.update_progress(0)
        index = np.array([scenario])
        full = run_in_full(scenario).select_rows(slice(retained_count))
        truncated = run_estimator(index, observations.zig_index[index] + 1 + retained_count)
        if not all(
            np.allclose(a, b, rtol=1e-6, atol=1e-9, equal_nan=True) for a, b in zip(full, truncated, strict=True)
        ):
            row = observations.zig_index[scenario] + retained_count
            message = (
                f"{settings['function']} changes its earlier rows if scenario {scenario} is truncated after row {row}"
            )
            fix = "It reads later measurements, or does not draw its random numbers from `rng`, row by row."
            raise build_refusal("not-causal", message, fix)
    if job.part_index == 0:
        write_json(job.output / "cuts.json", truncations)


def select_truncations(observations: Observations) -> list[tuple[int, int]]:
    """Return (scenario, number of scored rows to retain) for truncations at dropouts and at random rows.

    The scenarios that are truncated at a dropout are also truncated at random, which saves their second full run.
    """
    rng, scored_counts = np.random.default_rng(0), np.diff(observations.scored_starts)
    if not len(eligible := np.flatnonzero(scored_counts > 1)):
        return []
    dropout_scenarios, dropout_counts = _sample_dropouts(observations, rng)
    scenarios = np.append(dropout_scenarios, rng.choice(eligible, RANDOM_TRUNCATION_COUNT))[:RANDOM_TRUNCATION_COUNT]
    retained_counts = np.append(dropout_counts, rng.integers(1, scored_counts[scenarios]))
    return list(zip(np.append(dropout_scenarios, scenarios).tolist(), retained_counts.tolist(), strict=True))


def _sample_dropouts(observations: Observations, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Return scenarios and retained counts that end at a missing measurement, just before the next valid one."""
    columns = [observations.bearing_rad, *(series.value for series in observations.measurements)]
    columns += [observations.sensors.frequency_hz] if observations.sensors else []
    samples = []
    for is_missing in map(np.isnan, columns):
        rows = np.flatnonzero(is_missing[:-1] & ~is_missing[1:])
        if sensors := observations.sensors:  # Exclude sensors that never make this type of measurement.
            rows = rows[np.isin(sensors.number[rows], np.unique(sensors.number[~is_missing]))]
        scenarios = np.searchsorted(observations.starts, rows, side="right") - 1
        retained_counts = rows - observations.starts[scenarios] - observations.zig_index[scenarios]
        is_eligible = (retained_counts > 0) & (rows + 1 < observations.starts[scenarios + 1])
        indices = rng.permutation(np.flatnonzero(is_eligible))[:DROPOUT_TRUNCATION_COUNT]
        samples.append(np.stack([scenarios[indices], retained_counts[indices]]))
    scenarios, retained_counts = np.hstack(samples)
    return scenarios, retained_counts
