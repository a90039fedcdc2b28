"""Dependencies between models and estimators, validation of estimator settings, and tuning grids."""

import math
from collections.abc import Iterable, Iterator
from copy import deepcopy
from functools import reduce
from itertools import product

from tma.engine.canonical import Json, hash_json
from tma.errors import Diagnostic, Refusal
from tma.plan import lint
from tma.plan.document import Document, KeyPath, Span
from tma.plan.schema import strip_defaults
from tma.plan.schema_errors import check_schema, validate_document
from tma.plan.workspace import Workspace
from tma.studies.bearings.calibration_file import expand_calibration
from tma.studies.bearings.estimator_traits import get_estimator_traits, get_kind_traits
from tma.studies.bearings.kinds import ESTIMATOR_SCHEMA
from tma.studies.bearings.planning.models import lint_split_role
from tma.tracking.filters.defaults import FALLBACK_PROCESS_NOISE_M2_S3, STUDY_EKF_TUNING, resolve_process_noise

BOUND_NAME = "cramer-rao"
MAX_TRIALS = 1000
DECLARED_NOISE_KINDS = (
    "ekf", "ukf", "ckf", "log_polar_ekf", "modified_polar_ekf", "shifted_rayleigh", "range_parameterised", "particle",
)  # fmt: skip
HEADS_WITH_DEVIATIONS = ("velocity_gaussian", "laplace", "mixture", "polar")


def list_estimator_names(settings: Json) -> list[str]:
    return [*settings["models"], *settings["estimators"]]


def get_estimator_inputs(settings: Json, name: str) -> dict[str, str]:
    estimator = settings["estimators"].get(name)
    return {role: estimator[role] for role in get_kind_traits(estimator["kind"]).inputs} if estimator else {}


def include_dependencies(settings: Json, names: Iterable[str]) -> list[str]:
    """Return `names` and, transitively, every estimator whose estimates they take as input."""
    closure = list(dict.fromkeys(names))
    for name in closure:
        closure += [
            source for source in dict.fromkeys(get_estimator_inputs(settings, name).values()) if source not in closure
        ]
    return closure


def is_causal(settings: Json, name: str) -> bool:
    causal_flags = {name: model["network"]["causal"] for name, model in settings["models"].items()}
    causal_flags |= {name: get_estimator_traits(entry).causal for name, entry in settings["estimators"].items()}
    return all(causal_flags.get(source, True) for source in include_dependencies(settings, [name]))


def get_estimator_arguments(estimator: Json) -> Json:
    """Return the settings that determine an estimator's results, given its inputs and anything fitted."""
    reserved_keys = _list_reserved_keys(estimator["kind"])
    return {key: value for key, value in estimator.items() if key not in reserved_keys}


def _list_reserved_keys(kind: str) -> tuple[str, ...]:
    return ("kind", "causal", "fit", "train_split", "validation_split", *get_kind_traits(kind).inputs)


def get_claim_settings(estimator: Json, problem_noise_m2_s3: float) -> Json:
    """Return the settings that enter an estimator's claim. Its inputs and any user code are claimed separately.

    Spends store digests of claims, so a setting is omitted if it has its first released default, even if the default
    has changed since. The same claim then always means the same filter.
    """
    claim = _remove_user_code(get_estimator_arguments(strip_defaults(estimator, ESTIMATOR_SCHEMA)))
    if estimator["kind"] in DECLARED_NOISE_KINDS:
        first_defaults = {"process_noise_m2_s3": FALLBACK_PROCESS_NOISE_M2_S3}
        if not estimator.keys() & {"motion", "acceleration_mps2"}:
            own_noise = estimator.get("process_noise_m2_s3")
            claim["process_noise_m2_s3"] = resolve_process_noise(own_noise, problem_noise_m2_s3)
        if estimator["kind"] == "ekf":
            claim["noise_inflation"] = estimator["noise_inflation"]
            first_defaults = STUDY_EKF_TUNING
        claim = {key: value for key, value in claim.items() if (key, value) not in first_defaults.items()}
    return claim | ({"motion": _remove_user_code(claim["motion"])} if "motion" in claim else {})


def _remove_user_code(settings: Json) -> Json:
    return {key: value for key, value in settings.items() if key not in ("function", "settings")}


def validate_estimator_settings(estimator: Json, caller: str) -> Json:
    """Validate an estimator specified outside a plan, and return its settings with defaults filled in.

    Diagnostics name `caller` as their source.
    """
    document = validate_document(Document.from_arguments(estimator, caller), ESTIMATOR_SCHEMA)
    expand_calibration(document, ())
    return get_estimator_arguments(document.data)


