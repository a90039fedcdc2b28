"""The regularised particle filter."""

import math
from dataclasses import dataclass

import numpy as np

from tma.arrays import Floats
from tma.errors import build_refusal
from tma.jit.decorator import kernel
from tma.simulation.streams import draw_normals, open_stream
from tma.tracking.contents import ALL_CONTENTS
from tma.tracking.estimator import TargetBoundsSettings
from tma.tracking.filters import particle_set
from tma.tracking.filters.base import ProblemShape
from tma.tracking.filters.driver import FilterKernels
from tma.tracking.filters.kalman import Gaussian, Likelihood
from tma.tracking.filters.mixture import MixtureFilter
from tma.tracking.filters.particle_belief import (
    ParticleBelief,
    ParticleConfig,
    draw_particles,
    get_frame,
    get_particles,
    rotate_moments,
)
from tma.tracking.filters.particle_update import (
    correct_progressively,
    get_outward_rotation,
)
from tma.tracking.filters.prediction import INLINED, build_transition, is_inlined
from tma.tracking.filters.settings import MotionSetting
from tma.tracking.models.compilation import CompiledModel
from tma.tracking.observations import Observations
from tma.tracking.reports import (
    MeasurementTable,
    Report,
    get_entries,
    get_report,
    has_measurement,
    remove_bearing,
)
from tma.tracking.settings import declare_setting
from tma.units import DEGREE

NORMALS_PER_PARTICLE, MIN_TABLE_PARTICLES = 16, 4096  # The size of the table of normal draws.


def expand_prior(belief: ParticleBelief, config: ParticleConfig, report: Report, includes_bearing: bool) -> None:
    draw_particles(belief, config, report, True)


def initialise_belief(
    belief: ParticleBelief,
    config: ParticleConfig,
    observations: Observations,
    table: MeasurementTable | None,
    scenario: int,
    row: int,
) -> bool:
    report = get_report(observations, scenario, row)
    entries = get_entries(table, row, row + 1)
    if not has_measurement(report, entries):
        belief.mean.fill(np.nan)
        return False
    draw_particles(belief, config, report, False)
    update_belief(belief, config, remove_bearing(report), entries)
    return True


def predict_belief(belief: ParticleBelief, config: ParticleConfig, step_s: float) -> None:
    if step_s > 0:
        _move_particles(belief, config, config.transition.model, step_s)


