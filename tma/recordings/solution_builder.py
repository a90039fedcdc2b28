"""Assembly of a `Solution` from a track estimate and its diagnosis."""

import math

import numpy as np

from tma.arrays import Floats, wrap_angle
from tma.recordings.diagnostics.validation import Diagnosis
from tma.recordings.estimation import TrackEstimate
from tma.recordings.goodness_of_fit import fit_constant_velocity
from tma.recordings.measurements import RecordedMeasurements
from tma.recordings.position_draws import draw_positions_m, locate_target
from tma.recordings.preparation import SolverInput
from tma.recordings.projection import compute_grid_convergence_deg
from tma.recordings.recording import Recording
from tma.recordings.solution import (
    Interval,
    SensorFit,
    Solution,
    SolutionErrors,
    SolutionLeg,
    SolutionTrack,
    TargetState,
    convert_to_true_deg,
    normalise_deg,
)
from tma.recordings.timestamps import format_time
from tma.tracking import Adaptive, LegEstimates, TrackFit
from tma.tracking.contents import FREQUENCY
from tma.tracking.quantiles import Z_90
from tma.units import DEGREE, KNOT

VELOCITY_COLUMNS = "course_deg", "speed_kt", "course_interval_deg", "speed_interval_kt"
DRAW_STRIDE = 4  # A solution retains one in this many of the draws.
UNCALIBRATED_NOTE = (
    "A few bearings agree with each other better than with the truth, so the region may be too small. "
    "Measure their errors with `tma calibrate`, or give --sigma-deg."
)


def build_solution(name: str, data: SolverInput, estimate: TrackEstimate, diagnosis: Diagnosis) -> Solution:
    recording, measurements, fit, legs = data.recording, data.measurements, estimate.fit, estimate.legs
    intervals, is_observable = diagnosis.intervals, not estimate.no_range_reason
    track = _scale_range_intervals(estimate.track, intervals.range_m)
    bearing_deg, bearing_interval_deg = _get_last_value(track.bearing_deg), intervals.bearing_deg
    if bearing_deg is None:
        bearing_deg, bearing_interval_deg = _estimate_last_bearing(data, estimate)
    is_instant = measurements.time_s[0] == measurements.time_s[-1]
    if is_instant and estimate.model.target_speed_kt is None:  # The fit's velocity of zero is no measurement.
        unknown = {name: np.full_like(getattr(track, name), np.nan) for name in VELOCITY_COLUMNS}
        track, intervals, legs = track._replace(**unknown), intervals._replace(course_deg=None, speed_kt=None), None
    truth, is_outlier = _get_final_truth(recording, measurements), fit.is_outlier[data.bearing_rows]
    excluded_counts = {"held": int(data.is_held.sum()), "outlier": int(is_outlier.sum())}
    draws_m, has_velocity = draw_positions_m(estimate, track, measurements), is_observable and not fit.is_fix
    return Solution(
        estimator=name,
        observable=is_observable,
        fits=not (estimate.misfit_reason or diagnosis.warnings),
        time=_format_time(measurements.time_s[-1], recording),
        range_m=_get_last_value(track.range_m),
        bearing_deg=bearing_deg,
        course_deg=_get_last_value(track.course_deg),
        speed_kt=_get_last_value(track.speed_kt),
        range_interval_m=intervals.range_m,
        bearing_interval_deg=bearing_interval_deg,
        course_interval_deg=intervals.course_deg,
        speed_interval_kt=intervals.speed_kt,
        motion=legs.motion if legs else None,
        legs=_convert_legs(legs, track, recording) if legs and len(legs.start_s) else [],
        cuts_used=len(is_outlier) - sum(excluded_counts.values()),
        cuts_left_out=data.dropped_counts | {reason: count for reason, count in excluded_counts.items() if count},
        outliers=_name_rows(measurements.select_rows(is_outlier), recording, is_instant),
        sigma_deg=fit.primary_sensor_errors.white_rad / DEGREE,
        wander_deg=fit.primary_sensor_errors.correlated_error_rad / DEGREE,
        sensors=_summarise_sensors(recording, fit),
        residual_deg=estimate.residual_deg,
        log_evidence=estimate.log_evidence,
        steady_fit=fit_constant_velocity(estimate.averaged, fit) if has_velocity else None,
        truth=truth,
        errors=_compute_errors(track, truth) if truth and is_observable else None,
        notes=[*recording.notes, *data.notes * is_observable, *_build_notes(name, data, estimate), *diagnosis.notes],
        track=track,
        is_smoothed=estimate.is_smoothed,
        measurements=measurements,
        residuals_deg=fit.residual_rad[data.bearing_rows] / DEGREE,
        is_outlier=is_outlier | data.is_held,
        recording=recording,
        position=locate_target(estimate, track, draws_m[-1], recording.plane) if is_observable else None,
        position_draws_m=draws_m[:, ::DRAW_STRIDE].copy(),
        observer=recording.metadata.observer,
        fixes_left_out=len(recording.metadata.outlier_fixes_m),
        doubts=list(diagnosis.warnings),
    )


