"""Train a network as a stage, and write its weights, its description and a provenance manifest."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from tma.arrays import Float32s
from tma.engine.canonical import Json, hash_file, read_json, write_json
from tma.engine.job import Job
from tma.errors import Failure
from tma.evidence.formats import FrozenState, ModelManifest, Receipt
from tma.evidence.records import read_model_manifest
from tma.learning.network import Network, get_values, load_weights, save_weights
from tma.learning.restore_check import check_restored_model
from tma.learning.trainer import Trainer, TrainingTask

SCHEMA_VERSION = 1


def train_and_save(job: Job, network: Network, description: Json, task: TrainingTask) -> None:
    """Train `network`, starting from the weights of the input `parent` if there is one, and write the model files.

    `description` holds everything needed to rebuild the network.
    """
    recipe, parent = job.settings["recipe"], job.inputs.get("parent")
    if parent:
        load_weights(network, parent / "weights.npz")
    trainer = Trainer(network, task, recipe, job)
    if job.restore_source:
        check_restored_model(trainer, job.restore_source)
        _update_function_reference(job, job.restore_source, description)
        return
    frozen_before = _hash_frozen_state(trainer)
    stop_reason, progress = trainer.run_training(is_continuation=bool(parent)), trainer.progress
    save_weights(network, job.output / "weights.npz")
    write_json(job.output / "network.json", {"schema_version": SCHEMA_VERSION, **description})

    best_epoch, best_val_loss = progress.find_best_epoch()
    manifest: ModelManifest = {
        "schema_version": SCHEMA_VERSION,
        "weights_sha256": hash_file(job.output / "weights.npz"),
        "parameters": network.count_params(),
        "recipe": recipe,
        "inputs": job.digests,
        "stop_reason": stop_reason,
        "steps": progress.step,
        "best_epoch": best_epoch,
        "best_val_loss": best_val_loss,
        "seconds": round(progress.seconds, 1),
        "threads": recipe["threads"],
        "git_commit": progress.jobs[-1].get("git_commit"),
        "cpu_model": progress.jobs[-1].get("cpu_model"),
        "libraries": progress.jobs[-1].get("libraries"),
        "git_dirty": any(job_entry.get("git_dirty") for job_entry in progress.jobs),
        "opening": [list(step) for step in progress.opening],
        "jobs": progress.jobs,
        "history": progress.history,
    }
    if parent:
        parent_manifest = read_model_manifest(parent)
        manifest["continued_from"] = {
            "weights_sha256": parent_manifest["weights_sha256"],
            "epoch": parent_manifest["best_epoch"],
            "val_loss": parent_manifest["best_val_loss"],
            "rescored_val_loss": progress.parent_loss,
            "history": parent_manifest["history"][: parent_manifest["best_epoch"]],
        }
    if recipe["train_scope"] == "head-only":
        manifest["receipt"] = _build_receipt(trainer, manifest, frozen_before)
    # `description` is stored after these two keys.
    header = {"schema_version": SCHEMA_VERSION, "weights_sha256": manifest["weights_sha256"]}
    write_json(job.output / "manifest.json", {**header, **description, **manifest})


def _update_function_reference(job: Job, recorded_model: Path, description: Json) -> None:
    """Update `shape.function` in network.json if the user's backbone file was renamed since it was recorded."""
    recorded, function = read_json(recorded_model / "network.json"), description["shape"].get("function")
    if recorded["shape"].get("function") != function:
        write_json(job.output / "network.json", recorded | {"shape": recorded["shape"] | {"function": function}})


def _build_receipt(trainer: Trainer, manifest: ModelManifest, frozen_before: FrozenState) -> Receipt:
    if _hash_frozen_state(trainer) != frozen_before:
        raise Failure("head-only training changed a frozen tensor, so its result is discarded")
    sampler_keys = ("train_seed", "batch_size", "length_bucketing", "bucket_batches")
    return {
        "parent_weights_sha256": manifest["continued_from"]["weights_sha256"],
        "result_weights_sha256": manifest["weights_sha256"],
        "trained_tensors": [weight.path for weight in trainer.optimiser.trained_weights],
        **frozen_before,
        "data": manifest["inputs"]["train"],
        "examples": len(trainer.task.training.get_lengths(0)),
        "sampler": {key: trainer.recipe[key] for key in sampler_keys} | {"steps": manifest["steps"]},
    }


def _hash_frozen_state(trainer: Trainer) -> FrozenState:
    trained = {weight.path for weight in trainer.optimiser.trained_weights}
    frozen = [weight for weight in trainer.network.weights if weight.path not in trained]
    names = tuple(weight.path.replace("/", "_") for weight in frozen)  # Keras names a moment after its weight.
    moments = [moment for moment in trainer.optimiser.keras_optimiser.variables if moment.name.startswith(names)]
    tensors = {weight.path: _hash_arrays(get_values([weight])) for weight in frozen}
    return {
        "frozen_tensors": tensors,
        "frozen_moments": {"count": len(moments), "digest": _hash_arrays(get_values(moments))},
    }


def _hash_arrays(arrays: Sequence[Float32s]) -> str:
    return "sha256:" + hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()
