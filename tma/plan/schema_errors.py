"""Convert JSON Schema errors to diagnostics with the expected value, the actual value and a fix."""

import json
import re
from collections.abc import Iterator
from typing import Any

from jsonschema import ValidationError

from tma.errors import Diagnostic, Refusal, suggest_choice
from tma.plan.document import Document, KeyPath, as_list, format_key_path
from tma.plan.schema import fill_defaults, iter_schema_errors

_TYPE_DESCRIPTIONS = {
    "array": "a list",
    "boolean": "true or false",
    "integer": "an integer",
    "number": "a number",
    "object": "a mapping",
    "string": "a string",
}
_LIMIT_DESCRIPTIONS = {
    "minimum": "at least {:,}",
    "maximum": "at most {:,}",
    "exclusiveMinimum": "more than {:,}",
    "exclusiveMaximum": "less than {:,}",
    "minItems": "a list of at least {}",
    "maxItems": "a list of at most {}",
    "minProperties": "a mapping of at least {}",
    "maxProperties": "a mapping of at most {}",
    "minLength": "a non-empty string",
    "maxLength": "at most {:,} characters",
    "uniqueItems": "a list without duplicates",
}


def check_schema(document: Document, schema: str) -> Iterator[tuple[KeyPath, Diagnostic]]:
    """Yield (key path, diagnostic) for each violation of `schema`."""
    for error in iter_schema_errors(document.data, schema):
        for code, keys, message, fix in _explain_error(error):
            at_key = code == "unknown-key" or "propertyNames" in error.schema_path
            missing = str(keys[-1]) if code == "missing-key" else ""
            yield keys, document.make_diagnostic(code, keys, message, fix, at_key=at_key, missing=missing)


def validate_document(document: Document, schema: str) -> Document:
    """Return `document` with the defaults of `schema` filled in, or raise `Refusal`."""
    if diagnostics := [diagnostic for _, diagnostic in check_schema(document, schema)]:
        raise Refusal(*diagnostics)
    return Document(fill_defaults(document.data, schema), document.spans, document.lines)


def _explain_error(error: ValidationError) -> Iterator[tuple[str, KeyPath, str, str]]:
    keys, rule = tuple(error.absolute_path), str(error.validator)
    actual: Any = error.instance
    limit: Any = error.validator_value
    schema: Any = error.schema
    if "propertyNames" in error.schema_path:
        keys = (*keys, actual)

    def format_mismatch(expected: str) -> str:
        return f"expected {format_key_path(keys)} to be {expected}, found {_describe_value(actual)}"

    if rule == "additionalProperties":
        for key in (key for key in actual if key not in schema["properties"]):
            fix = suggest_choice(key, schema["properties"])
            if key.isdigit():
                fix = "A comma separates entries. Write numbers as 10000 or 0.5."
            prefix = f"{format_key_path(keys)} has" if keys else "there is"
            yield "unknown-key", (*keys, key), f"{prefix} no setting '{key}'", fix
    elif rule in ("required", "dependentRequired"):
        required_keys = (
            limit if rule == "required" else [key for trigger in limit if trigger in actual for key in limit[trigger]]
        )
        for key in (key for key in required_keys if key not in actual):
            yield (
                "missing-key",
                (*keys, key),
                f"expected '{key}' in {format_key_path(keys)}, found none",
                f"Add `{key}:`.",
            )
    elif rule == "type":
        yield (
            "wrong-type",
            keys,
            format_mismatch(" or ".join(_TYPE_DESCRIPTIONS[name] for name in as_list(limit))),
            _suggest_type_fix(actual, limit),
        )
    elif rule in ("enum", "const"):
        choices = [str(choice) for choice in as_list(limit)]
        fix = _suggest_type_fix(actual, "number") if actual in choices else suggest_choice(str(actual), choices)
        yield (
            "unknown-value",
            keys,
            format_mismatch(" or ".join(filter(None, (", ".join(choices[:-1]), choices[-1])))),
            fix,
        )
    elif rule == "pattern":
        yield "bad-spelling", keys, format_mismatch(schema["description"]), "Use that format."
    else:
        yield (
            "out-of-range",
            keys,
            format_mismatch(_LIMIT_DESCRIPTIONS[rule].format(limit)),
            "Choose a value within the limit.",
        )


def _describe_value(value: Any) -> str:
    if value is None:
        return "nothing"
    text = json.dumps(value, ensure_ascii=False)
    return "the string " * isinstance(value, str) + (text if len(text) <= 60 else text[:57] + "...")


def _suggest_type_fix(actual: Any, types: str | list[str]) -> str:
    types = as_list(types)
    if isinstance(actual, list):
        return "A list is never a sweep. Give one value, or put the list under `sweep:`."
    if isinstance(actual, str) and ("number" in types or "integer" in types):
        if re.fullmatch(r"[-+]?[0-9.]+([eE][-+]?[0-9]+)?", actual):
            return "Remove the quotes."
        return "Write a bare number, such as 10000 or 0.5, with no separator or unit. A range is [lowest, highest]."
    if "string" in types and isinstance(actual, int | float):
        return "Put it in quotes."
    return f"Write {_TYPE_DESCRIPTIONS[types[0]]} here."
