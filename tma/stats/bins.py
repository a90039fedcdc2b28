"""Half-open bins, named by their edges."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from tma.arrays import Flags


def format_bin_names(edges: Sequence[float]) -> list[str]:
    return [f"{low:g}+" if math.isinf(high) else f"{low:g}-{high:g}" for low, high in pairwise(edges)]


def compute_bin_masks(values: np.ndarray, edges: Sequence[float]) -> dict[str, Flags]:
    masks = ((low <= values) & (values < high) for low, high in pairwise(edges))
    return dict(zip(format_bin_names(edges), masks, strict=True))
