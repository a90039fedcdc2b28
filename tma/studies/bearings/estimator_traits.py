"""Each kind's traits, read from a generated file so that planning imports no estimator."""

from functools import cache
from pathlib import Path

from tma.engine.canonical import Json, read_json
from tma.studies.bearings.kinds import ESTIMATORS, FIT_FUNCTIONS
from tma.tracking.domain import TrainingDomain
from tma.tracking.traits import Traits

TRAITS_FILE = Path(__file__).with_suffix(".json")  # `make reference` writes it.


@cache
def get_kind_traits(kind: str) -> Traits:
    values = _convert_lists(_load_traits_file()[kind])
    if values["domain"]:
        values["domain"] = TrainingDomain(**_convert_lists(values["domain"]))
    return Traits(**values)


def get_estimator_traits(estimator: Json) -> Traits:
    """Return the traits of a plan's estimator, which depend on its kind and its settings."""
    return get_kind_traits(estimator["kind"]).apply_settings(**estimator)


@cache
def list_standalone_kinds() -> tuple[str, ...]:
    """Return the kinds that need only observations, and so can run without a plan."""
    needs_plan = (*FIT_FUNCTIONS, "python")
    return tuple(kind for kind in ESTIMATORS if not (get_kind_traits(kind).inputs or kind in needs_plan))


def _convert_lists(values: Json) -> Json:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}


@cache
def _load_traits_file() -> Json:
    return read_json(TRAITS_FILE)
