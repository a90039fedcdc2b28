"""A convolutional variational autoencoder of single frames (Kingma and Welling, 2014), the V of a world model."""

from collections.abc import Callable
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from tma.arrays import Float32s, Floats
from tma.engine.canonical import Json, read_json
from tma.learning.network import Backbone, Network, Tensor, load_weights
from tma.studies.gravity.rendering import BACKGROUND_COLOUR, render_frames

CHUNK_FRAMES = 256
BACKGROUND_PIXEL = np.array(BACKGROUND_COLOUR, np.float32) / 255


class Encoder(Backbone):
    def __init__(self, shape: Json) -> None:
        super().__init__(name="backbone")
        self.frame_px = shape["frame_px"]
        self.convolutions = [keras.layers.Conv2D(width, 4, 2, "same", activation="relu") for width in shape["channels"]]

    def call(self, pixels: Tensor) -> Tensor:
        feature_maps = tf.reshape(pixels, (-1, self.frame_px, self.frame_px, 3)) - BACKGROUND_PIXEL
        for layer in self.convolutions:
            feature_maps = layer(feature_maps)
        return tf.reshape(feature_maps, (-1, np.prod(feature_maps.shape[1:])))


class Autoencoder(Network):
    """The trainer treats a frame as a sequence of one row. The head outputs the posterior's mean and log variance."""

    def __init__(self, shape: Json) -> None:
        super().__init__(Encoder(shape), 3 * shape["frame_px"] ** 2, 2 * shape["latents"])
        *widths, last_width = shape["channels"]
        map_size = shape["frame_px"] // 2 ** len(shape["channels"])
        self.decoder = [
            keras.layers.Dense(map_size * map_size * last_width, "relu"),
            keras.layers.Reshape((map_size, map_size, last_width)),
            *(keras.layers.Conv2DTranspose(width, 4, 2, "same", activation="relu") for width in reversed(widths)),
            keras.layers.Conv2DTranspose(3, 4, 2, "same"),
        ]
        self.seed_generator = keras.random.SeedGenerator()

    def compute_posterior(self, pixels: Tensor) -> Tensor:
        """Return [frames, 2, latents]: the mean and the log variance."""
        return tf.reshape(self.head(self.backbone(pixels)), (-1, 2, self.output_width // 2))

    def decode_latents(self, latents: Tensor) -> Tensor:
        for layer in self.decoder:
            latents = layer(latents)
        return latents + BACKGROUND_PIXEL

    def call(self, inputs: Tensor, lengths: Tensor, first_row: Tensor = 0, training: bool = False) -> Tensor:
        """Return [frames, 1, 1 + latents]: the summed squared error, then each latent's KL divergence to the prior."""
        mean, log_variance = tf.unstack(self.compute_posterior(inputs[:, 0]), axis=1)
        latents = mean
        if training:
            latents += tf.exp(log_variance / 2) * keras.random.normal(tf.shape(mean), seed=self.seed_generator)
        errors = tf.reshape(self.decode_latents(latents), (-1, self.channels)) - inputs[:, 0]
        divergences = (tf.square(mean) + tf.exp(log_variance) - log_variance - 1) / 2
        return tf.concat([tf.reduce_sum(tf.square(errors), axis=1, keepdims=True), divergences], axis=1)[:, None]


def compute_loss(betas: Tensor, outputs: Tensor, floor_nats: float) -> Tensor:
    """Return the β-VAE loss with free bits, which prevent posterior collapse before the ball is learnt.

    KL divergence below `floor_nats` is not penalised.
    """
    divergence = tf.reduce_sum(tf.maximum(tf.reduce_mean(outputs[..., 1:], axis=(0, 1)), floor_nats))
    return outputs[..., 0] + betas[..., 0] * divergence


def build_autoencoder(shape: Json, seed: int = 0) -> Autoencoder:
    keras.backend.clear_session(free_memory=False)
    keras.utils.set_random_seed(seed)
    network = Autoencoder(shape)
    network(tf.zeros((1, 1, network.channels)), tf.ones(1, tf.int64))
    return network


def render_pixels(states: Floats, frame_px: int) -> Float32s:
    """Render `states` as [frames, pixels × colours], with values from 0 to 1."""
    return np.divide(render_frames(states, frame_px), 255, dtype=np.float32).reshape(len(states), 3 * frame_px**2)


class VisionModel:
    """A trained autoencoder, applied to NumPy arrays of any length."""

    def __init__(self, directory: Path) -> None:
        shape = read_json(directory / "network.json")["shape"]
        load_weights(network := build_autoencoder(shape), directory / "weights.npz")
        self.frame_px, self.latent_count = shape["frame_px"], shape["latents"]
        self._traced_posterior = tf.function(
            network.compute_posterior, [tf.TensorSpec((None, network.channels))], autograph=False
        )
        self._traced_decode = tf.function(
            network.decode_latents, [tf.TensorSpec((None, self.latent_count))], autograph=False
        )

    def compute_posterior(self, states: Floats) -> Float32s:
        """Map [frames, 6] to [frames, 2, latents]: the mean and the log variance."""
        return apply_in_chunks(
            lambda chunk: self._traced_posterior(render_pixels(chunk, self.frame_px)).numpy(), states
        )

    def decode_latents(self, latents: Float32s) -> Float32s:
        return np.clip(self._traced_decode(latents).numpy(), 0, 1)


def apply_in_chunks(function: Callable[[np.ndarray], Float32s], rows: np.ndarray) -> Float32s:
    return np.concatenate([function(rows[i : i + CHUNK_FRAMES]) for i in range(0, len(rows), CHUNK_FRAMES)])
