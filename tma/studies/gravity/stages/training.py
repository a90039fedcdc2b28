"""Train a dynamics model."""

from functools import partial

from tma.engine.job import Job
from tma.learning.outputs import train_and_save
from tma.learning.trainer import TrainingTask
from tma.studies.gravity import dynamics
from tma.studies.gravity.batches import WindowExamples
from tma.studies.gravity.episodes import open_episodes
from tma.studies.gravity.stages.latents import open_posteriors


def train_dynamics(job: Job) -> None:
    network, recipe = job.settings["network"], job.settings["recipe"]
    training, validation = (
        WindowExamples(
            open_episodes(job.inputs[role]), open_posteriors(job.inputs[f"latents/{role}"], network["latents"]), recipe
        )
        for role in ("train", "validation")
    )
    contact_count = max(int(training.contacts.sum()), 1)
    description = network | {"contact_weight": (len(training.contacts) - contact_count) / contact_count}
    task = TrainingTask(
        training, validation, partial(dynamics.compute_loss, description=description, weights=recipe["loss_weights"])
    )
    model = dynamics.build_dynamics(job.settings["backbone"], description, recipe["train_seed"])
    train_and_save(job, model, description, task)
