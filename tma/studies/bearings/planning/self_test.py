"""Build the stage for gate G0, the self-test that precedes all training."""

from functools import cache

from tma.engine.canonical import Json
from tma.engine.stage import Stage
from tma.package_data import REGISTRY
from tma.plan.document import Document
from tma.plan.schema import fill_defaults
from tma.plan.workspace import Workspace
from tma.studies.bearings.kinds import ESTIMATOR_SCHEMA, ESTIMATORS, SCENARIOS
from tma.studies.bearings.planning.estimators import get_estimator_arguments
from tma.studies.bearings.planning.problem_properties import ProblemProperties
from tma.studies.bearings.planning.splits import resolve_ranges
from tma.tracking.contents import HEIGHT, MEASUREMENTS
from tma.tracking.filters.defaults import STUDY_EKF_TUNING

NOISE_FREE_SETTINGS = {"bearing_sigma_deg": 0, "dropout_share": 0, "correlated_error": []}
FILTER_BY_KIND = {"ekf": "ekf", "imm": "imm", "fused": "imm"}
_RETAINED_SENSOR_KEYS = ("platform", "bearings", "interval_s", "offset_s")
_NOISE_FREE_MEASUREMENTS: Json = {
    "frequency": {"sigma_hz": 0},
    "range": {"sigma_m": 0, "dropout_share": 0},
    "elevation": {"sigma_deg": 0, "dropout_share": 0},
}


def build_self_test_stage(settings: Json) -> Stage:
    """Return the G0 stage, which checks the plan's `zig` problem and `legs` sensors, if any, and its filters.

    A `zig` problem with other measurements or heights has only its sensors checked. G0 never runs a user's model.
    """
    splits = sorted(settings["dataset"]["splits"].values(), key=lambda split: split["role"] != "train")
    problems, manoeuvring = [split["ranges"] for split in splits], _remove_noise(_load_standard_problem())
    kinds = sorted(
        {
            FILTER_BY_KIND[estimator_settings["kind"]]
            for estimator_settings in settings["estimators"].values()
            if estimator_settings["kind"] in FILTER_BY_KIND
        }
    )
    solvable = [
        ranges
        for ranges in problems
        if ranges["kind"] == "zig" and not ProblemProperties(ranges).contents & {MEASUREMENTS, HEIGHT}
    ]
    stage_settings = {
        "problem": next(map(_remove_noise, solvable), manoeuvring),
        "manoeuvring": manoeuvring,
        "filters": {kind: _get_filter_settings(kind) for kind in kinds},
    }
    others = [ranges for ranges in problems if ranges["kind"] in ("zig", "legs") and ranges not in solvable]
    for ranges in [ranges for ranges in others if "sensors" in ranges][:1]:
        stage_settings["legs"] = _remove_noise(ranges)
    return Stage(
        "gate/G0",
        "tma.studies.bearings.stages.self_test:run_self_test",
        stage_settings,
        selected_code=(*(ESTIMATORS[kind] for kind in kinds), SCENARIOS["zig"], SCENARIOS["legs"]),
        cost_s=1,
        warmup_function="tma.studies.bearings.stages.jit_warmup:precompile_kernels",
        labels={"gate": "G0", "split": "noise-free"},
        recorded={"verdict.json": "verdicts/G0{cell}.json"},
    )


def _get_filter_settings(kind: str) -> Json:
    """Return the original study's tuning, for which the limits of G0 were set."""
    tuning = STUDY_EKF_TUNING if kind == "ekf" else {}
    return get_estimator_arguments(fill_defaults({"kind": kind, **tuning}, ESTIMATOR_SCHEMA))


@cache
def _load_standard_problem() -> Json:
    return resolve_ranges("phase4", Document.from_arguments({}, "G0"), Workspace(REGISTRY.parent))


def _remove_noise(ranges: Json) -> Json:
    noise_free = {
        key: value for key, value in ranges.items() if key not in ("process_noise_m2_s3", "prior")
    } | NOISE_FREE_SETTINGS
    if "sensors" in ranges:
        noise_free["sensors"] = {
            name: {key: sensor[key] for key in _RETAINED_SENSOR_KEYS if key in sensor}
            | {key: sensor[key] | overrides for key, overrides in _NOISE_FREE_MEASUREMENTS.items() if key in sensor}
            for name, sensor in ranges["sensors"].items()
        }
    return noise_free
