"""Loading the measurement models that a problem names. A stage that loads a user's model runs user code."""

from collections.abc import Iterable
from dataclasses import MISSING, fields
from pathlib import Path

from tma.engine.canonical import Json
from tma.engine.job import Job
from tma.engine.user_code import load_object, wrap_user_errors
from tma.errors import build_refusal, suggest_choice
from tma.studies.bearings.scenarios.sensor_settings import ELEVATION_MODEL, RANGE_MODEL
from tma.tracking.models.compilation import compile_model
from tma.tracking.models.measurement import Elevation, MeasurementModel, Range
from tma.tracking.observations import Observations

_BUILT_IN_CLASSES = {RANGE_MODEL: Range, ELEVATION_MODEL: Elevation}


def load_models(configs: Iterable[Json], code_root: Path) -> list[MeasurementModel]:
    """Return a checked and compiled model for each of `configs`, which have a `function` and its `settings`."""
    return [_load_model(config["function"], config["settings"], code_root) for config in configs]


def load_stage_models(job: Job, input_alias: str = "data") -> list[MeasurementModel]:
    """Return the models of the split that is the input `input_alias` of `job`."""
    return load_models(job.settings.get("measurement_models", {}).get(input_alias, ()), job.code_root)


def attach_process_noise(job: Job, observations: Observations, input_alias: str = "data") -> Observations:
    """Return `observations` with the problem's declared process noise. A split's files do not store it."""
    return observations._replace(
        process_noise_m2_s3=job.settings.get("declared_process_noise", {}).get(input_alias, 0.0)
    )


def _load_model(reference: str, settings: Json, code_root: Path) -> MeasurementModel:
    model_class = _BUILT_IN_CLASSES.get(reference) or load_object(reference, code_root)
    if not (isinstance(model_class, type) and issubclass(model_class, MeasurementModel)):
        message = f"expected {reference} to be a subclass of tma.tracking.MeasurementModel, found {model_class!r}"
        raise build_refusal("bad-model", message)
    defaults = {field.name: field.default for field in fields(model_class)}
    for name in sorted(settings.keys() - defaults.keys()):
        message = f"expected a field of the dataclass {reference} in `settings`, found '{name}'"
        raise build_refusal("unknown-key", message, suggest_choice(name, defaults))
    for name in (name for name, default in defaults.items() if default is MISSING and name not in settings):
        raise build_refusal("missing-key", f"expected '{name}' in the `settings` of {reference}, found none")
    with wrap_user_errors(f"constructing {reference}"):
        model = model_class(**settings)
    compile_model(model)  # Loading user code from another directory removes this model's module from `sys.modules`.
    return model
