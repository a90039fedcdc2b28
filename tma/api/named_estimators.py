"""The estimator that `tma solve` runs for a kind, a user's function or a recorded network, with its settings."""

from tma.api.recorded_networks import RecordedNetwork, find_model_directory
from tma.engine.canonical import Json
from tma.errors import build_refusal, suggest_choice
from tma.plan.schema import fill_defaults
from tma.recordings.estimation import DEFAULT_MODEL
from tma.studies.bearings.estimator_factory import build_estimator
from tma.studies.bearings.estimator_traits import list_standalone_kinds
from tma.studies.bearings.kinds import ESTIMATOR_SCHEMA, ESTIMATORS, MODELS
from tma.studies.bearings.planning.estimators import validate_estimator_settings
from tma.tracking import Estimator
from tma.tracking.filters.defaults import STUDY_EKF_TUNING

# The other estimators' prior for an unknown target. It overrides the defaults, which suit the study's plans.
BROAD_PRIOR_SETTINGS: Json = {
    "max_range_km": 1000,
    "max_speed_kt": 100,
    "initial_range_km": [0.3, 130],
    "target_speed_kt": [0, 42],
    "starting_ranges": 24,
    "starting_speeds": 3,
    "hypotheses": 768,
    "manoeuvres": {
        "begin": "any_time",
        "per_hour": 1,
        "rate_weight": 0.3,
        "apart_s": 30,
        "turn_deg": [10, 170],
        "turn_rate_deg_s": [0.2, 2.5],
        "speed_change_in_turn_share": 0.45,
        "speed_change_sd_kt": 9,
    },
}


def build_named_estimator(estimator: str, settings: Json) -> tuple[str, Estimator]:
    """Return the name that the solution reports, and the estimator."""
    if directory := find_model_directory(estimator):
        if not (network := RecordedNetwork(directory)).domain:
            message = (
                f"expected a network trained on a zig problem, or with `steps` on tracks, found '{directory.name}'"
            )
            raise build_refusal(
                "unknown-conditions", message, "Only then can a recording be compared with its training."
            )
        return directory.name, network
    plan_settings = _build_plan_settings(estimator, settings)
    return estimator, build_estimator(plan_settings["kind"], validate_estimator_settings(plan_settings, "settings"))


def _build_plan_settings(name: str, settings: Json) -> Json:
    """Return the entry of a plan's `estimators` that `tma solve` runs for `name` and the user's `settings`."""
    if ":" in name:
        return {"kind": "python", "function": name, "settings": settings}
    if name in ("reconstruction", "adaptive"):
        defaults = {"effort": DEFAULT_MODEL.effort, "refit_outliers": DEFAULT_MODEL.refit_outliers}
        return defaults | settings | {"kind": "adaptive"}
    if name not in (standalone_kinds := list_standalone_kinds()):
        fix = suggest_choice(name, standalone_kinds) + " Or give file.py:function, or a record's models/NAME."
        if name in ESTIMATORS or name in MODELS:
            message = f"estimator '{name}' must be trained or composed from other estimators, which requires a plan"
            raise build_refusal("needs-training", message, fix)
        raise build_refusal("unknown-estimator", f"unknown estimator '{name}'", fix)
    defaults = fill_defaults({"kind": name}, ESTIMATOR_SCHEMA)
    broad_prior = {key: value for key, value in BROAD_PRIOR_SETTINGS.items() if key in defaults}
    if name == "ekf" and "process_noise_m2_s3" not in settings:  # A recording declares none, and its target may turn.
        broad_prior |= STUDY_EKF_TUNING
    return _merge_settings(broad_prior, settings) | {"kind": name}


def _merge_settings(base: Json, overrides: Json) -> Json:
    nested = {key for key in overrides if isinstance(overrides[key], dict) and isinstance(base.get(key), dict)}
    return base | overrides | {key: _merge_settings(base[key], overrides[key]) for key in nested}
