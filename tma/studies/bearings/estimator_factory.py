"""Construction of the `Estimator` that a kind and its settings describe, for plans, `tma.estimate` and `tma solve`."""

from dataclasses import MISSING, dataclass
from pathlib import Path
from typing import Any

from tma.engine.canonical import Json
from tma.engine.job import import_object
from tma.engine.user_code import load_function, wrap_user_errors
from tma.errors import build_refusal
from tma.plan.typed_settings import build_dataclass
from tma.studies.bearings.kinds import ESTIMATORS, FUNCTION_SCHEMA
from tma.tracking.estimator import Estimator
from tma.tracking.kinds import MOTION_MODELS
from tma.tracking.settings import Settings, declare_setting


@dataclass(frozen=True)
class UserMotionSettings(Settings):
    """Your own subclass of `tma.tracking.MotionModel`."""

    function: str = declare_setting(MISSING, "The class.", ref=FUNCTION_SCHEMA)
    settings: Json = declare_setting({}, "Its fields.")


def build_estimator(
    kind: str, settings: Json, code_root: Path = Path(), fit_directory: Path | None = None
) -> Estimator:
    """Return the estimator of `kind` with validated `settings`. Those that are omitted take their defaults.

    Users' code is loaded relative to `code_root`. `fit_directory` is the output directory of a user's `fit` function.
    """
    arguments = settings | {"code_root": code_root.absolute(), "fit_directory": fit_directory}
    if "motion" in settings:
        arguments["motion"] = _build_motion_model(settings["motion"], code_root.absolute())
    return build_dataclass(import_object(ESTIMATORS[kind]), arguments)


def _build_motion_model(motion: Json, code_root: Path) -> Any:
    if motion["kind"] in MOTION_MODELS:
        return build_dataclass(import_object(MOTION_MODELS[motion["kind"]]), motion)
    from tma.tracking.models.motion import MotionModel  # It imports Numba, which a user's estimator does not need.

    user = build_dataclass(UserMotionSettings, motion)
    model_class = load_function(user.function, code_root)
    with wrap_user_errors(f"constructing {user.function}"):
        model = model_class(**user.settings)
    if not isinstance(model, MotionModel):
        message = f"expected {user.function} to be a subclass of MotionModel, found {type(model).__name__}"
        raise build_refusal("bad-model", message, "Derive it from tma.tracking.MotionModel.")
    return model
