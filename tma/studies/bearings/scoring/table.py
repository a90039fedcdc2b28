"""The rows of `metrics.csv` for one estimator on one split."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from tma.arrays import Flags, Ints
from tma.evidence.result_formats import MetricLimits, MetricValue
from tma.stats.bands import compute_confidence_band
from tma.stats.bootstrap import bootstrap_statistics, compute_percentile_interval
from tma.stats.samples import Sample
from tma.stats.statistic_names import MEAN_STATISTICS
from tma.studies.bearings.scoring.names import (
    STANDARD_METRICS,
    Measure,
    is_pooled_point,
    list_metrics,
    parse_measure,
    parse_point_span,
)
from tma.studies.bearings.scoring.scorer import Scorer
from tma.studies.bearings.scoring.selection import Selector

CORE_MEASURES = (
    *(f"{m}.{s}" for m in ("range_pct", "course_deg", "speed_kt") for s in ("median", "p90")),
    "gross_pct.rate",
)
_DEFAULT_MEASURES = (f"{name}.{metric.statistic}" for name, metric in STANDARD_METRICS.items())
FULL_MEASURES = tuple(dict.fromkeys((*CORE_MEASURES, *_DEFAULT_MEASURES, "position_m.median", "nees.median")))
RUN_MEASURES = ("rtams_m.rms", "rtams_m.mean", "lost_pct.rate")
SPAN_MEASURES = ("position_m.rms", "nees.mean")
CURVE_MEASURES = (
    "range_pct",
    "course_deg",
    "speed_kt",
    "position_m",
    "velocity_mps",
    "range_bias_pct",
    "nees",
    "diverged_pct",
)


def build_measure_layout(selector: Selector) -> dict[str, dict[str, tuple[str, ...]]]:
    """Return the measures to compute, by point and slice: all on the main slices, and `CORE_MEASURES` on the rest.

    A span has many rows, so it gets only the main slice, `SPAN_MEASURES` and those that the plan names.
    """
    scoring, main_slice, measures_by_point = selector.scoring, selector.scoring.slice, {}
    metrics = list_metrics(scoring)

    def normalise_names(*names: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(str(parse_measure(name, metrics)) for name in names))

    detailed = dict.fromkeys(("all", main_slice))
    if selector.has_manoeuvres:
        for part in ("before-manoeuvre", "after-manoeuvre"):
            detailed |= dict.fromkeys((part, f"{main_slice}&{part}".removeprefix("all&")))
    slices = (*detailed, *selector.slices)
    extra_measures = [*scoring.curves, *(name for name in scoring.measures if metrics[name].per == "row")]
    # Run metrics need a pass over every row, so for the large zig problems they are computed only on request.
    run_measures = list(RUN_MEASURES if scoring.curve_from == "start" else ())
    run_measures += [name for name in scoring.measures if metrics[name].per == "run"]
    for point in scoring.points:
        headline = [name for name, measure_point in scoring.headline.items() if measure_point == point]
        if parse_point_span(point):
            measures_by_point[point] = {main_slice: normalise_names(*SPAN_MEASURES, *extra_measures, *headline)}
            continue
        full = normalise_names(*FULL_MEASURES, *extra_measures, *(run_measures if point == "final" else ()), *headline)
        measures_by_point[point] = {slice_: full if slice_ in detailed else CORE_MEASURES for slice_ in slices}
    curve = normalise_names(*CURVE_MEASURES, *extra_measures)
    return measures_by_point | {
        point: {main_slice: curve} for point in selector.curve_points if point not in measures_by_point
    }


def compute_metric_rows(scorer: Scorer, estimator: str) -> Iterator[MetricValue]:
    selector, scoring = scorer.selector, scorer.selector.scoring
    for point, measures in build_measure_layout(selector).items():
        headline = {
            scorer.parse_measure(name) for name, measure_point in scoring.headline.items() if measure_point == point
        }
        # Analytic bands assume independent values, which excludes pooled rows and repeated recordings.
        has_bands = not is_pooled_point(point) and selector.unit_count >= selector.observations.scenarios
        for slice_, samples in iter_table_samples(scorer, estimator, point, measures):
            is_main = slice_ == scoring.slice
            yield from _build_slice_rows(slice_, point, samples, headline if is_main else set(), is_main and has_bands)
            if slice_ == "all" and point in scoring.points:
                scenario_count = selector.observations.scenarios
                scored_count = int(np.count_nonzero(np.bincount(selector.select_point(point).scenarios)))
                yield build_metric_row(
                    slice_, point, "left_out", "count", scenario_count - scored_count, scenario_count
                )
    if scoring.leave_out_lost:
        is_lost = scorer.get_run_metrics(estimator).is_lost[_select_scenarios(selector, "final", scoring.slice)]
        yield build_metric_row(scoring.slice, "final", "lost_left_out", "count", int(is_lost.sum()), len(is_lost))


def iter_table_samples(
    scorer: Scorer, estimator: str, point: str, measures: Mapping[str, Sequence[str]]
) -> Iterator[tuple[str, dict[Measure, Sample]]]:
    """Yield the same as `Scorer.iter_samples`, without the lost tracks if the plan leaves them out."""
    for slice_, samples in scorer.iter_samples(estimator, point, measures):
        if scorer.selector.scoring.leave_out_lost:
            is_lost = scorer.get_run_metrics(estimator).is_lost[_select_scenarios(scorer.selector, point, slice_)]
            samples = _exclude_lost_tracks(samples, is_lost)
        yield slice_, samples


def _select_scenarios(selector: Selector, point: str, slice_: str) -> Ints:
    return selector.select_slices(point, [slice_])[0].scenarios


def _exclude_lost_tracks(samples: dict[Measure, Sample], is_lost: Flags) -> dict[Measure, Sample]:
    """Exclude lost tracks from RMS values and means. Quantiles and rates still include every run."""
    return {
        measure: sample._replace(values=np.where(is_lost, np.nan, sample.values))
        if measure.statistic in MEAN_STATISTICS
        else sample
        for measure, sample in samples.items()
    }


def _build_slice_rows(
    slice_: str, point: str, samples: dict[Measure, Sample], headline: set[Measure], has_bands: bool
) -> Iterator[MetricValue]:
    """Yield one row per measure, with a 95% bootstrap interval if it is in `headline`.

    If `has_bands`, rows also get the cheaper analytic bands that figures use.
    """
    sizes = {measure: int(np.count_nonzero(~np.isnan(sample.values))) for measure, sample in samples.items()}
    headline_samples = {
        measure: sample for measure, sample in samples.items() if sizes[measure] and measure in headline
    }
    replicates = (
        dict(zip(headline_samples, bootstrap_statistics(list(headline_samples.values())), strict=True))
        if headline_samples
        else {}
    )
    for measure, sample in samples.items():
        if sizes[measure]:
            limits: MetricLimits = {}
            if measure in replicates:
                limits["lower"], limits["upper"] = map(
                    round_value, compute_percentile_interval(replicates[measure], 0.95)
                )
            if has_bands and (band_limits := compute_confidence_band(sample)):
                limits["band_lower"], limits["band_upper"] = (float(f"{limit:.4g}") for limit in band_limits)
            yield {**build_metric_row(slice_, point, *measure, sample.value, sizes[measure]), **limits}


def build_metric_row(slice_: str, point: str, metric: str, statistic: str, value: float, count: int) -> MetricValue:
    return {
        "slice": slice_,
        "point": point,
        "metric": metric,
        "statistic": statistic,
        "value": round_value(value),
        "n": count,
    }


def round_value(value: float) -> float:
    return float(f"{value:.6g}") if math.isfinite(value) else value
