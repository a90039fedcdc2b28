"""The mixing and the model probabilities of an interacting multiple model (IMM) filter with two models."""

import math

from tma.jit.decorator import kernel
from tma.tracking.filters.kalman import Gaussian, Likelihood

MAX_LOG_RATIO = 500


@kernel(arithmetic="fused", inline=True)
def merge_gaussians(first: Gaussian, second: Gaussian, weight: float, size: int, out: Gaussian) -> None:
    """Write the moments of a mixture in which `second` has this `weight`. `out` may alias either input."""
    for j in range(size):
        weighted_difference = weight * (1 - weight) * (second.mean[j] - first.mean[j])
        for k in range(j + 1):
            between = weighted_difference * (second.mean[k] - first.mean[k])
            within = first.covariance[j, k] + weight * (second.covariance[j, k] - first.covariance[j, k])
            out.covariance[j, k] = out.covariance[k, j] = within + between
    for j in range(size):
        out.mean[j] = first.mean[j] + weight * (second.mean[j] - first.mean[j])


@kernel(arithmetic="fused", inline=True)
def copy_gaussian(source: Gaussian, size: int, out: Gaussian) -> None:
    for j in range(size):
        out.mean[j] = source.mean[j]
        for k in range(size):
            out.covariance[j, k] = source.covariance[j, k]


@kernel(arithmetic="fused", inline=True)
def mix_models(
    straight: Gaussian, turning: Gaussian, probability: float, switch_probability: float, size: int, scratch: Gaussian
) -> float:
    """Apply the IMM's mixing step, in which the target switches model with `switch_probability`.

    `probability` is that of the turning model, and its predicted value is returned. `scratch` is overwritten.
    """
    predicted = probability * (1 - switch_probability) + (1 - probability) * switch_probability
    if switch_probability > 0:
        merge_gaussians(straight, turning, probability * switch_probability / (1 - predicted), size, scratch)
        merge_gaussians(straight, turning, probability * (1 - switch_probability) / predicted, size, turning)
        copy_gaussian(scratch, size, straight)
    return predicted


@kernel(arithmetic="fused", inline=True)
def mix_likelihoods(probability: float, straight: Likelihood, turning: Likelihood) -> tuple[Likelihood, float]:
    """Return the mixture's likelihood of some measurements, and the turning model's `probability` after them.

    Both are computed from the ratio of the models' likelihoods, since either alone may underflow.
    """
    log_ratio = (turning.squared_error - straight.squared_error) / 2
    clamped = max(min(log_ratio, MAX_LOG_RATIO), -MAX_LOG_RATIO)
    total = probability + (1 - probability) * math.sqrt(turning.normaliser / straight.normaliser) * math.exp(clamped)
    squared_error = turning.squared_error - 2 * (math.log(total) + max(log_ratio - clamped, 0.0))
    return Likelihood(squared_error, turning.normaliser), probability / total
