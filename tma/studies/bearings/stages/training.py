"""Train a model."""

from functools import partial

from tma.engine.canonical import Json, read_json
from tma.engine.job import Job
from tma.errors import build_refusal
from tma.learning.network import has_future_dependence
from tma.learning.outputs import train_and_save
from tma.learning.trainer import TrainingTask
from tma.plan.typed_settings import build_dataclass
from tma.studies.bearings.batches import ScenarioExamples
from tma.studies.bearings.models import Model
from tma.studies.bearings.protocols import LossWeights
from tma.studies.bearings.stages.data import build_simulator
from tma.studies.bearings.storage import open_scenarios


def train_model(job: Job) -> None:
    settings, recipe = job.settings, job.settings["recipe"]
    description = settings["network"] | {"normalisation": _load_normalisation(job)}
    model = Model(description, settings["modules"], job.code_root, recipe["train_seed"])
    build_examples = partial(
        ScenarioExamples, model=model, seed=recipe["train_seed"], shuffled_labels=recipe["shuffled_labels"]
    )
    simulate_fresh = build_simulator(settings["more"], job.code_root) if "more" in settings else None
    task = TrainingTask(
        build_examples(open_scenarios(job.inputs["train"]), mirror=recipe["mirror"], simulate_fresh=simulate_fresh),
        build_examples(open_scenarios(job.inputs["validation"])),
        partial(model.head.compute_loss, weights=build_dataclass(LossWeights, recipe["loss_weights"])),
    )
    _check_causal(model, task)
    train_and_save(job, model.network, description, task)
    _check_causal(model, task)  # Zero-initialised weights could hide a dependence on later rows.


def _load_normalisation(job: Job) -> Json:
    if "parent" in job.inputs:
        return read_json(job.inputs["parent"] / "network.json")["normalisation"]
    features = read_json(job.inputs["features"] / "features.json")
    if (features["data"], features["feature_set"]) != (job.digests["train"], job.settings["network"]["feature_set"]):
        message = (
            f"expected features {job.settings['network']['feature_set']} fitted on {job.digests['train']}, "
            f"found {features['feature_set']} fitted on {features['data']}"
        )
        raise build_refusal("feature-set-mismatch", message, "Run `tma gc --all`, and apply again.")
    return features["normalisation"]


def _check_causal(model: Model, task: TrainingTask) -> None:
    shape = model.description["shape"]
    if shape.get("causal") and has_future_dependence(model.network, int(task.training.get_lengths(0).max())):
        message = f"{shape['function']} is declared causal, but its output at a row changes with later rows"
        raise build_refusal("not-causal", message, "Fix the function, or set `causal: false`.")
