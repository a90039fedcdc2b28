"""`steps`: irregularly sampled bearings, binned into steps of 40 s or more, with features in the line-of-sight frame.

It does not use the stated σ or ownship velocity. It estimates σ from the bearings, and velocity from ownship positions.
"""

import math

import numpy as np

from tma.arrays import Flags, Float32s, Floats, Ints
from tma.engine.canonical import Json
from tma.jit.decorator import kernel
from tma.studies.bearings.features.trends import compute_asinh
from tma.studies.bearings.kinds import MIN_STEP_S, STEP_S
from tma.studies.bearings.network_inputs import NetworkInputs
from tma.studies.bearings.protocols import Normalisation
from tma.tracking.observations import Observations
from tma.tracking.preprocessing.outlier_gating import BEARING, EAST, NORTH, GatedBearings, fit_line, gate_bearings
from tma.units import DEGREE

# Lines are fitted over these spans, extended to `MIN_BEARINGS` if needed. The first gives the line of sight.
SPANS_S = np.array([55, 125, 245, 485, 965, 1925, np.inf])
MIN_BEARINGS = np.array([2, 3, 4, 6, 8, 12, 16])
OTHER_CHANNELS = 11
CHANNELS = 6 * len(SPANS_S) - 3 + OTHER_CHANNELS  # 3 rates per span, and 3 offsets per span after the first.
# asinh is linear up to about these magnitudes, and logarithmic above them.
CURVATURE_RAD, STEP_CHANGE_RAD, BEARING_CHANGE_RAD = 0.015, 0.03, 0.3


def fit_normalisation(train: Observations) -> Json:
    return {}


def count_steps(observations: Observations) -> Ints:
    return np.diff(np.searchsorted(_find_step_rows(observations), observations.starts))


def _find_step_rows(observations: Observations) -> Ints:
    return np.flatnonzero(_mark_step_ends(observations.starts, observations.time_s))


def build_inputs(observations: Observations, scales: Normalisation) -> NetworkInputs:
    rows = _find_step_rows(observations)
    features, line_of_sight_rad = np.zeros((len(rows), CHANNELS), np.float32), np.full(len(rows), np.nan)
    columns = observations.time_s, observations.bearing_rad, observations.own_x_m, observations.own_y_m
    _compute_step_features(
        observations.starts,
        *columns,
        rows,
        scales.typical_speed_mps,
        scales.typical_range_m,
        features,
        line_of_sight_rad,
    )
    return NetworkInputs.from_step_rows(observations, rows, line_of_sight_rad, features)


@kernel
def _mark_step_ends(starts: Ints, time_s: Floats) -> Flags:
    is_step_end = np.zeros(len(time_s), np.bool_)
    for i in range(len(starts) - 1):
        next_end_s = -np.inf
        for row in range(starts[i], starts[i + 1]):
            if time_s[row] >= next_end_s:
                is_step_end[row], next_end_s = True, time_s[row] + MIN_STEP_S
    return is_step_end


@kernel
def _compute_step_features(
    starts: Ints,
    time_s: Floats,
    bearing_rad: Floats,
    east_m: Floats,
    north_m: Floats,
    rows: Ints,
    speed_mps: float,
    range_m: float,
    features: Float32s,
    line_of_sight_rad: Floats,
) -> None:
    """Write each step's `features` and `line_of_sight_rad`. Steps before the first bearing are left unchanged."""
    step = 0
    for i in range(len(starts) - 1):
        start, end = starts[i], starts[i + 1]
        gated = gate_bearings(time_s[start:end], bearing_rad[start:end], east_m[start:end], north_m[start:end])
        span_starts, previous_row, first_rad, previous_rad = np.zeros(len(SPANS_S), np.int64), 0, np.nan, np.nan
        while step < len(rows) and rows[step] < end:
            row, elapsed_s, out = rows[step] - start, time_s[rows[step]] - time_s[start], features[step]
            accepted_count = gated.accepted_counts[row]
            if accepted_count:
                los_rad = _compute_line_features(gated, accepted_count, span_starts, elapsed_s, speed_mps, range_m, out)
                first_rad, previous_rad = (los_rad, los_rad) if math.isnan(first_rad) else (first_rad, previous_rad)
                step_s, change_rad = time_s[rows[step]] - time_s[start + previous_row], los_rad - first_rad
                other_channels = (
                    math.log(1 + step_s / STEP_S) - 1,
                    math.log(1 + accepted_count - gated.accepted_counts[previous_row]) - 1,
                    # The age of the latest accepted bearing.
                    math.log(1 + (elapsed_s - gated.time_s[accepted_count - 1]) / STEP_S),
                    compute_asinh(gated.outlier_residual_rad[row] / BEARING_CHANGE_RAD),
                    math.log(gated.noise_rad[row] / DEGREE),
                    math.log(0.1 + elapsed_s / 1200),
                    elapsed_s / 3600 - 1,
                    compute_asinh((los_rad - previous_rad) / STEP_CHANGE_RAD),
                    compute_asinh(change_rad / BEARING_CHANGE_RAD),
                    math.sin(change_rad),
                    math.cos(change_rad),
                )
                for channel in range(OTHER_CHANNELS):
                    out[CHANNELS - OTHER_CHANNELS + channel] = other_channels[channel]
                line_of_sight_rad[step], previous_rad = los_rad, los_rad
            previous_row, step = row, step + 1


@kernel(inline=True)
def _compute_line_features(
    gated: GatedBearings,
    accepted_count: int,
    span_starts: Ints,
    elapsed_s: float,
    speed_mps: float,
    range_m: float,
    out: Float32s,
) -> float:
    """Write the channels of each span to `out`, and return the line of sight.

    The channels are the bearing rate, ownship's velocity across and along the line of sight, and the offsets of those
    three lines from the shortest span's at `elapsed_s`, which measure curvature.
    """
    los_rad = own_east_m = own_north_m = sin = cos = 0.0
    for span in range(len(SPANS_S)):
        while (
            accepted_count - span_starts[span] > MIN_BEARINGS[span]
            and gated.time_s[span_starts[span]] < elapsed_s - SPANS_S[span]
        ):
            span_starts[span] += 1
        bearing = fit_line(gated, BEARING, span_starts[span], accepted_count, elapsed_s)
        east = fit_line(gated, EAST, span_starts[span], accepted_count, elapsed_s)
        north = fit_line(gated, NORTH, span_starts[span], accepted_count, elapsed_s)
        if span:
            offset_east_m, offset_north_m, channel = own_east_m - east.value, own_north_m - north.value, 6 * span - 3
            out[channel] = compute_asinh((los_rad - bearing.value) / CURVATURE_RAD) / 2
            out[channel + 1] = (
                compute_asinh((offset_east_m * cos - offset_north_m * sin) / (CURVATURE_RAD * range_m)) / 2
            )
            out[channel + 2] = (
                compute_asinh((offset_east_m * sin + offset_north_m * cos) / (CURVATURE_RAD * range_m)) / 2
            )
        else:
            los_rad, own_east_m, own_north_m = bearing.value, east.value, north.value
            sin, cos = math.sin(los_rad), math.cos(los_rad)
        out[6 * span] = compute_asinh(bearing.rate * range_m / speed_mps)
        out[6 * span + 1] = (east.rate * cos - north.rate * sin) / speed_mps
        out[6 * span + 2] = (east.rate * sin + north.rate * cos) / speed_mps
    return los_rad
