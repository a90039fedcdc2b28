"""The stage that judges stored samples. It is separate, so that an edit to the gates reruns no scoring."""

from tma.engine.canonical import write_json
from tma.engine.job import Job
from tma.stats.gates import compute_verdict
from tma.stats.metric_samples import build_sampler


def run_gate_stage(job: Job) -> None:
    directories = {alias.partition("/")[2]: directory for alias, directory in job.inputs.items()}
    verdict = compute_verdict(job.settings["gates"], build_sampler(None, job.settings, directories), curve=())
    provenance = {name: {"digest": job.digests[f"estimates/{name}"]} for name in directories}
    write_json(job.output / "verdict.json", {**verdict, "roles": job.settings["roles"], "provenance": provenance})