def _format_time(time_s: float, recording: Recording) -> str:
    return "" if recording.time_s is None else format_time(time_s, recording.dated)


def _name_rows(measurements: RecordedMeasurements, recording: Recording, is_instant: bool) -> list[str]:
    """Name each row by its time or, if all have the same time, by its bearing and its station."""
    if not is_instant:
        return [format_time(time_s, recording.dated) for time_s in measurements.time_s]
    east, north = measurements.sensor_x_m, measurements.sensor_y_m
    bearings_deg = np.degrees(measurements.bearing_rad) - compute_grid_convergence_deg(recording.plane, east, north)
    coordinates = recording.plane.unproject(east, north)[1::-1] if recording.plane else (east, north)
    return [
        f"{bearing_deg % 360:05.1f}° from {recording.sensor_names[sensor] or f'({first:.8g} {second:.8g})'}"
        for bearing_deg, sensor, first, second in zip(bearings_deg, measurements.sensor, *coordinates, strict=True)
    ]


def _scale_range_intervals(track: SolutionTrack, last_interval_m: Interval | None) -> SolutionTrack:
    """Scale every range interval by the factors that make the last one `last_interval_m`."""
    if not last_interval_m:
        return track
    return track._replace(range_interval_m=track.range_interval_m * (last_interval_m / track.range_interval_m[-1]))


def _summarise_sensors(recording: Recording, fit: TrackFit) -> list[SensorFit]:
    columns = fit.is_outlier, fit.is_frequency_used, fit.is_range_used, fit.is_elevation_used
    outliers, frequencies, ranges, elevations = (
        np.bincount(fit.measurements.sensor, column).tolist() for column in columns
    )
    return [
        SensorFit(
            name=recording.sensor_names[errors.sensor],
            cuts_used=errors.bearing_count,
            outliers=int(outliers[errors.sensor]),
            sigma_deg=errors.white_rad / DEGREE,
            wander_deg=errors.correlated_error_rad / DEGREE,
            bias_deg=errors.bias_rad / DEGREE,
            frequency_used=frequencies[errors.sensor] > 0,
            ranges_used=int(ranges[errors.sensor]),
            elevations_used=int(elevations[errors.sensor]),
        )
        for errors in fit.sensor_errors
    ]


def _build_notes(name: str, data: SolverInput, estimate: TrackEstimate) -> list[str]:
    notes, fit = [f"No range is given: {estimate.no_range_reason}."] if estimate.no_range_reason else [], estimate.fit
    if np.isfinite(data.observations.sensor_columns.frequency_hz).any():
        if not fit.is_frequency_used.any():
            notes.append("The frequencies are not used: they show no Doppler shift that agrees with the bearings.")
        elif FREQUENCY not in estimate.estimator.reads:
            notes.append(f"The frequencies are not used: {name} reads only bearings.")
    if data.observations.measurements and not isinstance(estimate.estimator, Adaptive):
        notes.append("Ranges and elevations are not used: only the default estimator takes them from a recording.")
    if fit.is_conical:
        notes.append("The bearings are taken as a line array's conical angles, and the range is horizontal.")
    elif estimate.model.line_array and data.options.line_array:
        notes.append("The target is taken to be at the array's depth. If it is not, add --target-depth-m.")
    if fit.is_fix and not estimate.no_range_reason and np.isnan(fit.measurements.sigma_rad).all():
        notes.append(UNCALIBRATED_NOTE)
    return notes + ([f"Do not trust this solution: {estimate.misfit_reason}."] if estimate.misfit_reason else [])


