"""The tables of kinds. Entries are names, not imports, so a stage's cache key covers only the code that it selects."""

from typing import NamedTuple

from tma.learning.planning import FEED_FORWARD, LSTM, TRANSFORMER, ModelKind
from tma.tracking import kinds as library_kinds

ESTIMATOR_SCHEMA = "bearings/estimator.schema.json"
MODEL_SCHEMA = "bearings/model.schema.json"
FUNCTION_SCHEMA = "../common.schema.json#/$defs/function"  # Relative to this study's schemas.
BATCHES_REVISION = 1  # Increment when the conversion of scenarios to training examples changes.


class ModuleKind(NamedTuple):
    module: str
    revision: int = 1


class FeatureSetKind(NamedTuple):
    module: str
    min_step_s: float | None = None  # The shortest step into which it bins rows, or None if each row is a step.
    revision: int = 1

    @property
    def bins_rows(self) -> bool:
        """Whether its steps are independent of the sampling interval, so that it accepts irregular sample times."""
        return self.min_step_s is not None


ESTIMATORS = library_kinds.ESTIMATORS | {
    "ship_network": "tma.studies.bearings.ship_network.estimator:ShipNetwork",
    "python": "tma.studies.bearings.plugin:UserEstimator",
}
# Each function fits the settings of that kind to the training split.
FIT_FUNCTIONS = {"naive": "tma.studies.bearings.training_means:compute_training_means"}

MODELS = {
    "instantaneous": LSTM,
    "time_late": ModelKind("tma.learning.recurrent:Bidirectional", LSTM.shape, 750, causal=False),
    "causal_cnn": ModelKind(
        "tma.learning.convolutional:Convolutional",
        ("filters", "kernel_rows", "conv_layers", "dense_units", "mixing_layers"),
        500,
    ),
    "mlp": ModelKind("tma.learning.window:Window", ("hidden_units", "window_rows"), 150, causal=False),
    "transformer": TRANSFORMER,
    "feed_forward": FEED_FORWARD,
    "python": ModelKind("tma.learning.plugin:Plugin", ("function", "settings", "causal"), 800),
}

STEP_S, MIN_STEP_S = 40.0, 39.5  # Those of the feature set `steps`. The minimum allows for timestamp jitter.
# Each module is a `FeatureSet`.
FEATURE_SETS = {
    name: FeatureSetKind(f"tma.studies.bearings.features.{name}", min_step_s)
    for name, min_step_s in {"raw": None, "derived": None, "sightline": None, "steps": MIN_STEP_S}.items()
}

# Each module is a `Head`.
HEADS = {
    name: ModuleKind(f"tma.studies.bearings.heads.{name}")
    for name in ("course_speed", "velocity", "velocity_gaussian", "laplace", "mixture", "polar")
}

# Each module is a `ScenarioKind`.
SCENARIOS = {
    "zig": "tma.studies.bearings.scenarios.zig",
    "legs": "tma.studies.bearings.scenarios.legs",
    "tracks": "tma.studies.bearings.scenarios.real_tracks",
    "python": "tma.studies.bearings.scenarios.plugin",
    "recordings": "tma.studies.bearings.scenarios.recorded",
}