def resolve_estimators(plan: Document, workspace: Workspace) -> Iterator[Diagnostic]:
    settings, used_names = plan.data, {BOUND_NAME: "the Cramér-Rao bound"}
    for group, name in [(kind, name) for kind in ("models", "estimators") for name in settings[kind]]:
        if name.casefold() in used_names:
            message = f"expected a unique name, but '{name}' is also {used_names[name.casefold()]}"
            yield plan.make_diagnostic(
                "name-clash", (group, name), message, "Rename it. Names are compared case-insensitively.", at_key=True
            )
        used_names[name.casefold()] = f"in {group}"
    for name, estimator in settings["estimators"].items():
        keys = ("estimators", name)
        expand_calibration(plan, keys)
        for role, source in get_estimator_inputs(settings, name).items():
            yield from lint.check_reference(plan, (*keys, role), source, "estimator", list_estimator_names(settings))
            if not is_causal(settings, source):
                message = f"'{name}' needs a causal {role}, and '{source}' reads later bearings"
                yield plan.make_diagnostic("not-causal", (*keys, role), message, "Choose a causal estimator.")
        for key, value in estimator.items():
            if (
                isinstance(value, list)
                and key != "turn_rates_deg_s"
                and len(value) == 2
                and isinstance(value[0], int | float)
                and value[0] > value[1]
            ):
                message = f"expected {key} as [lowest, highest], found {value}"
                yield plan.make_diagnostic("ranges-reversed", (*keys, key), message, f"Write {value[::-1]}.")
        for role in ("train", "validation"):
            if "fit" in estimator:
                estimator.setdefault(f"{role}_split", role)
            if f"{role}_split" in estimator:
                yield from lint_split_role(plan, (*keys, f"{role}_split"), role)
        for key in estimator.keys() & {"function", "fit"}:
            yield from lint.resolve_function(plan, (*keys, key), workspace)
        if "function" in estimator.get("motion", {}):
            yield from lint.resolve_function(plan, (*keys, "motion", "function"), workspace)
        network = settings["models"].get(estimator.get("network"))
        if estimator["kind"] == "fused" and network and network["head"] not in HEADS_WITH_DEVIATIONS:
            message = f"'{name}' needs a range standard deviation, and head {network['head']} outputs none"
            yield plan.make_diagnostic(
                "no-uncertainty", (*keys, "network"), message, f"Use {' or '.join(HEADS_WITH_DEVIATIONS)}."
            )


def get_fit_arguments(estimator: Json) -> Json:
    """Return the settings that a user's `fit` function can see."""
    return {key: estimator[key] for key in ("settings", "seed")}


def needs_fit_per_trial(estimator: Json, trials: list[Json]) -> bool:
    return "fit" in estimator and any(
        hash_json(get_fit_arguments(trial["settings"])) != hash_json(get_fit_arguments(estimator)) for trial in trials
    )


def expand_tuning_grid(plan: Document, name: str) -> list[Json]:
    """Return one trial for each combination in the tuning grid: its grid `values` and the resulting `settings`."""
    keys: KeyPath = ("tuning", name, "grid")
    grid, estimator, trials = plan[keys], plan.data["estimators"][name], []
    if (trial_count := math.prod(map(len, grid.values()))) > MAX_TRIALS:
        message = f"expected a grid of at most {MAX_TRIALS:,} trials, found {trial_count:,}"
        raise Refusal(plan.make_diagnostic("too-large", keys, message, "Reduce the number of values in `grid`."))
    for values in (dict(zip(grid, combination, strict=True)) for combination in product(*grid.values())):
        trial_settings = deepcopy(estimator)
        for path, value in values.items():
            *parent_keys, leaf_key = path.split(".")
            parent = reduce(
                lambda node, key: node.get(key) if isinstance(node, dict) else None, parent_keys, trial_settings
            )
            # A stage traces only the user code that the estimator itself names.
            names_code = path in ("function", "motion.function") or (
                path == "motion" and isinstance(value, dict) and "function" in value
            )
            if not isinstance(parent, dict) or names_code or path in _list_reserved_keys(estimator["kind"]):
                message, fix = f"{path} is not a setting that can be tuned", "Use a `sweep:` for it."
                raise Refusal(plan.make_diagnostic("bad-tuning", (*keys, path), message, fix, at_key=True))
            parent[leaf_key] = deepcopy(value)
        spans: dict[KeyPath, Span] = {(): plan.get_span(keys)} | {
            (path,): plan.get_span((*keys, path)) for path in grid
        }
        if schema_violations := list(check_schema(Document(trial_settings, spans, plan.lines), ESTIMATOR_SCHEMA)):
            raise Refusal(*(diagnostic for _, diagnostic in schema_violations))
        trials.append({"values": values, "settings": get_estimator_arguments(trial_settings)})
    return trials
