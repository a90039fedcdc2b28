"""The units in which lengths are shown and written."""

import math
from typing import NamedTuple

from tma.errors import build_refusal
from tma.units import KM

METRES_PER_UNIT = {"m": 1.0, "km": KM, "yd": 0.9144, "ft": 0.3048, "nm": 1852.0}
MAX_DECIMALS = 6


class LengthFormat(NamedTuple):
    unit: str
    metres_per_unit: float
    decimals: int

    def format_number(self, length_m: float) -> str:
        return f"{length_m / self.metres_per_unit:z,.{self.decimals}f}"

    def format_length(self, length_m: float) -> str:
        return f"{self.format_number(length_m)} {self.unit}"


def choose_length_format(size_m: float, units: str | None) -> LengthFormat:
    """Return a format that gives `size_m` at least three digits. Without `units`, it is km from 1 km up, or else m."""
    unit = units or ("km" if size_m >= KM else "m")
    metres_per_unit = METRES_PER_UNIT[unit]
    decimals = 2 - math.floor(math.log10(size_m / metres_per_unit or 1))
    return LengthFormat(unit, metres_per_unit, min(max(decimals, 2 if metres_per_unit >= KM else 0), MAX_DECIMALS))


def validate_units(units: str | None) -> None:
    if units is not None and units not in METRES_PER_UNIT:
        message = f"expected --units {', '.join(METRES_PER_UNIT)}, found {units!r}"
        raise build_refusal("bad-option", message, "They are metres, kilometres, yards, feet and nautical miles.")
