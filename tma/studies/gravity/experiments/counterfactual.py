"""Replay the ball's approach to the floor with the paddle shifted, so that a hit becomes a miss or a miss a hit.

The two replays share their actions and, until the contact, the ball's path. A subject that models a contact's effect
continues them with rollouts of opposite curvature. This is experiment (d) of docs/how-to/probe-memory.md.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tma.arrays import Flags, Floats, Ints
from tma.errors import Failure
from tma.learning.probes import NULL_SUFFIX
from tma.stats.metric_samples import MetricSample
from tma.stats.samples import Sample
from tma.studies.gravity.curvature import estimate_true_curvatures
from tma.studies.gravity.episodes import Episodes, make_windows
from tma.studies.gravity.experiment_context import ExperimentContext
from tma.studies.gravity.experiments.rollout_curvature import ROLLOUT_FRAMES, estimate_rollout_curvatures
from tma.studies.gravity.names import FRAMES_PAST_CONTACT
from tma.studies.gravity.world import PADDLE_HALF_WIDTH, WorldState, replay_actions, unpack_states

LEAD_FRAMES = 40  # About one crossing of the box, from which the sign before the contact can be inferred.
APPROACH_Y, MAX_CONTACT_DELAY_FRAMES = 0.18, 12
PADDLE_POSITIONS = np.linspace(PADDLE_HALF_WIDTH, 1 - PADDLE_HALF_WIDTH, 9)
REPLAY_TOLERANCE = 1e-4
PAIR_FRAMES = LEAD_FRAMES + max(FRAMES_PAST_CONTACT) + ROLLOUT_FRAMES


class ReplayPairs(NamedTuple):
    """Pairs of replays, aligned so that frame LEAD_FRAMES is the first frame after the hit's contact."""

    rows: Ints  # Each pair's first row in the recorded episodes.
    states: Floats  # [pairs, the hit and the miss, frames, 6]
    actions: Ints  # [pairs, frames − 1]
    is_recorded_hit: Flags


def measure_counterfactual(context: ExperimentContext) -> Iterator[MetricSample]:
    if not (candidates := list(find_pairs(context.episodes, context.side_wind))):
        return
    pairs = ReplayPairs._make(map(np.array, zip(*candidates, strict=True)))
    pairs = ReplayPairs._make(part[context.sample_one_per_episode(pairs.rows)] for part in pairs)
    episode_indices = context.episodes.episode_indices[pairs.rows]
    codes = context.subject.encode_states(pairs.states[:, :, :-ROLLOUT_FRAMES])
    for frames_past_contact in FRAMES_PAST_CONTACT:
        true_frames, point = LEAD_FRAMES + frames_past_contact, f"+{frames_past_contact}"
        actions = pairs.actions[:, : true_frames - 1 + ROLLOUT_FRAMES]
        rollouts = (context.run_rollouts(codes[:, arm, :true_frames], actions) for arm in range(2))
        signs = np.sign(np.column_stack([estimate_rollout_curvatures(context, rollout) for rollout in rollouts]))
        is_fitted = np.isfinite(signs).all(axis=1)
        yield MetricSample("counterfactual", "fitted", point, Sample(is_fitted.astype(float), episode_indices, ""))
        if not is_fitted.any():
            continue
        hit_signs, no_hit_signs = signs[is_fitted].T
        units = episode_indices[is_fitted]
        is_recorded_hit = pairs.is_recorded_hit[is_fitted]
        opposite = (hit_signs != no_hit_signs).astype(float)
        is_correct = signs == unpack_states(pairs.states).sign[:, :, true_frames - 1]
        yield MetricSample("counterfactual", "opposite", point, Sample(opposite, units, ""))
        yield MetricSample(
            "counterfactual",
            f"opposite{NULL_SUFFIX}",
            point,
            Sample(compute_permutation_null(hit_signs, no_hit_signs), units, ""),
        )
        yield MetricSample(
            "counterfactual", "both_right", point, Sample(is_correct[is_fitted].all(axis=1) * 1.0, units, "")
        )
        for kind, mask in (("hit", is_recorded_hit), ("miss", ~is_recorded_hit)):
            yield MetricSample(
                "counterfactual-by-kind", "opposite", kind + point, Sample(opposite[mask], units[mask], "")
            )


def compute_permutation_null(hit_signs: Floats, no_hit_signs: Floats) -> Floats:
    """Return the fraction of opposite signs over all pairings of hit and miss rollouts, plus each pair's influence."""
    return (
        1 - hit_signs * no_hit_signs.mean() - no_hit_signs * hit_signs.mean() + hit_signs.mean() * no_hit_signs.mean()
    ) / 2


def find_pairs(episodes: Episodes, side_wind: bool) -> Iterator[tuple[int, Floats, Ints, bool]]:
    """Yield the fields of `ReplayPairs` for each approach, with the smallest paddle shift that changes its outcome."""
    height, frame_count = unpack_states(episodes.states).y, PAIR_FRAMES + MAX_CONTACT_DELAY_FRAMES
    start_indices = np.flatnonzero((height[:-1] >= APPROACH_Y) & (height[1:] < APPROACH_Y)) + 1 - LEAD_FRAMES
    start_indices = start_indices[start_indices >= 0]
    for rows in make_windows(start_indices[episodes.remaining_frames[start_indices] >= frame_count - 1], frame_count):
        recorded, actions = episodes.states[rows], episodes.actions[rows[:-1]]
        initial_state = WorldState(*recorded[0])
        positions = (
            initial_state.paddle_x,
            *sorted(PADDLE_POSITIONS, key=lambda position: abs(position - initial_state.paddle_x)),
        )
        initial_states = np.array([initial_state._replace(paddle_x=position) for position in positions])
        unshifted, *shifted = replay_actions(initial_states, np.tile(actions, (len(positions), 1)), side_wind)
        if np.abs(unshifted - recorded).max() > REPLAY_TOLERANCE:
            raise Failure(f"replaying from row {rows[0]} does not give the recorded states")
        for other in shifted:
            if pair := _align_replays(np.array([unshifted, other]), side_wind):
                offset, states, is_recorded_hit = pair
                yield rows[offset], states, actions[offset : offset + PAIR_FRAMES - 1], is_recorded_hit
                break


def _align_replays(arms: Floats, side_wind: bool) -> tuple[int, Floats, bool] | None:
    """Align two replays on the contact. Return None unless there is exactly one flip and both curvatures can be fitted.

    Otherwise return the number of leading frames dropped, the remaining states, and whether replay 0 is the hit.
    """
    flipped = (
        np.diff(unpack_states(arms).sign[:, : LEAD_FRAMES + MAX_CONTACT_DELAY_FRAMES + max(FRAMES_PAST_CONTACT)]) != 0
    )
    if flipped.sum() != 1:
        return None
    arm, step = np.argwhere(flipped)[0]
    if not 0 <= (offset := step + 1 - LEAD_FRAMES) <= MAX_CONTACT_DELAY_FRAMES:
        return None
    states = arms[[arm, 1 - arm], offset : offset + PAIR_FRAMES]
    for frames_past_contact in FRAMES_PAST_CONTACT:
        future = unpack_states(
            states[:, LEAD_FRAMES + frames_past_contact - 1 : LEAD_FRAMES + frames_past_contact + ROLLOUT_FRAMES]
        )
        if not np.isfinite(estimate_true_curvatures(future, side_wind)).all():
            return None
    return offset, states, arm == 0
