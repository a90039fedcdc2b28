"""Single-frame metrics: the autoencoder's quality, and how well the ball's position predicts gravity's sign."""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import linear_sum_assignment

from tma.arrays import Flags, Float32s, Floats, Ints
from tma.learning.probes import BinaryProbe
from tma.stats.metric_samples import MetricSample, build_probe_samples
from tma.stats.samples import Sample
from tma.stats.scores import compute_jackknife_sample, make_scalar_sample, score_balanced_accuracy
from tma.studies.gravity.experiment_context import ExperimentContext
from tma.studies.gravity.vae import VisionModel, apply_in_chunks, render_pixels
from tma.studies.gravity.world import unpack_states

ACTIVE_NATS, GRID_SIZE, MAX_DECODED_FRAMES = 0.75, 8, 3000


def measure_vae_quality(
    context: ExperimentContext, vision: VisionModel, posteriors: Float32s
) -> Iterator[MetricSample]:
    means, log_variances = posteriors.swapaxes(0, 1)
    divergences = np.mean(means**2 + np.exp(log_variances) - log_variances - 1, axis=0, dtype=float) / 2
    yield MetricSample("vae", "active_units", "all", make_scalar_sample(np.sum(divergences > ACTIVE_NATS)))

    def compute_pixel_errors(rows: Ints) -> Float32s:
        decoded = vision.decode_latents(means[rows]).reshape(len(rows), -1)
        return np.mean((decoded - render_pixels(context.episodes.states[rows], vision.frame_px)) ** 2, axis=1)

    rows = np.arange(0, len(means), 1 + len(means) // MAX_DECODED_FRAMES)
    episode_indices, state = context.episodes.episode_indices[rows], unpack_states(context.episodes.states[rows])
    yield MetricSample(
        "vae",
        "pixel_error",
        "all",
        Sample(apply_in_chunks(compute_pixel_errors, rows).astype(float), episode_indices, ""),
    )
    factors, latents = np.column_stack([state.x, state.y, state.paddle_x]), means[rows]
    yield MetricSample(
        "vae",
        "mcc",
        "all",
        compute_jackknife_sample(lambda mask: _compute_mcc(factors[mask], latents[mask]), episode_indices),
    )


def _compute_mcc(factors: Floats, latents: Float32s) -> float:
    """Return the mean correlation after matching each visible factor to a distinct latent."""
    with np.errstate(invalid="ignore"):
        correlations = np.nan_to_num(np.abs(np.corrcoef(factors.T, latents.T)[: factors.shape[1], factors.shape[1] :]))
    return float(correlations[linear_sum_assignment(correlations, maximize=True)].mean())


def measure_one_frame(context: ExperimentContext) -> Iterator[MetricSample]:
    """Compare a single-frame probe with the information that position leaks about the sign.

    The best classifier on a histogram has a balanced accuracy of (1 + leak) / 2, where leak is the total variation.
    """
    signs = context.signs
    episode_indices = context.episodes.episode_indices
    state = unpack_states(context.episodes.states)
    x_bins, y_bins = (
        np.minimum(position * GRID_SIZE, GRID_SIZE - 1).astype(np.int64) for position in (state.x, state.y)
    )
    cells, probe_scores = x_bins * GRID_SIZE + y_bins, context.sign_probe.score_rows(np.ones(len(signs), bool))
    yield from build_probe_samples("one-frame", "sign_accuracy", "all", probe_scores)
    if len(rows := _select_matched_rows(cells, signs)) > 1 and len(np.unique(episode_indices[rows])) > 1:
        matched_probe = BinaryProbe(context.teacher_forced[0].hidden[rows], signs[rows], episode_indices[rows])
        yield from build_probe_samples(
            "one-frame", "sign_accuracy", "matched", matched_probe.score_rows(np.ones(len(rows), bool))
        )
    for name, bins in (("height", x_bins if context.side_wind else y_bins), ("position", cells)):
        upper_bound = score_balanced_accuracy(signs, _predict_sign_from_bins(bins, signs), episode_indices)
        yield MetricSample("one-frame", "leak", name, upper_bound._replace(values=2 * upper_bound.values - 1))
    yield MetricSample(
        "one-frame", "sign_over_leak", "all", upper_bound._replace(values=probe_scores[""].values - upper_bound.values)
    )


def _predict_sign_from_bins(bins: Ints, signs: Flags) -> Flags:
    """Return whether each row's bin holds a larger fraction of the positive frames than of the negative frames."""
    return (np.bincount(bins, signs) * np.sum(~signs) > np.bincount(bins, ~signs) * np.sum(signs))[bins]


def _select_matched_rows(cells: Ints, signs: Flags) -> Ints:
    """Select rows so that every cell has equal counts of both signs."""
    shuffled, selected = np.random.default_rng(0).permutation(len(cells)), []
    for cell in np.unique(cells):
        rows = shuffled[cells[shuffled] == cell]
        positive, negative = rows[signs[rows]], rows[~signs[rows]]
        selected += [positive[: len(negative)], negative[: len(positive)]]
    return np.sort(np.concatenate(selected))
