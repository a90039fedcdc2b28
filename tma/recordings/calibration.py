"""Measurement of each sensor's errors, from its bearings to targets whose positions are known."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tma.arrays import Floats, Points, wrap_angle
from tma.errors import build_refusal
from tma.recordings.formats.parsed_file import quote_text
from tma.recordings.measurements import flag_held_bearings, get_sensor_positions_m, get_usable_measurements
from tma.recordings.projection import MapProjection
from tma.recordings.recording import Recording
from tma.tracking import SensorModel
from tma.tracking.preprocessing.noise import estimate_white_noise
from tma.tracking.preprocessing.robust_errors import estimate_outlier_fraction, fit_error_distribution
from tma.units import DEGREE

MIN_BEARING_COUNT = 8
MIN_SERIES_LENGTH = 15  # Fewer bearings of one contact cannot show a correlated error.
MIN_WANDER_FRACTION = 0.3  # A correlated error under this fraction of the white noise is not significant.


class ErrorSeries(NamedTuple):
    """One sensor's bearings of one contact, minus the true bearings."""

    time_s: Floats
    error_rad: Floats


class SensorCalibration(NamedTuple):
    """A sensor's measured errors, and how many bearings and contacts they are from.

    Attributes:
        model: The measured errors.
        bearing_count, contact_count: The numbers of bearings and contacts that were used.
    """

    model: SensorModel
    bearing_count: int
    contact_count: int


def calibrate_sensors(recordings: Iterable[Recording]) -> dict[str, SensorCalibration]:
    """Return the errors of each sensor that has MIN_BEARING_COUNT bearings with a truth. An unnamed one is "*"."""
    series = defaultdict(list)
    for recording in recordings:
        if recording.truth is None:
            continue
        measurements = get_usable_measurements(recording)[0]
        truth_m = (recording.truth.y_m + 1j * recording.truth.x_m)[measurements.row]
        true_rad = _compute_true_bearings_rad(get_sensor_positions_m(measurements), truth_m, recording.plane)
        sides_rad = wrap_angle(np.array([measurements.bearing_rad, measurements.mirror_rad]) - true_rad)
        error_rad = np.where(np.abs(sides_rad[1]) < np.abs(sides_rad[0]), sides_rad[1], sides_rad[0])
        is_usable = np.isfinite(error_rad) & ~flag_held_bearings(measurements, recording.plane)
        for sensor in np.unique(measurements.sensor):
            if (rows := is_usable & (measurements.sensor == sensor)).any():
                series[recording.sensor_names[sensor] or "*"].append(
                    ErrorSeries(measurements.time_s[rows], error_rad[rows])
                )
    counts = {name: sum(len(each.time_s) for each in series[name]) for name in sorted(series)}
    if not counts:
        fix = "Give the target's positions: a track or a file with --truth, or columns such as target_x and target_y."
        raise build_refusal("no-truth", "expected bearings of a target whose position is known, found none", fix)
    if max(counts.values()) < MIN_BEARING_COUNT:
        name = max(counts, key=counts.__getitem__)
        message = (
            f"expected {MIN_BEARING_COUNT} bearings or more from a sensor, found {counts[name]} from {quote_text(name)}"
        )
        raise build_refusal("too-few-bearings", message, "Add the bearings of more known positions.")
    return {
        name: SensorCalibration(_fit_sensor(series[name]), count, len(series[name]))
        for name, count in counts.items()
        if count >= MIN_BEARING_COUNT
    }


def _compute_true_bearings_rad(sensor_m: Points, target_m: Points, plane: MapProjection | None) -> Floats:
    if plane is None:
        return np.where(target_m == sensor_m, np.nan, np.angle(target_m - sensor_m))
    return plane.compute_geodesics(sensor_m, target_m)[0]


def _fit_sensor(series: list[ErrorSeries]) -> SensorModel:
    """Split the errors into a bias, the bias's variation between contacts, a correlated error and white noise.

    Where the contacts have only a few bearings each, everything but the bias counts as white.
    """
    bias_rad, sigma_rad, is_outlier = fit_error_distribution(np.concatenate([each.error_rad for each in series]))
    dense = [each for each in series if len(each.time_s) >= MIN_SERIES_LENGTH and np.ptp(each.time_s) > 0]
    if 2 * sum(len(each.time_s) for each in dense) < len(is_outlier):
        return _build_model(sigma_rad, bias_rad, sigma_rad / math.sqrt(len(is_outlier)), None, None, is_outlier)

    means_rad = np.array([fit_error_distribution(each.error_rad)[0] for each in dense])
    centred = [
        ErrorSeries(time_s, wrap_angle(error_rad - mean))
        for (time_s, error_rad), mean in zip(dense, means_rad, strict=True)
    ]
    _, sigma_rad, is_outlier = fit_error_distribution(np.concatenate([each.error_rad for each in centred]))
    counts = [len(each.time_s) for each in centred]
    white_rad = min(
        sigma_rad, math.sqrt(np.average([estimate_white_noise(*each) ** 2 for each in centred], weights=counts))
    )
    wander_rad = math.sqrt(sigma_rad**2 - white_rad**2)
    wander_time_s = None
    if wander_rad < MIN_WANDER_FRACTION * white_rad * max(1, 10 / math.sqrt(sum(counts))):
        white_rad, wander_rad = sigma_rad, 0.0
    else:
        wander_time_s = float(np.median([_estimate_time_constant_s(each, sigma_rad, wander_rad) for each in centred]))
    deviations_rad = wrap_angle(means_rad - bias_rad)
    # One contact cannot separate the bias from an error that depends on the direction, which the wander bounds.
    bias_sd_rad = math.hypot(wander_rad, white_rad / math.sqrt(sum(counts)))
    if len(dense) > 1:
        bias_sd_rad = float(deviations_rad.std(ddof=1)) * math.sqrt(1 + 1 / len(dense))
    return _build_model(white_rad, bias_rad + deviations_rad.mean(), bias_sd_rad, wander_rad, wander_time_s, is_outlier)


def _estimate_time_constant_s(series: ErrorSeries, sigma_rad: float, wander_rad: float) -> float:
    """Return the lag at which the correlated error's autocorrelation first falls below 1 / e."""
    clipped_rad, lag = series.error_rad.clip(-3 * sigma_rad, 3 * sigma_rad), 1
    threshold = np.mean(clipped_rad**2) * (wander_rad / sigma_rad) ** 2 / math.e
    while lag < len(clipped_rad) // 2 and np.mean(clipped_rad[lag:] * clipped_rad[:-lag]) > threshold:
        lag += 1 + lag // 4
    return max(float(np.median(series.time_s[lag:] - series.time_s[:-lag])), 1e-3)


def _build_model(
    sigma_rad: float,
    bias_rad: float,
    bias_sd_rad: float,
    wander_rad: float | None,
    wander_time_s: float | None,
    outlier_probability: Floats,
) -> SensorModel:
    return SensorModel(
        sigma_deg=_round_significant(min(sigma_rad / DEGREE, 90)),
        bias_deg=_round_significant(wrap_angle(bias_rad) / DEGREE),
        bias_sd_deg=_round_significant(min(bias_sd_rad / DEGREE, 45)),
        wander_deg=wander_rad and _round_significant(min(wander_rad / DEGREE, 45)),
        wander_time_s=wander_time_s and _round_significant(wander_time_s),
        outlier_fraction=_round_significant(min(estimate_outlier_fraction(outlier_probability), 0.9)),
    )


def _round_significant(value: float) -> float:
    return float(f"{value:.3g}")
