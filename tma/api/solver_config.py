"""Construction of a `SolverConfig` from an estimator's name and settings."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tma.engine.canonical import Json
from tma.errors import build_refusal
from tma.recordings.estimation import DEFAULT_MODEL
from tma.recordings.pipeline import SolverConfig
from tma.recordings.solver_options import SolverOptions
from tma.tracking import Adaptive, Estimates, Estimator, Observations, Reconstruction

EstimatorChoice = str | Estimator | Callable[..., Estimates]
DEFAULT_ESTIMATOR = "reconstruction"


@dataclass(frozen=True)
class FunctionEstimator(Estimator):
    """A function of observations, as an estimator."""

    function: Callable[[Observations], Estimates]

    def compute_estimates(self, observations: Observations) -> Estimates:
        return self.function(observations)


def build_solver_config(
    estimator: EstimatorChoice, settings: Mapping[str, Any] | None, options: Mapping[str, Any], history: bool = False
) -> tuple[SolverConfig, dict[str, Any]]:
    """Validate the arguments of `tma.solve` and build its estimator. Also return the `options` that are for reading."""
    names = {field.name for field in fields(SolverOptions)} - {"calibrated_sensors"}
    declared = {name: value for name, value in options.items() if name in names}
    if declared.get("calibration") is not None:
        from tma.studies.bearings.calibration_file import load_calibration

        declared["calibrated_sensors"] = load_calibration(Path(declared["calibration"]))
    name, instance = _resolve_estimator(estimator, dict(settings or {}))
    config = SolverConfig(name, instance, SolverOptions(**declared), history)
    return config, {name: value for name, value in options.items() if name not in names}


def _resolve_estimator(estimator: EstimatorChoice, settings: Json) -> tuple[str, Estimator]:
    """Return the name that the solution reports, and the estimator."""
    if isinstance(estimator, Estimator):
        if settings:
            message = f"expected no settings for an instance of {type(estimator).__name__}, found {', '.join(settings)}"
            raise build_refusal("unknown-key", message)
        name = type(estimator).__name__
        if isinstance(estimator, Reconstruction):  # Their fits are the same, and `history` needs the causal one.
            return name, Adaptive(**{field.name: getattr(estimator, field.name) for field in fields(estimator)})
        return name, estimator
    if callable(estimator):
        function = partial(estimator, rng=np.random.default_rng(0), **settings)
        return getattr(estimator, "__name__", "function"), FunctionEstimator(function)
    if estimator == DEFAULT_ESTIMATOR and not settings:
        return estimator, DEFAULT_MODEL
    from tma.api.named_estimators import build_named_estimator  # It imports the plans' schemas, which takes 0.15 s.

    return build_named_estimator(estimator, settings)
