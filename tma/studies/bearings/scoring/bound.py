"""The Cramér-Rao bound as metric rows."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np
from scipy.optimize import brentq
from scipy.special import erf

from tma.arrays import Floats, Ints
from tma.evidence.result_formats import MetricValue
from tma.stats.samples import Sample
from tma.stats.statistic_names import DECIBELS
from tma.studies.bearings.scoring.names import AXIS_METRICS
from tma.studies.bearings.scoring.runs import compute_rms_by_run, select_run_rows
from tma.studies.bearings.scoring.scorer import find_required_rows, iter_row_estimates
from tma.studies.bearings.scoring.selection import Selector
from tma.studies.bearings.scoring.table import build_measure_layout, build_metric_row
from tma.tracking.estimates import Estimates
from tma.tracking.models.motion import AXES
from tma.tracking.truth import Scenarios
from tma.units import DEGREE, KNOT

RTAMS = "rtams_m.rms"
MEDIAN_METRICS = ("range_pct", "course_deg", "speed_kt")  # The others are bounded in their mean square.


def compute_bound_deviations(bound: Estimates) -> dict[str, Floats]:
    """Return the bound's standard deviation for each metric. It is infinite where range is unobservable."""
    covariance, speed_mps = bound.covariance_matrices, bound.speed_mps
    with np.errstate(all="ignore"):
        heading = np.stack([bound.vx_mps, bound.vy_mps], axis=1) / speed_mps[:, None]
        speed_variance = np.einsum("ri,rij,rj->r", heading, covariance[:, 2:4, 2:4], heading)
        axes = AXES[: covariance.shape[1] // 2]
        by_metric = {
            "range_pct": 100 * bound.range_sd_m / bound.range_m,
            "course_deg": np.sqrt(abs(bound.velocity_sd_mps**2 - speed_variance)) / speed_mps / DEGREE,
            "speed_kt": np.sqrt(abs(speed_variance)) / KNOT,
            "position_m": np.sqrt(sum(covariance[:, index, index] for index, _ in axes)),
            "velocity_mps": np.sqrt(sum(covariance[:, index, index] for _, index in axes)),
            **{AXIS_METRICS[index]: np.sqrt(covariance[:, index, index]) for index in range(covariance.shape[1])},
        }
    return {metric: np.where(np.isnan(values), np.inf, values) for metric, values in by_metric.items()}


def compute_median_bound(deviations: Floats) -> float:
    """Return the median magnitude m of Gaussian errors with these `deviations`: mean erf(m / (sd √2)) = ½."""
    if not 0 < (median_sd := float(np.quantile(deviations, 0.51, method="higher"))) < math.inf:
        return median_sd
    inverse_scales = 1 / (math.sqrt(2) * np.maximum(deviations, 1e-300))
    return float(
        brentq(lambda magnitude: erf(magnitude * inverse_scales).mean() - 0.5, 0, 3 * median_sd, rtol=1e-7, xtol=1e-300)
    )


def compute_bound_rows(selector: Selector, compute_bounds: Callable[[Scenarios], Estimates]) -> Iterator[MetricValue]:
    """Yield the bound at each point and slice whose rows all precede the target's first manoeuvre."""
    measures_by_point = build_measure_layout(selector)
    selections = [selector.select_slices(point, slices)[0] for point, slices in measures_by_point.items()]
    has_runs = any(RTAMS in measures for slices in measures_by_point.values() for measures in slices.values())
    run_selection = select_run_rows(selector, np.arange(selector.observations.scenarios if has_runs else 0))
    required_rows = find_required_rows(selector, [*selections, run_selection])
    names = (name for slices in measures_by_point.values() for measures in slices.values() for name in measures)
    metrics = {name.partition(".")[0] for name in names}
    deviations = _compute_row_deviations(selector, required_rows, compute_bounds, metrics)
    position_m = deviations["position_m"][np.searchsorted(required_rows, selector.get_estimate_rows(run_selection))]
    by_run = compute_rms_by_run(position_m, run_selection.scenarios, selector.observations.scenarios)
    for point, measures in measures_by_point.items():
        selection, slices = selector.select_slices(point, measures)
        rows = np.searchsorted(required_rows, selector.get_estimate_rows(selection))
        before_manoeuvre, steady = (
            selector.compute_slice_mask(selection, name) | (not selector.has_manoeuvres)
            for name in ("before-manoeuvre", "steady")
        )
        for slice_, mask in slices.items():
            for name in measures[slice_] if mask.any() and before_manoeuvre[mask].all() else ():
                metric, _, statistic = name.partition(".")
                if name == RTAMS and steady[mask].all():
                    values = by_run[selection.scenarios[mask]]
                elif metric in deviations and statistic in (
                    ("median",) if metric in MEDIAN_METRICS else ("rms", DECIBELS)
                ):
                    values = deviations[metric][rows[mask]]
                else:
                    continue
                if len(values := values[~np.isnan(values)]):
                    sample = Sample(values, np.arange(len(values)), statistic)
                    value = compute_median_bound(values) if statistic == "median" else sample.value
                    yield build_metric_row(slice_, point, metric, statistic, value, len(values))


def _compute_row_deviations(
    selector: Selector, required_rows: Ints, compute_bounds: Callable[[Scenarios], Estimates], metrics: set[str]
) -> dict[str, Floats]:
    by_metric: dict[str, Floats] = defaultdict(lambda: np.empty(len(required_rows)))
    offset = 0
    for bound in iter_row_estimates(
        selector, required_rows, lambda indices: compute_bounds(selector.scenarios.take(indices))
    ):
        for metric, values in compute_bound_deviations(bound).items():
            if metric in metrics:
                by_metric[metric][offset : offset + len(values)] = values
        offset += len(bound.converged)
    return dict(by_metric)
