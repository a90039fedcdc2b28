"""Unit conversion factors. Settings use degrees, knots and km, and code uses radians, m/s and metres."""

import math
from collections.abc import Sequence

DEGREE = math.pi / 180
KNOT = 1852 / 3600
KM = 1000.0


Span = tuple[float, float]  # (minimum, maximum)


def to_span(value: float | Sequence[float], unit: float = 1.0) -> Span:
    """Convert a setting that is a number or [minimum, maximum] to a `Span`, multiplied by `unit` to give SI units."""
    low, high = value if isinstance(value, Sequence) else (value, value)
    return float(low * unit), float(high * unit)
