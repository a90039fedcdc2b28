"""The update of a Gaussian with one report: its bearing, and its entries in the `MeasurementTable`.

A report's measurements are linearised at one state, and so applied jointly. Its frequency follows separately, because
a tone's first frequency only initialises the emitted frequency.
"""

import math

from tma.arrays import Floats
from tma.jit.decorator import kernel
from tma.tracking.arithmetic import square
from tma.tracking.filters.joint_update import update_jointly
from tma.tracking.filters.kalman import Gaussian, Likelihood, apply_kalman_update, multiply_likelihoods
from tma.tracking.filters.linearisation import LOG_POLAR, MODIFIED_POLAR, SHIFTED_RAYLEIGH, SIGMA_POINTS, Linearisation
from tma.tracking.filters.polar_step import convert_step_to_polar, get_relative_velocity
from tma.tracking.filters.shifted_rayleigh import apply_shifted_rayleigh
from tma.tracking.filters.sigma_points import LinearisedBearing, linearise_bearing
from tma.tracking.filters.tones import initialise_tone
from tma.tracking.models.measurement import compute_bearing_jacobian, compute_bearing_residual
from tma.tracking.models.motion import VX, VY, X, Y
from tma.tracking.reports import MIN_SIGMA_RAD, NO_TONE, Report, get_entry, has_measurement, remove_bearing


@kernel(inline=True)
def get_state_size(belief: Gaussian, linearisation: Linearisation | None, planar_size: int) -> int:
    """Return the size of the state, which without a `linearisation` is the constant `planar_size`."""
    return planar_size if linearisation is None else len(belief.mean)


@kernel(arithmetic="fused", inline=True)
def update_gaussian(
    belief: Gaussian,
    size: int,
    linearisation: Linearisation | None,
    report: Report,
    entries: Floats | None,
    noise_inflation: float,
) -> Likelihood:
    """Update `belief` in place, and return the likelihood of the measurements under the belief before the update."""
    if linearisation is None:
        if math.isnan(report.bearing_rad):
            return Likelihood(0.0, 1.0)
        east_m, north_m = belief.mean[X] - report.x_m, belief.mean[Y] - report.y_m
        residual_rad = compute_bearing_residual(report.bearing_rad, east_m, north_m)
        variance = _get_bearing_variance(report, noise_inflation)
        return update_position(belief, size, compute_bearing_jacobian(east_m, north_m), residual_rad, variance)
    return _update_with_linearisation(belief, linearisation, report, entries, noise_inflation)


@kernel(inline=True)
def _get_bearing_variance(report: Report, noise_inflation: float) -> float:
    return noise_inflation * square(max(report.sigma_rad, MIN_SIGMA_RAD))


@kernel(arithmetic="fused", inline=True)
def update_position(
    belief: Gaussian, size: int, jacobian: tuple[float, float], residual: float, variance: float
) -> Likelihood:
    """Update a state of 4 or 5 entries with a function of (x, y). P Hᵀ is a tuple, which stays in registers."""
    cross = (
        _project_position(belief.covariance, X, jacobian),
        _project_position(belief.covariance, Y, jacobian),
        _project_position(belief.covariance, VX, jacobian),
        _project_position(belief.covariance, VY, jacobian),
        _project_position(belief.covariance, size - 1, jacobian),
    )
    return apply_kalman_update(
        belief, size, cross, residual, jacobian[X] * cross[X] + jacobian[Y] * cross[Y] + variance
    )


@kernel(arithmetic="fused", inline=True)
def _project_position(covariance: Floats, index: int, jacobian: tuple[float, float]) -> float:
    return covariance[index, X] * jacobian[X] + covariance[index, Y] * jacobian[Y]


@kernel(arithmetic="fused", inline=True)
def update_large_position(
    belief: Gaussian, linearisation: Linearisation, jacobian: tuple[float, float], residual: float, variance: float
) -> Likelihood:
    """Update a state of any size with a function of (x, y), plus the state's correlated errors."""
    (mean, covariance), cross, layout = belief, linearisation.scratch[0], linearisation.layout
    for j in range(len(mean)):
        cross[j] = _project_position(covariance, j, jacobian)
        for error in range(layout.motion_size, layout.tone_offset):
            cross[j] += covariance[j, error]
    variance += jacobian[X] * cross[X] + jacobian[Y] * cross[Y]
    for error in range(layout.motion_size, layout.tone_offset):
        residual, variance = residual - mean[error], variance + cross[error]
    return apply_kalman_update(belief, len(mean), cross, residual, variance)


@kernel
def _update_with_linearisation(
    belief: Gaussian, linearisation: Linearisation, report: Report, entries: Floats | None, noise_inflation: float
) -> Likelihood:
    position = complex(belief.mean[Y] - report.y_m, belief.mean[X] - report.x_m)
    velocity, likelihood = get_relative_velocity(belief.mean, report), Likelihood(0.0, 1.0)
    has_bearing = not math.isnan(report.bearing_rad)
    if entries is not None:
        is_joint = len(entries) > 0 and get_entry(entries, 0).tone == NO_TONE
        has_bearing = has_bearing and not (is_joint and linearisation.method != SHIFTED_RAYLEIGH)
    if has_bearing:
        likelihood = _update_bearing(belief, linearisation, report, _get_bearing_variance(report, noise_inflation))
    if entries is not None:
        remaining = remove_bearing(report) if has_bearing else report
        likelihood = multiply_likelihoods(
            likelihood, _update_entries(belief, linearisation, remaining, entries, noise_inflation)
        )
    if linearisation.method in (LOG_POLAR, MODIFIED_POLAR) and has_measurement(report, entries):
        convert_step_to_polar(belief, report, position, velocity, linearisation.method == MODIFIED_POLAR)
    return likelihood


@kernel(arithmetic="fused", inline=True)
def _update_bearing(belief: Gaussian, linearisation: Linearisation, report: Report, variance: float) -> Likelihood:
    east_m, north_m = belief.mean[X] - report.x_m, belief.mean[Y] - report.y_m
    if linearisation.method == SHIFTED_RAYLEIGH:
        layout, scratch = linearisation.layout, linearisation.scratch
        return apply_shifted_rayleigh(belief, east_m, north_m, report.bearing_rad, variance, layout, scratch)
    linearised = LinearisedBearing(0.0, compute_bearing_jacobian(east_m, north_m), 0.0)
    if linearisation.method == SIGMA_POINTS:
        linearised = linearise_bearing(east_m, north_m, belief.covariance, linearisation.rule)
    residual_rad = compute_bearing_residual(report.bearing_rad - linearised.offset_rad, east_m, north_m)
    return update_large_position(
        belief, linearisation, linearised.jacobian, residual_rad, variance + linearised.variance
    )


@kernel(inline=True)
def _update_entries(
    belief: Gaussian, linearisation: Linearisation, report: Report, entries: Floats, noise_inflation: float
) -> Likelihood:
    likelihood, first, layout = Likelihood(0.0, 1.0), 0, linearisation.layout
    while first < len(entries):
        end, tone = first + 1, get_entry(entries, first).tone
        while tone == NO_TONE and end < len(entries) and get_entry(entries, end).tone == NO_TONE:
            end += 1
        if tone != NO_TONE and belief.mean[layout.tone_offset + tone] == 0:
            initialise_tone(belief, layout, report, get_entry(entries, first), noise_inflation)
        else:
            group_likelihood = update_jointly(belief, linearisation, report, entries[first:end], noise_inflation)
            likelihood = multiply_likelihoods(likelihood, group_likelihood)
        first, report = end, remove_bearing(report)
    return likelihood
