"""Measure a tracker's tracks against the truth, and evaluate a gate on those measures."""

import numpy as np

from tma.engine.canonical import read_json, write_json
from tma.engine.job import Job
from tma.errors import build_refusal
from tma.evidence.attempts import TRIAL_FILE
from tma.plan.typed_settings import build_dataclass
from tma.stats import metric_gate, metric_samples
from tma.stats.samples import Sample
from tma.studies.bearings.scenes import storage
from tma.studies.bearings.scenes.kinds import ALL
from tma.studies.bearings.scenes.settings import SceneScoring
from tma.tracking.association.metrics import SceneScores, score_scene


def measure_tracks(job: Job) -> None:
    scoring, index_file = (
        build_dataclass(SceneScoring, job.settings),
        read_json(job.inputs["data"] / storage.INDEX_FILE),
    )
    rows = []
    for index in range(index_file["size"]):
        scene = storage.read_scene(job.inputs["data"], index)
        end_s = scene.observations.time_s[-1]
        if not len(time_s := np.arange(scoring.from_s, end_s + 1e-6, scoring.every_s)):
            message = f"expected scoring.from_s of at most {end_s:g}, when scene {index} ends, found {scoring.from_s:g}"
            raise build_refusal("out-of-range", message, "Lower it.")
        rows.append(score_scene(scene, storage.read_tracks(job.inputs["tracks"], index), time_s, scoring.cutoff_m))
    units = np.arange(len(rows)) % index_file["unit_count"]
    columns = zip(SceneScores._fields, np.transpose(rows), strict=True)
    samples = (metric_samples.MetricSample(ALL, name, ALL, Sample(values, units, "mean")) for name, values in columns)
    metric_samples.write_metric_samples(job.output, samples)


def summarise_trial(job: Job) -> None:
    """Write a few numbers for each tracker that change when its code does."""
    summary = {}
    for alias, directory in sorted(job.inputs.items()):
        samples = metric_samples.read_metric_samples(directory)
        values = {each.measure: each.sample.value for each in samples}
        summary[alias] = [values["gospa_m"], values["ospa_m"], values["track_count"]]
    write_json(job.output / TRIAL_FILE, summary)


def evaluate_gate(job: Job) -> None:
    metric_gate.run_gate_stage(job)
    if notes := job.settings["notes"]:
        write_json(job.output / "verdict.json", read_json(job.output / "verdict.json") | {"notes": notes})
