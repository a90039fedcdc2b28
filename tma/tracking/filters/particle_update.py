"""The particle filter's measurement update, by progressive correction.

A particle's entry for a tone is the mean of the emitted frequency given its track (Rao-Blackwellisation). Doppler
factors are all close to 1, so the variances about those means are equal, and one is kept for each tone.
"""

import math
from typing import NamedTuple

import numpy as np

from tma.arrays import Floats
from tma.jit.decorator import kernel
from tma.tracking.filters.kalman import Gaussian, Likelihood, StateLayout
from tma.tracking.filters.particle_set import ParticleSet, compute_effective_fraction, resample_particles
from tma.tracking.models.compilation import ModelEvaluation, evaluate_measurement_model
from tma.tracking.models.measurement import Kinematics
from tma.tracking.models.motion import VX, VY, VZ, X, Y, Z
from tma.tracking.reports import MIN_SIGMA_RAD, NO_TONE, Report, TableEntry, get_entry, get_sensor

RESAMPLING_THRESHOLD, MIN_EFFECTIVE_FRACTION = 0.5, 0.2
MAX_STAGES = 20


class ParticleFrame(NamedTuple):
    """The particles' horizontal axes, on which the first bearing points north and its sensor first moves east.

    Random numbers that are drawn on these axes give the same result however the scene is rotated or mirrored.
    """

    bearing_rad: float
    mirror_sign: float
    sin: float
    cos: float


@kernel(inline=True)
def get_inward_rotation(frame: ParticleFrame) -> tuple[float, float, float, float]:
    """Return the matrix from east and north to the frame's axes, row by row."""
    return frame.mirror_sign * frame.cos, -frame.mirror_sign * frame.sin, frame.sin, frame.cos


@kernel(inline=True)
def get_outward_rotation(frame: ParticleFrame) -> tuple[float, float, float, float]:
    a, b, c, d = get_inward_rotation(frame)
    return a, c, b, d


@kernel(inline=True)
def transform_bearing(report: Report, frame: ParticleFrame) -> tuple[float, float, float]:
    """Return the sensor's position and its bearing on the frame's axes."""
    a, b, c, d = get_inward_rotation(frame)
    bearing_rad = frame.mirror_sign * (report.bearing_rad - frame.bearing_rad)
    return a * report.x_m + b * report.y_m, c * report.x_m + d * report.y_m, bearing_rad


@kernel
def correct_progressively(
    particles: ParticleSet,
    frame: ParticleFrame,
    layout: StateLayout,
    tone_variances: Floats,
    bandwidth: float,
    report: Report,
    entries: Floats | None,
    scratch: Gaussian,
    costs: Floats,
) -> Likelihood:
    """Apply a report in stages. Each stage's `exponent` is the λ of `ParticleFilter`."""
    trial_weights, remaining, log_mean_weight, normaliser = particles.scratch_weights, 1.0, 0.0, 1.0
    for stage in range(MAX_STAGES):
        if stage > 0 or compute_effective_fraction(particles.weights) < RESAMPLING_THRESHOLD:
            resample_particles(particles, bandwidth, scratch.mean, scratch.covariance)
        normaliser = _write_bearing_costs(particles.states, frame, report, costs)
        if entries is not None:
            normaliser *= _add_entry_costs(particles.states, frame, layout, tone_variances, report, entries, costs)
        exponent, min_cost = remaining, _find_min_cost(particles.weights, costs)
        total = _reweight_particles(particles.weights, costs, min_cost, exponent, trial_weights)
        while compute_effective_fraction(trial_weights) < MIN_EFFECTIVE_FRACTION and stage < MAX_STAGES - 1:
            exponent /= 3
            total = _reweight_particles(particles.weights, costs, min_cost, exponent, trial_weights)
        for i in range(len(trial_weights)):
            particles.weights[i] = trial_weights[i] * (1 / total)
        remaining, log_mean_weight = remaining - exponent, log_mean_weight + math.log(total) - exponent * min_cost
        if remaining <= 0:
            break
    if entries is not None:
        _update_tones(particles.states, frame, layout, tone_variances, report, entries)
    return Likelihood(-2 * log_mean_weight, normaliser)


