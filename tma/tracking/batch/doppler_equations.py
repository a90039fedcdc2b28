"""The frequency equations of the pseudolinear fits.

See Chan and Rudnicki, IEEE Transactions on Aerospace and Electronic Systems 28(4), 1992. Given the line of sight u, a
frequency f at a sensor whose velocity is vₛ is linear in the target's velocity v and in the reciprocal of the tone f₀:

    f / f₀ + v · u / c = 1 + vₛ · u / c

To avoid cancellation it is written with the tone's first measurement f₁, the ratio ρ = f / f₁ and b = f₁ / f₀ − 1:

    v · u + c ρ b = vₛ · u + c (1 − ρ)

Each tone has its own sums, [instruments, terms], in which the terms are (p, v, right side, b) and the instruments are
(p, v, b). Eliminating b from them leaves equations in (p, v), which are added to those of the bearings.
"""

import math
from typing import NamedTuple

import numpy as np

from tma.arrays import Floats, Ints
from tma.jit.decorator import kernel
from tma.tracking.contents import MAX_TONES
from tma.tracking.observations import Observations
from tma.tracking.reports import MIN_RELATIVE_FREQUENCY_SIGMA

INSTRUMENT_COUNT, TERM_COUNT = 5, 6
TONE_INSTRUMENT, TONE_TERM = 4, 5  # The row and the column of b.
# The weights of the equations depend on the target's speed and range. Before there is a fit, this is assumed to be the
# speed, and the distance that it covers in the time so far is assumed to be the range.
NOMINAL_SPEED_MPS = 30.0


class FrequencyRows(NamedTuple):
    """One value per row of the observations. Times and positions are relative to the scenario's first row."""

    time_s: Floats
    east_m: Floats
    north_m: Floats
    vx_mps: Floats
    vy_mps: Floats
    bearing_sin: Floats  # NaN without a bearing.
    bearing_cos: Floats
    bearing_sigma_rad: Floats
    ratio: Floats  # ρ, or NaN without a frequency.
    variance_m2_s2: Floats  # That of c ρ.
    sound_speed_mps: Floats
    tone: Ints
    tone_count: int


def build_frequency_rows(observations: Observations) -> FrequencyRows:
    sensors, scenarios = observations.sensor_columns, np.repeat(np.arange(observations.scenarios), observations.lengths)
    first_rows, rows = observations.starts[scenarios], np.flatnonzero(~np.isnan(sensors.frequency_hz))
    _, firsts, groups = np.unique((scenarios * MAX_TONES + sensors.tone)[rows], return_index=True, return_inverse=True)
    first_hz = np.full(len(scenarios), np.nan)
    first_hz[rows] = sensors.frequency_hz[rows[firsts[groups]]]
    return FrequencyRows(
        observations.time_s - observations.time_s[first_rows],
        sensors.x_m - observations.own_x_m[first_rows],
        sensors.y_m - observations.own_y_m[first_rows],
        sensors.vx_mps,
        sensors.vy_mps,
        np.sin(observations.bearing_rad),
        np.cos(observations.bearing_rad),
        sensors.sigma_rad,
        sensors.frequency_hz / first_hz,
        (sensors.sound_speed_mps * np.maximum(sensors.frequency_sigma_hz / first_hz, MIN_RELATIVE_FREQUENCY_SIGMA))
        ** 2,
        sensors.sound_speed_mps,
        sensors.tone,
        int(sensors.tone[rows].max()) + 1,
    )


@kernel
def allocate_tone_sums(rows: FrequencyRows) -> Floats:
    return np.zeros((rows.tone_count, INSTRUMENT_COUNT, TERM_COUNT))


@kernel(allocates=False)
def add_measured_equation(rows: FrequencyRows, row: int, tone_sums: Floats) -> None:
    """Add the least-squares terms of a row that has a frequency and a bearing, with u from that bearing."""
    weight = 1 / (rows.variance_m2_s2[row] + (NOMINAL_SPEED_MPS * rows.bearing_sigma_rad[row]) ** 2)
    tone_term = rows.sound_speed_mps[row] * rows.ratio[row]
    _add_equation(rows, row, rows.bearing_sin[row], rows.bearing_cos[row], 0.0, tone_term, tone_term, weight, tone_sums)


@kernel
def add_bearingless_rows(rows: FrequencyRows, first_row: int, last_row: int, fit: Floats, tone_sums: Floats) -> Floats:
    """Return a copy of `tone_sums` that includes the rows that have a frequency and no bearing, with u from `fit`."""
    tone_sums = tone_sums.copy()
    for row in range(first_row, last_row + 1):
        if math.isnan(rows.bearing_sin[row]) and not math.isnan(rows.ratio[row]):
            _add_fitted_equation(rows, row, fit, np.inf, False, tone_sums)
    return tone_sums


