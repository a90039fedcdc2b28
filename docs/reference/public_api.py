"""The names, members and fields that the API reference covers."""

import inspect
from dataclasses import fields, is_dataclass
from functools import cached_property
from typing import Any

import tma
from tma import tracking
from tma.engine.job import import_object
from tma.tracking import association

# These are not exported, but users get them as results or pass their fields as keywords.
RELATED_TYPES = {
    "tma.api.comparison": ["Comparison"],
    "tma.api.execution": ["StageResult"],
    "tma.api.reproduction": ["Reproduction"],
    "tma.api.unlabelled_solver": ["UnlabelledSolutions"],
    "tma.engine.cache_resolver": ["Forecast"],
    "tma.engine.garbage_collection": ["Garbage"],
    "tma.errors": ["Diagnostic"],
    "tma.recordings.answers": ["ContactSolutions"],
    "tma.recordings.calibration": ["SensorCalibration"],
    "tma.recordings.closest_approach": ["ClosestApproach"],
    "tma.recordings.position": ["Position", "Region"],
    "tma.recordings.read_options": ["ReadOptions"],
    "tma.recordings.solution": [
        *("ConstantVelocityFit", "SensorFit", "SolutionErrors", "SolutionLeg", "SolutionTrack", "SolutionWarning"),
        "TargetState",
    ],
    "tma.recordings.solver_options": ["SolverOptions"],
}
RELATED_SECTION = "Result and option types"
# The members of these classes are for tma itself. Only their fields are public.
CLASSES_WITHOUT_MEMBERS = (
    "GnnTracker",
    "JpdaTracker",
    "PdaTracker",
    "Plan",
    "ReadOptions",
    "Recording",
    "TrainingDomain",
)
MEMBER_TYPES = (property, cached_property, staticmethod)


def is_function(item: Any) -> bool:
    return inspect.isfunction(inspect.unwrap(item))


def collect_sections() -> dict[str, dict[str, Any]]:
    """Return the objects of each section by name, functions first. One that two modules export is in the first."""
    sections, listed = {}, set[str]()
    for module in (tma, tracking, association):
        items = {name: getattr(module, name) for name in sorted(module.__all__) if name not in listed}
        sections[module.__name__] = dict(sorted(items.items(), key=lambda item: not is_function(item[1])))
        listed |= items.keys()
    related = {name: import_object(f"{module}:{name}") for module, names in RELATED_TYPES.items() for name in names}
    return sections | {RELATED_SECTION: dict(sorted(related.items()))}


ITEMS = {name: item for section in collect_sections().values() for name, item in section.items()}
CLASSES = [item for item in ITEMS.values() if inspect.isclass(item)]


def list_public_bases(cls: type) -> list[type]:
    """Return the nearest base classes that have their own entry."""
    bases = [base for base in cls.__mro__[1:] if base in CLASSES]
    return [base for base in bases if not any(other is not base and issubclass(other, base) for other in bases)]


def collect_members(cls: type) -> dict[str, Any]:
    """Return the methods and properties that have a docstring, except those that a public base class has."""
    if cls.__name__ in CLASSES_WITHOUT_MEMBERS:
        return {}
    bases, members = list_public_bases(cls), {}
    for owner in reversed([owner for owner in cls.__mro__ if owner.__module__.startswith("tma.")]):
        for name, member in vars(owner).items():
            is_member = inspect.isfunction(member) or isinstance(member, MEMBER_TYPES)
            is_inherited = any(hasattr(base, name) for base in bases)
            if is_member and member.__doc__ and not name.startswith("_") and not is_inherited:
                members[name] = inspect.unwrap(member)
    return members


def list_field_names(cls: type) -> list[str]:
    return [field.name for field in fields(cls)] if is_dataclass(cls) else list(getattr(cls, "_fields", ()))
