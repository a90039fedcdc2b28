"""Convert validated settings from JSON to the dataclasses that declare them."""

from dataclasses import fields, is_dataclass
from functools import cache
from types import NoneType
from typing import Any, TypeVar, cast, get_args, get_origin, get_type_hints

from tma.engine.canonical import Json
from tma.tracking.settings import list_alternatives

Value = TypeVar("Value")


def build_dataclass(dataclass_type: type[Value], settings: Json) -> Value:
    """Return an instance of `dataclass_type`, ignoring the `settings` for which it has no field."""
    hints = _get_field_types(cast(Any, dataclass_type))
    return dataclass_type(
        **{name: _convert_value(hints[name], value) for name, value in settings.items() if name in hints}
    )


@cache
def _get_field_types(dataclass_type: Any) -> dict[str, Any]:
    hints = get_type_hints(dataclass_type)
    return {field.name: hints[field.name] for field in fields(dataclass_type)}


def _convert_value(hint: Any, value: Any) -> Any:
    """Convert `value` to the type `hint`. A scalar fills a fixed-length tuple, or becomes a 1-tuple otherwise."""
    if value is None:
        return value
    hint = _select_alternative(hint, value)
    origin, type_arguments = get_origin(hint), get_args(hint)
    if origin is tuple:
        length = 1 if ... in type_arguments else len(type_arguments)
        items = value if isinstance(value, list | tuple) else [value] * length
        return tuple(_convert_value(type_arguments[0], item) for item in items)
    if origin is dict:
        return {key: _convert_value(type_arguments[1], item) for key, item in value.items()}
    if isinstance(value, dict) and isinstance(hint, type) and is_dataclass(hint):
        return build_dataclass(hint, value)
    return hint(value) if hint in (float, int) else value


def _select_alternative(hint: Any, value: Any) -> Any:
    """Return the member of a union that `value` has: for a mapping, the one that its `kind` names, or else the last."""
    choices = [choice for choice in list_alternatives(hint) if choice is not NoneType]
    if not isinstance(value, dict):
        return choices[0]
    return next((choice for choice in choices if getattr(choice, "kind", "") == value.get("kind")), choices[-1])
