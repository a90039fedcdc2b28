"""Subjects: the models that the experiments evaluate. Each encodes frames as its own codes and predicts the next code.

The simulator is also a subject, so an off-by-one-frame error in an experiment lowers its otherwise perfect score.
"""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tma.arrays import Float32s, Floats, Ints
from tma.engine.canonical import read_json
from tma.learning.network import Tensor, load_weights
from tma.learning.stepping import stepper_for
from tma.studies.gravity import dynamics
from tma.studies.gravity.detection import Detection, detect_objects
from tma.studies.gravity.rendering import render_frames
from tma.studies.gravity.vae import VisionModel, apply_in_chunks
from tma.studies.gravity.world import compute_reward, replay_actions, unpack_states

Codes = np.ndarray  # [..., width]


class Prediction(NamedTuple):
    """A subject's outputs for one frame and its action."""

    hidden: np.ndarray
    contact: np.ndarray  # The probability that this step touches the paddle.
    reward: np.ndarray


class Simulator:
    """The oracle. Its code and its hidden state are both the true state."""

    def __init__(self, side_wind: bool, frame_px: int) -> None:
        self.side_wind, self.frame_px = side_wind, frame_px

    def encode_states(self, states: Floats) -> Codes:
        return states

    def render_images(self, codes: Codes) -> Float32s:
        return np.divide(render_frames(codes, self.frame_px), 255, dtype=np.float32)

    def locate_objects(self, codes: Codes) -> Detection:
        state = unpack_states(codes)
        return Detection(state.x, state.y, state.paddle_x, np.ones_like(state.x))

    def compute_hidden(self, states: Floats) -> np.ndarray:
        return states

    def run_teacher_forced(self, codes: Codes, actions: Ints) -> tuple[Prediction, Floats]:
        """Predict from true frames. The negative log likelihood is NaN, because a simulator has no likelihood."""
        return self._predict_next(codes, actions)[0], np.full(actions[:, 1:].shape, np.nan)

    def build_memory(self, codes: Codes, actions: Ints) -> Any:
        return None

    def run_step(self, memory: Any, codes: Codes, actions: Ints, temperature: float) -> tuple[Prediction, Codes, Any]:
        return *self._predict_next(codes, actions), memory

    def _predict_next(self, states: Floats, actions: Ints) -> tuple[Prediction, Floats]:
        initial_states = np.array(states.reshape(actions.size, -1))
        next_states = replay_actions(initial_states, np.array(actions.reshape(-1, 1)), self.side_wind)[:, 1].reshape(
            states.shape
        )
        contact = unpack_states(next_states).sign != unpack_states(states).sign
        return Prediction(self.compute_hidden(states), contact.astype(float), compute_reward(next_states)), next_states


class AutoencodedSimulator(Simulator):
    """True paths, encoded and decoded by the autoencoder.

    The hidden state is one frame's latent. Its accuracy is an upper bound for measurements of any decoded rollout.
    """

    def __init__(self, side_wind: bool, vision: VisionModel) -> None:
        super().__init__(side_wind, vision.frame_px)
        self.vision = vision

    def render_images(self, codes: Codes) -> Float32s:
        return self.vision.decode_latents(self.compute_hidden(codes))

    def locate_objects(self, codes: Codes) -> Detection:
        return _detect_in_latents(self.vision, self.compute_hidden(codes))

    def compute_hidden(self, states: Floats) -> np.ndarray:
        return _compute_posterior_means(self.vision, states)


class LearnedDynamics:
    """A trained dynamics model. Its code is the mean of the autoencoder's posterior."""

    def __init__(self, backbone: str, directory: Path, vision: VisionModel) -> None:
        self.description, self.vision = read_json(directory / "network.json"), vision
        load_weights(network := dynamics.build_dynamics(backbone, self.description), directory / "weights.npz")
        self.stepper, self.rng = stepper_for(network), np.random.default_rng(0)
        self._traced_decode = tf.function(
            self._decode_outputs, [tf.TensorSpec((None, None, network.output_width))], autograph=False
        )

    def encode_states(self, states: Floats) -> Codes:
        return _compute_posterior_means(self.vision, states)

    def render_images(self, codes: Codes) -> Float32s:
        return self.vision.decode_latents(codes)

    def locate_objects(self, codes: Codes) -> Detection:
        return _detect_in_latents(self.vision, codes)

    def run_teacher_forced(self, codes: Codes, actions: Ints) -> tuple[Prediction, Floats]:
        hidden, outputs = self.stepper.run_sequence(dynamics.build_inputs(codes, actions))
        mixture, contact, reward = self._traced_decode(outputs)
        nll = mixture.compute_nll(np.diff(codes, axis=1, append=codes[:, -1:])).numpy()[:, :-1]
        return Prediction(hidden, contact.numpy(), reward.numpy()), nll

    def build_memory(self, codes: Codes, actions: Ints) -> Any:
        return self.stepper.build_memory(dynamics.build_inputs(codes, actions))

    def run_step(self, memory: Any, codes: Codes, actions: Ints, temperature: float) -> tuple[Prediction, Codes, Any]:
        (hidden, outputs), memory = self.stepper.run_step(memory, dynamics.build_inputs(codes, actions))
        mixture, *auxiliary = tf.nest.map_structure(lambda part: part.numpy()[0], self._traced_decode(outputs[None]))
        return Prediction(hidden, *auxiliary), codes + sample_mixture(mixture, temperature, self.rng), memory

    def _decode_outputs(self, outputs: Tensor) -> tuple[dynamics.LatentMixture, Tensor, Tensor]:
        mixture, auxiliary = dynamics.split_outputs(outputs, self.description)
        # Subtracting this from the logit undoes the class weighting of contacts in the loss.
        log_contact_weight = np.log(self.description["contact_weight"], dtype=np.float32)
        return mixture, tf.sigmoid(auxiliary.contact[..., 0] - log_contact_weight), auxiliary.reward[..., 0]


Subject = Simulator | LearnedDynamics


def sample_mixture(mixture: dynamics.LatentMixture, temperature: float, rng: np.random.Generator) -> Float32s:
    """Sample with logits / `temperature` and deviations × `temperature`. At 0, return the top component's mean."""
    logits, means, log_sds = mixture
    chosen = np.arange(len(logits)), np.argmax(logits + temperature * rng.gumbel(size=logits.shape), axis=1)
    noise = rng.standard_normal(means[chosen].shape, np.float32)
    return means[chosen] + temperature * np.exp(log_sds[chosen]) * noise


def _compute_posterior_means(vision: VisionModel, states: Floats) -> Float32s:
    return vision.compute_posterior(states.reshape(-1, states.shape[-1]))[:, 0].reshape(*states.shape[:-1], -1)


def _detect_in_latents(vision: VisionModel, latents: Float32s) -> Detection:
    detections = apply_in_chunks(
        lambda chunk: detect_objects(vision.decode_latents(chunk)).astype(np.float32),
        latents.reshape(-1, vision.latent_count),
    )
    return Detection(*detections.T.reshape(-1, *latents.shape[:-1]).astype(float))
