"""A bearings model: the network, feature set and head, built from one description."""

from functools import partial
from importlib import import_module
from pathlib import Path
from typing import cast

from tma.arrays import Float32s, Ints
from tma.engine.canonical import Json, read_json
from tma.engine.job import import_object
from tma.errors import build_refusal
from tma.learning.network import build_network, load_weights
from tma.plan.typed_settings import build_dataclass
from tma.studies.bearings.network_inputs import NetworkInputs
from tma.studies.bearings.planning.measurement_support import check_measurement_support
from tma.studies.bearings.protocols import FeatureSet, Head, NetworkSettings
from tma.tracking.estimates import Estimates
from tma.tracking.observations import Observations


class Model:
    """`modules` names the backbone, features and head. Features always use the normalisation in `description`."""

    def __init__(self, description: Json, modules: Json, code_root: Path, seed: int = 0) -> None:
        self.description, self.settings = description, build_dataclass(NetworkSettings, description)
        self.feature_set = cast(FeatureSet, import_module(modules["features"]))
        self.head = cast(Head, import_module(modules["head"]))
        shape = description["shape"] | {"code_root": code_root}
        backbone = import_object(modules["backbone"])
        self.network = build_network(backbone, shape, self.feature_set.CHANNELS, self.head.OUTPUTS, seed)
        self._forward = self.network.as_function()

    @staticmethod
    def load(directory: Path, modules: Json, code_root: Path) -> "Model":
        model = Model(read_json(directory / "network.json"), modules, code_root)
        load_weights(model.network, directory / "weights.npz")
        return model

    def build_inputs(self, observations: Observations) -> NetworkInputs:
        return self.feature_set.build_inputs(observations, self.settings.normalisation)

    def count_steps(self, observations: Observations) -> Ints:
        return self.feature_set.count_steps(observations)

    def build_padded_inputs(self, observations: Observations) -> Float32s:
        return self.build_inputs(observations).padded_features

    def estimate(self, observations: Observations) -> Estimates:
        if error := check_measurement_support(
            self.description["model_kind"], "network", (), observations.contents, "these observations"
        ):
            raise build_refusal("unread-measurements", *error)
        if (window_rows := self.network.backbone.window_rows) and self.count_steps(observations).max() > window_rows:
            raise build_refusal(
                "window-too-short",
                f"expected at most window_rows={window_rows} steps per scenario",
                "Use a recurrent model.",
            )
        return self.build_inputs(observations).compute_estimates(
            observations, self._forward, partial(self.head.decode_outputs, network=self.settings)
        )
