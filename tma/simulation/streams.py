"""Random streams (SplitMix64; Steele, Lea and Flood, 2014), one for each seed, split, scenario and purpose.

A draw advances its stream by the same amount whatever its bounds are, so changing one setting affects no other draw.
"""

import hashlib
import math

import numpy as np
from numpy.typing import NDArray

from tma.arrays import Floats
from tma.jit.decorator import kernel
from tma.simulation import portable
from tma.units import Span

Stream = NDArray[np.uint64]

_GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)


def derive_split_key(seed: int, split: str) -> np.uint64:
    return np.uint64(int.from_bytes(hashlib.sha256(f"{seed}/{split}".encode()).digest()[:8], "little"))


@kernel(inline=True)
def _mix_bits(bits: np.uint64) -> np.uint64:
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
def open_stream(key: np.uint64, scenario: int, purpose: int) -> Stream:
    stream = np.empty(1, np.uint64)
    stream[0] = _mix_bits(_mix_bits(key + np.uint64(scenario) * _GOLDEN_GAMMA) + np.uint64(purpose) * _GOLDEN_GAMMA)
    return stream


@kernel(inline=True)
def draw_unit_uniform(stream: Stream) -> float:
    """Draw a uniform number in [0, 1)."""
    stream[0] += _GOLDEN_GAMMA
    return float(_mix_bits(stream[0]) >> np.uint64(11)) / 9007199254740992.0


@kernel
def draw_uniform(stream: Stream, span: Span) -> float:
    return span[0] + (span[1] - span[0]) * draw_unit_uniform(stream)


@kernel
def draw_log_uniform(stream: Stream, span: Span) -> float:
    return span[0] * portable.exp(draw_unit_uniform(stream) * portable.log(span[1] / span[0]))


@kernel
def draw_index(stream: Stream, count: int) -> int:
    """Draw one of 0, 1, ..., count − 1 with equal probability."""
    return int(draw_unit_uniform(stream) * count)


@kernel
def draw_sign(stream: Stream) -> float:
    return 1.0 if draw_unit_uniform(stream) < 0.5 else -1.0


@kernel
def draw_normals(stream: Stream, count: int) -> Floats:
    """Draw `count` standard normal numbers by the Box-Muller transform."""
    draws = np.empty(count + count % 2)
    for i in range(0, count, 2):
        radius = math.sqrt(abs(2 * portable.log(1 - draw_unit_uniform(stream))))
        sine, cosine = portable.sin_cos(math.tau * draw_unit_uniform(stream))
        draws[i], draws[i + 1] = radius * sine, radius * cosine
    return draws[:count]
