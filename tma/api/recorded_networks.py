"""A network in a record, as an estimator."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tma.engine.canonical import Json
from tma.engine.variant_names import get_base_name
from tma.errors import build_refusal, suggest_choice
from tma.evidence.records import Record
from tma.evidence.verification import load_verified_record
from tma.studies.bearings.kinds import FEATURE_SETS
from tma.studies.bearings.planning.training import get_network_modules
from tma.studies.bearings.training_domain import build_training_domain
from tma.tracking import Estimates, Estimator, Observations, TrainingDomain

if TYPE_CHECKING:
    from tma.studies.bearings.models import Model


def find_model_directory(estimator: str) -> Path | None:
    """Return the directory if `estimator` has the form of a record's `models/<name>`, and otherwise None."""
    directory = Path(estimator).absolute()
    return directory if directory.parent.name == "models" and ":" not in directory.name else None


@dataclass(frozen=True)
class RecordedNetwork(Estimator):
    """The built-in network in `directory`, which is a record's `models/<name>`."""

    directory: Path

    def __post_init__(self) -> None:
        super().__post_init__()
        name = self.directory.name
        if name not in (models := self._record.models):
            message = f"record {self._record.name} has no model '{name}'"
            raise build_refusal("unknown-estimator", message, suggest_choice(name, models))
        if self._description.get("model_kind", "python") == "python" or "feature_set" not in self._description:
            message = f"expected a built-in network that reads bearings, found '{name}'"
            raise build_refusal("unknown-conditions", message, "Name it as a frozen `parent` in a plan.")
        vars(self).update(causal=self._description["causal"])

    @cached_property
    def domain(self) -> TrainingDomain | None:  # type: ignore[override]
        """The conditions of its training, or None if the record does not determine them."""
        ranges = self._get_training_ranges()
        return build_training_domain(ranges, needs_regular_rows=self._needs_regular_rows) if ranges else None

    def compute_estimates(self, observations: Observations) -> Estimates:
        """Run the network as a plan would: on any observations with a compatible sampling interval."""
        if self._needs_regular_rows:
            steps_s = np.delete(np.diff(observations.time_s), observations.starts[1:-1] - 1)
            if not np.allclose(steps_s, interval_s := self._description["interval_s"], rtol=0.05):
                message = f"the network needs a row every {interval_s:g} s, with bearing_rad=NaN for a missing bearing"
                raise build_refusal("interval-mismatch", message, "Or train it with `feature_set: steps`.")
        has_any_origin = self._get_training_ranges().get("kind") == "python"  # A user's scenario function chose it.
        return self._model.estimate(observations if has_any_origin else _translate_to_origin(observations))

    @property
    def _needs_regular_rows(self) -> bool:
        return not FEATURE_SETS[self._description["feature_set"]].bins_rows

    @cached_property
    def _record(self) -> Record:
        return load_verified_record(self.directory.parents[1])

    @cached_property
    def _description(self) -> Json:
        return self._record.read(f"models/{self.directory.name}/network.json")

    @cached_property
    def _model(self) -> "Model":
        from tma.studies.bearings.models import Model  # TensorFlow takes seconds to import.

        return Model.load(self.directory, get_network_modules(self._description), self._record.workspace)

    def _get_training_ranges(self) -> Json:
        """Return the training split's ranges, or {} for a frozen model. A swept model is named `name@value+value`."""
        (name, _, values), cells = self.directory.name.partition("@"), self._record.plan["cells"]
        matching = (cell for cell in cells if set(values.split("+")) <= {"", *cell["labels"].values()})
        settings = next(matching, cells[0])["settings"]
        model = settings["models"][get_base_name(name)]
        return {} if model["frozen"] else settings["dataset"]["splits"][model["train_split"]]["ranges"]


def _translate_to_origin(observations: Observations) -> Observations:
    """Make positions and times relative to each scenario's first row, as some features assume from the simulator."""
    first_rows = np.repeat(observations.starts[:-1], observations.lengths)
    time_s, x_m, y_m = (
        column - column[first_rows] for column in (observations.time_s, observations.own_x_m, observations.own_y_m)
    )
    return observations._replace(time_s=time_s, own_x_m=x_m, own_y_m=y_m, sensors=None)
