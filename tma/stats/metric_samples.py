"""Named samples that a stage computes and stores, for tables, gates and comparisons."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tma.engine.canonical import Json, read_json, write_json
from tma.engine.job import Job
from tma.evidence.result_formats import MetricLimits, MetricValue
from tma.stats.bootstrap import bootstrap_statistics, compute_percentile_interval
from tma.stats.samples import Sample
from tma.stats.scores import make_empty_sample

CONFIDENCE = 0.95


class MetricSample(NamedTuple):
    slice: str
    measure: str  # "metric", or "metric.label", where the label is reported as the statistic.
    point: str
    sample: Sample


def build_probe_samples(slice_: str, measure: str, point: str, samples: Mapping[str, Sample]) -> Iterator[MetricSample]:
    """Name a probe's samples by suffix: its score, and that of its null (labels permuted between episodes)."""
    return (MetricSample(slice_, measure + suffix, point, sample) for suffix, sample in samples.items())


def write_metric_samples(directory: Path, metric_samples: Iterable[MetricSample]) -> None:
    index = []
    for file_index, (*name, sample) in enumerate(
        metric_sample for metric_sample in metric_samples if len(metric_sample.sample.valid_values)
    ):
        np.save(directory / f"{file_index}.npy", np.stack([sample.values, sample.units]), allow_pickle=False)
        index.append([*name, sample.statistic])
    write_json(directory / "readings.json", index)


def read_metric_samples(directory: Path) -> Iterator[MetricSample]:
    for file_index, (slice_, measure, point, statistic) in enumerate(read_json(directory / "readings.json")):
        values, units = np.load(directory / f"{file_index}.npy", allow_pickle=False)
        yield MetricSample(slice_, measure, point, Sample(values, units.astype(np.int64), statistic))


def build_metric_row(metric_sample: MetricSample) -> MetricValue:
    """Return a row of `metrics.csv`. `n` is the number of independent units, such as episodes."""
    sample, (metric, _, statistic) = metric_sample.sample, metric_sample.measure.partition(".")
    limits, unit_count = MetricLimits(), len(np.unique(sample.units[~np.isnan(sample.values)]))
    if unit_count > 1:
        interval = compute_percentile_interval(bootstrap_statistics([sample])[0], CONFIDENCE)
        limits["lower"], limits["upper"] = (float(f"{limit:.6g}") for limit in interval)
    return {
        "slice": metric_sample.slice,
        "point": metric_sample.point,
        "metric": metric,
        "statistic": statistic or sample.statistic,
        "value": float(f"{sample.value:.6g}"),
        **limits,
        "n": unit_count,
    }


def run_score_stage(job: Job) -> None:
    write_json(job.output / "metrics.json", list(map(build_metric_row, read_metric_samples(job.inputs["estimates"]))))


def build_sampler(data: Path | None, settings: Json, directories: Mapping[str, Path]) -> Callable[..., Sample]:
    """Return a lookup of the stored samples. A missing one is returned as an empty sample, which passes no check."""
    samples = {
        (name, r.measure, r.point, r.slice): r.sample
        for name in directories
        for r in read_metric_samples(directories[name])
    }
    return lambda name, measure, point, slice_: samples.get((name, measure, point, slice_), make_empty_sample())
