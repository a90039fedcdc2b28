"""Closed-form fits of a constant-velocity track to all bearings so far. They need no prior and no initial guess.

A target that is at p at the first row, and has the velocity v, lies on the bearing θ from a sensor at s at time t if

    a · (p, v) = n · s,      where n = (cos θ, −sin θ) and a = (n, t n)

Each frequency adds an equation from `doppler_equations`.
"""

import math
from dataclasses import dataclass

import numpy as np

from tma.arrays import Floats
from tma.jit.decorator import kernel
from tma.tracking.batch import doppler_equations as doppler
from tma.tracking.batch.doppler_equations import FrequencyRows
from tma.tracking.contents import FREQUENCY, SENSORS
from tma.tracking.estimates import Estimates
from tma.tracking.estimator import Estimator, PlausibilitySettings
from tma.tracking.filters.kalman import Gaussian, predict_constant_velocity
from tma.tracking.linear_algebra import solve_in_place
from tma.tracking.observations import Observations
from tma.tracking.reports import MIN_SIGMA_RAD, get_report
from tma.tracking.rows import Limits, RelativeState, get_first_scored_row, is_plausible, write_row
from tma.tracking.settings import declare_setting

# The rows of the table of bearings. Times and sensor positions are relative to the scenario's first row.
TIME, EAST, NORTH, SIN, COS, SIGMA = range(6)
# Ownship's track solves the equations exactly. A fit whose range is under this fraction of ownship's displacement is
# rejected as that degenerate solution.
MIN_RANGE_FRACTION = 1e-6


@dataclass(frozen=True, kw_only=True)
class PseudolinearEstimator(PlausibilitySettings, Estimator):
    """The closed-form pseudolinear fit of a steady track. It is biased.

    See Nardone, Lindgren and Gong, IEEE Transactions on Automatic Control 29(9), 1984.

        (p, v) = (Σ a aᵀ / σ²)⁻¹ Σ a (n · s) / σ²

    `a` also contains the noise, which biases the range low for any number of bearings. No uncertainty is reported.

    A frequency without a bearing takes its line of sight from a first fit to the other rows, and needs that to succeed.
    """

    reads = (SENSORS, FREQUENCY)
    cost_us = 30

    def compute_estimates(self, observations: Observations) -> Estimates:
        return _fit_scenarios(observations, 0, 0.0, self.limits)


@dataclass(frozen=True, kw_only=True)
class InstrumentalVariableEstimator(PlausibilitySettings, Estimator):
    """The weighted instrumental-variable fit of a steady track.

    See Doğançay, Signal Processing 85, 2005. From the pseudolinear fit, each iteration makes instruments g, which
    are `a` for the fit's own bearings, and so are free of the noise. With r the fit's ranges:

        (p, v) = (Σ g aᵀ / r² σ²)⁻¹ Σ g (n · s) / r² σ²,      covariance = (Σ g gᵀ / r² σ²)⁻¹

    A fitted bearing that is more than `trust_deviations` from the measured one is a poor instrument, and the measured
    one is used instead (Doğançay, IEEE Transactions on Signal Processing 63(6), 2015).
    """

    reads = (SENSORS, FREQUENCY)
    cost_us = 500

    iterations: int = declare_setting(
        3, "How often the instruments are made again from the fit.", minimum=1, maximum=100
    )
    trust_deviations: float = declare_setting(
        5,
        "A fitted bearing that is further than this from the measured one is not used as an instrument.",
        exclusive_minimum=0,
    )

    def compute_estimates(self, observations: Observations) -> Estimates:
        return _fit_scenarios(observations, self.iterations, float(self.trust_deviations), self.limits)


def _fit_scenarios(observations: Observations, iterations: int, trust_deviations: float, limits: Limits) -> Estimates:
    out = Estimates.allocate_rows(observations.scored_starts[-1])
    frequencies = doppler.build_frequency_rows(observations) if FREQUENCY in observations.contents else None
    _fit_every_row(observations.with_sensors(), frequencies, iterations, trust_deviations, limits, out)
    return out


