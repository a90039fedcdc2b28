"""Samples of estimators' errors on one split, used by both tables and gates."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np

from tma.arrays import Floats, Ints
from tma.engine.canonical import Json
from tma.stats.samples import Sample
from tma.stats.seeds import AnySample, pool_samples
from tma.studies.bearings.scoring.errors import COVERAGE_METRICS, EstimateErrors
from tma.studies.bearings.scoring.innovations import compute_nis, select_previous_rows
from tma.studies.bearings.scoring.names import Measure, list_metrics, parse_measure
from tma.studies.bearings.scoring.runs import compute_run_metrics, select_run_rows
from tma.studies.bearings.scoring.selection import Selection, Selector
from tma.studies.bearings.scoring.settings import build_scoring
from tma.studies.bearings.scoring.user_measures import (
    MeasureFunction,
    compute_row_values,
    compute_run_values,
    load_measure_functions,
)
from tma.studies.bearings.storage import iter_chunks, open_scenarios, read_estimates, read_unit_count
from tma.tracking.estimates import Estimates

EstimateReader = Callable[[Ints], Estimates]
BLOCK_ROWS = 2**13  # Small enough for the intermediate arrays to fit in the CPU cache.


class Scorer:
    """`functions` implement the user's measures. `replicas` has the names in `readers` of each estimator with seeds."""

    def __init__(
        self,
        selector: Selector,
        readers: Mapping[str, EstimateReader],
        functions: Mapping[str, MeasureFunction] = {},
        replicas: Mapping[str, Sequence[str]] = {},
    ) -> None:
        self.selector, self.readers, self.functions, self.replicas = selector, readers, functions, replicas
        self.metrics = list_metrics(selector.scoring)
        self.get_run_metrics = cache(lambda estimator: compute_run_metrics(selector, readers[estimator]))
        self._get_run_values = cache(self._compute_run_values)

    @staticmethod
    def from_directories(
        data_directory: Path,
        scoring: Json,
        estimate_directories: Mapping[str, Path],
        code_root: Path | None = None,
        replicas: Mapping[str, Sequence[str]] = {},
    ) -> "Scorer":
        """Without `code_root`, no user code is loaded, and only the built-in measures can be sampled."""
        readers = {name: partial(read_estimates, directory) for name, directory in estimate_directories.items()}
        selector = Selector(open_scenarios(data_directory), build_scoring(scoring), read_unit_count(data_directory))
        functions = load_measure_functions(selector.scoring, code_root) if code_root else {}
        return Scorer(selector, readers, functions, replicas)

    def parse_measure(self, name: str) -> Measure:
        return parse_measure(name, self.metrics)

    def get_sample(self, estimator: str, measure: str, point: str, slice_: str) -> Sample:
        ((_, samples),) = self.iter_samples(estimator, point, {slice_: [measure]})
        return samples[self.parse_measure(measure)]

    def get_pooled_sample(self, estimator: str, measure: str, point: str, slice_: str) -> AnySample:
        """Return the sample of `estimator` or, if it has seeds, its samples under all of them."""
        names = self.replicas.get(estimator, [estimator])
        return pool_samples([self.get_sample(name, measure, point, slice_) for name in names])

    def iter_samples(
        self, estimator: str, point: str, measures: Mapping[str, Sequence[str]]
    ) -> Iterator[tuple[str, dict[Measure, Sample]]]:
        """Yield (slice, samples by measure) at `point`. `measures` maps each slice to the requested measure names."""
        selection, slices = self.selector.select_slices(point, measures)
        metrics = dict.fromkeys(name.partition(".")[0] for names in measures.values() for name in names)
        errors = self.compute_values(estimator, selection, metrics)
        coverages = [values for metric, values in errors.items() if metric in COVERAGE_METRICS]
        if coverages and not self._has_range_sd(estimator, point):
            for values in coverages:
                values[:] = np.nan  # Otherwise only failed estimates would count, giving a coverage of 0.
        for values in (values for metric, values in errors.items() if metric in ("nees", "nis")):
            if not np.isfinite(values).any():
                values[:] = np.nan  # The estimator reports no covariance.
        units = self.selector.get_resampling_units(selection)
        for slice_, mask in slices.items():
            rows = slice(None) if mask.all() else np.flatnonzero(mask)
            requested, slice_units = map(self.parse_measure, measures[slice_]), units[rows]
            yield slice_, {each: Sample(errors[each.metric][rows], slice_units, each.statistic) for each in requested}

    def compute_values(self, estimator: str, selection: Selection, metrics: Collection[str]) -> dict[str, Floats]:
        """Return the value of each of `metrics` at each row of `selection`."""
        selector = self.selector
        by_metric = {metric: np.empty(len(selection.rows)) for metric in metrics if self.metrics[metric].per == "row"}
        for block, estimates in self._iter_blocks(estimator, selection) if by_metric else ():
            rows = selection.select_items(block)
            errors = EstimateErrors(selector.scenarios, rows.rows, estimates, selector.scoring)
            for metric, values in by_metric.items():
                if metric in selector.scoring.measures:
                    values[block] = compute_row_values(metric, self.functions[metric], selector, rows, errors)
                elif metric == "nis":
                    values[block] = compute_nis(selector, rows, self.readers[estimator])
                else:
                    values[block] = errors.get_values(metric)
        run_metrics = (metric for metric in metrics if metric not in by_metric)
        return by_metric | {name: self._get_run_values(estimator, name)[selection.scenarios] for name in run_metrics}

    def _compute_run_values(self, estimator: str, metric: str) -> Floats:
        if metric in self.selector.scoring.measures:
            return compute_run_values(metric, self.functions[metric], self.selector, self.readers[estimator])
        run_metrics = self.get_run_metrics(estimator)
        return run_metrics.rms_position_m if metric == "rtams_m" else np.where(run_metrics.is_lost, 100.0, 0.0)

    def _has_range_sd(self, estimator: str, point: str) -> bool:
        blocks = self._iter_blocks(estimator, self.selector.select_point(point))
        return any(not np.isnan(estimates.range_sd_m).all() for _, estimates in blocks)

    def _iter_blocks(self, estimator: str, selection: Selection) -> Iterator[tuple[slice, Estimates]]:
        rows = self.selector.get_estimate_rows(selection)
        for block in (slice(start, start + BLOCK_ROWS) for start in range(0, len(rows), BLOCK_ROWS)):
            yield block, self.readers[estimator](rows[block])


