"""Encode a split's frames once, for every model that reads them."""

from pathlib import Path

import numpy as np

from tma.arrays import Float32s
from tma.engine.job import Job
from tma.studies.gravity.episodes import open_episodes
from tma.studies.gravity.vae import VisionModel

CHUNK_FRAMES = 16_384


def encode_split(job: Job) -> None:
    vision, states = VisionModel(job.inputs["vae"]), open_episodes(job.inputs["data"]).states
    with (job.output / "posteriors").open("wb") as file:
        for start in range(0, len(states), CHUNK_FRAMES):
            job.update_progress(start / len(states))
            vision.compute_posterior(states[start : start + CHUNK_FRAMES]).astype("<f4").tofile(file)


def open_posteriors(directory: Path, latent_count: int) -> Float32s:
    """Memory-map the posteriors as [rows, 2, latents]: the mean and the log variance."""
    return np.asarray(np.memmap(directory / "posteriors", "<f4", "r")).reshape(-1, 2, latent_count)
