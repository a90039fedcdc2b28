"""Evaluate a gate, after verifying which weights and data produced the estimates that it compares."""

from tma.engine.canonical import Json, hash_file, read_json, write_json
from tma.engine.job import Job
from tma.errors import build_refusal
from tma.stats.gates import FAIL, INCONCLUSIVE, PASS, compute_verdict
from tma.studies.bearings.stages.controls import evaluate_controls
from tma.studies.bearings.stages.scorers import get_estimate_directories, open_stage_scorer


def evaluate_gate(job: Job) -> None:
    provenance = verify_provenance(job)
    scorer = open_stage_scorer(job)
    verdict = compute_verdict(job.settings["gates"], scorer.get_pooled_sample, scorer.selector.curve_points)
    controls, notes = evaluate_controls(job, scorer, verdict) if verdict["verdict"] != FAIL else ([], [])
    if any(check["result"] != PASS for check in controls):
        verdict["verdict"] = INCONCLUSIVE
    fitted_on_split = job.settings["fitted_on_split"]
    notes += [
        f"The `fit` of {name} was given this split's truth, so its scores here may be optimistic. "
        "Gate it on a test split."
        for name in fitted_on_split
    ]
    notes += [
        f"{name} is judged by its mean over {len(replicas)} seeds. The intervals include the variance between them."
        for name, replicas in scorer.replicas.items()
    ]
    optional = {"controls": controls, "fitted_on_split": fitted_on_split, "notes": notes}
    details = {"roles": job.settings["roles"], "provenance": provenance} | {k: v for k, v in optional.items() if v}
    write_json(job.output / "verdict.json", {**verdict, **details})


def verify_provenance(job: Job) -> Json:
    """Return each estimator's recorded provenance. Raise `Refusal` unless its digests match this gate's inputs."""
    weight_digests = [
        hash_file(directory / "weights.npz") for alias, directory in job.inputs.items() if alias.startswith("model/")
    ]
    estimate_digests = [job.digests[f"estimates/{name}"] for name in get_estimate_directories(job)]
    provenances = {
        name: read_json(directory / "provenance.json") for name, directory in get_estimate_directories(job).items()
    }
    for name, provenance in provenances.items():
        mismatches = [provenance["data"]] * (provenance["data"] != job.digests["data"])
        mismatches += [digest for digest in provenance.get("inputs", {}).values() if digest not in estimate_digests]
        if f"model/{name}" in job.inputs and provenance.get("model_weights_sha256") not in weight_digests:
            mismatches.append(f"the weights {provenance.get('model_weights_sha256')}")
        if mismatches:
            message = f"the estimates of {name} were computed from {mismatches[0]}, which is not an input of this gate"
            raise build_refusal("broken-provenance", message, "Run `tma gc --all`, and apply again.")
    return {
        name: {"digest": digest} | provenance
        for (name, provenance), digest in zip(provenances.items(), estimate_digests, strict=True)
    }
