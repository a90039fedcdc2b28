"""The filters that keep one Gaussian. They are one filter, with a choice of linearisation.

They start from the problem's prior or, if it has none, from the batch fit.
"""

from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

from tma.arrays import Floats
from tma.errors import build_refusal
from tma.tracking.contents import ALL_CONTENTS
from tma.tracking.estimates import Estimates
from tma.tracking.estimator import PlausibilitySettings
from tma.tracking.filters import linearisation as methods
from tma.tracking.filters.base import Filter, ProblemShape
from tma.tracking.filters.batch_init import initialise_from_batch
from tma.tracking.filters.driver import FilterKernels
from tma.tracking.filters.kalman import Gaussian, Likelihood
from tma.tracking.filters.linearisation import NO_SIGMA_RULE, Linearisation, build_linearisation
from tma.tracking.filters.prediction import Transition, build_transition, predict_gaussian, write_extra_variances
from tma.tracking.filters.settings import MotionSetting, NoiseSettings, StartInflationSetting, TunedIntervalSetting
from tma.tracking.filters.sigma_points import SigmaRule, build_sigma_rule
from tma.tracking.filters.smoother import smooth_history
from tma.tracking.filters.updates import get_state_size, update_gaussian
from tma.tracking.observations import Observations
from tma.tracking.reports import MeasurementTable, Report
from tma.tracking.settings import declare_setting

PLANAR_SIZE = 4


class GaussianConfig(NamedTuple):
    transition: Transition
    linearisation: Linearisation | None
    start_inflation: float
    noise_inflation: float


def expand_prior(belief: Gaussian, config: GaussianConfig, report: Report, includes_bearing: bool) -> None:
    write_extra_variances(belief.covariance, config.transition, config.linearisation)


def initialise_belief(
    belief: Gaussian,
    config: GaussianConfig,
    observations: Observations,
    table: MeasurementTable | None,
    scenario: int,
    row: int,
) -> bool:
    is_final = initialise_from_batch(
        belief, config.linearisation, observations, table, scenario, row, config.start_inflation
    )
    write_extra_variances(belief.covariance, config.transition, config.linearisation)
    return is_final


def predict_belief(belief: Gaussian, config: GaussianConfig, step_s: float) -> None:
    size = get_state_size(belief, config.linearisation, PLANAR_SIZE)
    predict_gaussian(belief, size, config.transition, config.transition.model, config.linearisation, step_s)


def update_belief(belief: Gaussian, config: GaussianConfig, report: Report, entries: Floats | None) -> Likelihood:
    size = get_state_size(belief, config.linearisation, PLANAR_SIZE)
    return update_gaussian(belief, size, config.linearisation, report, entries, config.noise_inflation)


@dataclass(frozen=True, kw_only=True)
class GaussianFilter(NoiseSettings, MotionSetting, StartInflationSetting, Filter):
    """The base class. A subclass chooses the `method` of linearisation."""

    reads = ALL_CONTENTS
    cost_us = 80
    kernels = FilterKernels(expand_prior, initialise_belief, predict_belief, update_belief)
    starts_from_batch_fit = True
    method: ClassVar[int]

    smooth: bool = declare_setting(
        False, "Follow the filter with the Rauch-Tung-Striebel smoother. Each row then uses later bearings too."
    )

    def build_sigma_rule(self, size: int) -> SigmaRule:
        return NO_SIGMA_RULE

    def build_linearisation(self, shape: ProblemShape) -> Linearisation:
        layout = self.build_layout(shape.dimensions, shape.tone_count)
        return build_linearisation(self.method, layout, self.build_sigma_rule(layout.motion_size))

    def build_transition(self, shape: ProblemShape) -> Transition:
        motion = self.resolve_motion(shape.dimensions, self.resolve_process_noise(shape.process_noise_m2_s3))
        return build_transition(motion, shape.has_table)

    def build_config(self, shape: ProblemShape) -> GaussianConfig:
        inflations = float(self.start_inflation), float(self.noise_inflation)
        return GaussianConfig(self.build_transition(shape), self.build_linearisation(shape), *inflations)

    def allocate_belief(self, shape: ProblemShape) -> Gaussian:
        return Gaussian.from_size(self.build_layout(shape.dimensions, shape.tone_count).size)

    def compute_estimates(self, observations: Observations) -> Estimates:
        shape = self.find_shape(observations)
        config = self.build_config(shape)
        # With a linearisation, the kernel is compiled only for observations that have sensor columns.
        observations = observations.with_sensors() if config.linearisation else observations
        filtered, (history, is_predicted) = self.run_scenarios(observations, shape, config, needs_trace=self.smooth)
        if not self.smooth:
            return filtered
        transition = config.transition
        smooth_history(
            history, is_predicted, observations.time_s, transition, transition.model, self.build_linearisation(shape)
        )
        return history.to_estimates(observations)