@kernel(arithmetic="fast")
def _write_bearing_costs(states: Floats, frame: ParticleFrame, report: Report, costs: Floats) -> float:
    """Write (θ − θᵢ)² / 2σ², with the chord between the directions for their angle, and return 2πσ².

    At 10°, the chord and the angle differ by 0.1%.
    """
    if math.isnan(report.bearing_rad):
        costs.fill(0)
        return 1.0
    x_m, y_m, bearing_rad = transform_bearing(report, frame)
    sin, cos, sigma_rad = math.sin(bearing_rad), math.cos(bearing_rad), max(report.sigma_rad, MIN_SIGMA_RAD)
    for i in range(len(costs)):
        east_m, north_m = states[X, i] - x_m, states[Y, i] - y_m
        per_m = 1 / math.sqrt(east_m * east_m + north_m * north_m)
        east, north = east_m * per_m - sin, north_m * per_m - cos
        costs[i] = (east * east + north * north) / (2 * sigma_rad * sigma_rad)
    return math.tau * sigma_rad * sigma_rad


@kernel(inline=True)
def _evaluate_particle(
    states: Floats, i: int, frame: ParticleFrame, layout: StateLayout, report: Report, entry: TableEntry
) -> ModelEvaluation:
    (a, b, c, d), (x, y, vx, vy) = (
        get_outward_rotation(frame),
        (states[X, i], states[Y, i], states[VX, i], states[VY, i]),
    )
    z, vz = (states[Z, i], states[VZ, i]) if layout.kinematic_size == 6 else (0.0, 0.0)
    target = Kinematics(a * x + b * y, c * x + d * y, a * vx + b * vy, c * vx + d * vy, z, vz)
    return evaluate_measurement_model(entry.model, target, get_sensor(report), entry.value, False)


@kernel(allocates=False)
def _add_entry_costs(
    states: Floats,
    frame: ParticleFrame,
    layout: StateLayout,
    tone_variances: Floats,
    report: Report,
    entries: Floats,
    costs: Floats,
) -> float:
    """Add each entry's squared whitened residual / 2, and return the product of 2π × their variances."""
    normaliser = 1.0
    for index in range(len(entries)):
        entry = get_entry(entries, index)
        if entry.tone != NO_TONE and tone_variances[entry.tone] == 0:
            continue
        variance = entry.sigma * entry.sigma + (0.0 if entry.tone == NO_TONE else tone_variances[entry.tone])
        normaliser *= math.tau * variance
        for i in range(len(costs)):
            predicted, residual, _ = _evaluate_particle(states, i, frame, layout, report, entry)
            if entry.tone != NO_TONE:
                residual = entry.value - predicted * states[layout.tone_offset + entry.tone, i]
            costs[i] += residual * residual / (2 * variance)
    return normaliser


@kernel(allocates=False)
def _update_tones(
    states: Floats, frame: ParticleFrame, layout: StateLayout, tone_variances: Floats, report: Report, entries: Floats
) -> None:
    for index in range(len(entries)):
        entry = get_entry(entries, index)
        if entry.tone != NO_TONE:
            variance, noise_variance = tone_variances[entry.tone], entry.sigma * entry.sigma
            gain, means = (
                variance / (variance + noise_variance) if variance else 1.0,
                states[layout.tone_offset + entry.tone],
            )
            for i in range(len(means)):
                factor = _evaluate_particle(states, i, frame, layout, report, entry).predicted
                means[i] += gain * (entry.value / factor - means[i])
            tone_variances[entry.tone] = gain * noise_variance


@kernel
def _find_min_cost(weights: Floats, costs: Floats) -> float:
    min_cost = np.inf
    for i in range(len(weights)):
        min_cost = min(min_cost, costs[i] if weights[i] > 1e-100 else np.inf)
    return min_cost


@kernel
def _reweight_particles(weights: Floats, costs: Floats, min_cost: float, exponent: float, out: Floats) -> float:
    """Write weights × exp(−`exponent` × (cost − `min_cost`)), which cannot all underflow, and return their sum."""
    total = 0.0
    for i in range(len(weights)):
        out[i] = weights[i] * math.exp(exponent * min(min_cost - costs[i], 0.0))
        total += out[i]
    return total