def build_in_memory_reader(
    selector: Selector, points: Iterable[str], measures: Iterable[str], estimate: Callable[[Ints], Estimates]
) -> EstimateReader:
    """Run `estimate` on the split in chunks, and return a reader of only the rows that `points` and `measures` need."""
    selections = list(map(selector.select_point, points))
    metrics = {name.partition(".")[0] for name in measures}
    if "nis" in metrics:
        selections += [select_previous_rows(selector, selection) for selection in selections]
    if any(list_metrics(selector.scoring)[metric].per == "run" for metric in metrics):
        selections.append(select_run_rows(selector, np.arange(selector.observations.scenarios)))
    required_rows = find_required_rows(selector, selections)
    retained = Estimates.concatenate_parts(iter_row_estimates(selector, required_rows, estimate))
    return lambda rows: retained.select_rows(np.searchsorted(required_rows, rows))


def find_required_rows(selector: Selector, selections: Iterable[Selection]) -> Ints:
    """Return the sorted indices of the estimate rows that are in any of `selections`."""
    is_required = np.zeros(selector.scored_starts[-1], bool)
    for selection in selections:
        is_required[selector.get_estimate_rows(selection)] = True
    return np.flatnonzero(is_required)


def iter_row_estimates(
    selector: Selector, required_rows: Ints, estimate: Callable[[Ints], Estimates]
) -> Iterator[Estimates]:
    starts = selector.scored_starts
    for _, indices in iter_chunks(selector.observations):
        start, stop = np.searchsorted(required_rows, starts[[indices[0], indices[-1] + 1]])
        yield estimate(indices).select_rows(required_rows[start:stop] - starts[indices[0]])


def build_sampler(
    data_directory: Path, scoring: Json, estimate_directories: Mapping[str, Path]
) -> Callable[[str, str, str, str], Sample]:
    return Scorer.from_directories(data_directory, scoring, estimate_directories).get_sample
