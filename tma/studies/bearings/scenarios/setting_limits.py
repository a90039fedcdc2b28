"""The constraints that many scenario settings share, as keyword arguments of `declare_setting`."""

from typing import Any

MAX_MAGNITUDE = 1_000_000
Constraints = dict[str, Any]

POSITIVE_SPAN: Constraints = {"exclusive_minimum": 0, "maximum": MAX_MAGNITUDE, "allow_scalar": True}
NON_NEGATIVE_SPAN: Constraints = {"minimum": 0, "maximum": MAX_MAGNITUDE, "allow_scalar": True}
SIGNED_SPAN: Constraints = {"minimum": -MAX_MAGNITUDE, "maximum": MAX_MAGNITUDE, "allow_scalar": True}
SHARE_SPAN: Constraints = {"minimum": 0, "exclusive_maximum": 1, "allow_scalar": True}
PROBABILITY: Constraints = {"minimum": 0, "maximum": 1}
ANGLE_SIGMA: Constraints = {"minimum": 0, "maximum": 45}
NAMED_ENTRIES: Constraints = {
    "max_properties": 16,
    "property_names": {"$ref": "../common.schema.json#/$defs/name"},
    "fill_default": False,
}
