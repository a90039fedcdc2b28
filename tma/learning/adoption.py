"""Copy a trained model, unchanged, from a record or from another stage."""

import shutil

from tma.engine.canonical import hash_file
from tma.engine.job import Job
from tma.errors import build_refusal
from tma.evidence.verification import load_verified_record

MODEL_FILES = ("weights.npz", "network.json", "manifest.json")


def adopt_model(job: Job) -> None:
    if job.parent_record is None:
        source_directory = job.inputs["parent"]
    else:
        source_directory = (
            load_verified_record(job.workspace / job.parent_record).folder / "models" / job.settings["model"]
        )
        if (actual_digest := hash_file(source_directory / "weights.npz")) != job.settings["weights_sha256"]:
            message = f"expected weights_sha256={job.settings['weights_sha256']}, found {actual_digest}"
            raise build_refusal("weights-mismatch", message, "Set `parent.record` to the record with those weights.")
    for name in MODEL_FILES:
        shutil.copyfile(source_directory / name, job.output / name)
