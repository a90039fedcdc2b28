"""Score one estimator on one split, or average the scores of its replicas."""

from tma.engine.canonical import encode_json, read_json, write_json
from tma.engine.job import Job
from tma.stats.metric_samples import MetricSample, write_metric_samples
from tma.studies.bearings.scoring.engagements import select_engagements
from tma.studies.bearings.scoring.scorer import Scorer
from tma.studies.bearings.scoring.seed_table import compute_seed_rows
from tma.studies.bearings.scoring.table import compute_metric_rows
from tma.studies.bearings.stages.scorers import get_estimate_directories


def score_estimator(job: Job) -> None:
    scorer = Scorer.from_directories(job.inputs["data"], job.settings, {"it": job.inputs["estimates"]}, job.code_root)
    write_json(job.output / "metrics.json", list(compute_metric_rows(scorer, "it")))
    examples = {"schema_version": 1, "engagements": select_engagements(scorer, "it")}
    (job.output / "engagements.json").write_bytes(encode_json(examples, indent=None))
    if scorer.functions:  # `compare` reads these samples, so that it never imports a record's code itself.
        slice_, headline = job.settings["slice"], job.settings["headline"].items()
        samples = (
            MetricSample(slice_, measure, point, scorer.get_sample("it", measure, point, slice_))
            for measure, point in headline
            if measure.partition(".")[0] in scorer.functions
        )
        write_metric_samples(job.output, samples)


def average_seeds(job: Job) -> None:
    directories = get_estimate_directories(job)
    scorer = Scorer.from_directories(job.inputs["data"], job.settings, directories, job.code_root)
    tables = [read_json(job.inputs[f"scores/{index}"] / "metrics.json") for index in directories]
    write_json(job.output / "metrics.json", list(compute_seed_rows(scorer, tables)))
