"""Small untrained models, and training examples for them."""

from pathlib import Path

from tma.engine.job import import_object
from tma.plan.schema import fill_defaults
from tma.studies.bearings.kinds import FEATURE_SETS, MODEL_SCHEMA, MODELS
from tma.studies.bearings.planning.training import get_network_modules

SHAPE = {"units": 8, "filters": 4, "hidden_units": [8], "dense_units": 8, "width": 8, "inner_width": 8}


def build_model(scenarios, model_kind="instantaneous", feature_set="raw", head="velocity"):
    from tma.studies.bearings.features.scales import compute_training_scales
    from tma.studies.bearings.models import Model

    observations = scenarios.observations
    description = {"model_kind": model_kind, "feature_set": feature_set, "head": head, "velocity_scale_kt": 20}
    description["shape"] = fill_defaults(SHAPE, MODEL_SCHEMA) | {"window_rows": int(observations.lengths.max())}
    description["normalisation"] = compute_training_scales(scenarios) | import_object(
        f"{FEATURE_SETS[feature_set].module}:fit_normalisation"
    )(observations)
    return Model(description | {"causal": MODELS[model_kind].causal}, get_network_modules(description), Path())


def build_examples(scenarios, model_kind="instantaneous", **options):
    from tma.studies.bearings.batches import ScenarioExamples

    return ScenarioExamples(scenarios, build_model(scenarios, model_kind), seed=1, **options)
