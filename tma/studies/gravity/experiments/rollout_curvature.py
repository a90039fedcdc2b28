"""Measure whether a rollout's curvature matches gravity. This is experiment (c) of docs/how-to/probe-memory.md."""

from collections.abc import Iterator

import numpy as np

from tma.arrays import Floats
from tma.stats.metric_samples import MetricSample
from tma.stats.samples import Sample
from tma.stats.scores import score_balanced_accuracy
from tma.studies.gravity.curvature import estimate_curvatures, estimate_true_curvatures
from tma.studies.gravity.episodes import make_windows
from tma.studies.gravity.experiment_context import WARM_UP_FRAMES, ExperimentContext, Rollout
from tma.studies.gravity.world import GRAVITY, unpack_states

ROLLOUT_FRAMES = 60


def measure_curvature(context: ExperimentContext) -> Iterator[MetricSample]:
    """Score windows with no flip. `right_sign` is a balanced accuracy, so rollouts that always fall score 0.5."""
    episodes, frame_count = context.episodes, WARM_UP_FRAMES + ROLLOUT_FRAMES
    rows = make_windows(np.flatnonzero(episodes.remaining_frames >= frame_count - 1)[::WARM_UP_FRAMES], frame_count)
    rows = rows[~episodes.contacts[rows[:, :-1]].any(axis=1)]
    rows = rows[
        np.isfinite(
            estimate_true_curvatures(unpack_states(episodes.states[rows[:, WARM_UP_FRAMES - 1 :]]), context.side_wind)
        )
    ]
    if not len(rows := rows[context.sample_one_per_episode(rows[:, 0])]):
        return
    curvatures = estimate_rollout_curvatures(context, context.run_window_rollouts(rows))
    episode_indices = episodes.episode_indices[rows[:, 0]]
    is_fitted = np.isfinite(curvatures)
    sign_accuracy = score_balanced_accuracy(
        context.signs[rows[is_fitted, 0]], curvatures[is_fitted] > 0, episode_indices[is_fitted]
    )
    yield MetricSample("curvature", "right_sign", "all", sign_accuracy)
    yield MetricSample("curvature", "size", "all", Sample(np.abs(curvatures) / GRAVITY, episode_indices, "median"))
    yield MetricSample("curvature", "fitted", "all", Sample(is_fitted.astype(float), episode_indices, ""))


def estimate_rollout_curvatures(context: ExperimentContext, rollout: Rollout) -> Floats:
    return estimate_curvatures(context.subject.locate_objects(rollout.codes), rollout.contact, context.side_wind)
