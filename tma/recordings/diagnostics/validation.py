"""Validation of a solution: flag it, or widen its intervals, if an alternative input hypothesis fits better."""

from typing import Any, NamedTuple

import numpy as np

from tma.recordings.diagnostics.heuristics import detect_persistent_step, matches_ownship_course
from tma.recordings.diagnostics.hypotheses import InputHypothesis
from tma.recordings.diagnostics.search import HypothesisSearch, ScoredHypothesis
from tma.recordings.diagnostics.subsample import Subsample
from tma.recordings.estimation import DEFAULT_MODEL, TrackEstimate, estimate_track
from tma.recordings.measurements import RecordedMeasurements, tabulate_measurements
from tma.recordings.preparation import SolverInput, build_observations
from tma.recordings.recording import Recording
from tma.recordings.solution import Interval, SolutionTrack, SolutionWarning, StateIntervals, normalise_deg
from tma.tracking.quantiles import Z_90
from tma.units import KNOT

# The gains in log likelihood at which an input hypothesis flags the solution, and at which it widens the intervals.
FLAG_GAIN, WIDEN_GAIN = 7.0, 3.0
LOG_EVIDENCE_ERROR = 2.0  # The estimator's log evidence has about this much sampling error.
MAX_SHIP_SPEED_KT = 45.0
UNTRANSFORMED_COLUMNS = "frequency_hz", "range_m", "range_sigma_m", "bearing_sigma_deg"


class Diagnosis(NamedTuple):
    """The final intervals, which may be widened, and any `warnings` that make the solution untrustworthy."""

    intervals: StateIntervals
    warnings: tuple[SolutionWarning, ...] = ()
    notes: tuple[str, ...] = ()

    def add_warning(self, warning: SolutionWarning, advice: str) -> "Diagnosis":
        note = f"Do not trust this solution: {warning.cause}. {advice}"
        return self._replace(warnings=(*self.warnings, warning), notes=(*self.notes, note))


def run_diagnostics(estimate: TrackEstimate, data: SolverInput) -> Diagnosis:
    """Check `estimate` against alternative input hypotheses, and stop at the first warning."""
    diagnosis, fit = Diagnosis(_add_range_uncertainty(estimate.track, data.source.log_range_sd)), estimate.fit
    if fit.range_conflict:
        cause = f"the measured ranges are {fit.range_conflict:.2g} times those that the bearings give"
        advice = "They are left out. Check their unit and the bearings' convention, or add --ignore range."
        return diagnosis.add_warning(SolutionWarning(cause, "--ignore range"), advice)
    if fit.is_fix:
        return diagnosis
    if (
        sample := Subsample.from_measurements(data.recording, data.measurements)
    ).can_be_fitted and matches_ownship_course(sample):
        cause = "the bearings follow ownship's own course, as a GPS log's do"
        return diagnosis.add_warning(SolutionWarning(cause, ""), "Add the file that has the cuts.")
    fresh = data.measurements.select_rows(~data.is_held)
    if not (sample := Subsample.from_measurements(data.recording, _get_unresolved(data))).can_be_fitted:
        return diagnosis
    if (candidate := HypothesisSearch(sample).find_best_hypothesis(data.recording.metadata)).gain >= WIDEN_GAIN:
        diagnosis = _compare_with_hypothesis(diagnosis, estimate, data, candidate)
    if diagnosis.warnings:
        return diagnosis
    is_cross_checked = fit.is_triangulated and len(fit.sensor_errors) > 2  # Then the residuals show a step.
    if not is_cross_checked and (warning := detect_persistent_step(fresh, data.recording.dated)):
        return diagnosis.add_warning(warning, f"Solve each part alone, as with {warning.options}.")
    if not fit.is_range_used.any() and _is_too_fast(diagnosis.intervals, sample):
        warning = SolutionWarning(f"the target would make {estimate.track.speed_kt[-1]:.0f} kt", "")
        return diagnosis.add_warning(warning, "Check the times, the fixes and the bearings' convention.")
    return diagnosis


def _get_unresolved(data: SolverInput) -> RecordedMeasurements:
    """Return the bearings that are not held, each with its mirror image, since a hypothesis may change their side."""
    return tabulate_measurements(data.recording).select_rows(data.measurements.row[~data.is_held])


def _add_range_uncertainty(track: SolutionTrack, log_range_sd: float) -> StateIntervals:
    intervals, range_m = track.get_last_intervals(), track.range_m[-1]
    if not (log_range_sd and intervals.range_m):
        return intervals
    half_widths = np.hypot(np.log(np.divide(intervals.range_m, range_m)), Z_90 * log_range_sd)
    return intervals._replace(range_m=tuple((range_m * np.exp(half_widths * [-1, 1])).tolist()))


