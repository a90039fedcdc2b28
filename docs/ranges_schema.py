"""Build the schema of a problem: each kind's generated settings, and the keys and conditionals of a ranges file."""

from dataclasses import dataclass

from tma.plan.schema_generator import SchemaGenerator
from tma.studies.bearings.scenarios.ranges import RANGES_BY_KIND
from tma.studies.bearings.scenarios.setting_limits import POSITIVE_SPAN
from tma.studies.bearings.scenarios.simulated_settings import GeneratedRanges, SimulatedRanges
from tma.tracking.settings import declare_setting
from tma.units import Span

DEFAULT_KIND = "zig"
COMMON = "../common.schema.json#/$defs"
HAS_BASE = {"required": ["extends"]}
REQUIRES_NOISE = {"if": {"required": ["sensors"]}, "else": {"required": ["bearing_sigma_deg"]}}
FILE_KEYS = {
    "schema_version": {"$ref": f"{COMMON}/schema_version"},
    "description": {"$ref": f"{COMMON}/description"},
    "extends": {"description": "Ranges in `registry/ranges/` to start from.", "$ref": f"{COMMON}/name"},
    "kind": {"description": "How the scenarios are made.", "enum": list(RANGES_BY_KIND), "default": DEFAULT_KIND},
}


@dataclass(frozen=True)
class HeldOutRange:
    """A key that is removed when splits are expanded, so no ranges class has it."""

    heldout_range_km: Span | None = declare_setting(
        None, "The target's first range in a split named `heldout` that has no ranges of its own.", **POSITIVE_SPAN
    )


def build_ranges_schema(generator: SchemaGenerator) -> dict:
    return {
        "title": "A problem: the ranges that scenarios are drawn from",
        "type": "object",
        "properties": {key: FILE_KEYS[key] for key in ("kind", "extends")},
        "allOf": [
            {"if": build_kind_condition(kind), "then": build_kind_schema(generator, ranges_class)}
            for kind, ranges_class in RANGES_BY_KIND.items()
        ],
    }


def build_kind_condition(kind: str) -> dict:
    """Match ranges of `kind`. Without the key, they have the default kind, unless `extends` may supply another."""
    condition, has_kind = {"properties": {"kind": {"const": kind}}}, {"required": ["kind"]}
    return condition | ({"anyOf": [has_kind, {"not": HAS_BASE}]} if kind == DEFAULT_KIND else has_kind)


def build_kind_schema(generator: SchemaGenerator, ranges_class: type) -> dict:
    """Return the schema of one kind. `extends` waives the required settings, and the keys required inside them."""
    schema = generator.build_class_schema(ranges_class)
    properties = schema["properties"] = FILE_KEYS | schema["properties"]
    if issubclass(ranges_class, GeneratedRanges):
        properties |= generator.build_class_schema(HeldOutRange)["properties"]
    requirements = {"required": (required := schema.pop("required"))}
    if issubclass(ranges_class, SimulatedRanges):
        requirements |= REQUIRES_NOISE
    if nested := [name for name in required if "required" in properties[name]]:
        requirements["properties"] = {name: {"required": properties[name].pop("required")} for name in nested}
    return schema | {"if": HAS_BASE, "else": requirements}