@dataclass(frozen=True, kw_only=True)
class ExtendedKalmanFilter(TunedIntervalSetting, PlausibilitySettings, GaussianFilter):
    """An extended Kalman filter, started from the problem's prior or else the batch fit."""

    cost_us = 30
    method = methods.JACOBIAN

    acceleration_mps2: float | None = declare_setting(
        None,
        "In place of `process_noise_m2_s3`: the deviation of a random acceleration that is constant over each step.",
        minimum=0,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.acceleration_mps2 is not None and self.process_noise_m2_s3 is not None:
            message = "expected either acceleration_mps2 or process_noise_m2_s3, found both"
            raise build_refusal("bad-model", message, "Remove one.")

    def build_transition(self, shape: ProblemShape) -> Transition:
        if self.acceleration_mps2 is None:
            return super().build_transition(shape)
        motion = self.resolve_motion(shape.dimensions, self.acceleration_mps2**2 * self.tuned_interval_s)
        return build_transition(motion, shape.has_table, is_held=self.motion is None)

    def build_config(self, shape: ProblemShape) -> GaussianConfig:
        linearisation = self.build_linearisation(shape) if shape.has_table else None
        return GaussianConfig(
            self.build_transition(shape), linearisation, float(self.start_inflation), float(self.noise_inflation)
        )


@dataclass(frozen=True, kw_only=True)
class SigmaPointFilter(GaussianFilter):
    method = methods.SIGMA_POINTS

    axes: Literal["line_of_sight", "east_north"] = declare_setting(
        "line_of_sight",
        "The axes on which the covariance is factorised. Most papers use `east_north`, with which the answer depends a "
        "little on where north is.",
    )


@dataclass(frozen=True, kw_only=True)
class UnscentedKalmanFilter(SigmaPointFilter):
    """The unscented Kalman filter.

    It has scaled points (Julier and Uhlmann, Proceedings of the IEEE 92(3), 2004). With n the size of the motion
    model's state and c = α² (n + κ), the points Xᵢ are m and m ± √c × each column of P's Cholesky factor. The outer
    ones weigh 1 / 2c. The centre has the rest, and 1 − α² + β more in a covariance. With θᵢ their measurements:

        θ̂ = Σ W θᵢ,   S = Σ W (θᵢ − θ̂)² + σ²,   K = Σ W (Xᵢ − m) (θᵢ − θ̂) / S,   m ← m + K (θ − θ̂),   P ← P − K S Kᵀ
    """

    alpha: float = declare_setting(1, "Scales the spread of the sigma points.", minimum=0.001, maximum=2)
    beta: float = declare_setting(
        2, "Extra weight for the centre point in a covariance. For a Gaussian, 2 is best.", minimum=0, maximum=100
    )
    kappa: float = declare_setting(
        -1, "For a state of n entries, the points lie α √(n + κ) deviations from the mean.", minimum=-2, maximum=100
    )

    def build_sigma_rule(self, size: int) -> SigmaRule:
        return build_sigma_rule(self.alpha, self.beta, self.kappa, self.axes, size)


@dataclass(frozen=True, kw_only=True)
class CubatureKalmanFilter(SigmaPointFilter):
    """The cubature Kalman filter.

    Its 2n points are m ± √n × each column of P's Cholesky factor, and each weighs 1 / 2n (Arasaratnam and Haykin, IEEE
    Transactions on Automatic Control 54(6), 2009). The update is the unscented filter's.
    """

    def build_sigma_rule(self, size: int) -> SigmaRule:
        return build_sigma_rule(1, 0, 0, self.axes, size)


@dataclass(frozen=True, kw_only=True)
class LogPolarKalmanFilter(GaussianFilter):
    """The extended Kalman filter in log-polar coordinates.

    Bréhard and Le Cadre (IEEE Transactions on AES 42(4), 2006) give these coordinates and a bound, but not this filter.
    With p = north + i east, the target's position relative to the sensor, the state is

        ln p = ln r + i θ,      η = ṗ / p = ṙ / r + i θ̇

    so a bearing is a linear measurement, and the range stays positive. The state moves as its Cartesian form does, and
    the covariance follows by the chain rule.
    """

    method = methods.LOG_POLAR


@dataclass(frozen=True, kw_only=True)
class ModifiedPolarKalmanFilter(GaussianFilter):
    """The extended Kalman filter in modified polar coordinates.

    It is from Aidala and Hammel (IEEE Transactions on Automatic Control 28(3), 1983).
    It is the log-polar filter with the state (1 / r, θ, ṙ / r, θ̇), in which ownship's manoeuvre is nearly linear. An
    update may take 1 / r no lower than a tenth of what it was, so that the range stays positive.
    """

    method = methods.MODIFIED_POLAR


@dataclass(frozen=True, kw_only=True)
class ShiftedRayleighFilter(GaussianFilter):
    """The shifted Rayleigh filter.

    It is from Clark, Vinter and Yaqoob (IEEE Transactions on AES 43(4), 2007). Other measurements get an EKF update.
    The unit vector b of a bearing is taken to point at y = H x + noise, where ŷ is the predicted relative position.
    The moments given b are then exact, because the length of y has a shifted Rayleigh density:

        V = H P Hᵀ + σ² (|ŷ|² + tr H P Hᵀ) I,    K = P Hᵀ V⁻¹,    a = bᵀ V⁻¹ b,    u = bᵀ V⁻¹ ŷ / √a
        ρ = u + √2π Φ(u) / (exp(−u² / 2) + √2π u Φ(u))
        m ← m + K (ρ b / √a − ŷ),    P ← P − K H P + (2 + u ρ − ρ²) K b bᵀ Kᵀ / a
    """

    method = methods.SHIFTED_RAYLEIGH
