"""The particle filter's arrays, and the drawing of its first particles."""

import math
from typing import NamedTuple

import numpy as np

from tma.arrays import Floats, Ints
from tma.jit.decorator import kernel
from tma.simulation.streams import Stream, draw_log_uniform, draw_uniform
from tma.tracking.filters import particle_set
from tma.tracking.filters.kalman import StateLayout, rotate_covariance, rotate_rows
from tma.tracking.filters.particle_set import ParticleSet
from tma.tracking.filters.particle_update import (
    ParticleFrame,
    get_inward_rotation,
    transform_bearing,
)
from tma.tracking.filters.prediction import Transition
from tma.tracking.linear_algebra import factorise_cholesky
from tma.tracking.models.motion import VX, VY, VZ, X, Y, Z
from tma.tracking.reports import (
    MIN_SIGMA_RAD,
    Report,
)
from tma.units import Span


class ParticleConfig(NamedTuple):
    transition: Transition
    layout: StateLayout
    uses_frame: bool  # A user's motion model may depend on where north is.
    range_m: Span
    speed_mps: Span
    bandwidth: float
    turn_rates_rad_s: Floats  # The first is 0.
    switch_rate_per_s: float
    initial_stream: np.uint64
    normals: Floats
    scratch: Floats  # [2, particles]
    parents: Ints


class ParticleBelief(NamedTuple):
    """The particles' `mean` and `covariance`, and the particles themselves, which are on the axes of `frame`."""

    mean: Floats
    covariance: Floats
    states: Floats
    weights: Floats
    modes: Ints
    stream: Stream
    frame: Floats  # The fields of a `ParticleFrame`.
    tone_variances: Floats  # 0 for a tone that has not been measured yet.


@kernel(inline=True)
def get_particles(belief: ParticleBelief, config: ParticleConfig) -> ParticleSet:
    scratch_weights = config.scratch[0]
    return ParticleSet(
        belief.states, belief.weights, belief.modes, belief.stream, scratch_weights, config.parents, config.normals
    )


@kernel(inline=True)
def get_frame(belief: ParticleBelief) -> ParticleFrame:
    return ParticleFrame(belief.frame[0], belief.frame[1], belief.frame[2], belief.frame[3])


@kernel
def rotate_moments(belief: ParticleBelief, rotation: tuple[float, float, float, float]) -> None:
    rotate_rows(belief.mean[:, None], rotation)
    rotate_covariance(belief.covariance, rotation)


@kernel
def draw_particles(belief: ParticleBelief, config: ParticleConfig, report: Report, has_prior: bool) -> None:
    """Draw from the prior in `mean` and `covariance`, or else from the declared bounds.

    Every scenario has the same random numbers, so that its estimates depend only on its own measurements.
    """
    angle_rad = report.bearing_rad if config.uses_frame and not math.isnan(report.bearing_rad) else 0.0
    sin, cos, particles = math.sin(angle_rad), math.cos(angle_rad), get_particles(belief, config)
    is_mirrored = config.uses_frame and report.vx_mps * cos - report.vy_mps * sin < -1e-9
    belief.frame[0], belief.frame[1], belief.frame[2], belief.frame[3] = (
        angle_rad,
        -1.0 if is_mirrored else 1.0,
        sin,
        cos,
    )
    belief.stream[0] = config.initial_stream
    belief.weights.fill(1 / len(belief.weights))
    belief.modes.fill(0)
    belief.tone_variances.fill(0)
    belief.states.fill(0)
    if has_prior:
        rotate_moments(belief, get_inward_rotation(get_frame(belief)))
        for j in range(len(belief.mean)):
            belief.states[j].fill(belief.mean[j])
        factorise_cholesky(belief.covariance)
        particle_set.add_gaussian_noise(particles, belief.covariance, 1.0)
    else:
        _draw_from_bounds(particles, config, report, get_frame(belief))
    for extra, sd in enumerate(config.transition.extra_state_sds):
        for i, draw in enumerate(particle_set.draw_table_normals(particles)):
            belief.states[config.layout.kinematic_size + extra, i] = sd * draw


@kernel
def _draw_from_bounds(particles: ParticleSet, config: ParticleConfig, report: Report, frame: ParticleFrame) -> None:
    """Draw on the report's bearing, or all around its sensor if it has none. Vertical directions are isotropic."""
    states, errors, stream = particles.states, particle_set.draw_table_normals(particles), particles.stream
    x_m, y_m, measured_rad = transform_bearing(report, frame)
    for i in range(len(errors)):
        range_m, speed_mps = draw_log_uniform(stream, config.range_m), draw_uniform(stream, config.speed_mps)
        bearing_rad = measured_rad + max(report.sigma_rad, MIN_SIGMA_RAD) * errors[i]
        if math.isnan(measured_rad):
            bearing_rad = draw_uniform(stream, (0.0, math.tau))
        if config.layout.kinematic_size == 6:
            rise, climb = draw_uniform(stream, (-1.0, 1.0)), draw_uniform(stream, (-1.0, 1.0))
            states[Z, i], states[VZ, i] = report.z_m + range_m * rise, speed_mps * climb
            range_m, speed_mps = range_m * math.sqrt(1 - rise * rise), speed_mps * math.sqrt(1 - climb * climb)
        course_rad = math.tau * (i + 0.5) / len(errors)
        states[X, i], states[Y, i] = x_m + range_m * math.sin(bearing_rad), y_m + range_m * math.cos(bearing_rad)
        states[VX, i], states[VY, i] = speed_mps * math.sin(course_rad), speed_mps * math.cos(course_rad)
