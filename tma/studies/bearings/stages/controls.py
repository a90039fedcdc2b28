"""Check that a trained estimator's advantage in a gate comes from the measurements, and not from its training data."""

import math
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from tma.engine.job import Job
from tma.evidence.records import parse_number
from tma.evidence.result_formats import Check, CheckDefinition, GateVerdict
from tma.stats.gates import PASS, evaluate_check
from tma.stats.samples import Sample
from tma.stats.statistic_names import DECIBELS
from tma.studies.bearings.scoring.names import RATE
from tma.studies.bearings.scoring.scorer import EstimateReader, Scorer
from tma.studies.bearings.scoring.selection import Selector
from tma.studies.bearings.stages.control_estimator import ControlEstimator
from tma.studies.bearings.storage import open_scenarios
from tma.tracking.truth import Scenarios

USER_MEASURE_STAND_IN = "position_m.median"  # A user's measure may need what a control lacks, such as a covariance.
MAX_CONTROL_RATIO = 0.9  # Below 1, because another measurement-free estimator may be slightly better than the control.


class ErrorCheck(NamedTuple):
    """A deciding check that passes if the error of `estimator` is low enough."""

    estimator: str
    measure: str
    point: str
    slice: str
    min_scenarios: int
    reference: str | None
    reference_value: float


def evaluate_controls(job: Job, scorer: Scorer, verdict: GateVerdict) -> tuple[list[Check], list[str]]:
    """Return the checks against the control, and an explanation for each estimator that does not pass them."""

    @cache
    def fit_controls(split: str) -> list[ControlEstimator]:
        train = _take_first(open_scenarios(job.inputs[f"control/{split}"]), job.settings["control_size"])
        is_same_split = job.digests[f"control/{split}"] == job.digests["data"]
        return [
            ControlEstimator(train, scorer.selector, is_ownship_frame=is_ownship_frame, is_same_split=is_same_split)
            for is_ownship_frame in (False, True)
        ]

    @cache
    def build_subset_selector() -> Selector:
        subset = _take_first(open_scenarios(job.inputs["data"]), job.settings["control_size"])
        return Selector(subset, scorer.selector.scoring)

    @cache
    def sample_best_control(split: str, measure: str, point: str, slice_: str) -> Sample:
        """Select the best variant on the first scenarios of the gated split, and return its sample on all of them."""

        def sample_variant(selector: Selector, reader: EstimateReader) -> Sample:
            return Scorer(selector, {"it": reader}).get_sample("it", measure, point, slice_)

        metric = scorer.parse_measure(measure).metric
        readers = (reader for control in fit_controls(split) for reader in control.iter_readers(metric))
        best_reader = min(readers, key=lambda reader: sample_variant(build_subset_selector(), reader).value)
        return sample_variant(scorer.selector, best_reader)

    checks: dict[tuple[object, ...], Check] = {}
    notes: dict[str, str] = {}
    for estimator, splits in job.settings["controls"].items():
        for comparison in _select_comparisons(scorer, verdict, estimator):
            selection = comparison.measure, comparison.point, comparison.slice
            split = min(splits, key=lambda split: sample_best_control(split, *selection).value)
            sides = [scorer.get_pooled_sample(estimator, *selection), sample_best_control(split, *selection)]
            definition = _define_check(comparison, sides[1].value)
            check = evaluate_check(definition, sides, verdict["confidence"])
            checks[estimator, *selection, definition["limit"]] = check
            if check["result"] != PASS and check["n"] >= comparison.min_scenarios:
                notes.setdefault(estimator, _explain_check(check, comparison, split))
    return list(checks.values()), list(notes.values())


def _take_first(scenarios: Scenarios, count: int) -> Scenarios:
    return scenarios.take(np.arange(min(scenarios.observations.scenarios, count)))


def _select_comparisons(scorer: Scorer, verdict: GateVerdict, estimator: str) -> list[ErrorCheck]:
    """Return the comparisons of `estimator`. Rates count only if there is no other, since a control's is often 0."""
    comparisons = [
        _substitute_measure(scorer, each) for each in _iter_comparisons(scorer, verdict) if each.estimator == estimator
    ]
    return [each for each in comparisons if scorer.parse_measure(each.measure).statistic != RATE] or comparisons


def _substitute_measure(scorer: Scorer, comparison: ErrorCheck) -> ErrorCheck:
    """Return `comparison` with a built-in measure whose ratios are ratios of errors."""
    metric, statistic = scorer.parse_measure(comparison.measure)
    if metric not in scorer.functions and statistic != DECIBELS:
        return comparison
    comparison = comparison._replace(measure=USER_MEASURE_STAND_IN if metric in scorer.functions else f"{metric}.rms")
    if not comparison.reference:
        return comparison
    sample = scorer.get_pooled_sample(comparison.reference, comparison.measure, comparison.point, comparison.slice)
    return comparison._replace(reference_value=sample.value)


def _iter_comparisons(scorer: Scorer, verdict: GateVerdict) -> Iterator[ErrorCheck]:
    for check in verdict["checks"]:
        better = scorer.metrics[scorer.parse_measure(check["measure"]).metric].better
        if check["effect"] != "decides" or better == "neither":
            continue
        selection = check["measure"], check["point"], check["slice"]
        if better == "higher":
            for name in filter(None, (check["of"], check["against"])):
                yield ErrorCheck(name, *selection, check["min_scenarios"], None, math.nan)
            continue
        sides = list(zip((check["of"], check["against"]), map(parse_number, check["sides"]), strict=False))
        if isinstance(limit := check["limit"], list):
            parity = 1 if check["kind"] == "ratio" else 0
            if limit[0] >= parity and check["against"]:
                sides.reverse()  # The check requires `of` to be worse than `against`.
            elif limit[0] > 0 and limit[1] > parity:
                continue  # The check bounds the error from below too.
        reference = sides[1] if len(sides) > 1 else (None, math.nan)
        yield ErrorCheck(str(sides[0][0]), *selection, check["min_scenarios"], *reference)
    if required := verdict.get("requires"):
        yield from _iter_comparisons(scorer, required)


def _define_check(comparison: ErrorCheck, control_value: float) -> CheckDefinition:
    """Return the check against the control.

    The ratio to the reference is (estimator / control) × (control / reference). The first factor is the gain from the
    measurements, and it must be the smaller. Otherwise the advantage is mostly due to the training data.
    """
    limit = MAX_CONTROL_RATIO
    if control_value < limit * comparison.reference_value:
        limit = float(f"{control_value / comparison.reference_value:.3g}")
    return {
        "kind": "ratio",
        "of": comparison.estimator,
        "against": "control",
        "measure": comparison.measure,
        "point": comparison.point,
        "slice": comparison.slice,
        "rule": "below",
        "limit": limit,
        "effect": "caps",
        "min_scenarios": comparison.min_scenarios,
    }


def _explain_check(check: Check, comparison: ErrorCheck, split: str) -> str:
    estimator, (value, control_value) = comparison.estimator, map(parse_number, check["sides"])
    reference = f" and {comparison.reference_value:.4g} for {comparison.reference}" * bool(comparison.reference)
    return (
        f"No pass: {estimator} gains too little from the measurements. A control that reads no measurement, fitted to "
        f"the split '{split}', has {comparison.measure} = {control_value:.4g} at {comparison.point}, against "
        f"{value:.4g} for {estimator}{reference}. If every scenario has the same geometry, the training data reveal "
        "the target's track: train on the problem's randomised version."
    )
