"""Standard world-model quality metrics: on true frames, in short rollouts and in long rollouts."""

from collections.abc import Iterator

import numpy as np
from sklearn.metrics import average_precision_score

from tma.learning.probes import score_decodability
from tma.stats.metric_samples import MetricSample, build_probe_samples
from tma.stats.samples import Sample
from tma.stats.scores import compute_jackknife_sample, score_correlation, score_r_squared
from tma.studies.gravity.experiment_context import WARM_UP_FRAMES, ExperimentContext
from tma.studies.gravity.names import TEMPERATURES
from tma.studies.gravity.world import LEFT, RADIUS, RIGHT, compute_reward, unpack_states

OPEN_LOOP_STEPS, TRACKED_STEPS, STABILITY_STEPS, STABILITY_ROLLOUTS = 32, 64, 150, 64


def measure_decodability(context: ExperimentContext) -> Iterator[MetricSample]:
    factors = unpack_states(context.episodes.states)._asdict()
    del factors["sign"]
    for name, samples in score_decodability(
        context.teacher_forced[0].hidden, factors, context.episodes.episode_indices
    ).items():
        yield from build_probe_samples("decodable", "r2", name, samples)


def measure_one_step(context: ExperimentContext) -> Iterator[MetricSample]:
    episodes, (prediction, nll) = context.episodes, context.teacher_forced
    rows = np.flatnonzero(episodes.remaining_frames)
    episode_indices = episodes.episode_indices[rows]
    contacts = episodes.contacts[rows]
    probabilities = prediction.contact[rows]
    yield MetricSample("standard", "nll", "all", Sample(nll[rows].astype(float), episode_indices, ""))
    if len(np.unique(episode_indices[contacts])) > 1:
        precision = compute_jackknife_sample(
            lambda mask: average_precision_score(contacts[mask], probabilities[mask]), episode_indices
        )
        yield MetricSample("standard", "contact_pr_auc", "all", precision)
    yield MetricSample(
        "standard",
        "reward_r2",
        "all",
        score_r_squared(compute_reward(episodes.states[rows + 1]), prediction.reward[rows], episode_indices),
    )


def measure_open_loop(context: ExperimentContext) -> Iterator[MetricSample]:
    if not len(rows := context.sample_windows(WARM_UP_FRAMES + TRACKED_STEPS)):
        return
    rollout = context.run_window_rollouts(rows)
    future_rows = rows[:, WARM_UP_FRAMES:]
    episode_indices = context.episodes.episode_indices[rows[:, 0]]
    errors = np.mean((rollout.codes - context.codes[future_rows])[:, :OPEN_LOOP_STEPS] ** 2, axis=(1, 2), dtype=float)
    yield MetricSample("standard", "latent_error", "all", Sample(errors, episode_indices, ""))
    detected = context.subject.locate_objects(rollout.codes)
    actual = unpack_states(context.episodes.states[future_rows])
    on_track = np.logical_and.accumulate(np.hypot(detected.x - actual.x, detected.y - actual.y) <= RADIUS, axis=1)
    yield MetricSample(
        "standard", "steps_on_track", "all", Sample(on_track.sum(axis=1, dtype=float), episode_indices, "")
    )

    final_paddle_x, actions = [], context.episodes.actions[rows[:, : WARM_UP_FRAMES - 1 + OPEN_LOOP_STEPS]]
    for held_action in (LEFT, RIGHT):
        actions[:, WARM_UP_FRAMES - 1 :] = held_action
        final_paddle_x.append(
            context.subject.locate_objects(
                context.run_rollouts(context.codes[rows[:, :WARM_UP_FRAMES]], actions).codes[:, -1]
            ).paddle_x
        )
    yield MetricSample(
        "standard", "action_gap", "all", Sample(np.abs(final_paddle_x[1] - final_paddle_x[0]), episode_indices, "")
    )


def measure_stability(context: ExperimentContext) -> Iterator[MetricSample]:
    rows = context.sample_windows(WARM_UP_FRAMES + STABILITY_STEPS, STABILITY_ROLLOUTS)
    for temperature in TEMPERATURES if len(rows) else ():
        rollout, point = context.run_window_rollouts(rows, temperature), f"T={temperature}"
        detected = context.subject.locate_objects(rollout.codes)
        episode_indices = context.episodes.episode_indices[rows[:, WARM_UP_FRAMES:]]
        yield MetricSample(
            "alive", "well_formed", point, Sample(detected.well_formed.mean(axis=1), episode_indices[:, 0], "")
        )
        spreads = np.ma.masked_invalid(detected.y).std(axis=1).filled(np.nan)
        yield MetricSample("alive", "height_spread", point, Sample(spreads, episode_indices[:, 0], ""))
        is_detected = np.isfinite(implied_reward := 1 - np.abs(detected.x - detected.paddle_x))
        correlation = score_correlation(
            implied_reward[is_detected], rollout.reward[is_detected].astype(float), episode_indices[is_detected]
        )
        yield MetricSample("alive", "reward_follows", point, correlation)
