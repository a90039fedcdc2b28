"""The dynamics model, which predicts the next latent, a contact and a reward from a latent and an action.

It is the M component of Ha and Schmidhuber's world models (2018).
"""

import math
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tma.arrays import Float32s, Ints
from tma.engine.canonical import Json
from tma.engine.job import import_object
from tma.learning.network import Network, Tensor, build_network
from tma.studies.gravity.world import ACTIONS

EVENT_DECAY_FRAMES = (4, 16, 64)
LOG_SD_LIMITS = (-7.0, 2.0)
_AUXILIARY_WIDTHS = (1, 1, 1, len(EVENT_DECAY_FRAMES))


class AuxiliaryColumns(NamedTuple):
    """The last columns of both targets and outputs. All outputs except `reward` are logits.

    Every model has all of them, so that sizes match. `event` is a trace of the latest contact at each decay rate.
    """

    contact: Tensor
    reward: Tensor
    sign: Tensor
    event: Tensor


class LatentMixture(NamedTuple):
    """Diagonal Gaussians over the change in the latent: [..., components], then [..., components, latents] twice."""

    logits: Tensor
    means: Tensor
    log_sds: Tensor

    def compute_nll(self, deltas: Tensor) -> Tensor:
        """Return the negative log likelihood of `deltas`."""
        z_scores = (deltas[..., None, :] - self.means) * tf.exp(-self.log_sds)
        component_nll = tf.reduce_sum(tf.square(z_scores) / 2 + self.log_sds, axis=-1)
        constant = self.means.shape[-1] * math.log(math.tau) / 2
        return constant - tf.reduce_logsumexp(tf.nn.log_softmax(self.logits) - component_nll, axis=-1)


def build_dynamics(backbone: str, description: Json, seed: int = 0) -> Network:
    latents, components = description["latents"], description["components"]
    output_width = components * (1 + 2 * latents) + sum(_AUXILIARY_WIDTHS)
    return build_network(import_object(backbone), description["shape"], latents + len(ACTIONS), output_width, seed)


def build_inputs(latents: Float32s, actions: Ints) -> Float32s:
    return np.concatenate([latents, np.eye(len(ACTIONS), dtype=np.float32)[actions]], axis=-1)


def split_outputs(outputs: Tensor, description: Json) -> tuple[LatentMixture, AuxiliaryColumns]:
    latents, components = description["latents"], description["components"]
    logits, means, log_sds, *auxiliary = tf.split(
        outputs, [components, *[components * latents] * 2, *_AUXILIARY_WIDTHS], -1
    )
    shape = tf.concat([tf.shape(logits), [latents]], axis=0)
    log_sds = tf.clip_by_value(log_sds, *LOG_SD_LIMITS)
    means, log_sds = (tf.ensure_shape(tf.reshape(part, shape), (*logits.shape, latents)) for part in (means, log_sds))
    return LatentMixture(logits, means, log_sds), AuxiliaryColumns(*auxiliary)


def compute_loss(targets: Tensor, outputs: Tensor, description: Json, weights: Json) -> Tensor:
    """Return the loss per row. `targets` is the latent delta, then `AuxiliaryColumns`. Contacts are class-balanced."""
    mixture, predicted = split_outputs(outputs, description)
    deltas, *auxiliary = tf.split(targets, [description["latents"], *_AUXILIARY_WIDTHS], axis=-1)
    actual = AuxiliaryColumns(*auxiliary)
    terms = AuxiliaryColumns(
        tf.nn.weighted_cross_entropy_with_logits(
            actual.contact, predicted.contact, float(description["contact_weight"])
        ),
        tf.square(predicted.reward - actual.reward),
        tf.nn.sigmoid_cross_entropy_with_logits(actual.sign, predicted.sign),
        tf.nn.sigmoid_cross_entropy_with_logits(actual.event, predicted.event),
    )
    weighted = (
        weights[name] * tf.reduce_mean(term, axis=-1) for name, term in terms._asdict().items() if weights[name]
    )
    return sum(weighted, mixture.compute_nll(deltas))