@kernel
def _move_particles(belief: ParticleBelief, config: ParticleConfig, model: CompiledModel | None, step_s: float) -> None:
    particles, layout = get_particles(belief, config), config.layout
    if model is not None and model.address != INLINED:
        particle_set.propagate_with_model(particles, model, belief.mean, layout.motion_size, step_s)
        return
    if len(config.turn_rates_rad_s) > 1:
        switch_probability, mirror_sign = (
            1 - math.exp(-config.switch_rate_per_s * step_s),
            get_frame(belief).mirror_sign,
        )
        particle_set.apply_turn_models(particles, step_s, config.turn_rates_rad_s, mirror_sign, switch_probability)
    particle_set.propagate_particles(particles, layout.kinematic_size // 2, step_s, config.transition.intensity)


def update_belief(belief: ParticleBelief, config: ParticleConfig, report: Report, entries: Floats | None) -> Likelihood:
    return _update_particles(belief, config, report, entries)


@kernel
def _update_particles(
    belief: ParticleBelief, config: ParticleConfig, report: Report, entries: Floats | None
) -> Likelihood:
    frame, likelihood = get_frame(belief), Likelihood(0.0, 1.0)
    if has_measurement(report, entries):
        particles, scratch = get_particles(belief, config), Gaussian(belief.mean, belief.covariance)
        likelihood = correct_progressively(
            particles,
            frame,
            config.layout,
            belief.tone_variances,
            config.bandwidth,
            report,
            entries,
            scratch,
            config.scratch[1],
        )
    particle_set.compute_moments(belief.states, belief.weights, belief.mean, belief.covariance)
    rotate_moments(belief, get_outward_rotation(frame))
    return likelihood


@dataclass(frozen=True, kw_only=True)
class ParticleFilter(MotionSetting, TargetBoundsSettings, MixtureFilter):
    """A regularised particle filter. The bounds on range and speed apply where the problem has no prior.

    It uses the progressive correction of Musso, Oudjane and Le Gland and the kernel of Liu and West, both in Sequential
    Monte Carlo Methods in Practice (2001). Each of N particles follows the motion model, and a measurement θ multiplies
    its weight by exp(−λ (θ − θᵢ)² / 2σ²). If λ = 1 would make the effective sample size too small, the measurement is
    applied in stages whose λ sum to 1. Between stages, and when the effective sample size is under N / 2, the particles
    are resampled systematically and jittered in a way that preserves their mean m and covariance L Lᵀ. For a motion
    model with n entries:

        xᵢ ← m + √(1 − h²) (xᵢ − m) + h L εᵢ,      h = (4 / (n + 2) N)^(1 / (n + 4))

    With `turn_rates_deg_s`, each particle also switches at random between constant velocity and those coordinated
    turns, as in Arulampalam, Ristic, Gordon and Mansell (EURASIP Journal on Applied Signal Processing, 2004).
    """

    reads = ALL_CONTENTS
    cost_us = 20_000
    kernels = FilterKernels(expand_prior, initialise_belief, predict_belief, update_belief)

    particles: int = declare_setting(2000, "How many particles. Time grows in proportion.", minimum=16, maximum=1000000)
    turn_rates_deg_s: tuple[float, ...] = declare_setting(
        (),
        "The rates of the turns that a particle may switch to, clockwise. With none, the target holds its course.",
        minimum=-3600,
        maximum=3600,
        max_items=32,
        unique_items=True,
    )
    switch_rate_per_s: float = declare_setting(
        0.002,
        "The probability per second that a particle changes between the straight course and the turns.",
        exclusive_minimum=0,
    )
    bandwidth_factor: float = declare_setting(
        1, "Multiplies the kernel's usual bandwidth. With 0 the particles are not jittered.", minimum=0, maximum=10
    )
    seed: int = declare_setting(0, "Seeds the particles.", minimum=0, maximum=2**32 - 1)

    def allocate_belief(self, shape: ProblemShape) -> ParticleBelief:
        size, count = self.build_layout(shape.dimensions, shape.tone_count).size, self.particles
        states, weights, modes = np.zeros((size, count)), np.zeros(count), np.zeros(count, np.int64)
        return ParticleBelief(
            *Gaussian.from_size(size),
            states,
            weights,
            modes,
            np.zeros(1, np.uint64),
            np.zeros(4),
            np.zeros(shape.tone_count),
        )

    def build_config(self, shape: ProblemShape) -> ParticleConfig:
        motion = self.resolve_motion(shape.dimensions, self.resolve_process_noise(shape.process_noise_m2_s3))
        seed = np.uint64(self.seed)
        if self.turn_rates_deg_s and not is_inlined(motion):
            raise build_refusal("bad-model", f"turn_rates_deg_s needs ConstantVelocity, found {type(motion).__name__}")
        bandwidth = (4 / ((motion.state_size + 2) * self.particles)) ** (1 / (motion.state_size + 4))
        return ParticleConfig(
            build_transition(motion, shape.has_table),
            self.build_layout(shape.dimensions, shape.tone_count),
            is_inlined(motion),
            self.initial_range_m,
            self.target_speed_mps,
            min(1.0, self.bandwidth_factor * bandwidth),
            np.array([0.0, *self.turn_rates_deg_s]) * DEGREE,
            float(self.switch_rate_per_s),
            open_stream(seed, 0, 1)[0],
            draw_normals(open_stream(seed, 0, 0), NORMALS_PER_PARTICLE * max(self.particles, MIN_TABLE_PARTICLES)),
            np.empty((2, self.particles)),
            np.empty(self.particles, np.int64),
        )
