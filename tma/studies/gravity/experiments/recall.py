"""Measure when gravity's sign can be decoded from the hidden state, and whether a rollout retains it.

These are experiments (a), (b) and (e) of docs/how-to/probe-memory.md.
"""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from tma.arrays import Ints
from tma.evidence.records import parse_number
from tma.learning.batching import split_indices
from tma.learning.probes import NULL_SUFFIX
from tma.stats.bins import compute_bin_masks
from tma.stats.metric_samples import MetricSample, build_metric_row, build_probe_samples
from tma.stats.samples import Sample
from tma.stats.scores import make_scalar_sample
from tma.studies.gravity.episodes import make_windows
from tma.studies.gravity.experiment_context import BATCH_SIZE, ExperimentContext
from tma.studies.gravity.names import BEFORE_ANY_FLIP, LONG_ROLLOUT_EDGES, RECALL_EDGES

COLD_START_FRAMES = (50, 100)
BASELINE_ACCURACY = 0.5  # The balanced accuracy of random guessing.
LONG_WARM_UP_FRAMES = 100


def measure_recall(context: ExperimentContext) -> Iterator[MetricSample]:
    frames_since_flip = context.episodes.frames_since_flip
    curve = {
        name: context.sign_probe.score_rows(rows)
        for name, rows in compute_bin_masks(frames_since_flip, RECALL_EDGES).items()
    }
    for name, samples in (curve | {BEFORE_ANY_FLIP: context.sign_probe.score_rows(frames_since_flip < 0)}).items():
        yield from build_probe_samples("recall", "sign_accuracy", name, samples)
    yield from build_probe_samples("memory", "after_flip", "all", next(iter(curve.values())))
    yield MetricSample(
        "memory", "half_life", "all", make_scalar_sample(compute_half_life(list(curve.values()), RECALL_EDGES))
    )


def compute_half_life(curve: Sequence[Mapping[str, Sample]], edges: Sequence[float]) -> float:
    """Return the frames after a flip at which the margin over the null halves, interpolated between bin starts.

    The result is infinite if the margin never halves, and NaN if the first bin has no significant margin.
    """
    first_bin, null = (build_metric_row(MetricSample("", "", "", curve[0][suffix])) for suffix in ("", NULL_SUFFIX))
    # The null can score below BASELINE_ACCURACY, and a probe at the baseline has no margin to lose.
    if not parse_number(first_bin.get("lower")) > max(parse_number(null.get("upper")), BASELINE_ACCURACY):
        return math.nan
    margins = np.array([samples[""].value - samples[NULL_SUFFIX].value for samples in curve])
    if not len(halved_bins := np.flatnonzero(margins <= margins[0] / 2)):
        return math.inf
    bracket = [halved_bins[0], halved_bins[0] - 1]
    return float(np.interp(margins[0] / 2, margins[bracket], np.take(edges, bracket)))


def measure_cold_start(context: ExperimentContext) -> Iterator[MetricSample]:
    """Start the subject on the first frame after a flip, so that it can infer the sign only from later motion."""
    episodes, (start, end) = context.episodes, COLD_START_FRAMES
    frames_since_flip = episodes.frames_since_flip
    if not len(flips := np.flatnonzero((frames_since_flip == 0) & (episodes.remaining_frames >= end - 1))):
        return
    rows = make_windows(flips, end)
    hidden = np.concatenate(
        [context.run_teacher_forced(batch_rows)[0].hidden for batch_rows in split_indices(rows, BATCH_SIZE)]
    )
    mask = (frames_since_flip[rows] == np.arange(end)) & (np.arange(end) >= start)
    samples = context.sign_probe.score_features(
        hidden[mask], context.signs[rows[mask]], episodes.episode_indices[rows[mask]]
    )
    yield from build_probe_samples("memory", "cold_start", "all", samples)


def measure_long_rollout(context: ExperimentContext) -> Iterator[MetricSample]:
    """Probe rollouts for the sign at the last true frame, toggled at each contact that the subject predicts."""
    episodes, steps = context.episodes, LONG_ROLLOUT_EDGES[-1]
    start_indices = episodes.starts[:-1][episodes.lengths >= LONG_WARM_UP_FRAMES]
    if not len(start_indices := start_indices[context.sample_one_per_episode(start_indices)]):
        return
    # Past the end of an episode, use the next episode's actions.
    actions = episodes.actions.take(make_windows(start_indices, LONG_WARM_UP_FRAMES - 1 + steps), mode="wrap")
    rollout = context.run_rollouts(context.codes[make_windows(start_indices, LONG_WARM_UP_FRAMES)], actions)
    toggles: Ints = np.cumsum(rollout.contact, axis=1) - rollout.contact
    expected = context.signs[start_indices + LONG_WARM_UP_FRAMES - 1, None] ^ (toggles % 2 == 1)
    episode_indices, step = np.broadcast_arrays(episodes.episode_indices[start_indices, None], np.arange(steps))
    for name, mask in compute_bin_masks(step, LONG_ROLLOUT_EDGES).items():
        samples = context.sign_probe.score_features(rollout.hidden[mask], expected[mask], episode_indices[mask])
        yield from build_probe_samples("long-dream", "sign_accuracy", name, samples)
    yield MetricSample(
        "long-dream", "contacts", "all", Sample(rollout.contact.sum(axis=1, dtype=float), episode_indices[:, 0], "")
    )
