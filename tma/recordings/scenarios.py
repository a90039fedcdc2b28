"""Conversion of recordings that have a truth track to scenarios for scoring estimators."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from tma.errors import build_refusal, format_path
from tma.recordings.ambiguity import resolve_left_right_ambiguity
from tma.recordings.geometry import assign_zig_index
from tma.recordings.measurements import convert_to_observations, get_usable_measurements
from tma.recordings.recording import Recording
from tma.tracking.preprocessing.averaging import average_observations
from tma.tracking.preprocessing.noise import estimate_bearing_noise_rad
from tma.tracking.truth import Scenarios, Truth
from tma.units import DEGREE


def build_scenarios(recordings: Iterable[Recording], sigma_deg: float | None = None) -> Scenarios:
    """Build one scenario per recording, with a row for each measurement that the truth covers, including outliers.

    Time is relative to the first row, `zig_index` is the end of ownship's first manoeuvre, and σ is estimated if
    `sigma_deg` is None. All measurements are treated as one sensor's, with each sensor position as ownship's.
    """
    return Scenarios.concatenate_parts(_build_scenario(recording, sigma_deg) for recording in recordings)


def _build_scenario(recording: Recording, sigma_deg: float | None) -> Scenarios:
    measurements = resolve_left_right_ambiguity(get_usable_measurements(replace(recording, sensor=None))[0])
    measurements = measurements._replace(own_x_m=measurements.sensor_x_m, own_y_m=measurements.sensor_y_m)
    truth = np.array(recording.truth or np.full((4, measurements.row.max() + 1), np.nan))[:4]
    measurements = measurements.select_rows(np.isfinite(truth[:, measurements.row].sum(axis=0)))
    if len(measurements.row) < 2:
        name = ", ".join(map(format_path, recording.files)) or "the recording"
        raise build_refusal(
            "no-truth", f"expected a truth track that covers the bearings of {name}, found none", "Add its file."
        )
    sigma_rad = (
        estimate_bearing_noise_rad(measurements.time_s, measurements.bearing_rad)
        if sigma_deg is None
        else sigma_deg * DEGREE
    )
    observations = average_observations(convert_to_observations(measurements, sigma_rad), len(measurements.row))
    observations = assign_zig_index(observations._replace(sensors=None))
    return Scenarios(observations, Truth(*(column[measurements.row] for column in truth)))
