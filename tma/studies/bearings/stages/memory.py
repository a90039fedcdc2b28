"""Measure how soon a target's turn appears in a network's hidden state and in its estimates.

Each turning scenario has a straight twin, so the two labels are balanced at every time and only the turn differs.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tma.arrays import Float32s, Floats, Ints
from tma.engine.canonical import write_json
from tma.engine.job import Job
from tma.errors import build_refusal
from tma.learning.batching import make_batches_by_length
from tma.learning.probes import FOLD_COUNT, BinaryProbe
from tma.learning.stepping import Stepper, stepper_for
from tma.stats.bins import compute_bin_masks
from tma.stats.metric_samples import MetricSample, build_metric_row, build_probe_samples
from tma.stats.samples import Sample
from tma.studies.bearings.models import Model
from tma.studies.bearings.scoring.twins import FirstTurns, build_straight_twins, compute_seconds_since, find_first_turns
from tma.studies.bearings.storage import open_scenarios
from tma.tracking.truth import Scenarios


class ProbeRows(NamedTuple):
    """The rows after the turn's onset. On an axis of size 2, index 0 is the turning run and 1 its straight twin."""

    scenarios: Ints
    since_s: Floats
    states: Float32s  # [rows, 2, width]
    response_fraction: Floats  # The twins' estimated velocity difference, as a fraction of the true one.


def probe_turn_memory(job: Job) -> None:
    """Write the probe metrics. With `one_row`, the state is the row's features, normalised as for the model."""
    model, edges_s = Model.load(job.inputs["model"], job.settings["modules"], job.code_root), job.settings["edges_s"]
    stepper = None if job.settings["one_row"] else stepper_for(model.network)
    turns = find_first_turns(all_scenarios := open_scenarios(job.inputs["data"]))
    if len(turns.scenarios) < FOLD_COUNT:
        message = (
            f"expected at least {FOLD_COUNT} scenarios whose first manoeuvre is a turn, found {len(turns.scenarios)}"
        )
        raise build_refusal("too-few-turns", message, "Use a larger split, or increase the probability of a turn.")
    batch_rows: list[ProbeRows] = []
    for indices in (batches := make_batches_by_length(turns.lengths, 32)):
        job.update_progress(len(batch_rows) / len(batches))
        batch_rows.append(
            _collect_probe_rows(
                model, stepper, all_scenarios, FirstTurns(*(part[indices] for part in turns)), edges_s[-1]
            )
        )
    rows = ProbeRows._make(map(np.concatenate, zip(*batch_rows, strict=True)))
    results = (result for result in _measure_turn_memory(rows, edges_s) if len(result.sample.valid_values))
    write_json(job.output / "metrics.json", list(map(build_metric_row, results)))


def _collect_probe_rows(
    model: Model, stepper: Stepper | None, all_scenarios: Scenarios, turns: FirstTurns, max_elapsed_s: float
) -> ProbeRows:
    turning = all_scenarios.take(
        turns.scenarios, np.maximum(turns.lengths, all_scenarios.observations.zig_index[turns.scenarios] + 1)
    )
    twins, observations = (turning, build_straight_twins(turning, turns.onsets)), turning.observations
    states, velocities = zip(*(_run_model(model, stepper, twin) for twin in twins), strict=True)
    since_s = compute_seconds_since(turning, turns.onsets)[scored_rows := observations.scored_rows]
    mask = (since_s > 0) & (since_s < max_elapsed_s)
    true_difference = np.subtract(*(twin.truth.vx_mps + 1j * twin.truth.vy_mps for twin in twins))[scored_rows]
    response_fraction = (np.subtract(*velocities)[mask] / true_difference[mask]).real
    scenario_indices = np.repeat(turns.scenarios, observations.lengths)[scored_rows]
    return ProbeRows(scenario_indices[mask], since_s[mask], np.stack(states, axis=1)[mask], response_fraction)


def _run_model(model: Model, stepper: Stepper | None, scenarios: Scenarios) -> tuple[Float32s, np.ndarray]:
    """Return the hidden state and the estimated velocity, as a complex number, at each scored row."""
    observations = scenarios.observations
    inputs = model.build_padded_inputs(observations)
    rows = np.arange(inputs.shape[1])
    is_scored = (rows > observations.zig_index[:, None]) & (rows < observations.lengths[:, None])
    if stepper is None:
        return inputs[is_scored], np.full(is_scored.sum(), np.nan)
    hidden, outputs = stepper.run_sequence(inputs)
    estimates = model.head.decode_outputs(outputs[is_scored].T.astype(float), observations, model.settings)
    return hidden[is_scored], estimates.vx_mps + 1j * estimates.vy_mps


def _measure_turn_memory(rows: ProbeRows, edges_s: list[float]) -> Iterator[MetricSample]:
    turned, scenarios = np.repeat([True, False], len(rows.scenarios)), np.tile(rows.scenarios, 2)
    probe = BinaryProbe(np.concatenate(rows.states.swapaxes(0, 1)), turned, scenarios, runs=2 * scenarios + turned)
    for name, mask in compute_bin_masks(rows.since_s, edges_s).items():
        yield from build_probe_samples("turn-recall", "turn_accuracy", name, probe.score_rows(np.tile(mask, 2)))
        yield MetricSample(
            "turn-response", "followed", name, Sample(rows.response_fraction[mask], rows.scenarios[mask], "median")
        )
