"""Generate JSON Schemas from dataclasses whose fields are made by `declare_setting`."""

import inspect
from collections.abc import Mapping
from dataclasses import MISSING, Field, dataclass, field, fields, is_dataclass
from types import NoneType
from typing import Any, Literal, get_args, get_origin, get_type_hints

from tma.engine.canonical import Json
from tma.tracking.settings import NUMBER_LIMITS, list_alternatives

_JSON_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string"}
_GENERATOR_OPTIONS = ("description", "allow_scalar", "fill_default", "ref", "upper_limits")


@dataclass(frozen=True)
class SchemaGenerator:
    """`references` maps a type to the URI of its own schema, which is referenced wherever the type occurs."""

    references: Mapping[Any, str] = field(default_factory=dict)

    def build_class_schema(self, settings_class: type) -> Json:
        """Return the schema of a dataclass, described by the first line of its docstring."""
        description = inspect.cleandoc(settings_class.__doc__ or "").partition("\n")[0]
        return {"description": description, **self._build_object_schema(settings_class)}

    def build_union_schema(self, classes: Mapping[str, type]) -> Json:
        """Return the schema of a mapping whose `kind` selects one of `classes`."""
        branches = []
        for kind, settings_class in classes.items():
            schema = self.build_class_schema(settings_class)
            branches.append(schema | {"properties": {"kind": {"const": kind}, **schema["properties"]}})
        return {"type": "object", "required": ["kind"], "oneOf": branches}

    def _build_object_schema(self, settings_class: type) -> Json:
        """Return the schema of the declared fields. Any other field cannot be set in a plan."""
        hints, settings = get_type_hints(settings_class), _list_declared_fields(settings_class)
        required = [setting.name for setting in settings if _get_default(setting) is MISSING]
        return {
            "type": "object",
            "additionalProperties": False,
            **({"required": required} if required else {}),
            "properties": {
                setting.name: self._build_field_schema(setting, hints[setting.name]) for setting in settings
            },
        }

    def _build_field_schema(self, setting: Field[Any], hint: Any) -> Json:
        metadata, default = setting.metadata, _get_default(setting)
        keywords = {_to_camel_case(name): value for name, value in metadata.items() if name not in _GENERATOR_OPTIONS}
        limits = {key: keywords.pop(key) for key in map(_to_camel_case, NUMBER_LIMITS) if key in keywords}
        schema = {"$ref": metadata["ref"], **limits} if "ref" in metadata else self._build_type_schema(hint, limits)
        if upper_limits := metadata.get("upper_limits"):
            lower, upper = schema.pop("items"), {_to_camel_case(name): limit for name, limit in upper_limits.items()}
            schema["prefixItems"] = [lower, {"type": lower["type"], **upper}]
        if metadata.get("allow_scalar") and "items" in schema:
            schema |= schema["items"] | {"type": [schema["items"]["type"], "array"]}
        if default is not MISSING and default is not None and metadata.get("fill_default", True):
            keywords["default"] = _encode_default(default)
        return {"description": metadata["description"], **schema, **keywords}

    def _build_type_schema(self, hint: Any, limits: Json) -> Json:
        """Return the schema of an annotation. `limits` apply to the numbers in it."""
        choices = [choice for choice in list_alternatives(hint) if choice is not NoneType]
        if len(choices) > 1:
            return self._build_choice_schema(choices)
        hint = choices[0]
        origin, arguments = get_origin(hint), get_args(hint)
        if hint in self.references:
            return {"$ref": self.references[hint]}
        if hint in _JSON_TYPES:
            return {"type": _JSON_TYPES[hint], **limits}
        if origin is Literal:
            return {"enum": list(arguments)}
        if origin is tuple and len(set(arguments) - {...}) == 1:
            length = {} if ... in arguments else {"minItems": len(arguments), "maxItems": len(arguments)}
            return {"type": "array", "items": self._build_type_schema(arguments[0], limits), **length}
        if origin is dict:
            values = (
                {} if arguments[1] is Any else {"additionalProperties": self._build_type_schema(arguments[1], limits)}
            )
            return {"type": "object", **values}
        if isinstance(hint, type) and is_dataclass(hint):
            return self._build_object_schema(hint)
        raise TypeError(f"cannot generate a JSON Schema for the annotation {hint}")

    def _build_choice_schema(self, choices: list[Any]) -> Json:
        """Return the schema of a union of scalar types, of dataclasses with a `kind`, or `Literal[...] | Class`."""
        if all(choice in _JSON_TYPES for choice in choices):
            return {"type": [_JSON_TYPES[choice] for choice in choices]}
        if get_origin(choices[0]) is Literal:
            names, mapping = (self._build_type_schema(choice, {}) for choice in choices)
            return mapping | {"type": ["string", "object"], "if": {"type": "string"}, "then": names}
        return self.build_union_schema({choice.kind: choice for choice in choices})


def _list_declared_fields(settings_class: Any) -> list[Field[Any]]:
    return [setting for setting in fields(settings_class) if "description" in setting.metadata]


def _get_default(setting: Field[Any]) -> Any:
    return setting.default if setting.default_factory is MISSING else setting.default_factory()


def _encode_default(value: Any) -> Any:
    """Return `value` as JSON. A dataclass lists only the settings that differ from its class's defaults."""
    if is_dataclass(value):
        pairs = ((setting, getattr(value, setting.name)) for setting in _list_declared_fields(value))
        return {setting.name: _encode_default(item) for setting, item in pairs if not _is_default(item, setting)}
    return list(map(_encode_default, value)) if isinstance(value, tuple) else value


def _is_default(value: Any, setting: Field[Any]) -> bool:
    default = _get_default(setting)
    return value == default or (isinstance(value, tuple) and set(value) == {default})


def _to_camel_case(name: str) -> str:
    first, *others = name.split("_")
    return first + "".join(word.title() for word in others)
