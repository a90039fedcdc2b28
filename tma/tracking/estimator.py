"""The base class of all estimators, and the settings that several of them share."""

from abc import ABC, abstractmethod
from dataclasses import MISSING, dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from tma.errors import build_refusal
from tma.tracking.contents import CONTENT_DESCRIPTIONS
from tma.tracking.domain import TrainingDomain
from tma.tracking.estimates import Estimates
from tma.tracking.observations import Observations
from tma.tracking.settings import Settings, declare_setting
from tma.tracking.traits import Traits
from tma.units import KM, KNOT, Span, to_span

if TYPE_CHECKING:
    from tma.tracking.rows import Limits


@dataclass(frozen=True, kw_only=True)
class Estimator(Settings, ABC):
    """A method of estimating a target's track. Its fields are its settings, and it holds no other state.

    A subclass implements `compute_estimates`, and overrides the class attributes that differ. On an instance, the
    settings `smooth` and `ignore_prior` clear `causal` and `takes_prior`.

    Attributes:
        reads: What it can use beyond the bearings of one sensor on ownship. That is any of "sensors" (several, or
            one elsewhere), "frequency", "measurements" (other models) and "height" (three dimensions).
        causal: Whether each row's estimate depends only on that row and earlier ones.
        takes_prior: Whether it starts from `Observations.prior`, where there is one.
        revision: Rises when its results change. The golden outputs in the tests enforce that.
        cost_us: The approximate time for one scenario, which decides how work is divided between cores.
        inputs: For a hybrid, a description of each keyword argument of `estimate` that takes another's estimates.
        domain: For a trained model, the conditions that it was trained on.

    Example:
        >>> @dataclass(frozen=True)
        ... class ConfidentFit(tracking.Estimator):
        ...     max_range_sd_m: float = tracking.declare_setting(500, "A row with a larger deviation fails.", minimum=0)
        ...
        ...     def compute_estimates(self, observations):
        ...         fit = tracking.LeastSquares().estimate(observations)
        ...         return fit._replace(converged=fit.range_sd_m < self.max_range_sd_m)
        >>> int(tma.estimate(observations, ConfidentFit(max_range_sd_m=0)).converged.sum())
        0
    """

    reads: ClassVar[tuple[str, ...]] = ()
    causal: ClassVar[bool] = True
    takes_prior: ClassVar[bool] = False
    revision: ClassVar[int] = 1
    cost_us: ClassVar[float] = 1000
    inputs: ClassVar[dict[str, str]] = {}
    domain: ClassVar[TrainingDomain | None] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        traits = self.get_class_traits().apply_settings(**vars(self))
        vars(self).update(causal=traits.causal, takes_prior=traits.takes_prior)

    @classmethod
    def get_class_traits(cls) -> Traits:
        return Traits(cls.reads, cls.causal, cls.takes_prior, cls.revision, cls.cost_us, tuple(cls.inputs), cls.domain)

    def estimate(self, observations: Observations, **inputs: Any) -> Estimates:
        """Return the estimates at the `scored_rows` of `observations`. `inputs` are other estimators', for a hybrid.

        Raises:
            ValueError: If a column of `observations` is malformed.
            tma.Refusal: If they contain something that this estimator does not read, or an input is missing.
        """
        observations = self.validate_observations(observations)
        for role in self.inputs:
            if not isinstance(source := inputs.get(role), Estimates) or (
                len(source.converged) != observations.scored_starts[-1]
            ):
                message = f"{type(self).__name__} needs `{role}`: another estimator's estimates of these observations"
                raise build_refusal("missing-key", message, f"Call its estimate(observations, {role}=estimates).")
        return self.compute_estimates(observations, **inputs)

    def validate_observations(self, observations: Observations) -> Observations:
        """Return `observations` as `compute_estimates` takes them, or raise as `estimate` does."""
        observations = observations.validate_columns()
        if unread := sorted(observations.contents - set(self.reads)):
            descriptions = " or ".join(CONTENT_DESCRIPTIONS[content] for content in unread)
            message = f"{type(self).__name__} cannot use {descriptions}, found in these observations"
            raise build_refusal("unread-measurements", message, f"Use an estimator whose `reads` include {unread}.")
        return observations if self.takes_prior else observations._replace(prior=None)

    @abstractmethod
    def compute_estimates(self, observations: Observations, *arguments: Any, **inputs: Any) -> Estimates:
        """Implement `estimate` for validated `observations`. Only a hybrid takes `arguments` or `inputs`."""


@dataclass(frozen=True, kw_only=True)
class PlausibilitySettings(Settings):
    max_range_km: float = declare_setting(100, "A longer range is implausible, and the row fails.", exclusive_minimum=0)
    max_speed_kt: float = declare_setting(
        48.596, "A higher speed is implausible, and the row fails. The default is 25 m/s.", exclusive_minimum=0
    )

    @property
    def limits(self) -> "Limits":
        from tma.tracking.rows import Limits  # It imports Numba, which would slow the start of a user's estimator.

        return Limits(self.max_range_km * KM, self.max_speed_kt * KNOT)


@dataclass(frozen=True, kw_only=True)
class TargetBoundsSettings(Settings):
    initial_range_km: Span = declare_setting(
        (2, 20), "The prior on the range at the first bearing: log-uniform between these.", minimum=0.001, maximum=10000
    )
    target_speed_kt: Span = declare_setting(
        (3, 20),
        "The prior on the target's first speed: uniform between these, on any course.",
        minimum=0,
        maximum=10000,
    )

    @property
    def initial_range_m(self) -> Span:
        return to_span(sorted(self.initial_range_km), KM)

    @property
    def target_speed_mps(self) -> Span:
        return to_span(sorted(self.target_speed_kt), KNOT)


@dataclass(frozen=True)
class CorrelatedTerm(Settings):
    """One first-order Gauss-Markov term of the bearing error that a filter assumes."""

    sigma_deg: float = declare_setting(MISSING, "The term's deviation.", minimum=0, maximum=90)
    time_constant_s: float = declare_setting(
        MISSING, "The time over which its correlation decays. A very long one makes it a bias.", exclusive_minimum=0
    )


@dataclass(frozen=True, kw_only=True)
class BankSettings(TargetBoundsSettings):
    starting_ranges: int = declare_setting(8, "Cells that the prior on range is divided into.", minimum=1, maximum=128)
    correlated_error: tuple[CorrelatedTerm, ...] = declare_setting(
        (), "Slow bearing errors to estimate along with the target, each a first-order Gauss-Markov term.", max_items=4
    )