@kernel
def _fit_every_row(
    observations: Observations,
    frequencies: FrequencyRows | None,
    iterations: int,
    trust_deviations: float,
    limits: Limits,
    out: Estimates,
) -> None:
    """Numba compiles the branches on `frequencies` only if it is not None."""
    pseudolinear_sums, sums, output_row = np.empty((4, 5)), np.empty((4, 5)), 0
    matrix, fit, covariance = np.empty((4, 4)), np.empty((4, 1)), np.empty((4, 4))
    for scenario in range(len(observations.starts) - 1):
        first_row, count = observations.starts[scenario], 0
        table = np.empty((6, observations.starts[scenario + 1] - first_row))
        pseudolinear_sums.fill(0)
        if frequencies is not None:
            tone_sums, needs_first_fit = doppler.allocate_tone_sums(frequencies), False
        for row in range(first_row, observations.starts[scenario + 1]):
            report = get_report(observations, scenario, row)
            time_s = observations.time_s[row] - observations.time_s[first_row]
            if not math.isnan(report.bearing_rad):
                table[TIME, count], table[SIGMA, count] = time_s, max(report.sigma_rad, MIN_SIGMA_RAD)
                table[EAST, count] = report.x_m - observations.own_x_m[first_row]
                table[NORTH, count] = report.y_m - observations.own_y_m[first_row]
                table[SIN, count] = math.sin(report.bearing_rad)
                table[COS, count] = math.cos(report.bearing_rad)
                _add_pseudolinear_terms(table, count, pseudolinear_sums)
                count += 1
            if frequencies is not None and not math.isnan(frequencies.ratio[row]):
                if math.isnan(report.bearing_rad):
                    needs_first_fit = True
                else:
                    doppler.add_measured_equation(frequencies, row, tone_sums)
            if row < get_first_scored_row(observations, scenario):
                continue
            if frequencies is None:
                _solve_augmented(pseudolinear_sums, matrix, fit)
            else:
                # The bearings' sums omit the weight 1 / r², so the frequencies' are multiplied by r².
                weight = (doppler.NOMINAL_SPEED_MPS * time_s) ** 2
                doppler.eliminate_tones(tone_sums, weight, pseudolinear_sums, sums)
                _solve_augmented(sums, matrix, fit)
                if needs_first_fit:
                    if math.isnan(_compute_relative_state(observations, first_row, row, fit).east_m):
                        fit.fill(np.nan)
                    all_tone_sums = doppler.add_bearingless_rows(frequencies, first_row, row, fit, tone_sums)
                    doppler.eliminate_tones(all_tone_sums, weight, pseudolinear_sums, sums)
                    _solve_augmented(sums, matrix, fit)
            for _ in range(iterations):
                _compute_instrumental_sums(table, count, fit, trust_deviations, False, sums)
                if frequencies is not None:
                    doppler.add_instrumental_sums(frequencies, first_row, row, fit, trust_deviations, False, sums)
                _solve_augmented(sums, matrix, fit)
            covariance.fill(np.nan)
            if iterations:
                _compute_instrumental_sums(table, count, fit, np.inf, True, sums)
                if frequencies is not None:
                    doppler.add_instrumental_sums(frequencies, first_row, row, fit, np.inf, True, sums)
                _compute_covariance(sums, time_s, matrix, covariance)
            state = _compute_relative_state(observations, first_row, row, fit)
            write_row(out, output_row, state, covariance, is_plausible(state, limits))
            output_row += 1


@kernel(inline=True)
def _compute_relative_state(observations: Observations, first_row: int, row: int, fit: Floats) -> RelativeState:
    """Return the state of `fit` at `row`. Its `east_m` is NaN if `fit` is ownship's own track."""
    time_s = observations.time_s[row] - observations.time_s[first_row]
    own_east_m = observations.own_x_m[row] - observations.own_x_m[first_row]
    own_north_m = observations.own_y_m[row] - observations.own_y_m[first_row]
    east_m, north_m = fit[0, 0] + time_s * fit[2, 0] - own_east_m, fit[1, 0] + time_s * fit[3, 0] - own_north_m
    is_off_ownship = math.hypot(east_m, north_m) > MIN_RANGE_FRACTION * math.hypot(own_east_m, own_north_m)
    return RelativeState(east_m if is_off_ownship else np.nan, north_m, fit[2, 0], fit[3, 0])


@kernel
def _add_pseudolinear_terms(table: Floats, i: int, sums: Floats) -> None:
    """Add bearing i to the pseudolinear normal equations. `sums` is their matrix, with the right side as column 5."""
    x, y, time_s = table[COS, i] / table[SIGMA, i], -table[SIN, i] / table[SIGMA, i], table[TIME, i]
    terms = x, y, time_s * x, time_s * y, x * table[EAST, i] + y * table[NORTH, i]
    for j in range(4):
        for k in range(5):
            sums[j, k] += terms[j] * terms[k]


@kernel(arithmetic="fast")
def _compute_instrumental_sums(
    table: Floats, count: int, fit: Floats, max_sigmas: float, is_symmetric: bool, sums: Floats
) -> None:
    """Form the instrumental-variable equations, with instruments g from the bearings of `fit`.

    If `is_symmetric`, g also replaces `a`, which gives the information matrix.
    """
    sums.fill(0)
    for i in range(count):
        time_s, sin, cos, sigma_rad = table[TIME, i], table[SIN, i], table[COS, i], table[SIGMA, i]
        east_m = fit[0, 0] + time_s * fit[2, 0] - table[EAST, i]
        north_m = fit[1, 0] + time_s * fit[3, 0] - table[NORTH, i]
        inverse_range = 1 / math.sqrt(east_m * east_m + north_m * north_m)
        x, y = north_m * inverse_range, -east_m * inverse_range
        if (x - cos) * (x - cos) + (y + sin) * (y + sin) > max_sigmas * max_sigmas * sigma_rad * sigma_rad:
            x, y = cos, -sin
        if is_symmetric:
            cos, sin = x, -y
        weight = inverse_range * inverse_range / (sigma_rad * sigma_rad)
        instruments = weight * x, weight * y, weight * time_s * x, weight * time_s * y
        terms = cos, -sin, time_s * cos, -time_s * sin, cos * table[EAST, i] - sin * table[NORTH, i]
        for j in range(4):
            for k in range(5):
                sums[j, k] += instruments[j] * terms[k]


@kernel
def _solve_augmented(sums: Floats, matrix: Floats, fit: Floats) -> None:
    for j in range(4):
        fit[j, 0] = sums[j, 4]
        for k in range(4):
            matrix[j, k] = sums[j, k]
    solve_in_place(matrix, fit)


@kernel
def _compute_covariance(sums: Floats, time_s: float, matrix: Floats, covariance: Floats) -> None:
    for j in range(4):
        for k in range(4):
            matrix[j, k], covariance[j, k] = sums[j, k], j == k
    solve_in_place(matrix, covariance)
    predict_constant_velocity(Gaussian(np.zeros(4), covariance), 4, 2, time_s, 0.0, False)