def _compare_with_hypothesis(
    diagnosis: Diagnosis, estimate: TrackEstimate, data: SolverInput, candidate: ScoredHypothesis
) -> Diagnosis:
    """Warn or widen the intervals, based on the smaller of the gains of `candidate` in the coarse and the full fit.

    The coarse fit models only straight legs, so its gain alone is insufficient. The full fit is the estimator's, or
    the default model's if the estimator gives no evidence.
    """
    baseline = estimate if estimate.log_evidence is not None else estimate_track(DEFAULT_MODEL, data)
    transformed = data.source._replace(recording=_apply_hypothesis(data, candidate.hypothesis))
    alternative = estimate_track(baseline.estimator, build_observations(transformed))
    gain = min(candidate.gain, alternative.fit.log_evidence - baseline.fit.log_evidence + LOG_EVIDENCE_ERROR)
    if gain < WIDEN_GAIN or (alternative.misfit_reason and not baseline.misfit_reason):
        return diagnosis
    if gain >= FLAG_GAIN:
        return diagnosis.add_warning(*_describe_hypothesis(candidate))
    return _widen_intervals(diagnosis, alternative.track.get_last_intervals(), candidate)


def _is_too_fast(intervals: StateIntervals, sample: Subsample) -> bool:
    """Return whether the lower bound of the target's speed is implausible for a ship.

    A fast observer may be tracking aircraft, and is exempt.
    """
    min_speed_kt = intervals.speed_kt[0] if intervals.speed_kt else 0
    return 0 < 3 * sample.speed_mps / KNOT < min_speed_kt and min_speed_kt > MAX_SHIP_SPEED_KT


def _describe_hypothesis(candidate: ScoredHypothesis) -> tuple[SolutionWarning, str]:
    hypotheses = [candidate.hypothesis, *([candidate.alternative] if candidate.alternative else [])]
    cause = "the bearings fit far better if " + ", or if ".join(hypothesis.cause for hypothesis in hypotheses)
    return SolutionWarning(
        cause, candidate.hypothesis.options
    ), f"Try {' or '.join(hypothesis.options for hypothesis in hypotheses)}."


def _apply_hypothesis(data: SolverInput, hypothesis: InputHypothesis) -> Recording:
    recording, measurements = data.recording, hypothesis.transform(_get_unresolved(data))
    columns: dict[str, Any] = {
        name: recording.get_column(name)[measurements.row]
        for name in UNTRANSFORMED_COLUMNS
        if getattr(recording, name) is not None
    }
    columns |= {
        name: getattr(measurements, name) for name in ("time_s", "own_x_m", "own_y_m", "sensor_x_m", "sensor_y_m")
    }
    return Recording(
        bearing_deg=np.degrees(measurements.bearing_rad),
        mirror_bearing_deg=np.degrees(measurements.mirror_rad),
        plane=recording.plane,
        sensor=np.array(recording.sensor_names)[measurements.sensor],
        **columns,
    )


def _widen_intervals(diagnosis: Diagnosis, alternative: StateIntervals, candidate: ScoredHypothesis) -> Diagnosis:
    """Return `diagnosis` with intervals that also cover those of `alternative`."""
    intervals = diagnosis.intervals
    if not (intervals.range_m and alternative.range_m):
        return diagnosis
    warning, advice = _describe_hypothesis(candidate)
    note = f"The intervals are widened, since {warning.cause.replace('far', 'somewhat', 1)}. {advice}"
    return diagnosis._replace(intervals=merge_intervals(intervals, alternative), notes=(*diagnosis.notes, note))


def merge_intervals(intervals: StateIntervals, alternative: StateIntervals) -> StateIntervals:
    """Return `intervals` with a range, course and speed that also cover those of `alternative`. Both have a range."""
    speeds_kt = *(intervals.speed_kt or ()), *(alternative.speed_kt or ())
    ranges_m = *(intervals.range_m or ()), *(alternative.range_m or ())
    return intervals._replace(
        range_m=(min(ranges_m), max(ranges_m)),
        course_deg=_merge_arcs(intervals.course_deg, alternative.course_deg),
        speed_kt=(min(speeds_kt), max(speeds_kt)) if speeds_kt else None,
    )


def _merge_arcs(arc_a: Interval | None, arc_b: Interval | None) -> Interval | None:
    """Return the shortest clockwise arc that contains both `arc_a` and `arc_b`."""
    if not (arc_a and arc_b):
        return arc_a
    widths_deg = [360 if arc == (0, 360) else (arc[1] - arc[0]) % 360 for arc in (arc_a, arc_b)]
    width_deg, start_deg = min(
        (max(widths_deg[index], (other_arc[0] - start_deg) % 360 + widths_deg[1 - index]), start_deg)
        for index, start_deg, other_arc in ((0, arc_a[0], arc_b), (1, arc_b[0], arc_a))
    )
    return (0.0, 360.0) if width_deg >= 360 else (start_deg, float(normalise_deg(np.array(start_deg + width_deg))))
