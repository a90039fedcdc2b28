"""Numerical summaries of each kind's outputs on fixed inputs. `make golden` writes them to `outputs.json`.

Restoring networks and recognising test splits rely on the revisions of kinds. A kind's outputs may therefore change
only with its revision, and this script refuses to write changed outputs otherwise.
"""

import json
import sys
from functools import cache, partial
from pathlib import Path

import numpy as np

import tma
from tests.helpers import toy
from tests.helpers.networks import build_examples, build_model
from tests.helpers.sensor_problems import MIXED, WITH_BUOY
from tests.helpers.workspaces import STUDY_TUNING, run_kind
from tma.engine.job import import_object
from tma.learning.planning import TRAINER_REVISION
from tma.studies.bearings.estimator_traits import list_standalone_kinds
from tma.studies.bearings.kinds import (
    BATCHES_REVISION,
    ESTIMATORS,
    FEATURE_SETS,
    HEADS,
    MODELS,
)
from tma.studies.bearings.planning.estimators import DECLARED_NOISE_KINDS
from tma.studies.bearings.protocols import LossWeights
from tma.studies.gravity.planning.graph import DYNAMICS_REVISION, VAE_REVISION

ESTIMATOR_CLASSES = {kind: import_object(reference) for kind, reference in ESTIMATORS.items()}
GOLDEN_PATH = Path(__file__).with_suffix(".json")
TOLERANCE = 2e-4  # Exceeds the single-precision differences between CPUs.
# Records store every setting, so a default may change without a new revision if the old value gives the same output.
SETTING_OVERRIDES = {"multi_hypothesis": {"manoeuvres": {"begin": "after_zig"}}, "adaptive": {"refits_per_doubling": 1}}
SETTING_OVERRIDES |= STUDY_TUNING
NOISE_OVERRIDES = {kind: {"process_noise_m2_s3": 1e-5} for kind in DECLARED_NOISE_KINDS} | STUDY_TUNING
# Further problems, each with the measurements that an estimator must read to run on it.
VARIANTS = {
    "defaults": ({"extends": "phase4", "samples": [220, 240]}, set()),
    "prior": ("leong-1", set()),
    "sensors": (WITH_BUOY, {"sensors"}),
    "frequency": (MIXED, {"sensors", "frequency"}),
}


@cache
def simulate_scenarios():
    """Simulate manoeuvring targets, with bearing dropouts."""
    ranges = {"extends": "phase4", "samples": [220, 240], "initial_range_km": [3, 8], "bearing_sigma_deg": 0.5}
    return tma.simulate(ranges, 4, seed=31)


def summarise_arrays(*arrays):
    """Return each array's mean magnitude and index-weighted signed mean. NaN and infinity map to sentinel values."""
    numbers = []
    for array in arrays:
        values = np.arcsinh(np.nan_to_num(np.asarray(array, float).ravel(), nan=-7, posinf=7e7, neginf=-7e7))
        numbers += [np.abs(values).mean(), (values * (1.5 + np.cos(np.arange(values.size)))).mean()]
    return [float(f"{number:.7g}") for number in numbers]


def summarise_estimates(estimates):
    fields = ("east_m", "north_m", "vx_mps", "vy_mps", "converged", "range_sd_m", "velocity_sd_mps", "covariance")
    return summarise_arrays(*(getattr(estimates, field) for field in fields))


def summarise_estimator(kind):
    """Summarise an estimator's outputs with its default settings, so that a changed default is detected too."""
    scenarios = simulate_scenarios()
    return summarise_estimates(run_kind(kind, scenarios.observations, scenarios, **SETTING_OVERRIDES.get(kind, {})))


def summarise_variant(kind, variant):
    """Summarise an estimator's outputs on one of the VARIANTS. Only the variant "defaults" overrides no setting."""
    observations = tma.simulate(VARIANTS[variant][0], 2, seed=32).observations
    overrides = {} if variant == "defaults" else NOISE_OVERRIDES.get(kind, {})
    return summarise_estimates(tma.estimate(observations, kind, **overrides))


def has_variant(kind, variant):
    entry, measurements = ESTIMATOR_CLASSES[kind], VARIANTS[variant][1]
    if variant == "defaults":
        return kind in SETTING_OVERRIDES
    return (
        kind in list_standalone_kinds()
        and measurements <= set(entry.reads)
        and (entry.takes_prior or variant != "prior")
    )


def summarise_features(name):
    return summarise_arrays(
        *build_model(simulate_scenarios(), feature_set=name)
        .build_padded_inputs(simulate_scenarios().observations)
        .transpose(2, 0, 1)
    )


def summarise_head(name):
    model, observations = build_model(simulate_scenarios(), head=name), simulate_scenarios().observations
    targets = model.head.compute_targets(simulate_scenarios(), model.settings)
    outputs = 5 * np.sin(np.arange(len(observations.time_s) * model.head.OUTPUTS)).reshape(-1, model.head.OUTPUTS) ** 3
    weights = LossWeights(1.0, 2.0, 3.0)
    loss = model.head.compute_loss(np.stack(targets, 1, dtype=np.float32), outputs.astype(np.float32), weights)
    decoded = model.head.decode_outputs(outputs[observations.scored_rows].T, observations, model.settings)
    return summarise_arrays(*targets, loss) + summarise_estimates(decoded)


