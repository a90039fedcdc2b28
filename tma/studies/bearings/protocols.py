"""The protocols that the modules listed in `kinds.py` implement, and the typed settings that they receive."""

from dataclasses import dataclass
from typing import Any, Protocol

from tma.arrays import Floats, Ints
from tma.engine.canonical import Json
from tma.studies.bearings.network_inputs import NetworkInputs
from tma.studies.bearings.scenarios.ranges import Split
from tma.tracking.estimates import Estimates
from tma.tracking.observations import Observations
from tma.tracking.settings import Settings, declare_setting
from tma.tracking.truth import Scenarios


class ScenarioKind(Protocol):
    """A module that simulates one kind of problem."""

    def simulate_scenarios(self, ranges: Any, split: Split, indices: Ints) -> Scenarios:
        """Return the scenarios at `indices` in the split. Each must be independent of the other indices requested."""


@dataclass(frozen=True)
class Normalisation:
    """Constants from the training split: its maxima, its medians, and any that a feature set fits."""

    position_m: float
    time_s: float
    own_speed_mps: float
    target_speed_mps: float
    sigma_rad: float
    typical_range_m: float
    typical_speed_mps: float
    bearing_rate_rad_s: float = 1.0


@dataclass(frozen=True)
class NetworkSettings:
    """The part of a network's description that its features and head depend on."""

    normalisation: Normalisation
    velocity_scale_kt: float
    causal: bool


@dataclass(frozen=True)
class LossWeights(Settings):
    """The weights of the loss's terms. Only `course_speed` and `polar` have a course term."""

    range: float = declare_setting(1, "The weight of the range term.", minimum=0)
    course: float = declare_setting(1, "The weight of the course term.", minimum=0)
    speed: float = declare_setting(
        1, "The weight of the speed term, or of velocity in a head with no course term.", minimum=0
    )


class FeatureSet(Protocol):
    CHANNELS: int

    def fit_normalisation(self, train: Observations) -> Json:
        """Return the `Normalisation` fields that this feature set fits to `train`."""

    def count_steps(self, observations: Observations) -> Ints:
        """Return the number of steps in each scenario. A step is one row of the network's input."""

    def build_inputs(self, observations: Observations, scales: Normalisation) -> NetworkInputs:
        """Return the features of each step. No step may depend on a row after its end."""


class Head(Protocol):
    OUTPUTS: int

    def compute_targets(self, scenarios: Scenarios, network: NetworkSettings) -> list[Floats]:
        """Return the training targets, as columns with one value per row."""

    def compute_loss(self, targets: Any, outputs: Any, weights: LossWeights) -> Any:
        """Return a tensor with the loss of each row."""

    def decode_outputs(self, outputs: Floats, observations: Observations, network: NetworkSettings) -> Estimates:
        """Convert `outputs` at the scored rows, of shape [OUTPUTS, rows], to estimates."""
