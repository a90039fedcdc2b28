"""The settings that several filters share."""

from dataclasses import dataclass
from functools import lru_cache

from tma.errors import build_refusal
from tma.tracking.filters.defaults import FALLBACK_PROCESS_NOISE_M2_S3, resolve_process_noise
from tma.tracking.filters.kalman import StateLayout
from tma.tracking.models.motion import PROCESS_NOISE_DESCRIPTION, ConstantVelocity, MotionModel
from tma.tracking.settings import Settings, declare_setting

NOISE_INFLATION_DESCRIPTION = "Multiplies the stated variance of every measurement."
_build_constant_velocity = lru_cache(ConstantVelocity)  # Checking its settings costs as much as filtering a scenario.


@dataclass(frozen=True, kw_only=True)
class PriorSetting(Settings):
    ignore_prior: bool = declare_setting(False, "Start as if the problem had no prior.")


@dataclass(frozen=True, kw_only=True)
class NoiseSettings(Settings):
    """The noise that a filter for a steady target assumes. By default it is the noise that the problem declares."""

    process_noise_m2_s3: float | None = declare_setting(
        None,
        f"{PROCESS_NOISE_DESCRIPTION} By default the problem's, or {FALLBACK_PROCESS_NOISE_M2_S3} if it declares none.",
        minimum=0,
    )
    noise_inflation: float = declare_setting(1, NOISE_INFLATION_DESCRIPTION, exclusive_minimum=0)

    def resolve_process_noise(self, problem_m2_s3: float) -> float:
        return float(resolve_process_noise(self.process_noise_m2_s3, problem_m2_s3))


@dataclass(frozen=True, kw_only=True)
class MotionSetting(Settings):
    motion: MotionModel | None = declare_setting(
        None, "The motion model, in place of constant velocity with the filter's own process noise."
    )

    def build_layout(self, dimensions: int, tone_count: int) -> StateLayout:
        motion_size = 2 * dimensions if self.motion is None else self.resolve_motion(dimensions, 0).state_size
        return StateLayout(2 * dimensions, motion_size, motion_size, motion_size + tone_count)

    def resolve_motion(self, dimensions: int, default_noise_m2_s3: float) -> MotionModel:
        if self.motion is None:
            return _build_constant_velocity(default_noise_m2_s3, 3 if dimensions == 3 else 2)
        if self.motion.dimensions != dimensions:
            name = type(self.motion).__name__
            raise build_refusal(
                "bad-model", f"{name} has {self.motion.dimensions} dimensions, and the problem has {dimensions}"
            )
        return self.motion


@dataclass(frozen=True, kw_only=True)
class StartInflationSetting(Settings):
    start_inflation: float = declare_setting(
        4, "Multiplies the batch fit's covariance at the start.", exclusive_minimum=0
    )


@dataclass(frozen=True, kw_only=True)
class TunedIntervalSetting(Settings):
    tuned_interval_s: float = declare_setting(
        10,
        "The interval at which the accelerations are meant. At others, the velocity variance added per second stays "
        "the same.",
        exclusive_minimum=0,
    )