def _convert_legs(legs: LegEstimates, track: SolutionTrack, recording: Recording) -> list[SolutionLeg]:
    has_position = np.isfinite(track.x_m)
    positions = (
        np.interp(legs.start_s, track.time_s[has_position], column[has_position]) for column in (track.x_m, track.y_m)
    )
    courses_deg, arcs = convert_to_true_deg(legs.course_rad, compute_grid_convergence_deg(recording.plane, *positions))
    return [
        SolutionLeg(
            _format_time(start_s, recording), start_s, course if speed else None, speed, tuple(arc), (low, high)
        )
        for start_s, course, arc, (low, speed, high) in zip(
            [track.time_s[0].item(), *legs.start_s[1:].round(0 if np.ptp(track.time_s) > 100 else 2).tolist()],
            courses_deg.tolist(),
            arcs.tolist(),
            (legs.speed_mps / KNOT).tolist(),
            strict=True,
        )
    ]


def _get_last_value(column: Floats) -> float | None:
    return float(column[-1]) if np.isfinite(column[-1]) else None


def _estimate_last_bearing(data: SolverInput, estimate: TrackEstimate) -> tuple[float, Interval]:
    measurements, errors = (
        data.measurements.select_rows(estimate.fit.is_inlier[data.bearing_rows] | ~estimate.fit.is_inlier.any()),
        estimate.fit.primary_sensor_errors,
    )
    noise_deg = math.hypot(errors.white_rad, errors.correlated_error_rad) / DEGREE
    half_width_deg = Z_90 * math.hypot(noise_deg, estimate.model.bias_sd_deg)
    bearing_deg = measurements.bearing_rad[-1] / DEGREE - compute_grid_convergence_deg(
        data.recording.plane, measurements.own_x_m[-1:], measurements.own_y_m[-1:]
    )
    centre, low, high = normalise_deg(bearing_deg + np.array([0, -half_width_deg, half_width_deg])).tolist()
    return centre, (low, high)


def _get_final_truth(recording: Recording, measurements: RecordedMeasurements) -> TargetState | None:
    if recording.truth is None:
        return None
    x_m, y_m, vx_mps, vy_mps = (float(column[measurements.row[-1]]) for column in recording.truth[:4])
    east_m, north_m = x_m - measurements.own_x_m[-1], y_m - measurements.own_y_m[-1]
    if not math.hypot(east_m, north_m) > 0:
        return None
    north_offsets_deg = compute_grid_convergence_deg(
        recording.plane, np.array([measurements.own_x_m[-1], x_m]), np.array([measurements.own_y_m[-1], y_m])
    )
    bearing_deg, course_deg = normalise_deg(
        np.degrees(np.arctan2([east_m, vx_mps], [north_m, vy_mps])) - north_offsets_deg
    ).tolist()
    return TargetState(math.hypot(east_m, north_m), bearing_deg, course_deg, math.hypot(vx_mps, vy_mps) / KNOT)


def _compute_errors(track: SolutionTrack, truth: TargetState) -> SolutionErrors:
    return SolutionErrors(
        100 * (float(track.range_m[-1]) / truth.range_m - 1),
        float(wrap_angle(track.bearing_deg[-1] - truth.bearing_deg, 360)),
        float(wrap_angle(track.course_deg[-1] - truth.course_deg, 360)),
        float(track.speed_kt[-1]) - truth.speed_kt,
    )
