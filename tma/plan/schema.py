"""Check values against the JSON Schemas, and fill in the defaults that they declare."""

from collections.abc import Iterator
from copy import deepcopy
from functools import cache
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators
from referencing import Registry
from referencing.jsonschema import DRAFT202012

from tma.engine.canonical import Json, read_json
from tma.package_data import SCHEMAS

_BASE_URI = "file:///schemas/"


@cache
def _load_schema_registry() -> Registry[Any]:
    files = {file.relative_to(SCHEMAS).as_posix(): read_json(file) for file in SCHEMAS.rglob("*.json")}
    for schema in files.values():
        del schema["$schema"]  # Otherwise jsonschema reverts to its default `oneOf` validator for this file.
    return (
        Registry()
        .with_resources((_BASE_URI + name, DRAFT202012.create_resource(s)) for name, s in files.items())
        .crawl()
    )


def _select_branch(value: Any, branches: list[Json]) -> Json:
    """Select the `oneOf` branch by `kind`, so that errors from the other branches are not reported."""
    kinds = [branch["properties"]["kind"]["const"] for branch in branches]
    kind = value.get("kind") if isinstance(value, dict) else None
    return branches[kinds.index(kind)] if kind in kinds else {"properties": {"kind": {"enum": kinds}}}


def _validate_one_of(validator: Any, branches: list[Json], value: Any, _: Json) -> Iterator[ValidationError]:
    return validator.descend(value, _select_branch(value, branches))


_Validator = validators.extend(Draft202012Validator, {"oneOf": _validate_one_of})  # type: ignore[no-untyped-call]


def iter_schema_errors(value: Any, schema: str) -> Iterator[ValidationError]:
    """Validate `value`. `schema` is a path under `schemas/`, with an optional JSON pointer."""
    return iter(_Validator({"$ref": _BASE_URI + schema}, registry=_load_schema_registry()).iter_errors(value))


def fill_defaults(value: Any, schema: str) -> Any:
    filled = deepcopy(value)
    for mapping, defaults in _iter_mappings(filled, {"$ref": _BASE_URI + schema}, _load_schema_registry().resolver()):
        mapping |= {key: deepcopy(default) for key, default in defaults.items() if key not in mapping}
    return filled


def strip_defaults(value: Any, schema: str) -> Any:
    """Return `value` without its default-valued settings. The result is stable when a release adds a setting."""
    stripped = deepcopy(value)
    for mapping, defaults in reversed(
        list(_iter_mappings(stripped, {"$ref": _BASE_URI + schema}, _load_schema_registry().resolver()))
    ):
        for key in [key for key, default in defaults.items() if key in mapping and mapping[key] == default]:
            del mapping[key]
    return stripped


def _iter_mappings(value: Any, schema: Any, resolver: Any) -> Iterator[tuple[Json, Json]]:
    """Yield (mapping, defaults) for each mapping in `value`, in pre-order, so the caller may insert keys into it."""
    if not isinstance(value, dict | list) or not isinstance(schema, dict):
        return
    if "$ref" in schema:
        target = resolver.lookup(schema["$ref"])
        yield from _iter_mappings(value, target.contents, target.resolver)
    if isinstance(value, list):
        for item in value:
            yield from _iter_mappings(item, schema.get("items"), resolver)
    else:
        properties = schema.get("properties", {})
        defaults = {key: _get_default(subschema, resolver) for key, subschema in properties.items()}
        yield value, {key: default for key, default in defaults.items() if default is not None}
        for key, item in value.items():
            yield from _iter_mappings(item, properties.get(key, schema.get("additionalProperties")), resolver)
    for subschema in schema.get("allOf", ()):
        yield from _iter_mappings(value, subschema, resolver)
    if "oneOf" in schema:
        yield from _iter_mappings(value, _select_branch(value, schema["oneOf"]), resolver)
    if "if" in schema:
        branch = "then" if Draft202012Validator(schema["if"]).is_valid(value) else "else"
        yield from _iter_mappings(value, schema.get(branch), resolver)


def _get_default(schema: Any, resolver: Any) -> Any:
    if "default" in schema or "$ref" not in schema:
        return schema.get("default")
    target = resolver.lookup(schema["$ref"])
    return _get_default(target.contents, target.resolver)
