"""Run every experiment on one subject."""

from tma.engine.job import Job
from tma.stats.metric_samples import write_metric_samples
from tma.studies.gravity.episodes import open_episodes
from tma.studies.gravity.experiment_context import ExperimentContext
from tma.studies.gravity.experiments import counterfactual, recall, rollout_curvature, standard, strip, vision
from tma.studies.gravity.names import SIMULATOR, VAE
from tma.studies.gravity.stages.latents import open_posteriors
from tma.studies.gravity.subjects import AutoencodedSimulator, Codes, LearnedDynamics, Simulator, Subject
from tma.studies.gravity.vae import VisionModel

EXPERIMENTS = (
    *(standard.measure_decodability, standard.measure_one_step, standard.measure_open_loop, standard.measure_stability),
    *(
        recall.measure_recall,
        recall.measure_cold_start,
        rollout_curvature.measure_curvature,
        counterfactual.measure_counterfactual,
        recall.measure_long_rollout,
    ),
)


def run_experiments(job: Job) -> None:
    """Evaluate the setting `subject`, which is a reference subject's name or a model's backbone."""
    name, side_wind = job.settings["subject"], job.settings["world"]["gravity_axis"] == "x"
    episodes, vision_model = open_episodes(job.inputs["data"]), VisionModel(job.inputs["vae"])
    posteriors = open_posteriors(job.inputs["latents"], vision_model.latent_count)
    subject: Subject = Simulator(side_wind, vision_model.frame_px)
    codes: Codes = episodes.states
    if name == VAE:
        subject = AutoencodedSimulator(side_wind, vision_model)
    elif name != SIMULATOR:
        subject, codes = LearnedDynamics(name, job.inputs["model"], vision_model), posteriors[:, 0]
    context = ExperimentContext(subject, episodes, codes, side_wind, job.settings["dreams"])
    metric_samples = (
        [*vision.measure_vae_quality(context, vision_model, posteriors), *vision.measure_one_frame(context)]
        if name == VAE
        else []
    )
    for index, experiment in enumerate(EXPERIMENTS):
        job.update_progress(index / len(EXPERIMENTS))
        metric_samples += experiment(context)
    write_metric_samples(job.output, metric_samples)
    strip.write_strip(context, job.output / "strip.png")
