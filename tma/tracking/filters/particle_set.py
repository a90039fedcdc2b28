"""A set of weighted particles, and the particle filter's operations on it."""

import math
from typing import NamedTuple

import numpy as np

from tma.arrays import Floats, Ints
from tma.jit.decorator import kernel
from tma.simulation.streams import Stream, draw_index, draw_unit_uniform
from tma.tracking.filters.prediction import apply_motion_model
from tma.tracking.linear_algebra import factorise_cholesky
from tma.tracking.models import compilation
from tma.tracking.models.compilation import CompiledModel, evaluate_motion_model
from tma.tracking.models.motion import AXES, VX, VY, X, Y


class ParticleSet(NamedTuple):
    states: Floats  # [size, particles]
    weights: Floats  # They sum to 1.
    modes: Ints  # Which motion model each particle follows.
    stream: Stream
    scratch_weights: Floats
    parents: Ints  # Scratch space.
    normals: Floats  # A table of standard normal draws, many times longer than the particle count.


@kernel
def draw_table_normals(particles: ParticleSet) -> Floats:
    """Return a standard normal number for each particle, as a slice of `normals` at a random offset.

    Generating new numbers would take most of the filter's time.
    """
    offset = draw_index(particles.stream, len(particles.normals) - len(particles.weights))
    return particles.normals[offset : offset + len(particles.weights)]


@kernel(arithmetic="fast")
def compute_moments(states: Floats, weights: Floats, mean: Floats, covariance: Floats) -> None:
    for j in range(len(states)):
        total = 0.0
        for i in range(len(weights)):
            total += weights[i] * states[j, i]
        mean[j] = total
        for k in range(j + 1):
            total, mean_j, mean_k = 0.0, mean[j], mean[k]
            for i in range(len(weights)):
                total += weights[i] * (states[j, i] - mean_j) * (states[k, i] - mean_k)
            covariance[j, k] = covariance[k, j] = total


@kernel(arithmetic="fast")
def compute_effective_fraction(weights: Floats) -> float:
    """Return the effective sample size, (Σ w)² / Σ w², as a fraction of the particle count."""
    total = squares = 0.0
    for i in range(len(weights)):
        total, squares = total + weights[i], squares + weights[i] * weights[i]
    return total * total / squares / len(weights)


@kernel
def add_gaussian_noise(particles: ParticleSet, factor: Floats, scale: float) -> None:
    """Move each particle by scale × factor × a standard normal vector. The factor is lower triangular."""
    for k in range(len(factor)):
        draws = draw_table_normals(particles)
        for j in range(k, len(factor)):
            components, coefficient = particles.states[j], scale * factor[j, k]
            for i in range(len(draws)):
                components[i] += coefficient * draws[i]


@kernel
def resample_particles(particles: ParticleSet, bandwidth: float, mean: Floats, covariance: Floats) -> None:
    """Resample systematically, then shrink and jitter the particles in a way that preserves their mean and covariance.

    `mean` and `covariance` are scratch space.
    """
    states, count, parents = particles.states, len(particles.weights), particles.parents
    compute_moments(states, particles.weights, mean, covariance)
    factorise_cholesky(covariance)
    shrinkage, offset = math.sqrt(1 - bandwidth * bandwidth), draw_unit_uniform(particles.stream)
    parent, cumulative_weight, scratch = 0, particles.weights[0], particles.scratch_weights
    for i in range(count):
        while cumulative_weight * count < i + offset and parent < count - 1:
            parent += 1
            cumulative_weight += particles.weights[parent]
        parents[i] = parent
    for j in range(len(states)):
        components, centre = states[j], mean[j]
        for i in range(count):
            scratch[i] = centre + shrinkage * (components[i] - centre)
        for i in range(count):
            components[i] = scratch[np.uint64(parents[i])]
    for i in range(count):
        parents[i] = particles.modes[np.uint64(parents[i])]
    for i in range(count):
        particles.modes[i] = parents[i]
    particles.weights.fill(1 / count)
    add_gaussian_noise(particles, covariance, bandwidth)


@kernel
def propagate_particles(particles: ParticleSet, dimensions: int, step_s: float, intensity: float) -> None:
    """Move each particle at constant velocity, with white acceleration of this intensity q.

    On each axis, Q = q [[τ³/3, τ²/2], [τ²/2, τ]].
    """
    change_sd_mps = math.sqrt(intensity * step_s)
    for axis in range(dimensions):
        positions, velocities = particles.states[AXES[axis][0]], particles.states[AXES[axis][1]]
        velocity_noise, position_noise = draw_table_normals(particles), draw_table_normals(particles)
        for i in range(len(positions)):
            positions[i] += step_s * (
                velocities[i] + change_sd_mps * (velocity_noise[i] / 2 + position_noise[i] * (1 / math.sqrt(12)))
            )
            velocities[i] += change_sd_mps * velocity_noise[i]


@kernel
def propagate_with_model(particles: ParticleSet, model: CompiledModel, mean: Floats, size: int, step_s: float) -> None:
    """Move the first `size` entries of each particle by a motion model, whose process noise is taken at `mean`."""
    noise, state = apply_motion_model(model, compilation.COMPUTE_PROCESS_NOISE, mean, size, step_s), np.empty(size)
    factor = np.empty((size, size))
    for i in range(len(particles.weights)):
        for j in range(size):
            state[j] = particles.states[j, i]
        evaluate_motion_model(model, compilation.PREDICT_STATE, size, step_s, state)
        for j in range(size):
            particles.states[j, i] = state[j]
    for j in range(size):
        for k in range(size):
            factor[j, k] = noise[j * size + k]
    factorise_cholesky(factor)
    add_gaussian_noise(particles, factor, 1.0)


@kernel
def apply_turn_models(
    particles: ParticleSet, step_s: float, rates_rad_s: Floats, mirror_sign: float, switch_probability: float
) -> None:
    """Switch each particle's motion model with `switch_probability`, then turn it clockwise at that model's rate.

    `propagate_particles` then moves it along its new velocity, so only the difference between the arc and that straight
    step is added here.
    """
    states, other_mode_count = particles.states, len(rates_rad_s) - 1
    for i in range(len(particles.modes)):
        if draw_unit_uniform(particles.stream) < switch_probability:
            particles.modes[i] = (particles.modes[i] + 1 + draw_index(particles.stream, other_mode_count)) % (
                other_mode_count + 1
            )
    for mode in range(len(rates_rad_s)):
        angle = mirror_sign * rates_rad_s[mode] * step_s
        if angle != 0:
            rotation = complex(math.cos(angle), math.sin(angle))
            arc_correction = (complex(rotation.imag / angle, (1 - rotation.real) / angle) - rotation) * step_s
            for i in range(len(particles.modes)):
                if particles.modes[i] == mode:
                    velocity = complex(states[VY, i], states[VX, i])
                    displacement, velocity = arc_correction * velocity, rotation * velocity
                    states[X, i], states[Y, i] = states[X, i] + displacement.imag, states[Y, i] + displacement.real
                    states[VX, i], states[VY, i] = velocity.imag, velocity.real
