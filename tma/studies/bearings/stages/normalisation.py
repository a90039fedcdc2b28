"""Fit a feature set's normalisation constants to the training split."""

from importlib import import_module
from typing import cast

from tma.engine.canonical import write_json
from tma.engine.job import Job
from tma.studies.bearings.features.scales import compute_training_scales
from tma.studies.bearings.protocols import FeatureSet
from tma.studies.bearings.storage import open_scenarios


def fit_normalisation(job: Job) -> None:
    train = open_scenarios(job.inputs["train"])
    scales = compute_training_scales(train) | cast(FeatureSet, import_module(job.settings["module"])).fit_normalisation(
        train.observations
    )
    write_json(job.output / "features.json", {"data": job.digests["train"], **job.settings, "normalisation": scales})
