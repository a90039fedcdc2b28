"""The simulator and the estimators, without a plan."""

import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from tma.api.paths import AnyPath
from tma.api.recorded_networks import RecordedNetwork, find_model_directory
from tma.engine.canonical import Json, encode_json, normalise_json
from tma.engine.environment import count_usable_cores
from tma.errors import Refusal, build_refusal, suggest_choice
from tma.plan.document import Document
from tma.plan.workspace import Workspace
from tma.studies.bearings.estimator_factory import build_estimator
from tma.studies.bearings.estimator_traits import list_standalone_kinds
from tma.studies.bearings.planning.estimators import validate_estimator_settings
from tma.studies.bearings.planning.graph_context import get_data_settings
from tma.studies.bearings.planning.measurement_support import check_measurement_support
from tma.studies.bearings.planning.ranges import lint_ranges
from tma.studies.bearings.planning.split_identity import log_shown_split
from tma.studies.bearings.planning.splits import ROLES, resolve_ranges
from tma.studies.bearings.plugin import run_user_function, validate_user_estimates
from tma.studies.bearings.stages.data import build_simulator
from tma.tracking.domain_checks import require_in_domain
from tma.tracking.estimates import Estimates
from tma.tracking.estimator import Estimator
from tma.tracking.observations import Observations
from tma.tracking.settings import Settings
from tma.tracking.truth import Scenarios

_MIN_WORK_PER_CORE_US = 500_000


def simulate(ranges: str | Json, count: int, *, seed: int, split: str = "validation") -> Scenarios:
    """Simulate scenarios, identical to those of a plan with the same `ranges` and `seed`.

    Args:
        ranges: The problem: a name in `registry/ranges/`, or a mapping in the plan's format.
        count: The number of scenarios, from the start of the split.
        seed: The plan's `dataset.seed`.
        split: The name of the split.

    Returns:
        The observations and their truth.

    Example:
        >>> tma.simulate({"extends": "iter3", "bearing_sigma_deg": 2}, 5, seed=7)
        <Scenarios: 5 scenarios, ... rows>
    """
    if count < 1:
        raise build_refusal("out-of-range", f"expected a count of at least 1, found {count}")
    workspace = Workspace.find_enclosing(Path())
    document = Document.from_arguments({}, "tma.simulate")
    document.data["ranges"] = resolve_ranges(normalise_json(ranges), document, workspace)
    if diagnostics := list(lint_ranges(document, ("ranges",), workspace)):
        raise Refusal(*diagnostics)
    role = split if split in ROLES else "validation"
    split_settings = {"size": count, "seed": seed, "role": role, "ranges": document.data["ranges"]}
    log_shown_split(split, split_settings, workspace.root, "`tma.simulate`")
    settings = get_data_settings(split, split_settings)
    return build_simulator(settings, workspace.root)(np.arange(count))