@kernel
def add_instrumental_sums(
    rows: FrequencyRows, first_row: int, last_row: int, fit: Floats, max_sigmas: float, is_symmetric: bool, sums: Floats
) -> None:
    """Add the instrumental-variable equations of every frequency to the bearings' `sums`."""
    tone_sums = allocate_tone_sums(rows)
    for row in range(first_row, last_row + 1):
        if not math.isnan(rows.ratio[row]):
            _add_fitted_equation(rows, row, fit, max_sigmas, is_symmetric, tone_sums)
    eliminate_tones(tone_sums, 1.0, sums, sums)


@kernel(allocates=False)
def _add_fitted_equation(
    rows: FrequencyRows, row: int, fit: Floats, max_sigmas: float, is_symmetric: bool, tone_sums: Floats
) -> None:
    """Add the instrumental-variable terms of a row that has a frequency, with u and the instruments from `fit`.

    A bearing that is over `max_sigmas` from the fitted one gives u instead. If `is_symmetric`, the instruments also
    replace the terms, which gives the information matrix.
    """
    east_m = fit[0, 0] + rows.time_s[row] * fit[2, 0] - rows.east_m[row]
    north_m = fit[1, 0] + rows.time_s[row] * fit[3, 0] - rows.north_m[row]
    vx_mps, vy_mps = fit[2, 0] - rows.vx_mps[row], fit[3, 0] - rows.vy_mps[row]
    range_m = math.sqrt(east_m**2 + north_m**2)
    sin, cos = east_m / range_m, north_m / range_m
    chord_squared = (sin - rows.bearing_sin[row]) ** 2 + (cos - rows.bearing_cos[row]) ** 2
    if chord_squared > (max_sigmas * rows.bearing_sigma_rad[row]) ** 2:
        sin, cos = rows.bearing_sin[row], rows.bearing_cos[row]
    bearing_rate_rad_s = (vx_mps * north_m - vy_mps * east_m) / range_m**2
    tone_instrument = rows.sound_speed_mps[row] - vx_mps * sin - vy_mps * cos
    tone_term = tone_instrument if is_symmetric else rows.sound_speed_mps[row] * rows.ratio[row]
    weight = 1 / rows.variance_m2_s2[row]
    _add_equation(rows, row, sin, cos, bearing_rate_rad_s, tone_instrument, tone_term, weight, tone_sums)


@kernel(allocates=False)
def _add_equation(
    rows: FrequencyRows,
    row: int,
    sin: float,
    cos: float,
    bearing_rate_rad_s: float,
    tone_instrument: float,
    tone_term: float,
    weight: float,
    tone_sums: Floats,
) -> None:
    """Add one equation, with u = (`sin`, `cos`).

    The bearing's equation, times `bearing_rate_rad_s`, is added to it. That cancels an error in u to first order.
    """
    x, y, time_s = bearing_rate_rad_s * cos, -bearing_rate_rad_s * sin, rows.time_s[row]
    right_side = rows.vx_mps[row] * sin + rows.vy_mps[row] * cos + rows.sound_speed_mps[row] * (1 - rows.ratio[row])
    right_side += x * rows.east_m[row] + y * rows.north_m[row]
    instruments = x, y, sin + time_s * x, cos + time_s * y, tone_instrument
    terms = x, y, sin + time_s * x, cos + time_s * y, right_side, tone_term
    for j in range(INSTRUMENT_COUNT):
        for k in range(TERM_COUNT):
            tone_sums[rows.tone[row], j, k] += weight * instruments[j] * terms[k]


@kernel(allocates=False)
def eliminate_tones(tone_sums: Floats, weight: float, bearing_sums: Floats, sums: Floats) -> None:
    """Set `sums` to `bearing_sums` plus `weight` times the Schur complement of b in each tone that was measured."""
    for j in range(4):
        for k in range(5):
            sums[j, k] = bearing_sums[j, k]
            for tone in range(len(tone_sums)):
                pivot = tone_sums[tone, TONE_INSTRUMENT, TONE_TERM]
                if pivot != 0:
                    eliminated = tone_sums[tone, j, TONE_TERM] * tone_sums[tone, TONE_INSTRUMENT, k] / pivot
                    sums[j, k] += weight * (tone_sums[tone, j, k] - eliminated)
