"""Elementary functions whose results are bit-identical on every machine, unlike those of the C library.

They use only +, −, × and ÷, whose results IEEE 754 specifies exactly.
"""

import math

from tma.jit.decorator import kernel

# Taylor coefficients, highest power first, with enough terms for double precision on the reduced ranges.
_SINE = tuple((-1) ** n / math.factorial(2 * n + 1) for n in reversed(range(9)))
_COSINE = tuple((-1) ** n / math.factorial(2 * n) for n in reversed(range(9)))
_ARCTANGENT = tuple((-1) ** n / (2 * n + 1) for n in reversed(range(20)))
_ARTANH = tuple(1 / (2 * n + 1) for n in reversed(range(11)))
_EXPONENTIAL = tuple(1 / math.factorial(n) for n in reversed(range(15)))
_LN_2 = 0.6931471805599453
_SQRT_2 = math.sqrt(2)


@kernel(inline=True)
def _evaluate_polynomial(coefficients: tuple[float, ...], x: float) -> float:
    total = 0.0
    for coefficient in coefficients:
        total = total * x + coefficient
    return total


@kernel(inline=True)
def sin_cos(angle_rad: float) -> tuple[float, float]:
    quadrant = math.floor(angle_rad / (math.pi / 2) + 0.5)
    remainder = angle_rad - quadrant * (math.pi / 2)
    sine = remainder * _evaluate_polynomial(_SINE, remainder * remainder)
    cosine = _evaluate_polynomial(_COSINE, remainder * remainder)
    if quadrant & 1:
        sine, cosine = cosine, -sine
    return (-sine, -cosine) if quadrant & 2 else (sine, cosine)


@kernel(inline=True)
def compute_bearing(east: float, north: float) -> float:
    """Return atan2(east, north): the angle of a vector, clockwise from north, in [−π, π]."""
    small, large = min(abs(east), abs(north)), max(abs(east), abs(north))
    exceeds_pi_over_8 = small > (_SQRT_2 - 1) * large
    tangent = (small - large if exceeds_pi_over_8 else small) / (small + large if exceeds_pi_over_8 else large)
    angle = tangent * _evaluate_polynomial(_ARCTANGENT, tangent * tangent) + (math.pi / 4 if exceeds_pi_over_8 else 0.0)
    angle = math.pi / 2 - angle if abs(east) > abs(north) else angle
    angle = math.pi - angle if north < 0 else angle
    return -angle if east < 0 else angle


@kernel
def log(x: float) -> float:
    mantissa, exponent = math.frexp(x)
    ratio = (mantissa - _SQRT_2 / 2) / (mantissa + _SQRT_2 / 2)
    return 2 * ratio * _evaluate_polynomial(_ARTANH, ratio * ratio) + (exponent - 0.5) * _LN_2


@kernel
def exp(x: float) -> float:
    x = max(x, -800.0)
    exponent = math.floor(x / _LN_2 + 0.5)
    return math.ldexp(_evaluate_polynomial(_EXPONENTIAL, x - exponent * _LN_2), exponent)