def summarise_backbone(kind):
    """Summarise a backbone's outputs with its initial weights."""
    model, observations = build_model(simulate_scenarios(), model_kind=kind), simulate_scenarios().observations
    return summarise_arrays(
        model.network(model.build_padded_inputs(observations), observations.lengths).numpy()[
            :, : observations.lengths.min()
        ]
    )


def summarise_batches():
    examples = partial(build_examples, simulate_scenarios())
    variants = examples(), examples(mirror=True), examples(shuffled_labels=True)
    return [number for variant in variants for number in summarise_arrays(*variant.get_batch(np.array([2, 0, 3]), 1))]


def summarise_trainer():
    import tensorflow as tf

    numbers = []
    tf.config.run_functions_eagerly(True)  # Otherwise graph compilation would dominate these six steps.
    try:
        for recipe in ({}, {"optimizer": "muon", "schedule": "decay", "clip_norm": 0.1, "length_bucketing": False}):
            (training := toy.make_trainer({"max_steps": 6}, **recipe)).run_training(is_continuation=False)
            numbers += summarise_arrays(*training.network.get_weights(), training.progress.find_best_epoch()[1])
    finally:
        tf.config.run_functions_eagerly(False)
    return numbers


@cache
def simulate_episodes():
    from tma.studies.gravity.policies import generate_episodes

    split = tma.load_plan(Path(__file__).parents[2] / "plans/gravity/a.yaml").cells[0].settings["dataset"]["splits"]
    return generate_episodes(
        split["train"] | {"name": "train", "episodes": [{"policy": "mix", "count": 2, "steps": 150}]}
    )


def summarise_gravity_vae():
    from tma.studies.gravity import vae
    from tma.studies.gravity.stages.vision import FrameExamples

    batch = FrameExamples(simulate_episodes().states, 16, 8, beta=2, warmup_epochs=3).get_batch(np.arange(4), 1)
    outputs = vae.build_autoencoder({"frame_px": 16, "channels": [2, 2], "latents": 3})(batch.inputs, batch.lengths)
    return summarise_arrays(*batch, outputs, vae.compute_loss(batch.targets, outputs, 0.01))


def summarise_gravity_dynamics():
    from tma.studies.gravity import dynamics
    from tma.studies.gravity.batches import WindowExamples

    posteriors = np.sin(np.arange(len(simulate_episodes().states) * 4, dtype=np.float32)).reshape(-1, 2, 2)
    recipe = {"window_frames": 140, "window_stride": 10, "train_seed": 1}
    batch = WindowExamples(simulate_episodes(), posteriors, recipe).get_batch(np.arange(2), 0)
    outputs = np.sin(np.arange(2 * 140 * 16, dtype=np.float32)).reshape(2, 140, 16)
    description = {"latents": 2, "components": 2, "contact_weight": 3}
    return summarise_arrays(
        *batch,
        dynamics.compute_loss(batch.targets, outputs, description, dict.fromkeys(dynamics.AuxiliaryColumns._fields, 1)),
    )


def _build_cases(prefix, table, function):
    return {f"{prefix}/{n}": (kind.revision, partial(function, n)) for n, kind in table.items() if n != "python"}


KINDS = {
    **_build_cases("estimator", ESTIMATOR_CLASSES, summarise_estimator),
    **{
        f"estimator/{kind}/{variant}": (ESTIMATOR_CLASSES[kind].revision, partial(summarise_variant, kind, variant))
        for kind in ESTIMATORS
        for variant in VARIANTS
        if has_variant(kind, variant)
    },
    **_build_cases("features", FEATURE_SETS, summarise_features),
    **_build_cases("head", HEADS, summarise_head),
    **_build_cases("model", MODELS, summarise_backbone),
    "batches": (BATCHES_REVISION, summarise_batches),
    "trainer": (TRAINER_REVISION, summarise_trainer),
    "gravity/vae": (VAE_REVISION, summarise_gravity_vae),
    "gravity/dynamics": (DYNAMICS_REVISION, summarise_gravity_dynamics),
}


def read_golden_outputs():
    return json.loads(GOLDEN_PATH.read_text())


def is_close(actual, expected):
    return len(actual) == len(expected) and np.allclose(actual, expected, rtol=TOLERANCE, atol=TOLERANCE)


def write_golden_outputs(names):
    golden = read_golden_outputs()
    for name in names or KINDS:
        revision, compute = KINDS[name]
        numbers, previous = compute(), golden.get(name, {"revision": 0})
        if revision > previous["revision"]:
            golden[name] = {"revision": revision, "numbers": numbers}
        elif not is_close(numbers, previous["numbers"]):
            sys.exit(f"The outputs of {name} changed at revision {revision}. Increment it, or fix the regression.")
    lines = (f" {json.dumps(name)}: {json.dumps(golden[name])}" for name in sorted(KINDS) if name in golden)
    GOLDEN_PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    write_golden_outputs(sys.argv[1:])
