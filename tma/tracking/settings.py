"""Settings as dataclass fields. Each is declared once, with its type, default, limits and description.

The JSON Schemas of plans, and so the reference, are generated from these declarations. Plan validation imports this
module and must start quickly, so it does not import NumPy.
"""

import operator
from collections.abc import Iterable
from dataclasses import Field, dataclass, field, fields
from numbers import Integral, Real
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

from tma.errors import build_refusal

NUMBER_LIMITS = {
    "minimum": (operator.ge, "at least"),
    "exclusive_minimum": (operator.gt, "more than"),
    "maximum": (operator.le, "at most"),
    "exclusive_maximum": (operator.lt, "less than"),
}
_LENGTH_LIMITS = {"min_items": (operator.ge, "at least"), "max_items": (operator.le, "at most")}


def declare_setting(default: Any, description: str, **constraints: object) -> Any:
    """Declare a field of an estimator or a model, which is validated when the instance is constructed.

    Args:
        default: The default value, or `dataclasses.MISSING` for a required setting.
        description: Its meaning, for schemas and the reference.
        constraints: JSON Schema keywords in snake case. `minimum`, `exclusive_minimum`, `maximum` and
            `exclusive_maximum` apply to a number, or to each number of a tuple. There are four others. `upper_limits`
            has the limits of the second number of a `Span`, where they differ from the first's. With
            `allow_scalar=True`, one number stands for a tuple of that number. With `fill_default=False`, the default is
            omitted from the schema, so it is never written into a plan. `ref` is the URI of a schema that replaces the
            one that the annotation implies.

    Returns:
        A dataclass field.

    Example:
        >>> @dataclass(frozen=True)
        ... class ScaledRange(tracking.Range):
        ...     scale: float = tracking.declare_setting(1, "Multiplies the range.", exclusive_minimum=0)
        >>> ScaledRange(scale=0)
        Traceback (most recent call last):
        tma.errors.Refusal: out-of-range: expected ScaledRange.scale of more than 0, found 0.0
    """
    metadata = {"description": description, **constraints}
    if isinstance(default, dict):
        return field(default_factory=default.copy, metadata=metadata)
    return field(default=default, metadata=metadata)


@dataclass(frozen=True)
class Settings:
    """A frozen dataclass that checks its declared fields when it is constructed, and raises `tma.Refusal`."""

    def __post_init__(self) -> None:
        for setting in (setting for setting in fields(self) if setting.metadata):
            given = getattr(self, setting.name)
            value = _convert_value(given, setting.type, bool(setting.metadata.get("allow_scalar")))
            object.__setattr__(self, setting.name, value)
            if not _is_default(given, setting):  # A default may lie outside the limits, to mean that nothing is set.
                _check_value(f"{type(self).__name__}.{setting.name}", value, setting)


def list_alternatives(hint: Any) -> tuple[Any, ...]:
    """Return the members of the union `hint`, or `hint` alone if it is not a union."""
    return get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)


def _convert_value(value: Any, hint: Any, allow_scalar: bool = False) -> Any:
    """Convert a sequence to a tuple, which is hashable, and an integer to a float, so that kernels compile once."""
    for choice in list_alternatives(hint):
        arguments = get_args(choice)
        if get_origin(choice) is tuple and allow_scalar and isinstance(value, Real):
            value = (value,) * (1 if ... in arguments else len(arguments))
        if get_origin(choice) is tuple and isinstance(value, Iterable) and not isinstance(value, str | dict):
            return tuple(_convert_value(item, arguments[0]) for item in value)
        if choice is float and isinstance(value, Real):
            return float(value)
    return tuple(value) if isinstance(value, list) else value


def _is_default(value: Any, setting: Field[Any]) -> bool:
    """Return whether `value` is the default, or the tuple that it converts to, which `dataclasses.replace` passes."""
    is_converted = isinstance(value, tuple) and value == _convert_value(
        setting.default, setting.type, allow_scalar=True
    )
    return value is setting.default or is_converted


def _check_value(name: str, value: Any, setting: Field[Any]) -> None:
    if not _has_type(value, setting.type):
        code = "unknown-value" if get_origin(setting.type) is Literal else "wrong-type"
        raise build_refusal(code, f"expected {name} to be {_format_type(setting.type)}, found {value!r}")
    items, constraints = value if isinstance(value, tuple) else (value,), setting.metadata
    for index, item in enumerate(items):
        if isinstance(item, Real):
            limits = constraints.get("upper_limits", constraints) if index == 1 else constraints
            if violated := _find_violated_limit(item, NUMBER_LIMITS, limits):
                raise build_refusal("out-of-range", f"expected {name} of {violated}, found {value}")
    if isinstance(value, tuple) and (violated := _find_violated_limit(len(value), _LENGTH_LIMITS, constraints)):
        raise build_refusal("out-of-range", f"expected {name} of {violated} items, found {len(value)}")


def _find_violated_limit(number: Any, rules: Any, limits: Any) -> str | None:
    for keyword, (compare, words) in rules.items():
        if keyword in limits and not compare(number, limits[keyword]):
            return f"{words} {limits[keyword]}"
    return None


def _has_type(value: Any, hint: Any) -> bool:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return any(_has_type(value, argument) for argument in arguments)
    if origin is Literal:
        return isinstance(value, str | Real) and value in arguments
    if origin is tuple and isinstance(value, tuple):
        hints = arguments[:1] * len(value) if ... in arguments else arguments
        return len(hints) == len(value) and all(map(_has_type, value, hints))
    if hint is bool:
        return not isinstance(value, Iterable) and value in (False, True)
    expected = {int: Integral, float: Real}.get(hint, origin or hint)
    return hint is Any or not isinstance(expected, type) or isinstance(value, expected)


def _format_type(hint: Any) -> str:
    if get_origin(hint) is Literal:
        return f"one of {get_args(hint)}"
    return f"of type {hint.__name__ if isinstance(hint, type) else hint}"