def estimate(
    observations: Observations, kind: AnyPath | Estimator | Callable[..., Estimates], **settings: Any
) -> Estimates:
    """Run an estimator on every scenario.

    Args:
        observations: The scenarios to estimate. A large batch runs on several cores, with the same result.
        kind: A kind that needs only observations, an `Estimator` instance, a function `f(observations, *, rng,
            **settings)` of one scenario, or the path of a record's `models/<name>` or `fitted/<name>`.
        settings: For a kind, its settings as in a plan, with the same defaults. `motion` may also be a `MotionModel`.
            For a function, its keyword arguments and `seed`, which seeds `rng` as in a plan. For `fitted/<name>`,
            `run_code=True` runs the record's code even if it is not the current workspace's own.

    Returns:
        One row for each of `observations.scored_rows`.

    Raises:
        Refusal: If a setting is invalid, or the estimator cannot use all of the observations.
        ValueError: If a column of `observations` is malformed.

    Example:
        >>> estimates = tma.estimate(observations, "least_squares", max_range_km=50)
        >>> errors = abs(estimates.range_m / scenarios.range_m[observations.scored_rows] - 1)
        >>> last_rows = observations.scored_starts[1:] - 1
        >>> print(f"{np.median(errors[last_rows]):.0%}")
        1%
    """
    if isinstance(kind, Estimator):
        _refuse_settings(settings, f"an instance of {type(kind).__name__}")
        return _run_estimator(kind, observations)
    if isinstance(kind, type):
        raise build_refusal(
            "wrong-type", f"expected an Estimator instance, found the class {kind.__name__}", "Call it."
        )
    if callable(kind):
        seed = settings.pop("seed", 0)
        return run_user_function(kind, observations.validate_columns(), seed, settings)
    if (path := Path(str(kind))).parent.name == "fitted":
        from tma.api.recorded_fits import estimate_with_recorded_fit  # Other estimators need no engine.

        run_code = settings.pop("run_code", False)
        _refuse_settings(settings, "a recorded estimator")
        return estimate_with_recorded_fit(observations, path.absolute(), run_code=run_code)
    standalone_kinds = list_standalone_kinds()
    if (kind := str(kind)) not in standalone_kinds and (directory := find_model_directory(kind)):
        _refuse_settings(settings, "a recorded network")
        return RecordedNetwork(directory).estimate(observations)  # As in a plan, they may be outside its domain.
    if kind not in standalone_kinds:
        raise build_refusal(
            "unknown-value",
            f"expected an estimator that needs only observations, found '{kind}'",
            suggest_choice(kind, standalone_kinds) + " Or give a function, or a record's models/NAME or fitted/NAME.",
        )
    return _run_estimator(_build_named_estimator(kind, settings), observations, kind)


def _refuse_settings(settings: Json, subject: str) -> None:
    if settings:
        raise build_refusal("unknown-key", f"expected no settings for {subject}, found {', '.join(settings)}")


def _build_named_estimator(kind: str, settings: Json) -> Estimator:
    motion = settings.get("motion")
    if not isinstance(motion, Settings):
        return _build_cached_estimator(encode_json({"kind": kind, **settings}, indent=None), Path.cwd())
    # A built-in model stands in during validation, so that a kind with no `motion` setting is refused.
    estimator: Any = _build_named_estimator(kind, settings | {"motion": {"kind": "constant_velocity"}})
    return replace(estimator, motion=motion)


@lru_cache
def _build_cached_estimator(settings_json: bytes, code_root: Path) -> Estimator:
    """Build an estimator. It is cached because validating its settings takes longer than filtering 100 scenarios."""
    settings = json.loads(settings_json)
    return build_estimator(settings["kind"], validate_estimator_settings(settings, "tma.estimate"), code_root)


def _run_estimator(estimator: Estimator, observations: Observations, kind: str = "") -> Estimates:
    validated = observations.validate_columns()
    name = kind or type(estimator).__name__
    if error := check_measurement_support(name, kind, estimator.reads, validated.contents, "these observations"):
        raise build_refusal("unread-measurements", *error)
    if estimator.domain:
        require_in_domain(validated, estimator.domain)
    if not type(estimator).__module__.startswith("tma."):  # A user's class may be neither thread-safe nor correct.
        return validate_user_estimates(estimator.estimate(validated), validated)
    validated = validated if estimator.takes_prior else validated._replace(prior=None)
    run = estimator.estimate if estimator.inputs else estimator.compute_estimates  # The latter validates nothing again.
    cores = min(validated.scenarios, int(validated.scenarios * estimator.cost_us / _MIN_WORK_PER_CORE_US))
    if cores < 2 or (cores := min(cores, count_usable_cores())) < 2:
        return run(validated)
    parts = map(validated.take, np.array_split(np.arange(validated.scenarios), cores))
    with ThreadPoolExecutor(cores) as threads:
        return Estimates.concatenate_parts(threads.map(run, parts))
